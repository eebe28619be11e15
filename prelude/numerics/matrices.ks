; What the other files of this folder share. See Note [Chapters] in ksc/front/scope.py, and
; Note [Libraries] in ksc/backends/cpp/unit.py.
;
; An edef here has one result. Either that is `$shaped_like` an operand, or it packs several, and is
; called through a def that takes it apart. Most have only a forward rule, and ksc transposes that.

(forall (M (is M (Tensor 2 Float) (Vec (Vec Float))))
  ; The side of a square matrix.
  (def $side Integer (a : M)
    (let ((n ($size 0 a))
          (m ($columns a))
          (_ ($require (eq n m) "a matrix of size {} by {} is not square" n m)))
      n)
    (expand 1))

  (def $square (Tensor 2 Float) (a : M) (let (_ ($side a)) ($matrix a)) (expand 1))

  (def norm Float (a : M) (sqrt (ts_dot a a))))

(def norm Float (v : Vec Float) (sqrt (dot v v)))

; Any matrix, or a vector, as a tensor of rank 2; and back again.
(def $matrix (Tensor 2 Float) (a : Tensor 2 Float) a (expand 1))
(def $matrix (Tensor 2 Float) (a : Vec (Vec Float))
  ($table (size a) ($columns a) (lam ((i : Integer) (j : Integer)) ($entry a i j)))
  (expand 1))
(def $matrix (Tensor 2 Float) (v : Vec Float)
  ($table (size v) 1 (lam ((i : Integer) (j : Integer)) (index i v)))
  (expand 1))
(def $unmatrix (Vec Float) ((like : Vec Float) (a : Tensor 2 Float))
  (build ($size 0 a) (lam (i : Integer) ($entry a i 0)))
  (expand 1))
(forall (M (is M (Tensor 2 Float) (Vec (Vec Float))))
  (def $unmatrix M ((like : M) (a : Tensor 2 Float)) ($as M a) (expand 1)))

(forall (I)
  (def $table (Tensor 2 Float) ((n : Integer) (m : Integer) (f : Lam I Float))
    (build (tuple n m) (lam (ij : I) (f ij)))))

(def $identity (Tensor 2 Float) (n : Integer)
  ($table n n (lam ((i : Integer) (j : Integer)) ($select (eq i j) 1.0 0.0)))
  (expand 1))

(forall (A (is A (Tensor 2 Float)))
  ; n rows, and m columns from the first.
  (def $block A ((a : A) (n : Integer) (first : Integer) (m : Integer))
    ($table n m (lam ((i : Integer) (j : Integer)) ($entry a i (add first j))))
    (expand 1))

  ; The entries up to a diagonal, or from one on. The main diagonal is 0, and those above it count up.
  (def $up_to A ((diagonal : Integer) (a : A))
    ($table ($size 0 a) ($size 1 a) (lam ((i : Integer) (j : Integer))
      ($select (lte (sub j i) diagonal) ($entry a i j) 0.0)))
    (expand 1))
  (def $from A ((diagonal : Integer) (a : A))
    ($table ($size 0 a) ($size 1 a) (lam ((i : Integer) (j : Integer))
      ($select (gte (sub j i) diagonal) ($entry a i j) 0.0)))
    (expand 1))

  ; The symmetric matrix that has this lower triangle.
  (def $mirrored A (a : A)
    ($table ($size 0 a) ($size 0 a) (lam ((i : Integer) (j : Integer))
      ($select (lte j i) ($entry a i j) ($entry a j i))))
    (expand 1))

  (def $diagonal_of (Vec Float) (a : A)
    (build (min ($size 0 a) ($size 1 a)) (lam (i : Integer) ($entry a i i)))
    (expand 1))

  ; Products for rules, in which zeros win.
  (def $ab A ((a : A) (b : A))
    ($contract ($size 0 a) ($size 1 b) a false true b true true) (expand 1))
  (def $atb A ((a : A) (b : A))
    ($contract ($size 1 a) ($size 1 b) a true true b true true) (expand 1))
  (def $abt A ((a : A) (b : A))
    ($contract ($size 0 a) ($size 0 b) a false true b false true) (expand 1))

  ; And one for values, in which they do not.
  (def $product A ((a : A) (b : A))
    ($contract ($size 0 a) ($size 1 b) a false false b true false) (expand 1)))

; The rounding error of the greatest of some numbers.
(edef $rounding_of Float (Vec Float)
  (cpp "ks::rounding_of({0})") ($runtime "numerics/arrays.h") (cost 20)
  (python "ksc.backends.interpreter.numerics.lapack:rounding_of"))
(def $rounding Float (v : Vec Float) ($rounding_of (stop_gradient v)) (expand 1))
