"""An oracle's result at one point, against which other results are judged.

Note [Mistakes]
A few programs hold one operation that may fail. If it does, any stage must report its line, or
else have dropped it as unused work. The oracle is the program *mended*, with an odd number in place
of the failure: a result that never needed the operation is the same as the mended program's.
"""

from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from generator.values import Value
from ksc.backends.interpreter.machine import OutOfSteps, interpret
from ksc.lang.errors import ExecutionError

MOST_STEPS = 200_000
_NOISY_RUNS = 12


class Fault(Exception):
    def __init__(self, stage, symptom, detail=""):
        super().__init__(stage, symptom, detail)
        self.kind, self.detail = f"{stage}: {symptom}", str(detail)


class Unsuitable(Exception):
    """The program can tell nothing, for the reason given."""


@contextmanager
def stage(name):
    """Whatever is raised inside is the fault of this stage."""
    try:
        yield
    except (Fault, Unsuitable):
        raise
    except OutOfSteps:
        raise Unsuitable("too slow") from None
    except Exception as error:
        raise Fault(name, type(error).__name__, error) from error


def outcome(run, *args, **options):
    """The leaves of a result, or the program's error."""
    try:
        return run(*args, **options)
    except OutOfSteps:
        raise
    except ExecutionError as error:
        return error


@dataclass
class Trial:
    symbols: object
    oracle: object  # a function or a body of the core IR
    args: tuple
    dtype: str
    expected: Value
    failure: str | None = None  # "FILE:LINE:", if the program fails there. See Note [Mistakes]
    sizes: dict | None = None

    def run(self, code, **options):
        """Interprets other code at this point."""
        options = {"dtype": self.dtype, "max_steps": MOST_STEPS, **options}
        return outcome(interpret, self.symbols, code, self.args, **options)

    def judge(self, name, actual):
        where = f"at sizes {self.sizes}" if self.sizes else f"given {self.args}"
        if isinstance(actual, ExecutionError):
            if not self.failure:
                raise Fault(name, "a sound program fails", f"{where}: {actual}")
            if not str(actual).startswith(self.failure):
                raise Fault(name, "an error is misplaced", f"{where}: {actual}; not {self.failure}")
        elif not self._agrees(Value(actual)):
            symptom = "an error is lost" if self.failure else "the result is wrong"
            raise Fault(name, symptom, f"{where}:\n{actual}\nis not\n{self.expected.leaves}")

    def _agrees(self, actual):
        distances = self.expected.distances(actual)
        scale = np.abs(self.expected.floats).max(initial=1)
        if distances.max(initial=0) <= 32 * np.finfo(self.dtype).eps * scale:
            return True
        return distances.max() <= 4 * self._rounding

    @cached_property
    def _rounding(self):
        """How far rounding can move the result: as far as noise in the result of each operation."""
        rng, size = np.random.default_rng(0), 4 * np.finfo(self.dtype).eps

        def noisy(leaf):
            if isinstance(leaf, np.floating):
                return leaf * leaf.dtype.type(1 + size * rng.standard_normal())
            if isinstance(leaf, np.ndarray) and leaf.dtype.kind == "f":  # a term of a sum, perhaps
                return leaf * (1 + size * rng.standard_normal(leaf.shape)).astype(leaf.dtype)
            return leaf

        def observe(function, operands, results, place):
            return tuple(map(noisy, results))

        runs = [self.run(self.oracle, observe=observe) for _ in range(_NOISY_RUNS)]
        return max(
            np.inf if isinstance(run, ExecutionError) else self._farthest(run) for run in runs
        )

    def _farthest(self, leaves):
        return self.expected.distances(Value(leaves)).max(initial=0)
