import random

from fuzz_front_end import accepts, mutant


def test_mutated_programs_are_accepted_or_refused_cleanly():
    rng = random.Random(0)
    verdicts = [accepts(mutant(rng)) for _ in range(250)]
    assert set(verdicts) == {True, False}
