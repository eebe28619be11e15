"""The core of Python and NumPy, as intrinsics: functions that run on staged values."""

from ksc.python.operations import (  # noqa: F401  (each registers its rules)
    builtins,
    containers,
    creation,
    elementwise,
    indexing,
    kernels,
    operators,
    primitives,
    products,
    reductions,
    sets,
    shapes,
    text,
)
