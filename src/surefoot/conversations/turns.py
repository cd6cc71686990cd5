"""Opening a turn: waiting for the run before it, and taking over that one's transcript and names.

A turn costs the same however many came before. It reads the one journal before its own. Older parts of the transcript
stay in the runs that sealed them, and a name's value in the run that bound it, until a plan uses the name.
"""

from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any

from surefoot import events as e
from surefoot.attachments import attach
from surefoot.conversations.left_open import carried_past
from surefoot.engine import approvals, runner
from surefoot.engine.model_call import learn_window
from surefoot.engine.open_changes import OpenChange
from surefoot.engine.replay import Timeline
from surefoot.engine.session import Session, Setup
from surefoot.engine.state import RunState
from surefoot.engine.tool_snapshot import noted_scope, require_same_tools
from surefoot.errors import RunBusy, StoreError, SurefootError
from surefoot.journal.store import NoSuchRun, Summary
from surefoot.models.base import Model, ModelError
from surefoot.models.prompting import Room, paragraphs
from surefoot.models.transcript import Entry
from surefoot.plan import library
from surefoot.plan.check import CheckContext, Checked
from surefoot.plan.problems import Problem
from surefoot.plan.taint import CLEAN, Sources
from surefoot.planners import transcript
from surefoot.planners.reports import LONGEST, Report, is_data
from surefoot.protocols import RunHook, Watcher
from surefoot.runtime import Runtime
from surefoot.util import clock
from surefoot.util.blocking import in_thread
from surefoot.values.codec import plain, same
from surefoot.values.preview import clip
from surefoot.values.types import NotAValue

_PART = 6000  # Tokens of transcript that are copied from turn to turn before they are left where they are.
_MOST_NAMES = 100
_MOST_UNFINISHED = 20
_QUICKEST_LOOK, _SLOWEST_LOOK = 0.005, 0.25
_NOT_CARRIED = library.BUILTINS.union(library.CORE, library.RECORDED, library.UNQUALIFIED)  # They would hide those.


class TurnHook(RunHook[Session]):
    """For a run that follows another, by `after=` or in a conversation."""

    def __init__(self, session: Session) -> None:
        self._session = session

    async def before_work(self) -> None:
        session, state = self._session, self._session.state
        if _has_begun(state):
            return
        with suppress(NoSuchRun):  # It has been deleted since.
            earlier, passed = await self._earlier(), dict[str, int]()
            # One that stopped while it waited its turn has nothing to hand on.
            while earlier and state.start.conversation and earlier.start.turn > 1 and not _has_begun(earlier):
                passed |= {} if earlier.is_over else {earlier.id: earlier.seq}
                earlier = await self._turn_before(earlier.id)
            if earlier:
                opened, entries = await opening(session.setup, earlier, _planner(session))
                opened.unfinished |= passed
                opened.renamed = _renamed(state.start, opened)
                session.record(opened)
                transcript.hand_on(state, entries)

    async def _earlier(self) -> RunState | None:
        start, store = self._session.state.start, self._session.setup.store
        if start.conversation is None:
            return await store.soon(partial(approvals.load, store, start.after or ""))
        return await self._turn_before(start.run_id)

    async def _turn_before(self, run_id: str) -> RunState | None:
        """Once it has ended or must wait."""
        session, pause = self._session, _QUICKEST_LOOK
        while True:
            summary, state = await session.setup.store.soon(partial(self._look, run_id))
            if summary is None or (state and (state.status != "running" and not _has_news(state))):
                return state
            if state and not (summary.queued or await self._finish(state)):
                return state
            session.may_act()
            await clock.pause(pause := min(pause * 1.5, _SLOWEST_LOOK))

    def _look(self, run_id: str) -> tuple[Summary | None, RunState | None]:
        """The turn before that one, and its state unless a process is at work on it."""
        state, store = self._session.state, self._session.setup.store
        found = store.runs(
            1, before=store.summary(run_id).number, scope=state.scope, conversation=state.start.conversation
        )
        if not found or (found[0].owned and found[0].status == "running"):
            return (found[0] if found else None), None
        return found[0], approvals.load(store, found[0].id)

    async def _finish(self, state: RunState) -> bool:
        """Goes on with a turn that a crash or a decision has left with no owner. False if this agent cannot."""
        setup = self._session.setup
        try:
            require_same_tools(state, setup.catalog)
            await runner.advance(await runner.take_over(setup, state, Watcher(), deps=setup.context.deps))
        except RunBusy:
            return True
        except StoreError:
            raise
        except SurefootError:
            return False
        return True

    async def recall(self, names: Collection[str]) -> dict[str, Any]:
        setup, opened = self._session.setup, self._session.state.opened
        values = {}
        for run_id in dict.fromkeys(opened.names[name][0] for name in sorted(names)) if opened else ():
            with suppress(NoSuchRun):  # The plan then fails at the name, and the planner hears of it.
                bound = (await _timeline(setup, RunState(await in_thread(setup.store.load, run_id)))).names.names
                for name in (name for name in names if opened and opened.names[name][0] == run_id and name in bound):
                    with suppress(NotAValue):
                        values[name] = plain(bound[name])
        return values


