"""Lining up the text of two plans, to tell which calls of the later one stand for calls of the earlier."""

import ast
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from surefoot.plan import calls, library
from surefoot.plan.check import Checked
from surefoot.plan.effects import Footprints
from surefoot.plan.lowering import blocks, ending_of
from surefoot.plan.parse import (
    Comprehension,
    bound_names,
    children,
    defaults,
    dotted,
    given_to,
    operands,
    parameters,
    walk,
)
from surefoot.plan.program import Place
from surefoot.plan.sites import Access, Site

_UNSTEADY = "unsteady"
ALL = "*"  # Stands for the parameters of a call whose text does not tell which operand is for which.


@dataclass(frozen=True, eq=False)
class Use:
    """A site, with what its text says about the calls that it makes."""

    site: Site
    text: tuple[Any, ...]  # Equal for the same call under the same loops and conditions.
    in_loop: bool
    in_try: bool
    constants: dict[str, Any]  # By parameter, as are the next two.
    per_pass: Mapping[str, str]  # The text of the arguments that only say which pass of a loop this is.
    # The marks of the computed arguments: their text, and the steps that they come from. Two calls that differ only
    # where they share a mark may be one change made twice.
    computed: frozenset[tuple[str, str]]


@dataclass(frozen=True, eq=False)
class Line:
    """A simple statement, or the head of a compound one."""

    place: Place
    text: tuple[Any, ...]
    uses: Sequence[Use]
    calls: Sequence[Use]  # Its other calls, each under the label that it has in the ids of a function's steps.
    reads: set[str]
    binds: set[str]
    changes: set[str]  # At the top level: the names whose objects it may change, or that its functions may bind.

    def alone(self) -> "Line":
        """As it is within one pass, with nothing around it."""
        depth = len(self.text) - 1
        return self.with_uses(
            self.text[depth:], lambda use: replace(use, text=use.text[depth:], in_loop=len(use.text) > depth + 2)
        )

    def with_uses(self, text: tuple[Any, ...], changed: Callable[[Use], Use]) -> "Line":
        return replace(self, text=text, uses=list(map(changed, self.uses)), calls=list(map(changed, self.calls)))


@dataclass(frozen=True)
class _Around:
    text: tuple[Any, ...] = ()
    in_loop: bool = False
    in_try: bool = False
    per_pass: frozenset[str] = frozenset()  # Loop variables, and names that are made from them alone.

    def loop(self, text: Any, names: set[str]) -> "_Around":
        return replace(self, text=(*self.text, text), in_loop=True, per_pass=self.per_pass | names)


def lines_of(plan: Checked, earlier: Sequence[Checked] = ()) -> list[Line]:
    """A function's lines depend on what it is given further down, so they are read until that is all known."""
    reader = _Reader(plan, earlier)
    while True:
        known = reader.known()
        lines = list(reader.block(plan.plan.body, _Around()))
        if not reader.functions or reader.known() == known:
            return lines


def spliced(lines: Sequence[Line], place: Place, patch: Sequence[Line]) -> list[Line]:
    """With a patch in place of its statement. One for a single pass of a loop has no place in the text."""
    if (index := index_of(lines, place)) is None or place.iteration:
        return list(lines)
    around = lines[index].text[:-1]
    inside = [
        line.with_uses((*around, *line.text), lambda use: replace(use, text=(*around, *use.text))) for line in patch
    ]
    return [*lines[:index], *inside, *lines[index + 1 :]]


def index_of(lines: Sequence[Line], place: Place) -> int | None:
    wanted = replace(place, iteration="")
    return next((index for index, line in enumerate(lines) if line.place == wanted), None)


