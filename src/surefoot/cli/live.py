"""Progress in a terminal: the plan itself, redrawn as it is written and as it runs."""

import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial

from rich.console import Group
from rich.live import Live
from rich.text import Text

from surefoot import events as e
from surefoot.cli.command_output import MARGIN
from surefoot.cli.display import Display
from surefoot.cli.streams import Streams, folded
from surefoot.engine.state import RunState, StepRecord
from surefoot.errors import StoreError
from surefoot.formatting import duration, lines_of, visible
from surefoot.journal.store import Store
from surefoot.models.local.notices import notices_to, size
from surefoot.narration import heading, plan_name, progress_text, state_of
from surefoot.util.english import counted
from surefoot.values.preview import call_text, clip

_FRAME_SECONDS = 0.1
_KEPT_ROWS = 150


class LiveDisplay(Display):
    """The display for a terminal. Other threads only queue their news, so no slow screen or store holds up a run."""

    wants_words = True

    def __init__(self, streams: Streams, store: Store, shows_plans: bool = True, is_chat: bool = False) -> None:
        """In a chat, words are Markdown, and what stays on the screen is a line for each step."""
        super().__init__(streams, store, shows_plans)
        self._is_chat = is_chat
        self._board = Board()
        self._queue: deque[Callable[[], None]] = deque()
        self._lines: deque[tuple[str, str]] = deque()
        self._draft: str | None = None
        self._download = (0, 0)
        self._words = ""  # Of the answer so far. They pass with the board, and stdout then gets the whole.

    def event(self, event: e.Event) -> None:
        if isinstance(event, e.AnswerDelta):
            self._words += event.text
        elif isinstance(event, e.AnswerReset):
            self._words = ""
        else:
            super().event(event)

    def _in_turn(self, action: Callable[[], None]) -> None:
        self._queue.append(action)

    def _apply(self, event: e.Event) -> None:
        super()._apply(event)
        self._board.apply(event, self._state)
        if isinstance(event, e.PlanAccepted | e.PlanRejected) and not event.scope:
            self._draft = None

    def _tell(self, event: e.Event) -> None:
        is_command = self._tell_commands(event)
        if self._is_chat and not (is_command and isinstance(event, e.StepFinished)):
            self._list_steps(event)
        is_routine = isinstance(event, e.ApprovalExpired | e.Requested)  # If fresh reads differ, the request says so.
        if not (self._is_chat and is_routine):
            self._remark(event)

    def _say_step(self, line: str) -> None:
        room = max(self._streams.console.width - 2, 20)
        if line.startswith("done") and len(line) > room:
            line = f"{line[: room - 3]}..."
        self._streams.quote(line, "  ", style="dim")

    def draft(self, scope: str, text: str) -> None:
        if not scope:
            self._queue.append(partial(setattr, self, "_draft", text))

    def say(self, text: str) -> None:
        self._streams.say(text)

    def progress(self, done: int, total: int) -> None:
        self._download = done, total

    @contextmanager
    def watching(self) -> Iterator[None]:
        stop = threading.Event()
        painter = threading.Thread(target=self._paint_until, args=[stop], name="surefoot-display", daemon=True)
        self._streams.relay, self._words = lambda *line: self._lines.append(line), ""
        painter.start()
        try:
            with notices_to(self):
                yield
        finally:
            try:
                stop.set()
                painter.join()
            finally:
                self._streams.relay = None
            self._catch_up()

    def _paint_until(self, stop: threading.Event) -> None:
        console, began = self._streams.console, time.monotonic()
        live = Live(
            Group(), console=console, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False
        )
        with live:
            console.show_cursor()  # Or a kill, or Ctrl-Z, would leave the shell without one.
            while not stop.wait(_FRAME_SECONDS):
                self._catch_up()
                width, height = console.size
                words = self._answer_rows(width, height * 2 // 3 - 2)
                words += [Text(f"{MARGIN}{line}") for line in self._commands.unfinished()[-2:]]
                board = self._board.window(width, max(height - 3 - len(words), 1))
                board = [] if self._is_chat and self._words else board
                rows = [*board, *words, self._footer(time.monotonic() - began, width)]
                for row in rows:
                    row.truncate(width, overflow="ellipsis" if console.encoding.startswith("utf") else "crop")
                live.update(Group(*rows), refresh=True)
            live.update(Group())

    def _answer_rows(self, width: int, most: int) -> list[Text]:
        if not self._words or most < 1:
            return []
        if self._is_chat:
            from surefoot.cli.rendering import markdown_lines

            return [line.copy() for line in markdown_lines(self._words, width)[-most:]]
        lines = lines_of(self._words)[-most:]
        return [Text(piece) for line in lines for piece in folded(line, width)][-most:]

    def _catch_up(self) -> None:
        with suppress(StoreError):  # What could not be read is tried again for the next frame.
            for _ in range(len(self._queue)):
                self._queue[0]()
                self._queue.popleft()
        if self._draft is not None:
            self._board.draft(self._draft)
            self._draft = None
        if lines := [self._lines.popleft() for _ in range(len(self._lines))]:
            self._streams.console.print(Text("\n").join(Text(*line) for line in lines), soft_wrap=True)

    def _footer(self, seconds: float, width: int) -> Text:
        done, total = self._download
        if done < total:
            cells = max(min(width - 20, 30), 1)
            return Text(f"[{'#' * (cells * done // total):{cells}}] {done / total:4.0%} of {size(total)}", "cyan")
        return Text(visible(f"{self._board.activity()}, {duration(seconds)}"), "dim")

    def close(self) -> None:
        super().close()
        if not self._shows_plans:
            return
        # A plan that waits for a yes is shown with its request.
        waits = any(
            request.asked.about == "plan" and not request.asked.key.count(">")
            for request in self._state.pending.values()
        )
        console = self._streams.console
        for line in self._board.summary(console.width, _KEPT_ROWS, len(self._state.plans[""]) if waits else None):
            console.print(line)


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
    """A line of the board."""

    text: str
    plan: int
    line: int = 0  # A heading has none.
    is_inner: bool = False  # It stands for the steps inside that line's `delegate` or `subplan`.


class Board:
    """The plans as a progress display: each line beside the state of its steps."""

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
        """Update the board for an event, which `state` has already."""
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
        """The rows to leave on the screen. Of more than `most`: the first, the last, and those in trouble."""
        rows = [row for row in self.rows() if row.plan != without]
        kept = list(range(len(rows)))
        if len(rows) > most:
            troubled = [at for at, row in enumerate(rows) if self._tally(row).state not in ("", "done", "reused")]
            kept = sorted({*kept[: most // 3], *troubled[: most // 3], *kept[-(most // 3) :]})
        parts = self._parts([rows[at] for at in kept], width)
        for before, at, (margin, text, style) in zip([-1, *kept], kept, parts, strict=False):
            yield from _gap(at - before - 1)
            blank = " " * len(margin)
            for number, piece in enumerate(folded(text, width - len(blank))):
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
