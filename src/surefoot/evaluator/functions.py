"""The callable values that a plan makes: its functions and lambdas, and tools or the clock passed as values."""

import ast
from collections.abc import Callable, Sequence
from copy import copy
from functools import cached_property, partial
from itertools import compress, count
from math import inf
from typing import Any, Self

from surefoot.evaluator.compiler import Code, Compiler, Mode, Scope, lazily, work_of
from surefoot.evaluator.limits import current_meter, ticks
from surefoot.evaluator.natives import Opaque
from surefoot.evaluator.step_calls import arguments_of
from surefoot.evaluator.tasks import Frame, Locals, Path
from surefoot.limits import LimitExceeded
from surefoot.plan.effects import Forecast
from surefoot.plan.parse import Function as FunctionNode
from surefoot.plan.parse import declared, local_names, walk
from surefoot.plan.sites import Site

_CALL_WORK = 600  # Nanoseconds.
_CALLS_A_STACK = 8


class Function(Opaque):
    """A value that a plan, or a library function on its behalf, can call."""

    name = "function"
    is_def = False

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._path: Path = ()
        self._calls = count()
        self._overlap: ast.AST | None = None

    def call(
        self, operands: Sequence[Any], named: dict[str, Any], path: Path, passes: float = inf, is_tail: bool = False
    ) -> Any:
        raise NotImplementedError

    def handed_over(self, path: Path, overlap: ast.AST | None) -> Self:
        """A copy for a library function to call, which numbers its calls so that their steps have stable ids.

        `overlap` is the node whose footprint covers the calls, if they may run side by side.
        """
        handed = copy(self)
        handed._path, handed._calls, handed._overlap = path, count(), overlap
        return handed

    def __call__(self, /, *operands: Any, **named: Any) -> Any:
        return self.call(operands, named, (*self._path, next(self._calls)))

    def map(self, items: Sequence[Any]) -> list[Any]:
        c = self._scope.compiler
        if self._overlap is None:
            return [self(item) for item in compress(items, ticks(len(items), self._scope.top.at((), 1), 0))]
        c.meter.expect_steps(len(items) * self._fewest_steps())
        tasks = []
        for item in items:
            c.dependencies.pace()
            work = partial(self.call, [item], {}, (*self._path, next(self._calls)))
            tasks.append(c.tasks.fork(self._overlap, self._scope.top, work))
        return [c.tasks.result(task) for task in tasks]

    def _fewest_steps(self) -> int:
        return 1

    @property
    def overlaps(self) -> bool:
        return self._overlap is not None

    def __repr__(self) -> str:
        return "<function>" if self.name == "function" else f"<function {self.name}>"


class StepFunction(Function):
    """A tool or a recorded function as a value, as in `map(stock, items)`."""

    def __init__(self, scope: Scope, site: Site, recorded: str | None = None) -> None:
        super().__init__(scope)
        self.site = site
        self.recorded = recorded  # Such as "date.today".

    def call(
        self, operands: Sequence[Any], named: dict[str, Any], path: Path, passes: float = inf, is_tail: bool = False
    ) -> Any:
        c = self._scope.compiler
        c.meter.count_step()
        if self.recorded:
            return c.step_calls.call_recorded(self.site, self.recorded, list(operands), named, path)
        return c.step_calls.take(self.site, arguments_of(self.site, list(operands), named), path)


class Source:
    """The text of a `def` or a lambda, and where it stands."""

    def __init__(self, c: Compiler, node: FunctionNode, body_of: Callable[[Compiler, Any], Code]) -> None:
        self.node, self.outer, self.plan, self.body_of = node, c.locals, c.plan, body_of
        given = node.args
        self.positional = [each.arg for each in (*given.posonlyargs, *given.args)]
        self.by_name = [each.arg for each in (*given.args, *given.kwonlyargs)]
        self.is_plain = not (given.vararg or given.kwarg or given.kwonlyargs)

    def bound(self, name: str, operands: Sequence[Any], named: dict[str, Any], defaults: dict[str, Any]) -> Any:
        """The value of each parameter."""
        given, positional = self.node.args, self.positional
        variables = dict(zip(positional, operands, strict=False))
        extra = {keyword: value for keyword, value in named.items() if keyword not in self.by_name}
        if len(operands) > len(positional) and not given.vararg:
            raise TypeError(f"{name}() takes {len(positional)} by position, but is given {len(operands)}")
        if extra and not given.kwarg:
            raise TypeError(f"{name}() got an unexpected keyword argument {next(iter(extra))!r:.80}")
        for keyword in named.keys() - extra.keys():
            if keyword in variables:
                raise TypeError(f"{name}() got multiple values for argument {keyword!r}")
            variables[keyword] = named[keyword]
        variables = defaults | variables
        if missing := [each for each in dict.fromkeys([*positional, *self.by_name]) if each not in variables]:
            raise TypeError(f"{name}() is missing the argument {missing[0]!r}")
        if given.vararg:
            current_meter().spend(30 * len(operands))
            variables[given.vararg.arg] = current_meter().made(tuple(operands[len(positional) :]), 16 * len(operands))
        if given.kwarg:
            current_meter().spend(400 * len(extra))
            variables[given.kwarg.arg] = current_meter().made(extra)
        return variables


