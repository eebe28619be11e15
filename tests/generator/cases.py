"""What a seed stands for: a program, a derivative of it, a target, and sizes to run it at."""

from dataclasses import dataclass
from random import Random

from generator.programs import SIZES, Program, generate
from generator.terms import sizes_in, words
from ksc.driver.options import Options
from ksc.lang.errors import Source

BLOCK = 50  # consecutive seeds that share a target, and so a symbol table and a C++ file

# Narrow vectors fill at small sizes, which are quick to interpret. The count is prime, so that
# any stride through the blocks meets every target.
TARGETS = tuple(
    Options(dtype, threaded, vector_bytes=vector_bytes, eager=eager)
    for dtype, vector_bytes, threaded, eager in (
        ("float64", 32, True, True),
        ("float32", 16, True, True),
        ("float64", 16, False, True),
        ("float64", 32, True, False),
        ("float32", 32, True, True),
        ("float64", 16, True, True),
        ("float64", 64, True, True),
        ("float32", 16, False, True),
        ("float64", 32, False, True),
        ("float32", 64, True, False),
        ("float64", 16, True, True),
    )
)
# The derivations that are applied to a program, innermost first, and the weight of each choice.
MODES = {
    (): 30,
    ("fwd",): 14,
    ("rev",): 42,
    ("fwd", "fwd"): 2,
    ("fwd", "rev"): 3,
    ("rev", "fwd"): 5,
    ("rev", "rev"): 4,
}


def seed_range(text):
    first, _, stop = text.partition(":")
    return range(int(first), int(stop) if stop else int(first) + 1)


def blocks(seeds):
    starts = range(seeds.start - seeds.start % BLOCK, seeds.stop, BLOCK)
    return [range(max(start, seeds.start), min(start + BLOCK, seeds.stop)) for start in starts]


def target_of(seed):
    return TARGETS[seed // BLOCK % len(TARGETS)]


@dataclass(frozen=True)
class Case:
    seed: int
    program: Program
    mode: tuple

    @staticmethod
    def of(seed):
        random = Random(seed)
        [mode] = random.choices(list(MODES), MODES.values())
        return Case(seed, generate(random, f"f{seed}", len(mode)), mode)

    @property
    def options(self):
        return target_of(self.seed)

    @property
    def width(self):
        return self.options.vector_bytes // (4 if self.options.dtype == "float32" else 8)

    @property
    def threads(self):
        return self.random("threads").choice([2, 3, 3, 4]) if self.options.threaded else 1

    @property
    def sources(self):
        name, mended = self.program.name, self.program.mended
        own = Source(f"{name}.ks", self.program.text)
        return [own, Source(f"mended_{name}.ks", mended)] if mended else [own]

    @property
    def description(self):
        name = self.program.name
        for derivation in self.mode:
            name = f"[{derivation} {name}]"
        return f"{name} with {self.options}"

    def random(self, purpose):
        """Each choice has a stream of its own, so that shrinking the program alters no other."""
        return Random(f"{self.seed} {purpose}")

    def one_in(self, count, purpose):
        return self.random(purpose).randrange(count) == 0

    def small_sizes(self):
        """For the core passes, which know nothing of vectors."""
        random = self.random("small")
        n, m = random.choice([(2, 3), (3, 2), (3, 2), (2, 2), (3, 1), (1, 2)])
        return {"n": n, "m": m, "k": random.choice([0, 1, 2])}

    def wide_sizes(self):
        """For the loop passes: close to one vector, or to two."""
        random = self.random("wide")
        return self._sizes_around(random.choice([1, 1, 1, 2]) * self.width, random)

    def long_sizes(self):
        """Enough for each thread to fill its jammed vectors, unless those are very wide."""
        random = self.random("long")
        count = random.choice([4, 4, 5, 8]) * self.width
        return self._sizes_around(count * 3 if self.threads > 1 and count < 40 else count, random)

    def _sizes_around(self, count, random):
        """One size that the program uses is close to the count. Another may fill one vector."""
        sizes = {size: random.choice([1, 2, 2, 3, 3, self.width + 1]) for size in SIZES}
        of_arrays = [size for t in self.program.params.values() for size in sizes_in(t)]
        used = set(words((self.program.text, of_arrays)))
        order = random.choice(["nmk"] * 5 + ["mnk", "mnk", "knm"])
        chosen = next((size for size in order if size in used), "n")
        if self.program.outermost in SIZES and random.random() < 0.7:
            chosen = self.program.outermost
        sizes[chosen] = count + random.choice([-1, 0, 1, 1, 2, 3])
        return sizes | {"k": sizes["k"] * random.choice([0, 1, 1])}
