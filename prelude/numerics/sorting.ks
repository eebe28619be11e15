; Order, and what rests on it. NaN comes after every number, and ties keep their order.

(forall (N (is N Float Integer))
  (edef $order (Vec Integer) (Vec N)
    (cpp "ks::order_of({ctx}, {0}, {site})") (cost 1000) (partial 1)
    (python "ksc.backends.interpreter.numerics.sequences:order_of")
    ($runtime "numerics/sorting.h") ($definitions "numerics/sorting_definitions.h"))

  (def argsort (Vec Integer) (v : Vec N)
    (let (order ($order (stop_gradient v))) (build (size v) (lam (i : Integer) (index i order)))))
  (def sort (Vec N) (v : Vec N) (map (lam (i : Integer) (index i v)) (argsort v)))

  (def $precedes Bool ((a : N) (b : N)) (or (lt a b) (and (eq a a) (ne b b))) (expand 1))

  (def searchsorted Integer ((v : Vec N) (x : N)) ($search v x false))

  ; How many elements come before x, its equals among them if the flag says so. The range shrinks
  ; alike whatever x is, and no step branches, so several searches can share a vector.
  (def $search Integer ((v : Vec N) (x : N) (after_equals : Bool))
    (let ((n (size v))
          (steps (to_integer (ceil (log2 (add (mul 1.5 (to_float n)) 1.0)))))
          ((low _) ($loop (step ($select (eq n 0) 0 steps)) ((carry low 0) (carry places (add n 1)))
                     (let ((half (div places 2))
                           (y (index (max 0 (sub (add low half) 1)) v))
                           (is_before ($select after_equals (not ($precedes x y)) ($precedes y x))))
                       (tuple ($select is_before (add low half) low) (sub places half))))))
      low))

  ; The same for many at once, which is several times as fast.
  (def $search (Vec Integer) ((v : Vec N) (xs : Vec N) (after_equals : Bool))
    (let (found ($ranks (stop_gradient v) (stop_gradient xs) after_equals))
      (build (size xs) (lam (i : Integer) (index i found)))))
  (def searchsorted (Vec Integer) ((v : Vec N) (xs : Vec N)) ($search v xs false))
  (edef $ranks (Vec Integer) (Tuple (Vec N) (Vec N) Bool)
    (cpp "ks::ranks({ctx}, {0}, {1}, {2}, {site})") (cost 1000) (partial 1)
    (python "ksc.backends.interpreter.numerics.sequences:ranks") ($runtime "numerics/sorting.h")))

; The indices of the element of this rank and of the next, in linear time.
(edef $neighbours_in_order (Vec Integer) (Tuple (Vec Float) Integer)
  (cpp "ks::neighbours_in_order({ctx}, {0}, {1}, {site})") (cost 1000) (partial 1)
  (python "ksc.backends.interpreter.numerics.sequences:neighbours_in_order")
  ($runtime "numerics/sorting.h") ($definitions "numerics/sorting_definitions.h"))

(def median Float (v : Vec Float)
  (let ((_ ($require (gt (size v) 0) "median of an empty vector" 0 0))
        ((low high) ($neighbours v (div (sub (size v) 1) 2))))
    ($unless_nan v (if (eq (mod (size v) 2) 1) low (mul 0.5 (add low high))))))

(def quantile Float ((v : Vec Float) (q : Float))
  (let ((_ ($require (gt (size v) 0) "quantile of an empty vector" 0 0))
        (_ ($require (and (gte q 0.0) (lte q 1.0)) "a quantile must be from 0 to 1" 0 0))
        (place (mul q (sub (size v) 1)))
        (rank (max 0 (min (to_integer place) (sub (size v) 2))))
        ((low high) ($neighbours v rank))
        (t (sub place (to_float rank))))
    ($unless_nan v (if (lt t 0.5)
                       (add low ($scale t (sub high low)))
                       (sub high ($scale (sub 1.0 t) (sub high low)))))))

(def $neighbours (Tuple Float Float) ((v : Vec Float) (rank : Integer))
  (let (found ($neighbours_in_order (stop_gradient v) rank))
    (tuple (index (index 0 found) v) (index (index 1 found) v)))
  (expand 1))

(def $unless_nan Float ((v : Vec Float) (x : Float))
  (let (greatest ($shift v)) (mul x ($select (eq greatest greatest) 1.0 greatest)))
  (expand 1))

(def interp Float ((x : Float) (knots : Vec Float) (values : Vec Float))
  ($between x ($search knots x true) knots values))
(def interp (Vec Float) ((xs : Vec Float) (knots : Vec Float) (values : Vec Float))
  (let (after ($search knots xs true))
    (build (size xs) (lam (k : Integer) ($between (index k xs) (index k after) knots values)))))

