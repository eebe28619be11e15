"""Python functions as Functions. Each kind of call is translated once, to a `.ks` program."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Mapping, Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass, field, replace
from functools import lru_cache, partial
from types import MethodType
from typing import TYPE_CHECKING, Any

from ksc.api import pickling
from ksc.api.function import Function, named
from ksc.driver.compiler_thread import on_compiler_thread
from ksc.driver.program import Program, Settings
from ksc.driver.progress import progress
from ksc.driver.threads import thread_count
from ksc.lang import forks
from ksc.lang.errors import CompilerBug, ExecutionError
from ksc.lang.limits import FORMAT_VERSION
from ksc.python.hooks import Memory, Step, ThreadLocalNeeded, ThreadLocals, Wrapper

if TYPE_CHECKING:  # `import ksc` does not wait for the front end
    from ksc.python.translation import Translation

_MOST_TRANSLATIONS = 64  # that are kept for one function


@dataclass(frozen=True, slots=True)
class Specialised:
    """A translation, and its program's entry, which takes and gives numbers and arrays."""

    translation: Translation
    entry: Function


@dataclass
class _Versions:
    memory: Memory = field(default_factory=Memory)
    known: list[Specialised] = field(default_factory=list)


@lru_cache(maxsize=1024)
def _versions(*key: Hashable) -> _Versions:
    """They belong to the code, so `grad(lambda w: loss(w, batch))` in a loop compiles once."""
    return _Versions()


@lru_cache(maxsize=256)
def _program(*parts: Any) -> Program:
    """Translations that differ only in their guards share their kernels."""
    return Program(*parts)


class PythonFunction(Wrapper, Function):
    """A Python function, with any transforms. It compiles for each kind of call that it meets."""

    def __init__(self, function: object, settings: Settings, steps: tuple[Step, ...] = ()) -> None:
        self._function, self._settings, self._steps = function, settings, steps
        self._transformed = {}
        self._threads = thread_count(settings.threads)
        self.__name__ = str(getattr(function, "__name__", type(function).__name__))
        self.__qualname__ = str(getattr(function, "__qualname__", self.__name__))
        self.__doc__ = function.__doc__
        for name, _ in steps:
            self.__name__ = self.__qualname__ = f"{name}({self.__name__})"
        if not steps:
            self.__wrapped__, self.__module__ = function, getattr(function, "__module__", __name__)
        self.__call__ = self._caller()

    @property
    def __signature__(self) -> inspect.Signature:
        keeps_it = all(name != "hvp" for name, _ in self._steps) and callable(self._function)
        return inspect.signature(self._function if keeps_it else lambda *args: None)  # type: ignore[arg-type]

    def __repr__(self) -> str:
        return f"<ksc.Function {self.__name__}>"

    def __reduce__(self) -> Any:
        return Snapshot(self).__reduce__()

    def __copy__(self) -> PythonFunction:
        return self

    def __deepcopy__(self, memo: dict[int, object]) -> PythonFunction:
        """Unlike a pickle, a copy goes on reading the same globals."""
        return PythonFunction(deepcopy(self._function, memo), self._settings, self._steps)

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., Any]:
        return self if instance is None else MethodType(self, instance)

    def _versions(self, *, writes: bool) -> _Versions:
        return _versions(
            _code_of(self._function), self._steps, self._settings, self._threads, writes
        )

    def _caller(self) -> Callable[..., Any]:
        function, known = self._function, self._versions(writes=True).known

        def call(*args: object, **named: object) -> Any:
            __tracebackhide__ = True  # from notebooks and pytest
            for version in known:
                if entered := version.translation.enter(function, args, named):
                    break
            else:
                version, entered = self.specialise(args, named)
                known[:] = self._versions(writes=True).known
            try:
                results = version.entry(*entered[0])
            except ExecutionError as error:
                self.raise_unless_mended(error, version)
                known.clear()
                return call(*args, **named)
            return version.translation.leave(results, entered[1])

        return call

    def specialise(
        self, args: Sequence[object], keywords: Mapping[str, object], *, writes: bool = True
    ) -> tuple[Specialised, tuple[tuple[Any, ...], tuple[Any, ...]]]:
        """The version that serves a call, and what its `enter` gives for that call."""
        __tracebackhide__ = True
        versions = self._versions(writes=writes)
        for version in versions.known:
            if entered := version.translation.enter(self._function, args, keywords):
                return version, entered

        def work(thread_locals: ThreadLocals) -> Translation:
            with forks.postponed():  # here, where no garbage is collected, importing is faster
                from ksc.python.translation import translate

            call = self._function, self._steps, args, keywords
            return translate(*call, versions.memory, thread_locals=thread_locals, writes=writes)

        with progress(f"Translating {self.__name__}"):
            translation = staged(work)
        if not (entered := translation.enter(self._function, args, keywords)):
            raise CompilerBug(
                f"{self.__name__}: a translation does not serve the call that made it"
            )
        cpp = tuple(dict.fromkeys((*self._settings.cpp, *translation.cpp)))
        program = _program(
            translation.sources,
            replace(self._settings, dtype=translation.floats, threads=self._threads, cpp=cpp),
        )
        version = Specialised(translation, named(program, translation.entry))
        versions.known[:] = [version, *versions.known[: _MOST_TRANSLATIONS - 1]]
        return version, entered

    def raise_unless_mended(
        self, error: ExecutionError, version: Specialised, *, writes: bool = True
    ) -> None:
        """Raises what Python would have; or returns, and then the call is to be made again."""
        from ksc.python.boundary import errors

        kind, message = errors.cause_of(error, version.translation.raised)
        versions = self._versions(writes=writes)
        if not errors.learns(versions.memory, kind, message):
            raise (errors.python_error(kind, message) if kind else error) from None
        versions.known.clear()

    def then(self, name: str, **options: object) -> Function:
        """With one more transform: the intrinsic of this name in `python.transforms`."""
        step = (
            name,
            tuple((key, tuple(x) if isinstance(x, list) else x) for key, x in options.items()),
        )
        if step not in self._transformed:
            self._transformed[step] = PythonFunction(
                self._function, self._settings, (*self._steps, step)
            )
        return self._transformed[step]


