"""The timeline view: what took time in a scope, and the critical path that decided when it ended.

Stretches in which no process had the run are squeezed, so a long wait hides nothing.
"""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from heapq import nlargest
from statistics import median

from surefoot import events as e
from surefoot.engine.state import StepRecord, scope_of
from surefoot.formatting import duration
from surefoot.narration import state_of
from surefoot.values.preview import call_text, clip
from surefoot.views.network import Part, leading_state, network
from surefoot.views.reading import Reading
from surefoot.views.steps import SLOWEST, trail
from surefoot.views.values import Data, paged

_OPEN = 2**62  # The `end_seq` of what has not ended.
_TOGETHER = timedelta(milliseconds=5)
_ENDS = (e.StepFinished, e.StepFailed, e.StepDropped)
_WAITS = {"plan": "Approval of the plan", "budget": "Wait for more budget", "stuck": "Wait for help"}


@dataclass(slots=True, eq=False)
class Span:
    """The time that a step, a model call or a wait for a person took."""

    kind: str  # "step", "model" or "person".
    name: str
    state: str
    start: datetime
    end: datetime
    start_seq: int
    end_seq: int
    step: StepRecord | None = None
    part: Part | None = None  # Without one, it holds up everything after it, as the planner does.
    critical: bool = False
    is_slow: bool = False  # It stands out from those that share its row, and has a row of its own too.

    @property
    def seconds(self) -> float:
        return (self.end - self.start).total_seconds()


def spans_of(reading: Reading, scope: str, now: datetime) -> list[Span]:
    """A scope's spans, in the order in which they started."""
    parts = {step.id: part for part in network(reading, scope) for step in part.steps}
    spans = []

    def add(kind: str, name: str, state: str, first: e.Event, last: e.Event | None, step: StepRecord | None) -> None:
        end, end_seq = (last.time, last.seq) if last else (now, _OPEN)
        part = parts.get(step.id) if step else None
        spans.append(Span(kind, name, state, first.time, max(end, first.time), first.seq, end_seq, step, part))

    for step in reading.steps_in(scope):
        history = reading.history[step.id]
        if step.started and step.call.tool != "ask":
            first = next(event for event in history if isinstance(event, e.StepStarted))
            is_open = step.status in ("running", "retrying") and not reading.state.has_ended
            ends = (each for each in reversed(history) if isinstance(each, _ENDS))
            add("step", step.call.tool, state_of(step), first, None if is_open else next(ends, first), step)
    for call in reading.calls.get(scope, ()):
        state = "done" if call.reply else "failed" if call.end else "running"
        add("model", f"{call.asked.role.capitalize()}: {call.asked.model}", state, call.asked, call.end, None)
    for wait in reading.waits.values():
        asked = wait.request.asked
        about = reading.state.steps.get(asked.step or "")
        if scope_of(asked.step or (asked.key.partition(":")[2] if asked.about == "plan" else "")) == scope:
            name = f"A person, on {about.call.tool}" if about else _WAITS.get(asked.about, "Wait for a person")
            add("person", name, "done" if wait.end else "waiting", asked, wait.end, about)
    return sorted(spans, key=lambda span: span.start_seq)


def mark_critical(spans: list[Span]) -> None:
    """Mark the critical path.

    Back from what ended last: before each span, the last to end of those that it had to wait for.
    """
    by_end = sorted((span for span in spans if span.state != "discarded"), key=lambda span: span.end_seq)
    ends = [span.end_seq for span in by_end]
    models = [span for span in spans if span.kind == "model"]
    current = by_end[-1] if by_end else None
    while current:
        current.critical = True
        start = current.start_seq
        cause = _cause(current, by_end, bisect_left(ends, start + 1))
        if cause is None or cause.part is None:  # A read can start while its plan is still being written.
            writing = (span for span in models if span.start_seq < start < span.end_seq and not span.critical)
            cause = next(writing, cause) if current.kind == "step" else cause
        current = cause


