"""typeguard checks every layer here, on a few programs, since it makes the compiler so slow."""

import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).parent / "loops"
SCRIPT = """
import sys, cffi.recompiler, hypothesis.strategies, numpy as np, pytest, rich.progress, typeguard

# The usual bytecode cache has unchecked code under typeguard's name, from the other tests.
sys.pycache_prefix = sys.argv[1]
typeguard.install_import_hook("ksc")
import ksc
from ksc.cli import main
from ksc.lang.types import depth
from ksc.testing import check_gradient

with pytest.raises(typeguard.TypeCheckError):
    depth("not a type")

m = ksc.load("kernels.ks", threads=2)
a = np.random.default_rng(0).normal(size=(3, 3))
assert ksc.grad(m.triangles)(a).shape == a.shape
for name in "products", "padded", "tree", "tiled":
    assert main(["explain", "kernels.ks", name]) == 0
assert main(["diff", "kernels.ks", "counting"]) == 0
check_gradient(m.square, order=2, examples=10)
"""


def test_the_annotations_of_every_layer_hold(tmp_path):
    command = [sys.executable, "-c", SCRIPT, tmp_path]
    done = subprocess.run(command, cwd=FOLDER, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
