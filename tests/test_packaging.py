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
from ksc.backends import cache
f = ksc.loads("(def f Float (x : Float) (sin x))").f
print(ksc.grad(f)(0.0), list(cache.location().glob("*.o")))
"""


def test_a_wheel_holds_all_that_a_gradient_needs_compiled(tmp_path, monkeypatch):
    monkeypatch.setenv("KSC_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("KSC_CXXFLAGS", "-O0")
    [wheel] = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    assert (tmp_path / "site/ksc/py.typed").exists()
    command = [sys.executable, "-c", SCRIPT, tmp_path / "site"]
    assert subprocess.check_output(command, cwd=tmp_path, text=True) == "1.0 []\n"


def test_a_wheel_is_built_without_a_compiler(tmp_path, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    [wheel] = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    names = zipfile.ZipFile(wheel).namelist()
    assert "ksc/cpp_runtime/ksc.h" in names
    assert not any("prebuilt" in name for name in names)
