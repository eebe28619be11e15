; A charged particle flies between two charges that repel it. Where must the upper charge be for
; the particle to land on the origin?
;
; The simulation takes the gradient of the potential, and the search takes the derivative of the
; simulation. `inner` and `outer` choose their modes: true for forward, false for reverse.

(def distance Float ((a : Tuple Float Float) (b : Tuple Float Float))
  (let (difference (ts_add a (ts_neg b)))
    (sqrt (ts_dot difference difference))))

; The charges are at (10, 10 - w) and (10, 0).
(def potential Float ((position : Tuple Float Float) (w : Float))
  (add (div 1.0 (distance position (tuple 10.0 (sub 10.0 w))))
       (div 1.0 (distance position (tuple 10.0 0.0)))))

(def potential_gradient (Tuple Float Float) ((position : Tuple Float Float)
                                             (w : Float)
                                             (inner : Bool))
  (if inner
      (tuple ([fwd potential] (tuple position w) (tuple (tuple 1.0 0.0) 0.0))
             ([fwd potential] (tuple position w) (tuple (tuple 0.0 1.0) 0.0)))
      (get$1$2 ([rev potential] (tuple position w) 1.0))))

; Euler's method until the next step would cross the x axis, and a straight line from there.
(def landing Float ((position : Tuple Float Float)
                    (velocity : Tuple Float Float)
                    (w : Float)
                    (inner : Bool))
  (let ((dt 0.1)
        (next (ts_add position (ts_scale dt velocity))))
    (if (gt (get$2$2 next) 0.0)
        (landing next
                 (ts_add velocity (ts_scale (neg dt) (potential_gradient position w inner)))
                 w
                 inner)
        (let (((x y) position)
              ((vx vy) velocity))
          (sub x (div (mul vx y) vy))))))

(def miss Float ((w : Float) (inner : Bool))
  (let (x (landing (tuple 0.0 8.0) (tuple 0.75 0.0) w inner))
    (mul x x)))

(def miss_slope Float ((w : Float) (outer : Bool) (inner : Bool))
  (if outer
      ([fwd miss] (tuple w inner) (tuple 1.0 (tuple)))
      (get$1$2 ([rev miss] (tuple w inner) 1.0))))

; Gradient descent. The rate doubles after ten successes in a row, and halves after a failure.
(def descend Float ((w : Float) (value : Float) (slope : Float)
                    (rate : Float) (successes : Integer)
                    (outer : Bool) (inner : Bool))
  (if (lte (abs slope) 1e-5)
      w
      (if (eq successes 10)
          (descend w value slope (mul 2.0 rate) 0 outer inner)
          (let (trial (sub w (mul rate slope)))
            (if (lte (abs (sub w trial)) 1e-5)
                w
                (let (trial_value (miss trial inner))
                  (if (lt trial_value value)
                      (descend trial trial_value (miss_slope trial outer inner)
                               rate (add successes 1) outer inner)
                      (descend w value slope (mul 0.5 rate) 0 outer inner))))))))

(def aim Float ((w : Float) (outer : Bool) (inner : Bool))
  (descend w (miss w inner) (miss_slope w outer inner) 1e-5 0 outer inner))
