"""Files that a release wrote, which every later release must open. Never generate them again.

`format1.kso` is from `ksc diff model.ks loss`, and `format1.pickle` holds a module and transforms.
`python1.pickle` holds Python functions: a closure with a rule, a checkpoint and a call of `.ks`,
under each transform, and the Module of a file that has a class. Their files no longer exist.
"""

import pickle
from pathlib import Path

import numpy as np
import pytest

import ksc
from ksc.api import pickling
from ksc.lang.limits import FORMAT_VERSION

STORED = Path(__file__).parent / "stored"
W, ROWS = np.array([0.5, -1.0]), np.array([[1.0, 2.0], [0.5, -1.0]])


def loss(w):
    scores = 1 / (1 + np.exp(-ROWS @ w))
    return scores.max() + 1 / scores.prod() / 8 + np.sin(np.sin((w[0] + 0.25) ** 4))


def slopes(f, step):
    return np.array([(f(W + d) - f(W - d)) / (2 * step) for d in step * np.eye(2)])


def test_a_stored_program_runs_and_differentiates_again():
    m = ksc.load(STORED / "format1.kso", backend="interpreter")
    reverse = m["[rev loss]"]
    assert m.loss(W, ROWS) == pytest.approx(loss(W))
    assert reverse((W, ROWS), 1.0)[0] == pytest.approx(slopes(loss, 1e-6))
    _, (curvature, _) = ksc.jvp(reverse, ((W, ROWS), 1.0), (([1.0, 0.0], 0 * ROWS), 0.0))
    assert curvature == pytest.approx(slopes(lambda w: reverse((w, ROWS), 1.0)[0], 1e-6)[0])


def test_a_stored_pickle_runs(monkeypatch):
    monkeypatch.setenv("KSC_CXXFLAGS", "-O0")
    module, batched, hvp, hessian = pickle.loads((STORED / "format1.pickle").read_bytes())
    [value], [gradient] = batched(W[None], ROWS)
    assert value == pytest.approx(loss(W))
    assert gradient == pytest.approx(slopes(loss, 1e-6))
    assert dir(module) == ["loss", "nest", "settle"]
    assert hvp(W, [1.0, 0.0], ROWS) == pytest.approx(hessian(W, ROWS)[0])


def test_stored_python_functions_run():
    """With their globals, they are transforms of 0.5 + 3 a³ + a² + 6 b³ + b²."""
    made, w = pickle.loads((STORED / "python1.pickle").read_bytes()), np.array([1.0, 2.0])
    [value], [gradient] = made["batched"](w[None])
    assert (value, list(gradient)) == (56.5, [11, 76])
    assert list(made["hvp"](w, np.array([1.0, 0.0]))) == [20, 0]
    assert made["hessian"](w).tolist() == [[20, 0], [0, 74]]
    assert ksc.grad(made["module"].area)(3.0) == 6


def test_what_is_written_states_its_format_and_a_later_one_is_refused(command, monkeypatch):
    source = str(STORED / "model.ks")
    for words in ["diff", source, "settle"], ["build", source, "settle", "--emit", "kso"]:
        assert command(*words).startswith(f"; ksc format {FORMAT_VERSION}\n")
    with pytest.raises(ksc.CompileError, match="Upgrade ksc"):
        ksc.loads(f"; ksc format {FORMAT_VERSION + 1}\n")
    with monkeypatch.context() as later:
        later.setattr(pickling, "FORMAT_VERSION", FORMAT_VERSION + 1)
        stored = pickle.dumps(ksc.load(source))
    with pytest.raises(ksc.CompileError, match="upgrade ksc"):
        pickle.loads(stored)
