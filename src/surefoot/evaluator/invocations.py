"""Calls in a plan: of steps, of the library's functions, and of the plan's own lambdas."""

import ast
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import compress
from typing import TYPE_CHECKING, Any

from surefoot.evaluator.dependencies import Order
from surefoot.evaluator.forecast import Forecast
from surefoot.evaluator.functions import Function, Lambda, StepFunction
from surefoot.evaluator.limits import Lazy, Meter, gathered, too_deep
from surefoot.evaluator.natives import Native, attribute
from surefoot.evaluator.step_calls import Stepping, Then, arguments_of
from surefoot.evaluator.tasks import Frame, Path
from surefoot.limits import NESTING
from surefoot.plan import library, parse
from surefoot.plan.program import Program
from surefoot.tools.tool import Tool
from surefoot.values.codec import readable
from surefoot.values.records import Record

if TYPE_CHECKING:
    from surefoot.evaluator.expressions import Expressions

Evaluate = Callable[[Any, Frame], Any]


class Invocations:
    def __init__(self, expressions: "Expressions", program: Program, order: Order, meter: Meter, stepping: Stepping):
        self._expressions = expressions
        self._value = expressions.value
        self._sites = program.sites
        self._footprints = program.footprints
        self._order = order
        self._tasks = order.tasks
        self._parked = order.tasks.unfinished.keys
        self._meter = meter
        self._stepping = stepping
        self._plain_calls: dict[ast.Call, bool] = {}

    def value(self, node: ast.Call, frame: Frame, drained: bool = False) -> Any:
        if (is_plain := self._plain_calls.get(node)) is None:
            is_plain = self._plain_calls[node] = self._is_plain(node)
        if is_plain:
            return self._plain_call(node, frame)
        if node in self._sites:
            return self.step(node, frame)
        callee = node.func
        if type(callee) is ast.Name and callee.id == "again":
            return self._value(node.args[0], frame)
        given = parse.operands(node)
        is_method = type(callee) is ast.Attribute and callee not in self._sites
        function = None if is_method else self._value(callee, frame)
        name = callee.attr if isinstance(callee, ast.Attribute) else getattr(function, "name", None)
        overlaps = (name in library.DRAINING or name == "sort") and self._footprints.drains(node)
        if name in library.MUTATORS and self._tasks.current.region.guarded_from:
            overlaps = False  # A handler may look at what was added before an error.
        evaluate = self._drained if overlaps else None
        if is_method:
            assert isinstance(callee, ast.Attribute)
            if isinstance(callee.value, ast.Name) and self._expressions.is_bound(callee.value.id, frame):
                attribute(self._order.peek(callee.value.id, frame), callee.attr)
            operand = partial(self._method_operand, callee, evaluate or self._value)
            owner, *values = self._expressions.values([callee.value, *given], frame, evaluate=operand)
            function = attribute(owner, callee.attr)
            if name in library.MUTATORS:
                self._order.before_changing(owner)
        else:
            values = self._expressions.values(given, frame, evaluate=evaluate)
        operands, named = self._arguments(node.args, node.keywords, values)
        if type(function) is not Native:
            return self.invoke(function, operands, named, (*frame.path, f"{node.end_lineno}:{node.end_col_offset}"))
        if any(isinstance(value, Function) for value in values):
            self._hand_over(node, frame, operands, named, overlaps or drained)
            if drained and name in ("map", "filter") and len(operands) == 2 and isinstance(operands[0], Function):
                results = operands[0].map(items := gathered(operands[1]))
                return Lazy(results if name == "map" else compress(items, results), name)
        return function(*operands, **named)

    def step(self, node: ast.Call, frame: Frame, then: Then = None) -> Any:
        """See `Stepping.take` for `then`."""
        site = self._sites[node]
        self._meter.count_step()
        if site.parameters is not None:
            given = dict(zip(site.parameters, self._expressions.values(parse.operands(node), frame), strict=True))
        else:
            keywords = [each for each in node.keywords if not (site.returns is not None and each.arg == "returns")]
            values = self._expressions.values([*node.args, *(each.value for each in keywords)], frame)
            for at, each in enumerate(keywords, len(node.args)):
                if each.arg is None and site.tool and isinstance(values[at], Record):
                    values[at] = _spread(site.tool, self._stepping.copied(values[at]))
            given = arguments_of(site, *self._arguments(node.args, keywords, values))
        return self._stepping.take(site, given, frame.path, node in self._footprints.tails, then)

    def _is_plain(self, node: ast.Call) -> bool:
        if node in self._sites or node.keywords or any(type(argument) is ast.Starred for argument in node.args):
            return False
        return not self._footprints.of(node).steps

    def _plain_call(self, node: ast.Call, frame: Frame) -> Any:
        """The commonest kind, in long loops too. With no step below it, there is nothing to overlap or to number."""
        callee, value = node.func, self._value
        if type(callee) is ast.Attribute:
            function = attribute(owner := value(callee.value, frame), callee.attr)
            operands = [value(argument, frame) for argument in node.args]
            if self._parked and callee.attr in library.MUTATORS:
                self._order.before_changing(owner)
        else:
            function = value(callee, frame)
            operands = [value(argument, frame) for argument in node.args]
        return (
            function(*operands) if type(function) is Native else self.invoke(function, operands, {}, (*frame.path, 0))
        )

    def _hand_over(
        self, node: ast.Call, frame: Frame, operands: list[Any], named: dict[str, Any], overlaps: bool
    ) -> None:
        places: list[tuple[Any, Iterable[Any]]] = [(operands, range(len(operands))), (named, list(named))]
        for holder, keys in places:
            for key in keys:
                if isinstance(holder[key], Function):
                    path = (*frame.path, f"{node.end_lineno}:{node.end_col_offset}:{key}")
                    holder[key] = holder[key].handed_over(path, node if overlaps else None)

    def _method_operand(self, method: ast.Attribute, evaluate: Evaluate, node: ast.expr, frame: Frame) -> Any:
        if node is not method.value:
            return evaluate(node, frame)
        attribute(owner := self._value(node, frame), method.attr)  # Python would fail here, before any argument.
        return owner

    def _drained(self, node: ast.expr, frame: Frame) -> Any:
        """An argument that will be run through to its end, so that it need not wait to be asked for each item."""
        if isinstance(node, ast.GeneratorExp):
            return Lazy(self._expressions.comprehensions.collect(node, frame), "generator")
        return self.value(node, frame, drained=True) if isinstance(node, ast.Call) else self._value(node, frame)

    def _arguments(
        self, positional: Sequence[ast.expr], keywords: Sequence[ast.keyword], values: list[Any]
    ) -> tuple[list[Any], dict[str, Any]]:
        named: dict[str, Any] = {}
        for keyword, value in zip(keywords, values[len(positional) :], strict=True):
            for name, item in [(keyword.arg, value)] if keyword.arg else as_mapping(value).items():
                if not isinstance(name, str) or name in named:
                    raise TypeError(f"the keyword {name!r:.80} is not text, or is given twice")
                named[name] = item
        return self._expressions.spread(positional, values), named

    def invoke(self, function: Any, operands: list[Any], named: dict[str, Any], path: Path) -> Any:
        self._meter.spend(1500)
        if len(path) > 3 * NESTING:
            raise too_deep()
        if isinstance(function, Lambda):
            return self._value(function.body, function.frame(operands, named, path))
        if not isinstance(function, StepFunction):
            raise TypeError(f"{type(function).__name__!r} object is not callable")
        self._meter.count_step()
        if function.clock:
            return self._stepping.read_clock(function.site, function.clock, operands, named, path)
        return self._stepping.take(function.site, arguments_of(function.site, operands, named), path)

    def invoke_each(self, node: ast.AST, function: Function, items: Sequence[Any], paths: Iterable[Path]) -> list[Any]:
        each = Forecast(self._sites, lambda _: 0).steps([function.body]) if isinstance(function, Lambda) else 1
        self._meter.expect_steps(len(items) * each)
        tasks = []
        for item, path in zip(items, paths, strict=True):
            self._order.pace()
            tasks.append(self._tasks.fork(node, Frame(), partial(self.invoke, function, [item], {}, path)))
        return [self._tasks.result(task) for task in tasks]


def _spread(tool: Tool, record: Record) -> dict[Any, Any]:
    """For `tool(**record)`: an unset field that holds the tool's own default is not given, so it stays unset."""
    schemas = {name: each for name, each in tool._parameters.schemas.items() if isinstance(each, dict)}
    return {
        name: item
        for name, item in record.items()
        if name not in record.origin.unset or schemas.get(name, {}).get("default", ...) != readable(item)
    }


def as_mapping(value: Any) -> Mapping[Any, Any]:
    if not isinstance(value, Mapping):
        raise TypeError(f"{type(value).__name__!r} object is not a mapping")
    return value
