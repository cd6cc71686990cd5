"""Compiles statements, and forks a task for each one that later ones may pass."""

import ast
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import repeat
from typing import Any

from surefoot.errors import Uncatchable
from surefoot.evaluator.calls import Ending
from surefoot.evaluator.compiler import Code, Compiler, Mode, Passes, Rule, lazily, work_of
from surefoot.evaluator.comprehensions import counted, expect
from surefoot.evaluator.dependencies import UNBOUND
from surefoot.evaluator.expressions import arithmetic, operator, spread
from surefoot.evaluator.invocations import closure, step
from surefoot.evaluator.limits import BIG, LONG, count_of, ticks
from surefoot.evaluator.matching import Captures, matcher
from surefoot.evaluator.natives import Native, format_value, imported, kinds_of, library_value
from surefoot.evaluator.operators import BINARY, HARMLESS, NUMBERS
from surefoot.evaluator.step_calls import path_text
from surefoot.evaluator.tasks import LIMITS, Frame, Raised, Region, Reraised, Task, is_cleaned_up, mark_cleaned_up
from surefoot.evaluator.variables import assign, delete, is_library_name, item, near_name, store
from surefoot.plan import library
from surefoot.plan.lowering import Definition, ending_of
from surefoot.plan.parse import Patch, makes_new_value, operands
from surefoot.values.types import NeedsResult, Unknown

# How a statement leaves its block: "break", "continue", "carry_on", or a tuple of the value that it returns.
Exit = str | tuple[Any] | None
_EXHAUSTED = "exhausted"  # Of a `while`, whose test has failed.
_TRANSIENT = (Exception, Uncatchable, Ending)  # What passes through `finally`. A limit does not.


# Blocks


def block(c: Compiler, nodes: Sequence[ast.stmt]) -> Code:
    if not nodes:
        return _nothing
    if c.mode is not Mode.PARALLEL:
        return _in_order(c, nodes)
    statements = [_passable(c, node) for node in nodes]

    def run(frame: Frame) -> Exit:
        for statement in statements:
            if leaving := statement(frame):
                return leaving  # type: ignore[no-any-return]
        return None

    return run


def _nothing(frame: Frame) -> None:
    return None


def _in_order(c: Compiler, nodes: Sequence[ast.stmt]) -> Code:
    """For speed, which statement it is at is noted only on the way out, if there is an error."""
    statements = {c.code(node): node for node in nodes}
    codes = list(statements)

    def run(frame: Frame) -> Exit:
        try:
            for code in codes:
                if leaving := code(frame):
                    return leaving  # type: ignore[no-any-return]
        except BaseException as error:
            _blame(c, error, statements[code], frame)
            raise
        return None

    return run


def _blame(c: Compiler, error: BaseException, node: ast.stmt, frame: Frame) -> None:
    task = c.tasks.current
    if c.function is None and task.blamed is not error:
        task.blamed, task.statement, task.where = error, node, frame.path
    elif c.function and isinstance(error, Exception) and not hasattr(error, "__notes__"):
        plan = "" if c.plan == c.program.number else f" of plan {c.plan}"
        error.add_note(f"in {c.function}, line {node.lineno}{plan}")


def _passable(c: Compiler, node: ast.stmt) -> Code:
    """A statement among some that take steps. It is a task, unless it may leave its block or need not wait."""
    footprint, tasks, dependencies = c.footprints.of(node), c.tasks, c.dependencies
    c.meter.spend(3000)
    if footprint.lone_step:
        code = _lone_step(c, node, footprint.lone_step)
    elif footprint.steps or (footprint.exits and type(node) is ast.If):
        code = RULES[type(node)](c, node)
    else:
        code = _in_order(c.serial, [node])
    is_guard = footprint.exits or (c.lenient and footprint.asserts)
    code = _or_skipped(c, code, footprint.binds) if c.lenient and not is_guard else code
    is_placed, spend, needed = c.function is None, c.meter.spend, footprint.needed_first

    def placed(frame: Frame) -> Exit:
        if is_placed:
            task = tasks.current
            task.statement, task.where = node, frame.path
        return code(frame)  # type: ignore[no-any-return]

    def passable(frame: Frame) -> Exit:
        spend(1000)
        if not footprint.steps and dependencies.first:
            return placed(frame)
        dependencies.pace()
        awaited = None
        for name in needed:
            if type(binder := dependencies.peek(name, frame)) is Task:
                awaited = binder
                break
        tasks.fork(node, frame, partial(placed, frame), None, awaited)
        return None

    def returning(frame: Frame) -> Exit:
        if frame.is_tail:
            dependencies.before_returning(footprint)
        return placed(frame)

    return returning if type(node) is ast.Return else placed if is_guard else passable


