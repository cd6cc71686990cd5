"""Taint analysis: where values from untrusted tools may go. It reads only the text, so it is known before a run."""

import ast
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import cast

from surefoot.plan import library
from surefoot.plan.aliases import Group
from surefoot.plan.lowering import Block, Branch, Definition, Loop, Simple, Statement, Store, Try, exits_of, flattened
from surefoot.plan.parse import (
    Comprehension,
    Patch,
    UnknownNode,
    bound_names,
    children,
    declared,
    defaults,
    defaults_by_name,
    elements,
    given_to,
    local_names,
    operands,
    parameters,
    parts,
)
from surefoot.plan.program import Program
from surefoot.plan.sites import Site
from surefoot.tools.arguments import bind

Sources = frozenset[str]  # Names of untrusted tools.
Names = dict[str, Sources]
CLEAN: Sources = frozenset()
_ANY = ""  # In place of the name of an argument.


@dataclass(frozen=True)
class Flow:
    """A guarded argument that may derive from an untrusted result. Its step will ask a person."""

    line: int
    tool: str
    argument: str
    sources: tuple[str, ...]

    def __str__(self) -> str:
        origin = " and ".join(self.sources)
        return f"line {self.line}: {self.tool}'s {self.argument!r} may derive from untrusted {origin}"


@dataclass
class _Code:
    """A function, a generator or a tool that is passed on, over all the places where it may run."""

    given: Sources = CLEAN  # What decides whether it runs, and the operands that may be for any parameter.
    names: Names = field(default_factory=dict)
    arguments: Names = field(default_factory=dict)
    in_try: bool = False
    result: Sources = CLEAN
    seen: Sources = CLEAN  # All that it looks at, which may decide whether it raises.
    stops: Sources = CLEAN  # What decides whether it comes to a `raise` or an ending.


