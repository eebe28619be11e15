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

  (def cholesky M (a : M) ($from_columns a ($factor_columns a)))

  (def $from_columns M ((like : M) (columns : Vec (Vec Float)))
    ($as M (build (tuple ($size 0 like) ($size 0 like)) (lam (ij : Index 2)
      (let ((i j) ij) (if (lt i j) 0.0 ($entry columns j (sub i j)))))))
    (expand 1))

  ; Reversing a sweep over the columns would store a vector for each pair of them. So each rule has
  ; a reverse rule of its own: that of a slower formula, which stores only a few matrices.
  (def [fwd cholesky] M ((a : M) (da : M)) ($factor_tangent a da))
  (def [rev cholesky] M ((a : M) (d : M)) ($factor_cotangent a d))

  (def $factor_tangent M ((a : M) (da : M)) ($tangent_by_sweep a da)
    (fwd [fwd $tangent_by_sweep]) (rev [rev $tangent_by_solving]))
  (def $factor_cotangent M ((a : M) (d : M)) ($cotangent_by_sweep a d)
    (fwd [fwd $cotangent_by_sweep]) (rev [rev $cotangent_by_solving]))

  (def $tangent_by_sweep M ((a : M) (da : M)) ($from_columns a ([fwd $factor_columns] a da)))

  ; dL  =  L Φ(L⁻¹ dA L⁻ᵀ),  where Φ keeps the lower triangle and halves the diagonal
  (def $tangent_by_solving M ((a : M) (da : M))
    (let ((n ($size 0 a))
          (l (cholesky a))
          (half (build n (lam (i : Integer)
                  (let (row (build n (lam (j : Integer) ($entry da (max i j) (min i j)))))
                    ($solve l row true true)))))
          (whole (build n (lam (i : Integer)
                   ($solve l (build n (lam (j : Integer) ($entry half j i))) true true)))))
      ($as M (build (tuple n n) (lam (ij : Index 2)
        (let ((i j) ij)
          (sumbuild (max 0 (add (sub i j) 1)) (lam (k : Integer)
            ($both (mul ($select (eq k 0) 0.5 1.0) ($entry whole j (add j k)))
                   ($entry l i (add j k)))))))))))

  (def $cotangent_by_solving M ((a : M) (d : M))
    (get$2$2 ([rev $tangent_by_solving] (tuple a ($zero_like a)) d)))

  ; The sweep backwards. With l_k a column of the factor, d_k of its cotangent and r_k of the
  ; result,
  ;     g    =  d_k − Σ_{j>k} (l_k[j] r_j + (r_j · l_k) e_j)
  ;     r_k  =  (g − (g · l_k) / (2 l_k[k]) e_k) / l_k[k]
  (def $cotangent_by_sweep M ((a : M) (d : M))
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

  (def solve_lower (Vec Float) ((l : M) (b : Vec Float)) ($solve l b true false))
  (def solve_upper (Vec Float) ((u : M) (b : Vec Float)) ($solve u b false false))

  ; Substitution in the lower or the upper triangle. Zeros win if b is a derivative.
  (def $solve (Vec Float) ((t : M) (b : Vec Float) (lower : Bool) (derivative : Bool))
    (let ((n ($same ($side t) (size b)))
          (x ($loop (solved n) ((carry x ($dummy (Vec Float))))
               (let ((i (if lower solved (sub (sub n 1) solved)))
                     (first (if lower 0 (add i 1)))
                     (rest (sub (index i b) (sumbuild solved (lam (k : Integer)
                             (let ((entry ($entry t i (add first k))) (known (index k x)))
                               (if derivative ($both known entry) (mul entry known)))))))
                     (pivot ($entry t i i))
                     (next (Vec_init (if derivative ($over rest pivot) (div rest pivot)))))
                 (if lower (concat x next) (concat next x))))))
      ; A copy, so that the loop's states can all be released.
      (build n (lam (i : Integer) (index i x)))))

  ; dx  =  T⁻¹ (db − dT x)
  (def [fwd $solve] (Vec Float)
    ((p : Tuple M (Vec Float) Bool Bool) (dp : Tuple M (Vec Float) (Tuple) (Tuple)))
    (let (((t b lower derivative) p)
          (x ($solve p))
          (rest (build (size b) (lam (i : Integer)
                  (let ((first (if lower 0 i)) (count (if lower (add i 1) (sub (size b) i))))
                    (sub (index i (get$2$4 dp)) (sumbuild count (lam (k : Integer)
                      ($both ($entry (get$1$4 dp) i (add first k)) (index (add first k) x))))))))))
      ($solve t rest lower true)))

  ; db  =  T⁻ᵀ dx,  and dT is the triangle of −db xᵀ
  (def [rev $solve] (Tuple M (Vec Float) (Tuple) (Tuple))
    ((p : Tuple M (Vec Float) Bool Bool) (dx : Vec Float))
    (let (((t b lower derivative) p)
          (x ($solve p))
          (db ($solve ($transposed t) dx (not lower) true))
          (dt (build (tuple (size b) (size b)) (lam (ij : Index 2)
                (let ((i j) ij)
                  ($select (if lower (lte j i) (gte j i))
                           (neg ($both (index i db) (index j x)))
                           0.0))))))
      (tuple ($as M dt) db (tuple) (tuple)))))

; A matrix on the right is solved for column by column.
(forall (M B (is M (Tensor 2 Float) (Vec (Vec Float))) (is B (Tensor 2 Float) (Vec (Vec Float))))
  ($each (F solve_lower solve_upper)
    (def F B ((t : M) (b : B))
      (let ((n ($same ($side t) ($size 0 b)))
            (columns ($transposed b))
            (x (build ($size 0 columns) (lam (j : Integer) (F t ($at j columns))))))
        ($as B (build (tuple n (size x)) (lam ((i : Integer) (j : Integer)) ($entry x j i)))))
      ($later 1))))

(def $dot_of_last Float ((count : Integer) (d : Vec Float) (v : Vec Float))
  (sumbuild count (lam (i : Integer)
    ($scale (index (add (sub (size d) count) i) d) (index (add (sub (size v) count) i) v))))
  (expand 1))
