; Orthogonal factors: QR, symmetric eigenproblems, singular values and least squares.

(forall (M (is M (Tensor 2 Float) (Vec (Vec Float))))
  (def qr (Tuple M M) (a : M) ($as (Tuple M M) ($qr ($matrix a))))
  (def eigh (Tuple (Vec Float) M) (a : M) ($as (Tuple (Vec Float) M) ($eigh ($square a) false)))
  (def eigvalsh (Vec Float) (a : M) ($eigvalsh ($square a)))
  (def svd (Tuple M (Vec Float) M) (a : M) ($as (Tuple M (Vec Float) M) ($svd ($matrix a) false)))
  (def svdvals (Vec Float) (a : M) ($svdvals ($matrix a)))
  (def pinv M (a : M) (let (a ($matrix a)) ($as M ($pinv a ($usual_cutoff a))))))

(forall (M B (is M (Tensor 2 Float) (Vec (Vec Float)))
             (is B (Vec Float) (Tensor 2 Float) (Vec (Vec Float))))
  (def lstsq B ((a : M) (b : B))
    (let (a ($matrix a)) ($unmatrix b ($least_squares a ($matrix b) ($usual_cutoff a))))))

(forall (A (is A (Tensor 2 Float)))
  ; QR

  ; Each row is a column of R, which ends in a reflection's vector. The last has their weights.
  (edef $reflections A A
    (cpp "ks::reflections({ctx}, {0}, {site})") (cost 1000) (partial 1)
    (python "ksc.backends.interpreter.numerics.lapack:reflections")
    ($runtime "numerics/orthogonal.h") ($library "LAPACK"))

  ; Qᵀ, from those. The flag asks for a square one.
  (edef $reflected A (Tuple A Bool)
    (cpp "ks::reflected({ctx}, {0}, {1}, {site})") (cost 1000) (partial 1)
    (python "ksc.backends.interpreter.numerics.lapack:reflected")
    ($runtime "numerics/orthogonal.h") ($library "LAPACK"))

  (def $qr (Tuple A A) (a : A)
    (let (((n m) (size a)) (k (min n m)) (f ($reflections a)) (qt ($reflected f false)))
      (tuple ($table n k (lam ((i : Integer) (j : Integer)) ($entry qt j i)))
             ($table k m (lam ((i : Integer) (j : Integer)) ($select (lte i j) ($entry f j i) 0.0)))))
    ($singular "edge"))

  ; With R₁ the square part, Y = dA R₁⁻¹, C = Qᵀ Y, and Ω skew and equal to C below the diagonal,
  ;     dQ  =  Y + Q (Ω − C)        dR  =  Qᵀ dA − Ω R
  (def [fwd $qr] (Tuple A A) ((a : A) (da : A))
    (let (((n m) (size a))
          (k (min n m))
          ((q r) ($qr a))
          (yt ($substituted ($block r k 0 k) ($transposed ($block da n 0 k)) false true true))
          (ct ($ab yt q))
          (skew ($table k k (lam ((i : Integer) (j : Integer))
                  (sub ($select (gt i j) ($entry ct j i) 0.0) ($select (lt i j) ($entry ct i j) 0.0)))))
          (turn ($from 0 (sub skew ($transposed ct)))))
      (tuple (add ($transposed yt) ($ab q turn)) ($from 0 (sub ($atb q da) ($ab skew r))))))

  (def $square_q A (a : A)
    ($completed (get$1$2 ($qr a)) ($transposed ($reflected ($reflections (stop_gradient a)) true))))

  ; Orthonormal columns, and then the later ones of an orthogonal matrix that starts with their
  ; span. Any basis would do for those, so they are taken to turn as little as they can:
  ;     dQ₂  =  −Q₁ dQ₁ᵀ Q₂
  (def $completed A ((thin : A) (whole : A))
    ($beside thin ($block whole ($size 0 thin) ($size 1 thin) (sub ($size 0 thin) ($size 1 thin)))))
  (def [fwd $completed] A ((p : Tuple A A) (dp : Tuple A A))
    (let ((thin (get$1$2 p))
          ((n k) (size thin))
          (rest ($block ($completed p) n k (sub n k))))
      ($beside (get$1$2 dp) (neg ($ab thin ($atb (get$1$2 dp) rest))))))

  (def $beside A ((a : A) (b : A))
    (let (k ($size 1 a))
      ($table ($size 0 a) (add k ($size 1 b)) (lam ((i : Integer) (j : Integer))
        (if (lt j k) ($entry a i j) ($entry b i (sub j k))))))
    (expand 1))

  ; Eigenvalues

  ; The first row has the eigenvalues. If the first flag asks for them, each other is an eigenvector.
  ; The last flag, here and below, says that a vector need not have the sign that LAPACK gives it.
  (edef $diagonalised A (Tuple A Bool Bool)
    (cpp "ks::diagonalised({ctx}, {0}, {1}, {2}, {site})") (cost 1000) (partial 1)
    (python "ksc.backends.interpreter.numerics.lapack:diagonalised")
    ($runtime "numerics/orthogonal.h") ($library "LAPACK"))

  (def $eigh (Tuple (Vec Float) A) ((a : A) (any_signs : Bool))
    (let ((n ($size 0 a)) (f ($diagonalised a true any_signs)))
      (tuple (build n (lam (j : Integer) ($entry f 0 j)))
             ($table n n (lam ((i : Integer) (j : Integer)) ($entry f (add j 1) i)))))
    ($singular "edge"))

  ; With P = Vᵀ dA V,    dλ_i  =  P_ii,    dV  =  V Ω,    Ω_ij  =  P_ij / (λ_j − λ_i)
  (def [fwd $eigh] (Tuple (Vec Float) A) ((x : Tuple A Bool) (dx : Tuple A (Tuple)))
    (let (((values v) ($eigh x))
          (p ($atb v ($ab ($mirrored (get$1$2 dx)) v))))
      (tuple ($diagonal_of p) ($ab v ($over_gaps p values)))))

  ; A gap that is only rounding counts as none. So the vectors of a repeated value have no finite
  ; derivative, instead of one that is noise, and they spoil only what depends on them.
  (def $over_gaps A ((p : A) (values : Vec Float))
    (let (noise (mul 16.0 ($rounding values)))
      ($table (size values) (size values) (lam ((i : Integer) (j : Integer))
        (let (gap (sub (index j values) (index i values)))
          ($over ($select (eq i j) 0.0 ($entry p i j)) ($select (lte (abs gap) noise) 0.0 gap))))))
    (expand 1))

  ; The values alone take less time. A gradient needs the vectors, so its forward pass finds both.
  (def $eigvalsh (Vec Float) (a : A)
    (let (f ($diagonalised a false true)) (build ($size 0 a) (lam (j : Integer) ($entry f 0 j)))))
  (def [fwd $eigvalsh] (Vec Float) ((a : A) (da : A))
    (let (v (get$2$2 ($eigh a true))) ($column_dots ($ab ($mirrored da) v) v)))
  (def [suffwdpass $eigvalsh] (Tuple (Vec Float) A) (a : A) ($eigh a true))
  (def [sufrevpass [$eigvalsh A]] A ((d : Vec Float) (v : A))
    (let (g ($abt ($columns_scaled v d) v))
      ($table (size d) (size d) (lam ((i : Integer) (j : Integer))
        ($both ($entry g i j) ($select (gt i j) 2.0 ($select (eq i j) 1.0 0.0)))))))

  (def $column_dots (Vec Float) ((d : A) (a : A))
    (build ($size 1 a) (lam (j : Integer)
      (sumbuild ($size 0 a) (lam (i : Integer) ($both ($entry d i j) ($entry a i j))))))
    (expand 1))
  (def $columns_scaled A ((a : A) (d : Vec Float))
    ($table ($size 0 a) (size d) (lam ((i : Integer) (j : Integer))
      ($both (index j d) ($entry a i j))))
    (expand 1))

  ; Singular values

  ; Each row is a singular value. The first flag adds a column of U and one of V, and the second
  ; adds the rows that make both square.
  (edef $singular_rows A (Tuple A Bool Bool Bool)
    (cpp "ks::singular({ctx}, {0}, {1}, {2}, {3}, {site})") (cost 1000) (partial 1)
    (python "ksc.backends.interpreter.numerics.lapack:singular")
    ($runtime "numerics/orthogonal.h") ($library "LAPACK"))

  (def $svd (Tuple A (Vec Float) A) ((a : A) (any_signs : Bool))
    (let (((n m) (size a)) (k (min n m)) (f ($singular_rows a true false any_signs)))
      (tuple ($transposed ($block f k 1 n))
             (build k (lam (i : Integer) ($entry f i 0)))
             ($block f k (add n 1) m)))
    ($singular "edge"))

  ; With P = Uᵀ dA V,  X_ij = (P_ij + P_ji) / 2(s_j − s_i)  and  Y_ij = (P_ij − P_ji) / 2(s_j + s_i),
  ;     ds_i  =  P_ii
  ;     dU    =  U (X + Y) + (dA V − U P) S⁻¹
  ;     dV    =  V (X − Y) + (dAᵀ U − V Pᵀ) S⁻¹
  (def [fwd $svd] (Tuple A (Vec Float) A) ((given : Tuple A Bool) (moved : Tuple A (Tuple)))
    (let (((u s vt) ($svd given))
          (da (get$1$2 moved))
          (v ($transposed vt))
          (left ($ab da v))
          (p ($atb u left))
          (pt ($transposed p))
          (x ($over_gaps (mul 0.5 (add p pt)) s))
          (y ($table (size s) (size s) (lam ((i : Integer) (j : Integer))
               ($over ($select (eq i j) 0.0 (sub ($entry p i j) ($entry p j i)))
                      (mul 2.0 (add (index i s) (index j s))))))))
      (tuple ($turned u (add x y) left p s)
             ($diagonal_of p)
             ($transposed ($turned v (sub x y) ($atb da u) pt s)))))

  ; U Ω + (W − U P) S⁻¹.  The second term lies outside the span of U, so a square U has none.
  (def $turned A ((u : A) (turn : A) (w : A) (p : A) (s : Vec Float))
    (let (((n k) (size u)) (inside ($ab u turn)))
      (if (eq n k)
          inside
          (let (outside (sub w ($ab u p)))
            ($table n k (lam ((i : Integer) (j : Integer))
              (add ($entry inside i j) ($over ($entry outside i j) (index j s))))))))
    (expand 1))

  (def $square_svd (Tuple A (Vec Float) A) (a : A)
    (let (((n m) (size a)) ((u s vt) ($svd a false)))
      (if (eq n m)
          (tuple u s vt)
          (let (f ($singular_rows (stop_gradient a) true true false))
            (tuple ($completed u ($transposed ($block f n 1 n)))
                   s
                   ($transposed
                     ($completed ($transposed vt) ($transposed ($block f m (add n 1) m)))))))))

  (def $svdvals (Vec Float) (a : A)
    (let (f ($singular_rows a false false true))
      (build (min ($size 0 a) ($size 1 a)) (lam (i : Integer) ($entry f i 0)))))
  (def [fwd $svdvals] (Vec Float) ((a : A) (da : A))
    (let ((u s vt) ($svd a true)) ($column_dots ($abt da vt) u)))
  (def [suffwdpass $svdvals] (Tuple (Vec Float) (Tuple A A)) (a : A)
    (let ((u s vt) ($svd a true)) (tuple s (tuple u vt))))
  (def [sufrevpass [$svdvals A]] A ((d : Vec Float) (saved : Tuple A A))
    ($ab ($columns_scaled (get$1$2 saved) d) (get$2$2 saved)))

  ; Least squares. Singular values count as 0 up to the cutoff, a fraction of the greatest.

  (def $usual_cutoff Float (a : A)
    (mul ($rounding (Vec_init 1.0)) (max ($size 0 a) ($size 1 a)))
    (expand 1))

  ; The pseudo-inverse is applied factor by factor. Multiplying them out first would leave errors
  ; in the residuals that grow with the condition number.
  (def $least_squares A ((a : A) (b : A) (cutoff : Float))
    (let ((_ ($same ($size 0 a) ($size 0 b)))
          (is_wide (lt ($size 0 a) ($size 1 a)))
          (tall ($transposed_if is_wide a)))
      ($fitted tall ($pseudo_factors (stop_gradient tall) (stop_gradient cutoff)) b is_wide false))
    (expand 1))

  (def $pinv A ((a : A) (cutoff : Float))
    (let ((is_tall (gt ($size 0 a) ($size 1 a))) (wide ($transposed_if is_tall a)))
      ($transposed_if is_tall ($least_squares wide ($identity ($size 0 wide)) cutoff))))

  (def $transposed_if A ((condition : Bool) (a : A)) (if condition ($transposed a) a) (expand 1))

  ; U, T and Vᵀ, where T is triangular and V T⁻¹ Uᵀ is the pseudo-inverse of a tall matrix; and
  ; whether that drops only rounding errors. QR serves if ‖R‖ ‖R⁻¹‖ shows that nothing is dropped.
  (def $pseudo_factors (Tuple A A A Bool) ((a : A) (cutoff : Float))
    (let ((k ($size 1 a))
          ((q r) ($qr a))
          (condition (mul (norm r) (norm ($substituted r ($identity k) false false false)))))
      (if (lt (mul condition (max cutoff ($usual_cutoff a))) 0.5)
          (tuple q r ($identity k) true)
          (let (((u s vt) ($svd a true))
                ((least noise) (tuple (mul cutoff ($greatest s)) (mul 1e4 ($rounding s))))
                (dropped (sumbuild k (lam (i : Integer)
                           ($select (and (lte (index i s) least) (gt (index i s) noise)) 1 0)))))
            (tuple ($columns_scaled u (map (lam (x : Float) ($select (lte x least) 0.0 1.0)) s))
                   ($table k k (lam ((i : Integer) (j : Integer))
                     ($select (eq i j) ($select (lte (index i s) least) 1.0 (index i s)) 0.0)))
                   ($table k k (lam ((i : Integer) (j : Integer))
                     ($select (lte (index i s) least) 0.0 ($entry vt i j))))
                   (eq dropped 0)))))))

