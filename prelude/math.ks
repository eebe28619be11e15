; The elementary and special functions.
; For a function of one Float, the forward and the reverse rule are the same product.
; `$singular` marks a function whose slope can be infinite where its value is finite: a "root"
; only where that value is 0, and any other at an "edge" of its domain.
; `$graph` tells `ksc check` where finite differences cannot be trusted.

(def pi Float () 3.141592653589793)

; Exponentials and powers

(edef exp Float Float (simd "ks::exp({0})") (python "numpy:exp") (cost 20) (fwd [rev exp])
  ($graph "positive"))
(def [rev exp] Float ((x : Float) (d : Float)) ($scale d (exp x)))

(edef expm1 Float Float (simd "ks::expm1({0})") (python "numpy:expm1") (cost 20) (fwd [rev expm1]))
(def [rev expm1] Float ((x : Float) (d : Float)) ($scale d (exp x)))

(edef log Float Float (simd "ks::log({0})") (python "numpy:log") (cost 20) (fwd [rev log]))
(def [rev log] Float ((x : Float) (d : Float)) ($over d x))

(edef log1p Float Float (simd "ks::log1p({0})") (python "numpy:log1p") (cost 20) (fwd [rev log1p]))
(def [rev log1p] Float ((x : Float) (d : Float)) ($over d (add 1.0 x)))

(edef log2 Float Float
  (simd "ks::log2({0})") (python "numpy:log2") (cost 40) (fwd [rev log2]))
(def [rev log2] Float ((x : Float) (d : Float)) ($over ($scale d 1.4426950408889634) x))

(edef log10 Float Float
  (simd "ks::log10({0})") (python "numpy:log10") (cost 40) (fwd [rev log10]))
(def [rev log10] Float ((x : Float) (d : Float)) ($over ($scale d 0.4342944819032518) x))

(edef sqrt Float Float (simd "ks::sqrt({0})") (python "numpy:sqrt") (cost 4) (fwd [rev sqrt])
  ($singular "root") ($prim "sqrt"))
(def [rev sqrt] Float ((x : Float) (d : Float)) ($over d (mul 2.0 (sqrt x))))

(edef cbrt Float Float
  (simd "ks::cbrt({0})") (python "numpy:cbrt") (cost 40) (fwd [rev cbrt]) ($singular "root"))
(def [rev cbrt] Float ((x : Float) (d : Float)) ($over d (mul 3.0 (pow (cbrt x) 2))))

; The slope n x^(n-1) is 0 if n is, and never divides by x.
(edef pow Float (Tuple Float Integer)
  (simd "ks::power({0}, {1})") (python "ksc.backends.interpreter.scalars:power") (cost 6)
  ($prim "pow"))
(def [fwd pow] Float ((p : Tuple Float Integer) (dp : Tuple Float (Tuple)))
  (let (((x n) p) ((dx dn) dp)) (revpow x n dx)))
(def [rev pow] (Tuple Float (Tuple)) ((p : Tuple Float Integer) (d : Float))
  (let ((x n) p) (tuple (revpow x n d) (tuple))))
(def revpow Float ((x : Float) (n : Integer) (d : Float))
  ($scale d ($scale (to_float n) (pow x (sub n 1))))
  (expand 1))

(edef pow Float (Tuple Float Float)
  (simd "ks::pow({0}, {1})") (python "operator:pow") (cost 60) ($singular "edge"))
; Where y - 1 may be rounded, which x^(y-1) would magnify by log x, that power is taken as x^y / x.
(def $pow_slopes (Tuple Float Float) ((x : Float) (y : Float))
  (let ((divides (and (or (lt y 0.5) (gt y 1e7)) (and (ne x 0.0) (lt (abs x) +inf.0))))
        (power (pow x ($select divides y (sub y 1.0)))))
    (tuple ($over ($both y power) ($select divides x 1.0))
           ($select (eq x 0.0) 0.0 ($scale (pow x y) (log x)))))
  (expand 1))
(def [fwd pow] Float ((p : Tuple Float Float) (dp : Tuple Float Float))
  ($along dp ($pow_slopes p)))
(def [rev pow] (Tuple Float Float) ((p : Tuple Float Float) (d : Float))
  ($spread d ($pow_slopes p)))

(edef hypot Float (Tuple Float Float)
  (simd "ks::hypot({0}, {1})") (python "numpy:hypot") (cost 30) ($graph "kink at 0"))
