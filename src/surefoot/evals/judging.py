"""Whether a run did what its case expects."""

import inspect
import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

from surefoot.evals.cases import Case, Change
from surefoot.run import Run, Step
from surefoot.tools.tool import Tool
from surefoot.util.blocking import wait_for
from surefoot.values.codec import plain, readable
from surefoot.values.preview import call_text, clip, preview

_ROUNDING = Decimal("1e-12")  # Relative. The same floats, added in another order, differ by less.
_Z = 1.959964  # For 95%.


@dataclass(frozen=True)
class Verdict:
    """Whether a run passes its case."""

    passed: bool
    reason: str = ""  # Why not.


def judge(
    case: Case,
    run: Run,
    *,
    tools: Iterable[Tool] = (),
    free: Collection[str] = (),
    check: Callable[..., Any] | None = None,
    folder: Path | None = None,
    made: Sequence[Step] | None = None,
) -> Verdict:
    """Judge a run by its case.

    `tools` give their parameters' order and defaults. `check` is the function that the case names, loaded.
    `made` are the changes to judge, if they are not just those of the run.
    """
    # A model that cannot be reached has not given up.
    if run.status != case.status or (run._state.finish and run._state.finish.resumable):
        return Verdict(False, _unexpected_end(case, run))
    faults = []
    if case.has_answer and not same_answer(case.answer, run.answer, case.tolerance):
        faults.append(f"Expected {preview(case.answer)}, but the answer is {preview(run.answer)}.")
    if case.changes is not None:
        made = changes_of(run) if made is None else made
        faults += _wrong_changes(case, made, {each.name: each for each in tools}, {*free, *case.free})
    if case.check and not faults:
        faults += _objections(case, run, check, folder)
    return Verdict(not faults, " ".join(faults))


def same_answer(expected: Any, got: Any, tolerance: float = 0.0) -> bool:
    """Whether two answers are equal.

    Dicts and sets are unordered, numbers go by value, tuples are lists, dates are text, and True is not 1.
    """
    return _same(plain(expected), plain(got), tolerance)


def wilson(right: float, total: float) -> tuple[float, float]:
    """The 95% score interval of a rate of success."""
    if not total:
        return 0.0, 1.0
    middle = right + _Z**2 / 2
    spread = _Z * math.sqrt(right * (total - right) / total + _Z**2 / 4)
    low, high = ((middle + side * spread) / (total + _Z**2) for side in (-1, 1))
    return (low if right else 0.0), (high if right < total else 1.0)


def changes_of(run: Run) -> list[Step]:
    """The steps that changed something. One that holds other steps, as a skill does, changes nothing itself."""
    holders = {step.id.rpartition(">")[0] for step in run.steps}
    records = run._state.steps
    return [
        step
        for step in run.steps
        if records[step.id].changes
        and step.id not in holders
        and step.status not in ("reused", "undone")
        and (records[step.id].finished or step.status == "in_doubt")
    ]


def _same(expected: Any, got: Any, tolerance: float) -> bool:
    pair = expected, got
    if all(type(each) in (int, float, Decimal) for each in pair):
        return _same_number(expected, got, tolerance)
    if all(isinstance(each, dict) for each in pair):
        wanted, given = ({str(key): value for key, value in each.items()} for each in pair)
        return (
            len(expected) == len(got)
            and wanted.keys() == given.keys()
            and all(_same(value, given[key], tolerance) for key, value in wanted.items())
        )
    if all(isinstance(each, list | tuple | set | frozenset) for each in pair):
        if len(expected) != len(got):
            return False
        if all(isinstance(each, list | tuple) for each in pair):
            return all(_same(*items, tolerance) for items in zip(expected, got, strict=True))
        wanted_items, given_items = (sorted(each, key=repr) for each in pair)
        return not unpaired(wanted_items, given_items, lambda one, other: _same(one, other, tolerance))[0]
    return (type(expected) is bool) == (type(got) is bool) and bool(_scalar(expected) == _scalar(got))


def _scalar(value: Any) -> Any:
    return value if type(value) in (float, Decimal) else readable(value)


