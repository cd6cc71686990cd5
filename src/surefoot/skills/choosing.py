"""How a run is to begin: with a skill, a cached plan, the solver or a strategy. The journal records why."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from surefoot import events as e
from surefoot.engine.session import Setup
from surefoot.engine.state import RunState
from surefoot.journal.store import NoSuchRun
from surefoot.memory.api import Memories
from surefoot.protocols import WorldModel
from surefoot.skills import cache
from surefoot.skills.calling import saved
from surefoot.skills.matching import LONGEST_GOAL
from surefoot.skills.normalize import is_code
from surefoot.skills.skill import Skill
from surefoot.util.english import counted
from surefoot.util.ranking import likeness, terms
from surefoot.values.preview import clip

_LADDER = ("plan", "stepwise", "tasks", "react", "tree", "graph")  # The order in which they are tried.
_RECENT = 1000  # Runs whose goals are compared, where there is no memory.
_SIMILAR = 20  # Runs that are read.
_LONGEST_RUN = 5000  # Events.
_ALIKE = 0.6
_AS_GOOD = 0.15  # A cheaper strategy may meet this much less of a share of its goals.


def recall(started: e.RunStarted, by: str, skill: Skill, inputs: Mapping[str, Any], **more: Any) -> None:
    """Make the run begin with this plan. The values are bound, and are never part of its text."""
    started.inputs = {**started.inputs, **inputs}
    kinds = {each.name: (each.type, each.only) for each in skill.parameters}
    about = {"name": skill.name, "guesses": [], "parameters": kinds} | more
    started.recalled = {"by": by, "plan": skill.plan, "untrusted": list(skill.untrusted), **about}


def opening(setup: Setup, started: e.RunStarted) -> list[e.Event]:
    """A run's first events. It may change `started`."""
    is_auto = started.strategy == "auto"
    if started.plan is not None:
        started.strategy = "plan" if is_auto else started.strategy
        return [started]
    past = _similar(setup, started) if is_auto else []
    strategy, reason = _strategy(past) if is_auto else (started.strategy, "")
    if not (started.after or started.conversation or started.history or started.attachments):  # It may refer to them.
        direct = is_auto and _by_skill(setup, started, past)
        reason = direct or _by_cache(setup, started) or (is_auto and _by_solver(setup, started, past)) or reason
    return [started, e.StrategyChanged(strategy=strategy, reason=reason)] if reason else [started]


@dataclass(frozen=True)
class _Outcome:
    """How an earlier run went with one strategy."""

    way: str  # A strategy, or what a run began with in place of one.
    is_met: bool
    model_calls: int
    tokens: int
    cost: float


def _similar(setup: Setup, started: e.RunStarted) -> list[_Outcome]:
    """The outcomes of the same user's similar runs, the most alike first, and of those the newest."""
    wanted, found = _gist(started.goal), []
    scored = [(likeness(wanted, _gist(goal)), run_id) for run_id, goal in _earlier_goals(setup, wanted)]
    for run_id in (run_id for score, run_id in sorted(scored, key=lambda pair: -pair[0]) if score >= _ALIKE):
        try:
            start = RunState(setup.store.load(run_id, limit=1)).start
            if (
                (start.scope, start.memory) == (started.scope, started.memory)
                and not start.dry_run
                and setup.store.summary(run_id).seq <= _LONGEST_RUN
            ):
                found += _outcomes(RunState(setup.store.load(run_id)))
        except NoSuchRun:
            continue
        if len(found) >= _SIMILAR:
            break
    return found


def _earlier_goals(setup: Setup, wanted: set[str]) -> list[tuple[str, str]]:
    """Earlier runs' ids and goals. Memory has an index of one user's, however old and however busy the others."""
    if memory := setup.part(Memories):
        return [(each.run, each.goal) for each in memory._episodes.holding(sorted(wanted))]
    return [(each.id, each.goal) for each in setup.store.runs(_RECENT, statuses=("done", "failed"))]


def _gist(goal: str) -> set[str]:
    return set(terms(" ".join(word for word in goal[:500].split() if not is_code(word))))