def _or_skipped(c: Compiler, code: Code, binds: Iterable[str]) -> Code:
    """Code that is passed over if it needs a result which is not known. What it would bind is then unknown too."""

    def attempt(frame: Frame) -> Any:
        try:
            return code(frame)
        except NeedsResult as need:
            for name in binds:
                c.dependencies.bind(name, need.unknown, frame)
            return None

    return attempt


# Simple statements


def _lone_step(c: Compiler, node: ast.stmt, call: ast.Call) -> Code:
    """A statement that only takes a step, as the whole of a task."""
    take, names, dependencies = step(c, call), [target.id for target in getattr(node, "targets", ())], c.dependencies

    def keep(frame: Frame, value: Any) -> None:
        dependencies.born(value)
        for name in names:
            dependencies.bind(name, value, frame)

    return lambda frame: take(frame, partial(keep, frame))


def _expression(c: Compiler, node: ast.Expr) -> Code:
    call = node.value
    if (ending := ending_of(node)) is None:
        value_of = c.code(call)
        callee = call.func if type(call) is ast.Call and call not in c.sites else None
        if type(callee) is ast.Attribute and callee.attr == "append":
            return value_of  # It gives None.

        def evaluate(frame: Frame) -> None:
            value_of(frame)

        return evaluate
    assert isinstance(call, ast.Call)
    values_of = c.operands(given := operands(call))

    def end(frame: Frame) -> Exit:
        raise Ending(ending, list(map(c.step_calls.copied, spread(given, values_of(frame)))))

    return (lambda frame: ending) if ending == "carry_on" else end


def _assignment(c: Compiler, targets: Sequence[ast.expr], value_of: Code, is_new: bool = False) -> Code:
    is_born = is_new and c.mode is not Mode.DIRECT

    def to_name(frame: Frame) -> None:
        frame.variables[name] = value_of(frame)  # type: ignore[index]

    def to_any(frame: Frame) -> None:
        value = value_of(frame)
        if is_born:
            c.dependencies.born(value)
        for bind in binds:
            bind(frame, value)

    def to_item(frame: Frame) -> None:
        value, owner, index = value_of(frame), owner_of(frame), index_of(frame)
        if type(owner) is dict and type(index) is str and len(index) <= LONG and index in owner:
            owner[index] = value
        else:
            put(owner, index, value)

    if c.mode is Mode.DIRECT and len(targets) == 1 and isinstance(target := targets[0], ast.Subscript):
        owner_of, index_of, put = c.code(target.value), c.code(target.slice), store(c)
        return to_item
    name, binds = near_name(c, targets[0]), [assign(c, target) for target in targets]
    return to_name if name and len(binds) == 1 and not is_born else to_any


def _assign(c: Compiler, node: ast.Assign | ast.AnnAssign) -> Code:
    if (value := node.value) is None:  # An annotation alone.
        return lambda frame: None
    is_new = makes_new_value(value) and (type(value) is not ast.Call or is_library_name(c, value.func.id))  # type: ignore[attr-defined]
    targets = node.targets if isinstance(node, ast.Assign) else [node.target]
    return _assignment(c, targets, c.code(value), is_new or value in c.sites)


def _augment(c: Compiler, node: ast.AugAssign) -> Code:
    target, kind = node.target, type(node.op)
    if isinstance(target, ast.Name):
        return _assignment(c, [target], arithmetic(c, kind, target, node.value, in_place=True))
    assert isinstance(target, ast.Subscript)
    put, change = store(c), operator(c, kind, in_place=True)

    def old_of(frame: Frame) -> tuple[Any, Any, Any]:
        owner, index = place_of(frame)
        return owner, index, item(c, owner, index)

    def augment(frame: Frame) -> None:
        (owner, index, old), other = both(frame)
        put(owner, index, change(old, other))

    def tally(frame: Frame) -> None:
        owner, index = owner_of(frame), index_of(frame)
        is_there = type(index) is str and len(index) <= LONG and isinstance(owner, dict) and index in owner
        old, other = owner[index] if is_there else item(c, owner, index), other_of(frame)
        if is_there and type(old) in NUMBERS and type(other) in NUMBERS and abs(old) < BIG > abs(other):
            owner[index] = plain(old, other)
        else:
            put(owner, index, change(old, other))

    other_of = c.code(node.value)
    if c.mode is Mode.DIRECT and kind in HARMLESS:
        owner_of, index_of, plain = c.code(target.value), c.code(target.slice), BINARY[kind][0]
        return tally
    place_of, both = (
        c.operands([target.value, target.slice]),
        c.operands([target, node.value], codes=[old_of, other_of]),
    )
    return augment


