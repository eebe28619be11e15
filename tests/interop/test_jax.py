"""ksc functions as JAX primitives."""

import inspect
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ksc

jax = pytest.importorskip("jax")

import jax.numpy as jnp  # noqa: E402

from ksc.interop.jax import as_jax  # noqa: E402

SOURCE = """
(def wave (Vec Float) ((x : Vec Float) (k : Float))
  (assert (gt k 0.0) (map (lam (e : Float) (if (gt e 0.0) (sin (mul k e)) (mul e e))) x)))
(def layer (Tuple (Vec (Vec Float)) Integer Bool (Vec Integer))
  ((weights : Tuple (Tensor 2 Float) Float) (at : Vec Integer) (n : Integer) (flag : Bool))
  (let ((w b) weights)
    (tuple (map (lam (i : Integer)
                  (build (add 1 (get$2$2 (size w)))
                         (lam (j : Integer) (mul b (index (tuple i (div j 2)) w)))))
                at)
           (mul n n)
           (not flag)
           (map (lam (i : Integer) (add i n)) at))))
(def powers (Vec Float) ((x : Float) (n : Integer)) (build n (lam (i : Integer) (pow x i))))
(def halved (Vec Float) (x : Vec Float)
  (if (lt (index 0 x) 1.0) x (halved (build (size x) (lam (i : Integer) (div (index i x) 2.0))))))
(def shrunk (Vec Float) (x : Vec Float) (if (lt (index 0 x) 0.0) (slice x 0 1) (halved x)))
(def [shape shrunk] Integer (x : Vec Float) (size x))
(def picked Float ((x : Vec Float) (n : Vec Integer) (on : Vec Bool))
  (sumbuild (size x) (lam (i : Integer)
    (if (index i on) (add (index i x) (to_float (index i n))) 0.0))))
"""
X = np.array([-1.0, 0.5, 2.0])


@pytest.fixture(scope="module")
def m():
    return ksc.loads(SOURCE, threads=1)


@pytest.fixture
def x64():
    before = jax.config.jax_enable_x64
    jax.config.update("jax_enable_x64", True)
    yield
    jax.config.update("jax_enable_x64", before)


@pytest.fixture
def x32(x64):
    jax.config.update("jax_enable_x64", False)


def wave_in_jax(x, k):
    return jnp.where(x > 0, jnp.sin(k * x), x * x)


def layer_in_jax(weights, at, n, flag):
    w, b = weights
    return b * w[at][:, jnp.arange(w.shape[1] + 1) // 2], n * n, ~flag, at + n


def total(f):
    return lambda x, k: (f(x, k) ** 2).sum()


def assert_same(found, expected, rtol):
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    for a, b in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        assert_allclose(a, b, rtol=rtol)


def tangents(f):
    def along(x, k, dx):
        return jax.jvp(lambda x: f(x, k), (x,), (dx,))[1]

    return lambda x, k, dxs: jax.vmap(along, (None, None, 0))(x, k, dxs)


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: f(X, 3.0),
        lambda f: jax.jit(jax.value_and_grad(total(f), (0, 1)))(X, 3.0),
        lambda f: jax.jit(jax.vmap(f, (1, None)))(np.outer(X, X[1:]), 3.0),
        lambda f: jax.jit(jax.vmap(jax.grad(total(f)), (0, None)))(np.outer(X[1:], X), 3.0),
        lambda f: jax.jit(jax.hessian(total(f)))(X, 3.0),
        lambda f: jax.jit(jax.grad(lambda dxs: tangents(f)(X, 3.0, dxs).sum()))(np.eye(3)),
    ],
    ids=["eager", "grad", "vmap", "vmap of grad", "hessian", "grad of vmap of jvp"],
)
def test_transforms_agree_with_jax(m, x64, transform):
    assert_same(transform(as_jax(m.wave)), transform(wave_in_jax), 1e-12)


def test_xla_calls_the_kernel_without_python(m, x64):
    text = jax.jit(as_jax(m.wave)).lower(X, 3.0).as_text()
    assert "custom_call @ksc_call" in text
    assert "callback" not in text


def test_tuples_integers_and_float32(m, x32):
    layer, w = as_jax(m.layer), jnp.arange(6.0).reshape(3, 2)
    args = (w, 0.5), jnp.array([2, 0, 2, 1]), jnp.array(7), jnp.array(True)
    assert_same(jax.jit(layer)(*args), layer_in_jax(*args), 1e-6)
    gradients = [
        jax.jit(jax.grad(lambda weights, f=f: (f(weights, *args[1:])[0] ** 2).sum()))(args[0])
        for f in (layer, layer_in_jax)
    ]
    assert_same(*gradients, 1e-6)
    assert layer((w, 0.5), np.zeros(0, int), n=1, flag=True)[0].size == 0
    with pytest.raises(Exception, match="4294967296 does not fit in 32 bits: set jax_enable_x64"):
        jax.block_until_ready(layer(*args[:2], 2**16, True))


