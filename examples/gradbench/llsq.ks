; Linear least squares: how far a polynomial is from sign(t), at n evenly spaced t from -1 to 1.

; Horner's rule: c[0] + t (c[1] + t (c[2] + ...)), from the inside out.
(def polynomial Float ((coefficients : Vec Float) (t : Float))
  (let ((degree (sub (size coefficients) 1))
        (highest_first (build (size coefficients) (lam (j : Integer)
                         (index (sub degree j) coefficients)))))
    (fold (lam (step : Tuple Float Float)
            (let ((inner coefficient) step)
              (add (mul inner t) coefficient)))
          0.0
          highest_first)))

(def squared_error Float ((coefficients : Vec Float) (n : Integer))
  (mul 0.5
       (sumbuild n (lam (i : Integer)
         (let ((t (sub (div (to_float (mul 2 i)) (to_float (sub n 1))) 1.0))
               (residual (sub (sign t) (polynomial coefficients t))))
           (mul residual residual))))))
