"""Puts a fault into a loop pass, and counts the programs that are checked before it is found.

Each is a slip that a person might make. It exists only in the memory of the process that tries it.
"""

import argparse
import gc
import inspect
import pkgutil
import sys
from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import CodeType

from generator.campaign import fault_of, interpreted, workers
from generator.cases import Case, blocks, seed_range


@dataclass(frozen=True)
class Slip:
    function: str  # within ksc.loops
    right: str
    wrong: str

    def faulty_code(self):
        """The function, and the code that it would have with this slip in its text."""
        function = pkgutil.resolve_name(f"ksc.loops.{self.function}")
        path, own = Path(inspect.getfile(function)), inspect.getsource(function)
        assert own.count(self.right) == 1, f"{self.function} has changed"
        text = path.read_text().replace(own, own.replace(self.right, self.wrong))
        pending = [compile(text, path, "exec")]
        while (code := pending.pop()).co_qualname != function.__qualname__:
            pending += [each for each in code.co_consts if isinstance(each, CodeType)]
        return function, code


SLIPS = {
    "a stencil's boundary is one too narrow": Slip(
        "passes.indices.interior:_inside", "(near + 1, 0)", "(near, 0)"
    ),
    "an index equal to the size is proved in range": Slip(
        "passes.indices.bounds:_Prover._needed", "size - index - 1", "size - index"
    ),
    "a dependence between neighbours is missed": Slip(
        "dependence:Dependences._solve", "Overlap(gap.constant // step)", "Overlap(0)"
    ),
    "a branch drops the mask around it": Slip(
        "vector.widen:_Widener._masked_branch", "if mask else taken", "if False else taken"
    ),
    "an array that leaves an iteration dies with it": Slip(
        "lower.placement:Placement.lifetime",
        "isinstance(owner.op, Loop)",
        "False",
    ),
    "a buffer is reused while it is still read": Slip(
        "passes.memory.reuse:_coalescible", " or read.index != write.index", ""
    ),
    "a sum that reaches part of a buffer is taken to fill it": Slip(
        "dependence:fills", "(number, weight) == (index, size)", "number == index"
    ),
    "a load leaves a loop that may not run": Slip(
        "passes.memory.registers:_promoted", "if touches_memory", "if after"
    ),
    "the last of a stencil's sums is lost": Slip(
        "vector.align:_aligned", "group.shifts[-1]", "group.shifts[-1] - 1"
    ),
    "a triangle's second row lacks its last step": Slip(
        "vector.jam:_paired", ", cloned(replace(second, start=stop))", ","
    ),
}


def hunt(name, seeds):
    """The first seed that has a fault with the slip, and none without; and the fault's kind."""
    function, faulty = SLIPS[name].faulty_code()
    sound = function.__code__
    for block in blocks(seeds):
        function.__code__ = faulty
        _, faults = interpreted(list(map(Case.of, block)), None, Counter())
        function.__code__ = sound
        for seed, fault in faults.items():
            if not fault_of(Case.of(seed)):
                return seed, fault.kind
        gc.collect()
    return None


def main():
    parser = argparse.ArgumentParser("python -m generator.seeded", description=__doc__)
    parser.add_argument("seeds", type=seed_range, help="FIRST:STOP")
    parser.add_argument("--jobs", type=int, default=1, help="how many processes work at once")
    parser.add_argument("--only", default="", metavar="WORDS", help="the slips that mention these")
    options, count = parser.parse_args(), 0
    names = [name for name in SLIPS if options.only in name]
    with workers(options.jobs) as pool:
        results = pool.imap(partial(hunt, seeds=options.seeds), names)
        for name, found in zip(names, results, strict=True):
            count += bool(found)
            how = found and f"found by program {found[0] - options.seeds.start + 1:,} ({found[1]})"
            print(f"{name}: {how or 'NOT FOUND'}", flush=True)
    print(f"{count} of {len(names)} were found")
    return int(count < len(names))


if __name__ == "__main__":
    sys.exit(main())
