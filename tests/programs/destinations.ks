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

; A tape that refers to a loop's state, and does not copy it.

; run: kept_in_rows([1.0, 2.0], [5.0], 3) => [[[1.0, 2.0], [5.0]], [[2.0, 3.0], [5.0]], [[3.0, 4.0], [5.0]]]
(def kept_in_rows (Tensor 2 (Vec Float)) ((v : Vec Float) (w : Vec Float) (n : Integer))
  (get$2$2 ($loop (i n) ((carry x v) (stack 2))
             (tuple (build (size x) (lam (j : Integer) (add 1.0 (index j x)))) (Vec_init x w)))))

; run: kept_in_boxes([1.0, 2.0], 3, 1) => 3.0
(def kept_in_boxes Float ((v : Vec Float) (n : Integer) (k : Integer))
  (let ((last tape) ($loop (i n) ((carry x v) (stack 2))
                      (tuple (build (size x) (lam (j : Integer) (add 1.0 (index j x))))
                             (build 2 (lam (j : Integer) ($box (tuple x j)))))))
    (sum (get$1$2 ($unbox (index (tuple 0 k) tape) (tuple v 0))))))

; run: stacked_until([1.0, 2.0]) => [[0.0, 0.0], [1.0, 2.0], [2.0, 4.0]]
(def stacked_until (Tensor 2 Float) (v : Vec Float)
  (get$2$2 ($loop (i) ((more) (stack (size v))) (tuple (lt i 2) (mul (to_float i) v)))))

; Sums of terms that differ in regularity.

(def upside_down (Vec (Vec (Vec Float))) (a : Vec (Vec (Vec Float)))
  ($loop (i (size a)) ((stack))
    (let (m (index i a)) ($loop (j (size m)) ((stack)) (index (sub (sub (size m) 1) j) m)))))

; run: regular_sum([[[0.0, 0.0]], [[0.0], [0.0]]], [[[1.0, 2.0]], [[3.0], [4.0]]], 1) => [[[1.0, 2.0]], [[4.0], [3.0]]]
(def regular_sum (Vec (Tensor 2 Float))
  ((z : Vec (Tensor 2 Float)) (a : Vec (Vec (Vec Float))) (n : Integer))
  (let (b (upside_down a)) ($loop (i n) ((carry s z)) ($plus ($zero 0.0 s) b))))

; run: regular_row([[[0.0, 0.0]], [[0.0], [0.0]]], [[[1.0, 2.0]], [[3.0], [4.0]]], 1) => [[4.0], [3.0]]
(def regular_row (Tensor 2 Float)
  ((z : Vec (Tensor 2 Float)) (a : Vec (Vec (Vec Float))) (n : Integer))
  (index n (regular_sum z a n)))

; run: ragged_stack([1.0, 2.0], [3.0]) => [[[1.0, 2.0], [1.0, 2.0]], [[2.0, 4.0], [6.0]]]
(def ragged_stack (Tensor 2 (Vec Float)) ((v : Vec Float) (w : Vec Float))
  (let ((b (Vec_init v w)) (e ($stack ($as (Vec (Vec Float)) ($zeros 0.0 2 (size v))) b)))
    ($plus ($loop (i 2) ((stack 2)) (if (eq i 0) (Vec_init v v) b)) e)))

; A sum's buffer is shaped like another array, which may be laid out differently.

(def first_rows (Tensor 2 Float) ((m : Tensor 2 Float) (n : Integer))
  (let (hot ($onehot m 0 ($at 0 m))) (if (eq n 0) hot ($plus hot (first_rows m (sub n 1))))))

; run: like_forced([[[1.0, 1.0]], [[1.0], [1.0]]], 6) => [[[8.0, 8.0]], [[7.0], [0.0]]]
(def like_forced (Vec (Tensor 2 Float)) ((z : Vec (Tensor 2 Float)) (n : Integer))
  (let (a ($loop (i (size z)) ((stack)) (first_rows (index i z) n)))
    ($plus ($onehot a 0 (index 0 z)) a)))

; run: like_integers([[1], [1, 2]], 2) => [[0.0], [0.0, 1.0]]
(def like_integers (Vec (Vec Float)) ((k : Vec (Vec Integer)) (n : Integer))
  ($plus ($loop (i n) ((stack)) ($loop (j (size (index i k))) ((stack)) (to_float j)))
         ($zero 0.0 k)))

; run: summed_units(2) => [(), ()]
(def summed_units (Vec (Tuple)) (n : Integer)
  ($plus ($loop (i n) ((stack)) (tuple)) ($loop (i n) ((stack)) (tuple))))

; run: no_rows(0, [1.0], [1.0, 2.0]) => []
; fails: no_rows(1, [1.0], [1.0, 2.0]) => differ
(def no_rows (Vec (Vec Float)) ((n : Integer) (v : Vec Float) (w : Vec Float))
  (sumbuild 3 (lam (k : Integer)
    (build n (lam (i : Integer) (if (eq k 0) (mul 2.0 v) (mul 3.0 w)))))))

; run: one_word(3, "a") => ["", "a", ""]
(def one_word (Vec String) ((n : Integer) (word : String)) (deltaVec n 1 word))
