; Updates: what they mean, whether or not they can be made in place.

; run: poke([1.0, 2.0, 3.0], 1, 7.0) => [1.0, 7.0, 3.0]
; fails: poke([1.0, 2.0], 2, 7.0) => index 2 is out of range for size 2
; fails: poke([1.0, 2.0], -1, 7.0) => index -1 is out of range for size 2
; smooth: poke([1.0, 2.0, 3.0], 1, 7.0)
(def poke (Vec Float) ((v : Vec Float) (i : Integer) (x : Float)) (update i (sin2 x) v))
(def sin2 Float (x : Float) (mul (div x 7.0) x))

; run: records([(1.0, True, "a"), (2.0, False, "b")], 0) => [(2.0, False, "c"), (2.0, False, "b")]
(def records (Vec (Tuple Float Bool String)) ((v : Vec (Tuple Float Bool String)) (i : Integer))
  (let ((x b _) (index i v)) (update i (tuple (add x x) (not b) "c") v)))

; run: rows([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]], [9.0, 8.0]) => [[5.0, 0.5], [9.0, 8.0], [5.0, 6.0]]
; fails: rows([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]], [9.0]) => sizes 2 and 1 differ
; smooth: rows([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]], [9.0, 8.0])
(def rows (Tensor 2 Float) ((t : Tensor 2 Float) (row : Vec Float))
  (update (tuple 0 1) 0.5 (update 0 ($at 2 t) (update 1 row t))))

; run: block([[0.0, 0.0, 0.0], [0.0, 0.0, 0.0]], [[1.0, 2.0]], 1) => [[0.0, 0.0, 0.0], [0.0, 1.0, 2.0]]
; fails: block([[0.0, 0.0, 0.0], [0.0, 0.0, 0.0]], [[1.0, 2.0]], 2) => slice of size 2 is out of range
; smooth: block([[0.0, 0.0, 0.0], [0.0, 0.0, 0.0]], [[1.0, 2.0]], 1)
(def block (Tensor 2 Float) ((t : Tensor 2 Float) (part : Tensor 2 Float) (j : Integer))
  (update_slice (tuple 1 j) part t))

; The slice is read whole before any of it is written.
; run: shifted([1.0, 2.0, 3.0, 4.0], 2) => [1.0, 1.0, 1.0, 2.0]
; smooth: shifted([1.0, 2.0, 3.0, 4.0], 2)
(def shifted (Vec Float) ((v : Vec Float) (times : Integer))
  (fold (lam (p : Tuple (Vec Float) Integer)
          (let ((v _) p) (update_slice 1 (slice v 0 (sub (size v) 1)) v)))
        v times))

; Old versions keep their values.
; run: three_versions([1.0, 2.0]) => ([1.0, 4.0], [5.0, 4.0], [1.0, 7.0])
; smooth: three_versions([1.0, 2.0])
(def three_versions (Tuple (Vec Float) (Vec Float) (Vec Float)) (x : Vec Float)
  (let ((v (map (lam (e : Float) (mul e e)) x)) (a (update 0 5.0 v)) (b (update 1 7.0 v)))
    (tuple v a b)))

; run: late_read([1.0, 2.0, 3.0], 2) => 27.0
; smooth: late_read([1.0, 2.0, 3.0], 2)
(def late_read Float ((x : Vec Float) (n : Integer))
  (sum (fold (lam (p : Tuple (Vec Float) Integer)
               (let (((v i) p) (w (update i 3.0 v)))
                 (update (add i 1) (mul (index i w) (add (index i v) 1.0)) w)))
             x n)))

; run: swap_rows([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]], [2, 2, 2]) => [[5.0, 6.0], [1.0, 2.0], [3.0, 4.0]]
; run: swap_rows([[1.0], [3.0, 4.0], []], [2, 2, 2]) => [[], [1.0], [3.0, 4.0]]
; smooth: swap_rows([[1.0], [3.0, 4.0], []], [2, 2, 2])
; smooth: swap_rows([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]], [2, 2, 2])
(def swap_rows (Vec (Vec Float)) ((m : Vec (Vec Float)) (with : Vec Integer))
  (fold (lam (p : Tuple (Vec (Vec Float)) Integer)
          (let (((m i) p) (j (index i with))) (update j (index i m) (update i (index j m) m))))
        m (size m)))

; Rows that share their memory at the start must not share their updates.
; run: ragged_cells([1.0, 2.0], 3) => [[1.0, 2.0], [1.0, 4.0], [1.0, 8.0], [5.0]]
; smooth: ragged_cells([1.0, 2.0], 3)
(def ragged_cells (Vec (Vec Float)) ((row : Vec Float) (n : Integer))
  (fold (lam (p : Tuple (Vec (Vec Float)) Integer)
          (let (((m i) p) (next (index (add i 1) m)))
            (update (add i 1) (update 1 (mul (index 1 next) (index 1 (index i m))) next) m)))
        (concat (constVec n row) (Vec_init (Vec_init 5.0))) (sub n 1)))

; run: buckets([0.5, 1.5, 0.25], 3) => [[0.5, 0.25], [1.5], []]
; smooth: buckets([0.5, 1.5, 0.25], 3)
(def buckets (Vec (Vec Float)) ((x : Vec Float) (n : Integer))
  (fold (lam (p : Tuple (Vec (Vec Float)) Float)
          (let (((bins e) p) (k (to_integer e)))
            (update k (concat (index k bins) (Vec_init e)) bins)))
        (constVec n (constVec 0 0.0)) x))

