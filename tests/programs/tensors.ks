; Building, indexing and summing tensors: of tuples, of any rank, empty and ragged.

; run: pick([2.0, 3.0], [1, 1, 0]) => 22.0
; grad: pick([2.0, 3.0], [1, 1]) => ([0.0, 12.0], [(), ()])
; grad: pick([2.0], []) => ([0.0], [])
; fails: pick([2.0, 3.0], [7]) => index 7 is out of range for size 2
; fails: pick([2.0, 3.0], [-1]) => index -1 is out of range
(def pick Float ((x : Vec Float) (at : Vec Integer))
  (sumbuild (size at) (lam (i : Integer) (pow (index (index i at) x) 2))))

; run: cube(2.0, (1, 2, 2)) => [[[0.0, 2.0], [20.0, 22.0]]]
; smooth: cube(2.0, (2, 1, 3))
; fails: cube(1.0, (0, 1, -4)) => size -4 is negative
(def cube (Tensor 3 Float) ((x : Float) (n : Tuple Integer Integer Integer))
  (build n (lam (at : Tuple Integer Integer Integer)
    (let ((i j k) at) (mul x (add (mul 100 i) (add (mul 10 j) k)))))))

; run: extents(0, 3) => (0, 3)
(def extents (Tuple Integer Integer) (n : Tuple Integer Integer) (size (constVec n 1.0)))

; fails: entry([[1.0, 2.0], [3.0, 4.0]], (0, 2)) => index 2 is out of range for size 2
(def entry Float ((m : Tensor 2 Float) (at : Tuple Integer Integer)) (index at m))

; run: triangle([1.0, 2.0, 3.0]) => [[], [2.0], [3.0, 6.0]]
; smooth: triangle([1.0, 2.0, 3.0])
(def triangle (Vec (Vec Float)) (v : Vec Float)
  (build (size v) (lam (i : Integer) (build i (lam (j : Integer) (mul (index i v) (index j v)))))))

; run: column_sums([[1.0, 2.0], [3.0, 4.0]]) => [4.0, 6.0]
; smooth: column_sums([[1.0, 2.0], [3.0, 4.0]])
; fails: column_sums([]) => empty
; fails: column_sums([[1.0], [3.0, 4.0]]) => size
(def column_sums (Vec Float) (rows : Vec (Vec Float)) (sum rows))

; run: totals([(1, 2.0), (3, 4.0)]) => ((4, 6.0), ([1, 3], [2.0, 4.0]))
; run: totals([]) => ((0, 0.0), ([], []))
; smooth: totals([(1, 2.0), (3, 4.0)])
(def totals (Tuple (Tuple Integer Float) (Tuple (Vec Integer) (Vec Float)))
  (v : Vec (Tuple Integer Float))
  (tuple (sum v) (unzip v)))

; run: products([[1.0, 2.0]], [[3, 4]]) => [[(3.0, True), (8.0, False)]]
; smooth: products([[1.0, 2.0]], [[3, 4]])
; fails: products([[1.0, 2.0]], [[3]]) => sizes 2 and 1 differ
(def products (Tensor 2 (Tuple Float Bool)) ((a : Tensor 2 Float) (b : Tensor 2 Integer))
  (map2 (lam (p : Tuple Float Integer) (tuple (mul p) (eq (get$2$2 p) 3))) a b))

; run: one_hot(3, 1, [5.0, 6.0]) => ([0.0, 5.0, 0.0], [[0.0, 0.0], [5.0, 6.0], [0.0, 0.0]], 0.0)
; run: one_hot(1, 1, [5.0]) => ([0.0], [[0.0]], 5.0)
; smooth: one_hot(3, 1, [5.0, 6.0])
(def one_hot (Tuple (Vec Float) (Vec (Vec Float)) Float)
  ((n : Integer) (i : Integer) (v : Vec Float))
  (tuple (deltaVec n i (index 0 v)) (deltaVec n i v) (delta n i (index 0 v))))

; run: one_cell((1, 0), (2, [[1.0], []])) => [[(0, [[0.0], []])], [(2, [[1.0], []])]]
; run: one_cell((0, -1), (2, [])) => [[(0, [])], [(0, [])]]
; smooth: one_cell((1, 0), (2, [[1.0], []]))
(def one_cell (Tensor 2 (Tuple Integer (Vec (Vec Float))))
  ((at : Tuple Integer Integer) (x : Tuple Integer (Vec (Vec Float))))
  (deltaVec (tuple 2 1) at x))

