"""Programs that a schedule once got wrong."""

import numpy as np
import pytest

import ksc


def test_a_packed_row_is_no_longer_than_its_buffer():
    text = """(def f (Vec Float) ((x : Tensor 2 Float) (w : Tensor 2 Float))
      (let (((n d) (size x)) ((m e) (size w)))
        ($with "vectorize" (build n (lam (i : Integer) (sumbuild m (lam (j : Integer)
          (sin (sumbuild e (lam (k : Integer)
            (mul (index (tuple i k) x) (index (tuple j k) w))))))))))))"""
    f, x = ksc.loads(text).f, np.linspace(0, 1, 185).reshape(37, 5)
    assert f(x, np.zeros((0, 2**40))) == pytest.approx(np.zeros(37))
    assert f(x, x[:3, :4]) == pytest.approx(np.sin(x[:, :4] @ x[:3, :4].T).sum(1))
    assert f(x[:1], x[:3]) == pytest.approx(np.sin(x[:1] @ x[:3].T).sum(1))
