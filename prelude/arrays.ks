; Counting, selecting and rearranging.
; See Note [Repetition] in ksc/front/patterns.py for `...`.

(def range (Vec Integer) (stop : Integer) (build (max stop 0) (lam (i : Integer) i)) (expand 1))
(def range (Vec Integer) ((start : Integer) (stop : Integer)) (range start stop 1) (expand 1))
(def range (Vec Integer) ((start : Integer) (stop : Integer) (step : Integer))
  (let ((_ ($require (ne step 0) "range with a step of 0" 0 0))
        (is_empty ($select (gt step 0) (gte start stop) (lte start stop)))
        (distance ($select (gt step 0) (sub stop start) (sub start stop)))
        (_ ($require (or is_empty (gt distance 0)) "range from {} to {} is too wide" start stop))
        (count ($select is_empty 0 (add 1 (abs (div (sub distance 1) step))))))
    (build count (lam (i : Integer) (add start (mul i step)))))
  (expand 1))

; An element's place in the result is the number kept before it. Each adds its index to that place,
; or 0 if it is dropped, so there is no branch to mispredict. Only the last step moves any Float.
(forall (T)
  (def filter (Vec T) ((keep : Lam T Bool) (v : Vec T))
    (let (((count entries)
           ($loop (i (size v)) ((carry kept 0) (stack))
             (let (is_kept (keep (index i v)))
               (tuple (add kept ($select is_kept 1 0)) (tuple kept ($select is_kept i 0))))))
          (sources (buildFromSparse (constVec (add count 1) (tuple)) (size v)
                     (lam (i : Integer) (index i entries)))))
      (build count (lam (k : Integer) (index (index k sources) v))))))

(forall (m n T)
  (def reshape (Tensor m T) ((extents : Index m) (t : Tensor n T))
    (let (((extent ...) extents)
          (_ ($require (gte extent 0) "reshape to the negative size {}" extent 0)) ...
          (have ($count (size t)))
          (want ($count extents))
          (_ ($require (eq have want) "reshape of {} elements to {}" have want)))
      (build extents (lam (i : Index m) ($element ($offset i extents) t))))
    (expand 1) ($takes "(I, (Tensor n T)), where I is an Integer or a tuple of them")))

; Row-major order: how many elements there are, how many come before an index, and the k-th.
(forall (n)
  (def $count Integer (extents : Index n)
    (let (((extent ...) extents) (count 1) (count (mul count extent)) ...) count)
    (expand 1))
  (def $offset Integer ((i : Index n) (extents : Index n))
    (let (((k i ...) i) ((_ extent ...) extents) (k (add (mul k extent) i)) ...) k)
    (expand 1)))
(forall (n T)
  (def $element T ((k : Integer) (v : Vec T)) (index k v) (expand 1))
  (def $element T ((k : Integer) (t : Tensor n T))
    (let (((_ inner ...) (size t)) (stride ($count inner ...)) (row (div k stride)))
      ($element (sub k (mul row stride)) ($at row t)))
    (expand 1)))

; The row and the column of the k-th element, where each row is one longer than the one before.
; The square root is near enough in any dtype to need only one correction.
(def $in_triangle (Tuple Integer Integer) (k : Integer)
  (let ((near (to_integer (add (sqrt (to_float (mul 2 k))) 0.25)))
        (row ($select (gt ($triangular_number near) k) (sub near 1) near)))
    (tuple row (sub k ($triangular_number row)))))
(def $triangular_number Integer (n : Integer) (div (mul n (add n 1)) 2) (expand 1))
