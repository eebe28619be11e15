; Syntax, scope, the arity rule, Integers and output.

; run: spread(2.0, 3.0) => (6.0, 6.0, 6.0)
(def times Float ((a : Float) (b : Float)) (mul a b))
(def spread (Tuple Float Float Float) (p : Tuple Float Float)
  (let ((a b) p) (tuple (times a b) (times p) (mul (tuple a b)))))

; A one-tuple is a type of its own, and overloads are told apart by their argument alone.
; run: overloads() => (1, 2, 3, 4)
(def kind Integer (x : Float) 1)
(def kind Integer (x : Tuple Float) 2)
(def kind Integer () 3)
(def kind Integer (x : (Vec (Float))) 4)
(def overloads (Tuple Integer Integer Integer Integer) ()
  (tuple (kind 1.) (kind (tuple .5)) (kind (tuple)) ([kind (Tensor 1 Float)] (Vec_init 1e0))))

; run: lets(5) => (6, 12, 5, 7)
(def lets (Tuple Integer Integer Integer Integer) (n : Integer)
  (let ()
    (let ((outer n) ((only) (tuple 7)) (() (tuple)) (n (add n 1)))
      (let ((same doubled) (pair n))
        (tuple same doubled (let (n 0) outer) only)))))
(def pair (Tuple Integer Integer) (add : Integer) (tuple add (add add add)))

