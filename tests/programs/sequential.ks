; Folds, scans and recursion.

; run: product(2.0, [3.0, 0.0, 5.0]) => 0.0
; grad: product(2.0, [3.0, 0.0, 5.0]) => (0.0, [0.0, 30.0, 0.0])
; grad: product(2.0, []) => (1.0, [])
; smooth: product(2.0, [3.0, 0.5, 5.0])
(def product Float ((start : Float) (v : Vec Float))
  (fold (lam (p : Tuple Float Float) (mul p)) start v))

; run: smoothed(0.5, [2.0, 4.0]) => ((2, 5.0), [(0, 2.0), (1, 5.0)])
; run: smoothed(0.5, []) => ((0, 0.0), [])
; smooth: smoothed(0.5, [2.0, 4.0, -1.0])
(def smoothed (Tuple (Tuple Integer Float) (Vec (Tuple Integer Float)))
  ((decay : Float) (v : Vec Float))
  (scan (lam (p : Tuple (Tuple Integer Float) Float)
          (let (((state x) p) ((n level) state) (next (add (mul decay level) x)))
            (tuple (tuple (add n 1) next) (tuple n next))))
        (tuple 0 0.0) v))

; The state grows: these are the coefficients of the polynomial with the given roots.
; run: expand([1.0, 2.0]) => [2.0, -3.0, 1.0]
; smooth: expand([1.0, 2.0, -0.5])
(def expand (Vec Float) (roots : Vec Float)
  (fold (lam (p : Tuple (Vec Float) Float)
          (let ((c root) p) (sub (concat (Vec_init 0.0) c) (concat (mul root c) (Vec_init 0.0)))))
        (Vec_init 1.0) roots))

; smooth: swapping([1.0, 2.0], [3.0, 4.0], [0.5, 0.25, 2.0])
(def swapping Float ((u : Vec Float) (v : Vec Float) (steps : Vec Float))
  (get$3$3
    (fold (lam (p : Tuple (Tuple (Vec Float) (Vec Float) Float) Float)
            (let (((state x) p) ((a b total) state))
              (tuple b a (sin (add total (mul x (index 1 a)))))))
          (tuple u v 0.0) steps)))

; The number of steps depends on the data.
; run: newton(2.0, 1.0) => sqrt(2.0)
; grad: newton(9.0, 1.0) => (1 / 6, 0.0)
(def newton Float ((a : Float) (x : Float))
  (let (next (mul 0.5 (add x (div a x))))
    (if (lt (abs (sub next x)) 1e-13) (sqrt (mul a (stop_gradient (div (mul x x) a)))) (newton a next))))

; run: decay(3.0, 0.5, 4) => 0.1875
; smooth: decay(3.0, 0.5, 4)
(def decay Float ((x : Float) (rate : Float) (n : Integer))
  (if (eq n 0) x (decay (mul x rate) rate (sub n 1))))

; run: horner([1.0, 2.0, 3.0], 2.0, 0) => 17.0
; smooth: horner([1.0, 2.0, 3.0], 2.0, 0)
(def horner Float ((c : Vec Float) (x : Float) (i : Integer))
  (if (eq i (size c)) 0.0 (add (index i c) (mul x (horner c x (add i 1))))))

; smooth: halves([1.0, 2.0, 3.0, 4.0, 5.0], 0, 5)
(def halves Float ((v : Vec Float) (start : Integer) (count : Integer))
  (if (eq count 1)
      (index start v)
      (let (half (div count 2))
        (hypot (halves v start half) (halves v (add start half) (sub count half))))))

; run: even(0.5, 3) => 2 * sin(2 * 0.5)
; smooth: even(0.5, 5)
(def even Float ((x : Float) (n : Integer)) (if (eq n 0) x (mul 2.0 (odd x (sub n 1)))))
(def odd Float ((x : Float) (n : Integer)) (if (eq n 0) x (sin (even x (sub n 1)))))

