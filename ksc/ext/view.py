"""A read-only view of the core IR. Names and types are the text that `.ks` has for them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

from ksc.backends.missing_code import name_the_pass
from ksc.driver.compiler_thread import on_compiler_thread
from ksc.ext.associations import associates_as_text
from ksc.lang import ir
from ksc.lang.forks import cached_property
from ksc.lang.registry import Obstacle
from ksc.lang.symbols import Symbols


class Value:
    """A scalar or a tensor. A tuple is several values, and so is a tensor of tuples.

    Attributes:
        name: an identifier that no other value of its function has; None for a constant.
        type: such as "Float" or "(Vec Integer)".
        constant: a constant's value.
        step: the step that computes it; None for a constant or a parameter.
    """

    __match_args__ = ("step",)

    def __init__(self, atom: ir.Atom, name: str | None, step: Step | None) -> None:
        self._atom = atom
        self.name, self.type, self.step = name, str(atom.type), step
        self.constant = atom.value if isinstance(atom, ir.Const) else None

    def __repr__(self) -> str:
        return self.name or repr(self.constant)


class Step:
    """A call, an `if` or a loop. It matches as `Step(primitive, operands)`.

    Attributes:
        primitive: "if", "$loop", or the plain name of an edef of the prelude or of a plugin.
            For a call of any other function it is None, whatever that function is called.
        name: "if", "$loop", or the typed name of the function that is called.
        operands: a call's arguments; a condition; a loop's count, if it has one.
        results: what the step computes.
        blocks: the two branches of an `if`; the body of a loop.
        slots: for each result of a loop, "carry", "sum", "stack" or "more", and its operands.
        place: "file:line:column", or None.
    """

    __match_args__ = ("primitive", "operands")

    def __init__(self, binding: ir.Binding, viewer: Viewer, values: _Values) -> None:
        self._binding, self._viewer = binding, viewer
        self._function: ir.Function | None = None
        self.primitive: str | None
        self.blocks: tuple[Block, ...] = ()
        self.slots: tuple[tuple[str, tuple[Value, ...]], ...] = ()
        match op := binding.op:
            case ir.Call():
                self._function = op.function
                self.primitive, self.name = None, str(op.function.name)
                if op.function.is_primitive:
                    self.primitive = op.function.name.base.name
                self.operands = values.read(op.args)
            case ir.If(condition, then, otherwise):
                self.primitive = self.name = "if"
                self.operands = values.read([condition])
                self.blocks = tuple(Block("", (), arm, viewer, values) for arm in (then, otherwise))
            case ir.Loop(count, _, slots, body):
                self.primitive = self.name = "$loop"
                self.operands = values.read([] if count is None else [count])
                self.slots = tuple((kind, values.read(atoms)) for kind, atoms in map(_slot, slots))
                self.blocks = (Block("", ir.loop_params(op), body, viewer, values),)
        self.results = values.bind(binding.outs, self)
        self.place = str(binding.span) if binding.span else None

    @cached_property
    def associates(self) -> Mapping[str, str | int]:
        """By class, those of the function that is called."""
        function, symbols = self._function, self._viewer.symbols
        return on_compiler_thread(lambda: associates_as_text(function, symbols)) if function else {}

    @cached_property
    def callee(self) -> Block | None:
        """For a backend, the function that is called, unless it is an edef."""
        function, viewer = self._function, self._viewer
        if function is None or function.define is None or viewer.body_of is None:
            return None
        return on_compiler_thread(lambda: viewer.function(function))

    def code(self, kind: str) -> str:
        """The text that the function has in a backend's class.

        Without one, the error tells the user which pass to run first, or else what to declare.
        """
        if isinstance(text := self.associates.get(kind), str):
            return text
        function, span = self._function, self._binding.span
        lacks = f"the {kind} backend has no code for `{self.name}`"
        if function is None:
            raise Obstacle(lacks, span)
        if function.define:
            advice = 'Run the pass inline first, or put ($with "inline" ...) around the call.'
            raise Obstacle(f"{lacks}\n{advice}", span)
        on_compiler_thread(lambda: name_the_pass(kind, function, self._viewer.symbols, span))
        raise Obstacle(f'{lacks}\nGive it some: (assoc {kind} {self.name} "...")', span)

    def __repr__(self) -> str:
        return f"{', '.join(map(repr, self.results))} = {self.name}{list(self.operands)}"


class Block:
    """A function, a branch or a loop's body. Its steps may read the values of those around it.

    Attributes:
        name: a function's typed name; empty for an inner block.
        parameters: a function's; or a loop's index, and then the state of each "carry" slot.
        steps: in order.
        results: what the block gives.
    """

    def __init__(
        self, name: str, params: Sequence[ir.Var], block: ir.Block, viewer: Viewer, values: _Values
    ) -> None:
        self.name = name
        self.parameters = values.bind(params, None)
        self.steps = tuple([Step(binding, viewer, values) for binding in block.bindings])
        self.results = values.read(block.results)

    def walk(self) -> Iterator[Step]:
        """Every step in order, those of inner blocks too."""
        for step in self.steps:
            yield step
            for inner in step.blocks:
                yield from inner.walk()


@dataclass(frozen=True, slots=True)
class Replacement:
    """A pass's answer: compute the results of `step` by a `.ks` expression instead.

    The expression may call the functions of the prelude and of plugins. Its variables are the keys
    of `values`, which must be in scope at the step.
    """

    step: Step
    expression: str
    values: Mapping[str, Value] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Refusal:
    """From a pass or a backend that cannot do its work: the obstacle, and what may help."""

    reason: str
    step: Step | None = None


class Viewer:
    """Views a program's functions. A pass sees one body alone, and so has no `body_of`."""

    def __init__(
        self, symbols: Symbols, body_of: Callable[[ir.Function], ir.Body] | None = None
    ) -> None:
        self.symbols, self.body_of = symbols, body_of
        self.function = cache(self._function)

    def body(self, name: str, body: ir.Body) -> Block:
        return Block(name, body.params, body.block, self, _Values())

    def _function(self, function: ir.Function) -> Block:
        assert self.body_of is not None
        return self.body(str(function.name), self.body_of(function))


class _Values:
    """The values of one function."""

    def __init__(self) -> None:
        self._bound: dict[ir.Var, Value] = {}
        self._taken: Counter[str] = Counter()

    def bind(self, variables: Sequence[ir.Var], step: Step | None) -> tuple[Value, ...]:
        for var in variables:
            stem = var.name if var.name.isascii() and var.name.isidentifier() else "t"
            self._taken[stem] += 1
            self._bound[var] = Value(var, f"{stem}_{self._taken[stem]}", step)
        return self.read(variables)

    def read(self, atoms: Sequence[ir.Atom]) -> tuple[Value, ...]:
        return tuple(
            [self._bound[a] if isinstance(a, ir.Var) else Value(a, None, None) for a in atoms]
        )


def _slot(slot: ir.Slot) -> tuple[str, Sequence[ir.Atom]]:
    match slot:
        case ir.Carry(_, init):
            return "carry", [init]
        case ir.Sum(init):
            return "sum", [] if init is None else [init]
        case ir.Stack(extents):
            return "stack", extents
    return "more", []
