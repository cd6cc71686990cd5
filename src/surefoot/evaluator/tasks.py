"""The scheduler: tasks are pieces of a plan that can stop and wait, each with its place in the text.

A task runs at once, on a greenlet, so it can wait in the middle of `sorted` or `any`. If it does wait, it is parked,
and whoever forked it goes on to the next.
"""

import ast
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Callable, Container
from dataclasses import dataclass
from math import inf
from typing import Any, Generic, TypeVar, cast

from greenlet import getcurrent, greenlet

from surefoot.errors import Uncatchable
from surefoot.evaluator.calls import Ending
from surefoot.evaluator.limits import Meter, current_meter, too_deep
from surefoot.evaluator.operators import use_own_decimal_context
from surefoot.limits import LimitExceeded

T = TypeVar("T")
Key = tuple[float, ...]  # Keys sort in the order in which top-to-bottom running would reach them.
Path = tuple[int | str, ...]  # The loop indices and calls that lead to a step.
LIMITS = (LimitExceeded, RecursionError, MemoryError)  # Just these. A tool's error is of a class of its own.


class SortedByKey(Generic[T]):
    """A list that is kept in the order of the text."""

    __slots__ = ("items", "keys")

    def __init__(self) -> None:
        self.keys: list[Key] = []
        self.items: list[T] = []

    def put(self, key: Key, item: T) -> None:
        keys = self.keys
        if not keys or keys[-1] < key:
            keys.append(key)
            self.items.append(item)
        elif keys[index := bisect_left(keys, key)] == key:
            self.items[index] = item
        else:
            keys.insert(index, key)
            self.items.insert(index, item)

    def remove(self, key: Key) -> None:
        keys = self.keys
        if keys and keys[0] is key:  # Mostly, things end in order.
            del keys[0], self.items[0]
        elif (index := bisect_left(keys, key)) < len(keys) and keys[index] == key:
            del keys[index], self.items[index]

    def before(self, key: Key) -> T | None:
        """The last one before the key."""
        keys = self.keys
        if not keys or keys[0] >= key:
            return None
        return self.items[-1 if keys[-1] < key else bisect_left(keys, key) - 1]

    def cut(self, after: Key, through: Key) -> list[T]:
        start, end = bisect_right(self.keys, after), bisect_right(self.keys, through)
        items = self.items[start:end]
        del self.keys[start:end], self.items[start:end]
        return items


@dataclass(frozen=True, eq=False)
class Locals:
    """The names that a function or a comprehension has of its own. The top level of a plan has all the rest."""

    names: Container[str] = ()
    outer: "Locals | None" = None
    globals: Container[str] = ()
    is_private: bool = False  # Only one task ever binds them, so they need no versions.

    def distance(self, name: str) -> int | None:
        """How many frames out a name is. None for the top level."""
        level, distance = self, 0
        while level.outer and name not in level.globals:
            if name in level.names:
                return distance
            level, distance = level.outer, distance + 1
        return None


@dataclass(frozen=True)
class Raised:
    """An error, with the statement and the pass that raised it."""

    error: BaseException
    statement: ast.stmt | None
    path: Path


def mark_cleaned_up(error: BaseException) -> None:
    """Notes that a handler or a `finally` makes changes on its account. The plan may keep it, and raise it later."""
    vars(error)["cleaned_up"] = True


def is_cleaned_up(error: BaseException | None) -> bool:
    return hasattr(error, "cleaned_up")


@dataclass(slots=True, eq=False)
class Frame:
    """The variables of the top level, a call or a comprehension, as one pass of the loops in it sees them."""

    variables: dict[str, Any]
    locals: Locals
    outer: "Frame | None" = None
    path: Path = ()
    passes: float = 1  # The product of the lengths of the loops around it.
    is_tail: bool = False  # Its caller has nothing left to do but store what it returns.

    def at(self, path: Path, passes: float) -> "Frame":
        return Frame(self.variables, self.locals, self.outer, path, passes, self.is_tail)

    def home(self, name: str) -> "Frame":
        """The frame that has a name."""
        frame, is_global = self, False
        while frame.outer:
            is_global = is_global or name in frame.locals.globals
            if not is_global and name in frame.locals.names:
                break
            frame = frame.outer
        return frame


class Region:
    """The body of a `try`, or the whole plan: what an error cuts short."""

    def __init__(self, guarded_from: Key | None = None) -> None:
        self.guarded_from = guarded_from  # Where the outermost `try` around it starts.
        self.end: Key = (inf,)
        self.raised: Raised | None = None
        self.raised_at: Key = (inf,)


class Abandoned(BaseException):
    """Unwinds a task that an earlier error has cut off."""


