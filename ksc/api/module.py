"""Loading a program."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from ksc.api import imports, pickling, sources
from ksc.api.function import Function, named
from ksc.api.guard import guarded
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


def _unpickle(plain: Mapping[str, Any]) -> Module:
    """Stored pickles name this function, so it keeps its name and its parameters."""
    return Module(pickling.program_from(plain))
