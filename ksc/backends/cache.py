"""The cache on disk.

An entry is one file: its contents, then a digest of them and of the entry's name. It appears by a
rename, so processes need no locks, and one that fails its digest counts as missing. Linkers and
loaders ignore the digest, so object files and libraries are used where they lie.

Note [Stale code]
An entry must never hold what was made from other files than its name says. Files are read at other
times than keys are computed, and may be edited between. There are two kinds:
- ksc's own files and plugins' go into keys once for a process. If one has changed since then, or
  since Python imported it, all that the process writes is *private*: no other process finds it.
- The headers that C++ includes are known only once it is compiled. Their stamps are stored with the
  library, and checked when it is loaded. If one changed during the compile, the library is private.

Note [Prebuilt entries]
Building the package compiles the runtime, if there is a compiler, and keeps those entries beside
the code: see `hatch_build.py`. They are a second, read-only cache. Their names hold the compiler
and the processor, as any entry's do, so on another machine they are simply never asked for.
"""

from __future__ import annotations

import hashlib
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from stat import S_ISDIR
from tempfile import mkdtemp

from platformdirs import user_cache_path

from ksc.backends.file_stamps import changed_since
from ksc.lang import forks
from ksc.lang.errors import CompileError
from ksc.lang.resources import PREBUILT

MAX_BYTES = 1 << 30
_ABANDONED_SECONDS = 24 * 60 * 60
_DIGEST_BYTES = 32

IMPORTED_NS = time.time_ns()
_keyed_files: dict[object, tuple[list[str], int]] = {}
_private_names: dict[str, str] = {}
_unlisted_bytes: dict[Path, int] = {}


def digest(*parts: object) -> str:
    """A key for values whose `repr` says all there is to them."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:40]


def files_digest(root: Path, suffix: str) -> str:
    """Of all such files below a folder. Every load computes this, and pathlib would triple it."""
    total, paths = hashlib.sha256(), []
    for folder, folders, names in os.walk(root):
        folders[:] = sorted(set(folders) - {"__pycache__"})
        for name in sorted(name for name in names if name.endswith(suffix)):
            paths.append(f"{folder}/{name}")
            with open(paths[-1], "rb", buffering=0) as file:  # noqa: PTH123
                total.update(name.encode() + hashlib.sha256(file.read()).digest())
    depend_on((root, suffix), paths, IMPORTED_NS)
    return total.hexdigest()


def depend_on(subject: object, paths: list[str], since_ns: int) -> None:
    """Says that keys stand for these files as they were at that time. See Note [Stale code]."""
    _keyed_files[subject] = paths, since_ns


def location() -> Path:
    """A folder of the user's own, so that `KSC_CACHE_DIR` may name one that holds other things."""
    root = os.environ.get("KSC_CACHE_DIR") or user_cache_path("ksc")
    return Path(root).expanduser().absolute() / f"ksc-{os.getuid()}"


def read(name: str) -> bytes | None:
    found = _entry(name)
    return found[1] if found else None


def find(name: str) -> Path | None:
    found = _entry(name)
    return found[0] if found else None


def _entry(name: str) -> tuple[Path, bytes] | None:
    name = _private_names.get(name, name)
    for path in _checked_folder() / name, PREBUILT / name:
        try:
            stored = path.read_bytes()
        except OSError:
            continue
        contents = stored[:-_DIGEST_BYTES]
        if stored[-_DIGEST_BYTES:] == _seal(name, contents):
            with suppress(OSError):  # a cache that cannot be written can still be read
                os.utime(path)
            return path, contents
    return None


def write(name: str, contents: bytes, *, private: bool = False) -> Path:
    if private or any(changed_since(*files) for files in list(_keyed_files.values())):
        _private_names[name] = f"{os.urandom(8).hex()}-{name}"
    else:
        _private_names.pop(name, None)
    name = _private_names.get(name, name)
    return write_plain(name, contents + _seal(name, contents))


def write_plain(name: str, contents: bytes) -> Path:
    """A file without a digest, for another program to read. `read` never finds it."""
    with workspace() as folder:
        (folder / name).write_bytes(contents)
        _make_room(len(contents))
        return (folder / name).replace(folder.parent / name)


@contextmanager
def workspace() -> Iterator[Path]:
    """A temporary folder in the cache. A forked child would delete a `TemporaryDirectory`."""
    try:
        with forks.postponed():
            folder = Path(mkdtemp(prefix="build-", dir=_checked_folder()))
        try:
            yield folder
        finally:
            _remove(folder)
    except OSError as error:
        raise unusable(error.strerror or str(error)) from None


def entries() -> list[tuple[Path, os.stat_result]]:
    """Least recently used first."""
    found = []
    for path in _checked_folder().iterdir():
        with suppress(FileNotFoundError):  # another process removed it
            found.append((path, path.stat()))
    return sorted(found, key=lambda entry: entry[1].st_mtime)


def clear() -> None:
    for path, _ in entries():
        _remove(path)


def unusable(cause: str) -> CompileError:
    return CompileError(
        f"cannot use the cache folder {location()}: {cause}. Set KSC_CACHE_DIR to use another."
    )


def _seal(name: str, contents: bytes) -> bytes:
    return hashlib.sha256(name.encode() + contents).digest()


def _checked_folder() -> Path:
    """Entries are code, so nobody else may be able to write them."""
    folder = location()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.lstat()
    except OSError as error:
        raise unusable(error.strerror or str(error)) from None
    if status.st_uid != os.getuid():
        raise unusable("it belongs to another user")
    if status.st_mode & 0o022:
        raise unusable("other users can write to it")
    return folder


def _make_room(needed: int) -> None:
    """Listing a full cache takes longer than a small compile, so it is done only now and then."""
    _unlisted_bytes[location()] = _unlisted_bytes.get(location(), MAX_BYTES) + needed
    if _unlisted_bytes[location()] < MAX_BYTES // 100:
        return
    _unlisted_bytes[location()] = 0
    present = entries()
    excess = needed + sum(s.st_size for _, s in present if not S_ISDIR(s.st_mode)) - MAX_BYTES
    for path, status in present:
        if S_ISDIR(status.st_mode):  # a workspace
            if time.time() - status.st_mtime > _ABANDONED_SECONDS:
                _remove(path)
        elif excess > 0:
            excess -= status.st_size
            _remove(path)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
