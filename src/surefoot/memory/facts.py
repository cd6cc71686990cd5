"""Facts, each the edge of a graph. One is kept under its id and under each of its ends."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from surefoot.errors import SurefootError
from surefoot.journal.notes import Entry
from surefoot.memory.scope import Namespace, key
from surefoot.util.ranking import terms

Value = str | int | float
BACK = "^"  # Before a relation, from its object to its subject, as in SPARQL.
ANY = "*"
_LONGEST = {"subject": 2000, "relation": 100, "object": 2000, "source": 2000}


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
