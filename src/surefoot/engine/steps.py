"""Performing one step, whoever asks for it: a plan, a nested plan or an executor. Every safeguard applies here."""

from functools import partial
from typing import Literal

from surefoot import events as e
from surefoot.engine import egress
from surefoot.engine.attempts import call_tool, describe, finish, prepared
from surefoot.engine.calling import kept
from surefoot.engine.doubts import confirm, settle
from surefoot.engine.failures import type_names
from surefoot.engine.jobs import REPEATED, SETTLED, Job, idempotency_key, outcome_of
from surefoot.engine.noting import note_tools
from surefoot.engine.repeats import Repeats, question
from surefoot.engine.session import Session
from surefoot.engine.signals import Denied
from surefoot.engine.state import OPEN, StepRecord
from surefoot.errors import RunBusy, StoreError
from surefoot.evaluator.calls import Outcome
from surefoot.team import Review
from surefoot.tools.arguments import ArgumentError
from surefoot.values.codec import encode, plain
from surefoot.values.preview import call_text
from surefoot.values.unknown import MARK


async def perform(session: Session, job: Job) -> Outcome:
    """Raises Suspended if the step waits for a person. Performing it again then goes on from where it was."""
    steps = session.state.steps
    if (step := steps.get(job.id)) and step.unsettled and (step.call.effect == "write" or step.id in session.changes):
        await settle(session, step)
    if step is None or step.status not in SETTLED:
        is_settled = step is None and job.repeats and await _settled_by_the_past(session, job, job.repeats)
        job.key = (step and step.call.key) or job.key or _key(session, job)
        if not is_settled and not (session.state.start.dry_run and _skipped(session, job)):
            await (_use_tool(session, job) if job.tool and not job.nested else _execute(session, job))
    if awaits_review(session, step := steps[job.id]):
        plans, start = session.state.plans[""], session.state.start
        review = Review(
            subject="result",
            goal=start.goal,
            plan=plans[-1].accepted.text if plans else "",
            value=plain(step.result),
            tool=job.name,
            arguments=plain(job.arguments),
        )
        await session.setup.review(session, f"result:{job.id}", review)
    return outcome_of(step)


def awaits_review(session: Session, step: StepRecord) -> bool:
    critic = session.setup.critic
    if critic is None or step.status != "done" or step.call.tool not in critic.results:
        return False
    return f"result:{step.id}" not in session.state.reviews


def _key(session: Session, job: Job) -> str:
    acting = session.setup.acting
    earlier = acting and acting.is_action(job.tool) and acting.monitor(session).earlier_key(job)
    return earlier or idempotency_key(session.state.id, job.id)


def _reach(session: Session, job: Job) -> None:
    if job.id not in session.state.steps:
        session.record(job.event())


async def _settled_by_the_past(session: Session, job: Job, rule: Repeats) -> bool:
    """Whether the step has taken an earlier one's outcome, or has been sent back as a possible repeat."""
    while not (source := rule.source(job)) and (earlier := rule.uncertain(job)):
        if earlier.call.effect == "idempotent" and rule.earlier.is_same(job.name, job.arguments, earlier):
            job.key = earlier.call.key  # Under which the two calls are one change.
            break
        await confirm(session, earlier, job)
    if source:
        session.record(job.event(), e.StepReused(step=job.id, source=source.id))
    elif source := rule.repeated(job):
        session.record(job.event(), e.StepFailed(step=job.id, error=question(job, source), types=[REPEATED]))
    return source is not None


def _skipped(session: Session, job: Job) -> bool:
    if not (job.changes or MARK in encode(job.arguments)):
        return False
    _reach(session, job)
    session.record(e.StepDropped(step=job.id, status="skipped"))
    return True


async def _use_tool(session: Session, job: Job) -> None:
    assert job.tool
    if job.tool.name not in session.state.tools:
        note_tools(session, [job.tool])
    try:
        first = prepared(session, job)
    except ArgumentError as error:
        _fail(session, job, error)
        return
    objection = egress.objection(session, job)
    if job.tool.approval or job.suspect or objection or (job.changes and job.asks_for_changes):
        _reach(session, job)
        suspect = {argument: sorted(sources) for argument, sources in job.suspect.items()}
        notes = "".join(f" {name!r} may derive from untrusted {' and '.join(by)}." for name, by in suspect.items())
        message = f"Run {call_text(job.name, job.arguments)}?{notes} {objection or ''}".rstrip()
        details = {"untrusted": suspect, "routine": not (job.tool.approval or suspect or objection)}
        decided = session.decision(f"step:{job.id}", "step", message, step=job.id, details=details)
        if decided.decision == "deny":
            return
    if (acting := session.setup.acting) and acting.is_action(job.tool):
        await acting.monitor(session).perform(job, partial(call_tool, session, job, first))
    else:
        await call_tool(session, job, first)


async def _execute(session: Session, job: Job) -> None:
    if (step := session.state.steps.get(job.id)) is None or not step.attempts:
        session.afford("steps")
        session.record(job.event(e.StepStarted))
    try:
        result = await (job.nested.perform if job.nested else session.setup.executors[job.name])(session, job)
    except (StoreError, RunBusy):
        raise
    except Denied as denial:
        await settle_changes(session, f"{job.id}>")
        session.record(e.StepFailed(step=job.id, error=str(denial), denied=True))
    except Exception as error:
        await settle_changes(session, f"{job.id}>")
        _fail(session, job, error)
    else:
        finish(session, job, kept(job.name, result, session.setup.secrets))


def _fail(session: Session, job: Job, error: BaseException) -> None:
    _reach(session, job)
    session.record(e.StepFailed(step=job.id, error=describe(session, error), types=type_names(error)))


async def settle_changes(session: Session, scope: str) -> None:
    """Before anyone plans on or finishes, what came of every change that was started must be known."""
    await session.changes_ended(scope)
    for step in session.state.unsettled(scope):
        tool = session.setup.catalog.named(step.call.tool)
        if step.call.effect == "write" or tool is None:
            await settle(session, step)
        else:
            call = step.call
            job = Job(step.id, call.tool, tool, call.arguments, call.title, call.plan, call.line, key=call.key)
            await call_tool(session, job, prepared(session, job))


def drop_open_steps(session: Session, scope: str, status: Literal["discarded", "cancelled"] = "discarded") -> None:
    """Nothing will come back for these, or for what they asked. A change in doubt stays so."""
    state = session.state
    for request in list(state.pending.values()):
        asked = request.asked
        waiting = asked.details.get("before") if asked.about == "in_doubt" else asked.step
        if waiting and waiting.startswith(scope):
            session.record(e.RequestWithdrawn(request=asked.request))
    for step in list(state.steps.values()):
        if step.status in OPEN and not step.unsettled and step.id.startswith(scope):
            session.record(e.StepDropped(step=step.id, status="in_doubt" if step.held and step.changes else status))
