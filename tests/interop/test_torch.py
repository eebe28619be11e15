"""ksc functions as PyTorch operators. The interpreter serves wherever C++ is not the point."""

import copy
import gc
import inspect
import pickle

import numpy as np
import pytest

import ksc
from ksc.calling.kernel import Kernel

torch = pytest.importorskip("torch")

from torch import func  # noqa: E402
from torch.testing import assert_close  # noqa: E402

from ksc.interop import torch as interop  # noqa: E402
from ksc.interop.torch import as_torch  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")

SOURCE = """
(def wave (Vec Float) ((x : Vec Float) (k : Float))
  (map (lam (e : Float) (if (gt e 0.0) (exp (sin (mul k e))) (mul e e))) x))
(def layer (Tuple (Vec Float) Integer (Vec Bool))
  ((weights : Tuple (Vec (Vec Float)) Float) (x : Vec Float) (at : Vec Integer))
  (let (((w b) weights)
        (y (map (lam (i : Integer) (tanh (add b (dot (index i w) x)))) at)))
    (tuple y (imax y) (map (lam (e : Float) (gt e 0.0)) y))))
(def powers (Vec Float) ((x : Float) (n : Integer)) (build n (lam (i : Integer) (pow x i))))
(def swap (Vec (Tuple Float Integer)) (v : Vec (Tuple Integer Float))
  (map (lam (p : Tuple Integer Float) (tuple (get$2$2 p) (get$1$2 p))) v))
(def stairs (Vec (Vec Float)) (x : Vec Float) (build 2 (lam (i : Integer) (slice x 0 i))))
(def same (Vec Bool) (v : Vec Bool) v)
(def named Float (name : String) 1.0)
(def twice Float (x : Float) (add x x))
(def twice Integer (n : Integer) (add n n))
"""


@pytest.fixture(scope="module")
def m():
    return ksc.loads(SOURCE, backend="interpreter")


@pytest.fixture(scope="module")
def wave():
    return as_torch(ksc.loads(SOURCE, threads=1).wave)


def wave_in_torch(x, k):
    return torch.where(x > 0, (k * x).sin().exp(), x * x)


def random(*shape, dtype=torch.float64):
    generator = torch.Generator().manual_seed(sum(shape))
    return torch.randn(shape, dtype=dtype, generator=generator).requires_grad_()


@pytest.fixture
def runs(monkeypatch):
    """The arguments and the results of each kernel that runs."""
    seen, run = [], Kernel.run

    def spy(kernel, arguments):
        outcome = run(kernel, arguments)
        seen.append((arguments, outcome.leaves))
        return outcome

    monkeypatch.setattr(Kernel, "run", spy)
    return seen


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32])
def test_nothing_is_copied_and_the_backward_pass_reads_the_bog(wave, runs, dtype):
    x, k, seed = random(9, dtype=dtype), random(dtype=dtype), torch.arange(9, dtype=dtype)
    y = wave(x, k)
    gradients = torch.autograd.grad(y, (x, k), seed)
    assert_close(y, wave_in_torch(x, k))
    assert_close(gradients, torch.autograd.grad(wave_in_torch(x, k), (x, k), seed))
    [(x_in, _), (y_out, bog)], [(seed_in, bog_in), (dx_out, _)] = runs
    assert bog is bog_in is not None
    pairs = (x_in, x), (y_out, y), (seed_in, seed), (dx_out, gradients[0])
    assert all(array.ctypes.data == tensor.data_ptr() for array, tensor in pairs)


def test_a_bog_lives_only_as_long_as_its_graph(wave):
    gc.collect()
    before = len(interop._saved)
    y = wave(random(3), random()).sum()
    y.backward(retain_graph=True)
    assert len(interop._saved) == before + 1
    y.backward()
    with torch.no_grad():
        kept = wave(random(3), random())
    assert (len(interop._saved), kept.requires_grad) == (before, False)


def test_changes_in_place_never_spoil_a_gradient(wave):
    x, k = random(5), random()
    expected = torch.autograd.grad(2 * wave_in_torch(x, k).sum(), (x, k))
    assert_close(torch.autograd.grad(wave(x, k).mul_(2).sum(), (x, k)), expected)
    changed = x.clone()
    y = wave(changed, k)
    changed.zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_saved_tensors_may_be_copied_or_recomputed(m):
    wave, x = as_torch(m.wave), random(5)
    expected = torch.autograd.grad(wave_in_torch(2 * x, 3.0).sum(), x)
    with torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda saved: saved):
        copied = wave(2 * x, 3.0)
    recomputed = torch.utils.checkpoint.checkpoint(wave, 2 * x, 3.0, use_reentrant=False)
    for y in copied, recomputed:
        assert_close(torch.autograd.grad(y.sum(), x), expected)


