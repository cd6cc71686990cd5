"""A run's events as a tree of spans: the run, its plans, their steps, and the model calls of each.

A span cannot outlive its process. So each resume has a span of its own under the run's first, and the plans and steps
that it takes up get new ones under that.
"""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from importlib.metadata import version

from opentelemetry import trace
from opentelemetry.trace import Span, SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from surefoot import events as e
from surefoot.engine.session import Session
from surefoot.engine.state import RunState, scope_of
from surefoot.models.base import Request
from surefoot.protocols import RunHook
from surefoot.tools.names import digest
from surefoot.tracing import conventions as c
from surefoot.tracing.conventions import Attributes

_TRACER = trace.get_tracer("surefoot", version("surefoot"))
_CARRIER = TraceContextTextMapPropagator()
_FAILED_PLANS = ("failed", "give_up", "stopped", "rejected", "unsound", "repeats")


@dataclass
class _Held:
    """A span of a step that may yet be discarded. Its contents wait, as an exported span cannot be taken back."""

    step: str
    contents: Attributes = field(default_factory=dict)
    error: str | None = None
    ended: int | None = None


class Spans(RunHook[Session]):
    def __init__(self, state: RunState, is_new: bool) -> None:
        self._state = state
        self._contents = c.wants_contents()
        self._usage_before = state.usage
        self._plans: dict[str, Span] = {}  # By scope.
        self._steps: dict[str, Span] = {}
        self._calls: dict[str, Span] = {}
        self._held: dict[Span, _Held] = {}
        self._caller = trace.get_current_span()
        self._root: Span | None = None
        if is_new:
            carrier: dict[str, str] = {}
            _CARRIER.inject(carrier, trace.set_span_in_context(self._run()))
            state.start.trace = carrier.get("traceparent")

    def on_event(self, event: e.Event) -> None:
        try:
            self._run()
            if handler := getattr(self, f"_{event.kind}", None):
                handler(event)
        except Exception as error:  # Nothing here may come between a step and its record.
            logging.getLogger("surefoot").warning("A span lacks the event %s: %r", event.kind, error)

    def around_attempt(self, step: str) -> AbstractContextManager[object]:
        return _current(self._steps.get(step, trace.INVALID_SPAN))

    @contextmanager
    def around_model_call(self, key: str, request: Request) -> Iterator[None]:
        span = self._calls.get(key, trace.INVALID_SPAN)
        settings = {"gen_ai.request.temperature": request.temperature, "gen_ai.request.max_tokens": request.max_tokens}
        span.set_attributes({name: value for name, value in settings.items() if value is not None})
        self._tell(span, lambda: c.prompt(request))
        try:
            with _current(span):
                yield
        except Exception as error:
            self._fail(span, type(error).__name__, None)  # Its words may yet hold a secret. The run's have them.
            self._end(self._calls.pop(key, span))
            raise

    def close(self) -> None:
        for spans in (self._calls, self._steps, self._plans):
            while spans:
                self._end(spans.popitem()[1])
        self._release()
        if span := self._root:
            now, before = self._state.usage, self._usage_before
            tokens = now.input_tokens - before.input_tokens, now.output_tokens - before.output_tokens
            span.set_attributes(c.usage(*tokens, now.cost - before.cost) | {"surefoot.status": self._state.status})
            span.end()
            self._root = trace.NonRecordingSpan(span.get_span_context())

    # Each span is opened when it is first needed.

    def _run(self) -> Span:
        if self._root is None:
            start, caller = self._state.start, self._caller.get_span_context()
            first = trace.get_current_span(_CARRIER.extract({"traceparent": start.trace or ""}))
            is_resumed = first.get_span_context().is_valid
            attributes = {"gen_ai.agent.name": "surefoot", "gen_ai.conversation.id": _conversation_id(start)}
            attributes |= c.model_attributes(start.model) if start.model else {}
            self._root = self._start("invoke_agent", "surefoot", first if is_resumed else self._caller, attributes)
            if is_resumed and caller.is_valid:
                self._root.add_link(caller)
            self._tell(self._root, lambda: c.goal(start.goal))
        return self._root

    def _plan(self, scope: str) -> Span:
        if scope not in self._plans:
            plans = self._state.plans.get(scope, [])
            current = plans[-1].accepted if plans and plans[-1].end is None else None
            number = {"surefoot.plan.number": len(plans) + (current is None)}
            self._plans[scope] = self._start("plan", "", self._step(scope[:-1]), number)
            if current:
                self._plan_accepted(current)
        return self._plans[scope]

    def _step(self, step_id: str) -> Span:
        """The run's span if there is no such step."""
        if step_id not in self._state.steps:
            return self._run()
        if step_id not in self._steps:
            call = self._state.steps[step_id].call
            attributes = {
                "gen_ai.tool.name": call.tool,
                "gen_ai.tool.call.id": step_id,
                "gen_ai.tool.type": "function",
                "surefoot.step.effect": call.effect,
            }
            span = self._steps[step_id] = self._start("execute_tool", call.tool, self._within(step_id), attributes)
            if not self._state.steps[step_id].changes:
                self._hold(span, step_id)
            self._tell(span, lambda: {"gen_ai.tool.call.arguments": c.value(call.arguments)})
            self._tell(span, lambda: {"surefoot.step.title": c.text(call.title)} if call.title else {})
        return self._steps[step_id]

    def _within(self, name: str) -> Span:
        """What a step or a model call is a part of: a plan, or a step such as `delegate` that has none."""
        scope = scope_of(name)
        has_plan = not scope or scope in self._plans or self._state.plans.get(scope)
        return self._plan(scope) if has_plan else self._step(scope[:-1])

    def _start(self, operation: str, subject: str, parent: Span, attributes: Attributes) -> Span:
        return _TRACER.start_span(
            c.text(f"{operation} {subject}".strip()),
            trace.set_span_in_context(parent),
            SpanKind.CLIENT if operation == "chat" else SpanKind.INTERNAL,
            {"gen_ai.operation.name": operation, "surefoot.run.id": self._state.id, **attributes},
        )

    def _tell(self, span: Span, contents: Callable[[], Attributes]) -> None:
        if held := self._held.get(span):
            held.contents |= contents()
        elif self._contents and span.is_recording():
            span.set_attributes(contents())

    def _fail(self, span: Span, kind: str, message: str | None) -> None:
        """An error's words often quote values, so they count as contents."""
        span.set_attribute("error.type", kind)
        words = c.text(message) if message and self._contents else None
        if held := self._held.get(span):
            held.error, words = words, None
        span.set_status(StatusCode.ERROR, words)

    def _hold(self, span: Span, step_id: str) -> None:
        if self._contents and span.is_recording() and step_id in self._state.steps:
            self._held[span] = _Held(step_id)

    def _end(self, span: Span) -> None:
        if held := self._held.get(span):
            held.ended = time.time_ns()
        else:
            span.end()

    def _release(self) -> None:
        """A step that ran ahead of one which is still open may be discarded after a resume, so it shows nothing."""
        steps = self._state.steps
        open_steps = [step for step in steps.values() if step.status in ("running", "retrying", "waiting", "in_doubt")]

        def is_kept(step_id: str) -> bool:
            step, scope = steps[step_id], scope_of(step_id)
            is_ahead = any(each.call.line < step.call.line for each in open_steps if each.is_in(scope))
            return step.status != "discarded" and not is_ahead and (not scope or is_kept(scope[:-1]))

        while self._held:
            span, held = self._held.popitem()
            if is_kept(held.step):
                span.set_attributes(held.contents)
                if held.error:
                    span.set_status(StatusCode.ERROR, held.error)
            span.end(held.ended)

    # The run

    def _run_resumed(self, event: e.RunResumed) -> None:
        self._run().set_attribute("surefoot.resumed", True)

    def _run_finished(self, event: e.RunFinished) -> None:
        if event.status == "done":
            self._tell(self._run(), lambda: c.answer(event.answer))
        elif event.status == "failed":
            for span in (self._run(), *self._plans.values()):
                self._fail(span, "failed", event.error)

    def _requested(self, event: e.Requested) -> None:
        self._run().add_event("requested", {"surefoot.request.id": event.request, "surefoot.request.kind": event.about})
        if event.step in self._steps:
            self._end_step(event)

    def _decided(self, event: e.Decided) -> None:
        self._run().add_event("decided", {"surefoot.request.id": event.request, "surefoot.decision": event.decision})

    def _steered(self, event: e.Steered) -> None:
        self._run().add_event("steered")

    def _transcript_folded(self, event: e.TranscriptFolded) -> None:
        self._run().add_event("folded")

    # Models

    def _model_asked(self, event: e.ModelAsked) -> None:
        if event.role == "planner":
            parent = self._plan(scope_of(event.key))
        else:
            parent = self._plans.get("", self._run()) if event.role == "critic" else self._within(event.key)
        attributes = c.model_attributes(event.model) | {"surefoot.role": event.role}
        if earlier := self._calls.get(event.key):  # It was cancelled.
            self._end(earlier)
        self._calls[event.key] = self._start("chat", attributes["gen_ai.request.model"], parent, attributes)
        self._hold(self._calls[event.key], scope_of(event.key)[:-1])

    def _model_delayed(self, event: e.ModelDelayed) -> None:
        if span := self._calls.get(event.key):
            span.add_event("retry", {"surefoot.wait_seconds": event.seconds})

    def _model_replied(self, event: e.ModelReplied) -> None:
        if span := self._calls.pop(event.key, None):
            span.set_attributes(c.usage(event.input_tokens, event.output_tokens, event.cost))
            span.set_attribute("gen_ai.response.finish_reasons", [c.finish_reason(event)])
            self._tell(span, lambda: c.completion(event))
            self._end(span)

    # Plans

    def _plan_rejected(self, event: e.PlanRejected) -> None:
        self._plan(event.scope).add_event("rejected", {"surefoot.problems": len(event.problems)})

    def _plan_accepted(self, event: e.PlanAccepted) -> None:
        span = self._plan(event.scope)
        span.set_attributes({"surefoot.plan.number": event.number, "surefoot.plan.author": event.author})
        self._tell(span, lambda: {"surefoot.plan.text": c.text(event.text)})

    def _plan_ended(self, event: e.PlanEnded) -> None:
        span = self._plan(event.scope)
        span.set_attributes({"surefoot.plan.number": event.number, "surefoot.plan.ending": event.ending})
        if event.ending in _FAILED_PLANS:
            self._fail(span, event.ending, event.reason)
        self._plans.pop(event.scope).end()

    # Steps

    def _step_started(self, event: e.StepStarted) -> None:
        self._step(event.step)

    def _step_finished(self, event: e.StepFinished) -> None:
        self._tell(self._step(event.step), lambda: {"gen_ai.tool.call.result": c.value(event.result)})
        self._end_step(event)

    def _step_failed(self, event: e.StepFailed) -> None:
        if event.retrying:
            self._step(event.step).add_event("retry", {"error.type": next(iter(event.types), "_OTHER")})
        else:
            self._end_step(event)

    def _step_dropped(self, event: e.StepDropped) -> None:
        if event.step in self._steps:
            self._end_step(event)

    def _end_step(self, event: e.StepFinished | e.StepFailed | e.StepReused | e.StepDropped | e.Requested) -> None:
        step = self._state.steps[event.step or ""]
        span = self._step(step.id)
        span.set_attributes({"surefoot.status": step.status, "surefoot.step.attempts": step.attempts})
        if step.status in ("failed", "in_doubt"):
            self._fail(span, step.types[0] if step.status == "failed" and step.types else step.status, step.error)
        self._end(self._steps.pop(step.id))

    _step_reused = _end_step

    def _undo_ended(self, event: e.UndoEnded) -> None:
        self._run().add_event("undo", {"gen_ai.tool.call.id": event.step, "surefoot.undone": event.error is None})


def _conversation_id(start: e.RunStarted) -> str:
    """A digest, as an id means nothing without its scope, and either may name a person."""
    return digest(ascii([start.scope, start.conversation]))[:32] if start.conversation else start.run_id


def _current(span: Span) -> AbstractContextManager[object]:
    return trace.use_span(span, record_exception=False, set_status_on_exception=False)
