"""Which kinds of object a fact can be about, so that a rule need not rule out what can never be."""

from collections import defaultdict
from collections.abc import Collection

from surefoot.learning.traces import Evidence, Step


class Kinds:
    """A kind is a declared type, or a fact about one object that never changes, if every object has such a fact."""

    def __init__(self, evidence: Evidence) -> None:
        steps = evidence.steps
        changing = {atom[0] for step in steps for atom in step.before ^ step.after} | evidence.variables
        self.facts = {name for name, count in evidence.predicates.items() if count == 1 and name not in changing}
        if not all(map(self._covers, steps)):
            self.facts = set()
        self._seen: dict[tuple[str, int], set[str]] = defaultdict(set)  # The kinds that have stood in each place.
        for step in steps:
            kinds: dict[str, set[str]] = defaultdict(set)
            for name, *about in (atom for atom in step.before if atom[0] in self.facts):
                kinds[about[0]].add(name)
            for name, *about in step.before | step.after:
                for place, each in enumerate(about):
                    self._seen[name, place].update(kinds[each], map(_typed, step.types.get(each, ["object"])))

    def _covers(self, step: Step) -> bool:
        sorted_out = {atom[1] for atom in step.before if atom[0] in self.facts}
        return all(each in sorted_out for atom in step.before for each in atom[1:])

    def may_stand(self, predicate: str, place: int, facts: Collection[str], types: Collection[str]) -> bool:
        """For an object that has all of these facts, and one of these types."""
        seen = self._seen[predicate, place]
        return seen.issuperset(facts) and (not types or not seen.isdisjoint(map(_typed, types)))


def _typed(name: str) -> str:
    return f"- {name}"  # A type and a fact may have the same name.