def _definition(c: Compiler, node: ast.FunctionDef) -> Code:
    [(targets, value, *_)] = c.footprints.lowered[node].stores
    return _assignment(c, targets, c.code(value))


def _function_body(c: Compiler, node: ast.FunctionDef) -> Code:
    body, tasks = block(c, node.body), c.tasks

    def call(frame: Frame) -> Any:
        try:
            leaving = body(frame)
        except NeedsResult as need:
            if not c.lenient:
                raise
            return need.unknown
        return leaving[0] if type(leaving) is tuple else None

    def call_and_come_back(frame: Frame) -> Any:
        task = tasks.current
        place = task.statement, task.where
        value = call(frame)
        task.statement, task.where = place
        return value

    return call if c.function else call_and_come_back


def _return(c: Compiler, node: ast.Return) -> Code:
    value_of = c.within(is_returned=True).code(node.value or ast.Constant(None))
    return lambda frame: (value_of(frame),)


def _assert(c: Compiler, node: ast.Assert) -> Code:
    test, message = c.code(node.test), c.optional(node.msg)

    def check(frame: Frame) -> None:
        if not test(frame):
            raise AssertionError(*([format_value(message(frame))] if message else []))

    return check


def _raise(c: Compiler, node: ast.Raise) -> Code:
    values_of = c.operands(list(filter(None, (node.exc, node.cause))))

    def throw(frame: Frame) -> None:
        values, task = values_of(frame), c.tasks.current
        error = values[0] if values else task.handling or RuntimeError("No active exception to reraise")
        error = error() if type(error) is Native and error.kind and issubclass(error.kind, BaseException) else error
        if not isinstance(error, Exception):
            raise TypeError("only an Exception can be raised")
        if is_cleaned_up(task.handling):
            mark_cleaned_up(error)
        task.blamed = None
        raise error

    return throw


def _import(c: Compiler, node: ast.Import | ast.ImportFrom) -> Code:
    def bind_all(frame: Frame) -> None:
        for name, value in imported(node):
            # Left unbound, the name still means the module, and the checker of a later plan can be sure of that.
            is_recorded = name in library.RECORDED and value is library_value(name) and frame.outer is None
            c.dependencies.bind(name, UNBOUND if is_recorded else value, frame)

    return bind_all


# Branches


def _if(c: Compiler, node: ast.If) -> Code:
    test, body, otherwise = c.code(node.test), block(c, node.body), block(c, node.orelse)
    if not node.orelse:
        return lambda frame: body(frame) if test(frame) else None
    return lambda frame: body(frame) if test(frame) else otherwise(frame)


def _patch(c: Compiler, node: Patch) -> Code:
    body, otherwise = block(c.within(plan=node.number), node.body), block(c, node.orelse)

    def patch(frame: Frame) -> Any:
        if path_text(frame.path) != node.iteration:
            return otherwise(frame)
        if (leaving := body(frame)) != "carry_on":
            return leaving
        for name in node.stale:
            c.dependencies.bind(name, UNBOUND, frame)
        return None

    return patch


def _match(c: Compiler, node: ast.Match) -> Code:
    subject_of = c.code(node.subject)
    cases = [(matcher(c, each.pattern), c.optional(each.guard), block(c, each.body)) for each in node.cases]

    def choose(frame: Frame) -> Any:
        if type(subject := subject_of(frame)) is Unknown:
            len(subject)  # It raises NeedsResult.
        c.meter.spend(500 * len(cases))
        for fits, guard, body in cases:
            captures: Captures = {}
            if fits(subject, frame, captures):
                for name, value in captures.items():
                    c.dependencies.bind(name, value, frame)
                if guard is None or guard(frame):
                    return body(frame)
        return None

    return choose


# Loops


