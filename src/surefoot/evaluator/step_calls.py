"""Turns a call in a plan into a step: its arguments, its id, its turn and its outcome."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import Any, cast
from uuid import UUID

from surefoot.evaluator.calls import Call, Outcome
from surefoot.evaluator.dependencies import Dependencies
from surefoot.evaluator.limits import Meter
from surefoot.evaluator.natives import member
from surefoot.evaluator.tasks import Abandoned, Path
from surefoot.plan.sites import CLOCK_STEP, Site
from surefoot.tools.arguments import bind
from surefoot.values.codec import SCALARS, for_plan, plain
from surefoot.values.types import Unknown

Recorded = Callable[[Call], Outcome | None]
Then = Callable[[Any], Any] | None
_LONGEST_SLEEP = 10 * 366 * 86_400


def path_text(path: Path) -> str:
    return "/%s" * len(path) % path


class StepCalls:
    """Collects the steps that an evaluation wants started or withdrawn, and hands their results back to the plan."""

    def __init__(self, dependencies: Dependencies, meter: Meter, recorded: Recorded) -> None:
        self.wanted: list[Call] = []
        self.withdrawn: list[Call] = []
        self._dependencies = dependencies
        self._meter = meter
        self._recorded = recorded

    def copied(self, value: Any) -> Any:
        if type(value) in SCALARS:
            return value
        self._meter.weigh(value)
        return plain(value)

    def take(self, site: Site, given: dict[str, Any], path: Path, is_tail: bool = False, then: Then = None) -> Any:
        """Takes a step, and gives its result. `then` is all that the task has left to do with that, and never waits."""
        dependencies, task = self._dependencies, self._dependencies.tasks.current
        if not SCALARS.issuperset(map(type, given.values())):
            given = {name: self.copied(value) for name, value in given.items()}
        call = Call(site.label + path_text(path), site, given, task.statement, task.region.guarded_from is not None)
        dependencies.before_step(site, given, is_tail)
        task.forks += 1
        dependencies.taken.put(task.now, call)
        call.outcome = self._recorded(call)
        if call.outcome is None:
            call.waiter = task
            self.wanted.append(call)
            if then:
                dependencies.tasks.park_until_woken(partial(self._result, call, is_tail, then))
                return None
        else:
            self._meter.retracing = True
        return self._result(call, is_tail, then)

    def _result(self, call: Call, is_tail: bool, then: Then) -> Any:
        try:
            if call.waiter and call.waiter.cut_off:
                raise Abandoned
            while call.outcome is None:
                self._dependencies.tasks.park()
        except BaseException:
            self.withdrawn.append(call)
            raise
        finally:
            call.waiter = None
        if call.outcome.error is not None:
            raise call.outcome.error
        if is_tail and call.site.access.changes:
            self._dependencies.relax()
        self._meter.receive(call.outcome.size)
        value = for_plan(call.outcome.value, self._meter.give_way)
        return then(value) if then else value

    def call_recorded(self, site: Site, form: str, operands: list[Any], named: dict[str, Any], path: Path) -> Any:
        """Calls a function that waits, or gives another result each time. `form` is its name, such as "date.today"."""
        if form == "time.sleep":
            return self.take(site, {"seconds": _seconds(*operands, **named)}, path)
        if not site.recorded:
            return self._read_clock(site, form, operands, named, path)
        if operands or named:
            raise TypeError(f"{form}() takes no arguments")
        result = self.take(site, {}, path)
        if site.name == CLOCK_STEP:
            return result.timestamp()
        return UUID(int=result, version=4) if form == "uuid.uuid4" else member("random", "Random")(result)

    def _read_clock(self, site: Site, form: str, operands: list[Any], named: dict[str, Any], path: Path) -> Any:
        zones = [*operands, *named.values()]
        if len(zones) > form.endswith(".now") or named.keys() - {"tz"}:
            raise TypeError(f"{form}() does not take these arguments")
        now: datetime = self.take(site, {}, path)
        if zones and zones[0] is not None:
            return now.astimezone(zones[0])
        if form == "date.today":
            return now.date()
        return (now.astimezone(UTC) if form.endswith("utcnow") else now).replace(tzinfo=None)


def _seconds(*given: Any, **named: Any) -> float:
    if named or len(given) != 1 or not isinstance(seconds := given[0], int | float | Unknown):
        raise TypeError("sleep() takes one number of seconds")
    if not 0 <= seconds <= _LONGEST_SLEEP:
        raise ValueError("sleep() takes from 0 seconds to 10 years")
    return float(cast(float, seconds))


def arguments_of(site: Site, operands: list[Any], named: dict[str, Any]) -> dict[str, Any]:
    if site.tool:
        arguments, faults = bind(site.tool, operands, named)
        if faults:
            raise TypeError(" ".join(message for _, message in faults))
        return arguments
    return site.form.arguments(operands, named, site.returns) if site.form else {}
