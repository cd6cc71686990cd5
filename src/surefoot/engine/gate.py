"""A yes binds: each call that needs one is held against what was shown, just before it starts."""

import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from inspect import iscoroutinefunction
from typing import Any, NamedTuple

from surefoot import events as e
from surefoot.engine import egress
from surefoot.engine.jobs import Job
from surefoot.engine.session import Session
from surefoot.engine.signals import Suspended
from surefoot.engine.state import LEFT_OUT, RequestRecord, RunState
from surefoot.engine.threads import invoke
from surefoot.tools.arguments import with_defaults
from surefoot.values.codec import plain, same

LATER = re.compile(r"<known after [^<>]*(?:>\d[^<>]*)*>")  # In a change's argument, the part that is not yet known.


class Ruling(NamedTuple):
    """What has been decided about one change of a request."""

    change: dict[str, Any]
    request: RequestRecord
    is_left_out: bool
    amendments: Mapping[str, Any]
    is_patched: bool  # Its plan has been mended since, so what was unknown may now come from anywhere.

    @property
    def as_approved(self) -> dict[str, Any]:
        """The change with its amendments."""
        return self.change | {"arguments": self.change["arguments"] | dict(self.amendments), "unknown": self._unknown}

    def is_about(self, job: Job) -> bool:
        """Whether a call agrees with all that was shown of this change."""
        given, known = arguments_of(job) | dict(self.amendments), self.as_approved["arguments"]
        return (
            job.name == self.change["tool"]
            and given.keys() == known.keys() | self._unknown.keys()
            and all(same(given[name], value) for name, value in known.items())
            and all(_fits(given[name], form) for name, form in self._unknown.items())
        )

    def covers(self, job: Job, concerns: "Concerns") -> bool:
        """What needs a person must have been shown to one as such, and whole."""
        if self.request.expired or (self._unknown and (self.is_patched or concerns.needs_person)):
            return False
        if concerns.needs_person and (not self.change["needs_person"] or self.request.asked.about == "plan"):
            return False
        return set(concerns.warnings) <= set(self.change["warnings"]) and self.is_about(job)

    def leaves_out(self, job: Job) -> bool:
        """A yes may expire, but not a no. Fresh reads can bring another change to its place, though."""
        return self.is_left_out and (not self.request.expired or self.is_about(job))

    @property
    def _unknown(self) -> dict[str, Any]:
        return {name: form for name, form in self.change["unknown"].items() if name not in self.amendments}


class Concerns(NamedTuple):
    """Why only a person can approve a call."""

    needs_person: bool
    warnings: list[str]


class Gate:
    """The decisions as they stood when an evaluation began. A later one takes effect in the next evaluation."""

    def __init__(self, session: Session, since: int) -> None:
        self.rulings = rulings(session.state, since)
        self.decided = session.state.decided
        self.waiting: dict[str, Job] = {}  # The calls that no decision covers.
        self._session = session

    async def admit(self, job: Job) -> Job | None:
        """The call as it is to be made, or None if it has been settled instead. Raises Suspended if it must wait."""
        session = self._session
        if (alone := session.state.requests.get(f"step:{job.id}")) and alone.decided:  # In stores of format 1.
            return job if alone.decided.decision == "approve" else None
        ruling, concerns = self.rulings.get(job.id), await concerns_of(session, job)
        reached = [] if job.id in session.state.steps else [job.event()]
        if ruling and (decided := ruling.request.decided) and decided.decision == "deny":
            session.record(*reached, e.StepFailed(step=job.id, error=decided._denial("this step"), denied=True))
            return None
        if ruling and ruling.leaves_out(job):
            session.record(*reached, e.StepDropped(step=job.id, status="skipped", reason=LEFT_OUT))
            return None
        if ruling and ruling.covers(job, concerns):
            job = job.amended(job.arguments | dict(ruling.amendments)) if ruling.amendments else job
            if ruling.amendments and (reason := session.setup.forbids(job.name, arguments_of(job))):
                session.record(*reached, e.StepFailed(step=job.id, error=reason, denied=True))
                return None
            return job
        if not (job.is_routine or concerns.needs_person):
            return job
        if reached:
            session.record(*reached)
        self.waiting[job.id] = job
        raise Suspended


def requests_of(state: RunState, scope: str) -> list[RequestRecord]:
    """Those about the changes of a scope's latest plan."""
    since = state.plans[scope][-1].accepted.seq
    own = (each for each in state.requests.values() if each.asked.seq > since)
    return [each for each in own if each.asked.changes is not None and each.asked.details["scope"] == scope]


def rulings(state: RunState, since: int) -> dict[str, Ruling]:
    """By step. A denial ends its plan, so the plan that was accepted at `since` may ask again."""
    found = {}
    for request in state.requests.values():
        asked, decided = request.asked, request.decided
        if not (asked.changes and decided):
            continue
        if decided.decision == "approve" or (decided.decision == "deny" and asked.seq > since):
            for change, is_left_out, amendments in choices(asked.changes, decided):
                own = change.get("amended", {}) | amendments
                found[change["step"]] = Ruling(change, request, is_left_out, own, asked.seq < since)
    return found


def choices(changes: list[dict[str, Any]], decided: e.Decided) -> Iterator[tuple[dict[str, Any], bool, dict[str, Any]]]:
    """Each change that is yet to be made, whether the decision leaves it out, and the arguments that it amends."""
    chosen = decided.value if isinstance(decided.value, dict) else {}
    only, amendments = set(chosen.get("only", ())), chosen.get("arguments", {})
    for change in changes:
        if not change["done"]:
            yield change, "only" in chosen and change["id"] not in only, amendments.get(change["id"], {})


def arguments_of(job: Job) -> dict[str, Any]:
    return with_defaults(job.tool, job.arguments) if job.tool else job.arguments


async def concerns_of(session: Session, job: Job, is_whole: bool = True) -> Concerns:
    """Unless its arguments are all known, a tool's own `approval` function cannot yet be asked."""
    warnings = [f"{name!r} may derive from untrusted {' and '.join(sorted(by))}." for name, by in job.suspect.items()]
    warnings += [each.warning for each in job.left_open]
    with suppress(*[Exception] * (not is_whole)):
        warnings += filter(None, [egress.objection(session, job)])
    rule = job.tool.approval if job.tool else False
    if warnings or not callable(rule) or not is_whole:
        return Concerns(bool(warnings) or rule is True, warnings)
    try:
        call = partial(rule, plain(arguments_of(job)), session.setup.context)
        return Concerns(bool(await invoke(call, is_async=iscoroutinefunction(rule))), [])
    except Exception as error:
        cause = session.setup.secrets.describe(error)
        logging.getLogger("surefoot").warning("The approval function of %s failed: %s", job.name, cause)
        return Concerns(True, [])


def _fits(value: Any, form: Any) -> bool:
    """Whether it agrees with all that was known of it."""
    if isinstance(form, str) and LATER.search(form):
        return bool(LATER.fullmatch(form)) or (isinstance(value, str) and _has_pieces(value, LATER.split(form)))
    if isinstance(form, dict) and isinstance(value, dict):
        return form.keys() == value.keys() and all(_fits(value[key], each) for key, each in form.items())
    if isinstance(form, list | tuple) and isinstance(value, list | tuple):
        return len(form) == len(value) and all(map(_fits, value, form))
    return same(value, form)


def _has_pieces(text: str, pieces: list[str]) -> bool:
    first, *middle, last = pieces
    at = len(first)
    for piece in middle:
        if (at := text.find(piece, at)) < 0:
            return False
        at += len(piece)
    return text.startswith(first) and text[at:].endswith(last)
