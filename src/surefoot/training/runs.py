"""Examples from the runs in a store."""

from collections.abc import Iterator

from surefoot.engine.state import RunState
from surefoot.errors import SurefootError
from surefoot.executors.forms import FORMS
from surefoot.journal.store import Store
from surefoot.limits import Limits
from surefoot.skills.merging import merged
from surefoot.training.examples import Example

_NEWEST = 20_000


def examples_from(store: Store, scope: str | None = None) -> Iterator[Example]:
    """A run that was replanned gives one plan for the whole of it. Each try that the checker refused gives a repair.

    A model can repeat its examples to whoever uses it, so they come from one scope's runs, or from those of none.
    """
    for summary in store.runs(_NEWEST):
        if summary.status != "done" or not summary.goal.strip():
            continue
        try:
            state = RunState(store.load(summary.id))
            whole = merged(state, Limits(), FORMS) if state.start.memory == scope and _teaches(state) else None
        except SurefootError:
            continue
        if whole is None or whole.cautions:  # Such a plan has facts in it that were copied from that day's results.
            continue
        plan = whole.text.strip()
        if len(ran := [each for each in state.plans[""] if not each.void]) == 1:
            plan = ran[0].accepted.text.strip()  # As it was written.
        yield Example(state.start.goal, plan, "run")
        first = state.plans[""][0].accepted.seq
        for each in state.rejected.values():
            if not each.scope and each.seq < first:
                yield Example(state.start.goal, plan, "run", rejected=each.text)


def _teaches(state: RunState) -> bool:
    """Its goal must say all that the plan needs. What untrusted text may have steered stays out of the weights."""
    start = state.start
    return not (
        start.after
        or start.inputs
        or start.returns
        or start.recalled
        or any(plan.accepted.untrusted for plan in state.plans[""])
        or any(step.undo or step.undo_error for step in state.steps.values())
    )
