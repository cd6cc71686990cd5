"""Goals, and the tasks and methods of a hierarchy."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Any

from surefoot.errors import SurefootError
from surefoot.world.explaining import first_unmet
from surefoot.world.logic import Expr, Parameter, Recorder
from surefoot.world.matching import Matcher
from surefoot.world.state import Changes, State

ROOT = "__top"  # As the competition's tools call the task that stands for a problem's own network.
Call = tuple[Any, ...]  # A task's name, then its arguments.


@dataclass(frozen=True)
class Task:
    """A call of an action, or of a task that methods break down."""

    name: str
    args: tuple[Expr, ...]


@dataclass(frozen=True, eq=False)
class Method:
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

    def expressions(self) -> Iterator[Expr]:
        yield from self.needs
        for task in (self.task, *self.steps):
            yield from task.args


def chain(count: int) -> tuple[tuple[int, int], ...]:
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
