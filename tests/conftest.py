"""Every test runs with the IR verified after each pass, and the package's annotations checked."""

import os
import shutil
import tempfile

from typeguard import install_import_hook

os.environ["KSC_VERIFY"] = "1"
install_import_hook("ksc")


def pytest_configure(config):
    """One fresh cache for the run, which its workers and subprocesses inherit."""
    if not hasattr(config, "workerinput"):
        folder = os.environ["KSC_CACHE_DIR"] = tempfile.mkdtemp(prefix="ksc-tests-")
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))