(def $hypot_slopes (Tuple Float Float) ((a : Float) (b : Float))
  (let ((a b length scale) ($rescaled a b)) (tuple ($over a length) ($over b length)))
  (expand 1))
(def [fwd hypot] Float ((p : Tuple Float Float) (dp : Tuple Float Float))
  ($along dp ($hypot_slopes p)))
(def [rev hypot] (Tuple Float Float) ((p : Tuple Float Float) (d : Float))
  ($spread d ($hypot_slopes p)))

; a b - c, with one rounding.
(edef $multiply_subtract Float (Tuple Float Float Float)
  (simd "ks::multiply_subtract({0}, {1}, {2})")
  (python "ksc.backends.interpreter.scalars:multiply_subtract"))
(def [fwd $multiply_subtract] Float ((p : Tuple Float Float Float) (dp : Tuple Float Float Float))
  (let (((a b _) p) ((da db dc) dp)) ($plus ($along (tuple da db) (tuple b a)) (neg dc))))
(def [rev $multiply_subtract] (Tuple Float Float Float) ((p : Tuple Float Float Float) (d : Float))
  (let ((a b _) p) (tuple ($scale d b) ($scale d a) (neg d))))

; A point divided by its larger coordinate, the length of that, and the divisor. The length of the
; point itself may overflow, or be subnormal and inexact.
(def $rescaled (Tuple Float Float Float Float) ((a : Float) (b : Float))
  (let ((scale (stop_gradient (max (abs a) (abs b))))
        (a ($select (eq (abs a) +inf.0) (sign a) ($over a scale)))
        (b ($select (eq (abs b) +inf.0) (sign b) ($over b scale))))
    (tuple a b (sqrt (add (mul a a) (mul b b))) scale))
  (expand 1))

; The forward and the reverse rule of a function of two Floats, given its two slopes.
(def $along Float ((dp : Tuple Float Float) (slopes : Tuple Float Float))
  (let (((a b) slopes) ((da db) dp)) ($plus ($scale da a) ($scale db b)))
  (expand 1))
(def $spread (Tuple Float Float) ((d : Float) (slopes : Tuple Float Float))
  (let ((a b) slopes) (tuple ($scale d a) ($scale d b)))
  (expand 1))

; Circular functions

(edef sin Float Float (simd "ks::sin({0})") (python "numpy:sin") (cost 20) (fwd [rev sin]))
(def [rev sin] Float ((x : Float) (d : Float)) ($scale d (cos x)))

(edef cos Float Float (simd "ks::cos({0})") (python "numpy:cos") (cost 20) (fwd [rev cos]))
(def [rev cos] Float ((x : Float) (d : Float)) (neg ($scale d (sin x))))

(edef tan Float Float (simd "ks::tan({0})") (python "numpy:tan") (cost 40) (fwd [rev tan]))
(def [rev tan] Float ((x : Float) (d : Float)) (let (t (tan x)) ($scale d (add 1.0 (mul t t)))))

(edef asin Float Float
  (simd "ks::asin({0})") (python "numpy:arcsin") (cost 40) (fwd [rev asin]) ($singular "edge"))
(def [rev asin] Float ((x : Float) (d : Float)) ($over d (sqrt ($one_minus_square x))))

(edef acos Float Float
  (simd "ks::acos({0})") (python "numpy:arccos") (cost 40) (fwd [rev acos]) ($singular "edge"))
(def [rev acos] Float ((x : Float) (d : Float)) (neg ($over d (sqrt ($one_minus_square x)))))

; As a product it does not cancel near 1, but the product's own derivative would near 0.
(def $one_minus_square Float (x : Float) (mul (sub 1.0 x) (add 1.0 x))
  (fwd [rev $one_minus_square]))
(def [rev $one_minus_square] Float ((x : Float) (d : Float)) ($scale d (mul -2.0 x)))

(edef atan Float Float
  (simd "ks::atan({0})") (python "numpy:arctan") (cost 40) (fwd [rev atan]))
(def [rev atan] Float ((x : Float) (d : Float))
  (let (is_large (gt (abs x) 1e9)) ; then 1 + x^2 rounds to x^2, which may overflow
    ($scale d (div ($select is_large (div 1.0 x) 1.0) ($select is_large x (add 1.0 (mul x x)))))))

