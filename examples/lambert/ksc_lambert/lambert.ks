; Each edef says how C++ computes it, how the interpreter does, and how the `dot` output labels it.
; For a function of one Float, the forward and the reverse rule are the same product.

; The w >= -1 for which w exp(w) = x. It is NaN below x = -1/e.
(edef lambert_w Float Float
  (cpp "ks::Float(lambert::w({0}))") (header "lambert.h") (cost 200)
  (python "ksc_lambert.reference:lambert_w")
  (dot "W")
  (fwd [rev lambert_w]))

(def [rev lambert_w] Float ((x : Float) (d : Float))
  (let (w (lambert_w x))
    (div (mul d (exp (neg w))) (add 1.0 w))))

; lambert_w (exp x), for every x
(edef wright_omega Float Float
  (cpp "ks::Float(lambert::omega({0}))") (header "lambert.h") (cost 200)
  (python "scipy.special:wrightomega")
  (dot "ω")
  (fwd [rev wright_omega]))

(def [rev wright_omega] Float ((x : Float) (d : Float))
  (let (w (wright_omega x))
    (mul d (div w (add 1.0 w)))))
