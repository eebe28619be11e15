; The classical Runge-Kutta method on y' = g(y), from y = 0 at time 0 until time 2.

; g(y)[0] = x[0], and g(y)[i] = x[i] y[i - 1].
(def slope (Vec Float) ((x : Vec Float) (y : Vec Float))
  (build (size x) (lam (i : Integer)
    (if (eq i 0)
        (index i x)
        (mul (index i x) (index (sub i 1) y))))))

; y + h v
(def advance (Vec Float) ((y : Vec Float) (h : Float) (v : Vec Float))
  (build (size y) (lam (i : Integer)
    (add (index i y) (mul h (index i v))))))

(def runge_kutta_step (Vec Float) ((x : Vec Float) (y : Vec Float) (h : Float))
  (let ((k1 (slope x y))
        (k2 (slope x (advance y (mul 0.5 h) k1)))
        (k3 (slope x (advance y (mul 0.5 h) k2)))
        (k4 (slope x (advance y h k3))))
    (advance y
             (div h 6.0)
             (build (size y) (lam (i : Integer)
               (add (add (index i k1) (index i k4))
                    (mul 2.0 (add (index i k2) (index i k3)))))))))

(def solution (Vec Float) ((x : Vec Float) (steps : Integer))
  (fold (lam (step : Tuple (Vec Float) Float)
          (let ((y h) step)
            (runge_kutta_step x y h)))
        (constVec (size x) 0.0)
        (constVec steps (div 2.0 (to_float steps)))))

(def last_component Float ((x : Vec Float) (steps : Integer))
  (index (sub (size x) 1) (solution x steps)))
