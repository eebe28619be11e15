; Arithmetic, comparison and logic on scalars.

; Float

(edef add Float (Tuple Float Float) (simd "{0} + {1}") (python "operator:add") ($prim "add"))
(def [fwd add] Float ((p : Tuple Float Float) (dp : Tuple Float Float)) ($plus dp))
(def [rev add] (Tuple Float Float) ((p : Tuple Float Float) (d : Float)) (tuple d d))

(edef sub Float (Tuple Float Float) (simd "{0} - {1}") (python "operator:sub") ($prim "sub"))
(def [fwd sub] Float ((p : Tuple Float Float) (dp : Tuple Float Float))
  (let ((da db) dp) ($plus da (neg db))))
(def [rev sub] (Tuple Float Float) ((p : Tuple Float Float) (d : Float)) (tuple d (neg d)))

(edef mul Float (Tuple Float Float) (simd "{0} * {1}") (python "operator:mul") ($prim "mul"))
(def [fwd mul] Float ((p : Tuple Float Float) (dp : Tuple Float Float))
  (let (((a b) p) ((da db) dp)) ($plus ($scale da b) ($scale db a))))
(def [rev mul] (Tuple Float Float) ((p : Tuple Float Float) (d : Float))
  (let ((a b) p) (tuple ($scale d b) ($scale d a))))

; d(a/b) = (da - (a/b) db) / b, which never squares b.
(edef div Float (Tuple Float Float) (simd "{0} / {1}") (python "operator:truediv") (cost 4)
  ($prim "div"))
(def [fwd div] Float ((p : Tuple Float Float) (dp : Tuple Float Float))
  (let (((a b) p) ((da db) dp)) ($over ($plus da (neg ($scale db (div a b)))) b)))
(def [rev div] (Tuple Float Float) ((p : Tuple Float Float) (d : Float))
  (let (((a b) p) (r ($over d b))) (tuple r (neg ($both r (div a b))))))

(edef neg Float Float (simd "-({0})") (python "operator:neg") (fwd [rev neg]) ($prim "neg"))
(def [rev neg] Float ((x : Float) (d : Float)) (neg d))

(edef abs Float Float (simd "ks::abs({0})") (python "numpy:abs") (fwd [rev abs])
  ($graph "piecewise linear"))
(def [rev abs] Float ((x : Float) (d : Float)) ($both d (sign x)))

(def sign Float (x : Float)
  ($select (gt x 0.0) 1.0 ($select (lt x 0.0) -1.0 (stop_gradient x))))

; The part of the gradient that goes to a, where `wins` says that it is picked over b.
; Ties share equally, and NaN is picked over any number.
(def $share Float ((wins : Bool) (a : Float) (b : Float))
  ($select (eq a b) 0.5 ($select (or wins (ne a a)) 1.0 0.0))
  (expand 1))

(edef max Float (Tuple Float Float) (simd "ks::max({0}, {1})")
  (python "ksc.backends.interpreter.scalars:maximum") ($prim "max"))
(def [fwd max] Float ((p : Tuple Float Float) (dp : Tuple Float Float))
  (let (((a b) p) ((da db) dp))
    ($plus ($both da ($share (gt a b) a b)) ($both db ($share (gt b a) b a)))))
(def [rev max] (Tuple Float Float) ((p : Tuple Float Float) (d : Float))
  (let ((a b) p) (tuple ($both d ($share (gt a b) a b)) ($both d ($share (gt b a) b a)))))

(edef min Float (Tuple Float Float) (simd "ks::min({0}, {1})")
  (python "ksc.backends.interpreter.scalars:minimum") ($prim "min"))
(def [fwd min] Float ((p : Tuple Float Float) (dp : Tuple Float Float))
  (let (((a b) p) ((da db) dp))
    ($plus ($both da ($share (lt a b) a b)) ($both db ($share (lt b a) b a)))))
(def [rev min] (Tuple Float Float) ((p : Tuple Float Float) (d : Float))
  (let ((a b) p) (tuple ($both d ($share (lt a b) a b)) ($both d ($share (lt b a) b a)))))

(edef floor Float Float (simd "ks::floor({0})") (python "numpy:floor") (fwd [rev floor])
  ($graph "piecewise linear"))
(def [rev floor] Float ((x : Float) (d : Float)) 0.0)

(def ceil Float (x : Float) (neg (floor (neg x))))

