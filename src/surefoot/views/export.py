"""A run as a file: a self-contained HTML report, or its graph as Mermaid text."""

import base64
import hashlib
import json
import re
from collections import deque
from collections.abc import Iterator
from html import escape
from importlib.resources import files
from itertools import count
from typing import Any, get_args

from surefoot.formatting import html_page, legible
from surefoot.narration import answer_title, caveat_of, heading, standing, state_of, step_line
from surefoot.values.preview import clip, preview
from surefoot.views.graph import graph
from surefoot.views.index import view
from surefoot.views.reading import Reading
from surefoot.views.results import Form, exported
from surefoot.views.values import Data

_ROOM = 12_000_000  # Characters of views. What does not fit is left out, and the report says so where it is wanted.
_Key = tuple[str, str, int]  # A view, the part of the run, and an offset.
_FORMS: dict[str, Form] = {f"as {form}": form for form in get_args(Form)}
_PLAIN_STEPS = 200
_TABS = ("text", "graph", "timeline")
_IMPORT = re.compile(r'^import (\{[^}]*\}) from "\./([\w-]+\.js)";$', re.MULTILINE)
_EXPORT = re.compile(r"^export ((?:async )?(?:function|const|class) (\w+))", re.MULTILINE)


def report(reading: Reading) -> str:
    """One HTML file that holds the page's own drawing code, and the views that it may ask for."""
    licence = f"/*\n{_asset('vendor/dagre.LICENSE.txt')}*/"
    script = "\n".join([licence, _asset("vendor/dagre.min.js"), "const modules = {};", *_modules("report.js", set())])
    script = re.sub(r"[^\0-\x7f]", lambda found: json.dumps(found[0])[1:-1], script)  # No pipe can garble ASCII.
    style = "\n".join(_asset(f"css/{name}.css") for name in ("base", "run", "values", "charts", "cards"))
    allowed = f"script-src {_digest(script)}; style-src {_digest(style)}; img-src data:"
    views = "{" + ",".join(_views(reading)) + "}"
    for character in "<>&":  # So that nothing in the data can end its element.
        views = views.replace(character, f"\\u{ord(character):04x}")
    title = " ".join(reading.state.start.goal.split())[:80] or f"Run {reading.state.id}"
    body = f"""<main id="main" class="plain">
{"".join(_without_scripts(reading))}
</main>
<script type="application/json" id="views">{views}</script>
<script>{script}</script>"""
    return html_page(_text(title), style, allowed, body)


def _asset(name: str) -> str:
    return files("surefoot").joinpath(f"web/static/{name}").read_text("utf-8")


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _modules(name: str, seen: set[str]) -> Iterator[str]:
    """A module after those that it imports, each as a function, since a file cannot import from itself."""
    if name not in seen:
        seen.add(name)
        source = _asset(f"js/{name}")
        for _, imported in _IMPORT.findall(source):
            yield from _modules(imported, seen)
        exports = ", ".join(exported for _, exported in _EXPORT.findall(source))
        body = _EXPORT.sub(r"\1", _IMPORT.sub(r'const \1 = modules["\2"];', source))
        yield f'modules["{name}"] = (() => {{\n"use strict";\n{body}\nreturn {{ {exports} }};\n}})();'


def _views(reading: Reading) -> Iterator[str]:
    """Members of a JSON object: the overviews, then the steps in trouble, and then all that those lead to."""
    troubled = [step.id for step in reading.state.steps.values() if state_of(step) not in ("done", "reused")]
    queue = deque((name, "", 0) for name in ("summary", *_TABS, "changes", "events"))
    queue += [("steps", f"={state}", 0) for state in ("", *dict.fromkeys(map(state_of, reading.state.steps.values())))]
    queue += [("step", step_id, 0) for step_id in troubled[:100]]
    values: deque[_Key] = deque()  # More of the steps' values, which comes last.
    seen, room = set(), _ROOM
    while (queue or values) and room > 0:
        if (key := (queue or values).popleft()) not in seen:
            seen.add(key)
            name, at, offset = key
            form = _FORMS.get(name)
            data: Data = {"text": exported(reading, at, form)} if form else view(reading, *key)
            member = f"{json.dumps(f'{name}|{at}|{offset}')}:{json.dumps(data, separators=(',', ':'))}"
            if form and len(member) > room // 2:
                continue
            room -= len(member)
            yield member
            queue += _links(data)
            for shown in (data, *map(data.get, ("answer", "arguments", "result", "chart")), *data.get("charts", ())):
                if isinstance(shown, dict) and "source" in shown:
                    (queue if name == "summary" else values).extend(_more_of(shown))
            if name == "steps":
                queue.append((name, data["other_order"], 0))
            if (page := data.get("page")) and page["offset"] + page["size"] < page["total"]:
                queue.append((*key[:2], page["offset"] + page["size"]))


def _more_of(shown: Data, at: str = "") -> Iterator[_Key]:
    """What the page may ask about a value: its exports, its next page, and the same for the tables and lists in it."""
    at = at or shown["source"]["at"]
    word, sign, step = at.partition("@")
    own = "/".join([word, *map(str, shown.get("path", ()))]) + sign + step
    forms = shown["source"]["forms"] if "source" in shown else ["tsv", "csv"] * (shown["kind"] == "table")
    yield from ((f"as {form}", own, 0) for form in forms)
    if shown["kind"] == "chart":
        yield "result", own, 0
    if "total" in shown and (end := shown["offset"] + len(shown.get("rows") or shown["fields"])) < shown["total"]:
        yield "result", own, end
    for field in shown.get("fields", ()):
        yield from _more_of(field["value"], at)


