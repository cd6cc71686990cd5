"""Working out which changes a run leaves open for the turns after it. See `engine/open_changes.py`."""

from collections.abc import Iterator, Mapping
from typing import Any

from surefoot.engine.gate import rulings
from surefoot.engine.open_changes import Fate, OpenChange, digest_of
from surefoot.engine.session import Setup
from surefoot.engine.state import OPEN, RunState, StepRecord
from surefoot.engine.tool_snapshot import noted_scope
from surefoot.tools.arguments import with_defaults


def carried_past(state: RunState, changes: list[OpenChange], setup: Setup) -> list[OpenChange]:
    """What is open after this run, if these were before it.

    A person's yes to the very call of a failed change settles that. After a yes to a like one, only the very call asks.
    """
    kept = {(each.run, each.step): each for each in changes if each.run != state.id}
    for step in (step for step in state.steps.values() if step.changes and step.finished) if kept else ():
        given = _arguments(state, step, setup)
        for each in state.open_changes.like(step.call.tool, given):
            if each.fate != "failed" or (key := (each.run, each.step)) not in kept:
                continue
            if each.whole == digest_of(given, given):
                del kept[key]
            else:
                kept[key] = each._replace(names=list(given), digest=each.whole)
    own = {each.step: each for each in _own(state, setup)}
    return [*kept.values(), *own.values()]


def _own(state: RunState, setup: Setup) -> Iterator[OpenChange]:
    """Of two for one step, the later is nearer to the truth."""
    goes_on = not (state.is_over or state.start.dry_run)
    if goes_on:
        asked = [change for request in state.pending.values() for change in request.asked.changes or ()]
        approved = [each.as_approved for each in rulings(state, state.seq).values() if not each.is_left_out]
        for change in (*asked, *approved):
            if not change["done"] and ((step := state.steps.get(change["step"])) is None or step.status in OPEN):
                yield _open(state, change["step"], change["tool"], "waiting", change["arguments"])
    for step in state.steps.values():
        is_unsure = step.unsettled or step.id in state.uncertain
        if not (is_unsure or (goes_on and step.changes and step.status in OPEN)):
            continue
        tool = setup.catalog.named(step.call.tool)
        if step.call.effect == "idempotent" and tool and not tool._sees_context:
            continue  # It cannot rely on its key, so it is safe to repeat under another.
        fate: Fate = "waiting" if not is_unsure else "in_doubt" if step.unsettled and goes_on else "failed"
        yield _open(state, step.id, step.call.tool, fate, _arguments(state, step, setup))


def _open(state: RunState, step: str, tool: str, fate: Fate, arguments: Mapping[str, Any]) -> OpenChange:
    """As within a run, the first argument alone tells a repeat of what was tried: a planner may word the rest anew."""
    names = list(arguments)[: None if fate == "waiting" else 1]
    return OpenChange(state.id, step, tool, fate, names, digest_of(arguments, names), digest_of(arguments, arguments))


def _arguments(state: RunState, step: StepRecord, setup: Setup) -> Mapping[str, Any]:
    """This turn may not have the tool."""
    name = step.call.tool
    tool = setup.catalog.named(name) or noted_scope(state, setup.vocabulary.steps).tools.named(name)
    return with_defaults(tool, step.call.arguments) if tool else step.call.arguments