class _Reader:
    def __init__(self, plan: Checked, earlier: Sequence[Checked]) -> None:
        self._plan = plan
        sites = {node: site for each in (*earlier, plan) for node, site in each.sites.items()}
        self._footprints = Footprints(plan.lowered, [line for each in earlier for line in each.lowered], sites)
        self._holders = self._footprints.aliases.holders()
        self._origins: defaultdict[str, set[str]] = defaultdict(set)  # By name: the steps that have a say in it.
        self.functions: dict[str, ast.FunctionDef] = {}
        self._computed: set[tuple[str, str]] = set()  # The parameters that are given more than a constant or a pass.

    def known(self) -> int:
        return len(self.functions) + len(self._computed) + sum(map(len, self._origins.values()))

    def block(self, block: Sequence[ast.stmt], around: _Around) -> Iterator[Line]:
        for statement in block:
            if ending_of(statement) == "carry_on":
                continue
            head = _head(statement)
            kind = getattr(statement, "name", type(statement).__name__)
            text = f"{kind} {_text(*head)}" if blocks(statement) else _text(statement)
            nodes = [node for each in head for node in walk(each)]
            bound = bound_names(*head)
            if isinstance(statement, ast.FunctionDef):
                self.functions[statement.name] = statement
                bound = {statement.name, *parameters(statement)}
                self._derive({statement.name}, self._origins_of(walk(statement)))
            repeated = around.loop(text, set()) if isinstance(statement, ast.While) else around
            uses = [use for each in head for use in self._uses(each, repeated, text)]
            changed = {name for node in nodes if (name := _changed_name(node))}
            yield Line(
                Place(self._plan.number, statement.lineno, statement.col_offset),
                (*around.text, text),
                [use for use in uses if ":" not in use.site.label],
                [use for use in uses if ":" in use.site.label],
                _read_names(nodes) | (bound if isinstance(statement, ast.AugAssign) else set()),
                bound,
                set() if around.text else self._altered_by(statement),
            )
            self._derive(bound | changed, self._origins_of(nodes))
            is_per_pass = isinstance(statement, ast.Assign) and self._is_per_pass(statement.value, around)
            around = replace(around, per_pass=around.per_pass | bound if is_per_pass else around.per_pass - bound)
            for number, inner in enumerate(blocks(statement)):
                within = replace(around, text=(*around.text, (text, number)))
                if isinstance(statement, ast.For | ast.While) and not number:
                    within = around.loop(text, bound_names(*head))
                elif isinstance(statement, ast.FunctionDef):
                    within = around.loop(text, {name for name in bound if (kind, name) not in self._computed})
                elif isinstance(statement, ast.Try) and not number:
                    within = replace(within, in_try=True)
                yield from self.block(inner, within)

    def _altered_by(self, statement: ast.stmt) -> set[str]:
        footprint = self._footprints.of(statement)
        groups = {each.group.root for each in footprint.mutations if not each.inserts}
        aliases = self._footprints.aliases
        iterators = (name for name in _read_names(walk(statement)) if aliases.reach(aliases.name(name)).iterator)
        return footprint.rebinds.union(iterators, *(self._holders.get(group, ()) for group in groups))

    def _uses(self, node: ast.AST, around: _Around, line: str) -> Iterator[Use]:
        """In the order in which they are called."""
        inner = around
        if isinstance(node, Comprehension):
            targets = {name for clause in node.generators for name in bound_names(clause.target)}
            inner = around.loop(_text(*node.generators), targets)
            self._derive(targets, self._origins_of([each for clause in node.generators for each in walk(clause.iter)]))
            yield from self._uses(node.generators[0].iter, around, line)
            parts = [each for child in children(node) for each in _clause_parts(child)]
            parts.remove(node.generators[0].iter)
        else:
            parts = children(node)
            if isinstance(node, ast.Lambda):
                inner = around.loop(line, given := {each.arg for each in node.args.args})
                self._derive(given, self._origins_of(list(self._plan.sites)) & {_UNSTEADY})  # It may be given anything.
        for part in parts:
            yield from self._uses(part, inner, line)
        if site := self._plan.sites.get(node):
            yield self._use(site, node, around if isinstance(node, ast.Call) else around.loop(line, set()))
        elif isinstance(node, ast.Call):
            label, name = f"{self._plan.number}.{node.end_lineno}:{node.end_col_offset}", dotted(node.func) or ""
            site = Site(self._plan.number, label, node.lineno, "", name, Access())
            yield Use(site, (*around.text, _text(node), False), around.in_loop, around.in_try, {}, {}, frozenset())
            self._note_operands(node, around)

    def _note_operands(self, call: ast.Call, around: _Around) -> None:
        """What a function's parameters are given, by a call of it or by one that it is handed to."""
        for function in filter(None, (self.functions.get(dotted(each) or "") for each in (call.func, *operands(call)))):
            given = given_to(function, call) if dotted(call.func) == function.name else None
            for name, value in (given or dict.fromkeys(parameters(function), call)).items():
                self._derive({name}, self._origins_of(walk(value)))
                if given and calls.literal(value) is calls.NOT_LITERAL and not self._is_per_pass(value, around):
                    self._computed.add((function.name, name))

    def _use(self, site: Site, node: ast.AST, around: _Around) -> Use:
        given = operands(node) if isinstance(node, ast.Call) else []
        constants, per_pass, computed = {}, {}, set()
        whole = [(ALL, ast.Tuple(given))] if given else []
        for name, value in whole if site.parameters is None else zip(site.parameters, given, strict=True):
            if (constant := calls.literal(value)) is not calls.NOT_LITERAL:
                constants[name] = constant
            elif self._is_per_pass(value, around):
                per_pass[name] = _text(value)
                computed |= {(name, mark) for mark in self._origins_of(walk(value)) & {_UNSTEADY}}
            else:
                origins = () if name == ALL else self._origins_of(walk(value))
                computed |= {(name, mark) for mark in (_text(value), *origins)}
        text = (*around.text, _text(node), site.again)
        return Use(site, text, around.in_loop, around.in_try, constants, per_pass, frozenset(computed))

    def _is_per_pass(self, value: ast.AST, around: _Around) -> bool:
        nodes = walk(value)
        callees = {node.func for node in nodes if isinstance(node, ast.Call)}
        names = {node.id for node in nodes if isinstance(node, ast.Name) and node not in callees}
        return bool(names) and names <= around.per_pass and not any(node in self._plan.sites for node in nodes)

    def _derive(self, names: set[str], origins: set[str]) -> None:
        for name in names:
            self._origins[name] |= origins

    def _origins_of(self, nodes: Sequence[ast.AST]) -> set[str]:
        """A model's words and the time differ whenever they are asked for, in whatever words."""
        origins: set[str] = set()
        for node in nodes:
            if site := self._plan.sites.get(node):
                origins.add(_text(node) if site.tool or (site.form and site.form.deterministic) else _UNSTEADY)
            elif isinstance(node, ast.Name):
                origins |= self._origins[node.id]
        return origins


