; Building, reading and folding tensors, and arithmetic on whole structures.
; The higher ranks of `index`, `size`, `build` and `sumbuild` are in ranks.ks.

(forall (T)
  (def index T ((i : Integer) (v : Vec T)) ($at i v) (expand 1))
  (def size Integer (v : Vec T) ($size 0 v) (expand 1))
  (def build (Vec T) ((n : Integer) (f : Lam Integer T)) ($loop (i n) ((stack)) (f i)))
  (def sumbuild T ((n : Integer) (f : Lam Integer T)) ($loop (i n) ((sum)) (f i)))

  (def diag (Vec (Vec T)) ((rows : Integer) (columns : Integer) (f : Lam Integer T))
    (build rows (lam (i : Integer) (deltaVec columns i (f i)))))

  (def slice (Vec T) ((v : Vec T) (start : Integer) (count : Integer))
    (let (_ ($require_slice start count (size v)))
      (build count (lam (i : Integer) (index (add start i) v)))))

  (def concat (Vec T) ((u : Vec T) (v : Vec T))
    (build (add (size u) (size v)) (lam (i : Integer)
      (if (lt i (size u)) (index i u) (index (sub i (size u)) v))))))

(def $require_slice (Tuple) ((start : Integer) (count : Integer) (size : Integer))
  (let (_ ($require (and (gte start 0) (lte start size))
                    "slice from index {} is out of range for size {}" start size))
    ($require (lte count (sub size start))
              "slice of size {} is out of range: {} elements remain" count (sub size start)))
  (expand 1))

(forall (A)
  (def fold A ((f : Lam (Tuple A Integer) A) (start : A) (n : Integer))
    ($loop (i n) ((carry state start)) (f state i))
    ($later 1)))

(forall (A E)
  (def fold A ((f : Lam (Tuple A E) A) (start : A) (v : Vec E))
    ($loop (i (size v)) ((carry state start)) (f state (index i v)))))

(forall (A E B)
  (def scan (Tuple A (Vec B)) ((f : Lam (Tuple A E) (Tuple A B)) (start : A) (v : Vec E))
    ($loop (i (size v)) ((carry state start) (stack)) (f state (index i v)))))

(forall (n T (holds T Float Integer $Bog (Tuple)))
  (def sum T (t : Tensor n T) (sumbuild (size t) (lam (i : Index n) (index i t))) (expand 1)))

(forall (n S T)
  (def map (Tensor n T) ((f : Lam S T) (t : Tensor n S))
    (build (size t) (lam (i : Index n) (f (index i t))))))

(forall (n S U T)
  (def map2 (Tensor n T) ((f : Lam (Tuple S U) T) (a : Tensor n S) (b : Tensor n U))
    (build ($same (size a) (size b)) (lam (i : Index n) (f (index i a) (index i b))))))

; A size that two tensors must share.
(forall (I)
  (def $same I ((m : I) (n : I))
    (let (_ ($require (eq m n) "sizes {} and {} differ" m n)) m)
    (expand 1) (leafwise 1)))

; Tensors that are mostly zero

(forall (I T (is I (Index (Rank I))))
  (def constVec (Tensor (Rank I) T) ((n : I) (x : T)) (build n (lam (i : I) x)) (expand 1))

  (def deltaVec (Tensor (Rank I) T) ((n : I) (i : I) (x : T))
    (let (zeros ($zero_tensor n x)) (if ($inside i n) ($place zeros i x) zeros)))

  (def delta T ((i : I) (j : I) (x : T)) (if (eq i j) x ($zero_like x))))

(forall (n J T (is J (Index (Rank J))))
  (def buildFromSparse (Tensor n T)
    ((shape : Tensor n (LongShape T)) (count : J) (f : Lam J (Tuple (Index n) T)))
    (let (zeros ($zero ($dummy (Scalars T)) shape))
      ($sum_onto zeros count (lam (j : J) (let ((i x) (f j)) ($place zeros i x)))))))

; Arithmetic on structures. Whatever is not a Float passes through.

; A sum may be dropped from a derivative, which must fail all the same if the sizes differ.
(forall (n T (is T (Tangent T)))
  (def ts_add (Tensor n T) ((x : Tensor n T) (dx : Tensor n T))
    (let (_ ($same (size x) (size dx))) ($plus x dx))
    (expand 1) (leafwise 1)))
(forall (T (is T Float $Bog (Tuple)))
  (def ts_add T ((x : T) (dx : T)) ($plus x dx) (expand 1)))
(forall (n T)
  (def ts_add (Tensor n T) ((x : Tensor n T) (dx : Tensor n (Tangent T)))
    (map2 (lam (p : Tuple T (Tangent T)) (ts_add p)) x dx)
    (leafwise 1)))
(forall (T)
  (def ts_add T ((x : T) (dx : Tangent T)) x (expand 1) (leafwise 1)))

(def ts_scale Float ((a : Float) (x : Float)) (mul a x) (expand 1))
(forall (n T (holds T Float))
  (def ts_scale (Tensor n T) ((a : Float) (x : Tensor n T)) (map (lam (e : T) (ts_scale a e)) x)))
(forall (T (holds T Float Integer Bool String (Tuple)))
  (def ts_scale T ((a : Float) (x : T)) x (expand 1) (leafwise 1)))

(forall (T (is T Float Integer))
  (def ts_neg T (x : T) (neg x) (expand 1)))
(forall (n T (holds T Float Integer))
  (def ts_neg (Tensor n T) (x : Tensor n T) (map (lam (e : T) (ts_neg e)) x)))
(forall (T (holds T Float Integer Bool String (Tuple)))
  (def ts_neg T (x : T) x (expand 1) (leafwise 1)))

(def ts_dot Float ((a : Float) (b : Float)) (mul a b) (expand 1))
(forall (T (is T Integer Bool String))
  (def ts_dot Float ((a : T) (b : T)) 0.0 (expand 1)))
(forall (n T (holds T Float Integer Bool String (Tuple)))
  (def ts_dot Float ((a : Tensor n T) (b : Tensor n T))
    (sumbuild ($same (size a) (size b)) (lam (i : Index n) (ts_dot (index i a) (index i b))))))

; Deep comparison

(forall (n T (holds T Float Integer Bool String (Tuple)))
  (def eq Bool ((a : Tensor n T) (b : Tensor n T))
    (if (eq (size a) (size b))
        ($loop (i ($size 0 a)) ((carry equal true)) (and equal (eq ($at i a) ($at i b))))
        false)))
(forall (T (holds T Float Integer Bool String (Tuple)))
  (def ne Bool ((a : T) (b : T)) (not (eq a b))))

; How far a reverse derivative r is from a finite difference of f, relative to their size.
(forall (S T)
  (def $check Float
    ((f : Lam S T) (r : Lam (Tuple S (Tangent T)) (Tangent S))
     (x : S) (dx : Tangent S) (dt : Tangent T))
    (let ((difference (ts_dot (ts_add (f (ts_add x dx)) (ts_neg (f x))) dt))
          (derivative (ts_dot (r x dt) dx)))
      (div (abs (sub difference derivative)) (add (abs difference) (abs derivative))))))
