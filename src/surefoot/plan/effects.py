"""Effect analysis: all that a piece of a plan may do, known before it runs.

The evaluator lets later pieces pass a waiting one if their footprints cannot clash.
"""

import ast
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from surefoot.plan import library
from surefoot.plan.aliases import Aliases, Group
from surefoot.plan.lowering import (
    Block,
    Branch,
    Definition,
    Loop,
    Simple,
    Statement,
    Try,
    exits_of,
    flattened,
)
from surefoot.plan.parse import (
    Comprehension,
    Patch,
    UnknownNode,
    access_path,
    bound_names,
    children,
    declared,
    elements,
    local_names,
    makes_new_value,
    operands,
    parameters,
    parts,
    walk,
)
from surefoot.plan.sites import Site
from surefoot.tools.arguments import bind

Body = ast.For | ast.While | ast.Try | ast.ExceptHandler | ast.FunctionDef
_LOOPS = frozenset({ast.comprehension, ast.Lambda})
_NAME = frozenset({ast.Name})
_SHALLOW = library.words("enumerate items keys reversed values zip")


@dataclass(frozen=True)
class Mutation:
    """A possible change to an object."""

    group: Group
    inserts: bool = False  # It only adds a missing key to a defaultdict.
    place: ast.expr | None = None  # Such as `rows[i]`: it gives the very object, if it is evaluated early.
    key: ast.expr | None = None  # The one key that it sets, likewise.


@dataclass(frozen=True)
class Change:
    """A step that may change a resource."""

    prefix: str
    site: Site
    naming: Mapping[str, ast.expr] | None = (
        None  # The arguments that name the resource, if they can be evaluated early.
    )


@dataclass(slots=True)
class Footprint:
    """What one piece may bind, change and call."""

    binds: set[str] = field(default_factory=set)
    rebinds: set[str] = field(default_factory=set)  # By the code that it calls, in whatever scope that was written.
    mutations: list[Mutation] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    steps: bool = False  # A patch counts as one, as it too must know which pass of a loop it is in.
    asserts: bool = False
    fences: bool = False  # It may take a step that no later one passes.
    exits: frozenset[str] = frozenset()
    only_stores: bool = False
    # For a statement that only takes a step, and perhaps names its result: that call.
    lone_step: ast.Call | None = None
    needed_first: Sequence[str] = ()  # If the call's arguments are plain, the names without which it can do nothing.

    @property
    def only_reads(self) -> bool:
        return not (self.binds or self.rebinds or self.mutations or self.changes)


class Iteration(ast.AST):
    """One pass of a loop, or the body of a `try`, a handler or a function, as a node that has a footprint."""

    _fields = ("body",)
    body: Sequence[ast.AST]


