"""What a plan is made of and for: action schemas and ground actions, tasks and methods (HTN), and goals."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from surefoot.errors import SurefootError
from surefoot.world.logic import (
    Binding,
    Const,
    Effect,
    Expr,
    External,
    Fact,
    Parameter,
    Recorder,
    View,
    changes,
    first_unmet,
    format_expr,
    walk,
)
from surefoot.world.matching import Matcher, Universe
from surefoot.world.memo import Memo
from surefoot.world.state import ANY, SENSED, UNKNOWN, Changes, Key, Number, State, Value, format_value, plain, rank

if TYPE_CHECKING:
    from surefoot.tools.tool import Tool

DURATION = "duration"  # The variable by which a durative action's effects know how long it took.
ROOT = "__top"  # As the competition's tools call the task that stands for a problem's own network.
Call = tuple[Any, ...]  # A task's name, then its arguments.


class BadAction(SurefootError):
    """The world has no such action. `kind` is "syntax", "unknown_action", "arity", "unknown_object" or "type"."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


@dataclass(frozen=True)
class Ending:
    """The rest of a durative PDDL action: its invariants, and its conditions and effects at the end."""

    during: tuple[Expr, ...]
    needs: tuple[Expr, ...]
    effects: tuple[Effect, ...]
    bounds: tuple[tuple[str, Expr], ...]  # The duration is "==", "<=" or ">=" each of these.


@dataclass(frozen=True, eq=False)
class Schema:
    """An action with free parameters: its preconditions, effects, cost and duration, and the tool that does it."""

    name: str
    parameters: tuple[Parameter, ...]
    needs: tuple[Expr, ...]
    effects: tuple[Effect, ...]
    cost: Expr = field(default=Const(1))
    duration: Expr | None = None
    ending: Ending | None = None
    lisp: bool = False
    tool: "Tool | None" = None
    passed_as: Mapping[str, str] = field(default_factory=dict)  # Its parameters' names to the tool's.
    spellings: Mapping[Value, Value] = field(default_factory=dict)  # PDDL ignores case, and a tool may not.
    senses: tuple[Effect, ...] = ()  # Their targets are known once it has been taken.
    chance: Expr = field(default=Const(1))  # That one try works. `cost` is already divided by it.
    tries: int | None = None

    @cached_property
    def matcher(self) -> Matcher:
        return Matcher(self.parameters, self.needs)

    @cached_property
    def grounding(self) -> Memo[Any]:
        """The moves that searches have found for it."""
        return Memo()

    @cached_property
    def calls_functions(self) -> bool:
        return External in map(type, walk(*self.expressions()))

    def applicable(self, state: Any, universe: Universe) -> list["Action"]:
        """Its ground actions whose preconditions hold, in a stable order."""
        names = [parameter.name for parameter in self.parameters]
        rows = {tuple([each[name] for name in names]) for each in self.matcher.matches(state, universe)}
        actions = [Action(self, row) for row in (sorted(rows, key=rank) if len(rows) > 1 else rows)]
        return [each for each in actions if not each.unmet(state)] if self.ending else actions

    @property
    def all_effects(self) -> tuple[Effect, ...]:
        return self.effects + (self.ending.effects if self.ending else ())

    def without(self, dropped: Collection[Effect]) -> "Schema":
        """The same schema without these effects."""
        if not dropped:
            return self

        def kept(effects: tuple[Effect, ...]) -> tuple[Effect, ...]:
            return tuple(each for each in effects if each not in dropped)

        ending = self.ending and replace(self.ending, effects=kept(self.ending.effects))
        return replace(self, effects=kept(self.effects), ending=ending)

    def expressions(self) -> Iterator[Expr]:
        yield from (*self.needs, self.cost, self.duration or Const(0))
        yield from (each.sampler for each in self.parameters if each.sampler)
        if self.ending:
            yield from (*self.ending.during, *self.ending.needs, *(bound for _, bound in self.ending.bounds))
        for effect in self.all_effects + self.senses:
            yield from (effect.target, effect.value, effect.when)


