"""Programs as plain data. A pickle holds no machine code, and none of ksc's classes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict
from functools import lru_cache
from typing import Any

from ksc.driver.program import Program, Settings
from ksc.lang.errors import CompileError, Source
from ksc.lang.limits import FORMAT_VERSION


def plain_program(program: Program) -> dict[str, Any]:
    sources = [(source.name, source.text) for source in program.sources]
    return {"format": FORMAT_VERSION, "sources": sources, "settings": asdict(program.settings)}


def require_known(format: int) -> None:
    if format > FORMAT_VERSION:
        raise CompileError(
            f"this pickle has format {format}, but this ksc reads only up to format "
            f"{FORMAT_VERSION}: upgrade ksc"
        )


def program_from(plain: Mapping[str, Any]) -> Program:
    require_known(plain["format"])
    sources = tuple(Source(*source) for source in plain["sources"])
    return _shared_program(sources, Settings(**plain["settings"]))


# A worker that is sent one function with each task loads its kernels once.
_shared_program = lru_cache(maxsize=32)(Program)
