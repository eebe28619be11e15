; Hand tracking: how far a posed mesh of a hand is from measured points. Load it with geometry.ks.
;
; The pose theta is 26 numbers: a rotation (3) and a translation (3) of the whole hand, and four
; angles for each finger. A skeleton gives each bone's parent (-1 for the root), its resting
; transform relative to that parent, and the inverse of its resting transform in the hand's frame.
; A mesh gives each vertex's resting position (homogeneous), the weight of each bone in each
; vertex, and whether the hand is mirrored. Transforms are 4 x 4 matrices.

; A bone's flexion and abduction. From bone 2 on, each finger has four bones: the first has both
; angles, the next two only flex, and the last is rigid.
(def joint_angles (Tuple Float Float) ((theta : Vec Float) (bone : Integer))
  (let ((joint (mod (sub bone 2) 4))
        (first (add 6 (mul 4 (div (sub bone 2) 4)))))
    (if (or (lt bone 2) (eq joint 3))
        (tuple 0.0 0.0)
        (if (eq joint 0)
            (tuple (index first theta) (index (add first 1) theta))
            (tuple (index (add first (add joint 1)) theta) 0.0)))))

; The rotation that turns one coordinate axis towards another.
(def plane_rotation (Tensor 2 Float) ((from : Integer) (to : Integer) (angle : Float))
  (let ((cosine (cos angle))
        (sine (sin angle)))
    (build (tuple 4 4) (lam (at : Tuple Integer Integer)
      (let ((row column) at)
        (if (eq row column)
            (if (or (eq row from) (eq row to)) cosine 1.0)
            (if (eq at (tuple to from))
                sine
                (if (eq at (tuple from to)) (neg sine) 0.0))))))))

; Flexion about x, and then abduction about z.
(def joint_rotation (Tensor 2 Float) ((flexion : Float) (abduction : Float))
  (matmul (plane_rotation 0 1 abduction) (plane_rotation 1 2 flexion)))

; A bone's transform in the hand's frame is the product of the relative ones from the root to it.
(def absolute (Tensor 2 Float) ((relatives : Vec (Tensor 2 Float))
                                (parents : Vec Integer)
                                (bone : Integer))
  (let (parent (index bone parents))
    (if (lt parent 0)
        (index bone relatives)
        (matmul (absolute relatives parents parent) (index bone relatives)))))

; A column of a transform, after the whole hand is mirrored and rotated. Both are linear, so they
; can act on a few bones in place of many vertices. The eval ignores a rotation below 1e-4.
(def oriented (Tuple Float Float Float) ((m : Tensor 2 Float) (column : Integer)
                                         (theta : Vec Float) (mirrored : Bool))
  (let ((x (index (tuple 0 column) m))
        (v (tuple (if mirrored (neg x) x) (index (tuple 1 column) m) (index (tuple 2 column) m)))
        (rotation (triple theta 0)))
    (if (lt (sqrt (ts_dot rotation rotation)) 1e-4) v (rotate rotation v))))

; For each bone, the four columns of the transform that takes it from rest to the pose.
(def bone_transforms (Vec (Tuple (Tuple Float Float Float) (Tuple Float Float Float)
                                 (Tuple Float Float Float) (Tuple Float Float Float)))
     ((theta : Vec Float)
      (skeleton : Tuple (Vec Integer) (Vec (Tensor 2 Float)) (Vec (Tensor 2 Float)))
      (mirrored : Bool))
  (let (((parents resting inverse_resting) skeleton)
        (relatives (build (size parents) (lam (bone : Integer)
                     (matmul (index bone resting) (joint_rotation (joint_angles theta bone)))))))
    (build (size parents) (lam (bone : Integer)
      (let (m (matmul (absolute relatives parents bone) (index bone inverse_resting)))
        (tuple (oriented m 0 theta mirrored) (oriented m 1 theta mirrored)
               (oriented m 2 theta mirrored) (oriented m 3 theta mirrored)))))))

; Linear blend skinning: each vertex moves by a weighted sum of the bones' transforms, and then by
; the translation of the whole hand.
(def posed_vertices (Vec (Vec Float))
     ((theta : Vec Float)
      (skeleton : Tuple (Vec Integer) (Vec (Tensor 2 Float)) (Vec (Tensor 2 Float)))
      (mesh : Tuple (Vec (Vec Float)) (Vec (Vec Float)) Bool))
  (let (((positions weights mirrored) mesh)
        (transforms (bone_transforms theta skeleton mirrored)))
    (build (size positions) (lam (v : Integer)
      (let ((p (index v positions))
            ((c0 c1 c2 c3) (sumbuild (size transforms) (lam (bone : Integer)
                             (ts_scale (index bone (index v weights)) (index bone transforms)))))
            (moved (ts_add (ts_add (ts_scale (index 0 p) c0) (ts_scale (index 1 p) c1))
                           (ts_add (ts_scale (index 2 p) c2) (ts_scale (index 3 p) c3)))))
        (Vec_init (ts_add moved (triple theta 3))))))))

; Each point minus the vertex that it corresponds to.
(def vertex_residuals (Tensor 2 Float)
     ((theta : Vec Float)
      (skeleton : Tuple (Vec Integer) (Vec (Tensor 2 Float)) (Vec (Tensor 2 Float)))
      (mesh : Tuple (Vec (Vec Float)) (Vec (Vec Float)) Bool)
      (points : Tensor 2 Float)
      (correspondences : Vec Integer))
  (let (vertices (posed_vertices theta skeleton mesh))
    (build (size points) (lam (at : Tuple Integer Integer)
      (let ((i axis) at)
        (sub (index at points) (index axis (index (index i correspondences) vertices))))))))

; Each point minus the spot, with barycentric coordinates us[i] + shift, on the triangle that it
; corresponds to. A residual depends on no other point's coordinates, so its derivative in the
; common shift is its derivative in its own: two columns of a Jacobian in place of two per point.
(def surface_residuals (Tensor 2 Float)
     ((theta : Vec Float)
      (skeleton : Tuple (Vec Integer) (Vec (Tensor 2 Float)) (Vec (Tensor 2 Float)))
      (mesh : Tuple (Vec (Vec Float)) (Vec (Vec Float)) Bool)
      (points : Tensor 2 Float)
      (correspondences : Vec Integer)
      (triangles : Vec (Vec Integer))
      (us : Vec (Vec Float))
      (shift : Vec Float))
  (let (vertices (posed_vertices theta skeleton mesh))
    (build (size points) (lam (at : Tuple Integer Integer)
      (let (((i axis) at)
            (corners (index (index i correspondences) triangles))
            (a (index axis (index (index 0 corners) vertices)))
            (b (index axis (index (index 1 corners) vertices)))
            (c (index axis (index (index 2 corners) vertices)))
            (u (add (index 0 (index i us)) (index 0 shift)))
            (v (add (index 1 (index i us)) (index 1 shift))))
        (sub (index at points)
             (add (add (mul u a) (mul v b)) (mul (sub 1.0 (add u v)) c))))))))
