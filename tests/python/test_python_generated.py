"""A slice of the comparison of random functions with CPython. See differential.py."""

from collections import Counter

import pytest
from authoring import Author
from differential import fault, outcome

from ksc.python.values.cells import Shared

SEEDS = range(160)


@pytest.mark.parametrize("part", range(4))
def test_random_functions_agree_with_python(part):
    seeds = SEEDS[part::4]
    tally = Counter(outcome(Author(seed).lines(), seed, slopes=seed % 5 == 0) for seed in seeds)
    assert tally["agreed"] > 0.7 * len(seeds)


@pytest.mark.parametrize("seed", [1, 7, 10, 16])
def test_some_of_them_as_native_code(seed):
    assert outcome(Author(seed).lines(), seed, backend="cpp") == "agreed"


def test_they_find_a_forgotten_alias(monkeypatch):
    monkeypatch.setattr(Shared, "link", lambda *_: None)
    assert any(
        isinstance(fault(Author(seed).lines(), seed), AssertionError) for seed in range(1000, 1400)
    )
