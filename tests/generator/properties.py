"""What must hold of derivatives and of printed programs. These cost more than checking passes."""

import difflib
import re

import numpy as np

from generator.trials import Fault, stage
from generator.values import direction, moved, numbers
from ksc.backends.interpreter.machine import interpret
from ksc.backends.leaves import objects
from ksc.driver.compiler import Compiler
from ksc.driver.listing import listing
from ksc.lang.errors import Source
from ksc.lang.names import Derivation
from ksc.lang.printer import print_program


def check_derivatives(subject):
    """The last derivation agrees with the other mode, and with finite differences, in float64."""
    function = subject.oracles[-2]
    table, rng = subject.table, np.random.default_rng(subject.case.seed)
    x = tuple(map(_as_double, subject.trials[0].args[: len(function.arg_leaves)]))
    with stage("differentiation"):
        y = interpret(table, function, x)
        dx, dy = (tuple(direction(leaf, rng, "float64") for leaf in row) for row in (x, y))
        pushed = numbers(interpret(table, table.derived(Derivation.FWD, function), x + dx))
        pulled = numbers(interpret(table, table.derived(Derivation.REV, function), x + dy))
        left, right = pushed * numbers(dy), pulled * numbers(dx)
    if not abs(left.sum() - right.sum()) <= 1e-8 * (1 + abs(left).sum() + abs(right).sum()):
        raise Fault("differentiation", "the modes differ", f"{left.sum()} is not {right.sum()}")

    def along(step):
        return numbers(
            interpret(table, function, [moved(*p, step) for p in zip(x, dx, strict=True)])
        )

    slopes = []
    for step in 1e-5, 1e-6, 1e-8:
        above, below = along(step), along(-step)
        if above.shape == pushed.shape == below.shape:
            slopes.append((above - below) / (2 * step))
            tolerance = 1e-5 * np.max(np.abs(pushed), initial=1) + 1e-14 * np.abs(above) / step
            if np.all(np.abs(slopes[-1] - pushed) <= tolerance):
                return
    if len(slopes) > 1 and np.allclose(slopes[0], slopes[1], rtol=1e-4, atol=1e-6):
        raise Fault("differentiation", "finite differences differ", f"{pushed} is not {slopes[0]}")


def _as_double(leaf):
    is_single = isinstance(leaf, np.ndarray) and leaf.dtype == np.float32
    if isinstance(leaf, np.ndarray) and leaf.dtype == object:
        return objects(list(map(_as_double, leaf.flat)), leaf.shape)
    return leaf.astype(float) if is_single else leaf


def check_printing(subject):
    """Printing what was read changes nothing, and the `.kso` gives what the program does."""
    case, trial, function = subject.case, subject.trials[0], subject.oracles[-1]

    def loaded(text):
        return Compiler([Source("printed.ks", text)], case.options)

    def reprinted(text):
        table = loaded(text).table
        return print_program([(each, each.body) for each in table.functions], table)

    with stage("printing"):
        once = reprinted(case.program.text)
        again = reprinted(once)
        if declarations(again) != declarations(once):
            # Reading makes ordinary functions of the helpers of any derivative that is called.
            once, again = again, reprinted(again)
    if declarations(again) != declarations(once):
        changes = difflib.unified_diff(once.split("\n"), again.split("\n"), lineterm="")
        raise Fault("printing", "it is not a fixed point", "\n".join(changes))
    with stage("the .kso"):
        table = loaded(listing(subject.compiler, [function])).table
        stored = table.lookup(table.parse_name(str(function.name)))
        trial.judge("the .kso", interpret(table, stored, trial.args, dtype=trial.dtype))


def declarations(text):
    """Each declaration's words, but for the numbers that tell variables of one name apart."""

    def renumbered(declaration):
        words = re.findall(r"[()]|[^\s()]+", declaration)
        return [(re.sub(r"^([a-z]+)[\d_]*$", r"\1", word), words.index(word)) for word in words]

    return sorted(map(renumbered, text.split("\n\n")))
