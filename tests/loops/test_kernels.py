"""Tuned code agrees with untuned code on every target, at sizes on both sides of its vectors."""

import platform
import re
import shutil
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import ksc

KERNELS = (Path(__file__).parent / "kernels.ks").read_text(encoding="utf-8")
NAMES = re.findall(r"^\(def (\w+) Float \(a :", KERNELS, re.MULTILINE)
ON_VECTORS = ["products", "mixture", "clamped", "functions"]  # these use all of the runtime's lanes
SHAPES = [(0, 0), (1, 1), (19, 3), (51, 6), (3, 75)]

# A target: its compiler, its flags, the processor's feature that it needs, and its options.
TARGETS = {
    "native": ("g++", "", "", {"threads": 2}),
    "float32": ("g++", "", "", {"dtype": "float32"}),
    "avx2": ("g++", "-march=x86-64-v3", "avx2", {"passes": "loops"}),
    "baseline": ("g++", "-march=x86-64", "sse2", {"passes": "loops"}),
    "clang": ("clang++", "", "", {"passes": "loops"}),
}


def matrix(shape):
    return np.random.default_rng(0).uniform(-0.9, 0.9, shape)


@cache
def untuned(name):
    """The generated programs hold this to the interpreter, which is too slow for these sizes."""
    return ksc.value_and_grad(ksc.loads(KERNELS, threads=1, passes="skip")[name])


@cache
def expected(name, shape):
    return untuned(name)(matrix(shape))


@pytest.mark.parametrize("target", TARGETS)
def test_values_and_gradients(target, monkeypatch):
    compiler, flags, feature, options = TARGETS[target]
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    if feature and (
        platform.machine() != "x86_64" or feature not in Path("/proc/cpuinfo").read_text()
    ):
        pytest.skip(f"this processor has no {feature}")
    monkeypatch.setenv("CXX", compiler)
    monkeypatch.setenv("KSC_CXXFLAGS", flags)
    module = ksc.loads(KERNELS, **{"threads": 1, **options})
    tolerance = 2e-4 if target == "float32" else 1e-11
    for name in NAMES if target == "native" else ON_VECTORS:
        compiled = ksc.value_and_grad(module[name])
        for shape in SHAPES:
            for got, wanted in zip(compiled(matrix(shape)), expected(name, shape), strict=True):
                scale = np.abs(wanted).max(initial=1)
                np.testing.assert_allclose(
                    got, wanted, 0, tolerance * scale, False, f"{name} {shape}"
                )


PRODUCT = """
(def corner Float ((a : Tensor 2 Float) (b : Tensor 2 Float)) (index (tuple 0 0) (matmul a b)))
(def product (Vec (Vec Float)) ((a : Vec (Vec Float)) (b : Vec (Vec Float)))
  (map (lam (row : Vec Float)
         (map (lam (column : Vec Float)
                (sumbuild (size row) (lam (k : Integer) (mul (index k row) (index k column)))))
              b))
       a))
"""


@pytest.mark.parametrize("passes", ["default", "loops"])
def test_a_product_of_several_blocks_and_its_bounds(passes):
    product = ksc.loads(PRODUCT, passes=passes, threads=2).product
    a, b = matrix((67, 1100)), matrix((301, 1100))[::-1]
    np.testing.assert_allclose(product(a, b), a @ b.T, atol=1e-11)
    np.testing.assert_allclose(product(a[:, :50], b), a[:, :50] @ b[:, :50].T, atol=1e-11)
    with pytest.raises(ksc.ExecutionError, match=r"<string>:\d+:\d+: index 50 is out of range"):
        product(a, b[:, :50])


def test_a_zero_cotangent_stays_zero_in_a_product():
    a, b = matrix((20, 20)), matrix((20, 20))
    b[3, 7] = np.inf
    wanted = np.zeros_like(a)
    wanted[0] = b[:, 0]
    np.testing.assert_array_equal(ksc.grad(ksc.loads(PRODUCT).corner)(a, b), wanted)


def test_a_shared_reciprocal_that_overflows_is_not_used():
    text = """(def f Float ((v : Tuple Float Float Float) (x : Float))
                (let ((a b c) v)
                  (mul 1e-20 (add (div a x) (sub (mul 2.0 (div b x)) (div c x))))))"""
    gradient = ksc.grad(ksc.loads(text).f)
    for x in 4.0, 1e-310:
        assert gradient((0.0, 0.0, 0.0), x) == pytest.approx((1e-20 / x, 2e-20 / x, -1e-20 / x))


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_exp_on_vectors_over_its_whole_range(dtype):
    exp = ksc.loads("(def f (Vec Float) (v : Vec Float) (exp v))", dtype=dtype).f
    limits = np.finfo(dtype)
    ends = np.log([limits.smallest_subnormal, limits.max / 2])
    x = np.linspace(*ends, 100_001, dtype=dtype)
    np.testing.assert_array_max_ulp(exp(x), np.exp(x.astype(np.longdouble)).astype(dtype), 2)
    special = exp([0, np.nan, np.inf, -np.inf, 1e30, -1e30])
    np.testing.assert_array_equal(special, [1, np.nan, np.inf, 0, np.inf, 0])
