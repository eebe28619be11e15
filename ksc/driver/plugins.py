"""Finds the installed plugins, and loads them.

Note [Plugins and a warm cache]
A program that is in the cache needs no plugin, but its key must change with them. Importing
`importlib.metadata`, or a plugin, takes longer than loading such a program. So the key is made of
the sizes and times of files, and plugins are imported only when the compiler is.
"""

from __future__ import annotations

import os
import pickle
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from ksc.backends import cache as disk
from ksc.driver.compiler_thread import on_compiler_thread
from ksc.lang import forks
from ksc.lang.errors import CompileError
from ksc.lang.registry import Offer, accept, blaming, withdraw

GROUP = "ksc.plugins"

_loading = forks.Lock()


class Installed(NamedTuple):
    name: str
    package: str  # the distribution, with its version
    target: str  # "module:attribute"


@cache
def installed() -> list[Installed]:
    """In order of name, so that no result depends on the order of installation."""
    name = f"{disk.digest(GROUP, _stamps(_metadata()))}.pickle"
    with suppress(CompileError):  # a command that builds nothing works without a cache
        if stored := disk.read(name):
            return [Installed(*fields) for fields in pickle.loads(stored)]
    with forks.postponed():
        from importlib.metadata import entry_points

        found = sorted(
            (each.name, f"{each.dist.name} {each.dist.version}", each.value)
            for each in entry_points(group=GROUP)
            if each.dist
        )
    with suppress(CompileError):
        disk.write(name, pickle.dumps(found))
    return [Installed(*fields) for fields in found]


@cache
def fingerprint() -> str:
    """See Note [Plugins and a warm cache]."""
    return disk.digest([(plugin, _stamps(_files(plugin))) for plugin in installed()])


def load() -> None:
    """If one plugin is broken none is loaded, and every attempt reports it."""
    with _loading.held():
        _load()


@cache
@forks.postponed()
def _load() -> None:
    try:
        for plugin in installed():
            with blaming(_loading_of(plugin)):
                accept(_offer(plugin), plugin.name)
        for plugin in installed():  # only now, since one may use what another declares
            with blaming(_loading_of(plugin)):
                check = import_module("ksc.front.library").check_declarations
                on_compiler_thread(partial(check, plugin.name))
    except BaseException:
        for plugin in installed():
            withdraw(plugin.name)
        raise


def _offer(plugin: Installed) -> Offer:
    from pkgutil import resolve_name

    found = resolve_name(plugin.target)
    if not isinstance(found, Offer):
        raise CompileError(f"its entry point, {plugin.target}, is not a ksc.ext.Plugin")
    return found


def _loading_of(plugin: Installed) -> str:
    return f"loading the plugin `{plugin.name}`, from {plugin.package},"


def _metadata() -> Iterator[str | Path]:
    """The files in which `entry_points` looks."""
    for place in sys.path:
        try:
            with os.scandir(place or ".") as entries:
                yield from (f"{e.path}/entry_points.txt" for e in entries if e.name[-5:] == "-info")
        except OSError:  # an archive, or nothing
            yield place


def _files(plugin: Installed) -> Iterator[str | Path]:
    """Those of the top-level package that holds a plugin."""
    try:
        spec = find_spec(plugin.target.partition(":")[0].partition(".")[0].strip())
    except (ImportError, ValueError):  # loading reports it
        return
    if spec and spec.origin:
        yield spec.origin
    for folder in (spec and spec.submodule_search_locations) or ():
        yield from (p for p in Path(folder).rglob("*") if p.suffix != ".pyc" and p.is_file())


def _stamps(paths: Iterator[str | Path]) -> list[tuple[str, int, int]]:
    stamps = []
    for path in paths:
        with suppress(OSError):
            status = os.stat(path)  # noqa: PTH116 - pathlib would double the time
            stamps.append((str(path), status.st_size, status.st_mtime_ns))
    return sorted(stamps)
