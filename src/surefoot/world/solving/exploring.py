"""Planning in a partly known world: a plan for the goal if what is known allows one, or else a plan to learn more.

| in turn                              | a plan to                                                   |
|--------------------------------------|-------------------------------------------------------------|
| The known facts lead to the goal     | Reach it                                                    |
| They would if the unknown went well  | Sense the first such fact: the free-space assumption        |
| Neither                              | Sense the nearest unknown thing: frontier-based exploration |

Each of those searches is cut short, since there is another to turn to. Only when all fail is one taken to its limits.
A plan that only senses takes no action that `reversibility` refuses, and first senses a way back that is in doubt.
"""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import reduce

from surefoot.world.actions import Action, Goal
from surefoot.world.domain import Domain
from surefoot.world.logic import Expr, Op, Quantified, parts_of
from surefoot.world.matching import Samples, Universe
from surefoot.world.solving import QUICK_SEARCH_NODES, checked, solve
from surefoot.world.solving.analysis import analysis_of
from surefoot.world.solving.novelty import WidthSearch
from surefoot.world.solving.outcomes import Allowance, Effort, Outcome, Solved, SolveStopped, Stopped
from surefoot.world.solving.relaxation import Relaxation
from surefoot.world.solving.reversibility import Risk, worst_risk
from surefoot.world.solving.search import Meter, StateSpace, TooLarge, best_first
from surefoot.world.state import ANY, SENSED, UNKNOWN, Key, State, format_fact

_NODES = 20_000
_HOPEFUL_NODES = 3_000  # With the unknown taken as open, there may be no end to the states.
_SPARE = 300  # States that are not novel, so that a small problem is searched whole.
_NOTHING = Goal((), ())


def explore(
    domain: Domain,
    state: State,
    goal: Goal,
    effort: Effort,
    avoid: Collection[Action],
    blind: Collection[Key],
    origin: State,
) -> Outcome:
    """Find the next plan. It `explores` unless it reaches the goal.

    Sensing the `blind` keys has proved useless. `origin` is the state in which the run began.
    """
    explorer = _Explorer(domain.without(avoid) if avoid else domain, state.rebased(), goal, Allowance(effort), blind)
    try:
        for actions in explorer.attempts():
            if actions is not None:
                plan = checked(domain, state, _NOTHING, Solved(tuple(actions), "search"))
                return replace(plan, explores=not explorer.is_finished_by(actions))
        left = _refusal(explorer.refused) or "Nothing is left to sense."
        if unread := sorted(format_fact(key) for key in blind if state.get(key) is UNKNOWN):
            left = f"Sensing gave no reading of {', '.join(unread[:6])}. {left}"
        if not explorer.may_finish and (explorer.refused or avoid or blind) and (way := explorer.any_way(domain)):
            why = left if explorer.refused else f"{way[-1]} could not show them."
            return Stopped(f"There may be more objects than have been seen. {why}", "incomplete")
        if not explorer.may_finish and (way := explorer.lost_way(domain, origin)):
            return Stopped(
                f"There may be more objects than have been seen. {way[-1]} is now out of reach.", "incomplete"
            )
        if explorer.refused and not is_within_reach(domain, state, goal):
            return Stopped(f"{left} The goal needs {goal.unmet(state)}.", "incomplete")
    except SolveStopped as stop:
        return Stopped(f"{stop} {_refusal(explorer.refused)}".strip(), stop.cause)
    found = solve(domain, state, goal, explorer.allowance.share(1), avoid)
    return found if isinstance(found, Solved) else replace(found, reason=f"{left} {found.reason}")


def _refusal(refused: Sequence[Action]) -> str:
    if not refused:
        return ""
    names = list(dict.fromkeys(action.name for action in refused))
    return (
        f"To sense more would take {refused[0]}, which no known actions undo. "
        f"If exploring may take that, give the world harmless={names}."
    )


def is_within_reach(domain: Domain, state: State, goal: Goal) -> bool:
    """Whether the known facts may lead to the goal. It is quick, and errs only towards yes."""
    return Relaxation(domain, state, goal.conditions, Universe(lambda: domain.objects(state, goal))).is_reachable


def needs_every_object(domain: Domain, conditions: Sequence[Expr], holds: bool = True) -> bool:
    """Whether a goal says something of all objects of a kind, of which more may yet be found."""
    for each in conditions:
        if isinstance(each, Quantified) and (each.name == "all") is holds and each.over.kind in domain.hidden:
            return True
        if needs_every_object(domain, parts_of(each), holds is not (isinstance(each, Op) and each.name == "not")):
            return True
    return False


