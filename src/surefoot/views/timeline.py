"""A scope against time. Stretches in which no process had the run are squeezed, so a long wait hides nothing."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime

from surefoot import events as e
from surefoot.formatting import duration
from surefoot.values.preview import call_text, clip
from surefoot.views.network import leading_state
from surefoot.views.reading import Reading, scope_of
from surefoot.views.spans import Span, mark_critical, spans_of
from surefoot.views.steps import trail
from surefoot.views.values import Data, paged

Row = tuple[int, list[Span]]  # How deep it is nested, and what it shows.
_ROWS = 150
_UNFOLDED = 25  # More steps than this at one place in the text share a row.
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
        step = group[0].step if len(group) == 1 and group[0].kind == "step" else None
        if step and len(reading.state.steps) <= _NESTED and reading.holds_work(step):
            inner = spans_of(reading, f"{step.id}>", now)
            if group[0].critical:
                mark_critical(inner)
            yield from _rows(reading, inner, now, depth + 1)


def _row(reading: Reading, axis: "_Axis", depth: int, group: list[Span]) -> Data:
    first, step = group[0], group[0].step
    row: Data = {
        "kind": first.kind,
        "depth": depth,
        "name": clip(first.name, 200),
        "state": leading_state(span.state for span in group),
        "count": len(group),
        "critical": any(span.critical for span in group),
        "seconds": (max(span.end for span in group) - first.start).total_seconds(),
        "bars": _bars(axis, group),
    }
    if step and len(group) > 1:
        place = f"{scope_of(step.id)}{step.call.plan}.{step.call.line}:{step.call.tool}"
        row["to"] = {"steps": place}
    elif step:
        row["to"] = {"step": step.id}
        if first.kind == "step":
            row["detail"] = call_text("", step.call.arguments, 60)[1:-1]
            row["inside"] = f"{step.id}>" if reading.holds_work(step) else None
    return row


def _bars(axis: "_Axis", group: list[Span]) -> list[Data]:
    """Those that would touch on a screen are drawn as one."""
    bars: list[Data] = []
    for span in group:
        start, end = axis.place(span.start), axis.place(span.end)
        if bars and start - bars[-1]["end"] < 1 / _SLOTS:
            bars[-1] |= {"end": max(end, bars[-1]["end"]), "critical": span.critical or bars[-1]["critical"]}
        else:
            bars.append({"start": start, "end": end, "critical": span.critical})
    return bars


class _Axis:
    """From times to places between 0 and 1. Its labels count only the time in which the run was running."""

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
