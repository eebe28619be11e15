; Random numbers, and the logs of densities.

; A number depends only on its key and its position, so they can be drawn in any order.

(edef random_bits Integer (Tuple Integer Integer)
  (cpp "ks::random_bits({0}, {1})") (cost 40) ($runtime "numerics/random.h")
  (python "ksc.backends.interpreter.numerics.random:random_bits"))
(edef $unit_fraction Float Integer
  (cpp "ks::unit_fraction({0})") (cost 2) ($runtime "numerics/random.h")
  (python "ksc.backends.interpreter.numerics.random:unit_fraction"))

(def random_uniform Float ((key : Integer) (position : Integer))
  ($unit_fraction (random_bits key position)))

; Box and Muller's transform.
(def random_normal Float ((key : Integer) (position : Integer))
  (mul (sqrt (mul -2.0 (log1p (neg (random_uniform key (mul 2 position))))))
       (cos (mul 6.283185307179586 (random_uniform key (add (mul 2 position) 1))))))

; Outside its support a log density is −∞, and has no gradient.

(def $unless_outside Float ((is_outside : Bool) (x : Float)) ($select is_outside -inf.0 x) (expand 1))

(def normal_logpdf Float ((x : Float) (mean : Float) (scale : Float))
  (let (z (div (sub x mean) scale)) (sub (mul -0.5 (mul z z)) (add (log scale) 0.9189385332046728))))

(forall (M (is M (Tensor 2 Float) (Vec (Vec Float))))
  (def normal_logpdf Float ((x : Vec Float) (mean : Vec Float) (factor : M))
    (let (z (solve_lower factor (sub x mean)))
      (sumbuild (size z) (lam (i : Integer)
        (sub (normal_logpdf (index i z) 0.0 1.0) (log ($entry factor i i))))))))

(def lognormal_logpdf Float ((x : Float) (mean : Float) (scale : Float))
  ($unless_outside (lte x 0.0) (sub (normal_logpdf (log x) mean scale) (log x))))

(def laplace_logpdf Float ((x : Float) (centre : Float) (scale : Float))
  (neg (add (div (abs (sub x centre)) scale) (log (mul 2.0 scale)))))

(def student_t_logpdf Float ((x : Float) (freedom : Float) (centre : Float) (scale : Float))
  (let (z (div (sub x centre) scale))
    (neg (add (mul (mul 0.5 (add freedom 1.0)) (log1p (div (mul z z) freedom)))
              (add (betaln (mul 0.5 freedom) 0.5) (add (mul 0.5 (log freedom)) (log scale)))))))

(def gamma_logpdf Float ((x : Float) (shape : Float) (rate : Float))
  ($unless_outside (lt x 0.0)
    (add (sub (xlogy (sub shape 1.0) x) (mul rate x)) (sub (mul shape (log rate)) (lgamma shape)))))

(def beta_logpdf Float ((x : Float) (a : Float) (b : Float))
  ($unless_outside (or (lt x 0.0) (gt x 1.0))
    (sub (add (xlogy (sub a 1.0) x) (xlog1py (sub b 1.0) (neg x))) (betaln a b))))

(def poisson_logpmf Float ((k : Integer) (rate : Float))
  ($unless_outside (lt k 0) (sub (xlogy (to_float k) rate) (add rate (lgamma (to_float (add k 1)))))))

(def binomial_logpmf Float ((k : Integer) (n : Integer) (p : Float))
  (let ((hits (to_float k)) (misses (to_float (sub n k))))
    ($unless_outside (or (lt k 0) (gt k n))
      (sub (add (xlogy hits p) (xlog1py misses (neg p)))
           (add (log1p (to_float n)) (betaln (add hits 1.0) (add misses 1.0)))))))
