; The functions of scalars, on each element of a tensor of any rank, or of nested tensors.
; See Note [Repetition] in ksc/front/patterns.py for `$each`.

; One operand

(forall (n T (is (Scalars T) Float Integer))
  ($each (F neg abs sign)
    (def F (Tensor n T) (t : Tensor n T) (map (lam (e : T) (F e)) t)
      (expand 1) ($later 1) ($takes "a tensor of Floats or of Integers"))))

(forall (n T (is (Scalars T) Float))
  ($each (F floor ceil round exp expm1 log log1p log2 log10 sqrt cbrt sin cos tan asin acos atan
            sinh cosh tanh asinh acosh atanh sigmoid softplus erf erfc lgamma digamma)
    (def F (Tensor n T) (t : Tensor n T) (map (lam (e : T) (F e)) t)
      (expand 1) ($later 1) ($takes "a tensor of Floats")))

  (def to_integer (Tensor n (Refilled T Integer)) (t : Tensor n T)
    (map (lam (e : T) (to_integer e)) t)
    (expand 1) ($later 1) ($takes "a tensor of Floats"))

  ($each (F mul pow)
    (def F (Tensor n T) ((t : Tensor n T) (k : Integer)) (map (lam (e : T) (F e k)) t)
      (expand 1) ($later 1) ($takes "a tensor of Floats, and an Integer"))))

(forall (n T (is (Scalars T) Integer))
  (def to_float (Tensor n (Refilled T Float)) (t : Tensor n T) (map (lam (e : T) (to_float e)) t)
    (expand 1) ($later 1) ($takes "a tensor of Integers")))

; Two operands: tensors of one type, or a tensor with a scalar on either side

(forall (n T (is (Scalars T) Float Integer))
  ($each (F add sub mul div min max)
    (def F (Tensor n T) ((a : Tensor n T) (b : Tensor n T))
      (map2 (lam (p : Tuple T T) (F p)) a b)
      (expand 1) ($later 1) ($takes "two tensors of Floats or of Integers, of one type"))
    (def F (Tensor n T) ((t : Tensor n T) (x : Scalars T)) (map (lam (e : T) (F e x)) t)
      (expand 1) ($later 1) ($takes "a tensor of Floats or of Integers and one such number, in either order"))
    (def F (Tensor n T) ((x : Scalars T) (t : Tensor n T)) (map (lam (e : T) (F x e)) t)
      (expand 1) ($later 1) ($takes "a tensor of Floats or of Integers and one such number, in either order"))))

(forall (n T (is (Scalars T) Float))
  ($each (F pow atan2 hypot logaddexp)
    (def F (Tensor n T) ((a : Tensor n T) (b : Tensor n T))
      (map2 (lam (p : Tuple T T) (F p)) a b)
      (expand 1) ($later 1) ($takes "two tensors of Floats, of one type"))
    (def F (Tensor n T) ((t : Tensor n T) (x : Scalars T)) (map (lam (e : T) (F e x)) t)
      (expand 1) ($later 1) ($takes "a tensor of Floats and one such number, in either order"))
    (def F (Tensor n T) ((x : Scalars T) (t : Tensor n T)) (map (lam (e : T) (F x e)) t)
      (expand 1) ($later 1) ($takes "a tensor of Floats and one such number, in either order"))))