def _loop(c: Compiler, node: ast.For | ast.While) -> Code:
    is_for, otherwise = isinstance(node, ast.For), block(c, node.orelse)
    items_of = c.code(node.iter) if isinstance(node, ast.For) else lambda frame: repeat(None)
    head = node.target if isinstance(node, ast.For) else node.test
    work, tasks = work_of(head, *node.body), c.tasks
    takes_steps = c.takes_steps(head, c.footprints.iteration(node))
    passes = _passes_with_steps(c, node) if takes_steps else c.serial.quickest(lambda inner: _passes(inner, node))

    def loop(frame: Frame) -> Any:
        items = items_of(frame)
        if takes_steps and is_for and not c.footprints.of(c.footprints.iteration(node)).exits:
            expect(c, items, node, c.footprints.lowered[node].blocks[0], frame)
        inner = frame.at(frame.path, frame.passes)
        ticking = ticks(count_of(items), inner, work)
        try:
            leaving = passes(counted(items, ticking), inner)
        except _TRANSIENT as error:
            if not takes_steps and c.function is None and (task := tasks.current).blamed is error:
                depth = len(frame.path)
                task.where = (*frame.path, next(ticking) - 2, *task.where[depth:])
            raise
        if leaving is None or leaving is _EXHAUSTED:
            return otherwise(frame)
        return None if leaving == "break" else leaving

    return loop


def _passes(c: Compiler, node: ast.For | ast.While) -> Passes:
    def one_statement(items: Iterator[Any], frame: Frame) -> Any:
        variables = frame.variables
        for variables[name] in items:  # type: ignore[index]
            try:
                if (leaving := body(frame)) and leaving != "continue":
                    return leaving
            except BaseException as error:
                _blame(c, error, node.body[0], frame)
                raise
        return None

    def over_items(items: Iterator[Any], frame: Frame) -> Any:
        for each in items:
            bind(frame, each)
            if (leaving := body(frame)) and leaving != "continue":
                return leaving
        return None

    def while_it_holds(items: Iterator[Any], frame: Frame) -> Any:
        for _ in items:
            if not test(frame):
                return _EXHAUSTED
            if (leaving := body(frame)) and leaving != "continue":
                return leaving
        return None

    if isinstance(node, ast.While):
        test, body = c.code(node.test), block(c, node.body)
        return while_it_holds
    if len(node.body) == 1 and (name := near_name(c, node.target)):
        body = c.code(node.body[0])
        return one_statement
    bind, body = assign(c, node.target), block(c, node.body)
    return over_items


def _passes_with_steps(c: Compiler, node: ast.For | ast.While) -> Passes:
    iteration, tasks, body = c.footprints.iteration(node), c.tasks, block(c, node.body)
    footprint = c.footprints.of(iteration)
    if c.lenient and isinstance(node, ast.For):  # A check that cannot be made takes the rest of its pass with it.
        body = _or_skipped(c, body, footprint.binds)
    # With no way out of it, a pass forks its own statements and never waits, so it needs no task of its own.
    needs_task = footprint.steps and footprint.exits == {"continue"}
    bind, test = (assign(c, node.target), None) if isinstance(node, ast.For) else (None, c.code(node.test))
    in_lockstep = c.footprints.in_lockstep(node, iteration) if isinstance(node, ast.For) else footprint.asserts

    def passes(items: Iterator[Any], frame: Frame) -> Any:
        task = tasks.current
        start, place = task.now, (task.statement, task.where)
        # Only an error may be what ends a `while`, so one that could be caught must be known before the next pass.
        waits = in_lockstep or (test and task.region.guarded_from)
        for number, each in enumerate(items):
            inner = frame.at((*frame.path, number), frame.passes)
            if bind:
                bind(inner, each)
            elif test and not test(inner):
                break
            if needs_task:
                c.dependencies.pace()
                tasks.fork(iteration, inner, partial(body, inner))
            elif (leaving := body(inner)) and leaving != "continue":
                return leaving
            task.statement, task.where = place
            if waits:
                tasks.wait_since(start if test else task.position)
        return None

    return passes


# Errors

Attempt = Callable[[Frame], tuple[Exit, Raised | None]]


