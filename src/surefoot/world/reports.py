"""The output of `surefoot solve` and `surefoot validate`, as text and as JSON."""

from typing import Any

from surefoot.world.api import World
from surefoot.world.logic import Const
from surefoot.world.pddl.plans import decomposition_lines, read_steps
from surefoot.world.solving.outcomes import Allowance, Solved
from surefoot.world.solving.search import Meter, best_first
from surefoot.world.solving.tasks import TaskSpace, decomposition_of
from surefoot.world.state import plain
from surefoot.world.validation import Verdict, deorder, simulate, simulate_timed


def plan_record(world: World, found: Solved) -> dict[str, Any]:
    domain, state, times = world._domain, world._initial, found.times or ()
    verdict = simulate_timed(domain, times, state, None) if domain.concurrent else simulate(found.actions, state, None)
    record = {"status": "solved", "engine": found.engine, "actions": world._lines(found), "cost": plain(verdict.cost)}
    if domain.concurrent:
        record["makespan"] = plain(max((each.start + each.duration for each in times), default=0))
    elif not (world._goal and world._goal.tasks):
        record["after"] = [sorted(each) for each in deorder(found.actions, state)]
    if world._goal and world._goal.tasks:
        space = TaskSpace(
            domain, state, world._goal, Meter(Allowance(world._effort), None), found.actions, exactly=True
        )
        if (moves := best_first(space, greedy=True)) is not None:
            record["decomposition"] = decomposition_lines(decomposition_of(moves))
    return record


def plan_file(world: World, found: Solved) -> str:
    """A solved plan as a plan file.

    For a hierarchy it ends with the block that the 2020 competition's verifier reads.
    """
    record = plan_record(world, found)
    unit = all(schema.cost == Const(1) for schema in world._domain.schemas.values())
    summary = f"; cost = {record['cost']} ({'unit' if unit else 'general'} cost)"
    if "makespan" in record:
        summary = f"; makespan = {record['makespan']}"
    return "\n".join([*record["actions"], summary, *record.get("decomposition", ())])


def verdict_record(verdict: Verdict) -> dict[str, Any]:
    return {name: plain(getattr(verdict, name)) for name in ("valid", "step", "kind", "reason", "cost")}


def verdict_line(verdict: Verdict, plan: str) -> str:
    if verdict.step is None:
        return f"valid, with cost {plain(verdict.cost)}"
    steps = read_steps(plan.splitlines())
    if verdict.step == len(steps):
        return f"invalid after the last step: {verdict.reason}"
    return f"invalid at step {verdict.step + 1} of {len(steps)}, on line {steps[verdict.step].line}: {verdict.reason}"
