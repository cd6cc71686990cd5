"""Finds the tools whose results contradict what they declare. The checker does not hold a plan to such a declaration.

That a tool is misdeclared says nothing of anyone's data, and nor does a result's form in the declaration's own words.
So the store keeps both for every scope, and one run's surprise spares the later ones a model call. A run's first event
has the tools that were known by then, and the rest follow from its own steps, so a check's verdict holds on resume.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from surefoot.engine.jobs import Nested
from surefoot.engine.session import Session, Setup
from surefoot.engine.state import RunState, StepRecord
from surefoot.errors import StoreError
from surefoot.journal.notes import Notes
from surefoot.protocols import RunHook
from surefoot.tools.catalog import Catalog
from surefoot.tools.failures import failure_in
from surefoot.tools.names import digest
from surefoot.tools.tool import Tool
from surefoot.util.blocking import in_thread

Found = dict[Tool, list[Any]]  # Some results that contradict each tool. An error says nothing of its results.
_KIND, _FORM = "misdeclared", "misdeclared-form"
_MOST_FORMS = 12  # Of one tool.
_FEW_STEPS = 10  # Their results are compared in less time than it takes to hand them to a thread.


class Misdeclared:
    """The misdeclared tools that one plan loop of a run knows of."""

    def __init__(self, state: RunState, catalog: Catalog, scope: str) -> None:
        self._state, self._catalog, self._scope = state, catalog, scope
        self.names = frozenset(state.start.misdeclared)
        self._read_to = 0

    async def catch_up(self) -> None:
        """To its last plan's end, or its own start. Which steps end while a plan is being written is chance."""
        state = self._state
        owner = state.steps.get(self._scope.removesuffix(">"))
        ends = (plan.end.seq for plan in state.plans[self._scope] if plan.end)
        if (now := max(ends, default=owner.call.seq if owner else 0)) > self._read_to:
            steps = [step for step in state.steps.values() if self._read_to < step.end_seq <= now]
            self.names |= {tool.name for tool in await _found_in(steps, self._catalog)}
            self._read_to = now


class MisdeclaredHook(RunHook[Session]):
    """Keeps for later runs which tools this one has found to be misdeclared."""

    def __init__(self, session: Session) -> None:
        self._session = session

    async def on_rest(self) -> None:
        setup, state = self._session.setup, self._session.state
        steps = [
            step
            for step in state.steps.values()
            if (tool := setup.catalog.named(step.call.tool))
            if not isinstance(tool.function, Nested)  # A skill is its scope's own.
        ]
        if found := await _found_in(steps, setup.catalog):
            with suppress(StoreError):  # The run's own record is whole.
                await in_thread(_keep, setup, found)


def _keep(setup: Setup, found: Found) -> None:
    notes = setup.store.notes
    new = [(_KIND, _key(tool), tool.name, ()) for tool in found if tool.name not in setup.vocabulary.misdeclared]
    for tool, results in found.items():
        known = forms_of(notes, tool)
        forms = {str(tool._result.as_seen(each)) for each in results if not tool.untrusted}.difference(known)
        for form in sorted(forms)[: max(_MOST_FORMS - len(known), 0)]:
            new.append((_FORM, f"{_key(tool)} {digest(form)[:12]}", form, ()))
    if new:
        notes.put_many(new)


def forms_of(notes: Notes, tool: Tool) -> list[str]:
    """What a misdeclared tool has returned, as type annotations."""
    return [note.value for note in notes.all(_FORM, _key(tool))]


def with_misdeclared(setup: Setup) -> Setup:
    """A setup that knows which tools earlier runs have found to be misdeclared. It reads the store."""
    notes = setup.store.notes.all(_KIND)
    names = frozenset(
        note.value for note in notes if (tool := setup.catalog.named(note.value)) and _key(tool) == note.name
    )
    return replace(setup, vocabulary=replace(setup.vocabulary, misdeclared=names)) if names else setup


async def _found_in(steps: list[StepRecord], catalog: Catalog) -> Found:
    return await in_thread(_contradicted, steps, catalog) if len(steps) > _FEW_STEPS else _contradicted(steps, catalog)


def _contradicted(steps: Iterable[StepRecord], catalog: Catalog) -> Found:
    found: Found = {}
    for step in steps:
        tool = catalog.named(step.call.tool)
        is_wanted = tool and step.status == "done" and len(found.get(tool, ())) < _MOST_FORMS
        if tool and is_wanted and tool._result.is_contradicted_by(step.result) and not failure_in(step.result):
            found.setdefault(tool, []).append(step.result)
    return found


def _key(tool: Tool) -> str:
    """A tool that comes to declare something else is trusted again."""
    return digest(f"{tool.name} {tool._result!r}")[:24]
