"""Native code in the user's process: threads, forks, signals, memory and the cache."""

import gc
import multiprocessing
import os
import pickle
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
from ksc.backends.toolchain.compiler import Toolchain, Zig
from ksc.cli import main
from ksc.driver import threads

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


FORK_AT_EACH_STEP = """
import gc, os, threading, time, warnings
warnings.simplefilter("ignore")  # of forking with threads
reached, resume, statuses = threading.Event(), threading.Event(), []

def stop_at(name):
    def profile(frame, event, argument):
        if frame.f_code.co_qualname == name and not reached.is_set():
            reached.set()
            resume.wait(0.3)  # where a fork must wait for this thread, `resume` cannot come
    threading.setprofile(profile)

for k, name in enumerate(["_load_unlocked", "Compiler.__init__", "Popen._close_pipe_fds"]):
    def call():
        return ksc.loads(f"(def f Float (x : Float) (mul x {k}.5))").f(2.0) == 2 * k + 1
    reached.clear(), resume.clear(), stop_at(name)
    first = threading.Thread(target=call)
    first.start()
    assert reached.wait(60)
    read, write = os.pipe()
    if (child := os.fork()) == 0:
        is_right = gc.isenabled() and sys.getrecursionlimit() == 1000 and call()
        os.read(read, 1)  # the parent must be able to finish while the child lives
        sys.exit(0 if is_right else 1)
    resume.set(), first.join(), os.write(write, b".")
    statuses.append(os.waitpid(child, 0)[1])
print(statuses)
"""


def test_a_fork_may_come_at_any_step_of_a_compile(m):
    assert python(FORK_AT_EACH_STEP) == "[0, 0, 0]"


def test_a_first_call_imports_nothing_while_a_fork_could_come(cold):
    code = """
import threading
from ksc.lang import forks

class Watch:
    def find_spec(self, name, *rest):
        if threading.get_ident() not in forks._postponing:
            print(name)

sys.meta_path.insert(0, Watch())
for backend in "cpp", "interpreter":
    print(ksc.grad(ksc.loads(SOURCE, backend=backend).waves)([0.0]))
"""
    assert python(code) == "[1.]\n[1.]"


def test_a_child_has_threads_of_its_own_after_torch_has_used_openmp(m):
    pytest.importorskip("torch")
    code = """
import os, numpy as np, torch
torch.set_num_threads(2)
torch.ones(10**6).exp()
waves = ksc.loads(SOURCE, threads=2).waves
for _ in "before", "after":  # a call of the parent's
    if (child := os.fork()) == 0:
        os._exit(10 * (waves(np.zeros(10**6)) == 0) + len(os.listdir("/proc/self/task")))
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), waves(np.zeros(10**6)))
"""
    assert python(code, env=os.environ | {"PYTHONWARNINGS": "ignore"}) == "12 0.0\n12 0.0"


BUSY = """
(def chat Integer (n : Integer) (if (lt n 0) n (chat (print "hello"))))
(def tree Float (n : Integer) (if (lt n 1) 1.0 (sin (add (tree (sub n 1)) (tree (sub n 2))))))
(def forest Float (n : Integer) (sumbuild n (lam (i : Integer) (sin (to_float i)))))
(def square (Tensor 2 Float) (a : Tensor 2 Float) (matmul a a))
"""


