(def a Float (x : Float))                               ; error: expected (def NAME RESULT
(def b Float (x: Float) x)                              ; error: a space on each side of the colon
(def c Flaot (x : Float) x)                             ; error: Did you mean `Float`?
(def d (Tensor 0 Float) () 0)                           ; error: a rank from 1 to 32
(def e Float (x : Float) ((add x x)))                   ; error: never merely group
(def f Float (x : Float) (if true x))                   ; error: expected (if CONDITION THEN ELSE)
(def g Float (x : Float) (let (if x) x))                ; error: reserved word
(def h Float (x : Float) (let (y) x))                   ; error: expected a binding
(def i Float (x : Float) (sin x) x)                     ; error: Is a bracket misplaced?
(def j Float (x : Float) [rev f])                       ; error: a function is not a value
(def [reverse f] Float (x : Float) x)                   ; error: The derivations are fwd, rev
(def [rev f] Float (x : Float) x)                       ; error: takes two operands
(def [sufrevpass f] Float ((d : Float) (b : Float)) d)  ; error: write [f TYPE]
(def [k Integer] Float (x : Float) x)                   ; error: takes Integer, but here it takes Float
(def l Float () (build 1 (lam ((i : Integer) j) 0.0)))  ; error: expected a parameter
(def m Float () ($loop (i 3) ((carry)) 0.0))            ; error: expected (carry NAME INIT)
(gdef D [f Float])                                      ; error: cannot generate `D`
(define n 1)                                            ; error: expected a declaration
(forall () (def o Float () 0.0))                        ; error: needs a variable
(forall (T) (gdef rev [f T]))                           ; error: cannot stand inside a `forall`
(def two Float () (fold (lam (s : Float) (x : Float) s) 0.0 1))  ; error: form one list
