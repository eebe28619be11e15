; Triangular matrices: the Cholesky factor, and solving.

(forall (M B (is M (Tensor 2 Float) (Vec (Vec Float)))
             (is B (Tensor 2 Float) (Vec (Vec Float))))
  (def solve_lower B ((l : M) (b : B)) ($solve l b true false) ($later 1))
  (def solve_upper B ((u : M) (b : B)) ($solve u b false false) ($later 1))
  (def cholesky_solve B ((l : M) (b : B))
    (let ((l ($square l))
          (_ ($require_definite l))
          (half ($substituted l ($matrix b) true false false)))
      ($unmatrix b ($substituted l half true true false)))))
(forall (M (is M (Tensor 2 Float) (Vec (Vec Float))))
  (def solve_lower (Vec Float) ((l : M) (b : Vec Float))
    ($substituted_vector ($square l) b true false))
  (def solve_upper (Vec Float) ((u : M) (b : Vec Float))
    ($substituted_vector ($square u) b false false))
  (def cholesky_solve (Vec Float) ((l : M) (b : Vec Float))
    (let ((l ($square l)) (_ ($require_definite l)))
      ($substituted_vector l ($substituted_vector l b true false) true true))))

(forall (M B (is M (Tensor 2 Float) (Vec (Vec Float)))
             (is B (Vec Float) (Tensor 2 Float) (Vec (Vec Float))))
  (def $solve B ((t : M) (b : B) (lower : Bool) (derivative : Bool))
    ($unmatrix b ($substituted ($square t) ($matrix b) lower false derivative))))

(forall (A (is A (Tensor 2 Float)))
  ; Of the matrix that has this Cholesky factor.
  (def $require_definite (Tuple) (l : A)
    (let (others (sumbuild ($size 0 l) (lam (i : Integer) ($select (gt ($entry l i i) 0.0) 0 1))))
      ($require (eq others 0) "the matrix is not positive definite" 0 0))
    (expand 1))

  (edef $substitution A (Tuple A A Bool Bool Bool)
    (cpp "ks::substituted({ctx}, {0}, {1}, {2}, {3}, {4}, {site})") (cost 1000) (partial 1)
    (python "ksc.backends.interpreter.numerics.elimination:substituted") ($shaped_like 1)
    ($runtime "numerics/elimination.h") ($definitions "product_definitions.h"))

  ; T⁻¹ b or T⁻ᵀ b, where T is the lower or the upper triangle. Zeros win if b is a derivative.
  (def $substituted A ((t : A) (b : A) (lower : Bool) (transposed : Bool) (derivative : Bool))
    (let (_ ($same ($size 0 t) ($size 0 b))) ($substitution t b lower transposed derivative))
    (expand 1))

  ; The same for one vector, in loops that run along the rows of T. A loop over samples around them
  ; can then have the lanes, and make matrix products of them. They do not write over b, which a
  ; gradient may need, and would then have to save at each of the n² writes.
  (def $substituted_vector (Vec Float)
    ((t : A) (b : Vec Float) (lower : Bool) (transposed : Bool))
    (let ((n ($size 0 t)) (_ ($same n (size b))))
      (fold (lam ((x : Vec Float) (step : Integer))
              (let ((i ($select (ne lower transposed) step (sub (sub n 1) step)))
                    (first ($select lower 0 (add i 1)))
                    (count ($select lower i (sub n first))))
                (if transposed
                    (let (found (div (sub (index i b) (index i x)) ($entry t i i)))
                      (fold (lam ((y : Vec Float) (k : Integer))
                              (let (j (add first k))
                                (update j (add (index j y) (mul ($entry t i j) found)) y)))
                            (update i found x) count))
                    (let (known (sumbuild count (lam (k : Integer)
                                  (mul ($entry t i (add first k)) (index (add first k) x)))))
                      (update i (div (sub (index i b) known) ($entry t i i)) x)))))
            (constVec n 0.0) n))
    (expand 1))

  (def $triangle A ((lower : Bool) (a : A))
    ($table ($size 0 a) ($size 1 a) (lam ((i : Integer) (j : Integer))
      ($select (if lower (lte j i) (gte j i)) ($entry a i j) 0.0)))
    (expand 1))

  ; dx  =  T⁻¹ (db − dT x)
  (def [fwd $substitution] A
    ((p : Tuple A A Bool Bool Bool) (dp : Tuple A A (Tuple) (Tuple) (Tuple)))
    (let (((t b lower transposed derivative) p)
          (dt ($triangle lower (get$1$5 dp)))
          (moved ($contract ($size 0 b) ($size 1 b) dt transposed true ($substitution p) true true)))
      ($substituted t (sub (get$2$5 dp) moved) lower transposed true)))

  ; db  =  T⁻ᵀ dx,  and dT is the triangle of −db xᵀ
  (def [rev $substitution] (Tuple A A (Tuple) (Tuple) (Tuple))
    ((p : Tuple A A Bool Bool Bool) (dx : A))
    (let (((t b lower transposed derivative) p)
          (db ($substituted t dx lower (not transposed) true))
          (dt ($outer_cotangent db ($substitution p) transposed)))
      (tuple ($triangle lower dt) db (tuple) (tuple) (tuple))))

  ; −db xᵀ, or its transpose
  (def $outer_cotangent A ((db : A) (x : A) (transposed : Bool))
    (let ((n ($size 0 db)) (minus (neg db)))
      (if transposed
          ($contract n n x false true minus false true)
          ($contract n n minus false true x false true)))
    (expand 1))

  (edef $cholesky A A
    (cpp "ks::cholesky({ctx}, {0}, {site})") (cost 1000) (partial 1)
    (python "ksc.backends.interpreter.numerics.elimination:cholesky") ($shaped_like 0)
    ($runtime "numerics/elimination.h") ($library "BLAS"))

  ; dL  =  Z − L Φ(L⁻¹ Z),  where Z = dA L⁻ᵀ, and Φ keeps the upper triangle and halves the diagonal
  ;
  ; No column of this depends on a later pivot, as those of the equal L Φ(L⁻¹ Z)ᵀ do.
  (def [fwd $cholesky] A ((a : A) (da : A))
    (let ((n ($size 0 a))
          (l ($cholesky a))
          (z ($transposed ($substituted l ($mirrored da) true false true)))
          (w ($substituted l z true false true))
          (half ($table n n (lam ((i : Integer) (j : Integer))
                  ($both ($entry w i j) ($select (lt i j) 1.0 ($select (eq i j) 0.5 0.0)))))))
      ($up_to 0 (sub z ($ab l half))))))

