; A convolutional layer with a rectifier, and its squared error on a batch.
; Images are indexed by example, channel, row and column; filters by output, channel, row and column.

(def convolve (Tensor 4 Float) ((filters : Tensor 4 Float) (images : Tensor 4 Float))
  (let (((outputs channels filter_height filter_width) (size filters))
        ((examples image_channels height width) (size images)))
    (build (tuple examples outputs
                  (add (sub height filter_height) 1) (add (sub width filter_width) 1))
           (lam (at : Tuple Integer Integer Integer Integer)
             (let ((example output y x) at)
               (sumbuild (tuple channels filter_height filter_width)
                         (lam (tap : Tuple Integer Integer Integer)
                           (let ((channel dy dx) tap)
                             (mul (index (tuple output channel dy dx) filters)
                                  (index (tuple example channel (add y dy) (add x dx))
                                         images))))))))))

(def loss Float ((filters : Tensor 4 Float) (images : Tensor 4 Float) (targets : Tensor 4 Float))
  (sum (map2 (lam (pair : Tuple Float Float)
               (let (((response target) pair)
                     (error (sub (max response 0.0) target)))
                 (mul error error)))
             (convolve filters images)
             targets)))
