"""From a call in a plan to a step: its arguments, its id, its turn and its outcome."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import Any

from surefoot.evaluator.calls import Call, Outcome
from surefoot.evaluator.dependencies import Order
from surefoot.evaluator.limits import Meter
from surefoot.evaluator.tasks import Abandoned, Path
from surefoot.plan.sites import Site
from surefoot.tools.catalog import bind
from surefoot.values.codec import SCALARS, for_plan, plain

Recorded = Callable[[Call], Outcome | None]
Then = Callable[[Any], Any] | None


def path_text(path: Path) -> str:
    return "/%s" * len(path) % path


class Stepping:
    def __init__(self, order: Order, meter: Meter, recorded: Recorded) -> None:
        self.wanted: list[Call] = []
        self.withdrawn: list[Call] = []
        self._order = order
        self._meter = meter
        self._recorded = recorded

    def copied(self, value: Any) -> Any:
        if type(value) in SCALARS:
            return value
        self._meter.weigh(value)
        return plain(value)

    def take(self, site: Site, given: dict[str, Any], path: Path, is_tail: bool = False, then: Then = None) -> Any:
        """The step's result. `then` is all that the current task has left to do with that, and never waits."""
        order, task = self._order, self._order.tasks.current
        if not SCALARS.issuperset(map(type, given.values())):
            given = {name: self.copied(value) for name, value in given.items()}
        call = Call(site.label + path_text(path), site, given, task.statement)
        order.before_step(site, given, is_tail)
        task.forks += 1
        order.taken.put(task.now, call)
        call.outcome = self._recorded(call)
        if call.outcome is None:
            call.waiter = task
            self.wanted.append(call)
            if then:
                order.tasks.park_until_woken(partial(self._result, call, is_tail, then))
                return None
        else:
            self._meter.retracing = True
        return self._result(call, is_tail, then)

    def _result(self, call: Call, is_tail: bool, then: Then) -> Any:
        try:
            if call.waiter and call.waiter.cut_off:
                raise Abandoned
            while call.outcome is None:
                self._order.tasks.park()
        except BaseException:
            self.withdrawn.append(call)
            raise
        finally:
            call.waiter = None
        if call.outcome.error is not None:
            raise call.outcome.error
        if is_tail and call.site.access.changes:
            self._order.relax()
        self._meter.receive(call.outcome.size)
        value = for_plan(call.outcome.value)
        return then(value) if then else value

    def read_clock(self, site: Site, form: str, operands: list[Any], named: dict[str, Any], path: Path) -> Any:
        zones = [*operands, *named.values()]
        if len(zones) > form.endswith(".now") or named.keys() - {"tz"}:
            raise TypeError(f"{form}() does not take these arguments")
        now: datetime = self.take(site, {}, path)
        if zones and zones[0] is not None:
            return now.astimezone(zones[0])
        if form == "date.today":
            return now.date()
        return (now.astimezone(UTC) if form.endswith("utcnow") else now).replace(tzinfo=None)


def arguments_of(site: Site, operands: list[Any], named: dict[str, Any]) -> dict[str, Any]:
    if site.tool:
        arguments, faults = bind(site.tool, operands, named)
        if faults:
            raise TypeError(" ".join(message for _, message in faults))
        return arguments
    return site.form.arguments(operands, named, site.returns) if site.form else {}
