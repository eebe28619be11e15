; The names that the first release had. This list never grows: see Note [Later functions] in
; ksc/front/scope.py. A later overload of one of them says `($later 1)`.

($original
  abs acos acosh add and asin asinh atan atan2 atanh bit_and bit_not bit_or bit_xor bool_to_float
  build buildFromSparse buildFromSparseTupled cbrt ceil cholesky concat constVec cos cosh cumsum
  delta deltaVec diag digamma div dot elim eq erf erfc exp expm1 floor fold gt gte hypot imax imin
  index lgamma log log10 log1p log2 logsumexp lt lte map map2 matmul max min mod mul mymul ne neg
  not or pi polygamma pow print revpow scan shape shift_left shift_right sigmoid sign sin sinh
  size slice softmax softplus solve_lower solve_upper sqrt stop_gradient sub sum sumbuild tan tanh
  to_float to_integer transpose ts_add ts_dot ts_neg ts_scale unzip Vec_init)
