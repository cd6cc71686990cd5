"""The commands that run no step: they look at plans, tools and runs, and copy, prune or erase what is stored."""

import os
import re
from contextlib import closing
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

from typer import Argument, Option

from surefoot.cli.app import TOOLS, Conversation, RunId, Status, app, reporting, takes
from surefoot.cli.config import LAST
from surefoot.errors import SurefootError
from surefoot.util.english import counted

if TYPE_CHECKING:
    from surefoot.cli.invocation import Invocation
    from surefoot.cli.streams import Streams
    from surefoot.events import Event
    from surefoot.tools.catalog import Catalog
    from surefoot.tools.tool import Tool


_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_TITLE_WIDTH = 100


@app.command()
@takes(*TOOLS, "json", "limits")
def check(
    invocation: "Invocation",
    file: Annotated[str, Argument(metavar="FILE", help="A written plan. - is standard input.")],
) -> Status:
    """List all the problems of a written plan."""
    streams, text = invocation.streams, invocation.read_plan(file)
    agent = invocation.agent(acts=False)
    problems, flows = agent.check(text), agent.flows(text)
    if invocation.as_json:
        streams.put_json({"problems": list(map(asdict, problems)), "flows": list(map(asdict, flows))})
    else:
        for line in (*map(str, problems), *(f"note: {flow}, so that step will ask a person" for flow in flows)):
            streams.put(line)
    streams.say(f"The plan has {counted(len(problems), 'problem')}." if problems else "The plan is sound.")
    return Status.FAILED if problems else Status.DONE


@app.command()
@takes(*TOOLS, "json")
def tools(invocation: "Invocation") -> Status:
    """List the tools as the planner sees them."""
    from surefoot.formatting import lines_of
    from surefoot.runtime import runtime_of
    from surefoot.tools.signatures import signatures

    streams, setup = invocation.streams, runtime_of(invocation.agent(acts=False)).setup.as_now()
    own, team = setup.vocabulary.tools, setup.vocabulary.specialists
    if invocation.as_json:
        streams.put_value([_tool_data(tool, setup.catalog) for tool in setup.catalog])
        return Status.DONE
    if not setup.catalog:
        streams.say("There are no tools. Give some with --dir FOLDER or --tools FILE.py.")
    parts = [signatures(own)] if own else []
    for name, catalog in team.items():
        parts.append(f"# Specialist {name}: {setup.specialists[name].description}\n{signatures(catalog)}")
    for line in lines_of("\n\n".join(parts)) if parts else ():
        streams.put(line)
    return Status.DONE


def _tool_data(tool: "Tool", catalog: "Catalog") -> object:
    names = ("name", "description", "parameters", "returns", "effect", "resource", "approval", "untrusted", "guarded")
    data = {name: getattr(tool, name) for name in names} | {"spelling": catalog.spelling(tool)}
    return data | ({"approval": "function"} if callable(tool.approval) else {})


@app.command()
@takes("scope", "store", "json")
def runs(
    invocation: "Invocation",
    last: Annotated[int | None, Option("--last", "-n", metavar="N", min=1, max=10**9, help="Only the newest.")] = None,
    conversation: Conversation = None,
) -> Status:
    """List the runs, newest first."""
    from surefoot.formatting import moment
    from surefoot.narration import standing
    from surefoot.runtime import runtime_of
    from surefoot.views.caveats import Caveats

    streams, store = invocation.streams, runtime_of(invocation.reader()).store
    filters: dict[str, Any] = {} if invocation.scope is None else {"scope": invocation.scope}
    if conversation is not None:  # An id is one scope's.
        filters = {"scope": invocation.own_scope, "conversation": conversation}
    found, caveats = store.runs(last, **filters), Caveats(store)
    if invocation.as_json:
        names = ("id", "goal", "title", "status", "started", "interrupted", "wakes_at", "scope", "conversation")
        streams.put_value([{name: getattr(run, name) for name in names} | {"caveat": caveats.of(run)} for run in found])
        return Status.DONE
    if not found:
        streams.say(f"There are no {'such ' * bool(filters)}runs in {store.name}.")
    for run in found:
        title = " ".join(run.goal.split()) or run.title
        status = standing("interrupted" if run.interrupted else "asleep" if run.asleep else run.status, caveats.of(run))
        cut = "..." * (len(title) > _TITLE_WIDTH)
        streams.put(f"{run.id}  {status:<11}  {moment(run.started)}  {title[:_TITLE_WIDTH]}{cut}")
    if any(run.interrupted for run in found):
        streams.say(f"No process has an interrupted run. Go on with: {invocation.command_line('resume', 'RUN')}")
    return Status.DONE


