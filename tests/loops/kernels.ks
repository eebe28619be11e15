; Functions of a matrix, each of which leads the loop compiler to a schedule of its own.

(def square Float (x : Float) (mul x x))

(def products Float (a : Tensor 2 Float)
  (let (gram (map (lam (x : Float) (tanh x)) (matmul a (transpose a))))
    (sum (map (lam (x : Float) (square x)) (matmul gram a)))))

; The sums stop short of the ends of the rows, and one factor is computed.
(def partial_product Float (a : Tensor 2 Float)
  (let (((n m) (size a))
        (c (build (tuple n n) (lam (ij : Tuple Integer Integer)
             (let ((i j) ij)
               (sumbuild (div m 2) (lam (k : Integer)
                 (mul (index (tuple i k) a) (sin (index (tuple j (add k 1)) a))))))))))
    (sum (map (lam (x : Float) (cos x)) c))))

(def mixture Float (a : Vec (Vec Float))
  (sumbuild (size a) (lam (i : Integer)
    (logsumexp (build 5 (lam (k : Integer)
      (let (row (index i a))
        (sumbuild (size row) (lam (r : Integer)
          (square (sumbuild (add r 1) (lam (c : Integer)
            (mul (index c row) (index c (index (mod (add k r) (size a)) a)))))))))))))))

(def pairs Float (a : Vec (Vec Float))
  (sumbuild (size a) (lam (i : Integer)
    (sumbuild i (lam (j : Integer)
      (let (d (sub (index i a) (index j a))) (div 1.0 (sqrt (add 1.0 (dot d d))))))))))

(def periodic Float (a : Vec (Vec Float))
  (sumbuild (size a) (lam (r : Integer)
    (let ((u (index r a)) (n (size u)))
      (sum (exp (build n (lam (i : Integer)
        (mul (index (mod (add i (sub n 1)) n) u) (sin (index (mod (add i 2) n) u)))))))))))

(def clamped Float (a : Vec (Vec Float))
  (sumbuild (size a) (lam (r : Integer)
    (let ((u (index r a)) (n (size u)))
      (sumbuild n (lam (i : Integer)
        (mul (index (max (sub i 1) 0) u) (index (min (add i 1) (sub n 1)) u))))))))

(def or_zero Float ((u : Vec Float) (i : Integer))
  (if (and (gte i 0) (lt i (size u))) (index i u) 0.0))

(def leapfrog (Vec Float) ((u : Vec Float) (before : Vec Float) (steps : Integer))
  (if (eq steps 0)
      u
      (leapfrog (build (size u) (lam (i : Integer)
                  (sub (mul (or_zero u (sub i 1)) (or_zero u (add i 1))) (index i before))))
                u
                (sub steps 1))))

(def padded Float (a : Vec (Vec Float))
  (sumbuild (size a) (lam (r : Integer) (sum (leapfrog (index r a) (index r a) 5)))))

(def upwards Float ((u : Vec Float) (i : Integer) (last : Integer) (level : Float))
  (if (lte i last)
      (upwards u (add i 1) last (sin (add level (index i u))))
      (mul level (to_float i))))

(def downwards Float ((u : Vec Float) (i : Integer) (total : Float))
  (if (gte 1 i)
      (add total (to_float i))
      (let (x (index (sub i 1) u))
        (if (gt x 0.0)
            (downwards u (sub i 1) (add total (square x)))
            (downwards u (add -1 i) (sub total x))))))

(def counting Float (a : Vec (Vec Float))
  (sumbuild (size a) (lam (r : Integer)
    (let (u (index r a))
      (mul (upwards u 2 (sub (size u) 1) 0.5) (downwards u (size u) 1.0))))))

(def tiled Float (a : Tensor 2 Float)
  ($with "tile:5" (sumbuild (size a) (lam (ij : Tuple Integer Integer)
    (let ((i j) ij) (mul (square (index ij a)) (index (tuple 0 j) a)))))))

(def functions Float (a : Tensor 2 Float)
  (sum (map (lam (x : Float)
              (add (add (atan2 (tanh x) (cosh x)) (pow (hypot x 1.0) x))
                   (if (gt x 0.0) (div (log x) (add 1.0 x)) (mul (erfc x) (asinh x)))))
            a)))

; Each row gets a lane, and in it is multiplied by a matrix, or by the matrix's lower triangle.
(def rectangles Float (a : Vec (Vec Float))
  (sumbuild (size a) (lam (i : Integer)
    (let (x (index i a))
      (logsumexp (build 3 (lam (k : Integer)
        (sumbuild (size a) (lam (r : Integer)
          (square (sumbuild (size x) (lam (c : Integer)
            (mul (index c (index r a)) (add (index c x) (to_float k)))))))))))))))

