"""Fit a logistic regression to data that is spread over a Dask cluster."""

import dask.array as da
import numpy as np
from dask.distributed import Client
from scipy.optimize import minimize

import ksc
import ksc.interop.dask

MODEL = """
; The negative log likelihood of labels that are 1 or -1.
(def loss Float ((w : Vec Float) (x : Vec (Vec Float)) (label : Vec Float))
  (sumbuild (size x)
            (lam (i : Integer) (softplus (neg (mul (index i label) (dot w (index i x))))))))
"""
TRUTH = np.array([1.5, -2.0, 0.5, 0.0, 1.0])


def sample(rows):
    """The workers make the data, and keep it."""
    rng, chunk = da.random.default_rng(0), rows // 4
    x = rng.standard_normal((rows, len(TRUTH)), chunks=(chunk, -1))
    label = da.sign((x * TRUTH).sum(axis=1) + rng.logistic(size=rows, chunks=chunk))
    return x.persist(), label.persist()


def fit(x, label):
    model = ksc.loads(MODEL, threads=1)  # Dask already keeps every core busy
    objective = ksc.interop.dask.value_and_grad(model.loss, wrt="w")
    return minimize(objective, np.zeros(x.shape[1]), (x, label), method="L-BFGS-B", jac=True)


def main():
    # To use other machines, give Client their scheduler's address.
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        search = fit(*sample(1_000_000))
    print(f"found {search.x.round(2)} in {search.nfev} passes; truly {TRUTH}")


if __name__ == "__main__":
    main()
