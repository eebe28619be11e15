; The core primitives, on which the rest of the prelude and all generated code stand.
; They act on leaves: scalars, and tensors of one kind of scalar.
;
; A rule multiplies a derivative only by `$scale`, `$both` or `$over`, and adds with `$plus`.
; So a zero stays zero whatever it meets, at any order, and the optimiser may drop it.

; Products in which a zero wins

; d * x, but 0 if d is 0
(edef $scale Float (Tuple Float Float)
  (simd "ks::scale({0}, {1})") (python "ksc.backends.interpreter.scalars:scale") ($prim "$scale"))
(def [fwd $scale] Float ((p : Tuple Float Float) (dp : Tuple Float Float))
  (let (((d x) p) ((dd dx) dp)) ($plus ($scale dd x) ($both d dx))))
(def [rev $scale] (Tuple Float Float) ((p : Tuple Float Float) (c : Float))
  (let ((d x) p) (tuple ($scale c x) ($both c d))))

; a * b, but 0 if either is 0
(edef $both Float (Tuple Float Float)
  (simd "ks::scale_both({0}, {1})") (python "ksc.backends.interpreter.scalars:scale_both")
  ($prim "$both"))
(def [fwd $both] Float ((p : Tuple Float Float) (dp : Tuple Float Float))
  (let (((a b) p) ((da db) dp)) ($plus ($both da b) ($both a db))))
(def [rev $both] (Tuple Float Float) ((p : Tuple Float Float) (c : Float))
  (let ((a b) p) (tuple ($both c b) ($both c a))))

; d / x, but 0 if d is 0 or x is infinite
(edef $over Float (Tuple Float Float)
  (simd "ks::over({0}, {1})") (python "ksc.backends.interpreter.scalars:over") (cost 4)
  ($prim "$over"))
(def [fwd $over] Float ((p : Tuple Float Float) (dp : Tuple Float Float))
  (let (((d x) p) ((dd dx) dp)) ($over ($plus dd (neg ($both dx ($over d x)))) x)))
(def [rev $over] (Tuple Float Float) ((p : Tuple Float Float) (c : Float))
  (let (((d x) p) (r ($over c x))) (tuple r (neg ($both r ($over d x))))))

; Sums

(edef $plus Float (Tuple Float Float) (simd "{0} + {1}") (python "operator:add") ($prim "$plus"))
(edef $plus Integer (Tuple Integer Integer) (simd "{0} + {1}") (python "operator:add")
  ($prim "$plus"))
(edef $plus (Tuple) (Tuple (Tuple) (Tuple)) (python "ksc.backends.interpreter.arrays:plus")
  ($prim "$plus"))
(forall (A B (holds A Float Integer $Bog (Tuple)) (is (Narrowest A B) (Narrowest B A)))
  (edef $plus (Narrowest A B) (Tuple A B)
    (leafwise 1) (partial 1) (python "ksc.backends.interpreter.arrays:plus") ($prim "$plus")))
(forall (A B (holds A Float $Bog))
  (def [fwd $plus] (Narrowest A B) ((p : Tuple A B) (dp : Tuple A B)) ($plus dp))
  (def [rev $plus] (Tuple A B) ((p : Tuple A B) (d : Narrowest A B))
    ($as (Tuple A B) (tuple d d))))

; Choice. Both operands are evaluated.

(forall (T (is T Float Integer Bool))
  (edef $select T (Tuple Bool T T)
    (simd "ks::select({0}, {1}, {2})") (python "ksc.backends.interpreter.scalars:select")
    ($prim "$select")))
(forall (T (is T String $Bog (Tuple)))
  (edef $select T (Tuple Bool T T)
    (cpp "{0} ? {1} : {2}") (python "ksc.backends.interpreter.scalars:select") ($prim "$select")))
(forall (T (is T Float $Bog))
  (def [fwd $select] T ((p : Tuple Bool T T) (dp : Tuple (Tuple) T T))
    (let (((c a b) p) ((dc da db) dp)) ($select c da db)))
  (def [rev $select] (Tuple (Tuple) T T) ((p : Tuple Bool T T) (d : T))
    (let ((c a b) p) (tuple (tuple) ($select c d ($dummy T)) ($select c ($dummy T) d)))))

; Tensors

(forall (n T)
  ; Row i of a tensor of any rank.
  (edef $at (Row (Tensor n T)) (Tuple Integer (Tensor n T))
    (leafwise 1) (partial 1) (python "ksc.backends.interpreter.arrays:at") ($prim "$at"))

  ; The extent of one axis, which must be a literal.
  (edef $size Integer (Tuple Integer (Tensor n T))
    (leafwise 1) (python "ksc.backends.interpreter.arrays:size") ($prim "$size")))

(forall (n T (holds T Float $Bog))
  (def [fwd $at] (Row (Tensor n T))
    ((p : Tuple Integer (Tensor n T)) (dp : Tuple (Tuple) (Tensor n T)))
    (let (((i x) p) ((di dx) dp)) ($at i dx)))
  (def [rev $at] (Tuple (Tuple) (Tensor n T))
    ((p : Tuple Integer (Tensor n T)) (d : Row (Tensor n T)))
    (let ((i x) p) (tuple (tuple) ($onehot x i d)))))

