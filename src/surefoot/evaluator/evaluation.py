"""One evaluation of one plan: outcomes go in, and the steps that may start come out."""

from surefoot.evaluator.calls import Call, Ended, Failed, Outcome
from surefoot.evaluator.dependencies import Order
from surefoot.evaluator.expressions import Expressions
from surefoot.evaluator.functions import Scope
from surefoot.evaluator.limits import Meter
from surefoot.evaluator.statements import Statements
from surefoot.evaluator.step_calls import Recorded, Stepping, path_text
from surefoot.evaluator.tasks import Frame, Raised
from surefoot.limits import Limits
from surefoot.plan.program import Program


class Evaluation:
    """`recorded` gives the outcome of a step that has already run, which is all that resuming takes.

    A `draft` is the start of a plan that is still being written. It asks only for reads, and leaves `scope` as it was.
    """

    def __init__(self, program: Program, scope: Scope, limits: Limits, recorded: Recorded, draft: bool = False) -> None:
        self.end: Ended | Failed | None = None
        self._program = program
        self._scope = scope
        self._draft = draft
        self._meter = Meter(limits, scope.data, scope.recorded_sizes)
        self._order = Order(program.footprints, scope.names, self._meter)
        self._tasks = self._order.tasks
        self._stepping = Stepping(self._order, self._meter, recorded)
        self._expressions = Expressions(program, scope, self._order, self._meter, self._stepping)
        self._statements = Statements(program, self._expressions, self._order, self._meter, self._stepping)
        self._started = False
        if draft:
            self._order.keep_open()

    @property
    def reached(self) -> list[Call]:
        """Once it has ended, the steps that running from top to bottom would have taken, in that order."""
        return self._order.taken.items

    def deliver(self, call: Call, outcome: Outcome) -> None:
        if call.waiter is not None:
            call.outcome = outcome
            self._tasks.wake(call.waiter)

    def advance(self) -> tuple[list[Call], list[Call]]:
        """Go as far as possible. Gives the steps that may now start, and those that are no longer wanted."""
        self._scope.evaluator = self._expressions
        tasks, stepping = self._tasks, self._stepping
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
        wanted, withdrawn = [call for call in stepping.wanted if call.waiter], stepping.withdrawn
        stepping.wanted, stepping.withdrawn = [], []
        return wanted, withdrawn

    def close(self) -> None:
        with self._meter:
            self._tasks.close()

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
            self._order.names.settle()
            self._scope.data = self._meter.data
