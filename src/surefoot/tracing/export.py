"""The command's own tracer provider, set up only if OpenTelemetry's standard variables ask for one."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from surefoot.errors import SurefootError
from surefoot.util.extras import require

_EXPORTERS = {"http/protobuf": "http", "grpc": "grpc"}
_QUEUE = 65_536  # Spans. The usual 2,048 would drop most of a wide fan-out's.


@contextmanager
def exporting(warn: Callable[[str], None]) -> Iterator[None]:
    """The variables are often set for a whole machine, so a fault here is only a warning."""
    provider = None
    try:
        provider = _provider() if _is_asked_for() else None
    except (SurefootError, ValueError) as error:
        warn(f"No spans will be exported. {error}")
    try:
        yield
    finally:
        if provider:
            provider.shutdown()


def _variable(*names: str) -> str:
    return next((value for name in names if (value := os.environ.get(f"OTEL_{name}", "").strip().lower())), "")


def _is_asked_for() -> bool:
    if _variable("SDK_DISABLED") == "true":
        return False
    if exporters := _variable("TRACES_EXPORTER"):
        return "otlp" in map(str.strip, exporters.split(","))
    return bool(_variable("EXPORTER_OTLP_TRACES_ENDPOINT", "EXPORTER_OTLP_ENDPOINT"))


def _provider() -> Any:
    require("otel", "opentelemetry.sdk", purpose="Tracing")
    from opentelemetry import trace
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    if not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):  # As under opentelemetry-instrument.
        return None
    exporter = _exporter()
    is_named = _variable("SERVICE_NAME") or "service.name=" in _variable("RESOURCE_ATTRIBUTES")
    provider = TracerProvider(resource=Resource.create({} if is_named else {"service.name": "surefoot"}))
    provider.add_span_processor(BatchSpanProcessor(exporter, None if _variable("BSP_MAX_QUEUE_SIZE") else _QUEUE))
    trace.set_tracer_provider(provider)
    return provider


def _exporter() -> Any:
    protocol = _variable("EXPORTER_OTLP_TRACES_PROTOCOL", "EXPORTER_OTLP_PROTOCOL") or "http/protobuf"
    if protocol not in _EXPORTERS:
        raise SurefootError(f"The OTLP protocol is http/protobuf or grpc, not {protocol!r:.80}.")
    kind = _EXPORTERS[protocol]
    try:
        return import_module(f"opentelemetry.exporter.otlp.proto.{kind}.trace_exporter").OTLPSpanExporter()
    except ImportError:
        raise SurefootError(
            f"{protocol} needs a package: pip install opentelemetry-exporter-otlp-proto-{kind}"
        ) from None
