; What the Python front end needs beyond the rest of the prelude.

; Python's ints do not wrap round: these fail where the result would.

(edef $checked_add Integer (Tuple Integer Integer)
  (cpp "ks::checked_add({0}, {1}, {site})") (python "ksc.backends.interpreter.python:add") (partial 1))
(edef $checked_sub Integer (Tuple Integer Integer)
  (cpp "ks::checked_sub({0}, {1}, {site})") (python "ksc.backends.interpreter.python:sub") (partial 1))
(edef $checked_mul Integer (Tuple Integer Integer)
  (cpp "ks::checked_mul({0}, {1}, {site})") (python "ksc.backends.interpreter.python:mul") (partial 1))

; By repeated squaring. The exponent's bits are taken to be unsigned.
(def $wrapping_pow Integer ((base : Integer) (n : Integer))
  (get$1$2 ($loop (k 64) ((carry power 1) (carry square base))
             (tuple ($select (eq (bit_and (shift_right n k) 1) 1) (mul power square) power)
                    (mul square square)))))
(def $checked_pow Integer ((base : Integer) (n : Integer))
  (if (and (gte base -1) (lte base 1))
      ($wrapping_pow base n)
      ($loop (k (min n 64)) ((carry power 1)) ($checked_mul power base))))

; The exact remainder, with the sign of x.
(edef $fmod Float (Tuple Float Float)
  (cpp "ks::Float(__builtin_fmod({0}, {1}))") (python "numpy:fmod") (cost 20)
  ($graph "piecewise linear"))
(def $fmod_slopes (Tuple Float Float) ((x : Float) (y : Float))
  (tuple 1.0 (neg (round (div (sub x ($fmod x y)) y))))
  (expand 1))
(def [fwd $fmod] Float ((p : Tuple Float Float) (dp : Tuple Float Float))
  ($along dp ($fmod_slopes p)))
(def [rev $fmod] (Tuple Float Float) ((p : Tuple Float Float) (d : Float))
  ($spread d ($fmod_slopes p)))

; Unlike a comparison, this sees the sign of a zero or of a NaN.
(edef $signbit Bool Float (cpp "(__builtin_signbit({0}) != 0)") (python "numpy:signbit"))

; One number of a long table, which is text: the 64 bits of each as 16 lower-case hexadecimal digits.
; To compile a literal for each number would take too long.
(edef $table_integer Integer (Tuple String Integer)
  (cpp "ks::table_integer({0}, {1}, {site})") (python "ksc.backends.interpreter.python:table_integer")
  (partial 1) (cost 60))
(edef $table_float Float (Tuple String Integer)
  (cpp "ks::Float(ks::table_float({0}, {1}, {site}))")
  (python "ksc.backends.interpreter.python:table_float") (partial 1) (cost 60))

; The nearest float32. Its slope is 1.
(edef $single Float Float (simd "ks::single({0})") (python "numpy:float32") (fwd [rev $single]))
(def [rev $single] Float ((x : Float) (d : Float)) d)

; Python's `round(x, digits)`, which decides a tie by all of the decimal digits of x.
(edef $round_decimal Float (Tuple Float Integer)
  (cpp "ks::Float(ks::round_decimal({0}, {1}))")
  (python "ksc.backends.interpreter.python:round_decimal") (cost 500))
(def [fwd $round_decimal] Float ((p : Tuple Float Integer) (dp : Tuple Float (Tuple))) 0.0)
(def [rev $round_decimal] (Tuple Float (Tuple)) ((p : Tuple Float Integer) (d : Float))
  (tuple 0.0 (tuple)))

; The `count` places where a mask is true, and one spare element, which saves a branch.
(def $positions (Vec Integer) ((count : Integer) (mask : Vec Bool))
  (get$2$2 ($loop (i (size mask)) ((carry next 0) (carry found ($zeros 0 (add count 1))))
             (tuple (add next ($select (index i mask) 1 0)) (update next i found)))))

; For each item of some lists, one after another: which list it is in, and where.
(def $places (Tensor 2 Integer) (lengths : Vec Integer)
  (get$2$2 ($loop (i (size lengths)) ((carry start 0) (carry found ($zeros 0 (sum lengths) 2)))
             (tuple (add start (index i lengths))
                    ($loop (j (index i lengths)) ((carry found found))
                      (update (tuple (add start j) 1) j (update (tuple (add start j) 0) i found)))))))

; A list is a count, and a vector that is at least that long. It doubles when it is full.
(forall (T)
  (def $append (Vec T) ((count : Integer) (x : T) (items : Vec T))
    (if (lt count (size items))
        (update count x items)
        (build (add (mul 2 count) 1) (lam (i : Integer) (if (lt i count) (index i items) x)))))

  (def $extend (Vec T) ((m : Integer) (u : Vec T) (n : Integer) (v : Vec T))
    (build (add m n) (lam (i : Integer) (if (lt i m) (index i u) (index (sub i m) v))))))
(forall (T (is T Float Integer Bool))
  (def $append_all (Vec T) ((m : Integer) (u : Vec T) (n : Integer) (v : Vec T))
    ($loop (k n) ((carry items u)) ($append (add m k) (index k v) items))))

; Output in Python's formats. The first has the fewest digits that read back as the same number,
; or if the Bool says so as the same float32. The String of the second is one conversion of `printf`.

(edef $print_shortest (Tuple) (Tuple Float Bool)
  (effect "output") (cpp "ks::print_shortest({ctx}, {0}, {1})")
  (python "ksc.backends.interpreter.python:print_shortest"))
(forall (T (is T Float Integer))
  (edef $print_as (Tuple) (Tuple String T)
    (effect "output") (cpp "ks::print_as({ctx}, {0}, {1}, {site})")
    (python "ksc.backends.interpreter.python:print_as")))
