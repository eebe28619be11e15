"""The thread on which the compiler runs, whose stack is large enough for its recursion."""

from __future__ import annotations

import ctypes
import gc
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from ksc.backends.toolchain.platform import use_default_float_mode
from ksc.lang import forks
from ksc.lang.errors import ArgumentError, CompileError
from ksc.lang.limits import MAX_NESTING

T = TypeVar("T")

_RECURSION_LIMIT = 100 * MAX_NESTING
_STACK_BYTES = 256 << 20  # enough for that many frames even if each passes through C

_compiling = forks.Lock()
_this_thread = threading.local()
_host_settings: list[tuple[int, bool]] = []  # while ours are in force


def is_compiler_thread() -> bool:
    return hasattr(_this_thread, "compiles")


def on_compiler_thread(work: Callable[[], T]) -> T:
    """Waits for `work`. Only one piece of work runs at a time."""
    __tracebackhide__ = True  # from notebooks and pytest
    if is_compiler_thread():
        return work()
    results: list[T] = []
    errors: list[BaseException] = []
    done = threading.Event()

    def run() -> None:
        _this_thread.compiles = True
        try:
            use_default_float_mode()  # a thread inherits its maker's, and constants are folded here
            results.append(work())
        except RecursionError:
            errors.append(CompileError("the program is nested too deeply to compile"))
        except MemoryError:
            errors.append(CompileError("there is not enough memory to compile the program"))
        except (CompileError, ArgumentError) as error:
            errors.append(error.with_traceback(None))  # it has its place, and the frames are ours
        except BaseException as error:
            errors.append(error)
        finally:
            done.set()

    with _compiling.held(), _process_settings():
        thread = threading.Thread(target=run, name="ksc-compiler", daemon=True)
        try:
            _start_with_large_stack(thread)
            done.wait()
        finally:
            while not done.is_set() and thread.is_alive():
                _interrupt(thread)
                done.wait(0.1)
    if errors:
        raise errors.pop()
    return results[0]


def _start_with_large_stack(thread: threading.Thread) -> None:
    with forks.postponed():
        usual = threading.stack_size(_STACK_BYTES)
        try:
            thread.start()
        except RuntimeError:
            raise CompileError("there is not enough memory to start the compiler") from None
        finally:
            threading.stack_size(usual)


@contextmanager
def _process_settings() -> Iterator[None]:
    """The IR has no cycles to collect, and looking for them would make compiling superlinear."""
    _host_settings.append((sys.getrecursionlimit(), gc.isenabled()))
    try:
        sys.setrecursionlimit(max(sys.getrecursionlimit(), _RECURSION_LIMIT))
        gc.disable()
        yield
    finally:
        _restore_settings()


def _restore_settings() -> None:
    for limit, collecting in _host_settings:
        sys.setrecursionlimit(limit)
        if collecting:
            gc.enable()
    _host_settings.clear()


def _after_fork() -> None:
    if not is_compiler_thread():
        _restore_settings()


os.register_at_fork(after_in_child=_after_fork)


def _interrupt(thread: threading.Thread) -> None:
    """Signals reach only the main thread, which passes Ctrl-C on."""
    target = ctypes.c_ulong(thread.ident or 0)
    ctypes.pythonapi.PyThreadState_SetAsyncExc(target, ctypes.py_object(KeyboardInterrupt))
