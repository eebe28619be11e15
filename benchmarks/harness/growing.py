"""Programs that grow in one way each. All define `f`, whose first parameter is differentiated."""

import importlib.util
import resource
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import ksc


def _of_x(body: str) -> str:
    return f"(def f Float (x : Float) {body})"


def _lets(steps: list[str]) -> str:
    return f"(let ({' '.join(f'(x {step})' for step in steps)}) x)"


def _total(terms: list[str]) -> str:
    return f"(let ((s 0.0) {' '.join(f'(s (add s {term}))' for term in terms)}) s)"


def _python(params: str, lines: list[str], helpers: str = "") -> str:
    body = "".join(f"    {line}\n" for line in lines)
    return f"from math import cos, sin\n\n{helpers}\ndef f({params}):\n{body}"


def ks_line(n):
    return _of_x(_lets([f"(add (sin x) (mul x 0.{k}1))" for k in range(n)]))


def ks_branches(n):
    return _of_x(_lets([f"(if (lt x 0.{k}1) (sin x) (mul x (cos x)))" for k in range(n)]))


def ks_arms(n):
    arms = "".join(f"(if (lt x {k}.0) (mul x (sin (mul x {k}.5))) " for k in range(n))
    return _of_x(f"{arms}x{')' * n}")


def ks_calls(n):
    chain = [f"(def f{k + 1} Float (x : Float) (sin (f{k} x)))" for k in range(n)]
    return "\n".join(["(def f0 Float (x : Float) x)", *chain, _of_x(f"(f{n} x)")])


def ks_parameters(n):
    params = " ".join(f"(x{k} : Float)" for k in range(n))
    return f"(def f Float ({params}) {_total([f'(sin (mul x0 x{k}))' for k in range(n)])})"


def ks_tuple(n):
    """The tuple is the state of a loop."""
    wide, names = f"(Tuple {'Float ' * n})", " ".join(f"x{k}" for k in range(n))
    step = " ".join(f"(sin (mul x{k} x{(k + 1) % n}))" for k in range(n))
    return f"""(def f Float ((t : {wide}) (steps : Integer))
      (let (({names}) (fold (lam (a : Tuple {wide} Integer)
                              (let (({names}) (get$1$2 a)) (tuple {step})))
                            t steps))
        {_total(names.split())}))"""


def ks_loops(n):
    sweep = "(build (size x) (lam (i : Integer) (mul (sum x) (sin (add (index i x) 0.{}1)))))"
    return f"(def f Float (x : Vec Float) (sum {_lets([sweep.format(k) for k in range(n)])}))"


def python_line(n):
    return _python("x", [*(f"x = sin(x) + x * 0.{k}1" for k in range(n)), "return x"])


def python_branches(n):
    step = "if x < 0.{}1:\n        x = sin(x)\n    else:\n        x = x * cos(x)"
    return _python("x", [*map(step.format, range(n)), "return x"])


def python_arms(n):
    arms = [f"{'el' * (k > 0)}if x < {k}.0:\n        x = x * sin(x * {k}.5)" for k in range(n)]
    return _python("x", [*arms, "return x"])


def python_returns(n):
    arms = [f"if x < {k}.0:\n        return x * sin(x * {k}.5)" for k in range(n)]
    return _python("x", [*arms, "return x"])


def python_calls(n):
    helpers = "".join(f"def f{k}(x):\n    return sin(x) * 1.{k}1\n" for k in range(n))
    return _python("x", [*(f"x = f{k}(x)" for k in range(n)), "return x"], helpers)


def python_parameters(n):
    terms = [f"s += sin(x0 * x{k})" for k in range(n)]
    return _python(", ".join(f"x{k}" for k in range(n)), ["s = 0.0", *terms, "return s"])


def python_tuple(n):
    step = ", ".join(f"sin(t[{k}] * t[{(k + 1) % n}])" for k in range(n))
    return _python("t, steps", ["for _ in range(steps):", f"    t = {step}", "return sum(t)"])


def python_loops(n):
    sweeps = [f"x = x.sum() * np.sin(x + 0.{k}1)" for k in range(n)]
    return _python("x", [*sweeps, "return x.sum()"], "import numpy as np\n")


@dataclass(frozen=True)
class Family:
    """`text` and `arguments` take the size."""

    text: Callable[[int], str]
    usual: int
    arguments: Callable[[int], tuple] = lambda n: (0.5,)

    def function(self, n: int, folder: Path, **options):
        if self.text.__name__.startswith("ks"):
            return ksc.loads(self.text(n), **options).f
        path = folder / f"{self.text.__name__}{n}.py"
        path.write_text(self.text(n))
        spec = importlib.util.spec_from_file_location(path.stem, path)
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        return ksc.jit(module.f, **options)


FAMILIES = {
    text.__name__: Family(text, *rest)
    for texts, *rest in [
        ((ks_line, python_line), 200),
        ((ks_branches, python_branches), 50),
        ((ks_arms, python_arms, python_returns), 20),
        ((ks_calls, python_calls), 100),
        ((ks_parameters, python_parameters), 50, lambda n: (0.5,) * n),
        ((ks_tuple, python_tuple), 30, lambda n: ((0.5,) * n, 3)),
        ((ks_loops, python_loops), 10, lambda n: (np.full(4, 0.1),)),
    ]
    for text in texts
}


def first_gradient(name: str, n: int) -> tuple[float, float, float]:
    """The processor seconds of ksc and of the C++ compiler, and the larger peak in megabytes."""

    def usage(who: int) -> tuple[float, float]:
        used = resource.getrusage(who)
        return used.ru_utime + used.ru_stime, used.ru_maxrss / 1024

    family = FAMILIES[name]
    ksc.grad(ksc.loads(_of_x("(sin x)")).f)(0.5)  # what every program needs is then ready
    start, (before, _) = time.process_time(), usage(resource.RUSAGE_CHILDREN)
    with TemporaryDirectory() as folder:
        ksc.grad(family.function(n, Path(folder)))(*family.arguments(n))
    (_, own_peak), (after, peak) = map(usage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return time.process_time() - start, after - before, max(own_peak, peak)
