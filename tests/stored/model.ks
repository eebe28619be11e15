; The source of the stored files. Its derivatives use most of what a stored program may hold.

(def settle Float (x : Float) (if (lt x 1.0) x (settle (mul 0.5 x))))

(def nest Float ((x : Float) (n : Integer)) (if (eq n 0) x (sin (nest (mul x x) (sub n 1)))))

(def loss Float ((w : Vec Float) (rows : Vec (Vec Float)))
  (let ((scores (map (lam (row : Vec Float) (sigmoid (dot w row))) rows))
        (product (fold (lam (p : Tuple Float Float) (div p)) 1.0 scores)))
    (assert (gt product 0.0)
      (add (add (max scores) (settle product)) (nest (sum (Vec_init (index 0 w) 0.25)) 2)))))
