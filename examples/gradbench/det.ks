; The determinant by cofactor expansion: about n! calls, each of which does very little.
;
; Minors are never copied. A minor is the last rows of the matrix and a list of its columns, and
; that list is one Integer: its k-th hexadecimal digit, from the right, is the k-th column.

(def digit Integer ((digits : Integer) (k : Integer))
  (bit_and (shift_right digits (mul 4 k)) 0xF))

; The digits to the left of the k-th move right to close the gap.
(def without_digit Integer ((digits : Integer) (k : Integer))
  (let (right (sub (shift_left 1 (mul 4 k)) 1))
    (bit_or (bit_and digits right)
            (shift_left (shift_right digits (mul 4 (add k 1))) (mul 4 k)))))

; det M = Σ_k (-1)^k M[0, k] det (M without its row 0 and its column k)
(def minor Float ((a : Tensor 2 Float) (order : Integer) (columns : Integer))
  (let (row (sub (get$1$2 (size a)) order))
    (if (eq order 1)
        (index (tuple row columns) a)
        (sumbuild order (lam (k : Integer)
          (let (term (mul (index (tuple row (digit columns k)) a)
                          (minor a (sub order 1) (without_digit columns k))))
            (if (eq (bit_and k 1) 0) term (neg term))))))))

(def determinant Float (a : Tensor 2 Float)
  (let ((n width) (size a))
    (assert (and (eq n width) (and (gte n 1) (lte n 15)))
      (minor a n (sumbuild n (lam (k : Integer) (shift_left k (mul 4 k))))))))
