"""`delegate` to a remote agent. Each message is a step and each question a request, so it goes on after a restart."""

import asyncio
import json
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from surefoot.engine.jobs import Job
from surefoot.engine.session import Session
from surefoot.engine.signals import Denied
from surefoot.engine.step_runner import perform
from surefoot.engine.tool_call import context_of
from surefoot.executors.routing import Worker
from surefoot.executors.typed import expected_of, form_of, read_value
from surefoot.models.base import Completion
from surefoot.models.prompting import paragraphs
from surefoot.remote import connect
from surefoot.tools.failures import is_transient
from surefoot.values.codec import plain, readable
from surefoot.values.preview import clip
from surefoot.values.types import Unknown

if TYPE_CHECKING:
    from surefoot.remote.client import Report

_UNDER_WAY = ("unspecified", "submitted", "working")
_FIRST_LOOK = 0.05
_LONGEST_LOOK = 2.0
_PATIENCE_SECONDS = 60  # With an agent that cannot be reached, or that has yet to take up a reply.
_LONGEST_TEXT = 20_000


class RemoteError(Exception):
    """The remote agent did not finish its task."""


class RemoteTask:
    """One task given to a remote agent."""

    def __init__(self, session: Session, job: Job, worker: Worker) -> None:
        assert worker.name
        self._session = session
        self._job = job
        self._specialist = session.setup.specialists[worker.name]
        self._who = f"The remote agent {worker.name}"
        self._expected = expected_of(job)
        self._repeats = job.inner_repeats(is_fixed=True)
        if not worker.tools:
            raise ValueError(f"{self._who} has its own tools, which tools= cannot narrow. Leave that out.")
        [self._tool] = worker.tools

    async def result(self) -> Any:
        session, job, answered = self._session, self._job, None
        message = {"message": paragraphs(job.arguments["task"], form_of(self._expected))}
        report = await self._send(0, message | ({"values": values} if (values := job.arguments.get("values")) else {}))
        if isinstance(report, Unknown):  # In a dry run.
            return report
        for turn in range(1, session.setup.limits.delegate_turns + 1):
            if (key := f"ask:{job.id}>{turn}") not in session.state.requests:
                report = await self._once_still(report, answered)
                if report["state"] != "input_required":
                    return self._outcome(report)
            question = session.setup.secrets.scrub(f"{self._who} asks: {clip(_words(report), _LONGEST_TEXT)}")
            # With "held", a refusal comes back here, so that the agent can be told.
            details = {"returns": {"type": "string"}, "held": False, "stamp": report["stamp"]}
            decided = session.decision(key, "question", question, step=job.id, details=details)
            if decided.decision == "deny":
                await self._cancel(report)
                raise Denied(f"A person would not answer {self._specialist.name}. {decided.value or ''}".strip())
            answered = session.state.requests[key].asked.details["stamp"]
            reply = {"message": decided.value, "task": report["task"], "context": report["context"]}
            report = await self._send(turn, reply)
        await self._cancel(report)
        raise RemoteError(f"{self._who} had no result after {turn} questions, the limit delegate_turns.")

    async def _send(self, turn: int, arguments: dict[str, Any]) -> Any:
        step = self._job.inner(f"{turn + 1}.1", self._tool, arguments, self._repeats)
        step.asks_for_changes &= not turn
        outcome = await perform(self._session, step)
        if outcome.error:
            raise outcome.error
        if not isinstance(outcome.value, Unknown) and not _is_report(outcome.value):
            raise RemoteError(f"{self._who} has the message, but its task cannot be followed. Look at it there.")
        return outcome.value

    async def _once_still(self, report: "Report", answered: str | None) -> "Report":
        """Wait for the agent to stop working. Looking changes nothing, so it is not recorded."""
        heard, pause, began = time.monotonic(), _FIRST_LOOK, time.monotonic()

        def is_under_way() -> bool:
            is_stale = report["state"] == "input_required" and report["stamp"] == answered
            return report["state"] in _UNDER_WAY or (is_stale and time.monotonic() - began < _PATIENCE_SECONDS)

        try:
            while is_under_way():
                try:
                    async with connect(self._specialist, context_of(self._session, self._job.id)) as remote:
                        while is_under_way():
                            self._session.budget.afford()
                            await asyncio.sleep(pause := min(pause * 1.3, _LONGEST_LOOK))
                            report, heard = await remote.look(report["task"]), time.monotonic()
                except Exception as error:
                    if not _may_pass(error) or time.monotonic() - heard > _PATIENCE_SECONDS:
                        raise RemoteError(f"{self._who} may still have task {report['task']}, but: {error}") from None
                    self._session.budget.afford()
                    await asyncio.sleep(_LONGEST_LOOK / 2)
        except asyncio.CancelledError:
            if self._session.state.cancel:
                await self._cancel(report)
            raise
        return report

    async def _cancel(self, report: "Report") -> None:
        with suppress(Exception):  # The run's own course does not depend on it.
            async with asyncio.timeout(5), connect(self._specialist, context_of(self._session, self._job.id)) as remote:
                await remote.cancel(report["task"])

    def _outcome(self, report: "Report") -> Any:
        if report["state"] != "completed":
            why = clip(_words(report), 2000) or "It gave no reason."
            raise RemoteError(f"{self._who} ended its task as {report['state'].replace('_', ' ')}: {why}")
        if self._expected is None:
            return _words(report)
        try:
            return read_value(Completion(report["text"]), self._expected)
        except ValueError as error:
            for value in (*report["data"], report["data"]):
                with suppress(ValueError):
                    return plain(self._expected.validate(value))
            raise ValueError(f"{self._who} gave a result of another type. {error}") from None


def _is_report(value: Any) -> bool:
    """Whether a result is a remote agent's report. A person who settles a doubt may give any result."""
    return isinstance(value, dict) and value.keys() >= {"task", "context", "state", "stamp", "text", "data"}


def _words(report: "Report") -> str:
    """The text, and then the data that it does not repeat. A2A's numbers are all doubles."""
    text, data = report["text"], report["data"]
    with suppress(ValueError, RecursionError):
        repeated = json.loads(text, parse_int=float)
        data = [each for each in data if each != repeated]
    texts = (each if isinstance(each, str) else json.dumps(readable(each), ensure_ascii=False) for each in data)
    return paragraphs(text, *(each for each in texts if each != text))


def _may_pass(error: BaseException) -> bool:
    return is_transient(error) or (error.__cause__ is not None and is_transient(error.__cause__))
