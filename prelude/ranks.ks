; Tensors of any rank, as nests of the operations of rank 1.
; See Note [Repetition] in ksc/front/patterns.py for `...`.

(forall (n T)
  (def index T ((i : Index n) (t : Tensor n T))
    (let (((i ... last) i) (t ($at i t)) ...) ($at last t))
    (expand 1) ($takes "((Tuple Integer...), (Tensor n T)), with an Integer for each of the n axes"))

  (def size (Index n) (t : Tensor n T)
    (let ((axis ...) ($dummy (Index n))) (tuple ($size ($position axis) t) ...))
    (expand 1) ($takes "a tensor"))

  (def build (Tensor n T) ((size : Index n) (f : Lam (Index n) T))
    ($build_within (tuple) ($loop_counts size) f)
    ($takes "(I, (Lam I T)), where I is a tuple of Integers"))

  (def sumbuild T ((size : Index n) (f : Lam (Index n) T))
    ($sum_within (tuple) (tuple) ($loop_counts size) f)
    ($takes "(I, (Lam I T)), where I is a tuple of Integers"))

  (def $sum_onto T ((zeros : T) (size : Index n) (f : Lam (Index n) T))
    ($sum_within (tuple zeros) (tuple) ($loop_counts size) f)))

; An inner extent must be checked even if no round of the outer loop reaches it.
(forall (n)
  (def $loop_counts (Tuple Integer ...n) (size : Index n)
    (let ((outer inner ...) size) (tuple outer ($extent inner) ...))
    (expand 1)))

; The loops that remain inside those whose indices are `outer`. `start` holds a sum's initial
; value, if it has one.
(forall (Start Outer I T)
  (def $build_within (Vec T) ((outer : Outer) (counts : Tuple Integer) (f : Lam I T))
    (let (((o ...) outer) ((count) counts)) ($loop (i count) ((stack)) (f o ... i))))
  (def $sum_within T ((start : Start) (outer : Outer) (counts : Tuple Integer) (f : Lam I T))
    (let (((s ...) start) ((o ...) outer) ((count) counts))
      ($loop (i count) ((sum s ...)) (f o ... i)))))
(forall (n Start Outer I T)
  (def $build_within (Tensor n T) ((outer : Outer) (counts : Tuple Integer ...n) (f : Lam I T))
    (let (((o ...) outer) ((count inner ...) counts))
      ($loop (i count) ((stack inner ...)) ($build_within (tuple o ... i) (tuple inner ...) f))))
  (def $sum_within T ((start : Start) (outer : Outer) (counts : Tuple Integer ...n) (f : Lam I T))
    (let (((s ...) start) ((o ...) outer) ((count inner ...) counts))
      ($loop (i count) ((sum s ...)) ($sum_within start (tuple o ... i) (tuple inner ...) f)))))

(def $inside Bool ((i : Integer) (n : Integer)) (and (gte i 0) (lt i n)) (expand 1))
(forall (n)
  (def $inside Bool ((i : Index n) (size : Index n))
    (let (((i j ...) i) ((m n ...) size)
          (inside ($inside i m))
          (inside (and inside ($inside j n))) ...)
      inside)
    (expand 1)))

; Zeros shaped like a tensor, but for one element.
(forall (n T)
  (def $place (Vec T) ((like : Vec T) (i : Integer) (x : T)) ($onehot like i x) (expand 1))
  (def $place (Tensor n T) ((like : Tensor n T) (i : Index n) (x : T))
    (let ((i rest ...) i) ($onehot like i ($place ($at i like) ($pack rest ...) x)))
    (expand 1)))

; A tensor of zeros that are shaped like x, in constant time unless x is ragged.
(forall (n T (is T (Scalars T)))
  (def $zero_tensor (Tensor n T) ((size : Index n) (x : T))
    (let ((extent ...) size) ($zeros ($dummy T) extent ...))
    (expand 1) (leafwise 1)))
(forall (n m T (is T (Scalars T)))
  (def $zero_tensor (Tensor n (Tensor m T)) ((extents : Index n) (x : Tensor m T))
    (let (((outer ...) extents) ((inner ...) (size x)))
      ($as (Tensor n (Tensor m T)) ($zeros ($dummy T) outer ... inner ...)))
    (expand 1) (leafwise 1)))
(forall (n T)
  (def $zero_tensor (Tensor n T) ((size : Index n) (x : T)) (constVec size ($zero_like x))
    (expand 1) (leafwise 1)))

(forall (m n ... T ... (exists (Packed T ...)))
  (def buildFromSparseTupled (Tuple (Tensor n T) ...)
    ((shapes : Tuple (Tensor n (LongShape T)) ...)
     (count : Index m)
     (f : Lam (Index m) (Tuple (Tuple (Index n) T) ...)))
    (let (((s ...) shapes)
          ((zeros ...) (tuple ($zero ($dummy (Scalars T)) s) ...)))
      ($sum_onto (tuple zeros ...) count (lam (j : Index m)
        (let ((entry ...) (f j)) (tuple ($place zeros (get$1$2 entry) (get$2$2 entry)) ...)))))
    ($takes "(long shapes, J, (Lam J (Tuple (Tuple I T)...)))")))
