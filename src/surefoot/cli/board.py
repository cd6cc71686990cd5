"""The plan as a progress display: each line beside the state of its steps."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime

from rich.cells import chop_cells
from rich.text import Text

from surefoot import events as e
from surefoot.engine.state import RunState, StepRecord
from surefoot.formatting import duration, lines_of, visible
from surefoot.narration import heading, plan_name, progress_text, state_of
from surefoot.util.english import counted
from surefoot.values.preview import call_text, clip

# In the order in which they speak for a line whose steps differ.
_STYLES = {
    "in doubt": "bold yellow",
    "running": "cyan",
    "retrying": "yellow",
    "waiting": "yellow",
    "failed": "red",
    "denied": "red",
    "cancelled": "red",
    "undone": "magenta",
    "skipped": "blue",
    "done": "green",
    "reused": "green",
    "discarded": "dim",
}
_BUSY = ("running", "retrying")
_NARROW = 60  # Columns, below which times are left out.
_LONGEST_ROW = 1000


@dataclass
class Tally:
    """Steps folded to counts."""

    states: Counter[str] = field(default_factory=Counter)
    began: datetime | None = None
    latest: datetime | None = None
    busy: dict[str, StepRecord] = field(default_factory=dict)

    def move(self, step: StepRecord, before: str | None) -> None:
        if before:
            self.states[before] -= 1
        self.states[state_of(step)] += 1
        self.began = self.began or step.started
        self.latest = max(filter(None, (self.latest, step.ended)), default=None)
        if step.status in _BUSY:
            self.busy[step.id] = step
        else:
            self.busy.pop(step.id, None)

    @property
    def state(self) -> str:
        return next((state for state in _STYLES if self.states[state]), "")

    def label(self) -> str:
        state = self.state
        total = self.states.total() - (0 if state == "discarded" else self.states["discarded"])
        if total <= 1:
            return state
        if state in _BUSY:
            return f"{total - len(self.busy)} of {total}"
        return f"{total} {state}" if self.states[state] == total else f"{self.states[state]}/{total} {state}"

    def time(self) -> str:
        end = datetime.now(UTC) if self.busy else self.latest
        return duration((end - self.began).total_seconds()) if self.began and end else ""


@dataclass
class Row:
    text: str
    plan: int
    line: int = 0  # A heading has none.
    is_inner: bool = False  # It stands for the steps inside that line's `delegate` or `subplan`.


class Board:
    def __init__(self) -> None:
        self._plans: dict[int, list[Row]] = {}
        self._tallies: defaultdict[tuple[int, int, bool], Tally] = defaultdict(Tally)
        self._counted: dict[str, str] = {}  # The state under which each step is counted.
        self._accepted = 0
        self._focus = (0, 0)
        self._asking: dict[str, e.ModelAsked] = {}
        self._progress: e.StepProgressed | None = None
        self._rows: list[Row] | None = None

    def apply(self, event: e.Event, state: RunState) -> None:
        """`state` has the event already."""
        match event:
            case e.PlanAccepted(scope=""):
                self._accepted = event.number
                self._set(event.number, heading(event), event.text)
            case e.PlanEnded(scope="", ending="denied" | "edited"):
                self._plans[event.number][0].text += f" ({event.ending})"
                self._plans[event.number][1:], self._rows = [], None
            case e.PlanRejected(scope="") | e.RunFinished() | e.RunWaiting():
                self._plans.pop(self._accepted + 1, None)
                self._rows = None
            case e.ModelAsked():
                self._asking[event.key] = event
            case e.ModelReplied():
                self._asking.pop(event.key, None)
            case e.RunResumed():
                self._asking.clear()
            case e.StepProgressed():
                self._progress = event
        if (step := _step_of(event, state)) is not None:
            if self._progress and self._progress.step == step.id and step.status != "running":
                self._progress = None
            self._count(step, state)

    def draft(self, text: str) -> None:
        number = self._accepted + 1
        self._set(number, f"{plan_name('', number)}, being written", text)

    def _set(self, number: int, title: str, text: str) -> None:
        lines = lines_of(text) if text.strip() else []
        self._plans[number] = [Row(title, number), *(Row(line, number, at) for at, line in enumerate(lines, 1))]
        self._focus, self._rows = (number, len(lines) if number > self._accepted else 0), None

    def _count(self, step: StepRecord, state: RunState) -> None:
        outer = state.steps.get(step.id.partition(">")[0], step)
        key = outer.call.plan, outer.call.line, outer is not step
        if key[2] and key not in self._tallies:
            self._rows = None
        self._tallies[key].move(step, self._counted.get(step.id))
        self._counted[step.id] = state_of(step)
        if len(self._plans) <= self._accepted:
            self._focus = key[:2]

    def activity(self) -> str:
        if self._progress:
            return visible(" ".join(f"Step {self._progress.step}: {progress_text(self._progress)}".split()))
        if not self._asking:
            return counted(len(self._counted), "step")
        asked = next(reversed(self._asking.values()))
        return f"Asking {asked.model} ({asked.role})"

    def rows(self) -> list[Row]:
        if self._rows is None:
            self._rows = []
            for row in (row for rows in self._plans.values() for row in rows):
                self._rows.append(row)
                if (row.plan, row.line, True) in self._tallies:
                    self._rows.append(Row("", row.plan, row.line, is_inner=True))
        return self._rows

    def window(self, width: int, height: int) -> list[Text]:
        """The rows around the work in hand, in no more than `height` lines."""
        rows = self.rows()
        room = len(rows) if len(rows) <= height else max(height - 2, 1)
        busy = (key[:2] for key, tally in self._tallies.items() if tally.busy)
        focus = self._focus if len(self._plans) > self._accepted else min(busy, default=self._focus)
        centre = next((at for at, row in enumerate(rows) if (row.plan, row.line) >= focus), len(rows))
        start = min(max(centre - room // 2, 0), len(rows) - room)
        drawn = [margin.append(text, style) for margin, text, style in self._parts(rows[start : start + room], width)]
        return drawn if height < 3 else [*_gap(start), *drawn, *_gap(len(rows) - start - room)]

    def summary(self, width: int, most: int, without: int | None = None) -> Iterator[Text]:
        """For keeping. Of more than `most` rows: the first, the last, and those where something went wrong."""
        rows = [row for row in self.rows() if row.plan != without]
        kept = list(range(len(rows)))
        if len(rows) > most:
            troubled = [at for at, row in enumerate(rows) if self._tally(row).state not in ("", "done", "reused")]
            kept = sorted({*kept[: most // 3], *troubled[: most // 3], *kept[-(most // 3) :]})
        parts = self._parts([rows[at] for at in kept], width)
        for before, at, (margin, text, style) in zip([-1, *kept], kept, parts, strict=False):
            yield from _gap(at - before - 1)
            blank = " " * len(margin)
            for number, piece in enumerate(chop_cells(text, max(width - len(blank), 2)) or [""]):
                yield (Text(blank) if number else margin).append(piece, style)

    def _tally(self, row: Row) -> Tally:
        return self._tallies.get((row.plan, row.line, row.is_inner)) or Tally()

    def _parts(self, rows: list[Row], width: int) -> Iterator[tuple[Text, str, str]]:
        """For each row: its margin, its text, and that text's style."""
        tallies = [self._tally(row) for row in rows]
        label_width = max([len("running"), *(len(tally.label()) for tally in tallies)])
        number_width = len(str(max((row.line for row in rows), default=0)))
        for row, tally in zip(rows, tallies, strict=True):
            if not row.line:
                yield Text(), row.text, "bold"
                continue
            time = f" {tally.time():>7} " if width >= _NARROW else ""
            margin = Text.assemble(
                (f"{tally.label():>{label_width}}", _STYLES.get(tally.state, "")),
                (f"{time} {'' if row.is_inner else row.line:>{number_width}} | ", "dim"),
            )
            text = _inner(tally) if row.is_inner else row.text
            is_aside = row.is_inner or text.lstrip().startswith("#")
            yield margin, clip(text, _LONGEST_ROW), "dim" if is_aside else ""


def _step_of(event: e.Event, state: RunState) -> StepRecord | None:
    """The step whose state this event may have changed."""
    if isinstance(event, e.Decided):
        asked = (each.asked for each in reversed(state.requests.values()) if each.decided is event)
        return state.steps.get(next((each.step or "" for each in asked), ""))
    if isinstance(event, e.Reviewed):
        return state.steps.get(event.key.removeprefix("result:"))
    return state.steps.get(getattr(event, "step", None) or "")


def _inner(tally: Tally) -> str:
    if step := next(reversed(tally.busy.values()), None):
        return visible(f"  > {step.id} {call_text(step.call.tool, step.call.arguments)}")
    return f"  > {counted(tally.states.total(), 'step')} inside"


def _gap(count: int) -> list[Text]:
    return [Text(f"  ... {counted(count, 'more line')}", "dim")] if count > 0 else []