def _renamed(start: e.RunStarted, opened: e.TurnOpened) -> dict[str, str]:
    """A file takes the place of an earlier one, but whoever names it must not replace what a plan has found."""
    found, renamed = opened.names.keys() - opened.files, {}
    for name in (name for name in start.attachments if name in found and start.plan is None):
        others = (f"{name}_file{number if number > 1 else ''}" for number in count(1))
        renamed[name] = next(each for each in others if each not in found and each not in start.inputs)
    return renamed


def _has_begun(state: RunState) -> bool:
    return bool(state.opened or state.plans[""] or state.transcripts[""])


def _has_news(state: RunState) -> bool:
    """Whether it still waits only because nobody has taken it up since a decision."""
    decisions = (request.decided.seq for request in state.requests.values() if request.decided)
    return state.waiting and max([*decisions, *(each.seq for each in state.steering)], default=0) > state.waiting_since


def _planner(session: Session) -> Model | None:
    with suppress(ModelError, SurefootError):
        if session.state.start.plan is None or session.setup.models.name:
            return session.setup.models.chain("planner")[0].model
    return None


async def _timeline(setup: Setup, state: RunState) -> Timeline:
    """With the names as the last of its plans to end has left them."""
    scope = noted_scope(state, setup.vocabulary.steps)
    timeline = Timeline(state, "", scope, setup.limits, state.start.inputs, strict=False, ended_only=True)
    with suppress(SurefootError):  # One that a limit stopped leaves what it had bound by then.
        await timeline.catch_up()
    return timeline