; Zeros of the type of the scalar s, shaped like a tensor.
(forall (S n T (is S (Scalars S)) (is (Refilled T S) (Refilled T S)))
  (edef $zero (Tensor n (Refilled T S)) (Tuple S (Tensor n T))
    (leafwise 1) (python "ksc.backends.interpreter.arrays:zero") ($prim "$zero"))
  (def [fwd $zero] (Tangent (Tensor n (Refilled T S)))
    ((p : Tuple S (Tensor n T)) (dp : Tangent (Tuple S (Tensor n T))))
    (let ((s x) p) ($zero ($dummy (Tangent S)) x)))
  (def [rev $zero] (Tangent (Tuple S (Tensor n T)))
    ((p : Tuple S (Tensor n T)) (d : Tangent (Tensor n (Refilled T S))))
    ($zero_tangent p)))

; Zeros shaped like a tensor, but for row i.
(forall (n T V (is (Narrowest V (Row (Tensor n T))) (Narrowest (Row (Tensor n T)) V)))
  (edef $onehot (Tensor n T) (Tuple (Tensor n T) Integer V)
    (leafwise 1) (partial 1) (python "ksc.backends.interpreter.arrays:onehot") ($prim "$onehot")))
(forall (X V (holds X Float $Bog))
  (def [fwd $onehot] X ((p : Tuple X Integer V) (dp : Tuple X (Tuple) V))
    (let (((like i v) p) ((dlike di dv) dp)) ($onehot like i dv))))
(forall (X (holds X Float $Bog))
  (def [rev $onehot] (Tuple X (Tuple) (Row X)) ((p : Tuple X Integer (Row X)) (d : X))
    (let ((like i v) p) (tuple ($zero_like like) (tuple) ($at i d)))))
(forall (X V (holds X Float $Bog))
  ; The row differs from v in regularity; adding a zero like v gives it that of v.
  (def [rev $onehot] (Tuple X (Tuple) V) ((p : Tuple X Integer V) (d : X))
    (let ((like i v) p)
      (tuple ($zero_like like) (tuple) ($as V ($plus ($zero_like v) ($at i d)))))))

; The zero of a value's own type and shape, and that of its tangent.
(forall (n T)
  (def $zero_like (Tensor n T) (x : Tensor n T) ($zero ($dummy (Scalars T)) x) (expand 1))
  (def $zero_tangent (Tangent (Tensor n T)) (x : Tensor n T)
    ($zero ($dummy (Scalars (Tangent T))) x) (expand 1)))
(forall (T)
  (def $zero_like T (x : T) ($dummy T) (expand 1) (leafwise 1))
  (def $zero_tangent (Tangent T) (x : T) ($dummy (Tangent T)) (expand 1) (leafwise 1)))

; Boxes. The tangent of a box is a box of tangents, and the empty box is zero.

(forall (T)
  (edef $box $Bog T (python "ksc.backends.interpreter.arrays:box") ($prim "$box"))
  (def [fwd $box] $Bog ((x : T) (dx : Tangent T)) ($box dx))
  (def [rev $box] (Tangent T) ((x : T) (d : $Bog)) ($unbox d ($zero_tangent x))))

; Single use form. `dup$n` is in variadic.ks.

(forall (T)
  (edef elim (Tuple) T (python "ksc.backends.interpreter.scalars:discard") (cost 0) ($prim "elim"))
  (def [fwd elim] (Tuple) ((x : T) (dx : Tangent T)) (tuple))
  (def [rev elim] (Tangent T) ((x : T) (d : Tuple)) ($zero_tangent x))
  (def [suffwdpass elim] (Tuple (Tuple) (Tangent T)) (x : T) (tuple (tuple) ($zero_tangent x)))
  (def [sufrevpass [elim T]] (Tangent T) ((d : Tuple) (zero : Tangent T)) zero))

(forall (T)
  (edef stop_gradient T T
    (leafwise 1) (simd "{0}") (python "ksc.backends.interpreter.scalars:identity") (cost 0)
    ($prim "stop_gradient"))
  (def [fwd stop_gradient] (Tangent T) ((x : T) (dx : Tangent T)) ($zero_tangent x))
  (def [rev stop_gradient] (Tangent T) ((x : T) (d : Tangent T)) ($zero_tangent x)))

; Checks

(edef $extent Integer Integer (partial 1) (python "ksc.backends.interpreter.arrays:extent")
  ($prim "$extent"))
(edef $bound Integer (Tuple Integer Integer)
  (partial 1) (python "ksc.backends.interpreter.arrays:bound") ($prim "$bound"))

; Fails unless the condition holds. The two Integers replace each {} of the message.
(edef $require (Tuple) (Tuple Bool String Integer Integer)
  (effect "check")
  (cpp "ks::require({0}, {1}, {2}, {3}, {site})")
  (python "ksc.backends.interpreter.scalars:require") ($prim "$require"))

; Output

(forall (T (is T Float Integer Bool String))
  (edef $print (Tuple) T
    (effect "output")
    (cpp "ks::print({ctx}, {0})")
    (python "ksc.backends.interpreter.scalars:write"))
  (def $write (Tuple) (x : T) ($print x) (expand 1)))

(forall (n T)
  (def $write (Tuple) (x : Tensor n T)
    (let ((_ ($print "["))
          (_ ($loop (i ($size 0 x)) ()
               (let (_ (if (gt i 0) ($print ", ") (tuple)))
                 ($write ($at i x))))))
      ($print "]"))))

(forall (T (holds T Float Integer Bool String (Tuple)))
  (def $trace T (x : T)
    (let ((_ ($print "Trace[")) (_ ($write x)) (_ ($print "]\n"))) x)))

(forall (T)
  (def $copydown T (x : T) x (expand 1)))
