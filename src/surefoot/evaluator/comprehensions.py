"""Compiles comprehensions, whose passes run side by side if they take steps, and generators, whose passes never do."""

import ast
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

from surefoot.evaluator.compiler import LOOP_WORK, Code, Compiler, Mode, Passes, Rule, Scope, work_of
from surefoot.evaluator.invocations import step
from surefoot.evaluator.limits import LONG, Lazy, count_of, ticks
from surefoot.evaluator.operators import as_key, hashed
from surefoot.evaluator.tasks import Frame, Locals
from surefoot.evaluator.variables import Assign, assign, near_name
from surefoot.plan.effects import Forecast
from surefoot.plan.lowering import Statement
from surefoot.plan.parse import Comprehension, bound_names, elements, walk
from surefoot.values.sets import PlanSet
from surefoot.values.types import NeedsResult

_FEW = 20  # Passes. A loop with no more is not worth a forecast of its steps.
_FOUND = "<found>"  # Among a comprehension's variables, what it has collected.
Fill = Callable[[Iterable[Any], Frame], None]


def counted(items: Any, ticking: Iterator[int]) -> Iterator[Any]:
    """The items of a loop, each of which takes a tick."""
    return compress(items.items if type(items) is Lazy else items, ticking)


def expect(c: Compiler, items: Any, each: ast.AST, always_run: Sequence[ast.AST | Statement], frame: Frame) -> None:
    """Refuses a fan-out that is bound to pass the limit. `each` covers one whole pass, its target too."""

    def size_of(name: str) -> int:
        rebound = (node for node in walk(each) if isinstance(node, ast.Name) and type(node.ctx) is ast.Store)
        footprint = c.footprints.of(each)
        if footprint.mutations or footprint.rebinds or any(node.id == name for node in rebound):
            return 0
        value = c.dependencies.peek(name, frame)
        return count_of(value) if c.dependencies.first and not isinstance(value, Lazy) else 0

    if (count := count_of(items)) > _FEW:
        c.meter.expect_steps(count * Forecast(c.sites, size_of).steps(always_run))


def _locals(c: Compiler, node: Comprehension) -> Locals:
    return Locals(bound_names(*(clause.target for clause in node.generators)), c.locals, is_private=True)


def _test(c: Compiler, clause: ast.comprehension) -> Code | None:
    """An item is left out if a lenient evaluation cannot tell."""
    if (test := _all_tests(c, clause)) is None or not c.lenient:
        return test

    def lenient(frame: Frame) -> bool:
        try:
            return bool(test(frame))
        except NeedsResult:
            return False

    return lenient


def _all_tests(c: Compiler, clause: ast.comprehension) -> Code | None:
    tests = list(map(c.code, clause.ifs))
    return (lambda frame: all(test(frame) for test in tests)) if len(tests) > 1 else tests[0] if tests else None


def _pass_work(node: Comprehension, index: int) -> int:
    clause, *later = node.generators[index:]
    inner = work_of(later[0].iter) + LOOP_WORK if later else work_of(*elements(node))
    return work_of(clause.target, *clause.ifs) + inner


def _comprehension(c: Compiler, node: Comprehension) -> Code:
    items_of, own, made = c.code(node.generators[0].iter), _locals(c, node), c.meter.made
    fill = _fill(c.within(locals=own), node, 0)
    is_dict = type(node) is ast.DictComp
    is_filled_at_once = is_dict and not c.takes_steps(c.footprints.iteration(node))

    def comprehension(frame: Frame) -> Any:
        found: Any = {} if is_filled_at_once else []
        fill(items_of(frame), Frame({_FOUND: found}, own, frame, frame.path, frame.passes, frame.is_tail))
        if is_dict and not is_filled_at_once:
            return made({as_key(key): value for key, value in found})
        return made(PlanSet(hashed(found)) if type(node) is ast.SetComp else found)

    return comprehension


