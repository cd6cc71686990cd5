"""Unification of task calls whose arguments may still be open, so that a search need not guess them early."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from surefoot.world.actions import Call


@dataclass(frozen=True, slots=True)
class Open:
    """An argument that is yet to be chosen among `values`. Equal ones stand for the same choice."""

    number: int
    values: frozenset[Any]


Substitution = dict[Open, Any]


def is_ground(call: Call) -> bool:
    return Open not in map(type, call)


def resolved(term: Any, substitution: Substitution) -> Any:
    while type(term) is Open and term in substitution:
        term = substitution[term]
    return term


def substituted(call: Call, substitution: Substitution) -> Call:
    return tuple([resolved(term, substitution) for term in call]) if substitution else call


def unified(these: Iterable[Any], those: Iterable[Any], substitution: Substitution) -> Substitution | None:
    """Extend a substitution so that the terms are equal pair by pair, if they can be."""
    found = dict(substitution)
    for pair in zip(these, those, strict=False):  # Calls of different lengths differ in their names.
        one, other = (resolved(term, found) for term in pair)
        if one == other:
            continue
        if type(one) is not Open:
            one, other = other, one
        if type(one) is not Open:
            return None
        if type(other) is not Open:
            if other not in one.values:
                return None
            found[one] = other
        elif shared := one.values & other.values:
            both = Open(one.number, shared) if len(shared) > 1 else next(iter(shared))
            found |= {each: both for each in (one, other) if each != both}
        else:
            return None
    return found


def renumbered(calls: Sequence[Call]) -> list[Call]:
    """Number the open arguments in order from 0, so that equivalent calls are equal."""
    names: dict[Open, Open] = {}

    def renamed(term: Any) -> Any:
        return names.setdefault(term, Open(len(names), term.values)) if type(term) is Open else term

    return [call if is_ground(call) else tuple(map(renamed, call)) for call in calls]
