"""OpenTelemetry spans, made from a run's events. With no tracer provider set up, nothing is imported or done."""

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

from surefoot.events import Event

if TYPE_CHECKING:
    from surefoot.engine.state import RunState
    from surefoot.models.base import Request

_NOTHING = nullcontext()


class Trace:
    """One owner's time with a run. This one records nothing."""

    def event(self, event: Event) -> None:
        """Called as soon as the state has it: a step's span must be there when its tool starts."""

    def in_step(self, step: str) -> AbstractContextManager[object]:
        """Spans that a tool makes inside this fall under its step's."""
        return _NOTHING

    def in_model_call(self, key: str, request: "Request") -> AbstractContextManager[object]:
        return _NOTHING

    def close(self) -> None:
        pass


def trace_of(state: "RunState", is_new: bool) -> Trace:
    """For a new run, this must come before its first event is stored, which it tells where the trace is."""
    if is_new:
        state.start.trace = None  # A fork's is a copy.
    api = sys.modules.get("opentelemetry.trace")  # Whoever has set up a provider has imported this.
    if not (provider_of := getattr(api, "get_tracer_provider", None)):
        return Trace()
    if type(provider_of()).__name__ in ("ProxyTracerProvider", "NoOpTracerProvider"):
        return Trace()
    from surefoot.tracing.spans import Spans

    return Spans(state, is_new)
