"""The transforms that add axes: Jacobians and `vmap`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import itemgetter

import numpy as np

from ksc.lang.types import CSR, with_scalar
from ksc.python.code import integers, tensors
from ksc.python.code.faults import misuse, refuse, same_size
from ksc.python.code.terms import Int, Term, as_atom, as_int, type_of
from ksc.python.control.maps import stacked
from ksc.python.dispatch import Named, call, intrinsic
from ksc.python.operations import indexing
from ksc.python.operations.creation import as_array
from ksc.python.transforms.derivatives import grad
from ksc.python.transforms.outline import (
    Derived,
    is_active,
    outline_of,
    places_of,
    require_floats,
    split_aux,
)
from ksc.python.values import lists
from ksc.python.values.arrays import Array, stored
from ksc.python.values.cells import Value
from ksc.python.values.layouts import Rows
from ksc.python.values.numbers import FLOAT64, INT64, python_int
from ksc.python.values.objects import known, shape_value
from ksc.python.values.tangents import tree_map
from ksc.transforms.recipes import Jacobian, SparseJacobian, Wrt


def _as_leaf(value: Value) -> Array:
    if isinstance(value, Rows):
        refuse("a Jacobian needs lists of known length", "Use arrays.", value.unknowns)
    array = as_array(value)
    if array.dtype.kind == "c":
        refuse(
            "ksc has no Jacobians of complex numbers",
            "Split them into their real and imaginary parts.",
        )
    return array


def _jacobian(
    function: Value, wrt: Value, has_aux: Value, blocks: Value, args: Sequence[Value], named: Named
) -> Value:
    places = places_of(function, wrt, args, named)
    outline = outline_of(function, places, args, named)
    require_floats(outline, wrt)
    value, aux = split_aux(outline, has_aux)
    result, moving = (
        outline.computed(value),
        tuple(args[p] if isinstance(p, int) else named[p] for p in places),
    )
    tree_map(_as_leaf, (result, moving))
    ys = [y for y in outline.part(value, "the function's result")[1] if is_active(type_of(y))]
    types = [with_scalar(type_of(y), x) for y in ys for x in outline.gradient_types]
    recipe = Jacobian(Wrt(outline.wrt, as_tuple=True), blocks=True)
    terms: Iterator[Term] = iter(outline.invoke(outline.define(ys), types, recipe) if types else ())

    def block(y: Array, x: Array) -> Value:
        term, shape = next(terms), y.shape + x.shape
        tensor = (
            tensors.tabulate(shape, lambda index: tensors.element(term, index))
            if y.rank and x.rank
            else term
        )
        array = stored(tensor, shape, np.result_type(y.dtype, x.dtype))
        return array if shape else array.item(())

    def floats(change: Callable[[Array], Value], tree: Value) -> Value:
        return tree_map(
            lambda leaf: change(a) if (a := _as_leaf(leaf)).dtype.kind == "f" else None,
            tree,
            other=None,
        )

    rows: list[tuple[Value, ...]] = []
    floats(lambda y: rows.append(floats(partial(block, y), moving)), result)  # type: ignore[arg-type]

    def nested(pick: Callable[[tuple[Value, ...]], Value]) -> Value:
        each = iter(rows)
        return floats(lambda _: pick(next(each)), result)

    if isinstance(wrt, tuple) and known(blocks, "`blocks`"):
        matrix = nested(lambda row: row)
    else:
        columns = tuple(nested(itemgetter(k)) for k in range(len(places)))
        matrix = columns if isinstance(wrt, tuple) else columns[0]
    return (matrix, *aux) if aux else matrix


def _sparse_jacobian(
    function: Value, wrt: Value, has_aux: Value, args: Sequence[Value], named: Named
) -> Value:
    from scipy import sparse  # which is slow to import

    places = places_of(function, wrt, args, named)
    outline = outline_of(function, places, args, named)
    require_floats(outline, wrt)
    value, aux = split_aux(outline, has_aux)
    with outline.region.opened():
        tree_map(
            _as_leaf, (value, tuple(args[p] if isinstance(p, int) else named[p] for p in places))
        )
    ys = [y for y in outline.part(value, "the function's result")[1] if is_active(type_of(y))]
    recipe = SparseJacobian(Wrt(outline.wrt, as_tuple=True))
    *vectors, columns = outline.invoke(outline.define(ys), CSR.members, recipe)
    dtypes = FLOAT64, INT64, INT64
    arrays = [stored(v, (integers.size(v, 0),), t) for v, t in zip(vectors, dtypes, strict=True)]
    shape = shape_value((arrays[-1].shape[0] - 1, as_int(as_atom(columns))))
    matrix = call(sparse.csr_array, tuple(arrays), shape)
    return (matrix, *aux) if aux else matrix


@intrinsic()
def jacobian(
    function: Value,
    wrt: Value = 0,
    *,
    has_aux: Value = False,
    blocks: Value = False,
    sparse: Value = False,
) -> Derived:
    which = known(wrt, "`wrt`")
    if not known(sparse, "`sparse`"):
        return Derived(function, partial(_jacobian, function, which, has_aux, blocks))
    if known(blocks, "`blocks`"):
        misuse("a sparse Jacobian is one matrix, so it has no blocks")
    return Derived(function, partial(_sparse_jacobian, function, which, has_aux))


@intrinsic()
def hessian(
    function: Value,
    wrt: Value = 0,
    *,
    has_aux: Value = False,
    blocks: Value = False,
    sparse: Value = False,
) -> Derived:
    gradient = grad(function, wrt, has_aux=has_aux)
    return jacobian(gradient, wrt, has_aux=has_aux, blocks=blocks, sparse=sparse)


@intrinsic()
def vmap(function: Value, in_axes: Value = 0) -> Derived:
    which = known(in_axes, "`in_axes`")

    def run(args: Sequence[Value], named: Named) -> Value:
        values = [*args, *named.values()]
        axes = list(which) if isinstance(which, tuple) else [which] * len(values)
        if len(axes) != len(values):
            misuse(f"in_axes must have one entry for each argument, so {len(values)}")
        if any(axes):
            misuse("only axis 0 can be mapped: move another there with np.moveaxis")
        counts: list[Int] = []

        def batch(leaf: Value) -> Array:
            array = as_array(lists.new_list(leaf) if isinstance(leaf, Rows) else leaf)
            if not array.rank:
                misuse("a mapped argument must be an array, or a container of arrays")
            counts.append(
                same_size(
                    array.shape[0],
                    (counts or array.shape)[0],
                    "the mapped axes have the sizes {} and {}",
                )
            )
            return array

        values = [
            x if axis is None else tree_map(batch, x) for x, axis in zip(values, axes, strict=True)
        ]
        if not counts:
            misuse("at least one array must be mapped")

        def one(i: Int) -> Value:
            def row(leaf: Value) -> Value:
                return indexing.read(as_array(leaf), python_int(i))

            rows = [
                x if axis is None else tree_map(row, x)
                for x, axis in zip(values, axes, strict=True)
            ]
            return call(
                function, *rows[: len(args)], **dict(zip(named, rows[len(args) :], strict=True))
            )

        return stacked(counts[0], one)

    return Derived(function, run)
