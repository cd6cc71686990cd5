"""Memoisation by what was read: a function of a state is worked out again only where the facts that it reads differ."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from surefoot.world.logic import View
from surefoot.world.state import Key, State, Value

T = TypeVar("T")
_MOST_READS = 40  # A function that reads more will seldom meet the same facts twice.
_MOST_RESULTS = 100_000


class _Tracer:
    """A view that keeps each question and its answer. A question is a key, or a method's name and its arguments."""

    def __init__(self, state: State) -> None:
        self._state = state
        self.answers: dict[Any, Any] = {}

    def get(self, key: Key) -> Value | None:
        value = self.answers[key] = self._state.get(key)
        return value

    def matching(self, name: str, places: tuple[int, ...] = (), wanted: tuple[Any, ...] = ()) -> list[Key]:
        return self._listed((State.matching, name, places, wanted))

    def unknowns(self, name: str) -> list[Key]:
        return self._listed((State.unknowns, name))

    def _listed(self, question: Any) -> list[Key]:
        keys = self.answers[question] = _listing(question, self._state)
        return list(keys)


def _listing(question: Any, state: State) -> tuple[Key, ...]:
    return tuple(question[0](state, *question[1:]))


class Memo(Generic[T]):
    """A decision tree over facts, grown as states are met. It holds for any state, so nothing ever outdates it."""

    def __init__(self) -> None:
        # By an answer: a list of the next question and its dict, or a result in a tuple.
        self._top: dict[Any, Any] = {}
        self._results = 0
        self._is_useless = False

    def of(self, state: State, function: Callable[[View], T]) -> T:
        if self._is_useless:
            return function(state)
        branches, answer, asked = self._top, None, []
        while type(node := branches.get(answer)) is list:
            question, branches = node
            answer = state.get(question) if type(question[0]) is str else _listing(question, state)
            asked.append(question)
        if node:
            return node[0]  # type: ignore[no-any-return]
        result = function(tracer := _Tracer(state))
        self._is_useless = len(tracer.answers) > _MOST_READS
        node = (result,)
        for question, found in reversed(tracer.answers.items()):
            if question not in asked:
                node = [question, {found: node}]
        branches[answer] = node
        self._results += 1
        if self._results > _MOST_RESULTS:
            self._top, self._results = {}, 0
        return result
