"""A plugin for ksc: Lambert's W function, a pass that keeps it finite, and Graphviz output."""

from pathlib import Path

from ksc.ext import Block, Plugin, Replacement, Step, Value

from .dot import draw


def omega(function: Block) -> list[Replacement]:
    """Compute lambert_w (exp x) without the overflow of exp x."""
    found = []
    for step in function.walk():
        match step:
            case Step("lambert_w", [Value(Step("exp", [x]))]):
                found.append(Replacement(step, "(wright_omega x)", {"x": x}))
    return found


plugin = Plugin()
plugin.add_declarations(Path(__file__).with_name("lambert.ks"))
plugin.add_header(Path(__file__).with_name("lambert.h"))
plugin.add_pass("omega", omega)
plugin.add_output("dot", draw)
