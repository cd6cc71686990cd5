"""Sets that keep insertion order, so that a plan takes the same path in every process."""

from collections.abc import Iterable, Iterator, MutableSet, Set
from itertools import chain
from typing import Any, Self


class _Ordered(Set[Any]):
    __slots__ = ("_members",)

    def __init__(self, members: Iterable[Any] = (), /) -> None:
        self._members = dict.fromkeys(members)

    def __contains__(self, member: object) -> bool:
        return (FrozenPlanSet(member) if isinstance(member, PlanSet) else member) in self._members

    def __iter__(self) -> Iterator[Any]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)

    def _listing(self) -> str:
        return "{" + ", ".join(map(repr, self)) + "}"

    def copy(self) -> Self:
        return type(self)(self)

    def union(self, *others: Iterable[Any]) -> Self:
        return type(self)(chain(self, *others))

    def intersection(self, *others: Iterable[Any]) -> Self:
        kept = self.copy()
        for other in map(_lookup, others):
            kept = type(self)(member for member in kept if member in other)
        return kept

    def difference(self, *others: Iterable[Any]) -> Self:
        kept = self.copy()
        for other in map(_lookup, others):
            kept = type(self)(member for member in kept if member not in other)
        return kept

    def symmetric_difference(self, other: Iterable[Any]) -> Self:
        theirs = PlanSet(other)
        return self.difference(theirs).union(theirs.difference(self))

    def issubset(self, other: Iterable[Any]) -> bool:
        return self <= _lookup(other)

    def issuperset(self, other: Iterable[Any]) -> bool:
        return self >= _lookup(other)

    # As in Python, the operators take only sets where the methods take any iterable.
    def __or__(self, other: Set[Any]) -> Self:
        return self.union(other) if isinstance(other, Set) else NotImplemented

    def __and__(self, other: Set[Any]) -> Self:
        return self.intersection(other) if isinstance(other, Set) else NotImplemented

    def __sub__(self, other: Set[Any]) -> Self:
        return self.difference(other) if isinstance(other, Set) else NotImplemented

    def __xor__(self, other: Set[Any]) -> Self:
        return self.symmetric_difference(other) if isinstance(other, Set) else NotImplemented

    def __ror__(self, other: object) -> Any:
        return NotImplemented

    __rand__ = __rsub__ = __rxor__ = __ror__


def _lookup(members: Iterable[Any]) -> Set[Any]:
    return members if isinstance(members, _Ordered) else PlanSet(members)


class FrozenPlanSet(_Ordered):
    __slots__ = ()

    def __hash__(self) -> int:
        return hash(frozenset(self))

    def __repr__(self) -> str:
        return f"frozenset({self._listing() if self else ''})"


class PlanSet(_Ordered, MutableSet[Any]):
    __slots__ = ()

    def __repr__(self) -> str:
        return self._listing() if self else "set()"

    def add(self, value: Any) -> None:
        self._members[value] = None

    def discard(self, value: Any) -> None:
        self._members.pop(value, None)

    def clear(self) -> None:
        self._members.clear()

    def update(self, *others: Iterable[Any]) -> None:
        for other in others:
            self._members.update(dict.fromkeys(other))

    def intersection_update(self, *others: Iterable[Any]) -> None:
        self._members = self.intersection(*others)._members

    def difference_update(self, *others: Iterable[Any]) -> None:
        for other in others:
            for member in list(other):
                self.discard(member)

    def symmetric_difference_update(self, other: Iterable[Any]) -> None:
        self._members = self.symmetric_difference(other)._members


# Error messages should name the types that the plan's author wrote.
PlanSet.__name__, FrozenPlanSet.__name__ = "set", "frozenset"
