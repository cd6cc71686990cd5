"""Driving an evaluation: starting the steps that it asks for, and handing their outcomes back."""

import asyncio
from collections import OrderedDict, defaultdict
from collections.abc import Callable

from surefoot.engine.jobs import SETTLED, Job, locate, outcome_of
from surefoot.engine.session import Session
from surefoot.engine.signals import Denied, Suspended
from surefoot.engine.step_runner import perform
from surefoot.evaluator.calls import Call, Outcome
from surefoot.evaluator.evaluation import Evaluation

JobFor = Callable[[Call], Job | None]  # None for a step that must not start in this evaluation.
_WAITING = 256  # Of one tool's steps, this many wait for a slot as tasks. The rest wait in a queue, which is lighter.


class Dispatcher:
    """The steps under way in one scope. One that a draft has started is still there for the finished plan."""

    def __init__(self, session: Session, scope: str) -> None:
        self._session = session
        self._scope = scope
        self._jobs: dict[str, Job] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._evaluation: Evaluation | None = None
        self._job_for: JobFor
        self._awaited: dict[str, Call] = {}
        self._suspended: dict[str, None] = {}  # In the order in which they stopped.
        self._denied: dict[str, Outcome] = {}
        self._held: dict[str, list[Job]] = {}  # By the step that they wait for.
        self._holding: set[str] = set()
        self._launched: defaultdict[str, set[str]] = defaultdict(set)  # By tool, as is the next.
        self._queued: dict[str, OrderedDict[str, Job]] = {}
        self._most = session.setup.max_parallel + _WAITING
        self._idle = asyncio.Event()
        self._error: BaseException | None = None
        self._next_turn: asyncio.Handle | None = None  # Of an evaluation that has paused.

    def recorded(self, program: int, call: Call) -> Outcome | None:
        session = self._session
        call.id = locate(session.state, self._scope, call, self._jobs, program)
        step = session.state.steps.get(call.id)
        if step is None or step.status not in SETTLED or step.status == "denied":
            return None
        return None if any(hook.holds_back(step) for hook in session.step_hooks) else outcome_of(step)

    def start(self, evaluation: Evaluation, job_for: JobFor) -> None:
        self.detach()
        self._evaluation, self._job_for = evaluation, job_for
        self._session.listeners.add(self._try_again)
        self._advance()

    def is_first(self, step_id: str) -> bool:
        """Whether all that stands before this step in its plan has finished."""
        call = self._awaited.get(step_id)
        return bool(call and self._evaluation and self._evaluation.is_first(call))

    async def idle(self) -> None:
        """Until the evaluation has ended, or can go no further without a person."""
        while not self._idle.is_set():
            await self._idle.wait()
        if self._error:
            raise self._error

    def detach(self) -> None:
        if self._evaluation:
            self._evaluation.discard()
            del self._job_for
        if self._next_turn:
            self._next_turn.cancel()
        self._next_turn = None
        self._session.listeners.discard(self._try_again)
        self._evaluation, self._awaited, self._suspended, self._denied = None, {}, {}, {}
        self._held, self._holding, self._launched, self._queued = {}, set(), defaultdict(set), {}

    async def close(self, grace: float = 0.0) -> None:
        """Reads that are under way get `grace` seconds, since a new plan may want their results."""
        self.detach()
        steps = self._session.state.steps
        reading = {key for key in self._tasks if key in steps and steps[key].call.effect == "read"} if grace else set()
        tasks = dict(self._tasks)
        try:
            for key in tasks.keys() - reading:
                tasks[key].cancel()
            if reading:
                await asyncio.wait([tasks[key] for key in reading], timeout=grace)
        finally:
            for task in tasks.values():
                task.cancel()
            self._tasks.clear()
            self._jobs.clear()
        if tasks:
            await asyncio.wait(tasks.values(), timeout=1)  # An async tool may hold out against being cancelled.

    def _advance(self, may_pause: bool = True) -> None:
        evaluation = self._evaluation
        assert evaluation
        while True:
            wanted, withdrawn = evaluation.advance(may_pause)
            for call in withdrawn:
                self._withdraw(call)
            if evaluation.is_paused:
                self._next_turn = self._next_turn or asyncio.get_running_loop().call_soon(self._take_turn)
                self._idle.clear()
                return
            for call in wanted:
                if job := self._jobs.get(call.id) if call.id in self._tasks else self._job_for(call):
                    self._awaited[call.id] = call
                    self._launch_in_turn(job)
            if self._queued:
                self._launch_queued()
            busy = len(self._awaited) > len(self._suspended) + len(self._denied) + len(self._holding)
            if busy or self._suspended or not (self._denied or self._holding):
                break
            if not self._denied:  # The plan has caught an error, and will not come to the step that these wait for.
                self._release(next(iter(self._held)))
            # A denial comes last, so that the other questions of the same plan still stand.
            while self._denied:
                step_id, outcome = self._denied.popitem()
                evaluation.deliver(self._awaited.pop(step_id), outcome)
        if busy and not self._error:
            self._idle.clear()
        else:
            self._idle.set()

    def _take_turn(self) -> None:
        self._next_turn = None
        try:
            self._advance()
        except BaseException as error:
            self._fail(error)

    def _fail(self, error: BaseException) -> None:
        self._error = self._error or error
        self._idle.set()

    def _withdraw(self, call: Call) -> None:
        if self._awaited.pop(call.id, None):
            self._suspended.pop(call.id, None)
            self._denied.pop(call.id, None)
            self._holding.discard(call.id)
            self._launched[call.site.name].discard(call.id)
            if queue := self._queued.get(call.site.name):
                queue.pop(call.id, None)
            step = self._session.state.steps.get(call.id)
            is_reading = step is not None and step.call.effect == "read" and step.status == "running"
            if not is_reading and (task := self._tasks.get(call.id)):
                task.cancel()

    def _launch_in_turn(self, job: Job) -> None:
        for earlier in job.after:
            step = self._session.state.steps.get(earlier)
            if earlier in self._awaited or step is None or step.status not in SETTLED:
                self._held.setdefault(earlier, []).append(job)
                self._holding.add(job.id)
                return
        is_crowded = job.name in self._queued or len(self._launched[job.name]) >= self._most
        if is_crowded and job.tool and not job.nested and job.id not in self._tasks:
            if job.name not in self._queued:
                self._queued[job.name] = OrderedDict()
            self._queued[job.name][job.id] = job
        else:
            self._launch(job)

    def _launch_queued(self) -> None:
        for name, queue in list(self._queued.items()):
            while queue and len(self._launched[name]) < self._most:
                self._launch(queue.popitem(last=False)[1])
            if not queue:
                del self._queued[name]

    def _release(self, step_id: str) -> None:
        for job in self._held.pop(step_id, ()):
            if job.id in self._holding:
                self._holding.remove(job.id)
                job.after = [earlier for earlier in job.after if earlier != step_id]
                self._launch_in_turn(job)

    def _launch(self, job: Job) -> None:
        self._launched[job.name].add(job.id)
        if job.id not in self._tasks or self._tasks[job.id].cancelling():
            self._jobs[job.id] = job
            self._tasks[job.id] = asyncio.create_task(self._fly(job))

    async def _fly(self, job: Job) -> None:
        # It lands without yielding, so a failure has withdrawn the changes after it before any can take its slot.
        try:
            try:
                outcome = await perform(self._session, job)
            except Suspended:
                outcome = None
            finally:
                if self._tasks.get(job.id) is asyncio.current_task():
                    del self._tasks[job.id]
                    self._launched[job.name].discard(job.id)
            self._land(job.id, outcome)
        except asyncio.CancelledError:
            raise
        except BaseException as error:
            self._fail(error)

    def _land(self, step_id: str, outcome: Outcome | None) -> None:
        if outcome is not None:
            self._jobs.pop(step_id, None)
        if self._evaluation is None or step_id not in self._awaited or self._error:
            return
        if outcome is None:
            self._suspended[step_id] = None
        elif isinstance(outcome.error, Denied):
            self._denied[step_id] = outcome
        else:
            self._evaluation.deliver(self._awaited.pop(step_id), outcome)
            if self._held and outcome.error is None:
                self._release(step_id)
        if outcome and outcome.error and any(call.site.access.changes for call in self._awaited.values()):
            self._advance(may_pause=False)
        elif not self._next_turn:
            self._advance()

    def _try_again(self) -> None:
        for step_id in self._suspended:
            self._launch(self._jobs[step_id])
            self._idle.clear()
        self._suspended.clear()
