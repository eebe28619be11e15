(def square Float (x : Float) (mul x x))
(def square Float (y : Float) y)                        ; error: The first definition is at types.ks:1:6
(edef square Float Float)                               ; error: defined twice
(def a Float (x : Float) (sqaure x))                    ; error: Did you mean `square`?
(def b Float (width : Float) widht)                     ; error: Did you mean `width`?
(def c Float (x : Float) (* x x))                       ; error: Did you mean `mul`?
(def d Float (x : Float) (sub x 1))                     ; error: `to_float`
(def e Float (x : Float) (square x x))                  ; error: It takes:\n  (Float)
(def f Float (arg : Float) (arg 1.0))                   ; error: unknown function `arg`
(def g Integer (x : Float) x)                           ; error: declared to return Integer, but its body gives Float
(def h Float (x : Float) (if x x x))                    ; error: must be Bool, not Float
(def i Float (x : Float) (if true x 1))                 ; error: give Float and Integer
(def j Float (x : Float) (assert 1 x))                  ; error: `assert` must be Bool
(def k Float (x : Float) (let ((a b) (sin x)) a))       ; error: unpacks a tuple of 2, but is given Float
(def l Float (x : Float) (get$3$3 x x))                 ; error: a tuple of 3
(def m Float (t : Tensor 2 Float) (index 0 t))          ; error: an Integer for each of the n axes
(def n Float () (let (f (lam (x : Float) x)) 0.0))      ; error: direct operand of a primitive
(def o Float () (sin (lam (x : Float) x)))              ; error: direct operand of a primitive
(def takes_lam Float (f : Lam Float Float) 0.0)
(def p Float () (takes_lam (lam (x : Float) x)))        ; error: direct operand of a primitive
(def q Bool () (sumbuild 2 (lam (i : Integer) true)))   ; error: Bool cannot be added
(def r (Vec Float) () (Vec_init 1.0 2))                 ; error: one or more values of one type
(def s Integer () (print))                              ; error: one or more values
(def t Float (x : Float) ([rev square] x 1))            ; error: takes (Float, Float), not (Float, Integer)
(def u Float (x : Float) (lmApply (lmOne x) x))         ; error: `lmOne` is not supported
(def v Float (x : Float) (lmAdd ([D square] x) 1))      ; error: `lmAdd` is not supported
(def w Float (x : Float) (lmApply ([D square] x) 1))    ; error: applies to Float, not to Integer
(def x (Tensor 2 Float) (v : Vec (Vec Float)) ($as (Tensor 2 Float) v)) ; error: cannot be seen as
(def y Integer (v : Vec Float) ($size 1 v))             ; error: a literal below the rank
(def z Float () ($loop (i 3) ((carry s 0.0)) i))        ; error: does not fit the slot
(def aa Float () ($loop (i) ((sum)) 1.0))               ; error: either a count, or `(more)`
(gdef rev [sqare Float])                                ; error: Did you mean `square`?
(gdef rev [square Integer])                             ; error: cannot be applied to (Integer)
(gdef rev [build (Tuple Integer (Lam Integer Float))])  ; error: has no derived functions
(rule "bad" (x : Float) (square x) 1)                   ; error: give Float and Integer
(def ab Float (vv : Float) (neg (vv)))                  ; error: A variable cannot be called
(def ac (Vec Float) (v : Vec Float) (map cos v))        ; error: A function is not a value
(def ad (Vec Float) () (build 3 (lam i 1.0)))           ; error: expected (lam (NAME : TYPE) BODY)
(def ae Float (pie : Float) (mul 2.0 pi))               ; error: no operands: write (pi)
(def one Float () 1.0)
(def af Float () (neg one))                             ; error: no operands: write (one)
(def ag Float () np.pi)                                 ; error: write (pi)
(def ah Float () -inf)                                  ; error: write -inf.0
(def ai Bool () True)                                   ; error: write true
(def aj Float (x : Float) -x)                           ; error: write (neg x)
(def ak Float (x : Float) (add x, x))                   ; error: no commas
(def al Float () (sumbuild 3 (lam (i: Integer) 1.0)))   ; error: Write (lam (i : TYPE) BODY)
(def am Float () (sumbuild 3 (lam (j :Integer) 1.0)))   ; error: Write (lam (j : TYPE) BODY)
(def an Float () (sumbuild 3 (lam (k:Integer) 1.0)))    ; error: a space on each side of the colon
(def ao Float (x : Float) (lmApply x x))                ; error: expected (lmApply ([D f] x) dx)
(def ap Float (x : Float) (get$3$2 x x))                ; error: that has a member 3
(def aq Float (x : Float) (get$i$n x x))                ; error: unknown function
(def ar Float (x : Float) (index (tuple 0 0) ($vec x))) ; error: an Integer for each of the n axes
(def as Integer () (print))                             ; error: one or more values
(def shifted (Vec Float) (v : Vec Float) (add v 1))  ; error: write a literal as 1.0
