"""The outline of a scope's plans: which of their calls depend on which.

It reads what the evaluator reads: the checker's sites, the lowered statements and the aliases. The tools come from the
journal's notes, so any process can draw any run.

A node is a call, an expectation, a branch, an ending or the start of a plan. A loop's passes share their nodes.
A set of nodes is an integer with one bit for each, which keeps plans of thousands of lines cheap.
"""

import ast
from collections import ChainMap, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import Any

from surefoot import events as e
from surefoot.engine.tool_snapshot import noted_scope
from surefoot.executors.registry import FORMS
from surefoot.limits import Limits
from surefoot.plan import library
from surefoot.plan.aliases import Aliases
from surefoot.plan.check import CheckContext, Checked, check
from surefoot.plan.lowering import Block, Branch, Loop, Simple, Statement, Store, Try, flattened
from surefoot.plan.parse import (
    Comprehension,
    Plan,
    UnknownNode,
    children,
    elements,
    operands,
    parse,
    parts,
    walk,
)
from surefoot.plan.problems import Unsound
from surefoot.plan.sites import Access, Site, ToolScope
from surefoot.views.reading import Reading


@dataclass(slots=True)
class Node:
    """One thing that is drawn, with the nodes that it depends on."""

    index: int
    kind: str  # "step", "check", "branch", "ending" or "plan"; or "code", for a statement that only matters by failing.
    plan: int
    line: int
    name: str
    text: str
    title: str = ""
    needs: int = 0  # The nodes whose values it uses.
    control: int = 0  # Those that decide whether it runs, or how often.
    earlier: int = 0  # All that can come before it.
    guard: int = 0  # The branches that decide whether it is reached.
    loop: str = ""  # The head of the innermost loop around it.
    loop_id: int = 0  # Shared by all the nodes in one outermost loop.
    statement: tuple[int, int, int] = (0, 0, 0)  # Its plan, line and column.
    access: Access | None = None  # What its steps may touch, if it is in the text of a plan.


def outline(reading: Reading, scope: str) -> list[Node]:
    plans = [plan for plan in reading.plans(scope) if not plan.void]
    failed = {_place(plan.end.place) for plan in plans if plan.end and plan.end.place}
    version = [plan.accepted.number for plan in plans], failed
    accepted = [plan.accepted for plan in plans]
    return reading.kept(
        ("outline", scope), version, lambda: _Outliner(accepted, noted_scope(reading.state, FORMS), failed).nodes
    )


def _checked(plan: e.PlanAccepted, tools: ToolScope) -> Checked:
    """The plan as the checker saw it. Its problems, such as a specialist that is not noted, no longer matter."""
    limits = Limits(plan_characters=len(plan.text) + 1, digits=2 * len(plan.text) + 1)
    setting = CheckContext(plan.number, plan.names, may_patch=True, in_loop=True, accepted=True)
    return check(plan.text, tools, limits, setting, whole=False)


def parsed(text: str) -> Plan:
    """The syntax tree of an accepted plan."""
    try:
        return parse(text, Limits(plan_characters=len(text) + 1))
    except Unsound:  # Another version of Python accepted it.
        return Plan(text, [])


def _place(place: Mapping[str, Any]) -> tuple[int, int, int]:
    return place["plan"], place["line"], place["column"]


