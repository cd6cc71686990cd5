"""Compiles a plan's syntax to closures, once for each evaluation. There is no `exec`: each closure is one of ours.

A closure takes a frame. An expression's gives its value, and a statement's how it leaves its block. The rules for each
kind of syntax are in `expressions`, `invocations`, `comprehensions`, `statements` and `matching`. Each rule is told
the `Mode` of the code around it, and leaves out whatever checks that mode makes needless.
"""

import ast
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from enum import Enum
from functools import cached_property, partial
from typing import Any, Self

from surefoot.evaluator.dependencies import UNBOUND, Dependencies
from surefoot.evaluator.limits import Meter
from surefoot.evaluator.step_calls import StepCalls
from surefoot.evaluator.tasks import Frame, Locals, Task
from surefoot.plan.parse import Comprehension, UnknownNode, children
from surefoot.plan.program import Program

Code = Callable[[Frame], Any]
Rule = Callable[["Compiler", Any], Code]
Passes = Callable[[Iterator[Any], Frame], Any]  # A loop's work on the items that it is given.
_ATOMS = (ast.Name, ast.Constant)
_NODE_WORK = 25  # Nanoseconds.
LOOP_WORK = 1000  # To start one.
_LATER: Any = object()


class Mode(Enum):
    PARALLEL = "It takes steps, so its parts are tasks that run side by side."
    SERIAL = "It takes no step, but may have to wait for an earlier task."
    DIRECT = "It takes no step, and all earlier tasks have finished."


class Compiler:
    """What the rules need: the parts of one evaluation, and where in the plan the code at hand stands."""

    lenient = False  # See `Evaluation`.

    def __init__(
        self,
        rules: Mapping[type, Rule],
        program: Program,
        scope: "Scope",
        dependencies: Dependencies,
        meter: Meter,
        step_calls: StepCalls,
    ) -> None:
        self.program, self.sites, self.footprints = program, program.sites, program.footprints
        self.scope, self.dependencies, self.tasks = scope, dependencies, dependencies.tasks
        self.meter, self.step_calls = meter, step_calls
        self.stored: dict[object, Any] = {}  # The code of functions and generators, which may be earlier plans'.
        self._rules = rules
        self.mode = Mode.PARALLEL
        self.locals = scope.top.locals
        self.plan = program.number  # That which has written it.
        self.function: str | None = None  # The one that it is in, if its errors count as the caller's.
        self.is_returned = False  # It is the value of a `return`.

    def within(self, **changes: Any) -> Self:
        inner = copy(self)
        for known in ("_serial", "direct"):
            vars(inner).pop(known, None)
        vars(inner).update(changes)
        return inner

    @property
    def serial(self) -> Self:
        return self._serial if self.mode is Mode.PARALLEL else self

    @cached_property
    def _serial(self) -> Self:
        return self.within(mode=Mode.SERIAL)

    @cached_property
    def direct(self) -> Self:
        return self.within(mode=Mode.DIRECT)

    def takes_steps(self, *nodes: ast.AST) -> bool:
        if self.mode is Mode.PARALLEL:
            for node in nodes:
                if type(node) not in _ATOMS and (node in self.sites or self.footprints.of(node).steps):
                    return True
        return False

    def code(self, node: ast.AST, as_kind: type | None = None) -> Code:
        """Compiles an expression or a statement. It is PARALLEL only if it takes steps itself."""
        if (rule := self._rules.get(as_kind or type(node))) is None:
            raise UnknownNode(node)
        return rule(self if type(node) in _ATOMS or self.takes_steps(node) else self.serial, node)

    def optional(self, node: ast.expr | None) -> Code | None:
        return None if node is None else self.code(node)

    def operands(
        self, nodes: Sequence[ast.expr], whole: ast.AST | None = None, codes: Sequence[Code] | None = None
    ) -> Callable[[Frame], list[Any]]:
        """The values of several expressions. One that has to wait does not hold up the steps in those after it."""
        given = list(map(self.code, nodes)) if codes is None else codes
        if len(given) == 1:
            only = given[0]
            return lambda frame: [only(frame)]
        if not self.takes_steps(*nodes[1:]):
            if len(given) == 2:
                first, second = given
                return lambda frame: [first(frame), second(frame)]
            return lambda frame: [code(frame) for code in given]
        tasks, is_tail = self.tasks, self.is_tail(whole)
        binds = any(self.footprints.of(node).binds or self.footprints.of(node).rebinds for node in nodes)

        def values(frame: Frame) -> list[Any]:
            found: list[Any] = []
            for node, code in zip(nodes, given, strict=True):
                if type(node) is ast.Name and not binds and self.is_bound(node.id, frame):
                    found.append(_LATER)  # Cheaper than a task, and it gives the same object.
                elif node is nodes[-1] or type(node) is ast.Constant:
                    found.append(code(frame))
                else:
                    found.append(tasks.fork(node, frame, partial(code, frame)))
            if is_tail(frame):
                self.dependencies.relax()
            found = [tasks.result(each) if type(each) is Task else each for each in found]
            return [code(frame) if each is _LATER else each for code, each in zip(given, found, strict=True)]

        return values

    def is_bound(self, name: str, frame: Frame) -> bool:
        value = self.dependencies.peek(name, frame)
        return value is not UNBOUND and type(value) is not Task

    def is_tail(self, node: ast.AST | None) -> Callable[[Frame], bool]:
        """Whether the task that has this node's value has nothing left to do but store it."""
        if node not in self.footprints.tails:
            return _never
        return _if_caller_stores if self.is_returned else _always

    def quickest(self, passes_in: Callable[[Self], Passes]) -> Passes:
        """The passes of a loop with no steps. They become DIRECT as soon as the earlier tasks have finished."""
        if self.mode is Mode.DIRECT:
            return passes_in(self)
        serial, direct = lazily(lambda: passes_in(self.serial)), lazily(lambda: passes_in(self.direct))
        is_clear = self.dependencies.is_clear

        def until_clear(items: Iterator[Any]) -> Iterator[Any]:
            while not is_clear() and (item := next(items, _LATER)) is not _LATER:
                yield item

        def passes(items: Iterator[Any], frame: Frame) -> Any:
            leaving = None if is_clear() else serial(until_clear(items), frame)
            return leaving or (direct(items, frame) if is_clear() else None)

        return passes


