; Functions of tuples of any length. See Note [Repetition] in ksc/front/patterns.py for `...`.

(forall (i n T ... (exists (Member i (Tuple T ...n))))
  (def get$i$n (Member i (Tuple T ...n)) (t : Tuple T ...n) ($member i t)
    (expand 1) ($takes "a tuple of {n} that has a member {i}")))

; The arity rule as a function: one operand is itself, and several are their tuple.
(forall (T)
  (def $pack T (x : T) x (expand 1)))

(forall (n)
  (def unzip (Tuple) (t : Tensor n (Tuple)) (tuple) (expand 1) ($takes "a tensor of tuples")))
(forall (n T ...)
  (def unzip (Tuple (Tensor n T) ...) (t : Tensor n (Tuple T ...)) ($as (Tuple (Tensor n T) ...) t)
    (expand 1) ($takes "a tensor of tuples")))

(forall (T ... (holds (Tuple T ...) Float Integer Bool String (Tuple)))
  (def eq Bool ((a : Tuple T ...) (b : Tuple T ...))
    (let (((a ...) a) ((b ...) b) (equal true) (equal (and equal (eq a b))) ...) equal)
    ($takes "two tuples of one type")))

(forall (T ...)
  (def ts_dot Float ((a : Tuple T ...) (b : Tuple T ...))
    (let (((a ...) a) ((b ...) b) (total 0.0) (total ($plus total (ts_dot a b))) ...) total)
    ($takes "two tuples of one type")))

; Shapes

(forall (T (is (Shape T) (Tuple)))
  (def shape (Tuple) (x : T) (tuple) ($takes "any value")))
(forall (n T (is (Shape T) (Tuple)))
  (def shape (Index n) (x : Tensor n T) (size x) ($takes "any value")))
(forall (n T)
  (def shape (Tensor n (Shape T)) (x : Tensor n T) (map (lam (e : T) (shape e)) x)
    ($takes "any value")))
(forall (T ...)
  (def shape (Tuple (Shape T) ...) (x : Tuple T ...) (let ((x ...) x) (tuple (shape x) ...))
    ($takes "any value")))

; A value again, with every size taken from a shape.
(forall (T (is (Shape T) (Tuple)))
  (def $shaped T ((s : Tuple) (x : T)) x))
(forall (n T (is (Shape T) (Tuple)))
  (def $shaped (Tensor n T) ((s : Index n) (x : Tensor n T))
    (build s (lam (i : Index n) (index i x)))))
(forall (n T)
  (def $shaped (Tensor n T) ((s : Shape (Tensor n T)) (x : Tensor n T))
    (build (size s) (lam (i : Index n) ($shaped (index i s) (index i x))))))
(forall (T ...)
  (def $shaped (Tuple T ...) ((s : Shape (Tuple T ...)) (x : Tuple T ...))
    (let (((s ...) s) ((x ...) x)) (tuple ($shaped s x) ...))))

; Output

(forall (X (exists (Member 1 X)) (holds X Float Integer Bool String (Tuple)))
  (def print Integer (x : X)
    (let (((x ...) x) (_ ($write x)) ... (last ($position x)) ...) last)
    ($takes "one or more values")))

(def $write (Tuple) (x : Tuple) (tuple))
(forall (T ...)
  (def $write (Tuple) (x : Tuple T ...)
    (let (((x ... last) x) (_ (let (_ ($write x)) ($print ","))) ...) ($write last))))
