; The Lotka-Volterra equations, integrated by the classical Runge-Kutta method.

; The rates are those of birth, predation, death and conversion.
(def slope (Tuple Float Float) ((rates : Vec Float) (state : Tuple Float Float))
  (let ((prey predators) state)
    (tuple (mul prey (sub (index 0 rates) (mul (index 1 rates) predators)))
           (mul predators (sub (mul (index 3 rates) prey) (index 2 rates))))))

(def step (Tuple Float Float) ((rates : Vec Float) (y : Tuple Float Float) (h : Float))
  (let ((k1 (slope rates y))
        (k2 (slope rates (ts_add y (ts_scale (mul 0.5 h) k1))))
        (k3 (slope rates (ts_add y (ts_scale (mul 0.5 h) k2))))
        (k4 (slope rates (ts_add y (ts_scale h k3)))))
    (ts_add y (ts_scale (div h 6.0) (ts_add (ts_add k1 k4) (ts_scale 2.0 (ts_add k2 k3)))))))

(def advance (Tuple Float Float)
  ((rates : Vec Float) (y : Tuple Float Float) (h : Float) (steps : Integer))
  (if (eq steps 0) y (advance rates (step rates y h) h (sub steps 1))))

; Both populations after each interval. p holds the four rates, then the populations at the start.
(def simulate (Vec (Vec Float)) ((p : Vec Float) (intervals : Vec Float))
  (get$2$2
    (scan (lam (now : Tuple (Tuple Float Float) Float)
            (let (((y interval) now)
                  ((prey predators) (advance p y (div interval 10.0) 10)))
              (tuple (tuple prey predators) (Vec_init prey predators))))
          (tuple (index 4 p) (index 5 p))
          intervals)))

; Counts err by a factor, so they are compared by their logarithms.
(def residuals (Vec Float) ((p : Vec Float) (intervals : Vec Float) (counts : Vec (Vec Float)))
  (let (model (simulate p intervals))
    (build (mul 2 (size counts))
           (lam (k : Integer)
             (let ((i (div k 2)) (species (mod k 2)))
               (log (div (index species (index i model)) (index species (index i counts)))))))))
