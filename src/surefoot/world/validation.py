"""Analysis of a plan by simulation: whether it works, its first fault, and which of its actions can overlap."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction

from surefoot.world.actions import DURATION, Action, BadAction, Goal, TimedAction
from surefoot.world.domain import Domain
from surefoot.world.logic import Binding, Effect, Expr, Recorder, calculate, changes, first_unmet
from surefoot.world.state import UNKNOWN, Changes, Key, Number, State, format_fact, format_value

_TOLERANCE = Fraction(1, 1000)  # Plan files round their durations.


@dataclass(frozen=True)
class Verdict:
    """The result of validating a plan: whether it is valid, and if not, its first fault.

    `step` counts from 0, and is the plan's length if every action works but the goal is not met.
    """

    valid: bool
    step: int | None = None
    kind: str | None = None
    reason: str | None = None
    cost: Number = 0
    _state: State = field(default_factory=State, repr=False, compare=False)

    def __bool__(self) -> bool:
        return self.valid


def simulate(actions: Iterable[Action], state: State, goal: Goal | None) -> Verdict:
    """Validate a sequential plan. The actions may be parsed as they are taken, so the earliest fault is found."""
    cost: Number = 0
    step = 0
    try:
        for action in actions:
            if fault := action.unmet(state):
                return Verdict(False, step, "precondition", f"{action} needs {fault}.", cost, state)
            cost += action.cost(state)
            state = action.apply(state)
            step += 1
    except BadAction as error:
        return Verdict(False, step, error.kind, str(error), cost, state)
    return _at_end(step, cost, state, goal)


def _at_end(length: int, cost: Number, state: State, goal: Goal | None) -> Verdict:
    if goal and (fault := goal.unmet(state)):
        return Verdict(False, length, "goal", f"The goal needs {fault}.", cost, state)
    return Verdict(True, cost=cost, _state=state)


@dataclass(frozen=True)
class _Happening:
    """The start or the end of a step."""

    time: Number
    step: int
    starts: bool
    needs: tuple[Expr, ...]
    effects: tuple[Effect, ...]
    binding: Binding


def simulate_timed(domain: Domain, plan: Sequence[TimedAction], state: State, goal: Goal | None) -> Verdict:
    """Validate a temporal plan as PDDL 2.1 does: nothing at one instant interferes, and invariants hold between."""
    at: dict[Number, list[_Happening]] = {}
    for happening in itertools.chain.from_iterable(itertools.starmap(_happenings, enumerate(plan))):
        at.setdefault(happening.time, []).append(happening)
    last = max(at, default=0)
    outside: dict[Number, Changes] = {}
    for time, key, value in domain.events:
        if time <= last:
            outside.setdefault(time, {})[key] = value
    running: dict[int, Binding] = {}
    cost: Number = 0
    for time in sorted({*at, *outside}):
        now = at.get(time, [])
        if found := _fault_before(now, plan, state) or _clash(now, plan, state, outside.get(time, {})):
            step, kind, words = found
            return Verdict(False, step, kind, f"At {format_value(time)}, {plan[step].action} {words}.", cost, state)
        cost += sum(plan[each.step].action.cost(state) for each in now if each.starts)
        for each in now:  # They do not interfere, so their order is of no account.
            state = state.updated(changes(each.effects, state, each.binding))
            if not each.starts:
                del running[each.step]
            elif plan[each.step].action.schema.ending and plan[each.step].duration:
                running[each.step] = each.binding
        state = state.updated(outside.get(time, {}))
        for step, binding in running.items():
            schema = plan[step].action.schema
            if schema.ending and (fault := first_unmet(schema.ending.during, state, binding, schema.lisp)):
                reason = f"At {format_value(time)}, {plan[step].action} needs {fault} for as long as it runs."
                return Verdict(False, step, "precondition", reason, cost, state)
    return _at_end(len(plan), cost, state, goal)


def _happenings(step: int, timed: TimedAction) -> Iterator[_Happening]:
    schema, binding = timed.action.schema, {DURATION: timed.duration, **timed.action.binding}
    yield _Happening(timed.start, step, True, schema.needs, schema.effects, binding)
    if schema.ending and timed.duration:
        yield _Happening(timed.start + timed.duration, step, False, schema.ending.needs, schema.ending.effects, binding)


def _fault_before(now: list[_Happening], plan: Sequence[TimedAction], state: State) -> tuple[int, str, str] | None:
    for each in now:
        timed = plan[each.step]
        schema = timed.action.schema
        if fault := first_unmet(each.needs, state, each.binding, schema.lisp):
            return each.step, "precondition", f"needs {fault}{'' if each.starts else ' at its end'}"
        if not (each.starts and schema.ending):
            continue
        if timed.duration <= 0:
            return each.step, "duration", "must take some time"
        for relation, amount in schema.ending.bounds:
            bound = amount.value(state, each.binding)
            over = calculate("-", (timed.duration, bound))
            if over is UNKNOWN or (over > _TOLERANCE and relation != ">=") or (over < -_TOLERANCE and relation != "<="):
                wanted = {"==": "", "<=": "at most ", ">=": "at least "}[relation] + format_value(bound)
                return each.step, "duration", f"takes {wanted}, not {format_value(timed.duration)}"
    return None


def _clash(
    now: list[_Happening], plan: Sequence[TimedAction], state: State, outside: Changes
) -> tuple[int, str, str] | None:
    """Find a fact that one happening changes while another reads it, or changes it in another way."""
    readers: dict[Key, str] = {}
    writers: dict[Key, tuple[object, str]] = {key: (value, "a timed fact") for key, value in outside.items()}
    for each in now:
        view = Recorder(state)
        for expr in each.needs:
            expr.value(view, each.binding)
        adding = [effect for effect in each.effects if effect.op in ("+", "-")]
        how: dict[Key, object] = dict(changes([e for e in each.effects if e not in adding], view, each.binding))
        how |= dict.fromkeys(changes(adding, state, each.binding), "adds")
        changes(
            [Effect(effect.target, effect.value, None, effect.when, effect.each) for effect in adding],
            view,
            each.binding,
        )
        clashes = [(key, writers[key][1]) for key in view.seen if key in writers]
        clashes += [(key, readers[key]) for key in how if key in readers]
        clashes += [(key, writers[key][1]) for key in how if key in writers and writers[key][0] != how[key]]
        if clashes:
            key, other = clashes[0]
            return (
                each.step,
                "interference",
                f"and {other} use {format_fact(key)} at the same instant; move one a little later",
            )
        name = str(plan[each.step].action)
        readers |= dict.fromkeys(view.seen, name)
        writers |= {key: (way, name) for key, way in how.items()}
    return None


# De-ordering: which actions of a sequence must keep their order, so that the others can overlap


def deorder(actions: Sequence[Action], state: State) -> list[frozenset[int]]:
    """For each action, the earlier ones that it must directly follow.

    Two actions keep their order if one writes a fact that the other reads or writes. So under any order or overlap
    that respects the result, each action sees the values that it sees in the sequence.
    """
    writer: dict[Key, int] = {}
    readers: defaultdict[Key, list[int]] = defaultdict(list)
    writers_of: defaultdict[str, list[int]] = defaultdict(list)
    listers_of: defaultdict[str, list[int]] = defaultdict(list)
    ancestors: list[int] = []  # As sets of bits.
    direct = []
    for index, action in enumerate(actions):
        looked, written = action.record_reads(state), action.writes(state)
        before = {writer[key] for key in (*looked.seen, *written) if key in writer}
        before.update(each for name in looked.listed for each in writers_of[name])
        for key in written:
            before.update(readers.pop(key, ()), listers_of[key[0]])
            writer[key] = index
            writers_of[key[0]].append(index)
        for key in looked.seen.keys() - written.keys():
            readers[key].append(index)
        for name in looked.listed:
            listers_of[name].append(index)
        kept, reached = set(), 0
        for earlier in sorted(before, reverse=True):
            if not reached >> earlier & 1:
                kept.add(earlier)
                reached |= ancestors[earlier] | 1 << earlier
        ancestors.append(reached)
        direct.append(frozenset(kept))
        state = state.updated(written)
    return direct


def earliest_times(actions: Sequence[Action], state: State, gap: Number = 0) -> tuple[TimedAction, ...]:
    """Give each action its earliest start, `gap` after the end of those that it must follow. The order is kept."""
    timed: list[TimedAction] = []
    for action, before in zip(actions, deorder(actions, state), strict=True):
        start = max((timed[each].start + timed[each].duration + gap for each in before), default=0)
        timed.append(TimedAction(action, start, action.duration(state)))
        state = action.apply(state)
    return tuple(timed)
