"""CPython is the oracle: a compiled function must have its value, its writes and its errors."""

import copy
import dataclasses
import warnings

import numpy as np
import pytest

import ksc


def jit(function, backend="interpreter"):
    return ksc.jit(function, backend=backend, threads=1)


def parts(value):
    """The members of a container, or None."""
    if dataclasses.is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict):
        return list(value.values())
    return list(value) if isinstance(value, tuple | list) else None


def assert_same(got, want, *, exact_types=True):
    """The same containers, dtypes and shapes; and the same numbers, but for rounding."""
    if (members := parts(want)) is not None:
        assert type(got) is type(want) and len(parts(got)) == len(members), (got, want)
        assert not isinstance(want, dict) or list(got) == list(want), (got, want)
        for ours, theirs in zip(parts(got), members, strict=True):
            assert_same(ours, theirs, exact_types=exact_types)
    elif isinstance(want, np.ndarray | np.generic | int | float | complex):
        if exact_types or isinstance(want, np.ndarray):
            assert isinstance(got, np.ndarray) == isinstance(want, np.ndarray), (got, want)
            assert np.asarray(got).dtype == np.asarray(want).dtype, (repr(got), repr(want))
        assert np.shape(got) == np.shape(want), (got, want)
        if np.array_equal(got, want):  # which is many times quicker
            return
        if np.asarray(want).dtype.kind in "fc":
            tolerance = max(1e-9, 200 * float(np.finfo(np.asarray(want).dtype).eps))
            np.testing.assert_allclose(got, want, tolerance, tolerance / 100)
        else:
            np.testing.assert_array_equal(got, want)
    else:
        assert got == want


def in_python(function, args, named):
    with warnings.catch_warnings(action="ignore"):
        return function(*args, **named)


def agrees(function, *args, backend="interpreter", exact_types=True, **named):
    """Gives the value, or the exception."""
    (ours, our_named), (theirs, their_named) = (copy.deepcopy((args, named)) for _ in range(2))
    try:
        want = in_python(function, theirs, their_named)
    except Exception as expected:
        with pytest.raises(ksc.ExecutionError) as caught:
            jit(function, backend)(*ours, **our_named)
        kinds = [kind for kind in type(expected).__mro__ if not kind.__name__.startswith("_")]
        kind = next(kind for kind in kinds if not kind.__name__.startswith("UFunc"))
        assert isinstance(caught.value, kind), (caught.value, expected)
        return caught.value
    got = jit(function, backend)(*ours, **our_named)
    assert_same(got, want, exact_types=exact_types)
    assert_same((ours, our_named), (theirs, their_named), exact_types=exact_types)
    return got


def moved(value, step):
    if dataclasses.is_dataclass(value):
        return type(value)(**moved(vars(value), step))
    if isinstance(value, dict):
        return {key: moved(member, step) for key, member in value.items()}
    if isinstance(value, tuple | list):
        return getattr(value, "_make", type(value))(moved(member, step) for member in value)
    is_float = np.asarray(value).dtype.kind == "f"
    return value + step * np.cos(7 * value) if is_float else copy.copy(value)


def floats(value):
    """All the real floats in a value, in order."""
    if (members := parts(value)) is not None:
        return np.concatenate([np.empty(0), *map(floats, members)])
    array = np.asarray(value)
    return array.ravel() if array.dtype.kind == "f" else np.empty(0)


def slope_agrees(function, *args, backend="interpreter"):
    """Reverse mode, along one direction and with one weighting, against finite differences."""
    before = copy.deepcopy(args)
    value, pullback = ksc.vjp(jit(function, backend), *args)
    assert_same(args, before)
    weights = moved(value, 1.0)
    slope = floats(pullback(weights)) @ np.cos(7 * floats(args))
    step = 1e-6
    ahead, behind = (floats(in_python(function, moved(args, h), {})) for h in (step, -step))
    difference = (ahead - behind) @ floats(weights) / (2 * step)
    np.testing.assert_allclose(slope, difference, 1e-5, 1e-6 * (1 + abs(floats(value)).sum()))


def refusal(function, *args, **named):
    """The message with which a call is refused. It names a line of the caller's file."""
    with pytest.raises(ksc.CompileError) as caught:
        jit(function)(*args, **named)
    assert caught.value.file == function.__code__.co_filename and caught.value.line
    return str(caught.value)
