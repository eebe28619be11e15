"""The choices that change what the compiler makes of a program."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Options:
    dtype: str = "float64"
    threaded: bool = True
    passes: str = "default"
    vector_bytes: int = 64  # of the target: 64, 32 or 16
    eager: bool = False  # loop passes do all that is legal, however little it gains; for testing
