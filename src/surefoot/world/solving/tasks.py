"""The search space of a hierarchical problem, and the decomposition that a path through it stands for.

The search is lifted. A method's parameter that none of its conditions tests stays open until an action or a later
method settles it. Guessing them all at once would multiply their ranges.
"""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from surefoot.world.actions import ROOT, Action, Call, Decomposition, Goal, Method, Part
from surefoot.world.domain import Domain
from surefoot.world.logic import Const, Var, free
from surefoot.world.matching import Matcher, Universe
from surefoot.world.solving.achievers import Achievers
from surefoot.world.solving.search import Meter
from surefoot.world.solving.unification import Open, Substitution, is_ground, renumbered, resolved, substituted, unified
from surefoot.world.state import Number, State, rank

_NEGLECT = 100  # A goal that no task is left to see to weighs as much as so many steps.


class Pending(NamedTuple):
    """A task or action that is still to be done."""

    call: Call
    waits: int  # Bit k stands for the entry k + 1 places before this one.
    label: str | None = None


class TaskNode(NamedTuple):
    """A state, the tasks that remain, and how many actions of a given plan have been followed."""

    state: State
    agenda: tuple[Pending, ...]
    followed: int


class TaskMove(NamedTuple):
    """What is done with a place in the agenda. `call` and the agenda `after` share their open arguments."""

    place: int
    done: Action | Method
    call: Call
    after: tuple[Pending, ...]


class _Refinement(NamedTuple):
    substitution: Substitution
    calls: tuple[Call, ...]
    labels: Sequence[str | None]


class _Lifted:
    """A method, with its parameters split into those that are matched when it is applied, and those left open."""

    def __init__(self, method: Method) -> None:
        self.method = method
        computed = [arg for step in method.steps for arg in step.args if not isinstance(arg, Var)]
        samplers = [each.sampler for each in method.parameters if each.sampler]
        tested = {name for each in (*method.needs, *computed, *samplers) for name in free(each)}
        self.matched = [each for each in method.parameters if each.name in tested or not each.choices]
        self.matcher = Matcher(self.matched, method.needs)
        # Numbered below 0, which no agenda's are.
        self.open = {
            each.name: Open(-at, frozenset(each.choices))
            for at, each in enumerate(method.parameters, 1)
            if each.choices
        }
        place = {step: at for at, step in enumerate(method.sequence)}
        self.waits = {step: sum(1 << place[step] - place[each] - 1 for each in method.waits[step]) for step in place}

    def instances(self, call: Call, state: State, universe: Universe) -> list[tuple[Substitution, tuple[Call, ...]]]:
        """The ways to break a call down in this state: what each settles, and its steps."""
        terms: dict[str, Any] = dict(self.open)
        head = [
            terms.setdefault(pattern.name, term) if isinstance(pattern, Var) else pattern.value(state, {})
            for pattern, term in zip(self.method.task.args, call[1:], strict=True)
        ]
        if (first := unified(call[1:], head, {})) is None:
            return []
        known = {each.name: resolved(terms[each.name], first) for each in self.matched if each.name in terms}
        given = {name: term for name, term in known.items() if type(term) is not Open}
        if not all(each.allows(given[each.name]) for each in self.matched if each.name in given):
            return []
        found = {}
        for binding in self.matcher.matches(state, universe, given):
            if (settled := unified(known.values(), map(binding.get, known), first)) is not None:
                bound = {name: resolved(term, settled) for name, term in terms.items()} | binding
                calls = tuple(
                    (step.name, *(arg.value(state, bound) for arg in step.args)) for step in self.method.steps
                )
                found[(*calls, substituted(call, settled))] = settled, calls
        return [found[key] for key in sorted(found, key=lambda calls: [_rank(each) for one in calls for each in one])]


