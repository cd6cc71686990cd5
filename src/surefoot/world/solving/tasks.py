"""The search space of a hierarchical problem, and the decomposition that a path through it stands for."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from surefoot.world.actions import ROOT, Action, Call, Decomposition, Goal, Method, Part
from surefoot.world.domain import Domain
from surefoot.world.logic import Binding, Const, Var
from surefoot.world.matching import Universe
from surefoot.world.solving.search import Meter
from surefoot.world.state import Number, State, rank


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


TaskMove = tuple[int, Action | tuple[Method, tuple[Call, ...]]]  # A place in the agenda, and what is done with it.


class TaskSpace:
    """The search space of a hierarchical problem. Tasks are broken down from left to right, as SHOP2 does.

    It finds a plan, or shows that the methods yield a given one. The plan must begin with `follow`, and if `exactly`,
    end there. With `parts` it must be broken down as they say. `then` is the state that `follow` is
    known to have left, in place of the one that it should have.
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
    ) -> None:
        self.start, self.meter = TaskNode(state, (Pending((ROOT,), 0, ROOT if parts else None),), 0), meter
        self.furthest = 0  # How much of `follow` some way of breaking the tasks down has explained.
        self._domain, self._goal, self._exactly, self._parts = domain, goal, exactly, parts
        self._then = then
        self._follow = [(action.name, *action.args) for action in follow]
        self._places: dict[Call, list[int]] = {}
        for place, call in enumerate(self._follow):
            self._places.setdefault(call, []).append(place)
        self._universe = Universe(lambda: domain.objects(then or state, goal), meter.spend)
        self._methods: dict[str, list[Method]] = {}
        for method in (*domain.methods, *filter(None, [goal.tasks])):
            self._methods.setdefault(method.task.name, []).append(method)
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
                fewest[name] = min(sum(fewest.get(step.name, math.inf) for step in each.steps) for each in methods)
        return fewest

    def is_end(self, node: TaskNode) -> bool:
        return not node.agenda and node.followed == len(self._follow) and self._goal.holds(node.state)

    def _actions_left(self, agenda: Sequence[Pending]) -> float:
        return sum(self._fewest.get(each.call[0], math.inf) for each in agenda)

    def estimate(self, node: TaskNode) -> Number:
        return self._cheapest * int(self._actions_left(node.agenda))

    def priority(self, node: TaskNode, turn: int) -> tuple[int, int]:
        """Least work left, so a task that keeps growing gives way. Then depth first, with methods in their order."""
        return int(self._actions_left(node.agenda)) + len(node.agenda), -turn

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
            elif (at := bisect_left(places := self._places.get(call, []), start)) < len(places):
                ends.append(places[at] + 1)
            else:
                return False
        return max(ends, default=0) <= len(self._follow)

    def _may_apply(self, call: Call, state: State) -> bool:
        """False for an action that fails on its types, or on facts that never change."""
        if call[0] in self._fixed and call not in self._possible:
            action = Action(self._domain.schemas[call[0]], call[1:])
            typed = all(each.allows(arg) for each, arg in zip(action.schema.parameters, action.args, strict=True))
            self._possible[call] = typed and all(each.value(state, action.binding) for each in self._fixed[call[0]])
        return self._possible.get(call, True)

    def moves(self, node: TaskNode) -> Iterator[tuple[TaskMove, TaskNode, Number]]:
        state, agenda, followed = node
        self.furthest = max(self.furthest, followed)
        for index, entry in enumerate(agenda):
            if entry.waits:
                continue
            if entry.call[0] not in self._domain.schemas:
                for method, calls, pending in self._refinements(entry, state):
                    self.meter.spend(len(agenda))
                    if not self._is_hopeless(longer := _replaced(agenda, index, pending), followed):
                        yield (index, (method, calls)), TaskNode(state, longer, followed), 0
            elif action := self._action(entry, node):
                left = (self._then if followed + 1 == len(self._follow) else None) or action.apply(state)
                after = TaskNode(left, _replaced(agenda, index, ()), min(followed + 1, len(self._follow)))
                yield (index, action), after, action.cost(state)

    def _action(self, entry: Pending, node: TaskNode) -> Action | None:
        if node.followed < len(self._follow):
            if entry.call != self._follow[node.followed]:
                return None
            if self._parts and self._parts[entry.label or ""].position != node.followed:
                return None
        elif self._exactly:
            return None
        action = Action(self._domain.schemas[entry.call[0]], entry.call[1:])
        return action if action.applies(node.state) else None

    def _refinements(self, entry: Pending, state: State) -> Iterator[tuple[Method, tuple[Call, ...], list[Pending]]]:
        part = self._parts[entry.label or ""] if self._parts else None
        for method in self._methods.get(entry.call[0], ()):
            given = _unified(method, entry.call, state)
            if given is None or (part and part.method != method.name):
                continue
            found = {
                tuple((step.name, *(arg.value(state, binding) for arg in step.args)) for step in method.steps)
                for binding in method.matcher.matches(state, self._universe, given)
            }
            for calls in sorted(found, key=lambda calls: [rank(each) for call in calls for each in call]):
                if not all(self._may_apply(call, state) for call in calls):
                    continue
                for labels in self._labellings(part, method, calls) if part else [[None] * len(calls)]:
                    place = {step: at for at, step in enumerate(method.sequence)}
                    waits = [sum(1 << place[step] - place[each] - 1 for each in method.waits[step]) for step in place]
                    yield method, calls, [Pending(calls[step], waits[at], labels[step]) for step, at in place.items()]

    def _labellings(self, part: Part, method: Method, calls: tuple[Call, ...]) -> Iterator[Sequence[str | None]]:
        """Match a part's children to the method's steps. Equal ones pair up as written, or else by time."""
        parts = self._parts or {}
        for steps in dict.fromkeys((tuple(range(len(calls))), method.sequence)):
            left, labels = list(part.children), {}
            for step in steps:
                if label := next((each for each in left if parts[each].call == calls[step]), None):
                    labels[step] = left.pop(left.index(label))
            if not left and len(labels) == len(calls):
                yield [labels[step] for step in range(len(calls))]


