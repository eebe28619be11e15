; Derivatives at ties, zeros and extremes.

; grad: clamp(1.0, 1.0, 5.0) => (0.5, 0.5, 0.0)
; grad: clamp(7.0, 1.0, 7.0) => (0.5, 0.0, 0.5)
; run: clamp(nan, 1.0, 5.0) => nan
(def clamp Float ((x : Float) (low : Float) (high : Float)) (min (max x low) high))

; grad: range([3.0, 1.0, 3.0, 2.0, 3.0]) => [1 / 3, -1.0, 1 / 3, 0.0, 1 / 3]
; run: range([1.0, nan, 2.0]) => nan
; smooth: range([3.0, 1.0, 2.0])
; fails: range([]) => empty
(def range Float (v : Vec Float) (sub (max v) (min v)))

; run: places([1.0, 4.0, 0.0, 4.0, 0.0], [2, 9, 9]) => (1, 2, 1, 2)
; run: places([-inf, -inf], [-2**63]) => (0, 0, 0, -2**63)
; run: places([1.0, nan, 5.0], [1]) => (1, 1, 0, 1)
; fails: places([], [1]) => empty
(def places (Tuple Integer Integer Integer Integer) ((v : Vec Float) (n : Vec Integer))
  (tuple (imax v) (imin v) (imax n) (min n)))

; What was not picked gets zero, even of an infinite cotangent.
; grad: root_of_max(-1.0, 0.0) => (0.0, inf)
(def root_of_max Float ((a : Float) (b : Float)) (sqrt (max a b)))

; grad: steps(0.0) => 0.0
; grad: steps(-2.5) => -1.0
(def steps Float (x : Float) (add (abs x) (add (sign x) (floor x))))

; grad: masked([-4.0, 0.0, 4.0]) => [0.0, 0.0, 0.25]
; grad: masked_slope([-4.0, 0.0, 4.0]) => [0.0, 0.0, -1 / 32]
(def masked Float (v : Vec Float)
  (let (roots (map (lam (x : Float) (sqrt x)) v))
    (sumbuild (size v) (lam (i : Integer) (if (gt (index i v) 0.0) (index i roots) 0.0)))))
(def masked_slope Float (v : Vec Float) (sum ([rev masked] v 1.0)))

; run: still(0.0) => 0.0
(def still Float (x : Float) ([fwd log] x 0.0))

; grad: ratio(6e180, 3e180) => (1 / 3e180, -2 / 3e180)
; grad: ratio(6e-180, 3e-180) => (1 / 3e-180, -2 / 3e-180)
(def ratio Float (p : Tuple Float Float) (div p))

; grad: whole_power(0.0, 0) => (0.0, ())
; grad: whole_power(0.0, 1) => (1.0, ())
; grad: whole_power(-2.0, -2) => (0.25, ())
; run: whole_power(-1.0, 2**62 + 1) => -1.0
(def whole_power Float (p : Tuple Float Integer) (pow p))

; grad: real_power(0.0, 2.0) => (0.0, 0.0)
; grad: real_power(0.0, 1.0) => (1.0, 0.0)
; grad: real_power(0.0, 0.5) => (inf, 0.0)
; grad: real_power(0.0, 0.0) => (0.0, 0.0)
; grad: cubed(-2.0) => 12.0
; smooth: cubed(-2.0)
(def real_power Float (p : Tuple Float Float) (pow p))
(def cubed Float (x : Float) (pow x 3.0))

; grad: polar(0.0, 0.0) => (0.0, 0.0)
; grad: polar(3e200, 4e200) => (0.6, 0.8)
(def polar Float (p : Tuple Float Float) (add (hypot p) (atan2 p)))

; run: logistic(0.0) => [0.5, 0.25, 0.0, log(2), 0.5, 0.25]
; run: logistic(50.0) => [1.0, exp(-50), -exp(-50), 50.0, 1.0, exp(-50)]
; run: logistic(-1000.0) => [0.0, 0.0, 0.0, 0.0, 0.0, 0.0]
(def logistic (Vec Float) (x : Float)
  (let ((p (tuple x 1.0)) (dp (tuple 1.0 0.0)))
    (Vec_init (sigmoid x) ([rev sigmoid] p) ([fwd [rev sigmoid]] p dp)
              (softplus x) ([rev softplus] p) ([fwd [rev softplus]] p dp))))

; run: lse([1000.0, 1000.0]) => 1000 + log(2)
; run: lse([-inf, -inf]) => -inf
; run: lse([]) => -inf
; grad: lse([1000.0, -inf, 1000.0]) => [0.5, 0.0, 0.5]
; smooth: lse([1.0, 1.0, -2.0])
(def lse Float (v : Vec Float) (logsumexp v))
