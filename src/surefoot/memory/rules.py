"""Rules mined from the graph, which stand in for facts that it lacks.

As in SymAgent (Liu and others, 2025), the other paths between the ends of a relation's facts are made into rules.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import astuple, dataclass

from surefoot.errors import StoreError
from surefoot.memory.facts import entity
from surefoot.memory.graph import Graph, TooWide, reverse
from surefoot.memory.shelf import Shelf

WIDEST = 100  # A rule that leads to more entities says nothing of any one.
_SAMPLE = 100
_EXPANDED = 12  # Neighbours of a subject that are looked beyond, for rules of three hops.
_CANDIDATES = 20
_LEAST_SUPPORT = 3
_LEAST_CONFIDENCE = 0.75


@dataclass(frozen=True)
class Rule:
    """Where `path` leads from an entity, `relation` does too."""

    relation: str
    path: list[str]
    support: int  # The subjects that it is right about, of those sampled.
    confidence: float  # The share of its conclusions that are stated, for subjects that have the relation.

    def __str__(self) -> str:
        return f"{self.relation} = {' / '.join(self.path)}"


def rules_for(relation: str, graph: Graph, shelf: Shelf) -> list[Rule]:
    """The surest first. They are kept until a fact changes."""
    kind = shelf.kind("rules", graph.untrusted)
    if kept := shelf.notes.get(kind, relation):
        return [Rule(*each) for each in kept.value]
    rules = _mine(relation, graph)
    with suppress(StoreError):  # A store that cannot be written can still be asked.
        shelf.notes.put(kind, relation, list(map(astuple, rules)))
    return rules


def _mine(relation: str, graph: Graph) -> list[Rule]:
    sample = graph.facts.of_relation(relation, _SAMPLE, graph.untrusted)
    pairs = sorted({(entity(fact.subject), entity(fact.object)) for fact in sample})
    # A rule is for a subject that lacks the relation, so it cannot begin with it.
    seen = Counter(path for pair in pairs for path in sorted(set(_paths(graph, *pair))) if path[0] != relation)
    likely = sorted((path for path in seen if seen[path] >= _LEAST_SUPPORT), key=lambda path: (-seen[path], len(path)))
    subjects = sorted({subject for subject, _ in pairs})
    rules = filter(None, (_tested(graph, relation, list(path), subjects) for path in likely[:_CANDIDATES]))
    return sorted(rules, key=lambda rule: (-rule.confidence, -rule.support, len(rule.path)))


def _paths(graph: Graph, start: str, end: str) -> Iterator[tuple[str, ...]]:
    """Of one to three hops, found from both ends."""
    into_end = defaultdict(list)
    for edge in graph.around(end, WIDEST):
        if entity(edge.end) not in (start, end):
            into_end[entity(edge.end)].append(reverse(edge.hop))
    for number, first in enumerate(graph.around(start, WIDEST)):
        if (middle := entity(first.end)) == end:
            yield (first.hop,)
            continue
        yield from ((first.hop, last) for last in into_end.get(middle, ()))
        for second in graph.around(middle, WIDEST) if number < _EXPANDED and middle != start else ():
            yield from ((first.hop, second.hop, last) for last in into_end.get(entity(second.end), ()))


def _tested(graph: Graph, relation: str, path: list[str], subjects: list[str]) -> Rule | None:
    support = right = concluded = 0
    for subject in subjects:
        try:
            ends = graph.chains(subject, path, WIDEST).keys()
        except TooWide:
            return None
        stated = len(ends & {entity(edge.end) for edge in graph.edges(subject, relation, WIDEST)})
        support, right, concluded = support + bool(stated), right + stated, concluded + len(ends)
    if support < _LEAST_SUPPORT or right / concluded < _LEAST_CONFIDENCE:
        return None
    return Rule(relation, path, support, round(right / concluded, 3))
