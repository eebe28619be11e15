; The special functions that likelihoods need, beyond those of math.ks.

($each (F ndtri $gammainc $gammaincc $betainc bessel_i0e bessel_i1e bessel_k0e bessel_k1e)
  (assoc $runtime F "numerics/special_lanes.h")
  (assoc $definitions F "numerics/special_definitions.h")
  (assoc $library F "Eigen"))

; Logarithms

(def xlogy Float ((x : Float) (y : Float)) ($select (eq y y) ($scale x (log y)) y))
(def xlog1py Float ((x : Float) (y : Float)) ($select (eq y y) ($scale x (log1p y)) y))
(def logit Float (p : Float)
  (if (lt (abs (sub p 0.5)) 0.25) (mul 2.0 (atanh (sub (mul 2.0 p) 1.0))) (sub (log p) (log1p (neg p)))))

(edef $gamma Float Float
  (cpp "ks::Float(ks::library::gamma({0}))") (python "scipy.special:gamma") (cost 100)
  ($runtime "numerics/special_library.h") (fwd [rev $gamma]))
(def [rev $gamma] Float ((x : Float) (d : Float)) ($scale d (mul ($gamma x) (digamma x))))

; If one operand is large, two of the three terms nearly cancel. Stirling's series has their difference.
(def betaln Float ((a : Float) (b : Float))
  (let (((small large) (if (lt a b) (tuple a b) (tuple b a))) (total (add a b)))
    (add (lgamma small)
         (if (and (gt total 100.0) (gt large 100.0))
             (add (sub (mul small (sub 1.0 (log total)))
                       ($select (lt large +inf.0) (mul (sub large 0.5) (log1p (div small large))) small))
                  (sub ($stirling_rest large) ($stirling_rest total)))
             (sub (lgamma large) (lgamma total))))))
(def $stirling_rest Float (x : Float)
  (let (r (div 1.0 (mul x x)))
    (div (add 0.08333333333333333 (mul r (sub (div r 1260.0) 0.002777777777777778))) x)))

; The normal distribution

(def ndtr Float (x : Float) (mul 0.5 (erfc (mul -0.7071067811865476 x))))

(def log_ndtr Float (x : Float)
  (if (lt x -8.0)
      (sub (sub (mul -0.5 (mul x x)) 0.9189385332046728) (log ($hazard (neg x))))
      (let (tail (ndtr ($select (gt x 0.0) (neg x) x))) (if (gt x 0.0) (log1p (neg tail)) (log tail))))
  (fwd [rev log_ndtr]))
(def [rev log_ndtr] Float ((x : Float) (d : Float))
  ($scale d (if (lt x -8.0)
                ($hazard (neg x))
                (div (mul 0.3989422804014327 ($gaussian (mul 0.7071067811865476 x))) (ndtr x)))))

(def erfcx Float (x : Float)
  (if (gt x 5.7)
      (div 0.7978845608028654 ($hazard (mul 1.4142135623730951 x)))
      (div (erfc x) ($gaussian x))))

; The density over the upper tail, for z from 8 up:  z + 1 / (z + 2 / (z + 3 / ...))
(def $hazard Float (z : Float)
  ($loop (k 16) ((carry rest z)) (add z (div (to_float (sub 16 k)) rest))))

(edef ndtri Float Float
  (simd "ks::library::of<ks::library::ndtri>({0})") (python "scipy.special:ndtri") (cost 60)
  (fwd [rev ndtri]))
(def [rev ndtri] Float ((p : Float) (d : Float))
  ($over d (mul 0.3989422804014327 ($gaussian (mul 0.7071067811865476 (ndtri p))))))

(def erfcinv Float (y : Float) (mul -0.7071067811865476 (ndtri (mul 0.5 y))))

; Near 0 the subtraction loses digits, which one of Newton's steps restores.
(def erfinv Float (y : Float)
  (let (x (mul (sign y) (erfcinv (sub 1.0 (abs y)))))
    (if (lt (abs y) 0.5) (sub x (div (sub (erf x) y) (mul 1.1283791670955126 ($gaussian x)))) x))
  (fwd [rev erfinv]))
(def [rev erfinv] Float ((y : Float) (d : Float))
  ($over d (mul 1.1283791670955126 ($gaussian (erfinv y)))))

; The incomplete gamma and beta functions
;
; A slope in a shape has no closed form, so it is that of an expansion, which has every order. That
; also gives the value at extreme shapes, where the library stops its own too early.

(edef $gammainc Float (Tuple Float Float)
  (cpp "ks::Float(ks::library::gammainc({0}, {1}))") (python "scipy.special:gammainc") (cost 300))
(edef $gammaincc Float (Tuple Float Float)
  (cpp "ks::Float(ks::library::gammaincc({0}, {1}))") (python "scipy.special:gammaincc") (cost 300))