def _links(data: Any) -> Iterator[_Key]:
    if isinstance(data, dict):
        for name, at in (data["to"] if isinstance(data.get("to"), dict) else {}).items():
            yield name, at, 0
        if data.get("inside"):
            yield from ((tab, data["inside"], 0) for tab in _TABS)
        data = [item for key, item in data.items() if key not in ("arguments", "result", "answer", "fields", "rows")]
    for item in data if isinstance(data, list) else ():
        if isinstance(item, dict | list):
            yield from _links(item)


def _text(text: str) -> str:
    return escape(legible(text)).encode("ascii", "xmlcharrefreplace").decode()


def _without_scripts(reading: Reading) -> Iterator[str]:
    """The report as plain HTML, for mail programs and CI servers. Where scripts run, they draw over it."""
    state = reading.state
    yield f"<h1>{_text(clip(state.start.goal, 10_000) or 'A written plan')}</h1>\n"
    yield f"<p>Run {_text(state.id)}: {standing(state.status, caveat_of(state))}</p>\n"
    if (finish := state.finish) and finish.error:
        yield f"<h2>Error</h2><pre>{_text(clip(finish.error, 8000))}</pre>\n"
    if finish and finish.answer is not None:
        answer = clip(finish.answer, 20_000) if isinstance(finish.answer, str) else preview(finish.answer, 20_000)
        yield f"<h2>{answer_title(state)}</h2><pre>{_text(answer)}</pre>\n"
    summary = view(reading, "summary")
    for chart in summary["charts"]:
        if url := view(reading, "result", chart["source"]["at"]).get("url"):
            yield f'<img src="{url}" alt="{_text(chart["text"])}">\n'
    if notes := summary["notes"]:
        yield f"<h2>Notes</h2><ul>{''.join(f'<li>{_text(note)}</li>' for note in notes)}</ul>\n"
    for plan in reading.plans("")[-10:]:
        yield f"<h2>{_text(heading(plan.accepted))}</h2><pre>{_text(clip(plan.accepted.text, 20_000))}</pre>\n"
    lines = [step_line(step) for step in list(state.steps.values())[:_PLAIN_STEPS]]
    lines += [f"... {len(state.steps):,} in all"] * (len(state.steps) > _PLAIN_STEPS)
    yield "<h2>Steps</h2><pre>" + _text("\n".join(lines)) + "</pre>"


# Mermaid


_NODES = 200  # Mermaid itself draws no more than 500 edges, or 50,000 characters.
_EDGES = 450
_SHAPES = {"branch": '{{"%s"}}', "check": '{{"%s"}}', "ending": '(["%s"])', "plan": '[/"%s"/]'}
_COLOURS = {
    "done": ("#e7f6ec", "#1a7f45"),
    "failed": ("#fdecea", "#c5302b"),
    "waiting": ("#fff4dc", "#9a6400"),
    "running": ("#e8efff", "#2857d6"),
    "idle": ("#f4f5f7", "#8a919e"),
}
_TONES = {"reused": "done", "denied": "failed", "in doubt": "waiting", "retrying": "running"}


def mermaid(reading: Reading) -> str:
    """The graph as Mermaid text, for a README, a pull request or a wiki."""
    lines = ["flowchart TD", *_Drawing(reading).scope("", "    ")]
    lines += [f"    classDef {tone} fill:{fill},stroke:{line},color:#1b1f27" for tone, (fill, line) in _COLOURS.items()]
    return "\n".join(lines)


class _Drawing:
    """Writes the nodes and edges of nested scopes, within Mermaid's limits."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._numbers = count(1)
        self._nodes, self._edges = _NODES, _EDGES

    def scope(self, scope: str, indent: str) -> Iterator[str]:
        data = legible(graph(self._reading, scope, 0, self._nodes))
        edges = data["edges"][: self._edges]
        self._nodes, self._edges = self._nodes - len(data["nodes"]), self._edges - len(edges)
        names = {node["id"]: f"n{next(self._numbers)}" for node in data["nodes"]}
        for node in data["nodes"]:
            name = names[node["id"]]
            if node.get("inside") and self._nodes > 0:
                yield f'{indent}subgraph {name}["{_escaped(node["text"])}"]'
                yield from self.scope(node["inside"], indent + "    ")
                yield f"{indent}end"
            else:
                tone = _TONES.get(node["state"], node["state"])
                shape = _SHAPES.get(node["kind"], '[["%s"]]' if node["loop"] else '["%s"]')
                yield f"{indent}{name}{shape % _label(node)}:::{tone if tone in _COLOURS else 'idle'}"
        for edge in edges:
            yield f"{indent}{names[edge['from']]} {'-->' if edge['kind'] == 'data' else '-.->'} {names[edge['to']]}"
        if more := data["page"]["total"] - len(data["nodes"]):
            yield f'{indent}n{next(self._numbers)}["and {more:,} more"]:::idle'
        elif not names:
            yield f'{indent}n{next(self._numbers)}["no plan"]:::idle'


def _label(node: Data) -> str:
    name = node["name"] + (f" x{node['count']:,}" if node.get("count", 1) > 1 else "")
    about = {"step": node["title"] or node["loop"], "ending": ""}.get(node["kind"], node["text"])
    return "<br>".join(_escaped(part) for part in (name, about, node["state"]) if part)


def _escaped(text: str) -> str:
    """A label with all but plain characters numbered, as Mermaid reads markup and directives even in quotes."""
    text = text if len(text) <= 60 else f"{text[:57]}..."
    return re.sub(r"[^\w .,()=+'/?!-]", lambda found: f"#{ord(found[0])};", text)