@dataclass
class _Handover:
    """What the earlier runs leave, as it is gathered."""

    setup: Setup
    room: Room
    entries: list[Entry]
    names: dict[str, list[Any]]
    seen: set[str]
    files: set[str]
    open_changes: list[OpenChange]
    unfinished: dict[str, int] = field(default_factory=dict)

    async def add(self, state: RunState, since: int, heading: str = "") -> Sources:
        """Tells what has happened in a run after an event. Gives the sources of its answer."""
        timeline, opened = await _timeline(self.setup, state), state.opened
        inputs = {name: frozenset(tools) for name, (_, tools) in opened.names.items()} if opened else {}
        if not opened:
            inputs = dict.fromkeys(state.start.inputs, frozenset(state.start.untrusted))
        self.seen.update(*(plan.accepted.untrusted for plan in state.plans[""]))
        names, known = timeline.names.names, transcript.text_of(self.entries[-40:])
        report = Report(state, "", since, timeline.program, names, inputs, frozenset(self.seen), known)
        text = self.room.part(1).fit(lambda size: report.text(min(size, LONGEST)), 0.4)
        unheard = [each.text for each in state.steering if each.seq > since]
        said = (f"The user then said: {clip(each, 4000)}" for each in unheard)
        lost = ", ".join(sorted(name for name in report.bound & _NOT_CARRIED if name in names and is_data(names[name])))
        ending = paragraphs(*said, self._state_of(state, report), lost and f"{_BUILT_IN_AGAIN} {lost}")
        text = paragraphs(heading, _DRY_RUN * state.start.dry_run, text, ending)
        self.entries.append(Entry.of("user", text, [*report.gists, *map(transcript.words_gist, unheard)]))
        self.seen |= report.untrusted
        self.open_changes = carried_past(state, self.open_changes, self.setup)
        # Of one that has gone on, only what is now told counts, as later turns may have bound the same names.
        own = report.bound if heading else {*names, *state.start.inputs}
        for name in (own - names.keys()) & self.names.keys():
            del self.names[name]
        for name, value in names.items() if not state.start.dry_run else ():
            if name in own and is_data(value) and name not in _NOT_CARRIED and name != "previous":
                self.names.pop(name, None)
                self.names[name] = [state.id, sorted(report.sources_of_name(name))]
                is_file = name in self.files or name in state.start.attachments
                is_file &= name in state.start.inputs and same(value, state.start.inputs[name])
                self.files = self.files | {name} if is_file else self.files - {name}
        return report.sources_of_ending(state.last_end) if state.last_end else CLEAN

    async def add_older(self, earlier: RunState, opened: e.TurnOpened) -> None:
        """Tells of the runs before `earlier` that have gone on, or have been undone, since it was opened."""
        store, start = self.setup.store, earlier.start
        watched: dict[str, int | None] = dict(list(opened.unfinished.items())[:_MOST_UNFINISHED])  # The newest.
        if start.conversation:
            find = partial(store.runs, scope=earlier.scope, conversation=start.conversation, updated_after=opened.time)
            watched = {each.id: None for each in await store.soon(find) if each.turn < start.turn} | watched
        for run_id, seq in watched.items():
            with suppress(NoSuchRun):
                if seq and (await store.soon(partial(store.summary, run_id))).seq == seq:
                    self.unfinished[run_id] = seq
                    continue
                state = RunState(await in_thread(store.load, run_id))
                if seq or any(step.undo for step in state.steps.values()):
                    heading = f"The earlier request {clip(state.start.goal, 200)!r} has gone on."
                    await self.add(state, seq or state.seq, heading)
                    self.unfinished |= {} if state.is_over else {run_id: state.seq}

    def _state_of(self, state: RunState, report: Report) -> str:
        finish, end = state.finish, state.last_end
        if finish is None:
            questions = [each.asked for each in state.pending.values()]
            waits = clip(" ".join(each.message for each in questions), 2000) if not report.used else ""
            return f"{_WAITS} It has asked: {waits}" if waits else _WAITS
        if finish.status == "done" and end and end.ending == "answer" and not same(end.answer, finish.answer):
            return f"A hook made that answer: {report.shown(finish.answer, report.sources_of_ending(end), 2000)}"
        if finish.status == "done" or (end and end.reason and end.reason == finish.error):
            return ""
        report.untrusted |= report.used
        return f"It ended there: {clip(finish.error or finish.status, 1000)}"


_DRY_RUN = "That was a dry run. No change was made, whatever its answer says."
_BUILT_IN_AGAIN = "These names are built in, and have not kept those values:"
_WAITS = "That request is not finished. It waits, and goes on by itself: do not make its changes here."


