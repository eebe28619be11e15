; The Floats of any value as one vector, in the order in which they would be printed; and back.

(def $numbers (Vec Float) (v : Vec Float) v (expand 1))
(forall (T)
  (def $numbers (Vec Float) (x : T) (get$2$2 ($poured x (tuple 0 ($zeros 0.0 ($tally x)))))))

; How many there are. `$poured` writes them into a vector, and moves on the place for the next.
; `$filled` gives a value like another, with those of a vector from some place on.

(def $tally Integer (x : Float) 1 (expand 1))
(def $poured (Tuple Integer (Vec Float)) ((x : Float) (into : Tuple Integer (Vec Float)))
  (let ((next v) into) (tuple (add next 1) (update next x v)))
  (expand 1))
(def $filled Float ((like : Float) (v : Vec Float) (start : Integer)) (index start v) (expand 1))

(forall (T (holds T Integer Bool String $Bog (Tuple)))
  (def $tally Integer (x : T) 0 (expand 1))
  (def $poured (Tuple Integer (Vec Float)) ((x : T) (into : Tuple Integer (Vec Float))) into
    (expand 1))
  (def $filled T ((like : T) (v : Vec Float) (start : Integer)) like (expand 1)))

(forall (n)
  (def $tally Integer (t : Tensor n Float) ($count (size t)) (expand 1))
  (def $filled (Tensor n Float) ((like : Tensor n Float) (v : Vec Float) (start : Integer))
    (build (size like) (lam (i : Index n) (index (add start ($offset i (size like))) v)))
    (expand 1)))

(forall (n T)
  (def $tally Integer (t : Tensor n T) (sumbuild (size t) (lam (i : Index n) ($tally (index i t))))
    (expand 1))
  (def $poured (Tuple Integer (Vec Float)) ((t : Tensor n T) (into : Tuple Integer (Vec Float)))
    ($loop (i ($size 0 t)) ((carry into into)) ($poured ($at i t) into))
    (expand 1))
  (def $filled (Tensor n T) ((like : Tensor n T) (v : Vec Float) (start : Integer))
    (let ((_ starts) ($loop (k ($count (size like))) ((carry next start) (stack))
                       (tuple (add next ($tally ($element k like))) next)))
      (build (size like) (lam (i : Index n)
        ($filled (index i like) v (index ($offset i (size like)) starts)))))
    (expand 1)))

(forall (T ...)
  (def $tally Integer (t : Tuple T ...)
    (let (((x ...) t) (count 0) (count (add count ($tally x))) ...) count)
    (expand 1))
  (def $poured (Tuple Integer (Vec Float)) ((t : Tuple T ...) (into : Tuple Integer (Vec Float)))
    (let (((x ...) t) (into ($poured x into)) ...) into)
    (expand 1))
  (def $filled (Tuple T ...) ((like : Tuple T ...) (v : Vec Float) (start : Integer))
    (let (((x ...) like) (counts (Vec_init start ($tally x) ...)))
      (tuple ($filled x v (sum (slice counts 0 (add ($position x) 1)))) ...))
    (expand 1)))
