(def whole (Tensor 2 Float) ((n : Integer) (m : Integer)
                             (a : Tensor 2 Float) (ta : Bool) (sa : Bool)
                             (b : Tensor 2 Float) (tb : Bool) (sb : Bool))
  ($contract n m a ta sa b tb sb))

; Two layers for each of some rows, which are picked by their numbers.
(def layers Float ((ws : Tuple (Tensor 2 Float) (Tensor 2 Float) (Vec (Vec Float))) (at : Vec Integer))
  (let ((w v x) ws)
    (sumbuild (size at) (lam (i : Integer)
      (logsumexp (mul v (tanh (mul w (index (index i at) x)))))))))

(def recurrent Float ((ws : Tuple (Tensor 2 Float) (Tensor 2 Float) (Vec (Vec Float))))
  (let ((w u x) ws)
    (sum (fold (lam ((h : Vec Float) (row : Vec Float)) (tanh (add (mul w h) (mul u row))))
               (constVec (get$1$2 (size w)) 0.0)
               x))))

; Only the rows with a positive weight count.
(def regression Float ((w : Vec Float) (x : Vec (Vec Float)) (weights : Vec Float))
  (sumbuild (size x) (lam (i : Integer)
    (let (z (dot (index i x) w))
      (if (gt (index i weights) 0.0) (mul (index i weights) (sin z)) 0.0)))))

(def batched Float ((a : Vec (Tensor 2 Float)) (b : Vec (Tensor 2 Float)))
  (sumbuild (size a) (lam (k : Integer) (sum (sin (matmul (index k a) (index k b)))))))

(def gram (Tensor 2 Float) ((a : Tensor 2 Float) (transposed : Bool))
  (let (n (if transposed ($size 1 a) ($size 0 a)))
    ($contract n n a transposed false a transposed false)))

(def by_columns (Vec Float) ((x : Vec Float) (a : Tensor 2 Float))
  (build ($size 1 a) (lam (j : Integer)
    (sumbuild (size x) (lam (i : Integer) (mul (index i x) (index (tuple i j) a)))))))

; The three taps are unrolled before any product is looked for.
(def filtered Float (both : Tuple (Tensor 3 Float) (Tensor 2 Float))
  (let ((w x) both)
    (sumbuild (tuple ($size 0 w) (sub ($size 1 x) 2)) (lam ((o : Integer) (t : Integer))
      (sin (sumbuild (tuple ($size 1 w) 3) (lam ((c : Integer) (k : Integer))
        (mul (index (tuple o c k) w) (index (tuple c (add t k)) x)))))))))

(def earlier_rows Float (x : Vec (Vec Float))
  (sumbuild (size x) (lam (i : Integer)
    (sumbuild i (lam (j : Integer) (sin (dot (index i x) (index j x))))))))

(def solved Float (both : Tuple (Tensor 2 Float) (Vec (Vec Float)))
  (let ((lower rows) both)
    (sumbuild (size rows) (lam (r : Integer)
      (sum (fold (lam ((x : Vec Float) (i : Integer))
                   (let (known (sumbuild i (lam (k : Integer) (mul (index (tuple i k) lower) (index k x)))))
                     (update i (sin (sub (index i x) known)) x)))
                 (index r rows)
                 (size (index r rows))))))))
