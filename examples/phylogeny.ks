; The likelihood of DNA sequences on an evolutionary tree, by Felsenstein's pruning algorithm.
; The tree is data: `children` lists those of each node, and a node may have any number.

; The Jukes-Cantor model: the chance of what lies below a branch, for each base at its top.
(def along (Vec Float) ((length : Float) (below : Vec Float))
  (let ((kept (exp (div (mul -4.0 length) 3.0)))
        (changed (mul (sub 1.0 kept) (mul 0.25 (sum below)))))
    (map (lam (p : Float) (add (mul kept p) changed)) below)))

; The chance of the bases at the leaves beneath a node, for each base at the node.
(def beneath (Vec Float)
  ((node : Integer) (lengths : Vec Float) (children : Vec (Vec Integer)) (bases : Vec Integer))
  (if (eq (size (index node children)) 0)
      (deltaVec 4 (index node bases) 1.0)
      (fold (lam (so_far : Tuple (Vec Float) Integer)
              (let ((product child) so_far)
                (map2 (lam (pair : Tuple Float Float) (mul pair))
                      product
                      (along (index child lengths) (beneath child lengths children bases)))))
            (constVec 4 1.0)
            (index node children))))

; The leaves are the first nodes, and the root is the last. A site has a base for each leaf.
(def surprise Float
  ((lengths : Vec Float) (children : Vec (Vec Integer)) (sites : Vec (Vec Integer)))
  (let (root (sub (size children) 1))
    (sumbuild (size sites)
              (lam (i : Integer)
                (neg (log (mul 0.25 (sum (beneath root lengths children (index i sites))))))))))
