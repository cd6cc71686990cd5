"""Alias analysis: which expressions may give the same object, so that a statement waits only for changes to those.

This is Steensgaard's analysis: whatever may be assigned to one place falls into one group, in near-linear time.
Dict keys and set members are left out, as nothing that can change is hashable in a plan.
"""

import ast
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from surefoot.plan import library
from surefoot.plan.library import words
from surefoot.plan.lowering import Block, Definition, Loop, Statement, flattened
from surefoot.plan.parse import (
    PLAIN_EXPRESSIONS,
    Comprehension,
    Function,
    defaults_by_name,
    dotted,
    given_to,
    operands,
    parameters,
    parts,
)
from surefoot.plan.sites import Site

Link = Literal["inside", "parameter", "result"]

# What a library function does with its operands, the owner of a method first. The rest return nothing of theirs.
_SAME_ITEMS = words(
    "chain compress copy cycle deque dropwhile filter filterfalse islice iter list multimode reversed sorted "
    "takewhile tuple values"
)
_ONE_ITEM = words("_heappop get max median median_high median_low min mode next pop popleft setdefault")
_TUPLES_OF_ITEMS = words(
    "combinations combinations_with_replacement enumerate items most_common pairwise permutations product zip "
    "zip_longest"
)
_STORES_ITEM = words("_heappush append appendleft insert")
_STORES_ITEMS = words("extend extendleft")
_MAPPINGS = words("Counter OrderedDict defaultdict dict subtract update")
_TANGLES = (
    words("accumulate from_iterable fromkeys groupby popitem prod quantiles repeat starmap sum")
    | library.ENTANGLING
    | library.EXCEPTIONS
    | (library.IN_PLACE_METHODS - words("_heapify _heappop _heappush _shuffle"))
)
_ITERATORS = library.LAZY | library.STATEFUL
_BISECTING = words("bisect bisect_left bisect_right")
_FUNCTION_FIRST = words("dropwhile filter filterfalse map takewhile")
_VIEWS = words("items keys values")
_PASSES_ON = _SAME_ITEMS | _ONE_ITEM | _TUPLES_OF_ITEMS | _MAPPINGS | _TANGLES | _VIEWS | _ITERATORS | _BISECTING
_PASSES_ON |= words("add count")
_DEFAULTING = words("defaultdict getattr type")
_INERT = PLAIN_EXPRESSIONS | {ast.Call, ast.keyword, ast.Constant}
_DEFERRING = _ITERATORS | _DEFAULTING | {"count"}
_METHODS = library.IN_PLACE_METHODS.union(*library.CORE_ATTRIBUTES.values(), ["_asdict", "_make", "_replace"])
_OWNERS = library.RESERVED | {"chain"}


class Group:
    """Objects that may be one and the same."""

    __slots__ = ("code", "defaulting", "held", "iterator", "links", "merged", "sources")

    def __init__(self) -> None:
        self.merged: Group | None = None
        self.links: dict[Link, Group] = {}
        self.sources: list[Group] = []  # What a view, an iterator or a bound method reads when it is used.
        self.code: list[ast.AST] = []  # The functions, generators and tools that using it may run.
        self.iterator = False
        self.defaulting = False  # It may be a defaultdict, which reading changes.
        self.held = False  # It may be inside another value.

    @property
    def root(self) -> "Group":
        group = self
        while group.merged is not None:
            group.merged = group.merged.merged or group.merged
            group = group.merged
        return group

    def link(self, kind: Link) -> "Group":
        links = self.root.links
        if kind not in links:
            links[kind] = Group()
            links[kind].held = kind == "inside"
        return links[kind].root

    @property
    def inside(self) -> "Group":
        return self.link("inside")


@dataclass(frozen=True)
class Reach:
    """All that can be got at through a value."""

    groups: frozenset[Group]
    code: tuple[ast.AST, ...]
    iterator: bool


def _unite(first: Group, *others: Group) -> Group:
    pairs = [(first, other) for other in others]
    while pairs:
        kept, gone = (group.root for group in pairs.pop())
        if kept is gone:
            continue
        gone.merged = kept
        kept.sources += gone.sources
        kept.code += gone.code
        kept.iterator |= gone.iterator
        kept.defaulting |= gone.defaulting
        kept.held |= gone.held
        pairs += [(kept.links.setdefault(kind, linked), linked) for kind, linked in gone.links.items()]
    return first.root


def _holding(*items: Group) -> Group:
    container = Group()
    _unite(container.inside, *items)
    return container


def _tangle(*groups: Group) -> Group:
    """Give up on telling these, their contents and their results apart."""
    group = _unite(*groups)
    return _unite(group, group.inside, group.link("parameter"), group.link("result"))