@pytest.mark.parametrize(
    "call",
    [
        "m.chat(0 if long else -1)",
        "m.tree(200 if long else 1)",
        "m.forest(2**60 if long else 1)",
        "m.square(np.ones((1200, 1200) if long else (1, 1)))",
        "ksc.loads(SMALL + f'; {time.time()}').f(1.0)",
        "ksc.loads(SOURCE, backend='interpreter').endless(0.0 if long else -1.0)",
    ],
)
def test_python_exits_while_a_daemon_thread_is_busy(call):
    code = f"""
import threading, time, numpy as np
m = ksc.loads({BUSY!r}, threads=2)
def call(long):
    {call}
def work():
    while True:
        call(True)
call(False)
threading.Thread(target=work, daemon=True).start()
time.sleep(0.2)
sys.exit(7)
"""
    process = start(code, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    assert (process.communicate(timeout=120)[1], process.returncode) == ("", 7)


def test_an_exit_handler_may_wait_for_a_call_on_a_daemon_thread():
    code = f"""
import atexit, threading
go = threading.Event()
thread = threading.Thread(target=lambda: go.wait() and print(abs(tree(30)) <= 1), daemon=True)
atexit.register(lambda: (go.set(), thread.join()))
tree = ksc.loads({BUSY!r}, threads=2).tree
tree(1), thread.start()
"""
    assert python(code) == "True"


def test_blas_is_not_made_global_and_keeps_its_threads():
    code = f"""
import ctypes, numpy as np
square = ksc.loads({BUSY!r}, threads=2).square
print(square(np.ones((300, 300)))[0, 0], "libscipy_openblas.so" in open("/proc/self/maps").read())
print(hasattr(ctypes.CDLL(None), "scipy_cblas_dgemm"))
from scipy_openblas32 import dll
dll.scipy_openblas_set_num_threads(3)
square(np.ones((300, 300)))
print(dll.scipy_openblas_get_num_threads())
"""
    assert python(code) == "300.0 True\nFalse\n3"


@pytest.mark.parametrize("backend", ["cpp", "interpreter"])
def test_a_thread_that_flushes_to_zero_gets_subnormals_and_keeps_its_mode(backend):
    torch = pytest.importorskip("torch")
    text = """(def f (Vec Float) (x : Vec Float)
      (map (lam (e : Float) (mul (exp e) (mul 1e-300 1e-10))) x))"""
    x = np.zeros(10**6 if backend == "cpp" else 2)

    def flushing():
        torch.set_flush_denormal(True)
        return ksc.loads(text, threads=2, backend=backend).f(x), (np.full(1, 1e-300) * 1e-10)[0]

    with ThreadPoolExecutor(1) as pool:
        results, own = pool.submit(flushing).result()
    assert (set(results), own) == ({1e-300 * 1e-10}, 0.0)


@pytest.mark.parametrize(
    ("ours", "shared", "expected"), [("", "5", 5), ("", "3,2", 3), ("4", "1", 4), ("", "many", 1)]
)
def test_the_default_number_of_threads(monkeypatch, ours, shared, expected):
    monkeypatch.setenv("KSC_NUM_THREADS", ours)
    monkeypatch.setenv("OMP_NUM_THREADS", shared)
    monkeypatch.setattr(threads, "cpu_quota", lambda: 1)
    assert threads.thread_count(None) == expected


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/a/b", {"a/cpu.max": "250000 100000", "a/b/cpu.max": "max 100000"}, 3),
        ("0::/", {"cpu.max": "5000 100000"}, 1),
        (
            "2:cpuset:/\n1:cpu,x:/a",
            {"cpu,x/cpu.cfs_quota_us": 20, "cpu,x/cpu.cfs_period_us": 10},
            2,
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 10}, 1024),
    ],
)
def test_a_containers_cpu_quota(tmp_path, groups, files, expected):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert threads.cpu_quota(tmp_path) == expected


def test_an_integer_option_may_be_numpys():
    text = "(def f Float ((x : Float) (y : Float)) (mul x y))"
    f = ksc.loads(text, threads=np.int64(2), backend="interpreter").f
    assert b"numpy" not in pickle.dumps(ksc.grad(f, np.int8(1)))
    assert ksc.grad(f, [np.uint8(1), np.int32(0)])(2.0, 3.0) == (2.0, 3.0)
    assert ksc.vmap(f, (np.int64(0), None))([1.0, 2.0], 3.0).tolist() == [3.0, 6.0]
    with pytest.raises(ksc.ArgumentError, match="threads"):
        ksc.loads(text, threads=np.float64(2))


def test_a_kernel_does_not_need_the_systems_cpp_library(m):
    m.waves(X)
    newest = max(cache.location().glob("*.so"), key=os.path.getmtime)
    needed = subprocess.check_output(["readelf", "-d", newest], text=True)
    assert "libc.so" in needed
    assert "libstdc++" not in needed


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


def test_the_python_front_end_imports_no_more_of_numpy_than_the_program_did():
    code = """
before = set(sys.modules)
import ksc.python.translation
print([name for name in set(sys.modules) - before if name.startswith(('numpy', 'scipy'))])
"""
    assert python(code) == "[]"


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
    with pytest.raises(ksc.CompileError, match=rf"^.*{compiler}.*install g\+\+.*`compiler`.*$"):
        ksc.loads(SMALL).f(1.0)
    assert ksc.loads(SMALL, backend="interpreter").f(1.0) == 2.0


def test_zigs_package_serves_where_there_is_no_other_compiler(tmp_path, monkeypatch):
    (tmp_path / "ziglang").mkdir()
    (tmp_path / "ziglang/__init__.py").touch()
    (tmp_path / "ziglang/zig").touch(0o755)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delenv("CXX", raising=False)
    assert not isinstance(Toolchain.find(), Zig)
    monkeypatch.setenv("PATH", "")
    found = Toolchain.find()
    assert (type(found), found.command) == (Zig, (str(tmp_path / "ziglang/zig"), "c++"))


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
