"""Writes random Python functions: loops, jumps, views, aliases, writes, lists and dtypes.

A variable's first letter says what it holds, so any statement may stand anywhere:

    i  an int         f  a float        o  a float or None     s  a list of floats
    v  a vector of n floats             w  one of any length   r  a list of such
    m  an n by n matrix                 k  a vector of n integers, of some dtype
"""

import random
import re

import numpy as np

HEADER = """\
import math
import numpy as np

def bump(v, f):
    v[0] += f
    v *= 0.5
    return v

def masked(v, w, f):
    keep = w > f
    chosen = v[keep]
    w[keep] = np.tanh(chosen) * w[keep] - f
    v[w > f] = v[w > f] ** 2 / 4
    return chosen.sum() + np.prod(w[keep])

def first_above(w, f):
    for k, x in enumerate(w):
        if x > f:
            return k
    return -1

def main(i0, f0, v0, v1, m0, k0):
    n = len(v0)
    i1, i2, f1, f2, o0 = 1, -2, 0, 0.5, None
    v2, w0, w1, m1, k1 = np.zeros(n), v1[1:], np.ones(2), m0 * 2, k0.copy()
    s0, s1, r0 = [], [0.25, f0], [v0 * 2]
"""
NAMES = {"i": 3, "f": 3, "v": 3, "w": 2, "m": 2, "k": 2, "s": 2, "o": 1, "r": 1}

# {x} is an expression of the sort x, and {X} a variable. The first of each sort nests no further.
GRAMMAR = """
i -> {I} | {c} | n | {I} + {c} | {i} - {i} | ({i}) * ({i}) % 7 | ({i}) // {d} | ({i}) % {d}
   | -({i}) | min({i}, {i}) | max({i}, {c}) | abs({i}) | len({w}) | len({S}) | int({K}[{x}])
   | int({b}) | ({i} if {b} else {i}) | first_above({w}, {f}) | ({i}) & 5 | ({i}) >> 1
   | int({k}.sum()) % 9 | int(math.tanh({f}) * 2.7)
f -> {F} | {V}[{x}] | {M}[{x}, {x}] | {M}[{x}][{x}] | 0.75 | {f} + {f} | ({f}) * ({f})
   | {f} - ({i}) | ({i}) / 4 | math.sin({f}) | max({f}, {f}) | abs({f}) | ({f} if {b} else {f})
   | np.sum({w}) | {v} @ {v} | {v}.max() | sum({S}) | ({S}[-1] if {S} else 0.5) | ({O} or 0.25)
   | {K}[{x}] * 0.5 | sum(x * ({f}) for x in {w} if x > {f}) | {R}[-1].sum() | ({m}).mean()
   | ({M}[{m} > {f}] * 2).sum()
b -> {I} > {c} | {f} < {f} | {i} == {i} | {i} <= {i} | not {b} | ({b} and {b}) | ({b} or {b})
   | {O} is None | {c} < {i} < n | ({v} > {f}).any() | {K}[{x}] > {i} | len({S}) > 1
v -> {V} | {V}[::-1] | {M}[{x}] | {M}[:, {x}] | ({v} + {v}) | ({v} * ({f})) | np.tanh({v})
   | {v}.copy() | ({m} @ {v}) | {m}.sum(axis=0) | np.where({v} > {f}, {v}, {f}) | {v}[{k} % n]
   | ({k} / 8) | ({v} if {b} else {v}) | bump({v}, {f}) | np.array([x * ({f}) for x in {v}])
   | np.full(n, 1.0 * ({f}))
w -> {W} | {V} | {v}[{z}] | {w}[{z}] | {M}[{x}, {z}] | {M}[{z}, {z}].ravel() | {V}[{V} > {f}]
   | ({w} * ({f})) | np.array({S}) | (np.arange({i}) * 0.5) | {R}[-1] | {M}.reshape(-1)[{z}]
m -> {M} | {M}.T | {M}[::-1] | ({m} + {v}) | ({v}[:, None] * {v}) | np.sin({m} @ {m}) | {m}.copy()
k -> {K} | {K}[::-1] | ({k} + {k}) | ({k} * 3) | ({k} >> 1) | ({k} ^ {k}) | ({k} // 3)
   | ({k} - {K}[{x}])
c -> 0 | 1 | 2 | -1 | 3
d -> 2 | 3 | -2 | n
x -> 0 | -1 | n - 1 | ({i}) % n | ({i}) % n - n | {I} % n
z -> 1: | :-1 | ::-1 | {i}: | :{i} | {i}:{i} | {i}:{i}:{d} | ::{d}
n -> range(n) | range({c}) | range(({i}) % 4) | range(n - 1, {c}, -1) | range({c}, n, 2) | (2, 0)
= -> {F} = {f} | {I} = {i} | {F} += {f} | {I} += {c} | {V}[{x}] = {f} | {V}[{x}] += {f}
   | {V} = {v} | {V} += {v} | {V} *= 0.5 | {V}, {V} = {V}, {V} | {F}, {F} = {f}, {f} | {W} = {w}
   | {W}[{z}] = {f} | {W} -= {f} | {V}[1:] = {v}[:-1] | {V}[:-1] += {v}[1:] | {M}[{x}, {x}] = {f}
   | {M}[{x}] = {v} | {M}[:, {x}] -= {v} | {M}[{z}, {z}] *= {f} | {M} = {m} | {M}[...] = {m}
   | {V}[{v} > {f}] = {f} | {F} = masked({V}, {v}, {f}) | {V}[{v} > {f}] *= {f}
   | {M}[{m} > {f}] -= {f} | {V}[{k} % n] += {v} | np.add.at({V}, {k} % n, {v})
   | {K}[{x}] = ({i}) % 100 | {K} += {k} | {K} = {k} | {S}.append({f}) | {S}.append({f})
   | {S}.extend({w}) | {S} = {S}[{z}] | {S} = [{f}, {f}] | {O} = {f} | {O} = None
   | {R}.append({w} * 2) | bump({v}, {f}) | {V}[{x}], {V}[{x}] = {f}, {f}
   | {F} = {S}.pop() if {S} else 0.5 | np.multiply({v}, 0.5, out={V})
"""
CHOICES = {
    rule[0]: [each.strip() for each in rule.removeprefix(f"{rule[0]} ->").split("|")]
    for rule in re.split(r"\n(?=\S)", GRAMMAR.strip())
}


