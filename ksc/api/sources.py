"""Text as people save it, to text as the compiler reads it."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from ksc.lang.errors import CompileError, Source, Span

MAX_SOURCE_BYTES = 16 << 20


def from_text(name: str, text: str) -> Source:
    if len(text) > MAX_SOURCE_BYTES:
        raise _too_large(name)
    # A file's name may be any bytes, and it appears in messages and in generated code.
    name = name.encode(errors="replace").decode()
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise _not_utf8(name, text[: error.start]) from None
    if "\0" in text:  # as in UTF-16 without a byte-order mark
        raise _not_utf8(name, text[: text.index("\0")])
    return Source(name, text)


def from_file(path: str | os.PathLike[str]) -> Source:
    name = os.fspath(path)
    try:
        with Path(path).open("rb") as file:
            data = file.read(MAX_SOURCE_BYTES + 1)
    except OSError as error:
        raise CompileError(f"cannot read {name}: {error.strerror}") from None
    if len(data) > MAX_SOURCE_BYTES:
        raise _too_large(name)
    return from_text(name, data.decode(errors="surrogateescape"))


def cpp_files(paths: Iterable[str | os.PathLike[str]]) -> tuple[tuple[str, str], ...]:
    """The absolute path and the text of each."""
    return tuple((str(Path(path).absolute()), from_file(path).text) for path in paths)


def _too_large(name: str) -> CompileError:
    return CompileError(f"{name} is larger than the limit of {MAX_SOURCE_BYTES >> 20} MB")


def _not_utf8(name: str, before: str) -> CompileError:
    lines = before.replace("\0", " ").split("\n")
    span = Span(Source(name, "\n".join(lines)), len(lines), len(lines[-1]) + 1)
    return CompileError("this is not UTF-8 text: save the file with the UTF-8 encoding", span)