@dataclass(frozen=True, repr=False)
class Action:
    """A ground action: a schema with its arguments. A durative one acts here as its start and at once its end."""

    schema: Schema
    args: tuple[Value, ...]

    @property
    def name(self) -> str:
        return self.schema.name

    @property
    def tool(self) -> "Tool | None":
        return self.schema.tool

    @property
    def arguments(self) -> dict[str, Any]:
        schema = self.schema
        return {
            schema.passed_as[name]: plain(schema.spellings.get(value, value))
            for name, value in self.binding.items()
            if name in schema.passed_as
        }

    @cached_property
    def binding(self) -> Binding:
        return {parameter.name: arg for parameter, arg in zip(self.schema.parameters, self.args, strict=True)}

    def unmet(self, state: State) -> str | None:
        """Explain the first precondition that is false, if one is."""
        schema = self.schema
        fault = first_unmet(schema.needs, state, self.binding, schema.lisp)
        if fault or not schema.ending:
            return fault
        binding = self._lasting(state)
        started = state.updated(changes(schema.effects, state, binding))
        return first_unmet(schema.ending.during + schema.ending.needs, started, binding, schema.lisp)

    def applies(self, state: State) -> bool:
        if self.schema.ending:
            return not self.unmet(state)
        return all(condition.value(state, self.binding) for condition in self.schema.needs)

    def writes(self, state: State) -> Changes:
        schema = self.schema
        if not schema.ending:
            return changes(schema.effects, state, self.binding)
        binding = self._lasting(state)
        first = changes(schema.effects, state, binding)
        return first | changes(schema.ending.effects, state.updated(first), binding)

    def apply(self, state: State) -> State:
        return state.updated(self.writes(state))

    def sensed(self, after: View) -> list[Key]:
        """What it senses, given the state that it leaves: facts, and the records of patterns such as `in(box, _)`."""
        keys = []
        for key, value in changes(self.schema.senses, after, self.binding).items():
            if ANY in key[1:]:  # With no object named, what is found depends on the action's own.
                key = (SENSED + key[0], *key[1:], *(self.args if set(key[1:]) == {ANY} else ()))
            keys += [key] * (value is True)
        return keys

    def reveals(self, after: View) -> list[Key]:
        """Those of the things that it senses that are not known yet."""
        return [key for key in self.sensed(after) if is_unsensed(key, after)]

    def chance(self, state: State) -> Number:
        return self._amount("chance", self.schema.chance, state)

    def reads(self, state: State) -> Changes:
        return self.record_reads(state).seen

    def record_reads(self, state: State) -> Recorder:
        """Evaluate the action, recording each fact that it reads."""
        schema, view = self.schema, Recorder(state)
        binding = self._lasting(state) if schema.ending else self.binding
        for expr in (*schema.needs, schema.cost, schema.duration or Const(0)):
            expr.value(view, binding)
        changes(schema.effects + schema.senses, view, binding)
        if schema.ending:
            first = changes(schema.effects, state, binding)
            later = Recorder(state.updated(first))
            for expr in schema.ending.during + schema.ending.needs:
                expr.value(later, binding)
            changes(schema.ending.effects, later, binding)
            view.seen |= {key: value for key, value in later.seen.items() if key not in first}
        return view

    def cost(self, state: View) -> Number:
        return self._amount("cost", self.schema.cost, state, self._lasting(state) if self.schema.ending else None)

    def duration(self, state: View) -> Number:
        return self._amount("duration", self.schema.duration, state) if self.schema.duration else 0

    def _amount(self, what: str, expr: Expr, state: View, binding: Binding | None = None) -> Number:
        amount: Any = expr.value(state, binding or self.binding) or 0
        if isinstance(amount, str | tuple) or not 0 <= amount < math.inf:
            raise SurefootError(f"The {what} of {self} is {format_value(amount)}. It must be a number, 0 or more.")
        return amount  # type: ignore[no-any-return]

    def _lasting(self, state: View) -> Binding:
        return {DURATION: self.duration(state), **self.binding}

    def __str__(self) -> str:
        return f"({' '.join([self.name, *map(str if self.schema.lisp else format_value, self.args)])})"

    __repr__ = __str__