def _unified(method: Method, call: Call, state: State) -> Binding | None:
    binding: Binding = {}
    for pattern, value in zip(method.task.args, call[1:], strict=True):
        if (binding.setdefault(pattern.name, value) if isinstance(pattern, Var) else pattern.value(state, {})) != value:
            return None
    typed = all(each.allows(binding[each.name]) for each in method.parameters if each.name in binding)
    return binding if typed else None


def _replaced(agenda: tuple[Pending, ...], index: int, new: Sequence[Pending]) -> tuple[Pending, ...]:
    """Replace an entry of the agenda. What waited for it now waits for all that takes its place."""
    later = list(agenda[index + 1 :])
    for bit, entry in enumerate(later):
        if far := entry.waits >> bit:
            spread = (far >> 1) << len(new) | (far & 1) * ((1 << len(new)) - 1)
            later[bit] = entry._replace(waits=spread << bit | entry.waits & (1 << bit) - 1)
    return (*agenda[:index], *new, *later)


def actions_of(moves: Sequence[TaskMove]) -> list[Action]:
    return [done for _, done in moves if isinstance(done, Action)]


def decomposition_of(moves: Sequence[TaskMove]) -> Decomposition:
    parts: dict[str, Part] = {}
    agenda: list[tuple[str, Call]] = [(ROOT, (ROOT,))]
    made = position = 0
    for index, done in moves:
        label, call = agenda[index]
        if isinstance(done, Action):
            parts[label] = Part(call, position)
            position += 1
            del agenda[index]
        else:
            method, calls = done
            children = tuple(str(made + step) for step in range(len(calls)))
            made += len(calls)
            parts[label] = Part(call, None, method.name, children)
            agenda[index : index + 1] = [(children[step], calls[step]) for step in method.sequence]
    return parts
