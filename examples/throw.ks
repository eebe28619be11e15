; Where a thrown ball lands. How many steps that takes depends on the throw.

; Flies until it meets the ground, against a drag that grows with the square of its airspeed.
(def fly Float ((x : Float) (y : Float) (vx : Float) (vy : Float) (wind : Float))
  (let ((dt 0.02)
        (drag (mul 0.02 (hypot (sub vx wind) vy)))
        (next_y (add y (mul dt vy))))
    (if (gt next_y 0.0)
        (fly (add x (mul dt vx))
             next_y
             (sub vx (mul dt (mul drag (sub vx wind))))
             (sub vy (mul dt (add 9.81 (mul drag vy))))
             wind)
        (sub x (mul vx (div y vy))))))

; The layer: a batch of throws, each from a height of 2 metres.
(def landing (Vec Float) ((velocity : Tensor 2 Float) (wind : Vec Float))
  (build (size wind)
         (lam (i : Integer)
           (fly 0.0 2.0 (index (tuple i 0) velocity) (index (tuple i 1) velocity) (index i wind)))))
