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
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple, TypeVar

from ksc.backends import cache as disk
from ksc.backends.file_stamps import stamps
from ksc.driver.compiler_thread import on_compiler_thread
from ksc.lang import forks
from ksc.lang.errors import CompileError
from ksc.lang.registry import Offer, accept, blaming, withdraw

T = TypeVar("T")

GROUP = "ksc.plugins"

_loading = forks.Lock()


class Installed(NamedTuple):
    name: str
    package: str  # the distribution, with its version
    target: str  # "module:attribute"


@cache
def installed() -> list[Installed]:
    """In order of name, so that no result depends on the order of installation."""
    return _remembered(disk.digest(Installed, sorted(stamps(_metadata()))), _entry_points)


@forks.postponed()
def _entry_points() -> list[Installed]:
    files = filter(Path.is_file, map(Path, _metadata()))
    with suppress(OSError):
        if all(f.suffix == ".txt" and GROUP.encode() not in f.read_bytes() for f in files):
            return []  # without the slow import below
    from importlib.metadata import entry_points

    return sorted(
        Installed(each.name, f"{each.dist.name} {each.dist.version}", each.value)
        for each in entry_points(group=GROUP)
        if each.dist
    )


@cache
def fingerprint() -> str:
    """See Note [Plugins and a warm cache], and Note [Stale code] in `backends/cache.py`."""
    is_imported = any(_package(plugin) in sys.modules for plugin in installed())
    since_ns = disk.IMPORTED_NS if is_imported else time.time_ns()
    files = sorted(stamps(path for plugin in installed() for path in _files(plugin)))
    disk.depend_on(GROUP, [file.path for file in files], since_ns)
    if files:
        files += stamps(_remembered(disk.digest(installed(), files), _declaration_files))
        disk.depend_on(GROUP, [file.path for file in files], since_ns)
    return disk.digest(installed(), files)


def _declaration_files() -> list[str]:
    """Only a plugin's code knows where they are, and it need not be within its package."""
    load()
    return [source.name for source in import_module("ksc.front.library").library()]


def _remembered(key: str, find: Callable[[], T]) -> T:
    with suppress(CompileError):  # a command that builds nothing works without a cache
        if stored := disk.read(f"{key}.pickle"):
            remembered: T = pickle.loads(stored)
            return remembered
    found = find()
    with suppress(CompileError):
        disk.write(f"{key}.pickle", pickle.dumps(found))
    return found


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


def _package(plugin: Installed) -> str:
    return plugin.target.partition(":")[0].partition(".")[0].strip()


def _files(plugin: Installed) -> Iterator[str | Path]:
    """Those of the top-level package that holds a plugin."""
    try:
        spec = find_spec(_package(plugin))
    except (ImportError, ValueError):  # loading reports it
        return
    if spec and spec.origin:
        yield spec.origin
    for folder in (spec and spec.submodule_search_locations) or ():
        yield from (p for p in Path(folder).rglob("*") if p.suffix != ".pyc" and p.is_file())
