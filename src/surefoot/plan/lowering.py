"""Lowers a plan's statements to the one form that its analyses read.

There are four kinds: `Simple`, `Branch`, `Loop` and `Try`. Each says what it evaluates, what it stores, which blocks it
holds and how control may leave it. Aliases, effects, taint and the page's outline know these four, and no statement of
Python. So a new statement needs a case here, one in the checker and one in the evaluator.
"""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from surefoot.plan.parse import Patch, Refused, UnknownNode, imported_name, operands, walk
from surefoot.plan.sites import ENDINGS

_NONE: frozenset[str] = frozenset()
_BLOCKLESS = frozenset(
    {
        *(ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr, ast.Assert),
        *(ast.Import, ast.ImportFrom, ast.Break, ast.Continue, ast.Pass, Refused),
    }
)


class Store(NamedTuple):
    """A value, and the names or places that it is given to."""

    targets: Sequence[ast.expr]
    value: ast.expr
    operator: ast.operator | None = None  # For `+=` and the like, which read their one target and may change it.


@dataclass(slots=True, eq=False)
class Statement:
    """What every kind has. All but `exits` and `always_leaves` are of the statement itself, and not of its blocks."""

    node: ast.stmt | ast.ExceptHandler
    stores: Sequence[Store] = ()  # All their values are evaluated before any is stored.
    reads: Sequence[ast.expr] = ()  # What else it evaluates.
    message: ast.expr | None = None  # What it evaluates only if it fails.
    names: Sequence[tuple[str, str]] = ()  # Names that it binds to no value of the plan's, each with its own name.
    blocks: Sequence["Block"] = ()
    # The ways, other than an error, in which it may not go on to the next: "break", "continue" or an ending.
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


@dataclass(slots=True, eq=False)
class Simple(Statement):
    """A statement with no block."""

    asserts: bool = False  # It states an expectation, which later steps wait for.
    ending: str | None = None


class Branch(Statement):
    """An `if`, or a patch. What it reads chooses one of its two blocks."""

    __slots__ = ()


class Loop(Statement):
    """A loop, whose blocks are its body and its `else`. Each pass stores one item of the value in `stores`."""

    __slots__ = ()


class Try(Statement):
    """A `try`, whose blocks are its body, its handlers and its `else`."""

    __slots__ = ()


class Handler(Statement):
    """An `except` clause, with one block. It stands only in a `Try`."""

    __slots__ = ()


def lower(block: Sequence[ast.stmt]) -> Block:
    """Lowers a block. Raises UnknownNode for a statement that has no case here."""
    return [_lower(node) for node in block]


def _lower(node: ast.stmt) -> Statement:
    match node:
        case ast.Assign():
            return Simple(node, _pairings(node))
        case ast.Expr(ast.Call() as call) if ending := ending_of(node):
            return Simple(node, reads=operands(call), exits=frozenset({ending}), always_leaves=True, ending=ending)
        case ast.Expr(value):
            return Simple(node, reads=[value])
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
        case ast.Pass():
            return Simple(node)
        case ast.If(test):
            arms = lower(node.body), lower(node.orelse)
            exits = exits_of(*arms) - ({"carry_on"} if isinstance(node, Patch) else _NONE)
            return Branch(node, reads=[test], blocks=arms, exits=exits, always_leaves=all(map(leaves, arms)))
        case ast.For(target, items):
            body, otherwise = lower(node.body), lower(node.orelse)
            exits = exits_of(body) - {"break", "continue"} | exits_of(otherwise)
            ends = "break" not in exits_of(body) and leaves(otherwise)
            return Loop(node, [Store([target], items)], blocks=(body, otherwise), exits=exits, always_leaves=ends)
        case ast.Try():
            body, handlers, otherwise = parts = lower(node.body), list(map(_handler, node.handlers)), lower(node.orelse)
            ends = all(handler.always_leaves for handler in handlers) and (leaves(body) or leaves(otherwise))
            return Try(node, blocks=parts, exits=exits_of(*parts), always_leaves=ends)
        case Refused():
            return Statement(node)
    raise UnknownNode(node)


def _handler(node: ast.ExceptHandler) -> Statement:
    body = lower(node.body)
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


def flattened(block: Block) -> list[Statement]:
    """Every statement in a block, at any depth, in the order of the text. None may have been refused."""
    found: list[Statement] = []
    for statement in block:
        if type(statement.node) is Refused:
            raise UnknownNode(statement.node.original)
        found.append(statement)
        for inner in statement.blocks:
            found += flattened(inner)
    return found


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
    if isinstance(node, ast.If | ast.For):
        return [node.body, node.orelse]
    if isinstance(node, ast.Try):
        return [node.body, *(handler.body for handler in node.handlers), node.orelse]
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
