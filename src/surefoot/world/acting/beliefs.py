"""A run's beliefs: what it has observed of the world, and what its steps have done since. Both are journaled."""

import asyncio
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from inspect import iscoroutinefunction
from itertools import takewhile
from typing import Any

from surefoot import events as e
from surefoot.engine.session import Session
from surefoot.engine.signals import Halt
from surefoot.engine.state import RunState, StepRecord
from surefoot.engine.threads import invoke
from surefoot.errors import SurefootError
from surefoot.tools.failures import is_transient
from surefoot.world.acting.triangle_table import TriangleTable, altered_by, amounts_of
from surefoot.world.acting.vision_meter import VisionMeter
from surefoot.world.actions import Action, BadAction, Goal
from surefoot.world.api import World
from surefoot.world.solving.analysis import analysis_of
from surefoot.world.state import SENSED, UNKNOWN, Changes, Key, State, changes_from_json, changes_to_json, format_fact

_TAKEN = frozenset({"done", "reused", "skipped", "running", "in_doubt"})
LOOKS = 3  # At a fact that stays unknown.
LOOK_WAITS = (0.1, 0.4)  # Before looking again, after an error.
_SHOWN = 8
_UNDER_WAY = ("running", "in_doubt")


@dataclass(frozen=True)
class GroundPlan:
    """A plan as the world model sees it: the ground actions that it will take, and which must follow which."""

    key: str  # The plan's scope and number.
    scope: str
    steps: tuple[str, ...]
    actions: tuple[Action, ...]
    after: tuple[frozenset[int], ...]
    start: State  # From which it was simulated.
    goal: Goal | None
    seq: int  # When that was, in the journal.

    @cached_property
    def table(self) -> TriangleTable:
        return TriangleTable(self.actions, self.start, self.goal)

    @cached_property
    def reveals(self) -> list[Key]:
        """What its last action is to sense for the first time."""
        return self.actions[-1].reveals(self.table.end) if self.actions else []

    def rest(self, run: RunState) -> list[int]:
        """The places of the actions that are still to be taken. One that has failed is among them."""
        steps = map(run.steps.get, self.steps)
        return [index for index, step in enumerate(steps) if step is None or step.status not in _TAKEN]


def action_of(step: StepRecord, world: World) -> Action | None:
    """The ground action that a step's call stands for, if it is one."""
    with suppress(BadAction):
        if step.call.effect != "built-in":
            return world._domain.action_for(step.call.tool, step.call.arguments)
    return None


def after(step: StepRecord, action: Action, state: State, world: World) -> State:
    """The state once a step has taken effect. If its readings make no sense, the monitor has failed it."""
    try:
        return world._domain.after(action, step.result if step.status != "skipped" else None, state)
    except SurefootError:
        return action.apply(state)


async def report_of(observer: Callable[[], Any]) -> Any:
    """Call an observer, and again if it returns None."""
    for _ in range(LOOKS):
        if (raw := await invoke(observer, is_async=iscoroutinefunction(observer))) is not None:
            break
    return list(raw) if isinstance(raw, Iterator) else raw


def beliefs_of(run: RunState, world: World) -> tuple[list[int], list[State]]:
    """What the run took the world to be, from each of these events on."""
    times, states = [0], [world._initial]
    for entry in run.world_log:
        if isinstance(entry, e.Observed):
            times.append(entry.seq)
            states.append(states[-1].learned(changes_from_json(entry.facts, entry.gone)))
        elif isinstance(entry, StepRecord) and (action := action_of(entry, world)):
            times.append(max(entry.end_seq, times[-1]))
            states.append(after(entry, action, states[-1], world))
    return times, states


