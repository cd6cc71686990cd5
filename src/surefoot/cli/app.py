"""The Typer application that commands are added to, with the exit statuses and the flags that commands share."""

import inspect
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from enum import IntEnum
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option, Typer
from typer.core import TyperGroup

from surefoot.cli.config import LAST
from surefoot.errors import SurefootError

if TYPE_CHECKING:
    from surefoot.cli.invocation import Invocation
    from surefoot.cli.streams import Streams

_GROUPS = {
    "Start work": ("chat", "run", "plan", "skills"),
    "Decide": ("approve", "deny", "reply"),
    "Go on, or go back": ("resume", "fork", "undo", "cancel"),
    "Look": ("runs", "show", "replay", "tools", "check"),
    "Serve": ("serve", "mcp", "worker"),
    "Measure and train": ("eval", "train"),
    "World models": ("solve", "validate", "learn"),
}
_TOOLSETS = ("shell", "code", "web", "browser")
_OTHERS = "Look after data and settings"


class Status(IntEnum):
    """The command's exit status."""

    DONE = 0
    FAILED = 1
    BAD_INPUT = 2
    WAITING = 3
    INTERRUPTED = 130


def _exit_with(status: Status, **_: Any) -> None:
    raise Exit(int(status))


class _Grouped(TyperGroup):
    """Its help lists the commands by what they are for."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        rest, width = dict(self.commands), max(map(len, self.commands))
        groups = {title: [rest.pop(name) for name in names] for title, names in _GROUPS.items()}
        for title, commands in (groups | {_OTHERS: list(rest.values())}).items():
            with formatter.section(title):
                formatter.write_dl([(f"{each.name:{width}}", each.get_short_help_str(200)) for each in commands])


app = Typer(
    cls=_Grouped,
    result_callback=_exit_with,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog="Exit status: 0 done, 1 failed, 2 bad usage or input, 3 waiting for a person or a time, 130 interrupted.",
)


def takes(*names: str, as_given: bool = False) -> Callable[[Callable[..., Status]], Callable[..., Status]]:
    """Give a command these shared flags after its own. They reach it in its first parameter, an Invocation.

    With `as_given` that is a dict of them, for a command that has something to do before the engine is imported.
    """

    def decorate(work: Callable[..., Status]) -> Callable[..., Status]:
        def command(**given: Any) -> Status:
            from surefoot.cli.trust import trusted_settings

            flags = {name: given.pop(name) for name in names}
            if as_given:
                return work(flags, **given)
            with reporting() as streams, invoked(streams, trusted_settings(streams), flags) as invocation:
                return work(invocation, **given)

        _, *own = inspect.signature(work).parameters.values()
        kind = inspect.Parameter.KEYWORD_ONLY
        shared = [inspect.Parameter(name, kind, annotation=SHARED[name], default=None) for name in names]
        command.__name__, command.__doc__ = work.__name__, work.__doc__
        command.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
        return command

    return decorate


@contextmanager
def reporting() -> Iterator["Streams"]:
    """Give a command its streams, and turn a SurefootError into a message and an exit status."""
    from surefoot.cli.streams import open_streams, warnings_to

    with open_streams() as streams, warnings_to(streams):
        try:
            yield streams
        except SurefootError as error:
            streams.say_error(error)
            raise Exit(int(Status.BAD_INPUT)) from None


@contextmanager
def invoked(streams: "Streams", from_file: dict[str, Any], flags: dict[str, Any]) -> Iterator["Invocation"]:
    from surefoot.cli.invocation import Invocation
    from surefoot.tracing.export import exporting

    with exporting(streams.say):
        yield Invocation(streams, from_file, **flags)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"surefoot {version('surefoot')}")
        raise Exit


@app.callback()
def surefoot(
    version: Annotated[bool, Option("--version", callback=_print_version, help="Show the version and exit.")] = False,
) -> None:
    """Plan a goal as a small program, check it, and run it. Settings may stand in surefoot.toml."""


# Shared arguments and flags


def _flag(name: str, metavar: str, help: str, offered: Sequence[str] = ()) -> Any:
    completion = (lambda: list(offered)) if offered else None
    return Option(name, metavar=metavar, help=help, show_default=False, autocompletion=completion)


def _text(name: str, metavar: str, help: str) -> Any:
    return Annotated[str | None, _flag(name, metavar, help)]


def _list(name: str, metavar: str, help: str, offered: Sequence[str] = ()) -> Any:
    return Annotated[list[str] | None, _flag(name, metavar, help, offered)]


def _switch(*names: str, help: str) -> Any:
    return Annotated[bool | None, Option(*names, help=help)]


def _recent_runs(incomplete: str) -> list[str]:
    """For the shell's completion. It reads no settings, as nobody could be asked whether to trust them."""
    from surefoot.cli.trust import require_own_store
    from surefoot.journal import DEFAULT_LOCATION, open_store

    with suppress(SurefootError):
        require_own_store(DEFAULT_LOCATION)
        is_here = os.path.isfile(DEFAULT_LOCATION)
        return [LAST, *(run.id for run in (open_store(DEFAULT_LOCATION).runs(20) if is_here else ()))]
    return [LAST]


