"""The rest of Python and NumPy, written in the Python that ksc compiles.

The modules mirror those that they stand for. Nothing here is ever run by CPython.
"""

from ksc.python.dispatch import PENDING
from ksc.python.library import (  # noqa: F401
    builtins,
    calculus,
    complex,
    creation,
    indexing,
    joining,
    logic,
    math,
    matrices,
    padding,
    products,
    reductions,
    sets,
    shapes,
    statistics,
    ufuncs,
)

# The rules for a package that ksc does not need are loaded once the program has imported it.
PENDING.update({"numba": f"{__name__}.numba"})