class Reraised(BaseException):
    """Passes on an error that a `try` did not catch, with its first place."""

    def __init__(self, raised: Raised) -> None:
        self.raised = raised


class Task:
    """A statement, a pass of a loop or an operand, which runs beside others."""

    __slots__ = (
        *("claims", "cut_off", "done", "forks", "frame", "key", "lines", "node", "parked", "position"),
        *("region", "relaxed", "resumer", "stackless", "statement", "vague", "value", "waiters", "where"),
        *("blamed", "depth", "handling", "is_decided", "work", "worker"),
    )

    def __init__(self, position: Key, node: ast.AST | None, frame: Frame, region: Region) -> None:
        self.position = position
        self.key: Key = (*position, inf)  # What it has left to do comes after all that it has forked.
        self.node = node
        self.frame = frame
        self.region = region
        self.statement: ast.stmt | None = None
        self.where: Path = ()
        self.blamed: BaseException | None = None  # The error for which those two have been set.
        self.handling: BaseException | None = None  # The error that a bare `raise` means.
        self.depth = 0  # Of the calls that it is in.
        self.forks = 0
        self.parked = False  # At some time.
        self.stackless = False  # What it has left to do cannot wait, so it needs no greenlet.
        self.done = False
        self.cut_off = False
        self.value: Any = None
        self.waiters: list[Task] = []
        self.lines: list[SortedByKey[Task]] = []
        self.relaxed = False
        self.is_decided = False  # It has no expectation or fence left to come to.
        self.claims: Any = ()
        self.vague: Any = None
        self.work: Callable[[], Any] | None = None
        self.worker: greenlet | None = None
        self.resumer: greenlet

    @property
    def now(self) -> Key:
        """A key between the tasks that it has forked and those that it has not."""
        return (*self.position, self.forks + 0.5)

    def raised(self, error: BaseException) -> Raised:
        return Raised(error.with_traceback(None), self.statement, self.where)

    def join(self, line: "SortedByKey[Task]") -> None:
        line.put(self.key, self)
        self.lines.append(line)


