"""Every model call of a run goes through here, so each is recorded, budgeted, retried, and never made twice."""

import io
import logging
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from dataclasses import asdict, astuple, replace
from typing import Any, NamedTuple

from surefoot import events as e
from surefoot.engine.session import Session
from surefoot.engine.signals import Halt
from surefoot.models.base import Completion, Model, ModelError, Request, ToolCall, ToolOffer
from surefoot.models.hosted import HostedModel
from surefoot.models.roles import Candidate
from surefoot.util.blocking import in_thread

Compose = Callable[[Model], Awaitable[Request]]
OnText = Callable[[str], None]
_LONG_REPLY = 10_000  # Characters.


class Listener(NamedTuple):
    """Each of these is given a reply so far, which starts afresh on a retry."""

    by_line: OnText | None = None
    by_piece: OnText | None = None


async def ask_model(
    session: Session,
    key: str,
    role: str,
    compose: Compose,
    *,
    model: Any = None,
    listener: Listener = Listener(),  # noqa: B008
) -> Completion:
    """`key` says which call of the run this is."""
    if key not in session.state.replies:
        if model is None and session.state.start.plan is not None and not session.setup.models.has(role):
            raise ModelError('This step needs a model, and none is named. Name one, such as "local".')
        async with session.slots:
            await _ask_in_turn(session, key, role, compose, session.setup.models.chain(role, model), listener)
    reply = session.state.replies[key]
    calls = [ToolCall(**call) for call in reply.calls]
    return Completion(reply.text, calls=calls, cut_off=reply.cut_off, native=reply.native)


async def _ask_in_turn(
    session: Session, key: str, role: str, compose: Compose, chain: list[Candidate], listener: Listener
) -> None:
    for candidate, fall_back in zip(chain, [*chain[1:], None], strict=True):
        try:
            await _ask(session, key, role, compose, candidate, listener)
            return
        except ModelError as error:
            reason = session.setup.secrets.scrub(str(error))
            if fall_back is None:
                raise ModelError(reason) from None
            if getattr(error.__cause__, "transient", False):  # An outage, and not a fault of this request alone.
                candidate.note_failure()
            session.record(e.ModelDelayed(key=key, reason=f"{reason} Falling back to {fall_back.model.name}."))


async def _ask(
    session: Session, key: str, role: str, compose: Compose, candidate: Candidate, listener: Listener
) -> None:
    model, scrub = candidate.model, session.setup.secrets.scrub
    await learn_window(model)
    request = await compose(model)
    for hook in session.hooks:
        request = await hook.before_model(role, replace(request, key=key))
    messages = [
        each if (text := scrub(each.text)) is each.text else replace(each, text=text) for each in request.messages
    ]
    offers = [ToolOffer(each.name, scrub(each.description), scrub(each.parameters)) for each in request.tools]
    request = replace(request, system=scrub(request.system), messages=messages, tools=offers, key=key)

    async def attempt() -> Completion:
        await session.before_acting()
        session.budget.afford("model_calls", "tokens", "cost")
        try:
            return await model.complete(request, _Reply(listener, scrub).receive if any(listener) else None)
        except ModelError as error:
            if used := error.usage:
                _, tokens_in, tokens_out, cost = astuple(used)
                session.record(
                    e.ModelFailed(key=key, input_tokens=tokens_in, output_tokens=tokens_out, cost=cost), commit=True
                )
            raise

    def on_wait(cause: ModelError, seconds: float) -> None:
        session.record(e.ModelDelayed(key=key, reason=scrub(str(cause)), seconds=seconds), commit=True)

    await session.budget.reserve(key, len(request.system) + sum(len(message.text) for message in request.messages))
    try:
        session.record(e.ModelAsked(key=key, role=role, model=model.name), commit=True)  # A crash must not hide it.
        with ExitStack() as around:
            for hook in session.hooks:
                around.enter_context(hook.around_model_call(key, request))
            reply = await candidate.retries.call(attempt, on_wait)
        for hook in session.hooks:
            reply = await hook.after_model(role, request, reply)
        usage = reply.usage
        replied = e.ModelReplied(
            key=key,
            model=model.name,
            text=scrub(reply.text),
            calls=scrub([asdict(call) for call in reply.calls]),
            cut_off=reply.cut_off,
            native=scrub(reply.native),
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cost=usage.cost,
        )
        session.record(replied, sync=True)
    finally:
        session.budget.unreserve(key)
    if "cost" in session.state.budget:
        require_price(model, reply)


async def learn_window(model: Model) -> None:
    if isinstance(model, HostedModel) and "window" not in vars(model):
        await in_thread(getattr, model, "window")  # The first look imports the provider's library.


def require_price(model: Model, reply: Completion) -> None:
    """Only a reply shows whether the provider reports its cost. That reply is kept for when the run goes on."""
    if model.is_scripted:
        logging.getLogger("surefoot").warning("A scripted model costs nothing, so the budget on cost is not exercised.")
    elif not reply.priced:
        fix = "Set SUREFOOT_MODEL_PRICE to its dollars for a million tokens in and out, such as 3,15, and resume."
        raise Halt(f"{model.name} has no known price, so the budget on cost cannot bind. {fix}", resumable=True)


class _Reply:
    """Passes on the text so far. By line, that is as each ends or begins, and less often for a long one."""

    def __init__(self, listener: Listener, scrub: Callable[[str], str]) -> None:
        self._listener = listener
        self._scrub = scrub
        self._text = io.StringIO()
        self._due = 0
        self._line_has_ended = False

    def receive(self, piece: str) -> None:
        self._text.write(piece)
        by_line, by_piece = self._listener
        if by_piece:
            by_piece(self._text.getvalue())
        is_news, self._line_has_ended = self._line_has_ended or "\n" in piece, piece.endswith("\n")
        if by_line and is_news and (length := self._text.tell()) >= self._due:
            self._due = length + length // 20 if length > _LONG_REPLY else 0
            by_line(self._scrub(self._text.getvalue()))