; Ties go to the even neighbour. Every step is exact, as adding 0.5 to x would not be.
(def round Float (x : Float)
  (let ((below (floor (abs x)))
        (rest (sub (abs x) below))
        (is_odd (ne below (mul 2.0 (floor (mul 0.5 below)))))
        (goes_up (or (gt rest 0.5) (and (eq rest 0.5) is_odd))))
    (stop_gradient (mul (sign x) ($select goes_up (add below 1.0) below)))))

(def mul Float ((x : Float) (n : Integer)) (mul x (to_float n)))

; Integer

(edef add Integer (Tuple Integer Integer) (simd "{0} + {1}") (python "operator:add") ($prim "add"))
(edef sub Integer (Tuple Integer Integer) (simd "{0} - {1}") (python "operator:sub") ($prim "sub"))
(edef mul Integer (Tuple Integer Integer) (simd "{0} * {1}") (python "operator:mul") ($prim "mul"))
(edef neg Integer Integer (simd "-({0})") (python "operator:neg") ($prim "neg"))
(edef max Integer (Tuple Integer Integer) (simd "ks::max({0}, {1})") (python "builtins:max")
  ($prim "max"))
(edef min Integer (Tuple Integer Integer) (simd "ks::min({0}, {1})") (python "builtins:min")
  ($prim "min"))

(edef div Integer (Tuple Integer Integer)
  (cpp "ks::divide({0}, {1}, {site})") (python "ksc.lang.integers:divide")
  (partial 1) (cost 4) ($prim "div"))
(edef mod Integer (Tuple Integer Integer)
  (cpp "ks::modulo({0}, {1}, {site})") (python "ksc.lang.integers:modulo")
  (partial 1) (cost 4) ($prim "mod"))

(def abs Integer (n : Integer) (max n (neg n)))
(def sign Integer (n : Integer) (max -1 (min n 1)))

(edef bit_and Integer (Tuple Integer Integer) (simd "{0} & {1}") (python "operator:and_"))
(edef bit_or Integer (Tuple Integer Integer) (simd "{0} | {1}") (python "operator:or_"))
(edef bit_xor Integer (Tuple Integer Integer) (simd "{0} ^ {1}") (python "operator:xor"))
(def bit_not Integer (n : Integer) (bit_xor n -1))
(edef shift_left Integer (Tuple Integer Integer)
  (cpp "ks::shift_left({0}, {1})") (python "numpy:left_shift"))
(edef shift_right Integer (Tuple Integer Integer)
  (cpp "ks::shift_right({0}, {1})") (python "numpy:right_shift"))

; Conversion

(edef to_float Float Integer (simd "ks::to_float({0})") (python "builtins:float")
  ($prim "to_float"))
(def [fwd to_float] Float ((n : Integer) (dn : Tuple)) 0.0)
(def [rev to_float] (Tuple) ((n : Integer) (d : Float)) (tuple))

(edef to_integer Integer Float
  (cpp "ks::to_integer({0}, {site})") (python "ksc.backends.interpreter.scalars:to_integer")
  ($masked "ks::to_integer({0}, {1}, {site})") (partial 1) ($graph "piecewise linear"))

(def bool_to_float Float (b : Bool) ($select b 1.0 0.0))

; Comparison

(forall (T (is T Float Integer))
  (edef gt Bool (Tuple T T) (simd "ks::gt({0}, {1})") (python "operator:gt") ($prim "gt"))
  (edef lt Bool (Tuple T T) (simd "ks::lt({0}, {1})") (python "operator:lt") ($prim "lt"))
  (edef gte Bool (Tuple T T) (simd "ks::gte({0}, {1})") (python "operator:ge") ($prim "gte"))
  (edef lte Bool (Tuple T T) (simd "ks::lte({0}, {1})") (python "operator:le") ($prim "lte")))

(forall (T (is T Float Integer Bool))
  (edef eq Bool (Tuple T T) (simd "ks::eq({0}, {1})") (python "operator:eq") ($prim "eq"))
  (edef ne Bool (Tuple T T) (simd "ks::ne({0}, {1})") (python "operator:ne") ($prim "ne")))

(edef eq Bool (Tuple String String) (cpp "{0} == {1}") (python "operator:eq"))
(edef ne Bool (Tuple String String) (cpp "!({0} == {1})") (python "operator:ne"))

; Logic

(edef and Bool (Tuple Bool Bool) (simd "ks::both({0}, {1})") (python "operator:and_")
  ($prim "and"))
(edef or Bool (Tuple Bool Bool) (simd "ks::either({0}, {1})") (python "operator:or_") ($prim "or"))
(edef not Bool Bool (simd "ks::negate({0})") (python "operator:not_") ($prim "not"))
