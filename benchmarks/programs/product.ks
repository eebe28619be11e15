; A matrix product in two spellings, which should compile to the same loops.
; The left matrix is given by its rows and the right one by its columns.

(def fused (Vec (Vec Float)) ((rows : Vec (Vec Float)) (columns : Vec (Vec Float)))
  (build (size rows) (lam (i : Integer)
    (build (size columns) (lam (j : Integer)
      (sumbuild (size (index i rows)) (lam (k : Integer)
        (mul (index k (index i rows)) (index k (index j columns))))))))))

(def zip (Vec (Tuple Float Float)) ((left : Vec Float) (right : Vec Float))
  (map2 (lam (pair : Tuple Float Float) pair) left right))

(def total Float (terms : Vec Float)
  (fold (lam (so_far_and_term : Tuple Float Float) (add so_far_and_term)) 0.0 terms))

(def inner_product Float ((left : Vec Float) (right : Vec Float))
  (total (map (lam (factors : Tuple Float Float) (mul factors)) (zip left right))))

(def composed (Vec (Vec Float)) ((rows : Vec (Vec Float)) (columns : Vec (Vec Float)))
  (map (lam (row : Vec Float)
         (map (lam (column : Vec Float) (inner_product row column)) columns))
       rows))
