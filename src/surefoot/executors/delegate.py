"""`delegate`: a loop of model calls and native tool calls that sees one task alone. Its calls are steps of the run."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from surefoot.engine.jobs import Job, overlap
from surefoot.engine.model_call import Listener, ask_model
from surefoot.engine.session import Session
from surefoot.engine.signals import Denied, Repeated, Suspended
from surefoot.engine.step_runner import perform
from surefoot.evaluator.calls import Outcome
from surefoot.executors.delegate_requests import AGAIN, FINAL, FIND_TOOLS, HAND_OFF, Talk, Turn, real_arguments
from surefoot.executors.remote_task import RemoteTask
from surefoot.executors.routing import Worker, first_worker, worker_named
from surefoot.executors.typed import ATTEMPTS, expected_of, read_value
from surefoot.models.base import Completion, ToolCall
from surefoot.models.prompting import spoken_so_far, without_reasoning
from surefoot.tools.arguments import resource_of
from surefoot.tools.tool import Tool
from surefoot.util.english import suggest
from surefoot.values.codec import frozen
from surefoot.values.preview import clip

_IDLE_TURNS = 3
_MOST_CALLS = 64  # In one turn.
_REFUSAL = re.compile(r"\W*CANNOT\b\W*(.*)", re.DOTALL)
_NOTHING_NEW = "That brought nothing new. Do something else, or reply with the result."


class CannotDo(Exception):
    """The executor did not finish its task."""


async def delegate(session: Session, job: Job) -> Any:
    """Run a `delegate` step."""
    worker = await first_worker(session, job)
    is_remote = worker.name is not None and session.setup.specialists[worker.name].url is not None
    return await (RemoteTask if is_remote else _Loop)(session, job, worker).result()


class _Loop:
    """The tool-calling loop. After a restart it starts afresh, and finds each reply and outcome in the journal."""

    def __init__(self, session: Session, job: Job, worker: Worker) -> None:
        self._session = session
        self._job = job
        self._repeats = job.inner_repeats(is_fixed=False)
        self._held: dict[str, tuple[Tool, dict[str, Any]]] = {}  # The calls that may be repeats, by their numbers.
        self._seen: set[int] = set()
        self._untrusted, self._carries = job.untrusted, job.carries
        peers = [name for name, each in session.setup.specialists.items() if name != worker.name and not each.url]
        task, values = job.arguments["task"], job.arguments.get("values", [])
        self._talk = Talk(session, job, worker, task, values, expected_of(job), peers)

    async def result(self) -> Any:
        session, turn, misfits, idle = self._session, 0, 0, 0
        while turn < session.setup.limits.delegate_turns:
            talk, turn = self._talk, turn + 1
            listener = Listener(by_piece=partial(self._speak, talk) if talk.speaks else None)
            key = f"{self._job.id}>turn{turn}"
            reply = await ask_model(session, key, "executor", talk.request, model=talk.worker.model, listener=listener)
            if reply.calls and not reply.cut_off:
                idle = 0 if await self._act(replace(reply, calls=reply.calls[:_MOST_CALLS]), turn) else idle + 1
                if idle == _IDLE_TURNS:
                    raise CannotDo(f"The executor repeats itself: {idle} turns in a row brought nothing new.")
            elif refusal := _REFUSAL.match(without_reasoning(reply.text)):
                raise CannotDo(clip(refusal[1].strip(), 1000) or "The executor gave no reason.")
            else:
                try:
                    text = without_reasoning(reply.text).lstrip()
                    return read_value(replace(reply, text=text.removeprefix(FINAL)), talk.expected)
                except ValueError as error:
                    if (misfits := misfits + 1) == ATTEMPTS:
                        raise ValueError(f"The executor gave no fitting result in {ATTEMPTS} tries. {error}") from None
                    talk.turns.append(Turn(Completion(reply.text), retort=f"{error} Reply again."))
        raise CannotDo(f"The executor had no result after {turn} turns, the limit delegate_turns.")

    def _speak(self, talk: Talk, reply: str) -> None:
        """Calls may follow words. So these go out only if they are marked as final, or cannot report a change."""
        assert self._job.speak
        text, tools = spoken_so_far(reply), talk.worker.tools
        is_harmless = all(tool.effect == "read" for tool in tools) and (talk.turns or not tools)
        is_unclear = FINAL.startswith(text) or "CANNOT".startswith(text.lstrip("*_ ")[:6])
        if text.startswith(FINAL) or (is_harmless and not is_unclear):
            self._job.speak(text.removeprefix(FINAL).lstrip())

    async def _act(self, reply: Completion, turn: int) -> bool:
        """Carry out a reply's calls, and say whether anything new came of them."""
        talk, needs = self._talk, len(self._talk.needs)
        jobs: dict[int, Job] = {}
        results: dict[int, Any] = {}
        is_over = f"{self._job.id}>turn{turn + 1}" in self._session.state.replies
        for number, call in enumerate(reply.calls, 1):
            if (job := self._step(f"{turn}.{number}", call, talk)) is None:
                results[number] = self._other_call(call, talk)
            elif is_over and job.id not in self._session.state.steps:
                results[number] = "This call was not run."  # The model has since gone on in that knowledge.
            else:
                jobs[number] = job
        news = self._talk is not talk or len(talk.needs) > needs
        outcomes = await perform_together(self._session, list(jobs.values()))
        for (number, job), outcome in zip(jobs.items(), outcomes, strict=True):
            news |= self._is_news(job, outcome)
            results[number] = self._told(f"{turn}.{number}", job, outcome)
            if job.tool and job.tool.untrusted:
                self._untrusted |= {job.name}
            if job.tool and job.tool._destination is None:
                self._carries |= {job.name}
        talk.turns.append(Turn(reply, [results[number] for number in sorted(results)], "" if news else _NOTHING_NEW))
        return news

    def _step(self, number: str, call: ToolCall, talk: Talk) -> Job | None:
        """The step for a call, if it is one. After anything untrusted, any argument may derive from that."""
        if not isinstance(arguments := call.arguments, dict):
            return None
        tool = talk.worker.tools.by_wire_name(call.name) or talk.worker.tools.get(call.name)
        if is_again := tool is None and call.name == AGAIN:
            tool, arguments = self._held.pop(str(arguments.get("call")), (None, arguments))
        elif tool:
            arguments = real_arguments(tool, arguments)
        if tool is None:
            return None
        job = self._job.inner(number, tool, arguments, self._repeats)
        guarded = [name for name in tool.guarded if name in arguments] if self._untrusted else []
        job.suspect, job.untrusted, job.again = dict.fromkeys(guarded, self._untrusted), self._untrusted, is_again
        # Its task may quote a briefing, which a stranger's page could talk it into sending.
        briefed = (each.name for each in self._session.setup.catalog if each.briefing and self._untrusted)
        job.carries = self._carries.union(briefed) if tool._destination else self._carries
        return job

    def _is_news(self, job: Job, outcome: Outcome) -> bool:
        if isinstance(outcome.error, Repeated | NotRun):
            return False
        if job.changes and outcome.error is None:
            return True
        known = len(self._seen)
        self._seen.add(hash((job.name, frozen(job.arguments), frozen(outcome.value), str(outcome.error))))
        return len(self._seen) > known

    def _told(self, number: str, job: Job, outcome: Outcome) -> Any:
        if isinstance(error := outcome.error, Repeated) and job.tool:
            self._held[number] = job.tool, job.arguments
            return f'Not run: {error} If you do mean to make this change once more, call {AGAIN}(call="{number}").'
        if error is None:
            step = self._session.state.steps[job.id]
            return f"Not run: {step.error}" if step.status == "skipped" and step.error else outcome.value
        is_uncertain = job.id in self._session.state.uncertain
        return f"Error: {type(error).__name__}: {error}" + " (It may have taken effect all the same.)" * is_uncertain

    def _other_call(self, call: ToolCall, talk: Talk) -> str:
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
        if call.name == AGAIN:
            return f"Error: no such call is held back. Those that are: {', '.join(self._held) or 'none'}."
        tools = talk.worker.tools
        return f"Error: no tool is named {call.name!r:.80}.{suggest(call.name, map(tools.wire_name, tools), 'Tools')}"

    def _hand_off(self, talk: Talk, to: str, note: str) -> None:
        """Give a peer the task and the note, and no transcript. Nobody gets it twice, so it cannot go in a circle."""
        giver = talk.worker.name or "A colleague"
        self._talk = replace(
            talk,
            worker=worker_named(self._session.setup, to, self._job),
            task=f"{talk.task}\n\n{giver} has handed this task to you, with a note: {clip(note, 4000)}",
            peers=[name for name in talk.peers if name != to],
            turns=[],
            needs=[],
        )


