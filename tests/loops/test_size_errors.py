"""C++ makes arrays in the places that they are added to. Its errors must not show that."""

import pytest

import ksc

PROGRAM = """\
(def sines (Vec Float) (n : Integer) (build n (lam (i : Integer) (sin (to_float i)))))
(def rows (Vec (Vec Float)) ((m : Integer) (n : Integer)) (build m (lam (i : Integer) (sines n))))
(def f (Vec Float) ((which : Integer) (a : Integer) (b : Integer) (c : Integer))
  (if (eq which 0)
      (let ((x (sines a))
            (y (sines b))
            (z (sines c))
            (xy (ts_add x y)))
        (ts_add xy z))
  (if (eq which 1)
      (let ((z (sines c))
            (xy (ts_add (sines (add a 0))
                        (if (gt b 2) (sines b) (deltaVec b 0 1.0)))))
        (ts_add z xy))
  (if (eq which 2)
      (ts_add (sines a)
              (sumbuild 5 (lam (i : Integer)
                (sines (if (lt i 3) b c)))))
  (if (eq which 3)
      (ts_add (sines a)
              (if (gt a 0)
                  (ts_add (sines b) (sines c))
                  (sines b)))
      (sum (ts_add (rows 3 a)
                   (ts_add (rows 3 b)
                           (rows c c)))))))))
"""


@pytest.fixture(scope="module")
def backends():
    return [ksc.loads(PROGRAM, backend=name, threads=1).f for name in ("interpreter", "cpp")]


@pytest.mark.parametrize("sizes", [(4, 3, 3), (3, 4, 3), (3, 3, 4), (3, 2, 3)], ids=str)
@pytest.mark.parametrize("which", range(5))
def test_both_backends_blame_one_place(backends, which, sizes):
    def place(f):
        with pytest.raises(ksc.ExecutionError, match="sizes . and . differ") as caught:
            f(which, *sizes)
        return str(caught.value).partition(": ")[0]

    interpreted, compiled = map(place, backends)
    assert compiled == interpreted