class _Outliner:
    """Walks the plans once, from top to bottom, and keeps the nodes that each name's value comes from."""

    def __init__(self, plans: Sequence[e.PlanAccepted], tools: ToolScope, failed: set[Any]) -> None:
        self.nodes: list[Node] = []
        self._checked = {plan.number: _checked(plan, tools) for plan in plans}
        self._sites = {node: site for plan in self._checked.values() for node, site in plan.sites.items()}
        self._aliases = Aliases([line for plan in self._checked.values() for line in plan.lowered], self._sites)
        self._holders = self._aliases.holders()
        self._failed = failed
        self._patches: defaultdict[tuple[int, int, int], list[e.PlanAccepted]] = defaultdict(list)
        self._names: ChainMap[str, int] = ChainMap()  # What each name's value comes from.
        self._by_place: dict[tuple[int, int, str], Node] = {}
        self._control = self._guard = self._earlier = self._loop_id = self._loops = self._number = 0
        self._loop = self._title = ""
        self._plan = Plan("", [])
        self._statement_at = (0, 0, 0)
        for plan in plans:
            if plan.patches:
                self._patches[_place(plan.patches)].append(plan)
        for plan in plans:
            if not plan.patches:
                self._control = self._guard = 0
                self._walk_plan(plan, 0)

    def _walk_plan(self, accepted: e.PlanAccepted, cause: int) -> None:
        outer = self._plan, self._number, self._title, self._control
        checked = self._checked[accepted.number]
        self._plan, self._number, self._title = checked.plan, accepted.number, ""
        self._control = self._add("plan", 0, f"Plan {accepted.number}", "", cause)
        self._block(checked.lowered, 0)
        self._plan, self._number, self._title, self._control = outer

    def _add(self, kind: str, line: int, name: str, text: str, needs: int) -> int:
        """Adds a node. Calls of one tool on one line share one, as the journal does not tell them apart."""
        if kind == "step" and (same := self._by_place.get((self._number, line, name))):
            same.needs |= needs & ((1 << same.index) - 1)
            return 1 << same.index
        node = Node(len(self.nodes), kind, self._number, line, name, text, self._title, needs, self._control)
        node.earlier, node.guard, node.statement = self._earlier, self._guard, self._statement_at
        node.loop, node.loop_id = self._loop, self._loop_id
        self.nodes.append(node)
        self._by_place[self._number, line, name] = node
        self._earlier |= 1 << node.index
        return 1 << node.index

    def _source(self, node: ast.expr | ast.stmt | ast.ExceptHandler) -> str:
        """The text of a node, as far as the end of its first line."""
        line = self._plan.lines[node.lineno - 1]
        end = min(node.end_col_offset or 0, node.col_offset + 400) if node.end_lineno == node.lineno else None
        if line.isascii():
            return line[node.col_offset : end]
        return line.encode(errors="replace")[node.col_offset : end].decode(errors="ignore")

    # Statements

    def _block(self, block: Block, previous_end: int) -> None:
        inherited = self._title
        for statement in block:
            node = statement.node
            self._title = self._plan.title(node, previous_end) or inherited
            self._statement_at = place = self._number, node.lineno, node.col_offset
            first = len(self.nodes)
            self._statement(statement)
            if place in self._failed and len(self.nodes) == first:
                self._statement_at = place
                self._add("code", node.lineno, "", self._source(node), self._uses(node))
            failed = 1 << (len(self.nodes) - 1)
            for patch in self._patches.get(place, ()):
                self._names = self._names.new_child()
                self._walk_plan(patch, failed)
                patched, self._names = self._names.maps[0], self._names.parents
                self._merge([patched, {}])
            previous_end = node.end_lineno or node.lineno
        self._title = inherited

    def _statement(self, statement: Statement) -> None:
        match statement:
            case Simple():
                self._simple(statement)
            case Branch(reads=[test]):
                verdict = self._value(test)
                inside = (node for block in statement.blocks for each in flattened(block) for node in each.nodes)
                if statement.exits or any(node in self._sites for node in inside):
                    verdict = self._add("branch", statement.node.lineno, "if", self._source(test), verdict)
                self._alternatives(statement.blocks, verdict, statement)
            case Loop(stores=[Store([target], items)], blocks=[body, otherwise]):
                outer, guard = (self._control, self._loop, self._loop_id), self._guard
                self._enter(target, items)
                self._block(body, statement.node.lineno)
                self._control, self._loop, self._loop_id = outer
                self._guard = self._guard if statement.exits else guard
                self._block(otherwise, body[-1].node.end_lineno or 0)
            case Try(blocks=[body, handlers, otherwise, _]):
                first = len(self.nodes)
                self._block(body, statement.node.lineno)
                tried = (1 << len(self.nodes)) - (1 << first)
                self._alternatives([*(handler.blocks[0] for handler in handlers), otherwise], tried, statement)
            case _:
                raise UnknownNode(statement.node)

    def _simple(self, statement: Simple) -> None:
        """A statement is one task to the evaluator, so each name that it binds waits for all that it reads."""
        line, stores = statement.node.lineno, statement.stores
        needs = self._values([*(store.value for store in stores), *statement.reads])
        for store in stores:
            self._bind(store.targets, needs | (self._uses(store.targets[0]) if store.operator else 0))
        if statement.asserts:
            message = statement.message
            says = message.value if isinstance(message, ast.Constant) else self._source(statement.reads[0])
            self._add("check", line, "assert", str(says), needs)
        elif statement.ending and statement.ending != "carry_on":
            self._add("ending", line, statement.ending, self._source(statement.node), needs)

    def _alternatives(self, arms: Iterable[Block], verdict: int, statement: Statement) -> None:
        control, guard, before = self._control, self._guard, self._earlier
        names, after = self._names, before
        bound: list[Mapping[str, int]] = []  # By each arm that goes on to what follows.
        for arm in arms:
            self._control, self._guard = control | verdict, guard | verdict
            self._earlier, self._names = before, names.new_child()
            self._block(arm, statement.node.lineno)
            if not (arm and isinstance(arm[-1], Simple) and arm[-1].ending):
                after |= self._earlier
                bound.append(self._names.maps[0])
        self._names, self._earlier = names, after
        self._merge(bound)
        if not statement.exits:  # Otherwise what follows depends on the verdict too.
            self._control, self._guard = control, guard

    def _merge(self, arms: Sequence[Mapping[str, int]]) -> None:
        for name in {name for arm in arms for name in arm}:
            self._names[name] = reduce(or_, (arm.get(name, self._names.get(name, 0)) for arm in arms))

    def _enter(self, target: ast.expr, items: ast.expr) -> int:
        """Starts a loop, and gives the nodes that its items come from."""
        sources = self._value(items)
        self._bind([target], sources)
        self._loops += 1
        self._control |= sources
        self._loop = f"for {self._source(target)} in {self._source(items)}"
        self._loop_id = self._loop_id or self._loops
        return sources

    def _bind(self, targets: Iterable[ast.expr], sources: int) -> None:
        for target in targets:
            if isinstance(target, ast.Name):
                self._names[target.id] = sources | self._guard
            elif isinstance(target, ast.Subscript):
                self._mutate(target.value, sources | self._value(target))
            else:
                self._bind((part for part in children(target) if isinstance(part, ast.expr)), sources)

    def _mutate(self, owner: ast.expr, sources: int) -> None:
        for name in self._holders.get(self._aliases.of(owner), ()):
            self._names[name] = self._names.get(name, 0) | sources | self._guard

    # Expressions

    def _uses(self, node: ast.AST) -> int:
        return reduce(or_, (self._names.get(each.id, 0) for each in walk(node) if isinstance(each, ast.Name)), 0)

    def _values(self, nodes: Iterable[ast.AST]) -> int:
        return reduce(or_, map(self._value, nodes), 0)

    def _value(self, node: ast.AST) -> int:
        """The nodes that its value comes from."""
        match node:
            case ast.Constant():
                return 0
            case ast.Call():
                return self._call(node)
            case ast.Name() | ast.Attribute() if site := self._sites.get(node):  # As in `map(stock, items)`.
                return self._step(site, node, 0)
            case ast.Name(name):
                return self._names.get(name, 0)
            case ast.NamedExpr(target, value):
                self._bind([target], sources := self._value(value))
                return sources
            case ast.IfExp(test, body, otherwise):
                return self._given(self._value(test), [body, otherwise])
            case ast.BoolOp(_, [first, *rest]):
                return self._given(self._value(first), rest)
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                return self._comprehension(node)
            case ast.Lambda(arguments, body):
                return self._values([*arguments.defaults, body])
        return self._values(parts(node))

    def _given(self, sources: int, nodes: Iterable[ast.AST]) -> int:
        """The sources of expressions that are evaluated only once these sources are known."""
        control, self._control = self._control, self._control | sources
        sources |= self._values(nodes)
        self._control = control
        return sources

    def _call(self, call: ast.Call) -> int:
        given = operands(call)
        if site := self._sites.get(call) or self._sites.get(call.func):  # The clock's site is what is called.
            return self._step(site, call, self._values(given))
        functions = [node for node in given if isinstance(node, ast.Lambda) or self._is_mention(node)]
        sources = self._values(node for node in [call.func, *given] if node not in functions)
        sources = self._given(sources, functions)
        if isinstance(call.func, ast.Attribute) and call.func.attr in library.MUTATORS:
            self._mutate(call.func.value, sources)
        return sources

    def _is_mention(self, node: ast.expr) -> bool:
        return node in self._sites and not isinstance(node, ast.Call)

    def _step(self, site: Site, node: ast.expr, needs: int) -> int:
        bit = self._add("step", site.line, site.name, self._source(node), needs)
        self.nodes[bit.bit_length() - 1].access = site.access
        return bit

    def _comprehension(self, node: Comprehension) -> int:
        outer = self._control, self._loop, self._loop_id
        own = {each.id for loop in node.generators for each in walk(loop.target) if isinstance(each, ast.Name)}
        hidden = {name: self._names[name] for name in own if name in self._names}
        sources = 0
        for loop in node.generators:
            sources |= self._enter(loop.target, loop.iter) | self._values(loop.ifs)
            self._control |= sources
        sources |= self._values(elements(node))
        self._control, self._loop, self._loop_id = outer
        for name in own:
            self._names.pop(name, None)
        self._names.update(hidden)
        return sources
