; Sparse matrices, in compressed rows: the values, their columns, where each row starts, and the
; number of columns. Entries that share a place add up.

(def csr (Tuple (Vec Float) (Vec Integer) (Vec Integer) Integer)
  ((extents : Tuple Integer Integer) (rows : Vec Integer) (columns : Vec Integer) (values : Vec Float))
  (let (((m n) extents)
        (places ($places_of_entries m n rows columns))
        (count ($same (size places) (size values)))
        (like (constVec (add (max -1 ($greatest places)) 1) (tuple))))
    (tuple (buildFromSparse like count (lam (k : Integer) (tuple (index k places) (index k values))))
           ($put_at places columns (size like))
           ($bucket_starts m ($put_at places rows (size like)))
           n)))

(forall (S (is S (Tuple (Vec Float) (Vec Integer) (Vec Integer) Integer)))
  (def csr_transpose S (a : S)
    (let (((values indices starts columns) a) (rows ($height a)))
      (csr (tuple columns rows) indices ($row_of_each starts) values)))

  (def csr_mul (Vec Float) ((a : S) (v : Vec Float))
    (let (((values indices starts columns) a) (_ ($same columns (size v))))
      (build ($height a) (lam (i : Integer)
        ($row_sum 0.0 starts i (lam (k : Integer) (mul (index k values) (index (index k indices) v))))))))

  (def csr_mul (Tensor 2 Float) ((a : S) (b : Tensor 2 Float))
    (let (((values indices starts columns) a) (_ ($same columns ($size 0 b))) (m ($size 1 b)))
      ($loop (i ($height a)) ((stack m))
        ($row_sum ($zeros 0.0 m) starts i (lam (k : Integer)
          (mul (index k values) ($at (index k indices) b)))))))

  (def csr_solve (Vec Float) ((a : S) (b : Vec Float))
    (let ((values indices starts columns) a) ($csr_solve values indices starts columns b)))

  (def csr_solve (Tensor 2 Float) ((a : S) (b : Tensor 2 Float))
    (let ((values indices starts columns) a) ($csr_solve values indices starts columns b)))

  (def $height Integer (a : S)
    (let (((values indices starts _) a)
          (_ ($same (size values) (size indices)))
          (_ ($same (size values) (index (sub (size starts) 1) starts))))
      (sub (size starts) 1))
    (expand 1)))

(forall (T)
  (def $row_sum T ((zero : T) (starts : Vec Integer) (i : Integer) (term : Lam Integer T))
    (let (first (index i starts))
      ($loop (k (sub (index (add i 1) starts) first)) ((sum zero)) (term (add first k))))))

; Patterns

; Where each bucket would start if these keys were sorted, and where the last would end.
(def $bucket_starts (Vec Integer) ((buckets : Integer) (keys : Vec Integer))
  (cumsum (buildFromSparse (constVec (add ($extent buckets) 1) (tuple)) (size keys) (lam (k : Integer)
    (tuple (add ($bound (index k keys) buckets) 1) 1)))))

; Some positions, put stably in order of the keys there.
(def $by_buckets (Vec Integer) ((buckets : Integer) (keys : Vec Integer) (positions : Vec Integer))
  (get$2$2 ($loop (k (size positions))
             ((carry next ($bucket_starts buckets keys)) (carry sorted ($zeros 0 (size positions))))
             (let ((position (index k positions)) (key (index position keys)) (place (index key next)))
               (tuple (update key (add place 1) next) (update place position sorted))))))

; For each entry, how many places of the matrix are taken before its own.
(def $places_of_entries (Vec Integer)
  ((m : Integer) (n : Integer) (rows : Vec Integer) (columns : Vec Integer))
  (let ((count ($same (size rows) (size columns)))
        (order ($by_buckets m rows ($by_buckets n columns (range count)))))
    (get$2$2 ($loop (k count) ((carry place 0) (carry places ($zeros 0 count)))
               (let ((here (index k order))
                     (before (index (max 0 (sub k 1)) order))
                     (is_repeat (and (eq (index here rows) (index before rows))
                                     (eq (index here columns) (index before columns))))
                     (place (add place ($select is_repeat 0 1))))
                 (tuple place (update here place places)))))))

