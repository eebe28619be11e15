; Roots, and the linear solver that their derivatives call. See Note [Roots] in ksc/ad/implicit.py.

(def implicit Float ((residual : Lam Float Float) (solution : Float)) ($implicit residual solution))
(forall (T (holds T Float))
  (def implicit T ((residual : Lam T T) (solution : T))
    (let ((like (stop_gradient solution))
          (root ($implicit
                  (lam (v : Vec Float)
                    (let ((r ($numbers (residual ($filled like v 0))))
                          (_ ($require (eq (size r) (size v))
                               "sizes {} and {} differ: a residual needs a number for each unknown"
                               (size r) (size v))))
                      r))
                  ($numbers like))))
      ($filled like root 0))))

(forall (T (is T Float (Vec Float)))
  (edef $implicit T (Tuple (Lam T T) T) ($prim "$implicit"))

  ; It stands for a linear map J, whose code the compiler puts in its place.
  (edef $operator T T))

; J⁻¹ b. A small J is tabulated and factorised. Two products show whether a large one is diagonal,
; which gives the first guess, or symmetric, which makes a window of 2 as good as any.

(def $inverse_operator Float (b : Float) ($over b ($operator 1.0)))
(def $inverse_operator (Vec Float) (b : Vec Float)
  (let ((n (size b)) (scale ($greatest (abs b))) (is_small (lte n 64)))
    (if (lte scale 0.0)
        b
        (let (images (build ($select is_small n 2) (lam (k : Integer)
                       ($operator (build n (lam (i : Integer)
                         (if is_small (delta i k 1.0) ($probe k i))))))))
          (if is_small
              (solve (transpose images) b)
              (let (((ju jv) (tuple (index 0 images) (index 1 images)))
                    (u (build n (lam (i : Integer) ($probe 0 i))))
                    (v (build n (lam (i : Integer) ($probe 1 i))))
                    (epsilon ($rounding (Vec_init 1.0)))
                    (gain (div (norm ju) (norm u)))
                    (slack (mul (sqrt epsilon) gain))
                    (is_diagonal (lte ($greatest (abs (sub (div ju u) (div jv v)))) slack))
                    (is_symmetric (lte (abs (sub (dot v ju) (dot u jv))) slack))
                    (unit (div b scale))
                    (guess (build n (lam (i : Integer)
                             (let (slope (div (index i ju) (index i u)))
                               ($select (and is_diagonal (ne slope 0.0)) (div (index i unit) slope) 0.0))))))
                (mul scale ($refined unit guess ($select is_symmetric 2 0) gain epsilon))))))))

; Between 1 and 2 in size, and of either sign.
(def $probe Float ((k : Integer) (i : Integer))
  (let (x (sub (mul 2.0 ($ranhashdoub (add (mul 2 i) k))) 1.0))
    (add x ($select (lt x 0.0) -1.0 1.0)))
  (expand 1))

; Improves x until its residual is down to rounding, and widens the window whenever that goes
; slowly. A window of 0 stands for BiCGSTAB, which is usually quicker than any, but may break down.
; `gain` is about the norm of J. The widest window takes at most 2²⁶ numbers.
(def $refined (Vec Float)
  ((b : Vec Float) (x : Vec Float) (window : Integer) (gain : Float) (epsilon : Float))
  (let ((widest (min (size b) (max 16 (min 1024 (div 33554432 (size b))))))
        (length (norm b))
        ((_ x _ _ failed)
         ($loop (round) ((more) (carry x x) (carry window window) (carry before +inf.0) (carry failed false))
           (let ((r (sub b ($operator x)))
                 (now (norm r))
                 (error (div now (add length (mul gain (norm x)))))
                 (is_stuck (gt now (mul 0.5 before)))
                 (is_close (and (lte error (pow epsilon ($select is_stuck 0.6 0.85)))
                                (lte now (mul 0.01 length))))
                 (is_nan (ne error error))
                 (fails (and (not is_close) (and is_stuck (eq window widest))))
                 (wider ($select (gt now (mul 0.001 before)) (min widest (max 8 (mul 4 window))) window))
                 ((least per_unit) (tuple (mul epsilon length) (mul epsilon gain))))
             (if (or is_close (or is_nan fails))
                 (tuple false (add x ($select is_nan error 0.0)) window now fails)
                 (tuple true
                        (if (eq wider 0) ($bicgstab x r least per_unit) ($gmres x r wider least per_unit))
                        wider now false)))))
        (_ ($require (not failed)
             "the derivative of this root did not converge: its residual's Jacobian is singular, or nearly"
             0 0)))
    x)
  (expand 1))

