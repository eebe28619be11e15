"""The race's own parts: the programs' JAX twins, the check of results and the published page."""

import numpy as np
import pytest

import ksc
from harness import PROGRAMS, general_inputs, report
from harness.agreement import difference
from harness.ceilings import Ceilings
from harness.contestants import Measurement
from harness.workloads import WORKLOADS, Suite

GENERAL = [workload for workload in WORKLOADS if workload.suite is Suite.GENERAL]


@pytest.mark.parametrize("workload", GENERAL, ids=lambda workload: workload.program)
def test_a_program_and_its_twin_are_one_function(workload):
    jax = pytest.importorskip("jax")
    sizes = {name: 2 + i for i, name in enumerate(workload.sizes)}
    args = getattr(general_inputs, workload.program)(np.random.default_rng(0), **sizes)
    loss = ksc.load(PROGRAMS / f"{workload.program}.ks", backend="interpreter").loss
    from harness import general_jax

    with jax.enable_x64():
        expected = jax.jit(jax.value_and_grad(getattr(general_jax, workload.program)))(*args)
    assert difference(ksc.value_and_grad(loss)(*args), expected) < 1e-10


def test_both_spellings_are_the_matrix_product():
    module = ksc.load(PROGRAMS / "product.ks", backend="interpreter")
    rows, columns = np.arange(6.0).reshape(2, 3), np.arange(12.0).reshape(4, 3)
    for spelling in (module.fused, module.composed):
        assert difference(spelling(rows, columns), rows @ columns.T) == 0


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ({"x": np.array([1.0, 4.0])}, {"x": [2.0, 4.0]}, 0.25),
        ((1e6, [1e-9]), (1e6, [2e-9]), 0.5),
        ([0.0], [0.0], 0),
        ([np.nan], [np.nan], np.inf),
        ([1.0], [1.0, 1.0], np.inf),
        ({"x": 1.0}, {"y": 1.0}, np.inf),
    ],
)
def test_difference(a, b, expected):
    assert difference(a, b) == expected


def test_publishing_replaces_the_tables_and_keeps_the_prose(tmp_path):
    pytest.importorskip("jax")
    page = tmp_path / "performance.md"
    page.write_text(f"Before.\n{report.BEGIN}\nstale\n{report.END}\nAfter.\n")
    rows = [
        report.Row(workload, {"ksc": Measurement(0.001, None), "JAX": Measurement(seconds, None)})
        for workload, seconds in zip(GENERAL, [0.002, 0.008], strict=False)
    ]
    report.publish(rows, ["JAX"], Ceilings(1e10, 1e10), 1, page)
    text = page.read_text(encoding="utf-8")
    assert text.startswith("Before.\n") and text.endswith("\nAfter.\n") and "stale" not in text
    assert "| 1.00 | 8.00 | 8.00 |" in text and "geometric mean of the speed-ups is 4.00" in text
    assert "8.00×" in page.with_suffix(".svg").read_text(encoding="utf-8")
