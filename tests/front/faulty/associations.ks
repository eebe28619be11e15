(def f Float (x : Float) x)
(def g Float (x : Float) x)
(def h Float (x : Float) x)
(def whole Integer (x : Float) 0)
(def f Integer (n : Integer) n)
(edef outside Float Float (cpp "outside({0})"))

(assoc fast [f Float] g)
(assoc fast [f Float] h)                  ; error: already has an associate in the class `fast`
(assoc fast h whole)                      ; error: must have the type (Float) -> Float
(assoc round g h)                         ; error: has a cycle: [g Float] -> [h Float] -> [g Float]
(assoc round h g)                         ; error: has a cycle
(assoc fast f g)                          ; error: has several types: write [f TYPE]
(assoc fast missing g)                    ; error: unknown function `missing`
(assoc cpp outside "another({0})")        ; error: already has an associate
(assoc simd outside "outside({1})")       ; error: with {0}, {1}... for the operands
(assoc cost outside "dear")               ; error: must be a natural number
(assoc effect outside "magic")            ; error: must be "check" or "output"
(assoc rev outside "rev_outside")         ; error: must be a function
(assoc rev outside [g Float])             ; error: must have the type (Float, Float) -> Float
(assoc simd [sin Float] "my_sin({0})")    ; error: already has an associate
(assoc fast [sum (Vec Float)] [max (Vec Float)]) ; error: is expanded where it is called
(edef cos Float Float (cpp "mine({0})"))  ; error: means the prelude's
