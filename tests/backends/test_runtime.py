"""The C++ runtime and the calling convention, on kernels written by hand."""

import os
import signal
import threading
import time

import numpy as np
import pytest

from ksc.backends.leaves import UNITS, objects
from ksc.backends.toolchain import building, loading
from ksc.backends.toolchain.compiler import Toolchain
from ksc.calling.kernel import Kernel, OverBudget, Resources
from ksc.lang.errors import ExecutionError
from ksc.lang.types import BOOL, FLOAT, INTEGER, STRING, UNIT, Tensor

TEXT = r"""
#include "entry.h"
#include "print.h"
#include "threads.h"
using namespace ks;

[[gnu::noinline]] static Integer depth(Context& ctx, Integer n) {
    ctx.descend("f.ks:1:1");
    ctx.spend(1);
    volatile char frame[4000];
    frame[n & 1023] = 1;
    return n == 0 ? 0 : depth(ctx, n - 1) + frame[n & 1023];
}

template <class T>
static void echo(Reader& in, Writer& out) { out.write(in.read<T>()); }

static void ks_main(Context& ctx, Reader& in, Writer& out) {
    Integer test = in.read<Integer>(), n = in.read<Integer>();
    if (test == 0) echo<Float>(in, out), echo<Bool>(in, out), echo<String>(in, out);
    if (test == 1) echo<Array<3, Float>>(in, out);
    if (test == 2) {
        auto strings = in.read<Array<1, String>>();
        auto units = in.read<Array<2, Unit>>();
        out.write(strings), out.write(units);
    }
    if (test == 3) {
        Array<1, Integer> a{ctx.alloc_result<Integer>(n, "f.ks:2:3"), {n}, flat};
        for (Integer i = 0; i < n; ++i) ((Integer*)a.data)[i] = i;
        out.write(a), out.write(a);
    }
    if (test == 4) out.write(depth(ctx, n));
    if (test == 5) {
        Integer depths[4];
        parallel(ctx, 4, [&](Context& own, int part) { depths[part] = depth(own, n + part); });
        out.write(depths[0] + depths[1] + depths[2] + depths[3]);
    }
    if (test == 6)
        parallel(ctx, 4, [&](Context& own, int part) {
            if (n && (part == 1 || part == 2)) fail("f.ks:3:4", "part %d", part);
            while (part == 3) own.spend(1);
        });
    if (test == 7) {
        for (Integer i = 0; i < n; ++i) print(ctx, String{"é", 2});
        print(ctx, 1e6), print(ctx, true), print(ctx, Integer(-7));
    }
    if (test == 8) {
        Arena& arena = ctx.stack;
        char* before = arena.alloc<char>(64, nullptr);
        char* mark = arena.mark();
        char* first = arena.alloc<char>(64, nullptr);
        char* second = arena.alloc<char>(n, "f.ks:4:5");
        out.write(arena.used_since(mark));
        out.write(arena.allocated_since(mark, first) && arena.allocated_since(mark, second) &&
                  !arena.allocated_since(mark, before));
        arena.release(mark);
        out.write(arena.alloc<char>(64, nullptr) == first);
    }
    if (test == 9) {
        auto* small = (const char*)zero_bytes(ctx, 8, nullptr);
        auto* large = (const char*)zero_bytes(ctx, n, nullptr);
        out.write(is_zero_bytes(ctx, small) && is_zero_bytes(ctx, large + n - 1) &&
                  large[n - 1] == 0 && !is_zero_bytes(ctx, &n));
    }
}
KS_ENTRY(ks_main, true)
"""
VEC = Tensor(1, FLOAT)


@pytest.fixture(scope="module")
def run():
    module = loading.load(building.build(Toolchain.find(), TEXT))

    def run(test, n, results, types=(), leaves=(), **budgets):
        resources = Resources(threads=2, **budgets)
        kernel = Kernel(module, [INTEGER, INTEGER, *types], results, "float64", resources)
        return kernel.run([test, n, *leaves])

    return run


def as_lists(leaf):
    return [as_lists(inner) for inner in leaf] if isinstance(leaf, np.ndarray) else leaf


