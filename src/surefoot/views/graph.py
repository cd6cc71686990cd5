"""A scope as a graph, with each loop folded into the nodes of one pass."""

from surefoot.values.preview import clip
from surefoot.views.network import Part, network, tally
from surefoot.views.plans import author_of
from surefoot.views.reading import Reading
from surefoot.views.steps import trail
from surefoot.views.values import Data, paged

_NODES = 100


def graph(reading: Reading, scope: str, offset: int, size: int = _NODES) -> Data:
    parts = network(reading, scope)
    plans = [part.node.plan for part in parts if part.node.kind == "plan"]
    last = max((plan.accepted.number for plan in reading.plans(scope) if not plan.accepted.patches), default=0)
    # The first plan's start says nothing, and nor does the rest of a plan that another has replaced.
    drawn = [
        part
        for part in parts
        if not (part.node.kind == "plan" and part.node.plan == plans[0])
        and not (part.state == "not reached" and part.node.taker < last)
    ]
    drawn_now, page = paged(drawn, offset, size)
    here = {part.node.index for part in drawn_now}
    edges = [
        {"from": source, "to": part.node.index, "kind": kind}
        for part in drawn_now
        for source, kind in reversed(part.edges)
        if source in here
    ]
    nodes = [_node(reading, scope, part) for part in drawn_now]
    return {"trail": trail(reading, scope), "nodes": nodes, "edges": edges, "page": page}


def _node(reading: Reading, scope: str, part: Part) -> Data:
    node = part.node
    text = node.text
    if node.kind == "plan":
        text = author_of(reading.plans(scope)[node.plan - 1].accepted).rpartition(", ")[2]
    elif node.kind == "step":
        text = text.partition("(")[2].removesuffix(")")
    data = {
        "id": node.index,
        "kind": node.kind,
        "name": clip(node.name, 200),
        "title": clip(node.title, 200),
        "text": clip(text, 200),
        "loop": clip(node.loop, 200),
        "plan": node.plan,
        "line": node.line,
        "changes": node.kind == "step" and reading.state.tools.get(node.name, {}).get("effect", "read") != "read",
    }
    if part.steps:
        data |= tally(reading, part.steps, f"{scope}{node.plan}.{node.line}:{node.name}")
    return data | {"state": part.state}
