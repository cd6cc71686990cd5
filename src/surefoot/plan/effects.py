"""All that a piece of a plan may do, known before it runs. Later pieces pass a waiting one if they cannot clash."""

import ast
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from surefoot.plan import library
from surefoot.plan.aliases import Aliases, Group
from surefoot.plan.lowering import block_exits, exits, statements
from surefoot.plan.parse import Comprehension, access_path, bound_names, children, elements, operands, walk
from surefoot.plan.sites import Site
from surefoot.tools.catalog import bind

_LOOPS = (ast.For, ast.comprehension, ast.Lambda)
_SHALLOW = library.words("enumerate items keys reversed values zip")


@dataclass(frozen=True)
class Mutation:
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
    binds: set[str] = field(default_factory=set)
    mutations: list[Mutation] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    steps: bool = False
    asserts: bool = False
    exits: frozenset[str] = frozenset()
    only_stores: bool = False
    # For a statement that only takes a step, and perhaps names its result: that call.
    lone_step: ast.Call | None = None
    needed_first: Sequence[str] = ()  # If the call's arguments are plain, the names without which it can do nothing.

    @property
    def only_reads(self) -> bool:
        return not (self.binds or self.mutations or self.changes)


class Iteration(ast.AST):
    """One pass of a loop, or the body of a `try`, as a node that has a footprint."""

    _fields = ("body",)
    body: Sequence[ast.AST]


class Footprints:
    def __init__(self, body: Sequence[ast.stmt], earlier: Sequence[ast.stmt], sites: Mapping[ast.AST, Site]) -> None:
        self.aliases = Aliases([*earlier, *body], sites)
        self._sites = sites
        self._known: dict[ast.AST, Footprint] = {}
        self._iterations: dict[tuple[ast.AST, int], Iteration] = {}
        self._in_lockstep: dict[ast.AST, bool] = {}
        self._captures: dict[ast.AST, bool] = {}
        self._drains: dict[ast.AST, bool] = {}
        # Once one of these has its value, its statement has nothing left to do but store it.
        self.tails: set[ast.AST] = set()
        self.any_changes = any(site.access.changes for site in sites.values())
        if self.any_changes:
            for statement in statements(body):
                self._mark_tails(_stored_value(statement))

    def of(self, node: ast.AST) -> Footprint:
        found = self._known.get(node)
        if found is None:
            found = self._known[node] = self._measure(node)
        return found

    def iteration(self, loop: ast.For | ast.Try | Comprehension, clause: int = 0) -> Iteration:
        if (loop, clause) not in self._iterations:
            part = self._iterations[loop, clause] = Iteration()
            if isinstance(loop, ast.For | ast.Try):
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
        found = Footprint(only_stores=_only_stores(top))
        if isinstance(top, ast.stmt):
            found.exits = exits(top)
            self._note_lone_step(top, found)
        elif isinstance(top, Iteration):
            found.exits = block_exits([part for part in top.body if isinstance(part, ast.stmt)])
        pending, seen = [top], {top}
        while pending:
            piece = pending.pop()
            code = self._scan(piece, found, is_own=piece is top)
            pending += code - seen
            seen |= code
        if found.mutations or found.changes:
            self._keep_what_holds_early(walk(top), found, runs_other_code=len(seen) > 1)
        return found

    def _note_lone_step(self, statement: ast.stmt, found: Footprint) -> None:
        call = statement.value if isinstance(statement, ast.Assign | ast.Expr) else None
        if type(call) is not ast.Call or call not in self._sites:
            return
        if all(type(target) is ast.Name for target in getattr(statement, "targets", ())):
            found.lone_step = call
        given = [part for node in operands(call) for part in (node.elts if type(node) is ast.List else [node])]
        if {ast.Name, ast.Constant}.issuperset(map(type, given)):
            found.needed_first = [node.id for node in given if type(node) is ast.Name]

    def _scan(self, piece: ast.AST, found: Footprint, is_own: bool) -> set[ast.AST]:
        """Gives the stored lambdas, generators and tools that it may run."""
        aliases = self.aliases
        code: set[ast.AST] = set()
        stores: set[str] = set()
        scoped = False

        def mutates(owner: ast.expr, key: ast.expr | None = None) -> None:
            found.mutations.append(Mutation(aliases.of(owner), False, owner if is_own else None, key))

        for node in walk(piece):
            if site := self._sites.get(node):
                found.steps = True
                if site.access.changes:
                    naming = _naming(site, node) if is_own else None
                    found.changes += [Change(prefix, site, naming) for prefix in site.access.prefixes]
            elif type(node) is ast.Name:
                if type(node.ctx) is ast.Load:
                    code.update(aliases.code_of(node.id))
                else:
                    stores.add(node.id)
            elif type(node) is ast.Subscript:
                if type(node.ctx) is ast.Store:
                    mutates(node.value, node.slice)
                elif aliases.of(node.value).defaulting:
                    found.mutations.append(Mutation(aliases.of(node.value), inserts=True))
            elif type(node) is ast.Attribute:
                if node.attr in library.MUTATORS:
                    mutates(node.value)
            elif type(node) is ast.AugAssign:
                mutates(node.target)
                code.update(aliases.reach(aliases.of(node.target)).code)
            elif type(node) is ast.Assert:
                found.asserts = True
            elif type(node) in (ast.comprehension, ast.alias, ast.ExceptHandler):
                scoped = True
        found.binds |= bound_names(piece) if scoped else stores
        return code

    def _keep_what_holds_early(self, nodes: list[ast.AST], found: Footprint, runs_other_code: bool) -> None:
        """A place can be evaluated early only if the piece itself cannot make it give something else."""
        augmented = {node.target for node in nodes if isinstance(node, ast.AugAssign)}
        stores = (node for node in nodes if isinstance(node, ast.Name) and type(node.ctx) is ast.Store)
        rebound = {node.id for node in stores if node not in augmented}
        rebound |= {node.arg for node in nodes if isinstance(node, ast.arg)} | (
            found.binds if runs_other_code else set()
        )
        changed = {mutation.group for mutation in found.mutations}
        # With one change and no loop, nothing can be put in a place and then be changed there.
        counted = [each for each in found.mutations if each.place not in augmented or type(each.place) is ast.Name]
        once = len(counted) <= 1 and not runs_other_code and not any(isinstance(node, _LOOPS) for node in nodes)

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


def _stored_value(statement: ast.AST) -> ast.expr | None:
    match statement:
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
        case ast.AnnAssign(ast.Name(), _, annotated):
            return annotated
    return None


def _only_stores(statement: ast.AST) -> bool:
    value = _stored_value(statement)
    return value is not None and _is_inert(value) and not (isinstance(statement, ast.stmt) and exits(statement))


def _is_inert(node: ast.AST) -> bool:
    if isinstance(node, ast.List | ast.Tuple) or (isinstance(node, ast.Dict) and all(node.keys)):
        return all(map(_is_inert, children(node)))
    return isinstance(node, ast.Name | ast.Constant)
