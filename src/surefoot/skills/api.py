"""`agent.skills`: the skills in an agent's store, to save, run, list and delete."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from surefoot import events as e
from surefoot.engine.state import RunState
from surefoot.errors import SurefootError
from surefoot.journal.notes import skill_kinds
from surefoot.plan import library
from surefoot.plan.problems import Problem
from surefoot.run import Run
from surefoot.skills import cache
from surefoot.skills.calling import saved
from surefoot.skills.choosing import recall
from surefoot.skills.parameterize import skill_of
from surefoot.skills.skill import Skill, skill_in, text_of, toml
from surefoot.skills.suggestions import Suggestion, suggestions
from surefoot.text import path_of, read_text
from surefoot.tools.result_types import Expected
from surefoot.util import atomic
from surefoot.util.blocking import in_thread, wait_for
from surefoot.util.english import suggest

if TYPE_CHECKING:
    from surefoot.runtime import Runtime

_NAME = re.compile(r"[^\W\d][\w-]{0,63}")
_TAKEN = library.RESERVED | library.EXCEPTIONS
_RECENT = 200  # Runs in which suggestions are looked for.
_LONGEST_RUN = 5000  # Events.


class Skills:
    """`agent.skills`: the skills in an agent's store. Those saved with a memory are for its scope alone."""

    def __init__(self, runtime: "Runtime") -> None:
        self._runtime = runtime
        self._notes = runtime.store.notes
        self._kinds = skill_kinds(runtime.setup.scope)

    def save(self, run: str | Run | Suggestion, name: str, *, overwrite: bool = False) -> Skill:
        """Make one plan of a run that is done. It needs neither the tools nor a model."""
        if isinstance(run, str) and run.startswith("s-"):
            if (found := next((each for each in self.suggest() if each.id == run), None)) is None:
                raise SurefootError(f"There is no suggestion {run!r:.80}. Ask for the suggestions again.")
            run = found
        if isinstance(run, Suggestion):
            return self._keep(replace(run.skill, name=name), overwrite)
        setup, state = self._runtime.setup, self._runtime.load_own(run)
        if setup.scope is None and (scope := state.scope) is not None:
            fix = f"Save it with --scope (memory={scope!r}). To share it, then export it and load it with no scope."
            raise SurefootError(f"Run {state.id} belongs to the scope {scope!r}, and may hold its data. {fix}")
        skill = skill_of(state, name, setup.limits, setup.vocabulary.steps)
        request = cache.request_key(setup, state.start) if cache.is_written_blind(state) else ""
        return self._keep(replace(skill, _request=request), overwrite)

    def _keep(self, skill: Skill, overwrite: bool) -> Skill:
        name = skill.name
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            form = "a letter, then at most 63 letters, digits, hyphens or underscores"
            raise SurefootError(f"A skill's name is {form}, not {name!r:.80}.")
        if name in _TAKEN or name in self._runtime.setup.catalog.reserved or name.replace("-", "_") in skill.tools:
            raise SurefootError(f"In a plan, {name!r} already means something else. Give the skill another name.")
        is_free = overwrite or self._find(name) is None
        if not is_free or not self._notes.put(self._kinds[0], name, skill._data(), version=None if overwrite else 0):
            fix = "Choose another name, or replace it with --overwrite (overwrite=True)."
            raise SurefootError(f"There is already a skill named {name!r}. {fix}")
        return skill

    def run(
        self,
        name: str,
        /,
        *,
        returns: Any = None,
        after: str | Run | None = None,
        dry_run: bool = False,
        **parameters: Any,
    ) -> Run:
        """Run it with these values and no planner, as `Agent.run` does a written plan."""
        return wait_for(self._run(name, parameters, returns, after, dry_run))

    async def arun(
        self,
        name: str,
        /,
        *,
        returns: Any = None,
        after: str | Run | None = None,
        dry_run: bool = False,
        **parameters: Any,
    ) -> Run:
        """As `run`, on your event loop."""
        return await self._run(name, parameters, returns, after, dry_run)

    async def _run(
        self, name: str, parameters: Mapping[str, Any], returns: Any, after: str | Run | None, dry_run: bool
    ) -> Run:
        runtime = self._runtime
        skill, setup = await in_thread(lambda: (self.get(name), runtime.setup.as_now()))
        skill._require_fit(setup.vocabulary, setup.limits)
        if after is not None and any(each.name == "previous" for each in skill.parameters):
            parameters = {"previous": (await in_thread(runtime.get, after)).answer, **parameters}
        inputs = skill._inputs(parameters, setup.vocabulary.tools)
        schema = None if skill.returns is None else Expected(skill.returns)
        expected = schema if returns is None else Expected.of(returns)

        def bind(started: e.RunStarted) -> None:
            recall(started, "skill", skill, setup.secrets.scrub(inputs))

        goal = skill._goal_with(inputs)
        session = await runtime.begin(
            goal, skill.plan, runtime.watcher, expected=expected, after=after, dry_run=dry_run, prepare=bind
        )
        return await runtime.advance(session, expected)

    def get(self, name: str) -> Skill:
        """The skill with this name."""
        if not isinstance(name, str):
            raise SurefootError(f"A skill's name is text, not {name!r:.80}.")
        if (skill := self._find(name)) is None:
            near = suggest(name, (each.name for each in self.list()), "There are") or " None has been saved."
            raise SurefootError(f"{self._runtime.store.name} has no skill named {name!r:.80}.{near}")
        return skill

    def _find(self, name: str) -> Skill | None:
        notes = (self._notes.get(kind, name[:200]) for kind in self._kinds)
        return next((Skill._of(note.value) for note in notes if note), None)

    def list(self) -> Sequence[Skill]:
        """The skills, in the order of their names."""
        return saved(self._runtime.setup)

    def delete(self, name: str) -> None:
        """Delete a skill. Its runs stay."""
        name = self.get(name).name
        any(self._notes.delete(kind, name) for kind in self._kinds)  # The first that has it.

    def check(self, name: str) -> Sequence[Problem]:
        """All that keeps it from running with this agent's tools as they are now."""
        setup = self._runtime.setup.as_now()
        return self.get(name)._checked(setup.vocabulary, setup.limits).problems

    def export(self, name: str, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write it to a file. Only an earlier export of the same skill is replaced unasked."""
        skill, file = self.get(name), path_of(path)
        if os.path.exists(file) and not overwrite and f"\n# name = {toml(name)}" not in read_text(file):
            raise SurefootError(f"{file} holds something else. Replace it with --overwrite (overwrite=True).")
        atomic.write_text(file, text_of(skill))

    def load(self, path: str | os.PathLike[str], name: str | None = None, *, overwrite: bool = False) -> Skill:
        """Save the skill in a file. Loading one that is already there, unchanged, does nothing."""
        text = read_text(path)
        try:
            skill = skill_in(text, self._runtime.setup.limits, Path(path).name.partition(".")[0])
        except SurefootError as error:
            raise SurefootError(f"Cannot load {path}: {error}") from None
        skill = skill if name is None else replace(skill, name=name)
        if (kept := self._find(str(skill.name))) and text_of(kept) == text_of(skill):
            return kept
        return self._keep(skill, overwrite)

    def suggest(self) -> Sequence[Suggestion]:
        """Plans and parts of plans that this scope's latest runs have in common, and that no skill has yet."""
        store, scope = self._runtime.store, self._runtime.setup.scope
        recent = (each for each in store.runs(_RECENT, statuses=["done"]) if each.seq <= _LONGEST_RUN)
        states = (RunState(store.load(each.id)) for each in recent)
        own = (state for state in states if state.scope == scope)
        return suggestions(own, self._runtime.setup.limits, self._runtime.setup.vocabulary.steps, self.list())
