"""Examples as chat messages, in the words that the planner will really be given."""

from typing import Any

from surefoot.models.base import Request
from surefoot.planners.requests import trained_request_for
from surefoot.testing import ScriptedModel
from surefoot.training.examples import Example
from surefoot.training.sandbox import Sandbox


def for_local(example: Example, sandbox: Sandbox) -> list[dict[str, str]]:
    mistake = "\n".join(sandbox.problems(example.rejected)) if example.rejected else ""
    return _messages(trained_request_for(example.goal, sandbox.scrub(sandbox.instructions), mistake), example.plan)


def for_hosted(example: Example, sandbox: Sandbox) -> list[dict[str, Any]] | None:
    """An example with a hosted model's full prompt, taken from a run that goes no further. None if it made none."""
    model = ScriptedModel([_fenced(example.rejected)] if example.rejected else [])
    sandbox.attempt(example.goal, model)
    if len(model._requests) <= (turn := bool(example.rejected)):
        return None
    messages: list[dict[str, Any]] = [*_messages(model._requests[turn], _fenced(example.plan))]
    for message in messages[:-1]:
        if message["role"] == "assistant":
            message["weight"] = 0  # The refused try is shown, and not learned.
    return messages


def _fenced(plan: str) -> str:
    return f"```python\n{plan}\n```"


def _messages(request: Request, reply: str) -> list[dict[str, str]]:
    turns = [("system", request.system), *((each.role, each.text) for each in request.messages), ("assistant", reply)]
    return [{"role": role, "content": text} for role, text in turns]
