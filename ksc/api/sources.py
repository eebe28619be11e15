"""Text as people save it, to text as the compiler reads it."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from ksc.lang.errors import CompileError, Source, Span
from ksc.lang.limits import MAX_SOURCE_CHARACTERS


def name_of(path: str | os.PathLike[str]) -> str:
    """A file's name may be any bytes, and it appears in messages and in generated code."""
    return os.fspath(path).encode(errors="replace").decode()


def from_text(name: str, text: str) -> Source:
    if len(text) > MAX_SOURCE_CHARACTERS:
        raise CompileError(f"{name} is longer than the limit, {MAX_SOURCE_CHARACTERS:,} characters")
    name = name_of(name)
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise _not_utf8(name, text[: error.start]) from None
    if "\0" in text:  # as in UTF-16 without a byte-order mark
        raise _not_utf8(name, text[: text.index("\0")])
    return Source(name, text)


def from_file(path: str | os.PathLike[str], asked_at: Span | None = None) -> Source:
    name = os.fspath(path)
    try:
        with Path(path).open(encoding="utf-8", errors="surrogateescape", newline="") as file:
            text = file.read(MAX_SOURCE_CHARACTERS + 1)
    except OSError as error:
        raise CompileError(f"cannot read {name}: {error.strerror}", asked_at) from None
    return from_text(name, text)


def cpp_files(paths: Iterable[str | os.PathLike[str]]) -> tuple[tuple[str, str], ...]:
    """The absolute path and the text of each."""
    return tuple((str(Path(path).absolute()), from_file(path).text) for path in paths)


def _not_utf8(name: str, before: str) -> CompileError:
    lines = before.replace("\0", " ").split("\n")
    span = Span(Source(name, "\n".join(lines)), len(lines), len(lines[-1]) + 1)
    return CompileError("this is not UTF-8 text: save the file with the UTF-8 encoding", span)