def _fill(c: Compiler, node: Comprehension, index: int) -> Fill:
    """Adds to what the frame has found all that one clause gives, with those after it."""
    if c.takes_steps(c.footprints.iteration(node, index)):
        return _fill_side_by_side(c, node, index)
    passes, work = c.serial.quickest(lambda inner: _passes(inner, node, index)), _pass_work(node, index)

    def fill(items: Any, frame: Frame) -> None:
        inner = frame.at(frame.path, frame.passes) if index else frame
        passes(counted(items, ticks(count_of(items), inner, work, frame.variables[_FOUND])), inner)

    return fill


def _passes(c: Compiler, node: Comprehension, index: int) -> Passes:
    clause = node.generators[index]
    name, bind, test = near_name(c, clause.target), assign(c, clause.target), _test(c, clause)
    is_last = index + 1 == len(node.generators)

    def listed(items: Iterator[Any], frame: Frame) -> None:
        variables = frame.variables
        add = variables[_FOUND].append
        for variables[name] in items:  # type: ignore[index]
            if test is None or test(frame):
                add(value_of(frame))

    def chosen(items: Iterator[Any], frame: Frame) -> None:
        variables = frame.variables
        found = variables[_FOUND]
        for item in items:
            variables[name] = item  # type: ignore[index]
            if test(frame):  # type: ignore[misc]
                found.append(item)

    def any_kind(items: Iterator[Any], frame: Frame) -> None:
        found = frame.variables[_FOUND]
        for item in items:
            bind(frame, item)
            if test is not None and not test(frame):
                continue
            if not is_last:
                inner(value_of(frame), frame)
            elif key_of is None:
                found.append(value_of(frame))
            elif type(found) is list:
                found.append((key_of(frame), value_of(frame)))
            else:
                key = key_of(frame)
                found[key if type(key) is str and len(key) <= LONG else as_key(key)] = value_of(frame)

    if not is_last:
        value_of, inner = c.code(node.generators[index + 1].iter), _fill(c, node, index + 1)
        return any_kind
    last = elements(node)[-1]
    key_of, value_of = c.code(node.key) if isinstance(node, ast.DictComp) else None, c.code(last)
    return any_kind if key_of or not name else chosen if test and near_name(c, last) == name else listed


def _fill_side_by_side(c: Compiler, node: Comprehension, index: int) -> Fill:
    clause, iteration, tasks = node.generators[index], c.footprints.iteration(node, index), c.tasks
    bind, one_pass, is_tail = assign(c, clause.target), _pass_with_steps(c, node, index), c.is_tail(node)
    shared, work = c.footprints.captures(node), _pass_work(node, index)
    in_turn = shared or c.footprints.in_lockstep(clause, iteration)

    def fill(items: Any, frame: Frame) -> None:
        expect(c, items, node, clause.ifs[:1] or iteration.body, frame)
        found, loop, forked = frame.variables[_FOUND], frame.at(frame.path, frame.passes), []
        for number, item in enumerate(counted(items, ticks(count_of(items), loop, work))):
            c.dependencies.pace()
            inner = loop.at((*frame.path, number), loop.passes)
            inner.variables = frame.variables if shared else dict(frame.variables)
            bind(inner, item)
            forked.append(tasks.fork(iteration, inner, partial(one_pass, inner)))
            if in_turn:
                tasks.result(forked[-1])
        if is_tail(frame):
            c.dependencies.relax()
        for task in forked:
            found += tasks.result(task)

    return fill


