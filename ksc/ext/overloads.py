"""Teaching the Python front end a function that it lacks."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from ksc.api.guard import guarded

F = TypeVar("F", bound=Callable[..., object])


@guarded
def overload(target: object) -> Callable[[F], F]:
    """Decorates a Python function, which compiled code then calls in place of `target`.

    For a ufunc, it is given one element of each input, and ksc does the broadcasting. For a method,
    `target` is its descriptor, such as `np.ndarray.ptp`.
    """
    from ksc.python import translation

    return translation.overload(target)
