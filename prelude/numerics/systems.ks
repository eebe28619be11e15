; Square systems and determinants, by LU with partial pivoting; and the matrix exponential.

(forall (M B (is M (Tensor 2 Float) (Vec (Vec Float)))
             (is B (Vec Float) (Tensor 2 Float) (Vec (Vec Float))))
  (def solve B ((a : M) (b : B))
    (let ((a ($square a)) (_ ($require_regular ($pivots a))))
      ($unmatrix b ($solved a ($matrix b) false false)))))

(forall (M (is M (Tensor 2 Float) (Vec (Vec Float))))
  (def inv M (a : M) ($as M (solve a ($identity ($side a)))))
  (def det Float (a : M) ($any_det ($square a)))
  (def slogdet (Tuple Float Float) (a : M)
    (let (a ($square a)) (tuple ($det_sign a) ($log_det a))))

  (def lu (Tuple (Vec Integer) M M) (a : M)
    (let ((a ($matrix a)) ((l u) ($lu a))) (tuple ($row_order a) ($as M l) ($as M u))))

  (def expm M (a : M) ($as M ($expm ($square a)))))

(def $require_regular (Tuple) (pivots : Vec Float)
  (let (zeros (sumbuild (size pivots) (lam (i : Integer) ($select (eq (index i pivots) 0.0) 1 0))))
    ($require (eq zeros 0) "the matrix is singular" 0 0))
  (expand 1))

