"""list the optimiser's passes and its default pipeline

A pipeline, as --passes takes it, is made of these:

  a,b      a, and then b
  a|b      a, or else b if a refuses
  fix(a)   a, again and again until nothing changes
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from ksc.driver import (
    pipelines,  # noqa: F401  (it registers the passes)
    plugins,
)
from ksc.lang.registry import BUILT_IN
from ksc.opt.pipeline import PASSES, Named


def configure(parser: ArgumentParser) -> None:
    """There are no options."""


def run(options: Namespace) -> int:
    plugins.load()
    rows = {}
    for name, entry in PASSES.items():
        if isinstance(entry, Named):
            rows[name] = f"= {entry.step}"
        else:
            source = "" if PASSES.owner(name) == BUILT_IN else f" (plugin {PASSES.owner(name)})"
            rows[f"{name}:{entry.parameter}" if entry.parameter else name] = entry.summary + source
    width = max(map(len, rows))
    for name, text in rows.items():
        print(f"{name:{width}}  {text}")
    return 0
