; Matrix products. The optimiser finds them in loops, `matmul`'s included, and calls `$contract`.
;
;     ($contract n m a ta sa b tb sb)[i, j]  =  Σ_k a(i, k) b(j, k)      for i < n and j < m
;
; x(i, k) is x[i, k], or x[k, i] if its flag t says that it is transposed. A term that lies outside
; either operand is left out. The flag s says that an operand's zeros are strong, as in `$scale`.
; An edef's `$method` is the class of `cpp_runtime/contract.h` that multiplies its blocks.

(edef $contract (Tensor 2 Float)
  (Tuple Integer Integer (Tensor 2 Float) Bool Bool (Tensor 2 Float) Bool Bool)
  (python "ksc.backends.interpreter.arrays:contract") (cost 1000) (partial 1) ($prim "$contract")
  ($method "ks::by_loops") ($runtime "contract.h")
  ($definitions "product_definitions.h"))

(edef $contract_by_blas (Tensor 2 Float)
  (Tuple Integer Integer (Tensor 2 Float) Bool Bool (Tensor 2 Float) Bool Bool)
  (python "ksc.backends.interpreter.arrays:contract") (cost 1000) (partial 1)
  (fwd [fwd $contract]) (rev [rev $contract]) ($prim "$contract")
  ($method "ks::by_blas") ($runtime "contract.h")
  ($definitions "product_definitions.h") ($library "BLAS"))

(assoc blas $contract $contract_by_blas)

(def [fwd $contract] (Tensor 2 Float)
  ((p : Tuple Integer Integer (Tensor 2 Float) Bool Bool (Tensor 2 Float) Bool Bool)
   (dp : Tuple (Tuple) (Tuple) (Tensor 2 Float) (Tuple) (Tuple) (Tensor 2 Float) (Tuple) (Tuple)))
  (let (((n m a ta sa b tb sb) p))
    ($plus ($contract n m (get$3$8 dp) ta true b tb sb)
           ($contract n m a ta sa (get$6$8 dp) tb true))))

(def [rev $contract]
  (Tuple (Tuple) (Tuple) (Tensor 2 Float) (Tuple) (Tuple) (Tensor 2 Float) (Tuple) (Tuple))
  ((p : Tuple Integer Integer (Tensor 2 Float) Bool Bool (Tensor 2 Float) Bool Bool)
   (d : Tensor 2 Float))
  (let (((n m a ta sa b tb sb) p))
    (tuple (tuple) (tuple)
           ($operand_cotangent a ta d false b tb sb) (tuple) (tuple)
           ($operand_cotangent b tb d true a ta sa) (tuple) (tuple))))

; dx(i, k)  =  Σ_j d(i, j) y(j, k)
(def $operand_cotangent (Tensor 2 Float) ((x : Tensor 2 Float) (tx : Bool)
                                          (d : Tensor 2 Float) (td : Bool)
                                          (y : Tensor 2 Float) (ty : Bool) (sy : Bool))
  (if tx
      ($contract ($size 0 x) ($size 1 x) y (not ty) sy d td true)
      ($contract ($size 0 x) ($size 1 x) d td true y (not ty) sy)))
