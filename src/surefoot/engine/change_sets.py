"""Foreseeing a plan's changes, with their real arguments, and putting them into words.

The plan is rehearsed with stand-ins for the results that are not yet known. Where it branches on one, it is rehearsed
each way, and what follows is uncertain. A read that waits behind a change about something else is made ahead, only to
tell what is to come: the plan still makes its own, and the gate asks again if that leads elsewhere.
"""

import asyncio
import re
import secrets
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from inspect import iscoroutinefunction
from typing import Any

from surefoot.engine.gate import LATER, Ruling, arguments_of, concerns_of
from surefoot.engine.jobs import Job, outcome_of
from surefoot.engine.rehearsal import Rehearsal
from surefoot.engine.repeats import Changes
from surefoot.engine.session import Session
from surefoot.engine.state import OPEN, StepRecord, lineage
from surefoot.engine.step_runner import perform_all
from surefoot.engine.threads import invoke
from surefoot.errors import Uncatchable
from surefoot.evaluator.calls import Call, Failed, Outcome
from surefoot.limits import LimitExceeded
from surefoot.tools.arguments import with_defaults
from surefoot.tools.context import Preview, PreviewContext, takes_two
from surefoot.util.english import counted
from surefoot.values.codec import encode, plain, same
from surefoot.values.preview import clip, preview
from surefoot.values.types import MARK, Unknown, marked_steps

# How each rehearsal answers the first, second and later question about one result. Together they follow `elif`s.
_GUESSES: tuple[Callable[[int], bool], ...] = (lambda _: True, lambda _: False, lambda n: n == 2, lambda n: n == 3)
_MOST_GUESSES = 5000
_MOST_ROUNDS = 4  # Of reads that are made ahead, each of which may lead to more.
_SOME_STEP = "<known after an earlier step>"
_PREVIEW_SECONDS = 2
_LONGEST_VALUE, _LONGEST_SUMMARY, _LONGEST_DIFF = 400, 2000, 200_000


class _Endless(Uncatchable):
    """A loop that only a result would end."""


@dataclass
class Foreseen:
    """A call that is to come. The `unknown` arguments have text in place of the results that they wait for."""

    job: Job
    unknown: frozenset[str] = frozenset()
    branch: object = None  # If it rests on a guess, the way of guessing that first led to it.

    @property
    def certain(self) -> bool:
        return self.branch is None


async def foresee(
    session: Session,
    rehearsal: Callable[[], Rehearsal],
    job_for: Callable[[Call], Job],
    waiting: Mapping[str, Job],
    decided: Mapping[str, Ruling],
) -> list[Foreseen]:
    """In the plan's order. `waiting` has the calls that the real evaluation has come to, at any depth."""
    found: dict[str, Foreseen] = {}
    for guess in _GUESSES:
        for rounds_left in reversed(range(_MOST_ROUNDS if waiting and not session.state.start.dry_run else 1)):
            attempt = _Attempt(session, job_for, guess, decided)
            end = await rehearsal().run(attempt.stand_in, lenient=True)
            if not (rounds_left and (reads := attempt.worth_reading())):
                break
            await perform_all(session, reads)
        is_endless = isinstance(end, Failed) and isinstance(end.error, _Endless | LimitExceeded)
        for step_id, each in attempt.calls.items():
            if each.certain or not is_endless:
                found[step_id] = _merged(found[step_id], each) if step_id in found else each
        if not attempt.guesses:
            break
    places = {step_id: index for index, step_id in enumerate(found)}
    found |= {step_id: Foreseen(job) for step_id, job in waiting.items()}

    def place(step_id: str) -> int:
        return next((places[each] for each in lineage(step_id) if each in places), -1)

    return [found[step_id] for step_id in sorted(found, key=place)]


