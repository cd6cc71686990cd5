"""Lowers a plan's statements to the one form that its analyses read.

There are four kinds: `Simple`, `Branch`, `Loop` and `Try`. Each says what it evaluates, what it stores, which blocks it
holds and how control may leave it. Aliases, effects, taint and the page's outline know these four, and no statement of
Python. So a new statement needs a case here, one in the checker and one in the evaluator. A `def` is a simple statement
that stores a `Definition`, as another might store a lambda.
"""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from surefoot.plan.parse import (
    Patch,
    Refused,
    UnknownNode,
    bound_names,
    defaults,
    imported_name,
    is_always_true,
    operands,
    pattern_values,
    walk,
)
from surefoot.plan.sites import ENDINGS

_NONE: frozenset[str] = frozenset()
_BLOCKLESS = frozenset(
    {
        *(ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr, ast.Assert, ast.Raise, ast.Return, ast.Delete),
        *(ast.Import, ast.ImportFrom, ast.Break, ast.Continue, ast.Pass, ast.Global, ast.Nonlocal, Refused),
    }
)


class Store(NamedTuple):
    """A value, and the names or places that it is given to."""

    targets: Sequence[ast.expr]
    value: ast.expr
    operator: ast.operator | None = None  # For `+=` and the like, which read their one target and may change it.
    is_capture: bool = False  # Each target may get the value or any part of it, or may stay as it was.


@dataclass(slots=True, eq=False)
class Statement:
    """What every kind has. All but `exits` and `always_leaves` are of the statement itself, and not of its blocks."""

    node: ast.stmt | ast.ExceptHandler
    stores: Sequence[Store] = ()  # All their values are evaluated before any is stored.
    reads: Sequence[ast.expr] = ()  # What else it evaluates.
    message: ast.expr | None = None  # What it evaluates only if it fails.
    names: Sequence[tuple[str, str]] = ()  # Names that it binds to no value of the plan's, each with its own name.
    blocks: Sequence["Block"] = ()
    # The ways, other than an error, in which it may not go on to the next: "break", "continue", "return", an ending.
    exits: frozenset[str] = _NONE
    always_leaves: bool = False
    _nodes: list[ast.AST] | None = None

    @property
    def expressions(self) -> list[ast.expr]:
        found = [*self.reads, self.message] if self.message else [*self.reads]
        for store in self.stores:
            found += (*store.targets, store.value)
        return found

    @property
    def nodes(self) -> list[ast.AST]:
        """Its expressions, and all below them."""
        if self._nodes is None:
            self._nodes = walk(*self.expressions)
        return self._nodes


Block = Sequence[Statement]


class Definition(ast.expr):
    """The function that a `def` makes. Evaluating it evaluates only its defaults."""

    _fields = ("defaults",)

    def __init__(self, node: ast.FunctionDef, body: Block) -> None:
        self.defaults, self.node, self.body = defaults(node), node, body


@dataclass(slots=True, eq=False)
class Simple(Statement):
    """A statement with no block."""

    asserts: bool = False  # It states an expectation or raises, which later steps wait for.
    ending: str | None = None


class Branch(Statement):
    """An `if`, a `match` or a patch. What it reads chooses one of its blocks."""

    __slots__ = ()


class Loop(Statement):
    """A loop, whose blocks are its body and its `else`. Each pass stores one item, or reads its test."""

    __slots__ = ()


class Try(Statement):
    """A `try`, whose blocks are its body, its handlers, its `else` and its `finally`."""

    __slots__ = ()


class Handler(Statement):
    """An `except` clause, with one block. It stands only in a `Try`."""

    __slots__ = ()


def lower(block: Sequence[ast.stmt], endless: frozenset[str] = _NONE) -> Block:
    """Lowers a block. Raises UnknownNode for a statement that has no case here.

    `endless` names the functions that never return, such as a `main` that answers.
    """
    found = []
    for node in block:
        found.append(statement := _lower(node, endless))
        if type(node) is ast.FunctionDef and type(function := statement.stores[0].value) is Definition:
            never_returns = leaves(function.body) and "return" not in exits_of(function.body)
            endless = endless | {node.name} if never_returns else endless - {node.name}
    return found


