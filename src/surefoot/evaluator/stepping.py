"""From a call in a plan to a step: its arguments, its id, its turn and its outcome."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from surefoot.evaluator.calls import Call, Outcome
from surefoot.evaluator.meter import Meter
from surefoot.evaluator.order import Order
from surefoot.evaluator.tasks import Path
from surefoot.plan.calls import FORMS
from surefoot.plan.sites import Site
from surefoot.tools.arguments import resource_of
from surefoot.tools.catalog import bind
from surefoot.values.codec import SCALARS, for_plan, plain

Recorded = Callable[[Call], Outcome | None]


def path_text(path: Path) -> str:
    return "".join([f"/{part}" for part in path])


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

    def take(self, site: Site, operands: list[Any], named: dict[str, Any], path: Path, is_tail: bool = False) -> Any:
        arguments = {name: self.copied(value) for name, value in _arguments(site, operands, named).items()}
        call = Call(site.label + path_text(path), site, arguments)
        self._order.before_step(site.access, resource_of(site.tool, arguments) if site.tool else None, is_tail)
        task = self._order.tasks.current
        task.forks += 1
        self._order.taken.put(task.now, call)
        outcome = self._recorded(call) or self._await(call)
        if site.access.changes and is_tail and outcome.error is None:
            self._order.relax()
        if outcome.error is not None:
            raise outcome.error
        self._meter.receive(outcome.size)
        return for_plan(outcome.value)

    def _await(self, call: Call) -> Outcome:
        call.waiter = self._order.tasks.current
        self.wanted.append(call)
        try:
            while call.outcome is None:
                self._order.tasks.park()
        except BaseException:
            self.withdrawn.append(call)
            raise
        finally:
            call.waiter = None
        return call.outcome

    def read_clock(self, site: Site, form: str, operands: list[Any], named: dict[str, Any], path: Path) -> Any:
        zones = [*operands, *named.values()]
        if len(zones) > form.endswith(".now") or named.keys() - {"tz"}:
            raise TypeError(f"{form}() does not take these arguments")
        now: datetime = self.take(site, [], {}, path)
        if zones and zones[0] is not None:
            return now.astimezone(zones[0])
        if form == "date.today":
            return now.date()
        return (now.astimezone(UTC) if form.endswith("utcnow") else now).replace(tzinfo=None)


def _arguments(site: Site, operands: list[Any], named: dict[str, Any]) -> dict[str, Any]:
    if site.tool:
        arguments, faults = bind(site.tool, operands, named)
        if faults:
            raise TypeError(" ".join(message for _, message in faults))
        return arguments
    if site.name == "achieve":
        return {"facts": operands}
    if (form := FORMS.get(site.name)) is None:
        return {}
    assert form.first
    first = operands[0] if operands else named.pop(form.first)
    if not isinstance(first, str):
        raise TypeError(f"{site.name}() takes text first, not a {type(first).__name__}. Write {form.usage}.")
    if form.options is None:
        return {form.first: first, "values": named}
    extras = {"values": operands[1:] or None, "returns": site.returns, **named}
    return {form.first: first} | {name: value for name, value in extras.items() if value is not None}
