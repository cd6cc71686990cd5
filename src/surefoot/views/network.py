"""A scope's outline joined with its journal: each node's steps, its state, and what it really waits for."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import or_

from surefoot.engine.state import PlanRecord, StepRecord
from surefoot.narration import state_of
from surefoot.plan.program import calls_in
from surefoot.plan.sites import Access, Obstacle
from surefoot.values.preview import call_text
from surefoot.views.outline import Node, outline
from surefoot.views.reading import Reading
from surefoot.views.values import Data

# In the order in which they speak for several steps. Any other comes after them.
_STATES = ("in doubt", "waiting", "running", "retrying", "failed", "denied", "cancelled", "undone", "skipped", "done")
_RANKS = {state: rank for rank, state in enumerate((*_STATES, "reused"))}


@dataclass(slots=True)
class Part:
    """A node of the outline, with its steps and its edges."""

    node: Node
    steps: list[StepRecord] = field(default_factory=list)
    state: str = "pending"  # A step's; or "pending" or "not reached".
    edges: list[tuple[int, str]] = field(default_factory=list)  # From which node, for "data" or for "order".
    before: int = 0  # Every node that it waits for, directly or not.


def leading_state(states: Iterable[str]) -> str:
    return min(states, key=lambda state: _RANKS.get(state, len(_RANKS)))


def tally(reading: Reading, steps: Sequence[StepRecord], group: str) -> Data:
    """A summary of several steps. It leads to that step if it is alone, and otherwise to the group."""
    steps = [step for step in steps if step.status != "discarded"] or steps
    states = Counter(map(state_of, steps))
    starts, ends = [step.started for step in steps if step.started], [step.ended for step in steps if step.ended]
    is_busy = states["running"] or states["retrying"]
    return {
        "state": leading_state(states),
        "count": len(steps),
        "states": dict(states),
        "seconds": (max(ends) - min(starts)).total_seconds() if starts and ends and not is_busy else None,
        "changes": any(step.changes for step in steps),
        "inside": f"{steps[0].id}>" if len(steps) == 1 and reading.holds_work(steps[0]) else None,
        "to": {"step": steps[0].id} if len(steps) == 1 else {"steps": group},
    }


def network(reading: Reading, scope: str) -> list[Part]:
    return reading.kept(("network", scope), reading.seq, lambda: _network(reading, scope))


def _network(reading: Reading, scope: str) -> list[Part]:
    steps = reading.steps_in(scope)
    parts = _planned(reading, scope, steps) if reading.is_planned(scope) else _by_turns(scope, steps)
    for part in parts:
        if part.steps:
            part.state = leading_state(map(state_of, part.steps))
    _settle(reading, scope, parts)
    _connect(reading, parts, _freedom(reading, scope, parts))
    return parts


def _planned(reading: Reading, scope: str, steps: Sequence[StepRecord]) -> list[Part]:
    parts = [Part(node) for node in outline(reading, scope)]
    by_place: defaultdict[tuple[int, int, str], list[Part]] = defaultdict(list)
    for part in parts:
        if part.node.kind == "step":
            by_place[part.node.plan, part.node.line, part.node.name].append(part)
    plans = reading.plans(scope)
    for step in steps:
        call = step.call
        if call.plan <= len(plans) and plans[call.plan - 1].void:
            continue
        if not (there := by_place[place := (call.plan, call.line, call.tool)]):  # Its plan is being written.
            node = Node(len(parts), "step", *place, call_text(call.tool, call.arguments), call.title, taker=call.plan)
            there.append(Part(node))
            parts += there
        _in_call(there, step.id)[0].steps.append(step)
    return parts


def _in_call(parts: list[Part], path: str) -> list[Part]:
    """Of the parts that one place has, those that are drawn for the calls most like the ones in this path."""
    if len(parts) < 2:
        return parts
    calls = set(calls_in(path))
    fits = [(len(calls & part.node.calls), -len(part.node.calls)) for part in parts]
    best = max(fits)
    return [part for part, fit in zip(parts, fits, strict=True) if fit == best]


def _by_turns(scope: str, steps: Sequence[StepRecord]) -> list[Part]:
    """The parts of an executor's conversation. Its model sees one turn's results before it chooses the next calls."""
    parts: list[Part] = []
    turn, current, previous = "", 0, 0
    for step in steps:
        if (its_turn := step.id[len(scope) :].partition(".")[0]) != turn:
            turn, current, previous = its_turn, 0, current
        call = step.call
        node = Node(len(parts), "step", 0, 0, call.tool, call_text(call.tool, call.arguments), needs=previous)
        node.earlier = (1 << node.index) - 1
        current |= 1 << node.index
        parts.append(Part(node, [step]))
    return parts


def _settle(reading: Reading, scope: str, parts: list[Part]) -> None:
    """The states of the nodes that have no steps. The journal holds only how each plan ended, so they are inferred."""
    programs: list[list[PlanRecord]] = []  # Each is a plan and its patches.
    for plan in (plan for plan in reading.plans(scope) if not plan.void):
        if plan.accepted.patches and programs:
            programs[-1].append(plan)
        else:
            programs.append([plan])
    by_plan: defaultdict[int, list[Part]] = defaultdict(list)
    for part in parts:
        by_plan[part.node.taker].append(part)
    for program in programs:
        own = sorted((part for plan in program for part in by_plan[plan.accepted.number]), key=lambda p: p.node.index)
        _mark_ends(program, own)
        _mark_passed(own)
        if program[-1].end or reading.state.has_ended:
            for part in own:
                part.state = "not reached" if part.state == "pending" else part.state


def _mark_passed(parts: Sequence[Part]) -> None:
    """Marks as done each branch under which something began, and each expectation with a change or ending after it."""
    decided = 0
    after: defaultdict[int, int] = defaultdict(int)  # What came before those, for each set of branches.
    for part in reversed(parts):
        node = part.node
        if part.state == "pending" and node.kind in ("plan", "branch", "check"):
            held = (earlier >> node.index & 1 for guard, earlier in after.items() if guard & node.guard == node.guard)
            if node.kind == "plan" or decided >> node.index & 1 or any(held):
                part.state = "done"
        if part.state not in ("pending", "discarded") and node.kind != "plan":
            decided |= node.guard
            if part.state == "failed" or node.kind == "ending" or any(step.changes for step in part.steps):
                after[node.guard] |= node.earlier


def _mark_ends(program: Sequence[PlanRecord], parts: Sequence[Part]) -> None:
    for end in (plan.end for plan in program if plan.end):
        if place := end.place or end.reached:
            at = place["plan"], place["line"], place["column"]
            there = [part for part in parts if part.node.statement == at and part.node.kind != "plan"]
            there = _in_call(there, place.get("iteration", ""))
            if there and (end.reached or not any(part.state in ("failed", "denied") for part in there)):
                there[-1].state = "done" if end.ending in ("answer", "replan") else "failed"


def _freedom(reading: Reading, scope: str, parts: list[Part]) -> dict[int, int]:
    """For each action in a solver's plan, the others that it need not wait for."""
    freedom = {}
    by_label = {f"{scope}{part.node.plan}.{part.node.line}": part.node.index for part in parts}
    for plan in reading.plans(scope):
        simulated = reading.simulations.get((scope, plan.accepted.number))
        if simulated and plan.accepted.author in ("solver", "mender"):
            indices = [by_label.get(step_id.partition("~")[0]) for step_id in simulated.steps]
            bits = [0 if index is None else 1 << index for index in indices]
            actions = sum(set(bits))
            for index, after in zip(indices, simulated.after, strict=True):
                if index is not None:
                    freedom[index] = actions & ~sum({bits[earlier] for earlier in after})
    return freedom


