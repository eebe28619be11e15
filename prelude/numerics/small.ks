; Determinants of the matrices of geometry, on scalars. See `unswitch` for how a loop comes to
; have nothing else in it.

(def $any_det Float (a : Tensor 2 Float)
  (let (((n m) (size a)))
    (if (and (eq n 3) (eq m 3))
        ($det3 ($row3 a 0) ($row3 a 1) ($row3 a 2))
        (if (and (eq n 2) (eq m 2))
            ($det2 ($entry a 0 0) ($entry a 0 1) ($entry a 1 0) ($entry a 1 1))
            ($det a))))
  (expand 1))

; Determinants are products of pivots. An expansion in cofactors would lose the digits of a matrix
; whose rows are nearly parallel, and could overflow on the way to a finite result.
(def $pivots2 (Tuple Float Float) ((a : Float) (b : Float) (c : Float) (d : Float))
  (let ((a b c d) (if (gte (abs a) (abs c)) (tuple a b c d) (tuple c d (neg a) (neg b))))
    (tuple a (sub d (mul (div c ($select (eq a 0.0) 1.0 a)) b))))
  (expand 1))

(def $det2 Float ((a : Float) (b : Float) (c : Float) (d : Float)) (mul ($pivots2 a b c d)))
(def [fwd $det2] Float ((m : Tuple Float Float Float Float) (dm : Tuple Float Float Float Float))
  (let (((a b c d) m) ((da db dc dd) dm))
    ($plus ($along (tuple da dd) (tuple d a)) (neg ($along (tuple db dc) (tuple c b))))))

; Of three factors, the first is multiplied by that one of the others which brings it nearer to 1.
(def $product3 Float ((p : Float) (q : Float) (r : Float))
  (if (eq (gt (abs p) 1.0) (lt (abs q) (abs r))) (mul (mul p q) r) (mul (mul p r) q))
  (expand 1))

(def $row3 (Tuple Float Float Float) ((a : Tensor 2 Float) (i : Integer))
  (tuple ($entry a i 0) ($entry a i 1) ($entry a i 2))
  (expand 1))

(forall (R (is R (Tuple Float Float Float)))
  ; To rotate three rows keeps the sign.
  (def $det3 Float ((u : R) (v : R) (w : R))
    (let (((x y z) (tuple (abs (get$1$3 u)) (abs (get$1$3 v)) (abs (get$1$3 w))))
          ((u v w)
           (if (and (gte x y) (gte x z)) (tuple u v w) (if (gte y z) (tuple v w u) (tuple w u v))))
          ((p p1 p2) u) ((q q1 q2) v) ((r r1 r2) w)
          (pivot ($select (eq p 0.0) 1.0 p))
          ((k l) (tuple (div q pivot) (div r pivot)))
          ((second third) ($pivots2 (sub q1 (mul k p1)) (sub q2 (mul k p2))
                                    (sub r1 (mul l p1)) (sub r2 (mul l p2)))))
      ($product3 p second third)))

  ; d det  =  du · (v × w) + dv · (w × u) + dw · (u × v)
  (def [fwd $det3] Float ((rows : Tuple R R R) (d : Tuple R R R))
    (let (((u v w) rows) ((du dv dw) d))
      ($plus ($triple du v w) ($plus ($triple dv w u) ($triple dw u v)))))
  (def $triple Float ((d : R) (v : R) (w : R))
    (let (((d0 d1 d2) d) ((v0 v1 v2) v) ((w0 w1 w2) w))
      ($plus ($scale d0 (sub (mul v1 w2) (mul v2 w1)))
             ($plus ($scale d1 (sub (mul v2 w0) (mul v0 w2)))
                    ($scale d2 (sub (mul v0 w1) (mul v1 w0))))))
    (expand 1)))
