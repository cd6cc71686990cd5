"""Simulating a plan before it changes anything. It is evaluated once more, with the world model for its actions."""

import ast

from surefoot.engine.jobs import UNMET, step_error
from surefoot.errors import SurefootError
from surefoot.evaluator.calls import Call, Ended, Failed, Outcome
from surefoot.plan.lowering import statements
from surefoot.plan.parse import walk
from surefoot.plan.sites import Site
from surefoot.protocols import Rehearsing
from surefoot.values.codec import encode
from surefoot.values.preview import call_text
from surefoot.values.types import MARK, NeedsResult, Unknown
from surefoot.world.acting.goals import goal_from
from surefoot.world.actions import Action
from surefoot.world.api import World
from surefoot.world.state import State


class Simulation:
    """Of a scope's latest plan. It goes on past an unmet precondition, so that the whole plan can be repaired."""

    def __init__(self, world: World, start: State) -> None:
        self.state = start
        self.steps: list[str] = []
        self.actions: list[Action] = []
        self.fault: str | None = None  # The first.
        self.repairable = True
        self.answers = False  # It could be followed all the way to an answer.
        self._world = world
        self._acts = {tool.name for tool in world.tools}
        self._in_try: set[Site] = set()
        self._raised: dict[BaseException, str] = {}

    def run(self, rehearsal: Rehearsing) -> None:
        program = rehearsal.program
        tried = (line for each in statements(program.body) if isinstance(each, ast.Try) for line in each.body)
        self._in_try = {program.sites[node] for line in tried for node in walk(line) if node in program.sites}
        end = rehearsal.run(self._outcome)
        self.answers = isinstance(end, Ended) and end.ending == "answer"
        if isinstance(end, Failed) and end.error in self._raised:
            self.fault, self.repairable = self.fault or self._raised[end.error], False

    def _outcome(self, call: Call) -> Outcome:
        site = call.site
        if (site.name not in self._acts) if site.tool else not site.access.changes:
            return Outcome(Unknown(call.id))
        try:
            if site.tool and MARK not in encode(call.arguments):
                return self._take(call)
            if site.name == "achieve" and MARK not in encode(call.arguments):
                goal_from(self._world, call.arguments["facts"], self.state)
        except SurefootError as error:
            self.fault, self.repairable = self.fault or f"line {site.line}: {error}", False
        return Outcome(error=NeedsResult("What this step does cannot be told beforehand."))

    def _take(self, call: Call) -> Outcome:
        site, action = call.site, self._world._domain.action_for(call.site.name, call.arguments)
        assert action
        if unmet := action.unmet(self.state):
            fault = f"line {site.line}: {call_text(site.name, call.arguments)} needs {unmet}."
            if site in self._in_try:  # The plan may have reckoned with that.
                self._raised[error := step_error(call.id, fault, [UNMET])] = fault
                return Outcome(error=error)
            self.fault = self.fault or fault
        self.steps.append(call.id)
        self.actions.append(action)
        self.state = action.apply(self.state)
        return Outcome(Unknown(call.id))