async def opening(setup: Setup, earlier: RunState, model: Model | None) -> tuple[e.TurnOpened, list[Entry]]:
    """What a run that follows this one begins with, and the whole of its transcript so far."""
    store, opened, start = setup.store, earlier.opened, earlier.start
    room = await room_for(model)
    old = await transcript.inherited_soon(earlier, store)
    # A request that no model took, as for an image that it cannot see, must not be part of every later one.
    told = transcript.last_told(earlier, "") if any(not key.count(">") for key in earlier.replies) else None
    # Nor must a message that was refused before any model saw it.
    is_refused = bool(start.conversation and earlier.finish and not (earlier.has_asked_model or earlier.plans[""]))
    if told:
        entries = [*transcript.entries_of(earlier, "", store), *transcript.reply_entry(earlier, told, room)]
    else:
        entries = [*old, *([] if is_refused else _unplanned(start))]
    seen = {*(opened.untrusted if opened else start.untrusted)}
    seen.update(*(each.untrusted for each in earlier.transcripts[""] if isinstance(each, e.PlannerTold)))
    names, files = (dict(opened.names), set(opened.files)) if opened else ({}, set())
    handover = _Handover(setup, room, entries, names, seen, files, earlier.open_changes.all)
    sources = CLEAN if is_refused else await handover.add(earlier, told.seq if told else 0)
    if not earlier.is_over:
        handover.unfinished[earlier.id] = earlier.seq
    if opened:
        await handover.add_older(earlier, opened)
    made = e.TurnOpened(after=earlier.id, untrusted=sorted(handover.seen), unfinished=handover.unfinished)
    still_open = (each for each in handover.open_changes if each.fate != "waiting" or each.run in made.unfinished)
    made.open_changes, made.files = [[*each] for each in still_open], sorted(handover.files)
    made.names = {name: source for name, source in list(handover.names.items())[-_MOST_NAMES:] if name != "previous"}
    if earlier.finish and earlier.finish.status == "done":
        made.inputs, made.names["previous"] = {"previous": earlier.finish.answer}, [earlier.id, sorted(sources)]
    elif is_refused and opened and opened.inputs:
        made.inputs, made.names["previous"] = opened.inputs, opened.names["previous"]
    made.pause = round((clock.now() - (earlier.active_at or clock.now())).total_seconds())
    copied = 0
    if opened and not (told and any(isinstance(each, e.TranscriptFolded) for each in earlier.transcripts[""])):
        is_sealed = sum(tokens for _, _, tokens, *_ in opened.entries) > _PART
        made.parts = [*opened.parts, [earlier.id, opened.seq]] if is_sealed else opened.parts
        copied = len(old) - (0 if is_sealed else len(opened.entries))
    made.entries = setup.secrets.scrub([entry.stored for entry in entries[copied:]])
    return made, entries


async def room_for(model: Model | None) -> Room:
    """A run with no model may yet be followed by one that has, so it is taken to have the usual window."""
    with suppress(ModelError):
        if model:
            await learn_window(model)
            return Room(model, whole_window=True)
    return Room(None, whole_window=True)


async def first_plan_problems(
    runtime: Runtime, text: str, after: str | None, attachments: Iterable[Any] = (), scope: str | None = None
) -> list[Problem]:
    return (await first_plan_checked(runtime, text, after, attachments, scope)).problems


async def first_plan_checked(
    runtime: Runtime, text: str, after: str | None, attachments: Iterable[Any] = (), scope: str | None = None
) -> Checked:
    """A new run's written plan, checked. That of a follow-up finds the earlier names bound."""
    earlier = None if after is None else await in_thread(runtime.load_own, after, scope)
    names = list((await opening(runtime.setup, earlier, None))[0].names) if earlier else []
    attach(started := e.RunStarted(goal="", plan=text), attachments, runtime.setup)
    return await in_thread(runtime.checked, text, CheckContext(names=[*names, *started.inputs]))


def _unplanned(start: e.RunStarted) -> list[Entry]:
    """The start of a run whose planner was never asked."""
    goal = start.goal and f"# Goal\n{clip(start.goal, LONGEST)}"
    attached = ", ".join(f"{name} ({file!r})" for name, file in start.attachments.items())
    text = paragraphs(start.background, goal, attached and f"Attached, and bound to these names: {attached}")
    gists = [transcript.words_gist(start.goal)] if goal else []
    return [Entry.of("user", text, gists, True)] if text else []
