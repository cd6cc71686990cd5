"""The graph as Mermaid text, for a README, a pull request or a wiki."""

import re
from collections.abc import Iterator
from itertools import count

from surefoot.views.graph import graph
from surefoot.views.reading import Reading
from surefoot.views.values import Data, legible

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
    lines = ["flowchart TD", *_Drawing(reading).scope("", "    ")]
    lines += [f"    classDef {tone} fill:{fill},stroke:{line},color:#1b1f27" for tone, (fill, line) in _COLOURS.items()]
    return "\n".join(lines)


class _Drawing:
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
    """Within quotes, Mermaid still reads markup, entities and directives, so all but plain characters are numbered."""
    text = text if len(text) <= 60 else f"{text[:57]}..."
    return re.sub(r"[^\w .,()=+'/?!-]", lambda found: f"#{ord(found[0])};", text)
