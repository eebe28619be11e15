; What a plugin's backend is given in place of the primitives that only ksc's own backends have.

(assoc $plain $gap $plain_gap)
(def $plain_gap Float ((x : Float) (m : Float)) ($select (eq x m) 0.0 (sub x m)))

(assoc $plain $tanh_slope $plain_tanh_slope)
(def $plain_tanh_slope Float ((x : Float) (t : Float)) (sub 1.0 (mul t t)))

(assoc $plain $gaussian $plain_gaussian)
(def $plain_gaussian Float (x : Float) (exp (neg (mul x x))))

(assoc $plain $multiply_subtract $plain_multiply_subtract)
(def $plain_multiply_subtract Float ((a : Float) (b : Float) (c : Float)) (sub (mul a b) c))

(assoc $plain polygamma $plain_polygamma)

; psi_n(x) - (-1)^n psi_n(1 - x) has period 1, so for x < 0,
;   psi_n(x) = psi_n(x - floor x) + (-1)^n (psi_n(1 - x) - psi_n(ceil x - x)).
(def $plain_polygamma Float ((n : Integer) (x : Float))
  (let (_ ($require (gte n 0) "polygamma of the negative order {}" n 0))
    (if (lt x 0.0)
        (add ($polygamma_series n (sub x (floor x)))
             (mul (pow -1.0 n)
                  (sub ($polygamma_series n (sub 1.0 x)) ($polygamma_series n (sub (ceil x) x)))))
        ($polygamma_series n x))))

; psi_n(x) = (-1)^(n+1) n! sum_k (x + k)^-(n+1). The first terms are added up, and the rest, from
; z onwards, come from the Euler-Maclaurin formula, whose weights are B_2j / (2j)!.
(def $polygamma_series Float ((n : Integer) (x : Float))
  (let ((order (to_float n))
        (terms (add n 12))
        (z (add x (to_float terms)))
        (power (neg (add n 1)))
        (head (sumbuild terms (lam (k : Integer) (pow (add x (to_float k)) power))))
        (integral (if (eq n 0) (neg (log z)) (div (pow z (neg n)) order)))
        (weights (Vec_init 0.08333333333333333 -0.001388888888888889 3.306878306878307e-05
                           -8.267195767195768e-07 2.08767569878681e-08 -5.284190138687493e-10
                           1.3382536530684679e-11))
        ((_ corrections)
         ($loop (j (size weights))
           ((carry slope (mul (add order 1.0) (pow z (sub power 1)))) (sum))
           (let (m (add order (to_float (mul 2 (add j 1)))))
             (tuple (mul slope (mul (div m z) (div (add m 1.0) z)))
                    (mul slope (index j weights))))))
        (factorial ($loop (k n) ((carry product 1.0)) (mul product (add k 1)))))
    (mul (mul (pow -1.0 power) factorial)
         (add head (add integral (add (mul 0.5 (pow z power)) corrections))))))