(edef atan2 Float (Tuple Float Float)
  (simd "ks::atan2({0}, {1})") (python "numpy:arctan2") (cost 50) ($graph "kink at 0"))
(def $atan2_slopes (Tuple Float Float) ((y : Float) (x : Float))
  (let (((y x length scale) ($rescaled y x)) (square (add (mul y y) (mul x x))))
    (tuple ($over ($over x square) scale) (neg ($over ($over y square) scale))))
  (expand 1))
(def [fwd atan2] Float ((p : Tuple Float Float) (dp : Tuple Float Float))
  ($along dp ($atan2_slopes p)))
(def [rev atan2] (Tuple Float Float) ((p : Tuple Float Float) (d : Float))
  ($spread d ($atan2_slopes p)))

; Hyperbolic functions

(edef sinh Float Float
  (simd "ks::sinh({0})") (python "numpy:sinh") (cost 40) (fwd [rev sinh]))
(def [rev sinh] Float ((x : Float) (d : Float)) ($scale d (cosh x)))

(edef cosh Float Float
  (simd "ks::cosh({0})") (python "numpy:cosh") (cost 40) (fwd [rev cosh]))
(def [rev cosh] Float ((x : Float) (d : Float)) ($scale d (sinh x)))

(edef tanh Float Float (simd "ks::tanh({0})") (python "numpy:tanh") (cost 20) (fwd [rev tanh]))
(def [rev tanh] Float ((x : Float) (d : Float)) ($scale d ($tanh_slope x (tanh x))))

; 1 - tanh^2 x would lose every digit in the tails, so the slope is computed from x. Beside the
; value that takes only a few more operations, so the forward pass saves it.
(assoc $reversed_as [tanh Float] $tanh_saving_slope)
(def $tanh_saving_slope Float (x : Float) (tanh x))
(def [suffwdpass $tanh_saving_slope] (Tuple Float Float) (x : Float)
  (let (t (tanh x)) (tuple t ($tanh_slope x t))))
(def [sufrevpass [$tanh_saving_slope Float]] Float ((d : Float) (slope : Float)) ($scale d slope))

; The second operand is tanh x. It is not read, but shows the passes whose work the slope shares.
(edef $tanh_slope Float (Tuple Float Float)
  (simd "ks::tanh_slope({0})") (python "ksc.backends.interpreter.scalars:tanh_slope") (cost 3))
(def $tanh_curvature Float ((x : Float) (d : Float))
  (let (t (tanh x)) ($scale d (mul ($tanh_slope x t) (mul -2.0 t))))
  (expand 1))
(def [fwd $tanh_slope] Float ((p : Tuple Float Float) (dp : Tuple Float Float))
  ($tanh_curvature (get$1$2 p) (get$1$2 dp)))
(def [rev $tanh_slope] (Tuple Float Float) ((p : Tuple Float Float) (d : Float))
  (tuple ($tanh_curvature (get$1$2 p) d) 0.0))

(edef asinh Float Float
  (simd "ks::asinh({0})") (python "numpy:arcsinh") (cost 40) (fwd [rev asinh]))
(def [rev asinh] Float ((x : Float) (d : Float)) ($over d (hypot x 1.0)))

(edef acosh Float Float
  (simd "ks::acosh({0})") (python "numpy:arccosh") (cost 40) (fwd [rev acosh]) ($singular "edge"))
(def [rev acosh] Float ((x : Float) (d : Float))
  ($over d (mul (sqrt (sub x 1.0)) (sqrt (add x 1.0)))))

(edef atanh Float Float
  (simd "ks::atanh({0})") (python "numpy:arctanh") (cost 40) (fwd [rev atanh]))
(def [rev atanh] Float ((x : Float) (d : Float)) ($over d ($one_minus_square x)))

; The logistic function and its relatives. Each is computed from exp(-|x|), which cannot overflow.
; The rules keep out the kink of `abs` at 0, which is not theirs.

; σ(x) less a unit step at 0. The value and the slope both follow from that with no cancellation,
; so it is all that a gradient stores.
(def $sigmoid_tail Float (x : Float)
  (let (e (exp (neg (abs x)))) (div ($select (lt x 0.0) e (neg e)) (add 1.0 e)))
  (fwd [rev $sigmoid_tail]))
(def [rev $sigmoid_tail] Float ((x : Float) (d : Float)) ($scale d ($sigmoid_slope x)))

