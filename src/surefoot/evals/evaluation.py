"""Running every case under every model and strategy, and going on from where an earlier try was stopped."""

import asyncio
import json
import math
import os
import tempfile
import time
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import cast

from pydantic import TypeAdapter

from surefoot.errors import Faults, SurefootError
from surefoot.evals import recordings
from surefoot.evals.cases import Case, names_a_function, read_cases, refuse
from surefoot.evals.isolation import stamp
from surefoot.evals.processes import CaseReport, Models, Worker
from surefoot.evals.recordings import WORDING, RecordedRun, label_of
from surefoot.evals.results import Result
from surefoot.evals.trial import CaseJob, CaseSettings, Trial
from surefoot.journal import open_store
from surefoot.journal.copying import copy_notes
from surefoot.journal.sqlite import SqliteStore
from surefoot.journal.tables import TableStore
from surefoot.models.base import Usage
from surefoot.models.choose import default_name
from surefoot.strategies import spelled
from surefoot.tools.names import digest
from surefoot.util import atomic
from surefoot.util.blocking import wait_for
from surefoot.util.english import counted, suggest

_MOST_RUNS = 1_000_000
_MOST_JOBS = 64
_FIRST_STORE = "first.db"
_KEPT_SECONDS = 30 * 24 * 60 * 60


@dataclass(frozen=True, kw_only=True)
class Options:
    """What to run, how many at once, and where recordings and progress are kept."""

    models: Sequence[str] = ()
    strategies: Sequence[str] = ()
    repeats: int = 1
    only: Sequence[str] = ()
    jobs: int = 1
    record: str | None = None
    replay: str | None = None
    start_from: str | None = None
    progress: str | None = None  # A folder that holds each result until all are had.
    fresh: bool = False
    inputs: Sequence[str] = ()  # Further files that results depend on.
    outputs: Sequence[str] = ()


@dataclass
class _Done:
    """A finished trial, with stamps of the files that it depended on."""

    result: Result
    recorded: RecordedRun
    stamps: dict[str, str] = field(default_factory=dict)