(edef $betainc Float (Tuple Float Float Float)
  (cpp "ks::Float(ks::library::betainc({0}, {1}, {2}))") (python "scipy.special:betainc") (cost 300))

(def gammainc Float ((a : Float) (x : Float))
  (if (and (gt a 1e4) ($is_positive x))
      (add ($gamma_tail a x) ($select ($is_upper a x) 1.0 0.0))
      ($gammainc a x))
  ($singular "edge"))
(def gammaincc Float ((a : Float) (x : Float))
  (if (and (gt a 1e4) ($is_positive x))
      (sub ($select ($is_upper a x) 0.0 1.0) ($gamma_tail a x))
      ($gammaincc a x))
  ($singular "edge"))
(def [fwd gammainc] Float ((p : Tuple Float Float) (dp : Tuple Float Float))
  (let ((a x) p)
    ($along dp (tuple (if ($is_positive x) ([fwd $gamma_tail] p (tuple 1.0 0.0)) 0.0)
                      ($gamma_density a x)))))
(def [fwd gammaincc] Float ((p : Tuple Float Float) (dp : Tuple Float Float))
  (neg ([fwd gammainc] p dp)))

(def $is_positive Bool (x : Float) (and (gt x 0.0) (lt x +inf.0)) (expand 1))
(def $is_upper Bool ((a : Float) (x : Float)) (gt x (add a 1.0)) (expand 1))

; At 0 the power carries the derivatives, which its logarithm would lose.
(def $power_exp Float ((x : Float) (power : Float) (exponent : Float))
  (if (eq x 0.0) (mul (pow x power) (exp exponent)) (exp (add (mul power (log x)) exponent)))
  (expand 1))
(def $gamma_density Float ((a : Float) (x : Float))
  (if (eq x +inf.0) 0.0 ($power_exp x (sub a 1.0) (sub (neg x) (lgamma a)))))

(def $expansion_terms Integer (shape : Float)
  (let (_ ($require (not (gt shape 1e8)) "an incomplete gamma or beta function has a shape above 1e8" 0 0))
    (add 100 (to_integer ($select (gt shape 0.0) (mul 10.0 (sqrt shape)) 0.0))))
  (expand 1))

; The lower tail by its series, or else minus the upper by Legendre's continued fraction.
(def $gamma_tail Float ((a : Float) (x : Float))
  (let ((count ($expansion_terms (stop_gradient a))) (front (mul x ($gamma_density a x))))
    (if ($is_upper a x)
        (neg (div front ($loop (j count) ((carry rest x))
                          (let (k (to_float (sub count j)))
                            (add (sub (add x (sub (mul 2.0 k) 1.0)) a) (div (mul k (sub a k)) rest))))))
        (mul (div front a) ($loop (j count) ((carry rest 1.0))
                             (add 1.0 (div (mul rest x) (add a (to_float (sub count j))))))))))

(def betainc Float ((a : Float) (b : Float) (x : Float))
  (if (and (or (gt (max a b) 1e4) (lt (min a b) 0.5)) (and (gt (min a b) 0.0) ($is_fraction x)))
      (add ($beta_tail a b x) ($select ($is_past_mode a b x) 1.0 0.0))
      ($betainc a b x))
  ($singular "edge"))
(def [fwd betainc] Float ((p : Tuple Float Float Float) (dp : Tuple Float Float Float))
  (let (((a b x) p)
        ((da db dx) dp)
        (in_a (if ($is_fraction x) ([fwd $beta_tail] p (tuple 1.0 0.0 0.0)) 0.0))
        (in_b (if ($is_fraction x) ([fwd $beta_tail] p (tuple 0.0 1.0 0.0)) 0.0)))
    ($plus ($along (tuple da db) (tuple in_a in_b)) ($scale dx ($beta_density a b x)))))

(def $is_fraction Bool (x : Float) (and (gt x 0.0) (lt x 1.0)) (expand 1))
(def $is_past_mode Bool ((a : Float) (b : Float) (x : Float))
  (gt (mul x (add (add a b) 2.0)) (add a 1.0))
  (expand 1))
(def $beta_density Float ((a : Float) (b : Float) (x : Float))
  (let ((a b x) (if (gt x 0.5) (tuple b a (sub 1.0 x)) (tuple a b x)))
    ($power_exp x (sub a 1.0) (sub (mul (sub b 1.0) (log1p (neg x))) (betaln a b)))))

