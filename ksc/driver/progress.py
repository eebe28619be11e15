"""Tells a user at a terminal what is taking time."""

from __future__ import annotations

import math
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from ksc.driver.compiler_thread import is_compiler_thread
from ksc.lang import forks

_DELAY_SECONDS = 1.0
_PAUSE_SECONDS = 0.25  # activities that follow one another more closely are one wait to the user

_wait = {"began": 0.0, "ended": -math.inf}


@contextmanager
def progress(activity: str) -> Iterator[None]:
    """Shows a spinner, once the user has waited a while."""
    if is_compiler_thread() or not (sys.stderr and sys.stderr.isatty()):
        yield
        return

    @forks.postponed()
    def show() -> None:
        from rich.console import Console
        from rich.live import Live
        from rich.spinner import Spinner
        from rich.text import Text

        spinner, console = Spinner("dots", Text(activity)), Console(stderr=True)
        shown.enter_context(Live(spinner, console=console, transient=True, redirect_stdout=False))

    if (now := time.monotonic()) > _wait["ended"] + _PAUSE_SECONDS:
        _wait["began"] = now
    with ExitStack() as shown:
        timer = threading.Timer(_wait["began"] + _DELAY_SECONDS - now, show)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()
            _wait["ended"] = time.monotonic()
