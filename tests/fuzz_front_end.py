"""Feeds the front end mutated programs. It may refuse them, but only with a CompileError.

What it accepts must pass the verifier, and print as a program that loads. test_fuzz_front_end runs
a few seeded rounds. For a long search guided by coverage, install atheris and run

    python tests/fuzz_front_end.py -max_total_time=600
"""

import contextlib
import random
import re
import sys
from pathlib import Path

with contextlib.ExitStack() as stack:
    if __name__ == "__main__":
        import atheris

        stack.enter_context(atheris.instrument_imports(include=["ksc.front", "ksc.lang"]))
    from ksc.driver.compiler_thread import on_compiler_thread
    from ksc.front.table import SymbolTable
    from ksc.lang.errors import CompileError, Source
    from ksc.lang.ir import Origin
    from ksc.lang.printer import print_program
    from ksc.lang.resources import PRELUDE
    from ksc.lang.verifier import verify

TOKEN = re.compile(r'"[^"\n]*"|[()\[\]]|[^\s()\[\]]+')
PATHS = sorted([*Path(__file__).parent.glob("*/**/*.ks"), *PRELUDE.glob("*.ks")])
PARAGRAPHS = [
    tokens
    for path in PATHS
    for paragraph in re.sub(r";.*", "", path.read_text("utf-8")).split("\n\n")
    if 0 < len(tokens := TOKEN.findall(paragraph)) < 300
]
WORDS = sorted({token for paragraph in PARAGRAPHS for token in paragraph} - set("()[]"))


def some_form(tokens, rng):
    """Where a word, or a whole bracketed form, starts and ends."""
    start = end = rng.randrange(len(tokens))
    depth = 0
    while end < len(tokens):
        depth += (tokens[end] in "([") - (tokens[end] in ")]")
        end += 1
        if depth <= 0:
            break
    return slice(start, start if depth < 0 else end)


def mutant(rng):
    tokens = list(rng.choice(PARAGRAPHS))
    for _ in range(rng.choice([1, 1, 2, 4])):
        place, donor = some_form(tokens, rng), rng.choice([tokens, rng.choice(PARAGRAPHS)])
        options = [
            [rng.choice(WORDS)],
            donor[some_form(donor, rng)],
            ["(", rng.choice(WORDS), *tokens[place], ")"],
            ["[", rng.choice(["fwd", "rev", "D", "shape", "suffwdpass"]), *tokens[place], "]"],
            tokens[place] * 2,
            [chr(rng.randrange(0x250))],
        ]
        tokens[place] = rng.choice(options) or ["x"]
    return " ".join(tokens)


def accepts(text):
    return on_compiler_thread(lambda: _accepts(text))


def _accepts(text):
    try:
        table = SymbolTable([Source("fuzz.ks", text)], deriver=lambda symbols: NoDeriver())
    except CompileError as error:
        assert error.line, error
        assert str(error).startswith("fuzz.ks:"), error
        return False
    written = [f for f in table.functions if f.origin is Origin.USER]
    for function in [*written, *table.instances]:
        if not table.expansion(function) and function.origin is not Origin.DERIVED:
            check(function)
    with contextlib.suppress(CompileError):
        text = print_program([(function, None) for function in written], table)
    SymbolTable([Source("printed.ks", text)], deriver=lambda symbols: NoDeriver())
    return True


def check(function):
    if function.body:
        verify(function.body, "checking")


class NoDeriver:
    def derive(self, derivation, function):
        raise CompileError("only the front end is under test")


def one_input(data):
    """Half the inputs are the text itself; the others seed a mutation that keeps its brackets."""
    text = mutant(random.Random(data)) if len(data) % 2 else data.decode(errors="replace")
    try:
        accepts(text)
    except Exception:
        print(text)
        raise


if __name__ == "__main__":
    atheris.Setup(sys.argv, one_input)
    atheris.Fuzz()
