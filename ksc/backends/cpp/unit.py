"""The C++ emitter: a translation unit from scheduled procedures.

Note [Libraries]
An edef of the prelude names the header of `cpp_runtime` that it needs as its `$runtime`, and only
the units that call it include that. Its `$library` is what the header calls. One that says "BLAS"
also has loops of its own, which an export uses instead; one that says "LAPACK" has none.

Templates that are slow to compile, as Eigen's are, stand in a second header: the `$definitions`.
That is compiled once and linked into kernels, and an export includes it.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from ksc.backends.cpp import foreign
from ksc.backends.cpp.headers import Header, header_of
from ksc.backends.cpp.statements import Emitter
from ksc.backends.cpp.text import Names, reg_type
from ksc.lang.errors import Span
from ksc.lang.ir import Function, Origin
from ksc.lang.symbols import Symbols
from ksc.lang.types import Tensor, Type
from ksc.loops.affine import Reg
from ksc.loops.context import Target
from ksc.loops.ir import Invoke, Let, Parallel, Procedure, Product, Signature, walk
from ksc.loops.ops import ByLane, Edef


@dataclass(frozen=True, slots=True)
class CppUnit:
    """A function's C++, and what it needs. `translation.py` makes a file of one or more."""

    code: str  # definitions only, so that they can stand in a namespace
    sites: Mapping[
        str, str
    ]  # the places in its messages, and the identifiers that it needs for them
    entry: str  # the name of `void entry(ctx, results&..., params...)`
    params: tuple[Type, ...]
    results: tuple[Type, ...]
    recursive: bool
    dtype: str
    vector_bytes: int
    runtime: tuple[str, ...]  # the headers of `cpp_runtime` that it needs
    definitions: tuple[str, ...]  # see Note [Libraries]
    threads: bool
    libraries: frozenset[str]
    foreign: Mapping[Function, Span | None]  # the edefs that a user must supply, and a call of each
    headers: tuple[Header, ...] = ()  # of plugins

    @property
    def macros(self) -> dict[str, object]:
        """Those by which the runtime's headers know the dtype and the target."""
        real = "float" if self.dtype == "float32" else "double"
        return {"KS_FLOAT": real, "KS_VECTOR_BYTES": self.vector_bytes}

    @property
    def blas(self) -> bool:
        return not self.libraries.isdisjoint({"BLAS", "LAPACK"})


def emit_unit(procedures: Sequence[Procedure], symbols: Symbols, target: Target) -> CppUnit:
    """The first procedure is the entry."""
    statements = [statement for procedure in procedures for statement in walk(procedure.body)]
    calls = [statement for statement in statements if isinstance(statement, Invoke)]
    external = {call.callee: call.span for call in calls if isinstance(call.callee, Function)}
    operations = [statement.op for statement in statements if isinstance(statement, Let)]
    operations += [op.inner for op in operations if isinstance(op, ByLane)]
    edefs = [op.function for op in operations if isinstance(op, Edef)]
    names, entry = Names(), procedures[0].signature
    lines = [
        *(foreign.adapter(edef, names.of(edef, edef.name.base.name)) for edef in external),
        *(f"{_heading(procedure.signature, names)};" for procedure in procedures[1:]),
    ]
    for procedure in procedures:
        lines += [
            "",
            *_definition(procedure, names, symbols, is_entry=procedure.signature is entry),
        ]
    multiplies = any(isinstance(each, Product) for each in statements)
    definitions = *["product_definitions.h"] * multiplies, *_needed("$definitions", edefs, symbols)
    splits = bool(definitions) or any(isinstance(each, Parallel) for each in statements)
    return CppUnit(
        code="\n".join([*lines, ""]),
        sites=names.sites,
        entry=names.of(entry, entry.function.name.base.name),
        params=tuple(reg.type for reg in entry.params),
        results=tuple(reg.type for reg in entry.results),
        recursive=entry.recurses,
        dtype="float32" if target.float32 else "float64",
        vector_bytes=target.width * (4 if target.float32 else 8),
        runtime=("ksc.h", *["product.h"] * multiplies, *_needed("$runtime", edefs, symbols)),
        definitions=tuple(dict.fromkeys(definitions)),
        threads=target.threaded and splits,
        libraries=frozenset(_needed("$library", edefs, symbols)),
        foreign=external,
    )


def _needed(kind: str, edefs: Iterable[Function], symbols: Symbols) -> list[str]:
    found = {symbols.associate(kind, edef) for edef in set(edefs) if edef.origin is Origin.PRELUDE}
    return sorted(name for name in found if isinstance(name, str))


def _definition(
    procedure: Procedure, names: Names, symbols: Symbols, *, is_entry: bool
) -> list[str]:
    signature, emitter = procedure.signature, Emitter(names, symbols, runs_once=is_entry)
    with emitter.braces(_heading(signature, names)):
        if signature.recurses and not is_entry:
            emitter.line(f"ctx.descend({names.site(signature.function.span)});")
        if not is_entry:
            emitter.line("ctx.spend(1);")
        emitter.procedure_body(procedure.body, releases=not is_entry)
    return emitter.lines


def with_headers(unit: CppUnit, edefs: Iterable[Function], symbols: Symbols) -> CppUnit:
    """The unit with the headers of the edefs that it calls, which then need no user's C++."""
    needs = {edef: header for edef in edefs if (header := header_of(edef, symbols))}
    bridged = {needs[edef] for edef in unit.foreign if edef in needs}
    return replace(
        unit,
        foreign={edef: call for edef, call in unit.foreign.items() if edef not in needs},
        headers=tuple(replace(h, is_foreign=h in bridged) for h in dict.fromkeys(needs.values())),
    )


def _heading(signature: Signature, names: Names) -> str:
    def passed(reg: Reg) -> str:
        return f"const {reg_type(reg)}&" if isinstance(reg.type, Tensor) else reg_type(reg)

    params = [
        "ks::Context& ctx",
        *(f"{reg_type(reg)}& {names.reg(reg)}" for reg in signature.results),
        *(f"{passed(reg)} {names.reg(reg)}" for reg in signature.params),
    ]
    return (
        f"static void {names.of(signature, signature.function.name.base.name)}({', '.join(params)})"
    )