; The lower tail, or else minus the upper:  x^a (1 − x)^b / a B(a, b)  over  1 + d₁ / (1 + d₂ / ...)
(def $beta_tail Float ((a : Float) (b : Float) (x : Float))
  (let ((count ($expansion_terms (stop_gradient (max a b))))
        (front (mul (mul x (sub 1.0 x)) ($beta_density a b x)))
        ((a b x side) (if ($is_past_mode a b x) (tuple b a (sub 1.0 x) -1.0) (tuple a b x 1.0)))
        (fraction
         ($loop (j count) ((carry rest 1.0))
           (let ((m (to_float (sub (sub count 1) j)))
                 (c (add a (mul 2.0 m)))
                 (odd (div (mul (add a m) (add (add a b) m)) (mul c (add c 1.0))))
                 (even (div (mul (add m 1.0) (sub b (add m 1.0))) (mul (add c 1.0) (add c 2.0)))))
             (sub 1.0 (div (mul odd x) (add 1.0 (div (mul even x) rest))))))))
    (div (mul side front) (mul a fraction))))

; Bessel functions. For J and Y,  2 f_n′ = f_(n−1) − f_(n+1).

(def $bessel_order Integer (n : Integer)
  (let (_ ($require (and (gte n -100000) (lte n 100000)) "a Bessel function of the order {}, which is beyond 100000" n 0))
    n)
  (expand 1))
(def bessel_j Float ((n : Integer) (x : Float)) ($bessel_j ($bessel_order n) x))
(def bessel_y Float ((n : Integer) (x : Float)) ($bessel_y ($bessel_order n) x))

(edef $bessel_j Float (Tuple Integer Float)
  (cpp "ks::Float(ks::library::bessel_j({0}, {1}))") (python "scipy.special:jv") (cost 100)
  ($runtime "numerics/special_library.h"))
(def [fwd $bessel_j] Float ((p : Tuple Integer Float) (dp : Tuple (Tuple) Float))
  (let ((n x) p) ($scale (get$2$2 dp) (mul 0.5 (sub ($bessel_j (sub n 1) x) ($bessel_j (add n 1) x))))))

(edef $bessel_y Float (Tuple Integer Float)
  (cpp "ks::Float(ks::library::bessel_y({0}, {1}))") (python "scipy.special:yn") (cost 100)
  ($runtime "numerics/special_library.h"))
(def [fwd $bessel_y] Float ((p : Tuple Integer Float) (dp : Tuple (Tuple) Float))
  (let ((n x) p) ($scale (get$2$2 dp) (mul 0.5 (sub ($bessel_y (sub n 1) x) ($bessel_y (add n 1) x))))))

(def bessel_i0 Float (x : Float) (mul (exp (abs x)) (bessel_i0e x)) (fwd [rev bessel_i0]))
(def [rev bessel_i0] Float ((x : Float) (d : Float)) ($scale d (bessel_i1 x)))

(def bessel_i1 Float (x : Float) (mul (exp (abs x)) (bessel_i1e x)) (fwd [rev bessel_i1]))
(def [rev bessel_i1] Float ((x : Float) (d : Float))
  ($scale d (sub (bessel_i0 x) (if (lt (abs x) 1.0) ($i1_over_x x) (div (bessel_i1 x) x)))))

; I₁(x) / x near 0, by its series, whose derivatives do not cancel there.
(def $i1_over_x Float (x : Float)
  (mul 0.5 ($loop (j 12) ((carry rest 1.0))
             (add 1.0 (div (mul rest (mul x x)) (to_float (mul 4 (mul (sub 12 j) (sub 13 j)))))))))

; These are scaled by exp(−|x|).
(edef bessel_i0e Float Float
  (simd "ks::library::of<ks::library::bessel_i0e>({0})") (python "scipy.special:i0e") (cost 100)
  (fwd [rev bessel_i0e]) ($graph "kink at 0"))
(def [rev bessel_i0e] Float ((x : Float) (d : Float))
  ($scale d (sub (bessel_i1e x) (mul (sign x) (bessel_i0e x)))))

(edef bessel_i1e Float Float
  (simd "ks::library::of<ks::library::bessel_i1e>({0})") (python "scipy.special:i1e") (cost 100)
  (fwd [rev bessel_i1e]))
(def [rev bessel_i1e] Float ((x : Float) (d : Float))
  (let (ratio (if (lt (abs x) 1.0) (mul (exp (neg (abs x))) ($i1_over_x x)) (div (bessel_i1e x) x)))
    ($scale d (sub (sub (bessel_i0e x) ratio) (mul (sign x) (bessel_i1e x))))))

; And these by exp(x).
(edef bessel_k0e Float Float
  (cpp "ks::Float(ks::library::bessel_k0e({0}))") (python "scipy.special:k0e") (cost 100)
  (fwd [rev bessel_k0e]))
(def [rev bessel_k0e] Float ((x : Float) (d : Float)) ($scale d (sub (bessel_k0e x) (bessel_k1e x))))

(edef bessel_k1e Float Float
  (cpp "ks::Float(ks::library::bessel_k1e({0}))") (python "scipy.special:k1e") (cost 100)
  (fwd [rev bessel_k1e]))
(def [rev bessel_k1e] Float ((x : Float) (d : Float))
  ($scale d (sub (sub (bessel_k1e x) (bessel_k0e x)) (div (bessel_k1e x) x))))