class Footprints:
    """The footprints of a program's statements, passes and expressions, each worked out when it is first wanted."""

    def __init__(self, body: Block, earlier: Block, sites: Mapping[ast.AST, Site]) -> None:
        self.aliases = Aliases([*earlier, *body], sites)
        statements = flattened([*earlier, *body], with_functions=True)
        self.lowered: dict[ast.AST, Statement] = {statement.node: statement for statement in statements}
        self._sites = sites
        self._known: dict[ast.AST, Footprint] = {}
        self._iterations: dict[tuple[ast.AST, int], Iteration] = {}
        self._in_lockstep: dict[ast.AST, bool] = {}
        self._captures: dict[ast.AST, bool] = {}
        self._drains: dict[ast.AST, bool] = {}
        # Once one of these has its value, its statement has nothing left to do but store it.
        self.tails: set[ast.AST] = set()
        self.any_changes = any(site.access.changes for site in sites.values())
        self._by_function: dict[Definition, tuple[Footprint, set[ast.AST]]] = {}
        functions = [node for each in statements if type(each.node) is ast.FunctionDef for node in each.nodes]
        within = {each for node in functions if type(node) is Definition for each in flattened(node.body)}
        for statement in statements if self.any_changes or functions else ():
            if statement not in within or statement.exits <= {"return"}:  # An ending also cuts off what follows.
                self._mark_tails(_stored_value(statement))

    def of(self, node: ast.AST) -> Footprint:
        found = self._known.get(node)
        if found is None:
            found = self._known[node] = self._measure(node)
        return found

    def iteration(self, loop: Body | Comprehension, clause: int = 0) -> Iteration:
        if (loop, clause) not in self._iterations:
            part = self._iterations[loop, clause] = Iteration()
            if isinstance(loop, Body):
                part.body = loop.body
            else:
                part.body = [*loop.generators[clause].ifs, *loop.generators[clause + 1 :], *elements(loop)]
        return self._iterations[loop, clause]

    def in_lockstep(self, loop: ast.For | ast.comprehension, iteration: Iteration) -> bool:
        """Whether taking the next item early could be noticed, so that it must wait for the passes before it."""
        if loop not in self._in_lockstep:
            aliases = self.aliases
            names = (node for node in walk(loop.iter) if isinstance(node, ast.Name))
            stored = aliases.of(loop.iter).iterator and any(aliases.reach(aliases.of(name)).iterator for name in names)
            unpacked = (aliases.of(node) for node in walk(loop.target) if isinstance(node, ast.Tuple | ast.List))
            watched = {*self._watched(loop.iter), *unpacked}
            self._in_lockstep[loop] = (
                stored
                or aliases.reach(aliases.of(loop.iter).inside).iterator
                or any(each.group in watched and not each.inserts for each in self.of(iteration).mutations)
            )
        return self._in_lockstep[loop]

    def captures(self, node: Comprehension) -> bool:
        """Whether a function or generator made inside it may outlive the pass that made it."""
        if node not in self._captures:
            self._captures[node] = any(self.aliases.reach(self.aliases.of(part)).code for part in elements(node))
        return self._captures[node]

    def drains(self, call: ast.Call) -> bool:
        """Whether the steps in its arguments may overlap, given that it runs through those to the end."""
        if call not in self._drains:
            given = operands(call)
            harmless = all(self.of(node).only_reads for node in given)
            if harmless and isinstance(call.func, ast.Attribute) and call.func.attr in library.MUTATORS:
                # `seen.extend(f(x) for x in xs if x not in seen)` looks at what it has added so far.
                changed = self.aliases.of(call.func.value)
                names = (name for node in given for name in walk(node) if isinstance(name, ast.Name))
                reaches = [self.aliases.reach(self.aliases.of(name)) for name in names]
                harmless = not any(changed in reach.groups or reach.code for reach in reaches)
            self._drains[call] = harmless and any(self.of(node).steps for node in given)
        return self._drains[call]

    def _watched(self, items: ast.expr) -> Iterator[Group]:
        match items:
            case ast.Call(ast.Name(name), [*sources], []) | ast.Call(ast.Attribute(_, name), [] as sources, []) if (
                name in _SHALLOW and items not in self._sites and not self.aliases.name(name).code
            ):
                for source in [items.func.value] if isinstance(items.func, ast.Attribute) else sources:
                    yield from self._watched(source)
            case _:
                group = self.aliases.of(items)
                yield from self.aliases.reach(group).groups if group.sources else [group]

    def _measure(self, top: ast.AST) -> Footprint:
        found = Footprint()
        if statement := self.lowered.get(top):
            inside = flattened([statement]) if statement.blocks else [statement]
            found.exits = statement.exits
            self._note_lone_step(statement, found)
            found.only_stores = not found.lone_step and _only_stores(statement)
        else:
            block = [self.lowered[part] for part in top.body if part in self.lowered] if type(top) is Iteration else []
            inside, found.exits = flattened(block), exits_of(block)
        code: set[ast.AST] = set()
        for each in inside:
            self._scan_statement(each, found, code)
        if not inside:
            self._scan(top, walk(top), found, code, is_own=True)
        seen = {top}
        while code and (pending := code - seen):
            seen |= pending
            for piece in pending:
                if type(piece) is Definition:
                    self._add_function(piece, found, code)
                else:
                    self._scan(piece, walk(piece), found, code, is_own=False)
        if found.mutations or (found.changes and any(change.naming for change in found.changes)):
            self._keep_what_holds_early(top, inside, found, runs_other_code=len(seen) > 1)
        return found

    def _add_function(self, function: Definition, found: Footprint, code: set[ast.AST]) -> None:
        """Adds what a call of it may do that its caller could notice."""
        if function not in self._by_function:
            inner, called = self._by_function[function] = Footprint(), set[ast.AST]()
            for statement in (inside := flattened(function.body)):
                self._scan_statement(statement, inner, called)
                inner.asserts |= type(statement) is Simple and statement.ending is not None
            own = _made_within(function, inside)
            changed = (each for each in inner.mutations if getattr(each.place, "id", "") not in own)
            inner.mutations = [Mutation(each.group, each.inserts) for each in changed]
            inner.changes = [Change(each.prefix, each.site) for each in inner.changes]
        inner, called = self._by_function[function]
        code |= called
        found.rebinds |= inner.binds & declared(function.node)
        found.mutations += inner.mutations
        found.changes += inner.changes
        found.steps |= inner.steps
        found.asserts |= inner.asserts
        found.fences |= inner.fences

    def _note_lone_step(self, statement: Statement, found: Footprint) -> None:
        node = statement.node
        call = node.value if type(node) is ast.Assign or type(node) is ast.Expr else None
        if type(call) is not ast.Call or call not in self._sites:
            return
        if _NAME.issuperset(map(type, getattr(node, "targets", ()))):
            found.lone_step = call
        names = []
        for operand in operands(call):
            for part in operand.elts if type(operand) is ast.List else [operand]:
                if type(part) is ast.Name:
                    names.append(part.id)
                elif type(part) is not ast.Constant:
                    return
        found.needed_first = names

    def _scan_statement(self, statement: Statement, found: Footprint, code: set[ast.AST]) -> None:
        self._scan(statement, statement.nodes, found, code, is_own=True)
        found.asserts |= type(statement) is Simple and statement.asserts
        found.steps |= type(statement.node) is Patch
        for name, _ in statement.names:
            found.binds.add(name)
        for store in statement.stores:
            if store.operator:
                found.mutations.append(Mutation(group := self.aliases.of(store.targets[0]), place=store.targets[0]))
                code.update(self.aliases.reach(group).code)

    def _scan(
        self, piece: ast.AST | Statement, nodes: list[ast.AST], found: Footprint, code: set[ast.AST], is_own: bool
    ) -> None:
        """Adds what a piece's nodes do, and to `code` the stored lambdas, generators and tools that they may run."""
        aliases = self.aliases
        stores: set[str] = set()
        scoped = False
        for node in nodes:
            if site := self._sites.get(node):
                found.steps, found.fences = True, found.fences or site.access.is_fence
                for prefix in site.access.prefixes if site.access.changes else ():
                    found.changes.append(Change(prefix, site, _naming(site, node) if is_own else None))
            elif type(node) is ast.Name:
                if type(node.ctx) is ast.Load:
                    code.update(aliases.code_of(node.id))
                else:
                    stores.add(node.id)
            elif type(node) is ast.Subscript:
                group = aliases.of(node.value)
                if type(node.ctx) is ast.Store:
                    found.mutations.append(Mutation(group, place=node.value if is_own else None, key=node.slice))
                elif type(node.ctx) is ast.Del:
                    found.mutations.append(Mutation(group, place=node.value if is_own else None))
                elif group.defaulting:
                    found.mutations.append(Mutation(group, inserts=True))
            elif type(node) is ast.Attribute:
                if node.attr in library.MUTATORS:
                    found.mutations.append(Mutation(aliases.of(node.value), place=node.value if is_own else None))
            elif type(node) is ast.comprehension:
                scoped = True
            elif type(node) is Definition and node.node.decorator_list:
                code.add(node)
        if scoped:
            stores = bound_names(*piece.expressions) if isinstance(piece, Statement) else bound_names(piece)
        (found.binds if is_own else found.rebinds).update(stores)

    def _keep_what_holds_early(self, top: ast.AST, inside: Block, found: Footprint, runs_other_code: bool) -> None:
        """Keeps only the places that can be evaluated early: those that the piece cannot make give something else."""
        nodes = [node for each in inside for node in each.nodes] if inside else walk(top)
        augmented = {store.targets[0] for each in inside for store in each.stores if store.operator}
        stores = (node for node in nodes if isinstance(node, ast.Name) and type(node.ctx) is not ast.Load)
        rebound = {node.id for node in stores if node not in augmented} | found.rebinds
        rebound |= {node.arg for node in nodes if isinstance(node, ast.arg)} | (
            found.binds if runs_other_code else set()
        )
        changed = {mutation.group for mutation in found.mutations}
        # With one change and no loop, nothing can be put in a place and then be changed there.
        counted = [each for each in found.mutations if each.place not in augmented or type(each.place) is ast.Name]
        loops = Loop in map(type, inside) or not _LOOPS.isdisjoint(map(type, nodes))
        once = len(counted) <= 1 and not runs_other_code and not loops

        def holds(node: ast.expr | None, is_target: bool = False) -> bool:
            if node is None or (path := access_path(node)) is None:
                return isinstance(node, ast.Constant)
            name, indices = path
            # `+=` keeps a list, which is all that a target needs, but it makes a new number.
            if name.id in rebound or (name.id in found.binds and not is_target) or not all(map(holds, indices)):
                return False
            groups = self.aliases.reach(self.aliases.of(name)).groups
            return not indices or (once and is_target) or groups.isdisjoint(changed)

        found.mutations = [
            replace(
                each, place=each.place if holds(each.place, True) else None, key=each.key if holds(each.key) else None
            )
            for each in found.mutations
        ]
        found.changes = [
            each if each.naming is not None and all(map(holds, each.naming.values())) else replace(each, naming=None)
            for each in found.changes
        ]

    def _mark_tails(self, node: ast.expr | None) -> None:
        if node is None:
            return
        self.tails.add(node)
        match node:
            case ast.List(parts) | ast.Tuple(parts) | ast.Dict(_, parts) | ast.Call(ast.Name("again"), parts):
                for part in parts:
                    self._mark_tails(part)
            case ast.ListComp(part) | ast.DictComp(_, part):
                self._mark_tails(part)
            case ast.IfExp(_, first, second):
                self._mark_tails(first)
                self._mark_tails(second)