RunId = Annotated[
    str, Argument(metavar="RUN", help=f"A run's id, the start of it, or {LAST}.", autocompletion=_recent_runs)
]
RequestId = Annotated[str | None, Argument(metavar="REQUEST", help="Such as q1. Not needed if there is only one.")]
After = Annotated[
    str | None, _flag("--after", "RUN", f"An earlier run, or {LAST}. This one knows it, and has its tools.")
]
Attach = _list("--attach", "FILE", "A file for the plan, such as a log or an image. - is standard input. Repeatable.")
Conversation = _text("--conversation", "ID", "A conversation's id. Its runs know all that came before in it.")
DryRun = Annotated[bool, Option("--dry-run", help="Do the reads, and list the changes that would follow.")]
Resume = Annotated[bool, Option("--resume", help="Go on with the run at once.")]

# What `takes` can give a command. Most have the name of the setting that they stand for.
SHARED: dict[str, Any] = {
    "tools": _list("--tools", "FILE.py", "A file of @tool functions. Repeatable."),
    "dir": _text("--dir", "FOLDER", "A folder whose files and tables the built-in tools may use."),
    "mcp": _list("--mcp", "CONFIG.json", "MCP servers, as Claude Desktop, Cursor or VS Code saves them."),
    "toolsets": _list("--toolset", "NAME", "Turn on shell, code, web or browser. Repeatable.", _TOOLSETS),
    "model": _text("--model", "MODEL", "provider:name, or local."),
    "store": _text("--store", "STORE", "A file, by default .surefoot/runs.db, or a Postgres URL."),
    "strategy": _text("--strategy", "NAME", "plan (the default), tasks, stepwise, react, tree, graph or auto."),
    "critic": _switch("--critic/--no-critic", help="Have a model review plans and the answer."),
    "instructions": _text("--instructions", "TEXT", "Standing instructions for the planner."),
    "approve": _text("--approve", "WHEN", "Which plans ask first: writes (the default), plan (all) or never."),
    "undo_on_failure": _switch(
        "--undo-on-failure/--no-undo-on-failure", help="Take back the changes of a run that fails."
    ),
    "budget": _list(
        "--budget", "NAME=N", "Wait for a person at so many steps, model_calls, tokens, cost, seconds or replans."
    ),
    "limits": _list("--limit", "NAME=N", "Change a limit that an error has named. Repeatable."),
    "memory": _switch("--memory/--no-memory", help="Learn from earlier runs, and remember this one."),
    "scope": _text("--scope", "NAME", "Whose runs and memory. For a run it turns memory on, unless --no-memory."),
    "yes": _switch("--yes", "-y", help="Approve plans. What a tool's own rules ask about still waits."),
    "json": _switch("--json", help="Print JSON to stdout."),
}

TOOLS = ("tools", "dir", "mcp", "toolsets")
ACTING = (*TOOLS, "model", "store", "critic", "instructions", "limits")  # To go on with a run that has the rest.
PLANNING = (*ACTING, "strategy", "undo_on_failure", "budget", "memory", "scope")
AGENT = (*PLANNING, "approve")  # All that describes an agent.