def _pass_with_steps(c: Compiler, node: Comprehension, index: int) -> Code:
    """The whole of a task. It gives a list of what the pass has found."""
    test, last = _test(c, node.generators[index]), elements(node)[-1]
    key = node.key if isinstance(node, ast.DictComp) else None

    def inner_clause(frame: Frame) -> Any:
        items = value_of(frame)
        found = frame.variables[_FOUND] = []
        fill(items, frame)
        return found

    def lone_step(frame: Frame) -> Any:
        return take(frame, partial(_paired, frame.variables[key_name]) if key else _listed)

    rest: Code
    key_name = getattr(key, "id", "")
    if index + 1 < len(node.generators):
        value_of, fill, rest = c.code(node.generators[index + 1].iter), _fill(c, node, index + 1), inner_clause
    elif type(last) is ast.Call and last in c.sites and (not key or key_name in c.locals.names):
        take, rest = step(c, last), lone_step
    else:
        values = c.operands(elements(node), node if key else None)
        rest = (lambda frame: [values(frame)]) if key else values
    return rest if test is None else lambda frame: rest(frame) if test(frame) else []


def _listed(value: Any) -> list[Any]:
    return [value]


def _paired(key: Any, value: Any) -> list[Any]:
    return [(key, value)]


# Generators


class _Clause(NamedTuple):
    name: str | None
    bind: Assign
    test: Code | None
    value_of: Code  # The element, or the items of the next clause.
    takes_steps: bool


class _Generator:
    """The text of a generator expression. A later task or a later plan may be the one that asks for its next item."""

    def __init__(self, c: Compiler, node: ast.GeneratorExp) -> None:
        self.locals = _locals(c, node)
        self._scope: Scope = c.scope
        self._node, self._plan = node, c.plan
        self._work = [_pass_work(node, index) + 50 for index in range(len(node.generators))]

    def start(self, index: int, items: Any, frame: Frame) -> Iterator[Any]:
        """As in Python, the clause is opened at once."""
        return self._items(index, counted(items, ticks(count_of(items), frame, self._work[index])), frame)

    def _items(self, index: int, items: Iterator[Any], loop: Frame) -> Iterator[Any]:
        scope, is_last, frame = self._scope, index + 1 == len(self._work), loop
        task, forks = None, 0
        for number, item in enumerate(items):
            # The code is still right if the same task asks, and has started nothing since.
            if task is not scope.compiler.tasks.current or task.forks != forks:
                name, bind, test, value_of, takes_steps = self._clause(index)
                task = scope.compiler.tasks.current
                forks = task.forks
            if takes_steps:
                frame = loop.at((*loop.path, number), loop.passes)
            if name:
                frame.variables[name] = item
            else:
                bind(frame, item)
            if test is None or test(frame):
                if is_last:
                    yield value_of(frame)
                else:
                    yield from self.start(index + 1, value_of(frame), frame.at(frame.path, frame.passes))

    def _clause(self, index: int) -> _Clause:
        c, node = self._scope.compiler, self._node
        takes_steps = c.footprints.of(c.footprints.iteration(node, index)).steps
        mode = Mode.PARALLEL if takes_steps else Mode.DIRECT if c.dependencies.is_clear() else Mode.SERIAL
        if (key := (self, index, mode)) not in c.stored:
            inner, (clause, *later) = c.within(mode=mode, locals=self.locals, plan=self._plan), node.generators[index:]
            value_of = inner.code(later[0].iter if later else node.elt)
            name, bind = near_name(inner, clause.target), assign(inner, clause.target)
            c.stored[key] = _Clause(name, bind, _test(inner, clause), value_of, takes_steps)
        found: _Clause = c.stored[key]
        return found


def _generator(c: Compiler, node: ast.GeneratorExp) -> Code:
    items_of, text = c.code(node.generators[0].iter), _Generator(c, node)

    def generator(frame: Frame) -> Lazy:
        items = text.start(0, items_of(frame), Frame({}, text.locals, frame, frame.path, frame.passes))
        c.meter.spend(4000)
        return c.meter.made_small(Lazy(items, "generator", is_metered=True), 1000)

    return generator


RULES: dict[type, Rule] = {
    **dict.fromkeys((ast.ListComp, ast.SetComp, ast.DictComp), _comprehension),
    ast.GeneratorExp: _generator,
}