; Recursion inside a loop, with an array for a result.
; smooth: tree([0.3, 0.7], 2)
(def tree (Vec Float) ((v : Vec Float) (depth : Integer))
  (if (eq depth 0)
      v
      (map (lam (x : Float) (sin (sum (tree (mul x v) (sub depth 1))))) v)))

; The stored derivatives of a checkpointed loop hold no mark of the compiler's own.
; smooth: checkpointed([0.3, 0.7, 0.2])
(def checkpointed Float (v : Vec Float)
  ($with "checkpoint" (fold (lam (p : Tuple Float Float) (sin (add p))) 0.5 v)))

; States that are only added to become sums, and those that only look so do not.
; run: positives([1.0, -2.0, 4.0], 10.0) => 27.0
; run: debts([1.0, -2.0, 4.0]) => -3.0
; run: alternating([1.0, -2.0, 4.0]) => 7.0
; run: until_large([1.0, 2.0, 4.0]) => 3.0
; run: restarted([1.0, -2.0, 4.0, 8.0]) => 12.0
; run: rows_onto([[1.0, 2.0], [], [4.0]], 0.5) => 7.5
; grad: positives([1.0, -2.0, 4.0], 10.0) => ([2.0, 0.0, 8.0], 1.0)
; grad: restarted([1.0, -2.0, 4.0, 8.0]) => [0.0, 0.0, 1.0, 1.0]
; run: row_sums([[1.0, 2.0], [4.0, 8.0]], [0.5, 0.25]) => [5.5, 10.25]
; run: shrinking([[1.0, 2.0], [4.0]], [0.5, 0.25, 9.0]) => [5.5]
; run: rotating([[1.0, 2.0], [4.0, 8.0]], [0.5, 0.25]) => [6.5, 9.25]
; smooth: row_sums([[1.0, 2.0], [4.0, 8.0]], [0.5, 0.25])
; fails: row_sums([[1.0, 2.0], [4.0]], [0.5, 0.25]) => sizes 2 and 1 differ
(def row_sums (Vec Float) ((rows : Vec (Vec Float)) (start : Vec Float))
  (fold (lam (p : Tuple (Vec Float) (Vec Float))
          (map2 (lam (q : Tuple Float Float) (add q)) (get$1$2 p) (get$2$2 p)))
        start rows))
(def shrinking (Vec Float) ((rows : Vec (Vec Float)) (start : Vec Float))
  (fold (lam (p : Tuple (Vec Float) (Vec Float))
          (let ((s row) p) (build (size row) (lam (i : Integer) (add (index i s) (index i row))))))
        start rows))
(def rotating (Vec Float) ((rows : Vec (Vec Float)) (start : Vec Float))
  (fold (lam (p : Tuple (Vec Float) (Vec Float))
          (let ((s row) p)
            (build (size s) (lam (i : Integer) (add (index (sub 1 i) s) (index i row))))))
        start rows))
(def positives Float ((v : Vec Float) (start : Float))
  (fold (lam (p : Tuple Float Float) (let ((s x) p) (if (gt x 0.0) (add s (mul x x)) s))) start v))
(def debts Float (v : Vec Float) (fold (lam (p : Tuple Float Float) (sub p)) 0.0 v))
(def alternating Float (v : Vec Float)
  (fold (lam (p : Tuple Float Float) (let ((s x) p) (sub x s))) 0.0 v))
(def until_large Float (v : Vec Float)
  (fold (lam (p : Tuple Float Float) (let ((s x) p) (if (lt s 2.0) (add s x) s))) 0.0 v))
(def restarted Float (v : Vec Float)
  (fold (lam (p : Tuple Float Float) (let ((s x) p) (if (gt x 0.0) (add s x) 0.0))) 0.0 v))
(def rows_onto Float ((rows : Vec (Vec Float)) (start : Float))
  (fold (lam (p : Tuple Float (Vec Float))
          (fold (lam (q : Tuple Float Float) (add q)) (get$1$2 p) (get$2$2 p)))
        start rows))
