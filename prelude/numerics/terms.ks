; Linear forms in the unknowns of a sparse Jacobian. See Note [Terms] in ksc/transforms/sparse.py.

(edef $unknown $Bog Integer
  (cpp "ks::terms::unknown({ctx}, {0})") ($runtime "numerics/terms.h") (cost 4)
  (python "ksc.backends.interpreter.numerics.terms:unknown"))
(edef $scaled $Bog (Tuple Float $Bog)
  (cpp "ks::terms::scaled({ctx}, {0}, {1})") ($runtime "numerics/terms.h") (cost 4)
  (python "ksc.backends.interpreter.numerics.terms:scaled"))
(edef $summed $Bog (Tuple $Bog $Bog)
  (cpp "ks::plus({ctx}, {0}, {1}, {site})") (cost 4)
  (python "ksc.backends.interpreter.numerics.terms:summed"))
(edef $has_terms Bool $Bog (cpp "{0} != nullptr") (python "operator:truth"))

; A box of the values, the columns and the rows' starts of the matrix that has these rows.
(edef $collected $Bog (Tuple (Vec $Bog) Integer)
  (cpp "ks::terms::collected({ctx}, {0}, {1}, {site})") ($runtime "numerics/terms.h")
  (python "ksc.backends.interpreter.numerics.terms:collected") (cost 1000) (partial 1)
  ($no_rule "a sparse Jacobian cannot be differentiated\nPut it under stop_gradient or implicit."))

(def $unknowns (Vec $Bog) (count : Integer) (build count (lam (j : Integer) ($unknown j))))

(def $matrix_of_terms (Tuple (Vec Float) (Vec Integer) (Vec Integer) Integer)
  ((rows : Vec $Bog) (columns : Integer))
  (let ((values indices starts)
        ($unbox ($collected rows columns) ($zeros 0.0 0) ($zeros 0 0) ($zeros 0 0)))
    (tuple values indices starts columns)))

; `$contract`, where one operand holds terms.
(def $contract_terms (Tensor 2 $Bog)
  ((n : Integer) (m : Integer) (a : Tensor 2 $Bog) (ta : Bool) (b : Tensor 2 Float) (tb : Bool))
  (let (((rows inner) ($oriented_size a ta)) ((columns depth) ($oriented_size b tb)))
    (build (tuple n m) (lam ((i : Integer) (j : Integer))
      (sumbuild ($select (and (lt i rows) (lt j columns)) (min inner depth) 0) (lam (k : Integer)
        ($scaled (if tb ($entry b k j) ($entry b j k)) (if ta ($entry a k i) ($entry a i k)))))))))
(def $contract_terms (Tensor 2 $Bog)
  ((n : Integer) (m : Integer) (a : Tensor 2 Float) (ta : Bool) (b : Tensor 2 $Bog) (tb : Bool))
  (transpose ($contract_terms m n b tb a ta)))

(forall (T)
  (def $oriented_size (Index 2) ((a : Tensor 2 T) (transposed : Bool))
    (let ((n m) (size a)) (tuple ($select transposed m n) ($select transposed n m)))
    (expand 1)))
