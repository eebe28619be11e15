; Vectors and matrices of numbers.

; The instances of elementwise.ks that an edef may repeat, as Knossos's programs do.

(def sub (Vec Float) ((u : Vec Float) (v : Vec Float))
  (map2 (lam (p : Tuple Float Float) (sub p)) u v))
(def sub (Vec Float) ((v : Vec Float) (x : Float)) (map (lam (e : Float) (sub e x)) v))
(def mul (Vec Float) ((x : Float) (v : Vec Float)) (map (lam (e : Float) (mul x e)) v))
(def mymul (Vec Float) ((x : Float) (v : Vec Float)) (mul x v))
(def exp (Vec Float) (v : Vec Float) (map (lam (e : Float) (exp e)) v))

; Extremes

(def $greatest Float (v : Vec Float)
  ($loop (i (size v)) ((carry m -inf.0)) (max m (index i v)))
  (expand 1))
(def $least Float (v : Vec Float)
  ($loop (i (size v)) ((carry m +inf.0)) (min m (index i v)))
  (expand 1))
(def $greatest Integer (v : Vec Integer)
  ($loop (i (size v)) ((carry m -0x8000000000000000)) (max m (index i v)))
  (expand 1))
(def $least Integer (v : Vec Integer)
  ($loop (i (size v)) ((carry m 0x7FFFFFFFFFFFFFFF)) (min m (index i v)))
  (expand 1))

(forall (T (is T Float Integer))
  (def max T (v : Vec T)
    (let (_ ($require (gt (size v) 0) "max of an empty vector" 0 0)) ($greatest v)))
  (def min T (v : Vec T)
    (let (_ ($require (gt (size v) 0) "min of an empty vector" 0 0)) ($least v)))
  (def imax Integer (v : Vec T)
    (let (_ ($require (gt (size v) 0) "imax of an empty vector" 0 0)) ($first v ($greatest v))))
  (def imin Integer (v : Vec T)
    (let (_ ($require (gt (size v) 0) "imin of an empty vector" 0 0)) ($first v ($least v))))

  ; Whether x is the extreme m, which is NaN if any element is.
  (def $picked Bool ((x : T) (m : T)) (or (eq x m) (ne x x)) (expand 1))

  (def $first Integer ((v : Vec T) (m : T))
    ($loop (i (size v)) ((carry first (size v)))
      (min first ($select ($picked (index i v) m) i (size v))))
    (expand 1)))

; Tied extremes share the gradient equally, which a chain of scalar `max` would not do.
(def [fwd max] Float ((v : Vec Float) (dv : Vec Float)) ($mean_at_ties v (max v) dv))
(def [fwd min] Float ((v : Vec Float) (dv : Vec Float)) ($mean_at_ties v (min v) dv))
(def [rev max] (Vec Float) ((v : Vec Float) (d : Float)) ($share_among_ties v (max v) d))
(def [rev min] (Vec Float) ((v : Vec Float) (d : Float)) ($share_among_ties v (min v) d))

(def $ties Float ((v : Vec Float) (m : Float))
  (sumbuild (size v) (lam (i : Integer) ($select ($picked (index i v) m) 1.0 0.0)))
  (expand 1))
(def $mean_at_ties Float ((v : Vec Float) (m : Float) (dv : Vec Float))
  ($over (sumbuild (size v) (lam (i : Integer) ($select ($picked (index i v) m) (index i dv) 0.0)))
         ($ties v m))
  (expand 1))
(def $share_among_ties (Vec Float) ((v : Vec Float) (m : Float) (d : Float))
  (let (share ($over d ($ties v m))) (map (lam (x : Float) ($select ($picked x m) share 0.0)) v))
  (expand 1))

; Softmax. The shift cancels, so it has no derivative; it only keeps `exp` from overflowing.

(def $shift Float (v : Vec Float) (stop_gradient ($greatest v)) (expand 1))

; x - m, but 0 if they are the same infinity. So the greatest elements tie, even if infinite.
(edef $gap Float (Tuple Float Float)
  (simd "ks::gap({0}, {1})") (python "ksc.backends.interpreter.scalars:gap")
  (fwd [fwd [sub (Tuple Float Float)]]) (rev [rev [sub (Tuple Float Float)]]))

