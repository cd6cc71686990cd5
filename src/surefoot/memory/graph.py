"""The graph of facts, and its queries: walks, rules that stand in for missing facts, and paths of relations.

Each fact is an edge, kept under its id and under each of its ends.
As in SymAgent (Liu and others, 2025), the other paths between the ends of a relation's facts are made into rules.
"""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

from surefoot.errors import StoreError, SurefootError
from surefoot.journal.notes import Entry
from surefoot.memory.scope import Namespace, key
from surefoot.util.english import suggest
from surefoot.util.ranking import terms
from surefoot.values.preview import clip

Value = str | int | float
BACK = "^"  # Before a relation, from its object to its subject, as in SPARQL.
ANY = "*"
_LONGEST = {"subject": 2000, "relation": 100, "object": 2000, "source": 2000}
WIDEST = 100  # A rule that leads to more entities says nothing of any one.
_SAMPLE = 100
_EXPANDED = 12  # Neighbours of a subject that are looked beyond, for rules of three hops.
_CANDIDATES = 20
_LEAST_SUPPORT = 3
_LEAST_CONFIDENCE = 0.75
_MOST_HOPS = 8
_MOST_ENTITIES = 10_000


@dataclass(frozen=True)
class Fact:
    """A relation between a subject and an object, with its source."""

    subject: str
    relation: str
    object: Value
    source: str
    untrusted: bool

    def __str__(self) -> str:
        return f"{self.subject} {self.relation} {self.object}"


def fact_of(row: Any, source: str, untrusted: bool) -> Fact:
    """Make a fact of a subject, a relation, an object and perhaps a source, or raise SurefootError."""
    if not isinstance(row, tuple | list) or len(row) not in (3, 4):
        raise SurefootError(f"A fact is (subject, relation, object), perhaps with a source, not {row!r:.120}.")
    parts = [*row[:3], (row[3] if len(row) == 4 else None) or source]
    for (name, most), part in zip(_LONGEST.items(), parts, strict=True):
        if not isinstance(part, Value) or not str(part).strip() or len(str(part)) > most:
            raise SurefootError(f"A fact's {name} is text of 1 to {most:,} characters. Mend {row!r:.120}.")
    subject, relation, value, origin = (str(part).strip() for part in parts)
    if (relation := relation_name(relation)) in ("", ANY) or relation.startswith(BACK):
        raise SurefootError(f"A relation is named in words, such as 'works at', not {row[1]!r:.80}.")
    return Fact(subject, relation, value if isinstance(row[2], str) else row[2], origin, untrusted)


def entity(name: Value) -> str:
    """An entity's name in normal form, the same whatever its case and spacing."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def relation_name(name: str) -> str:
    return entity(name.replace("_", " "))


def id_of(fact: Fact) -> str:
    """A fact's id. Those of one source start alike."""
    return key(fact.source)[:6] + key(entity(fact.subject), fact.relation, entity(fact.object), fact.source)


