; One small function for each kind of program whose gradient a simple compiler makes quadratic.
; Each does work in proportion to the size of x. `at` holds as many indices into x.

(def gather Float ((x : Vec Float) (at : Vec Integer))
  (sumbuild (size at) (lam (i : Integer)
    (mul (index i x) (sin (index (index i at) x))))))

(def stencil Float ((x : Vec Float) (at : Vec Integer))
  (sumbuild (sub (size x) 2) (lam (i : Integer)
    (let (curvature (sub (add (index i x) (index (add i 2) x)) (mul 2.0 (index (add i 1) x))))
      (sqrt (add 1.0 (mul curvature curvature)))))))

; Rows of 0 to 7 entries, one after another: where row i starts.
(def row_start Integer (i : Integer)
  (let (rest (mod i 8))
    (add (mul 28 (div i 8)) (div (mul rest (sub rest 1)) 2))))

; |A x|², for a matrix in compressed sparse rows whose values are x and whose columns are `at`.
(def sparse_rows Float ((x : Vec Float) (at : Vec Integer))
  (sumbuild (div (size x) 4) (lam (row : Integer)
    (let ((start (row_start row))
          (entry (sumbuild (sub (row_start (add row 1)) start) (lam (k : Integer)
                   (mul (index (add start k) x) (index (index (add start k) at) x))))))
      (mul entry entry)))))

; The body reads an array from outside the fold.
(def fold_capturing Float ((x : Vec Float) (at : Vec Integer))
  (fold (lam (state : Tuple Float Integer)
          (let ((level i) state)
            (tanh (add level (index i x)))))
        0.0
        at))

; The state holds two arrays, which change places at every step.
(def fold_swapping Float ((x : Vec Float) (at : Vec Integer))
  (get$3$3 (fold (lam (step : Tuple (Tuple (Vec Float) (Vec Float) Float) Integer)
                   (let (((state i) step)
                         ((front back level) state))
                     (tuple back front (sin (add level (index i front))))))
                 (tuple x (exp x) 0.0)
                 at)))

(def moving_average Float ((x : Vec Float) (at : Vec Integer))
  (let ((last averages) (scan (lam (state : Tuple Float Float)
                                (let (((average sample) state)
                                      (next (add (mul 0.9 average) (mul 0.1 sample))))
                                  (tuple next next)))
                              0.0
                              x))
    (dot averages x)))

(def walk Float ((x : Vec Float) (i : Integer) (level : Float))
  (if (eq i (size x))
      level
      (walk x (add i 1) (cos (mul level (index i x))))))

(def tail_recursion Float ((x : Vec Float) (at : Vec Integer))
  (walk x 0 1.0))

; The length of a stretch of x, by halves.
(def length_of Float ((x : Vec Float) (start : Integer) (count : Integer))
  (if (eq count 1)
      (index start x)
      (let ((half (div count 2))
            (left (length_of x start half))
            (right (length_of x (add start half) (sub count half))))
        (sqrt (add (mul left left) (mul right right))))))

(def tree_recursion Float ((x : Vec Float) (at : Vec Integer))
  (length_of x 0 (size x)))

; Rows of unequal lengths are stored, and then read in a scattered order.
(def ragged Float ((x : Vec Float) (at : Vec Integer))
  (let ((count (div (size x) 4))
        (rows (build count (lam (i : Integer) (exp (slice x (row_start i) (mod i 8)))))))
    (sumbuild count (lam (i : Integer)
      (log (add 1.0 (sum (index (mod (index i at) count) rows))))))))

; A branch picks a whole array, of which one element is read.
(def aliasing_branch Float ((x : Vec Float) (at : Vec Integer))
  (let (y (exp x))
    (sumbuild (size at) (lam (i : Integer)
      (let (chosen (if (gt (index i x) 0.0) x y))
        (sin (index (index i at) chosen)))))))

(def wrapped_row (Vec Float) ((table : Vec (Vec Float)) (i : Integer))
  (index (mod i (size table)) table))

; A helper returns a long row, of which one element is read.
(def returned_row Float ((x : Vec Float) (at : Vec Integer))
  (let (table (build 3 (lam (k : Integer) (exp (mul (to_float k) x)))))
    (sumbuild (size at) (lam (i : Integer)
      (log (add 1.0 (index i (wrapped_row table (index i at)))))))))

; A matrix of 16 columns times a vector, both read from x.
(def matrix_vector Float ((x : Vec Float) (at : Vec Integer))
  (let (v (slice x 0 16))
    (sumbuild (div (size x) 16) (lam (row : Integer)
      (tanh (dot (slice x (mul 16 row) 16) v))))))
