; Orthogonal factors: QR, symmetric eigenproblems, singular values and least squares.

(forall (M (is M (Tensor 2 Float) (Vec (Vec Float))))
  (def qr (Tuple M M) (a : M) ($as (Tuple M M) ($qr ($matrix a))))
  (def eigh (Tuple (Vec Float) M) (a : M) ($as (Tuple (Vec Float) M) ($eigh ($square a))))
  (def eigvalsh (Vec Float) (a : M) ($eigvalsh ($square a)))
  (def svd (Tuple M (Vec Float) M) (a : M) ($as (Tuple M (Vec Float) M) ($svd ($matrix a))))
  (def svdvals (Vec Float) (a : M) ($svdvals ($matrix a)))
  (def pinv M (a : M) (let (a ($matrix a)) ($as M ($pinv a ($usual_cutoff a))))))

(forall (M B (is M (Tensor 2 Float) (Vec (Vec Float)))
             (is B (Vec Float) (Tensor 2 Float) (Vec (Vec Float))))
  (def lstsq B ((a : M) (b : B))
    (let (_ ($same ($size 0 a) ($size 0 b)))
      ($unmatrix b ($product (pinv ($matrix a)) ($matrix b))))))

(forall (A (is A (Tensor 2 Float)))
  ; QR

  ; Each row is a row of R and then a column of Q. The flag asks for a square Q.
  (edef $householder A (Tuple A Bool)
    (cpp "ks::householder({ctx}, {0}, {1}, {site})") (cost 1000) (partial 1)
    (python "ksc.backends.interpreter.numerics.lapack:householder")
    ($runtime "numerics/orthogonal.h") ($library "LAPACK"))

  (def $qr (Tuple A A) (a : A)
    (let (((n m) (size a)) (k (min n m)) (f ($householder a false)))
      (tuple ($transposed ($block f k m n)) ($block f k 0 m)))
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
    (let (((n m) (size a)) (thin (get$1$2 ($qr a))))
      ($completed thin ($transposed ($block ($householder (stop_gradient a) true) n m n)))))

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

  ; The first row has the eigenvalues. If the flag asks for them, each other is an eigenvector.
  (edef $diagonalised A (Tuple A Bool)
    (cpp "ks::diagonalised({ctx}, {0}, {1}, {site})") (cost 1000) (partial 1)
    (python "ksc.backends.interpreter.numerics.lapack:diagonalised")
    ($runtime "numerics/orthogonal.h") ($library "LAPACK"))

  (def $eigh (Tuple (Vec Float) A) (a : A)
    (let ((n ($size 0 a)) (f ($diagonalised a true)))
      (tuple (build n (lam (j : Integer) ($entry f 0 j)))
             ($table n n (lam ((i : Integer) (j : Integer)) ($entry f (add j 1) i)))))
    ($singular "edge"))

  ; With P = Vᵀ dA V,    dλ_i  =  P_ii,    dV  =  V Ω,    Ω_ij  =  P_ij / (λ_j − λ_i)
  (def [fwd $eigh] (Tuple (Vec Float) A) ((a : A) (da : A))
    (let (((values v) ($eigh a))
          (p ($atb v ($ab ($mirrored da) v))))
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
    (let (f ($diagonalised a false)) (build ($size 0 a) (lam (j : Integer) ($entry f 0 j)))))
  (def [fwd $eigvalsh] (Vec Float) ((a : A) (da : A))
    (let (v (get$2$2 ($eigh a))) ($column_dots ($ab ($mirrored da) v) v)))
  (def [suffwdpass $eigvalsh] (Tuple (Vec Float) A) (a : A) ($eigh a))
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
  (edef $singular_rows A (Tuple A Bool Bool)
    (cpp "ks::singular({ctx}, {0}, {1}, {2}, {site})") (cost 1000) (partial 1)
    (python "ksc.backends.interpreter.numerics.lapack:singular")
    ($runtime "numerics/orthogonal.h") ($library "LAPACK"))

  (def $svd (Tuple A (Vec Float) A) (a : A)
    (let (((n m) (size a)) (k (min n m)) (f ($singular_rows a true false)))
      (tuple ($transposed ($block f k 1 n))
             (build k (lam (i : Integer) ($entry f i 0)))
             ($block f k (add n 1) m)))
    ($singular "edge"))

  ; With P = Uᵀ dA V,  X_ij = (P_ij + P_ji) / 2(s_j − s_i)  and  Y_ij = (P_ij − P_ji) / 2(s_j + s_i),
  ;     ds_i  =  P_ii
  ;     dU    =  U (X + Y) + (dA V − U P) S⁻¹
  ;     dV    =  V (X − Y) + (dAᵀ U − V Pᵀ) S⁻¹
  (def [fwd $svd] (Tuple A (Vec Float) A) ((a : A) (da : A))
    (let (((u s vt) ($svd a))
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
    (let (((n m) (size a)) ((u s vt) ($svd a)))
      (if (eq n m)
          (tuple u s vt)
          (let (f ($singular_rows (stop_gradient a) true true))
            (tuple ($completed u ($transposed ($block f n 1 n)))
                   s
                   ($transposed
                     ($completed ($transposed vt) ($transposed ($block f m (add n 1) m)))))))))

  (def $svdvals (Vec Float) (a : A)
    (let (f ($singular_rows a false false))
      (build (min ($size 0 a) ($size 1 a)) (lam (i : Integer) ($entry f i 0)))))
  (def [fwd $svdvals] (Vec Float) ((a : A) (da : A))
    (let ((u s vt) ($svd a)) ($column_dots ($abt da vt) u)))
  (def [suffwdpass $svdvals] (Tuple (Vec Float) (Tuple A A)) (a : A)
    (let ((u s vt) ($svd a)) (tuple s (tuple u vt))))
  (def [sufrevpass [$svdvals A]] A ((d : Vec Float) (saved : Tuple A A))
    ($ab ($columns_scaled (get$1$2 saved) d) (get$2$2 saved)))

  ; The pseudo-inverse. Singular values count as 0 up to the cutoff, a fraction of the greatest.

  (def $usual_cutoff Float (a : A)
    (mul ($rounding (Vec_init 1.0)) (max ($size 0 a) ($size 1 a)))
    (expand 1))

  (def $pinv A ((a : A) (cutoff : Float))
    (let (((u s vt) ($svd a))
          (least (mul cutoff ($greatest s)))
          (scaled ($columns_scaled u (map (lam (x : Float) ($select (lte x least) 0.0 (div 1.0 x))) s))))
      ($contract ($size 1 a) ($size 0 a) vt true false scaled false false)))

  ; dX  =  −X dA X + X Xᵀ dAᵀ (I − A X) + (I − X A) dAᵀ Xᵀ X,  so long as the rank stays the same.
  ; The products are ordered for a tall matrix, so a wide one is transposed.
  (def [fwd $pinv] A ((p : Tuple A Float) (dp : Tuple A Float))
    (let (((a cutoff) p)
          (_ ($require_negligible (get$2$3 ($svd (stop_gradient a))) cutoff))
          (is_wide (lt ($size 0 a) ($size 1 a)))
          (a ($transposed_if is_wide a))
          (da ($transposed_if is_wide (get$1$2 dp)))
          (x ($transposed_if is_wide ($pinv p)))
          (g ($ab x da))
          (left ($ab ($abt x x) (sub ($transposed da) ($ab ($atb da a) x))))
          (right (sub ($transposed g) ($abt ($ab x a) g))))
      ($transposed_if is_wide (add left ($ab (sub right g) x)))))

  (def $transposed_if A ((condition : Bool) (a : A)) (if condition ($transposed a) a) (expand 1)))

(def $require_negligible (Tuple) ((s : Vec Float) (cutoff : Float))
  (let ((least (mul cutoff ($greatest s)))
        (noise (mul 1e4 ($rounding s)))
        (dropped (sumbuild (size s) (lam (i : Integer)
                   ($select (and (lte (index i s) least) (gt (index i s) noise)) 1 0)))))
    ($require (eq dropped 0)
              "a pseudo-inverse has no derivative if it drops more than rounding errors" 0 0))
  (expand 1))
