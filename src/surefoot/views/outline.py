"""The outline of a scope's plans: which of their calls depend on which.

It reads what the evaluator reads: the checker's sites, the lowered statements and their footprints. The tools come from
the journal's notes, so any process can draw any run.

A node is a call, an expectation, a branch, an ending or the start of a plan. A loop's passes share their nodes.
A function is drawn anew where each call of it stands, and a recursive call shares the nodes of the call around it.
A set of nodes is an integer with one bit for each, which keeps plans of thousands of lines cheap.
"""

import ast
from collections import ChainMap, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import or_
from typing import Any

from surefoot import events as e
from surefoot.engine.tool_snapshot import noted_scope
from surefoot.executors.registry import FORMS
from surefoot.limits import Limits
from surefoot.plan import library
from surefoot.plan.check import CheckContext, Checked, check
from surefoot.plan.effects import Footprints
from surefoot.plan.lowering import Block, Branch, Definition, Loop, Simple, Statement, Store, Try, exits_of
from surefoot.plan.parse import (
    Comprehension,
    Plan,
    UnknownNode,
    declared,
    defaults_by_name,
    dotted,
    elements,
    given_to,
    local_names,
    operands,
    parameters,
    parse,
    parts,
    walk,
)
from surefoot.plan.problems import Unsound
from surefoot.plan.program import calls_in
from surefoot.plan.sites import Access, Site, ToolScope
from surefoot.views.reading import Reading

# Calls can multiply without end. Past these, a call shares the nodes of an earlier one.
_DEEPEST_CALL = 12
_MOST_CALLED_LINES = 20_000
# These keep a function that they are given, and do not call it.
_KEEPING = library.MUTATORS - {"sort"} | library.words("cache lru_cache partial wraps")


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
    picks_tools: bool = False  # Its steps choose tools as they go, so the journal tells best what they touch.
    calls: frozenset[tuple[int, ...]] = frozenset()  # The calls of functions that it is drawn for.
    taker: int = 0  # The plan that runs it, which may be later than the plan that wrote it.


@dataclass(frozen=True)
class _Closure:
    """A function, with what it keeps from where it was made."""

    plan: int
    keys: Mapping[str, str]
    defaults: Mapping[str, int]


@dataclass
class _Frame:
    """One call of a function, or the top of a plan."""

    function: Definition | None = None
    keys: Mapping[str, str] = field(default_factory=dict)  # What each local name is kept under.
    calls: frozenset[tuple[int, ...]] = frozenset()
    named_calls: frozenset[tuple[int, ...]] = frozenset()  # Those whose place a step's id is sure to have.
    result: int = 0
    recurs: bool = False


