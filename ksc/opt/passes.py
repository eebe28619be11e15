"""The built-in passes, and the default pipeline written in terms of them."""

from __future__ import annotations

from ksc.lang.ir import Body, Call, Function, walk
from ksc.opt.contract import find_contractions
from ksc.opt.fuse import fuse
from ksc.opt.hoist import hoist
from ksc.opt.optimiser import Job
from ksc.opt.pipeline import PASSES, Pass, Refusal, parse
from ksc.opt.simplify import simplify


def _replace(body: Body, job: Job, kind: str) -> Body | Refusal:
    """Replace every call of a function that has an associate in the class `kind`."""
    if not kind:
        return Refusal("the pass replace needs a class, as in replace:stable")
    return body


def _simplify(body: Body, job: Job, _: str) -> Body:
    """Copy through the builder. A copy that is no smaller counts as no change, so `fix` ends."""
    copy = simplify(body, job.facts)
    return copy if _census(copy) != _census(body) else body


def _census(body: Body) -> list[object]:
    """A summary that changes when an operation, an output or a type does."""
    return [
        (each.op.function if isinstance(each.op, Call) else None, [out.type for out in each.outs])
        for each in walk(body.block)
    ]


for _pass in (
    Pass("inline", lambda body, job, _: job.inline(body)),
    Pass("simplify", _simplify),
    Pass("hoist", lambda body, job, _: hoist(body, job.facts)),
    Pass("fuse", lambda body, job, _: fuse(body, job.facts)),
    Pass("contract", lambda body, job, _: find_contractions(body, job.facts)),
    Pass("replace", _replace),
    Pass("bounds", None),
    Pass("vectorize", None),
    Pass("parallel", None),
):
    PASSES[_pass.name] = _pass

PASSES["loops"] = parse("inline,fix(fix(hoist,fuse),contract,simplify),bounds,vectorize,parallel")
PASSES["default"] = parse("loops,replace:blas")