class _Attempt:
    """One rehearsal, with one way of guessing."""

    def __init__(
        self,
        session: Session,
        job_for: Callable[[Call], Job],
        guess: Callable[[int], bool],
        decided: Mapping[str, Ruling],
    ) -> None:
        self.calls: dict[str, Foreseen] = {}
        self.guesses = 0
        self._state, self._job_for, self._guess, self._decided = session.state, job_for, guess, decided
        self._asked: Counter[str] = Counter()
        self._skipped: set[str] = set()
        self._readable: dict[str, Job] = {}
        self._named: set[Hashable] | None = set()  # The values in the changes so far, unless some are unknown.
        self._has_read_ahead = False
        self._own = str(10**18 + secrets.randbelow(10**18))  # So that no text can pass for a stand-in, and go unseen.
        self._marks = re.compile(rf"{MARK}(\S*) {self._own}>")

    def stand_in(self, call: Call) -> Outcome:
        text, ruling = encode(call.arguments), self._decided.get(call.id)
        if self._needs_left_out(text):
            self._skipped.add(call.id)
            return Outcome(Unknown(call.id))
        job, unknown = self._job_for(call), frozenset[str]()
        if self._own in text:
            unknown = frozenset(name for name, value in job.arguments.items() if self._own in encode(value))
            job.arguments = job.arguments | {name: self._in_words(job.arguments[name]) for name in unknown}
        if ruling and ruling.leaves_out(job):
            return Outcome(Unknown(call.id))
        if call.site.access.changes:
            self._named = None if unknown or not job.tool or self._named is None else self._named
            if self._named is not None:
                self._named.update(_values(job.arguments))
        elif not (unknown or self.guesses) and (result := self._read_ahead(job)):
            return result
        self.calls[call.id] = Foreseen(job, unknown, self._guess if self.guesses or self._has_read_ahead else None)
        return Outcome(Unknown(f"{call.id} {self._own}", self._decide))

    def _read_ahead(self, job: Job) -> Outcome | None:
        """Only a read that names things of its own, and none that an earlier change names."""
        values = set(_values(job.arguments))
        if not job.tool or job.nested or job.needs_a_look or not (values and self._named) or values & self._named:
            return None
        step_id = f"{job.id}~ahead{self._state.asked}"
        if (step := self._state.steps.get(step_id)) is None or step.status in OPEN:
            self._readable[job.id] = Job(step_id, job.name, job.tool, job.arguments, job.title, job.plan, job.line)
        elif step.status == "done" and same(step.planned, job.arguments):
            self._has_read_ahead = True
            return outcome_of(step)
        return None

    def worth_reading(self) -> list[Job]:
        """The reads that could be made ahead, if one has a say in a change or a choice."""
        changes = (each for each in self.calls.values() if each.unknown and each.job.changes)
        marks = {mark for each in changes for mark in LATER.findall(encode(each.job.arguments))}
        has_say = (f"<known after {step}>" in marks or f"{step} {self._own}" in self._asked for step in self._readable)
        return list(self._readable.values()) if any(has_say) else []

    def _needs_left_out(self, text: str) -> bool:
        if not self._state.has_left_out:
            return False
        return any(step in self._skipped or step in self._state.steps for step in marked_steps(text))

    def _decide(self, step: str) -> bool:
        self.guesses += 1
        self._asked[step] += 1
        if self.guesses > _MOST_GUESSES:
            raise _Endless
        return self._guess(self._asked[step])

    def _in_words(self, value: Any) -> Any:
        if isinstance(value, str):
            words = self._marks.sub(r"<known after \1>", value)
            return _SOME_STEP if self._own in words else words
        if isinstance(value, list | tuple):
            return list(map(self._in_words, value))
        if isinstance(value, dict) and self._own not in encode(list(value)):
            return {key: self._in_words(each) for key, each in value.items()}
        return f"<known after {found[1]}>" if (found := self._marks.search(encode(value))) else value


def _values(value: Any) -> Iterator[Hashable]:
    if isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _values(each)
    elif value is not None and not isinstance(value, bool):
        yield str(value)


def _merged(first: Foreseen, second: Foreseen) -> Foreseen:
    """What two rehearsals agree on."""
    one, other = first.job.arguments, second.job.arguments
    if differing := {name for name in one.keys() & other.keys() if not same(one[name], other[name])}:
        first.job.arguments = one | dict.fromkeys(differing, _SOME_STEP)
    return replace(first, unknown=first.unknown | differing)


async def described(
    session: Session, calls: Iterable[Foreseen], decided: Mapping[str, Ruling], done: Iterable[StepRecord] = ()
) -> list[dict[str, Any]]:
    """Those of the calls that need a yes and have none, as a request holds them. `done` are listed before them."""
    changes = [as_made(session, step, str(number)) for number, step in enumerate(done, 1)]
    signature, previews = Changes(session.setup.catalog).signature, _Previews(session)
    made = (step for step in session.state.steps.values() if step.changes and (step.finished or step.uncertain))
    seen: set[Hashable] = {signature(step.call.tool, step.call.arguments) for step in made}
    numbers: dict[str, str] = {}
    for each in calls:
        job, ruling = each.job, decided.get(each.job.id)
        if not (job.is_routine or job.needs_a_look):
            continue
        concerns = await concerns_of(session, job, not each.unknown)
        # What needs a person cannot be foreseen until it is whole.
        is_asked = job.is_routine or (concerns.needs_person and not each.unknown)
        if not is_asked or (ruling and ruling.covers(job, concerns)):
            continue
        amended = dict(ruling.amendments) if ruling and ruling.request.expired and ruling.is_about(job) else {}
        given, unknown = arguments_of(job) | amended, each.unknown - amended.keys()
        if amended and not concerns.needs_person:
            concerns = await concerns_of(session, job.amended(given), not unknown)
        key = signature(job.name, given)
        # An amendment brings another diff. Whether a yes is stale shows in that of the call as it was asked about.
        compared = await previews.of(job, ruling.change["arguments"], object()) if ruling and amended else None
        words = Preview() if unknown and job.tool else await previews.of(job, given, each.branch)
        numbers[job.id] = str(len(changes) + 1)
        changes.append(
            {
                "id": numbers[job.id],
                "step": job.id,
                "tool": job.name,
                "arguments": {name: value for name, value in given.items() if name not in unknown},
                "unknown": {name: value for name, value in given.items() if name in unknown},
                "amended": amended,  # Under an earlier request, whose yes has expired.
                "certain": each.certain,
                "summary": words.summary or _call(job.name, given, unknown, numbers),
                "diff": words.diff,
                "undoable": bool(job.tool and (job.tool.undo or not job.changes)),
                "done": False,
                "may_repeat": (job.changes and not unknown and key in seen) or bool(job.left_open),
                "needs_person": concerns.needs_person,
                "warnings": concerns.warnings,
                "untrusted": {name: sorted(sources) for name, sources in job.suspect.items()},
            }
        )
        changes[-1] |= {"unamended_diff": compared.diff} if compared else {}
        seen.add(key)
    scrubbed: list[dict[str, Any]] = session.setup.secrets.scrub(changes)
    return scrubbed


