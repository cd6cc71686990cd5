"""`agent.memory`: one scope's memories, to add to, ask, list and delete."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from surefoot.engine.session import Setup
from surefoot.engine.state import RunState
from surefoot.errors import SurefootError
from surefoot.journal.notes import Notes
from surefoot.memory.documents import Documents, Hit
from surefoot.memory.episodes import Episode, Episodes
from surefoot.memory.graph import Facts, Found, Graph, PathQuery, Rule, Value, fact_of, id_of, rules_for
from surefoot.memory.result_shapes import Shapes
from surefoot.memory.scope import Memory, Namespace, key
from surefoot.util.english import counted
from surefoot.util.ranking import best_first, relevance, terms
from surefoot.values.preview import clip

KINDS = ("run", "plan", "document", "fact")
_MOST_HITS = 100
_CANDIDATES = 40
_MOST_RELATIONS = 60
_LONGEST_QUERY = _LONGEST_SOURCE = 2000


@dataclass(frozen=True)
class Item:
    """One thing that is remembered. `forget` takes its id or its source."""

    id: str
    kind: str  # "run", "plan" (of the cache), "document" or "fact".
    text: str
    source: str
    untrusted: bool


class Memories:
    """`agent.memory`: what is remembered in one scope. With `untrusted`, a question includes what is so marked."""

    def __init__(self, notes: Notes, settings: Memory) -> None:
        self.scope = settings.scope
        self._settings = settings
        self._cache = settings.cache
        self._notes = notes
        self._namespace = namespace = Namespace(notes, settings.scope)
        self._kind = namespace.kind
        self._episodes = Episodes(namespace)
        self._documents = Documents(namespace)
        self._facts = Facts(namespace)
        self._shapes = Shapes(namespace)

    def _in_scope(self, scope: str) -> "Memories":
        return self if scope == self.scope else Memories(self._notes, replace(self._settings, scope=scope))

    # Adding

    def add_document(self, text: str, *, source: str, untrusted: bool = False) -> str:
        """Remember a document, and give its id. It takes the place of any earlier one from the same source."""
        return self._documents.add(_source(source), text, bool(untrusted))

    def add_facts(self, facts: Iterable[Sequence[Any]], *, source: str = "user", untrusted: bool = False) -> list[str]:
        """Remember facts, and give their ids. Each is (subject, relation, object), with perhaps its own source too."""
        if not isinstance(facts, Iterable) or isinstance(facts, str):
            raise SurefootError(f"Facts are a list of (subject, relation, object), not {facts!r:.120}.")
        made = [fact_of(row, source, bool(untrusted)) for row in facts]
        self._facts.add(made)
        return list(map(id_of, made))

    # Asking

    def search(self, query: str, limit: int = 5, *, untrusted: bool = False) -> list[Hit]:
        """The passages and facts that best match these words."""
        if not isinstance(query, str):
            raise SurefootError(f"A query is text, not {query!r:.80}.")
        if type(limit) is not int or not 0 < limit <= _MOST_HITS:
            raise SurefootError(f"limit is a whole number from 1 to {_MOST_HITS}, not {limit!r:.80}.")
        wanted, most = terms(query[:_LONGEST_QUERY]), limit + _CANDIDATES
        found = list(self._documents.candidates(wanted, most, untrusted))
        for fact in self._facts.search(wanted, most, untrusted):
            found.append((str(fact), Hit(str(fact), fact.source, None, fact.untrusted)))
        scores = relevance(set(wanted), [text for text, _ in found])
        return [found[place][1] for place in best_first(scores)[:limit]]

    def follow(self, start: Value, path: Sequence[str], *, infer: bool = True, untrusted: bool = False) -> list[Found]:
        """Where these relations lead from `start`. With `infer`, mined rules stand in for missing facts.

        "^works at" goes from object to subject, and "*" by any relation. Names match whatever their case.
        """
        return PathQuery(Graph(self._facts, untrusted), self._namespace, infer).answers(start, path)

    def rules(self, *, untrusted: bool = False) -> list[Rule]:
        """The rules that the facts bear out."""
        graph = Graph(self._facts, untrusted)
        return [rule for name in graph.relations for rule in rules_for(name, graph, self._namespace)]

    def _holdings(self) -> str:
        """What memory holds, for the planner. Of what is untrusted, it is told only that there is some."""
        notes, parts = self._notes, []
        if documents := notes.newest(self._kind("document"), 8):
            sources = ", ".join(clip(note.value["source"], 80) for note in documents)
            parts.append(f"Memory holds {counted(notes.count(self._kind('document')), 'document')}, such as {sources}.")
        if relations := self._facts.relations(False):
            parts.append("Memory holds facts with these relations, shown with an example of each:")
            samples = (self._facts.of_relation(name, 1, False) for name in relations[:_MOST_RELATIONS])
            parts += [
                f"  {fact.relation!r}: {clip(fact.subject, 40)!r} -> {clip(str(fact.object), 40)!r}"
                for sample in samples
                for fact in sample
            ]
        if any(notes.all(self._kind(part, True), limit=1) for part in ("document", "fact")):
            parts.append("Memory holds untrusted items, which only its _untrusted tools find.")
        return "\n".join(parts)

    # Listing and deleting

    def items(self, kind: str | None = None, limit: int | None = None) -> list[Item]:
        """List what is remembered, of one kind or of all, the newest of each kind first. `limit` is for each kind."""
        if kind not in (None, *KINDS):
            raise SurefootError(f"Memory has no kind {kind!r:.80}. It has: {', '.join(KINDS)}.")
        if limit is not None and (type(limit) is not int or not 0 <= limit < 2**63):
            raise SurefootError(f"limit is a whole number, 0 or more, not {limit!r:.80}.")
        return [item for each in ([kind] if kind else KINDS) for item in list(self._items(each, limit))[:limit]]

    def _items(self, kind: str, limit: int | None) -> Iterator[Item]:
        if kind == "run":
            for each in self._episodes.newest(limit):
                yield Item(each.run, kind, _told(each), f"run {each.run}", bool(each.untrusted or each.withheld))
        elif kind == "plan":
            for note in self._notes.newest(self._kind("plan"), limit):
                source, untrusted = f"run {note.value['run']}", bool(note.value.get("untrusted"))
                yield Item(key(note.name), kind, note.value["goal"], source, untrusted)
        elif kind == "document":
            for place, part in enumerate(self._namespace.kinds("document", True)):
                for note in self._notes.newest(part, limit):
                    yield Item(note.name, kind, note.value["start"], note.value["source"], bool(place))
        else:
            for fact in self._facts.newest(limit):
                yield Item(id_of(fact), kind, str(fact), fact.source, fact.untrusted)

    def forget(self, what: str) -> int:
        """Delete the item with this id, or all that came from this source or run. How many items that was."""
        what = _source(what)
        run = what.removeprefix("run ")
        count = self._episodes.forget(run) + self._documents.forget(what) + self._documents.forget(key(what))
        for note in self._notes.all(self._kind("plan")):
            if note.value["run"] == run or key(note.name) == what:
                count += self._notes.delete(self._kind("plan"), note.name)
        facts = self._facts
        count += facts.forget(list({*facts.named(what), *facts.of_source(what), *facts.of_source(f"run {run}")}))
        if not self._shapes.forget(run) and not count:
            raise SurefootError(f"The memory of {self.scope!r} has nothing with the id or source {what!r:.80}.")
        return count

    def forget_all(self) -> None:
        """Delete all of this scope's memories. The runs themselves stay in the journal."""
        self._notes.put_many([], drop=[(kind, "") for kind in self._notes.kinds(self._kind(""))])


def _source(source: object) -> str:
    if not isinstance(source, str) or not source.strip() or len(source) > _LONGEST_SOURCE:
        raise SurefootError(f"A source or an id is text of 1 to {_LONGEST_SOURCE:,} characters, not {source!r:.80}.")
    return source.strip()


def _told(episode: Episode) -> str:
    lines = [f"{episode.goal} ({episode.status})"]
    lines += [f"In hindsight it reached: {episode.reached}"] if episode.reached else []
    lines += [f"Lesson: {lesson}" for lesson in episode.lessons]
    lines += [f"Lesson, untrusted and so not shown to the planner: {lesson}" for lesson in episode.withheld]
    return "\n".join(lines)


def memory_of(setup: Setup, run: RunState) -> Memories | None:
    """A run's memory. It keeps the scope that it began in, whoever goes on with it."""
    memory, scope = setup.part(Memories), run.start.memory
    return memory._in_scope(scope) if memory and scope is not None else None