def is_unsensed(key: Key, state: View) -> bool:
    return not state.get(key) if key[0].startswith(SENSED) else state.get(key) is UNKNOWN


@dataclass(frozen=True)
class TimedAction:
    """An action of a temporal plan, with its start time and duration."""

    action: Action
    start: Number
    duration: Number


# Tasks, methods and goals


@dataclass(frozen=True)
class Task:
    """A call of an action, or of a task that methods break down."""

    name: str
    args: tuple[Expr, ...]


@dataclass(frozen=True, eq=False)
class Method:
    """One way to break a task down into partly ordered steps."""

    name: str
    task: Task
    parameters: tuple[Parameter, ...]
    needs: tuple[Expr, ...]
    steps: tuple[Task, ...]
    order: tuple[tuple[int, int], ...]  # The first step of each pair ends before the second begins.

    def __post_init__(self) -> None:
        try:
            self.sequence  # noqa: B018
        except CycleError:
            raise SurefootError(f"The steps of {self.name} are ordered in a circle.") from None

    @cached_property
    def matcher(self) -> Matcher:
        return Matcher(self.parameters, self.needs)

    @cached_property
    def waits(self) -> list[set[int]]:
        waits: list[set[int]] = [set() for _ in self.steps]
        for first, second in self.order:
            waits[second].add(first)
        return waits

    @cached_property
    def sequence(self) -> tuple[int, ...]:
        return tuple(TopologicalSorter(dict(enumerate(self.waits))).static_order())

    @property
    def is_total(self) -> bool:
        """Whether its steps have only one order."""
        return all(first in self.waits[second] for first, second in pairwise(self.sequence))

    def expressions(self) -> Iterator[Expr]:
        yield from self.needs
        yield from (each.sampler for each in self.parameters if each.sampler)
        for task in (self.task, *self.steps):
            yield from task.args


def chain(count: int) -> tuple[tuple[int, int], ...]:
    """The ordering that puts `count` steps in sequence."""
    return tuple((index, index + 1) for index in range(count - 1))


@dataclass(frozen=True)
class Goal:
    """Conditions that must hold at the end, and perhaps tasks to carry out: the steps of a method of `ROOT`."""

    texts: tuple[str, ...]
    conditions: tuple[Expr, ...]
    tasks: Method | None = None
    lisp: bool = False

    def unmet(self, state: State) -> str | None:
        return first_unmet(self.conditions, state, {}, self.lisp)

    def mistyped(self, types: Mapping[str, Sequence[tuple[str, Collection[Value]]]]) -> str | None:
        """Explain the first object that is not of the type that its fact was declared with, if one is."""
        for fact in (each for each in walk(*self.conditions) if isinstance(each, Fact)):
            for arg, (kind, members) in zip(fact.args, types.get(fact.name, ()), strict=False):
                if isinstance(arg, Const) and arg.constant not in members:
                    return f"In the goal's {format_expr(fact, {}, self.lisp)}, {arg.constant} is not of type {kind}."
        return None

    def holds(self, state: State) -> bool:
        return all(condition.value(state, {}) for condition in self.conditions)

    def reads(self, state: State) -> Changes:
        view = Recorder(state)
        for condition in self.conditions:
            condition.value(view, {})
        return view.seen

    def expressions(self) -> Iterable[Expr]:
        return (*self.conditions, *(self.tasks.expressions() if self.tasks else ()))


@dataclass(frozen=True)
class Part:
    """A node of a decomposition: an action with its position in the plan, or a task with its method."""

    call: Call
    position: int | None = None
    method: str | None = None
    children: tuple[str, ...] = ()


Decomposition = Mapping[str, Part]  # By label. It begins at `ROOT`.
