"""Who does a delegated task: the specialist that the plan names, or the one that a router picks."""

import re
from dataclasses import dataclass
from functools import partial
from typing import Any

from surefoot.engine.jobs import Job
from surefoot.engine.model_call import ask_model
from surefoot.engine.session import Session, Setup
from surefoot.executors.registry import unknown_specialist
from surefoot.executors.typed import ATTEMPTS
from surefoot.models.base import Message, Model, Request
from surefoot.models.prompting import Room, paragraphs, prompt, roster, without_reasoning
from surefoot.tools.catalog import Catalog
from surefoot.values.preview import clip

_GENERALIST = "generalist"


@dataclass(frozen=True)
class Worker:
    """Who does a delegated task: a specialist, or the agent itself."""

    name: str | None  # None for the agent itself.
    tools: Catalog
    instructions: str
    model: Any = None


def worker_named(setup: Setup, name: str | None, job: Job) -> Worker:
    """The specialist of this name, as a worker."""
    specialist = setup.specialists[name] if name else None
    tools = setup.vocabulary.specialists[name] if name else setup.vocabulary.tools
    if (wanted := job.arguments.get("tools")) is not None:
        if not isinstance(wanted, list | tuple) or not all(isinstance(each, str) for each in wanted):
            raise TypeError("tools= takes a list of tools' names")
        allowed = {tool.name for tool in setup.catalog.only(wanted)}
        tools = tools.only(tool.name for tool in tools if tool.name in allowed)
    if specialist is None:
        return Worker(None, tools, setup.instructions)
    return Worker(name, tools, paragraphs(setup.instructions, specialist.instructions), specialist.model)


async def first_worker(session: Session, job: Job) -> Worker:
    """The worker that a task goes to first."""
    setup = session.setup
    if (to := job.arguments.get("to")) is not None:
        if not isinstance(to, str) or to not in setup.specialists:
            raise ValueError(unknown_specialist(to, setup.vocabulary))
        return worker_named(setup, to, job)
    own = worker_named(setup, None, job)
    workers = {name: worker_named(setup, name, job) for name in setup.specialists}
    if job.arguments.get("tools") is not None:  # Only one who has more of them is worth a choice.
        workers = {name: worker for name, worker in workers.items() if len(worker.tools) > len(own.tools)}
    choices = {name: setup.specialists[name].description for name in workers}
    if (own.tools or not workers) and _GENERALIST not in workers:
        workers[_GENERALIST] = own
        choices[_GENERALIST] = clip(f"Anything else, with {', '.join(own.tools.spellings)}", 500)
    return workers[next(iter(workers)) if len(workers) == 1 else await _route(session, job, choices)]


async def _route(session: Session, job: Job, choices: dict[str, str]) -> str:
    async def compose(note: str, model: Model) -> Request:
        room = Room(model)
        system = prompt("executors", "router", choices=room.fit(partial(roster, choices), 0.6))
        task = paragraphs(room.clipped(job.arguments["task"], 0.5), room.clipped(note, 0.5))
        return Request(system, [Message("user", task)], json_schema={"enum": list(choices)})

    for attempt in range(ATTEMPTS):
        note = f"Reply with exactly one of: {', '.join(choices)}." if attempt else ""
        reply = await ask_model(session, f"{job.id}>route{attempt}", "executor", partial(compose, note))
        text = without_reasoning(reply.text).casefold()
        exact = [name for name in choices if name.casefold() == text.strip(" \n\"'`.*")]
        named = exact or [name for name in choices if re.search(rf"(?<!\w){re.escape(name.casefold())}(?!\w)", text)]
        if len(named) == 1:
            return named[0]
    raise ValueError(f"The router chose no specialist in {ATTEMPTS} tries. Name one with to=: {', '.join(choices)}.")
