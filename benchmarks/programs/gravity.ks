; The potential energy of bodies that attract one another. Its gradient is minus their forces.
; Softening keeps close encounters finite.

(def loss Float ((positions : Vec (Vec Float)) (masses : Vec Float) (softening : Float))
  (neg (sumbuild (size masses) (lam (i : Integer)
         (sumbuild i (lam (j : Integer)
           (let (squared_distance
                 (sumbuild 3 (lam (axis : Integer)
                   (let (gap (sub (index axis (index i positions)) (index axis (index j positions))))
                     (mul gap gap)))))
             (div (mul (index i masses) (index j masses))
                  (sqrt (add squared_distance softening))))))))))
