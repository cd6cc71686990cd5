"""A planner's transcript, as a run's journal holds it: what earlier runs left, what the planner was told, its replies.

Nothing in it is rewritten. Each request adds what is new, and when the window is full the start is folded.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby, starmap
from typing import Any
from weakref import WeakKeyDictionary

from surefoot import events as e
from surefoot.attachments import is_visible
from surefoot.engine.session import Situation
from surefoot.engine.state import RunState
from surefoot.journal.store import NoSuchRun, Store
from surefoot.models.base import Message
from surefoot.models.prompting import Room, paragraphs, prompt, without_reasoning
from surefoot.models.transcript import SUMMARY_SHARE, WORDS, Entry, Gist, fold_point, summary
from surefoot.plan.taint import Sources
from surefoot.planners.reports import LONGEST, Report
from surefoot.protocols import WorldModel
from surefoot.util.blocking import in_thread
from surefoot.values.preview import clip, display
from surefoot.values.types import Image

MOST_IMAGES = 20
_PROGRESS = "# Progress"
_ONCE_MORE = "That was not run. Heed all of the above, and write the plan again."
_LONGEST_WORDS = 4000  # Of a person's message, once it is folded.
_inherited: WeakKeyDictionary[RunState, list[Entry]] = WeakKeyDictionary()
# What a request adds beside the report, given the text so far and the room: what goes before the goal, and after.
Extras = Callable[[str, Room], tuple[str, str]]


def inherited(state: RunState, store: Store) -> list[Entry]:
    """What earlier runs or another system have left. It may read the store. Deleted runs' parts are gone."""
    if state not in _inherited:
        stored = []
        for run_id, seq in state.opened.parts if state.opened else ():
            with suppress(NoSuchRun):
                [part] = store.load(run_id, seq - 1, 1)
                stored += part.entries if isinstance(part, e.TurnOpened) else []
        stored += state.opened.entries if state.opened else ()
        _inherited[state] = [*starmap(Entry, stored), *_history_entries(state.start.history)]
    return _inherited[state]


async def inherited_soon(state: RunState, store: Store) -> list[Entry]:
    """As `inherited`, with any reading off the event loop."""
    reads = state.opened and state.opened.parts and state not in _inherited
    return await in_thread(inherited, state, store) if reads else inherited(state, store)


def hand_on(state: RunState, entries: list[Entry]) -> None:
    """Spares a run reading what it has just been given."""
    _inherited[state] = entries


def entries_of(state: RunState, scope: str, store: Store) -> list[Entry]:
    entries = [] if scope else list(inherited(state, store))
    for event in state.transcripts[scope]:
        if isinstance(event, e.PlannerTold):
            entries += starmap(Entry, event.entries)
        else:
            entries = [Entry(*event.summary), *entries[max(len(entries) - event.kept, 0) :]]
    return entries


def text_of(entries: Iterable[Entry]) -> str:
    return "\n\n".join(entry.text for entry in entries)


def last_told(state: RunState, scope: str) -> e.PlannerTold | None:
    return next((each for each in reversed(state.transcripts[scope]) if isinstance(each, e.PlannerTold)), None)


def reply_entry(state: RunState, told: e.PlannerTold | None, room: Room) -> list[Entry]:
    """The planner's reply to what it was last told, if it has given one."""
    if (reply := state.replies.get(told.key) if told else None) is None:
        return []
    text = room.part(1).fit(lambda size: clip(without_reasoning(reply.text).strip(), min(size, LONGEST)), 0.2)
    return [Entry.of("assistant", text or "...")]


def words_gist(text: str) -> Gist:
    return Gist(WORDS, f"The user said: {clip(text, _LONGEST_WORDS)}")


def _history_entries(history: Iterable[Sequence[str]]) -> list[Entry]:
    """Messages from another system. They are quoted, as its assistant's plain words are no example for a planner."""
    entries = []
    for speaker, text in history:
        gists = [words_gist(text)] if speaker == "user" else []
        said = f"Earlier, the {speaker} said: {display(text, LONGEST // 2)}"
        entries.append(Entry.of("user", said, gists, opens_turn=bool(gists)))
    return entries


