"""Finds the tools whose results contradict what they declare. The checker does not hold a plan to such a declaration.

That a tool is misdeclared says nothing of anyone's data, so the store keeps it for every scope. A run's first event
has those that were known by then, and the rest follow from its own steps, so a check's verdict is the same on resume.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from surefoot.engine.jobs import Nested
from surefoot.engine.session import Session, Setup
from surefoot.engine.state import RunState, StepRecord
from surefoot.errors import StoreError
from surefoot.protocols import RunHook
from surefoot.tools.catalog import Catalog
from surefoot.tools.failures import failure_in
from surefoot.tools.names import digest
from surefoot.tools.tool import Tool
from surefoot.util.blocking import in_thread

_KIND = "misdeclared"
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
            if (tool := setup.catalog.named(step.call.tool)) and tool.name not in setup.vocabulary.misdeclared
            if not isinstance(tool.function, Nested)  # A skill is its scope's own.
        ]
        if tools := await _found_in(steps, setup.catalog):
            with suppress(StoreError):  # The run's own record is whole.
                await in_thread(setup.store.notes.put_many, [(_KIND, _key(tool), tool.name, ()) for tool in tools])


def with_misdeclared(setup: Setup) -> Setup:
    """A setup that knows which tools earlier runs have found to be misdeclared. It reads the store."""
    notes = setup.store.notes.all(_KIND)
    names = frozenset(
        note.value for note in notes if (tool := setup.catalog.named(note.value)) and _key(tool) == note.name
    )
    return replace(setup, vocabulary=replace(setup.vocabulary, misdeclared=names)) if names else setup


async def _found_in(steps: list[StepRecord], catalog: Catalog) -> set[Tool]:
    return await in_thread(_contradicted, steps, catalog) if len(steps) > _FEW_STEPS else _contradicted(steps, catalog)


def _contradicted(steps: Iterable[StepRecord], catalog: Catalog) -> set[Tool]:
    found = set()
    for step in steps:
        tool = catalog.named(step.call.tool)
        if tool and tool not in found and step.status == "done" and tool._result.is_contradicted_by(step.result):
            found.update([] if failure_in(step.result) else [tool])  # An error says nothing of its results.
    return found


def _key(tool: Tool) -> str:
    """A tool that comes to declare something else is trusted again."""
    return digest(f"{tool.name} {tool._result!r}")[:24]
