"""The built-in passes, and the default pipeline written in terms of them."""

from __future__ import annotations

from ksc.lang.ir import Body, Call, walk
from ksc.opt.optimiser import Job
from ksc.opt.passes.base_cases import inline_base_cases
from ksc.opt.passes.carried_shapes import infer_carried_shapes
from ksc.opt.passes.contract import find_contractions
from ksc.opt.passes.fuse import fuse
from ksc.opt.passes.hoist import hoist
from ksc.opt.pipeline import PASSES, Named, Pass, parse
from ksc.opt.simplify import simplify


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


def _peel(body: Body, job: Job, _: str) -> Body:
    """Before differentiation, it would only add to the tape."""
    return inline_base_cases(job.owner, body, job.facts) if job.final and job.owner else body


for _pass in (
    Pass("inline", lambda body, job, _: job.inline(body), "put functions in place of their calls"),
    Pass("simplify", _simplify, "fold constants, share equal work and drop unused work"),
    Pass(
        "steady",
        lambda body, job, _: infer_carried_shapes(body, job.facts),
        "find the states of loops that keep their shape",
    ),
    Pass("hoist", lambda body, job, _: hoist(body, job.facts), "move work out of loops"),
    Pass("fuse", lambda body, job, _: fuse(body, job.facts), "join loops, to save temporaries"),
    Pass(
        "contract",
        lambda body, job, _: find_contractions(body, job.facts),
        "recognise matrix products",
    ),
    Pass("peel", _peel, "inline the base cases of a recursion"),
    Pass(
        "replace",
        lambda body, job, kind: job.replace(body, kind),
        "call each function's associate in the class instead",
        parameter="CLASS",
    ),
    Pass("skip", lambda body, job, _: body, "do nothing"),
    Pass("bounds", None, "remove bounds checks that cannot fail"),
    Pass("vectorize", None, "run loops on vector lanes where that pays"),
    Pass("parallel", None, "run loops on threads where that pays"),
):
    PASSES.add(_pass.name, _pass)

for _name, _text in {
    "loops": "inline,fix(steady,fix(hoist,contract,fuse),simplify),peel,bounds,vectorize,parallel",
    "default": "loops,replace:blas",
}.items():
    PASSES.add(_name, Named(_name, parse(_text)))
