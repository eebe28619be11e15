; How badly a stack of LSTM layers predicts each character of a text from those before it.
;
; A character is a vector of bits. The weight matrices are diagonal, so each is held as a vector
; and a layer is a row of independent scalar units. A layer's weights and biases have four rows,
; for the forget, input and output gates and the candidate value.

(def affine Float ((weights : Vec (Vec Float))
                   (biases : Vec (Vec Float))
                   (gate : Integer)
                   (unit : Integer)
                   (x : Float))
  (add (mul x (index unit (index gate weights))) (index unit (index gate biases))))

; A layer's next hidden values and cells, on reading x.
(def step (Tuple (Vec Float) (Vec Float)) ((weights : Vec (Vec Float))
                                           (biases : Vec (Vec Float))
                                           (hidden : Vec Float)
                                           (cells : Vec Float)
                                           (x : Vec Float))
  (unzip (build (size x) (lam (unit : Integer)
    (let ((forget (sigmoid (affine weights biases 0 unit (index unit x))))
          (input (sigmoid (affine weights biases 1 unit (index unit hidden))))
          (output (sigmoid (affine weights biases 2 unit (index unit x))))
          (candidate (tanh (affine weights biases 3 unit (index unit hidden))))
          (cell (add (mul (index unit cells) forget) (mul input candidate))))
      (tuple (mul output (tanh cell)) cell))))))

; A layer turns one sequence into another: its hidden values after each input.
(def layer (Vec (Vec Float)) ((weights : Vec (Vec Float))
                              (biases : Vec (Vec Float))
                              (start : Tuple (Vec Float) (Vec Float))
                              (inputs : Vec (Vec Float)))
  (get$2$2 (scan (lam (state_and_input : Tuple (Tuple (Vec Float) (Vec Float)) (Vec Float))
                   (let (((state x) state_and_input)
                         ((hidden cells) state)
                         (next (step weights biases hidden cells x)))
                     (tuple next (get$1$2 next))))
                 start
                 inputs)))

; Σ_i target[i] (y[i] - log (2 + Σ_k exp y[k])). The eval defines it with that 2.
(def score Float ((y : Vec Float) (target : Vec Float))
  (let (normaliser (log (add 2.0 (sum (exp y)))))
    (dot target (sub y normaliser))))

; The rows of `ends` scale the input, scale the output and shift the output.
(def loss Float ((weights : Vec (Vec (Vec Float)))
                 (biases : Vec (Vec (Vec Float)))
                 (ends : Vec (Vec Float))
                 (hidden : Vec (Vec Float))
                 (cells : Vec (Vec Float))
                 (text : Vec (Vec Float)))
  (let ((steps (sub (size text) 1))
        (bits (size (index 0 text)))
        (inputs (build steps (lam (t : Integer)
                  (build bits (lam (i : Integer)
                    (mul (index i (index t text)) (index i (index 0 ends))))))))
        (outputs (fold (lam (below : Tuple (Vec (Vec Float)) Integer)
                         (let ((sequence j) below)
                           (layer (index j weights)
                                  (index j biases)
                                  (tuple (index j hidden) (index j cells))
                                  sequence)))
                       inputs
                       (build (size weights) (lam (j : Integer) j))))
        (total (sumbuild steps (lam (t : Integer)
                 (score (build bits (lam (i : Integer)
                          (add (mul (index i (index t outputs)) (index i (index 1 ends)))
                               (index i (index 2 ends)))))
                        (index (add t 1) text))))))
    (neg (div total (to_float (mul steps bits))))))
