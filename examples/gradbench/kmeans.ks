; The cost of a k-means clustering: the squared distance from each point to its nearest centroid.
;
; The Hessian in the centroids is diagonal, so one forward derivative of the gradient, along a
; direction of all ones, gives both halves of a Newton step.

(def squared_distance Float ((a : Vec Float) (b : Vec Float))
  (sumbuild (size a) (lam (j : Integer)
    (let (difference (sub (index j a) (index j b)))
      (mul difference difference)))))

(def nearest (Vec Float) ((point : Vec Float) (centroids : Vec (Vec Float)))
  (index (imin (map (lam (centroid : Vec Float) (squared_distance point centroid)) centroids))
         centroids))

(def cost Float ((points : Vec (Vec Float)) (centroids : Vec (Vec Float)))
  (sumbuild (size points) (lam (i : Integer)
    (let (point (index i points))
      (squared_distance point (nearest point centroids))))))