def _same_number(expected: Any, got: Any, tolerance: float) -> bool:
    first, second = (Decimal(repr(each) if type(each) is float else each) for each in (expected, got))
    if not (first.is_finite() and second.is_finite()):
        return str(first) == str(second)
    # A float that stands for an id or a count is exact.
    is_rounded = any(type(each) is float and not each.is_integer() for each in (expected, got))
    slack = _ROUNDING * max(abs(first), abs(second), Decimal(1)) if is_rounded else 0
    return abs(first - second) <= Decimal(str(tolerance)) + slack


def unpaired(
    wanted: Sequence[Any], given: Sequence[Any], fits: Callable[[Any, Any], bool]
) -> tuple[list[Any], list[Any]]:
    """What is left of each when as many as can be are paired. A loose item gives way to one that has no other fit."""
    unused = dict.fromkeys(range(len(given)))
    partners: dict[int, Any] = {}

    def place(item: Any, tried: set[int]) -> bool:
        for index in unused:
            if fits(item, given[index]):
                del unused[index]
                partners[index] = item
                return True
        options = [index for index in partners if index not in tried and fits(item, given[index])]
        tried.update(options)
        for index in options:
            if place(partners[index], tried):
                partners[index] = item
                return True
        return False

    return [item for item in wanted if not place(item, set())], [given[index] for index in unused]


def _unexpected_end(case: Case, run: Run) -> str:
    if run.status == "done":
        return f"The run should be {case.status}, but it answered {preview(run.answer)}."
    if run.pending:
        return f"The run waits for a person ({run.pending[0].kind}): {clip(run.pending[0].message, 400)}"
    if run.wakes_at:
        return "The run waits in a long time.sleep, which an evaluation does not sit out."
    return f"The run {'failed' if run.status == 'failed' else f'is {run.status}'}: {clip(run.error or '', 600)}"


def _wrong_changes(case: Case, made: Sequence[Step], tools: Mapping[str, Tool], free: set[str]) -> list[str]:
    def fits(change: Change, step: Step) -> bool:
        if change.tool != step.tool:
            return False
        schemas = tools[step.tool]._parameters.schemas if step.tool in tools else {}
        defaults = {key: s["default"] for key, s in schemas.items() if isinstance(s, dict) and "default" in s}
        given = defaults | step.arguments
        return all(
            name in given and _same(value, given[name], case.tolerance)
            for name, value in _by_name(change, schemas or step.arguments).items()
            if name not in free and f"{step.tool}.{name}" not in free
        )

    def shown(change: Change) -> str:
        names = tools[change.tool]._parameters.schemas if change.tool in tools else ()
        return call_text(change.tool, _by_name(change, names))

    missing, extra = unpaired(case.changes or (), made, fits)
    lists = {
        "Not done": [shown(change) for change in missing],
        "Not expected": [call_text(step.tool, step.arguments) for step in extra],
        "In doubt": [call_text(step.tool, step.arguments) for step in made if step.status == "in_doubt"],
    }
    return [f"{title}: {clip('; '.join(calls), 600)}." for title, calls in lists.items() if calls]


def _by_name(change: Change, parameters: Iterable[str]) -> dict[str, Any]:
    if isinstance(change.arguments, dict):
        return change.arguments
    names = iter(parameters)
    return {next(names, f"#{number}"): value for number, value in enumerate(change.arguments, 1)}


def call_hook(function: Callable[..., Any], *operands: Any) -> Any:
    """Call a user's function, sync or async, with as many of the operands as it takes."""
    parameters = inspect.signature(function).parameters.values()
    count = sum(
        len(operands) if each.kind is each.VAR_POSITIONAL else each.kind <= each.POSITIONAL_OR_KEYWORD
        for each in parameters
    )
    result = function(*operands[:count])
    return wait_for(result) if inspect.iscoroutine(result) else result


def _objections(case: Case, run: Run, check: Callable[..., Any] | None, folder: Path | None) -> list[str]:
    """Why the case's check fails the run. As from a tool's `verify`, False, text or an error is an objection."""
    if check is None:
        return [f"The check {case.check} was not loaded."]
    try:
        verdict = call_hook(check, run, case, folder)
        if verdict is None or (verdict and not isinstance(verdict, str)):
            return []
    except AssertionError as error:
        verdict = str(error)
    except Exception as error:
        verdict = f"it raised {type(error).__name__}: {error}"
    return [
        f"The check {case.check} failed{f': {clip(verdict, 600)}' if isinstance(verdict, str) and verdict else '.'}"
    ]