(forall (A (is A (Tensor 2 Float)))
  ; L below the diagonal and U from it on, with one more column, which says where in the matrix
  ; each row was; and one more row, which ends in the sign of that permutation.
  (edef $eliminated A A
    (cpp "ks::eliminated({ctx}, {0}, {site})") (cost 1000) (partial 1)
    (python "ksc.backends.interpreter.numerics.elimination:eliminated")
    ($runtime "numerics/elimination.h") ($library "BLAS"))

  ; These are constants. Each function that reads them has a rule in terms of the matrix.
  (def $factors A (a : A) ($eliminated (stop_gradient a)) (expand 1))
  (def $parity Float (a : A) ($entry ($factors a) ($size 0 a) ($size 1 a)) (expand 1))
  (def $pivots (Vec Float) (a : A)
    (let (f ($factors a)) (build ($size 0 a) (lam (i : Integer) ($entry f i i))))
    (expand 1))
  (def $row_order (Vec Integer) (a : A)
    (let (f ($factors a)) (build ($size 0 a) (lam (i : Integer) (to_integer ($entry f i ($size 1 a))))))
    (expand 1))

  ; Solving

  ; A⁻¹ b or A⁻ᵀ b, given A and its factors. Zeros win if b is a derivative.
  (edef $solution A (Tuple A A A Bool Bool)
    (cpp "ks::solved({ctx}, {1}, {2}, {3}, {4}, {site})") (cost 1000) (partial 1)
    (python "ksc.backends.interpreter.numerics.elimination:solved") ($shaped_like 2)
    ($runtime "numerics/elimination.h") ($definitions "product_definitions.h"))
  (def $solved A ((a : A) (b : A) (transposed : Bool) (derivative : Bool))
    (let (_ ($same ($size 0 a) ($size 0 b))) ($solution a ($factors a) b transposed derivative))
    (expand 1))

  ; dx  =  A⁻¹ (db − dA x)
  (def [fwd $solution] A ((p : Tuple A A A Bool Bool) (dp : Tuple A A A (Tuple) (Tuple)))
    (let (((a f b transposed derivative) p)
          (moved ($contract ($size 0 b) ($size 1 b) (get$1$5 dp) transposed true ($solution p) true true)))
      ($solution a f (sub (get$3$5 dp) moved) transposed true)))

  ; db  =  A⁻ᵀ dx,    dA  =  −db xᵀ
  (def [rev $solution] (Tuple A A A (Tuple) (Tuple)) ((p : Tuple A A A Bool Bool) (dx : A))
    (let (((a f b transposed derivative) p)
          (db ($solution a f dx (not transposed) true)))
      (tuple ($outer_cotangent db ($solution p) transposed) ($zero_like f) db (tuple) (tuple))))

  ; Determinants

  (def $inner Float ((d : A) (a : A))
    (sumbuild (size a) (lam (ij : Index 2) ($both (index ij d) (index ij a))))
    (expand 1))
  (def $inverse_transposed A (a : A) ($solved a ($identity ($size 0 a)) true true) (expand 1))

  (def $det_sign Float (a : A)
    (let (pivots ($pivots a))
      ($loop (i (size pivots)) ((carry total ($parity a))) (mul total (sign (index i pivots)))))
    (expand 1))

  (def $log_det Float (a : A) (sum (log (abs ($pivots a)))))
  (def [fwd $log_det] Float ((a : A) (da : A)) ($inner da ($inverse_transposed a)))

  (def $det Float (a : A) ($regular_det a))
  (def [fwd $det] Float ((a : A) (da : A)) ($inner da ($cofactors a)))

  ; Its rule is for a matrix that is far from singular. The product of the pivots may leave the
  ; range on its way to a result that does not, and then their logs are added instead.
  (def $regular_det Float (a : A)
    (let ((pivots ($pivots a))
          ((total least) ($loop (i (size pivots)) ((carry total ($parity a)) (carry least 1.0))
                           (let (next (mul total (index i pivots))) (tuple next (min least (abs next)))))))
      (if (and (gt least (pow ($rounding (Vec_init 1.0)) 5)) (lt (abs total) +inf.0))
          total
          (mul ($det_sign a) (exp (sum (log (abs pivots))))))))
  (def [fwd $regular_det] Float ((a : A) (da : A))
    ($scale ($inner da ($inverse_transposed a)) ($regular_det a)))

  ; det A · A⁻ᵀ, which is smooth at a singular matrix although its factors are not.
  ;
  ; If r pivots have cancelled, E = Pᵀ L diag(shifts) moves just those. It has rank r, so the
  ; cofactors of A + t E are a polynomial in t of degree r, whatever A is. That is interpolated at
  ; t = 0, between an even number of Chebyshev's nodes.
  (def $cofactors A (a : A)
    (let ((shifts ($pivot_shifts (stop_gradient a) ($factors a)))
          (rank (sumbuild (size shifts) (lam (j : Integer) ($select (gt (index j shifts) 0.0) 1 0)))))
      (if (eq rank 0) ($regular_cofactors a) ($interpolated_cofactors a shifts rank))))

  (def $regular_cofactors A (a : A) (mul ($regular_det a) ($inverse_transposed a)) (expand 1))

  (def $interpolated_cofactors A ((a : A) (shifts : Vec Float) (rank : Integer))
    (let ((n ($size 0 a))
          (f ($factors a))
          (rows (buildFromSparse (constVec n (tuple)) n (lam (i : Integer)
                  (tuple (to_integer ($entry f i n)) i))))
          (count (mul 2 (add (div rank 2) 1)))
          ((total weights)
           ($loop (k count) ((sum ($zero_like a)) (sum))
             (let ((angle (div (mul (pi) (add (to_float k) 0.5)) (to_float count)))
                   (weight (mul (pow -1.0 k) (tan angle)))
                   (moved ($table n n (lam ((i : Integer) (j : Integer))
                            (let ((row (index i rows))
                                  (l ($select (lt j row) ($entry f row j) ($select (eq j row) 1.0 0.0))))
                              (add ($entry a i j) ($scale (mul (cos angle) (index j shifts)) l)))))))
               (tuple (mul weight ($regular_cofactors moved)) weight)))))
      (div total weights))
    (expand 1))

  ; A pivot's share is its size over that of the terms that were summed for it. The derivatives of
  ; det A · A⁻ᵀ cancel only if the least shares are far below the others, and moving a pivot costs
  ; as many digits as it grows by. So those two move, and any that are only rounding, and no further
  ; than to the share of the next. The shifts of the others are 0.
  (def $pivot_shifts (Vec Float) ((a : A) (f : A))
    (let ((n ($size 0 a))
          (noise (mul 16.0 ($rounding (Vec_init 1.0))))
          (typical (div (sum (abs a)) (to_float ($count (size a)))))
          ((_ _ third least sizes shares)
           ($loop (j n) ((carry first 1.0) (carry second 1.0) (carry third 1.0) (carry least 1.0) (stack) (stack))
             (let ((pivot (abs ($entry f j j)))
                   (terms (sumbuild j (lam (k : Integer) (abs (mul ($entry f j k) ($entry f k j))))))
                   (share ($over pivot terms)))
               (tuple (min first share) (min second (max first share)) (min third (max second share))
                      ($select (gt share noise) (min least share) least)
                      ($select (gt terms 0.0) terms ($select (gt typical 0.0) typical 1.0))
                      share))))
          (next (max third least)))
      (build n (lam (j : Integer)
        ($select (lte (index j shares) (max noise (mul 1e-4 next))) (mul next (index j sizes)) 0.0))))
    (expand 1))

  ; The factors themselves

  (def $lu (Tuple A A) (a : A)
    (let (((n m) (size a)) (k (min n m)) (f ($factors a)))
      (tuple ($table n k (lam ((i : Integer) (j : Integer))
               ($select (lt j i) ($entry f i j) ($select (eq j i) 1.0 0.0))))
             ($from 0 ($block f k 0 m))))
    ($singular "edge"))

  ; With L₁ and U₁ the square parts, Y = P dA U₁⁻¹, Z = L₁⁻¹ P dA and F = L₁⁻¹ Y,
  ;     dL  =  Y − L upper(F)        dU  =  Z − strictly_lower(F) U
  (def [fwd $lu] (Tuple A A) ((a : A) (da : A))
    (let (((n m) (size a))
          (k (min n m))
          ((l u) ($lu a))
          ((l1 u1) (tuple ($block l k 0 k) ($block u k 0 k)))
          (order ($row_order a))
          (b ($table n m (lam ((i : Integer) (j : Integer)) ($entry da (index i order) j))))
          (y ($transposed ($substituted u1 ($transposed ($block b n 0 k)) false true true)))
          (z ($substituted l1 ($block b k 0 m) true false true))
          (f ($substituted l1 ($block y k 0 k) true false true)))
      (tuple ($up_to -1 (sub y ($ab l ($from 0 f)))) ($from 0 (sub z ($ab ($up_to -1 f) u))))))

  ; The exponential, by scaling and squaring with the Padé approximant of degree 13. Up to a norm
  ; of 4 its error, and that of its derivative, is less than rounding.

  (def $expm A (a : A)
    (let ((n ($size 0 a))
          (squarings ($squarings (abs (stop_gradient a))))
          (a1 (mul (pow 0.5 squarings) a))
          (a2 ($product a1 a1))
          (a4 ($product a2 a2))
          (a6 ($product a4 a2))
          (even ($pade_half a2 a4 a6 0))
          (odd ($product a1 ($pade_half a2 a4 a6 1))))
      ($loop (k squarings) ((carry power ($solved (sub even odd) (add even odd) false false)))
        ($contract n n power false false power true false))))

  ; Each squaring doubles the error. The norm that counts is the greater of ‖A⁵‖^(1/5) and
  ; ‖A⁶‖^(1/6), as Al-Mohy and Higham show, which is far less than ‖A‖ if A is badly scaled.
  ; Those of the entries' sizes bound them, and take only products with a vector.
  (def $squarings Integer (sizes : A)
    (let ((n ($size 0 sizes))
          (rows (build n (lam (i : Integer) (sum ($at i sizes)))))
          (largest ($greatest rows)))
      (if (and (gt largest 4.0) (lt largest +inf.0))
          (let ((_ fifth sixth)
                ($loop (k 5) ((carry v (div rows largest)) (carry before 0.0) (carry total (log2 largest)))
                  (let ((w (build n (lam (i : Integer) (dot ($at i sizes) v)))) (growth ($greatest w)))
                    (tuple (map (lam (x : Float) ($over x growth)) w) total (add total (log2 growth))))))
            (to_integer (ceil (max 0.0 (sub (max (div fifth 5.0) (div sixth 6.0)) 2.0)))))
          0))
    (expand 1))

  ; Σ_j c_(first + 2j) A^2j,  for j up to 6
  (def $pade_half A ((a2 : A) (a4 : A) (a6 : A) (first : Integer))
    (let ((n ($size 0 a2))
          (c (get$2$2 ($loop (j 14) ((carry c 1.0) (stack))
                        (tuple (div (mul c (sub 13 j)) (to_float (mul (add j 1) (sub 26 j)))) c))))
          (high ($product a6 ($table n n (lam (ij : Index 2) ($three_terms c (add first 8) a2 a4 a6 ij))))))
      ($table n n (lam ((i : Integer) (j : Integer))
        (add (add ($entry high i j) ($three_terms c (add first 2) a2 a4 a6 (tuple i j)))
             ($select (eq i j) (index first c) 0.0))))))
  (def $three_terms Float ((c : Vec Float) (k : Integer) (x : A) (y : A) (z : A) (ij : Index 2))
    (add (mul (index k c) (index ij x))
         (add (mul (index (add k 2) c) (index ij y)) (mul (index (add k 4) c) (index ij z))))
    (expand 1)))
