"""The compiler's stages, for tests that look at the code and need no C++ compiler."""

from ksc.driver.compiler import Compiler
from ksc.driver.options import Options
from ksc.lang.errors import Source
from ksc.lang.types import flattened
from ksc.loops.ir import walk
from ksc.transforms.recipes import Grad, Recipe, Wrt

GRADIENT = Grad(Wrt((0,), False), False)


def staged(text, name, *transforms, **options):
    """A compiler, and a function of the program as it is called with rectangular arrays."""
    compiler = Compiler([Source("m.ks", text)], Options(**options))
    (function,) = [f for f in compiler.table.functions if f.name.base.name == name]
    recipe = Recipe(str(function.name), transforms)
    return compiler, compiler.stage(recipe, tuple(map(flattened, function.arg_leaves)))


def statements(text, name, *transforms, kind=object, **options):
    compiler, function = staged(text, name, *transforms, **options)
    every = (s for procedure in compiler.procedures(function) for s in walk(procedure.body))
    return [statement for statement in every if isinstance(statement, kind)]
