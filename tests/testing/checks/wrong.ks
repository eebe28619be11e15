; Each function that a comment introduces must fail, with the comment's words in the complaint.

; slightly: differs from finite differences
(def slightly Float (x : Float) (add 1000.0 (sin x)))
(def [rev slightly] Float ((x : Float) (d : Float)) (mul d (mul 1.0001 (cos x))))

; tiny: differs from finite differences
(def tiny Float (x : Float) (mul 1e-20 (sin x)))
(def [rev tiny] Float ((x : Float) (d : Float)) (mul d (mul 2e-20 (cos x))))

; forward_only: [fwd [forward_only Float]] differs
(def forward_only Float (x : Float) (cos x))
(def [fwd forward_only] Float ((x : Float) (d : Float)) (mul d (sin x)))

; both_alike: differs from finite differences
(def both_alike Float (x : Float) (cos x))
(def [fwd both_alike] Float ((x : Float) (d : Float)) (mul d (sin x)))
(def [rev both_alike] Float ((x : Float) (d : Float)) (mul d (sin x)))

; far_away: differs from finite differences
(def far_away Float (x : Float) (if (gt x 750.0) x (sin x)))
(def [rev far_away] Float ((x : Float) (d : Float)) (if (gt x 750.0) 0.0 (mul d (cos x))))

; in_a_band: differs from finite differences
(def in_a_band Float (x : Float) (mul x x))
(def [rev in_a_band] Float ((x : Float) (d : Float))
  (if (and (gt x 7.0) (lt x 7.1)) 0.0 (mul 2.0 (mul d x))))

; clipped: differs from finite differences
(def clipped Float (x : Float) (mul x x))
(def [rev clipped] Float ((x : Float) (d : Float)) (mul d (min 50.0 (mul 2.0 x))))

; positive_cotangent: differs from finite differences
(def positive_cotangent Float (x : Float) (exp x))
(def [rev positive_cotangent] Float ((x : Float) (d : Float)) (mul (abs d) (exp x)))

; small_cotangent: differs from finite differences
(def small_cotangent Float (x : Float) (sin x))
(def [rev small_cotangent] Float ((x : Float) (d : Float)) (mul (max -5.0 (min d 5.0)) (cos x)))

; outweighed: differs from finite differences
(def outweighed Float ((x : Float) (y : Float)) (add (mul 1e4 x) (mul 1e-3 (sin y))))
(def [rev outweighed] (Tuple Float Float) ((p : Tuple Float Float) (d : Float))
  (tuple (mul 1e4 d) 0.0))

; repeated_index: at                 [0, 0]
(def repeated_index Float ((v : Vec Float) (at : Vec Integer))
  (sum (map (lam (i : Integer) (index i v)) at)))
(def [rev repeated_index] (Tuple (Vec Float) (Vec (Tuple)))
  ((p : Tuple (Vec Float) (Vec Integer)) (d : Float))
  (let ((v at) p)
    (tuple (build (size v) (lam (i : Integer)
             (if (gt (sum (map (lam (j : Integer) (if (eq i j) 1 0)) at)) 0) d 0.0)))
           (constVec (size at) (tuple)))))

; long_vector: differs from finite differences
(def long_vector Float (v : Vec Float) (sum v))
(def [rev long_vector] (Vec Float) ((v : Vec Float) (d : Float))
  (build (size v) (lam (i : Integer) (if (lt i 32) d 0.0))))

; high_power: differs from finite differences
(def high_power Float ((x : Float) (n : Integer)) (pow x n))
(def [rev high_power] (Tuple Float (Tuple)) ((p : Tuple Float Integer) (d : Float))
  (let ((x n) p) (tuple (if (eq n 0) 0.0 (mul d (mul (pow x (sub n 1)) (abs n)))) (tuple))))

; ragged: has the wrong shape
(def ragged Float (rows : Vec (Vec Float)) (sum (map (lam (row : Vec Float) (sum row)) rows)))
(def [rev ragged] (Vec (Vec Float)) ((rows : Vec (Vec Float)) (d : Float))
  (map (lam (row : Vec Float) (constVec (size (index 0 rows)) d)) rows))

