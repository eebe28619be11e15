"""Compiles one case, and interprets what each pass made of it.

The oracle is the core interpreter, on the program as it was written or as it was differentiated.
"""

from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from generator.trials import MOST_STEPS, Fault, Trial, Unsuitable, outcome, stage
from generator.values import Value, arguments, direction
from ksc.backends.interpreter.machine import OutOfSteps, interpret
from ksc.backends.leaves import dtype_of, rectangular
from ksc.driver.compiler import Compiler
from ksc.lang.errors import CompileError, ExecutionError
from ksc.lang.ir import Body
from ksc.lang.names import Derivation
from ksc.lang.types import Tensor, depth, flattened, scalar_of
from ksc.transforms.recipes import Recipe

_LARGEST = {"float64": 1e12, "float32": 1e6}  # beyond which rounding decides too much
_STEPS = 500  # that the oracle may take at wide sizes. One case in ten has ten times as many
_LONG_STEPS = 2500
LONG = 3  # one case in so many is run at long sizes too, as is any that becomes C++


@dataclass
class History:
    """What went into a pipeline, and the name and the result of each pass that changed it."""

    job: object
    start: object
    changes: list = field(default_factory=list)


class WatchedCompiler(Compiler):
    """Keeps what each pass makes."""

    def __init__(self, cases):
        with stage("loading"):
            super().__init__(
                [source for case in cases for source in case.sources], cases[0].options
            )
        self.named = {function.name.base.name: function for function in self.table.functions}
        self.histories, self.loop_changes, self._anonymous = {}, [], []
        self.optimiser.watcher, self.loop_watcher = self._watch_core, self._watch_loops
        self._optimise, self.optimiser.optimise = self.optimiser.optimise, self._watch_anonymous

    def _watch_anonymous(self, body):
        self._anonymous.append(body)
        result = self._optimise(body)
        self._anonymous.pop()
        return result

    def _watch_core(self, step, job, run):
        if id(job) not in self.histories:
            self.histories[id(job)] = History(job, job.owner or self._anonymous[-1])
        changes = self.histories[id(job)].changes
        with stage(str(step)):
            result = run()
        if not changes or result is not changes[-1][1]:
            changes.append((str(step), result))
        return result

    def _watch_loops(self, name, procedures, run):
        with stage(name):
            result = run()
        if result is not procedures:
            self.loop_changes.append((name, result))
        return result


