"""A slow compile says so on a terminal, and nowhere else."""

import os
import pty
import subprocess
import sys
from contextlib import suppress

# Every activity is slow here: it lasts until its spinner has started.
SCRIPT = """
import math, sys, threading
import ksc
from ksc.driver import progress

progress._DELAY_SECONDS = 0
threading.Timer.cancel = threading.Timer.join

def wave(x):
    return math.sin(x)

print(ksc.grad(ksc.jit(wave, backend="interpreter"))(0.0))
"""


def test_a_terminal_is_told_of_each_stage_and_a_pipe_of_none(tmp_path):
    (script := tmp_path / "slow.py").write_text(SCRIPT)
    command = [sys.executable, script]
    settings = os.environ | {"TERM": "xterm", "KSC_CACHE_DIR": str(tmp_path / "cache")}
    ours, theirs = pty.openpty()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=theirs, env=settings) as child:
        os.close(theirs)
        shown = b""
        with os.fdopen(ours, "rb", buffering=0) as terminal, suppress(OSError):  # it has hung up
            while chunk := terminal.read(4096):
                shown += chunk
        assert child.stdout.read() == b"1.0\n"
    assert all(words in shown for words in (b"Translating grad(wave)", b"Checking", b"Compiling"))
    assert subprocess.run(command, capture_output=True, env=settings, check=True).stderr == b""