class Evaluation:
    """One evaluation of a cases file. Making it checks all that can be checked without running the user's code."""

    def __init__(self, settings: CaseSettings, options: Options, say: Callable[[str], None]) -> None:
        _require_sense(settings, options)
        self._cases = _chosen(settings, options.only)
        models: list[str | None] = [*{label_of(name): name for name in options.models}.values()] or [None]
        strategies: list[str | None] = [*dict.fromkeys(map(spelled, options.strategies))] or [None]
        if len(self._cases) * len(models) * len(strategies) * options.repeats > _MOST_RUNS:
            raise SurefootError(f"That is more than {_MOST_RUNS:,} runs. Ask for fewer repeats or cases.")
        self._trials = [
            Trial(case=case, model=model, strategy=strategy, repeat=repeat)
            for model in models
            for strategy in strategies
            for repeat in range(1, options.repeats + 1)
            for case in self._cases
        ]
        self._recorded: dict[tuple[str, int], list[RecordedRun]] = defaultdict(list)  # By id and by goal.
        for recorded in recordings.read_recording(options.replay) if options.replay else ():
            for name in (recorded.case, recorded.goal):
                self._recorded[name, recorded.repeat].append(recorded)
        used = {run.model for runs in self._recorded.values() for run in runs}
        if any(run.wording != WORDING for runs in self._recorded.values() for run in runs):
            say(f"{options.replay} has runs from a release with other prompts. They are played loosely. Record anew.")
        self._only_model = min(used) if len(used) == 1 else None
        if options.record:
            recordings.require_writable(options.record)
            if os.path.lexists(options.record):
                recordings.read_recording(options.record)  # Some other file must not be written over.
        self._settings = replace(settings, file=os.path.abspath(settings.file))
        self._options, self._say = options, say
        own = (settings.file, options.record, options.replay, *options.outputs)
        self._hidden = [os.path.realpath(path) for path in own if path]
        self._progress = options.progress
        self._done: dict[int, _Done] = {}
        self._models = Models()
        self._context = ""
        self._is_validated = False

    def run(self) -> list[Result]:
        with tempfile.TemporaryDirectory(prefix="surefoot-eval-", ignore_cleanup_errors=True) as scratch:
            self._hidden.append(scratch := os.path.realpath(scratch))
            self._fingerprint_inputs(scratch)
            self._recover()
            try:
                wait_for(self._run(scratch))
            finally:
                if self._options.record and self._done:
                    recorded_runs = (each.recorded for each in self._done.values() if each.recorded.calls)
                    recordings.add_to_recording(self._options.record, recorded_runs)
        self._forget()
        return self._results()

    def _results(self) -> list[Result]:
        """The results in order. A run that never began takes its model's name from the others."""
        rows = [(self._trials[index], self._done[index].result) for index in sorted(self._done)]
        known = {(trial.model, trial.strategy): result for trial, result in rows if result.model and result.strategy}
        like = (known.get((trial.model, trial.strategy), result) for trial, result in rows)
        return [
            replace(result, model=result.model or other.model, strategy=result.strategy or other.strategy)
            for (_, result), other in zip(rows, like, strict=True)
        ]

    # Running

    async def _run(self, scratch: str) -> None:
        waiting = deque(index for index in range(len(self._trials)) if index not in self._done)
        workers = [Worker(self._models, scratch, self._say) for _ in range(min(self._options.jobs, len(waiting)))]
        gate, tasks = asyncio.Lock(), list[asyncio.Task[None]]()

        async def work(worker: Worker, model: str | None) -> None:
            while True:
                # Cases load one at a time, until one has found no fault in the input. Only then is a model called.
                with ExitStack() as turn:
                    await gate.acquire()
                    turn.callback(gate.release)
                    if not waiting or self._trials[waiting[0]].model != model:
                        return
                    if self._is_validated:
                        turn.close()
                    await self._try(waiting.popleft(), worker, scratch, turn.close)

        try:
            while waiting:
                model = self._trials[waiting[0]].model
                await asyncio.gather(*(tasks := [asyncio.create_task(work(worker, model)) for worker in workers]))
                if waiting and model:
                    self._models.let_go(model)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*(worker.close() for worker in workers))

    async def _try(self, index: int, worker: Worker, scratch: str, end_turn: Callable[[], None]) -> None:
        def on_began() -> None:
            self._is_validated = True
            end_turn()

        trial, options = self._trials[index], self._options
        # A case with no id of its own gets another when lines are added above it.
        recorded_runs = [
            run for name in (trial.case.id, trial.case.goal) for run in self._recorded.get((name, trial.repeat), ())
        ]
        with tempfile.TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True) as own:
            job = CaseJob(
                settings=self._settings,
                trial=trial,
                scratch=own,
                hidden=self._hidden,
                first_store=os.path.join(scratch, _FIRST_STORE),
                recorded_runs=recorded_runs if options.replay else None,
                only_model=self._only_model,
                others=None if self._is_validated else (self._cases, options.models),
            )
            report = await worker.run(job, on_began)
        if report.outcome.is_bad_input and job.others:
            raise Faults(report.outcome.reason)
        self._done[index] = done = _done(trial, report)
        if not (report.outcome.is_outage or report.outcome.is_unrecorded or report.outcome.is_bad_input):
            self._keep(trial, done)
        self._say(self._line(done.result))

    def _line(self, result: Result) -> str:
        count = f"{len(self._done):>{len(str(len(self._trials)))}}/{len(self._trials)}"
        variant = [result.model, result.strategy, *[f"#{result.repeat}"] * (self._options.repeats > 1)]
        spent = f"{counted(result.usage.model_calls, 'call')}, {result.seconds:.1f} s"
        return "  ".join(filter(None, [count, "pass" if result.passed else "FAIL", result.case, *variant, spent]))

    # Resuming

    def _fingerprint_inputs(self, scratch: str) -> None:
        """Note all that a result depends on, besides its case and the code that it ran."""
        options = self._options
        remembered = _make_store(os.path.join(scratch, _FIRST_STORE), options.start_from)
        files = [stamp(path) for path in (options.replay, *options.inputs) if path]
        self._context = ascii([version("surefoot"), default_name()[0], self._settings, files, remembered])

    def _place(self, trial: Trial) -> Path:
        name = digest(self._context + ascii(replace(trial, case=replace(trial.case, line=0))))[:32]
        return Path(self._progress or "", f"{name}.json")

    def _recover(self) -> None:
        stamp_now = cache(partial(stamp, hidden=self._hidden))
        for index, trial in enumerate(self._trials) if self._progress and not self._options.fresh else ():
            with suppress(OSError, ValueError):
                done = _adapter().validate_python(json.loads(self._place(trial).read_bytes()))
                if all(stamp_now(path) == then for path, then in done.stamps.items()):
                    self._done[index] = done
        if self._done:
            had = f"{len(self._done):,} of {counted(len(self._trials), 'run')}"
            self._say(f"Going on after {had}, which an earlier try had finished. To start again, add --fresh.")

    def _keep(self, trial: Trial, done: _Done) -> None:
        try:
            if self._progress:
                atomic.write_text(self._place(trial), json.dumps(_adapter().dump_python(done)))
        except SurefootError as error:
            self._progress = None
            self._say(f"{error} If this is stopped, it will have to start again.")

    def _forget(self) -> None:
        """Delete the saved progress, so that the same command measures anew."""
        if self._progress:
            with suppress(OSError):
                folder = Path(self._progress)
                old = [file for file in folder.iterdir() if time.time() - file.stat().st_mtime > _KEPT_SECONDS]
                for file in (*map(self._place, self._trials), *old):
                    file.unlink(missing_ok=True)
                folder.rmdir()
                folder.parent.rmdir()


