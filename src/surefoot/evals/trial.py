"""One run of one case, inside the process that it has to itself."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from surefoot.agent import Agent
from surefoot.conversations.mailbox import Message
from surefoot.decisions import Approve, Decision, Deny, Reply
from surefoot.engine.session import yes_covers
from surefoot.errors import SurefootError
from surefoot.evals.cases import Case, refuse
from surefoot.evals.isolation import Copies, function_named, isolate, named, stamps_of_code
from surefoot.evals.judging import call_hook, changes_of, judge
from surefoot.evals.recordings import WORDING, CaseModels, RecordedRun, label_of
from surefoot.evals.wire import Channel
from surefoot.models.choose import default_name
from surefoot.run import Request, Run, Step
from surefoot.runtime import runtime_of
from surefoot.tools.arguments import takes_extra
from surefoot.tools.catalog import Catalog
from surefoot.util.blocking import wait_for
from surefoot.util.english import suggest
from surefoot.values.codec import plain, readable


@dataclass(frozen=True, kw_only=True)
class CaseSettings:
    """The settings that are the same for every case. A saved result is good only while they are unchanged."""

    file: str  # Of the cases.
    build: Callable[[], Agent] = field(repr=False)  # It must be fit to pickle.
    source: object  # What `build` makes the agent from.
    folder: str | None = None
    setup: str | None = None
    free: Sequence[str] = ()
    plans: bool = False
    loose: bool = False
    timeout: float = 300.0


@dataclass(frozen=True, kw_only=True)
class Trial:
    """One run of a case, under one model and strategy."""

    case: Case
    model: str | None  # None leaves the agent its own.
    strategy: str | None
    repeat: int


@dataclass(frozen=True, kw_only=True)
class CaseJob:
    """All that a case's process is sent to run a trial."""

    settings: CaseSettings
    trial: Trial
    scratch: str
    hidden: Sequence[str]
    first_store: str
    recorded_runs: list[RecordedRun] | None  # To play from. None if the models are live.
    only_model: str | None  # Of the recording, if it has but one.
    others: tuple[Sequence[Case], Sequence[str]] | None  # All the cases and models, until one trial has found no fault.

    @property
    def timeout(self) -> float:
        return self.trial.case.timeout or self.settings.timeout


@dataclass(kw_only=True)
class Outcome:
    """How a trial ended, as its process reports it."""

    reason: str = ""  # Why it did not pass.
    status: str = "error"
    answer: Any = None
    plan: str | None = None
    changes: list[list[Any]] = field(default_factory=list)
    seconds: float | None = None
    is_unrecorded: bool = False
    is_outage: bool = False  # A model could not be had, so another try may end otherwise.
    is_bad_input: bool = False


def agent_named(reference: str) -> Agent:
    found = named(reference)
    agent = call_hook(found) if callable(found) else found
    if not isinstance(agent, Agent):
        raise SurefootError(f"{reference} must be an Agent, or a function that makes one, not {type(agent).__name__}.")
    return agent


def run_case(job: CaseJob, channel: Channel) -> Outcome:
    return _CaseRun(job, channel).outcome()