(def sigmoid Float (x : Float) (add ($sigmoid_tail x) ($select (lt x 0.0) 0.0 1.0)))
(def $sigmoid_slope Float (x : Float) ($slope_by_tail x ($sigmoid_tail x)))

; The derivative goes through x alone, since 1 - 2 |tail| would cancel near 0.
(def $slope_by_tail Float ((x : Float) (tail : Float)) (mul (abs tail) (sub 1.0 (abs tail))))
(def [fwd $slope_by_tail] Float ((p : Tuple Float Float) (dp : Tuple Float Float))
  ($scale (get$1$2 dp) (mul ($slope_by_tail p) (tanh (mul -0.5 (get$1$2 p))))))
(def [rev $slope_by_tail] (Tuple Float Float) ((p : Tuple Float Float) (d : Float))
  (tuple ($scale d (mul ($slope_by_tail p) (tanh (mul -0.5 (get$1$2 p))))) 0.0))

(def softplus Float (x : Float)
  (add (max x 0.0) (log1p (exp (neg (abs x)))))
  (fwd [rev softplus]))
(def [rev softplus] Float ((x : Float) (d : Float)) ($scale d (sigmoid x)))

; log(e^x + e^y). Equal infinities tie, as in `logsumexp`.
(def logaddexp Float ((x : Float) (y : Float))
  (add (max x y) (log1p (exp (neg (abs ($gap x y)))))))
(def [fwd logaddexp] Float ((p : Tuple Float Float) (dp : Tuple Float Float))
  (let (((x y) p) ((dx dy) dp))
    ($plus ($both dx (sigmoid ($gap x y))) ($both dy (sigmoid (neg ($gap x y)))))))
(def [rev logaddexp] (Tuple Float Float) ((p : Tuple Float Float) (d : Float))
  (tuple ($both d (sigmoid ($gap p))) ($both d (sigmoid (neg ($gap p))))))

; The error function

(edef erf Float Float (simd "ks::erf({0})") (python "math:erf") (cost 20) (fwd [rev erf]))
(def [rev erf] Float ((x : Float) (d : Float)) ($scale d (mul 1.1283791670955126 ($gaussian x))))

(edef erfc Float Float
  (simd "ks::erfc({0})") (python "math:erfc") (cost 40) (fwd [rev erfc]))
(def [rev erfc] Float ((x : Float) (d : Float)) ($scale d (mul -1.1283791670955126 ($gaussian x))))

; exp(-x^2), with no error from rounding the square.
(edef $gaussian Float Float
  (simd "ks::gaussian({0})") (python "ksc.backends.interpreter.scalars:gaussian") (cost 20)
  (fwd [rev $gaussian]))
(def [rev $gaussian] Float ((x : Float) (d : Float)) ($scale d (mul -2.0 ($scale ($gaussian x) x))))

; The gamma function

(edef lgamma Float Float
  (cpp "ks::special::lgamma({0})") (python "ksc.backends.interpreter.scalars:lgamma")
  (cost 80) (fwd [rev lgamma]))
(def [rev lgamma] Float ((x : Float) (d : Float)) ($scale d (polygamma 0 x)))

(def digamma Float (x : Float) (polygamma 0 x))

(edef polygamma Float (Tuple Integer Float)
  (cpp "ks::special::polygamma({0}, {1}, {site})") ($masked "ks::special::polygamma({0}, {1}, {2}, {site})")
  (python "ksc.backends.interpreter.polygamma:polygamma") (cost 200) (partial 1))
(def [fwd polygamma] Float ((p : Tuple Integer Float) (dp : Tuple (Tuple) Float))
  (let (((n x) p) ((dn dx) dp)) ($scale dx (polygamma (add n 1) x))))
(def [rev polygamma] (Tuple (Tuple) Float) ((p : Tuple Integer Float) (d : Float))
  (let ((n x) p) (tuple (tuple) ($scale d (polygamma (add n 1) x)))))

; A hash of an Integer, spread evenly over [0, 1].
(edef $ranhashdoub Float Integer
  (cpp "ks::special::ranhash({0})") (python "ksc.backends.interpreter.scalars:ranhash") (cost 12))
(def [fwd $ranhashdoub] Float ((n : Integer) (dn : Tuple)) 0.0)
(def [rev $ranhashdoub] (Tuple) ((n : Integer) (d : Float)) (tuple))
