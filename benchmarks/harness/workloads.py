"""What is raced, and at what sizes."""

from dataclasses import dataclass, field
from enum import Enum

import numpy as np

from harness import general_inputs, gradbench_inputs
from harness.formats import NESTED_MODES


class Suite(Enum):
    GRADBENCH = "gradbench"
    GENERAL = "general"
    PRODUCT = "product"


@dataclass(frozen=True)
class Workload:
    """`program` names a .ks file and its inputs' generator, which takes the `sizes`."""

    suite: Suite
    program: str
    function: str
    sizes: dict[str, int] = field(default_factory=dict)
    on_two_threads: bool = False

    @property
    def name(self) -> str:
        has_siblings = self.function in NESTED_MODES or self.suite is Suite.PRODUCT
        sizes = (f"{name}={size}" for name, size in self.sizes.items())
        return " ".join([self.program, *([self.function] if has_siblings else []), *sizes])

    def inputs(self):
        """The same in every process."""
        generators = gradbench_inputs if self.suite is Suite.GRADBENCH else general_inputs
        return getattr(generators, self.program)(np.random.default_rng(0), **self.sizes)


def _gradbench(program, function, on_two_threads=False, **sizes):
    return Workload(Suite.GRADBENCH, program, function, sizes, on_two_threads)


def _general(program, on_two_threads=True, **sizes):
    return Workload(Suite.GENERAL, program, "loss", sizes, on_two_threads)


# Each eval has one of the largest sizes that GradBench gives it, and gmm two smaller ones too.
WORKLOADS = [
    _gradbench("gmm", "jacobian", d=10, k=25, n=1000, on_two_threads=True),
    _gradbench("gmm", "jacobian", d=20, k=50, n=1000, on_two_threads=True),
    _gradbench("gmm", "jacobian", d=64, k=100, n=1000, on_two_threads=True),
    _gradbench("kmeans", "dir", k=1000, n=10_000, d=16, on_two_threads=True),
    _gradbench("llsq", "gradient", n=16_392, m=128, on_two_threads=True),
    _gradbench("lse", "gradient", n=1_280_000, on_two_threads=True),
    _gradbench("lstm", "jacobian", layers=6, characters=8192, bits=14),
    _gradbench("ba", "jacobian", n=356, m=226_730, p=1_255_268, on_two_threads=True),
    _gradbench("ode", "gradient", n=100_000, s=100, on_two_threads=True),
    _gradbench("ht", "jacobian", vertices=10_000, points=51_200, on_two_threads=True),
    _gradbench("det", "gradient", ell=10),
    *(_gradbench(program, modes) for program in ("particle", "saddle") for modes in NESTED_MODES),
    _general("dense", batch=256, inputs=784, width=256),
    _general("convolution", batch=16, channels=8, side=32),
    _general("diffusion", side=128, steps=200),
    _general("ratings", users=10_000, items=2000, known=200_000, rank=16),
    _general("gravity", bodies=1000),
    _general("recurrent", steps=2000, inputs=16, width=32, on_two_threads=False),
    _general("options", n=1_000_000),
    _general("paths", paths=10_000, steps=100),
    Workload(Suite.PRODUCT, "product", "fused", {"n": 2048}),
    Workload(Suite.PRODUCT, "product", "composed", {"n": 2048}),
]
