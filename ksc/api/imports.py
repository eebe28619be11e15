"""A program's sources: those that were named, and all that they import.

Imports are followed here and nowhere else. So the cache's keys and the pickles, which hold every
source, need no files.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ksc.api import sources
from ksc.driver.compiler_thread import on_compiler_thread
from ksc.lang import forks
from ksc.lang.errors import CompileError, Source, Span

# A program that the cache knows is not even read, unless it may have an import.
_MAY_IMPORT = re.compile(r'import\s*[";#]')


def of_files(paths: Sequence[str | os.PathLike[str]]) -> tuple[Source, ...]:
    """Each file once, after those that it imports. A file named here keeps that spelling."""
    names = {os.path.realpath(path): os.fspath(path) for path in reversed(paths)}
    done: dict[str, Source] = {}
    for real in map(os.path.realpath, paths):
        if real not in done:
            _gather(_File.of(real, sources.from_file(names[real])), names, done)
    return tuple(done.values())


def of_text(name: str, text: str) -> tuple[Source, ...]:
    done: dict[str, Source] = {}
    _gather(_File.of("", sources.from_text(name, text)), {}, done)
    return tuple(done.values())


@dataclass(frozen=True, slots=True)
class _File:
    real: str  # its path, with no links
    source: Source
    pending: Iterator[tuple[str, Span]]

    @staticmethod
    def of(real: str, source: Source) -> _File:
        return _File(real, source, iter(_imports(source)))

    def find(self, written: str) -> tuple[str, str]:
        """An imported file's real path, and a name for it that is spelt like this one's.

        A string and a pipe lie in no folder, so they import from the current one.
        """
        folder = Path(self.real).parent if Path(self.real).is_file() else Path()
        real = os.path.realpath(folder / written)
        name = os.path.normpath(Path(self.source.name).parent / written)
        return real, name if os.path.realpath(name) == real else real


def _gather(first: _File, names: dict[str, str], done: dict[str, Source]) -> None:
    """A depth-first search. `chain` has the files that are under way."""
    chain = [first]
    while chain:
        for written, span in chain[-1].pending:
            if not written or "\0" in written:
                raise CompileError("this is not the name of a file", span)
            real, name = chain[-1].find(written)
            if real in (reals := [file.real for file in chain]):
                cycle = [file.source.name for file in chain[reals.index(real) :]]
                cause = f"the imports go round in a cycle: {' -> '.join([*cycle, cycle[0]])}"
                raise CompileError(cause, span)
            if real not in done:
                chain.append(_File.of(real, sources.from_file(names.get(real, name), span)))
                break
        else:
            file = chain.pop()
            done[file.real] = file.source


def _imports(source: Source) -> list[tuple[str, Span]]:
    if not _MAY_IMPORT.search(source.text):
        return []
    with forks.postponed():
        from ksc.front.reader import Form, Literal, Word, read

    found = []
    for node in on_compiler_thread(partial(read, source)):
        match node:
            case Form([Word("import"), Literal(str(written), span)]):
                found.append((written, span))
    return found