class Author:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.counters = 0
        # Each function uses only some of the statements, so that they meet often.
        self.statements = self.random.sample(CHOICES["="], self.random.randint(3, 14))
        returned = self.random.sample("i1 i2 f1 f2 v0 v2 w0 m1 k1 s0 s1 o0 r0".split(), 4)  # noqa: SIM905
        self.result = f"return {', '.join(returned)}"

    def filled(self, template, depth=2):
        def fill(hole):
            sort = hole[1]
            if sort.isupper():
                return f"{sort.lower()}{self.random.randrange(NAMES[sort.lower()])}"
            is_leaf = depth <= 0 or self.random.random() < 0.3
            return self.filled(
                self.random.choice(
                    CHOICES[sort][: 3 if is_leaf and depth > -2 else 1 if is_leaf else None]
                ),
                depth - 1,
            )

        return re.sub(r"{(\w)}", fill, template)

    def block(self, depth, in_loop):
        count = self.random.randint(1, 3) if depth else self.random.randint(2, 6)
        return [line for _ in range(count) for line in self.statement(depth, in_loop)]

    def nested(self, header, depth, in_loop):
        return [self.filled(header), *(f"    {line}" for line in self.block(depth + 1, in_loop))]

    def statement(self, depth, in_loop):
        roll = self.random.random() + 0.12 * depth
        if roll < 0.15:
            otherwise = self.nested("else:", depth, in_loop) * (self.random.random() < 0.5)
            return self.nested("if {b}:", depth, in_loop) + otherwise
        if roll < 0.42:
            self.counters += 1
            count = f"count{self.counters}"
            header = self.random.choice(
                ["for {I} in {n}:"] * 4
                + ["for {F} in {w}:", "for {I}, {F} in enumerate({v}):", "for {V} in {m}:"]
                + [f"while ({count} := {count} + 1) < 4 and {{b}}:"]
            )
            otherwise = self.nested("else:", depth, in_loop) * (self.random.random() < 0.1)
            return (
                [f"{count} = 0"] * (count in header) + self.nested(header, depth, True) + otherwise
            )
        if self.random.random() < 0.15 * bool(depth):
            jump = self.random.choice([self.result, *["break", "continue"] * 2 * in_loop])
            return [self.filled("if {b}:"), f"    {jump}"]
        return [self.filled(self.random.choice(self.statements))]

    def lines(self):
        return [*self.block(0, False), self.result]


def source(lines):
    return HEADER + "".join(f"    {line}\n" for line in lines)


def arguments(seed):
    rng = np.random.default_rng(seed)
    n, dtype = rng.choice([1, 2, 3, 3, 4, 4]), rng.choice(["int64", "int32", "int8", "uint8"])
    whole = rng.integers(0, 120, n).astype(dtype)
    return (
        int(rng.integers(-3, 5)),
        float(rng.normal()),
        *rng.normal(size=(2, n)).copy(),
        rng.normal(size=(n, n)),
        whole,
    )