def _cause(span: Span, by_end: list[Span], ended: int) -> Span | None:
    waited = (at for at in range(ended - 1, -1, -1) if not by_end[at].critical and _waits_for(span, by_end[at]))
    if (at := next(waited, None)) is None:
        return None
    latest = by_end[at]
    if latest.part is not span.part and (own := _pass_of(span)):  # Of several that ended together, its own pass's.
        for other in reversed(by_end[max(at - 64, 0) : at + 1]):
            if latest.end - other.end < _TOGETHER and other.part is latest.part and _pass_of(other) == own:
                return other
    return latest


def _pass_of(span: Span) -> str:
    return span.step.id.rpartition(">")[2].partition("/")[2] if span.step else ""


def _waits_for(span: Span, other: Span) -> bool:
    if span.part is None or other.part is None or span.part is other.part:
        return True
    loop = span.part.node.loop_id
    return bool(span.part.before >> other.part.node.index & 1 or (loop and loop == other.part.node.loop_id))


# Laying the spans out


Row = tuple[int, list[Span]]  # How deep it is nested, and what it shows.
_ROWS = 150
_UNFOLDED = 25  # More steps than this at one place in the text share a row.
_SLOW_ROWS = 3
_NOISE_SECONDS = 0.05
_SLOTS = 300  # Across a shared row.
_NESTED = 300  # In a run of no more steps than this, nested work is drawn under its step.
_PAUSES_SHARE = 0.15
_PAUSES = 50


def timeline(reading: Reading, scope: str, offset: int) -> Data:
    is_live = reading.state.status in ("running", "waiting")
    now = max(datetime.now(UTC), reading.events[-1].time) if is_live else reading.events[-1].time
    axis, rows, spans = reading.kept(("timeline", scope), (reading.seq, now), lambda: _laid_out(reading, scope, now))
    listed, page = paged(rows, offset, _ROWS)
    path = [span for span in spans if span.critical]
    return {
        "trail": trail(reading, scope),
        "rows": [_row(reading, axis, depth, group) for depth, group in listed],
        "ticks": axis.ticks(),
        "pauses": axis.pauses(),
        "critical": {"count": len(path), "seconds": dict(_seconds_by_kind(path))},
        "page": page,
    }


def _laid_out(reading: Reading, scope: str, now: datetime) -> tuple["_Axis", list[Row], list[Span]]:
    spans = spans_of(reading, scope, now)
    mark_critical(spans)
    return _Axis(reading, spans, now), list(_rows(reading, spans, now, 0)), spans


def _seconds_by_kind(path: list[Span]) -> defaultdict[str, float]:
    seconds: defaultdict[str, float] = defaultdict(float)
    for span, following in zip(path, [*path[1:], None], strict=False):
        end = min(span.end, following.start) if following else span.end
        seconds[span.kind] += (end - span.start).total_seconds()
    return seconds


def _rows(reading: Reading, spans: list[Span], now: datetime, depth: int) -> Iterator[Row]:
    groups: defaultdict[object, list[Span]] = defaultdict(list)
    for span in spans:
        is_folded = span.part and len(span.part.steps) > _UNFOLDED
        groups[(span.kind, id(span.part)) if is_folded else span].append(span)
    for group in groups.values():
        yield depth, group
        yield from ((depth + 1, [replace(span, is_slow=True)]) for span in _slowest(group))
        step = group[0].step if len(group) == 1 and group[0].kind == "step" else None
        if step and len(reading.state.steps) <= _NESTED and reading.holds_work(step):
            inner = spans_of(reading, f"{step.id}>", now)
            if group[0].critical:
                mark_critical(inner)
            yield from _rows(reading, inner, now, depth + 1)


def _slowest(group: list[Span]) -> list[Span]:
    """Those that took half as long again as the median, and more than a busy machine could account for."""
    usual = median(span.seconds for span in group)
    slowest = nlargest(_SLOW_ROWS, group, key=lambda span: span.seconds)
    return [span for span in slowest if span.seconds > max(usual * 1.5, usual + _NOISE_SECONDS)]


