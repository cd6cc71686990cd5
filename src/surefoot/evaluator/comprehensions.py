"""Comprehensions, whose passes run side by side if they take steps, and generators, whose passes never do."""

import ast
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from math import inf
from typing import TYPE_CHECKING, Any, cast

from surefoot.evaluator.dependencies import Order
from surefoot.evaluator.forecast import Forecast, count_of
from surefoot.evaluator.functions import Scope
from surefoot.evaluator.limits import Lazy, Meter, current_meter
from surefoot.evaluator.step_calls import Then
from surefoot.evaluator.tasks import Frame
from surefoot.plan.parse import Comprehension, elements, walk
from surefoot.plan.program import Program

if TYPE_CHECKING:
    from surefoot.evaluator.expressions import Expressions

_FEW = 20


class Comprehensions:
    def __init__(self, expressions: "Expressions", program: Program, scope: Scope, order: Order, meter: Meter) -> None:
        self._expressions = expressions
        self._value = expressions.value
        self._sites = program.sites
        self._footprints = program.footprints
        self._scope = scope
        self._order = order
        self._tasks = order.tasks
        self._meter = meter

    def collect(self, node: Comprehension, frame: Frame) -> list[Any]:
        items = self._value(node.generators[0].iter, frame)
        return self._passes(node, 0, items, Frame(frame.path, {}, frame, frame.passes))

    def _passes(self, node: Comprehension, index: int, items: Iterable[Any], frame: Frame) -> list[Any]:
        clause, iteration = node.generators[index], self._footprints.iteration(node, index)
        found: list[Any] = []
        count = count_of(items)
        if not self._footprints.of(iteration).steps:
            inner = Frame(frame.path, frame.variables, frame.outer)
            for number, item in enumerate(items):
                inner.passes = frame.passes * count if number < count else inf
                self._meter.count_pass(inner.passes)
                self._expressions.assign(clause.target, item, inner)
                if more := self._pass(node, index, inner):
                    found += more
                    self._meter.grew(found, len(more))
            return found
        self.expect(items, node, clause.ifs[:1] or iteration.body, frame)
        shared = self._footprints.captures(node)
        in_turn = shared or self._footprints.in_lockstep(clause, iteration)
        tasks = []
        for number, item in enumerate(items):
            passes = frame.passes * count if number < count else inf
            self._meter.count_pass(passes)
            self._order.pace()
            assert frame.variables is not None
            variables = frame.variables if shared else dict(frame.variables)
            inner = Frame((*frame.path, number), variables, frame.outer, passes)
            self._expressions.assign(clause.target, item, inner)
            tasks.append(self._tasks.fork(iteration, inner, partial(self._pass, node, index, inner)))
            if in_turn:
                self._tasks.result(tasks[-1])
        if node in self._footprints.tails:
            self._order.relax()
        for task in tasks:
            found += self._tasks.result(task)
        return found

    def _pass(self, node: Comprehension, index: int, frame: Frame) -> list[Any]:
        for condition in node.generators[index].ifs:
            if not self._value(condition, frame):
                return []
        if index + 1 < len(node.generators):
            return self._passes(node, index + 1, self._value(node.generators[index + 1].iter, frame), frame)
        last = node.value if isinstance(node, ast.DictComp) else node.elt
        # A pass that takes a step is the whole of a task.
        if type(last) is ast.Call and last in self._sites and (entry := _entry(node, frame)):
            return cast(list[Any], self._expressions.calls.step(last, frame, entry))
        if isinstance(node, ast.DictComp):
            return [self._expressions.values(elements(node), frame, node)]
        return [self._value(last, frame)]

    def expect(self, items: Iterable[Any], each: ast.AST, always_run: Sequence[ast.AST], frame: Frame) -> None:
        """Refuse a fan-out that is bound to pass the limit. `each` covers one whole pass, its target too."""

        def size_of(name: str) -> int:
            rebound = (node for node in walk(each) if isinstance(node, ast.Name) and type(node.ctx) is ast.Store)
            if self._footprints.of(each).mutations or any(node.id == name for node in rebound):
                return 0
            value = self._order.peek(name, frame)
            return count_of(value) if self._order.first and not isinstance(value, Lazy) else 0

        if (count := count_of(items)) > _FEW:
            self._meter.expect_steps(count * Forecast(self._sites, size_of).steps(always_run))

    def generator(self, node: ast.GeneratorExp, frame: Frame) -> Lazy:
        items = self._value(node.generators[0].iter, frame)
        first = Lazy(items, "generator", count_of(items))  # As in Python, the first clause is opened at once.
        return Lazy(self._generate(node, 0, first, Frame(frame.path, {}, frame, frame.passes)), "generator")

    def _generate(self, node: ast.GeneratorExp, index: int, items: Iterable[Any], frame: Frame) -> Iterator[Any]:
        clause, count = node.generators[index], count_of(items)
        for number, item in enumerate(items):
            passes = frame.passes * count if number < count else inf
            evaluator = self._scope.evaluator  # A later plan may be the one that asks for the next item.
            current_meter().count_pass(passes)
            inner = Frame((*frame.path, number), frame.variables, frame.outer, passes)
            evaluator.assign(clause.target, item, inner)
            if clause.ifs and not all(evaluator.value(condition, inner) for condition in clause.ifs):
                continue
            if index + 1 < len(node.generators):
                yield from self._generate(
                    node, index + 1, evaluator.value(node.generators[index + 1].iter, inner), inner
                )
            else:
                yield evaluator.value(node.elt, inner)


def _entry(node: Comprehension, frame: Frame) -> Then:
    """What a pass gives for its last value, if nothing else has to be worked out for that."""
    if not isinstance(node, ast.DictComp):
        return _listed
    if type(node.key) is ast.Name and frame.variables and node.key.id in frame.variables:
        return partial(_paired, frame.variables[node.key.id])
    return None


def _listed(value: Any) -> list[Any]:
    return [value]


def _paired(key: Any, value: Any) -> list[Any]:
    return [(key, value)]