(forall (A F (is A (Tensor 2 Float))
             (is F (Tuple (Tensor 2 Float) (Tensor 2 Float) (Tensor 2 Float) Bool)))
  ; x = B⁺ b, where B is A or Aᵀ, given the factors. Zeros win if b is a derivative.
  (def $fitted A ((a : A) (f : F) (b : A) (transposed : Bool) (derivative : Bool))
    (let (((u t vt _) f)
          (near (if transposed ($times vt false b derivative) ($times u true b derivative)))
          (far ($substituted t near false transposed derivative)))
      (if transposed ($times u false far derivative) ($times vt true far derivative))))

  ; So long as the rank stays the same, with r = b − B x and g = dBᵀ B⁺ᵀ x,
  ;     dx  =  B⁺ (db − dB x + B⁺ᵀ dBᵀ r − B g) + g
  (def [fwd $fitted] A ((p : Tuple A F A Bool Bool) (dp : Tangent (Tuple A F A Bool Bool)))
    (let (((a f b across _) p)
          ((da _ db _ _) dp)
          ((x r y) ($fit_and_rest p))
          (back (not across))
          (g ($times da back y true))
          (from_rest ($fitted a f ($times da back r true) back true))
          (moved (add ($times da across x true) ($times a across g true))))
      (add ($fitted a f (sub (add db from_rest) moved) across true) g)))

  ; db  =  B⁺ᵀ dx,    dB  =  −db xᵀ + r (B⁺ db)ᵀ + B⁺ᵀ x (dx − Bᵀ db)ᵀ
  (def [rev $fitted] (Tangent (Tuple A F A Bool Bool)) ((p : Tuple A F A Bool Bool) (dx : A))
    (let (((a f b across _) p)
          ((x r y) ($fit_and_rest p))
          (db ($fitted a f dx (not across) true))
          (left ($beside (neg db) ($beside r y)))
          (right ($beside x ($beside ($fitted a f db across true) (sub dx ($times a (not across) db true))))))
      (tuple (if across ($abt right left) ($abt left right)) ($zero_tangent f) db (tuple) (tuple))))

  (def $fit_and_rest (Tuple A A A) (p : Tuple A F A Bool Bool)
    (let (((a f b across _) p)
          (_ ($require (get$4$4 f) "a pseudo-inverse has no derivative if it drops more than rounding errors" 0 0))
          (x ($fitted p)))
      (tuple x (sub b ($times a across x true)) ($fitted a f x (not across) true)))
    (expand 1)))

(forall (A (is A (Tensor 2 Float)))
  ; A b or Aᵀ b
  (def $times A ((a : A) (transposed : Bool) (b : A) (strong : Bool))
    ($contract ($select transposed ($size 1 a) ($size 0 a)) ($size 1 b) a transposed strong b true strong)
    (expand 1)))