def _row(reading: Reading, axis: "_Axis", depth: int, group: list[Span]) -> Data:
    first, step = group[0], group[0].step
    row: Data = {
        "kind": first.kind,
        "depth": depth,
        "name": clip(first.name, 200),
        "state": leading_state(span.state for span in group),
        "count": len(group),
        "is_slow": first.is_slow,
        "critical": any(span.critical for span in group),
        "seconds": (max(span.end for span in group) - first.start).total_seconds(),
        "bars": _bars(axis, group),
    }
    if step and len(group) > 1:
        place = f"{scope_of(step.id)}{step.call.plan}.{step.call.line}:{step.call.tool}"
        row["to"] = {"steps": SLOWEST + place}
        row["detail"] = f"median {duration(median(span.seconds for span in group))}"
    elif step:
        row["to"] = {"step": step.id}
        if first.kind == "step":
            row["detail"] = call_text("", step.call.arguments, 60)[1:-1]
            row["inside"] = f"{step.id}>" if reading.holds_work(step) else None
    return row


def _bars(axis: "_Axis", group: list[Span]) -> list[Data]:
    """The bars of a row. Those that would touch on a screen are drawn as one."""
    bars: list[Data] = []
    for span in group:
        start, end = axis.place(span.start), axis.place(span.end)
        if bars and start - bars[-1]["end"] < 1 / _SLOTS:
            bars[-1] |= {"end": max(end, bars[-1]["end"]), "critical": span.critical or bars[-1]["critical"]}
        else:
            bars.append({"start": start, "end": end, "critical": span.critical})
    return bars


class _Axis:
    """Maps times to places between 0 and 1. Its labels count only the time in which the run was running."""

    def __init__(self, reading: Reading, spans: list[Span], now: datetime) -> None:
        first = spans[0].start if spans else now
        last = max((span.end for span in spans), default=now)
        pauses = [(before.time, after.time) for before, after in reading.pauses]
        if reading.state.waiting:
            stopped = next(event for event in reversed(reading.events) if isinstance(event, e.RunWaiting))
            pauses.append((stopped.time, now))
        inside = ((max(start, first), min(end, last)) for start, end in pauses)
        longest = sorted((pause for pause in inside if pause[0] < pause[1]), key=lambda pause: pause[0] - pause[1])
        self._pauses = sorted(longest[:_PAUSES])
        paused = sum((end - start).total_seconds() for start, end in self._pauses)
        self._running = max((last - first).total_seconds() - paused, 1e-3)
        widest = self._running * _PAUSES_SHARE / max(len(self._pauses), 1)
        self._times, self._offsets, self._clock = [first], [0.0], [0.0]  # Where each stretch starts.
        for start, end in self._pauses:
            ran = max((start - self._times[-1]).total_seconds(), 0)
            offset = self._offsets[-1] + ran
            self._times += [start, end]
            self._offsets += [offset, offset + min((end - start).total_seconds(), widest)]
            self._clock += [self._clock[-1] + ran] * 2
        self._width = max(self._offsets[-1] + (last - self._times[-1]).total_seconds(), 1e-3)

    def place(self, time: datetime) -> float:
        at = max(bisect_right(self._times, time) - 1, 0)
        since = (time - self._times[at]).total_seconds()
        if at % 2:
            length = (self._times[at + 1] - self._times[at]).total_seconds()
            since *= (self._offsets[at + 1] - self._offsets[at]) / length
        return round(min(max((self._offsets[at] + since) / self._width, 0), 1), 5)

    def pauses(self) -> list[Data]:
        return [
            {"start": self.place(start), "end": self.place(end), "seconds": (end - start).total_seconds()}
            for start, end in self._pauses
        ]

    def ticks(self) -> list[Data]:
        rough = max(self._running / 5, 1e-3)
        unit = 60.0 if rough > 60 else 1.0
        power = 10 ** math.floor(math.log10(rough / unit)) * unit
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
        ticks = []
        for seconds in (step * count for count in range(int(self._running / step) + 1)):
            at = bisect_right(self._clock, seconds) - 1 if seconds else 0
            place = (self._offsets[at] + seconds - self._clock[at]) / self._width
            ticks.append({"at": round(min(place, 1), 5), "label": duration(seconds) if seconds else "0"})
        return ticks