class Facts:
    """One scope's facts in the store."""

    def __init__(self, namespace: Namespace) -> None:
        self._namespace = namespace
        self._notes = namespace.notes

    def add(self, facts: Sequence[Fact], replacing: str | None = None) -> None:
        """Store facts. They may take the place of all that a source gave before."""
        self._change(facts, [] if replacing is None else self.of_source(replacing))

    def forget(self, facts: Sequence[Fact]) -> int:
        if facts:
            self._change([], facts)
        return len(facts)

    def _change(self, added: Sequence[Fact], gone: Sequence[Fact]) -> None:
        kind = self._namespace.kind
        drop = [(kind, name) for fact in gone for kind, name, _, _ in self._entries(fact)]
        drop += [
            (rules, "") for rules in self._namespace.kinds("rules", True)
        ]  # They are mined again when next needed.
        relations = {(kind("relation", fact.untrusted), fact.relation): fact for fact in added}
        entries = [entry for fact in added for entry in self._entries(fact)]
        self._notes.put_many([*entries, *((*place, None, ()) for place in relations)], drop=drop)
        for relation, untrusted in {(fact.relation, fact.untrusted) for fact in gone}:
            if not self._notes.search(kind("fact", untrusted), [BACK + relation], 1):
                self._notes.delete(kind("relation", untrusted), relation)

    def _entries(self, fact: Fact) -> Iterator[Entry]:
        kind, name = self._namespace.kind, id_of(fact)
        value = [fact.subject, fact.relation, fact.object, fact.source]
        yield kind("fact", fact.untrusted), name, value, [BACK + fact.relation, *terms(str(fact))]
        for end, hop in ((fact.subject, fact.relation), (fact.object, BACK + fact.relation)):
            yield kind("edge", fact.untrusted), _edge(end, hop) + name, value, ()

    def named(self, name: str) -> list[Fact]:
        return [fact for fact in self._under("fact", name, True, 2) if id_of(fact) == name]

    def of_source(self, source: str) -> list[Fact]:
        return [fact for fact in self._under("fact", key(source)[:6], True, None) if fact.source == source]

    def at(self, name: Value, hop: str, untrusted: bool, limit: int) -> list[Fact]:
        """The facts that lead on from an entity by this hop, the trusted first."""
        return self._under("edge", _edge(name, hop), untrusted, limit)

    def _under(self, part: str, prefix: str, untrusted: bool, limit: int | None) -> list[Fact]:
        return _facts(self._notes.all(kind, prefix, limit) for kind in self._namespace.kinds(part, untrusted))

    def search(self, wanted: Sequence[str], limit: int, untrusted: bool) -> list[Fact]:
        return _facts(self._notes.search(kind, wanted, limit) for kind in self._namespace.kinds("fact", untrusted))

    def of_relation(self, relation: str, limit: int, untrusted: bool) -> list[Fact]:
        """The newest facts with this relation."""
        return self.search([BACK + relation], limit, untrusted)

    def newest(self, limit: int | None) -> list[Fact]:
        return _facts(self._notes.newest(kind, limit) for kind in self._namespace.kinds("fact", True))

    def relations(self, untrusted: bool) -> list[str]:
        return sorted(
            {note.name for kind in self._namespace.kinds("relation", untrusted) for note in self._notes.all(kind)}
        )


def _edge(name: Value, hop: str) -> str:
    return key(entity(name)) + ("" if hop == ANY else key(hop))


def _facts(trusted_and_not: Iterable[Sequence[Any]]) -> list[Fact]:
    groups = enumerate(trusted_and_not)
    return [Fact(*note.value, untrusted=bool(untrusted)) for untrusted, notes in groups for note in notes]  # type: ignore[misc]


class Edge(NamedTuple):
    """A fact, as a hop from one of its ends to the other."""

    hop: str
    end: Value
    fact: Fact


class TooWide(Exception):
    """A walk has more ways to go on than it may follow."""


def reverse(hop: str) -> str:
    """The same hop in the other direction."""
    return hop.removeprefix(BACK) if hop.startswith(BACK) else BACK + hop


class Graph:
    """The graph of facts, for one query. Each part of it is read from the store once."""

    def __init__(self, facts: Facts, untrusted: bool) -> None:
        self.facts = facts
        self.untrusted = untrusted
        self._edges: dict[tuple[str, str, int], list[Edge]] = {}

    @cached_property
    def relations(self) -> list[str]:
        return self.facts.relations(self.untrusted)

    def edges(self, start: Value, hop: str, limit: int) -> list[Edge]:
        """The edges that leave an entity by a hop. With more than `limit` of them, there are others too."""
        if (place := (entity(start), hop, limit)) not in self._edges:
            facts = self.facts.at(start, hop, self.untrusted, limit + 1)
            self._edges[place] = [edge for fact in facts for edge in _leaving(place[0], fact) if hop in (ANY, edge.hop)]
        return self._edges[place]

    def around(self, start: Value, limit: int) -> list[Edge]:
        """All the edges that leave an entity. Of one with too many, some of each relation."""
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


@dataclass(frozen=True)
class Rule:
    """Where `path` leads from an entity, `relation` does too."""

    relation: str
    path: list[str]
    support: int  # The subjects that it is right about, of those sampled.
    confidence: float  # The share of its conclusions that are stated, for subjects that have the relation.

    def __str__(self) -> str:
        return f"{self.relation} = {' / '.join(self.path)}"


def rules_for(relation: str, graph: Graph, namespace: Namespace) -> list[Rule]:
    """The rules for a relation, the surest first. They are kept until a fact changes."""
    kind = namespace.kind("rules", graph.untrusted)
    if kept := namespace.notes.get(kind, relation):
        return [Rule(*each) for each in kept.value]
    rules = _mine(relation, graph)
    with suppress(StoreError):  # A store that cannot be written can still be asked.
        namespace.notes.put(kind, relation, list(map(astuple, rules)))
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
    """The paths of one to three hops between two entities, found from both ends."""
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


