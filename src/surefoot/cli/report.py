"""A command's last words: the answer on stdout, and on stderr where the run stands and how to go on."""

from collections.abc import Callable, Set

from surefoot.cli import requests
from surefoot.cli.invocation import Invocation
from surefoot.cli.status import Status
from surefoot.formatting import brief_notes, duration, spending, whole_call
from surefoot.run import Run
from surefoot.util.english import counted
from surefoot.values.codec import readable
from surefoot.values.preview import call_text, preview

# The set holds what the person has seen in full already: the texts of plans, and the ids of requests.
Conclusion = Callable[[Invocation, Run, Set[str]], Status]
_STATUSES = {"done": Status.DONE, "waiting": Status.WAITING}
_STYLES = {"done": "green", "waiting": "yellow"}
_MOST_REQUESTS = 20


def outcome(invocation: Invocation, run: Run, seen: Set[str]) -> Status:
    streams, finish = invocation.streams, run._state.finish
    if run._state.start.dry_run:
        _list_skipped(invocation, run)
    _list_not_undone(invocation, run)
    _list_pending(invocation, run, seen)
    streams.say(_summary(run), _STYLES.get(run.status, "red"))
    if run.error:
        streams.say(run.error if run.status == "done" else f"error: {run.error}", "" if run.status == "done" else "red")
    if run.status == "failed" and run.answer is not None:
        streams.say(f"The best attempt at an answer: {preview(run.answer, 2000)}")
    if finish is None or finish.resumable:
        _say_how_to_go_on(invocation, run)
    put_answer(invocation, run)
    return _STATUSES.get(run.status, Status.FAILED)


def put_answer(invocation: Invocation, run: Run) -> None:
    for note in brief_notes(run.notes):
        invocation.streams.say(f"note: {note}", "yellow")
    if invocation.as_json:
        invocation.streams.put_json(run.to_dict())
    elif run.status == "done" and isinstance(run.answer, str):
        invocation.streams.put_text(run.answer)
    elif run.status == "done" and not run.error:  # A dry run may stop short of an answer.
        invocation.streams.put_json(readable(run.answer))


def plan(invocation: Invocation, run: Run, seen: Set[str]) -> Status:
    request = next((request for request in run.pending if request.kind == "plan"), None)
    if request is None:
        return outcome(invocation, run, seen)
    streams = invocation.streams
    if invocation.as_json:
        streams.put_json(run.to_dict())
    else:
        streams.put_text(request.plan or "")
    for flow in requests.details(run, request)["flows"]:
        streams.say(f"note: {flow}")
    streams.say(f"The plan passes the check, and no step has run. {spending(run.usage)}.")
    if invocation.store != ":memory:":
        streams.say(f"Run it with: {invocation.command_line('resume', run.id, '--yes')}")
    return Status.DONE


def undoing(invocation: Invocation, run: Run, seen: Set[str]) -> Status:
    _list_not_undone(invocation, run)
    _list_pending(invocation, run, seen)
    undone = sum(step.status == "undone" for step in run.steps)
    standing = f", and {len(run.not_undone):,} could not be" if run.not_undone else ""
    invocation.streams.say(f"Run {run.id}: {counted(undone, 'change')} undone{standing}.")
    if run.status == "waiting":
        _say_how_to_go_on(invocation, run)
    if invocation.as_json:
        invocation.streams.put_json(run.to_dict())
    return Status.WAITING if run.status == "waiting" else Status.FAILED if run.not_undone else Status.DONE


def interruption(invocation: Invocation, run: Run) -> Status:
    in_doubt = {request.id for request in run.pending if request.kind == "in_doubt"}
    if in_doubt:
        _list_pending(invocation, run, {request.id for request in run.pending} - in_doubt)
    if run.status == "running" and not run.interrupted:
        cancel = invocation.command_line("cancel", run.id)
        invocation.streams.say(f"The workers go on with run {run.id}. To stop it: {cancel}", "yellow")
    else:
        invocation.streams.say(f"Interrupted. Run {run.id} keeps all that it has done.", "yellow")
        _say_how_to_go_on(invocation, run)
    if invocation.as_json:
        invocation.streams.put_json(run.to_dict())
    return Status.INTERRUPTED


def _summary(run: Run) -> str:
    state = run._state
    status = {"done": "is done", "waiting": "waits for a person", "cancelled": "was cancelled"}.get(
        run.status, run.status
    )
    steps = counted(sum(bool(step.attempts) for step in state.steps.values()), "step")
    return f"Run {run.id} {status}: {steps} in {duration(state.seconds)}, {spending(run.usage)}."


def _list_skipped(invocation: Invocation, run: Run) -> None:
    skipped = [step for step in run.steps if step.status == "skipped"]
    invocation.streams.say(f"This was a dry run. {counted(len(skipped), 'step')} would follow{':' if skipped else '.'}")
    for step in skipped:
        invocation.streams.quote(whole_call(step.tool, step.arguments), f"  {step.id}  ")


def _list_not_undone(invocation: Invocation, run: Run) -> None:
    for step_id, reason in run.not_undone.items():
        call = run._state.steps[step_id].call
        invocation.streams.say(f"Not undone: step {step_id}, {call_text(call.tool, call.arguments)}: {reason}", "red")


def _list_pending(invocation: Invocation, run: Run, seen: Set[str]) -> None:
    streams = invocation.streams
    for request in run.pending[:_MOST_REQUESTS]:
        if request.id in seen:
            streams.say(f"{requests.title(request)} is left open.")
        else:
            requests.describe(streams, run, request, with_plan=request.plan not in seen)
        if invocation.store != ":memory:":
            for way in requests.ways(invocation, run, request):
                streams.say(f"    {way}", "dim")
    if (more := len(run.pending) - _MOST_REQUESTS) > 0:
        streams.say(f"And {counted(more, 'more request')}: {invocation.command_line('show', run.id)}")


def _say_how_to_go_on(invocation: Invocation, run: Run) -> None:
    resume = invocation.command_line("resume", run.id)
    if invocation.store == ":memory:":
        advice = "Its store was in memory, so it cannot be resumed."
    elif run.pending and all(request.kind == "plan" for request in run.pending):
        advice = f"Approve it and go on with: {invocation.command_line('resume', run.id, '--yes')}"
    elif run.pending:
        advice = f"Decide, and then go on with: {resume}"
    else:
        advice = f"{'When that is put right, go' if run.error else 'Go'} on with: {resume}"
    invocation.streams.say(advice)
