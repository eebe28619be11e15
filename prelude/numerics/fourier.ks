; Discrete Fourier transforms. A complex number is the pair of its real and imaginary parts.

(forall (C (is C (Tuple Float Float)))
  (def complex_mul C ((z : C) (w : C))
    (let (((a b) z) ((c d) w)) (tuple (sub (mul a c) (mul b d)) (add (mul a d) (mul b c)))))

  ; Both are scaled by the larger part of w, so that its square cannot overflow.
  (def complex_div C ((z : C) (w : C))
    (let (((c d _ scale) ($rescaled w))
          ((a b) (complex_mul (tuple (div (get$1$2 z) scale) (div (get$2$2 z) scale)) (tuple c (neg d))))
          (square (add (mul c c) (mul d d))))
      (tuple (div a square) (div b square))))

  (def complex_exp C (z : C) (let ((a b) z) (tuple (mul (exp a) (cos b)) ($scale (sin b) (exp a)))))

  (def fft (Vec C) (z : Vec C) ($joined ($fourier ($split z) 0 false) 1))
  (def ifft (Vec C) (z : Vec C) ($joined ($fourier ($split z) 0 true) (size z)))
  (def fft (Tensor 2 C) (z : Tensor 2 C) ($joined ($fourier ($fourier ($split z) 1 false) 0 false) 1))
  (def ifft (Tensor 2 C) (z : Tensor 2 C)
    ($joined ($fourier ($fourier ($split z) 1 true) 0 true) ($count (size z))))

  ; A term of half a spectrum also stands for its conjugate, unless it is its own.
  (def irfft (Vec Float) ((z : Vec C) (n : Integer))
    (let (terms (build (size z) (lam (k : Integer)
                  (let (times ($select (or (eq k 0) (eq (mul 2 k) n)) 1.0 2.0))
                    (ts_scale (div times (to_float n)) (index k z))))))
      ($at 0 ($real_waves ($split terms) 0 n))))

  ; To the layout of `$fourier`.
  (def $split (Tensor 2 Float) (z : Vec C) (let ((re im) (unzip z)) ($stack re im)) (expand 1))
  (def $split (Tensor 3 Float) (z : Tensor 2 C) (let ((re im) (unzip z)) ($stack re im)) (expand 1)))

(def rfft (Vec (Tuple Float Float)) (x : Vec Float) ($joined ($half_spectrum ($stack x) 0) 1))

; From the layout of `$fourier`, over a divisor.
(def $joined (Vec (Tuple Float Float)) ((f : Tensor 2 Float) (count : Integer))
  (build ($size 1 f) (lam (k : Integer)
    (ts_scale (div 1.0 (to_float count)) (tuple ($entry f 0 k) ($entry f 1 k)))))
  (expand 1))
(def $joined (Tensor 2 (Tuple Float Float)) ((f : Tensor 3 Float) (count : Integer))
  (build (tuple ($size 1 f) ($size 2 f)) (lam ((i : Integer) (j : Integer))
    (ts_scale (div 1.0 (to_float count)) (tuple (index (tuple 0 i j) f) (index (tuple 1 i j) f)))))
  (expand 1))

; These work along one axis of a tensor. That has one more in front, which is not counted, for the
; parts of its numbers: two if they are complex, and one if they are real. Each map is linear.
(forall (n)
  ; Σ_j z_j exp(∓2πi jk / n), where the flag picks the plus sign
  (edef $fourier (Tensor n Float) (Tuple (Tensor n Float) Integer Bool)
    (cpp "ks::fourier::along({ctx}, {0}, {1}, {2}, {site})") (cost 1000) (partial 1)
    (python "ksc.backends.interpreter.numerics.sequences:fourier") ($shaped_like 0)
    ($runtime "numerics/fourier.h") ($definitions "numerics/fourier_definitions.h") ($library "Eigen"))
  (def [fwd $fourier] (Tensor n Float)
    ((p : Tuple (Tensor n Float) Integer Bool) (dp : Tuple (Tensor n Float) (Tuple) (Tuple)))
    ($fourier (get$1$3 dp) (get$2$3 p) (get$3$3 p)))
  (def [rev $fourier] (Tuple (Tensor n Float) (Tuple) (Tuple))
    ((p : Tuple (Tensor n Float) Integer Bool) (d : Tensor n Float))
    (tuple ($fourier d (get$2$3 p) (not (get$3$3 p))) (tuple) (tuple)))

  ; The first n / 2 + 1 of those sums, for real numbers and the minus sign
  (edef $half_spectrum (Tensor n Float) (Tuple (Tensor n Float) Integer)
    (cpp "ks::fourier::half_spectrum({ctx}, {0}, {1}, {site})") (cost 1000) (partial 1)
    (python "ksc.backends.interpreter.numerics.sequences:half_spectrum")
    ($runtime "numerics/fourier.h") ($definitions "numerics/fourier_definitions.h") ($library "Eigen"))
  (def [fwd $half_spectrum] (Tensor n Float)
    ((p : Tuple (Tensor n Float) Integer) (dp : Tuple (Tensor n Float) (Tuple)))
    ($half_spectrum (get$1$2 dp) (get$2$2 p)))
  (def [rev $half_spectrum] (Tuple (Tensor n Float) (Tuple))
    ((p : Tuple (Tensor n Float) Integer) (d : Tensor n Float))
    (let ((x axis) p) (tuple ($real_waves d axis ($length_along axis (size x))) (tuple))))

  ; Its transpose, given n: the real part of Σ_k z_k exp(2πi jk / n), for k up to n / 2
  (edef $real_waves (Tensor n Float) (Tuple (Tensor n Float) Integer Integer)
    (cpp "ks::fourier::real_waves({ctx}, {0}, {1}, {2}, {site})") (cost 1000) (partial 1)
    (python "ksc.backends.interpreter.numerics.sequences:real_waves")
    ($runtime "numerics/fourier.h") ($definitions "numerics/fourier_definitions.h") ($library "Eigen"))
  (def [fwd $real_waves] (Tensor n Float)
    ((p : Tuple (Tensor n Float) Integer Integer) (dp : Tuple (Tensor n Float) (Tuple) (Tuple)))
    ($real_waves (get$1$3 dp) (get$2$3 p) (get$3$3 p)))
  (def [rev $real_waves] (Tuple (Tensor n Float) (Tuple) (Tuple))
    ((p : Tuple (Tensor n Float) Integer Integer) (d : Tensor n Float))
    (tuple ($half_spectrum d (get$2$3 p)) (tuple) (tuple))))

(forall (T ...)
  (def $length_along Integer ((axis : Integer) (extents : Tuple T ...))
    (let ((extent ...) extents) (index (add axis 1) (Vec_init extent ...)))
    (expand 1)))