def staged(work: Callable[..., Translation]) -> Translation:
    """Translates on the compiler's thread, with what thread-local objects hold on this one."""
    __tracebackhide__ = True
    thread_locals: ThreadLocals = {}
    while True:
        try:
            return on_compiler_thread(partial(work, thread_locals=thread_locals))
        except ThreadLocalNeeded as need:
            thread_locals[id(need.local)] = vars(need.local)


def as_function(function: Callable[..., Any]) -> Function:
    return function if isinstance(function, Function) else PythonFunction(function, Settings())


@dataclass(frozen=True, slots=True)
class Snapshot:
    """Pickles as its value, in which functions share what they use. See Note [Snapshots]."""

    value: object

    def __reduce__(self) -> Any:
        with forks.postponed():
            from ksc.api import snapshots

        return _unpickle, (FORMAT_VERSION, *snapshots.dump(self.value, {PythonFunction: _reduced}))


def _reduced(f: PythonFunction) -> tuple[object, ...]:
    return _rebuilt, (f._function, asdict(f._settings), f._steps)


def _rebuilt(function: object, settings: Mapping[str, Any], steps: tuple[Step, ...]) -> Function:
    """Stored pickles name this function, and the steps with their options, so those stay."""
    return PythonFunction(function, Settings(**settings), steps)


def _unpickle(format: int, data: bytes, classes: Sequence[type]) -> Any:
    """Stored pickles name this function, so it keeps its name and its parameters."""
    pickling.require_known(format)
    with forks.postponed():
        from ksc.api import snapshots

    return snapshots.load(data, classes)


def _code_of(function: object) -> Hashable:
    while inner := next(
        filter(None, (getattr(function, n, None) for n in ("func", "py_func"))), None
    ):
        function = inner
    code: Hashable = getattr(function, "__code__", None)
    return code or type(function).__qualname__
