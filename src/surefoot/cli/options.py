"""The arguments and flags that several commands share."""

from typing import Annotated, Any

from typer import Argument, Option


def _flag(name: str, metavar: str, help: str) -> Any:
    return Option(name, metavar=metavar, help=help, show_default=False)


RunId = Annotated[str, Argument(metavar="RUN", help="A run's id, or the start of it.")]
RequestId = Annotated[str | None, Argument(metavar="REQUEST", help="Such as q1. Not needed if there is only one.")]

Tools = Annotated[list[str] | None, _flag("--tools", "FILE.py", "A file of @tool functions. Repeatable.")]
Folder = Annotated[str | None, _flag("--dir", "FOLDER", "A folder whose files and tables the built-in tools may use.")]
Mcp = Annotated[
    list[str] | None, _flag("--mcp", "CONFIG.json", "MCP servers, as Claude Desktop, Cursor or VS Code saves them.")
]
Toolsets = Annotated[list[str] | None, _flag("--toolset", "NAME", "Turn on shell, code, web or browser. Repeatable.")]
Model = Annotated[str | None, _flag("--model", "MODEL", "provider:name, or local.")]
Store = Annotated[str | None, _flag("--store", "STORE", "A file, by default .surefoot/runs.db, or a Postgres URL.")]
After = Annotated[str | None, _flag("--after", "RUN", "An earlier run that this one may refer to.")]
Strategy = Annotated[
    str | None, _flag("--strategy", "NAME", "plan (the default), tasks, stepwise, react, tree, graph or auto.")
]
Instructions = Annotated[str | None, _flag("--instructions", "TEXT", "Standing instructions for the planner.")]
Budget = Annotated[
    list[str] | None,
    _flag("--budget", "NAME=N", "Wait for a person at so many steps, model_calls, tokens, cost, seconds or replans."),
]
Limits = Annotated[list[str] | None, _flag("--limit", "NAME=N", "Change a limit that an error has named. Repeatable.")]
Critic = Annotated[bool | None, Option("--critic/--no-critic", help="Have a model review plans and the answer.")]
Memory = Annotated[bool | None, Option("--memory/--no-memory", help="Learn from earlier runs, and remember this one.")]
Scope = Annotated[str | None, _flag("--scope", "NAME", "Whose memory to use. For a run, it turns memory on.")]
UndoOnFailure = Annotated[
    bool | None, Option("--undo-on-failure/--no-undo-on-failure", help="Take back the changes of a run that fails.")
]

DryRun = Annotated[bool, Option("--dry-run", help="Do the reads, and list the changes that would follow.")]
Approve = Annotated[
    str | None, _flag("--approve", "WHEN", "Which plans ask first: writes (the default), plan (all) or never.")
]

Yes = Annotated[bool, Option("--yes", "-y", help="Approve plans. What a tool's own rules ask about still waits.")]
Json = Annotated[bool, Option("--json", help="Print JSON to stdout.")]
Resume = Annotated[bool, Option("--resume", help="Go on with the run at once.")]