class Tasks:
    """Runs, parks and wakes the tasks of one evaluation, on a pool of greenlets."""

    def __init__(
        self, top: Frame, meter: Meter, on_park: Callable[[Task], None], on_cut: Callable[[Key, Key], None]
    ) -> None:
        # Those that have parked. The rest are the running task's ancestors.
        self.unfinished: SortedByKey[Task] = SortedByKey()
        self.root = Region()
        self.current = self._nobody = Task((), None, top, self.root)
        self.paused: greenlet | None = None
        self._driver = getcurrent()  # The greenlet of whoever has called, whose stack is shallow.
        self.exceeded: Raised | None = None
        self._meter = meter
        self._on_park = on_park
        self._on_cut = on_cut
        self._ready: deque[Task] = deque()
        self._idle: list[greenlet] = []

    def fork(
        self,
        node: ast.AST | None,
        frame: Frame,
        work: Callable[[], Any],
        region: Region | None = None,
        after: Task | None = None,
    ) -> Task:
        """Runs a new task until it ends or parks. One that must wait for `after` is parked without a greenlet."""
        parent = self.current
        parent.forks += 1
        task = Task((*parent.position, parent.forks), node, frame, region or parent.region)
        task.statement, task.where, task.depth, task.work = parent.statement, parent.where, parent.depth, work
        task.handling = parent.handling
        if task.depth:  # Its key and its stack grow with the calls that it is in.
            self._meter.spend(30_000 * (task.depth > 1) + 2000 * len(task.position))
        if region:
            region.end = task.key
        if after:
            after.waiters.append(task)
            self.current = task
            self._note_parked(task)
            self.current = parent
            return task
        self._enter(task)
        if parent.position and (self.exceeded or parent.region.raised_at < parent.key):
            raise Abandoned
        return task

    def park(self) -> None:
        task = self.current
        self._note_parked(task)
        task.resumer.switch()
        if task.cut_off:
            raise Abandoned

    def park_until_woken(self, rest: Callable[[], Any]) -> None:
        """Parks the current task with only `rest` left to do, so that its work can return and free its greenlet.

        `rest` gives the task's value. It must not wait, and it is called even if the task is cut off.
        """
        task = self.current
        task.work, task.stackless, task.worker = rest, True, None
        self._note_parked(task)

    def _note_parked(self, task: Task) -> None:
        if not task.parked:
            task.join(self.unfinished)
        self._on_park(task)
        task.parked = True
        self._meter.drop_credit()

    def wait_for(self, task: Task) -> None:
        """Parks until that task finishes or gives up a hold. The caller looks again."""
        task.waiters.append(self.current)
        self.park()

    def wait_since(self, start: Key = ()) -> None:
        """Parks until everything between `start` and here has finished."""
        while (earlier := self.unfinished.before(self.current.key)) and earlier.key > start:
            self.wait_for(earlier)

    def result(self, task: Task) -> Any:
        while not task.done:
            self.wait_for(task)
        return task.value

    def wake(self, task: Task) -> None:
        self._ready.append(task)

    def release(self, task: Task) -> None:
        self._ready += task.waiters
        task.waiters.clear()

    def run_ready(self) -> None:
        """Runs tasks until none can go on, or one pauses."""
        self._driver = getcurrent()
        if paused := self.paused:
            self.paused = None
            self._switch(paused, self._nobody)
        while self._ready and not (self.exceeded or self.paused):
            if not (task := self._ready.popleft()).done:
                self._meter.drop_credit()
                self._enter(task)

    def start(self, work: Callable[[], Any]) -> None:
        """Adds the task of the whole plan."""
        task = Task((1,), None, self._nobody.frame, self.root)
        task.work = work
        self.wake(task)

    def pause(self) -> None:
        """Returns from `run_ready`, whose next call goes on from here."""
        if getcurrent() is not self._driver:
            self.paused = getcurrent()
            self._driver.switch()
            if self.exceeded:
                raise Abandoned

    def close(self) -> None:
        if self.paused:
            self.exceeded = self.exceeded or Raised(Abandoned(), None, ())
            self.run_ready()
        for task in self.unfinished.cut((), (inf,)):
            task.cut_off = True
            task.lines.clear()
            if task.work and not task.done:
                self._enter(task)
        self._ready.clear()
        while self._idle:
            worker = self._idle.pop()
            worker.parent = getcurrent()
            worker.throw()

    def discard(self) -> None:
        del self._on_park, self._on_cut

    def _enter(self, task: Task) -> None:
        previous, self.current = self.current, task
        task.resumer = getcurrent()
        if task.stackless:
            self._perform(task)
            self.current = previous
            return
        if task.worker is None:
            task.worker = self._idle.pop() if self._idle else self._shallow(self._serve)
        self._switch(task.worker, previous)

    def _switch(self, worker: greenlet, previous: Task) -> None:
        request = worker.switch()
        while request:  # See `_shallow`.
            caller, new = request
            new.switch()
            request = caller.switch()
        if not self.paused:
            self.current = previous

    def _shallow(self, work: Callable[[], Any]) -> greenlet:
        """A greenlet that has the whole of Python's stack before it. It inherits the depth of whichever starts it."""

        def begin() -> Any:
            self._driver.switch()
            use_own_decimal_context()
            return work()

        new = greenlet(begin)
        if getcurrent() is self._driver:
            new.switch()
        else:
            self._driver.switch(getcurrent(), new)
        return new

    def on_new_stack(self, work: Callable[[], T]) -> T:
        """Does the current task's work where deep recursion cannot reach Python's own limit."""
        task, outer = self.current, self.current.worker
        task.worker = inner = self._shallow(work)
        try:
            return cast(T, inner.switch())
        finally:
            task.worker = outer

    def _serve(self) -> None:
        use_own_decimal_context()
        while True:
            resumer = self._perform(self.current)
            self._idle.append(getcurrent())
            resumer.switch()

    def _perform(self, task: Task) -> greenlet:
        work = task.work
        assert work
        try:
            task.value = None if task.cut_off and not task.stackless else work()
            if task.work is not work:
                return task.resumer
        except Abandoned:
            pass
        except Reraised as passed_on:
            self._fail(task, passed_on.raised)
        except (Exception, Uncatchable, Ending, LimitExceeded) as error:
            if type(error) in LIMITS:
                self.exceeded = self.exceeded or Raised(as_limit(error), task.statement, task.where)
            else:
                self._fail(task, task.raised(error))
        task.done, task.work = True, None
        for line in task.lines:
            line.remove(task.key)
        task.lines.clear()
        if task.waiters:
            self.release(task)
        return task.resumer

    def _fail(self, task: Task, raised: Raised) -> None:
        """Cuts off what follows an error in its region, which will not be reached even if the error is not."""
        region = task.region
        region.raised, region.raised_at = raised, task.key
        for later in self.unfinished.cut(task.key, region.end):
            later.cut_off = True
            self._ready.appendleft(later)
        self._on_cut(task.key, region.end)


def as_limit(error: BaseException) -> BaseException:
    if isinstance(error, RecursionError):
        return too_deep()
    return current_meter().out_of_memory() if isinstance(error, MemoryError) else error.with_traceback(None)
