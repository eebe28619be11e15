; A dense network with two hidden layers, and its cross-entropy on a batch. A row is an example.

(def affine (Tensor 2 Float) ((layer : Tuple (Tensor 2 Float) (Vec Float)) (x : Tensor 2 Float))
  (let (((weights biases) layer)
        (product (matmul x weights)))
    (build (size product) (lam (at : Tuple Integer Integer)
      (add (index at product) (index (get$2$2 at) biases))))))

(def activate (Tensor 2 Float) (x : Tensor 2 Float)
  (map (lam (value : Float) (tanh value)) x))

(def loss Float ((layers : Tuple (Tuple (Tensor 2 Float) (Vec Float))
                                 (Tuple (Tensor 2 Float) (Vec Float))
                                 (Tuple (Tensor 2 Float) (Vec Float)))
                 (inputs : Tensor 2 Float)
                 (labels : Vec Integer))
  (let (((first second last) layers)
        (logits (affine last (activate (affine second (activate (affine first inputs))))))
        ((examples classes) (size logits)))
    (sumbuild examples (lam (i : Integer)
      (sub (logsumexp (build classes (lam (class : Integer) (index (tuple i class) logits))))
           (index (tuple i (index i labels)) logits))))))
