; Matrix factorisation: a rating is predicted by the inner product of a user's and an item's
; factors. The known ratings are scattered, so the loss gathers rows and its gradient scatters them.

(def loss Float ((factors : Tuple (Vec (Vec Float)) (Vec (Vec Float)))
                 (users : Vec Integer)
                 (items : Vec Integer)
                 (ratings : Vec Float))
  (let ((user_factors item_factors) factors)
    (sumbuild (size ratings) (lam (i : Integer)
      (let (error (sub (dot (index (index i users) user_factors)
                            (index (index i items) item_factors))
                       (index i ratings)))
        (mul error error))))))