; run: listed(2.0, [3.0, 4.0]) => [[2.0], [3.0, 4.0], [2.0, 2.0], [3.0, 0.0]]
; smooth: listed(2.0, [3.0, 4.0])
(def listed (Vec (Vec Float)) ((x : Float) (v : Vec Float))
  (Vec_init (Vec_init x) v (constVec 2 x) (index 0 (diag 2 2 (lam (i : Integer) (index i v))))))

; run: histogram([(0, 1.0), (2, 2.0), (0, 3.0)]) => [10.0, 0.0, 4.0]
; run: histogram([]) => [0.0, 0.0, 0.0]
; smooth: histogram([(0, 1.0), (2, 2.0), (0, 3.0)])
; fails: histogram([(3, 1.0)]) => index 3 is out of range for size 3
(def histogram (Vec Float) (items : Vec (Tuple Integer Float))
  (buildFromSparse (constVec 3 (tuple)) (size items) (lam (i : Integer)
    (let ((bin x) (index i items)) (tuple bin (mul x x))))))

; run: margins([[1.0, 2.0], [3.0, 4.0]]) => ([3.0, 7.0], [[1.0, 3.0], [2.0, 4.0]])
; smooth: margins([[1.0, 2.0], [3.0, 4.0]])
(def margins (Tuple (Vec Float) (Tensor 2 Float)) (m : Tensor 2 Float)
  (buildFromSparseTupled (tuple (constVec 2 (tuple)) (constVec (size m) (tuple))) (size m)
    (lam (ij : Tuple Integer Integer)
      (let ((i j) ij) (tuple (tuple i (index ij m)) (tuple (tuple j i) (index ij m)))))))

; run: stepped((7, [[1.0], [2.0, 3.0]]), ((), [[1.0], [1.0, 1.0]])) => ((7, [[-1.0], [0.0, 1.0]]), 14.0)
; smooth: stepped((7, [[1.0], [2.0, 3.0]]), ((), [[1.0], [1.0, 1.0]]))
; fails: stepped((7, [[1.0]]), ((), [[1.0, 1.0]])) => size
(def stepped (Tuple (Tuple Integer (Vec (Vec Float))) Float)
  ((x : Tuple Integer (Vec (Vec Float))) (dx : Tuple (Tuple) (Vec (Vec Float))))
  (tuple (ts_add x (ts_neg (ts_scale 2.0 dx))) (ts_dot x x)))

; run: rotated([1.0, 2.0, 3.0], 1) => [2.0, 3.0, 1.0]
; run: rotated([1.0], 1) => [1.0]
; smooth: rotated([1.0, 2.0, 3.0], 1)
; fails: rotated([1.0], 2) => out of range
(def rotated (Vec Float) ((v : Vec Float) (k : Integer))
  (concat (slice v k (sub (size v) k)) (slice v 0 k)))

; An array that is picked, not computed, has no one place for its gradient.
; smooth: aliased([1.0, 2.0], [3.0, 4.0, 5.0])
(def aliased Float ((u : Vec Float) (v : Vec Float))
  (sumbuild 4 (lam (i : Integer)
    (let (w (if (lt i 2) u v)) (mul (sin (index (mod i 2) w)) (index 0 u))))))

; run: lone_row([(1.5, 2)]) => [[(1.5, 2)]]
; smooth: lone_row([(1.5, 2)])
(def lone_row (Vec (Vec (Tuple Float Integer))) (p : Vec (Tuple Float Integer)) (Vec_init p))

; The gradient does not need the sum, but must fail as the sum does.
; fails: slope_of_sum([1.0, 2.0], [1.0, 2.0, 3.0]) => sizes 2 and 3 differ
; fails: slope_of_matrix_sum([[1.0, 2.0]], [[1.0]]) => sizes 2 and 1 differ
(def of_sum Float ((u : Vec Float) (v : Vec Float)) (sum (ts_add u v)))
(def slope_of_sum (Tuple (Vec Float) (Vec Float)) ((u : Vec Float) (v : Vec Float))
  ([rev of_sum] (tuple u v) 1.0))
(def of_matrix_sum Float ((a : Tensor 2 Float) (b : Tensor 2 Float)) (sum (ts_add a b)))
(def slope_of_matrix_sum (Tuple (Tensor 2 Float) (Tensor 2 Float))
  ((a : Tensor 2 Float) (b : Tensor 2 Float))
  ([rev of_matrix_sum] (tuple a b) 1.0))
