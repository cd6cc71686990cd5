"""Counts the model calls that a `Vision` makes for a run's observer and actions, and holds them to its budget."""

from collections.abc import Iterator
from contextlib import contextmanager
from uuid import uuid4

from surefoot import events as e
from surefoot.engine.model_call import require_price
from surefoot.engine.session import Session
from surefoot.models.base import Completion, Model
from surefoot.world.perception import on_reply

_ROLE = "vision"


class VisionMeter:
    """The calls are made inside the user's functions, which cannot be suspended. So a run stops between actions."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._has_looked = any(key.startswith(f"{_ROLE}:") for key in session.state.replies)
        self._unpriced: tuple[Model, Completion] | None = None

    @contextmanager
    def counting(self) -> Iterator[None]:
        token = on_reply.set(self._record)
        try:
            yield
        finally:
            on_reply.reset(token)

    def afford(self) -> None:
        """Raise if the run looks with a model, and its budget does not cover another look."""
        if self._unpriced and "cost" in self._session.state.budget:
            require_price(*self._unpriced)
        if self._has_looked:
            self._session.budget.afford("model_calls", "tokens", "cost")

    def _record(self, model: Model, reply: Completion) -> None:
        session, key, usage = self._session, f"{_ROLE}:{uuid4().hex[:12]}", reply.usage
        self._has_looked = True
        if not reply.priced:
            self._unpriced = model, reply
        replied = e.ModelReplied(
            key=key,
            model=model.name,
            text=session.setup.secrets.scrub(reply.text),
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cost=usage.cost,
        )
        session.record_from_thread(lambda: e.ModelAsked(key=key, role=_ROLE, model=model.name))
        session.record_from_thread(lambda: replied)
