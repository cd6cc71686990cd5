"""Counts the model calls that a `Vision` makes for a run's observer and actions, and holds them to its budget."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from math import inf
from uuid import uuid4

from surefoot import events as e
from surefoot.engine.model_call import require_price
from surefoot.engine.session import Session
from surefoot.engine.signals import Halt, Suspended
from surefoot.errors import SurefootError
from surefoot.models.base import Completion, Model
from surefoot.world.perception import meter

_ROLE = "vision"
_LIMITS = ("model_calls", "tokens", "cost")


class VisionMeter:
    """The calls are made inside the user's functions, which cannot be suspended. One past the budget raises there."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._loop = asyncio.get_running_loop()
        self._has_looked = any(key.startswith(f"{_ROLE}:") for key in session.state.replies)
        self._unpriced: tuple[Model, Completion] | None = None

    @contextmanager
    def counting(self, refusal: Callable[[str], Exception] | None) -> Iterator[None]:
        """A call that the budget does not cover raises the `refusal`. With none, it is made all the same."""
        token = meter.set(partial(self._call, refusal))
        try:
            yield
        finally:
            meter.reset(token)

    @contextmanager
    def looking(self) -> Iterator[None]:
        """For an observer. If a call is refused, the run waits, whatever the observer has made of the error."""
        refused: list[Exception] = []

        def refusal(why: str) -> Exception:
            refused.append(SurefootError(why))
            return refused[-1]

        try:
            with self.counting(refusal):
                yield
        finally:
            if refused:
                self.afford()

    def afford(self) -> None:
        """Raise if the run looks with a model, and its budget does not cover another look."""
        if self._unpriced and "cost" in self._session.state.budget:
            require_price(*self._unpriced)
        if self._has_looked:
            self._session.budget.afford(*_LIMITS)

    async def _call(
        self, refusal: Callable[[str], Exception] | None, model: Model, call: Callable[[], Awaitable[Completion]]
    ) -> Completion:
        """It may run on any loop."""
        session, key = self._session, f"{_ROLE}:{uuid4().hex[:12]}"
        self._has_looked = True
        try:
            if refusal and session.state.budget.keys() & _LIMITS:
                has_room = asyncio.run_coroutine_threadsafe(self._reserve(key), self._loop)
                if not await asyncio.wrap_future(has_room):
                    raise refusal(f"The run's budget does not cover another call of {model.name}.")
            self._record(key, model, reply := await call())
        finally:
            session.record_from_thread(lambda: session.budget.unreserve(key))
        await asyncio.sleep(0)  # The run records it on its loop's next turn.
        return reply

    async def _reserve(self, key: str) -> bool:
        """Whether there is room for a call. A run that stops for another reason lets its step finish."""
        budget, limits = self._session.budget, self._session.state.budget
        with suppress(Suspended, Halt):
            await budget.reserve(key, 0)
        is_unmeasured = self._unpriced and "cost" in limits
        return not is_unmeasured and all(budget.spent(name) < limits.get(name, inf) for name in _LIMITS)

    def _record(self, key: str, model: Model, reply: Completion) -> None:
        session, usage = self._session, reply.usage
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
