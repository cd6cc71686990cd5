"""`learn_actions`, which turns traces into a PDDL domain, and the writer of that domain."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from surefoot.errors import SurefootError
from surefoot.learning.rules import Kinds, Lifted, Rule, Unlearnable, rule_of
from surefoot.learning.traces import Evidence, Step, Trace, is_name
from surefoot.util.english import counted

_WIDTH = 100


@dataclass(frozen=True)
class LearnedDomain:
    """A PDDL domain that `learn_actions` found, with the actions that it learned and left out."""

    pddl: str
    actions: dict[str, int]  # With the number of steps that each was learned from.
    left_out: dict[str, str]  # The actions that no safe rule fits, with the reason.

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write its PDDL to a file."""
        try:
            Path(path).write_text(self.pddl, encoding="utf-8")
        except OSError as error:
            raise SurefootError(f"Cannot write {path}: {error.strerror}. Check the path.") from None


def learn_actions(
    traces: Iterable[Trace],
    *,
    name: str = "learned",
    constants: Collection[str] = (),
    ignore: Collection[str] = (),
    assume_kinds: bool = True,
) -> LearnedDomain:
    """Learn what each action needs and does, cautiously: a plan that works in this domain works in the real one.

    `constants` are objects that actions may depend on without taking them as arguments. `ignore` names facts that none
    depends on. With `assume_kinds`, a fact is taken to be only ever about the kinds of object that it was in the
    traces, which makes the rules far shorter.
    """
    if not isinstance(traces, Iterable):
        raise SurefootError(f"learn_actions takes a list of Trace, not {traces!r:.80}.")
    named = list(dict.fromkeys(each.lower() for each in _texts(constants, "constants")))
    for each in (name, *named):
        if not isinstance(each, str) or not is_name(each):
            raise SurefootError(f"{each!r:.80} is no name in PDDL. Use letters, digits, - and _.")
    evidence = Evidence(traces, _texts(ignore, "ignore"))
    if not evidence.steps:
        raise SurefootError("There is nothing to learn from: give a trace with at least one action.")
    by_action: dict[str, list[Step]] = {}
    for step in evidence.steps:
        by_action.setdefault(step.action, []).append(step)
    kinds = Kinds(evidence) if assume_kinds else None
    rules, left_out = [], {}
    for action, steps in sorted(by_action.items()):
        try:
            rules.append(rule_of(steps, evidence, named, kinds))
        except Unlearnable as why:
            left_out[action] = str(why)
    if not rules:
        reasons = "; ".join(f"{action}: {why}" for action, why in left_out.items())
        raise SurefootError(f"No action can be learned safely. {reasons:.1000}.")
    text = _domain_text(name, rules, left_out, evidence)
    return LearnedDomain(text, {rule.name: rule.steps for rule in rules}, left_out)