@app.command()
@takes("store", "json")
def show(
    invocation: "Invocation",
    run: RunId = LAST,
    file: Annotated[str | None, Argument(metavar="[FILE]", help="Where --html or --mermaid writes.")] = None,
    as_lines: Annotated[bool, Option("--jsonl", help="Export the journal as JSON Lines.")] = False,
    as_html: Annotated[bool, Option("--html", help="Write a self-contained report.")] = False,
    as_mermaid: Annotated[bool, Option("--mermaid", help="Print the graph as Mermaid text.")] = False,
) -> Status:
    """Tell why each step ran, with what, and what came of it."""
    from surefoot.cli.driver import tell_story
    from surefoot.journal.rows import payload

    forms = {"--json": invocation.as_json, "--jsonl": as_lines, "--html": as_html, "--mermaid": as_mermaid}
    if len(given := [flag for flag, is_given in forms.items() if is_given]) > 1:
        raise SurefootError(f"Give {given[0]} or {given[1]}, not both: each shows the run in a form of its own.")
    if file and not (as_html or as_mermaid):
        raise SurefootError(f"Give --html or --mermaid to say what to write to {file!r:.80}.")
    streams, reader, run = invocation.streams, invocation.reader(), invocation.id_of(run)
    if as_html or as_mermaid:
        return _draw(streams, reader.events(run), as_html, file)
    if as_lines:
        for event in reader.events(run):
            head = {"run_id": event.run_id, "seq": event.seq, "time": event.time, "kind": event.kind}
            streams.put_value(head | payload(event))
        return Status.DONE
    found = reader.get(run)
    if invocation.as_json:
        streams.put_json(found.to_dict())
        return Status.DONE
    tell_story(invocation, reader, found)
    return Status.DONE


def _draw(streams: "Streams", events: "list[Event]", as_html: bool, file: str | None) -> Status:
    from surefoot import views

    reading = views.Reading(events)
    text = views.report(reading) if as_html else views.mermaid(reading) + "\n"
    if as_html and not file and streams.out.isatty():
        file = f"run-{reading.state.id}.html"
    if not file:
        streams.put_text(text)
        return Status.DONE
    try:
        Path(os.path.expanduser(file)).write_text(text, encoding="utf-8", errors="replace")
    except (OSError, ValueError) as error:
        raise SurefootError(f"Cannot write {file!r:.200}: {getattr(error, 'strerror', None) or error}.") from None
    streams.say(f"Wrote {file}.")
    return Status.DONE


@app.command()
@takes("store", "json", "limits")
def replay(invocation: "Invocation", run: RunId) -> Status:
    """Evaluate a run again from its journal, with no tool or model."""
    from surefoot.cli.driver import put_answer

    found = invocation.reader(recorded := invocation.get(run)).replay(recorded.id)
    invocation.streams.say(f"Run {found.id} replays as it was recorded ({found.status}), with no tool or model called.")
    put_answer(invocation, found)
    return Status.DONE


@app.command()
@takes()
def copy(
    invocation: "Invocation",
    source: Annotated[str, Argument(metavar="FROM", help="A store, such as .surefoot/runs.db.")],
    target: Annotated[str, Argument(metavar="TO", help="Another, such as postgresql://USER@HOST/DATABASE.")],
) -> Status:
    """Copy all that one store holds into another."""
    from surefoot.journal import open_store
    from surefoot.journal.copying import copy_store
    from surefoot.journal.tables import TableStore

    with closing(open_store(source)) as old, closing(open_store(target)) as new:
        runs, notes = copy_store(cast(TableStore, old), cast(TableStore, new))
    invocation.streams.say(f"Copied {counted(runs, 'run')} and {counted(notes, 'other record')} to {new.name}.")
    return Status.DONE


@app.command()
@takes("store", "json")
def prune(
    invocation: "Invocation", older_than: Annotated[str, Option(metavar="AGE", help="Such as 30d or 12h.")]
) -> Status:
    """Delete the runs that ended longer ago than this."""
    if not (found := re.fullmatch(r"(\d{1,8}(?:\.\d+)?) ?([smhdw])", older_than.strip())):
        raise SurefootError(
            f"{older_than!r:.80} is not an age. Give a number and one of s, m, h, d and w, such as 30d."
        )
    pruned = invocation.reader().prune(timedelta(**{_UNITS[found[2]]: float(found[1])}))
    invocation.streams.say(f"Deleted {counted(len(pruned), 'run')}.")
    if invocation.as_json:
        invocation.streams.put_json(pruned)
    return Status.DONE


@app.command()
@takes(as_given=True)
def trust(_: object) -> Status:
    """Let a cloned folder's surefoot.toml be used, as it now is."""
    from surefoot.cli.trust import trust_file

    with reporting() as streams:
        streams.say(f"{trust_file()} is trusted until it changes.")
    return Status.DONE


@app.command()
@takes("dir", "store", "json")
def erase(invocation: "Invocation", scope: Annotated[str, Option(metavar="NAME", help="Whose data.")]) -> Status:
    """Delete a scope's runs, conversations, memory, skills, goals and undo records, for good."""
    from surefoot import erasing
    from surefoot.runtime import checked_name, runtime_of

    setup, folder = runtime_of(invocation.reader()).setup, invocation.settings().get("dir", "")
    erased = erasing.erase(setup, checked_name(scope, "A scope"), [folder])
    invocation.streams.say(f"Erased the scope {scope!r} from {setup.store.name}, with {counted(len(erased), 'run')}.")
    if invocation.as_json:
        invocation.streams.put_json(erased)
    return Status.DONE
