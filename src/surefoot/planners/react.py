"""The ReAct strategy: no plan ahead, as the whole goal goes to one `delegate` step."""

from contextlib import suppress

from surefoot.engine.session import Situation
from surefoot.memory.recall import recall
from surefoot.models.base import ModelError
from surefoot.models.prompting import Room, paragraphs
from surefoot.planners.transcript import in_brief
from surefoot.protocols import NoPlan, Proposal
from surefoot.util.blocking import in_thread

_PROGRESS = 6000


class ReactPlanner:
    """The planner of the strategy `react`."""

    async def propose(self, situation: Situation) -> Proposal:
        aim, last = situation.aim, situation.plans[-1] if situation.plans else None
        helped = any(each.startswith("A person") for each in situation.advice) or situation.session.state.is_steered
        if last and last.end and last.accepted.author == "react" and last.end.cause == "step" and not helped:
            # The loop has seen every error for itself, so another would fare no better.
            return proposal_of(situation, f"give_up({last.end.reason.partition(': ')[2]!r})\n")
        lessons = (await recall(situation)).lessons_text(_PROGRESS // 3)
        context = paragraphs(lessons, (await in_brief(situation, _PROGRESS))(_PROGRESS), *situation.advice[-3:])
        context = await within_window(situation, context)
        values = [*map(repr, [aim.goal, context] if context else [aim.goal]), *given_values(situation)]
        arguments = ", ".join(values) + ", returns=Answer" * bool(aim.expected)
        return proposal_of(situation, f"# Work towards the goal, turn by turn\nanswer(delegate({arguments}))\n")


def given_values(situation: Situation) -> list[str]:
    """As arguments, what an executor cannot have from the transcript: attachments, and an untrusted last answer."""
    files = situation.session.state.start.attachments
    values = [f"{{{file!r}: {name}}}" for name, file in files.items()]
    return values + ['{"your last answer": previous}'] * bool(situation.aim.carried.get("previous"))


async def within_window(situation: Situation, context: str) -> str:
    """Shorten what a strategy adds to the goal, since a step takes its input whole or fails."""
    if context:
        with suppress(ModelError):  # The step will report it, or fall back.
            room = await in_thread(Room, situation.session.setup.models.chain("executor")[0].model)
            return room.clipped(context, 0.4)
    return context


def proposal_of(situation: Situation, text: str) -> Proposal:
    """Propose a plan that no model wrote. It can still be unsound, by being too long."""
    checked = situation.check(text)
    if checked.problems:
        raise NoPlan(checked.problems[0].message)
    return Proposal(checked)