def _texts(given: Collection[str], what: str) -> list[str]:
    texts = [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
    if not all(isinstance(each, str) for each in texts):
        raise SurefootError(f"`{what}` is a list of names, not {given!r:.80}.")
    return texts


# The rules as PDDL, laid out for a person to read


def _domain_text(name: str, rules: Sequence[Rule], left_out: Mapping[str, str], evidence: Evidence) -> str:
    constants = sorted({term.constant for rule in rules for term in rule.terms if term.constant})
    requirements = [":strips", *[":typing"] * bool(evidence.types), ":negative-preconditions", ":equality"]
    if any(term.held_by for rule in rules for term in rule.terms):
        requirements += [":existential-preconditions", ":conditional-effects"]
    predicates = [_form(each, *_letters(count)) for each, count in sorted(evidence.predicates.items())]
    lines = [
        f"; Learned from {counted(len(evidence.steps), 'observed step')}.",
        "; An action needs all that held whenever it was taken, so more steps can only loosen it.",
        *(f"; Left out: {action}, as {why}." for action, why in left_out.items()),
        f"(define (domain {name})",
        *_section(":requirements", requirements),
        *_section(":types", sorted(evidence.types)),
        *_section(":constants", [_constant(each, evidence) for each in constants]),
        *_section(":predicates", predicates),
    ]
    for rule in rules:
        lines += ["", *_action(rule, evidence.parameters.get(rule.name, ()))]
    return "\n".join(lines) + ")\n"


def _constant(name: str, evidence: Evidence) -> str:
    types = next((step.types[name] for step in evidence.steps if name in step.types), ())
    return f"{name} - {min(types, default='object')}" if evidence.types else name


def _section(keyword: str, parts: Sequence[str]) -> list[str]:
    if not parts:
        return []
    first, *rest = _closed(_filled(parts, len(keyword) + 4))
    return [f"  ({keyword} {first.lstrip()}", *rest]


def _action(rule: Rule, given: Sequence[str]) -> list[str]:
    names = _names(rule, given)

    def facts(lifted: Iterable[Lifted]) -> list[str]:
        return [_form(name, *(names[term] for term in terms)) for name, terms in lifted]

    def denied(forms: Iterable[str]) -> list[str]:
        return [_form("not", each) for each in forms]

    def equal(pairs: Iterable[tuple[int, int]]) -> list[str]:
        return [_form("=", names[one], names[other]) for one, other in pairs]

    is_typed = any(rule.types)
    declared = [_declared(name, types) if is_typed else name for name, types in zip(names, rule.types, strict=True)]
    parameters = [each for each, term in zip(declared, rule.terms, strict=True) if term.is_parameter]
    # A variable's value is no argument of the tool. It has only one, so quantifying over it names that one.
    held = {at: (term.held_by[0], (*term.held_by[1], at)) for at, term in enumerate(rule.terms) if term.held_by}
    values = _form(*(declared[at] for at in held))
    exists, forall = f"(exists {values} ", f"(forall {values} (when {_form('and', *facts(held.values()))} "
    needs = list(_filled([*facts(rule.needs), *equal(rule.same)], 6))
    if absent := denied([*equal(rule.distinct), *facts(rule.forbids)]):
        needs += ["      ; It was never seen taken otherwise:", *_filled(absent, 6)]
    effects = [*_filled(facts(rule.adds), 6), *_filled(denied(facts(rule.deletes)), 6)]
    return [
        f"  ; Seen {counted(rule.steps, 'time')}.",
        f"  (:action {rule.name}",
        f"    :parameters {_form(*parameters)}",
        *_closed([f"    :precondition {exists if held else ''}(and", *needs], 2 if held else 1),
        *_closed([f"    :effect {forall if held else ''}(and", *effects], 4 if held else 2),
    ]


def _names(rule: Rule, given: Sequence[str]) -> list[str]:
    """Name a rule's terms. A parameter that has no name is called after its type or its kind."""
    count = sum(term.is_parameter for term in rule.terms)
    is_named = len(given) == count and all(map(is_name, given))
    stems = []
    for at, term in enumerate(rule.terms):
        if term.is_parameter:
            kinds = [*rule.types[at]] if len(rule.types[at]) == 1 else rule.kinds[at]
            stems.append(f"?{given[at] if is_named else next(iter(kinds), 'x')}")
        else:
            stems.append(f"?{term.held_by[0]}" if term.held_by else str(term.constant))
    names: list[str] = []
    for at, stem in enumerate(stems):
        name = f"{stem}{stems[: at + 1].count(stem)}" if stems.count(stem) > 1 else stem
        while name in names:
            name += "_"
        names.append(name)
    return names


def _declared(name: str, types: frozenset[str]) -> str:
    return f"{name} - {_form('either', *sorted(types)) if len(types) > 1 else min(types, default='object')}"


def _letters(count: int) -> list[str]:
    return [f"?{'xyz'[at]}" if count <= 3 else f"?x{at + 1}" for at in range(count)]


def _form(*parts: str) -> str:
    return f"({' '.join(parts)})"


def _filled(parts: Iterable[str], indent: int) -> Iterator[str]:
    line = ""
    for part in parts:
        if line and len(line) + len(part) >= _WIDTH:
            yield line
            line = ""
        line = f"{line} {part}" if line else " " * indent + part
    if line:
        yield line


def _closed(lines: Iterable[str], count: int = 1) -> list[str]:
    *most, last = lines
    return [*most, last + ")" * count]