class Beliefs:
    """The state that one run takes the world to be in, rebuilt from its journal and updated by observing."""

    def __init__(self, session: Session, world: World) -> None:
        self.vision = VisionMeter(session)
        self._surprises: list[tuple[int, Collection[Key]]] = []  # When the world differed from them, and in what.
        self._learned = 0  # How many plans had been simulated when a fact last became known for the first time.
        self.looks: dict[Key, list[StepRecord]] = {}  # The steps that have sensed each, and left it unknown.
        self._just_sensed: tuple[list[Key], Changes] = [], {}  # By the last action, with what it was to write.
        # For each action whose effects still stand: the patterns that it sensed first, and the facts that it altered.
        self._patterns: list[tuple[list[Key], Collection[Key]]] = []
        self._known: set[Key] = set()
        self._plans: dict[str, GroundPlan] = {}
        self._session = session
        self._run = session.state
        self._world = world
        self._state = world._initial
        self._read = 0  # How much of the run's log is in that state.
        self._simulated: dict[str, tuple[e.PlanSimulated, State]] = {}
        self._looking = asyncio.Lock()
        self._looks_begun = self._look_ended = 0
        self._started: dict[str, tuple[Action, Collection[Key]]] = {}  # By step, with the facts that each sets.
        for step in self._run.steps.values():
            if step.status in _UNDER_WAY and (action := action_of(step, self._world)):
                self.starting(step.id, action)

    @property
    def state(self) -> State:
        """The believed state. An action that is under way has had no effect in it yet."""
        log = self._run.world_log
        while self._read < len(log):
            entry, self._read = log[self._read], self._read + 1
            if isinstance(entry, e.Observed):
                self._believe(self._state.learned(changes := changes_from_json(entry.facts, entry.gone)), changes)
                self._surprises.append((entry.seq, changes))
                self._just_sensed = [], {}
            elif isinstance(entry, e.PlanSimulated):
                self._simulated[f"{entry.scope}{entry.number}"] = entry, self._state
            elif action := action_of(entry, self._world):
                state = after(entry, action, self._state, self._world)
                expected = action.apply(self._state)
                revealed, writes = action.reveals(expected), action.writes(self._state)
                self._just_sensed = [key for key in revealed if state.get(key) is UNKNOWN], writes
                for key in revealed:
                    self.looks.setdefault(key, []).append(entry)
                    if key in self._known:  # Sensed anew. That is progress if it is from somewhere else.
                        self._note_known({(key, self._positions(expected))})
                if sensed := expected.differences(state) if action.schema.senses else {}:
                    self._surprises.append((entry.end_seq, sensed))
                patterns = [key for key in revealed if key[0].startswith(SENSED)]
                altered = altered_by(writes, self._state, amounts_of([action])) if patterns else {}
                self._believe(state, [*writes, *sensed])
                if altered:
                    self._patterns.append((patterns, altered))
        return self._state

    def _believe(self, state: State, changed: Collection[Key]) -> None:
        self._state = state
        self._patterns = [each for each in self._patterns if not any(key in changed for key in each[1])]
        known = {key for key in changed if state.get(key) is not UNKNOWN}
        for key in known & self.looks.keys():
            del self.looks[key]
        self._note_known(known)

    def _note_known(self, known: set[Key]) -> None:
        if known - self._known:
            self._known |= known
            self._learned = len(self._simulated)

    def _positions(self, state: State) -> frozenset[object]:
        names = analysis_of(self._world._domain).positions
        return frozenset((key, state.get(key)) for name in names for key in state.matching(name))

    def surprises_since(self, seq: int) -> set[Key]:
        """The facts that were seen or sensed to be other than believed, after that place in the journal."""
        self.state  # noqa: B018 (It reads the log.)
        return {key for _, keys in takewhile(lambda each: each[0] > seq, reversed(self._surprises)) for key in keys}

    def ahead(self) -> State:
        """The state as it will be when the actions under way have ended."""
        state = self.state
        for step_id, (action, _) in self._started.items():
            if (step := self._run.steps.get(step_id)) and step.status in _UNDER_WAY:
                state = action.apply(state)
        return state

    def starting(self, step_id: str, action: Action) -> None:
        self._started[step_id] = action, action.writes(self.state).keys()

    def simulation(self, scope: str, number: int) -> e.PlanSimulated | None:
        self.state  # noqa: B018 (It reads the log.)
        return self._simulated.get(f"{scope}{number}", (None,))[0]

    def ground_plan(self, scope: str, number: int) -> GroundPlan | None:
        if (found := self.simulation(scope, number)) is None:
            return None
        key, domain = f"{scope}{number}", self._world._domain
        if (latest := self._plans.get(scope)) and latest.key == key:
            return latest
        start = self._simulated[key][1]
        goal = None if found.goal is None else domain.goal(found.goal, start)
        actions, order = tuple(map(domain.action, found.actions)), tuple(map(frozenset, found.after))
        self._plans[scope] = GroundPlan(key, scope, tuple(found.steps), actions, order, start, goal, found.seq)
        return self._plans[scope]

    def start_of(self, scope: str, number: int) -> State | None:
        """The state from which a plan was simulated."""
        return self._simulated[f"{scope}{number}"][1] if self.simulation(scope, number) else None

    @property
    def origin(self) -> State:
        """The state before the run's first action."""
        now = self.state
        return next((start for _, start in self._simulated.values()), now)

    @property
    def plans_since_learning(self) -> int:
        return len(self._simulated) - self._learned

    async def observe(self, checks_effects: bool = False) -> State:
        """Call the observer and give the new state. Steps that ask together share one look, begun after they asked.

        The budget does not stop a look that `checks_effects`, as no later one could tell whether the action worked.
        """
        asked = self._looks_begun
        async with self._looking:
            if self._look_ended <= asked:
                self._looks_begun = number = self._looks_begun + 1
                changes = await self._look(checks_effects)
                if changes or not self._run.world_log:
                    self._record(changes)
                self._look_ended = number
        return self.state

    async def _look(self, checks_effects: bool) -> Changes:
        run, observer = self._run, self._world._observer
        began = run.seq
        # A dry run goes on from what its skipped actions would have done.
        if observer is None or (run.start.dry_run and any(map(self._is_action, run.world_log))):
            self._moving(began)
            return {}
        waits = list(LOOK_WAITS)
        while True:
            try:
                with self.vision.counting(None) if checks_effects else self.vision.looking():
                    changes = await self._changes_seen(observer)
                break
            except Exception as error:
                if not (waits and is_transient(error)):
                    cause = f"{type(error).__name__}: {self._session.setup.secrets.describe(error)}"
                    raise Halt(f"The world could not be observed. {cause}", resumable=True) from None
            await asyncio.sleep(waits.pop(0))
        moving = self._moving(began)
        changes = {key: value for key, value in changes.items() if key not in moving}
        for patterns, altered in self._patterns:
            if all(key in changes for key in altered):  # The action has not worked, so it has sensed nothing.
                changes |= dict.fromkeys(patterns)
        return changes

    async def _changes_seen(self, observer: Callable[[], Any]) -> Changes:
        """How the world differs from the beliefs. It looks again before it takes a known fact to be unknown.

        That leaves out what actions sense, which they try again themselves.
        """
        sensed, seen = self._world._domain.sensed, None
        for _ in range(LOOKS):
            latest = self._state_in(await report_of(observer), seen)
            if seen is not None:  # Another sensor may have failed this time.
                news = seen.differences(latest).items()
                latest = seen.updated({key: seen.get(key) if each is UNKNOWN else each for key, each in news})
            changes = self.state.differences(seen := latest)
            if not any(value is UNKNOWN and key[0] not in sensed for key, value in changes.items()):
                break
        return changes

    def _state_in(self, raw: object, last_seen: State | None) -> State:
        """The beliefs after a report. The last action has sensed only if it is seen to have worked."""
        believed, domain = self.state if last_seen is None else last_seen, self._world._domain
        seen, (sensed, writes) = domain.observed(raw, believed), self._just_sensed
        sensed = [key for key in sensed if seen.get(key) is UNKNOWN]
        if sensed and all(seen.get(key) == value for key, value in writes.items() if value is not UNKNOWN):
            seen = domain.observed(raw, believed, sensed)
        return seen

    def _is_action(self, entry: object) -> bool:
        return isinstance(entry, StepRecord) and action_of(entry, self._world) is not None

    def _moving(self, since: int) -> set[Key]:
        """The facts that actions were setting during a look. It may show them as before or after, so is no guide."""
        steps = self._run.steps
        self._started = {
            step_id: started
            for step_id, started in self._started.items()
            if (step := steps.get(step_id)) and (step.status in _UNDER_WAY or step.end_seq > since)
        }
        return {key for _, keys in self._started.values() for key in keys}

    def _record(self, changes: Changes) -> None:
        scrub = self._session.setup.secrets.scrub
        hidden = self._world._domain.hidden  # To see one of those for the first time is no surprise.
        facts = (key for key in changes if not key[0].startswith(SENSED))
        unexpected = (key for key in facts if key[0] not in hidden or key in self._known)
        words = sorted(format_fact(key, changes[key]) for key in unexpected) if self._run.world_log else []
        if len(words) > _SHOWN:
            words[_SHOWN:] = [f"and {len(words) - _SHOWN:,} more"]
        self._session.record(e.Observed(**scrub(changes_to_json(changes)), surprises=scrub(words)))
