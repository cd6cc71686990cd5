"""All that Temporal knows: ids, and when to wake. Any activity may be delivered twice, so none trusts that it is first.

Histories outlive releases. A change to what these workflows do needs `workflow.patched`.
"""

from contextlib import suppress
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy

ADVANCE, CALL = "surefoot-advance", "surefoot-call"
UNFIT = "Unfit"  # The type of the failure with which a worker leaves a task to another.
Needs = dict[str, str]
_UNTIL_IT_IS_DONE: dict[str, Any] = {
    "start_to_close_timeout": timedelta(days=3650),
    "heartbeat_timeout": timedelta(seconds=4),
    # With no back-off, as a take-over must be as quick the tenth time. A worker that fails names its own wait.
    "retry_policy": RetryPolicy(initial_interval=timedelta(seconds=0.1), backoff_coefficient=1.0),
}


@workflow.defn(name="surefoot-run", sandboxed=False)
class RunWorkflow:
    """It lives while the run can move or sleeps. One that waits only for a person has none, until it is resumed."""

    def __init__(self) -> None:
        self._needs: Needs | None = None
        self._is_woken = False

    @workflow.signal
    def wake(self, needs: Needs) -> None:
        self._needs, self._is_woken = needs, True

    @workflow.run
    async def run(self, run_id: str, needs: Needs | None) -> None:
        self._needs = needs if self._needs is None else self._needs
        due: float | None = 0.0
        while due is not None or self._is_woken:
            if due and not self._is_woken and due > workflow.time():
                with suppress(TimeoutError):
                    await workflow.wait_condition(lambda: self._is_woken, timeout=due - workflow.time())
            if workflow.info().is_continue_as_new_suggested():
                workflow.continue_as_new(args=[run_id, self._needs])
            due = await self._advance(run_id, due or 0.0)

    async def _advance(self, run_id: str, due: float) -> float | None:
        """When the run must next be taken up, if it must."""
        needs, self._is_woken = self._needs, False
        turn = workflow.start_activity(ADVANCE, args=[run_id, needs or {}, due], **_UNTIL_IT_IS_DONE)
        await workflow.wait_condition(lambda: turn.done() or self._needs != needs)
        if not turn.done():
            turn.cancel()  # Every worker may be refusing it, for needs that have now been replaced.
            return 0.0
        when: float | None = await turn
        return when


@workflow.defn(name="surefoot-call", sandboxed=False)
class CallWorkflow:
    """One for each placed call, so that no history grows with a run's length."""

    @workflow.run
    async def run(self, name: str) -> None:
        await workflow.execute_activity(CALL, name, **_UNTIL_IT_IS_DONE)
