"""The C++ emitter: a translation unit from scheduled procedures."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ksc.backends.cpp import foreign
from ksc.backends.cpp.headers import Header
from ksc.backends.cpp.statements import Emitter
from ksc.backends.cpp.text import Names, reg_type, site
from ksc.lang.errors import Span
from ksc.lang.ir import Function
from ksc.lang.types import Tensor, is_flat
from ksc.loops.affine import Reg
from ksc.loops.ir import Invoke, Let, Parallel, Procedure, walk


@dataclass(frozen=True, slots=True)
class CppUnit:
    """`foreign` are the edefs whose C++ the user must supply, and where one call of each is."""

    text: str
    threads: bool
    blas: bool
    foreign: Mapping[Function, Span | None]
    headers: tuple[Header, ...] = ()  # of plugins


def emit_unit(
    procedures: Sequence[Procedure], dtype: str, vector_bytes: int, *, threaded: bool
) -> CppUnit:
    """The first procedure is the entry."""
    statements = [statement for procedure in procedures for statement in walk(procedure.body)]
    calls = [statement for statement in statements if isinstance(statement, Invoke)]
    external = {call.callee: call.span for call in calls if isinstance(call.callee, Function)}
    code = "".join(statement.code for statement in statements if isinstance(statement, Let))
    names = Names()
    lines = [
        f"#define KS_FLOAT {'float' if dtype == 'float32' else 'double'}",
        f"#define KS_VECTOR_BYTES {vector_bytes}",
        '#include "ksc.h"',
        *(['#include "contract.h"'] if "ks::contract" in code else []),
        "",
        *(foreign.adapter(edef, names.of(edef, edef.name.base.name)) for edef in external),
        *(f"{_heading(procedure, names)};" for procedure in procedures[1:]),
    ]
    for procedure in procedures:
        emitter = Emitter(names, runs_once=procedure is procedures[0])
        with emitter.braces(_heading(procedure, names)):
            if procedure.recurses and procedure is not procedures[0]:
                emitter.line(f"ctx.descend({site(procedure.function.span)});")
            if procedure is not procedures[0]:
                emitter.line("ctx.spend(1);")
            emitter.procedure_body(procedure.body, releases=procedure is not procedures[0])
        lines += ["", *emitter.lines]
    lines += [
        "",
        *_main(procedures[0], names),
        f"KS_ENTRY(ks_main, {'true' if procedures[0].recurses else 'false'})",
        "",
    ]
    splits = "ks::contract" in code or any(isinstance(each, Parallel) for each in statements)
    return CppUnit("\n".join(lines), threaded and splits, "ks::by_blas" in code, external)


def _heading(procedure: Procedure, names: Names) -> str:
    def passed(reg: Reg) -> str:
        return f"const {reg_type(reg)}&" if isinstance(reg.type, Tensor) else reg_type(reg)

    params = [
        "ks::Context& ctx",
        *(f"{reg_type(reg)}& {names.reg(reg)}" for reg in procedure.results),
        *(f"{passed(reg)} {names.reg(reg)}" for reg in procedure.params),
    ]
    return (
        f"static void {names.of(procedure, procedure.function.name.base.name)}({', '.join(params)})"
    )


def _main(entry: Procedure, names: Names) -> list[str]:
    emitter = Emitter(names)
    with emitter.braces("static void ks_main(ks::Context& ctx, ks::Reader& in, ks::Writer& out)"):
        for reg in entry.params:
            emitter.line(f"auto {names.reg(reg)} = in.read<{reg_type(reg)}>();")
        emitter.block((Invoke(entry.results, entry, entry.params, None),))
        for reg in entry.results:
            emitter.line(f"out.write{'_flat' * is_flat(reg.type)}({names.reg(reg)});")
    return emitter.lines