class Flows:
    """The untrusted sources that may reach each step of a program.

    `authors` gives, for a plan's number, the untrusted tools whose results its writer had seen.

    `sources_of` gives what a site's results count as. Another function follows other data than the untrusted.
    `inputs` gives the sources of names that the first plan finds bound.
    """

    def __init__(
        self,
        program: Program,
        authors: Mapping[int, Sources],
        sources_of: Callable[[Site], Sources] = lambda site: site.access.untrusted,
        inputs: Mapping[str, Sources] | None = None,
    ) -> None:
        self._sources_of = sources_of
        self._sites = program.sites
        self._own = set(program.own_sites.values())
        self._aliases = program.footprints.aliases
        self._authors = authors
        self._reaching: defaultdict[Site, defaultdict[str | None, Sources]] = defaultdict(
            lambda: defaultdict(frozenset)
        )
        self._objects: defaultdict[Group, Sources] = defaultdict(frozenset)  # By what was put in, or chose what was.
        self._looped: dict[ast.AST, tuple[Names, Sources]] = {}  # What the end of a pass brings to the next.
        self._code: dict[ast.AST, _Code] = {}
        self._drained: set[ast.AST] = set()
        # Stored code may mean another variable of such a name than its caller does, or may rebind it for the caller.
        self._local, self._shared = _scoped_names(program)
        self._ever: defaultdict[str, Sources] = defaultdict(frozenset)  # All that is ever bound to those names.
        self._looked_at: defaultdict[ast.AST, Sources] = defaultdict(frozenset)  # By statement.
        self._statement: ast.AST = ast.Pass()
        self._in_try = False
        self._returned = CLEAN
        self._unsettled = True
        while self._unsettled:
            self._unsettled = False
            anywhere = {name: sources for name, sources in (inputs or {}).items() if sources}
            for each in program.chain:
                self._names: Names = dict(anywhere)  # The plan before it may have stopped at any line.
                self._control = authors.get(each.number, CLEAN)  # What decides whether this point is reached.
                self._seen = CLEAN  # All that the statement at hand has looked at.
                self._stopped = CLEAN  # What may have ended the plan or raised before this point.
                self._watchers: list[Names] = [anywhere]
                self._block(each.lowered)
            self._left, self._watchers = anywhere, []
            for node in list(self._code):
                self._go_through(node)

    def into(self, site: Site, argument: str | None = None) -> Sources:
        """What may reach one argument of a step. For a built-in step, what may reach any."""
        reaching = self._reaching[site]
        return reaching[argument] | reaching[None]

    def of_name(self, name: str) -> Sources:
        """What a name may hold, wherever the last plan stopped."""
        self._names = self._left
        return self._held(ast.Name(name))

    def of_statement(self, node: ast.AST) -> Sources:
        """What may decide whether it runs, and what its error or its values may hold."""
        return self._looked_at[node]

    def of_result(self, site: Site) -> Sources:
        return CLEAN if site.form and site.form.trusted else self.carried(site) | self._sources_of(site)

    def seen_by(self, plan: int) -> Sources:
        return self._authors.get(plan, CLEAN)

    def carried(self, site: Site) -> Sources:
        """What a step's arguments may be made from, as against what may decide whether it is taken."""
        reaching = self._reaching[site]
        return reaching[_ANY] if _ANY in reaching else reaching[None]

    def of_argument(self, site: Site, name: str) -> Sources:
        reaching = self._reaching[site]
        return reaching[name] if name in reaching else self.carried(site)

    def guarded(self) -> list[Flow]:
        found = [
            Flow(site.line, site.name, argument, tuple(sorted(sources)))
            for site in self._own
            for argument in (site.tool.guarded if site.tool else ())
            if (sources := self.into(site, argument))
        ]
        return sorted(set(found), key=lambda flow: (flow.line, flow.tool, flow.argument))

    # Statements

    def _block(self, block: Block) -> None:
        for statement in block:
            self._control |= self._stopped
            self._statement = statement.node
            self._looked_at[statement.node] |= self._control
            match statement:
                case Simple():
                    self._simple(statement)
                case Branch():
                    self._branches(statement)
                case Loop():
                    self._loop(statement)
                case Try():
                    self._try(statement)
                case _:
                    raise UnknownNode(statement.node)
            if self._in_try:  # Whether it raised decides whether the next one runs.
                self._control |= self._seen

    def _simple(self, statement: Simple) -> None:
        for store, sources in [(store, self._stored(store)) for store in statement.stores]:
            for target in store.targets:
                self._assign(target, sources)
        sources = self._values(filter(None, (*statement.reads, statement.message)))
        if type(statement.node) is ast.Return:
            self._returned |= sources | self._control
        elif type(statement.node) is ast.Raise or statement.ending not in (None, "carry_on"):
            self._stopped |= self._control

    def _choice(self, statement: Statement) -> Sources:
        """What chooses a block. Each of the values that it reads is read only if those before it have not chosen."""
        choice = CLEAN
        for store in statement.stores:
            choice |= self._value(store.value)
            for name in bound_names(*store.targets):
                self._set(name, choice | self._names.get(name, CLEAN))
        for value in statement.reads:
            choice = self._under(choice, [value])
        return choice

    def _stored(self, store: Store) -> Sources:
        if store.operator is None:
            return self._value(store.value)
        sources = self._values([*store.targets, store.value])
        sources |= self._run_code([store.value], sources)
        self._change(store.targets[0], sources)
        return sources

    def _branches(self, branch: Branch) -> None:
        choice = self._choice(branch)
        if isinstance(branch.node, Patch):
            choice = self._authors.get(branch.node.number, CLEAN)
        before, control, stopped = self._names, self._control, self._stopped
        ends, controls, stops = [], CLEAN, CLEAN
        for block in branch.blocks:
            self._names, self._control, self._stopped = dict(before), control | choice, stopped
            self._block(block)
            ends.append(self._names)
            controls, stops = controls | self._control, stops | self._stopped
        self._names, self._stopped = _joined(ends), stops
        # After `if untrusted: continue`, what follows depends on it too.
        self._control = controls if branch.exits else control

    def _loop(self, loop: Loop) -> None:
        control, (body, otherwise) = self._control, loop.blocks
        names, carried = self._looped.get(loop.node, ({}, CLEAN))
        self._names = _joined([self._names, names])
        items = CLEAN.union(*(self._items(store.value) for store in loop.stores))
        for test in loop.reads:  # It is read again only if it has held so far.
            items = self._under(carried, [test])
            self._unsettled |= not items <= carried
            carried = items
        start = dict(self._names)
        self._control |= items | carried
        self._watchers.append(start)  # `break` and `continue` may leave with any binding that the body makes.
        for store in loop.stores:
            self._assign(store.targets[0], items)
        self._block(body)
        self._watchers.pop()
        leaving = self._control if exits_of(body) - {"continue"} or self._in_try else CLEAN
        after = (_joined([start, names]), carried | leaving | self._stopped)
        self._unsettled |= after != (names, carried)
        self._looped[loop.node] = after
        self._names, self._control = dict(after[0]), control | after[1]
        self._block(otherwise)
        self._names = _joined([self._names, after[0]])
        self._control = self._control if loop.exits else control

    def _try(self, statement: Try) -> None:
        """`finally` runs however the rest ends, so it may find any binding that the rest makes."""
        *_, last = statement.blocks
        control, anywhere = self._control, dict(self._names)
        self._watchers.append(anywhere)
        self._handle(statement)
        self._watchers.pop()
        if last:
            self._names, self._control, reached = anywhere, control, self._control
            self._block(last)
            self._control |= reached

    def _handle(self, statement: Try) -> None:
        body, handlers, otherwise, _ = statement.blocks
        control, seen, self._seen = self._control, self._seen, CLEAN
        anywhere, in_try, self._in_try = dict(self._names), self._in_try, True
        self._watchers.append(anywhere)
        self._block(body)
        self._watchers.pop()
        raised, reached, self._in_try = self._seen, self._control | self._stopped, in_try
        self._block(otherwise)
        ends, controls = [self._names], self._control
        for handler in handlers:
            self._names, self._control = dict(anywhere), reached
            self._control = reached = reached | self._choice(handler)  # It decides for the later ones too.
            for name, _ in handler.names:
                self._set(name, raised)
            self._block(handler.blocks[0])
            ends.append(self._names)
            controls |= self._control
        self._names = _joined(ends)
        self._control = controls if statement.exits else control
        self._seen |= seen

    def _assign(self, target: ast.expr, sources: Sources) -> None:
        match target:
            case ast.Name(name):
                self._set(name, sources)
            case ast.Subscript(owner, index):
                self._change(owner, sources | self._values([owner, index]))
            case _:
                for part in children(target):
                    assert isinstance(part, ast.expr)
                    self._assign(part, sources)

    def _set(self, name: str, sources: Sources) -> None:
        self._names[name] = sources = sources | self._control
        for names in self._watchers:
            names[name] = names.get(name, CLEAN) | sources
        self._note(name, sources)

    def _note(self, name: str, sources: Sources) -> None:
        if (name in self._local or name in self._shared) and not sources <= self._ever[name]:
            self._ever[name] |= sources
            self._unsettled = True

    def _change(self, owner: ast.expr, sources: Sources) -> None:
        group, sources = self._aliases.of(owner), sources | self._control
        if not sources <= self._objects[group]:
            self._objects[group] |= sources
            self._unsettled = True

    # Expressions

    def _values(self, nodes: Iterable[ast.AST]) -> Sources:
        return CLEAN.union(*[self._value(node) for node in nodes])

    def _value(self, node: ast.AST) -> Sources:
        sources = self._sources(node)
        self._seen |= sources
        self._looked_at[self._statement] |= sources
        return sources

    def _sources(self, node: ast.AST) -> Sources:
        match node:
            case ast.Name(name) if node not in self._sites:
                sources = self._held(node)
                if self._aliases.reach(self._aliases.name(name)).iterator:
                    self._change(node, CLEAN)  # How far it has got depends on where it was read before.
                return sources | self._run_code([node], sources)
            case ast.Call():
                return self._call(node)
            case ast.Subscript(owner, index):
                sources = self._values([owner, index])
                if self._aliases.of(owner).defaulting:
                    self._change(owner, sources)
                return sources
            case ast.NamedExpr(ast.Name(name), value):
                sources = self._value(value)
                self._set(name, sources | self._names.get(name, CLEAN))  # It may be skipped.
                return sources
            case ast.IfExp(test, first, second):
                return self._under(self._value(test), [first, second])
            case ast.BoolOp(_, [first, *rest]) | ast.Compare(first, [_, _, *_], rest):
                sources = self._value(first)
                for operand in rest:
                    sources = self._under(sources, [operand])
                return sources
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                return self._comprehension(node)
            case ast.Lambda():
                return self._values(defaults(node))
            case Definition():
                self._pass(node, {name: self._value(value) for name, value in defaults_by_name(node.node).items()})
                return CLEAN
        return self._values(parts(node))

    def _held(self, node: ast.Name) -> Sources:
        groups = self._aliases.reach(self._aliases.of(node)).groups
        held = CLEAN.union(*(sources for group, sources in self._objects.items() if group in groups))
        return held | self._names.get(node.id, CLEAN) | (self._ever[node.id] if node.id in self._shared else CLEAN)

    def _under(self, choice: Sources, nodes: Iterable[ast.AST]) -> Sources:
        control = self._control
        self._control |= choice
        sources = self._values(nodes)
        self._control = control
        return choice | sources

    def _items(self, node: ast.expr) -> Sources:
        sources = self._value(node)
        return sources | self._run_code([node], sources)

    def _comprehension(self, node: Comprehension) -> Sources:
        control = self._control
        sources = self._items(node.generators[0].iter)
        own = {name: self._names.get(name, CLEAN) for clause in node.generators for name in bound_names(clause.target)}
        earlier = self._looped.get(node, ({}, CLEAN))[1]
        watchers, self._watchers = self._watchers, []
        for index, clause in enumerate(node.generators):
            sources |= self._items(clause.iter) if index else CLEAN
            self._control |= sources
            self._assign(clause.target, sources | earlier)
            for condition in clause.ifs:
                sources |= self._value(condition)
                self._control |= sources
        self._control |= earlier
        sources |= self._values(elements(node))
        walrus = bound_names(node)
        if walrus or (isinstance(node, ast.GeneratorExp) and node not in self._drained):
            # Each pass may depend on those before it, through `:=` or by whether `any` asks for more.
            self._unsettled |= not sources <= earlier
            self._looped[node] = ({}, earlier | sources)
        self._names.update(own)
        self._watchers, self._control = watchers, control
        for name in walrus:
            self._set(name, self._names.get(name, CLEAN))
        return sources

    def _call(self, node: ast.Call) -> Sources:
        given = operands(node)
        if site := self._sites.get(node):
            return self._step(site, node)
        name = node.func.attr if isinstance(node.func, ast.Attribute) else getattr(node.func, "id", None)
        function = self._aliases.functions.get(node.func.id) if isinstance(node.func, ast.Name) else None
        if function and (arguments := given_to(function.node, node)) is not None:
            self._pass(function, passed := {name: self._value(value) for name, value in arguments.items()})
            chosen = self._held(cast(ast.Name, node.func))
            return chosen | self._run_code([node.func], chosen) | self._run_code(given, CLEAN.union(*passed.values()))
        if name in library.DRAINING:
            self._drained.update(given)
        sources = self._values([node.func, *given])
        sources |= self._run_code([node.func, *given], sources)
        if isinstance(node.func, ast.Attribute) and name in library.MUTATORS:
            self._change(node.func.value, sources)
        for operand in (node.func.value if isinstance(node.func, ast.Attribute) else node.func, *given):
            if self._aliases.of(operand).iterator:
                self._change(operand, sources)
        return sources

    def _step(self, site: Site, node: ast.Call) -> Sources:
        keywords = [each for each in node.keywords if not (site.returns is not None and each.arg == "returns")]
        positional = [self._items(each) for each in node.args]
        named = {each.arg: self._items(each.value) for each in keywords if each.arg}
        unpacked = CLEAN.union(*[self._items(each.value) for each in keywords if not each.arg])
        star = next((index for index, each in enumerate(node.args) if isinstance(each, ast.Starred)), len(positional))
        everything = unpacked.union(*positional, *named.values())
        reaching = self._reaching[site]
        reaching[None] |= self._control
        reaching[_ANY] |= everything
        if site.tool:
            bound = bind(site.tool, positional[:star], named)[0]
            for argument in {*site.tool.guarded, *site.tool._parameters.schemas}:
                reaching[argument] |= bound.get(argument, unpacked.union(*positional[star:]))
        else:
            reaching[None] |= everything
        return CLEAN if site.form and site.form.trusted else everything | self._sources_of(site)

    def _pass(self, function: Definition, arguments: Names) -> None:
        self._unsettled |= function not in self._code  # Its body has yet to be followed.
        code = self._code.setdefault(function, _Code())
        before, code.arguments = code.arguments, _joined([code.arguments, arguments])
        self._unsettled |= code.arguments != before

    def _run_code(self, nodes: Iterable[ast.AST], given: Sources) -> Sources:
        """What the functions, generators and tools among these may give, if they are called with the rest."""
        reaches = (self._aliases.reach(self._aliases.of(node)) for node in nodes)
        code = {node: self._code.get(node, _Code()) for reach in reaches for node in reach.code}
        sources = CLEAN.union(*(each.result for each in code.values()))
        for node, each in code.items():
            known = replace(each, given=each.given | given | self._control, names=_joined([each.names, self._names]))
            known.in_try |= self._in_try
            if len(code) > 1:  # One of them may be handed what another gives.
                known.given |= sources
            self._unsettled |= known != self._code.get(node)
            self._code[node] = known
            self._seen |= each.seen
            self._looked_at[self._statement] |= each.seen
            self._stopped |= each.stops
            for name in bound_names(node) if isinstance(node, ast.GeneratorExp) else ():
                self._set(name, self._names.get(name, CLEAN) | each.result)
        self._control |= self._stopped
        return sources

    def _go_through(self, node: ast.AST) -> None:
        """Follows stored code once for all of its uses. Once for each would take exponential time."""
        code = self._code[node]
        self._names, self._control, self._in_try = _joined([code.names, self._ever]), code.given, code.in_try
        self._seen = self._stopped = self._returned = CLEAN
        self._statement = node
        if site := self._sites.get(node):
            self._reaching[site][None] |= code.given
            result = self._sources_of(site)
        elif isinstance(node, ast.Lambda | Definition):
            function = node.node if isinstance(node, Definition) else node
            self._names.update(dict.fromkeys(local_names(function), CLEAN))
            for name in parameters(function):
                self._set(name, code.arguments.get(name, CLEAN))
            if isinstance(node, Definition):
                self._block(node.body)
            result = self._returned | self._control if isinstance(node, Definition) else self._value(node.body)
        else:
            result = self._value(node)
        code, self._in_try = self._code[node], False
        known = replace(
            code, result=code.result | result, seen=code.seen | self._seen, stops=code.stops | self._stopped
        )
        self._unsettled |= known != code
        self._code[node] = known


def _scoped_names(program: Program) -> tuple[set[str], set[str]]:
    """The names that some function or comprehension has of its own, and those declared `global` or `nonlocal`."""
    local: set[str] = set()
    shared: set[str] = set()
    for statement in flattened([line for each in program.chain for line in each.lowered], with_functions=True):
        for node in statement.nodes:
            if type(node) is Definition:
                local |= local_names(node.node)
                shared |= declared(node.node)
            elif type(node) is ast.Lambda:
                local |= local_names(node)
            elif type(node) is ast.comprehension:
                local |= bound_names(node.target)
    return local, shared


def _joined(scopes: Sequence[Names]) -> Names:
    joined: Names = {}
    for names in scopes:
        for name, sources in names.items():
            if sources:
                joined[name] = joined.get(name, CLEAN) | sources
    return joined
