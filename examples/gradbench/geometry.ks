; Vectors in space, for ba.ks and ht.ks. They are triples, on which ts_add, ts_scale and ts_dot
; are the sum, the multiple and the inner product.

; Three entries of v, from `start` on.
(def triple (Tuple Float Float Float) ((v : Vec Float) (start : Integer))
  (tuple (index start v) (index (add start 1) v) (index (add start 2) v)))

(def cross (Tuple Float Float Float) ((a : Tuple Float Float Float) (b : Tuple Float Float Float))
  (let (((ax ay az) a)
        ((bx by bz) b))
    (tuple (sub (mul ay bz) (mul az by))
           (sub (mul az bx) (mul ax bz))
           (sub (mul ax by) (mul ay bx)))))

; Rodrigues' formula turns v by the angle θ = |r| about the axis k = r / θ, for r other than 0:
; v cos θ + (k × v) sin θ + k (k · v) (1 - cos θ)
(def rotate (Tuple Float Float Float) ((r : Tuple Float Float Float) (v : Tuple Float Float Float))
  (let ((angle (sqrt (ts_dot r r)))
        (axis (ts_scale (div 1.0 angle) r)))
    (ts_add (ts_add (ts_scale (cos angle) v)
                    (ts_scale (sin angle) (cross axis v)))
            (ts_scale (mul (ts_dot axis v) (sub 1.0 (cos angle))) axis))))