def _naming(site: Site, call: ast.AST) -> dict[str, ast.expr] | None:
    if not (site.tool and site.tool.resource and isinstance(call, ast.Call)):
        return None
    named = {each.arg: each.value for each in call.keywords if each.arg}
    if len(named) < len(call.keywords) or any(isinstance(each, ast.Starred) for each in call.args):
        return None
    given = bind(site.tool, call.args, named)[0]
    return {name: node for name, node in given.items() if f"{{{name}}}" in site.tool.resource}


def _stored_value(statement: Statement) -> ast.expr | None:
    """The value of a statement that does nothing with it but store it, in a way that cannot fail."""
    match statement.node:
        case ast.Expr(ast.Call(ast.Attribute(ast.Name(), "append"), [value], [])):
            return value
        case ast.Expr(ast.Call(ast.Name("answer"), [value], [])):
            return value
        case ast.Expr(value) | ast.Assign([ast.Name()], value):
            return value
        case ast.Assign([ast.Tuple(names)], ast.Tuple(values) as value) if len(names) == len(values):
            return value if all(isinstance(name, ast.Name) for name in names) else None
        case ast.Assign([ast.Subscript(ast.Name(), ast.Name() | ast.Constant())], value):
            return value
        case ast.AnnAssign(ast.Name(), _, given) | ast.Return(given):
            return given
    return None


