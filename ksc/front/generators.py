"""Declarations that no schema can express, because their text depends on an arity or a rank.

Each generator takes the argument type of a call, and writes `.ks` for that function and its rules,
or gives None if the type does not suit. Plugins add primitives through the same hook.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, reduce
from typing import TypeAlias

from ksc.front.signatures import is_data
from ksc.lang import types
from ksc.lang.limits import MAX_LEAVES, MAX_RANK
from ksc.lang.registry import Point
from ksc.lang.types import BOG, INTEGER, UNIT, Lam, Tensor, Tuple, Type, leaves, packed, tangent

_Writer: TypeAlias = Callable[[Type], str | None]
WRITERS: Point[tuple[_Writer, str]] = Point("primitive")  # each with what it takes
NAMES = WRITERS.keys()

_GET = re.compile(r"get\$([1-9][0-9]{0,5})\$([1-9][0-9]{0,5})")
_DUP = re.compile(r"dup\$([1-9][0-9]{0,5})")
_ARRAYS = "ksc.backends.interpreter.arrays"


@lru_cache(maxsize=4096)
def generate(name: str, argument: Type) -> str | None:
    if name in WRITERS:
        return WRITERS[name][0](argument)
    if numbers := _GET.fullmatch(name):
        return _get(int(numbers[1]), int(numbers[2]), argument)
    if (numbers := _DUP.fullmatch(name)) and int(numbers[1]) <= MAX_LEAVES:
        return _dup(int(numbers[1]))
    return None


def usage(name: str) -> str:
    """What a generated function takes, for error messages. Empty for any other name."""
    if (numbers := _GET.fullmatch(name)) and int(numbers[1]) <= int(numbers[2]):
        return f"a tuple of {numbers[2]}"
    return WRITERS[name][1] if name in WRITERS else ""


def _writes(name: str, takes: str) -> Callable[[_Writer], _Writer]:
    def register(writer: _Writer) -> _Writer:
        WRITERS.add(name, (writer, takes))
        return writer

    return register


def _words(parts: Iterable[object]) -> str:
    return " ".join(map(str, parts))


def _each(template: str, count: int) -> str:
    """The template for each position, which `{0}` stands for."""
    return _words(template.format(position) for position in range(count))


def _operands(argument: Type) -> Sequence[Type]:
    """A lone tuple is spread."""
    return argument.members if isinstance(argument, Tuple) else [argument]


def _rank(index: Type) -> int:
    """The rank that has this index type, or 0."""
    rank = len(_operands(index))
    return rank if rank <= MAX_RANK and index == types.index_type(rank) else 0


def _unpacked(name: str, t: Type) -> str:
    """A binding of name0, name1... to the operands in the variable `name`."""
    names = _each(name + "{0}", len(_operands(t)))
    return f"(({names}) {name if isinstance(t, Tuple) else f'(tuple {name})'})"


# Tuples


def _get(position: int, count: int, argument: Type) -> str | None:
    if not (isinstance(argument, Tuple) and position <= count == len(argument.members)):
        return None
    return f"""(forall ({_each("T{0}", count)})
      (def get${position}${count} T{position - 1} (t : Tuple {_each("T{0}", count)})
        (let (({_each("x{0}", count)}) t) x{position - 1})
        (expand 1)))"""


def _dup(count: int) -> str:
    name, copies = f"dup${count}", f"(Tuple {_each('T', count)})"
    total = _words(f"(d0 ($plus d0 d{position}))" for position in range(1, count))
    return f"""(forall (T)
      (edef {name} {copies} T (python "{_ARRAYS}:duplicate") (cost 0) ($prim "dup"))
      (def [fwd {name}] (Tangent {copies}) ((x : T) (dx : Tangent T)) ({name} dx))
      (def [rev {name}] (Tangent T) ((x : T) (d : Tangent {copies}))
        ([sufrevpass [{name} T]] d (tuple)))
      (def [suffwdpass {name}] (Tuple {copies} (Tuple)) (x : T) (tuple ({name} x) (tuple)))
      (def [sufrevpass [{name} T]] (Tangent T) ((d : Tangent {copies}) (bog : Tuple))
        (let ((({_each("d{0}", count)}) d) {total}) d0)))"""


def _memberwise(name: str, argument: Type, result: str, start: str, combine: str) -> str | None:
    """name (a...) (b...)  =  start `combine` name a b `combine` ..."""
    match argument:
        case Tuple((Tuple(members) as t, other)) if t == other:
            steps = _each(f"(r ({combine} r ({name} a{{0}} b{{0}})))", len(members))
            return f"""(def {name} {result} ((a : {t}) (b : {t}))
              (let ((r {start}) {_unpacked("a", t)} {_unpacked("b", t)} {steps}) r))"""
    return None


@_writes("eq", "two tuples of one type")
def _eq(argument: Type) -> str | None:
    if BOG in map(types.scalar_of, leaves(argument)):
        return None
    return _memberwise("eq", argument, "Bool", "true", "and")


@_writes("ts_dot", "two tuples of one type")
def _ts_dot(argument: Type) -> str | None:
    return _memberwise("ts_dot", argument, "Float", "0.0", "$plus")


@_writes("shape", "any value")
def _shape(t: Type) -> str | None:
    shape = types.shape_type(t)
    match t:
        case Tensor(_, element) if types.shape_type(element) == UNIT:
            body = "(size x)"
        case Tensor(_, element):
            body = f"(map (lam (e : {element}) (shape e)) x)"
        case Tuple(members) if shape != UNIT:
            body = f"(let {_unpacked('x', t)} (tuple {_each('(shape x{0})', len(members))}))"
        case _:
            body = "(tuple)"
    return f"(def shape {shape} (x : {t}) {body})" if is_data(t) else None


@_writes("$shaped", "a value's shape, and the value")
def _shaped(argument: Type) -> str | None:
    """The value again, with every size taken from the shape."""
    match argument:
        case Tuple((shape, t)) if is_data(t) and shape == types.shape_type(t):
            body = "x"
        case _:
            return None
    match t:
        case Tensor(rank, element):
            size, entry = "(size s)", "($shaped (index i s) (index i x))"
            if types.shape_type(element) == UNIT:
                size, entry = "s", "(index i x)"
            body = f"(build {size} (lam (i : {types.index_type(rank)}) {entry}))"
        case Tuple(members) if shape != UNIT:
            parts = _each("($shaped s{0} x{0})", len(members))
            body = f"(let ({_unpacked('s', shape)} {_unpacked('x', t)}) (tuple {parts}))"
    return f"(def $shaped {t} ((s : {shape}) (x : {t})) {body})"


@_writes("unzip", "a tensor of tuples")
def _unzip(argument: Type) -> str | None:
    match argument:
        case Tensor(rank, Tuple(members)):
            result = Tuple(tuple(Tensor(rank, member) for member in members))
            body = f"($as {result} t)" if members else "(tuple)"
            return f"(def unzip {result} (t : {argument}) {body} (expand 1))"
    return None


# Printing


@_writes("print", "one or more values")
def _print(argument: Type) -> str | None:
    count = len(_operands(argument))
    if count == 0 or not is_data(argument) or BOG in map(types.scalar_of, leaves(argument)):
        return None
    return f"""(def print Integer (x : {argument})
      (let ({_unpacked("x", argument)} {_each("(_ ($write x{0}))", count)}) {count - 1}))"""


@_writes("$write", "a tuple")
def _write(t: Type) -> str | None:
    if not isinstance(t, Tuple):
        return None
    steps = ' (_ ($print ",")) '.join(f"(_ ($write x{k}))" for k in range(len(t.members)))
    return f"(def $write (Tuple) (x : {t}) (let ({_unpacked('x', t)} {steps}) (tuple)))"


# Tensors of any rank, as nests of the operations of rank 1


@_writes("index", "((Tuple Integer...), (Tensor n T)), with an Integer for each of the n axes")
def _index(argument: Type) -> str | None:
    match argument:
        case Tuple((index, Tensor(rank))) if _rank(index) == rank:
            element = reduce(lambda rows, axis: f"($at i{axis} {rows})", range(rank), "t")
            return f"""(forall (T) (def index T ((i : {index}) (t : Tensor {rank} T))
              (let {_unpacked("i", index)} {element}) (expand 1)))"""
    return None


@_writes("size", "a tensor")
def _size(t: Type) -> str | None:
    if not isinstance(t, Tensor) or t.rank == 1:
        return None
    return f"""(forall (T) (def size {types.index_type(t.rank)} (t : Tensor {t.rank} T)
      (tuple {_each("($size {0} t)", t.rank)}) (expand 1)))"""


def _nest(index: Type, slot: Callable[[int], str]) -> str:
    """Loops over every index below `n`, around a call of `f`."""
    rank = _rank(index)
    loops = f"(f {_each('i{0}', rank)})"
    for axis in reversed(range(rank)):
        loops = f"($loop (i{axis} n{axis}) ({slot(axis)}) {loops})"
    # An inner extent must be checked even if no round of the outer loop reaches it.
    checks = _words(f"(n{axis} ($extent n{axis}))" for axis in range(1, rank))
    return f"(let ({_unpacked('n', index)} {checks}) {loops})"


_LOOP_OPERANDS = "(I, (Lam I T)), where I is a tuple of Integers"


@_writes("build", _LOOP_OPERANDS)
def _build(argument: Type) -> str | None:
    match argument:
        case Tuple((index, Lam())) if rank := _rank(index):
            loops = _nest(
                index, lambda axis: f"(stack {_words(f'n{k}' for k in range(axis + 1, rank))})"
            )
            return f"""(forall (T)
              (def build (Tensor {rank} T) ((n : {index}) (f : Lam {index} T)) {loops}))"""
    return None


@_writes("sumbuild", _LOOP_OPERANDS)
def _sumbuild(argument: Type) -> str | None:
    match argument:
        case Tuple((index, Lam())) if _rank(index):
            return f"""(forall (T) (def sumbuild T ((n : {index}) (f : Lam {index} T))
              {_nest(index, lambda _: "(sum)")}))"""
    return None


@_writes("$sum_onto", "(T, I, (Lam I T)): zeros, then what `sumbuild` takes")
def _sum_onto(argument: Type) -> str | None:
    match argument:
        case Tuple((_, index, Lam())) if _rank(index):
            return f"""(forall (T) (def $sum_onto T ((zeros : T) (n : {index}) (f : Lam {index} T))
              {_nest(index, lambda _: "(sum zeros)")}))"""
    return None


@_writes("$inside", "an index and a size")
def _inside(argument: Type) -> str | None:
    match argument:
        case Tuple((index, _)) if rank := _rank(index):
            tests = [f"(and (gte i{axis} 0) (lt i{axis} n{axis}))" for axis in range(rank)]
            return f"""(def $inside Bool ((i : {index}) (n : {index}))
              (let ({_unpacked("i", index)} {_unpacked("n", index)})
                {reduce(lambda a, b: f"(and {a} {b})", tests)}) (expand 1))"""
    return None


@_writes("$place", "a tensor, an index into it, and an element")
def _place(argument: Type) -> str | None:
    """Zeros shaped like a tensor, but for one element."""
    match argument:
        case Tuple((Tensor(rank), index, _)) if _rank(index) == rank:
            rows = _words(f"(like{k + 1} ($at i{k} like{k}))" for k in range(rank - 1))
            placed = _words(f"(x ($onehot like{k} i{k} x))" for k in reversed(range(rank)))
            return f"""(forall (T)
              (def $place (Tensor {rank} T) ((like0 : Tensor {rank} T) (i : {index}) (x : T))
                (let ({_unpacked("i", index)} {rows} {placed}) x) (expand 1)))"""
    return None


@_writes("$zero_tensor", "a size and an element")
def _zero_tensor(argument: Type) -> str | None:
    """A tensor of zeros shaped like an element, in constant time unless that is ragged."""
    match argument:
        case Tuple((index, element)) if rank := _rank(index):
            body = "(constVec n ($zero_like x))"
            if not isinstance(element, Tensor) or types.is_flat(element):
                extents = f"{_each('n{0}', rank)} {_each('($size {0} x)', types.rank_of(element))}"
                zeros = f"($zeros ($dummy (Scalars T)) {extents})"
                body = f"(let {_unpacked('n', index)} ($as (Tensor {rank} T) {zeros}))"
            return f"""(forall (T) (def $zero_tensor (Tensor {rank} T) ((n : {index}) (x : T))
              {body} (expand 1) (leafwise 1)))"""
    return None


@_writes("buildFromSparseTupled", "(long shapes, J, (Lam J (Tuple (Tuple I T)...)))")
def _build_from_sparse_tupled(argument: Type) -> str | None:
    match argument:
        case Tuple((Tuple(shapes), count, Lam(_, Tuple(entries)))) if _rank(count) and shapes:
            k = len(shapes)
            results = f"(Tuple {_each('(Tensor n{0} T{0})', k)})"
            pairs = f"(Tuple {_each('(Tuple (Index n{0}) T{0})', k)})"
            places = _each("($place z{0} (get$1$2 e{0}) (get$2$2 e{0}))", k)
            zeros = _each("(z{0} ($zero ($dummy (Scalars T{0})) s{0}))", k)
            return f"""(forall ({_each("n{0} T{0}", k)})
              (def buildFromSparseTupled {results}
                ((s : Tuple {_each("(Tensor n{0} (LongShape T{0}))", k)})
                 (n : {count}) (f : Lam {count} {pairs}))
                (let ((({_each("s{0}", k)}) s) {zeros})
                  ($sum_onto (tuple {_each("z{0}", k)}) n (lam (j : {count})
                    (let (({_each("e{0}", len(entries))}) (f j)) (tuple {places})))))))"""
    return None


# Variadic core primitives


@_writes("$zeros", "a scalar, then an Integer for each axis")
def _zeros(argument: Type) -> str | None:
    match argument:
        case Tuple((scalar, *extents)) if extents and set(extents) == {INTEGER}:
            if isinstance(scalar, Tensor) or leaves(scalar) != (scalar,):
                return None
            result = Tensor(len(extents), scalar)
            sizes = _words(f"x{k + 1}" for k in range(len(extents)))
            return f"""
              (edef $zeros {result} {argument} (python "{_ARRAYS}:zeros")
                (partial 1) ($prim "$zeros"))
              (def [fwd $zeros] {tangent(result)} ((x : {argument}) (dx : {tangent(argument)}))
                (let {_unpacked("x", argument)} ($zeros ($dummy {tangent(scalar)}) {sizes})))
              (def [rev $zeros] {tangent(argument)} ((x : {argument}) (d : {tangent(result)}))
                ($dummy {tangent(argument)}))"""
    return None


def _gathered(name: str, argument: Type, *, regular: bool) -> str | None:
    """A tensor whose rows are the operands, which may differ in regularity."""
    rows = _operands(argument) or [UNIT]
    if len(set(map(types.flattened, rows))) > 1 or not is_data(argument):
        return None
    if leaves(rows[0]) != (rows[0],) or packed(rows) != argument:
        uniform = f"(Tuple {_each('T', len(rows))})" if isinstance(argument, Tuple) else "T"
        return None if regular else f"(forall (T) (edef {name} (Vec T) {uniform} (leafwise 1)))"
    row = reduce(types.widest, rows)
    result = types.stacked_type(row, regular=regular)
    can_fail = "(partial 1)" if regular else ""
    edef = (
        f'(edef {name} {result} {argument} (python "{_ARRAYS}:gather") {can_fail} ($prim "{name}"))'
    )
    if not types.has_derivative(row):
        return edef
    # Adding a zero of an operand's own type narrows its row of the cotangent to that type.
    parts = _words(
        f"($at {k} d)" if own == row else f"($plus ($zero_like x{k}) ($at {k} d))"
        for k, own in enumerate(rows)
    )
    return f"""{edef}
      (def [fwd {name}] {result} ((x : {argument}) (dx : {argument})) ({name} dx))
      (def [rev {name}] {argument} ((x : {argument}) (d : {result}))
        (let {_unpacked("x", argument)} ($as {argument} (tuple {parts}))))"""


@_writes("$vec", "one or more values of one type")
def _vec(argument: Type) -> str | None:
    return _gathered("$vec", argument, regular=False)


@_writes("$stack", "one or more tensors of one type")
def _stack(argument: Type) -> str | None:
    return _gathered("$stack", argument, regular=True)


@_writes("Vec_init", "one or more values of one type")
def _vec_init(argument: Type) -> str | None:
    elements = _operands(argument)
    if len(set(elements)) != 1 or not is_data(argument):
        return None
    return f"(def Vec_init (Vec {elements[0]}) (x : {argument}) ($vec x) (expand 1))"


@_writes("$unbox", "a $Bog, then a default for each value in it")
def _unbox(argument: Type) -> str | None:
    match argument:
        case Tuple((box, *defaults)) if box is BOG and defaults and is_data(argument):
            held, names = packed(defaults), _each("x{0}", len(defaults))
            tangents = tangent(Tuple(tuple(defaults)))
            zeros = _each("($zero_tangent x{0})", len(defaults))
            return f"""
              (edef $unbox {held} {argument} (python "{_ARRAYS}:unbox")
                (partial 1) ($prim "$unbox"))
              (def [fwd $unbox] {tangent(held)} ((x : {argument}) (dx : {tangent(argument)}))
                (let ((({names}) ($as {tangents} ($zero_tangent ($unbox x)))))
                  ($unbox (get$1${len(defaults) + 1} dx) {names})))
              (def [rev $unbox] {tangent(argument)} ((x : {argument}) (d : {tangent(held)}))
                (let ((box {names}) x) (tuple ($box d) {zeros})))
            """
    return None