class _CaseRun:
    """Isolates the process, loads the user's agent, runs the case and judges it."""

    def __init__(self, job: CaseJob, channel: Channel) -> None:
        self._job, self._channel = job, channel
        self._settings, self._case = job.settings, job.trial.case
        self._copies = Copies(Path(job.scratch), job.hidden, job.first_store)
        live = channel.resolve if job.recorded_runs is None else None
        self._models = CaseModels(lambda *noted: channel.send("call", *noted), live, job.recorded_runs or [])
        self._models.secrets.hide_provider_keys()
        self._is_bad_input = True  # Whether an error now would be the same for every case.
        self._doing = ""
        self._checks: dict[str | None, Callable[..., Any] | None] = {}

    def outcome(self) -> Outcome:
        isolate(self._copies, self._models.resolve)
        try:
            outcome = self._run(self._prepared())
        except BaseException as error:  # A tool's sys.exit() comes through the engine.
            kind = "" if isinstance(error, SurefootError) else f"{self._doing} raised {type(error).__name__}: "
            outcome = Outcome(reason=kind + self._models.secrets.describe(error), is_bad_input=self._is_bad_input)
        outcome.reason = self._models.secrets.scrub(outcome.reason)
        self._tell_uses()
        return outcome

    def _tell_uses(self) -> None:
        self._channel.send("uses", stamps_of_code() | self._copies.stamps, self._models.traits)

    def _prepared(self) -> Agent:
        settings, trial = self._settings, self._job.trial
        if settings.folder and os.path.isdir(settings.folder):
            self._copies.folder(Path(settings.folder).resolve())
        if settings.setup:
            hook = function_named(settings.setup)
            self._tell_uses()
            self._channel.send("clock", self._job.timeout)
            self._is_bad_input, self._doing = False, f"The set-up {settings.setup}"
            call_hook(hook, self._case, self._folder)
            self._channel.send("clock", None)
        self._is_bad_input, self._doing = True, "Making the agent"
        agent = settings.build()
        self._models.secrets = agent._setup.secrets
        # Changes are approved, as by --yes, once a policy has had its say. A run that is stuck fails.
        runtime = runtime_of(agent)
        runtime.approve = "writes" if runtime.setup.policy else "never"
        runtime.strategy = trial.strategy or runtime.strategy
        if self._job.others:
            self._validate(agent, *self._job.others)
        # A check's file may note the state that the case starts in.
        self._checks = {each.check: self._check_of(each) for each in (self._case, *self._case.turns)}
        model, goal = self._choose_model(agent), self._models.secrets.scrub(self._case.goal)
        for recorded in self._job.recorded_runs or ():
            if (recorded.model, recorded.strategy, recorded.goal) == (model, runtime.strategy, goal):
                self._models.unplayed = recorded.calls
                self._models.is_loose = settings.loose or recorded.wording != WORDING
                break
        self._tell_uses()
        self._channel.send("began", model, runtime.strategy, goal)
        return agent

    @property
    def _folder(self) -> Path | None:
        return next(iter(self._copies.folders.values()), None)

    def _validate(self, agent: Agent, cases: Sequence[Case], models: Sequence[str]) -> None:
        """Raise for the faults in the input that show only once the user's code is loaded."""
        catalog, faults = agent._setup.catalog, []
        for case in (part for whole in cases for part in (whole, *whole.turns)):
            faults += [(case.line, fault) for fault in _misnamed(case, catalog)]
            try:
                self._check_of(case)
            except SurefootError as error:
                faults.append((case.line, str(error)))
        refuse(os.path.relpath(self._settings.file), list(dict.fromkeys(faults)))
        for name in self._settings.free:
            if fault := _unknown_argument(name, catalog):
                raise SurefootError(fault)
        if self._job.recorded_runs is None:
            self._channel.require_models(models, agent._setup.secrets.values)

    def _check_of(self, case: Case) -> Callable[..., Any] | None:
        return function_named(case.check, os.path.dirname(self._settings.file)) if case.check else None

    def _choose_model(self, agent: Agent) -> str:
        """Give the agent the trial's model, and give the name of its planner's."""
        roles, job = agent._setup.models, self._job
        if job.trial.model:
            roles._given = {"planner": job.trial.model}
        if not (self._settings.plans or os.environ.get("SUREFOOT_MODEL", "").strip()):
            # A machine with no key has another default than the one that made the recording.
            os.environ["SUREFOOT_MODEL"] = job.only_model or default_name(agent._setup.secrets.values)[0]
        agent._setup.check_models()
        return label_of(roles.name or "none")

    def _run(self, agent: Agent) -> Outcome:
        """Run the case's goal, or its turns as far as the first that fails."""
        case, seconds = self._case, 0.0
        made: dict[tuple[str, str], Step] = {}
        self._is_bad_input = False
        for number, turn in enumerate(case.turns or [case], 1):
            self._doing, started = "The run", time.monotonic()
            run = _with_replies(agent, self._begin(agent, turn), turn)
            seconds += time.monotonic() - started
            # A message that answers a question goes on with the run of the turn before.
            new = {(run.id, step.id): step for step in changes_of(run) if (run.id, step.id) not in made}
            made |= new
            expected = replace(turn, status="waiting") if number < len(case.turns) and _may_ask(turn, run) else turn
            miss = self._missing_reply(run)
            if reason := miss or self._judge(agent, expected, run, new.values()):
                reason = f"Turn {number}: {reason}" if case.turns else reason
                break
        if case.turns and not reason:
            reason = self._judge(agent, replace(case, status=run.status), run, made.values())
        finish = run._state.finish
        return Outcome(
            reason=reason,
            seconds=seconds,
            status=run.status,
            answer=readable(plain(run.answer)),
            plan=run.plan,
            changes=[[step.tool, readable(step.arguments)] for step in made.values()],
            is_outage=bool(finish and finish.resumable),
            is_unrecorded=bool(miss),
        )

    def _begin(self, agent: Agent, turn: Case) -> Run:
        plan = turn.plan if self._settings.plans else None
        if not self._case.turns:
            return agent.run(turn.goal, plan=plan, scope=turn.scope)
        chat = agent.conversation("case", scope=turn.scope)
        return wait_for(chat._take(Message(turn.goal, plan=plan), runtime_of(agent).watcher))

    def _missing_reply(self, run: Run) -> str:
        """Why the recording could not serve the run, if it could not."""
        discarded = {step.id for step in run.steps if step.status == "discarded"}
        misses, self._models.misses = self._models.misses, {}
        return next((why for at, why in misses.items() if at.rpartition(">")[0] not in discarded), "")

    def _judge(self, agent: Agent, case: Case, run: Run, made: Iterable[Step]) -> str:
        self._doing = f"The check {case.check}"
        check, tools, free = self._checks.get(case.check), agent._setup.catalog, self._settings.free
        return judge(case, run, tools=tools, free=free, check=check, folder=self._folder, made=list(made)).reason