def _variables(node: ast.AST) -> Sequence[str]:
    if type(node) is ast.Name:
        return () if type(node.ctx) is ast.Load else (node.id,)
    if type(node) is Definition:
        return parameters(node.node)
    return (node.arg,) if type(node) is ast.arg else ()


class Aliases:
    """The group of each name and expression in a run's plans."""

    def __init__(self, body: Block, sites: Mapping[ast.AST, Site]) -> None:
        self._sites = sites
        self._names: dict[str, Group] = {}
        self._nodes: dict[ast.AST, Group] = {}
        self._reaches: dict[Group, Reach] = {}
        statements = flattened(body, with_functions=True)
        nodes = [node for statement in statements for node in statement.nodes]
        renamed = [(name, own) for statement in statements for name, own in statement.names if name != own]
        self._called: list[Group] = []
        used = {getattr(node, "id", None) or getattr(node, "attr", None) for node in nodes}
        self._has_records = not library.RECORD_MAKERS.isdisjoint(used.union(own for _, own in renamed))
        bindings = Counter(name for node in nodes for name in _variables(node))
        self._variables = bindings.keys() | {name for name, _ in renamed}
        self.bound = self._variables | {name for statement in statements for name, _ in statement.names}  # Anywhere.
        # The functions whose names can mean nothing else. A call by such a name keeps its operands apart.
        plain = [node for node in nodes if type(node) is Definition and not node.node.decorator_list]
        self.functions = {each.node.name: each for each in plain if bindings[each.node.name] == 1}
        self._result = Group()  # Of the function at hand.
        self._raised = Group()
        in_place = any(store.operator for statement in statements for store in statement.stores)
        if renamed or in_place or any(type(node) not in _INERT and self._may_change_or_defer(node) for node in nodes):
            for name, own in renamed:
                if own in _PASSES_ON:
                    _unite(self.name(name), self._as_value(own))
            for statement in flattened(body):
                self._statement(statement)
            self._call_keys()

    def _call_keys(self) -> None:
        """A class such as `list` can be a key, and keys are not followed. So what is held and called may be one."""
        while held := [function for function in self._called if function.root.held]:
            self._called = [function for function in self._called if not function.root.held]
            for function in held:
                _tangle(function.link("parameter"), function.link("result")).defaulting = True

    def _may_change_or_defer(self, node: ast.AST) -> bool:
        """Whether it calls for the analysis. A plan that is only a long list of calls does not."""
        if type(node) is ast.Name:
            return node.id in _DEFERRING or node in self._sites
        return type(node) is not ast.Subscript or type(node.ctx) is not ast.Load

    def name(self, name: str) -> Group:
        if name not in self._names:
            self._names[name] = Group()
        return self._names[name].root

    def of(self, node: ast.AST) -> Group:
        return self.name(node.id) if type(node) is ast.Name else self._nodes.setdefault(node, Group()).root

    def holders(self) -> dict[Group, list[str]]:
        """For each group, the names through which its objects can be reached."""
        found: dict[Group, list[str]] = {}
        for name in list(self._names):
            for group in self.reach(self.name(name)).groups:
                found.setdefault(group, []).append(name)
        return found

    def code_of(self, name: str) -> tuple[ast.AST, ...]:
        return self.reach(self.name(name)).code if name in self._names else ()

    def reach(self, start: Group) -> Reach:
        if start not in self._reaches:
            groups, stack = set(), [start]
            while stack:
                if (group := stack.pop().root) not in groups:
                    groups.add(group)
                    stack += group.sources
                    stack += [group.links["inside"]] if "inside" in group.links else []
            code = tuple(node for group in groups for node in group.code)
            self._reaches[start] = Reach(frozenset(groups), code, any(group.iterator for group in groups))
        return self._reaches[start]

    def _statement(self, statement: Statement) -> None:
        for targets, value, operator, is_capture in statement.stores:
            group = self._value(value)
            for target in targets:
                if is_capture:
                    self._assign(target, _unite(group, group.inside))
                elif operator is None:
                    self._assign(target, group.inside if type(statement) is Loop else group)
                elif isinstance(operator, ast.Add | ast.Mult):
                    _unite(self._value(target).inside, group.inside)
                elif isinstance(operator, ast.BitOr):
                    _unite(self._value(target).inside, group.inside, group.inside.inside)
                else:
                    self._value(target)
        for value in filter(None, (*statement.reads, statement.message)):
            group = self._value(value)
            if type(statement.node) is ast.Return:
                _unite(self._result, group)
            elif type(statement.node) is ast.Raise:
                _unite(self._raised, group)
        if type(statement.node) is ast.ExceptHandler:
            _unite(self._raised, *(self.name(name) for name, _ in statement.names))

    def _assign(self, target: ast.expr, group: Group) -> None:
        if isinstance(target, ast.Tuple | ast.List):
            self._nodes[target] = group
            for part in target.elts:
                if isinstance(part, ast.Starred):
                    self._assign(part.value, _holding(group.inside))
                else:
                    self._assign(part, group.inside)
        elif isinstance(target, ast.Name):
            _unite(self.name(target.id), group)
        else:
            _unite(self._value(target), group)

    def _value(self, node: ast.AST) -> Group:
        if type(node) is ast.Constant:
            return Group()
        if type(node) is not ast.Call and node in self._sites:
            group = Group()
            group.code.append(node)
        elif type(node) is ast.Name:
            if named := self.functions.get(node.id):
                self._open_parameters(named.node, self.name(node.id))
            if node.id not in _PASSES_ON:
                return self.name(node.id)
            function = self._as_value(node.id)
            return function if self._is_library(node) else _unite(self.name(node.id), function)
        else:
            group = self._compound(node)
        self._nodes[node] = group
        return group

    def _compound(self, node: ast.AST) -> Group:
        match node:
            case ast.Call():
                return self._call(node)
            case ast.Subscript(owner, index):
                group = self._value(owner)
                self._value(index)
                return _holding(group.inside) if isinstance(index, ast.Slice) else group.inside
            case ast.List(items) | ast.Tuple(items):
                return _holding(*map(self._value, items))
            case ast.Starred(value):
                return self._value(value).inside
            case ast.Dict(keys, values):
                for key in filter(None, keys):
                    self._value(key)
                groups = zip(keys, map(self._value, values), strict=True)
                return _holding(*(group if key else group.inside for key, group in groups))
            case ast.BinOp(left, operator, right):
                first, second = self._value(left), self._value(right)
                if not isinstance(operator, ast.Add | ast.Mult | ast.BitOr):
                    return Group()
                if isinstance(operator, ast.BitOr):  # A defaultdict's factory goes to the result.
                    return _unite(first, second)
                return _holding(first.inside, second.inside)
            case ast.BoolOp(_, values):
                return _unite(*map(self._value, values))
            case ast.IfExp(test, body, otherwise):
                self._value(test)
                return _unite(self._value(body), self._value(otherwise))
            case ast.NamedExpr(target, value):
                self._assign(target, group := self._value(value))
                return group
            case ast.Lambda():
                function = self._function(node, node)
                _unite(function.link("result"), self._value(node.body))
                return function.root
            case Definition():
                function, outer = self._function(node, node.node), self._result
                self._result = function.link("result")
                for statement in flattened(node.body):
                    self._statement(statement)
                self._result = outer
                return function.root
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                return self._comprehension(node)
            case ast.Attribute(owner, name):
                group = self._value(owner)
                method = self._as_value(name, None if self._is_library(owner) else group)
                method.sources.append(group)
                if name in library.STATEFUL_METHODS or name == "args":
                    return _tangle(method, group)
                return _unite(method, group.inside) if self._has_records else method
        for child in parts(node):
            self._value(child)
        return Group()

    def _as_value(self, name: str, owner: Group | None = None) -> Group:
        function = Group()
        if name == "get" and owner:
            _unite(function.link("result"), owner.inside, function.link("parameter"))
        elif name in _PASSES_ON:
            given = _tangle(function.link("parameter"), function.link("result"), *([owner] if owner else []))
            given.iterator |= name in _ITERATORS or name == "count"
            given.defaulting |= name in _DEFAULTING
        return function

    def _function(self, code: ast.AST, node: Function) -> Group:
        function, given = Group(), node.args
        function.code.append(code)
        for parameter, default in defaults_by_name(node).items():
            _unite(self.name(parameter), group := self._value(default))
            if type(default) is not ast.Constant:  # It lives as long as the function, which may change it.
                function.sources.append(group)
        if given.vararg or given.kwarg or self.functions.get(getattr(node, "name", "")) is not code:
            self._open_parameters(node, function)
        return function

    def _open_parameters(self, node: Function, function: Group) -> None:
        """For a function that may be called in ways that do not tell which operand is for which parameter."""
        starred = {each.arg for each in (node.args.vararg, node.args.kwarg) if each}
        groups = (self.name(name).inside if name in starred else self.name(name) for name in parameters(node))
        _unite(function.link("parameter"), *groups)

    def _comprehension(self, node: Comprehension) -> Group:
        sources = []
        for clause in node.generators:
            sources.append(self._value(clause.iter))
            self._assign(clause.target, sources[-1].inside)
            for condition in clause.ifs:
                self._value(condition)
        if isinstance(node, ast.DictComp):
            self._value(node.key)
        group = _holding(self._value(node.value if isinstance(node, ast.DictComp) else node.elt))
        if isinstance(node, ast.GeneratorExp):
            group.code.append(node)
            group.sources += sources
            group.iterator = True
        return group

    def _call(self, node: ast.Call) -> Group:
        function = node.func
        if node in self._sites:  # Its arguments are copied, and its result is new.
            for argument in (*node.args, *node.keywords):
                self._value(argument)
            return Group()
        owner = self._value(function.value) if isinstance(function, ast.Attribute) else None
        positional = [self._value(argument) for argument in node.args]
        named = [(each.arg, self._value(each.value)) for each in node.keywords]
        values = [group if name else group.inside for name, group in named]
        if function in self._sites:
            return Group()
        if isinstance(function, ast.Name) and (defined := self.functions.get(function.id)):
            # Before its `def` has run, a name may mean the library's function.
            if function.id in _PASSES_ON or (given := given_to(defined.node, node)) is None:
                self._open_parameters(defined.node, self.name(function.id))
            else:
                groups = dict(zip(operands(node), positional + values, strict=True))
                for parameter, operand in given.items():
                    _unite(self.name(parameter), groups[operand])
                return self.name(function.id).link("result")
        if isinstance(function, ast.Name):
            name = function.id
        elif isinstance(function, ast.Attribute) and owner:
            name = function.attr
            if name in _METHODS and not self._is_library(function.value):
                positional.insert(0, owner)
        else:
            return self._invoke(self._value(function), positional + values)
        if name == "add" and len(node.args) == 2:  # It is `operator`'s, and not a set's.
            name = "concat"
        if name == "defaultdict" and node.args and self._is_library(node.args[0]):
            positional[0] = Group()  # Given no argument, it makes a new value.
        unpacks = any(isinstance(each, ast.Starred) for each in node.args) or not all(name for name, _ in named)
        if unpacks and name in _PASSES_ON | library.MUTATORS and name not in _TUPLES_OF_ITEMS:
            result = _tangle(Group(), *positional, *values)
        else:
            result = self._library(name, positional, {name or "": group for name, group in named})
        result.iterator |= name in _ITERATORS or (name == "count" and len(positional) == len(node.args))
        result.defaulting |= name in _DEFAULTING
        if name in _ITERATORS or name in _VIEWS:
            result.sources += positional + values
        if owner and self._has_records:  # A field may hold a function.
            return _unite(result, self._invoke(owner.inside, positional + values))
        if isinstance(function, ast.Name) and name in self._variables:
            return _unite(result, self._invoke(self.name(name), positional + values))
        return result

    def _is_library(self, node: ast.expr) -> bool:
        name = (dotted(node) or "").partition(".")[0]
        return name in _OWNERS and name not in self._variables

    def _library(self, name: str, positional: Sequence[Group], named: Mapping[str, Group]) -> Group:
        data = list(positional)
        functions = [group for keyword, group in named.items() if keyword == "key" and name not in _MAPPINGS]
        if data and (name in _FUNCTION_FIRST or name == "defaultdict" or (name == "iter" and len(data) == 2)):
            functions.append(data.pop(0))
        others = [group for keyword, group in named.items() if keyword != "key" or name in _MAPPINGS]
        items = data if name in ("min", "max") and len(data) > 1 else [group.inside for group in data]
        results = [self._invoke(function, items) for function in functions]
        if name == "type":
            return self._as_value(name)
        if name == "map" or (name == "iter" and results):
            return _holding(*results)
        if name in _SAME_ITEMS:
            copy = _holding(*items, *(group.inside for group in others))
            return _unite(copy, *data) if name == "copy" else copy  # A defaultdict's copy has its factory.
        if name in _ONE_ITEM:
            defaults = data[1 if name == "next" else 2 :] if name not in ("min", "max") else []
            return _unite(Group(), *(items if name in ("min", "max") else items[:1]), *defaults, *others)
        if name in _TUPLES_OF_ITEMS:
            return _holding(_holding(*items, *others, *(group.inside for group in others)))
        if name in _STORES_ITEM | _STORES_ITEMS and data:
            _unite(items[0], *(data[-1:] if name in _STORES_ITEM else items[1:]))
        elif name in _MAPPINGS:
            mapping = data.pop(0) if name in ("update", "subtract") and data else Group()
            given = [group.inside for group in data]
            _unite(mapping.inside, *results, *others, *given, *(pair.inside for pair in given))
            mapping.root.sources += functions
            return mapping.root
        elif name in _TANGLES and (len(data + others) > 1 or name not in ("sum", "fromkeys")):
            others += functions if name in library.ENTANGLING else []
            return _tangle(Group(), *data[name == "fromkeys" :], *others, *results)
        return Group()

    def _invoke(self, function: Group, given: Sequence[Group]) -> Group:
        self._called.append(function)
        _unite(function.link("parameter"), *given)
        return function.link("result")
