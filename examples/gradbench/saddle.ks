; The saddle point min_x max_y (|x|² - |y|²), by one gradient search inside another.
;
; The search for x differentiates through the whole search for y, which itself takes gradients.
; `inner` and `outer` choose their modes: true for forward, false for reverse. In both searches the
; rate doubles after ten successes in a row, and halves after a failure.

(def norm Float (v : Tuple Float Float)
  (sqrt (ts_dot v v)))

(def payoff Float ((x : Tuple Float Float) (y : Tuple Float Float))
  (sub (ts_dot x x) (ts_dot y y)))

; The search for y, uphill.

(def gradient_in_y (Tuple Float Float) ((x : Tuple Float Float)
                                        (y : Tuple Float Float)
                                        (inner : Bool))
  (if inner
      (tuple ([fwd payoff] (tuple x y) (tuple (tuple 0.0 0.0) (tuple 1.0 0.0)))
             ([fwd payoff] (tuple x y) (tuple (tuple 0.0 0.0) (tuple 0.0 1.0))))
      (get$2$2 ([rev payoff] (tuple x y) 1.0))))

(def ascend (Tuple Float Float) ((y : Tuple Float Float) (value : Float)
                                 (gradient : Tuple Float Float)
                                 (rate : Float) (successes : Integer)
                                 (x : Tuple Float Float) (inner : Bool))
  (if (lte (norm gradient) 1e-5)
      y
      (if (eq successes 10)
          (ascend y value gradient (mul 2.0 rate) 0 x inner)
          (let (trial (ts_add y (ts_scale rate gradient)))
            (if (lte (norm (ts_add y (ts_neg trial))) 1e-5)
                y
                (let (trial_value (payoff x trial))
                  (if (gt trial_value value)
                      (ascend trial trial_value (gradient_in_y x trial inner)
                              rate (add successes 1) x inner)
                      (ascend y value gradient (mul 0.5 rate) 0 x inner))))))))

(def best_reply (Tuple Float Float) ((x : Tuple Float Float)
                                     (start : Tuple Float Float)
                                     (inner : Bool))
  (ascend start (payoff x start) (gradient_in_y x start inner) 1e-5 0 x inner))

; The search for x, downhill.

(def worst_case Float ((x : Tuple Float Float) (start : Tuple Float Float) (inner : Bool))
  (payoff x (best_reply x start inner)))

(def gradient_in_x (Tuple Float Float) ((x : Tuple Float Float) (start : Tuple Float Float)
                                        (outer : Bool) (inner : Bool))
  (let (at (tuple x start inner))
    (if outer
        (tuple ([fwd worst_case] at (tuple (tuple 1.0 0.0) (tuple 0.0 0.0) (tuple)))
               ([fwd worst_case] at (tuple (tuple 0.0 1.0) (tuple 0.0 0.0) (tuple))))
        (get$1$3 ([rev worst_case] at 1.0)))))

(def descend (Tuple Float Float) ((x : Tuple Float Float) (value : Float)
                                  (gradient : Tuple Float Float)
                                  (rate : Float) (successes : Integer)
                                  (start : Tuple Float Float) (outer : Bool) (inner : Bool))
  (if (lte (norm gradient) 1e-5)
      x
      (if (eq successes 10)
          (descend x value gradient (mul 2.0 rate) 0 start outer inner)
          (let (trial (ts_add x (ts_scale (neg rate) gradient)))
            (if (lte (norm (ts_add x (ts_neg trial))) 1e-5)
                x
                (let (trial_value (worst_case trial start inner))
                  (if (lt trial_value value)
                      (descend trial trial_value (gradient_in_x trial start outer inner)
                               rate (add successes 1) start outer inner)
                      (descend x value gradient (mul 0.5 rate) 0 start outer inner))))))))

; Both searches begin at `start`. The last search for y is nested in none, and uses the outer mode.
(def saddle_point (Tuple (Tuple Float Float) (Tuple Float Float))
     ((start : Tuple Float Float) (outer : Bool) (inner : Bool))
  (let (x (descend start (worst_case start start inner) (gradient_in_x start start outer inner)
                   1e-5 0 start outer inner))
    (tuple x (best_reply x start outer))))
