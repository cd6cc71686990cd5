"""What a user's functions may know about a run, and a tool about its step."""

import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from inspect import signature
from typing import Any, Generic, NamedTuple, Protocol

from typing_extensions import TypeVar

from surefoot.errors import SurefootError

Deps = TypeVar("Deps", default=Any)


@dataclass(frozen=True)
class Context(Generic[Deps]):
    """Whose run it is, and the live objects that it was given. Hooks get it, as do functions that choose for a run."""

    run_id: str = ""
    scope: str | None = None
    conversation: str | None = None
    deps: Deps = field(default=None, repr=False)  # type: ignore[assignment]


# The run whose tool is being called. A run that the tool starts belongs to the same scope.
calling_run: ContextVar[Context[Any] | None] = ContextVar("calling_run", default=None)


@dataclass(frozen=True)
class PreviewContext(Context[Deps]):
    """For a `preview` function. Those of one change set are called in order, and share `notes`."""

    notes: dict[Any, Any] = field(default_factory=dict)  # Such as a file's text after the changes so far.


class Preview(NamedTuple):
    """What a `preview` function may give in place of a sentence.

    Such a function may also take a context. Those of one change set are called in order and share the dict
    `context.notes`, so that each can allow for the changes before it.
    """

    summary: str = ""
    diff: str | None = None


def takes_two(function: Callable[..., Any]) -> bool:
    with suppress(TypeError, ValueError):
        return bool(signature(function).bind(None, None))
    return False


def takes_context(function: Callable[..., Any]) -> bool:
    with suppress(TypeError, ValueError):  # A built-in may have no signature.
        return "context" in list(signature(function).parameters)[2:]
    return False


class Question(BaseException):
    """Ends an attempt, so that its step can wait for a person. It is no Exception, so a tool does not catch it."""

    def __init__(self, key: str, text: str, schema: dict[str, Any] | None, held: bool, kept: Any = None) -> None:
        self.key = key
        self.text = text
        self.schema = schema
        self.held = held
        self.kept = kept


class Declined(PermissionError):
    """A person would not answer a tool's question."""


class Line(Protocol):
    """From a tool, on any thread, to its run."""

    resumes_held: bool  # The last attempt ended in a question, with its call held open.
    kept: Any  # What that question was given to keep.

    def progress(self, message: str, done: float | None, total: float | None) -> None: ...

    def output(self, stream: str, text: str, is_last: bool) -> None: ...

    def ask(self, question: str, schema: dict[str, Any] | None, held: bool = False, kept: Any = None) -> Any:
        """The reply. Raises Declined, or Question if there is no decision yet."""


class ToolContext(Generic[Deps]):
    """Filled in for a tool's parameter of this type. The planner never sees it.

    `key` is the same on every attempt at a step, in any process: pass it to services as an idempotency key.
    `scope`, `conversation` and `deps` are the run's. `ToolContext[Session]` gives `deps` that type.
    """

    def __init__(
        self,
        key: str,
        run_id: str,
        step_id: str,
        secret: Callable[[str], str],
        line: Line | None = None,
        run: Context[Deps] = Context(),
    ) -> None:
        self._own_run = run
        self.scope = run.scope
        self.conversation = run.conversation
        self.deps = run.deps
        self.key = key
        self.run_id = run_id
        self.step_id = step_id
        self._secret = secret
        self._line = line
        self._notes: list[str] = []
        self._lock = threading.Lock()
        self._stoppers: list[Callable[[], object]] | None = []

    def secret(self, name: str) -> str:
        """The value of a named secret, which is from then on kept out of the journal, prompts and errors."""
        return self._secret(name)

    def progress(self, message: str = "", done: float | None = None, total: float | None = None) -> None:
        """Tell whoever watches how far the step has got. A few reports a second are kept."""
        if self._line:
            self._line.progress(message, done, total)

    def note(self, text: str) -> None:
        """Tell the person who gets the answer something about this result, such as what was assumed in reading it."""
        self._notes.append(str(text))

    def _output(self, stream: str, text: str, is_last: bool = False) -> None:
        """Show whoever watches what a command prints, as it comes."""
        if self._line:
            self._line.output(stream, text, is_last)

    def _ask(self, question: str, schema: dict[str, Any] | None, held: bool = False, kept: Any = None) -> Any:
        """A person's reply. Until there is one the call ends here, and it is made again from its start.

        It is private because that would repeat whatever a write had done before asking. `held` says that the caller
        keeps its call open meanwhile, to take it up again. `kept` is data for the next attempt, in any process.
        With no schema, it asks for a yes.
        """
        if self._line is None:
            raise SurefootError("Only a tool that is called by a run can ask a question.")
        return self._line.ask(question, schema, held, kept)

    @property
    def _run(self) -> Context[Deps]:
        """A tool that another tool calls as a plain function has no run of its own, and serves that one's."""
        return self._own_run if self.run_id else calling_run.get() or self._own_run

    @property
    def _resumes_held(self) -> bool:
        return self._line is not None and self._line.resumes_held

    @property
    def _kept(self) -> Any:
        return self._line and self._line.kept

    @property
    def cancelled(self) -> bool:
        """Whether the step was cancelled or timed out. A thread cannot be stopped, so a long tool should look."""
        return self._stoppers is None

    def on_cancel(self, stop: Callable[[], object]) -> None:
        """Have `stop` called if the step is cancelled or times out, for example to kill a child process."""
        with self._lock:
            if self._stoppers is not None:
                self._stoppers.append(stop)
                return
        stop()

    def _cancel(self) -> None:
        with self._lock:
            stoppers, self._stoppers = self._stoppers or [], None
        for stop in stoppers:
            with suppress(Exception):  # One that fails must not keep the others from running.
                stop()
