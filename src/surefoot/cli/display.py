"""Progress on stderr, as plain lines."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial

from surefoot import events as e
from surefoot.cli.command_output import CommandOutput
from surefoot.cli.rules import SHELL_TOOLS
from surefoot.cli.streams import Streams
from surefoot.engine.state import LEFT_OUT, TRIED, RunState
from surefoot.journal.store import Store
from surefoot.narration import heading, progress_text, remarks, step_line, verdict
from surefoot.protocols import Watcher
from surefoot.util.english import counted

_LINES_OF_A_LOOP = 10  # For each state. A loop's further steps are counted.
_BETWEEN_PROGRESS = timedelta(seconds=5)


class Display(Watcher):
    """The display for a pipe or a log: a line for each plan, decision and step that ends, and commands' output.

    `shows_plans` is off when the plan is the command's output.
    """

    def __init__(self, streams: Streams, store: Store, shows_plans: bool = True) -> None:
        self.run_id: str | None = None
        self.shown: set[str] = set()  # The plans that have been printed in full.
        self._streams = streams
        self._store = store
        self._shows_plans = shows_plans
        self._state = RunState([])
        self._seq = 0
        self._began = datetime.now(UTC)
        self._commands = CommandOutput(streams)
        self._ended: Counter[tuple[str, str]] = Counter()  # By place in the plan, and state.
        self._named = False
        self._progressed: datetime | None = None

    def event(self, event: e.Event) -> None:
        self.run_id = event.run_id
        self._in_turn(partial(self._receive, event))

    def _receive(self, event: e.Event) -> None:
        # Earlier events, and decisions recorded while the run had no owner, reach no watcher.
        gap = event.seq - self._seq - 1
        missed = self._store.load(event.run_id, self._seq, gap) if gap > 0 else []
        self._seq = event.seq
        for each in (*missed, event):
            self._apply(each)

    def _in_turn(self, action: Callable[[], None]) -> None:
        action()

    def _apply(self, event: e.Event) -> None:
        self._state.apply(event)
        if event.time >= self._began:
            self._tell(event)

    def output(self, step: str, stream: str, text: str) -> None:
        self._commands.add(step, stream, text)
        self._in_turn(partial(self._commands.show, step))

    def _tell(self, event: e.Event) -> None:
        say = self._streams.say
        if not self._named:
            self._named = True
            say(f"Run {event.run_id}")
        match event:
            case e.PlanAccepted() if self._shows_plans:
                say(f"{heading(event)}:")
                self._streams.show_plan(event.text)
                self.shown.add(event.text)
            case e.StepProgressed() if not self._progressed or event.time - self._progressed > _BETWEEN_PROGRESS:
                self._progressed = event.time
                say(f"{'running':<9} {event.step}  {progress_text(event)}")
            case e.Decided():
                say(f"Request {event.request} was {verdict(event)}.")
        self._tell_commands(event)
        self._list_steps(event)
        self._remark(event)

    def _tell_commands(self, event: e.Event) -> bool:
        """Gives whether the event is the start or the end of a command."""
        if not isinstance(event, e.StepStarted | e.StepFinished | e.StepFailed | e.StepDropped):
            return False
        if (call := self._state.steps[event.step].call).tool not in SHELL_TOOLS:
            return False
        if isinstance(event, e.StepStarted):
            return self._commands.begin(event.step, call.arguments)
        return self._commands.end(event.step, event.result if isinstance(event, e.StepFinished) else None)

    def _list_steps(self, event: e.Event) -> None:
        if isinstance(event, e.StepFinished | e.StepFailed | e.StepReused | e.StepDropped):
            step = self._state.steps[event.step]
            if step.error == LEFT_OUT or TRIED in step.id:  # The notes name the first, and no plan has the second.
                return
            place = ">".join(part.partition("/")[0] for part in step.id.split(">"))
            self._ended[place, step.status] += 1
            if self._ended[place, step.status] <= _LINES_OF_A_LOOP:
                self._say_step(step_line(step))
        elif isinstance(event, e.PlanEnded) and not event.scope:
            self._count_the_rest()

    def _say_step(self, line: str) -> None:
        self._streams.say(line)

    def _remark(self, event: e.Event) -> None:
        for line in remarks(event, self._state):
            self._streams.quote(line, "")

    def _count_the_rest(self) -> None:
        for (place, status), count in self._ended.items():
            if count > _LINES_OF_A_LOOP:
                self._say_step(f"{status:<9} {place}  and {counted(count - _LINES_OF_A_LOOP, 'more step')}")
        self._ended.clear()

    @contextmanager
    def watching(self) -> Iterator[None]:
        yield

    def close(self) -> None:
        """Leave a record of where the run stands."""
        self._count_the_rest()
