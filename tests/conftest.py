"""Every test runs with the IR verified after each pass, and in a fresh cache.

Annotations are checked at run time in the layers that take a user's values. Below those, mypy sees
every caller, and the checks make the compiler several times slower: see test_annotations.py.
"""

import os
import shutil
import signal
import tempfile

import pytest
import typeguard

typeguard.install_import_hook(
    ["ksc.api", "ksc.calling", "ksc.driver", "ksc.cli", "ksc.ext", "ksc.interop"],
    # These run for each element.
    ignore_packages=["ksc.calling.arguments", "ksc.calling.arrays", "ksc.calling.results"],
)
os.environ["KSC_VERIFY"] = "1"


def pytest_configure(config):
    """One fresh cache for the run, which its workers and subprocesses inherit."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
    if not hasattr(config, "workerinput"):
        folder = os.environ["KSC_CACHE_DIR"] = tempfile.mkdtemp(prefix="ksc-tests-")
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    """Runs `ksc` in an empty folder. Gives its output, or its errors if it is expected to fail."""
    from ksc.cli import main  # only now, so that the import hook sees it

    monkeypatch.chdir(tmp_path)

    def command(*words, status=0):
        try:
            got = main(words)
        except SystemExit as stop:
            got = stop.code
        out, err = capfd.readouterr()
        assert got == status, err
        return err if status else out

    return command
