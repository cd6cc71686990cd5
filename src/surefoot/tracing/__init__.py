"""OpenTelemetry spans, made from a run's events. With no tracer provider set up, nothing is imported or done."""

import sys

from surefoot.engine.session import Session
from surefoot.protocols import RunHook


def trace_of(session: Session) -> RunHook[Session] | None:
    """A hook that traces the run. A new run's first event is told where the trace is."""
    if session.is_new:
        session.state.start.trace = None  # A fork's is a copy.
    api = sys.modules.get("opentelemetry.trace")  # Whoever has set up a provider has imported this.
    provider_of = getattr(api, "get_tracer_provider", None)
    if provider_of is None or type(provider_of()).__name__ in ("ProxyTracerProvider", "NoOpTracerProvider"):
        return None
    from surefoot.tracing.spans import Spans

    return Spans(session.state, session.is_new)