; The greatest element's term is 1, beside which the rest may be rounded away. So they are also
; summed alone, and what was lost is put back: log (total + lost) = log total + lost / total.
(def logsumexp Float (v : Vec Float)
  (let ((m ($shift v))
        ((total rest) (sumbuild (size v) (lam (i : Integer)
                        (let ((x (index i v)) (term (exp ($gap x m))))
                          (tuple term ($select (eq x m) 0.0 term))))))
        (excess (sub total 1.0))
        (correction ($select (lt (abs excess) 1.0) (div (sub rest excess) total) 0.0)))
    (add m (add (log total) (stop_gradient correction)))))

(def softmax (Vec Float) (v : Vec Float)
  (let ((m ($shift v)) (e (map (lam (x : Float) (exp ($gap x m))) v)) (total (sum e)))
    (map (lam (x : Float) (div x total)) e)))

; Running sums

(def cumsum (Vec Integer) (v : Vec Integer)
  (get$2$2 (scan (lam (p : Tuple Integer Integer) (let (total (add p)) (tuple total total))) 0 v)))

; Kahan's summation: what rounding added to one total is taken from the next term.
(def cumsum (Vec Float) (v : Vec Float)
  (get$3$3 ($loop (i (size v)) ((carry total 0.0) (carry excess 0.0) (stack))
             (let ((term (sub (index i v) excess))
                   (next (add total term))
                   (error (sub (sub next total) term)))
               (tuple next (if (lt (abs error) +inf.0) error 0.0) next)))))
(def [fwd cumsum] (Vec Float) ((v : Vec Float) (dv : Vec Float)) (cumsum dv))
(def [rev cumsum] (Vec Float) ((v : Vec Float) (d : Vec Float)) ($reversed (cumsum ($reversed d))))

(def $reversed (Vec Float) (v : Vec Float)
  (build (size v) (lam (i : Integer) (index (sub (sub (size v) 1) i) v)))
  (expand 1))

; Linear algebra. A matrix is a tensor of rank 2, or a vector of rows that are equally long.

(def dot Float ((u : Vec Float) (v : Vec Float))
  (sumbuild ($same (size u) (size v)) (lam (i : Integer) (mul (index i u) (index i v)))))

(forall (T)
  (def $columns Integer (a : Tensor 2 T) ($size 1 a) (expand 1))
  (def $columns Integer (a : Vec (Vec T))
    (let ((n (if (gt (size a) 0) (size (index 0 a)) 0))
          (_ ($loop (i (size a)) () (let (_ ($same n (size (index i a)))) (tuple)))))
      n))

  (def transpose (Tensor 2 T) (a : Tensor 2 T) ($transposed a))
  (def transpose (Vec (Vec T)) (a : Vec (Vec T)) ($as (Vec (Vec T)) ($transposed a))))

; The size that a product sums over. A vector of no rows fits any.
(def $inner_size Integer ((a : Tensor 2 Float) (b : Tensor 2 Float))
  ($same ($size 1 a) ($size 0 b))
  (expand 1))
(def $inner_size Integer ((a : Vec (Vec Float)) (b : Vec (Vec Float)))
  (let (_ ($loop (i (size a)) () (let (_ ($same (size (index i a)) (size b))) (tuple))))
    (size b))
  (expand 1))

(forall (M)
  (def $entry (Row (Row M)) ((a : M) (i : Integer) (j : Integer)) ($at j ($at i a)) (expand 1))
  (def $transposed (Tensor 2 (Row (Row M))) (a : M)
    (build (tuple ($columns a) ($size 0 a)) (lam (ij : Index 2)
      (let ((i j) ij) ($entry a j i))))
    (expand 1)))

(forall (M (is M (Tensor 2 Float) (Vec (Vec Float))))
  (def mul (Vec Float) ((a : M) (v : Vec Float))
    (build ($size 0 a) (lam (i : Integer) (dot ($at i a) v))))

  (def matmul M ((a : M) (b : M))
    (let (inner ($inner_size a b))
      ($as M (build (tuple ($size 0 a) ($columns b)) (lam (ij : Index 2)
        (let ((i j) ij)
          (sumbuild inner (lam (k : Integer) (mul ($entry a i k) ($entry b k j)))))))))))
