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

(def matrix_row (Tuple Float Float Float Float) ((m : Tensor 2 Float) (row : Integer))
  (tuple (index (tuple row 0) m) (index (tuple row 1) m)
         (index (tuple row 2) m) (index (tuple row 3) m)))

; For each bone, the top three rows of the transform that takes it from rest to the pose.
(def bone_transforms (Vec (Tuple (Tuple Float Float Float Float)
                                 (Tuple Float Float Float Float)
                                 (Tuple Float Float Float Float)))
     ((theta : Vec Float)
      (skeleton : Tuple (Vec Integer) (Vec (Tensor 2 Float)) (Vec (Tensor 2 Float))))
  (let (((parents resting inverse_resting) skeleton)
        (relatives (build (size parents) (lam (bone : Integer)
                     (matmul (index bone resting) (joint_rotation (joint_angles theta bone)))))))
    (build (size parents) (lam (bone : Integer)
      (let (m (matmul (absolute relatives parents bone) (index bone inverse_resting)))
        (tuple (matrix_row m 0) (matrix_row m 1) (matrix_row m 2)))))))

; The rigid motion of the whole hand. The eval ignores a rotation by less than 1e-4.
(def place (Tuple Float Float Float) ((theta : Vec Float) (v : Tuple Float Float Float))
  (let (rotation (triple theta 0))
    (ts_add (if (lt (sqrt (ts_dot rotation rotation)) 1e-4) v (rotate rotation v))
            (triple theta 3))))

; Linear blend skinning: each vertex moves by a weighted sum of the bones' transforms.
(def posed_vertices (Vec (Vec Float))
     ((theta : Vec Float)
      (skeleton : Tuple (Vec Integer) (Vec (Tensor 2 Float)) (Vec (Tensor 2 Float)))
      (mesh : Tuple (Vec (Vec Float)) (Vec (Vec Float)) Bool))
  (let (((positions weights mirrored) mesh)
        (transforms (bone_transforms theta skeleton)))
    (build (size positions) (lam (v : Integer)
      (let ((p (index v positions))
            (rest (tuple (index 0 p) (index 1 p) (index 2 p) (index 3 p)))
            ((to_x to_y to_z) (sumbuild (size transforms) (lam (bone : Integer)
                                (ts_scale (index bone (index v weights)) (index bone transforms)))))
            (x (ts_dot to_x rest)))
        (Vec_init (place theta
                         (tuple (if mirrored (neg x) x) (ts_dot to_y rest) (ts_dot to_z rest)))))))))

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