class Subject:
    """A case, in a compiler that has loaded its sources."""

    def __init__(self, case, compiler):
        self.case, self.compiler, self.table = case, compiler, compiler.table
        self.dtype, name = case.options.dtype, case.program.name
        self.orders = self._orders(name)
        self.oracles = self._orders(f"mended_{name}") if case.program.mended else self.orders
        self.calls = {}  # the operands of some call, by the function and by its types
        self.trials = []  # at small sizes, at wide ones, and perhaps at long ones
        self.entry = self.unit = None

    def _orders(self, name):
        """The function, and each derivative of it that the mode takes."""
        found = [self.compiler.named[name]]
        for derivation in self.case.mode:
            found.append(self.table.derived(Derivation(derivation), found[-1]))
        return found

    def check(self, *, native):
        """Gives the names of the passes that changed something."""
        compiler = self.compiler
        compiler.histories.clear()
        compiler.loop_changes.clear()
        try:
            self._compile(native)
        except Fault as fault:  # the first pass to go wrong may be before the one that noticed
            if self._is_refusal(fault.__cause__):
                raise Unsuitable("a directive was refused") from None
            with suppress(Unsuitable):
                self._check_passes()
            raise
        return self._check_passes()

    @property
    def results(self):
        return self.compiler.result_leaves(self.entry)

    def _is_refusal(self, error):
        if not (isinstance(error, CompileError) and error.line):
            return False
        line = self.case.program.text.split("\n")[error.line - 1]
        return line[error.column - 1 :].lstrip("(").startswith("$with")

    def _compile(self, native):
        case = self.case
        with stage("differentiation" if case.mode else "the core interpreter"):
            self.trials.append(self.trial(case.small_sizes(), MOST_STEPS // 20, self._note_call))
            steps = _STEPS * (10 if case.one_in(10, "steps") else 1)
            self.trials.append(self._fitted(case.wide_sizes(), steps))
            if native or case.one_in(LONG, "long sizes"):
                self.trials.append(self._fitted(case.long_sizes(), _LONG_STEPS))
        with stage("staging"):
            self.entry = self.compiler.stage(Recipe(str(self.orders[-1].name)), self._narrowed())
        with stage("compiling"):
            procedures = self.compiler.procedures(self.entry)
            self.unit = self.compiler.unit(procedures) if native else None

    def _note_call(self, function, operands):
        if function.define:
            self.calls.setdefault(function, operands)
            self.calls.setdefault(function.arg_leaves, operands)

    def _fitted(self, sizes, steps):
        """A trial at sizes that are cut down until the oracle is quick: the lesser ones first."""
        while max(sizes.values()) > 3:
            with suppress(OutOfSteps):
                return self.trial(sizes, steps)
            *_, second, largest = sorted(sizes, key=sizes.get)
            cut = second if sizes[second] > 2 else largest
            sizes = sizes | {cut: 2 if cut == second else sizes[cut] // 2 + 1}
        return self.trial(sizes, MOST_STEPS // 20)

    def trial(self, sizes, steps, enter=None):
        case, dtype = self.case, self.dtype

        def run(function, args):
            return interpret(self.table, function, args, dtype=dtype, max_steps=steps, enter=enter)

        args, failure = arguments(case.program.params, sizes, case.seed, dtype), None
        if case.program.mended:
            error = outcome(run, self.orders[0], args)
            if isinstance(error, ExecutionError):
                failure = f"{case.program.name}.ks:{case.program.mistaken_line}:"
                if not str(error).startswith(failure):
                    raise Fault("the core interpreter", "an error is misplaced", error)
        rng = np.random.default_rng(case.seed)
        for function, derivation in zip(self.oracles, case.mode, strict=False):
            like = args if derivation == "fwd" else run(function, args)
            args += tuple(direction(leaf, rng, dtype) for leaf in like)
        expected = Value(run(self.oracles[-1], args))
        if not np.abs(expected.floats).max(initial=0) < _LARGEST[dtype]:
            raise Unsuitable("its result is too large")
        return Trial(self.table, self.oracles[-1], args, dtype, expected, failure, sizes)

    def _narrowed(self):
        """As in a call from Python, rectangular arguments mostly get code for the narrower type."""
        types = list(self.orders[-1].arg_leaves)
        if self.case.one_in(4, "wide types"):
            return tuple(types)
        for k, t in enumerate(types):
            if isinstance(t, Tensor) and t != flattened(t):
                dtype = dtype_of(scalar_of(t), self.dtype)
                flat = [rectangular(trial.args[k], depth(t), dtype) for trial in self.trials]
                if all(leaf is not None for leaf in flat):
                    types[k] = flattened(t)
                    for trial, leaf in zip(self.trials, flat, strict=True):
                        trial.args = (*trial.args[:k], leaf, *trial.args[k + 1 :])
        return tuple(types)

    def _check_passes(self):
        changed = set()
        for history in list(self.compiler.histories.values()):
            if trial := self._trial_for(history.start):
                for name, body in history.changes:
                    with stage(name):
                        trial.judge(name, trial.run(body))
                    changed.add(name)
        changes = self.compiler.loop_changes
        for trial in self.trials[1:2]:
            self._check_loops(changes, trial)
        for trial in self.trials[2:]:  # slow, so earlier passes are run only to place a fault
            try:
                self._check_loops(changes[-1:], trial)
            except Fault:
                self._check_loops(changes, trial)
                raise
        return changed | {name for name, _ in changes}

    def _check_loops(self, changes, trial):
        for name, procedures in changes:
            with stage(name):
                trial.judge(name, outcome(self.compiler.run_loops, procedures, trial.args))

    def _trial_for(self, code):
        """A callee, or a body about to be differentiated, is tried on operands that were seen."""
        if code is self.entry:
            return self.trials[0]
        types = tuple(p.type for p in code.params) if isinstance(code, Body) else code.arg_leaves
        args = self.calls.get(code, self.calls.get(types))
        if args is None:
            return None
        with suppress(ExecutionError):
            leaves = interpret(self.table, code, args, dtype=self.dtype, max_steps=MOST_STEPS // 20)
            if np.isfinite((expected := Value(leaves)).floats).all():
                return Trial(self.table, code, args, self.dtype, expected)
        return None
