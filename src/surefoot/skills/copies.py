"""What a later plan has copied from the results that its writer saw. Left as it is, it would go stale."""

import ast
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from surefoot.engine.state import RunState
from surefoot.plan.calls import NOT_LITERAL, literal
from surefoot.plan.parse import walk
from surefoot.skills import trees
from surefoot.skills.normalize import is_id, number_in, words_in
from surefoot.skills.trees import COMMON, Use, Uses
from surefoot.tools.catalog import Catalog
from surefoot.tools.tool import Tool
from surefoot.util.tokenize import schema_texts
from surefoot.values.codec import plain
from surefoot.values.types import NotAValue

_MOST_VALUES = 100_000
_LONGEST_GUARD = 20_000  # Characters.
_LONGEST_NAME = 5  # Words.


class NotRepeatable(Exception):
    """A run's plans cannot be made into one that would be right another time."""


@dataclass(frozen=True)
class _Place:
    """Where a value stands in a named result."""

    name: str
    path: tuple[str | int, ...] | None  # None if it is one of many, so that there is no telling why it was chosen.

    def __str__(self) -> str:
        return self.name + "".join(f"[{step!r}]" for step in self.path or ())


class Copies:
    """Finds the values that a later plan copied from results."""

    def __init__(self, state: RunState, catalog: Catalog, namer: trees.Namer) -> None:
        self.cautions: list[str] = []
        self._state = state
        self._catalog = catalog
        self._namer = namer
        self._own: set[Any] = set()  # Values that the goal or an earlier plan has, which were not copied.
        self._bound: dict[str, str] = {}  # The name that each place has been given.
        self._note(state.start.goal)
        self._earlier: list[ast.stmt] = []

    def note_written(self, text: str) -> None:
        self._earlier = trees.statements_of(text)
        for node in trees.nodes_of(self._earlier):
            if isinstance(node, ast.Constant):
                self._note(node.value)

    def _note(self, value: Any) -> None:
        self._own.add(value)
        if isinstance(value, str):
            self._own.update(each for _, _, each in _mentions(value))

    def trace(
        self, body: list[ast.stmt], rest: list[ast.stmt], names: Mapping[str, Any], shown: Sequence[str], always: bool
    ) -> list[ast.stmt]:
        """Make the plan read each copy from where it came. Gives the statements that must come before it.

        `rest` is this plan with all that follow it, and `shown` are the names that were given to `replan`.
        With `always`, the plan before it could not have ended otherwise.
        """
        names = {name: names[name] for name in (*shown, *names) if name not in self._state.start.inputs}
        self._names, self._lines, self._guarded = names, dict[str, None](), dict[str, None]()
        self._places: defaultdict[Any, list[_Place]] = defaultdict(list)
        for name, value in names.items():
            for leaf, path in islice(_leaves(value, ()), _MOST_VALUES):
                self._places[leaf].append(_Place(name, path))
        self._whole_lists(body)
        uses = Uses(body, self._catalog)
        found = {node: self._traced(node, uses, shown) for node in uses.literals()}
        trees.substitute(body, {node: new for node, new in found.items() if new})
        lines = [each for line in self._lines for each in trees.statements_of(line)]
        self._unread(lines + rest, shown, always)
        return [*map(self._guard, self._guarded), *lines]

    def _whole_lists(self, body: list[ast.stmt]) -> None:
        lists = {name: value for name, value in self._names.items() if type(value) is list and value}
        for node in trees.nodes_of(body) if lists else ():
            if isinstance(node, ast.List) and (value := literal(node)) is not NOT_LITERAL:
                name = next((name for name in lists if lists[name] == value), None)
                if name and not all(leaf in self._own for leaf, _ in _leaves(value, ())):
                    node.elts = [ast.Starred(trees.expression(name), ast.Load())]

    def _traced(self, node: ast.Constant, uses: Uses, shown: Sequence[str]) -> ast.expr | None:
        value, use = node.value, uses.first(node)
        if use.role in ("index", "message") or (use.role == "key" and not is_id(value)):
            return None
        if value in COMMON:
            is_result = use.role in ("answer", "argument") and use.is_whole
            named = (each.name for each in self._places.get(value, ()) if each.path == () and each.name in shown)
            return trees.expression(name) if is_result and (name := next(named, None)) else None
        if value in self._places and not uses.is_piece(node):
            other = ast.unparse(uses.parents[node]) if use.role == "compared" else ""
            return trees.expression(name) if (name := self._source(value, use, other)) else None
        if not isinstance(value, str):
            return None
        holes, position = [], 0
        for start, end, each in _mentions(value):
            if start >= position and each in self._places and each not in COMMON and _is_particular(each):
                if not (name := self._source(each, use, "")):
                    continue
                if use.is_prose:
                    decimals = len(value[start:end].partition(".")[2]) if isinstance(each, float) else 0
                    holes.append((start, end, trees.hole(name, f".{decimals}f" if decimals else "")))
                else:  # Data must not become part of a query or a command.
                    self._lines[f"assert {name} == {each!r}, {_changed(name)!r}"] = None
                    self.cautions.append(
                        f"The planner wrote {each!r} into a text, so the plan expects {name} to be that."
                    )
                position = end
        return trees.spliced(value, holes) if holes else None

    def _source(self, value: Any, use: Use, comparison: str) -> str | None:
        """A name for the value, if it was copied from a place that can be found again."""
        if value in self._own or (use.tool and value in set(schema_texts(use.tool.parameters))):
            return None
        places = self._places[value]
        fixed = sorted((each for each in places if each.path is not None), key=lambda each: len(each.path or ()))
        if not fixed:
            is_choice = _is_particular(value) or len(places) == 1
            if is_choice and (isinstance(value, str) or value % 1):
                self._guarded[places[0].name] = None
            return None
        if comparison and (not _is_particular(value) or any(str(each) in comparison for each in fixed)):
            return None  # It tests the value, and does not repeat it.
        place = fixed[0]
        if not isinstance(value, str):  # Numbers can be equal by chance.
            for other in fixed[1:3]:
                self._lines[f"assert {place} == {other}, {'The planner may have meant either of these'!r}"] = None
        if not place.path:
            return place.name
        for depth, step in enumerate(place.path):
            if isinstance(step, int):
                owner = _Place(place.name, place.path[:depth])
                self._lines[f"assert len({owner}) == 1, {f'There was one in {owner} when this was planned'!r}"] = None
        if str(place) not in self._bound:
            field = next((step for step in reversed(place.path) if isinstance(step, str)), "item")
            self._bound[str(place)] = self._namer(f"{place.name}_{field}")
        self._lines[f"{self._bound[str(place)]} = {place}"] = None
        return self._bound[str(place)]

    def _unread(self, later: list[ast.stmt], shown: Sequence[str], always: bool) -> None:
        """What the planner saw and did not use, it may have worked something out from."""
        uses = Uses(later, self._catalog)
        literals = [each.value for each in uses.literals() if uses.first(each).role not in ("index", "message")]
        numbers = [each for each in literals if not isinstance(each, str) and each not in (*COMMON, *self._own)]
        is_read = not trees.names_read(later).isdisjoint(self._names)
        if not is_read and not trees.takes_steps(uses.nodes, self._catalog):
            numbers += [each for text in literals if isinstance(text, str) for *_, each in _mentions(text)]
            has_figures = any(not isinstance(each, str) and each not in self._own for each in numbers)
            if has_figures or self._guarded or (always and not self._state.last_changes):
                raise NotRepeatable("the planner wrote the answer itself from what it saw, so it would never change")
            return
        tools = self._tools_in(uses.nodes)
        looks_again = not tools.isdisjoint(self._tools_in(trees.nodes_of(self._earlier)))
        if shown and not is_read and not looks_again and (numbers or any(tool.effect != "read" for tool in tools)):
            self._guarded |= dict.fromkeys(name for name in shown if name in self._names)
        elif numbers:
            self.cautions.append(
                f"The planner wrote the number {numbers[0]!r} after seeing results. It stays as it is."
            )

    def _tools_in(self, nodes: Sequence[ast.AST]) -> set[Tool]:
        return {tool for node in nodes if isinstance(node, ast.Call) and (tool := trees.tool_of(node, self._catalog))}

    def _guard(self, name: str) -> ast.stmt:
        try:
            text = repr(plain(self._names[name]))
        except NotAValue:
            text = ""
        if not 0 < len(text) <= _LONGEST_GUARD or any(
            isinstance(node, ast.Name) for node in walk(trees.expression(text))
        ):
            raise NotRepeatable(f"the planner made a choice by looking at {name}, and no plan says how")
        self.cautions.append(f"The planner made a choice by looking at {name}, so the plan expects that not to change.")
        return trees.statements_of(f"assert {name} == {text}, {_changed(name)!r}")[0]