def test_scalars_pass_through(run):
    types, values = [FLOAT, BOOL, STRING], [1.5, True, "naïve\0"]
    assert run(0, 0, types, types, values).leaves == values


@pytest.mark.parametrize(
    ("t", "leaf"),
    [
        (Tensor(3, FLOAT), np.arange(24.0).reshape(2, 3, 4)),
        (Tensor(3, FLOAT), np.empty((0, 3, 4))),
        (Tensor(1, Tensor(1, VEC)), np.arange(24.0).reshape(2, 3, 4)),
        (Tensor(1, Tensor(2, FLOAT)), objects([np.ones((2, 1)), np.zeros((1, 3))], [2])),
        (Tensor(2, VEC), objects([np.arange(float(n)) for n in range(6)], [2, 3])),
        (Tensor(1, Tensor(1, VEC)), objects([objects([np.ones(2)], [1]), np.ones((2, 3))], [2])),
        (Tensor(1, Tensor(1, VEC)), objects([], [0])),
    ],
)
def test_arrays_pass_through(run, t, leaf):
    [result] = run(1, 0, [t], [t], [leaf]).leaves
    assert as_lists(result) == as_lists(leaf)


def test_arrays_of_strings_and_units_pass_through(run):
    types = [Tensor(1, STRING), Tensor(2, UNIT)]
    leaves = [objects(["a", "", "ü"], [3]), np.empty((2, 5), UNITS)]
    strings, units = run(2, 0, types, types, leaves).leaves
    assert (strings.tolist(), units.shape) == (["a", "", "ü"], (2, 5))


def test_a_result_is_handed_over_once_and_copied_after_that(run):
    outcome = run(3, 1000, [Tensor(1, INTEGER)] * 2)
    first, second = outcome.leaves
    assert first.tolist() == second.tolist() == list(range(1000))
    assert not np.shares_memory(first, second)
    assert outcome.bytes == 2 * 8000


@pytest.mark.parametrize("n", [2**62, 2**45])
def test_a_size_that_cannot_be_had_is_an_error(run, n):
    with pytest.raises(ExecutionError, match="f.ks:2:3: out of memory"):
        run(3, n, [Tensor(1, INTEGER)] * 2)
    with pytest.raises(ExecutionError, match="f.ks:4:5: out of memory"):
        run(8, n, [INTEGER, BOOL, BOOL])


def test_deep_recursion_works_and_counts_its_work(run):
    outcome = run(4, 100_000, [INTEGER])
    assert (outcome.leaves, outcome.work) == ([100_000], 100_001)
    assert run(5, 10_000, [INTEGER]).leaves == [40_006]


def test_endless_recursion_is_an_error(run):
    with pytest.raises(ExecutionError, match="f.ks:1:1: recursion is too deep"):
        run(4, -1, [INTEGER])
    assert run(4, 3, [INTEGER]).leaves == [3]


def test_the_lowest_part_to_fail_is_reported_and_the_others_stop(run):
    with pytest.raises(ExecutionError, match="f.ks:3:4: part 1"):
        run(6, 1, [])


def test_ctrl_c_reaches_a_thread_that_is_not_the_callers(run):
    def interrupt():
        time.sleep(0.2)
        os.kill(os.getpid(), signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        threading.Thread(target=interrupt).start()
        run(6, 0, [])


def test_budgets_stop_a_call(run):
    with pytest.raises(OverBudget, match="work"):
        run(6, 0, [], work_budget=10**6)
    with pytest.raises(OverBudget, match="memory"):
        run(8, 2**24, [INTEGER, BOOL, BOOL], memory_budget=2**20)


def test_output_reaches_pythons_stdout_in_whole_characters(run, capsys):
    run(7, 5001, [])
    assert capsys.readouterr().out == "é" * 5001 + "1e+061-7"


@pytest.mark.parametrize("n", [64, 2**20])
def test_marks_work_within_and_across_chunks(run, n):
    assert run(8, n, [INTEGER, BOOL, BOOL]).leaves == [64 + n, True, True]


def test_zero_pages_grow_and_stay_recognisable(run):
    assert run(9, 2**27, [BOOL]).leaves == [True]
