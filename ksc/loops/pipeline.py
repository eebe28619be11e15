"""The loop passes, in the order in which they run. A pipeline chooses among them by name."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from ksc.loops.context import Context
from ksc.loops.ir import Procedure, Procedures, Statements
from ksc.loops.passes.arithmetic.blocked_sums import block_sums
from ksc.loops.passes.arithmetic.fma import fuse_products
from ksc.loops.passes.arithmetic.reciprocals import share_reciprocals
from ksc.loops.passes.arithmetic.roots import compare_squares
from ksc.loops.passes.dead import drop_unread
from ksc.loops.passes.indices.bounds import remove_checks
from ksc.loops.passes.indices.collapse import collapse_loops
from ksc.loops.passes.indices.interior import split_interiors
from ksc.loops.passes.indices.ravel import ravel_subscripts
from ksc.loops.passes.indices.sizes import unify_sizes
from ksc.loops.passes.indices.unravel import unravel_loops
from ksc.loops.passes.interchange import interchange_loops
from ksc.loops.passes.memory.clears import drop_clears
from ksc.loops.passes.memory.registers import use_registers
from ksc.loops.passes.memory.reuse import reuse_buffers
from ksc.loops.passes.memory.stores import drop_dead_stores
from ksc.loops.passes.tile import tile_marked_loops
from ksc.loops.products.blocks import block_products
from ksc.loops.products.whole import absorb_loops
from ksc.loops.recurrences.carry import carry_in_registers
from ksc.loops.recurrences.forwards import run_forwards
from ksc.loops.recurrences.skew import skew_recurrences
from ksc.loops.recurrences.zeros import skip_zeros
from ksc.loops.schedule.lanes import choose_lanes
from ksc.loops.schedule.threads import choose_threads
from ksc.loops.vector.align import align_sums
from ksc.loops.vector.columns import copy_columns
from ksc.loops.vector.finite import multiply_by_finite
from ksc.loops.vector.jam import unroll_and_jam
from ksc.loops.vector.pack import pack_rows
from ksc.loops.vector.prefetch import prefetch
from ksc.loops.vector.sink import sink_values
from ksc.loops.vector.strips import strip_mine
from ksc.loops.vector.subnormals import flush_subnormals
from ksc.loops.vector.widen import widen_marked_loops


@dataclass(frozen=True, slots=True)
class LoopPass:
    """Some run `always`. One that `has_directive` runs unnamed on the loops that ask for it."""

    name: str
    change: Callable[[Statements, Context], Statements]
    summary: str
    always: bool = False
    has_directive: bool = False

    def run(self, procedures: Procedures, context: Context) -> Procedures:
        """The very same procedures, if there is nothing to do."""

        def changed(old: Procedure) -> Procedure:
            body = self.change(old.body, context)
            return old if body == old.body else Procedure(old.signature, drop_unread(body))

        found = tuple(map(changed, procedures))
        return procedures if found == procedures else found


LOOP_PASSES = (
    LoopPass("sizes", unify_sizes, "use one name for sizes that have been checked to be equal"),
    LoopPass("forwards", run_forwards, "turn round a loop that need not walk backwards"),
    LoopPass("ravel", ravel_subscripts, "index by a position, not by its quotient and remainder"),
    LoopPass("interior", split_interiors, "peel the boundary off a stencil's loop"),
    LoopPass("unravel", unravel_loops, "make a nest of a loop whose index is divided"),
    LoopPass("bounds", remove_checks, "prove checks away, or make each once for a whole loop"),
    LoopPass("stores", drop_dead_stores, "drop the last store to a buffer, if nothing reads it"),
    LoopPass("collapse", collapse_loops, "make one loop of two that walk through memory as one"),
    LoopPass("tile", tile_marked_loops, "tile the loops that ask for it", always=True),
    LoopPass("products", block_products, "run samples in blocks, with a matrix product for each"),
    LoopPass("interchange", interchange_loops, "make inner loops walk along the rows of arrays"),
    LoopPass("skew", skew_recurrences, "run several rows of a recurrence together"),
    LoopPass("clears", drop_clears, "store a sum's first terms in place of zeros"),
    LoopPass("reuse", reuse_buffers, "write results over buffers that are dead"),
    LoopPass("reciprocals", share_reciprocals, "divide once for several derivatives"),
    LoopPass("roots", compare_squares, "compare a square with a number, in place of its root"),
    LoopPass("registers", use_registers, "keep invariant loads and sums in registers"),
    LoopPass("vectorize", choose_lanes, "give loops the lanes where that pays", has_directive=True),
    LoopPass("columns", copy_columns, "copy out, once, the columns that lanes would gather"),
    LoopPass(
        "parallel", choose_threads, "run loops on threads where that pays", has_directive=True
    ),
    LoopPass("absorb", absorb_loops, "make a loop around a product one of its own", always=True),
    LoopPass("zeros", skip_zeros, "skip the steps of a recurrence whose derivative is zero"),
    LoopPass("recurrences", carry_in_registers, "hand a recurrence's element on in a register"),
    LoopPass("pack", pack_rows, "transpose, once, the rows that lanes would gather"),
    LoopPass("strip-mine", strip_mine, "split off a vector loop's last iterations", always=True),
    LoopPass("unroll-and-jam", unroll_and_jam, "take the rows of a product two at a time"),
    LoopPass("prefetch", prefetch, "fetch ahead those rows, and what a scattering loop reads"),
    LoopPass("flush", flush_subnormals, "take subnormal derivatives for zero in inner loops"),
    LoopPass("finite", multiply_by_finite, "drop the strong zeros of a finite number's products"),
    LoopPass("fma", fuse_products, "fuse products into the sums that accumulate them"),
    LoopPass("widen", widen_marked_loops, "turn scalars into vectors", always=True),
    LoopPass("align", align_sums, "line up vector sums into neighbouring elements"),
    LoopPass("sink", sink_values, "compute each vector just before its use, to spare registers"),
    LoopPass("block-sums", block_sums, "add up long float32 sums in blocks", always=True),
)
