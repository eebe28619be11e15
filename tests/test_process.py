"""Native code in the user's process: threads, forks, signals, memory and the cache."""

import gc
import multiprocessing
import os
import pty
import resource
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pytest

import ksc
from ksc.backends import cache
from ksc.cli import main

SOURCE = """
(def cube Float (x : Float) (mul x (mul x x)))
(def waves Float (x : Vec Float) (sumbuild (size x) (lam (i : Integer) (sin (index i x)))))
(def exps (Vec Float) (x : Vec Float) (map (lam (e : Float) (exp e)) x))
(def at Float ((x : Vec Float) (i : Integer)) (index i x))
(def ramp (Vec Float) (n : Integer) (build n (lam (i : Integer) (to_float i))))
(def endless Float (x : Float) (if (lt x 0.0) x (endless (add x 1.0))))
"""
SMALL = "(def f Float (x : Float) (mul x 2.0))"
X = np.linspace(0, 1, 300_000)


@pytest.fixture(scope="module")
def m():
    return ksc.loads(SOURCE, threads=2)


@pytest.fixture
def cold(tmp_path, monkeypatch):
    monkeypatch.setenv("KSC_CACHE_DIR", str(tmp_path / "a cache"))
    return cache.location()


def start(code, **options):
    script = f"import sys, ksc\nSMALL, SOURCE = {SMALL!r}, {SOURCE!r}\n{code}"
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True} | options
    return subprocess.Popen([sys.executable, "-c", script], **options)


def python(code, **options):
    return start(code, **options).communicate(timeout=120)[0].strip()


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def test_results_survive_later_calls_and_errors(m):
    x = np.arange(3.0)
    first = m.exps(x)
    with pytest.raises(ksc.ExecutionError, match="<string>:5:.*index 3 .* size 3"):
        m.at(x, 3)
    m.exps(-x)
    assert (m.at(x, 2), x.tolist()) == (2.0, [0, 1, 2])
    np.testing.assert_allclose(first, np.exp(x), rtol=1e-14)


def test_calls_leak_nothing(m):
    def work():
        for _ in range(100_000):
            m.exps(small)
        for _ in range(200):
            ksc.vjp(m.exps, large)[1](large)
            with pytest.raises(ksc.ExecutionError):
                m.at(small, 9)
        gc.collect()
        return resident_bytes()

    small, large = np.ones(4), np.ones(10_000)
    before = work()
    assert work() - before < 2 << 20  # one block for each call would be over 10 MB


def test_threads_may_compile_and_call_at_once():
    m = ksc.loads(SOURCE + "; new to the cache", threads=2)
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda k: (m.cube(k), m.waves(k * X)), range(24)))
    np.testing.assert_allclose(results, [(k**3, np.sin(k * X).sum()) for k in range(24)])


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_other_processes_get_the_same_bits(m, method):
    expected = m.waves(X)
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert pool.apply_async(m.waves, [X]).get(timeout=60) == expected


def test_joblib(m):
    calls = (joblib.delayed(ksc.grad(m.cube))(x) for x in (1.0, 2.0))
    assert joblib.Parallel(n_jobs=2)(calls) == [3.0, 12.0]


def test_threads_work_beside_torch_and_jax(m):
    torch, jax = pytest.importorskip("torch"), pytest.importorskip("jax")
    expected = torch.from_numpy(X).sin().sum().item()
    assert m.waves(torch.from_numpy(X)) == pytest.approx(expected)
    assert m.waves(jax.numpy.asarray(X)) == pytest.approx(expected)
    with pytest.raises(ksc.ArgumentError, match="'x'.*cannot be read"):
        m.waves(torch.ones(2, requires_grad=True))


@pytest.mark.parametrize("backend", ["cpp", "interpreter"])
def test_ctrl_c_stops_an_endless_call(backend):
    endless = ksc.loads(SOURCE, threads=2, backend=backend).endless
    assert endless(-1.0) == -1.0
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
        endless(0.0)
    assert endless(-2.0) == -2.0


@pytest.mark.parametrize("n", [2**40, 2**61, 2**63 - 1])
def test_exhausted_memory_is_an_error(m, n):
    with pytest.raises(ksc.ExecutionError, match="memory"):
        m.ramp(n)


