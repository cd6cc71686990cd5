"""Path queries: where a list of relations leads from an entity, and by which facts."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial

from surefoot.errors import SurefootError
from surefoot.memory.facts import ANY, BACK, Fact, Value, entity, relation_name
from surefoot.memory.graph import Edge, Graph, TooWide, reverse
from surefoot.memory.rules import WIDEST, Rule, rules_for
from surefoot.memory.shelf import Shelf
from surefoot.util.english import suggest
from surefoot.util.ranking import terms
from surefoot.values.preview import clip

_MOST_HOPS = 8
_MOST_ENTITIES = 10_000


@dataclass(frozen=True)
class Found:
    """Where a path of relations leads, with the facts and rules that show it."""

    answer: Value
    facts: list[Fact]  # In the order in which they lead to it.
    sources: list[str]
    rules: list[str]  # Those that stood in for missing facts.
    confidence: float  # 1 if every hop is stated.


class Question:
    def __init__(self, graph: Graph, shelf: Shelf, infer: bool) -> None:
        self._graph = graph
        self._infer = infer
        self._rules = cache(partial(rules_for, graph=graph, shelf=shelf))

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