def _head(statement: ast.stmt) -> list[ast.AST]:
    """All of a statement but its blocks."""
    if isinstance(statement, ast.Match):
        return [statement.subject, *(part for case in statement.cases for part in (case.pattern, case.guard) if part)]
    if isinstance(statement, ast.FunctionDef):
        return [*statement.decorator_list, *defaults(statement), ast.Constant(" ".join(parameters(statement)))]
    return [each for each in children(statement) if not isinstance(each, ast.stmt | ast.ExceptHandler)]


def _text(*nodes: ast.AST) -> str:
    return " ".join(map(ast.dump, nodes))


def _clause_parts(node: ast.AST) -> list[ast.AST]:
    return children(node) if isinstance(node, ast.comprehension) else [node]


def _read_names(nodes: Sequence[ast.AST]) -> set[str]:
    own = {node.arg for node in nodes if isinstance(node, ast.arg)}
    own.update(*(bound_names(node.target) for node in nodes if isinstance(node, ast.comprehension)))
    return {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)} - own


def _changed_name(node: ast.AST) -> str | None:
    match node:
        case ast.Subscript(ast.Name(name), _, ast.Store() | ast.Del()):
            return name
        case ast.Attribute(ast.Name(name), method) if method in library.MUTATORS:
            return name
    return None


@dataclass
class Alignment:
    """Of a later plan with an earlier one."""

    stands_for: dict[str, Use] = field(default_factory=dict)  # The earlier use, by the label of the later.
    # The labels of the earlier uses whose calls are sure to come in the same order in the later plan.
    firm: set[str] = field(default_factory=set)


def _uses_up_names(lines: Sequence[Line]) -> bool:
    """Whether they alter a name that they found bound, such as a queue, so that the same text now means the rest."""
    own: set[str] = set()
    found: set[str] = set()
    for line in lines:
        found |= line.reads - own
        own |= line.binds
    return any(found & (line.binds | line.changes) or line.changes - own for line in lines)


def align(earlier: Sequence[Line], later: Sequence[Line], failed: int | None, starts_afresh: bool) -> Alignment:
    """The beginning that they share, in which only the `failed` line may differ, and then whatever calls are equal.

    Unless it `starts_afresh`, as a patch does, the later plan finds names as the earlier left them.
    """
    found, shared = Alignment(), 0
    # The later plan may leave out the first lines, as the names that they bound are still there.
    starts = (index for index, line in enumerate(earlier[:failed]) if later and line.text == later[0].text)
    start = next(starts, 0)
    if not starts_afresh and _uses_up_names(earlier[start:]):
        return found
    for index, (old, new) in enumerate(zip(earlier[start:], later, strict=False), start):
        if old.text != new.text and index != (failed := index if failed is None else failed):
            break
        shared = index + 1
    waiting: defaultdict[Any, deque[tuple[int, Use]]] = defaultdict(deque)
    for index, line in enumerate(earlier[start:], start):
        for use in (*line.uses, *line.calls):
            waiting[use.text].append((index, use))
    for index, line in enumerate(later, start):
        for use in (*line.uses, *line.calls):
            if waiting[use.text]:
                was_at, old_use = waiting[use.text].popleft()
                found.stands_for[use.site.label] = old_use
                is_past_failure = failed is not None and was_at >= failed <= min(shared, index)
                if was_at == index < shared or (is_past_failure and not use.in_loop):
                    found.firm.add(old_use.site.label)
    return found
