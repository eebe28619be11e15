; Fisher's reaction-diffusion equation, u' = ∇²u + u (1 - u), by explicit steps on a grid whose
; border stays fixed. The loss is the squared distance of the last state from a target.

(def step (Tensor 2 Float) ((u : Tensor 2 Float) (dt : Float))
  (let ((rows columns) (size u))
    (build (size u) (lam (at : Tuple Integer Integer)
      (let (((i j) at)
            (here (index at u)))
        (if (and (and (gt i 0) (lt i (sub rows 1))) (and (gt j 0) (lt j (sub columns 1))))
            (let ((around (add (add (index (tuple (sub i 1) j) u) (index (tuple (add i 1) j) u))
                               (add (index (tuple i (sub j 1)) u) (index (tuple i (add j 1)) u))))
                  (rate (add (sub around (mul 4.0 here)) (mul here (sub 1.0 here)))))
              (add here (mul dt rate)))
            here))))))

(def loss Float ((start : Tensor 2 Float) (target : Tensor 2 Float) (time_steps : Vec Float))
  (let (end (fold (lam (state : Tuple (Tensor 2 Float) Float) (step state)) start time_steps))
    (sumbuild (size target) (lam (at : Tuple Integer Integer)
      (let (error (sub (index at end) (index at target)))
        (mul error error))))))