def _changed(name: str) -> str:
    return f"What follows was chosen by looking at {name}, which has changed"


def _is_particular(value: Any) -> bool:
    """A number, an id or a name, as against a word such as "pending"."""
    return is_id(value) or value[:1].isupper()


def _mentions(text: str) -> Iterator[tuple[int, int, Any]]:
    """Each run of a few words with its place, the longest first, and each number."""
    words = words_in(text.replace("'", " ").replace('"', " "))
    for index, word in enumerate(words):
        for last in reversed(words[index : index + _LONGEST_NAME]):
            yield word.start, last.end, text[word.start : last.end]
        if (number := number_in(word.text)) is not None:
            yield word.start, word.end, number


def _leaves(value: Any, path: tuple[str | int, ...] | None, depth: int = 0) -> Iterator[tuple[Any, Any]]:
    if type(value) in (str, int, float):
        yield value, path
    elif depth > 8:
        return
    elif isinstance(value, dict):
        is_table = len(value) > 1 and len(set(map(type, value.values()))) == 1
        for key, item in value.items():
            is_field = isinstance(key, str) and not (is_table and is_id(key))
            if type(key) is str and is_table and (depth == 0 or not is_field):
                yield key, None
            yield from _leaves(item, (*path, key) if path is not None and is_field else None, depth + 1)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _leaves(item, (*path, 0) if path is not None and len(value) == 1 else None, depth + 1)