class TaskSpace:
    """The search space of a hierarchical problem. Tasks are broken down from left to right, as SHOP2 does.

    It finds a plan, or shows that the methods yield a given one. The plan must begin with `follow`, and if `exactly`,
    end there. With `parts` it must be broken down as they say. `then` is the state that `follow` is
    known to have left, in place of the one that it should have. Unless it `interleaves`, unordered tasks are done
    one after another, as written.
    """

    def __init__(
        self,
        domain: Domain,
        state: State,
        goal: Goal,
        meter: Meter,
        follow: Sequence[Action] = (),
        exactly: bool = False,
        parts: Decomposition | None = None,
        then: State | None = None,
        interleaves: bool = True,
    ) -> None:
        self.start, self.meter = TaskNode(state, (Pending((ROOT,), 0, ROOT if parts else None),), 0), meter
        self.furthest = 0  # How much of `follow` some way of breaking the tasks down has explained.
        self._domain, self._goal, self._exactly, self._parts = domain, goal, exactly, parts
        self._then, self._interleaves = then, interleaves
        self._follow = [(action.name, *action.args) for action in follow]
        self._places: dict[Call, list[int]] = {}
        for place, call in enumerate(self._follow):
            for key in {call, call[:1]}:
                self._places.setdefault(key, []).append(place)
        self._universe = meter.universe(domain, then or state, goal)
        self._methods: dict[str, list[_Lifted]] = {}
        methods = (*domain.methods, *filter(None, [goal.tasks]))
        self._achievers = Achievers(domain, goal, methods)
        for method in methods:
            self._methods.setdefault(method.task.name, []).append(_Lifted(method))
        self._fewest = self._fewest_actions()
        schemas = domain.schemas.values()
        self._fixed = {each.name: [need for need in each.needs if not domain.can_change(need)] for each in schemas}
        self._possible: dict[Call, bool] = {}
        costs = (each.cost.value(state, {}) if isinstance(each.cost, Const) else 0 for each in schemas)
        self._cheapest: Number = min(costs, default=0)

    def _fewest_actions(self) -> dict[str, float]:
        fewest: dict[str, float] = dict.fromkeys(self._domain.schemas, 1)
        for _ in self._methods:
            for name, methods in self._methods.items():
                ways = (each.method.steps for each in methods)
                fewest[name] = min(sum(fewest.get(step.name, math.inf) for step in steps) for steps in ways)
        return fewest

    def is_end(self, node: TaskNode) -> bool:
        return not node.agenda and node.followed == len(self._follow) and self._goal.holds(node.state)

    def _actions_left(self, agenda: Sequence[Pending]) -> float:
        return sum(self._fewest.get(each.call[0], math.inf) for each in agenda)

    def estimate(self, node: TaskNode) -> Number:
        return self._cheapest * int(self._actions_left(node.agenda))

    def priority(self, node: TaskNode, turn: int) -> tuple[int, int]:
        """Least work left, so a task that keeps growing gives way. Then depth first, with methods in their order."""
        neglected = self._out_of_reach(node, by_name=True)
        return int(self._actions_left(node.agenda)) + len(node.agenda) + _NEGLECT * neglected.bit_count(), -turn

    def _out_of_reach(self, node: TaskNode, by_name: bool = False) -> int:
        lacking = self._achievers.lacking(node.state)
        return lacking and lacking & ~self._achievers.may_add((each.call for each in node.agenda), by_name)

    def _is_hopeless(self, agenda: Sequence[Pending], followed: int) -> bool:
        if not self._exactly:
            return self._actions_left(agenda) == math.inf
        return self._actions_left(agenda) > len(self._follow) - followed or not self._fits(agenda, followed)

    def _fits(self, agenda: Sequence[Pending], followed: int) -> bool:
        """Whether the plan still has the agenda's actions in their order, if each takes the earliest place it can."""
        ends: list[int] = []
        for call, waits, _ in agenda:
            start = max((ends[-1 - bit] for bit in range(waits.bit_length()) if waits >> bit & 1), default=followed)
            if call[0] not in self._domain.schemas:
                ends.append(start + int(self._fewest[call[0]]))
                continue
            places = self._places.get(call if is_ground(call) else call[:1], [])
            if (at := bisect_left(places, start)) == len(places):
                return False
            ends.append(places[at] + 1)
        return max(ends, default=0) <= len(self._follow)

    def _may_apply(self, call: Call, state: State) -> bool:
        """False for an action that fails on its types, or on facts that never change."""
        if call[0] in self._fixed and call not in self._possible and is_ground(call):
            action = Action(self._domain.schemas[call[0]], call[1:])
            typed = all(each.allows(arg) for each, arg in zip(action.schema.parameters, action.args, strict=True))
            self._possible[call] = typed and all(each.value(state, action.binding) for each in self._fixed[call[0]])
        return self._possible.get(call, True)

    def moves(self, node: TaskNode) -> Iterator[tuple[TaskMove, TaskNode, Number]]:
        state, agenda, followed = node
        self.furthest = max(self.furthest, followed)
        if followed == len(self._follow) and self._out_of_reach(node):
            return
        for place, entry in enumerate(agenda if self._interleaves else agenda[:1]):
            if entry.waits:
                continue
            for lifted in self._methods.get(entry.call[0], ()):
                for settled, calls, labels in self._refinements(lifted, entry, state):
                    self.meter.spend(len(agenda))
                    steps = [Pending(calls[step], waits, labels[step]) for step, waits in lifted.waits.items()]
                    after = _settled(_replaced(agenda, place, steps), settled)
                    if not self._is_hopeless(after, followed):
                        move = TaskMove(place, lifted.method, substituted(entry.call, settled), after)
                        yield move, TaskNode(state, _canonical(after), followed), 0
            for action, settled in self._actions(entry, node) if entry.call[0] in self._domain.schemas else ():
                left = (self._then if followed + 1 == len(self._follow) else None) or action.apply(state)
                after = _settled(_replaced(agenda, place, ()), settled)
                move = TaskMove(place, action, (action.name, *action.args), after)
                yield move, TaskNode(left, _canonical(after), min(followed + 1, len(self._follow))), action.cost(state)

    def _actions(self, entry: Pending, node: TaskNode) -> Iterator[tuple[Action, Substitution]]:
        schema = self._domain.schemas[entry.call[0]]
        if node.followed < len(self._follow):
            is_elsewhere = self._parts and self._parts[entry.label or ""].position != node.followed
            calls = [] if is_elsewhere else [self._follow[node.followed]]
        elif self._exactly:
            calls = []
        elif is_ground(entry.call):
            calls = [entry.call]
        else:
            names = [each.name for each in schema.parameters]
            given = {name: term for name, term in zip(names, entry.call[1:], strict=True) if type(term) is not Open}
            found = schema.matcher.matches(node.state, self._universe, given)
            calls = sorted(
                {(schema.name, *(each[n] for n in names)) for each in found}, key=lambda call: [*map(rank, call)]
            )
        for call in calls:
            if (settled := unified(entry.call, call, {})) is not None and self._may_apply(call, node.state):
                action = Action(schema, call[1:])
                if action.applies(node.state):
                    yield action, settled

    def _refinements(self, lifted: _Lifted, entry: Pending, state: State) -> Iterator[_Refinement]:
        part = self._parts[entry.label or ""] if self._parts else None
        if part and part.method != lifted.method.name:
            return
        for settled, calls in lifted.instances(entry.call, state, self._universe):
            if not all(self._may_apply(call, state) for call in calls):
                continue
            if not part:
                yield _Refinement(settled, calls, [None] * len(calls))
            elif len(part.children) == len(calls):
                yield from self._labellings(part, lifted.method, settled, calls)

    def _labellings(
        self, part: Part, method: Method, settled: Substitution, calls: tuple[Call, ...]
    ) -> Iterator[_Refinement]:
        """Match a part's children to the method's steps. Equal ones pair up as written, or else by time."""
        parts = self._parts or {}
        for steps in dict.fromkeys((tuple(range(len(calls))), method.sequence)):
            partial: list[tuple[Substitution, dict[int, str]]] = [(settled, {})]
            while partial:
                so_far, labels = partial.pop()
                if len(labels) == len(calls):
                    yield _Refinement(so_far, calls, [labels[step] for step in range(len(calls))])
                    continue
                step, taken = steps[len(labels)], set(labels.values())
                left = {parts[each].call: each for each in reversed(part.children) if each not in taken}
                self.meter.spend(1)
                for call, label in left.items():
                    if len(call) == len(calls[step]) and (more := unified(calls[step], call, so_far)) is not None:
                        partial.append((more, labels | {step: label}))


