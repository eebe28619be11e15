"""The built-in passes, and the default pipeline written in terms of them."""

from __future__ import annotations

from ksc.lang.ir import Body, Call, walk
from ksc.loops.pipeline import LOOP_PASSES
from ksc.opt.passes.carried_shapes import infer_carried_shapes
from ksc.opt.passes.contract import find_contractions
from ksc.opt.passes.decide import decide
from ksc.opt.passes.fuse import fuse
from ksc.opt.passes.hoist import hoist
from ksc.opt.passes.raising import raise_updates
from ksc.opt.passes.recursion.base_cases import inline_base_cases
from ksc.opt.passes.specialise import specialise
from ksc.opt.passes.stale_reads import refresh_reads
from ksc.opt.passes.tabulate import tabulate
from ksc.opt.passes.unswitch import unswitch
from ksc.opt.pipeline import PASSES, Job, Named, Pass, parse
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


def _specialise(body: Body, job: Job, _: str) -> Body:
    """Before differentiation, each version would need a tape of its own."""
    return specialise(body, job.facts) if job.final else body


def _base_cases(body: Body, job: Job, _: str) -> Body:
    """Before differentiation, it would only add to the tape."""
    return inline_base_cases(job.owner, body, job.facts) if job.final and job.owner else body


# No plugin may take one of these names. One that takes any other pass's name wins.
_RESERVED = {"inline", "simplify", "hoist", "fuse", "contract", "replace", "skip"}
_RESERVED |= {"bounds", "vectorize", "parallel"}

for _pass in (
    Pass("inline", lambda body, job, _: job.inline(body), "put functions in place of their calls"),
    Pass("simplify", _simplify, "fold constants, share equal work and drop unused work"),
    Pass(
        "carried-shapes",
        lambda body, job, _: infer_carried_shapes(body, job.facts),
        "find the states of loops that keep their shape",
    ),
    Pass(
        "decide",
        lambda body, job, _: decide(body, job.facts),
        "decide the tests of Integers that loops and branches settle",
    ),
    Pass(
        "refresh",
        lambda body, job, _: refresh_reads(body, job.facts),
        "read from the latest version of an array that a loop updates",
    ),
    Pass(
        "raise",
        lambda body, job, _: raise_updates(body, job.facts, final=job.final),
        "make sums and stacks of loops that update an array",
    ),
    Pass("hoist", lambda body, job, _: hoist(body, job.facts), "move work out of loops"),
    Pass(
        "tabulate",
        lambda body, job, _: tabulate(body, job.facts),
        "keep in a table what an inner loop computes again and again",
    ),
    Pass("fuse", lambda body, job, _: fuse(body, job.facts), "join loops, to save temporaries"),
    Pass(
        "unswitch",
        lambda body, job, _: unswitch(body, job.facts),
        "give a loop a version for a size that it treats specially",
    ),
    Pass(
        "contract",
        lambda body, job, _: find_contractions(body, job.facts),
        "recognise matrix products",
    ),
    Pass("specialise", _specialise, "give geometry a version for 2 dimensions and for 3"),
    Pass("base-cases", _base_cases, "inline the base cases of a recursion"),
    Pass(
        "replace",
        lambda body, job, kind: job.replace(body, kind),
        "call each function's associate in the class instead",
        parameter="CLASS",
    ),
    Pass("skip", lambda body, job, _: body, "do nothing"),
    *(Pass(step.name, None, step.summary + " (always)" * step.always) for step in LOOP_PASSES),
):
    PASSES.add(_pass.name, _pass, yields=_pass.name not in _RESERVED)

_ROUNDS = "fix(carried-shapes,refresh,raise,fix(hoist,fuse),tabulate,unswitch,contract,simplify)"
_CORE = f"inline,decide,{_ROUNDS},specialise,{_ROUNDS},base-cases"
_LOOPS = ",".join(step.name for step in LOOP_PASSES if not step.always)
for _name, _text in {"loops": f"{_CORE},{_LOOPS}", "default": "loops,replace:blas"}.items():
    PASSES.add(_name, Named(_name, parse(_text)))

for _alias, _name in {"steady": "carried-shapes", "peel": "base-cases"}.items():
    PASSES.add(_alias, Named(_alias, PASSES[_name]))
