"""Sums over the partitions of Dask arrays, in one process and on a cluster of two."""

import os
import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ksc

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")

from ksc.interop.dask import value_and_grad  # noqa: E402

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "dask_fit.py"))
RNG = np.random.default_rng(0)
W, X, LABEL = RNG.normal(size=5), RNG.normal(size=(400, 5)), RNG.choice([-1.0, 1.0], size=400)


@pytest.fixture(scope="module")
def loss():
    return ksc.loads(EXAMPLE["MODEL"], threads=1).loss


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=2, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def cluster(client):
    with dask.config.set(scheduler=client):
        yield client


def assert_is_the_whole_sum(found, loss):
    value, gradient = ksc.value_and_grad(loss)(W, X, LABEL)
    assert_allclose([found[0], *found[1]], [value, *gradient], rtol=1e-12)


def test_each_worker_loads_one_kernel_and_the_sum_is_the_whole(cluster, loss):
    def count_kernels(dask_worker):
        from ksc.calling.kernel import Kernel

        def counted(*args, make=Kernel.__init__):
            dask_worker.kernels += 1
            make(*args)

        dask_worker.kernels, Kernel.__init__ = 0, counted

    cluster.run(count_kernels)
    x, label = da.from_array(X, chunks=(10, 2)), da.from_array(LABEL, chunks=77)
    for _ in range(2):
        assert_is_the_whole_sum(value_and_grad(loss)(W, x, label=label), loss)
    assert list(cluster.run(lambda dask_worker: dask_worker.kernels).values()) == [1, 1]


def test_the_example_recovers_its_weights(cluster):
    search = EXAMPLE["fit"](*EXAMPLE["sample"](40_000))
    assert_allclose(search.x, EXAMPLE["TRUTH"], atol=0.08)


def test_a_worker_that_is_lost_midway_changes_no_bit(cluster, loss, tmp_path):
    mark = tmp_path / "lost"

    def fatal_once(block, block_id):
        if block_id[0] == 20 and not mark.exists():
            mark.write_text(str(os.getpid()))
            os._exit(1)
        return block

    workers = cluster.run(os.getpid).values()
    x, label = da.from_array(X, chunks=(10, -1)), da.from_array(LABEL, chunks=10)
    undisturbed = value_and_grad(loss)(W, x, label)
    found = value_and_grad(loss)(W, x.map_blocks(fatal_once, meta=X[:0]), label)
    assert int(mark.read_text()) in workers
    np.testing.assert_equal(found, undisturbed)
    assert_is_the_whole_sum(found, loss)


def test_gradients_keep_their_structure_and_sizes_may_be_unknown():
    m = ksc.loads(
        """(def f Float ((x : Vec Float) (p : Tuple Float Integer) (rows : Vec (Vec Float)))
             (mul (sum x) (add (pow p) (index 0 (index 1 rows)))))""",
        backend="interpreter",
    )
    x = da.arange(-3.0, 4.0, chunks=3)
    found = value_and_grad(m.f, wrt=("p", "rows"))(x[x > 0], (2.0, 3), [[], [1.0, 1.0]])
    np.testing.assert_equal(found, (54, ((72, None), [np.zeros(0), np.array([6, 0])])))


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ((W, X, LABEL), "no argument is a Dask array"),
        ((W, da.asarray(X)), "missing .* 'label'"),
        ((da.asarray(W), X, LABEL), "'w' is a Dask array"),
        ((W, [da.asarray(W)], da.asarray(LABEL)), "must be a whole argument"),
        ((W, da.asarray(X), da.asarray(W)), "different numbers of rows: 400 and 5"),
        ((W, da.asarray(X)[da.asarray(LABEL) > 0], da.asarray(LABEL)), "sizes are unknown"),
        ((W, da.ma.masked_greater(da.asarray(X), 3), LABEL), "'x' .* has masked elements"),
        ((np.ma.masked_less(W, 0), da.asarray(X), LABEL), "'w' .* has masked elements"),
        ((W, da.asarray(LABEL), da.asarray(LABEL)), "'x' .* an array of rank 1"),
    ],
)
def test_arguments_that_do_not_fit(loss, args, message):
    with pytest.raises(ksc.ArgumentError, match=message):
        value_and_grad(loss)(*args)


def test_a_plain_call_sees_the_mask_of_a_dask_array(loss):
    x = da.ma.masked_greater(da.from_array(X[:2], chunks=1), 0)
    for given in x, [x[0], x[1]]:
        with pytest.raises(ksc.ArgumentError, match="'x' .* has masked elements"):
            loss(W, given, LABEL[:2])