class Transcript:
    """That of the planner in one situation."""

    def __init__(self, situation: Situation, entries: list[Entry]) -> None:
        self.entries = entries
        self._situation, self._session = situation, situation.session
        self._state, self._scope = situation.session.state, situation.aim.scope

    @classmethod
    async def of(cls, situation: Situation) -> "Transcript":
        state, scope, store = situation.session.state, situation.aim.scope, situation.session.setup.store
        if not scope:
            await inherited_soon(state, store)
        return cls(situation, entries_of(state, scope, store))

    def extend(self, key: str, room: Room, extras: Extras | None) -> None:
        """Records what the planner has yet to be told before the model call `key`, and folds if that does not fit.

        With no `extras`, it is for a reader that takes only the end, and `room` is for what is new.
        """
        new, untrusted = self._news(key, room, extras)
        if extras and (start := self._fold_point(new, room)):
            self._fold(start, room)
            new, untrusted = self._news(key, room, extras)  # What was left out as known may no longer be.
        told = last_told(self._state, self._scope)
        if new or told is None or told.key != key:
            stored = self._session.setup.secrets.scrub([entry.stored for entry in new])
            self._session.record(e.PlannerTold(scope=self._scope, key=key, entries=stored, untrusted=sorted(untrusted)))
            self.entries += starmap(Entry, stored)

    def _news(self, key: str, room: Room, extras: Extras | None) -> tuple[list[Entry], Sources]:
        situation, state, aim = self._situation, self._state, self._situation.aim
        told = last_told(state, self._scope)
        new = reply_entry(state, told, room) if told and told.key != key else []
        known, own = text_of([*self.entries, *new]), room.part(1 if told is None else 0.6)
        goal, images = self._goal(own, known) if told is None else ("", [])
        if told and own.is_bound:  # It must have room beside whatever is kept.
            own.take(aim.goal)
        since = told.seq if told else 0
        steering = [each.text for each in state.steering if each.seq > since and not self._scope]
        said = own.clipped(
            paragraphs(*(f"# A new message, which comes before the goal\n{each}" for each in steering)), 0.4
        )
        before, after = extras(known, own) if extras else ("", "")
        inputs = dict(aim.carried)
        report = Report(state, self._scope, since, situation.program, situation.names, inputs, aim.untrusted, known)
        progress = own.fit(lambda size: report.text(min(size, LONGEST)), 0.95)
        text = paragraphs(before, goal, progress and f"{_PROGRESS}\n{progress}", said, after)
        if text := text or _ONCE_MORE * bool(extras and new):  # A request may not end with the model's own reply.
            gists = [
                *map(words_gist, [aim.goal] * bool(goal and not self._scope)),
                *report.gists,
                *map(words_gist, steering),
            ]
            new.append(Entry.of("user", text, gists, bool(goal), images))
        # A critic has seen results, and a world's facts may have come from them.
        is_informed = bool(situation.advice) or self._session.setup.part(WorldModel) is not None
        return new, report.used if is_informed else frozenset(report.untrusted)

    def _goal(self, room: Room, known: str) -> tuple[str, list[list[str]]]:
        """The first thing that a planner is told: its goal, and the names that come with it."""
        aim, start, opened = self._situation.aim, self._state.start, self._state.opened
        goal = room.whole(self.goal_text, "the goal") if room.is_bound else self.goal_text
        attached = {} if self._scope else start.attachments
        given = {name: value for name, value in aim.inputs.items() if name not in aim.carried or name in attached}
        lines = [
            room.fit(partial(_input, name, value, attached.get(name)), 0.8 / (len(given) - index))
            for index, (name, value) in enumerate(given.items())
        ]
        names = "\n".join(["Names that are bound:", *lines]) if lines else ""
        images = [[start.run_id, name] for name in attached if is_visible(given[name]) and room.take_image()]
        if self._scope:
            return paragraphs(goal, names), images
        notes = [prompt("planners", "conversation") * bool(start.conversation or start.history)]
        notes.append(prompt("planners", "earlier") * bool(opened))
        pause = f"{_duration(opened.pause)} later:" if opened and opened.pause >= 60 else ""
        return paragraphs(
            *(room.take(note) for note in notes if note not in known), aim.background, pause, goal, names
        ), images

    @property
    def goal_text(self) -> str:
        return f"# Goal\n{self._situation.aim.goal or 'Finish what the plan below set out to do.'}"

    # Folding

    def _fold_point(self, new: Sequence[Entry], room: Room) -> int:
        """Whole turns go if that is enough. Within one long turn, it is whole rounds of plan and report."""
        entries, most = [*self.entries, *new], room.tokens
        has_few_images = sum(len(entry.images) for entry in entries) <= MOST_IMAGES
        if has_few_images and sum(entry.tokens for entry in entries) <= most:
            return 0
        goal = Entry.of("user", self.goal_text).tokens if last_told(self._state, self._scope) else 0
        most = (most - goal) * (1 - SUMMARY_SHARE)
        sizes = [max(entry.tokens, len(entry.images) * most / MOST_IMAGES) for entry in entries]
        turns = [index for index, entry in enumerate(entries) if entry.opens_turn and index]
        rounds = [
            index for index, entry in enumerate(entries) if entry.role == "assistant" and index > max(turns, default=0)
        ]
        return min(fold_point(sizes, most, [*turns, *rounds]) or len(self.entries), len(self.entries))

    def _fold(self, start: int, room: Room) -> None:
        folded, kept = self.entries[:start], self.entries[start:]
        goal_is_gone = last_told(self._state, self._scope) and not any(entry.opens_turn for entry in kept)
        names = clip(", ".join(self._situation.setting.names), 1000) or "none"
        gists = (gist for entry in folded for gist in entry.gists)
        made = summary(prompt("planners", "folded", names=names), gists, room)
        text = paragraphs(made.text, self.goal_text if goal_is_gone else "")
        stored = self._session.setup.secrets.scrub(Entry.of("user", text, starmap(Gist, made.gists)).stored)
        self._session.record(e.TranscriptFolded(scope=self._scope, kept=len(kept), summary=stored))
        self.entries = [Entry(*stored), *kept]

    # For a model

    async def messages(self, sees: bool) -> list[Message]:
        """Entries of one speaker that follow each other are one message, as some models need turns to alternate."""
        wanted = [each for entry in self.entries for each in entry.images] if sees else []
        images = await in_thread(self._images, wanted) if wanted else {}
        messages = []
        for role, group in groupby(self.entries, lambda entry: entry.role):
            entries = list(group)
            shown = (
                [images[key] for each in entries for key in map(tuple, each.images) if key in images] if images else []
            )
            messages.append(Message("user" if role == "user" else "assistant", text_of(entries), shown))
        return messages

    def _images(self, wanted: Sequence[Sequence[str]]) -> dict[tuple[str, ...], Image]:
        starts = {self._state.id: self._state.start}
        for run_id in {run_id for run_id, _ in wanted} - starts.keys():
            with suppress(NoSuchRun):
                starts[run_id] = RunState(self._session.setup.store.load(run_id, limit=1)).start
        return {(run_id, name): starts[run_id].inputs[name] for run_id, name in wanted if run_id in starts}