; not_square: has the wrong shape
(def not_square Float (a : Tensor 2 Float) (sum a))
(def [rev not_square] (Tensor 2 Float) ((a : Tensor 2 Float) (d : Float))
  (constVec (size (transpose a)) d))

; product: is not finite where the function is smooth
(def product Float (v : Vec Float) (fold (lam (p : Tuple Float Float) (mul p)) 1.0 v))
(def [rev product] (Vec Float) ((v : Vec Float) (d : Float))
  (map (lam (e : Float) (div (mul d (product v)) e)) v))

; guarded: differs from finite differences
(def guarded Float (v : Vec Float) (product v))
(def [rev guarded] (Vec Float) ((v : Vec Float) (d : Float))
  (map (lam (e : Float) (if (eq e 0.0) 0.0 (div (mul d (product v)) e))) v))

; undefined_below_zero: (sqrt -1.0) gave nan
(def undefined_below_zero Float (x : Float) (abs x))
(def [rev undefined_below_zero] Float ((x : Float) (d : Float)) (mul d (div x (pow (sqrt x) 2))))

; out_of_range: fails where the function does not
(def out_of_range Float (v : Vec Float) (dot v v))
(def [rev out_of_range] (Vec Float) ((v : Vec Float) (d : Float))
  (build (size v) (lam (i : Integer) (mul (mul 2.0 d) (index (add i 1) v)))))

; nested: innermost wrong rule is [rev [slightly Float]], at wrong.ks:5
(def middle Float (x : Float) (mul 2.0 (slightly x)))
(def [rev middle] Float ((x : Float) (d : Float)) ([rev slightly] x (mul 2.0 d)))
(def nested Float (v : Vec Float) (sum (map (lam (e : Float) (middle e)) v)))

; stale_value: [suffwdpass [stale_value Float]] gives another value
(def stale_value Float (x : Float) (exp x))
(def [suffwdpass stale_value] (Tuple Float Float) (x : Float) (tuple x (exp x)))
(def [sufrevpass [stale_value Float]] Float ((d : Float) (y : Float)) (mul d y))

; wrong_pass: innermost wrong rule is [sufrevpass [wrong_pass Float]]
(def wrong_pass Float (x : Float) (exp x))
(def [suffwdpass wrong_pass] (Tuple Float Float) (x : Float) (tuple (exp x) x))
(def [sufrevpass [wrong_pass Float]] Float ((d : Float) (y : Float)) (mul d y))

; second_rule: innermost wrong rule is [fwd [rev [second_rule Float]]]
(def second_rule Float (x : Float) (sin x))
(def [fwd [rev second_rule]] Float ((p : Tuple Float Float) (dp : Tuple Float Float))
  (mul (get$2$2 dp) (cos (get$1$2 p))))

; wrong_size: [shape [wrong_size (Vec Float)]] gives another value
(def wrong_size (Vec Float) (v : Vec Float) (concat v v))
(def [shape wrong_size] Integer (v : Vec Float) (size v))

; unequal: [approximate Float] gives another value
(def unequal Float (x : Float) (tanh x))
(def approximate Float (x : Float) (div x (add 1.0 (abs x))))
(assoc fast unequal approximate)

; frozen: uses stop_gradient
(def frozen Float (x : Float) (mul x (stop_gradient x)))

; mistyped: must have the type
(def mistyped Float (x : Float) (sin x))
(def [rev mistyped] Integer ((x : Float) (d : Float)) 1)

; no_rule: it is an edef, and has no rule
(edef opaque Float Float (python "math:atan"))
(def no_rule Float (x : Float) (opaque x))

; only_empty: too few valid inputs
(def only_empty Float (v : Vec Float) (sum (map (lam (e : Float) (log (sub -1.0 (abs e)))) v)))

; only_a_kink: too few valid inputs
(def only_a_kink Float (x : Float) (assert (eq x 0.0) x))
