"""Learns one action's preconditions and effects from the steps that took it.

This is safe action-model learning (Juba, Le and Stern, 2021): the action needs all that held whenever it was taken, and
does all that it was ever seen to do. So where the rule lets it be taken, it works, and as the rule says.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations, product

from surefoot.learning.traces import Atom, Evidence, Step, is_name

_MOST_CONDITIONS = 20_000
Lifted = tuple[str, tuple[int, ...]]  # A predicate, and the terms that are its arguments.


class Kinds:
    """Which kinds of object each fact can be about, so that a rule need not rule out what can never be.

    A kind is a declared type, or a fact about one object that never changes, if every object has such a fact.
    """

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
        """Whether an object with all of these facts and one of these types can be that argument of the predicate."""
        seen = self._seen[predicate, place]
        return seen.issuperset(facts) and (not types or not seen.isdisjoint(map(_typed, types)))


def _typed(name: str) -> str:
    return f"- {name}"  # A type and a fact may have the same name.


class Unlearnable(Exception):
    """No rule that PDDL can state is borne out by all the steps."""


@dataclass(frozen=True)
class Term:
    """A parameter; or a constant; or the value of a variable, which `held_by` gives with its arguments."""

    constant: str | None = None
    held_by: Lifted | None = None

    @property
    def is_parameter(self) -> bool:
        return self.constant is None and self.held_by is None


@dataclass
class Rule:
    """A learned action: its terms, preconditions and effects."""

    name: str
    steps: int
    terms: list[Term]
    types: list[frozenset[str]]  # For each term, those that it may have. Empty for any.
    kinds: list[list[str]]  # And the unchanging facts that it must have.
    needs: list[Lifted]
    adds: list[Lifted]
    deletes: list[Lifted]
    same: list[tuple[int, int]]
    distinct: list[tuple[int, int]] = field(default_factory=list)
    forbids: list[Lifted] = field(default_factory=list)


def rule_of(steps: Sequence[Step], evidence: Evidence, constants: Collection[str], kinds: Kinds | None) -> Rule:
    """Learn the rule of the action that these steps took. Raises Unlearnable."""
    steps, _ = _seen_whole(steps, [[*step.arguments, *constants] for step in steps], evidence)
    terms, rows = _terms(steps, evidence, constants)
    steps, rows = _seen_whole(steps, rows, evidence)  # It may have more terms than those.
    # Where two terms are one object, an effect on it may be that of either. So the rule is for one pattern alone.
    patterns = [tuple(map(row.index, row)) for row in rows]
    counts = Counter(patterns)
    pattern = max(counts, key=lambda each: (len(set(each)), counts[each]))
    used = [(step, row) for step, row, each in zip(steps, rows, patterns, strict=True) if each == pattern]
    views = [(_lifted(step.before, row), _lifted(step.after, row)) for step, row in used]
    adds = set().union(*(after - before for before, after in views))
    deletes = set().union(*(before - after for before, after in views))
    for (step, _), (_, after) in zip(used, views, strict=True):
        if odd := (adds - after) | (deletes & after):
            raise Unlearnable(f"it does not always do the same to {min(odd)[0]}, as {step.place} shows")
    needs = set.intersection(*(before for before, _ in views))
    places = range(len(terms))
    types = [[step.types.get(row[place], frozenset()) for step, row in used] for place in places]
    rule = Rule(
        steps[0].action,
        len(used),
        terms,
        [frozenset().union(*each) if all(each) else frozenset() for each in types],
        [sorted(name for name in (kinds.facts if kinds else ()) if (name, (place,)) in needs) for place in places],
        sorted(needs, key=_order),
        sorted(adds, key=_order),
        sorted(deletes, key=_order),
        [(first, place) for place, first in enumerate(pattern) if first != place],
    )
    free = sorted(set(pattern))
    rule.distinct = [pair for pair in combinations(free, 2) if _may_be_one(rule, *pair, kinds)]
    seen = set().union(*(before for before, _ in views))
    rule.forbids = sorted(set(_possible(rule, free, evidence, kinds)) - seen, key=_order)
    return rule


def _seen_whole(steps: Sequence[Step], rows: list[list[str]], evidence: Evidence) -> tuple[list[Step], list[list[str]]]:
    """The steps around which all facts about their objects were known. An unknown one may be needed, or be changed."""
    doubts = [evidence.doubt(step, row) for step, row in zip(steps, rows, strict=True)]
    if all(doubts):
        fix = "if no action depends on it, give its name to `ignore`"
        raise Unlearnable(f"it was never seen whole: {doubts[0]:.80} is unknown in {steps[0].place} ({fix})")
    kept = [at for at, doubt in enumerate(doubts) if not doubt]
    return [steps[at] for at in kept], [rows[at] for at in kept]


def _terms(steps: Sequence[Step], evidence: Evidence, constants: Collection[str]) -> tuple[list[Term], list[list[str]]]:
    """An action's terms, and the object that each is in each step. Every object that a step changes is among them."""
    count = len(steps[0].arguments)
    terms = [Term()] * count + [Term(constant=name) for name in constants]
    rows = [[*step.arguments, *constants] for step in steps]
    touched = [{each for atom in step.before ^ step.after for each in atom[1:]} for step in steps]
    held = None
    while unexplained := [at for at, row in enumerate(rows) if touched[at].difference(row)]:
        at = unexplained[0]
        other = min(touched[at].difference(rows[at]))
        held = _held_values(steps, count, evidence) if held is None else held
        variable = next((each for each, values in held.items() if values[at] == other), None)
        # A value that never varied may be one that the action needs, so it is taken for a constant.
        if variable and len(set(held[variable])) > 1:
            term, values = Term(held_by=variable), held[variable]
        elif is_name(other) and all(other in each for each in touched):
            term, values = Term(constant=other), [other] * len(steps)
        else:
            raise Unlearnable(f"in {steps[at].place} it changed a fact about {other!r:.60}, which is not an argument")
        terms.append(term)
        rows = [[*row, value] for row, value in zip(rows, values, strict=True)]
    return terms, rows


