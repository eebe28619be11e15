"""Compiles the runtime as the package is built, so that no first call waits for it.

See Note [Prebuilt entries] in `ksc/backends/cache.py`. Without a compiler, nothing is prebuilt.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# A bare package stands in for ksc, whose own start imports NumPy, which a build does not have.
PREBUILD = """
import pathlib, sys, types
sys.modules["ksc"] = types.ModuleType("ksc")
sys.modules["ksc"].__path__ = ["ksc"]
from ksc.backends import cache
from ksc.backends.toolchain import building, compiler
cache.PREBUILT = cache.location()  # not what an earlier build left
building.prebuild(compiler.Toolchain.find())
"""


class Prebuild(BuildHookInterface):
    def initialize(self, version, build_data):
        self.scratch = TemporaryDirectory()
        environment = os.environ | {"KSC_CACHE_DIR": self.scratch.name}
        command = [sys.executable, "-c", PREBUILD]
        done = subprocess.run(command, cwd=self.root, env=environment, capture_output=True)
        if done.returncode:
            cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            self.app.display_warning(f"The runtime will be compiled on first use. {cause}")
            return
        [entries] = Path(self.scratch.name).iterdir()
        if version == "editable":
            shutil.rmtree(Path(self.root, "prebuilt"), ignore_errors=True)
            shutil.copytree(entries, Path(self.root, "prebuilt"), copy_function=shutil.copyfile)
            Path(self.root, "prebuilt").chmod(0o755)
        else:
            build_data["force_include"][str(entries)] = "ksc/prebuilt"

    def finalize(self, version, build_data, artifact_path):
        self.scratch.cleanup()
