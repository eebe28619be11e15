"""The compiler on random programs. `python -m generator` tries many more."""

import random
from unittest import mock

from hypothesis import HealthCheck, given, reject, settings

from generator.programs import generate, programs
from generator.properties import Fault, Unsuitable, check_compiled, check_interpreted
from generator.shrinking import shrunk


@settings(
    max_examples=12,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(programs())
def test_derivatives_printing_and_passes(program):
    try:
        check_interpreted(str(program), "f", seed=0)
    except Unsuitable:
        reject()


def test_cpp_agrees_with_the_interpreter():
    texts = {f"f{seed}": str(generate(random.Random(seed), f"f{seed}")) for seed in (7, 36, 42)}
    assert check_compiled(texts, seed=3) == len(texts)


def test_a_fault_is_found_and_shrunk():
    def fails(text):
        try:
            check_interpreted(text, "f", seed=0)
        except (Fault, Unsuitable) as fault:
            return fault.args[:1] == ("forward and finite differences differ",)
        return False

    program = generate(random.Random(58))
    assert not fails(str(program))
    with mock.patch("numpy.sin", lambda x: x / 2):
        assert fails(str(program))
        small = str(shrunk(program, fails))
    assert small.split("\n")[1:] == ["  (sin y))", ""]
