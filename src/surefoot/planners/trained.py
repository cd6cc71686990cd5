"""The planning request for a model that `surefoot train` made. It knows its tools, so it gets little but the goal."""

import logging
from collections.abc import Sequence
from functools import cache

from surefoot.engine.session import Situation
from surefoot.models.base import Message, Model, Request
from surefoot.models.prompting import Room
from surefoot.planners.progress import progress_text
from surefoot.tools.signatures import fingerprint
from surefoot.values.preview import clip

REPLY_TOKENS = 400
_RETRY_TEMPERATURE = 0.7
_MOST_NOTE = 1500
_MOST_MISTAKE = 300


def request_for(goal: str, instructions: str, mistake: str = "", notes: Sequence[str] = ()) -> Request:
    """The request for a goal, in training and in planning. Models that users have trained depend on its words."""
    told = [*(clip(note, _MOST_NOTE) for note in notes), mistake and f"Avoid: {clip(mistake, _MOST_MISTAKE)}", goal]
    return Request(
        instructions or "Plan",  # Without a system message, a chat template adds a longer one of its own.
        [Message("user", "\n".join(filter(None, told)))],
        temperature=_RETRY_TEMPERATURE if mistake else None,
        max_tokens=REPLY_TOKENS,
    )


def trained_request(
    situation: Situation, model: Model, rejected: Sequence[tuple[str, str]], notes: Sequence[str]
) -> Request:
    """The request for a trained model at this point of a run."""
    setup, aim, known = situation.session.setup, situation.aim, model.trained_for or {}
    if strange := tuple(each.name for each in setup.vocabulary.tools if known.get(each.name) != fingerprint(each)):
        _warn(model.name, strange)
    mistake, progress = rejected[-1][1] if rejected else "", progress_text(situation, _MOST_NOTE)
    end = situation.plans[-1].end if situation.plans else None
    if end and end.ending == "failed" and not any(step.changes for step in situation.session.state.steps.values()):
        mistake, progress = mistake or end.reason, ""  # It can start afresh, as it learned to.
    request = request_for(aim.goal, setup.instructions, mistake, [aim.background, progress, *notes])
    Room(model).whole(request.system + request.messages[0].text, "the goal with the instructions")
    return request


@cache
def _warn(model: str, tools: tuple[str, ...]) -> None:
    message = "%s was not trained for %s, as they are now, and is unlikely to call them rightly. Train it again."
    logging.getLogger("surefoot").warning(message, model, clip(", ".join(tools), 200))
