"""What the text of a scope's plans says depends on what. It needs no tools, so any process can draw any run.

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
from surefoot.executors.registry import FORMS
from surefoot.limits import Limits
from surefoot.plan import library
from surefoot.plan.lowering import blocks, ending_of, exits
from surefoot.plan.parse import Comprehension, Plan, UnknownNode, children, dotted, elements, parse, parts, walk
from surefoot.plan.problems import Unsound
from surefoot.plan.sites import CLOCK_STEP
from surefoot.views.reading import Reading


@dataclass(slots=True)
class Node:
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


def outline(reading: Reading, scope: str) -> list[Node]:
    plans = [plan for plan in reading.plans(scope) if not plan.void]
    failed = {_place(plan.end.place) for plan in plans if plan.end and plan.end.place}
    tools = {note["spelling"]: name for name, note in reading.state.tools.items()}
    version = [plan.accepted.number for plan in plans], failed
    accepted = [plan.accepted for plan in plans]
    return reading.kept(("outline", scope), version, lambda: _Outliner(accepted, tools, failed).nodes)


def parsed(text: str) -> Plan:
    try:
        return parse(text, Limits(plan_characters=len(text) + 1))
    except Unsound:  # Another version of Python accepted it.
        return Plan(text, [])


def _place(place: Mapping[str, Any]) -> tuple[int, int, int]:
    return place["plan"], place["line"], place["column"]


class _Outliner:
    def __init__(self, plans: Sequence[e.PlanAccepted], tools: dict[str, str], failed: set[Any]) -> None:
        self.nodes: list[Node] = []
        self._tools = tools | {name: name for name in FORMS}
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
        self._plan, self._number, self._title = parsed(accepted.text), accepted.number, ""
        self._control = self._add("plan", 0, f"Plan {accepted.number}", "", cause)
        self._block(self._plan.body, 0)
        self._plan, self._number, self._title, self._control = outer

    def _add(self, kind: str, line: int, name: str, text: str, needs: int) -> int:
        """Calls of one tool on one line share a node, as the journal does not tell them apart."""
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

    def _source(self, node: ast.expr | ast.stmt) -> str:
        """Its first line, at most."""
        line = self._plan.lines[node.lineno - 1]
        end = min(node.end_col_offset or 0, node.col_offset + 400) if node.end_lineno == node.lineno else None
        if line.isascii():
            return line[node.col_offset : end]
        return line.encode(errors="replace")[node.col_offset : end].decode(errors="ignore")

    # Statements

    def _block(self, block: Sequence[ast.stmt], previous_end: int) -> None:
        inherited = self._title
        for statement in block:
            self._title = self._plan.title(statement, previous_end) or inherited
            self._statement_at = place = self._number, statement.lineno, statement.col_offset
            first = len(self.nodes)
            self._statement(statement)
            if place in self._failed and len(self.nodes) == first:
                self._statement_at = place
                self._add("code", statement.lineno, "", self._source(statement), self._uses(statement))
            failed = 1 << (len(self.nodes) - 1)
            for patch in self._patches.get(place, ()):
                self._names = self._names.new_child()
                self._walk_plan(patch, failed)
                patched, self._names = self._names.maps[0], self._names.parents
                self._merge([patched, {}])
            previous_end = statement.end_lineno or statement.lineno
        self._title = inherited

    def _statement(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Assign(targets, value):
                self._bind(targets, self._value(value))
            case ast.AnnAssign(target, _, value) if value:
                self._bind([target], self._value(value))
            case ast.AugAssign(target, _, value):
                self._bind([target], self._value(value) | self._uses(target))
            case ast.Expr(ast.Call(_, given, named) as call) if ending := ending_of(statement):
                needs = self._values([*given, *named])
                if ending != "carry_on":
                    self._add("ending", statement.lineno, ending, self._source(call), needs)
            case ast.Assert(test, message):
                says = message.value if isinstance(message, ast.Constant) else self._source(test)
                self._add("check", statement.lineno, "assert", str(says), self._value(test))
            case ast.If():
                self._branch(statement)
            case ast.For():
                self._for(statement)
            case ast.Try(body, handlers, otherwise):
                first = len(self.nodes)
                self._block(body, statement.lineno)
                tried = (1 << len(self.nodes)) - (1 << first)
                self._alternatives([*(handler.body for handler in handlers), otherwise], tried, statement)
            case ast.Expr(value):
                self._value(value)
            case ast.AnnAssign() | ast.Import() | ast.ImportFrom() | ast.Break() | ast.Continue() | ast.Pass():
                pass
            case _:
                raise UnknownNode(statement)

    def _branch(self, statement: ast.If) -> None:
        verdict = self._value(statement.test)
        if exits(statement) or any(self._tool(node) for block in blocks(statement) for node in _within(block)):
            verdict = self._add("branch", statement.lineno, "if", self._source(statement.test), verdict)
        self._alternatives([statement.body, statement.orelse], verdict, statement)

    def _alternatives(self, arms: Iterable[list[ast.stmt]], verdict: int, statement: ast.stmt) -> None:
        control, guard, before = self._control, self._guard, self._earlier
        names, after = self._names, before
        bound: list[Mapping[str, int]] = []  # By each arm that goes on to what follows.
        for arm in arms:
            self._control, self._guard = control | verdict, guard | verdict
            self._earlier, self._names = before, names.new_child()
            self._block(arm, statement.lineno)
            if not (arm and ending_of(arm[-1])):
                after |= self._earlier
                bound.append(self._names.maps[0])
        self._names, self._earlier = names, after
        self._merge(bound)
        if not exits(statement):  # Otherwise what follows depends on the verdict too.
            self._control, self._guard = control, guard

    def _merge(self, arms: Sequence[Mapping[str, int]]) -> None:
        for name in {name for arm in arms for name in arm}:
            self._names[name] = reduce(or_, (arm.get(name, self._names.get(name, 0)) for arm in arms))

    def _for(self, statement: ast.For) -> None:
        outer, guard = (self._control, self._loop, self._loop_id), self._guard
        self._enter(statement)
        self._block(statement.body, statement.lineno)
        self._control, self._loop, self._loop_id = outer
        self._guard = self._guard if exits(statement) else guard
        self._block(statement.orelse, statement.body[-1].end_lineno or 0)

    def _enter(self, loop: ast.For | ast.comprehension) -> int:
        items = self._value(loop.iter)
        self._bind([loop.target], items)
        self._loops += 1
        self._control |= items
        self._loop = f"for {self._source(loop.target)} in {self._source(loop.iter)}"
        self._loop_id = self._loop_id or self._loops
        return items

    def _bind(self, targets: Iterable[ast.expr], sources: int) -> None:
        for target in targets:
            if isinstance(target, ast.Name):
                self._names[target.id] = sources | self._guard
            elif isinstance(target, ast.Subscript | ast.Attribute):
                self._mutate(target, sources | self._value(target))
            else:
                self._bind((part for part in children(target) if isinstance(part, ast.expr)), sources)

    def _mutate(self, owner: ast.expr, sources: int) -> None:
        while isinstance(owner, ast.Subscript | ast.Attribute | ast.Call):
            owner = owner.func if isinstance(owner, ast.Call) else owner.value
        if isinstance(owner, ast.Name):
            self._names[owner.id] = self._names.get(owner.id, 0) | sources | self._guard

    # Expressions

    def _uses(self, node: ast.AST) -> int:
        return reduce(or_, (self._names.get(each.id, 0) for each in walk(node) if isinstance(each, ast.Name)), 0)

    def _values(self, nodes: Iterable[ast.AST]) -> int:
        return reduce(or_, map(self._value, nodes), 0)

    def _tool(self, node: ast.AST) -> str | None:
        return self._tools.get(dotted(node) or "") if isinstance(node, ast.Name | ast.Attribute) else None

    def _value(self, node: ast.AST) -> int:
        """The nodes that its value comes from."""
        match node:
            case ast.Constant():
                return 0
            case ast.Name(name) if name in self._names:
                return self._names[name]
            case ast.Call():
                return self._call(node)
            case ast.Name() | ast.Attribute() if tool := self._tool(node):  # As in `map(stock, items)`.
                return self._add("step", node.lineno, tool, self._source(node), 0)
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
        """Of expressions that are evaluated only once those sources are known."""
        control, self._control = self._control, self._control | sources
        sources |= self._values(nodes)
        self._control = control
        return sources

    def _call(self, call: ast.Call) -> int:
        given = [*call.args, *(each.value for each in call.keywords)]
        tool = self._tool(call.func)
        if tool is None and isinstance(call.func, ast.Attribute) and call.func.attr in library.CLOCK:
            tool = CLOCK_STEP
        if tool:
            used = (node for node in given if not (tool in FORMS and FORMS[tool].tool_list and self._lists_tools(node)))
            return self._add("step", call.lineno, tool, self._source(call), self._values(used))
        functions = [node for node in given if isinstance(node, ast.Lambda) or self._is_mention(node)]
        sources = self._values(node for node in [call.func, *given] if node not in functions)
        sources = self._given(sources, functions)
        if isinstance(call.func, ast.Attribute) and call.func.attr in library.MUTATORS:
            self._mutate(call.func.value, sources)
        return sources

    def _is_mention(self, node: ast.expr) -> bool:
        return bool(self._tool(node)) and dotted(node) not in self._names

    def _lists_tools(self, node: ast.expr) -> bool:
        return isinstance(node, ast.List | ast.Tuple) and any(map(self._is_mention, node.elts))

    def _comprehension(self, node: Comprehension) -> int:
        outer = self._control, self._loop, self._loop_id
        own = {each.id for loop in node.generators for each in walk(loop.target) if isinstance(each, ast.Name)}
        hidden = {name: self._names[name] for name in own if name in self._names}
        sources = 0
        for loop in node.generators:
            sources |= self._enter(loop) | self._values(loop.ifs)
            self._control |= sources
        sources |= self._values(elements(node))
        self._control, self._loop, self._loop_id = outer
        for name in own:
            self._names.pop(name, None)
        self._names.update(hidden)
        return sources


def _within(block: Sequence[ast.stmt]) -> list[ast.AST]:
    return [node for statement in block for node in walk(statement)]
