"""Tells a queue of goals what an undo has taken back. Any process may undo a goal's run, at any time after it."""

from bisect import bisect_left

from surefoot.engine.session import Setup
from surefoot.engine.state import RunState
from surefoot.world.acting.beliefs import action_of, beliefs_of
from surefoot.world.api import World
from surefoot.world.goals.beliefs import post
from surefoot.world.goals.queue import goal_of_run
from surefoot.world.logic import Effect, changes
from surefoot.world.state import changes_to_json

_TOLD = "goal_undone"  # For each goal, the steps whose undoing its queue has been told of.


def report_undone(setup: Setup, world: World, run: RunState) -> None:
    """If this is a goal's run, leave its queue the facts that each undone action had changed, newest first."""
    notes = setup.store.notes
    if (goal := goal_of_run(notes, run.id)) is None:
        return
    told = note.value if (note := notes.get(_TOLD, goal)) else []
    steps = [step for step in run.steps.values() if step.undo == "done" and step.id not in told]
    times, states = beliefs_of(run, world)
    undone = []
    for step in sorted(steps, key=lambda step: step.end_seq, reverse=True):
        if action := action_of(step, world):
            state = states[bisect_left(times, step.end_seq) - 1]
            after = {key: value for key, value in action.writes(state).items() if state.get(key) != value}
            added = (Effect(each.target, each=each.each) for each in action.schema.all_effects if each.op in ("+", "-"))
            before, sums = {key: state.get(key) for key in after}, changes(added, state, action.binding)
            parts = {"before": before, "after": after, "sums": sums}
            undone.append({name: changes_to_json(each) for name, each in parts.items()})
    if undone:
        post(
            setup, goal.rpartition("/")[0], {"undone": undone}, (_TOLD, goal, [*told, *(each.id for each in steps)], ())
        )
