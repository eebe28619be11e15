"""The examples recover the truth that their data was made from. `test_dask.py` runs Dask's."""

import runpy
from pathlib import Path

import pytest
from numpy.testing import assert_allclose


def example(name):
    return runpy.run_path(str(Path(__file__).parents[1] / "examples" / f"{name}.py"))


def test_tomography(tmp_path):
    words = ["--size", "32", "--iterations", "15", "-o", str(tmp_path / "speeds.png")]
    assert example("tomography")["main"](words) < 0.4


def test_kalman(tmp_path):
    fit = example("kalman")
    found, errors = fit["main"](["--size", "2000", "-o", str(tmp_path / "filter.png")])
    assert all(errors < 0.25 * fit["TRUTH"])
    assert all(abs(found - fit["TRUTH"]) < 3 * errors)


def test_force_field(tmp_path):
    fit = example("force_field")
    words = ["--atoms", "20", "--frames", "150", "-o", str(tmp_path / "chain.png")]  # so it folds
    drift, found = fit["main"](words)
    assert drift < 0.02
    assert_allclose(found, fit["TRUTH"], rtol=0.1)


def test_predator_prey(tmp_path):
    fit = example("predator_prey")
    assert_allclose(fit["main"](["-o", str(tmp_path / "fit.png")]), fit["TRUTH"], rtol=0.1)
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")


def test_phylogeny():
    fit = example("phylogeny")
    assert_allclose(fit["main"](), fit["LENGTHS"], rtol=0.1, atol=0.005)


def test_throw(tmp_path):
    pytest.importorskip("torch")
    misses = example("throw")["main"](["-o", str(tmp_path / "throw.png")])
    assert misses["untrained"] > 5
    assert misses["trained"] < 0.3
