"""What the tasks of a hierarchy may ever make true, so that a search can drop those that cannot reach the goal."""

import operator
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any

from surefoot.world.actions import Call, Goal, Method, Task
from surefoot.world.domain import Domain
from surefoot.world.logic import FALSE, Const, Expr, Fact, Var
from surefoot.world.solving.unification import Open
from surefoot.world.state import State


class Achievers:
    """Which of the goal's facts each task may add. A set of those facts is an integer, with a bit for each."""

    def __init__(self, domain: Domain, goal: Goal, methods: Sequence[Method]) -> None:
        facts = (each for each in goal.conditions if isinstance(each, Fact))
        self._wanted = [each.key(State(), {}) for each in facts if all(isinstance(arg, Const) for arg in each.args)]
        # For each task, the calls that may add a wanted fact, with None for any argument.
        self._adding: defaultdict[str, dict[Call, int]] = defaultdict(dict)
        self._by_call: dict[tuple[Call, bool], int] = {}
        callers: defaultdict[Any, list[tuple[Sequence[Expr], Task]]] = defaultdict(list)
        for method in methods:
            for step in method.steps:
                callers[step.name].append((step.args, method.task))
        for schema in domain.schemas.values():
            head = Task(schema.name, tuple(Var(each.name) for each in schema.parameters))
            for effect in schema.all_effects:
                if effect.value != FALSE:  # A quantified variable may hide a parameter of the same name.
                    hidden = {Var(each.name) for each in effect.each}
                    read = tuple(Fact("") if arg in hidden else arg for arg in effect.target.args)
                    callers["fact", effect.target.name].append((read, head))
        for bit, (name, *values) in enumerate(self._wanted):
            waiting: list[tuple[Any, Call]] = [(("fact", name), tuple(values))]
            seen = set()
            while waiting:
                callee, pattern = waiting.pop()
                for args, head in callers[callee]:
                    if (outer := _passed_up(args, pattern, head)) is not None and (head.name, outer) not in seen:
                        seen.add((head.name, outer))
                        waiting.append((head.name, outer))
                        self._adding[head.name][outer] = self._adding[head.name].get(outer, 0) | 1 << bit

    def lacking(self, state: State) -> int:
        return sum(1 << bit for bit, key in enumerate(self._wanted) if not state.get(key))

    def may_add(self, calls: Iterable[Call], by_name: bool = False) -> int:
        """With `by_name`, only what a task may add because of its arguments counts."""
        found = 0
        for call in calls:
            if (call, by_name) not in self._by_call:
                patterns = (each for each in self._adding[call[0]].items() if not by_name or {*each[0]} - {None})
                fitting = (bits for pattern, bits in patterns if all(map(_admits, call[1:], pattern)))
                self._by_call[call, by_name] = reduce(operator.or_, fitting, 0)
            found |= self._by_call[call, by_name]
        return found


def _passed_up(args: Sequence[Expr], pattern: Call, head: Task) -> Call | None:
    """What `head` must be called with for these arguments to fit the pattern, or None if they never do."""
    values: dict[Expr, Any] = {}
    for arg, wanted in zip(args, pattern, strict=False):
        if wanted is None or not isinstance(arg, Const | Var):
            continue
        if (arg.constant if isinstance(arg, Const) else values.setdefault(arg, wanted)) != wanted:
            return None
    return tuple(map(values.get, head.args))


def _admits(term: Any, wanted: Any) -> bool:
    return wanted is None or (wanted in term.values if type(term) is Open else term == wanted)
