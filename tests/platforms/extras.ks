; What depends on the platform, beyond the vectors of ../loops/kernels.ks.

(def descent Float ((x : Float) (n : Integer))
  (if (eq n 0) x (sin (add x (descent x (sub n 1))))))

(def deep Float (a : Tensor 2 Float) (descent (index (tuple 0 0) a) 30000))

(def spoken Float ((x : Float) (n : Integer))
  (if (lt n 1) (mul x (to_float (print "spoken\n"))) (cos (spoken x (sub n 1)))))

(def printing Float (a : Tensor 2 Float) (spoken (index (tuple 0 0) a) 3))

(def threaded Float (a : Tensor 2 Float)
  (sumbuild 20000 (lam (i : Integer) (log (add 2.0 (sin (mul (to_float i) (index (tuple 0 0) a))))))))

(def squared Float (a : Tensor 2 Float) (sum (matmul a a)))

(def failing Float (a : Tensor 2 Float) (descent (index (tuple 0 1000) a) 3))