(def $put_at (Vec Integer) ((places : Vec Integer) (items : Vec Integer) (count : Integer))
  ($loop (k (size places)) ((carry found ($zeros 0 count)))
    (update (index k places) (index k items) found)))

(def $row_of_each (Vec Integer) (starts : Vec Integer)
  (let ((rows (sub (size starts) 1))
        (_ ($require (eq (index 0 starts) 0) "the first row starts at {}, not 0" (index 0 starts) 0)))
    ($loop (i rows) ((carry found ($zeros 0 (index rows starts))))
      (let (first (index i starts))
        ($loop (k (sub (index (add i 1) starts) first)) ((carry found found))
          (update (add first k) i found))))))

; Solving

(forall (V I (is V (Vec Float)) (is I (Vec Integer)))
  (def $csr_solve V ((values : V) (indices : I) (starts : I) (n : Integer) (b : V))
    (let ((factors ($checked_factors values indices starts n (size b)))
          (x ($sparse_solution values indices starts factors b false)))
      (build n (lam (i : Integer) (index i x)))))

  (def $csr_solve (Tensor 2 Float) ((values : V) (indices : I) (starts : I) (n : Integer) (b : Tensor 2 Float))
    (let ((factors ($checked_factors values indices starts n ($size 0 b)))
          (columns ($transposed b))
          (x (build ($size 1 b) (lam (j : Integer)
               ($sparse_solution values indices starts factors ($at j columns) false)))))
      (build (tuple n (size x)) (lam ((i : Integer) (j : Integer)) ($entry x j i)))))

  (def $checked_factors I ((values : V) (indices : I) (starts : I) (n : Integer) (given : Integer))
    (let ((rows ($height (tuple values indices starts n)))
          (_ ($require (eq rows n) "a matrix of size {} by {} is not square" rows n))
          (_ ($same n given)))
      ($sparse_factors (stop_gradient values) indices starts))
    (expand 1))

  ; Only `$sparse_solution` can read them, and its rules are in terms of the matrix.
  (edef $sparse_factors I (Tuple V I I)
    (cpp "ks::sparse::factors({ctx}, {0}, {1}, {2}, {site})") ($runtime "numerics/sparse.h")
    (python "ksc.backends.interpreter.numerics.sparse:factors") (cost 1000) (partial 1))

  ; A⁻¹ b or A⁻ᵀ b
  (edef $sparse_solution V (Tuple V I I I V Bool)
    (cpp "ks::sparse::solution({ctx}, {3}, {4}, {5}, {site})") ($runtime "numerics/sparse.h")
    ($definitions "product_definitions.h")
    (python "ksc.backends.interpreter.numerics.sparse:solution") (cost 1000) (partial 1))

  ; dx  =  A⁻¹ (db − dA x)
  (def [fwd $sparse_solution] V ((p : Tuple V I I I V Bool) (dp : Tangent (Tuple V I I I V Bool)))
    (let (((values indices starts factors b transposed) p)
          ((rows columns) ($entries indices starts transposed))
          (x ($sparse_solution p))
          (moved (buildFromSparse (constVec (size b) (tuple)) (size values) (lam (k : Integer)
                   (tuple (index k rows) ($both (index k (get$1$6 dp)) (index (index k columns) x)))))))
      ($sparse_solution values indices starts factors (sub (get$5$6 dp) moved) transposed)))

  ; db  =  A⁻ᵀ dx,  and dA is −db xᵀ where A has entries
  (def [rev $sparse_solution] (Tangent (Tuple V I I I V Bool)) ((p : Tuple V I I I V Bool) (dx : V))
    (let (((values indices starts factors b transposed) p)
          ((rows columns) ($entries indices starts transposed))
          (x ($sparse_solution p))
          (db ($sparse_solution values indices starts factors dx (not transposed))))
      (tuple (build (size values) (lam (k : Integer)
               (neg ($both (index (index k rows) db) (index (index k columns) x)))))
             ($zero_tangent indices) ($zero_tangent starts) ($zero_tangent factors)
             (build (size b) (lam (i : Integer) (index i db)))
             (tuple)))))

; The row and the column of each entry.
(def $entries (Tuple (Vec Integer) (Vec Integer))
  ((indices : Vec Integer) (starts : Vec Integer) (transposed : Bool))
  (let (rows ($row_of_each starts)) (if transposed (tuple indices rows) (tuple rows indices)))
  (expand 1))
