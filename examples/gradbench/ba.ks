; Bundle adjustment: the errors of cameras that observe points, and their sparse Jacobian.
; Load it with geometry.ks.
;
; A camera is 11 numbers: a rotation (3), a centre (3), and a lens, which is the focal length, the
; principal point (2) and the radial distortion (2). An observation is a pair of indices, of a
; camera and a point, with a weight and the feature: where in the image the point was found.
; `errors` and `jacobian_rows` take one observation, and ksc.vmap maps them over all.

; Where a lens images a position that is given in the camera's frame.
(def project (Tuple Float Float) ((lens : Tuple Float Float Float Float Float)
                                  (position : Tuple Float Float Float))
  (let (((focal_length principal_x principal_y kappa1 kappa2) lens)
        ((x y depth) position)
        (u (ts_scale (div 1.0 depth) (tuple x y)))
        (rho (ts_dot u u))
        (distortion (add 1.0 (mul rho (add kappa1 (mul kappa2 rho))))))
    (ts_add (ts_scale (mul focal_length distortion) u) (tuple principal_x principal_y))))

(def reprojection_error (Tuple Float Float) ((rotation : Tuple Float Float Float)
                                             (centre : Tuple Float Float Float)
                                             (lens : Tuple Float Float Float Float Float)
                                             (point : Tuple Float Float Float)
                                             (weight : Float)
                                             (feature : Tuple Float Float))
  (let ((v (ts_add point (ts_neg centre)))
        ; A rotation by 0 has no axis. Its expansion to first order has the right derivative.
        (position (if (eq (ts_dot rotation rotation) 0.0)
                      (ts_add v (cross rotation v))
                      (rotate rotation v))))
    (ts_scale weight (ts_add (project lens position) (ts_neg feature)))))

; Keeps a solver from explaining everything away with weights of 0.
(def weight_error Float (weight : Float)
  (sub 1.0 (mul weight weight)))

(def lens_of (Tuple Float Float Float Float Float) (camera : Vec Float)
  (tuple (index 6 camera) (index 7 camera) (index 8 camera) (index 9 camera) (index 10 camera)))

(def errors (Tuple (Tuple Float Float) Float) ((cameras : Vec (Vec Float))
                                               (points : Vec (Vec Float))
                                               (pair : Vec Integer)
                                               (weight : Float)
                                               (feature : Vec Float))
  (let ((camera (index (index 0 pair) cameras))
        (point (index (index 1 pair) points)))
    (tuple (reprojection_error (triple camera 0) (triple camera 3) (lens_of camera)
                               (triple point 0) weight (tuple (index 0 feature) (index 1 feature)))
           (weight_error weight))))

; The gradient of seed · reprojection_error in the camera, the point and the weight.
(def gradient (Vec Float) ((camera : Vec Float)
                           (point : Vec Float)
                           (weight : Float)
                           (feature : Vec Float)
                           (seed : Tuple Float Float))
  (let (((d_rotation d_centre d_lens d_point d_weight d_feature)
         ([rev reprojection_error]
          (tuple (triple camera 0) (triple camera 3) (lens_of camera)
                 (triple point 0) weight (tuple (index 0 feature) (index 1 feature)))
          seed))
        ((r0 r1 r2) d_rotation)
        ((c0 c1 c2) d_centre)
        ((l0 l1 l2 l3 l4) d_lens)
        ((p0 p1 p2) d_point))
    (Vec_init r0 r1 r2 c0 c1 c2 l0 l1 l2 l3 l4 p0 p1 p2 d_weight)))

; The share of observation i, out of `count`, in the Jacobian's compressed sparse rows: the values,
; the columns and the end offsets of its two reprojection rows, and then those of its weight's row.
; All the reprojection rows come first. The columns are the cameras, the points and the weights.
(def jacobian_rows (Tuple (Tuple (Vec (Vec Float)) (Vec (Vec Integer)) (Vec Integer))
                          (Tuple Float Integer Integer))
     ((cameras : Vec (Vec Float))
      (points : Vec (Vec Float))
      (pair : Vec Integer)
      (weight : Float)
      (feature : Vec Float)
      (i : Integer)
      (count : Integer))
  (let ((camera (index (index 0 pair) cameras))
        (point (index (index 1 pair) points))
        (camera_column (mul 11 (index 0 pair)))
        (point_column (add (mul 11 (size cameras)) (mul 3 (index 1 pair))))
        (weight_column (add (add (mul 11 (size cameras)) (mul 3 (size points))) i))
        (columns (build 15 (lam (j : Integer)
                   (if (lt j 11)
                       (add camera_column j)
                       (if (lt j 14) (add point_column (sub j 11)) weight_column))))))
    (tuple (tuple (Vec_init (gradient camera point weight feature (tuple 1.0 0.0))
                            (gradient camera point weight feature (tuple 0.0 1.0)))
                  (Vec_init columns columns)
                  (Vec_init (add (mul 30 i) 15) (add (mul 30 i) 30)))
           (tuple ([rev weight_error] weight 1.0)
                  weight_column
                  (add (mul 30 count) (add i 1))))))
