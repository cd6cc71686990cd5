"""Simulating a plan before it changes anything. It is evaluated once more, with the world model for its actions."""

from dataclasses import dataclass, field

from surefoot.engine.jobs import Job
from surefoot.engine.reuse import Reuse
from surefoot.engine.session import Session
from surefoot.engine.situation import Aim
from surefoot.engine.timeline import Timeline, recorded
from surefoot.errors import SurefootError
from surefoot.evaluator.calls import Call, Ended, Outcome
from surefoot.evaluator.evaluation import Evaluation
from surefoot.values.codec import encode
from surefoot.values.preview import call_text
from surefoot.values.unknown import MARK, NeedsResult, Unknown
from surefoot.world import World
from surefoot.world.acting.goals import goal_from
from surefoot.world.actions import Action
from surefoot.world.state import State


@dataclass
class Rehearsal:
    """What came of it. It goes on past an unmet precondition, so that the whole plan can be repaired."""

    state: State
    steps: list[str] = field(default_factory=list)
    actions: list[Action] = field(default_factory=list)
    fault: str | None = None  # The first.
    repairable: bool = True
    answers: bool = False  # It could be followed all the way to an answer.


def rehearse(session: Session, world: World, aim: Aim, start: State, reuses: dict[int, Reuse]) -> Rehearsal:
    """Of the scope's latest plan. Steps with an outcome keep it, and it stops where an unknown result would matter."""
    setup, run, rehearsal = session.setup, session.state, Rehearsal(start)
    acts = {tool.name for tool in world.tools}

    def fail(call: Call, why: str) -> None:
        rehearsal.fault = rehearsal.fault or f"line {call.site.line}: {why}"

    def is_simulated(call: Call) -> bool:
        site, state = call.site, rehearsal.state
        if MARK in encode(call.arguments):
            return False
        try:
            if site.tool is None:
                goal_from(world, call.arguments["facts"], state)
                return False
            action = world.domain.action_for(site.name, call.arguments)
        except SurefootError as error:
            fail(call, str(error))
            rehearsal.repairable = False
            return False
        assert action
        if unmet := action.unmet(state):
            fail(call, f"{call_text(site.name, call.arguments)} needs {unmet}.")
        rehearsal.steps.append(call.id)
        rehearsal.actions.append(action)
        rehearsal.state = action.apply(state)
        return True

    def outcome(call: Call) -> Outcome:
        site = call.site
        if known := recorded(run, aim.scope, call):
            return known
        if site.tool and site.name in acts and not site.again and (reuse := reuses.get(site.plan)):
            source, between = reuse.source(Job(call.id, site.name, site.tool, call.arguments, plan=site.plan))
            if source and not between:
                return Outcome(source.result)
        is_foreseeable = site.name in acts if site.tool else site.name == "achieve"
        if (not is_simulated(call)) if is_foreseeable else (site.tool is None and site.access.changes):
            return Outcome(error=NeedsResult("What this step does cannot be told beforehand."))
        return Outcome(Unknown(call.id))

    # The names of a timeline of its own, since evaluating a plan may change the objects that they hold.
    timeline = Timeline(run, aim.scope, setup.vocabulary, setup.limits, aim.inputs)
    timeline.catch_up()
    assert timeline.program
    evaluation = Evaluation(timeline.program, timeline.names, setup.limits, outcome)
    evaluation.advance()
    rehearsal.answers = isinstance(evaluation.end, Ended) and evaluation.end.ending == "answer"
    evaluation.close()
    return rehearsal
