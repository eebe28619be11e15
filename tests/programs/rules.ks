; Hand-written rules, and derivatives that nest. A rule that is wrong on purpose shows its use.

; run: uses_rule(3.0) => 9.0
; grad: uses_rule(3.0) => 30.0
; grad: slope_of_rule(3.0) => 10.0
; run: forward_is_transposed(3.0) => 30.0
(def square Float (x : Float) (mul x x))
(def [rev square] Float ((x : Float) (d : Float)) (mul d (mul 10.0 x)))
(def uses_rule Float (x : Float) (square x))
(def slope_of_rule Float (x : Float) ([rev uses_rule] x 1.0))
(def forward_is_transposed Float (x : Float) ([fwd uses_rule] x 1.0))

; grad: uses_passes([1.0, 2.0]) => [7.0, 14.0]
; run: by_hand(2.0) => (8.0, 14.0, 14.0, 8.0)
(def cube Float (x : Float) (pow x 3))
(def [suffwdpass cube] (Tuple Float (Tuple Integer Float)) (x : Float) (tuple (pow x 3) (tuple 7 x)))
(def [sufrevpass [cube Float]] Float ((d : Float) (bog : Tuple Integer Float))
  (let ((n x) bog) (mul d (mul x n))))
(def uses_passes Float (v : Vec Float) (sum (map (lam (x : Float) (cube x)) v)))
(def by_hand (Tuple Float Float Float Float) (x : Float)
  (let ((y bog) ([suffwdpass cube] x))
    (tuple y ([sufrevpass [cube Float]] 1.0 bog) ([sufrev cube] x 1.0) ([CL cube] x))))

; run: generated_passes([1.0, 2.0]) => [4.0, 8.0]
; smooth: generated_passes([1.0, 2.0])
(def energy Float (v : Vec Float) (dot v v))
(def generated_passes (Vec Float) (v : Vec Float)
  ([sufrevpass [energy (Vec Float)]] 2.0 (get$2$2 ([suffwdpass energy] v))))

; A rule for the prelude's function holds for the program's calls, not for the prelude's own.
; grad: own_tan(0.0) => 5.0
; grad: own_exp(0.0) => 3.0 + 1.0
(edef tan Float Float)
(def [rev tan] Float ((x : Float) (d : Float)) (mul 5.0 d))
(def own_tan Float (x : Float) (tan x))
(def tripled Float ((x : Float) (d : Float)) (mul 3.0 d))
(assoc rev [exp Float] tripled)
(def own_exp Float (x : Float) (add (exp x) (sum (exp (Vec_init x)))))

; grad: frozen(3.0, [2.0]) => (6.0, [0.0])
(def frozen Float ((x : Float) (v : Vec Float))
  (let ((y w) (stop_gradient x v)) (mul x (mul y (sum w)))))

; The inner derivative is in y alone, although y is x.
; run: confusion(3.0) => 9.0
; grad: confusion(3.0) => 6.0
(def bilinear Float ((x : Float) (y : Float)) (mul x y))
(def confusion Float (x : Float) (mul x ([fwd bilinear] (tuple x x) (tuple 0.0 1.0))))

; run: orders(0.5) => [cos(0.5), -sin(0.5), -sin(0.5), -cos(0.5)]
(def orders (Vec Float) (x : Float)
  (Vec_init ([rev sin] x 1.0)
            ([fwd [fwd sin]] (tuple x 1.0) (tuple 1.0 0.0))
            (get$1$2 ([rev [fwd sin]] (tuple x 1.0) 1.0))
            ([fwd [fwd [rev sin]]] (tuple (tuple x 1.0) (tuple 1.0 0.0))
                                   (tuple (tuple 1.0 0.0) (tuple 0.0 0.0)))))

; run: of_primitives([1.0, 2.0]) => (((), [0.0, 3.0]), ((), ()), [1.0, 1.0])
(def of_primitives (Tuple (Tuple (Tuple) (Vec Float)) (Tuple (Tuple) (Tuple)) (Vec Float))
  (v : Vec Float)
  (tuple ([rev index] (tuple 1 v) 3.0) ([rev gt] (tuple 1 2) (tuple)) ([sufrev sum] v 1.0)))

; run: linear(2.0, 3.0) => (3.0, (6.0, 4.0))
(def linear (Tuple Float (Tuple Float Float)) (p : Tuple Float Float)
  (let (jacobian ([D bilinear] p))
    (tuple (lmApply jacobian (tuple 1.0 0.0)) (lmApplyR 2.0 ([D bilinear] p)))))

; run: agrees([1.0, 2.0]) => (True, False)
(def agrees (Tuple Bool Bool) (v : Vec Float)
  (tuple (lt ($check (lam (u : Vec Float) (energy u))
                     (lam (p : Tuple (Vec Float) Float) ([rev energy] p))
                     v (constVec 2 1e-6) 1.0)
             1e-4)
         (lt ($check (lam (x : Float) (square x)) (lam (p : Tuple Float Float) ([rev square] p))
                     1.0 1e-6 1.0)
             1e-4)))
