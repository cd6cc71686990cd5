"""Keeping finished work when a model plans again after a failure."""

from collections import defaultdict, deque
from collections.abc import Hashable
from copy import copy
from decimal import Decimal
from typing import Any, cast

from surefoot import events as e
from surefoot.engine.jobs import Job
from surefoot.engine.state import RunState, StepRecord
from surefoot.tools.catalog import Catalog


class Reuse:
    """The steps that plans written after one failure may take their results from, once each."""

    def __init__(self, state: RunState, catalog: Catalog, failure: e.PlanEnded) -> None:
        self._state = state
        self._catalog = catalog
        self._failure = failure
        self._finished: defaultdict[Hashable, deque[StepRecord]] = defaultdict(deque)
        self._keys: dict[Hashable, str] = {}
        taken = {step.source for step in state.steps.values() if step.end_seq > failure.seq}
        keys_taken = {step.call.key for step in state.steps.values() if step.call.seq > failure.seq}
        ahead = set(failure.ahead)
        for step in state.steps.values():
            if step.call.seq > failure.seq or not step.id.startswith(failure.scope) or step.id in taken:
                continue
            if step.finished and (step.changes or self._is_fresh(step, ahead)):
                self._finished[self._signature(step.call.tool, step.call.arguments)].append(step)
            elif step.call.effect == "idempotent" and step.call.key not in keys_taken:
                self._keys[self._signature(step.call.tool, step.call.arguments)] = step.call.key

    def copy(self) -> "Reuse":
        twin = copy(self)
        twin._finished = defaultdict(deque, {call: steps.copy() for call, steps in self._finished.items()})
        twin._keys = dict(self._keys)
        return twin

    def _is_fresh(self, read: StepRecord, ahead: set[str]) -> bool:
        """After a failed step or `assert`, a planner that reads again means to. After its own slip, it does not."""
        failure = self._failure
        if read.error or (read.call.effect != "read" and read.call.tool != "think") or not read.is_in(failure.scope):
            return False
        slipped = failure.cause in ("expression", "answer") and read.call.plan == failure.number
        return slipped or read.id in ahead

    def source(self, job: Job) -> tuple[StepRecord | None, StepRecord | None]:
        """The step that this one repeats, and a change since then that makes its result doubtful."""
        candidates = self._finished.get(self._signature(job.name, job.arguments))
        if not candidates or (job.tool and job.tool.repeatable):
            return None, None
        if not job.changes and (job.plan != self._failure.number + 1 or ">" in job.id[len(self._failure.scope) :]):
            return None, None
        source = candidates[0]
        between = self._change_since(source) if job.tool else None
        if between is None:
            candidates.popleft()
        return (source, between) if job.changes or between is None else (None, None)

    def earlier_key(self, job: Job) -> str | None:
        """An idempotent step that failed may have taken effect, so its repeat goes under the same key."""
        return self._keys.pop(self._signature(job.name, job.arguments), None) if self._keys else None

    def _change_since(self, source: StepRecord) -> StepRecord | None:
        """One that conflicts with it. For a change, only later plans count: the rest of its own is being repeated."""
        since, resource, last = source.call.seq, source.call.resource, self._state.last_changes
        if source.changes:
            ends = (plan.end.seq for plan in self._state.plans[self._failure.scope] if plan.end)
            since = next(seq for seq in ends if seq > since)
        rivals = [next(reversed(last.values()), None)] if resource is None else [last.get(resource), last.get(None)]
        return next((step for step in rivals if step and step.call.seq > since), None)

    def _signature(self, name: str, arguments: dict[str, Any]) -> Hashable:
        tool = self._catalog.named(name)
        schemas = tool._parameters.schemas if tool else {}
        defaults = {
            key: each["default"] for key, each in schemas.items() if isinstance(each, dict) and "default" in each
        }
        return name, frozen(defaults | arguments)


def frozen(value: Any) -> Hashable:
    """Equal for values that a tool could not tell apart, such as 2 and 2.0, or a list and a tuple."""
    if isinstance(value, dict):
        return frozenset((key, frozen(item)) for key, item in value.items())
    if isinstance(value, list | tuple):
        return tuple(map(frozen, value))
    if isinstance(value, set):
        return frozenset(value)
    if value.is_nan() if isinstance(value, Decimal) else value != value:
        return "NaN", None
    return (bool, value) if isinstance(value, bool) else cast(Hashable, value)
