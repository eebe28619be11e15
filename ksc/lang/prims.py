"""The primitives that mean something to the compiler itself.

Note [Prims]
A primitive's type, derivatives, cost and code all stand in `prelude/`, and most are opaque to every
pass. The few that a pass rewrites or lowers say which they are by an association, as in

    (edef $at ... ($prim "$at"))

Passes match on that and never on a name. Only ksc's own prelude can declare it: to a program or a
plugin `$prim` is a class like any other. So they may call a function `mul` and mean anything by it.
"""

from __future__ import annotations

from enum import Enum


class Prim(Enum):
    """Each value is the name under which the compiler asks the prelude for one."""

    # Structural forms, which lowering turns into indices, buffers and checks
    AT = "$at"
    SIZE = "$size"
    VEC = "$vec"
    STACK = "$stack"
    ZEROS = "$zeros"
    ZERO = "$zero"
    ONEHOT = "$onehot"
    PLUS = "$plus"
    SET = "$set"
    REPLACE = "$replace"
    ADD_AT = "$add_at"
    CONTRACT = "$contract"
    BOX = "$box"
    UNBOX = "$unbox"
    EXTENT = "$extent"
    BOUND = "$bound"
    REQUIRE = "$require"
    STOP_GRADIENT = "stop_gradient"
    DUP = "dup"
    ELIM = "elim"
    IMPLICIT = "$implicit"  # which the checker takes apart: see Note [Roots]

    # Marks that only the compiler makes, and that the prelude lacks: see Note [Ownership]
    MOVE = "$move"
    COPY = "$copy"

    # Scalar operations whose algebra the passes use
    ADD = "add"
    SUB = "sub"
    MUL = "mul"
    DIV = "div"
    MOD = "mod"
    NEG = "neg"
    MAX = "max"
    MIN = "min"
    POW = "pow"
    SQRT = "sqrt"
    SCALE = "$scale"
    BOTH = "$both"
    OVER = "$over"
    TO_FLOAT = "to_float"
    EQ = "eq"
    NE = "ne"
    LT = "lt"
    GT = "gt"
    LTE = "lte"
    GTE = "gte"
    AND = "and"
    OR = "or"
    NOT = "not"
    SELECT = "$select"

    __hash__ = object.__hash__


WRITES = frozenset({Prim.SET, Prim.REPLACE, Prim.ADD_AT})  # each takes: array, value, indices...
