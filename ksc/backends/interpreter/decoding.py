"""What the interpreter works out once for a block, however often it runs."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ksc.backends.interpreter import arrays
from ksc.backends.leaves import Leaf, dtype_of
from ksc.backends.missing_code import name_the_pass
from ksc.lang.errors import CompileError, ExecutionError, Span
from ksc.lang.ir import Atom, Binding, Block, Call, Function, Var, operands
from ksc.lang.symbols import Symbols
from ksc.lang.types import BOOL, FLOAT, INTEGER, UNIT, Tensor, Type, is_flat, row_type, scalar_of

Leaves: TypeAlias = tuple[Leaf, ...]
Frame: TypeAlias = dict[Var, Leaf]
Fetch: TypeAlias = Callable[[Frame], Leaves]
Implementation: TypeAlias = Callable[..., Leaves]


class Step(NamedTuple):
    """`edef` is the function that is called, if it has no body."""

    binding: Binding
    fetch: Fetch  # its operands
    edef: Function | None


class Code(NamedTuple):
    """The `constants` join the frame, each as a variable of its own."""

    steps: Sequence[Step]
    results: Fetch
    constants: Frame
    is_straight: bool  # it calls edefs, and does nothing else


class Decoder:
    def __init__(self, symbols: Symbols, floats: str) -> None:
        self.symbols, self.floats = symbols, floats
        self.implementations: dict[Function, Implementation] = {}
        self._codes: dict[Block, Code] = {}
        self._scalars: dict[Type, Callable[[Any], Leaf]] = {
            FLOAT: np.dtype(floats).type,
            INTEGER: np.int64,
            BOOL: bool,
        }

    def code(self, block: Block) -> Code:
        return self._codes.get(block) or self._codes.setdefault(block, self.decoded(block))

    def decoded(self, block: Block) -> Code:
        constants: Frame = {}

        def variable(atom: Atom) -> Var:
            if isinstance(atom, Var):
                return atom
            constants[var := Var("constant", atom.type)] = self.admitted(atom.value, atom.type)
            return var

        def fetch(atoms: Sequence[Atom]) -> Fetch:
            match list(map(variable, atoms)):
                case []:
                    return lambda frame: ()
                case [only]:
                    return lambda frame: (frame[only],)
                case several:
                    return itemgetter(*several)

        steps = [Step(each, fetch(operands(each.op)), _edef(each)) for each in block.bindings]
        return Code(steps, fetch(block.results), constants, all(step.edef for step in steps))

    def admitted(self, x: Leaf, t: Type) -> Leaf:
        if not isinstance(t, Tensor):
            kind = self._scalars.get(t)
            return x if kind is None or type(x) is kind else kind(x)
        if isinstance(x, np.ndarray) and x.dtype.hasobject and x.ndim < t.rank:
            x = arrays.laid_out(x, t, self.floats)  # a row out of a box that held it as nested
        if is_flat(t) and t.element in self._scalars:
            return np.asarray(x, dtype_of(t.element, self.floats))
        if isinstance(x, np.ndarray):
            return x
        rows = [self.admitted(row, row_type(t)) for row in x]
        extents = rows[0].shape[: t.rank - 1] if rows and t.rank > 1 else [0] * (t.rank - 1)
        return arrays.stacked(rows, t, extents, self.floats)

    def implementation(self, function: Function, place: Span | None = None) -> Implementation:
        """An edef's Python, which gives one leaf bare and any other number as a tuple."""
        if function in self.implementations:
            return self.implementations[function]
        path, run = self._python(function, place)
        types, admitted = function.result_leaves, self.admitted
        # Most results have this class or this dtype, and so need no conversion.
        only = types[0] if len(types) == 1 else UNIT
        usual = self._scalars.get(only)
        is_numeric = is_flat(only) and scalar_of(only) in self._scalars
        dtype = dtype_of(scalar_of(only), self.floats) if is_numeric else None

        def call(*args: Leaf) -> Leaves:
            try:
                results = run(*args)
                kind = type(results)
                if kind is usual or (kind is np.ndarray and results.dtype is dtype):
                    return (results,)
                if len(types) == 1:
                    return (admitted(results, types[0]),)
                return tuple([admitted(x, t) for x, t in zip(results, types, strict=True)])
            except (ArithmeticError, ValueError, TypeError) as error:
                raise ExecutionError(f"{path} failed: {error}") from error

        self.implementations[function] = call
        return call

    def _python(self, function: Function, place: Span | None) -> tuple[str, Callable[..., Any]]:
        path = self.symbols.associate("python", function)
        if not isinstance(path, str):
            name_the_pass("interpreter", function, self.symbols, place)
            cause = (
                f"the interpreter has no implementation of the edef `{function.name}`\n"
                f'Give it one: (assoc python {function.name} "MODULE:FUNCTION")'
            )
            raise CompileError(cause, place)
        try:
            found = pkgutil.resolve_name(path)
        except (ImportError, AttributeError, ValueError) as error:
            cause = f"cannot find {path!r}, the implementation of `{function.name}`: {error}"
            raise CompileError(cause, place) from error
        is_typed = isinstance(found, arrays.Typed)
        return path, partial(found.run, function, self.floats) if is_typed else found


def _edef(binding: Binding) -> Function | None:
    call = binding.op
    return call.function if isinstance(call, Call) and not call.function.define else None
