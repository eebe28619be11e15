"""Checks program after program, and reports each fault."""

import random
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from multiprocessing import get_context

from generator.programs import generate
from generator.properties import Fault, Unsuitable, check_compiled, check_interpreted
from generator.shrinking import shrunk

BATCH = 5  # programs in one C++ build


def outcome(check, *args):
    """What a check gives, or the fault that it finds."""
    try:
        return check(*args)
    except (Fault, Unsuitable) as fault:
        return fault


def apart(check, *args):
    """The same, in another process, which faulty C++ or a sanitizer may kill."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        try:
            return pool.submit(outcome, check, *args).result()
        except BrokenProcessPool:
            return Fault("the process died", "")


class Campaign:
    def __init__(self, *, shrink):
        self.shrink = shrink
        self.tally, self.faults = Counter(), Counter()

    def run(self, seeds, compiled):
        """Spreads the `compiled` programs evenly among the rest."""
        batch, sent = {}, 0
        for done, seed in enumerate(seeds, 1):
            program = generate(random.Random(seed), f"f{seed}")
            if self.interpret(seed, program) and sent < compiled * done / len(seeds):
                batch[seed], sent = program, sent + 1
            if batch and (len(batch) == BATCH or done == len(seeds)):
                self.compile(batch)
                batch = {}
            if done % 100 == 0 or done == len(seeds):
                print(f"; {done} programs: {dict(self.tally + self.faults)}", flush=True)

    def interpret(self, seed, program):
        def check(text):
            return outcome(check_interpreted, text, f"f{seed}", seed)

        found = check(str(program))
        if isinstance(found, Fault):
            self.report(seed, program, found, check)
        else:
            self.tally["set aside" if found else "interpreted"] += 1
        return found is None

    def compile(self, programs):
        def check(seed, text):
            return apart(check_compiled, {f"f{seed}": text}, min(programs))

        texts = {f"f{seed}": str(program) for seed, program in programs.items()}
        together = apart(check_compiled, texts, min(programs))
        if not isinstance(together, Fault):
            self.tally["compiled"] += together
            return
        before = self.faults.total()
        for seed, program in programs.items():
            if isinstance(found := check(seed, str(program)), Fault):
                self.report(seed, program, found, partial(check, seed))
            else:
                self.tally["compiled"] += found
        if self.faults.total() == before:
            self.faults[together.args[0]] += 1
            print(f"; seeds {list(programs)}, only together: {together}\n", flush=True)

    def report(self, seed, program, fault, check):
        """Shrinking is slow, so only the first fault of a kind is shrunk."""
        kind = fault.args[0]

        def persists(text):
            found = check(text)
            return isinstance(found, Fault) and found.args[0] == kind

        if self.shrink and kind not in self.faults:
            program = shrunk(program, persists)
            fault = check(str(program))
        self.faults[kind] += 1
        print(f"; seed {seed}: {kind}\n{program}{fault.args[-1][:2000]}\n", flush=True)
