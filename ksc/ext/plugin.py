"""What a plugin may add to ksc."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ksc.api import sources
from ksc.api.guard import guarded
from ksc.backends.cpp.headers import HEADERS, Header
from ksc.driver.listing import OUTPUTS
from ksc.driver.program import BACKENDS
from ksc.ext import adapters
from ksc.ext.view import Block, Refusal, Replacement
from ksc.front import parser
from ksc.front.library import DECLARATIONS
from ksc.front.scope import GENERATORS, Generator
from ksc.lang.errors import ArgumentError
from ksc.lang.registry import Offer
from ksc.opt.directives import KINDS
from ksc.opt.pipeline import PASSES, Pass


class Plugin(Offer):
    """A package names one of these in the entry point group `ksc.plugins`."""

    @guarded
    def add_declarations(self, path: str | os.PathLike[str]) -> None:
        """Adds a `.ks` file to the prelude: edefs, functions, rules, schemas and associations."""
        source = sources.from_file(Path(path).absolute())
        parser.parse([source])  # so that its syntax is not held against another plugin
        self._entries.append((DECLARATIONS, source.name, source))

    @guarded
    def add_primitive(self, name: str, declare: Callable[[tuple[str, ...]], str | None]) -> None:
        """Adds a function that no schema can express, such as one of any number of operands.

        `declare` is given the types of a call's operands. It returns the `.ks` that declares the
        function and its rules for those types, or None if they do not suit.
        """
        takes = _summary(declare) or "other operands"
        generator = Generator(partial(adapters.declare, name, declare), takes)
        self._entries.append((GENERATORS, name, generator))

    @guarded
    def add_header(
        self, path: str | os.PathLike[str], libraries: Sequence[str | os.PathLike[str]] = ()
    ) -> None:
        """Offers a C++ header to the edefs that name its file: `(header "name.h")`.

        A library given as a str is a name for the linker to find, and one given as a Path a file.
        """
        path = Path(path).absolute()
        sources.from_file(path)
        if '"' in str(path) or not str(path).isprintable():
            raise ArgumentError(f"C++ cannot include a file called {str(path)!r}")
        if isinstance(libraries, str):
            raise ArgumentError(f"libraries must be a list, such as [{libraries!r}]")
        linked = [each if isinstance(each, str) else Path(each).absolute() for each in libraries]
        self._entries.append((HEADERS, path.name, Header(path, tuple(linked))))

    @guarded
    def add_pass(self, name: str, run: Callable[[Block], Sequence[Replacement] | Refusal]) -> None:
        """Adds a pass, for pipelines and `$with`. It sees a function with its calls inlined."""
        if not re.fullmatch(r"[^\W\d][\w-]*", name) or name in ("fix", *KINDS):
            raise ArgumentError(f"a pass cannot be called {name!r}")
        step = Pass(name, partial(adapters.run_pass, name, run), _summary(run))
        self._entries.append((PASSES, name, step))

    @guarded
    def add_output(self, name: str, write: Callable[[Sequence[Block]], str | Refusal]) -> None:
        """Adds a backend that writes optimised functions as text, for `ksc build --emit NAME`."""
        self._entries.append((OUTPUTS, name, partial(adapters.write_output, name, write)))

    @guarded
    def add_backend(
        self, name: str, build: Callable[[Block, str], Callable[..., Sequence[Any]] | Refusal]
    ) -> None:
        """Adds a backend that runs programs, for `ksc.load(backend=NAME)`.

        `build` is given an optimised function and the dtype. It returns a callable that takes a
        scalar or an ndarray for each parameter, and returns a sequence with one for each result.
        """
        self._entries.append((BACKENDS, name, partial(adapters.build, name, build)))


def _summary(function: object) -> str:
    """The first line of a docstring, as a phrase."""
    line = (function.__doc__ or "").strip().partition("\n")[0].removesuffix(".")
    return line[:1].lower() + line[1:]