class _Body:
    """A function's code, as one evaluation has compiled it."""

    def __init__(self, c: Compiler, source: Source) -> None:
        node, footprints = source.node, c.footprints
        whole = footprints.iteration(node) if isinstance(node, ast.FunctionDef) else node.body
        self.takes_steps = footprints.of(whole).steps
        is_def, is_shared = isinstance(node, ast.FunctionDef), ast.Nonlocal in map(type, walk(node))
        globals = declared(node, (ast.Global,)) if isinstance(node, ast.FunctionDef) else ()
        self.locals = Locals(local_names(node), source.outer, globals, not (is_def and (self.takes_steps or is_shared)))
        # Only a statement that has a place among this plan's steps can be patched.
        is_placed = self.takes_steps and source.plan >= c.program.number
        function = None if is_placed else getattr(node, "name", "a lambda")
        mode = Mode.PARALLEL if self.takes_steps else Mode.SERIAL
        self._compiler = c.within(mode=mode, locals=self.locals, plan=source.plan, function=function)
        self._source = source
        self.work = _CALL_WORK + work_of(whole)
        self.waiting = lazily(lambda: source.body_of(self._compiler, node))

    @cached_property
    def direct(self) -> Code:
        return self._source.body_of(self._compiler.direct, self._source.node)


class Closure(Function):
    """What a `def` or a lambda makes."""

    def __init__(self, scope: Scope, source: Source, frame: Frame, defaults: dict[str, Any]) -> None:
        super().__init__(scope)
        self.name, self.is_def = getattr(source.node, "name", "<lambda>"), type(source.node) is ast.FunctionDef
        self._source, self._frame, self._defaults = source, frame, defaults

    def call(
        self, operands: Sequence[Any], named: dict[str, Any], path: Path, passes: float = inf, is_tail: bool = False
    ) -> Any:
        c, source = self._scope.compiler, self._source
        body = c.stored.get(source) or c.stored.setdefault(source, _Body(c, source))
        c.meter.spend(body.work)
        variables = self._defaults.copy()
        for index, name in enumerate(source.positional[: len(operands)]):
            variables[name] = operands[index]
        if named or not (source.is_plain and len(operands) <= len(variables) == len(source.positional)):
            variables = source.bound(self.name, operands, named, self._defaults)
        # Counting each call as several passes keeps recursion from earning time without end.
        frame = Frame(variables, body.locals, self._frame, path, 4 * passes, is_tail)
        code = body.waiting if body.takes_steps or not c.dependencies.is_clear() else body.direct
        task = c.tasks.current
        task.depth += 1
        try:
            if task.depth > c.meter.limits.depth:
                c.tasks.wait_since()  # An earlier error may yet show that it was never to come this far.
                raise LimitExceeded.of(c.meter.limits, "depth", "Calls are nested too deeply")
            return code(frame) if task.depth % _CALLS_A_STACK else c.tasks.on_new_stack(partial(code, frame))
        finally:
            task.depth -= 1

    def map(self, items: Sequence[Any]) -> list[Any]:
        """A key function is mostly a short lambda, whose calls can all share one frame."""
        c, source = self._scope.compiler, self._source
        body = c.stored.get(source) or c.stored.setdefault(source, _Body(c, source))
        is_simple = (
            source.is_plain and len(source.positional) == 1 and _CALLING.isdisjoint(map(type, walk(source.node)[1:]))
        )
        if self.is_def or body.takes_steps or not is_simple or not c.dependencies.is_clear():
            return super().map(items)
        frame, name, code, found = Frame({}, body.locals, self._frame), source.positional[0], body.direct, []
        for item in compress(items, ticks(len(items), frame, body.work - _CALL_WORK)):
            frame.variables[name] = item
            found.append(code(frame))
        return found

    def _fewest_steps(self) -> int:
        node = self._source.node
        return Forecast(self._scope.compiler.sites, lambda _: 0).steps([node.body]) if type(node) is ast.Lambda else 0


_CALLING = frozenset({ast.Lambda, ast.GeneratorExp, ast.Call})  # They may keep the frame, or come back to the function.
Closure.__name__ = StepFunction.__name__ = "function"
