; log Σ exp(x[i]), without overflow.
;
; Shifting by any a leaves the value alone: it equals a + log Σ exp(x[i] - a). So the shift is a
; constant to the derivative, and the largest x is the one that keeps every term at most 1.

(def log_sum_exp Float (x : Vec Float)
  (let (a (stop_gradient (max x)))
    (add a (log (sum (exp (sub x a)))))))