def test_wide_integers_never_wrap_around(m, x32):
    picked, zero, on = as_jax(m.picked), np.zeros(1, "f4"), np.ones(1, bool)
    assert picked(np.array([2**40]), np.zeros(1, int), on).item() == 2**40
    assert jax.jit(picked)(zero, jnp.array([2**31], "uint32"), on).item() == 2**31
    for wide in np.array([2**31]), np.array([-(2**31) - 1]), np.array([2**31], "u4"):
        with pytest.raises(ksc.ArgumentError, match="n does not fit in 32 bits: set jax_enable"):
            picked(zero, wide, on)
    with pytest.raises(ksc.ArgumentError, match="n does not fit in 32 bits"):
        as_jax(m.powers)(1.0, np.int64(2**32 + 2))
    jax.config.update("jax_enable_x64", True)
    with pytest.raises(Exception, match="9223372036854775808 is too large for an Integer"):
        picked(zero, jnp.array([2**63], "uint64"), on).block_until_ready()


def test_any_byte_but_zero_is_true(m, x32):
    on = np.resize(np.array([0, 2, 255, 128], np.uint8), 40).view(bool)
    assert jax.jit(as_jax(m.picked))(np.ones(40), np.zeros(40, int), on) == 30


def test_derivatives_under_shard_map_sum_over_devices():
    script = f"""
import jax, ksc, numpy as np
from jax.sharding import Mesh, PartitionSpec as P
from ksc.interop.jax import as_jax
jax.config.update("jax_num_cpu_devices", 4)
jax.config.update("jax_enable_x64", True)
mesh = Mesh(np.reshape(jax.devices(), (2, 2)), ("rows", "rates"))
x, k, found = np.linspace(-1, 2, 6), np.array([2.0, 3.0]), []
for f in (as_jax(ksc.loads({SOURCE!r}, threads=1).wave),
          lambda x, k: jax.numpy.where(x > 0, jax.numpy.sin(k * x), x * x)):
    def part(x, k):
        return jax.lax.psum((f(x, k[0]) ** 2).sum(), ("rows", "rates"))
    total = jax.shard_map(part, mesh=mesh, in_specs=(P("rows"), P("rates")), out_specs=P())
    both = jax.jit(jax.value_and_grad(total, (0, 1)))(x, k)
    found.append(np.hstack(jax.tree.leaves([both, jax.jit(jax.hessian(total))(x, k).ravel()])))
np.testing.assert_allclose(*found, rtol=1e-12)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_shape_that_depends_on_a_value_needs_that_value(m, x64):
    powers = as_jax(m.powers)
    assert jax.jit(powers, static_argnames="n")(2.0, n=4).tolist() == [1, 2, 4, 8]
    with pytest.raises(ksc.ArgumentError, match="powers: .* value of n, .*static_argnums"):
        jax.jit(powers)(2.0, 4)


def test_a_shape_rule_is_used_and_checked(m, x64):
    shrunk = jax.jit(as_jax(m.shrunk))
    assert shrunk(np.array([5.0, 8.0])).tolist() == [0.625, 1]
    with pytest.raises(Exception, match=r"size 1, but its \[shape f\] gave 3"):
        shrunk(X).block_until_ready()


def test_a_fault_at_run_time_says_where(m, x64):
    with pytest.raises(Exception, match="<string>:3:.*assert"):
        jax.jit(as_jax(m.wave))(X, -1.0).block_until_ready()


def test_python_may_exit_while_xla_is_in_a_kernel():
    script = """
import jax, ksc, threading, sys
from ksc.interop.jax import as_jax
m = ksc.loads('''
(def spin Float ((x : Float) (n : Integer)) (if (eq n 0) x (spin (sin x) (sub n 1))))
(def start Float (x : Float) (let (_ (print "started")) (spin x 60000000)))''')
started = threading.Event()
sys.stdout.write = lambda text: started.set()
jax.jit(lambda x: as_jax(m.start)((x @ x).sum()))(jax.numpy.ones((500, 500)))
assert started.wait(60)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_python_may_exit_while_a_daemon_thread_is_in_an_endless_computation():
    script = """
import jax, ksc, threading, time
from ksc.interop.jax import as_jax
f = jax.jit(as_jax(ksc.loads("(def f Float (x : Float) (if (lt x 0.0) x (f (abs x))))").f))
f(-1.0).block_until_ready()
threading.Thread(target=f, args=[1.0], daemon=True).start()
time.sleep(0.3)
"""
    assert subprocess.run([sys.executable, "-c", script], timeout=120).returncode == 0


def test_arguments_that_do_not_fit(m):
    wave = as_jax(m.wave)
    assert list(inspect.signature(wave).parameters) == ["x", "k"]
    with pytest.raises(ksc.ArgumentError, match="not bfloat16"):
        wave(jnp.ones(2, jnp.bfloat16), 1.0)
    with pytest.raises(ksc.ArgumentError, match="'n'.* is the float 2.0, not an Integer"):
        as_jax(m.powers)(1.0, 2.0)
    with pytest.raises(ksc.ArgumentError, match="'x'.* has masked elements"):
        wave(np.ma.array(X, mask=[0, 1, 0]), 1.0)
    with pytest.raises(ksc.ArgumentError, match="backend='cpp'"):
        as_jax(ksc.loads(SOURCE, backend="interpreter").wave)