; Two buffers change places.
; run: two_buffers([1.0, 2.0, 3.0], 2) => [1.0, 0.0, 3.0]
; smooth: two_buffers([1.0, 2.0, 3.0, 0.5], 3)
(def two_buffers (Vec Float) ((x : Vec Float) (steps : Integer))
  (get$1$2
    (fold (lam (p : Tuple (Tuple (Vec Float) (Vec Float)) Integer)
            (let (((now later) (get$1$2 p)))
              (tuple (fold (lam (q : Tuple (Vec Float) Integer)
                             (let ((next i) q)
                               (update (add i 1) (mul (index i now) (index (add i 2) now)) next)))
                           later (sub (size x) 2))
                     now)))
          (tuple x (constVec (size x) 0.0)) steps)))

; A read that the next step overwrites, from a loop that is deeper than the write.
; run: prefix_products([1.0, 2.0, 3.0], 1) => [14.0, 209.0, 43886.0]
; smooth: prefix_products([0.1, 0.2, 0.3], 2)
(def prefix_products (Vec Float) ((x : Vec Float) (sweeps : Integer))
  (fold (lam (p : Tuple (Vec Float) Integer)
          (fold (lam (q : Tuple (Vec Float) Integer) (let ((v i) q) (update i (dot v v) v)))
                (get$1$2 p) (size x)))
        x sweeps))

; Elimination with the rows swapped by the data.
; run: eliminated([[1.0, 2.0], [4.0, 4.0]]) => [[4.0, 4.0], [0.25, 1.0]]
; smooth: eliminated([[1.0, 2.0, 0.5], [4.0, 4.0, 1.0], [2.0, 7.0, 3.0]])
(def eliminated (Tensor 2 Float) (a : Tensor 2 Float)
  (let (n ($size 0 a))
    (fold (lam (p : Tuple (Tensor 2 Float) Integer)
            (let (((a k) p)
                  (rest (sub (sub n k) 1))
                  (pivot (add k (imax (build (add rest 1) (lam (i : Integer)
                                        (abs (index (tuple (add k i) k) a)))))))
                  (a (if (eq pivot k) a (update k ($at pivot a) (update pivot ($at k a) a)))))
              (fold (lam (q : Tuple (Tensor 2 Float) Integer)
                      (let (((a below) q)
                            (i (add (add k 1) below))
                            (factor (div (index (tuple i k) a) (index (tuple k k) a))))
                        (fold (lam (r : Tuple (Tensor 2 Float) Integer)
                                (let (((a right) r) (j (add (add k 1) right)))
                                  (update (tuple i j)
                                          (sub (index (tuple i j) a) (mul factor (index (tuple k j) a)))
                                          a)))
                              (update (tuple i k) factor a) rest)))
                    a rest)))
          a n)))

; Through a recursion, beside one that only reads the array.
; run: pyramid([1.0, 2.0, 3.0, 4.0]) => [84.0, 2.0, 21.0, 4.0]
; smooth: pyramid([0.5, 0.2, 0.3, 0.4, 0.1])
(def pyramid (Vec Float) (x : Vec Float) (climb x 0 (size x)))
(def climb (Vec Float) ((v : Vec Float) (lo : Integer) (hi : Integer))
  (if (lt (sub hi lo) 2)
      v
      (let ((mid (div (add lo hi) 2)) (w (climb (climb v lo mid) mid hi)))
        (update lo (mul (index lo w) (total w mid hi (index lo w))) w))))
(def total Float ((v : Vec Float) (lo : Integer) (hi : Integer) (plus : Float))
  (if (lt (sub hi lo) 2)
      (add plus (mul (index lo v) 1.0))
      (let (mid (div (add lo hi) 2)) (add (total v lo mid 0.0) (total v mid hi plus)))))

; A loop of unknown length, and indices that are updated too.
; run: by_insertion([3.0, 1.0, 2.0]) => ([1.0, 4.0, 9.0], [1, 2, 0])
; smooth: by_insertion([3.0, 1.0, 2.0, 0.5])
(def by_insertion (Tuple (Vec Float) (Vec Integer)) (x : Vec Float)
  (let (order (fold (lam (p : Tuple (Vec Integer) Integer)
                      (let ((order i) p) (sink x order i (index i order))))
                    (build (size x) (lam (i : Integer) i)) (size x)))
    (tuple (map (lam (k : Integer) (mul (index k x) (index k x))) order) order)))
(def sink (Vec Integer) ((x : Vec Float) (order : Vec Integer) (j : Integer) (k : Integer))
  (if (if (gt j 0) (gt (index (index (sub j 1) order) x) (index k x)) false)
      (sink x (update j (index (sub j 1) order) order) (sub j 1) k)
      (update j k order)))

; Every step starts from the same array.
; run: each_poked([1.0, 2.0]) => [4.0, 1.0]
; smooth: each_poked([1.0, 2.0, 0.5])
(def each_poked (Vec Float) (x : Vec Float)
  (let (v (map (lam (e : Float) (neg e)) x))
    (build (size v) (lam (i : Integer) (let (w (update i 0.0 v)) (dot w w))))))

; Every state is kept.
; run: history([1.0, 2.0]) => [[1.0, 2.0], [2.0, 2.0]]
; smooth: history([1.0, 2.0, 0.5])
(def history (Vec (Vec Float)) (x : Vec Float)
  (get$2$2 (scan (lam (p : Tuple (Vec Float) Float)
                   (let ((v e) p) (tuple (update 0 (mul (index 0 v) (add e 1.0)) v) v)))
                 x x)))

; smooth: checkpointed([0.1, 0.2, 0.3], 7)
(def checkpointed (Vec Float) ((x : Vec Float) (n : Integer))
  ($with "checkpoint"
    (fold (lam (p : Tuple (Vec Float) Integer)
            (let (((v k) p) (i (mod k (size v)))) (update i (cos (dot v v)) v)))
          x n)))

; fails: checkpointed([0.1], -1) => size -1 is negative