def _outcomes(state: RunState) -> list[_Outcome]:
    """A run's outcomes. A model that could not be reached, or a person's no, says nothing of a strategy."""
    start, plans, usage = state.start, state.plans[""], state.usage
    if not state.has_ended or any(each.decided and each.decided.decision == "deny" for each in state.requests.values()):
        return []
    is_met = state.status == "done" and not any(step.undo for step in state.steps.values())
    if start.recalled:
        way, is_met = f"{start.recalled['by']} {start.recalled['name']}", is_met and len(plans) == 1
    elif start.plan is not None:
        return []
    else:
        way = plans[0].accepted.author if plans else state.strategy
        is_met = is_met and way == state.strategy
    return [_Outcome(way, is_met, usage.model_calls, usage.input_tokens + usage.output_tokens, usage.cost)]


def _record(outcomes: Sequence[_Outcome]) -> str:
    return f"met {sum(each.is_met for each in outcomes)} of {counted(len(outcomes), 'similar goal')}"


def _has_let_down(way: str, past: Sequence[_Outcome]) -> bool:
    own = [each.is_met for each in past if each.way == way]
    return own.count(False) > max(own.count(True), 1)


def _by_skill(setup: Setup, started: e.RunStarted, past: Sequence[_Outcome]) -> str:
    for skill in saved(setup):
        if skill.returns != started.returns or _has_let_down(f"skill {skill.name}", past):
            continue
        if found := cache.fitting(skill, started, setup):
            recall(started, "skill", skill, found.inputs, guesses=found.guesses)
            return f"Chose the skill {skill.name}: {_compared(skill, found.inputs)}"
    return ""


def _by_cache(setup: Setup, started: e.RunStarted) -> str:
    if (entry := cache.find(setup, started)) is None:
        return ""
    name, skill, found = entry
    recall(started, "cache", skill, found.inputs, name=name, guesses=found.guesses)
    return f"Reusing the plan of run {skill.run}: {_compared(skill, found.inputs)}"


def _compared(skill: Skill, inputs: Mapping[str, Any]) -> str:
    new = [f"{each.name}={inputs[each.name]!r:.80}" for each in skill.parameters if inputs[each.name] != each.example]
    how = f"differs only in {', '.join(new)}" if new else "asks the same"
    return f"its goal, {clip(skill.goal, 200)!r}, {how}."


def _by_solver(setup: Setup, started: e.RunStarted, past: Sequence[_Outcome]) -> str:
    goal = started.goal.strip().removesuffix(".")
    world = setup.part(WorldModel)
    if world is None or started.returns or "(" not in goal or len(goal) > LONGEST_GOAL:
        return ""
    if _has_let_down("auto solver", past) or world.goal_fault([goal]):
        return ""
    recall(started, "auto", Skill("solver", goal, "answer(achieve(facts))\n"), {"facts": goal})
    return "Chose the solver: the goal is written as facts of the world model, so no model is needed."


def _strategy(past: Sequence[_Outcome]) -> tuple[str, str]:
    by_way = defaultdict(list)
    for each in past:
        if each.way.partition(":")[0] in _LADDER:
            by_way[each.way].append(each)
    shares = {way: fmean(each.is_met for each in own) for way, own in by_way.items()}
    if not shares:
        return "plan", "Chose the strategy plan, the cheapest: no similar goal has been planned before."

    def price(way: str) -> tuple[float, float]:
        """For each goal that it met."""
        own, met = by_way[way], max(sum(each.is_met for each in by_way[way]), 0.1)
        return sum(each.cost for each in own) / met, sum(each.tokens or each.model_calls for each in own) / met

    def told(way: str) -> str:
        calls = fmean(each.model_calls for each in by_way[way])
        return f"{way} {_record(by_way[way])}, at {calls:.3g} model call{'s' * (calls != 1)} a run"

    untried = [way for way in _LADDER if way not in {each.partition(":")[0] for each in shares}]
    if max(shares.values()) < 0.5 and untried:
        return untried[0], f"Chose the strategy {untried[0]}, which is yet to be tried: {'; '.join(map(told, shares))}."
    best = min((way for way in shares if shares[way] >= max(shares.values()) - _AS_GOOD), key=price)
    others = "".join(f"; {told(way)}" for way in shares if way != best)
    return best, f"Chose the strategy {best}: {told(best)}{others}."
