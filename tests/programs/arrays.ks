; Elementwise functions, and counting, selecting and rearranging.

; run: blend([[1.0, 2.0]], [[4.0, 8.0]]) => [[3.75, 15.75]]
; smooth: blend([[1.0, 2.0]], [[4.0, 8.0]])
; fails: blend([[1.0, 2.0]], [[4.0]]) => sizes 2 and 1 differ
(def blend (Tensor 2 Float) ((a : Tensor 2 Float) (b : Tensor 2 Float)) (sub (mul a b) (div a b)))

; run: ragged([[1.0], [], [2.0, 3.0]], [[1.0], [], [0.0, 1.0]], 2.0) => [[0.5], [], [0.0, -1.5]]
; grad: total([[1.0], [3.0]], 2.0) => ([[-1.0], [-1.0]], 1.0)
; fails: ragged([[1.0], [2.0]], [[1.0], []], 2.0) => sizes 1 and 0 differ
(def ragged (Vec (Vec Float)) ((a : Vec (Vec Float)) (b : Vec (Vec Float)) (x : Float))
  (mul (sub x a) (div (mul a b) x)))
(def total Float ((a : Vec (Vec Float)) (x : Float)) (sum (sum (sub (div x 2.0) a))))

; run: whole([-7, 7]) => ([3, 0], [-7.0, 7.0])
; fails: inverses([1, 0]) => zero
(def whole (Tuple (Vec Integer) (Vec Float)) (v : Vec Integer)
  (tuple (max 0 (neg (div v 2))) (to_float v)))
(def inverses (Vec Integer) (v : Vec Integer) (div 1 v))

; run: products([[1.0, 2.0], [3.0, 4.0]], [1.0, 1.0]) => ([3.0, 7.0], [[1.0, 4.0], [9.0, 16.0]], 1.0)
(def products (Tuple (Vec Float) (Vec (Vec Float)) Float) ((a : Vec (Vec Float)) (v : Vec Float))
  (tuple (mul a v) (mul a a) (max v)))

; run: ranges(3) => ([0, 1, 2], [], [-1, 0, 1, 2], [3, 1, -1], [])
; run: stepped(1, -9223372036854775800, -9223372036854775808) => [1]
; fails: stepped(0, 1, 0) => a step of 0
; fails: stepped(-2, 9223372036854775807, 4611686018427387904) => too wide
(def ranges (Tuple (Vec Integer) (Vec Integer) (Vec Integer) (Vec Integer) (Vec Integer))
  (n : Integer)
  (tuple (range n) (range (neg n)) (range -1 n) (range n -3 -2) (range n n 5)))
(def stepped (Vec Integer) ((start : Integer) (stop : Integer) (step : Integer))
  (range start stop step))

; run: positive([1.0, -2.0, 3.0, -4.0]) => [1.0, 3.0]
; run: positive([-1.0]) => []
; run: positive([]) => []
; grad: roots([-1.0, 4.0, -9.0, 1.0]) => [0.0, 0.25, 0.0, 0.5]
; smooth: roots([-1.0, 4.0, -9.0, 1.0])
; run: longer([(0, []), (1, [1.0]), (2, [2.0, 3.0])]) => [(1, [1.0]), (2, [2.0, 3.0])]
(def positive (Vec Float) (v : Vec Float) (filter (lam (x : Float) (gt x 0.0)) v))
(def roots Float (v : Vec Float) (sum (sqrt (positive v))))
(def longer (Vec (Tuple Integer (Vec Float))) (v : Vec (Tuple Integer (Vec Float)))
  (filter (lam ((k : Integer) (row : Vec Float)) (gt (size row) 0)) v))

; run: cubed([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]], 3, 2) => [[[1.0, 2.0]], [[3.0, 4.0]], [[5.0, 6.0]]]
; smooth: cubed([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]], 3, 2)
; run: cubed([[], []], 0, 5) => []
; fails: cubed([[1.0, 2.0]], 3, 2) => reshape of 2 elements to 6
; fails: cubed([[1.0, 2.0]], -1, -2) => negative size -1
; run: flat() => [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11]
(def cubed (Tensor 3 Float) ((a : Tensor 2 Float) (m : Integer) (n : Integer))
  (reshape (tuple m 1 n) a))
(def flat (Vec Integer) () (reshape 12 (reshape (tuple 2 3 2) (range 12))))

; run: solved([[2.0, 1.0], [4.0, 2.0]], [[2.0, 4.0, 6.0], [6.0, 8.0, 0.0]]) => ([[1.0, 2.0, 3.0], [1.0, 0.0, -6.0]], [[-0.5, 0.0, 3.0], [3.0, 4.0, 0.0]])
; smooth: solved([[2.0, 1.0], [4.0, 2.0]], [[2.0], [6.0]])
; fails: solved([[2.0]], [[], []]) => sizes 1 and 2 differ
(def solved (Tuple (Tensor 2 Float) (Vec (Vec Float))) ((t : Tensor 2 Float) (b : Tensor 2 Float))
  (tuple (solve_lower t b) (solve_upper t ($as (Vec (Vec Float)) b))))
