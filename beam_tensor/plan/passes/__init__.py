"""The optimiser: pure functions from plan to plan, and the order in which they run."""

from functools import reduce

from beam_tensor.plan.graph import Plan
from beam_tensor.plan.passes.add_numbering import add_numbering
from beam_tensor.plan.passes.keep_costly_results import keep_costly_results
from beam_tensor.plan.passes.keep_dictionaries import keep_dictionaries
from beam_tensor.plan.passes.merge_fits import merge_fits
from beam_tensor.plan.passes.pad_after_the_move import pad_after_the_move
from beam_tensor.plan.passes.push_grain_upstream import push_grain_upstream
from beam_tensor.plan.passes.spread_costly_work import spread_costly_work
from beam_tensor.plan.passes.wait_before_reading import wait_before_reading

# Pruning needs no pass, since a plan holds only what its outputs read.
PASSES = (
    merge_fits,
    spread_costly_work,  # leaves positions pending, so it comes before the passes that number rows
    keep_costly_results,
    pad_after_the_move,
    add_numbering,
    push_grain_upstream,  # needs to know every operation that cuts chunks
    keep_dictionaries,  # needs to know every operation that rows pass through
    wait_before_reading,  # last, because nothing may come between a read and the stage that it is deferred to
)


def optimise(plan: Plan) -> Plan:
    return reduce(lambda plan, rewrite: rewrite(plan), PASSES, plan)