(forall (M (is M (Tensor 2 Float) (Vec (Vec Float))))
  (def cholesky M (a : M) ($as M ($cholesky ($square a))))

  (def $definite_cholesky M (a : M) (let ((l (cholesky a)) (_ ($require_definite ($matrix l)))) l))

  ; Stored programs may call these.
  (def $factor_tangent M ((a : M) (da : M)) ([fwd cholesky] a da))
  (def $factor_cotangent M ((a : M) (d : M)) ([rev cholesky] a d)))

; What a plugin's backend is given for the two edefs, as in prelude/plain.ks.
(forall (A (is A (Tensor 2 Float)))
  (assoc $plain [$substitution (Tuple A A Bool Bool Bool)] $plain_substitution)
  (def $plain_substitution A ((t : A) (b : A) (lower : Bool) (transposed : Bool) (strong : Bool))
    (let (((n m) (size b))
          (downwards (ne lower transposed))
          (rows ($loop (solved n) ((carry x ($dummy (Vec (Vec Float)))))
                  (let ((i (if downwards solved (sub (sub n 1) solved)))
                        (row (build m (lam (j : Integer)
                               (let ((known (sumbuild solved (lam (k : Integer)
                                       (let ((at (if downwards k (sub (sub n 1) k)))
                                             (c (if transposed ($entry t at i) ($entry t i at))))
                                         (if strong ($both c ($entry x k j)) (mul c ($entry x k j)))))))
                                     (rest (sub ($entry b i j) known)))
                                 (if strong ($over rest ($entry t i i)) (div rest ($entry t i i))))))))
                    (concat x (Vec_init row))))))
      ($table n m (lam ((i : Integer) (j : Integer))
        ($entry rows (if downwards i (sub (sub n 1) i)) j)))))

  (assoc $plain [$cholesky A] $plain_cholesky)
  (def $plain_cholesky A (a : A)
    (let ((n ($size 0 a))
          (columns ($loop (j n) ((carry done ($dummy (Vec (Vec Float)))))
                     (let (rest (build n (lam (i : Integer)
                                  (sub ($entry a i j) (sumbuild j (lam (k : Integer)
                                    (mul ($entry done k i) ($entry done k j))))))))
                       (concat done (Vec_init (build n (lam (i : Integer)
                         (if (lt i j) 0.0 ($over (index i rest) (sqrt (index j rest))))))))))))
      ($table n n (lam ((i : Integer) (j : Integer)) ($entry columns j i))))))
