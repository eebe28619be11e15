; Discrete Fourier transforms. A complex number is the pair of its real and imaginary parts.

(forall (C (is C (Tuple Float Float)))
  (def fft (Vec C) (z : Vec C) ($transform z false))
  (def ifft (Vec C) (z : Vec C) (ts_scale (div 1.0 (to_float (size z))) ($transform z true)))
  (def irfft (Vec Float) ((z : Vec C) (n : Integer)) (div ($transform_to_real z n) (to_float n)))

  (def fft (Tensor 2 C) (z : Tensor 2 C) ($across ($across z false) false))
  (def ifft (Tensor 2 C) (z : Tensor 2 C)
    (ts_scale (div 1.0 (to_float ($count (size z)))) ($across ($across z true) true)))

  ; Each row's transform becomes a column.
  (def $across (Tensor 2 C) ((z : Tensor 2 C) (backward : Bool))
    ($transposed ($loop (i ($size 0 z)) ((stack ($size 1 z))) ($transform ($at i z) backward))))

  (def $transform (Vec C) ((z : Vec C) (backward : Bool))
    (let ((x y) (unzip z)) ($pairs (size z) ($fourier ($select backward 1 0) (size z) x y))))

  (def $transform_to_real (Vec Float) ((z : Vec C) (n : Integer))
    (let (((x y) (unzip z)) (_ ($same (size z) (add (div n 2) 1))) (f ($fourier 3 n x y)))
      (build n (lam (j : Integer) ($entry f 0 j))))))

(def rfft (Vec (Tuple Float Float)) (x : Vec Float)
  ($pairs (add (div (size x) 2) 1) ($fourier 2 (size x) x ($zero_like x))))

(def $pairs (Vec (Tuple Float Float)) ((count : Integer) (f : Tensor 2 Float))
  (build count (lam (k : Integer) (tuple ($entry f 0 k) ($entry f 1 k))))
  (expand 1))

; ($fourier kind n real imaginary) gives a row for each part of Σ_j z_j exp(∓2πi jk / n).
; The kinds are: 0 forward, 1 backward, 2 forward from a real vector, and 3 backward to one.
(edef $fourier (Tensor 2 Float) (Tuple Integer Integer (Vec Float) (Vec Float))
  (cpp "ks::fourier({ctx}, {0}, {1}, {2}, {3}, {site})") (cost 1000) (partial 1)
  (python "ksc.backends.interpreter.numerics.sequences:fourier")
  ($runtime "numerics/fourier.h") ($definitions "numerics/fourier_definitions.h") ($library "Eigen"))

(def [fwd $fourier] (Tensor 2 Float)
  ((p : Tuple Integer Integer (Vec Float) (Vec Float))
   (dp : Tuple (Tuple) (Tuple) (Vec Float) (Vec Float)))
  ($fourier (get$1$4 p) (get$2$4 p) (get$3$4 dp) (get$4$4 dp)))

; The transpose goes the other way. A term of half a spectrum also stands for its conjugate.
(def [rev $fourier] (Tuple (Tuple) (Tuple) (Vec Float) (Vec Float))
  ((p : Tuple Integer Integer (Vec Float) (Vec Float)) (d : Tensor 2 Float))
  (let (((kind n x _) p)
        (count ($select (eq kind 2) (add (div n 2) 1) n))
        ((dx dy) (unzip (build count (lam (k : Integer)
                   (let (share ($select (eq kind 2) (div 1.0 ($multiplicity k n)) 1.0))
                     (tuple ($scale ($entry d 0 k) share)
                            (if (eq kind 3) 0.0 ($scale ($entry d 1 k) share))))))))
        (f ($fourier ($select (lt kind 2) (sub 1 kind) (sub 5 kind)) n dx dy))
        ((dx dy) (unzip (build (size x) (lam (k : Integer)
                   (let (times ($select (eq kind 3) ($multiplicity k n) 1.0))
                     (tuple ($scale ($entry f 0 k) times)
                            (if (eq kind 2) 0.0 ($scale ($entry f 1 k) times)))))))))
    (tuple (tuple) (tuple) dx dy)))

(def $multiplicity Float ((k : Integer) (n : Integer))
  ($select (or (eq k 0) (eq (mul 2 k) n)) 1.0 2.0)
  (expand 1))