def _may_ask(turn: Case, run: Run) -> bool:
    """Whether the run waits for an answer that the next message can give, and the turn expects no other end."""
    return not (turn.has_status or turn.has_answer) and any(each.kind == "question" for each in run.pending)


def _with_replies(agent: Agent, run: Run, case: Case) -> Run:
    """Settle the run's questions and approvals with the case's replies. With none left, it stays waiting."""
    replies = deque(case.replies)
    while found := next(filter(None, (_settled(run, each, replies) for each in run.pending)), None):
        agent.decide(run.id, *found, by="the case")
        run = agent.resume(run.id)
    return run


def _settled(run: Run, request: Request, replies: deque[Any]) -> tuple[str, Decision] | None:
    """Each change that needs a person takes a reply of its own, though they are asked together."""
    if yes_covers(run._state.pending[request.id].asked):
        return request.id, Approve()
    wanted = [change.id for change in request.changes if change.needs_person] or [""]
    if request.kind not in ("question", "step") or len(replies) < len(wanted):
        return None
    if request.kind == "question":
        return request.id, Reply(replies.popleft())
    given = {number: replies.popleft() for number in wanted}
    if not all(isinstance(value, bool) for value in given.values()):
        raise SurefootError(f"The run asks for a yes, so its reply must be true or false: {request.message}")
    only = [change.id for change in request.changes if given.get(change.id, True)]
    return request.id, Approve() if all(given.values()) else Approve(only) if any(given.values()) else Deny()


def _misnamed(case: Case, catalog: Catalog) -> list[str]:
    faults = [_unknown_argument(name, catalog) for name in case.free]
    for name, arguments in case.changes or ():
        if (tool := catalog.named(name)) is None:
            faults.append(f"no tool is named {name!r:.80}.{suggest(name, (each.name for each in catalog))}")
        elif tool.effect == "read":
            faults.append(f"{name} only reads, so it is never among the changes.")
        elif isinstance(arguments, dict):
            known = tool._parameters.schemas
            unknown = (key for key in arguments if key not in known and not takes_extra(tool, key))
            faults += [f"{name} has no parameter {key!r:.80}.{suggest(key, known, 'It has')}" for key in unknown]
        elif len(arguments) > len(tool._parameters.schemas):
            faults.append(f"{name} does not take {len(arguments)} arguments.")
    return list(filter(None, faults))


def _unknown_argument(name: str, catalog: Catalog) -> str:
    known = {form for tool in catalog for key in tool._parameters.schemas for form in (key, f"{tool.name}.{key}")}
    if name in known or any(tool._parameters.open for tool in catalog):
        return ""
    return f"{name!r:.80} is to be free, but no tool has that parameter.{suggest(name, known)}"
