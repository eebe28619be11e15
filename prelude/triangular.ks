; Triangular matrices: the Cholesky factor, and solving.

(forall (M (is M (Tensor 2 Float) (Vec (Vec Float))))
  ; The side of a square matrix.
  (def $side Integer (a : M)
    (let ((n ($size 0 a))
          (m ($columns a))
          (_ ($require (eq n m) "a matrix of size {} by {} is not square" n m)))
      n)
    (expand 1))

  ; The columns of the factor, each from its diagonal down. A step shares the earlier columns, and
  ; so takes time for its own alone.
  (def $factor_columns (Vec (Vec Float)) (a : M)
    ($loop (j ($side a)) ((carry done ($dummy (Vec (Vec Float)))))
      (let ((height (sub ($size 0 a) j))
            (known ($sum_onto (constVec height 0.0) j (lam (k : Integer)
                     (let ((column (index k done)) (weight (index (sub j k) column)))
                       (build height (lam (i : Integer)
                         (mul weight (index (add (sub j k) i) column))))))))
            (rest (build height (lam (i : Integer) (sub ($entry a (add j i) j) (index i known)))))
            (pivot (sqrt (index 0 rest))))
        (concat done (Vec_init (map (lam (x : Float) ($over x pivot)) rest))))))

  (def cholesky M (a : M)
    (let ((n ($side a)) (columns ($factor_columns a)))
      ($as M (build (tuple n n) (lam (ij : Index 2)
        (let ((i j) ij) (if (lt i j) 0.0 ($entry columns j (sub i j)))))))))

  ; The same sweep backwards. Differentiating the loop above would store a vector for each pair of
  ; columns. With l_k a column of the factor, d_k of its cotangent and r_k of the result,
  ;     g    =  d_k − Σ_{j>k} (l_k[j] r_j + (r_j · l_k) e_j)
  ;     r_k  =  (g − (g · l_k) / (2 l_k[k]) e_k) / l_k[k]
  (def [rev cholesky] M ((a : M) (d : M))
    (let ((n ($size 0 a))
          (l ($factor_columns a))
          (columns
           ($loop (count n) ((carry later ($dummy (Vec (Vec Float)))))
             (let ((height (add count 1))
                   (k (sub n height))
                   (column (index k l))
                   (known ($sum_onto (constVec height 0.0) count (lam (j : Integer)
                            (let ((r (index j later)) (weight (index (add j 1) column)))
                              (build height (lam (i : Integer)
                                ($scale (index (add k i) r) weight)))))))
                   (g (build height (lam (i : Integer)
                        (sub (sub ($entry d (add k i) k) (index i known))
                             (if (eq i 0)
                                 0.0
                                 ($dot_of_last (sub height i) (index (sub i 1) later) column))))))
                   (pivot (index 0 column))
                   (at_pivot ($over (mul 0.5 ($dot_of_last height g column)) pivot))
                   (r (build n (lam (i : Integer)
                        (if (lt i k)
                            0.0
                            ($over (sub (index (sub i k) g) (delta i k at_pivot)) pivot))))))
               (concat (Vec_init r) later)))))
      ($as M (build (tuple n n) (lam (ij : Index 2) (let ((i j) ij) ($entry columns j i)))))))

  (def solve_lower (Vec Float) ((l : M) (b : Vec Float))
    ($loop (i ($same ($side l) (size b))) ((carry x ($dummy (Vec Float))))
      (let (known (sumbuild i (lam (k : Integer) (mul ($entry l i k) (index k x)))))
        (concat x (Vec_init (div (sub (index i b) known) ($entry l i i)))))))

  (def solve_upper (Vec Float) ((u : M) (b : Vec Float))
    ($loop (solved ($same ($side u) (size b))) ((carry x ($dummy (Vec Float))))
      (let ((i (sub (sub (size b) 1) solved))
            (known (sumbuild solved (lam (k : Integer)
                     (mul ($entry u i (add (add i 1) k)) (index k x))))))
        (concat (Vec_init (div (sub (index i b) known) ($entry u i i))) x)))))

(def $dot_of_last Float ((count : Integer) (d : Vec Float) (v : Vec Float))
  (sumbuild count (lam (i : Integer)
    ($scale (index (add (sub (size d) count) i) d) (index (add (sub (size v) count) i) v))))
  (expand 1))
