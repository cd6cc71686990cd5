"""Evaluates one plan, with no I/O: the outcomes of steps go in, and the steps that may start come out."""

from math import inf
from time import perf_counter

from surefoot.evaluator import comprehensions, expressions, invocations, statements, variables
from surefoot.evaluator.calls import Call, Ended, Ending, Failed, Outcome
from surefoot.evaluator.compiler import Compiler, Scope
from surefoot.evaluator.dependencies import Dependencies
from surefoot.evaluator.limits import Meter
from surefoot.evaluator.step_calls import Recorded, StepCalls, path_text
from surefoot.evaluator.tasks import Raised, is_cleaned_up
from surefoot.limits import Limits
from surefoot.plan.program import Program

_RULES = variables.RULES | expressions.RULES | invocations.RULES | comprehensions.RULES | statements.RULES
_TURN_SECONDS = 0.005
_LARGE = 100_000  # Bytes of a result. To copy a larger one may take more than one turn.


class Evaluation:
    """One run through a plan from its start.

    `recorded` gives the outcome of a step that has already run, which is all that resuming takes.

    A `draft` is the start of a plan that is still being written. It asks only for reads, and leaves `scope` as it was.
    One that is `lenient` passes over the statements that need a result which is not known.
    """

    def __init__(
        self,
        program: Program,
        scope: Scope,
        limits: Limits,
        recorded: Recorded,
        draft: bool = False,
        lenient: bool = False,
    ) -> None:
        self.end: Ended | Failed | None = None
        self._program = program
        self._scope = scope
        self._draft = draft
        self._turn_ends = inf
        self._meter = Meter(limits, scope.data, scope.recorded_sizes, self._busy)
        self._dependencies = Dependencies(program.footprints, scope.top, self._meter)
        self._tasks = self._dependencies.tasks
        self._step_calls = StepCalls(self._dependencies, self._meter, recorded)
        self._compiler = Compiler(_RULES, program, scope, self._dependencies, self._meter, self._step_calls)
        self._compiler.lenient = lenient
        if draft:
            self._dependencies.keep_open()
        self._tasks.start(self._run)

    @property
    def reached(self) -> list[Call]:
        """The steps that running from top to bottom would have taken, in that order, once it has ended."""
        return self._dependencies.taken.items

    @property
    def is_paused(self) -> bool:
        """Whether `advance` has stopped only to give others a turn."""
        return self._tasks.paused is not None

    def is_first(self, call: Call) -> bool:
        return call.waiter is not None and self._tasks.unfinished.before(call.waiter.key) is None

    def deliver(self, call: Call, outcome: Outcome) -> None:
        """Hands over the outcome of a step. The next `advance` goes on from it."""
        if call.waiter is not None:
            call.outcome = outcome
            call.waiter.stackless &= outcome.size < _LARGE
            self._tasks.wake(call.waiter)

    def advance(self, may_pause: bool = False) -> tuple[list[Call], list[Call]]:
        """Goes as far as possible. Gives the steps that may now start, and those that are no longer wanted.

        If it pauses it starts none, so that which steps start never depends on the clock.
        """
        self._turn_ends = perf_counter() + _TURN_SECONDS if may_pause else inf
        self._scope.compiler = self._compiler
        tasks, step_calls = self._tasks, self._step_calls
        with self._meter:
            tasks.run_ready()
        self._turn_ends = inf
        withdrawn = step_calls.withdrawn
        if tasks.paused:
            wanted = []
        else:
            if raised := tasks.exceeded or (not tasks.unfinished.keys and tasks.root.raised):
                self._finish(raised)
            wanted, step_calls.wanted = [call for call in step_calls.wanted if call.waiter], []
        step_calls.withdrawn = []
        return wanted, withdrawn

    def close(self) -> None:
        with self._meter:
            self._tasks.close()
        self._meter.close()

    def discard(self) -> None:
        """Closes it for good. Its reference cycles would cost the host's collector more than the plan did."""
        self.close()
        self._compiler.stored.clear()
        self._tasks.discard()
        if getattr(self._scope, "compiler", None) is self._compiler:
            del self._scope.compiler

    def _busy(self) -> None:
        if perf_counter() > self._turn_ends:
            self._tasks.pause()

    def _run(self) -> None:
        statements.block(self._compiler, self._program.body)(self._scope.top)
        self._tasks.wait_since()
        self._tasks.current.statement = None
        raise RuntimeError("the plan came to its last line without an ending")

    def _finish(self, raised: Raised) -> None:
        error = raised.error
        place = self._program.place(raised.statement, path_text(raised.path)) if raised.statement else None
        if isinstance(error, Ending):
            self.end = self.end or Ended(error.ending, error.values, place)
        else:
            self.end = self.end or Failed(error, place, is_cleaned_up(raised.error))
        self.close()
        if not self._draft:
            self._dependencies.names.cut((), (inf,), settle=True)
            self._scope.data = self._meter.data
