; Programs whose meaning an optimisation once changed.

; An index is checked even if the element does not depend on it.
; run: constant_element(5, 4, 2.0) => 2.0
; grad: constant_element(5, 4, 2.0) => ((), (), 1.0)
; fails: constant_element(5, 5, 2.0) => index 5 is out of range for size 5
; fails: constant_element(-1, 0, 2.0) => size -1 is negative
(def constant_element Float ((n : Integer) (k : Integer) (x : Float)) (index k (constVec n x)))

; run: constant_row(5, 4, [1.0, 2.0]) => [1.0, 2.0]
; fails: constant_row(5, -1, [1.0, 2.0]) => index -1 is out of range for size 5
(def constant_row (Vec Float) ((n : Integer) (k : Integer) (v : Vec Float))
  (index k (constVec n v)))

; run: constant_word(5, 4) => "a"
; fails: constant_word(5, 7) => index 7 is out of range for size 5
(def constant_word String ((n : Integer) (k : Integer)) (index k (constVec n "a")))

; Small one-hot arrays are written out as sums, but Bools have no sum.
; run: one_flag(True) => ([False, True, False], [[True, False], [False, True]])
(def one_flag (Tuple (Vec Bool) (Vec (Vec Bool))) (x : Bool)
  (tuple (deltaVec 3 1 x) (diag 2 2 (lam (i : Integer) x))))

; A counter may wrap round before it meets its bound.
; run: ones(1, 4, 0) => 7
; run: ones(2**63 - 2, 1 - 2**63, 0) => 7
(def ones Integer ((i : Integer) (n : Integer) (bits : Integer))
  (if (eq i n) bits (ones (add i 1) n (add (mul bits 2) 1))))

; A rule holds only where its left side's assertions do.
(def magnitude Float (x : Float) (abs x))
(rule "positive" (x : Float) (assert (gt x 0.0) (magnitude x)) x)

; run: unasserted(-2.0) => 2.0
(def unasserted Float (x : Float) (magnitude x))

(def level Float (x : Float) (abs x))
(rule "all positive" (v : Vec Float) (map (lam (x : Float) (assert (gt x 0.0) (level x))) v) v)

; run: none_asserted([-2.0]) => [2.0]
(def none_asserted (Vec Float) (v : Vec Float) (map (lam (x : Float) (level x)) v))

; A rule matches a loop in which two results have become one.
(def halved Float (x : Float) (mul 0.5 x))
(rule "halves" (v : Vec Float) (map (lam (x : Float) (halved x)) v) (mul 0.5 v))

; run: both_halves([2.0, 4.0]) => [(1.0, 1.0), (2.0, 2.0)]
(def both_halves (Vec (Tuple Float Float)) (v : Vec Float)
  (map (lam (x : Float) (tuple (halved x) (halved x))) v))
