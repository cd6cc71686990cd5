"""How many steps a loop is certain to take, so that a fan-out past the limit is refused before any of it starts."""

import ast
from collections.abc import Callable, Container, Iterable, Sequence, Sized

from surefoot.evaluator.limits import Lazy
from surefoot.plan.control import block_exits, blocks
from surefoot.plan.parse import parts as parts_of

VAST = 10**18


def count_of(items: object) -> int:
    """0 if it cannot be known without running through them."""
    if isinstance(items, range):
        return len(items[:VAST])
    if isinstance(items, Lazy):
        return items.size
    return len(items) if isinstance(items, Sized) else 0


class Forecast:
    """`size_of` gives the length of a name's value if that stays the same throughout, and otherwise 0."""

    def __init__(self, sites: Container[ast.AST], size_of: Callable[[str], int]) -> None:
        self._sites = sites
        self._size_of = size_of

    def steps(self, parts: Sequence[ast.AST]) -> int:
        """The fewest that these take. The clauses of a comprehension come before its element."""
        total = 0
        for index, part in enumerate(parts):
            if isinstance(part, ast.comprehension):
                return total + self._size(part.iter) * self.steps(part.ifs[:1] or parts[index + 1 :])
            total += self._steps(part)
        return total

    def _steps(self, node: ast.AST) -> int:
        match node:
            case ast.Call(args=parts, keywords=keywords):
                return (node in self._sites) + self._sum([*parts, *(each.value for each in keywords)])
            case ast.List(parts) | ast.Tuple(parts):
                return self._sum(parts)
            case ast.BinOp(left, _, right):
                return self._sum([left, right])
            case ast.Expr(part) | ast.Assign(_, part) | ast.AugAssign(_, _, part) | ast.Subscript(part) | ast.If(part):
                return self._steps(part)
            case ast.ListComp(element, clauses) | ast.SetComp(element, clauses) | ast.DictComp(_, element, clauses):
                return self.steps([*clauses, element])
            case ast.For(_, items, body) if not block_exits(body):
                return self._size(items) * self._sum(body)
            case ast.stmt():
                blocks(node)  # It raises for a kind that is not known.
            case ast.Lambda() | ast.GeneratorExp() | ast.NamedExpr():
                pass
            case _:
                parts_of(node)
        return 0

    def _sum(self, nodes: Iterable[ast.AST]) -> int:
        return sum(map(self._steps, nodes))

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
            return int(min(base, VAST) ** min(power, 64))
    return 0
