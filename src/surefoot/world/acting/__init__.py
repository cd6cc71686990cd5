"""The engine's side of a world model: plans are simulated first, monitored as they run, and mended with no model."""

from typing import Any

from surefoot import events as e
from surefoot.engine.rehearsal import Rehearsal
from surefoot.engine.session import Session
from surefoot.engine.situation import Situation
from surefoot.engine.state import PEOPLE, SOLVERS, PlanRecord
from surefoot.errors import SurefootError
from surefoot.plan.program import Program
from surefoot.plan.sites import Site
from surefoot.tools.tool import Tool
from surefoot.world import World
from surefoot.world.acting import achieving, patching
from surefoot.world.acting.goals import facts_wanted, goal_from, goal_in
from surefoot.world.acting.grounding import Simulation
from surefoot.world.acting.mender import Mend, Mender
from surefoot.world.acting.monitor import Monitor, lateness
from surefoot.world.acting.rewriting import repaired
from surefoot.world.acting.telling import Telling
from surefoot.world.validation import deorder

_NOT_REPAIRED = {*PEOPLE, *SOLVERS, "stepwise"}  # A stepwise planner is to choose among the actions that apply.


class Acting:
    """All that the engine asks of a world. An agent with none has no Acting, and imports none of this."""

    def __init__(self, world: World) -> None:
        if not isinstance(world, World):
            raise SurefootError(f"world takes a World from surefoot.world, not {world!r:.80}.")
        world._domain.require_tools()
        self.world = world
        self._actions = {tool.name for tool in world.tools}
        self._monitors: dict[Session, Monitor] = {}

    def is_action(self, tool: Tool | None) -> bool:
        return tool is not None and tool.name in self._actions

    def monitor(self, session: Session) -> Monitor:
        if session not in self._monitors:
            self._monitors[session] = Monitor(session, self.world)
            session.stopped.add_done_callback(lambda _: self._monitors.pop(session))
        return self._monitors[session]

    def goal_fault(self, facts: list[Any]) -> str | None:
        """For the checker. Objects that only an observer knows of are checked when the plan is simulated."""
        try:
            goal_from(self.world, facts, None if self.world._observer else self.world._initial)
        except SurefootError as error:
            return str(error)
        return None

    async def telling(self, session: Session) -> Telling:
        return Telling(self.world, await self.monitor(session).beliefs.observe(), session.setup.catalog)

    # Before a plan runs

    def awaits_simulation(self, session: Session, plan: PlanRecord, program: Program) -> bool:
        scope, number = plan.accepted.scope, plan.accepted.number
        sites = program.sites if program.previous is None or plan.accepted.patches else program.own_sites
        acts = plan.accepted.author == "solver" or any(map(self._acts, sites.values()))
        return acts and self.monitor(session).beliefs.simulation(scope, number) is None

    def _acts(self, site: Site) -> bool:
        return self.is_action(site.tool) if site.tool else site.name == "achieve"

    async def ground(
        self, session: Session, plan: PlanRecord, rehearsal: Rehearsal
    ) -> tuple[e.PlanSimulated, str | None]:
        """The record of its simulation, and why it may not run."""
        beliefs, is_mend = self.monitor(session).beliefs, plan.accepted.author in ("solver", "mender")
        start = beliefs.state if is_mend else await beliefs.observe()
        simulation = Simulation(self.world, start)
        simulation.run(rehearsal)
        actions, fault = simulation.actions, simulation.fault
        goal = (
            goal_in(self.world, session.state, plan.accepted.scope, start, bool(actions))
            if simulation.answers
            else None
        )
        if goal and not fault and (unmet := goal.unmet(simulation.state)):
            fault = f"it would end with the goal unmet, which needs {unmet}."
        simulated = e.PlanSimulated(scope=plan.accepted.scope, number=plan.accepted.number)
        if simulation.repairable:
            simulated.steps, simulated.actions = simulation.steps, list(map(str, actions))
            if goal and goal.tasks:  # A method's order binds even where no fact does.
                simulated.after = [[place - 1] if place else [] for place in range(len(actions))]
            else:
                simulated.after = [sorted(earlier) for earlier in deorder(actions, start)]
            simulated.goal = list(goal.texts) if goal else None
        # A mend deals with one failure. If more of the plan is broken, that is mended when it is reached.
        return simulated, None if is_mend or not fault else f"The world model rules it out: {fault}"

    # After it

    def result(self, session: Session, scope: str) -> list[str]:
        """Of an `achieve` step whose goal is met: the actions that were done, or that a dry run would have done."""
        run, beliefs = session.state, self.monitor(session).beliefs
        if why := lateness(run, scope, len(run.plans[scope])):
            raise TimeoutError(why)
        wanted = "skipped" if run.start.dry_run else "done"
        names: dict[str, str] = {}
        for number in range(1, len(run.plans[scope]) + 1):
            if found := beliefs.simulation(scope, number):
                names |= zip(found.steps, found.actions, strict=True)
        return [names[step.id] for step in run.steps.values() if step.status == wanted and step.id in names]

    async def unmet_goal(self, session: Session, scope: str) -> str | None:
        """For a plan that has come to its answer."""
        beliefs = self.monitor(session).beliefs
        goal = goal_in(self.world, session.state, scope, beliefs.state)
        return goal.unmet(await beliefs.observe()) if goal else None

    async def mend(self, situation: Situation, program: Program | None) -> Mend | None:
        """The next plan, if the world model can give it. In an `achieve` step it must, or else raises NoPlan."""
        session, scope = situation.session, situation.aim.scope
        run, beliefs = session.state, self.monitor(session).beliefs

        async def mender() -> Mender:
            return Mender(self.world, beliefs, situation, await beliefs.observe())

        if (facts := facts_wanted(run, scope)) is not None:
            solver = await mender()
            return await achieving.next_plan(solver, goal_from(self.world, facts, solver.state))
        last, key = situation.plans[-1] if situation.plans else None, f"unmended:{scope}{len(situation.plans)}"
        if last is None or (end := last.end) is None or key in run.notes:
            return None
        failed = patching.failed_action(list(run.steps.values()), program, end) if program else None
        if end.ending == "unsound" and last.accepted.author not in _NOT_REPAIRED:
            course = beliefs.course(scope, end.number)
            found = await repaired(await mender(), course) if course and (course.actions or course.goal) else None
        elif failed and failed[1].call.tool in self._actions:
            found = await patching.patch(await mender(), *failed)
        elif program and end.cause == "goal" and self.world._goal:
            found = await patching.finish(await mender(), program, self.world._goal)
        else:
            return None
        if found is None:  # So that a resumed run goes on with the planner or the person that it turns to now.
            session.record(e.WorldNoted(key=key, about="unmended"))
        return found
