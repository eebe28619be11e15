; A long fold over a large state: a ring of phase oscillators, each pulled by the next one.
; The gradient needs every state. With the directive it keeps a few, and computes the rest again.

(def step (Vec Float) ((phases : Vec Float) (dt : Float))
  (let (n (size phases))
    (build n (lam (i : Integer)
      (let ((here (index i phases))
            (next (index (if (eq (add i 1) n) 0 (add i 1)) phases)))
        (add here (mul dt (sin (sub next here)))))))))

(def stored Float ((start : Vec Float) (time_steps : Vec Float))
  (let (end (fold (lam (state : Tuple (Vec Float) Float) (step state)) start time_steps))
    (dot end end)))

(def checkpointed Float ((start : Vec Float) (time_steps : Vec Float))
  (let (end ($with "checkpoint"
              (fold (lam (state : Tuple (Vec Float) Float) (step state)) start time_steps)))
    (dot end end)))