@cache
def _adapter() -> TypeAdapter[_Done]:
    return TypeAdapter(_Done)


def _done(trial: Trial, report: CaseReport) -> _Done:
    case, outcome, goal = trial.case, report.outcome, report.goal or trial.case.goal
    calls = [report.calls[number] for number in sorted(report.calls)]
    model, strategy = report.model or label_of(trial.model or ""), report.strategy or trial.strategy or ""
    result = Result(
        case=case.id,
        passed=not outcome.reason,
        reason=outcome.reason,
        model=model,
        strategy=strategy,
        repeat=trial.repeat,
        status="unrecorded" if outcome.is_unrecorded else outcome.status,
        goal=goal,
        tier=case.tier,
        answer=outcome.answer,
        plan=outcome.plan,
        changes=outcome.changes,
        usage=sum((call.usage for call in calls if call.usage), Usage()),
        seconds=outcome.seconds or 0.0,
    )
    recorded = RecordedRun(
        case=case.id,
        goal=goal,
        model=model,
        strategy=strategy,
        repeat=trial.repeat,
        wording=WORDING,
        models=report.traits,
        calls=[] if outcome.is_outage else calls,  # So that it does not replace a good recording.
    )
    return _Done(result, recorded, report.stamps)


def _require_sense(settings: CaseSettings, options: Options) -> None:
    for name, value, most in (("repeats", options.repeats, _MOST_RUNS), ("jobs", options.jobs, _MOST_JOBS)):
        if type(value) is not int or not 1 <= value <= most:
            raise SurefootError(f"{name} must be a whole number from 1 to {most:,}, not {value!r:.80}.")
    if type(settings.timeout) not in (int, float) or not 0 < settings.timeout < math.inf:
        raise SurefootError(f"The timeout must be a number of seconds above 0, not {settings.timeout!r:.80}.")
    if settings.setup is not None and not names_a_function(settings.setup):
        raise SurefootError(f"The set-up is a function, named like checks.py:reset, not {settings.setup!r:.80}.")
    if "" in (options.record, options.replay, *map(str.strip, options.models)):
        raise SurefootError("The name of a recording or a model is empty. Give one.")  # A variable that was not set.
    if options.record and options.replay:
        raise SurefootError("Either record or replay, not both.")
    if settings.loose and not options.replay:
        raise SurefootError("Only a replay can be loose. Name the recording with --replay.")


def _chosen(settings: CaseSettings, only: Sequence[str]) -> list[Case]:
    cases = read_cases(settings.file)
    names = {case.id: {case.id, *case.tags, *filter(None, [case.tier])} for case in cases}
    wanted = set() if only else set(names)
    for pattern in only:
        if not (
            found := {key for key, own in names.items() if any(n == pattern or fnmatchcase(n, pattern) for n in own)}
        ):
            raise SurefootError(
                f"No case has the id, tier or tag {pattern!r:.80}.{suggest(pattern, set().union(*names.values()))}"
            )
        wanted |= found
    cases = [case for case in cases if case.id in wanted]
    for_plans = cases if settings.plans else []
    refuse(settings.file, [(case.line, fault) for case in for_plans for fault in _without_plan(case)])
    return cases


def _without_plan(case: Case) -> list[str]:
    parts = {f"turn {number}": turn for number, turn in enumerate(case.turns, 1)} or {"it": case}
    return [f"{name} has no plan to run." for name, part in parts.items() if not part.plan]


def _make_store(path: str, source: str | None) -> str:
    """Make the store that each case gets a copy of, with the skills and memories of `source`. Gives their digest."""
    with closing(SqliteStore(path)) as new:
        if source:
            with closing(open_store(source)) as old:
                if cast(TableStore, old)._is_missing:
                    raise SurefootError(f"There is no store {old.name}.")
                copy_notes(cast(TableStore, old), new)
        with new._writing(sync=False):  # Making its tables waits for the disk, which no case's time is to include.
            pass
        return digest(ascii([(kind, new.notes.all(kind)) for kind in new.notes.kinds("")]))
