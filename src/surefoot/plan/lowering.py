"""Where control can go from a statement."""

import ast
from collections.abc import Iterator, Sequence

from surefoot.plan.parse import Patch, Refused, UnknownNode
from surefoot.plan.sites import ENDINGS

_NONE: frozenset[str] = frozenset()
_SIMPLE = frozenset(
    {
        *(ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr, ast.Assert),
        *(ast.Import, ast.ImportFrom, ast.Break, ast.Continue, ast.Pass, Refused),
    }
)


def ending_of(statement: ast.stmt) -> str | None:
    if type(statement) is ast.Expr and type(call := statement.value) is ast.Call and type(call.func) is ast.Name:
        return call.func.id if call.func.id in ENDINGS else None
    return None


def blocks(statement: ast.stmt) -> list[list[ast.stmt]]:
    if isinstance(statement, ast.If | ast.For):
        return [statement.body, statement.orelse]
    if isinstance(statement, ast.Try):
        return [statement.body, *(handler.body for handler in statement.handlers), statement.orelse]
    if type(statement) not in _SIMPLE:
        raise UnknownNode(statement)
    return []


def statements(block: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    """Every statement in a block, at any depth, in the order of the text."""
    for statement in block:
        yield statement
        for inner in blocks(statement):
            yield from statements(inner)


def exits(statement: ast.stmt) -> frozenset[str]:
    """The ways, other than an error, in which it may not go on to the next: "break", "continue" or an ending."""
    if type(statement) is ast.Assign:
        return _NONE
    if isinstance(statement, ast.Break | ast.Continue):
        return frozenset({type(statement).__name__.lower()})
    if ending := ending_of(statement):
        return frozenset({ending})
    if isinstance(statement, ast.For):
        return block_exits(statement.body) - {"break", "continue"} | block_exits(statement.orelse)
    found = _NONE.union(*map(block_exits, blocks(statement)))
    return found - {"carry_on"} if isinstance(statement, Patch) else found


def block_exits(block: Sequence[ast.stmt]) -> frozenset[str]:
    return _NONE.union(*map(exits, block))


def always_leaves(block: Sequence[ast.stmt]) -> bool:
    """Whether no path runs off the end of the block."""
    return any(map(_always_leaves, reversed(block)))


def _always_leaves(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.If):
        return always_leaves(statement.body) and always_leaves(statement.orelse)
    if isinstance(statement, ast.Try):
        handled = all(always_leaves(handler.body) for handler in statement.handlers)
        return handled and always_leaves(statement.body + statement.orelse)
    if isinstance(statement, ast.For):
        return "break" not in block_exits(statement.body) and always_leaves(statement.orelse)
    return bool(exits(statement))
