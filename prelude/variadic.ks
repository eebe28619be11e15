; The core primitives that take or give any number of values.
; See Note [Repetition] in ksc/front/patterns.py for `...`.

; Zeros of the type of a scalar, with an extent for each axis.
(forall (n S (is S Float Integer Bool String $Bog (Tuple)) (exists (Index n)))
  (edef $zeros (Tensor n S) (Tuple S Integer ...n)
    (partial 1) (python "ksc.backends.interpreter.arrays:zeros") ($prim "$zeros")
    ($takes "a scalar, then an Integer for each axis"))
  (def [fwd $zeros] (Tensor n (Tangent S))
    ((p : Tuple S Integer ...n) (dp : Tangent (Tuple S Integer ...n)))
    (let ((_ extent ...) p) ($zeros ($dummy (Tangent S)) extent ...)))
  (def [rev $zeros] (Tangent (Tuple S Integer ...n))
    ((p : Tuple S Integer ...n) (d : Tensor n (Tangent S)))
    ($dummy (Tangent (Tuple S Integer ...n)))))

; Tensors whose rows are the operands, which may differ in regularity. Those of `$stack` must have
; the same extents.

(forall (X (exists (Widest X)))
  (edef $vec (Vec (Widest X)) X (python "ksc.backends.interpreter.arrays:gather") ($prim "$vec")
    ($takes "one or more values of one type"))
  (edef $stack (Stacked (Widest X)) X
    (partial 1) (python "ksc.backends.interpreter.arrays:gather") ($prim "$stack")
    ($takes "one or more tensors of one type")))

(forall (X (exists (Widest X)) (holds X Float $Bog))
  (def [fwd $vec] (Vec (Widest X)) ((x : X) (dx : X)) ($vec dx))
  (def [rev $vec] X ((x : X) (d : Vec (Widest X))) ($rows_like x d))
  (def [fwd $stack] (Stacked (Widest X)) ((x : X) (dx : X)) ($stack dx))
  (def [rev $stack] X ((x : X) (d : Stacked (Widest X))) ($rows_like x d)))

(forall (X D)
  (def $rows_like X ((x : X) (d : D))
    (let ((x ...) x) ($as X (tuple ($typed_like x ($at ($position x) d)) ...)))
    (expand 1)))

; d, with the type of x. Adding a zero of a narrower type narrows it.
(forall (T)
  (def $typed_like T ((x : T) (d : T)) d (expand 1)))
(forall (T D)
  (def $typed_like T ((x : T) (d : D)) ($as T ($plus ($zero_like x) d)) (expand 1)))

; Elements that are not leaves.
(forall (n T)
  (edef $vec (Vec (Tensor n T)) (Tensor n T) (leafwise 1) ($takes "one or more values of one type"))
  (edef $vec (Vec T) (Tuple T) (leafwise 1) ($takes "one or more values of one type"))
  (edef $vec (Vec T) (Tuple T T ...) (leafwise 1) ($takes "one or more values of one type")))

(forall (T)
  (def Vec_init (Vec T) (x : Tuple T T ...) ($vec x)
    (expand 1) ($takes "one or more values of one type")))
(forall (T (is T (Member 1 T)))  ; T is no tuple
  (def Vec_init (Vec T) (x : T) ($vec x) (expand 1) ($takes "one or more values of one type")))

; What is in a box, or the defaults if it is empty.
(forall (T ... (exists (Packed T ...)))
  (edef $unbox (Packed T ...) (Tuple $Bog T ...)
    (partial 1) (python "ksc.backends.interpreter.arrays:unbox") ($prim "$unbox")
    ($takes "a $Bog, then a default for each value in it"))
  (def [fwd $unbox] (Tangent (Packed T ...))
    ((p : Tuple $Bog T ...) (dp : Tangent (Tuple $Bog T ...)))
    (let (((zero ...) ($as (Tangent (Tuple T ...)) ($zero_tangent ($unbox p))))
          ((dbox _ ...) dp))
      ($unbox dbox zero ...)))
  (def [rev $unbox] (Tangent (Tuple $Bog T ...))
    ((p : Tuple $Bog T ...) (d : Tangent (Packed T ...)))
    (let ((_ default ...) p) (tuple ($box d) ($zero_tangent default) ...))))

; Single use form: n copies of a value.
(forall (n T)
  (edef dup$n (Tuple T ...n) T
    (python "ksc.backends.interpreter.arrays:duplicate") (cost 0) ($prim "dup")
    ($takes "any value"))
  (def [fwd dup$n] (Tuple (Tangent T) ...n) ((x : T) (dx : Tangent T)) (dup$n dx))
  (def [rev dup$n] (Tangent T) ((x : T) (d : Tuple (Tangent T) ...n))
    ([sufrevpass [dup$n T]] d (tuple)))
  (def [suffwdpass dup$n] (Tuple (Tuple T ...n) (Tuple)) (x : T) (tuple (dup$n x) (tuple)))
  (def [sufrevpass [dup$n T]] (Tangent T) ((d : Tuple (Tangent T) ...n) (bog : Tuple))
    (let (((total d ...) d) (total ($plus total d)) ...) total)))