def _held_values(steps: Sequence[Step], count: int, evidence: Evidence) -> dict[Lifted, list[str]]:
    """The values of each variable over the parameters that had one before every step."""
    states = [{atom[:-1]: atom[-1] for atom in step.before if atom[0] in evidence.variables} for step in steps]
    held = {}
    for name in sorted(evidence.variables, key=lambda name: (evidence.predicates[name], name)):
        for places in product(range(count), repeat=evidence.predicates[name] - 1):
            keys = [(name, *(step.arguments[place] for place in places)) for step in steps]
            if all(key in state for key, state in zip(keys, states, strict=True)):
                held[name, places] = [state[key] for key, state in zip(keys, states, strict=True)]
    return held


def _lifted(state: Iterable[Atom], row: Sequence[str]) -> set[Lifted]:
    objects = set(row)
    return {(atom[0], tuple(map(row.index, atom[1:]))) for atom in state if objects.issuperset(atom[1:])}


def _possible(rule: Rule, free: Sequence[int], evidence: Evidence, kinds: Kinds | None) -> Iterator[Lifted]:
    count = 0
    for name, arity in evidence.predicates.items():
        fitting = (
            [term for term in free if not kinds or kinds.may_stand(name, place, rule.kinds[term], rule.types[term])]
            for place in range(arity)
        )
        for terms in product(*fitting):
            if (count := count + 1) > _MOST_CONDITIONS:
                raise Unlearnable(f"more than {_MOST_CONDITIONS:,} facts about its arguments might matter")
            yield name, terms


def _may_be_one(rule: Rule, one: int, other: int, kinds: Kinds | None) -> bool:
    if rule.terms[one].constant and rule.terms[other].constant:
        return False
    if rule.types[one] and rule.types[other] and rule.types[one].isdisjoint(rule.types[other]):
        return False
    return not kinds or all(kinds.may_stand(name, 0, rule.kinds[other], ()) for name in rule.kinds[one])


def _order(fact: Lifted) -> tuple[int, tuple[int, ...], str]:
    return len(fact[1]), fact[1], fact[0]