def _lower(node: ast.stmt, endless: frozenset[str]) -> Statement:
    match node:
        case ast.Assign():
            return Simple(node, _pairings(node))
        case ast.Expr(ast.Call() as call) if ending := ending_of(node):
            return Simple(node, reads=operands(call), exits=frozenset({ending}), always_leaves=True, ending=ending)
        case ast.Expr(value):
            calls = value.func if type(value) is ast.Call else None
            return Simple(node, reads=[value], always_leaves=type(calls) is ast.Name and calls.id in endless)
        case ast.AnnAssign(target, _, given):
            return Simple(node, [Store([target], given)] if given else [])
        case ast.AugAssign(target, operator, value):
            return Simple(node, [Store([target], value, operator)])
        case ast.Assert(test, message):
            return Simple(node, reads=[test], message=message, asserts=True)
        case ast.Import(aliases) | ast.ImportFrom(_, aliases):
            return Simple(node, names=[(imported_name(alias), alias.name) for alias in aliases])
        case ast.Break() | ast.Continue():
            return Simple(node, exits=frozenset({type(node).__name__.lower()}), always_leaves=True)
        case ast.Return(given):
            return Simple(node, reads=[given] if given else [], exits=frozenset({"return"}), always_leaves=True)
        case ast.Raise(error, cause):
            return Simple(node, reads=list(filter(None, (error, cause))), always_leaves=True, asserts=True)
        case ast.Delete(targets):
            return Simple(node, [Store(targets, ast.Constant(None))])
        case ast.Pass() | ast.Global() | ast.Nonlocal():
            return Simple(node)
        case ast.FunctionDef():
            return Simple(node, [Store([ast.Name(node.name, ast.Store())], _function(node, endless))])
        case ast.If(test):
            arms = lower(node.body, endless), lower(node.orelse, endless)
            exits = exits_of(*arms) - ({"carry_on"} if isinstance(node, Patch) else _NONE)
            taken = arms[:1] if is_always_true(test) and not isinstance(node, Patch) else arms
            return Branch(node, reads=[test], blocks=arms, exits=exits, always_leaves=all(map(leaves, taken)))
        case ast.Match():
            return _match(node, endless)
        case ast.For() | ast.While():
            return _loop(node, endless)
        case ast.Try():
            handlers = [_handler(handler, endless) for handler in node.handlers]
            body, otherwise, last = (lower(block, endless) for block in (node.body, node.orelse, node.finalbody))
            ends = all(handler.always_leaves for handler in handlers) and (leaves(body) or leaves(otherwise))
            parts = body, handlers, otherwise, last
            return Try(node, blocks=parts, exits=exits_of(*parts), always_leaves=ends or leaves(last))
        case Refused():
            return Statement(node)
    raise UnknownNode(node)


def _function(node: ast.FunctionDef, endless: frozenset[str]) -> ast.expr:
    value: ast.expr = ast.copy_location(Definition(node, lower(node.body, endless)), node)
    for decorator in reversed(node.decorator_list):
        value = ast.copy_location(ast.Call(decorator, [value], []), decorator)
    return value


def _match(node: ast.Match, endless: frozenset[str]) -> Statement:
    """Its stores come first, so the subject is evaluated once. What it reads chooses a block, as the subject does."""
    arms, last = [lower(case.body, endless) for case in node.cases], node.cases[-1]
    if last.guard or not (type(last.pattern) is ast.MatchAs and last.pattern.pattern is None):
        arms.append([])
    captures = [ast.Name(name, ast.Store()) for name in sorted(bound_names(*(case.pattern for case in node.cases)))]
    reads = [value for case in node.cases for value in (*pattern_values(case.pattern), case.guard) if value]
    stores = [Store(captures, node.subject, is_capture=True)]
    return Branch(node, stores, reads, blocks=arms, exits=exits_of(*arms), always_leaves=all(map(leaves, arms)))


