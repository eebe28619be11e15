"""The front end and the interpreter alone, for tests that need no later stage."""

from ksc.backends.interpreter.machine import interpret
from ksc.front.table import SymbolTable
from ksc.lang.errors import Source


def load(text, **extensions):
    return SymbolTable([Source("test.ks", text)], no_deriver, **extensions)


def no_deriver(symbols):
    raise AssertionError("nothing should have been derived")


def function(table, name):
    (found,) = [f for f in table.functions if f.name.base.name == name and not f.name.derivations]
    return found


def run(table, name, *leaves, **options):
    return interpret(table, function(table, name), leaves or [None], **options)
