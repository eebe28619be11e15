"""The rest of Python and NumPy, written in the Python that ksc compiles.

The modules mirror those that they stand for. Nothing here is ever run by CPython.
"""

from ksc.python.dispatch import PENDING
from ksc.python.library import (  # noqa: F401
    array_standard,
    builtins,
    calculus,
    complex,
    complex_inverses,
    creation,
    histograms,
    indexing,
    itertools,
    joining,
    linalg,
    logic,
    mapping,
    math,
    matrices,
    padding,
    polynomials,
    products,
    reductions,
    sets,
    shapes,
    sorting,
    statistics,
    ufuncs,
)

# The rules for a package that ksc does not need are loaded once the program has imported it.
PENDING.update({name: f"{__name__}.{name}" for name in ("logging", "numba")})
PENDING["scipy._lib._array_api"] = f"{__name__}.array_api"
PENDING["array_api_compat.numpy.linalg"] = f"{__name__}.array_api_compat"
PENDING["scipy.integrate"] = f"{__name__}.quadrature"
PENDING["scipy.spatial.distance"] = f"{__name__}.distances"
PENDING["scipy.special._basic"] = f"{__name__}.combinatorics"
PENDING["numpy.fft"] = f"{__name__}.fft"
PENDING["numpy.ma"] = f"{__name__}.masked"
PENDING["numpy.polynomial"] = f"{__name__}.series"
PENDING.update(
    {
        f"scipy.{name}": f"{__name__}.scipy_{name}"
        for name in ("fft", "linalg", "signal", "special", "stats")
    }
)
PENDING["scipy.sparse"] = f"{__name__}.scipy_sparse"
PENDING["scipy.sparse.linalg"] = f"{__name__}.scipy_sparse_linalg"