def test_gradcheck_and_gradgradcheck(wave):
    inputs = random(4), random()
    assert torch.autograd.gradcheck(wave, inputs)
    assert torch.autograd.gradgradcheck(wave, inputs)


def test_tuples_integers_and_the_forward_mode(m):
    at, layer = torch.tensor([2, 0, 2], dtype=torch.int32), as_torch(m.layer)
    w, b, x = inputs = random(3, 2), random(), random(2)
    y = (w @ x + b).tanh()[at]
    assert_close(layer((w, b), at=at, x=x), (y, y.argmax(), y > 0))

    def floats(w, b, x):
        return layer((w, b), x, at)[0]

    assert torch.autograd.gradcheck(floats, inputs, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(floats, inputs, check_fwd_over_rev=True, fast_mode=True)
    swapped = as_torch(m.swap)((torch.arange(2), x))
    assert_close(swapped, (x, torch.arange(2)))


@pytest.mark.parametrize(
    "transform",
    [
        lambda f, xs, ks: func.vmap(f)(xs, ks),
        lambda f, xs, ks: func.vmap(f, in_dims=(1, None))(xs, 2.0),
        lambda f, xs, ks: func.vmap(func.vmap(f, (0, None)), (None, 0))(xs, ks),
        lambda f, xs, ks: func.vmap(func.grad(lambda x, k: f(x, k).sum(), (0, 1)))(xs, ks),
        lambda f, xs, ks: torch.autograd.grad(func.vmap(f)(xs, ks).sum(), (xs, ks)),
        lambda f, xs, ks: func.hessian(lambda x: f(x, ks[0]).sum())(xs[0]),
        lambda f, xs, ks: torch.autograd.grad(f(xs[:, 1], 2).sum(), xs),
    ],
    ids=["vmap", "other axis", "nested", "of grad", "under grad", "hessian", "strided"],
)
def test_transforms_agree_with_torch(m, transform):
    xs, ks = random(3, 4), random(3)
    assert_close(transform(as_torch(m.wave), xs, ks), transform(wave_in_torch, xs, ks))


functional = torch.autograd.functional


def squared(f):
    return lambda x, k: f(x, k).square().sum()


def through_jacobian(f, x, k):
    dx, dk = functional.jacobian(f, (x, k), create_graph=True, vectorize=True)
    return torch.autograd.grad(dx.square().sum() + dk.sum(), (x, k))


def nested_batches(f, x, k):
    def inner(x):
        return functional.jacobian(lambda x: f(x, k), x, create_graph=True, vectorize=True)

    return functional.jacobian(inner, x, vectorize=True)


@pytest.mark.parametrize(
    "transform",
    [
        lambda f, *at: functional.jacobian(f, at, vectorize=True),
        lambda f, *at: functional.jacobian(f, at, vectorize=True, strategy="forward-mode"),
        lambda f, *at: functional.hessian(squared(f), at, vectorize=True),
        lambda f, *at: functional.hessian(
            squared(f), at, vectorize=True, outer_jacobian_strategy="forward-mode"
        ),
        through_jacobian,
        nested_batches,
        lambda f, *at: (func.jacrev(f, (0, 1), chunk_size=2)(*at), func.jacfwd(f, (0, 1))(*at)),
        lambda f, *at: func.jacrev(func.jacfwd(f))(*at),
        lambda f, x, k: func.vmap(f, (0, None))(x.expand(0, 3), k),
    ],
    ids=["rev", "fwd", "hessian", "fwd hessian", "graph", "nested", "func", "mixed", "empty"],
)
def test_batched_derivatives_agree_with_torch(m, transform):
    x, k = random(3), random()
    assert_close(transform(as_torch(m.wave), x, k), transform(wave_in_torch, x, k))


def test_any_byte_but_zero_is_true(m):
    flags = torch.tensor([0, 1, 2, 255], dtype=torch.uint8)
    for given in flags.view(torch.bool), flags.numpy().view(bool):
        assert as_torch(m.same)(given).view(torch.uint8).tolist() == [0, 1, 1, 1]


def test_compile_makes_one_graph_whose_backward_reads_the_bog(wave, runs):
    def loss(f, x, k):
        return f(x.cos(), k).square().sum()

    compiled = torch.compile(lambda x, k: loss(wave, x, k), fullgraph=True, backend="aot_eager")
    for size in 5, 7:
        x, k = random(size), random()
        expected = torch.autograd.grad(loss(wave_in_torch, x, k), (x, k))
        assert_close(torch.autograd.grad(compiled(x, k), (x, k)), expected)
        assert runs[-1][0][-1] is runs[-2][1][-1]


def test_compile_with_the_default_backend(wave):
    """It fuses nothing here, since the C++ that it would write takes long to build."""
    x, k, seed = random(5), random(), torch.arange(5.0).double()
    options = {"cpp.vec_isa_ok": False}  # or it probes the C++ compiler for a long time
    y = torch.compile(lambda x, k: wave(wave(x, k), k), fullgraph=True, options=options)(x, k)
    expected = wave_in_torch(wave_in_torch(x, k), k)
    assert_close(y, expected)
    assert_close(torch.autograd.grad(y, (x, k), seed), torch.autograd.grad(expected, (x, k), seed))


@pytest.mark.parametrize("fullgraph", [True, False])
def test_compile_where_a_shape_depends_on_a_value(m, fullgraph):
    torch.compiler.reset()
    powers, x = as_torch(m.powers), torch.tensor(2.0, requires_grad=True)
    total = torch.compile(lambda x, n: powers(x, n).sum(), fullgraph=fullgraph, backend="aot_eager")
    for n, value, slope in (3, 7, 5), (4, 15, 17):
        y = total(x, n)
        assert (y, *torch.autograd.grad(y, x)) == (value, slope)


def test_the_dtype_is_chosen_as_torch_does(m):
    wave, single = as_torch(m.wave), random(2, dtype=torch.float32)
    assert wave(single, 0.1).dtype == wave(single, random()).dtype == torch.float32
    assert wave(torch.arange(2), 0.1).dtype == wave(np.ones(2), 1).dtype == torch.float64
    assert_close(wave(random(2), 0.1), wave_in_torch(random(2), 0.1), rtol=1e-14, atol=0)


def test_an_operator_is_an_ordinary_python_value(m):
    wave, x = as_torch(m.wave), random(3)
    assert list(inspect.signature(wave).parameters) == ["x", "k"]
    assert repr(wave).startswith("as_torch(<ksc.Function wave(x: ")
    for other in copy.deepcopy(wave), pickle.loads(pickle.dumps(wave)):
        assert_close(other(x, 2.0), wave_in_torch(x, 2.0))


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        ("wave", [torch.ones(2, device="meta"), 1.0], "'x'.* is on the device meta, and ksc runs"),
        ("wave", [torch.ones(2).to_sparse(), 1.0], "'x'.* is not a dense tensor"),
        ("wave", [torch.ones(2).half(), 1.0], "float64 or float32, not float16"),
        ("wave", [torch.ones(2).bfloat16(), 1.0], "float64 or float32, not bfloat16"),
        ("wave", [torch.ones(2) * 1j, 1.0], "'x'.* is an array of complex64"),
        ("wave", [torch.ones(2, 3), 1.0], r"'x'.* is an array of rank 2, with shape \(2, 3\)"),
        ("wave", [[1.0, 2.0], 1.0], "'x'.* is the list .*, not an array"),
        ("wave", [np.ma.array([1.0], mask=True), 1.0], "'x'.* has masked elements"),
        ("wave", [torch.ones(2), np.ma.masked], "'k'.* has masked elements"),
        ("wave", [torch.ones(2)], "no argument for 'k'"),
        ("powers", [1.0, 2.5], "'n'.* is the float 2.5"),
        ("powers", [1.0, 2**70], "'n'.* does not fit in 64 bits"),
        ("powers", [1.0, torch.tensor(2**63, dtype=torch.uint64)], "'n'.* fit in 64 bits"),
        ("swap", [torch.ones(2)], "'v'.* not a tuple of 2"),
        ("swap", [(torch.arange(3), torch.ones(2))], "'v'.* has arrays that differ in size"),
        ("named", ["a"], "'name' has type String"),
        ("twice", [1.0], r'overloaded: ask its module for "\[twice Float\]"'),
    ],
)
def test_arguments_that_do_not_fit(m, name, args, message):
    with pytest.raises(ksc.ArgumentError, match=message):
        as_torch(m[name])(*args)


@pytest.mark.filterwarnings("ignore:.*MaskedTensor")
def test_a_masked_tensor_is_refused(m):
    x = torch.masked.masked_tensor(torch.ones(2), torch.tensor([True, False]))
    for wave in as_torch(m.wave), m.wave:
        with pytest.raises(ksc.ArgumentError, match="parameter 'x'"):
            wave(x, 1.0)


def test_faults_at_run_time(m):
    with pytest.raises(ksc.ExecutionError, match="index 5 .* size 3"):
        as_torch(m.layer)((random(3, 2), 0.0), random(2), torch.tensor([5]))
    with pytest.raises(ksc.ExecutionError, match="stairs.* is ragged"):
        as_torch(m.stairs)(random(2))
