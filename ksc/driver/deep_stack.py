"""The conditions in which the compiler runs: a deep stack, one at a time, with progress shown."""

from __future__ import annotations

import gc
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TypeVar

from ksc.lang.errors import CompileError

T = TypeVar("T")

_FRAMES = 100_000
_STACK_BYTES = 256 << 20  # enough for that many frames even if each passes through C
_PATIENCE_SECONDS = 1.0

_turn = threading.Lock()
_inside = threading.local()


def _after_fork() -> None:
    global _turn
    _turn = threading.Lock()


os.register_at_fork(after_in_child=_after_fork)


def deeply(work: Callable[[], T]) -> T:
    """Runs `work` on a thread whose stack suits a raised recursion limit."""
    if hasattr(_inside, "compiler"):
        return work()
    results: list[T] = []
    errors: list[BaseException] = []
    done = threading.Event()

    def run() -> None:
        _inside.compiler = True
        try:
            results.append(work())
        except RecursionError:
            errors.append(CompileError("the program is nested too deeply to compile"))
        except MemoryError:
            errors.append(CompileError("there is not enough memory to compile the program"))
        except BaseException as error:
            errors.append(error)
        finally:
            done.set()

    with _turn, _process_settings():
        thread = threading.Thread(target=run, name="ksc-compiler", daemon=True)
        usual = threading.stack_size(_STACK_BYTES)
        try:
            thread.start()
        except RuntimeError:
            raise CompileError("there is not enough memory to start the compiler") from None
        finally:
            threading.stack_size(usual)
        try:
            done.wait()
        finally:
            while not done.is_set() and thread.is_alive():
                _interrupt(thread)
                done.wait(0.1)
    if errors:
        raise errors.pop()
    return results[0]


@contextmanager
def _process_settings() -> Iterator[None]:
    """The IR has no cycles to collect, and looking for them would make compiling superlinear."""
    limit, collecting = sys.getrecursionlimit(), gc.isenabled()
    sys.setrecursionlimit(max(limit, _FRAMES))
    gc.disable()
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
        if collecting:
            gc.enable()


def _interrupt(thread: threading.Thread) -> None:
    """Signals reach only the main thread, which passes Ctrl-C on."""
    import ctypes

    target = ctypes.c_ulong(thread.ident or 0)
    ctypes.pythonapi.PyThreadState_SetAsyncExc(target, ctypes.py_object(KeyboardInterrupt))


@contextmanager
def progress(activity: str) -> Iterator[None]:
    """Shows a spinner on a terminal, once the activity has taken a while."""
    if hasattr(_inside, "compiler") or not (sys.stderr and sys.stderr.isatty()):
        yield
        return

    def show() -> None:
        from rich.console import Console
        from rich.live import Live
        from rich.spinner import Spinner
        from rich.text import Text

        spinner, console = Spinner("dots", Text(activity)), Console(stderr=True)
        shown.enter_context(Live(spinner, console=console, transient=True, redirect_stdout=False))

    with ExitStack() as shown:
        timer = threading.Timer(_PATIENCE_SECONDS, show)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()
