; The smallest eval: a function whose derivative is 2x.

(def square Float (x : Float)
  (mul x x))
