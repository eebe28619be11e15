"""A compiler that differentiates Python and the .ks language, and runs them as C++."""

from ksc.api.function import Function
from ksc.api.jit import checkpoint, custom_jvp, custom_vjp, implicit, jit, stop_gradient
from ksc.api.module import Module, load, loads
from ksc.api.transforms import grad, hessian, hvp, jacobian, jvp, value_and_grad, vjp, vmap
from ksc.lang.errors import ArgumentError, CompileError, ExecutionError, KscError

__all__ = [
    "ArgumentError",
    "CompileError",
    "ExecutionError",
    "Function",
    "KscError",
    "Module",
    "checkpoint",
    "custom_jvp",
    "custom_vjp",
    "grad",
    "hessian",
    "hvp",
    "implicit",
    "jacobian",
    "jit",
    "jvp",
    "load",
    "loads",
    "stop_gradient",
    "value_and_grad",
    "vjp",
    "vmap",
]


def __getattr__(name: str) -> str:
    """Finding the version takes longer than all the imports above."""
    if name != "__version__":
        raise AttributeError(f"module 'ksc' has no attribute {name!r}")
    from importlib.metadata import version

    return version("ksc-autodiff")