class _Explorer:
    def __init__(self, domain: Domain, state: State, goal: Goal, allowance: Allowance, blind: Collection[Key]) -> None:
        self.allowance = allowance
        self.may_finish = not needs_every_object(domain, goal.conditions)
        self.refused: list[Action] = []  # As they cannot be undone.
        self._allowed = domain  # Without those.
        self._domain, self._state, self._goal, self._blind = domain, state, goal, blind
        self._universe = Universe(lambda: domain.objects(state, goal), Meter(allowance, None).spend, Samples(32))

    def attempts(self) -> Iterator[Sequence[Action] | None]:
        """Plans, or None for each search that found none. If they run out, the goal is the solver's alone."""
        domain, goal, is_new = self._domain, self._goal, self._is_worth_sensing
        if not self.may_finish or goal.tasks or self.allowance.effort.optimal:
            if self.may_finish and isinstance(solve(domain, self._state, goal, self.allowance.share(1 / 4)), Solved):
                return
            yield self._sense(is_new, spare=math.inf)
            return
        known = self._relaxed(domain, goal.conditions)
        if known.is_reachable:
            if domain.has_costs:  # A width search may take a dear short cut.
                yield self._cheapest()
            yield self._search(domain, known)
        if doubts := self._first_doubts():
            yield self._sense(lambda key: is_new(key) and any(_covers(key, each) for each in doubts))
        if not domain.sensed <= (names := analysis_of(domain).relevant_to(goal.conditions)):
            yield self._sense(lambda key: is_new(key) and (key[0] in names or key[0].startswith(SENSED)))
        yield self._sense(is_new)
        yield self._sense(is_new, known, _NODES if self.refused else None, math.inf)

    def is_finished_by(self, actions: Sequence[Action]) -> bool:
        return self.may_finish and not self._goal.tasks and self._goal.holds(self._after(actions))

    def any_way(self, domain: Domain) -> list[Action] | None:
        """A plan that senses something, even by actions that are refused, have failed or have shown nothing."""
        return self._search(domain, None, lambda _: True, spare=math.inf)

    def lost_way(self, domain: Domain, origin: State) -> list[Action] | None:
        """A plan that would still sense something if its actions had not taken it from where it began."""
        moved = domain.changing - domain.hidden
        if not (back := {key: value for key, value in self._state.differences(origin).items() if key[0] in moved}):
            return None
        return _Explorer(domain, self._state.updated(back).rebased(), self._goal, self.allowance, ()).any_way(domain)

    def _sense(
        self,
        wanted: Callable[[Key], bool],
        goal: Relaxation | None = None,
        nodes: int | None = _NODES,
        spare: float = _SPARE,
    ) -> list[Action] | None:
        """A plan that senses something and does no lasting harm, or that reaches the goal."""
        while (actions := self._search(self._allowed, goal, wanted, nodes, spare)) and not self.is_finished_by(actions):
            if not (risk := self._risk(actions)):
                break
            if risk.doubts:
                return self._look_first(risk, actions) or actions
            self.refused.append(risk.action)
            self._allowed = self._allowed.without([risk.action])
        return actions

    def _look_first(self, risk: Risk, plan: Sequence[Action]) -> list[Action] | None:
        """A plan with no risk that senses whether there is a way back from an action of this one."""

        def wanted(key: Key) -> bool:
            return self._is_worth_sensing(key) and any(_covers(key, each) for each in risk.doubts)

        actions = self._search(self._allowed.without([risk.action]), None, wanted, _HOPEFUL_NODES)
        if not actions or self._risk(actions):
            return None
        # If the observer sees more than actions say that they sense, a look must not take away the reason to go.
        is_instead = self._revealed(plan) <= self._revealed(actions)
        return None if is_instead and self._domain.hidden - self._domain.sensed else actions

    def _revealed(self, actions: Sequence[Action]) -> set[Key]:
        return set(actions[-1].reveals(self._after(actions)))

    def _after(self, actions: Sequence[Action]) -> State:
        return reduce(lambda state, action: action.apply(state), actions, self._state)

    def _risk(self, actions: Sequence[Action]) -> Risk | None:
        return worst_risk(self._domain, actions, self._state, self._goal, self.allowance)

    def _cheapest(self) -> list[Action] | None:
        with suppress(TooLarge):
            meter = Meter(self.allowance, QUICK_SEARCH_NODES, self._universe.samples)
            return best_first(StateSpace(self._domain, self._state, self._goal, meter), greedy=False)
        return None

    def _is_worth_sensing(self, key: Key) -> bool:
        return key not in self._blind

    def _relaxed(self, domain: Domain, conditions: tuple[Expr, ...]) -> Relaxation:
        return Relaxation(domain, self._state, conditions, self._universe)

    def _search(
        self,
        domain: Domain,
        goal: Relaxation | None,
        wanted: Callable[[Key], bool] | None = None,
        nodes: int | None = _NODES,
        spare: float = _SPARE,
    ) -> list[Action] | None:
        with suppress(TooLarge):
            meter = Meter(self.allowance, nodes)
            return WidthSearch(domain, self._state, self._universe, meter, goal, wanted).plan(spare)
        return None

    def _first_doubts(self) -> list[Key]:
        """The first unknown facts that a plan would rely on if every unknown condition held, or else the goal's."""
        domain = self._domain
        while True:
            analysis = analysis_of(domain)
            hoped = self._relaxed(analysis.hopeful, tuple(map(analysis.hoped, self._goal.conditions)))
            actions = self._search(analysis.hopeful, hoped, nodes=_HOPEFUL_NODES) if hoped.is_reachable else None
            state, blocked = self._state, None
            for action in (Action(domain.schemas[each.name], each.args) for each in actions or ()):
                if blocked := None if action.applies(state) else action:
                    break
                state = action.apply(state)
            unknown = (key for key, value in (blocked or self._goal).reads(state).items() if value is UNKNOWN)
            doubts = [key for key in unknown if key[0] in domain.sensed and key not in self._blind]
            if doubts or not blocked:
                return doubts
            domain = domain.without([blocked])


def _covers(sensed: Key, key: Key) -> bool:
    """Whether sensing a fact or a pattern tells this fact."""
    if sensed[0] != SENSED + key[0]:
        return sensed == key
    return all(given in (ANY, arg) for given, arg in zip(sensed[1:], key[1:], strict=False))
