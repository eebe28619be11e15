"""What the layers above tell the front end. It is quick to import, as the rest is not."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from importlib.machinery import SourceFileLoader
from typing import TypeAlias, TypeVar

from ksc.lang.errors import Source
from ksc.transforms.recipes import Recipe, Signature

F = TypeVar("F", bound=Callable[..., object])

# The name of an intrinsic of `python.transforms`, and its keyword arguments.
Step: TypeAlias = tuple[str, tuple[tuple[str, Hashable], ...]]

ThreadLocals: TypeAlias = dict[int, dict[str, object]]  # the attributes of each, by its `id`

STAGED_AS: dict[Hashable, str] = {}


def staged_as(name: str) -> Callable[[F], F]:
    """In compiled code, the function means this intrinsic of `python.transforms`."""

    def register(function: F) -> F:
        STAGED_AS[function] = name
        return function

    return register


@dataclass
class Memory:
    """What the translations of one function have learnt, by the names of its inputs."""

    pinned: set[str] = field(default_factory=set)  # see Note [Pins]
    constants: dict[str, str] = field(default_factory=dict)  # the globals that were taken for such
    varying: set[str] = field(default_factory=set)  # and those that have since changed
    stretches: bool = False  # see Note [Broadcasting]
    negatives: set[str] = field(default_factory=set)  # see Note [Negative numbers]


class ThreadLocalNeeded(Exception):
    """Staging has a thread of its own, so the caller must say what this object holds for it."""

    def __init__(self, local: object) -> None:
        self.local = local


@dataclass(frozen=True, slots=True)
class Foreign:
    """Another library's array. It is staged like NumPy's, and passed to the entry as it is."""

    value: object
    dtype: object  # NumPy's
    shape: tuple[int, ...]

    @property
    def ndim(self) -> int:
        return len(self.shape)


class Remembering(SourceFileLoader):
    """The loader of a module that was made from this text, whatever its file holds by now."""

    def __init__(self, name: str, path: str, text: str) -> None:
        super().__init__(name, path)
        self.text = text


class Wrapper:
    """A callable that means another, with transforms applied to it in order."""

    __slots__ = ()
    _function: object
    _steps: tuple[Step, ...]


@dataclass(frozen=True, slots=True)
class KsCode:
    sources: tuple[Source, ...]
    cpp: tuple[tuple[str, str], ...]
    overloads: Sequence[tuple[Recipe, Signature]]


class WrittenInKs:
    """A callable that is a function of a `.ks` program."""

    __slots__ = ()

    def _code(self) -> KsCode:
        raise NotImplementedError


class KsModule:
    """Its attributes and items are functions, and never change."""

    __slots__ = ()
