; The prelude's functions. Scalar values and derivatives are compared with mpmath in test_prelude.

; run: trigonometry(0.5) => [sin(0.5), cos(0.5), tan(0.5), asin(0.5), acos(0.5), atan(0.5), atan2(0.5, -2)]
; run: hyperbolic(0.5) => [sinh(0.5), cosh(0.5), tanh(0.5), asinh(0.5), acosh(1.5), atanh(0.5)]
; run: growth(0.5) => [expm1(0.5), log1p(0.5), -1.0, log10(0.5), cbrt(0.5), 0.5**pi, erf(0.5), erfc(0.5)]
(def trigonometry (Vec Float) (x : Float)
  (Vec_init (sin x) (cos x) (tan x) (asin x) (acos x) (atan x) (atan2 x -2.0)))
(def hyperbolic (Vec Float) (x : Float)
  (Vec_init (sinh x) (cosh x) (tanh x) (asinh x) (acosh (add x 1.0)) (atanh x)))
(def growth (Vec Float) (x : Float)
  (Vec_init (expm1 x) (log1p x) (log2 x) (log10 x) (cbrt x) (pow x (pi)) (erf x) (erfc x)))

; run: gammas(0.5) => [log(pi) / 2, -0.5772156649015329 - log(4), pi**2 / 2]
; smooth: gammas(-1.25)
(def gammas (Vec Float) (x : Float) (Vec_init (lgamma x) (digamma x) (polygamma 1 x)))

; fails: of_order(-1, 2.0) => negative order -1
; fails: of_order(2**32, 2.0) => order 4294967296, which is above 1000
(def of_order Float ((n : Integer) (x : Float)) (polygamma n x))

; run: shares([0.0, log(3)]) => [0.25, 1.0]
; run: shares([]) => []
; smooth: shares([0.5, 2.0, 2.0])
(def shares (Vec Float) (v : Vec Float) (cumsum (softmax v)))

; run: gram([[1.0, 2.0, 3.0]]) => [[14.0]]
; smooth: gram([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]])
(def gram (Tensor 2 Float) (a : Tensor 2 Float) (matmul a (transpose a)))

; run: nested([[1.0, 2.0]], [[3.0, 4.0], [5.0, 6.0]]) => [[13.0], [16.0]]
; fails: nested([[1.0, 2.0]], [[3.0, 4.0]]) => sizes 2 and 1 differ
; fails: nested([[1.0, 2.0]], [[3.0, 4.0], [5.0]]) => differ
(def nested (Vec (Vec Float)) ((a : Vec (Vec Float)) (b : Vec (Vec Float)))
  (transpose (matmul a b)))

; run: applied([[1.0, 2.0], [3.0, 4.0]], [1.0, -1.0]) => [-1.0, -1.0]
; fails: applied([[1.0, 2.0]], [1.0]) => sizes 2 and 1 differ
(def applied (Vec Float) ((a : Tensor 2 Float) (v : Vec Float)) (mul a v))

; Only the lower triangle is read.
; run: factor([[4.0, nan], [2.0, 10.0]]) => [[2.0, 0.0], [1.0, 3.0]]
; smooth: factor([[4.0, 0.0, 0.0], [2.0, 10.0, 0.0], [1.0, -1.0, 6.0]])
; fails: factor([[4.0, 2.0]]) => 1 by 2 is not square
(def factor (Tensor 2 Float) (a : Tensor 2 Float) (cholesky a))

; The second pivot is negative, and the NaNs that follow from it have no part in the result.
; run: first_column([[4.0, 0.0], [2.0, -9.0]]) => 3.0
; grad: first_column([[4.0, 0.0], [2.0, -9.0]]) => [[0.125, 0.0], [0.5, 0.0]]
; grad: first_column([]) => []
(def first_column Float (a : Vec (Vec Float))
  (sum (map (lam (row : Vec Float) (index 0 row)) (cholesky a))))

; run: solved([[2.0, 0.0], [1.0, 3.0]], [8.0, 22.0]) => [1.0, 2.0]
; smooth: solved([[2.0, 0.0], [1.0, 3.0]], [8.0, 22.0])
(def solved (Vec Float) ((l : Vec (Vec Float)) (b : Vec Float))
  (solve_upper (transpose l) (solve_lower l b)))

; A primitive's forward pass keeps a $Bog, whatever reverse mode saves in its stead.
; run: tanh_by_passes(0.0) => 2.0
(def saved_tanh (Tuple Float $Bog) (x : Float) ([suffwdpass tanh] x))
(def tanh_by_passes Float (x : Float) ([sufrevpass [tanh Float]] 2.0 (get$2$2 (saved_tanh x))))
