; Updates. Their meaning is pure: see Note [Ownership] for when they write in place.

(forall (n T (is T (Scalars T)))
  (def update (Tensor n T) ((i : Index n) (x : T) (t : Tensor n T))
    (let ((i ...) i) ($set t x i ...))
    (expand 1)))
(forall (n T)
  (def update (Tensor n T) ((i : Index n) (x : T) (t : Tensor n T))
    (let ((i ...) i) ($replace t x i ...))
    (expand 1) (leafwise 1)))

; A row, or a row of a row. It must fit.
(forall (k m n T (is T (Scalars T)) (is (Tensor m T) (Part k (Tensor n T))))
  (def update (Tensor n T) ((i : Index k) (x : Tensor m T) (t : Tensor n T))
    (let ((i ...) i) ($set t x i ...))
    (expand 1)))
(forall (k m n T (is (Tensor m T) (Part k (Tensor n T))))
  (def update (Tensor n T) ((i : Index k) (x : Tensor m T) (t : Tensor n T))
    (let (((i ...) i) (_ ($same (size ($part t i ...)) (size x)))) ($replace t x i ...))
    (expand 1) (leafwise 1)))

(forall (n T)
  (def update_slice (Tensor n T) ((start : Index n) (part : Tensor n T) (t : Tensor n T))
    (let (((start ...) start)
          (_ ($require_slice start ($size ($position start) part) ($size ($position start) t))) ...)
      ($paste (tuple) (tuple start ...) part t))))

; The loops over a slice that remain inside those whose indices are `outer`.
(forall (Outer P T)
  (def $paste T ((outer : Outer) (start : Tuple Integer) (part : P) (t : T))
    (let (((o ...) outer) ((s) start))
      ($loop (i ($size 0 part)) ((carry t t)) (update ($pack o ... (add s i)) ($at i part) t)))
    (expand 1)))
(forall (n Outer P T)
  (def $paste T ((outer : Outer) (start : Tuple Integer ...n) (part : P) (t : T))
    (let (((o ...) outer) ((s rest ...) start))
      ($loop (i ($size 0 part)) ((carry t t))
        ($paste (tuple o ... (add s i)) (tuple rest ...) ($at i part) t)))
    (expand 1)))

; The primitives. Each takes a tensor, a value, and the indices that lead to the value's place.

; What lies at that place.
(forall (k T (exists (Part k T)))
  (def $part (Part k T) (p : Tuple T Integer ...k) (let (((t i ...) p) (t ($at i t)) ...) t)
    (expand 1)))

; The value is a scalar, or a rectangular part of the same shape as the one that it overwrites.
(forall (k n T X (is X (Part k (Tensor n T))) (is X (Flat X)))
  (edef $set (Tensor n T) (Tuple (Tensor n T) X Integer ...k)
    (leafwise 1) (partial 1) (python "ksc.backends.interpreter.arrays:update") ($prim "$set")
    ($takes "a tensor, a part for it, and the indices of that part")))
(forall (k T X (holds T Float $Bog))
  (def [fwd $set] T ((p : Tuple T X Integer ...k) (dp : Tangent (Tuple T X Integer ...k)))
    (let (((_ _ i ...) p) ((dt dx _ ...) dp)) ($set dt dx i ...)))
  (def [rev $set] (Tangent (Tuple T X Integer ...k)) ((p : Tuple T X Integer ...k) (d : T))
    (let (((_ _ i ...) p) (dx ($part d i ...)))
      (tuple ($set d ($zero_like dx) i ...) dx ($zero_tangent i) ...))))

; The value is a tensor of any shape.
(forall (k m n T E (is (Tensor m E) (Part k (Tensor n T))) (exists (Row T)))
  (edef $replace (Tensor n T) (Tuple (Tensor n T) (Tensor m E) Integer ...k)
    (leafwise 1) (partial 1) (python "ksc.backends.interpreter.arrays:replace") ($prim "$replace")
    ($takes "a tensor of tensors, a part for it, and the indices of that part")))
(forall (k T X (holds T Float $Bog))
  (def [fwd $replace] T ((p : Tuple T X Integer ...k) (dp : Tangent (Tuple T X Integer ...k)))
    (let (((_ _ i ...) p) ((dt dx _ ...) dp)) ($replace dt dx i ...)))
  (def [rev $replace] (Tangent (Tuple T X Integer ...k)) ((p : Tuple T X Integer ...k) (d : T))
    (let (((t _ i ...) p) (dx ($part d i ...)))
      (tuple ($replace d ($zero_like ($part t i ...)) i ...) dx ($zero_tangent i) ...))))

; The value is added to what is there. With no indices, that is the whole tensor.
(forall (k n T X (holds T Float Integer $Bog) (exists (Narrowest X (Part k (Tensor n T)))))
  (edef $add_at (Tensor n T) (Tuple (Tensor n T) X Integer ...k)
    (leafwise 1) (partial 1) (python "ksc.backends.interpreter.arrays:add_at") ($prim "$add_at")
    ($takes "a tensor of numbers, a term, and the indices of the part that it is added to")))
(forall (k T X (holds T Float $Bog))
  (def [fwd $add_at] T ((p : Tuple T X Integer ...k) (dp : Tangent (Tuple T X Integer ...k)))
    (let (((_ _ i ...) p) ((dt dx _ ...) dp)) ($add_at dt dx i ...)))
  (def [rev $add_at] (Tangent (Tuple T X Integer ...k)) ((p : Tuple T X Integer ...k) (d : T))
    (let (((_ x i ...) p) (dx d) (dx ($at i dx)) ...)
      (tuple d ($typed_like x dx) ($zero_tangent i) ...))))
