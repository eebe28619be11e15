"""Loading a program."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from ksc.api import files, imports, pickling, sources
from ksc.api.function import Function, named
from ksc.api.guard import guarded
from ksc.api.python import PythonFunction, Snapshot
from ksc.driver.program import Program, Settings, no_such_function
from ksc.lang.errors import ArgumentError, CompileError
from ksc.python.hooks import KsModule

Path: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = list[Path] | tuple[Path, ...]

DTYPES = ("float64", "float32")


class _Unknown(CompileError, KeyError):
    """A name in brackets means no function, and a KeyError is what Python expects of that."""


class Module(KsModule):
    """A program. Its attributes are its functions, and nothing else.

    `module["name"]` also takes names that Python does not, such as `"aten::add"`, and structured
    names, such as `"[rev [f Float]]"`.
    """

    __slots__ = ("__dict__", "__functions", "__program")

    def __init__(self, program: Program) -> None:
        self.__program = program
        self.__functions: dict[str, Function] = {}
        program.interface  # noqa: B018 - type checks the program

    def __getitem__(self, name: str) -> Function:
        if not isinstance(name, str):
            raise ArgumentError(f"a function's name is a str, not {name!r}")
        if name not in self.__functions:
            try:
                self.__functions[name] = named(self.__program, name)
            except CompileError as error:
                raise _Unknown(*error.args) from None
        return self.__functions[name]

    def __getattr__(self, name: str) -> Function:
        if name not in self.__program.interface:
            raise AttributeError(no_such_function(name, dir(self)))
        function = self.__dict__[name] = self[name]
        return function

    def __contains__(self, name: object) -> bool:
        return name in self.__program.interface

    def __dir__(self) -> list[str]:
        return list(self.__program.interface)

    def _ipython_key_completions_(self) -> list[str]:
        return dir(self)

    def __repr__(self) -> str:
        files = ", ".join(source.name for source in self.__program.sources)
        return f"<ksc.Module {files}: {', '.join(dir(self))}>"

    def __reduce__(self) -> tuple[Callable[..., Module], tuple[object, ...]]:
        return _unpickle, (pickling.plain_program(self.__program),)


class _PythonModule(Module):
    """The functions of a Python file."""

    __slots__ = ("__name",)

    def __init__(self, name: str, functions: Mapping[str, Function]) -> None:
        self.__name = name
        self.__dict__.update(functions)

    def __getitem__(self, name: str) -> Function:
        if not isinstance(name, str):
            raise ArgumentError(f"a function's name is a str, not {name!r}")
        if name not in self:
            raise _Unknown(no_such_function(name, dir(self)))
        function: Function = self.__dict__[name]
        return function

    def __getattr__(self, name: str) -> Function:
        raise AttributeError(no_such_function(name, dir(self)))

    def __contains__(self, name: object) -> bool:
        return name in self.__dict__

    def __dir__(self) -> list[str]:
        return list(self.__dict__)

    def __repr__(self) -> str:
        return f"<ksc.Module {self.__name}: {', '.join(dir(self))}>"

    def __reduce__(self) -> tuple[Callable[..., Module], tuple[object, ...]]:
        return _of_functions, (self.__name, Snapshot(self.__dict__))

    def __copy__(self) -> Module:
        return self

    def __deepcopy__(self, memo: object) -> Module:
        return self


def python_module(paths: Sequence[str], settings: Settings) -> Module:
    """A function that is already jitted keeps its own options, unless some are given."""
    if len(paths) > 1:
        raise ArgumentError("a .py file is loaded alone: let it import or load the others")
    if settings.dtype != "float64":
        raise ArgumentError("a Python function has no `dtype`: pass it arrays of float32")
    Program((), settings)  # which checks them

    def compiled(value: object) -> Function:
        if not isinstance(value, PythonFunction):
            return PythonFunction(value, settings)
        return (
            value
            if settings == Settings()
            else PythonFunction(value._function, settings, value._steps)
        )

    found = files.functions_of(files.run_file(paths[0]))
    return _PythonModule(paths[0], {name: compiled(value) for name, value in found.items()})


@guarded
def load(
    *paths: Path,
    dtype: str | type | np.dtype[Any] = "float64",
    threads: int | None = None,
    passes: str = "default",
    backend: str = "cpp",
    cpp: Paths = (),
) -> Module:
    """Reads and type checks the program in one or more .ks files, and in those that they import.

    Or runs one .py file, as importing it would, and gives its top-level functions as `jit` does.

    Args:
        dtype: what a `Float` is: "float64" or "float32".
        threads: the most that one call uses. By default `KSC_NUM_THREADS`, or `OMP_NUM_THREADS`,
            or else every core, within a container's CPU quota.
        passes: the optimiser's pipeline.
        backend: "cpp", or the slow "interpreter", which needs no C++ compiler.
        cpp: C++ files that implement the program's edefs. They are as trusted as any code.
    """
    if not paths:
        raise ArgumentError("load: give at least one path")
    settings = Settings(_dtype_name(dtype), threads, passes, backend, sources.cpp_files(cpp))
    if any(map(files.is_python, paths)):
        return python_module([os.fspath(path) for path in paths], settings)
    return Module(Program(imports.of_files(paths), settings))


@guarded
def loads(
    text: str,
    *,
    dtype: str | type | np.dtype[Any] = "float64",
    threads: int | None = None,
    passes: str = "default",
    backend: str = "cpp",
    cpp: Paths = (),
) -> Module:
    """Type checks the program in a string. The options are those of `load`."""
    settings = Settings(_dtype_name(dtype), threads, passes, backend, sources.cpp_files(cpp))
    return Module(Program(imports.of_text("<string>", text), settings))


def program_of(module: Module) -> Program:
    """Not a method, since a module's attributes are its functions."""
    if isinstance(module, _PythonModule):
        raise ArgumentError("this needs the Module of a .ks program, not that of a Python file")
    program: Program = object.__getattribute__(module, "_Module__program")
    return program


def _dtype_name(dtype: Any) -> str:
    try:
        name: str = np.dtype(dtype).name
    except (TypeError, ValueError, SyntaxError):
        name = ""
    if name not in DTYPES:
        raise ArgumentError(f"dtype must be one of {list(DTYPES)}, not {dtype!r}")
    return name


def _of_functions(name: str, functions: Mapping[str, Function]) -> Module:
    """Stored pickles name this function, so it keeps its name and its parameters."""
    return _PythonModule(name, functions)


def _unpickle(plain: Mapping[str, Any]) -> Module:
    """Stored pickles name this function, so it keeps its name and its parameters."""
    return Module(pickling.program_from(plain))
