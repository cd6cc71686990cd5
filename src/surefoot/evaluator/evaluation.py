"""Evaluates one plan, with no I/O: the outcomes of steps go in, and the steps that may start come out.

`Evaluation` is what the engine drives. `Statements` says what each kind of statement does, and which of them may run
beside those before them.
"""

import ast
from collections.abc import Callable, Sequence
from functools import partial
from math import inf
from typing import Any

from greenlet import getcurrent

from surefoot.evaluator.calls import Call, Ended, Failed, Outcome
from surefoot.evaluator.dependencies import UNBOUND, Dependencies
from surefoot.evaluator.expressions import Expressions
from surefoot.evaluator.functions import Scope
from surefoot.evaluator.limits import Meter, count_of
from surefoot.evaluator.natives import format_value, imported, kinds_of
from surefoot.evaluator.operators import binary
from surefoot.evaluator.step_calls import Recorded, StepCalls, path_text
from surefoot.evaluator.tasks import Frame, Raised, Region, Reraised, Task
from surefoot.limits import Limits
from surefoot.plan.lowering import ending_of
from surefoot.plan.parse import Patch, operands
from surefoot.plan.program import Program

Exit = str | None  # "break", "continue" or "carry_on", on its way to the statement that it leaves.
_FRESH = (ast.List, ast.Dict, ast.Set, ast.ListComp, ast.DictComp, ast.SetComp)


class Evaluation:
    """One run through a plan from its start.

    `recorded` gives the outcome of a step that has already run, which is all that resuming takes.

    A `draft` is the start of a plan that is still being written. It asks only for reads, and leaves `scope` as it was.
    """

    def __init__(self, program: Program, scope: Scope, limits: Limits, recorded: Recorded, draft: bool = False) -> None:
        self.end: Ended | Failed | None = None
        self._program = program
        self._scope = scope
        self._draft = draft
        self._meter = Meter(limits, scope.data, scope.recorded_sizes)
        self._dependencies = Dependencies(program.footprints, scope.names, self._meter)
        self._tasks = self._dependencies.tasks
        self._step_calls = StepCalls(self._dependencies, self._meter, recorded)
        self._expressions = Expressions(program, scope, self._dependencies, self._meter, self._step_calls)
        self._statements = Statements(program, self._expressions, self._dependencies, self._meter, self._step_calls)
        self._started = False
        if draft:
            self._dependencies.keep_open()

    @property
    def reached(self) -> list[Call]:
        """The steps that running from top to bottom would have taken, in that order, once it has ended."""
        return self._dependencies.taken.items

    def deliver(self, call: Call, outcome: Outcome) -> None:
        """Hands over the outcome of a step. The next `advance` goes on from it."""
        if call.waiter is not None:
            call.outcome = outcome
            self._tasks.wake(call.waiter)

    def advance(self, on_busy: Callable[[], None] = lambda: None) -> tuple[list[Call], list[Call]]:
        """Go as far as possible. Gives the steps that may now start, and those that are no longer wanted.

        `on_busy` is called if the plan's own expressions take a while.
        """
        self._meter.when_busy(partial(self._tasks.call_on, getcurrent(), on_busy))
        self._scope.evaluator = self._expressions
        tasks, step_calls = self._tasks, self._step_calls
        with self._meter:
            if not self._started:
                self._started = True
                tasks.fork(None, Frame(), self._run)
            tasks.run_ready()
        if tasks.exceeded:
            self._finish(self._failed(tasks.exceeded))
        elif self._statements.ended:
            self._finish(self._statements.ended)
        elif tasks.root.raised and not tasks.unfinished.keys:
            self._finish(self._failed(tasks.root.raised))
        wanted, withdrawn = [call for call in step_calls.wanted if call.waiter], step_calls.withdrawn
        step_calls.wanted, step_calls.withdrawn = [], []
        return wanted, withdrawn

    def close(self) -> None:
        with self._meter:
            self._tasks.close()
        self._meter.close()

    def _run(self) -> None:
        self._statements.block(self._program.body, Frame())
        self._tasks.wait_since()
        self._tasks.current.statement = None
        raise RuntimeError("the plan came to its last line without an ending")

    def _failed(self, raised: Raised) -> Failed:
        place = self._program.place(raised.statement, path_text(raised.path)) if raised.statement else None
        return Failed(raised.error, place)

    def _finish(self, end: Ended | Failed) -> None:
        self.end = self.end or end
        self.close()
        if not self._draft:
            self._dependencies.names.settle()
            self._scope.data = self._meter.data