; Names that C++ or the compiler might want for themselves.
; run: int(2.0, 3.0) => 11.0
; grad: int(2.0, 3.0) => (4.0, 3.0)
(def a::b'<c>*\d Float ((größe : Float) (-x : Float)) (mul größe -x))
(def int Float ((new : Float) (t_1 : Float))
  (let ((t (a::b'<c>*\d new t_1)) (_ (add new t_1))) (add t _)))

; The program's `cos` hides the prelude's, but the rule for `sin` keeps the prelude's.
; run: hidden(0.0) => (42.0, 1.0)
; grad: sine(0.0) => 1.0
(def cos Float (x : Float) 42.0)
(def hidden (Tuple Float Float) (x : Float) (tuple (cos x) ($prelude (cos x))))
(def sine Float (x : Float) (sin x))

; run: divide(-7, 2) => (-3, -1)
; run: divide(7, -2) => (-3, 1)
; run: divide(-2**63, -1) => (-2**63, 0)
; fails: divide(1, 0) => division by zero
(def divide (Tuple Integer Integer) ((a : Integer) (b : Integer)) (tuple (div a b) (mod a b)))

; run: wraps(2**63 - 1) => (-2**63, -2, 31, 15, 10)
(def wraps (Tuple Integer Integer Integer Integer Integer) (n : Integer)
  (tuple (add n 1) (mul n 2) 0x1F 0o17 010))

; run: bits(-12, 2) => [0, -10, -10, 11, -48, -3, 12, -1, -12, 2]
; run: bits(5, 64) => [0, 69, 69, -6, 0, 0, 5, 1, 5, 64]
; run: bits(-5, -1) => [-5, -1, 4, 4, 0, -1, 5, -1, -5, -1]
(def bits (Vec Integer) ((a : Integer) (b : Integer))
  (Vec_init (bit_and a b) (bit_or a b) (bit_xor a b) (bit_not a) (shift_left a b) (shift_right a b)
            (abs a) (sign a) (min a b) (max a b)))

; run: truncated(-2.75) => (-2, -3.0, -2.0)
; fails: truncated(nan) => out of range
; fails: truncated(2.0**63) => out of range
(def truncated (Tuple Integer Float Float) (x : Float) (tuple (to_integer x) (floor x) (ceil x)))

; run: hashes(-1) => [0.5430592882791253, 0.4815004496193184, 0.7447711623842486]
(def hashes (Vec Float) (n : Integer) (build 3 (lam (i : Integer) ($ranhashdoub (add n i)))))

; run: same(([[1.0], []], "a"), ([[1.0], []], "a")) => (True, False)
; run: same(([[1.0], []], "a"), ([[1.0], [2.0]], "a")) => (False, True)
; run: same(([], "a"), ([], "b")) => (False, True)
; run: same(([[nan]], ""), ([[nan]], "")) => (False, True)
(def same (Tuple Bool Bool)
  ((a : Tuple (Vec (Vec Float)) String) (b : Tuple (Vec (Vec Float)) String))
  (tuple (eq a b) (ne a b)))

; prints: numbers(1.0) => "1 123457 1e+06 1.234e-05 -0 inf 7 10"
(def numbers Integer (x : Float)
  (print x " " 123456.7 " " 1e6 " " 0.00001234 " " (neg (sub x x)) " " (div x 0.0) " " 7 " "
         true false))

; prints: structures([[1.0, 2.0], [3.0, 4.0]]) => "1.5, [[1, 2], [3, 4]] [, , ] [] [1,a]"
; run: structures([[0.0]]) => 8
(def structures Integer (m : Tensor 2 Float)
  (print (tuple 1.5 (tuple)) " " m " " (constVec 3 (tuple)) " " ($dummy (Vec Float)) " "
         (Vec_init (tuple (tuple 1 "a")))))

; prints: escapes() => 'A\tAA"\\\x01H12%d{0} é'
(def escapes Integer () (print "\65\t\x41\o101\"\\\SOHH\49\&2%d{0} \
    \é"))

; Output keeps its order when its value is unused, and derivatives are silent.
; prints: noisy(3.0) => "aTrace[9]\n01b6"
(def traced Float (x : Float) ($trace (mul x x)))
(def noisy Integer (x : Float)
  (let ((a (print "a"))
        (unused (traced x))
        (loop (build 2 (lam (i : Integer) (print i))))
        (slope ([rev traced] x 1.0)))
    (print "b" slope)))

; run: checked(4.0) => 2.0
; fails: checked(-1.0) => assert
; fails: checked_slope(-1.0) => assert
(def checked Float (x : Float) (assert (gt x 0.0) ($copydown ($inline (sqrt x)))))
(def checked_slope Float (x : Float) ([rev checked] x 1.0))

; run: shapes([[1.0], [2.0, 3.0]], [[1, 2, 3]]) => ((), ([1, 2], (1, 3), ()), 6)
(def twice (Vec Integer) (n : Integer) (build (mul 2 n) (lam (i : Integer) (div i 0))))
(def shapes (Tuple (Tuple) (Tuple (Vec Integer) (Tuple Integer Integer) (Tuple)) Integer)
  ((rows : Vec (Vec Float)) (m : Tensor 2 Integer))
  (tuple (shape 1.0 2) (shape rows m true) ([shape twice] 3)))

; run: rewritten(3.0) => 6.0
(rule "double" (x : Float) (times x 2.0) (add x x))
(def rewritten Float (x : Float) (times x 2.0))

; run: powers_below(100) => (7, 128, 127, [1, 2, 4, 8, 16, 32, 64])
(def powers_below (Tuple Integer Integer Integer (Vec Integer)) (limit : Integer)
  ($loop (i) ((more) (carry p 1) (sum 0) (stack))
    (tuple (lt (mul 2 p) limit) (mul 2 p) p p)))

; run: weighted([(1, 2.0), (3, 0.5)], [10.0, 20.0]) => (3.5, [20.0, 10.0], [[0, -1], [1, 0]], [0, 1])
; grad: horner([1.0, 2.0, 3.0], 2.0) => ([4.0, 2.0, 1.0], 6.0)
(def weighted (Tuple Float (Vec Float) (Tensor 2 Integer) (Vec Integer))
  ((pairs : Vec (Tuple Integer Float)) (v : Vec Float))
  (tuple (fold (lam ((s : Float) (p : Tuple Integer Float)) (add s (mul (get$2$2 p) (get$1$2 p))))
               0.0 pairs)
         (map2 (lam ((p : Tuple Integer Float) (x : Float)) (mul x (get$2$2 p))) pairs v)
         (build (tuple 2 2) (lam ((i : Integer) (j : Integer)) (sub i j)))
         (build 2 (lam ((i : Integer)) i))))
(def horner Float ((v : Vec Float) (x : Float))
  (fold (lam ((s : Float) (c : Float)) (add (mul s x) c)) 0.0 v))
