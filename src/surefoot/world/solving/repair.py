"""Plan repair: makes a faulty plan work, with as much of it kept as is sound."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from surefoot.world.actions import Action, BadAction, Goal
from surefoot.world.domain import Domain
from surefoot.world.solving import QUICK_SEARCH_NODES, checked, solve
from surefoot.world.solving.lowering import Unsuited
from surefoot.world.solving.outcomes import Allowance, Effort, Impossible, Outcome, Solved, SolveStopped, Stopped
from surefoot.world.solving.search import Meter, StateSpace, TooLarge, best_first
from surefoot.world.solving.tasks import TaskSpace, actions_of
from surefoot.world.state import State
from surefoot.world.validation import simulate

_BRIDGE_NODES = 1_000
_LONGEST_BRIDGE = 4


def repair(
    domain: Domain, state: State, goal: Goal, actions: Sequence[Action | str], effort: Effort | None = None
) -> Outcome:
    """Repair a plan.

    Each action is kept if it applies, or if a few more before it make it apply. The solver finds what is missing.
    """
    allowance = Allowance(effort or Effort())
    given = list(_known(domain, actions))
    try:
        found = (_repair_hierarchy if goal.tasks else _repair_sequence)(domain, state, goal, given, allowance)
        if isinstance(found, Stopped):
            allowance.check()  # To name the whole limit, and not a share of it.
        return checked(domain, state, goal, found) if isinstance(found, Solved) else found
    except SolveStopped as stop:
        return Stopped(str(stop), stop.cause)
    except Unsuited:  # Its actions must overlap, or meet times that a sequence does not have.
        return solve(domain, state, goal, allowance.share(1))


def _repair_sequence(domain: Domain, state: State, goal: Goal, given: list[Action], allowance: Allowance) -> Outcome:
    kept, states = _salvaged(domain, state, given, allowance)
    for length in reversed(range(len(states))):
        if goal.holds(states[length]):
            return Solved(tuple(kept[:length]), "search")
    return _completed(domain, goal, kept, states, allowance)


def _known(domain: Domain, actions: Iterable[Action | str]) -> Iterable[Action]:
    for each in actions:
        with suppress(BadAction):
            yield domain.action(each) if isinstance(each, str) else each


def _salvaged(
    domain: Domain, state: State, actions: Sequence[Action], allowance: Allowance
) -> tuple[list[Action], list[State]]:
    """The actions to keep, and the state before each and after the last."""
    kept: list[Action] = []
    states = [state]
    for action in actions:
        for each in [action] if action.applies(states[-1]) else _bridged(domain, states[-1], action, allowance):
            kept.append(each)
            states.append(each.apply(states[-1]))
    return kept, states


def _bridged(domain: Domain, state: State, action: Action, allowance: Allowance) -> list[Action]:
    """The action with what it lacks before it, or nothing if that is far, or if its work is done already."""
    needed = domain.goal_for(action)
    fixed = tuple(each for each in needed.conditions if not domain.can_change(each))
    if not replace(needed, conditions=fixed).holds(state) or action.apply(state) == state:
        return []
    with suppress(TooLarge):
        space = StateSpace(
            replace(domain, metric=None) if domain.metric else domain, state, needed, Meter(allowance, _BRIDGE_NODES)
        )
        bridge = best_first(space, greedy=False)
        if bridge is not None and len(bridge) <= _LONGEST_BRIDGE and simulate([*bridge, action], state, None):
            return [*bridge, action]
    return []


def _completed(domain: Domain, goal: Goal, kept: list[Action], states: list[State], allowance: Allowance) -> Outcome:
    """Solve onwards from the longest prefix that still leads to the goal, which is found by bisection."""

    def finish(length: int, share: float) -> Outcome:
        found = solve(domain, states[length], goal, allowance.share(share))
        if length and isinstance(found, Solved):
            return Solved((*kept[:length], *found.actions), found.engine)
        return found

    best = finish(len(kept), 1 / 3 if kept else 1)
    if not isinstance(best, Solved) and kept:
        best, low, high = finish(0, 1), 0, len(kept)
        while isinstance(best, Solved) and high - low > 1 and allowance.seconds_left > 0:
            middle = (low + high) // 2
            if isinstance(found := finish(middle, 1 / 3), Solved):
                best, low = found, middle
            else:
                high = middle
    return best


def finish_tasks(
    domain: Domain, start: State, done: Sequence[Action], now: State, goal: Goal, effort: Effort
) -> Outcome:
    """The rest of a way of doing the tasks that begins with the actions `done`, which led from `start` to `now`."""
    meter = Meter(Allowance(effort), 10 * QUICK_SEARCH_NODES)
    try:
        moves = best_first(TaskSpace(domain, start, goal, meter, done, then=now), greedy=True)
    except (TooLarge, SolveStopped):
        return Stopped("The search reached its limit.", "incomplete")
    return Impossible("") if moves is None else Solved(tuple(actions_of(moves)[len(done) :]), "search")


def _repair_hierarchy(domain: Domain, state: State, goal: Goal, given: list[Action], allowance: Allowance) -> Outcome:
    """The longest beginning that the methods can yield and then finish."""
    length, exactly = len(given), True
    while length or exactly:
        for greedy, nodes in ((False, QUICK_SEARCH_NODES), (True, 10 * QUICK_SEARCH_NODES)):
            space = TaskSpace(domain, state, goal, Meter(allowance, nodes), given[:length], exactly)
            with suppress(TooLarge):
                if (moves := best_first(space, greedy)) is not None:
                    return Solved(tuple(actions_of(moves)), "search")
                break
        length, exactly = length if exactly else min(space.furthest, length - 1), False
    return solve(domain, state, goal, allowance.share(1))