def as_made(session: Session, step: StepRecord, number: str) -> dict[str, Any]:
    call, tool = step.call, session.setup.catalog.named(step.call.tool)
    given = with_defaults(tool, call.arguments) if tool else call.arguments
    about = {"id": number, "step": step.id, "tool": call.tool, "arguments": given, "summary": _call(call.tool, given)}
    return about | {"undoable": bool(tool and tool.undo), "done": True}


def _call(
    tool: str, arguments: Mapping[str, Any], unknown: Iterable[str] = (), numbers: Mapping[str, str] | None = None
) -> str:
    """Each argument has room of its own, so that a long one cannot push another out of sight."""

    def numbered(mark: re.Match[str]) -> str:
        step = mark[0].removeprefix("<known after ")[:-1]
        return f"<known after {(numbers or {}).get(step, step if ' ' in step else f'step {step}')}>"

    parts = {name: preview(value, _LONGEST_VALUE) for name, value in arguments.items()}
    for name in unknown:
        is_whole = isinstance(arguments[name], str) and LATER.fullmatch(arguments[name])
        parts[name] = LATER.sub(numbered, arguments[name] if is_whole else parts[name])
    return f"{tool}({', '.join(f'{name}={text}' for name, text in parts.items())})"


class _Previews:
    """Tools' own words for their calls. Where those fail, the plain call stands in their place."""

    def __init__(self, session: Session) -> None:
        self._contexts: dict[object, PreviewContext] = {None: PreviewContext(**vars(session.setup.context))}
        self._hung: set[str] = set()

    async def of(self, job: Job, arguments: dict[str, Any], branch: object) -> Preview:
        if job.is_shown_whole:  # A summary would cut its text short.
            return Preview("", "\n".join(map(str, arguments.values())))
        if not (job.tool and (function := job.tool.preview)) or job.name in self._hung:
            return Preview()
        if branch not in self._contexts:  # One branch must not build on another's changes.
            self._contexts[branch] = replace(self._contexts[None], notes=dict(self._contexts[None].notes))
        call = partial(function, plain(arguments), *[self._contexts[branch]] * takes_two(function))
        try:
            async with asyncio.timeout(_PREVIEW_SECONDS) as deadline:
                words = await invoke(call, is_async=iscoroutinefunction(function))
        except Exception:
            self._hung.update([job.name] * deadline.expired())
            return Preview()
        summary, diff = words if isinstance(words, Preview) else (words, None)
        summary = clip(summary.strip().replace("\n", "\\n"), _LONGEST_SUMMARY) if isinstance(summary, str) else ""
        return Preview(summary, clip(diff, _LONGEST_DIFF) if isinstance(diff, str) else None)


def in_words(run_id: str, changes: list[dict[str, Any]]) -> str:
    count = sum(not change["done"] for change in changes)
    width = len(str(len(changes)))
    lines = (f"  {change['id']:>{width}}  {in_a_line(change)}" for change in changes)
    return "\n".join([f"Run {run_id} will make {counted(count, 'change')}:", *lines])


def in_a_line(change: dict[str, Any]) -> str:
    if change["done"]:
        return f"{change['summary']}  (done already, and not made again)"
    flags = {
        "may not come": not change["certain"],
        "may repeat an earlier change": change["may_repeat"],
        "cannot be undone": not change["undoable"],
    }
    notes = "; ".join(text for text, holds in flags.items() if holds)
    return " ".join([change["summary"], *[f" ({notes})"] * bool(notes), *change["warnings"]])
