"""The contestants, and how each is measured on a workload, in a process of its own.

ksc and JAX are imported only inside those processes, so that neither is charged for the other's
memory.
"""

import json
import shlex
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from itertools import count
from pathlib import Path
from typing import Any

from harness import PROGRAMS, isolation
from harness.formats import to_json
from harness.timing import Task, peak_megabytes, repeat
from harness.workloads import Suite, Workload

MIN_RUNS = 3


@dataclass(frozen=True)
class Measurement:
    """`first_call` includes compiling. Growth is the peak's rise after the inputs were made."""

    seconds: float
    output: Any
    first_call: float | None = None
    peak_megabytes: float | None = None
    growth_megabytes: float | None = None


@dataclass(frozen=True)
class Ksc:
    name: str
    caches: Path
    threads: int = 1
    passes: str = "default"

    def measure(self, workload: Workload, seconds: float) -> Measurement:
        cache = self.caches / workload.program
        was_empty = not cache.exists()
        job = partial(self._measure_here, workload, seconds)
        measurement = isolation.call(job, cores=self.threads, cache=cache)
        return measurement if was_empty else replace(measurement, first_call=None)

    def _measure_here(self, workload: Workload, seconds: float) -> Measurement:
        import_module("ksc")  # which is no part of a first call
        return _measure(partial(self.task, workload), workload, seconds)

    def task(self, workload: Workload, inputs) -> Task:
        import ksc
        from harness import gradbench_ksc

        options = {"threads": self.threads, "passes": self.passes}
        path = PROGRAMS / f"{workload.program}.ks"
        match workload.suite:
            case Suite.GRADBENCH:
                module = gradbench_ksc.load(workload.program, **options)
                return gradbench_ksc.task(module, workload.program, workload.function, inputs)
            case Suite.GENERAL:
                function = ksc.grad(ksc.load(path, **options)[workload.function])
            case Suite.PRODUCT:
                function = ksc.load(path, dtype="float32", **options)[workload.function]
        return Task(partial(function, *inputs))


@dataclass(frozen=True)
class Jax:
    name: str = "JAX"

    def measure(self, workload: Workload, seconds: float) -> Measurement | None:
        return isolation.call(partial(self._measure_here, workload, seconds))

    def _measure_here(self, workload: Workload, seconds: float) -> Measurement | None:
        import_module("harness.jitted").start()
        prepare = self.preparer(workload)
        return prepare and _measure(prepare, workload, seconds)

    def preparer(self, workload: Workload) -> Callable[[Any], Task] | None:
        from harness import general_jax, gradbench_jax

        if workload.suite is Suite.GENERAL:
            return partial(general_jax.gradient, getattr(general_jax, workload.program))
        return gradbench_jax.DERIVATIVES.get((workload.program, workload.function))


@dataclass(frozen=True)
class Enzyme(Jax):
    """JAX's programs for the evals that are one gradient, differentiated by `enzyme-ad`."""

    name: str = "Enzyme"

    def preparer(self, workload: Workload) -> Callable[[Any], Task] | None:
        import jax
        from enzyme_ad.jax import enzyme_jax_ir

        if workload.program not in ("gmm", "llsq", "lse", "lstm", "ode"):
            return None
        grad = jax.grad
        jax.grad = lambda function, **options: grad(enzyme_jax_ir()(function), **options)
        return super().preparer(workload)


@dataclass(frozen=True)
class NumPy:
    name: str = "NumPy"

    def measure(self, workload: Workload, seconds: float) -> Measurement:
        return isolation.call(partial(_measure, self._prepare, workload, seconds))

    def _prepare(self, inputs) -> Task:
        rows, columns = inputs
        return Task(lambda: rows @ columns.T)


@dataclass(frozen=True)
class Tool:
    """A command that speaks GradBench's protocol, and times itself."""

    name: str
    command: str

    def measure(self, workload: Workload, seconds: float) -> Measurement | None:
        with isolation.process(shlex.split(self.command), text=True) as tool:
            ids = count()

            def ask(kind: str, **fields: Any) -> Any:
                print(to_json({"id": next(ids), "kind": kind, **fields}), file=tool.stdin)
                tool.stdin.flush()
                return json.loads(tool.stdout.readline())

            try:
                return self._converse(ask, workload, seconds)
            except (ValueError, KeyError, TypeError) as error:
                raise isolation.Failure(f"its replies break the protocol: {error!r}") from error

    def _converse(self, ask, workload: Workload, seconds: float) -> Measurement | None:
        ask("start", eval=workload.program)
        if not ask("define", module=workload.program)["success"]:
            return None
        given = workload.inputs() | {"min_runs": MIN_RUNS, "min_seconds": seconds}
        reply = ask("evaluate", module=workload.program, function=workload.function, input=given)
        if not reply["success"]:
            raise isolation.Failure(reply.get("error", "it reported a failure"))
        times = [t["nanoseconds"] for t in reply["timings"] if t["name"] == "evaluate"]
        return Measurement(min(times) / 1e9, reply["output"])


Contestant = Ksc | Jax | NumPy | Tool


def _measure(prepare: Callable[[Any], Task], workload: Workload, seconds: float) -> Measurement:
    inputs = workload.inputs()
    before = peak_megabytes()
    start = time.perf_counter()
    task = prepare(inputs)
    task.run()
    first_call = time.perf_counter() - start
    result, times = repeat(task.run, MIN_RUNS, seconds)
    peak = peak_megabytes()
    return Measurement(min(times) / 1e9, task.output(result), first_call, peak, peak - before)
