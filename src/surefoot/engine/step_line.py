"""What a running tool can say to its run: how far it has got, and what it must know from a person."""

import math
import time
from typing import TYPE_CHECKING, Any

from surefoot import events as e
from surefoot.tools.context import Declined, Question
from surefoot.tools.names import digest
from surefoot.values.codec import plain
from surefoot.values.preview import clip

if TYPE_CHECKING:
    from surefoot.engine.session import Session

_PROGRESS_SECONDS = 0.25


class StepLine:
    """For one attempt. See `Line`."""

    def __init__(self, session: "Session", step: str) -> None:
        self._session = session
        self._step = step
        self._asked: list[str] = []
        self._reported_at = -math.inf
        record = session.state.steps.get(step)
        last = session.state.requests.get(record.question) if record and record.question else None
        self.resumes_held = record is not None and record.held
        self.kept = plain(last.asked.details.get("kept")) if last else None

    def progress(self, message: str, done: float | None, total: float | None) -> None:
        session, now = self._session, time.monotonic()
        if now - self._reported_at < _PROGRESS_SECONDS:
            return
        self._reported_at = now
        done, total = (None if amount is None else float(amount) for amount in (done, total))
        text = clip(session.setup.secrets.scrub(str(message)), 300)
        event = e.StepProgressed(step=self._step, message=text, done=done, total=total)
        session.record_from_thread(lambda: event if session.state.steps[self._step].status == "running" else None)

    def ask(self, question: str, schema: dict[str, Any] | None, held: bool = False, kept: Any = None) -> Any:
        # A reply is only ever given to the very question that it answered.
        self._asked.append(name := digest(f"{question!a} {schema!a}")[:12])
        key = f"ask:{self._step}#{name}.{self._asked.count(name)}"
        request = self._session.state.requests.get(key)
        if request is None or request.decided is None:
            raise Question(key, question, schema, held, kept)
        if request.decided.decision == "deny":
            feedback = request.decided.value
            raise Declined(f"A person declined to answer{f': {feedback}' if feedback else '.'}")
        return plain(request.decided.value)
