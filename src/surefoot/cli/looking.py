"""The commands that run no step."""

import os
import re
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path

from surefoot.cli import report, requests
from surefoot.cli.invocation import Invocation, read_plan
from surefoot.cli.status import Status
from surefoot.cli.story import Story
from surefoot.cli.streams import Streams
from surefoot.errors import SurefootError
from surefoot.events import Event
from surefoot.formatting import lines_of, moment
from surefoot.journal.rows import payload
from surefoot.runtime import runtime_of
from surefoot.tools.catalog import Catalog
from surefoot.tools.signatures import signatures
from surefoot.tools.tool import Tool
from surefoot.util.english import counted
from surefoot.values.codec import readable

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_TITLE_WIDTH = 100


def check(invocation: Invocation, file: str) -> Status:
    streams, text = invocation.streams, read_plan(file)
    agent = invocation.agent(acts=False)
    problems, flows = agent.check(text), agent.flows(text)
    if invocation.as_json:
        streams.put_json({"problems": list(map(asdict, problems)), "flows": list(map(asdict, flows))})
    else:
        for line in (*map(str, problems), *(f"note: {flow}, so that step will ask a person" for flow in flows)):
            streams.put(line)
    streams.say(f"The plan has {counted(len(problems), 'problem')}." if problems else "The plan is sound.")
    return Status.FAILED if problems else Status.DONE


def tools(invocation: Invocation) -> Status:
    streams, setup = invocation.streams, runtime_of(invocation.agent(acts=False)).setup.with_skills()
    own, team = setup.vocabulary.tools, setup.vocabulary.specialists
    if invocation.as_json:
        streams.put_json([_tool_data(tool, setup.catalog) for tool in setup.catalog])
        return Status.DONE
    if not setup.catalog:
        streams.say("There are no tools. Give some with --dir FOLDER or --tools FILE.py.")
    parts = [signatures(own)] if own else []
    for name, catalog in team.items():
        parts.append(f"# Specialist {name}: {setup.specialists[name].description}\n{signatures(catalog)}")
    for line in lines_of("\n\n".join(parts)) if parts else ():
        streams.put(line)
    return Status.DONE


def _tool_data(tool: Tool, catalog: Catalog) -> object:
    names = ("name", "description", "parameters", "returns", "effect", "resource", "approval", "untrusted", "guarded")
    return readable({name: getattr(tool, name) for name in names} | {"spelling": catalog.spelling(tool)})


def runs(invocation: Invocation, last: int | None) -> Status:
    streams, store = invocation.streams, runtime_of(invocation.reader()).store
    found = store.runs(last)
    if invocation.as_json:
        names = ("id", "goal", "title", "status", "started", "interrupted")
        streams.put_json([readable({name: getattr(run, name) for name in names}) for run in found])
        return Status.DONE
    if not found:
        streams.say(f"There are no runs in {store.name}.")
    for run in found:
        title = " ".join(run.goal.split()) or run.title
        status, cut = "interrupted" if run.interrupted else run.status, "..." * (len(title) > _TITLE_WIDTH)
        streams.put(f"{run.id}  {status:<11}  {moment(run.started)}  {title[:_TITLE_WIDTH]}{cut}")
    if any(run.interrupted for run in found):
        streams.say(f"No process has an interrupted run. Go on with: {invocation.command_line('resume', 'RUN')}")
    return Status.DONE


def show(
    invocation: Invocation,
    run_id: str,
    as_lines: bool,
    as_html: bool = False,
    as_mermaid: bool = False,
    file: str | None = None,
) -> Status:
    forms = {"--json": invocation.as_json, "--jsonl": as_lines, "--html": as_html, "--mermaid": as_mermaid}
    if len(given := [flag for flag, is_given in forms.items() if is_given]) > 1:
        raise SurefootError(f"Give {given[0]} or {given[1]}, not both: each shows the run in a form of its own.")
    if file and not (as_html or as_mermaid):
        raise SurefootError(f"Give --html or --mermaid to say what to write to {file!r:.80}.")
    streams, reader = invocation.streams, invocation.reader()
    if as_html or as_mermaid:
        return _draw(streams, reader.events(run_id), as_html, file)
    if as_lines:
        for event in reader.events(run_id):
            head = {"run_id": event.run_id, "seq": event.seq, "time": event.time, "kind": event.kind}
            streams.put_json(readable(head | payload(event)))
        return Status.DONE
    run = reader.get(run_id)
    if invocation.as_json:
        streams.put_json(run.to_dict())
        return Status.DONE
    events = [event for event in reader.events(run.id) if event.seq <= run._state.seq]  # It may be running now.
    for line in Story(run._state, events).lines():
        streams.put(line)
    for request in run.pending:
        streams.put(f"{requests.title(request)}: {request.message}")
        for way in requests.ways(invocation, run, request):
            streams.put(f"    {way}")
    if run.interrupted:
        streams.put(f"No process has this run. Go on with: {invocation.command_line('resume', run.id)}")
    return Status.DONE


def _draw(streams: Streams, events: list[Event], as_html: bool, file: str | None) -> Status:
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


def replay(invocation: Invocation, run_id: str) -> Status:
    run = invocation.reader(invocation.get(run_id)).replay(run_id)
    invocation.streams.say(f"Run {run.id} replays as it was recorded ({run.status}), with no tool or model called.")
    report.put_answer(invocation, run)
    return Status.DONE


def prune(invocation: Invocation, age: str) -> Status:
    if not (found := re.fullmatch(r"(\d{1,8}(?:\.\d+)?) ?([smhdw])", age.strip())):
        raise SurefootError(f"{age!r:.80} is not an age. Give a number and one of s, m, h, d and w, such as 30d.")
    pruned = invocation.reader().prune(timedelta(**{_UNITS[found[2]]: float(found[1])}))
    invocation.streams.say(f"Deleted {counted(len(pruned), 'run')}.")
    if invocation.as_json:
        invocation.streams.put_json(pruned)
    return Status.DONE