def outline(reading: Reading, scope: str) -> list[Node]:
    plans = [plan for plan in reading.plans(scope) if not plan.void]
    failed = [plan.end.place for plan in plans if plan.end and plan.end.place]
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

    def __init__(self, plans: Sequence[e.PlanAccepted], tools: ToolScope, failed: list[Any]) -> None:
        self.nodes: list[Node] = []
        self._checked = {plan.number: _checked(plan, tools) for plan in plans}
        self._sites = {node: site for plan in self._checked.values() for node, site in plan.sites.items()}
        self._footprints = Footprints(
            [line for plan in self._checked.values() for line in plan.lowered], [], self._sites
        )
        self._aliases = self._footprints.aliases
        self._holders = self._aliases.holders()
        self._failed = failed
        self._frames = [_Frame()]
        self._closures: dict[Definition, _Closure] = {}
        self._results: dict[Definition, int] = {}  # Of the last call that was drawn.
        self._called_lines = self._taker = 0
        self._changed = 0  # What the changes to objects come from, in the statement at hand and all that it calls.
        self._patches: defaultdict[tuple[int, int, int], list[e.PlanAccepted]] = defaultdict(list)
        self._names: ChainMap[str, int] = ChainMap()  # What each name's value comes from.
        self._by_place: dict[tuple[object, ...], Node] = {}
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
        outer = self._plan, self._number, self._title, self._control, self._taker
        self._taker = accepted.number
        checked = self._checked[accepted.number]
        self._plan, self._number, self._title = checked.plan, accepted.number, ""
        self._control = self._add("plan", 0, f"Plan {accepted.number}", "", cause)
        self._block(checked.lowered, 0)
        self._plan, self._number, self._title, self._control, self._taker = outer

    def _add(self, kind: str, line: int, name: str, text: str, needs: int) -> int:
        """Adds a node. Calls of one tool on one line share one, as the journal does not tell them apart."""
        place = self._number, line, name, self._frames[-1].calls
        if kind == "step" and (same := self._by_place.get(place)):
            same.needs |= needs & ((1 << same.index) - 1)
            return 1 << same.index
        node = Node(len(self.nodes), kind, self._number, line, name, text, self._title, needs, self._control)
        node.earlier, node.guard, node.statement = self._earlier, self._guard, self._statement_at
        node.loop, node.loop_id = self._loop, self._loop_id
        node.calls, node.taker = self._frames[-1].calls, self._taker
        self.nodes.append(node)
        self._by_place[place] = node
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
            if len(self.nodes) == first and any(_place(at) == place and self._is_in_call(at) for at in self._failed):
                self._statement_at = place
                self._add("code", node.lineno, "", self._source(node), self._uses(node))
            failed = 1 << (len(self.nodes) - 1)
            for patch in [each for each in self._patches.get(place, ()) if self._is_in_call(each.patches or {})]:
                self._patches[place].remove(patch)
                self._names = self._names.new_child()
                self._walk_plan(patch, failed)
                patched, self._names = self._names.maps[0], self._names.parents
                self._merge([patched, {}])
            previous_end = node.end_lineno or node.lineno
        self._title = inherited

    def _is_in_call(self, place: Mapping[str, Any]) -> bool:
        return self._frames[-1].named_calls.issubset(calls_in(place.get("iteration", "")))

    def _statement(self, statement: Statement) -> None:
        match statement:
            case Simple():
                self._simple(statement)
            case Branch():
                self._branch(statement)
            case Loop():
                self._repeat(statement)
            case Try(blocks=[body, handlers, otherwise, last]):
                first, before = len(self.nodes), (self._control, self._guard)
                self._block(body, statement.node.lineno)
                tried = (1 << len(self.nodes)) - (1 << first)
                self._earlier |= tried
                self._alternatives([*(handler.blocks[0] for handler in handlers), otherwise], tried, statement)
                control, guard = self._control, self._guard
                self._control, self._guard = before  # A `finally` runs however the rest ends.
                self._block(last, statement.node.lineno)
                self._control, self._guard = self._control | control, self._guard | guard
            case _:
                raise UnknownNode(statement.node)

    def _evaluate(self, statement: Statement) -> int:
        """A statement is one task to the evaluator, so all that it binds or changes waits for all that it reads."""
        outer, self._changed = self._changed, 0
        stores = statement.stores
        needs = self._values([*(store.value for store in stores), *statement.reads])
        targets = [target for store in stores for target in store.targets]
        sources = needs | self._changed | self._values(each for each in targets if type(each) is ast.Subscript)
        self._changed = outer
        for expression in statement.expressions:
            for group in {each.group for each in self._footprints.of(expression).mutations if not each.inserts}:
                self._changed |= sources | self._guard
                for key in map(self._key, self._holders.get(group, ())):
                    self._names[key] = self._names.get(key, 0) | sources | self._guard
        for store in stores:
            self._bind(store.targets, needs | (self._uses(store.targets[0]) if store.operator else 0))
        return needs

    def _simple(self, statement: Simple) -> None:
        node, needs = statement.node, self._evaluate(statement)
        if isinstance(node, ast.Raise):
            self._add("check", node.lineno, "raise", self._source(node.exc or node), needs)
        elif isinstance(node, ast.Assert):
            says = node.msg.value if isinstance(node.msg, ast.Constant) else self._source(node.test)
            self._add("check", node.lineno, "assert", str(says), needs)
        elif isinstance(node, ast.Return):
            self._frames[-1].result |= needs | self._guard
        elif statement.ending and statement.ending != "carry_on":
            self._add("ending", node.lineno, statement.ending, self._source(node), needs)

    def _branch(self, statement: Branch) -> None:
        node, verdict = statement.node, self._evaluate(statement)
        name, test = ("match", node.subject) if isinstance(node, ast.Match) else ("if", statement.reads[0])
        function = self._frames[-1].function
        skips = statement.exits and (not function or self._acts(function.body))
        if self._source(node).startswith("with"):  # The checker reads it as `if True`.
            self._block(statement.blocks[0], node.lineno)
            return
        if skips or any(map(self._acts, statement.blocks)):
            verdict = self._add("branch", node.lineno, name, self._source(test), verdict)
        self._alternatives(statement.blocks, verdict, statement)

    def _acts(self, block: Block) -> bool:
        """Whether it has anything to draw."""
        found = (self._footprints.of(each.node) for each in block)
        return any(each.steps or each.asserts or each.exits - {"return", "break", "continue"} for each in found)

    def _repeat(self, statement: Loop) -> None:
        node, (body, otherwise) = statement.node, statement.blocks
        outer, guard = (self._control, self._loop, self._loop_id), self._guard
        match statement:
            case Loop(stores=[Store([target], items)]):
                sources = self._evaluate(statement)
                self._enter(f"for {self._source(target)} in {self._source(items)}")
            case _:
                self._enter(f"while {self._source(statement.reads[0])}")
                sources = self._evaluate(statement)
        self._control |= sources
        self._block(body, node.lineno)
        if isinstance(node, ast.While):  # What it binds depends on how often it ran, which its own passes decide.
            sources |= self._uses(node.test)
            for key in map(self._key, self._footprints.of(node).binds):
                self._names[key] = self._names.get(key, 0) | sources
        self._control, self._loop, self._loop_id = outer
        self._guard = self._guard if statement.exits else guard
        self._block(otherwise, body[-1].node.end_lineno or 0)

    def _alternatives(self, arms: Iterable[Block], verdict: int, statement: Statement) -> None:
        control, guard, before = self._control, self._guard, self._earlier
        names, after = self._names, before
        bound: list[Mapping[str, int]] = []  # By each arm that goes on to what follows.
        for arm in arms:
            self._control, self._guard = control | verdict, guard | verdict
            self._earlier, self._names = before, names.new_child()
            self._block(arm, statement.node.lineno)
            if not (arm and isinstance(arm[-1], Simple) and arm[-1].ending):
                after |= 0 if arm and isinstance(arm[-1].node, ast.Raise) else self._earlier
                bound.append(self._names.maps[0])
        self._names, self._earlier = names, after
        self._merge(bound)
        if not statement.exits:  # Otherwise what follows depends on the verdict too.
            self._control, self._guard = control, guard

    def _merge(self, arms: Sequence[Mapping[str, int]]) -> None:
        for name in {name for arm in arms for name in arm}:
            self._names[name] = reduce(or_, (arm.get(name, self._names.get(name, 0)) for arm in arms))

    def _enter(self, head: str) -> None:
        """Starts a loop."""
        self._loops += 1
        self._loop, self._loop_id = head, self._loop_id or self._loops

    def _key(self, name: str) -> str:
        return self._frames[-1].keys.get(name, name)

    def _bind(self, targets: Iterable[ast.expr], sources: int) -> None:
        for target in targets:
            for name in [target.id] if isinstance(target, ast.Name) else self._footprints.of(target).binds:
                self._names[self._key(name)] = sources | self._guard

    # Functions

    def _define(self, function: Definition) -> int:
        keys, name = self._frames[-1].keys, function.node.name
        for other, closure in list(self._closures.items()) if not self._guard else ():
            if other.node.name == name and closure.keys is keys:
                del self._closures[other]  # It is replaced.
        defaults = {name: self._value(node) for name, node in defaults_by_name(function.node).items()}
        self._closures[function] = _Closure(self._number, keys, defaults)
        return 0

    def _functions(self, nodes: Iterable[ast.expr]) -> list[Definition]:
        """The functions that these may give, in the order in which they were made."""
        if not self._closures:
            return []
        code = {each for node in nodes for each in self._aliases.reach(self._aliases.of(node)).code}
        return [each for each in self._closures if each in code]

    def _draw_call(self, function: Definition, call: ast.Call, given: Mapping[str, int], is_named: bool) -> int:
        """Draws a function's body for one call, and gives the nodes that its result comes from."""
        node, caller, closure = function.node, self._frames[-1], self._closures.get(function)
        around = [frame for frame in self._frames if frame.function is function]
        for frame in around:
            frame.recurs |= is_named
        is_spent = self._called_lines > _MOST_CALLED_LINES and function in self._results
        if around or is_spent or not closure or len(self._frames) > _DEEPEST_CALL:
            return reduce(or_, given.values(), 0 if around else self._results.get(function, 0))
        self._called_lines += (node.end_lineno or node.lineno) - node.lineno + 1
        shared = declared(node, (ast.Global,))
        keys = {name: key for name, key in closure.keys.items() if name not in shared}
        keys |= {name: f"{name} {self._called_lines}" for name in local_names(node)}
        for name in parameters(node):
            self._names[keys[name]] = given.get(name, closure.defaults.get(name, 0))
        here = {(self._number, call.end_lineno or 0, call.end_col_offset or 0)}
        frame = _Frame(function, keys, caller.calls | here, caller.named_calls.union(here if is_named else ()))
        outer = self._plan, self._number, self._statement_at
        control, guard, first = self._control, self._guard, len(self.nodes)
        self._plan, self._number = self._checked[closure.plan].plan, closure.plan
        self._frames.append(frame)
        self._block(function.body, node.lineno)
        self._frames.pop()
        self._plan, self._number, self._statement_at = outer
        if exits_of(function.body) <= {"return"}:  # Otherwise it may end the plan, which decides what follows.
            self._control, self._guard = control, guard
        if frame.recurs:
            self._loops += 1
            for each in self.nodes[first:]:
                each.loop, each.loop_id = each.loop or f"each call of {node.name}", self._loop_id or self._loops
        self._results[function] = frame.result
        return frame.result

    # Expressions

    def _uses(self, node: ast.AST) -> int:
        keys = (self._key(each.id) for each in walk(node) if isinstance(each, ast.Name))
        return reduce(or_, (self._names.get(key, 0) for key in keys), 0)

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
                return self._names.get(self._key(name), 0)
            case Definition():
                return self._define(node)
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
        values = {node: self._value(node) for node in [call.func, *given] if node not in functions}
        sources = reduce(or_, values.values(), 0)
        values |= {node: self._given(sources, [node]) for node in functions}
        sources = reduce(or_, values.values())
        if isinstance(call.func, ast.Attribute) and self._aliases.of(stream := call.func.value).iterator:
            self._bind([stream], sources)  # To use a stream is to change it.
        if named := self._functions([call.func] if not isinstance(call.func, ast.Attribute) else []):
            result = values[call.func]
            for function in named:
                plain = given_to(function.node, call)
                arguments = {name: values[node] for name, node in (plain or {}).items()}
                anything = dict.fromkeys(parameters(function.node), sources)
                result |= self._draw_call(function, call, anything if plain is None else arguments, True)
            return result
        is_keeping = (dotted(call.func) or "").rpartition(".")[2] in _KEEPING
        held = (node for node in given if isinstance(node, ast.Name) and self._aliases.of(node).code)
        for function in self._functions([] if is_keeping else held):  # As in `map(price, items)`.
            control, self._control = self._control, self._control | sources
            sources |= self._draw_call(function, call, dict.fromkeys(parameters(function.node), sources), False)
            self._control = control
        return sources

    def _is_mention(self, node: ast.expr) -> bool:
        return node in self._sites and not isinstance(node, ast.Call)

    def _step(self, site: Site, node: ast.expr, needs: int) -> int:
        bit = self._add("step", site.line, site.name, self._source(node), needs)
        drawn = self.nodes[bit.bit_length() - 1]
        drawn.access, drawn.picks_tools = site.access, bool(site.form and site.form.tool_list)
        return bit

    def _comprehension(self, node: Comprehension) -> int:
        outer = self._control, self._loop, self._loop_id
        own = {self._key(name) for loop in node.generators for name in self._footprints.of(loop.target).binds}
        hidden = {name: self._names[name] for name in own if name in self._names}
        sources = 0
        for loop in node.generators:
            self._bind([loop.target], items := self._value(loop.iter))
            self._enter(f"for {self._source(loop.target)} in {self._source(loop.iter)}")
            self._control |= items
            sources |= items | self._values(loop.ifs)
            self._control |= sources
        sources |= self._values(elements(node))
        self._control, self._loop, self._loop_id = outer
        for name in own:
            self._names.pop(name, None)
        self._names.update(hidden)
        return sources