class Scope:
    """The names and other state that one plan leaves to the next."""

    def __init__(self, names: dict[str, Any] | None = None) -> None:
        self.names = {} if names is None else names
        self.top = Frame(self.names, Locals())
        self.data = 0  # Bytes of results so far.
        self.recorded_sizes: Callable[[], Sequence[int]] = tuple  # Of the inputs, and each result in the journal.
        self.compiler: Compiler  # That of the evaluation at work. A function may be called by a later plan.


def lazily(make: Callable[[], Callable[..., Any]]) -> Callable[..., Any]:
    """Code that is compiled only if it runs."""
    made: list[Callable[..., Any]] = []

    def run(*given: Any) -> Any:
        if not made:
            made.append(make())
        return made[0](*given)

    return run


def work_of(*roots: ast.AST) -> int:
    """The nanoseconds that one run through this code costs, at most. Inner loops and functions pay for themselves."""
    nodes, loops = list(roots), 0
    for node in nodes:
        loops += isinstance(node, Comprehension | ast.For | ast.While)
        if isinstance(node, Comprehension):
            nodes.append(node.generators[0].iter)
        elif isinstance(node, ast.For | ast.While):
            nodes += [node.iter, *node.orelse] if isinstance(node, ast.For) else node.orelse
        elif not isinstance(node, ast.FunctionDef | ast.Lambda):
            nodes += children(node)
    return _NODE_WORK * (len(nodes) + 1) + LOOP_WORK * loops


def _always(frame: Frame) -> bool:
    return True


def _never(frame: Frame) -> bool:
    return False


def _if_caller_stores(frame: Frame) -> bool:
    return frame.is_tail
