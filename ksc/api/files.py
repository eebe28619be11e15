"""Runs a Python file as a module, and finds its functions."""

from __future__ import annotations

import inspect
import os
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from importlib.util import decode_source, module_from_spec, spec_from_file_location
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from ksc.backends.cache import digest
from ksc.lang.errors import CompileError, KscError, Source, Span
from ksc.python.hooks import Remembering, Wrapper


def is_python(path: str | os.PathLike[str]) -> bool:
    return os.fspath(path).lower().endswith(".py")


def run_file(path: str) -> ModuleType:
    """It is as trusted as any code, and runs afresh each time."""
    try:
        text = decode_source(Path(path).read_bytes())
    except OSError as error:
        raise CompileError(f"cannot read {path}: {error.strerror}") from None
    except (SyntaxError, UnicodeDecodeError):
        raise CompileError(f"{path} is not UTF-8 text: save it with that encoding") from None
    return _run(path, text)


def origin_of(module: str) -> tuple[str, str] | None:
    """What `module_of` takes, if the module with this name was run here."""
    loader = getattr(sys.modules.get(module), "__loader__", None)
    return (os.path.realpath(loader.path), loader.text) if isinstance(loader, Remembering) else None


def module_of(path: str, text: str) -> ModuleType:
    """Stored pickles name this function, so it keeps its name and its parameters."""
    return sys.modules.get(_place(path, text)[1]) or _run(path, text)


def _place(path: str, text: str) -> tuple[Path, str]:
    """The folder that it imports from, and a name for it that hides no importable module."""
    file = Path(path).resolve()
    root, name = file.parent, f"{file.stem.replace('.', '_')}@{digest(str(file), text)[:8]}"
    while (root / "__init__.py").is_file() and root != root.parent:
        root, name = root.parent, f"{root.name}.{name}"
    return root, name


def _run(path: str, text: str) -> ModuleType:
    root, name = _place(path, text)
    spec = spec_from_file_location(name, path, loader=Remembering(name, path, text))
    assert spec
    module = sys.modules[name] = module_from_spec(spec)
    sys.path.insert(0, str(root))
    try:
        exec(compile(text, path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        del sys.modules[name]
        if isinstance(error, KscError):
            raise
        raise _located(error, Source(path, text)) from error
    finally:
        with suppress(ValueError):
            sys.path.remove(str(root))
    return module


def _located(error: BaseException, source: Source) -> CompileError:
    if isinstance(error, SyntaxError) and error.filename == source.name:
        return CompileError(error.msg, Span(source, error.lineno or 1, max(error.offset or 1, 1)))
    cause = (
        f"loading the file raised {traceback.format_exception_only(error)[-1].strip()}\n"
        'Loading runs the file. Put what it should not run under `if __name__ == "__main__":`.'
    )
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == source.name]
    if not frames:
        return CompileError(f"{source.name}: {error}")
    return CompileError(cause, Span(source, frames[-1].lineno or 1, (frames[-1].colno or 0) + 1))


def functions_of(module: ModuleType) -> dict[str, Callable[..., Any]]:
    """Those that it defines, decorated or not, and not those that it imports."""

    def is_own(value: Any) -> bool:
        if isinstance(value, Wrapper):
            return is_own(value._function)
        if isinstance(value, type | ModuleType) or not callable(value):
            return False
        inner = getattr(value, "__wrapped__", None) or getattr(value, "func", None)
        is_here = isinstance(value, FunctionType) and value.__globals__ is vars(module)
        return is_here or (inner is not None and is_own(inspect.unwrap(inner)))

    return {name: value for name, value in vars(module).items() if is_own(value)}