def test_a_tape_that_outgrows_a_memory_limit_is_an_error():
    assert (
        "memory"
        in python("""
import resource
slope = ksc.grad(ksc.loads('(def f Float (x : Float) (if (lt x -2.0) x (f (sin x))))').f)
assert slope(-3.0) == 1.0
used = int(open('/proc/self/statm').read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**26, -1))
try:
    slope(1.0)
except ksc.ExecutionError as error:
    print(error if slope(-3.0) == 1.0 else '')
""")
        .rpartition("\n")[2]
        .partition("<string>")[2]
    )


def test_a_warm_cache_needs_no_compiler_of_either_kind():
    ksc.loads(SMALL).f(1.0)
    code = """
print(ksc.loads(SMALL).f(2.0), [name for name in sys.modules if name.startswith(
    ('ksc.front', 'ksc.opt', 'subprocess', 'cffi', 'typeguard', 'torch', 'jax', 'dask', 'rich'))])
"""
    assert python(code) == "4.0 []"


def test_a_cache_that_processes_fill_together_and_that_is_then_damaged(cold):
    call = "print(ksc.loads(SMALL).f(2.0))"
    racers = [start(call) for _ in range(3)]
    assert [racer.communicate()[0] for racer in racers] == ["4.0\n"] * 3
    assert cold.stat().st_mode & 0o777 == 0o700
    (cold / "build-killed").mkdir()
    os.utime(cold / "build-killed", (0, 0))
    for i, path in enumerate(path for path in sorted(cold.iterdir()) if path.is_file()):
        data = path.read_bytes()
        path.write_bytes(data[: len(data) // 2] if i % 2 else data[:9] + b"?" + data[10:])
    assert python(call) == "4.0"
    assert not list(cold.glob("build-*"))


def test_a_kernel_for_other_flags_is_not_used(monkeypatch):
    ksc.loads(SMALL).f(1.0)
    before = set(cache.location().glob("*.so"))
    monkeypatch.setenv("KSC_CXXFLAGS", "-O0 -DOTHER")
    assert ksc.loads(SMALL).f(1.0) == 2.0
    assert set(cache.location().glob("*.so")) - before


def test_the_cache_drops_what_was_used_least_recently_and_can_be_cleared(cold, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 2500)
    for age, name in enumerate("ab"):
        os.utime(cache.write(name, bytes(1000)), (age, age))
    cache.read("a")
    cache.write("c", bytes(1000))
    assert sorted(path.name for path in cold.iterdir()) == ["a", "c"]
    (cold.parent / "other").touch()
    assert main(["cache", "--clear"]) == 0
    assert (list(cold.iterdir()), (cold.parent / "other").exists()) == ([], True)


def test_an_unusable_cache_gets_a_message(cold, monkeypatch):
    cold.mkdir(parents=True)
    cold.chmod(0o777)
    with pytest.raises(ksc.CompileError, match="other users can write.*KSC_CACHE_DIR"):
        ksc.loads(SMALL)
    (cold / "file").touch()
    monkeypatch.setenv("KSC_CACHE_DIR", str(cold / "file"))
    with pytest.raises(ksc.CompileError, match="cannot use the cache folder.*Not a directory"):
        ksc.loads(SMALL)


def test_a_full_disk_gets_a_message(cold):
    printed = python("""
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, -1))
try:
    ksc.loads(SMALL).f(1.0)
except ksc.CompileError as error:
    print(error)
""")
    assert printed.startswith(f"cannot use the cache folder {cold}: File")


@pytest.mark.parametrize("compiler", ["no-such-compiler", "false"])
def test_a_missing_compiler_gets_one_line(monkeypatch, compiler):
    monkeypatch.setenv("CXX", compiler)
    with pytest.raises(ksc.CompileError, match=rf"^.*{compiler}.*install g\+\+.*$"):
        ksc.loads(SMALL).f(1.0)
    assert ksc.loads(SMALL, backend="interpreter").f(1.0) == 2.0


def test_slow_work_shows_progress_on_a_terminal_only():
    code = """
import time
from ksc.driver import progress
progress._DELAY_SECONDS = 0
with progress.progress('Compiling [f Float]'):
    time.sleep(0.3)
"""
    screen, terminal = pty.openpty()
    python(code, stderr=terminal, env=os.environ | {"TERM": "xterm"})
    os.set_blocking(screen, False)
    assert b"Compiling [f Float]" in os.read(screen, 10_000)
    assert python(code) == ""