def _connect(reading: Reading, parts: list[Part], freedom: dict[int, int]) -> None:
    """Gives each node the fewest edges that say all that it waits for, from the accesses that the evaluator obeys."""
    changes = starts = unreached = 0
    obstacles: dict[Obstacle, int] = {"anything": -1, "fence": 0, "check": 0, "barrier": -1}
    on: defaultdict[str | None, int] = defaultdict(int)  # The changes to each resource. None may be any.
    for part in parts:
        node, bit = part.node, 1 << part.node.index
        resources = {step.call.resource for step in part.steps} or {None}
        clashing = changes if None in resources else on[None]
        for resource in resources:
            clashing |= on.get(resource, 0)
        access = _access(reading, part)
        is_change = node.kind == "step" and access.changes
        if node.kind == "step":
            waits = reduce(or_, map(obstacles.__getitem__, access.waits_for), clashing if access.prefixes else 0)
            waits &= ~freedom.get(node.index, 0)
        else:
            waits = -1 if node.kind == "ending" or (node.kind == "plan" and not node.needs) else 0
        earlier = bit - 1 if node.kind == "plan" else node.earlier
        absent = unreached if part.state != "not reached" else 0  # What never ran held nothing up.
        data, order = node.needs | node.control & starts, waits & earlier | node.control
        for kind, nodes in (("data", data & ~absent), ("order", order & ~absent)):
            while nodes := nodes & ~part.before:
                index = nodes.bit_length() - 1
                part.edges.append((index, "data" if node.control >> index & 1 else kind))
                part.before |= 1 << index | parts[index].before
        if is_change:
            changes |= bit
            obstacles["barrier"] &= ~bit
            for resource in resources:
                on[resource] |= bit
        starts |= bit * (node.kind == "plan")
        obstacles["check"] |= bit * (node.kind == "check")
        obstacles["fence"] |= bit * access.is_fence
        unreached |= bit * (part.state == "not reached")


def _access(reading: Reading, part: Part) -> Access:
    """What a part's steps may touch. The journal notes only the tools that were used, so it fills in the rest."""
    changes = any(step.changes for step in part.steps)
    access = part.node.access or Access(changes, ("",), early=not changes)
    if not part.node.picks_tools:
        return access
    inside = (inner for step in part.steps for inner in reading.steps.get(f"{step.id}>", ()))
    return replace(access, changes=any(inner.changes for inner in inside), prefixes=("",))
