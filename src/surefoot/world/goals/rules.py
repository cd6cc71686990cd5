"""Reactive rules: a condition on the beliefs, and the goal that it brings about."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from keyword import iskeyword
from typing import Any

from surefoot.errors import SurefootError
from surefoot.world.api import World
from surefoot.world.goals.queue import Entry, Priority, priority_of
from surefoot.world.logic import Binding, Fact, Parameter, Var, all_of
from surefoot.world.matching import Matcher, Universe
from surefoot.world.python_parser import NotPython, PythonParser
from surefoot.world.state import UNKNOWN, State, plain, rank
from surefoot.world.vocabulary import QUOTED

_QUOTED_OR_WORD = re.compile(rf"{QUOTED}|\w+")


@dataclass(frozen=True)
class Rule:
    when: tuple[str, ...]
    achieve: tuple[str, ...] | None
    plan: str | None
    priority: Priority
    for_each: tuple[str, ...]


def rule(
    when: str | Sequence[str],
    *,
    achieve: str | Sequence[str] | None = None,
    plan: str | None = None,
    priority: Priority = "preemptive",
    for_each: str | Sequence[str] = (),
) -> Rule:
    """Describe a rule: whenever the condition comes to hold, add a goal, of facts to `achieve` or a written `plan`.

    The names in `for_each` stand for any objects that meet the condition, in the goal too.
    """
    if (achieve is None) == (plan is None) or not isinstance(plan, str | None):
        raise SurefootError('A rule takes facts with achieve=, or text with plan=: rule("hot", achieve="not hot").')
    names = tuple(for_each.replace(",", " ").split()) if isinstance(for_each, str) else for_each or ()
    names = _texts(names, "for_each") if names else ()
    if bad := [name for name in names if not name.isidentifier() or iskeyword(name)]:
        raise SurefootError(f"for_each takes Python names, not {bad[0]!r:.80}.")
    facts = None if achieve is None else _texts(achieve, "achieve")
    return Rule(_texts(when, "when"), facts, plan, priority_of(priority), names)


def _texts(given: Any, what: str) -> tuple[str, ...]:
    texts = tuple(given) if isinstance(given, list | tuple) else (given,)
    if not texts or not all(isinstance(each, str) and each.strip() for each in texts):
        raise SurefootError(f"A rule's {what} is text, or a list of texts, not {given!r:.80}.")
    return tuple(each.strip() for each in texts)


class ParsedRule:
    """A rule, parsed against one world."""

    def __init__(self, given: Rule, world: World) -> None:
        self._rule, self._domain = given, world._domain
        words, objects = world._domain.vocabulary, dict.fromkeys(world._domain.objects(world._initial))
        unseen = world._domain.unseen([*given.when, *(given.achieve or ())], objects)
        phrases = PythonParser(words, objects, given.for_each, unseen=unseen)
        try:
            conditions = world._domain.strict(map(phrases.condition, given.when))
        except NotPython:  # It may be in PDDL's notation.
            if given.for_each:
                raise
            conditions = world._domain.goal(given.when, None).conditions
        if given.achieve and given.for_each:
            for text in given.achieve:
                list(phrases.conditions_and_tasks(text))
        elif given.achieve:
            world._domain.goal(given.achieve, None)
        mentioned = set(_QUOTED_OR_WORD.findall(" ".join(given.when)))
        if unused := [name for name in given.for_each if name not in mentioned]:
            raise SurefootError(f"for_each names {unused[0]!r}, which the condition {given.when[0]!r:.80} never uses.")
        parameters = [
            Parameter(
                name,
                name if words.facts.get(name) == 1 or name in self._domain.kinds else None,
                words.members.get(name),
            )
            for name in given.for_each
        ]
        self._matcher = Matcher(parameters, conditions)
        kinds = (Fact(each.kind, (Var(each.name),)) for each in parameters if each.kind and each.choices is None)
        self._condition = all_of(*kinds, *conditions)

    def goals(self, state: State) -> Iterator[Entry]:
        """One goal for each way in which the condition holds, in a stable order."""
        given = self._rule
        found = self._matcher.matches(state, Universe(lambda: self._domain.objects(state)))
        for binding in sorted(found, key=lambda each: [rank(each[name]) for name in given.for_each]):
            yield self._goal(binding)

    def undecided(self, state: State, bindings: Iterable[Sequence[Any]]) -> Iterator[Entry]:
        """The goals for those of these stored bindings under which the condition is unknown."""
        for rows in bindings:
            binding = {key[0]: value for key, value in State.from_json(rows).values.items()}
            if binding.keys() == set(self._rule.for_each) and self._condition.value(state, binding) is UNKNOWN:
                yield self._goal(binding)

    def _goal(self, binding: Binding) -> Entry:
        given = self._rule
        bound = "".join(f"{name} = {plain(binding[name])!r}\n" for name in given.for_each)
        return Entry(
            given.priority,
            facts=None if given.achieve is None else [_filled(text, binding) for text in given.achieve],
            plan=None if given.plan is None else bound + given.plan,
            rule=", ".join(_filled(text, binding) for text in given.when),
            binding=State({(name,): value for name, value in binding.items()}).to_json(),
        )


def _filled(text: str, binding: Binding) -> str:
    """Put a binding's objects into a text.

    They are quoted, so no name that an observer reports can change its meaning.
    """
    return _QUOTED_OR_WORD.sub(lambda word: repr(plain(binding[word[0]])) if word[0] in binding else word[0], text)
