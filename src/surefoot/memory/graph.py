"""Walking the graph of facts, for one question. Each part of it is read from the store once."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from surefoot.memory.facts import ANY, BACK, Fact, Facts, Value, entity


class Edge(NamedTuple):
    hop: str
    end: Value
    fact: Fact


class TooWide(Exception):
    """A walk has more ways to go on than it may follow."""


def reverse(hop: str) -> str:
    return hop.removeprefix(BACK) if hop.startswith(BACK) else BACK + hop


class Graph:
    def __init__(self, facts: Facts, untrusted: bool) -> None:
        self.facts = facts
        self.untrusted = untrusted
        self._edges: dict[tuple[str, str, int], list[Edge]] = {}

    @cached_property
    def relations(self) -> list[str]:
        return self.facts.relations(self.untrusted)

    def edges(self, start: Value, hop: str, limit: int) -> list[Edge]:
        """With more than `limit` of them, there are others too."""
        if (place := (entity(start), hop, limit)) not in self._edges:
            facts = self.facts.at(start, hop, self.untrusted, limit + 1)
            self._edges[place] = [edge for fact in facts for edge in _leaving(place[0], fact) if hop in (ANY, edge.hop)]
        return self._edges[place]

    def around(self, start: Value, limit: int) -> list[Edge]:
        """Of an entity with too many edges, some of each relation."""
        if len(edges := self.edges(start, ANY, limit)) <= limit:
            return edges
        return [
            edge for name in self.relations for hop in (name, BACK + name) for edge in self.edges(start, hop, limit)
        ]

    def chains(self, start: Value, hops: Sequence[str], limit: int) -> dict[str, list[Edge]]:
        """A way to each entity that these hops lead to, never by way of the start. Raises TooWide."""
        origin = entity(start)
        ways: dict[str, list[Edge]] = {origin: []}
        for hop in hops:
            further: dict[str, list[Edge]] = {}
            for name, way in ways.items():
                edges = self.edges(name, hop, limit)
                for edge in edges:
                    further.setdefault(entity(edge.end), [*way, edge])
                if max(len(edges), len(further)) > limit:
                    raise TooWide
            further.pop(origin, None)
            ways = further
        return ways


def _leaving(start: str, fact: Fact) -> Iterator[Edge]:
    if entity(fact.subject) == start:
        yield Edge(fact.relation, fact.object, fact)
    if entity(fact.object) == start:
        yield Edge(BACK + fact.relation, fact.subject, fact)
