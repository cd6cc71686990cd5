"""`delegate`: a loop of model calls and native tool calls that sees one task alone. Its calls are steps of the run."""

import re
from dataclasses import replace
from typing import Any

from surefoot.engine.asking import ask_model
from surefoot.engine.jobs import Job
from surefoot.engine.session import Session
from surefoot.executors.calls import Repeats, perform_together
from surefoot.executors.consulting import Consultation
from surefoot.executors.conversation import FIND_TOOLS, HAND_OFF, Conversation
from surefoot.executors.offers import real_arguments
from surefoot.executors.routing import Worker, first_worker, worker_named
from surefoot.executors.transcript import Turn
from surefoot.executors.typed import ATTEMPTS, expected_of, read_value
from surefoot.models.base import Completion, ToolCall
from surefoot.models.prompting import without_reasoning
from surefoot.text import suggest
from surefoot.tools.tool import Tool
from surefoot.values.codec import plain
from surefoot.values.preview import clip

_IDLE_TURNS = 3
_MOST_CALLS = 64  # In one turn.
_REFUSAL = re.compile(r"\W*CANNOT\b\W*(.*)", re.DOTALL)
_NOTHING_NEW = "That brought nothing new. Do something else, or reply with the result."


class CannotDo(Exception):
    """The executor did not finish its task."""


async def delegate(session: Session, job: Job) -> Any:
    worker = await first_worker(session, job)
    is_remote = worker.name is not None and session.setup.specialists[worker.name].url is not None
    return await (Consultation if is_remote else _Loop)(session, job, worker).result()


class _Loop:
    """After a restart it starts afresh, and finds each reply and each call's outcome in the journal."""

    def __init__(self, session: Session, job: Job, worker: Worker) -> None:
        self._session = session
        self._job = job
        self._repeats = Repeats()
        self._untrusted = job.untrusted
        peers = [name for name, each in session.setup.specialists.items() if name != worker.name and not each.url]
        task, values = job.arguments["task"], job.arguments.get("values", [])
        self._talk = Conversation(session, worker, task, values, expected_of(job), peers)

    async def result(self) -> Any:
        session, turn, misfits, idle = self._session, 0, 0, 0
        while turn < session.setup.limits.delegate_turns:
            talk, turn = self._talk, turn + 1
            reply = await ask_model(
                session, f"{self._job.id}>turn{turn}", "executor", talk.request, model=talk.worker.model
            )
            if reply.calls and not reply.cut_off:
                idle = 0 if await self._act(replace(reply, calls=reply.calls[:_MOST_CALLS]), turn) else idle + 1
                if idle == _IDLE_TURNS:
                    raise CannotDo(f"The executor repeats itself: {idle} turns in a row brought nothing new.")
            elif refusal := _REFUSAL.match(without_reasoning(reply.text)):
                raise CannotDo(clip(refusal[1].strip(), 1000) or "The executor gave no reason.")
            else:
                try:
                    return read_value(reply, talk.expected)
                except ValueError as error:
                    if (misfits := misfits + 1) == ATTEMPTS:
                        raise ValueError(f"The executor gave no fitting result in {ATTEMPTS} tries. {error}") from None
                    talk.turns.append(Turn(Completion(reply.text), retort=f"{error} Reply again."))
        raise CannotDo(f"The executor had no result after {turn} turns, the limit delegate_turns.")

    async def _act(self, reply: Completion, turn: int) -> bool:
        """Whether anything new came of it."""
        talk, needs = self._talk, len(self._talk.needs)
        jobs: dict[int, Job] = {}
        results: dict[int, Any] = {}
        for number, call in enumerate(reply.calls, 1):
            tool = talk.worker.tools.by_wire_name(call.name) or talk.worker.tools.get(call.name)
            if tool is None or not isinstance(call.arguments, dict):
                results[number] = self._other_call(call, talk)
                continue
            job = self._step(f"{turn}.{number}", tool, real_arguments(tool, call.arguments))
            if objection := self._repeats.objection(job, turn, list(jobs.values())):
                results[number] = objection
            else:
                jobs[number] = job
        news = self._talk is not talk or len(talk.needs) > needs
        outcomes = await perform_together(self._session, list(jobs.values()))
        for (number, job), outcome in zip(jobs.items(), outcomes, strict=True):
            news |= self._repeats.is_news(job, turn, outcome)
            error = outcome.error
            results[number] = outcome.value if error is None else f"Error: {type(error).__name__}: {error}"
            if job.tool and job.tool.untrusted:
                self._untrusted |= {job.name}
        talk.turns.append(Turn(reply, [results[number] for number in sorted(results)], "" if news else _NOTHING_NEW))
        return news

    def _step(self, number: str, tool: Tool, arguments: dict[str, Any]) -> Job:
        """Once the model has seen anything untrusted, any argument that it writes may derive from that."""
        guarded = [name for name in tool.guarded if name in arguments] if self._untrusted else []
        job = self._job
        return Job(
            f"{job.id}>{number}",
            tool.name,
            tool,
            plain(arguments),
            job.title,
            job.plan,
            job.line,
            suspect=dict.fromkeys(guarded, self._untrusted),
            untrusted=self._untrusted,
            asks_for_changes=job.asks_for_changes,
            reuse=job.reuse,
        )

    def _other_call(self, call: ToolCall, talk: Conversation) -> str:
        """What the model is told of a call that is not a step."""
        if not isinstance(call.arguments, dict):
            return "Error: the arguments must be one JSON object."
        if call.name == HAND_OFF:
            if (to := call.arguments.get("to")) not in talk.peers:
                return f"Error: the task cannot go there. Peers who have not had it: {', '.join(talk.peers) or 'none'}."
            self._hand_off(talk, str(to), str(call.arguments.get("note", "")))
            return "It is theirs now."
        if call.name == FIND_TOOLS and (need := str(call.arguments.get("need", ""))):
            if need not in talk.needs:
                talk.needs.append(need)
            return "The tools that match best are now offered."
        tools = talk.worker.tools
        return f"Error: no tool is named {call.name!r:.80}.{suggest(call.name, map(tools.wire_name, tools), 'Tools')}"

    def _hand_off(self, talk: Conversation, to: str, note: str) -> None:
        """The peer gets the task and the note, and no transcript. Nobody gets it twice, so it cannot go in a circle."""
        giver = talk.worker.name or "A colleague"
        self._talk = replace(
            talk,
            worker=worker_named(self._session.setup, to, self._job),
            task=f"{talk.task}\n\n{giver} has handed this task to you, with a note: {clip(note, 4000)}",
            peers=[name for name in talk.peers if name != to],
            turns=[],
            needs=[],
        )
