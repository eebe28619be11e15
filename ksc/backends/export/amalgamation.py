"""Copies headers into the file that includes them, so that an export is one file."""

from __future__ import annotations

import re
from pathlib import Path

from ksc.lang.resources import CPP_RUNTIME

# The preprocessor cannot do this job: it would also copy the system's headers, and settle each #if.
_DIRECTIVE = re.compile(
    r'^[ \t]*#[ \t]*(?:include[ \t]*"([^"\n]+)"|pragma[ \t]+once)', re.MULTILINE
)


class Amalgamation:
    """An `Include` that gives a header's text, with that of its own includes, the first time."""

    def __init__(self) -> None:
        self._copied: set[Path] = set()

    def __call__(self, name: str | Path) -> str:
        path = (CPP_RUNTIME / name).resolve()
        if path in self._copied:
            return ""
        self._copied.add(path)

        def expansion(directive: re.Match[str]) -> str:
            if directive[1] is None:
                return ""
            places = [folder / directive[1] for folder in (path.parent, CPP_RUNTIME / "foreign")]
            found = next(filter(Path.is_file, places), None)
            return self(found) if found else directive[0]  # a system header may be named so too

        text = _DIRECTIVE.sub(expansion, path.read_text("utf-8-sig", "replace"))
        return text.rstrip("\n") + "\n"