(def triangles Float (a : Vec (Vec Float))
  (sumbuild (size a) (lam (i : Integer)
    (let (x (index i a))
      (logsumexp (build 3 (lam (k : Integer)
        (sumbuild (min (size a) (size x)) (lam (r : Integer)
          (square (sumbuild (add r 1) (lam (c : Integer)
            (mul (index c (index r a)) (add (index c x) (to_float k)))))))))))))))

(def by_columns Float (a : Tensor 2 Float)
  (let ((n m) (size a))
    (sumbuild m (lam (j : Integer)
      (sumbuild n (lam (i : Integer) (sin (index (tuple i j) a))))))))

(def but_last_column Float (a : Tensor 2 Float)
  (let ((n m) (size a))
    (sumbuild (max 0 (sub m 1)) (lam (j : Integer)
      (sumbuild n (lam (i : Integer) (sin (index (tuple i j) a))))))))

(def halves Float ((u : Vec Float) (from : Integer) (count : Integer))
  (if (lte count 1)
      (if (eq count 0) 1.0 (index from u))
      (let (half (div count 2))
        (sin (add (halves u from half) (mul 2.0 (halves u (add from half) (sub count half))))))))

(def tree Float (a : Vec (Vec Float))
  (sumbuild (size a) (lam (r : Integer) (halves (index r a) 0 (size (index r a))))))

(def normalised Float (a : Vec (Vec Float))
  (logsumexp (map (lam (row : Vec Float) (sin (sum row))) a)))

; A table, each cell of which is made from three before it.
(def aligned Float (a : Tensor 2 Float)
  (let ((n m) (size a))
    (sum
      (fold (lam ((t : Tensor 2 Float) (i : Integer))
              (fold (lam ((t : Tensor 2 Float) (j : Integer))
                      (let (next (tuple (add i 1) (add j 1)))
                        (update next
                                (add (mul (index next a) (index (tuple i j) t))
                                     (min (index (tuple i (add j 1)) t) (index (tuple (add i 1) j) t)))
                                t)))
                    t (max 0 (sub m 1))))
            a (max 0 (sub n 1))))))

; All but the first row lose a multiple of it.
(def decayed Float (a : Tensor 2 Float)
  (let (((n m) (size a))
        (b (fold (lam ((t : Tensor 2 Float) (i : Integer))
                   (fold (lam ((t : Tensor 2 Float) (j : Integer))
                           (let (at (tuple (add i 1) j))
                             (update at (sub (index at t) (sin (index (tuple 0 j) t))) t)))
                         t m))
                 a (max 0 (sub n 1)))))
    (ts_dot b b)))

(def layered Float (a : Tensor 2 Float)
  (let ((n m) (size a))
    (sumbuild n (lam (i : Integer) (logsumexp (mul a (sin ($at i a))))))))

(def flattened Float (a : Tensor 2 Float)
  (let ((n m) (size a))
    (sumbuild (mul n m) (lam (k : Integer)
      (mul (to_float k) (sin (index (tuple (div k m) (mod k m)) a)))))))

(def flattened_by_columns Float (a : Tensor 2 Float)
  (let ((n m) (size a))
    (sumbuild (mul n m) (lam (k : Integer)
      (mul (to_float k) (sin (index (tuple (mod k n) (div k n)) a)))))))

; Only the short rows count.
(def nearby Float (a : Vec (Vec Float))
  (sumbuild (size a) (lam (i : Integer)
    (let (x (index i a))
      (if (lt (sqrt (dot x x)) 1.6) (sum (sin x)) 0.0)))))

; Every other element of the first row is replaced.
(def overwritten Float (a : Tensor 2 Float)
  (let (((n m) (size a))
        (b (fold (lam ((t : Tensor 2 Float) (j : Integer))
                   (update (tuple 0 (mul 2 j)) (sin (index (tuple 1 j) a)) t))
                 (constVec (tuple n m) 0.5) (div m 2))))
    (sum (sin b))))

; Each pair of points in the plane.
(def planar Float (a : Tensor 2 Float)
  (sumbuild ($size 0 a) (lam (i : Integer)
    (sumbuild i (lam (j : Integer)
      (sin (sumbuild 2 (lam (c : Integer) (mul (index (tuple i c) a) (index (tuple j c) a))))))))))
