"""Which actions may be taken only to learn something: those that leave no mark, or that the goal needs in any case."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from surefoot.world.actions import Action, Goal
from surefoot.world.domain import Domain
from surefoot.world.matching import Universe
from surefoot.world.solving.analysis import analysis_of
from surefoot.world.solving.outcomes import Allowance
from surefoot.world.solving.relaxation import Relaxation
from surefoot.world.solving.search import Meter, StateSpace, TooLarge, best_first
from surefoot.world.state import UNKNOWN, Changes, State

_NODES = 2_000  # A way back that takes more to find counts as none.


def first_irreversible(
    domain: Domain, actions: Sequence[Action], state: State, goal: Goal, allowance: Allowance
) -> Action | None:
    """The first action of a plan that nothing would undo, that is not harmless, and that the goal may do without."""
    for action in actions:
        after = action.apply(state)
        is_harmless = action.name in domain.harmless or (action.tool and action.tool.effect == "read")
        if not (is_harmless or after == state):
            rules = analysis_of(domain).optimistic
            if not (_is_landmark(rules, action, state, goal) or _can_be_undone(rules, action, state, allowance)):
                return action
        state = after
    return None


def _can_be_undone(domain: Domain, action: Action, state: State, allowance: Allowance) -> bool:
    """Whether there is a way back. Moves alone are tried first, since very many actions apply in unknown places."""
    before = {key: state.get(key) for key in action.writes(state)}
    own = analysis_of(domain).positions | {key[0] for key in before}
    near = {name: each for name, each in domain.schemas.items() if all(e.target.name in own for e in each.effects)}
    for rules in (replace(domain, schemas=near), domain):
        space = _WayBack(rules, action.apply(state), before, Meter(allowance, _NODES))
        with suppress(TooLarge):
            if best_first(space, greedy=True) is not None:
                return True
    return False


class _WayBack(StateSpace):
    """A search for actions that give some facts the values that they had `before`, and leave all others as they are."""

    def __init__(self, domain: Domain, state: State, before: Changes, meter: Meter) -> None:
        super().__init__(domain, state, Goal((), ()), meter)
        self._before = before

    def is_end(self, node: State) -> bool:
        wanted = {key: self.start.get(key) for key in node.delta} | self._before
        return all(
            (now := node.get(key)) == value or (now is UNKNOWN and key[0] in self._domain.sensed)  # It is read anew.
            for key, value in wanted.items()
        )


def _is_landmark(domain: Domain, action: Action, state: State, goal: Goal) -> bool:
    """Whether no plan reaches the goal without this very action, and one may after it."""
    conditions = tuple(map(analysis_of(domain).granted, goal.conditions))
    universe = Universe(lambda: domain.objects(state, goal))
    return (
        not Relaxation(domain.without([action]), state, conditions, universe).is_reachable
        and Relaxation(domain, action.apply(state), conditions, universe).is_reachable
    )