; Both methods improve an x whose residual is r. They stop once its norm is below `least` +
; `per_unit` |x|, or has long ceased to fall.

; Van der Vorst's BiCGSTAB. If it makes x worse, x stays as it was.
(def $bicgstab (Vec Float) ((start : Vec Float) (r : Vec Float) (least : Float) (per_unit : Float))
  (let ((first (norm r))
        (shadow (build (size r) (lam (i : Integer) ($probe 0 i))))
        (patience (add 50 (to_integer (mul 4.0 (sqrt (to_float (size r)))))))
        ((_ x r _ _ _ _)
         ($loop (m) ((more) (carry x start) (carry r r) (carry p r) (carry rho (dot shadow r))
                     (carry best first) (carry idle 0))
           (let ((v ($operator p))
                 (alpha (div rho (dot shadow v)))
                 (s (sub r (mul alpha v)))
                 (t ($operator s))
                 (omega ($over (dot t s) (dot t t)))
                 (x (add x (add (mul alpha p) (mul omega s))))
                 (r (sub s (mul omega t)))
                 (next (dot shadow r))
                 (left (norm r))
                 (has_fallen (lt left (mul 0.9 best)))
                 (idle ($select has_fallen 0 (add idle 1))))
             (tuple (and (gt left (add least (mul per_unit (norm x)))) (lt idle patience))
                    x r (add r (mul (div (mul next alpha) (mul rho omega)) (sub p (mul omega v)))) next
                    ($select has_fallen left best) idle)))))
    (if (lt (norm r) first) x start))
  (expand 1))

; GMRES, in which each vector of the basis is made orthogonal only to a window of those before it,
; and x moves at each step (Saad and Wu's DQGMRES). For a symmetric J that is MINRES. Step m has a
; column of a Hessenberg matrix, which rotations make triangular; `left` is the residual's norm.
(def $gmres (Vec Float)
  ((x : Vec Float) (r : Vec Float) (window : Integer) (least : Float) (per_unit : Float))
  (let ((n (size r))
        (first (norm r))
        ((_ x _ _ _ _ _ _)
         ($loop (m) ((more) (carry x x) (carry v (div r first)) (carry left first) (carry idle 0)
                     (carry basis ($zeros 0.0 window n)) (carry moves ($zeros 0.0 window n))
                     (carry rotations (constVec window (tuple 1.0 0.0))))
           (let ((here (mod m window))
                 (basis (update here v basis))
                 (count (min window (add m 1)))
                 (oldest (sub (add m 1) count))
                 ((w column) ($loop (j count) ((carry w ($operator v)) (stack))
                               (let ((u ($at (mod (add oldest j) window) basis)) (h (dot w u)))
                                 (tuple (sub w (mul h u)) h))))
                 (below (norm w))
                 ; The rotation before the oldest reaches into the column too.
                 ((last above) ($loop (j count) ((carry upper 0.0) (stack))
                                 (let (((c s) (index (mod (add (add oldest j) (sub window 1)) window) rotations))
                                       (lower (index j column)))
                                   (tuple (sub (mul c lower) (mul s upper))
                                          (add (mul c upper) (mul s lower))))))
                 (pivot (hypot last below))
                 ((c s) (tuple ($over last pivot) ($over below pivot)))
                 (known ($sum_onto (constVec n 0.0) count (lam (j : Integer)
                          (mul (index j above) ($at (mod (add (add oldest j) (sub window 1)) window) moves)))))
                 (move (mul ($select (eq pivot 0.0) 0.0 (div 1.0 pivot)) (sub v known)))
                 (x (add x (mul (mul c left) move)))
                 (left (neg (mul s left)))
                 (idle ($select (lt (mul (mul c c) n) 0.01) (add idle 1) 0))
                 (is_short (gt (abs left) (add least (mul per_unit (norm x))))))
             (tuple (and is_short (and (lte idle (max window 16)) (lt m (mul 2 n))))
                    x (div w below) left idle
                    basis (update here move moves) (update here (tuple c s) rotations))))))
    x)
  (expand 1))
