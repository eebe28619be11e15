; The log posterior of a mixture of Gaussians under a Wishart prior.
;
; Component k has the weight softmax(alpha)[k], the mean mu[k] and the inverse covariance QᵀQ.
; Q is lower triangular and is made from q[k] and l[k], so that every value of the parameters is a
; valid mixture and an optimiser needs no constraints.

(def square Float (x : Float)
  (mul x x))

; Q has exp(q) on its diagonal, and l below it, one column after another.
(def triangular_factor (Vec (Vec Float)) ((q : Vec Float) (l : Vec Float))
  (let (d (size q))
    (build d (lam (row : Integer)
      (build d (lam (column : Integer)
        (if (gt row column)
            ; The earlier columns hold (d - 1) + (d - 2) + ... + (d - column) entries.
            (let (earlier (div (mul column (sub (mul 2 d) (add column 1))) 2))
              (index (add earlier (sub row (add column 1))) l))
            (if (eq row column) (exp (index row q)) 0.0))))))))

; |Q v|², reading only the lower triangle of Q.
(def squared_length Float ((Q : Vec (Vec Float)) (v : Vec Float))
  (sumbuild (size v) (lam (row : Integer)
    (square (sumbuild (add row 1) (lam (column : Integer)
              (mul (index column (index row Q)) (index column v))))))))

; Σ_i log Σ_k softmax(alpha)[k] N(x[i]; mu[k], (QᵀQ)⁻¹), in which log det Q = Σ q[k].
(def log_likelihood Float ((alpha : Vec Float)
                           (mu : Vec (Vec Float))
                           (q : Vec (Vec Float))
                           (l : Vec (Vec Float))
                           (x : Vec (Vec Float)))
  (let ((components (size alpha))
        (n (to_float (size x)))
        (d (to_float (size (index 0 mu))))
        (factors (build components (lam (k : Integer)
                   (triangular_factor (index k q) (index k l)))))
        (log_peaks (build components (lam (k : Integer)
                     (add (index k alpha) (sum (index k q))))))
        (normaliser (add (logsumexp alpha) (mul (mul 0.5 d) (log (mul 2.0 (pi)))))))
    (sub (sumbuild (size x) (lam (i : Integer)
           (logsumexp (build components (lam (k : Integer)
             (sub (index k log_peaks)
                  (mul 0.5 (squared_length (index k factors)
                                           (sub (index i x) (index k mu))))))))))
         (mul n normaliser))))

; The multivariate gamma function: log Γ_d(a) = d (d - 1) / 4 log π + Σ_j log Γ(a - j / 2).
(def log_multigamma Float ((d : Integer) (a : Float))
  (add (mul (div (to_float (mul d (sub d 1))) 4.0) (log (pi)))
       (sumbuild d (lam (j : Integer) (lgamma (sub a (mul 0.5 (to_float j))))))))

; Each QᵀQ is Wishart, with the scale I / gamma² and nu = d + m + 1 degrees of freedom.
(def log_prior Float ((q : Vec (Vec Float)) (l : Vec (Vec Float)) (gamma : Float) (m : Integer))
  (let ((d (size (index 0 q)))
        (nu (to_float (add (add d m) 1)))
        (constant (sub (mul (mul nu (to_float d)) (log (div gamma (sqrt 2.0))))
                       (log_multigamma d (mul 0.5 nu)))))
    (sumbuild (size q) (lam (k : Integer)
      (let ((diagonal (exp (index k q)))
            (squared_entries (add (dot diagonal diagonal) (dot (index k l) (index k l)))))
        (add constant
             (sub (mul (to_float m) (sum (index k q)))
                  (mul (mul 0.5 (square gamma)) squared_entries))))))))

(def log_posterior Float ((alpha : Vec Float)
                          (mu : Vec (Vec Float))
                          (q : Vec (Vec Float))
                          (l : Vec (Vec Float))
                          (x : Vec (Vec Float))
                          (gamma : Float)
                          (m : Integer))
  (add (log_likelihood alpha mu q l x) (log_prior q l gamma m)))
