; A Monte Carlo estimate: the mean payoff of a call option when the volatility depends on the price.
; Each path takes Euler steps through its own row of random shocks.

(def final_price Float ((model : Tuple Float Float Float) (shocks : Vec Float))
  (let (((drift level skew) model)
        (dt (div 1.0 (to_float (size shocks)))))
    (fold (lam (state : Tuple Float Float)
            (let (((price shock) state)
                  (volatility (mul level (exp (mul skew (sub 1.0 price))))))
              (mul price (add (add 1.0 (mul drift dt)) (mul (mul volatility (sqrt dt)) shock)))))
          1.0
          shocks)))

(def loss Float ((model : Tuple Float Float Float) (shocks : Vec (Vec Float)) (strike : Float))
  (div (sum (map (lam (path : Vec Float) (max (sub (final_price model path) strike) 0.0)) shocks))
       (to_float (size shocks))))