@dataclass(frozen=True)
class Found:
    """Where a path of relations leads, with the facts and rules that show it."""

    answer: Value
    facts: list[Fact]  # In the order in which they lead to it.
    sources: list[str]
    rules: list[str]  # Those that stood in for missing facts.
    confidence: float  # 1 if every hop is stated.


class PathQuery:
    """A path query: where a list of relations leads from an entity, and by which facts."""

    def __init__(self, graph: Graph, namespace: Namespace, infer: bool) -> None:
        self._graph = graph
        self._infer = infer
        self._rules = cache(partial(rules_for, graph=graph, namespace=namespace))

    def answers(self, start: Value, path: Sequence[str] | str) -> list[Found]:
        hops = self._hops([path] if isinstance(path, str) else path)
        self._require_known(start)
        ways = [Found(start, [], [], [], 1.0)]
        for number, hop in enumerate(hops, 1):
            best: dict[tuple[str, str], Found] = {}
            for way in ways:
                for edges, rule in self._onward(way, hop):
                    found = _extended(way, edges, rule)
                    # At the end of a wildcard, each way in which two entities are related is an answer.
                    place = entity(found.answer), edges[-1].hop if hop == ANY and number == len(hops) else ""
                    if place not in best or found.confidence > best[place].confidence:
                        best[place] = found
                if len(best) > _MOST_ENTITIES:
                    raise _too_many(hop)
            ways = list(best.values())
        return sorted(ways, key=lambda found: (-found.confidence, entity(found.answer)))

    def _onward(self, way: Found, hop: str) -> Iterator[tuple[list[Edge], Rule | None]]:
        graph, start = self._graph, way.answer
        if len(stated := graph.edges(start, hop, _MOST_ENTITIES)) > _MOST_ENTITIES:
            raise _too_many(hop)
        yield from (([edge], None) for edge in stated if hop != ANY or edge.fact not in way.facts)
        is_back = hop.startswith(BACK)
        if not self._infer or hop == ANY or (stated and not is_back):
            return
        for rule in self._rules(hop.removeprefix(BACK)):
            with suppress(TooWide):
                if is_back:  # No rule speaks for a subject that has the relation stated.
                    chains = graph.chains(start, [reverse(each) for each in reversed(rule.path)], _MOST_ENTITIES)
                    yield from ((each, rule) for end, each in chains.items() if not graph.edges(end, rule.relation, 1))
                elif chains := graph.chains(start, rule.path, WIDEST):
                    yield from ((each, rule) for each in chains.values())
                    return

    def _hops(self, path: Sequence[str]) -> list[str]:
        is_list = isinstance(path, list | tuple) and all(isinstance(hop, str) for hop in path)
        if not is_list or not 0 < len(path) <= _MOST_HOPS:
            raise SurefootError(f"A path is a list of 1 to {_MOST_HOPS} relations, not {path!r:.120}.")
        known, hops = self._graph.relations, []
        for hop in map(str.strip, path):
            name = relation_name(hop.removeprefix(BACK))
            if hop != ANY and name not in known:
                others = f" It has: {clip(', '.join(known), 600)}." if known else " It holds no facts."
                raise SurefootError(f"Memory has no relation {name!r:.80}.{suggest(name, known) or others}")
            hops.append(BACK + name if hop.startswith(BACK) else name)
        return hops

    def _require_known(self, start: Value) -> None:
        if not isinstance(start, Value):
            raise SurefootError(f"A path starts from a name, not {start!r:.80}.")
        if not self._graph.edges(start, ANY, 1):
            wanted = terms(str(start))
            facts = self._graph.facts.search(wanted, 20, self._graph.untrusted)
            ends = (str(end) for fact in facts for end in (fact.subject, fact.object))
            near = list(dict.fromkeys(repr(clip(end, 80)) for end in ends if set(wanted) & set(terms(end))))[:5]
            hint = f" Did you mean {' or '.join(near)}?" if near else ""
            raise SurefootError(f"Memory has no fact about {start!r:.80}.{hint}")


def _extended(way: Found, edges: Sequence[Edge], rule: Rule | None) -> Found:
    facts = [*way.facts, *(edge.fact for edge in edges)]
    return Found(
        edges[-1].end,
        facts,
        list(dict.fromkeys(fact.source for fact in facts)),
        [*way.rules, str(rule)] if rule else way.rules,
        way.confidence * rule.confidence if rule else way.confidence,
    )


def _too_many(hop: str) -> SurefootError:
    return SurefootError(f"The hop {hop!r} leads to more than {_MOST_ENTITIES:,} entities. Start from the other end.")
