"""Draws functions for Graphviz. A function's associate in the class `dot` is its label."""

from collections.abc import Iterator, Sequence

from ksc.ext import Block, Step, Value


def draw(functions: Sequence[Block]) -> str:
    lines = [line for function in functions for line in _cluster(function.name, function)]
    return "\n".join(["digraph {", *lines, "}\n"])


def _cluster(label: str, block: Block, function: Block | None = None) -> Iterator[str]:
    """A box of steps. Each is a node, with an edge from each value that it reads."""
    function = function or block
    yield f"subgraph {_quoted(f'cluster {function.name} {label}')} {{ label={_quoted(label)}"
    for value in block.parameters:
        yield f"{_node(function, value)} [label={_quoted(value.name)} shape=plain]"
    for step in block.steps:
        first = step.results[0]
        inputs = [*step.operands, *(value for _, values in step.slots for value in values)]
        for number, inner in enumerate(step.blocks):
            yield from _cluster(f"{step.name} {first.name}.{number}", inner, function)
            inputs += inner.results
        yield f"{_node(function, first)} [label={_quoted(_label(step))}]"
        for value in inputs:
            if value.name:
                yield f"{_node(function, value)} -> {_node(function, first)}"
    yield "}"


def _label(step: Step) -> str:
    name = step.associates.get("dot") or step.primitive or step.name
    return " ".join([str(name), *(repr(value) for value in step.operands if not value.name)])


def _node(function: Block, value: Value) -> str:
    """All the results of a step share its node."""
    return _quoted(f"{function.name} {(value.step.results[0] if value.step else value).name}")


def _quoted(text: object) -> str:
    return '"' + str(text).replace("\\", "\\\\").replace('"', '\\"') + '"'
