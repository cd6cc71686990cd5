"""The value of each kind of expression."""

import ast
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import islice
from typing import Any

from surefoot.evaluator.comprehensions import Comprehensions
from surefoot.evaluator.dependencies import Order
from surefoot.evaluator.functions import Lambda, Scope, StepFunction
from surefoot.evaluator.invocations import Evaluate, Invocations, as_mapping
from surefoot.evaluator.limits import Meter, current_meter, gathered
from surefoot.evaluator.names import UNBOUND
from surefoot.evaluator.natives import Native, attribute, format_value, library_value
from surefoot.evaluator.operators import UNARY, as_key, binary, compare, hashed
from surefoot.evaluator.step_calls import Stepping
from surefoot.evaluator.tasks import Frame, Task
from surefoot.plan import library
from surefoot.plan.parse import access_path
from surefoot.plan.program import Program
from surefoot.values.records import Record
from surefoot.values.sets import PlanSet

_CONVERSIONS = {ord("s"): "str", ord("r"): "repr", ord("a"): "ascii"}
_ATOMS = (ast.Name, ast.Constant)
_LATER: Any = object()


class Expressions:
    def __init__(self, program: Program, scope: Scope, order: Order, meter: Meter, stepping: Stepping) -> None:
        self._sites = program.sites
        self._footprints = program.footprints
        self._scope = scope
        self._order = order
        self._tasks = order.tasks
        self._meter = meter
        self._settled = scope.names
        # While both are empty, which is most of the time, there is nothing to wait for and a name has one value.
        self._parked, self._versions = order.tasks.unfinished.keys, order.names.versions
        self.calls = Invocations(self, program, order, meter, stepping)
        self.comprehensions = Comprehensions(self, program, scope, order, meter)
        collect, made = self.comprehensions.collect, meter.made
        self._kinds: dict[type, Evaluate] = {
            ast.Name: self._name,
            ast.Attribute: self._attribute,
            ast.Subscript: self._subscript,
            ast.Slice: self._slice,
            ast.Call: self.calls.value,
            ast.BinOp: self._binary,
            ast.UnaryOp: lambda node, frame: made(UNARY[type(node.op)](self.value(node.operand, frame))),
            ast.BoolOp: self._boolean,
            ast.Compare: self._comparison,
            ast.IfExp: self._conditional,
            ast.NamedExpr: self._named,
            ast.Lambda: lambda node, frame: Lambda(scope, node, frame, self.values(node.args.defaults, frame)),
            ast.Starred: lambda node, frame: gathered(self.value(node.value, frame)),
            ast.List: lambda node, frame: made(self._items(node, frame)),
            ast.Tuple: lambda node, frame: made(tuple(self._items(node, frame))),
            ast.Set: lambda node, frame: made(PlanSet(hashed(self._items(node, frame)))),
            ast.Dict: self._dict,
            ast.JoinedStr: self._text,
            ast.FormattedValue: self._formatted,
            ast.ListComp: lambda node, frame: made(collect(node, frame)),
            ast.SetComp: lambda node, frame: made(PlanSet(hashed(collect(node, frame)))),
            ast.DictComp: lambda node, frame: made({as_key(key): value for key, value in collect(node, frame)}),
            ast.GeneratorExp: self.comprehensions.generator,
        }

    def value(self, node: ast.expr, frame: Frame) -> Any:
        if type(node) is ast.Constant:
            return node.value
        return self._kinds[type(node)](node, frame)

    def values(
        self, nodes: Sequence[ast.expr], frame: Frame, whole: ast.AST | None = None, evaluate: Evaluate | None = None
    ) -> list[Any]:
        """The values of operands. One that has to wait does not hold up the steps in those after it."""
        evaluate = evaluate or self.value
        if not (len(nodes) > 1 and self._sites and self._takes_steps(nodes[1:])):
            return [evaluate(nodes[0], frame)] if len(nodes) == 1 else [evaluate(node, frame) for node in nodes]
        binds = any(self._footprints.of(node).binds for node in nodes)
        found: list[Any] = []
        for index, node in enumerate(nodes):
            if type(node) is ast.Name and not binds and self.is_bound(node.id, frame):
                found.append(_LATER)  # Cheaper than a task, and it gives the same object.
            elif index == len(nodes) - 1 or type(node) is ast.Constant:
                found.append(evaluate(node, frame))
            else:
                found.append(self._tasks.fork(node, frame, partial(evaluate, node, frame)))
        if whole in self._footprints.tails:
            self._order.relax()
        found = [self._tasks.result(each) if type(each) is Task else each for each in found]
        return [evaluate(node, frame) if each is _LATER else each for node, each in zip(nodes, found, strict=True)]

    def _takes_steps(self, nodes: Sequence[ast.expr]) -> bool:
        return any(type(node) not in _ATOMS and self._footprints.of(node).steps for node in nodes)

    def pair(self, left: ast.expr, right: ast.expr, frame: Frame) -> Sequence[Any]:
        if type(right) in _ATOMS or not self._footprints.of(right).steps:
            return self.value(left, frame), self.value(right, frame)
        return self.values([left, right], frame)

    def is_bound(self, name: str, frame: Frame) -> bool:
        value = self._order.peek(name, frame)
        return value is not UNBOUND and type(value) is not Task

    # Names and parts

    def _name(self, node: ast.Name, frame: Frame, indices: Sequence[ast.expr] = ()) -> Any:
        if node in self._sites:
            return StepFunction(self._scope, self._sites[node])
        name, variables = node.id, frame.variables
        if self._parked or self._versions:
            value = self._order.load(name, frame, indices)
        elif variables is None:
            value = self._settled.get(name, UNBOUND)
        else:
            value = variables[name] if name in variables else self._order.peek(name, frame)
        return library_value(name) if value is UNBOUND else value

    def _named(self, node: ast.NamedExpr, frame: Frame) -> Any:
        self.bind(node.target.id, value := self.value(node.value, frame))
        return value

    def bind(self, name: str, value: Any) -> None:
        if self._parked or self._versions:
            self._order.names.bind(name, value, self._tasks.current, self._order.first)
        else:
            self._settled[name] = value

    def assign(self, target: ast.expr, value: Any, frame: Frame) -> None:
        if type(target) is ast.Name:
            if frame.variables is None:
                self.bind(target.id, value)
            else:
                frame.variables[target.id] = value
        elif isinstance(target, ast.Subscript):
            self.store(self.value(target.value, frame), self.value(target.slice, frame), value)
        else:
            assert isinstance(target, ast.Tuple | ast.List)
            for part, item in zip(target.elts, _unpacked(value, target.elts), strict=True):
                self.assign(part.value if isinstance(part, ast.Starred) else part, item, frame)

    def store(self, owner: Any, index: Any, value: Any) -> None:
        if self._parked:
            self._order.before_changing(owner)
        if type(index) is slice and isinstance(value, Iterable):
            owner[index] = items = gathered(value)
            self._meter.spend(len(owner) // 8)
            self._meter.grew(owner, len(items))
        else:
            owner[index if type(index) is str else as_key(index)] = value
            if type(owner) is not list:
                self._meter.grew(owner)

    def _subscript(self, node: ast.Subscript, frame: Frame) -> Any:
        if self._parked and (path := access_path(node)):
            value = self._name(path[0], frame, path[1])
            for index in path[1]:
                value = self.item(value, self.value(index, frame))
            return value
        return self.item(*self.pair(node.value, node.slice, frame))

    def item(self, owner: Any, index: Any) -> Any:
        if type(index) is not str:
            if type(index) is slice:
                return self._meter.made(owner[index])
            as_key(index)
            self._meter.spend(200)
        if type(owner) is defaultdict and index not in owner:
            self._order.before_changing(owner)
            self._meter.grew(owner)
        return owner[index]

    def _slice(self, node: ast.Slice, frame: Frame) -> slice:
        return slice(*(part and self.value(part, frame) for part in (node.lower, node.upper, node.step)))

    def _attribute(self, node: ast.Attribute, frame: Frame) -> Any:
        if node.attr == "__name__":  # The checker allows it only in `type(value).__name__`.
            assert isinstance(node.value, ast.Call)
            return type(self.value(node.value.args[0], frame)).__name__
        site = self._sites.get(node)
        if site and site.tool:
            return StepFunction(self._scope, site)
        owner = self.value(node.value, frame)
        if site and isinstance(owner, Native) and node.attr in library.CLASS_ATTRIBUTES.get(owner.name, ()):
            return StepFunction(self._scope, site, clock=f"{owner.name}.{node.attr}")
        return attribute(owner, node.attr)

    # Operators

    def _binary(self, node: ast.BinOp, frame: Frame) -> Any:
        left, right = self.pair(node.left, node.right, frame)
        self._meter.spend(400)
        return binary(type(node.op), left, right)

    def _boolean(self, node: ast.BoolOp, frame: Frame) -> Any:
        for operand in node.values[:-1]:
            if bool(value := self.value(operand, frame)) is isinstance(node.op, ast.Or):
                return value
        return self.value(node.values[-1], frame)

    def _conditional(self, node: ast.IfExp, frame: Frame) -> Any:
        return self.value(node.body if self.value(node.test, frame) else node.orelse, frame)

    def _comparison(self, node: ast.Compare, frame: Frame) -> Any:
        left, right = self.pair(node.left, node.comparators[0], frame)
        holds = compare(type(node.ops[0]), left, right)
        for index in range(1, len(node.ops)):
            if not holds:
                break
            left, right = right, self.value(node.comparators[index], frame)
            holds = compare(type(node.ops[index]), left, right)
        self._meter.spend(500)
        return holds

    # Displays

    def _items(self, node: ast.List | ast.Tuple | ast.Set, frame: Frame) -> list[Any]:
        return self.spread(node.elts, self.values(node.elts, frame, node))

    def spread(self, nodes: Sequence[ast.expr], values: Sequence[Any]) -> list[Any]:
        items: list[Any] = []
        for node, value in zip(nodes, values, strict=False):
            if type(node) is ast.Starred:
                items += value
            else:
                items.append(value)
        return items

    def _dict(self, node: ast.Dict, frame: Frame) -> dict[Any, Any]:
        parts = [part for pair in zip(node.keys, node.values, strict=True) for part in pair if part is not None]
        values = iter(self.values(parts, frame, node))
        made: dict[Any, Any] = {}
        for key in node.keys:
            if key is None:
                if isinstance(spread := as_mapping(next(values)), Record):
                    made = made | spread  # Still a record, whose unset fields stay unset.
                else:
                    made.update(spread)
            else:
                hashable = as_key(next(values))
                made[hashable] = next(values)
        return self._meter.made(made)

    def _text(self, node: ast.JoinedStr, frame: Frame) -> str:
        parts = self.values(node.values, frame)
        self._meter.allocate(sum(map(len, parts)))
        return self._meter.made("".join(parts))

    def _formatted(self, node: ast.FormattedValue, frame: Frame) -> str:
        self._meter.spend(1000 if node.format_spec else 400)
        value = self.value(node.value, frame)
        specification = self.value(node.format_spec, frame) if node.format_spec else ""
        if node.conversion in _CONVERSIONS:
            value = library_value(_CONVERSIONS[node.conversion])(value)
        return format_value(value, specification)


def _unpacked(value: Any, targets: Sequence[ast.expr]) -> list[Any]:
    wanted = len(targets)
    star = next((index for index, target in enumerate(targets) if type(target) is ast.Starred), None)
    if not isinstance(value, Iterable):
        raise TypeError(f"cannot unpack non-iterable {type(value).__name__} object")
    items = list(islice(value, wanted + 1)) if star is None else gathered(value)
    if star is None and len(items) > wanted:
        raise ValueError(f"too many values to unpack (expected {wanted})")
    least = wanted - (star is not None)
    if len(items) < least:
        raise ValueError(
            f"not enough values to unpack (expected {'' if star is None else 'at least '}{least}, got {len(items)})"
        )
    if star is None:
        return items
    end = len(items) - (least - star)
    return [*items[:star], current_meter().made(items[star:end]), *items[end:]]
