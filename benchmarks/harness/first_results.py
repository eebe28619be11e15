"""The time to a first result. Each function here runs in a process of its own."""

import resource
import time
from dataclasses import dataclass
from functools import partial
from importlib import import_module

import numpy as np

from harness.contestants import Jax, Ksc
from harness.timing import Task


@dataclass(frozen=True)
class InPython:
    """A transform of a function below, which is given NumPy or JAX's copy of it."""

    transform: str
    function: str

    @property
    def name(self) -> str:
        return f"Python: {self.transform} of {self.function}"

    def inputs(self):
        return np.linspace(0.0, 1.0, 50)

    def task(self, library: str, x) -> Task:
        module = import_module(library)
        numpy = np if library == "ksc" else module.numpy
        function = getattr(module, self.transform)(partial(globals()[self.function], np=numpy))
        if library == "ksc":
            return Task(partial(function, x))
        return import_module("harness.jitted").jitted(function, (x,))


def log_sum_exp(x, np):
    top = np.max(x)
    return top + np.log(np.sum(np.exp(x - top)))


def rosenbrock(x, np):
    return np.sum(100.0 * (x[1:] - x[:-1] ** 2) ** 2 + (1.0 - x[:-1]) ** 2)


def processor_time() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def of_ksc(case, clock, *, counts_import: bool) -> float:
    inputs = case.inputs()
    before = clock()
    import_module("ksc")
    start = before if counts_import else clock()
    own = isinstance(case, InPython)
    task = case.task("ksc", inputs) if own else Ksc("ksc", None).task(case, inputs)
    task.run()
    first = clock()
    task.run()
    return first - start - (clock() - first if counts_import else 0)


def of_jax(case, clock) -> float | None:
    import_module("harness.jitted").start()
    prepare = partial(case.task, "jax") if isinstance(case, InPython) else Jax().preparer(case)
    if prepare is None:
        return None
    inputs = case.inputs()
    start = clock()
    prepare(inputs).run()
    return clock() - start


def of_kernel(kernel, clock, contestant: str) -> float:
    run = kernel.timer(contestant, 1)
    start = clock()
    run()
    return clock() - start
