"""A built wheel works away from the checkout."""

import subprocess
import sys
import zipfile
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parents[1]
SCRIPT = """
import sys
sys.path.insert(0, sys.argv[1])
import ksc
from ksc.lang.resources import CPP_RUNTIME, PRELUDE
assert all(str(path).startswith(sys.argv[1]) for path in (ksc.__file__, CPP_RUNTIME, PRELUDE))
print(ksc.grad(ksc.loads("(def f Float (x : Float) (sin x))").f)(0.0))
"""


def test_a_wheel_holds_all_that_a_gradient_needs(tmp_path):
    [wheel] = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    assert (tmp_path / "site/ksc/py.typed").exists()
    command = [sys.executable, "-c", SCRIPT, tmp_path / "site"]
    assert subprocess.check_output(command, cwd=tmp_path, text=True) == "1.0\n"
