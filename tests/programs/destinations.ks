; Several results of one branch or loop, which end in the same sum.

; run: from_arms(True, [1.0, 2.0]) => [101.0, 202.0]
; run: from_arms(False, [1.0, 2.0]) => [3.0, 6.0]
(def from_arms (Vec Float) ((c : Bool) (v : Vec Float))
  (let ((a b) (if c (tuple (mul 100.0 v) v) (tuple v (mul 2.0 v))))
    (ts_add a b)))

; grad: picked_twice(1, [1.0, 2.0]) => ((), [5.0, 7.0])
; grad: picked_twice(0, [1.0, 2.0]) => ((), [1.0, 0.0])
(def picked_twice Float ((k : Integer) (v : Vec Float))
  (let ((a b) (if (gt k 0) (tuple v v) (tuple (Vec_init (index 0 v) 0.0) (constVec 2 1.0))))
    (if (gt k 0) (add (dot a b) (mul 3.0 (sum b))) (dot a b))))

; run: stacked_and_summed([1.0, 2.0]) => [4.0, 8.0]
(def stacked_and_summed (Vec Float) (v : Vec Float)
  (let ((a b) ($loop (i (size v)) ((stack) (sum ($zeros 0.0 (size v))))
                (tuple (index i v) (mul (index i v) v))))
    ($plus a b)))

; run: stacked_twice([1.0, 2.0]) => [[2.0, 4.0], [3.0, 6.0]]
(def stacked_twice (Tensor 2 Float) (v : Vec Float)
  (let ((n (size v))
        ((a b) ($loop (i n) ((stack n) (stack n))
                 (let (later (build n (lam (j : Integer) (mul (index i v) (index j v)))))
                   (tuple (build n (lam (j : Integer) (index j v))) later)))))
    ($plus a b)))
