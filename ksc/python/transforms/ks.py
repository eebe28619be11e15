"""Calls of functions that are written in `.ks`. Their sources join the program."""

from __future__ import annotations

from collections.abc import Sequence

from ksc.lang.types import (
    BOOL,
    CSR,
    FLOAT,
    INTEGER,
    STRING,
    UNIT,
    Tensor,
    Tuple,
    Type,
    depth,
    is_flat,
    row_type,
    scalar_of,
)
from ksc.python.code import builder, integers, tensors
from ksc.python.code.faults import misuse, refuse
from ksc.python.code.terms import Atom, Int, Invoke, as_atom
from ksc.python.control.iteration import Items, OneShot
from ksc.python.control.maps import stacked
from ksc.python.dispatch import Named, attribute, call, invoke, parameter_names
from ksc.python.hooks import WrittenInKs
from ksc.python.operations.containers import to_list
from ksc.python.operations.creation import as_array
from ksc.python.values import lists
from ksc.python.values.arrays import Array, stored
from ksc.python.values.cells import Value
from ksc.python.values.layouts import Rows
from ksc.python.values.numbers import (
    BOOLEAN,
    FLOAT64,
    INT64,
    DType,
    Origin,
    Scalar,
    convert,
    is_number,
    scalar,
)
from ksc.python.values.objects import Mutable, description, present
from ksc.transforms.recipes import Recipe, Signature

_DTYPES: dict[Type, DType] = {FLOAT: FLOAT64, INTEGER: INT64, BOOL: BOOLEAN}
_KINDS: dict[Type, str] = {FLOAT: "fiub", INTEGER: "iub", BOOL: "b"}  # the best first


class _Mismatch(Exception):
    pass


class _Arguments:
    """Converts as a call from Python does, and counts the coercions."""

    def __init__(self) -> None:
        self.coercions = 0

    def atom(self, value: Value, t: Type) -> Atom:
        value = present(value)
        if isinstance(value, Array) and not value.rank:
            value = value.item(())
        if t == CSR and isinstance(value, Mutable) and hasattr(value.kind, "compressed_rows"):
            value = call(attribute(value, "compressed_rows"))
        is_sequence = isinstance(value, tuple) or lists.is_list(value)
        match t:
            case Tuple(members) if is_sequence or (value is None and not members):
                items = [] if value is None else lists.content_of(value)
                if isinstance(items, list) and len(items) == len(members):
                    return builder.emit("tuple", t, *map(self.atom, items, members))
            case Tensor(1, row) if is_sequence and isinstance(row, Tensor | Tuple):
                return self._vector(lists.content_of(value), t)
            case Tensor() if (is_sequence or isinstance(value, Array)) and scalar_of(t) in _DTYPES:
                array = as_array(value)
                if array.rank == depth(t):
                    tensor = as_array(array, self._dtype(array.dtype, scalar_of(t))).tensor()
                    return tensor if is_flat(t) else builder.emit(f"$as {t}", t, tensor)
            case _ if t in _DTYPES and is_number(value):
                return convert(scalar(value), self._dtype(scalar(value).dtype, t))
            case _ if t is STRING and isinstance(value, str):
                return value
        raise _Mismatch(f"{description(value)} is no {t}")

    def _dtype(self, given: DType, t: Type) -> DType:
        if given.kind not in _KINDS[t]:
            raise _Mismatch(f"a {given} is no {t}")
        self.coercions += given.kind.replace("u", "i") != _KINDS[t][0]
        return _DTYPES[t]

    def _vector(self, items: lists.Content, t: Tensor) -> Atom:
        if isinstance(items, Rows):
            return tensors.tabulate(
                (items.count,), lambda i: self.atom(lists.item_at(items, *i), t.element)
            )
        atoms = [self.atom(item, t.element) for item in items]
        return tensors.vector(atoms) if atoms else tensors.placeholder(t)


def _value(atom: Atom, t: Type, *, is_derived: bool) -> Value:
    """Nested vectors are lists, as they are for Python; but a transform gives arrays."""
    match t:
        case Tuple(()):
            return None if is_derived else ()
        case Tuple(members):
            parts = (
                builder.compute(f"get${k}${len(members)}", m, atom)
                for k, m in enumerate(members, 1)
            )
            return tuple(
                _value(part, m, is_derived=is_derived)
                for part, m in zip(parts, members, strict=True)
            )
        case Tensor(rank, element) if element in _DTYPES:
            return stored(
                atom, tuple(integers.size(atom, k) for k in range(rank)), _DTYPES[element]
            )
        case Tensor() if is_derived and scalar_of(t) == UNIT:
            return None
        case Tensor():
            count, row = integers.size(atom, 0), row_type(t)

            def item(i: Int) -> Value:
                return _value(tensors.element(atom, (i,)), row, is_derived=is_derived)

            return (
                stacked(count, item)
                if is_derived and scalar_of(t) in _DTYPES
                else to_list(OneShot(Items(count, item)))
            )
    if t not in _DTYPES:
        refuse(
            f"compiled Python cannot take a {t} from a `.ks` function",
            "Call one that gives numbers.",
        )
    return Scalar(atom, _DTYPES[t], Origin.PYTHON).plain()


@invoke.register
def _(callee: WrittenInKs, args: Sequence[Value], named: Named) -> Value:
    code = callee._code()
    fitting: list[tuple[int, Recipe, Signature, list[Atom]]] = []
    causes: list[str] = []
    for recipe, signature in code.overloads:
        names, converting = [param.name for param in signature.params], _Arguments()
        try:
            if len(args) > len(names) or set(names[len(args) :]) != set(named):
                raise _Mismatch(f"it takes ({', '.join(names)})")
            values = [*args, *(named[name] for name in names[len(args) :])]
            atoms = [
                converting.atom(x, p.type) for x, p in zip(values, signature.params, strict=True)
            ]
        except _Mismatch as mismatch:
            causes.append(f"{recipe.function}: {mismatch}")
        else:
            fitting.append((converting.coercions, recipe, signature, atoms))
    best = [each for each in fitting if each[0] == min(other[0] for other in fitting)]
    if len(best) != 1:
        misuse(
            "; ".join(causes) if not best else "the arguments fit several overloads equally well"
        )
    [(_, recipe, signature, atoms)] = best
    builder.current().sources.update(dict.fromkeys(code.sources))
    builder.current().has_doubles = True
    builder.current().cpp.update(dict.fromkeys(code.cpp))
    typed = tuple(
        (builder.operand(x), p.type) for x, p in zip(atoms, signature.params, strict=True)
    )
    [out] = builder.bind(Invoke(recipe.function, (), recipe.transforms, typed), [signature.result])
    return _value(as_atom(out), signature.result, is_derived=bool(recipe.transforms))


@parameter_names.register
def _(callee: WrittenInKs) -> Sequence[str]:
    return [param.name for param in callee._code().overloads[0][1].params]