class NotRun(Exception):
    """A call was held back."""


def _conflict(first: Job, second: Job) -> bool:
    resources = (resource_of(job.tool, job.arguments) if job.tool else None for job in (first, second))
    return (first.changes or second.changes) and overlap(*resources)


async def perform_together(session: Session, jobs: Sequence[Job]) -> list[Outcome]:
    """Run one turn's calls side by side; two that conflict keep their order. Raises Denied if one is refused."""

    async def in_turn(job: Job, before: Sequence[asyncio.Task[Outcome]]) -> Outcome:
        for earlier, task in zip(jobs, before, strict=False):
            error = (await asyncio.shield(task)).error if _conflict(earlier, job) else None
            if isinstance(error, Denied) or (error and earlier.changes and job.changes):
                return Outcome(error=NotRun(f"{earlier.name} failed first. Call this again if it is still right."))
        outcome = await perform(session, job)
        if job.repeats and (step := session.state.steps[job.id]).has_effect:
            job.repeats.earlier.add(step)
        return outcome

    tasks: list[asyncio.Task[Outcome]] = []
    for job in jobs:
        tasks.append(asyncio.create_task(in_turn(job, tasks.copy())))
    # One call that waits for a person must not cut short the others.
    ends = await asyncio.gather(*tasks, return_exceptions=True)
    if raised := [end for end in ends if isinstance(end, BaseException)]:
        raise min(raised, key=lambda each: isinstance(each, Suspended))
    outcomes = [task.result() for task in tasks]
    for outcome in outcomes:
        if isinstance(outcome.error, Denied):
            raise outcome.error
    return outcomes