async def in_brief(situation: Situation, most: int, key: str = "") -> Callable[[int], str]:
    """For a reader that has no room for the transcript, or is no planner: its end, less the goal, in a given size."""
    transcript, state = await Transcript.of(situation), situation.session.state
    transcript.extend(key or situation.key, Room(None).part(min(most / 50_000, 1)), None)
    entries = transcript.entries[-40:]
    quoted = [
        f"The plan:\n{each.text}" if each.role == "assistant" else each.text
        for each, following in zip(entries, [*entries[1:], None], strict=False)
        if each.role == "user" or (following and following.role == "user")  # A small model copies a rejected reply.
    ]
    before, _, since = "\n\n".join(quoted).rpartition(transcript.goal_text)
    before = before.replace(prompt("planners", "conversation"), "").strip()
    before *= bool(state.opened or state.start.history or state.start.background)
    earlier, _, latest = since.strip().rpartition(f"{_PROGRESS}\n")
    earlier = earlier.replace(f"{_PROGRESS}\n", "").strip()

    def render(size: int) -> str:
        size = min(size, most)
        last = clip(latest, size - min(len(earlier), size // 3))  # It begins with how the last plan ended.
        return paragraphs(_end_of(before, size // 2), _end_of(earlier, size - len(last)), last)

    return render


def _end_of(text: str, size: int) -> str:
    return text if len(text) <= size else f"...{text[len(text) - size :]}"


def _input(name: str, value: Any, file: str | None, size: int) -> str:
    return f"{name} = {display(value, min(size, LONGEST // 2))}" + (f"  # The attached file {file!r}" if file else "")


def _duration(seconds: float) -> str:
    unit, length = next((unit, length) for unit, length in _UNITS if seconds >= 2 * length or unit == "minute")
    return f"{(count := round(seconds / length))} {unit}{'s' * (count != 1)}"


_UNITS = (("day", 86_400), ("hour", 3600), ("minute", 60))
