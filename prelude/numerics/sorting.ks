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
      low)))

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

; At a knot the slope is that of the next piece.
(def interp Float ((x : Float) (knots : Vec Float) (values : Vec Float))
  (let ((n ($same (size knots) (size values)))
        (_ ($require (gt n 0) "interp of an empty vector" 0 0))
        (after ($search knots x true))
        (i (max (sub after 1) 0))
        (j (min after (sub n 1)))
        (slope (div (sub (index j values) (index i values)) (sub (index j knots) (index i knots))))
        (rise ($scale (sub x (index i knots)) ($select (eq i j) 0.0 slope))))
    ($select (eq x x) (add (index i values) ($select (eq i j) 0.0 rise)) x)))
(def interp (Vec Float) ((xs : Vec Float) (knots : Vec Float) (values : Vec Float))
  (map (lam (x : Float) (interp x knots values)) xs))

; Running products and convolutions

(forall (N (is N Float Integer))
  (def cumprod (Vec N) (v : Vec N)
    (get$2$2 ($loop (i (size v)) ((carry total ($dummy N)) (stack))
               (let (next ($select (eq i 0) (index i v) (mul total (index i v)))) (tuple next next)))))

  (def convolve (Vec N) ((u : Vec N) (v : Vec N))
    ($convolution u v 0 (sub (add (size u) (size v)) 1)))

  ; So many terms, from the first. Those in which the shorter vector lies wholly within the longer
  ; are made apart, in a nest that has no test.
  (def $convolution (Vec N) ((u : Vec N) (v : Vec N) (first : Integer) (count : Integer))
    (let ((_ ($require (gt (min (size u) (size v)) 0) "convolve of an empty vector" 0 0))
          ((long short) (if (lt (size u) (size v)) (tuple v u) (tuple u v)))
          (last (sub (size short) 1))
          (inner (build (sub (size long) last) (lam (k : Integer)
                   (sumbuild (size short) (lam (j : Integer)
                     (mul (index (sub last j) short) (index (add k j) long)))))))
          (head (build last (lam (k : Integer)
                  (sumbuild (add k 1) (lam (j : Integer)
                    (mul (index (sub k j) short) (index j long)))))))
          (tail (build last (lam (k : Integer)
                  (sumbuild (sub last k) (lam (j : Integer)
                    (mul (index (sub last j) short) (index (add (add (size inner) k) j) long))))))))
      (slice (concat head (concat inner tail)) first count))))
