"""The kernels of a checkout of NPBench, as each contestant runs them. None is changed."""

import copy
import json
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path

import numpy as np

# The modules that each contestant may run. Numba has a serial, a parallel and a `prange` version.
VERSIONS = {
    "ksc": "numpy",
    "NumPy": "numpy",
    "Numba": "numba_n",
    "Numba parallel": "numba_np",
    "Numba prange": "numba_npr",
    "ksc gradient": "numpy",
    "JAX gradient": "jax",
}


@dataclass(frozen=True)
class Kernel:
    root: Path
    name: str
    size: str

    @property
    def info(self) -> dict:
        return json.loads((self.root / "bench_info" / f"{self.name}.json").read_text())["benchmark"]

    def module(self, suffix: str = ""):
        sys.path.insert(0, str(self.root))
        folder = self.info["relative_path"].replace("/", ".")
        return import_module(f"npbench.benchmarks.{folder}.{self.info['module_name']}{suffix}")

    def arguments(self) -> list:
        known, init = dict(self.info["parameters"][self.size]), self.info.get("init")
        if init:
            made = getattr(self.module(), init["func_name"])(*map(known.get, init["input_args"]))
            names = init["output_args"]
            known |= zip(names, made if len(names) > 1 else [made], strict=False)
        return [known[name] for name in self.info["input_args"]]

    def timer(self, contestant: str, threads: int) -> Callable[[], float]:
        """A function that runs it once, and gives the seconds that it took."""
        function = getattr(self.module(f"_{VERSIONS[contestant]}"), self.info["func_name"])
        args = self.arguments()
        wrt = tuple(k for k, x in enumerate(args) if np.ndim(x) and _is_inexact(x))
        if contestant.endswith("gradient") and not wrt:
            raise LookupError("it takes no array of floats")
        if contestant == "JAX gradient":
            function, args = _jax_gradient(function, args, wrt), []
        elif contestant.startswith("ksc"):
            import ksc

            if contestant == "ksc":
                function = ksc.jit(function, threads=threads)
            else:
                function = ksc.grad(ksc.jit(self._loss(function), threads=threads), wrt)

        def run() -> float:
            own = args if contestant.endswith("gradient") else copy.deepcopy(args)
            start = time.perf_counter()
            function(*own)
            return time.perf_counter() - start

        return run

    def _loss(self, function):
        """JAX's versions return what the others write."""
        before = [_jogged(x) for x in replace(self, size="S").arguments()]
        function(*(after := copy.deepcopy(before)))
        roles = tuple(
            "in" if np.array_equal(*x) else "out" for x in zip(before, after, strict=True)
        )

        def loss(*args):
            result = function(*args)
            written = [x for x, role in zip(args, roles, strict=True) if role == "out"]
            return _energy([result, written], np)

        return loss


def _is_inexact(x) -> bool:
    return np.issubdtype(np.result_type(x), np.inexact)


def _jogged(x):
    """Moved by a few ulps, since a kernel's own input may be a fixed point of it."""
    if not (np.ndim(x) and _is_inexact(x)):
        return x
    ulps = np.random.default_rng(0).integers(0, 64, x.shape)
    return (x * (1 + ulps * np.finfo(x.dtype).eps)).astype(x.dtype)


def _energy(value, xp):
    """The sum of the squares of its floats."""
    if isinstance(value, (tuple, list)):
        return sum([_energy(part, xp) for part in value], 0.0)
    if value is None or xp.asarray(value).dtype.kind not in "fc":
        return 0.0
    return xp.sum(xp.real(value * xp.conj(value)))


def _jax_gradient(function, args, wrt):
    import jax

    from harness import jitted

    jitted.start()

    def loss(arrays):
        given = dict(zip(wrt, arrays, strict=True))
        fixed = (jax.numpy.asarray(x) if np.ndim(x) else x for x in args)
        return _energy(function(*(given.get(k, x) for k, x in enumerate(fixed))), jax.numpy)

    run = jitted.jitted(jax.grad(loss), ([args[k] for k in wrt],)).run
    if not any(np.any(slope) for slope in run()):
        raise LookupError("JAX's version returns nothing that depends on its floats")
    return run
