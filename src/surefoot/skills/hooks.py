"""How memory, the plan cache and skills plug into runs. Each imports its work when that is first needed."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from surefoot import events as e
from surefoot.engine.endings import refuse_answer
from surefoot.engine.session import Session, Setup
from surefoot.errors import StoreError
from surefoot.journal.notes import skill_notes
from surefoot.protocols import Goal, RunHook
from surefoot.util.blocking import in_thread
from surefoot.values.codec import encode


class SkillTools:
    """Gives a setup with a tool for each skill that a scope has now, if that fits the other tools."""

    def __init__(self) -> None:
        self._last: tuple[object, Any, Any] | None = None  # What it was given, and what was made of that.

    def __call__(self, setup: Setup, scope: str | None) -> Setup:
        if not (notes := skill_notes(setup.store.notes, scope)):
            return setup
        from surefoot.skills.calling import as_tools

        given = setup.catalog, setup.vocabulary.misdeclared, notes
        if (last := self._last) is None or last[0] != given:
            self._last = last = (given, *as_tools(notes, setup))
        return replace(setup, catalog=last[1], vocabulary=last[2], for_scope=lambda same, _: same)


def opening(setup: Setup, started: e.RunStarted) -> list[e.Event]:
    from surefoot.skills import choosing

    return choosing.opening(setup, started)


class MemoryHook(RunHook[Session]):
    """Remembers a run, its plan and the shapes of its results."""

    def __init__(self, session: Session) -> None:
        self._session = session

    async def on_rest(self) -> None:
        await in_thread(self._learn)

    def _learn(self) -> None:
        from surefoot.memory.api import memory_of
        from surefoot.memory.episodes import episode_of, untrusted_sources
        from surefoot.memory.result_shapes import learn_shapes
        from surefoot.skills import cache, merging

        session, state, setup = self._session, self._session.state, self._session.setup
        if (memory := memory_of(setup, state)) is None:
            return
        with suppress(StoreError):  # The run's own record is whole.
            if not untrusted_sources(session):  # A trusted parser may have made keys of a stranger's words.
                learn_shapes(memory._shapes, state, setup.catalog)
            if state.is_over and state.status != "cancelled" and not state.start.dry_run and state.start.goal.strip():
                episode = episode_of(session, lambda: merging.merged(state, setup.limits, setup.vocabulary.steps).text)
                memory._episodes.keep([episode])
                cache.learn(session)


class RecalledPlanHook(RunHook[Session]):
    """Refuses the answer of a recalled plan that took a word of the goal for a value, and found nothing by it."""

    def __init__(self, session: Session) -> None:
        self._state = session.state

    async def check_goal(self, goal: Goal, end: e.PlanEnded) -> None:
        for guess in goal.recalled.get("guesses", ()) if end.number == 1 and not self._state.start.dry_run else ():
            steps = (step for step in self._state.steps.values() if encode(guess)[1:-1] in encode(step.call.arguments))
            if is_hollow(end.answer) or any(is_hollow(step.result) for step in steps):
                why = f"It took {str(guess)!r} for a value, and found nothing."
                return refuse_answer(end, f"The plan was written for another goal. {why}")
        return None


def is_hollow(value: Any) -> bool:
    """Whether it says only that nothing was found, as `[]`, `0` and `[{"total": None}]` do."""
    if isinstance(value, dict):
        return all(map(is_hollow, value.values()))
    return all(map(is_hollow, value)) if isinstance(value, list | tuple) else not value