def _made_within(function: Definition, statements: Block) -> set[str]:
    """The local names that only ever hold a constant or a collection which the same call has made."""
    made = {
        target
        for statement in statements
        for store in statement.stores
        for target in store.targets
        if type(statement) is Simple
        and (store.operator or type(store.value) is ast.Constant or makes_new_value(store.value))
    }
    nodes = (node for statement in statements for node in statement.nodes if node not in made)
    others = {node.id for node in nodes if type(node) is ast.Name and type(node.ctx) is ast.Store}
    others.update(name for node in walk(function.node) if type(node) is ast.Nonlocal for name in node.names)
    return local_names(function.node) - set(parameters(function.node)) - others


def _only_stores(statement: Statement) -> bool:
    value = _stored_value(statement)
    return value is not None and _is_inert(value) and statement.exits <= {"return"}


def _is_inert(node: ast.AST) -> bool:
    if isinstance(node, ast.List | ast.Tuple) or (isinstance(node, ast.Dict) and all(node.keys)):
        return all(map(_is_inert, children(node)))
    return isinstance(node, ast.Name | ast.Constant)


class Forecast:
    """Counts the steps that a loop is certain to take, so that a fan-out past the limit never starts.

    `size_of` gives the length of a name's value if that stays the same throughout, and otherwise 0.
    """

    def __init__(self, sites: Container[ast.AST], size_of: Callable[[str], int]) -> None:
        self._sites = sites
        self._size_of = size_of

    def steps(self, pieces: Sequence[ast.AST | Statement]) -> int:
        """The fewest that these take. The clauses of a comprehension come before its element."""
        total = 0
        for index, piece in enumerate(pieces):
            if isinstance(piece, ast.comprehension):
                return total + self._size(piece.iter) * self.steps(piece.ifs[:1] or pieces[index + 1 :])
            total += self._of_statement(piece) if isinstance(piece, Statement) else self._of_expression(piece)
        return total

    def _of_statement(self, statement: Statement) -> int:
        match statement:
            case Simple() | Branch():
                always = () if type(statement.node) is ast.Match else statement.reads
                return self.steps([*(store.value for store in statement.stores), *always])
            case Loop(stores=[store], blocks=[body, _]) if not exits_of(body):
                return self._size(store.value) * self.steps(body)
            case Loop() | Try():
                return 0
        raise UnknownNode(statement.node)

    def _of_expression(self, node: ast.AST) -> int:
        match node:
            case ast.Call():
                return (node in self._sites) + self.steps(operands(node))
            case ast.List() | ast.Tuple() | ast.BinOp():
                return self.steps(children(node))
            case ast.Subscript(owner):
                return self._of_expression(owner)
            case ast.ListComp(element, clauses) | ast.SetComp(element, clauses) | ast.DictComp(_, element, clauses):
                return self.steps([*clauses, element])
            case ast.Lambda() | Definition() | ast.GeneratorExp() | ast.NamedExpr():
                return 0
        parts(node)  # Raises for a kind that is not known.
        return 0

    def _size(self, items: ast.expr) -> int:
        match items:
            case ast.Name(name):
                return self._size_of(name)
            case ast.Call(ast.Name("range"), [stop], []) if items not in self._sites:
                return _whole(stop)
        return 0


def _whole(node: ast.expr) -> int:
    match node:
        case ast.Constant(int(number)):
            return number
        case ast.BinOp(ast.Constant(int(base)), ast.Pow(), ast.Constant(int(power))):
            return int(min(base, 10**18) ** min(power, 64))
    return 0