def _rank(term: Any) -> tuple[int, Any]:
    return (-1, term.number) if type(term) is Open else rank(term)


def _settled(agenda: tuple[Pending, ...], substitution: Substitution) -> tuple[Pending, ...]:
    return tuple(
        each if is_ground(each.call) else each._replace(call=substituted(each.call, substitution)) for each in agenda
    )


def _canonical(agenda: tuple[Pending, ...]) -> tuple[Pending, ...]:
    calls = renumbered([each.call for each in agenda])
    return tuple(
        each if each.call is call else each._replace(call=call) for each, call in zip(agenda, calls, strict=True)
    )


def _replaced(agenda: tuple[Pending, ...], index: int, new: Sequence[Pending]) -> tuple[Pending, ...]:
    """Replace an entry of the agenda. What waited for it now waits for all that takes its place."""
    later = list(agenda[index + 1 :])
    for bit, entry in enumerate(later):
        if far := entry.waits >> bit:
            spread = (far >> 1) << len(new) | (far & 1) * ((1 << len(new)) - 1)
            later[bit] = entry._replace(waits=spread << bit | entry.waits & (1 << bit) - 1)
    return (*agenda[:index], *new, *later)


def actions_of(moves: Sequence[TaskMove]) -> list[Action]:
    return [move.done for move in moves if isinstance(move.done, Action)]


def _ground_calls(moves: Sequence[TaskMove]) -> list[Call]:
    """Each move's call, with the values that later moves gave its open arguments. Any will do for the others."""
    calls: list[Call] = []
    agenda: list[Call] = []
    for place, done, call, after in reversed(moves):
        values: Substitution = {term: min(term.values, key=rank) for term in call if type(term) is Open}
        for entry, ground in zip(after, agenda, strict=True) if values else ():
            values |= {term: value for term, value in zip(entry.call, ground, strict=True) if term in values}
        calls.append(substituted(call, values))
        agenda[place : place + (len(done.steps) if isinstance(done, Method) else 0)] = calls[-1:]
    return calls[::-1]


def decomposition_of(moves: Sequence[TaskMove]) -> Decomposition:
    parts: dict[str, Part] = {}
    agenda = [ROOT]
    made = position = 0
    for (place, done, *_), call in zip(moves, _ground_calls(moves), strict=True):
        label = agenda.pop(place)
        if isinstance(done, Action):
            parts[label] = Part(call, position)
            position += 1
        else:
            children = tuple(str(made + step) for step in range(len(done.steps)))
            made += len(children)
            parts[label] = Part(call, None, done.name, children)
            agenda[place:place] = [children[step] for step in done.sequence]
    return parts
