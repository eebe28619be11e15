; The Black-Scholes value of a book of call options: elementwise mathematics over long vectors.
; Its gradient holds each option's sensitivity to its spot price and to its volatility.

(def normal_cdf Float (x : Float)
  (mul 0.5 (add 1.0 (erf (div x (sqrt 2.0))))))

(def call_price Float ((spot : Float) (volatility : Float) (strike : Float) (years : Float)
                       (rate : Float))
  (let ((spread (mul volatility (sqrt years)))
        (d1 (add (div (add (log (div spot strike)) (mul rate years)) spread) (mul 0.5 spread)))
        (discount (exp (neg (mul rate years)))))
    (sub (mul spot (normal_cdf d1))
         (mul (mul strike discount) (normal_cdf (sub d1 spread))))))

(def loss Float ((market : Tuple (Vec Float) (Vec Float))
                 (strikes : Vec Float)
                 (years : Vec Float)
                 (rate : Float))
  (let ((spots volatilities) market)
    (sumbuild (size spots) (lam (i : Integer)
      (call_price (index i spots) (index i volatilities) (index i strikes) (index i years) rate)))))
