; Loops that write into an array. harness/in_place.py has the same loops for Numba.

; LU by elimination: each pivot's row is taken from the rows below it.
(def lu Float (a : Tensor 2 Float)
  (let (n ($size 0 a))
    (squares
      (fold (lam ((a : Tensor 2 Float) (k : Integer)) (eliminate a k)) a n))))

(def eliminate (Tensor 2 Float) ((a : Tensor 2 Float) (k : Integer))
  (let ((next (add k 1)) (rest (sub ($size 0 a) next)))
    (fold (lam ((a : Tensor 2 Float) (below : Integer))
            (let ((i (add next below)) (factor (div (index (tuple i k) a) (index (tuple k k) a))))
              (fold (lam ((a : Tensor 2 Float) (right : Integer))
                      (let (j (add next right))
                        (update (tuple i j)
                                (sub (index (tuple i j) a) (mul factor (index (tuple k j) a)))
                                a)))
                    (update (tuple i k) factor a) rest)))
          a rest)))

(def squares Float (a : Tensor 2 Float) (ts_dot a a))

; The same, with the largest element of each column as its pivot.
(def lu_pivoted Float (a : Tensor 2 Float)
  (let (n ($size 0 a))
    (squares
      (fold (lam ((a : Tensor 2 Float) (k : Integer))
              (let ((column (build (sub n k) (lam (i : Integer) (abs (index (tuple (add k i) k) a)))))
                    (p (add k (imax column))))
                (eliminate (fold (lam ((a : Tensor 2 Float) (j : Integer))
                                   (update (tuple k j) (index (tuple p j) a)
                                           (update (tuple p j) (index (tuple k j) a) a)))
                                 a n)
                           k)))
            a n))))

; Doolittle's order: each element is finished at once, by an inner product.
(def lu_doolittle Float (a : Tensor 2 Float)
  (let (n ($size 0 a))
    (squares
      (fold (lam ((a : Tensor 2 Float) (i : Integer))
              (fold (lam ((a : Tensor 2 Float) (j : Integer))
                      (let (rest (sub (index (tuple i j) a)
                                      (sumbuild (min i j) (lam (k : Integer)
                                        (mul (index (tuple i k) a) (index (tuple k j) a))))))
                        (update (tuple i j) (if (lt j i) (div rest (index (tuple j j) a)) rest) a)))
                    a n))
            a n))))

; The least cost of turning a into b, where a substitution costs the square of the difference.
(def edit_distance Float ((a : Vec Float) (b : Vec Float) (gap : Float))
  (let ((n (size a))
        (m (size b))
        (table (constVec (tuple (add n 1) (add m 1)) 0.0))
        (table (fold (lam ((t : Tensor 2 Float) (i : Integer)) (update (tuple i 0) (mul gap i) t))
                     table (add n 1)))
        (table (fold (lam ((t : Tensor 2 Float) (j : Integer)) (update (tuple 0 j) (mul gap j) t))
                     table (add m 1))))
    (index (tuple n m)
      (fold (lam ((t : Tensor 2 Float) (i : Integer))
              (fold (lam ((t : Tensor 2 Float) (j : Integer))
                      (let ((d (sub (index i a) (index j b)))
                            (substitute (add (index (tuple i j) t) (mul d d)))
                            (delete (add (index (tuple i (add j 1)) t) gap))
                            (insert (add (index (tuple (add i 1) j) t) gap)))
                        (update (tuple (add i 1) (add j 1)) (min (min substitute delete) insert) t)))
                    t m))
            table n))))

; Sweeps for Poisson's equation.
(def gauss_seidel Float ((u : Tensor 2 Float) (source : Tensor 2 Float) (sweeps : Integer))
  (let ((n m) (size u))
    (squares
      (fold (lam ((u : Tensor 2 Float) (sweep : Integer))
              (fold (lam ((u : Tensor 2 Float) (row : Integer))
                      (fold (lam ((u : Tensor 2 Float) (column : Integer))
                              (let ((i (add row 1))
                                    (j (add column 1))
                                    (vertical (add (index (tuple (sub i 1) j) u) (index (tuple (add i 1) j) u)))
                                    (across (add (index (tuple i (sub j 1)) u) (index (tuple i (add j 1)) u))))
                                (update (tuple i j)
                                        (mul 0.25 (add (add vertical across) (index (tuple i j) source)))
                                        u)))
                            u (sub m 2)))
                    u (sub n 2)))
            u sweeps))))

; Each particle shares its charge among the four corners of its cell.
(def deposit Float ((x : Vec Float) (y : Vec Float) (charge : Vec Float) (cells : Integer))
  (squares
    (fold (lam ((grid : Tensor 2 Float) (p : Integer))
            (let ((px (mul (index p x) cells))
                  (py (mul (index p y) cells))
                  (i (to_integer px))
                  (j (to_integer py))
                  (fx (sub px (to_float i)))
                  (fy (sub py (to_float j)))
                  (left (mul (index p charge) (sub 1.0 fx)))
                  (right (mul (index p charge) fx))
                  (grid (add_to i j (mul left (sub 1.0 fy)) grid))
                  (grid (add_to i (add j 1) (mul left fy) grid))
                  (grid (add_to (add i 1) j (mul right (sub 1.0 fy)) grid)))
              (add_to (add i 1) (add j 1) (mul right fy) grid)))
          (constVec (tuple (add cells 1) (add cells 1)) 0.0) (size x))))

(def add_to (Tensor 2 Float) ((i : Integer) (j : Integer) (x : Float) (t : Tensor 2 Float))
  (update (tuple i j) (add (index (tuple i j) t) x) t))