def _loop(node: ast.For | ast.While, endless: frozenset[str]) -> Statement:
    body, otherwise = blocks = lower(node.body, endless), lower(node.orelse, endless)
    exits = exits_of(body) - {"break", "continue"} | exits_of(otherwise)
    ends = "break" not in exits_of(body) and (
        leaves(otherwise) or (type(node) is ast.While and is_always_true(node.test))
    )
    if isinstance(node, ast.While):
        return Loop(node, reads=[node.test], blocks=blocks, exits=exits, always_leaves=ends)
    return Loop(node, [Store([node.target], node.iter)], blocks=blocks, exits=exits, always_leaves=ends)


def _handler(node: ast.ExceptHandler, endless: frozenset[str]) -> Statement:
    body = lower(node.body, endless)
    reads, names = [node.type] if node.type else [], [(node.name, node.name)] if node.name else []
    return Handler(node, reads=reads, names=names, blocks=[body], exits=exits_of(body), always_leaves=leaves(body))


def _pairings(node: ast.Assign) -> list[Store]:
    """`a, b = [], []` is two stores, whose values have nothing in common."""
    targets, value = node.targets, node.value
    if type(value) is not ast.Tuple or len(targets) > 1 or type(names := targets[0]) is not ast.Tuple:
        return [Store(targets, value)]
    if len(names.elts) == len(value.elts) and ast.Starred not in map(type, names.elts + value.elts):
        return [Store([name], part) for name, part in zip(names.elts, value.elts, strict=True)]
    return [Store(targets, value)]


def flattened(block: Block, with_functions: bool = False) -> list[Statement]:
    """Every statement in a block, at any depth, in the order of the text. None may have been refused."""
    found: list[Statement] = []
    for statement in block:
        if type(statement.node) is Refused:
            raise UnknownNode(statement.node.original)
        found.append(statement)
        for inner in statement.blocks:
            found += flattened(inner, with_functions)
        if with_functions and type(statement.node) is ast.FunctionDef:
            found += flattened(definition_of(statement).body, with_functions)
    return found


def definition_of(statement: Statement) -> Definition:
    """The function of a `def`, under any decorators."""
    return next(node for node in statement.nodes if type(node) is Definition)


def exits_of(*blocks: Block) -> frozenset[str]:
    return _NONE.union(*(statement.exits for block in blocks for statement in block if statement.exits))


def leaves(block: Block) -> bool:
    """Whether no path runs off the end of the block."""
    return any(statement.always_leaves for statement in reversed(block))


# For code that reads or rewrites the syntax tree itself


def ending_of(node: ast.stmt) -> str | None:
    if type(node) is ast.Expr and type(call := node.value) is ast.Call and type(call.func) is ast.Name:
        return call.func.id if call.func.id in ENDINGS else None
    return None


def blocks(node: ast.stmt) -> list[list[ast.stmt]]:
    """The lists of statements inside a statement."""
    if isinstance(node, ast.If | ast.For | ast.While):
        return [node.body, node.orelse]
    if isinstance(node, ast.Try):
        return [node.body, *(handler.body for handler in node.handlers), node.orelse, node.finalbody]
    if isinstance(node, ast.Match):
        return [case.body for case in node.cases]
    if isinstance(node, ast.FunctionDef):
        return [node.body]
    if type(node) not in _BLOCKLESS:
        raise UnknownNode(node)
    return []


def statements(block: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    """Every statement in a block, at any depth, in the order of the text."""
    for node in block:
        yield node
        for inner in blocks(node):
            yield from statements(inner)


def block_exits(block: Sequence[ast.stmt]) -> frozenset[str]:
    return exits_of(lower(block))


def always_leaves(block: Sequence[ast.stmt]) -> bool:
    return leaves(lower(block))
