; Each updates an array about once for each element, and takes (x : Vec Float) (at : Vec Integer).

(def running Float ((x : Vec Float) (at : Vec Integer))
  (dot x (fold (lam ((v : Vec Float) (i : Integer))
                 (update (add i 1) (sin (mul (index i v) (index (add i 1) v))) v))
               x (sub (size x) 1))))

; It only adds, but it reads what it has added.
(def prefix_sums Float ((x : Vec Float) (at : Vec Integer))
  (let (v (fold (lam ((v : Vec Float) (i : Integer))
                  (update (add i 1) (add (index (add i 1) v) (sin (index i v))) v))
                x (sub (size x) 1)))
    (dot v v)))

; The old value is read after the write, and a branch may leave the array alone.
(def scattered Float ((x : Vec Float) (at : Vec Integer))
  (let ((v total)
        (fold (lam ((state : Tuple (Vec Float) Float) (k : Integer))
                (let (((v total) state)
                      (w (if (gt (index k x) 0.0) (update k (cos (mul total (index k v))) v) v)))
                  (tuple w (add (mul 0.5 total) (mul (index 0 v) (index k w))))))
              (tuple x 0.1) at))
    (add total (dot v v))))

; A short inner loop adds into the array, and another reads the array from which it starts.
(def windows Float ((x : Vec Float) (at : Vec Integer))
  (let ((width (add 5 (mod (size x) 2)))
        (v (fold (lam ((v : Vec Float) (i : Integer))
                   (let ((c (sin (index i v)))
                         (v (fold (lam ((w : Vec Float) (j : Integer))
                                    (update (add i j) (add (index (add i j) w) (mul c 0.1)) w))
                                  v width)))
                     (fold (lam ((w : Vec Float) (j : Integer))
                             (update (add i j) (sin (index (add (add i j) 1) v)) w))
                           v width)))
                 x (sub (size x) width))))
    (dot v v)))

; Two arrays change places at every step.
(def swapped Float ((x : Vec Float) (at : Vec Integer))
  (let ((u v) (fold (lam ((state : Tuple (Vec Float) (Vec Float)) (k : Integer))
                      (let ((u v) state) (tuple (update k (sin (mul (index k u) (index k v))) v) u)))
                    (tuple x x) at))
    (dot u v)))

; Rows of a matrix change places, and so do the Integers that say where they are.
(def rows Float ((x : Vec Float) (at : Vec Integer))
  (let ((m order)
        (fold (lam ((state : Tuple (Tensor 2 Float) (Vec Integer)) (i : Integer))
                (let (((m order) state) (j (index i order)) (old ($at i m)))
                  (tuple (update j (map (lam (e : Float) (sin e)) old) (update i ($at j m) m))
                         (update j i order))))
              (tuple (build (tuple (size x) 5) (lam ((i : Integer) (j : Integer)) (index i x))) at)
              (size x)))
    (ts_dot m m)))

(def ragged_rows (Vec (Vec Float)) (x : Vec Float)
  (build (size x) (lam (i : Integer) (constVec (add 1 (mod i 3)) (index i x)))))

(def ragged_cells Float ((x : Vec Float) (at : Vec Integer))
  (let (m (fold (lam ((m : Vec (Vec Float)) (k : Integer))
                  (let (row (index k m))
                    (update k (update 0 (sin (mul (index 0 row) (index 0 (index 0 m)))) row) m)))
                (ragged_rows x) at))
    (ts_dot m m)))

(def ragged_swaps Float ((x : Vec Float) (at : Vec Integer))
  (let (m (fold (lam ((m : Vec (Vec Float)) (i : Integer))
                  (let ((k (mod i 2)) (row (index k m)) (j (index i at)))
                    (update k (if (gt (index i row) (index j row))
                                  (update i (index j row) (update j (sin (index i row)) row))
                                  row)
                            m)))
                (Vec_init x (concat x x)) (size x)))
    (ts_dot m m)))

(def best_so_far Float ((x : Vec Float) (at : Vec Integer))
  (let ((t best) (fold (lam ((state : Tuple (Vec Float) (Vec Float)) (i : Integer))
                         (let (((t best) state) (t (update i (sin (index (index i at) t)) t)))
                           (tuple t (if (eq i 5) t best))))
                       (tuple x x) (size x)))
    (dot t best)))

(def replaced_rows Float ((x : Vec Float) (at : Vec Integer))
  (let (m (fold (lam ((m : Vec (Vec Float)) (i : Integer))
                  (let (row (index (index i at) m))
                    (update i (map (lam (e : Float) (sin (mul e (index 0 (index i m))))) row) m)))
                (ragged_rows x) (size x)))
    (ts_dot m m)))

; A recursion overwrites the array, and lends it to another that only reads.
(def divided Float ((x : Vec Float) (at : Vec Integer))
  (let (v (divide x 0 (size x))) (dot v v)))
(def divide (Vec Float) ((v : Vec Float) (lo : Integer) (hi : Integer))
  (if (lt (sub hi lo) 2)
      v
      (let ((mid (div (add lo hi) 2)) (w (divide (divide v lo mid) mid hi)))
        (update lo (sin (product w (sub mid 1) 2)) w))))
(def product Float ((v : Vec Float) (i : Integer) (count : Integer))
  (if (eq count 0) 1.0 (mul (index i v) (cos (product v (add i 1) (sub count 1))))))

; A loop that ends when the data says so.
(def until Float ((x : Vec Float) (at : Vec Integer))
  (let (v (stride x 0)) (dot v v)))
(def stride (Vec Float) ((v : Vec Float) (i : Integer))
  (if (gte (add i 2) (size v))
      v
      (stride (update (add i 1) (sin (mul (index i v) (index (add i 1) v))) v)
              (add i (if (gt (index i v) 0.0) 1 2)))))