def _attempt(c: Compiler, covering: ast.AST, code: Code) -> Attempt:
    """Runs code to its end, with all the tasks that it forks, and gives how it left or its earliest error."""
    tasks = c.tasks

    def in_place(frame: Frame) -> tuple[Exit, Raised | None]:
        task = tasks.current
        place = task.statement, task.where
        try:
            return code(frame), None
        except Reraised as passed_on:
            raised = passed_on.raised
        except _TRANSIENT as error:
            if type(error) in LIMITS:
                raise
            raised = task.raised(error)
        task.blamed, (task.statement, task.where) = None, place
        c.meter.spend(2000)
        return None, raised

    def as_task(frame: Frame) -> tuple[Exit, Raised | None]:
        task = tasks.current
        start = task.now
        region = Region(task.region.guarded_from or start)
        body = tasks.fork(covering, frame, partial(code, frame), region)
        tasks.wait_since(start)
        return body.value, region.raised

    return as_task if c.mode is Mode.PARALLEL else in_place


def _pass_on(c: Compiler, raised: Raised) -> BaseException:
    """An error that goes on with its first place."""
    if c.mode is Mode.PARALLEL:
        return Reraised(raised)
    task = c.tasks.current
    if c.function is None:
        task.blamed, task.statement, task.where = raised.error, raised.statement, raised.path
    return raised.error


def _try(c: Compiler, node: ast.Try) -> Code:
    handled = _handled(c, node) if node.handlers else block(c, node.body)
    if not node.finalbody:
        return handled
    attempt, last = _attempt(c, node, handled), block(c, node.finalbody)
    cleans_up = any(c.footprints.of(each).changes for each in node.finalbody)

    def finally_(frame: Frame) -> Any:
        leaving, raised = attempt(frame)
        if raised is None:
            return last(frame) or leaving
        # Not even `return` gets round a denial or an ending.
        if (own := _handling(c, raised.error, cleans_up, last, frame)) and isinstance(raised.error, Exception):
            return own
        raise _pass_on(c, raised)

    return finally_


def _handling(c: Compiler, error: BaseException, cleans_up: bool, body: Code, frame: Frame) -> Any:
    task = c.tasks.current
    outer, task.handling = task.handling, error if isinstance(error, Exception) else task.handling
    if cleans_up:
        mark_cleaned_up(error)
    try:
        return body(frame)
    finally:
        task.handling = outer


def _handled(c: Compiler, node: ast.Try) -> Code:
    attempt, otherwise = _attempt(c, c.footprints.iteration(node), block(c, node.body)), block(c, node.orelse)
    handlers = [(each, c.optional(each.type), lazily(partial(block, c, each.body))) for each in node.handlers]

    def handle(frame: Frame) -> Any:
        leaving, raised = attempt(frame)
        if raised is None:
            return leaving or otherwise(frame)
        for handler, kinds, body in handlers if isinstance(raised.error, Exception) else ():
            if kinds is None or _catches(kinds_of(kinds(frame)), raised.error):
                if handler.name:
                    c.dependencies.bind(handler.name, raised.error, frame)
                changes = c.footprints.of(c.footprints.iteration(handler)).changes
                return _handling(c, raised.error, bool(changes), body, frame)
        raise _pass_on(c, raised)

    return handle


def _catches(kinds: Any, error: BaseException) -> bool:
    if isinstance(kinds, tuple):
        return any(_catches(kind, error) for kind in kinds)
    # A tool's error is rebuilt from the journal, where a class such as JSONDecodeError is only a name.
    return isinstance(error, kinds) or type(error).__name__ == kinds.__name__


RULES: dict[type, Rule] = {
    ast.Expr: _expression,
    **dict.fromkeys((ast.Assign, ast.AnnAssign), _assign),
    ast.AugAssign: _augment,
    ast.Delete: lambda c, node: delete(c, ast.Tuple(node.targets)),
    ast.FunctionDef: _definition,
    Definition: lambda c, node: closure(c, node.node, _function_body),
    ast.Return: _return,
    ast.Assert: _assert,
    ast.Raise: _raise,
    **dict.fromkeys((ast.Import, ast.ImportFrom), _import),
    ast.If: _if,
    Patch: _patch,
    ast.Match: _match,
    **dict.fromkeys((ast.For, ast.While), _loop),
    ast.Try: _try,
    ast.Break: lambda c, node: lambda frame: "break",
    ast.Continue: lambda c, node: lambda frame: "continue",
    **dict.fromkeys((ast.Pass, ast.Global, ast.Nonlocal), lambda c, node: lambda frame: None),
}