; So many knots are not after x. At a knot the slope is that of the next piece. A piece that
; starts at an infinity is followed from its other end.
(def $between Float ((x : Float) (after : Integer) (knots : Vec Float) (values : Vec Float))
  (let ((n ($same (size knots) (size values)))
        (_ ($require (gt n 0) "interp of an empty vector" 0 0))
        (i (max (sub after 1) 0))
        (j (min after (sub n 1)))
        (slope (div (sub (index j values) (index i values)) (sub (index j knots) (index i knots))))
        (rise ($scale (sub x (index i knots)) ($select (eq i j) 0.0 slope)))
        (from_left (add (index i values) ($select (eq i j) 0.0 rise)))
        (from_right (add (index j values) (mul (sub x (index j knots)) slope)))
        (is_flat (eq (index i values) (index j values))))
    ($select (eq x x)
             ($select (eq from_left from_left) from_left ($select is_flat (index i values) from_right))
             x))
  (expand 1))

; Running products and convolutions

(forall (N (is N Float Integer))
  (def cumprod (Vec N) (v : Vec N)
    (get$2$2 ($loop (i (size v)) ((carry total ($dummy N)) (stack))
               (let (next ($select (eq i 0) (index i v) (mul total (index i v)))) (tuple next next)))))

  (def convolve (Vec N) ((u : Vec N) (v : Vec N))
    ($convolution u v 0 (sub (add (size u) (size v)) 1)))

  ; So many terms, from the first.
  (def $convolution (Vec N) ((u : Vec N) (v : Vec N) (first : Integer) (count : Integer))
    (let ((_ ($require (gt (min (size u) (size v)) 0) "convolve of an empty vector" 0 0))
          (terms ($convolved u v first count false false)))
      (build count (lam (k : Integer) (index k terms)))))

  ; The flags say that u is a derivative, and that zeros must win, which is slower. With a call in
  ; each arm, no variable holds now u and now v, so it is evident that this is linear in each.
  (def $convolved (Vec N)
    ((u : Vec N) (v : Vec N) (first : Integer) (count : Integer) (derivative : Bool) (strong : Bool))
    (if (lt (size u) (size v)) ($slid_along v u first count strong) ($slid_along u v first count strong)))

  ; Terms beyond either end are 0. Those in which the shorter vector lies wholly within the longer
  ; are made apart, in a nest that has no test.
  (def $slid_along (Vec N) ((long : Vec N) (short : Vec N) (first : Integer) (count : Integer) (strong : Bool))
    (let ((back (build (size short) (lam (j : Integer) (index (sub (sub (size short) 1) j) short))))
          (start (sub first (sub (size short) 1)))
          (before (max 0 (min count (neg start))))
          (within ($select strong 0 (max 0 (sub (min count (sub (size long) first)) before))))
          (inner (build within (lam (k : Integer)
                   (sumbuild (size short) (lam (j : Integer)
                     (mul (index j back) (index (add (add (add start before) k) j) long)))))))
          (edges (build (sub count within) (lam (e : Integer)
                   (let ((at (add start ($select (lt e before) e (add e within))))
                         (skipped (max 0 (neg at))))
                     (sumbuild (max 0 (sub (min (size short) (sub (size long) at)) skipped)) (lam (j : Integer)
                       ($term_of (index (add skipped j) back) (index (add (add at skipped) j) long) strong))))))))
      (concat (slice edges 0 before) (concat inner (slice edges before (sub (size edges) before)))))))

(def $term_of Integer ((a : Integer) (b : Integer) (strong : Bool)) (mul a b) (expand 1))
(def $term_of Float ((a : Float) (b : Float) (strong : Bool)) (if strong ($both a b) (mul a b)) (expand 1))

; A derivative is a convolution too. In reverse, the other vector runs backwards.
(forall (V (is V (Vec Float)))
  (def [fwd $convolved] V
    ((p : Tuple V V Integer Integer Bool Bool) (dp : Tangent (Tuple V V Integer Integer Bool Bool)))
    (let (((u v first count derivative _) p) ((du dv _ _ _ _) dp))
      (add ($seed_convolved du v first count derivative) ($seed_convolved dv u first count derivative))))

  (def [rev $convolved] (Tangent (Tuple V V Integer Integer Bool Bool))
    ((p : Tuple V V Integer Integer Bool Bool) (d : V))
    (let ((u v first _ derivative _) p)
      (tuple ($seed_convolved d ($reversed v) (sub (sub (size v) 1) first) (size u) derivative)
             ($seed_convolved d ($reversed u) (sub (sub (size u) 1) first) (size v) derivative)
             (tuple) (tuple) (tuple) (tuple))))

  (def $seed_convolved V ((d : V) (v : V) (first : Integer) (count : Integer) (again : Bool))
    ($convolved d v first count true (or again (not (lt (sum (abs (stop_gradient v))) +inf.0))))
    (expand 1)))