class Statements:
    """Runs blocks of statements, and forks a task for each statement that later ones may pass."""

    def __init__(
        self,
        program: Program,
        expressions: Expressions,
        dependencies: Dependencies,
        meter: Meter,
        step_calls: StepCalls,
    ):
        self.ended: Ended | None = None
        self._program = program
        self._sites = program.sites
        self._footprints = program.footprints
        self._expressions = expressions
        self._value = expressions.value
        self._dependencies = dependencies
        self._tasks = dependencies.tasks
        self._meter = meter
        self._step_calls = step_calls
        self._kinds: dict[type, Callable[[Any, Frame], Exit]] = {
            ast.Expr: self._expression,
            ast.Assign: lambda node, frame: self._assign(node.targets, node.value, frame),
            ast.AnnAssign: lambda node, frame: self._assign([node.target], node.value, frame),
            ast.AugAssign: self._augment,
            ast.Assert: self._assert,
            ast.If: lambda node, frame: self.block(node.body if self._value(node.test, frame) else node.orelse, frame),
            Patch: self._patch,
            ast.For: self._loop,
            ast.Try: self._try,
            ast.Import: self._import,
            ast.ImportFrom: self._import,
            ast.Break: lambda *_: "break",
            ast.Continue: lambda *_: "continue",
            ast.Pass: lambda *_: None,
        }

    def block(self, block: Sequence[ast.stmt], frame: Frame) -> Exit:
        task = self._tasks.current
        # With no step left in this task, nothing is gained by passing a statement that waits.
        stepless = task.node is not None and not self._footprints.of(task.node).steps
        for statement in block:
            self._meter.spend(300)
            if not stepless:
                footprint = self._footprints.of(statement)
                if not footprint.exits and (footprint.steps or not self._dependencies.first):
                    self._dependencies.pace()
                    if footprint.lone_step:
                        work = partial(self._lone_step, statement, footprint.lone_step, frame)
                    else:
                        work = partial(self._statement, statement, frame)
                    self._tasks.fork(statement, frame, work, None, self._awaited(footprint.needed_first, frame))
                    continue
            if leaving := self._statement(statement, frame):
                return leaving
        return None

    def _awaited(self, names: Sequence[str], frame: Frame) -> Task | None:
        for name in names:
            if type(binder := self._dependencies.peek(name, frame)) is Task:
                return binder
        return None

    def _statement(self, node: ast.stmt, frame: Frame) -> Exit:
        task = self._tasks.current
        task.statement, task.where = node, frame.path
        return self._kinds[type(node)](node, frame)

    def _lone_step(self, node: ast.stmt, call: ast.Call, frame: Frame) -> Exit:
        """Runs a statement that only takes a step, as the whole of a task."""
        task = self._tasks.current
        task.statement, task.where = node, frame.path
        self._expressions.step(call, frame, partial(self._store, getattr(node, "targets", ())))
        return None

    def _store(self, targets: Sequence[ast.Name], value: Any) -> None:
        self._dependencies.born(value)
        for target in targets:
            self._expressions.bind(target.id, value)

    def _expression(self, node: ast.Expr, frame: Frame) -> Exit:
        if (ending := ending_of(node)) is None:
            self._value(node.value, frame)
            return None
        if ending == "carry_on":
            return ending
        call = node.value
        assert isinstance(call, ast.Call)
        given = operands(call)
        values = self._expressions.spread(given, self._expressions.values(given, frame))
        values = [self._step_calls.copied(value) for value in values]
        self._tasks.wait_since()
        self.ended = Ended(ending, values, self._program.place(node, path_text(frame.path)))
        while True:
            self._tasks.park()

    def _assign(self, targets: Sequence[ast.expr], source: ast.expr | None, frame: Frame) -> None:
        if source is None:  # An annotation alone.
            return
        value = self._value(source, frame)
        if isinstance(source, _FRESH) or source in self._sites:
            self._dependencies.born(value)
        for target in targets:
            self._expressions.assign(target, value, frame)

    def _augment(self, node: ast.AugAssign, frame: Frame) -> None:
        expressions, target = self._expressions, node.target
        if isinstance(target, ast.Name):
            old, other = expressions.pair(target, node.value, frame)
            expressions.bind(target.id, self._in_place(node, old, other))
            return

        def operand(part: ast.expr, frame: Frame) -> Any:
            if part is not target:
                return self._value(part, frame)
            assert isinstance(part, ast.Subscript)
            owner, index = expressions.pair(part.value, part.slice, frame)
            return owner, index, expressions.item(owner, index)

        (owner, index, old), other = expressions.values([target, node.value], frame, evaluate=operand)
        expressions.store(owner, index, self._in_place(node, old, other))

    def _in_place(self, node: ast.AugAssign, old: Any, other: Any) -> Any:
        self._dependencies.before_changing(old)
        return binary(type(node.op), old, other, in_place=True)

    def _assert(self, node: ast.Assert, frame: Frame) -> None:
        if not self._value(node.test, frame):
            raise AssertionError(*([format_value(self._value(node.msg, frame))] if node.msg else []))

    def _patch(self, node: Patch, frame: Frame) -> Exit:
        if path_text(frame.path) != node.iteration:
            return self.block(node.orelse, frame)
        leaving = self.block(node.body, frame)
        if leaving != "carry_on":
            return leaving
        for name in node.stale:
            self._expressions.bind(name, UNBOUND)
        return None

    def _loop(self, node: ast.For, frame: Frame) -> Exit:
        task, iteration = self._tasks.current, self._footprints.iteration(node)
        footprint = self._footprints.of(iteration)
        items = self._value(node.iter, frame)
        if footprint.steps and not footprint.exits:
            self._expressions.expect(items, node, self._footprints.lowered[node].blocks[0], frame)
        # With no way out of it, a pass forks its own statements and never waits, so it needs no task of its own.
        needs_task = footprint.steps and footprint.exits == {"continue"}
        in_lockstep = self._footprints.in_lockstep(node, iteration)
        count = count_of(items)
        for number, item in enumerate(items):
            passes = frame.passes * count if number < count else inf  # A list may grow under its loop.
            self._meter.count_pass(passes)
            inner = Frame((*frame.path, number), None, None, passes)
            self._expressions.assign(node.target, item, inner)
            if needs_task:
                self._dependencies.pace()
                self._tasks.fork(iteration, inner, partial(self.block, node.body, inner))
            elif (leaving := self.block(node.body, inner)) and leaving != "continue":
                return None if leaving == "break" else leaving
            task.statement, task.where = node, frame.path
            if in_lockstep:
                self._tasks.wait_since(task.position)
        return self.block(node.orelse, frame)

    def _try(self, node: ast.Try, frame: Frame) -> Exit:
        task = self._tasks.current
        start = task.now
        region = Region(task.region.guarded_from or start)
        body = self._tasks.fork(self._footprints.iteration(node), frame, partial(self.block, node.body, frame), region)
        self._tasks.wait_since(start)
        if (raised := region.raised) is None:
            return body.value or self.block(node.orelse, frame)
        for handler in node.handlers if isinstance(raised.error, Exception) else ():
            if handler.type is None or _catches(kinds_of(self._value(handler.type, frame)), raised.error):
                if handler.name:
                    self._expressions.bind(handler.name, raised.error)
                return self.block(handler.body, frame)
        raise Reraised(raised)

    def _import(self, node: ast.Import | ast.ImportFrom, frame: Frame) -> None:
        for name, value in imported(node):
            self._expressions.bind(name, value)


def _catches(kinds: Any, error: BaseException) -> bool:
    if isinstance(kinds, tuple):
        return any(_catches(kind, error) for kind in kinds)
    # A tool's error is rebuilt from the journal, where a class such as JSONDecodeError is only a name.
    return isinstance(error, kinds) or type(error).__name__ == kinds.__name__
