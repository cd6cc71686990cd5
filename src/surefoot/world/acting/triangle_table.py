"""The triangle table of a plan (Fikes, Hart and Nilsson): who supplies each fact that an action or the goal relies on.

Kernel `i` is the facts that actions `i` onwards need and do not supply themselves. If it holds, the plan can go on
from there, however the world came to be so. Amounts such as fuel need only be enough, so they are in no kernel, and
whatever a kernel suggests is simulated before it is believed.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from surefoot.world.actions import Action, Goal
from surefoot.world.logic import Quantified, walk
from surefoot.world.state import UNKNOWN, Changes, Key, State, Value

_MOST_PRUNED = 150  # Pruning takes time with the square of a plan's length.


class _Cell(NamedTuple):
    supplier: int  # -1 for the state at the start.
    user: int  # One past the last action for the goal.
    key: Key
    value: Value | None


class TriangleTable:
    def __init__(self, actions: Sequence[Action], start: State, goal: Goal | None) -> None:
        self._actions = actions
        self._goal = goal
        self._amounts = amounts_of(actions)
        self._cells: list[_Cell] = []
        self.altered: list[Changes] = []  # For each action, what it alters.
        self._before: list[Changes] = []
        self._used: set[Key] = set()
        schemas = {action.schema for action in actions}
        parts = walk(*(goal.conditions if goal else ()), *(part for each in schemas for part in each.expressions()))
        loops = [each.over for each in parts if isinstance(each, Quantified)]
        loops += (over for schema in schemas for effect in schema.all_effects for over in effect.each)
        self._kinds = {each.kind for each in loops}
        suppliers: dict[Key, int] = {}
        state = start
        for index, action in enumerate(actions):
            self._add(index, action.reads(state), suppliers)
            writes = action.writes(state)
            self.altered.append(altered_by(writes, state, self._amounts))
            self._before.append({key: state.get(key) for key in self.altered[-1]})
            suppliers |= dict.fromkeys(writes, index)
            state = state.updated(writes)
        self.end = state
        self._used.update(suppliers)
        self._add(len(actions), goal.reads(state) if goal else {}, suppliers)

    def _add(self, user: int, reads: Changes, suppliers: dict[Key, int]) -> None:
        self._used.update(reads)
        facts = ((key, value) for key, value in reads.items() if not _is_amount(key, value, self._amounts))
        self._cells += [_Cell(suppliers.get(key, -1), user, key, value) for key, value in facts]

    def bears_on(self, keys: Iterable[Key]) -> bool:
        """Whether a change to one of these facts could matter to the plan."""
        names = {key[0] for key in self._used}
        return any(key in self._used or key[0] in self._kinds or (len(key) == 1 and key[0] in names) for key in keys)

    def kernel(self, index: int) -> Changes:
        return {cell.key: cell.value for cell in self._cells if cell.supplier < index <= cell.user}

    def kernels_holding(self, state: State) -> Iterator[int]:
        """The kernels that hold, highest first. A false cell rules out those between its supplier and its user."""
        edges = [0] * (len(self._actions) + 2)
        for cell in self._cells:
            if state.get(cell.key) != cell.value:
                edges[cell.supplier + 1] += 1
                edges[cell.user + 1] -= 1
        faults = list(accumulate(edges))
        return (index for index in reversed(range(len(self._actions) + 1)) if not faults[index])

    def is_done(self, index: int, state: State) -> bool:
        """Whether what this action was to alter is already as it, or the whole plan, would leave it."""
        altered = self.altered[index]
        now = {key: state.get(key) for key in altered}
        return now != self._before[index] and now in (altered, {key: self.end.get(key) for key in altered})

    def remainder(self, rest: Sequence[int], state: State, redo: bool = False) -> list[int] | None:
        """Those of `rest` that are still needed, or None if they no longer do. With `redo`, earlier ones may return."""
        goal = self._goal
        if goal is None or goal.tasks:  # The actions are wanted for their own sake.
            return self._sound(self._walk(rest, state, drops_blocked=False), state)
        allowed = set(range(len(self._actions)) if redo else rest)
        options = [self._walk(rest, state, drops_blocked=True), list(rest)]
        if (highest := next(self.kernels_holding(state), None)) is not None:
            options.append([index for index in range(highest, len(self._actions)) if index in allowed])
        kept = next((each for each in sorted(options, key=len) if self._sound(each, state) is not None), None)
        return kept and [kept[place] for place in needed([self._actions[index] for index in kept], state, goal)]

    def _walk(self, rest: Sequence[int], state: State, drops_blocked: bool) -> list[int]:
        kept = []
        for index in rest:
            action = self._actions[index]
            if not (self.is_done(index, state) or (drops_blocked and not action.applies(state))):
                kept.append(index)
                state = action.apply(state)
        return kept

    def _sound(self, indices: list[int], state: State) -> list[int] | None:
        return indices if fault_in([self._actions[index] for index in indices], state, self._goal) is None else None


def fault_in(actions: Sequence[Action], state: State, goal: Goal | None) -> tuple[Action | None, str] | None:
    """The first action that could not start, or None for the goal, with what is unmet."""
    for action in actions:
        if unmet := action.unmet(state):
            return action, unmet
        state = action.apply(state)
    return (None, unmet) if goal and (unmet := goal.unmet(state)) else None


def needed(actions: Sequence[Action], state: State, goal: Goal) -> list[int]:
    """Prune a sound plan of each action that it can do without, and its dependants. Gives the places that are left."""
    kept, place = list(range(len(actions))), 0
    while place < len(kept) <= _MOST_PRUNED:
        trial, others = state, []
        for index in kept[place + 1 :]:
            if actions[index].applies(trial):
                others.append(index)
                trial = actions[index].apply(trial)
        if not goal.holds(trial):
            state, place = actions[kept[place]].apply(state), place + 1
        else:
            kept[place:] = others
    return kept


def amounts_of(actions: Sequence[Action]) -> set[str]:
    """The names of the numbers that these compute with."""
    effects = (effect for schema in {action.schema for action in actions} for effect in schema.all_effects)
    return {each.target.name for each in effects if each.is_arithmetic}


def altered_by(writes: Changes, state: State, amounts: set[str]) -> Changes:
    sure = ((key, value) for key, value in writes.items() if value is not UNKNOWN)
    return {key: value for key, value in sure if not _is_amount(key, value, amounts) and state.get(key) != value}


def _is_amount(key: Key, value: Value | None, amounts: set[str]) -> bool:
    """A tuple is a place, however it was worked out."""
    return key[0] in amounts and type(value) is not tuple
