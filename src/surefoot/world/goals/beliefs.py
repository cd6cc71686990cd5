"""The beliefs that all of a queue's goals share: what was observed, what it was told, and what its actions did."""

import time
import uuid
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from surefoot import events as e
from surefoot.engine.session import Setup
from surefoot.engine.state import RunState, StepRecord
from surefoot.journal.notes import Entry, Note
from surefoot.world.acting.beliefs import action_of, after, report_of
from surefoot.world.api import World
from surefoot.world.goals.queue import QueueLease, lease_record
from surefoot.world.logic import calculate
from surefoot.world.state import SENSED, UNKNOWN, Changes, State, changes_from_json, changes_to_json
from surefoot.world.vocabulary import ParsedFacts

_NEWS = "goal_news"


def tell(setup: Setup, world: World, name: str, facts: Any) -> None:
    words = world._domain.vocabulary
    report = ParsedFacts(facts, words, readings=replace(world._domain.readings, optional=words.facts))
    post(setup, name, changes_to_json(report.values) | {"whole": sorted(report.whole - world._domain.hidden)})


def post(setup: Setup, name: str, news: dict[str, Any], *also: Entry) -> None:
    """Leave news for whichever process has the lease, now or later. The other notes are put in the same transaction."""
    place = f"{name}/{time.time_ns():020}{uuid.uuid4().hex}"
    setup.store.notes.put_many([(_NEWS, place, setup.secrets.scrub(news), ()), *also])


def believed(setup: Setup, world: World, name: str) -> State:
    """Read a queue's beliefs from the store, as any process can."""
    news = setup.store.notes.all(_NEWS, f"{name}/")
    kept = lease_record(setup.store, name)
    state = world._initial.updated(_unpacked(kept.get("beliefs", {})))
    for note in news:
        state = state if note.name in kept.get("heard", ()) else _told(state, note)
    return state


def _told(state: State, news: Note) -> State:
    for step in news.value.get("undone", ()):
        state = state.updated(_taken_back(state, **{part: _unpacked(each) for part, each in step.items()}))
    dropped: Changes = {
        key: None for name in news.value.get("whole", ()) for key in state.matching(name) + state.unknowns(name)
    }
    return state.updated(dropped | _unpacked(news.value))


def _taken_back(state: State, before: Changes, after: Changes, sums: Changes) -> Changes:
    """What undoing one action changes. Of a fact that has been set anew since then, nothing can be said."""
    found: Changes = {}
    for key, old in before.items():
        if (now := state.get(key)) == after[key]:
            found[key] = old
        elif key in sums:
            found[key] = calculate("-", (now, calculate("-", (after[key], old))))
        elif now != old:
            found[key] = UNKNOWN
    return found


def _not_sensed(look: e.Observed) -> Changes:
    """The patterns that a run has taken back, as the action that was to sense them did not work."""
    return {key: None for key in changes_from_json((), look.gone) if key[0].startswith(SENSED)}


def _unpacked(data: Mapping[str, Any]) -> Changes:
    return changes_from_json(data.get("facts", ()), data.get("gone", ()))


class SharedBeliefs:
    """The state that a queue's runs take the world to be in. Only `news` and `discard` call the store."""

    def __init__(self, setup: Setup, world: World, name: str, lease: QueueLease) -> None:
        self.state = world._initial.updated(_unpacked(lease.kept.get("beliefs", {})))
        self._setup = setup
        self._world = world
        self._name = name
        self._runs: dict[str, RunState] = {}
        # How much of each run's log is in the state. It is kept with the state, so that no effect counts twice.
        self._taken_in: dict[str, int] = dict(lease.kept.get("taken_in", {}))
        self._heard = frozenset[str](lease.kept.get("heard", ()))  # Likewise, the news that is yet to be discarded.

    def follow(self, run: RunState) -> None:
        self._runs[run.id] = run

    def forget(self, run_id: str) -> None:
        self._runs.pop(run_id, None)
        self._taken_in.pop(run_id, None)

    def to_keep(self) -> dict[str, Any]:
        """Only what differs from the world's given facts, so that a later version of those takes effect."""
        beliefs = self._setup.secrets.scrub(changes_to_json(self._world._initial.differences(self.state)))
        return {"beliefs": beliefs, "taken_in": dict(self._taken_in), "heard": sorted(self._heard)}

    def news(self) -> list[Note]:
        news = self._setup.store.notes.all(_NEWS, f"{self._name}/")
        self._heard &= {note.name for note in news}
        return news

    def take_in_effects(self) -> None:
        for run in self._runs.values():
            start = self._taken_in.get(run.id, 0)
            for place, step in enumerate(run.world_log[start:], start + 1):
                if isinstance(step, StepRecord) and step.call.effect != "built-in":
                    if action := action_of(step, self._world):
                        self.state = after(step, action, self.state, self._world)
                    self._taken_in[run.id] = place
                elif isinstance(step, e.Observed) and (patterns := _not_sensed(step)):
                    self.state, self._taken_in[run.id] = self.state.updated(patterns), place

    def discard(self, news: Iterable[Note]) -> None:
        for note in news:
            self._setup.store.notes.delete(_NEWS, note.name)

    async def observe(self) -> Callable[[State], State]:
        """Call the observer. Gives a function that applies its report to a state."""
        if (observer := self._world._observer) is None:
            return lambda state: state
        return partial(self._world._domain.observed, await report_of(observer))

    def update(self, news: Note | None, observed: Callable[[State], State]) -> State:
        """Take in one piece of news, and the observer's report, which has the last word."""
        is_new = news and news.name not in self._heard
        self.state = observed(_told(self.state, news) if news and is_new else self.state)
        self._heard |= {news.name} if news else set()
        return self.state
