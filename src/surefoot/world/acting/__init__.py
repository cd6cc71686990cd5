"""A world model's hook into the engine: plans are simulated first, monitored as they run, and mended with no model."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

from surefoot import events as e
from surefoot.authors import AUTHORS, PEOPLE, SOLVERS
from surefoot.engine.endings import refuse_answer
from surefoot.engine.jobs import Job
from surefoot.engine.session import Session, Situation
from surefoot.engine.state import PlanRecord
from surefoot.errors import SurefootError
from surefoot.plan.program import Program
from surefoot.plan.sites import Site
from surefoot.protocols import Goal, NoPlan, Objection, Proposal, Rehearsing, RunHook, WorldModel
from surefoot.tools.tool import Tool
from surefoot.util.blocking import in_thread
from surefoot.world.acting.briefing import WorldBriefing
from surefoot.world.acting.mender import Mend, Mender, failed_action, finish, patch, plan_achieve, repaired
from surefoot.world.acting.monitor import Monitor, lateness
from surefoot.world.acting.simulation import Simulation, facts_wanted, fault_in_goal, goal_from, goal_in
from surefoot.world.api import World
from surefoot.world.validation import deorder

_NOT_REPAIRED = {*PEOPLE, *SOLVERS, "stepwise"}  # A stepwise planner is to choose among the actions that apply.


class Acting(WorldModel):
    """An agent's world model at work, with a monitor for each of its runs.

    An agent with no world imports none of this.
    """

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
        """Check facts as a goal. Objects that only an observer knows of are checked when the plan is simulated."""
        return fault_in_goal(self.world, facts, None if self.world._observer else self.world._initial)

    async def briefing(self, session: Session) -> WorldBriefing:
        return WorldBriefing(self.world, await self.monitor(session).beliefs.observe(), session.setup.catalog)

    # Before a plan runs

    def awaits_simulation(self, session: Session, plan: PlanRecord, program: Program) -> bool:
        scope, number = plan.accepted.scope, plan.accepted.number
        sites = program.sites if program.previous is None or plan.accepted.patches else program.own_sites
        acts = plan.accepted.author == "solver" or any(map(self._acts, sites.values()))
        return acts and self.monitor(session).beliefs.simulation(scope, number) is None

    def _acts(self, site: Site) -> bool:
        return self.is_action(site.tool) if site.tool else site.name == "achieve"

    async def ground(
        self, session: Session, plan: PlanRecord, rehearsal: Rehearsing
    ) -> tuple[e.PlanSimulated, str | None]:
        """Simulate a plan. Gives the record of that, and the reason if it may not run."""
        beliefs, is_mend = self.monitor(session).beliefs, plan.accepted.author in ("solver", "mender")
        start = beliefs.state if is_mend else await beliefs.observe()
        simulation = Simulation(self.world, start)
        await simulation.run(rehearsal)
        actions, fault = simulation.actions, simulation.fault
        goal = (
            goal_in(self.world, session.state, plan.accepted.scope, start, bool(actions))
            if simulation.answers
            else None
        )
        if goal and not fault and (unmet := simulation.unmet(goal)):
            fault = f"it would end with the goal unmet, which needs {unmet}."
        simulated = e.PlanSimulated(scope=plan.accepted.scope, number=plan.accepted.number)
        if simulation.repairable:
            simulated.steps, simulated.actions = simulation.steps, list(map(str, actions))
            # A method's order binds even where no fact does, and what is sensed may make the next step needless.
            if (goal and goal.tasks) or (plan.accepted.author == "solver" and not simulation.answers):
                simulated.after = [[place - 1] if place else [] for place in range(len(actions))]
            else:
                simulated.after = [sorted(earlier) for earlier in deorder(actions, start)]
            simulated.goal = list(goal.texts) if goal else None
        # A mend deals with one failure. If more of the plan is broken, that is mended when it is reached.
        return simulated, None if is_mend or not fault else f"The world model rules it out: {fault}"

    # After it

    def result(self, session: Session, scope: str) -> list[str]:
        """The result of an `achieve` step whose goal is met: the actions done, or that a dry run would have done."""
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
        """What the goal still needs, once a plan has come to its answer."""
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
            return await plan_achieve(solver, goal_from(self.world, facts, solver.state))
        last, key = situation.plans[-1] if situation.plans else None, f"unmended:{scope}{len(situation.plans)}"
        if last is None or (end := last.end) is None or key in run.notes:
            return None
        failed = failed_action(list(run.steps.values()), program, end) if program else None
        if end.ending == "unsound" and last.accepted.author not in _NOT_REPAIRED:
            grounded = beliefs.ground_plan(scope, end.number)
            found = (
                await repaired(await mender(), grounded) if grounded and (grounded.actions or grounded.goal) else None
            )
        elif failed and failed[1].call.tool in self._actions:
            found = await patch(await mender(), *failed)
        elif program and end.cause == "goal" and self.world._goal:
            found = await finish(await mender(), program, self.world._goal)
        else:
            return None
        if found is None:  # So that a resumed run goes on with the planner or the person that it turns to now.
            session.record(e.WorldNoted(key=key, about="unmended"))
        return found


def acting_of(session: Session) -> Acting:
    acting = session.setup.part(Acting)
    assert acting
    return acting


class WorldHook(RunHook[Session]):
    """Has a run's plans simulated, its actions monitored, and its failures mended."""

    reviews_answer = True  # The goal may turn out not to hold.

    def __init__(self, session: Session) -> None:
        self._acting = acting_of(session)
        self._session = session

    @property
    def _monitor(self) -> Monitor:
        return self._acting.monitor(self._session)

    async def on_rest(self) -> None:
        session = self._session
        if any(step.undo == "done" for step in session.state.steps.values()):
            from surefoot.world.goals.undo import report_undone

            await in_thread(report_undone, session.setup, self._acting.world, session.state)

    async def next_plan(self, situation: Situation, program: Program | None) -> Proposal | None:
        if (mend := await self._acting.mend(situation, program)) is None:
            return None
        is_solved = AUTHORS[mend.author].orders_steps
        ordered = replace(situation, setting=replace(situation.setting, ordered=is_solved))
        checked = ordered.check(self._session.setup.secrets.scrub(mend.text))
        if checked.problems and is_solved:
            raise NoPlan(f"The solver's plan does not fit the tools: {checked.problems[0]}")
        note = e.WorldNoted(key=situation.key, about=mend.about, message=mend.message, details=mend.details)
        return None if checked.problems else Proposal(checked, author=mend.author, events=[note])

    async def before_plan(
        self, plan: PlanRecord, program: Program, rehearse: Callable[[], Awaitable[Rehearsing]]
    ) -> Objection | None:
        if self._acting.awaits_simulation(self._session, plan, program):
            simulated, fault = await self._acting.ground(self._session, plan, await rehearse())
            if fault:
                return Objection(fault, [simulated])
            self._session.record(simulated)
        return None

    def around_plan(self, plan: PlanRecord, program: Program) -> AbstractContextManager[object]:
        return self._monitor.watching(plan, program)

    async def check_goal(self, goal: Goal, end: e.PlanEnded) -> None:
        if unmet := await self._acting.unmet_goal(self._session, goal.scope):
            refuse_answer(end, f"The plan came to its answer with the goal unmet, which needs {unmet}.", "goal")

    def prepare_step(self, job: Job, is_early: bool) -> bool:
        if is_action := self._acting.is_action(job.tool):
            job.after = self._monitor.after(job.id)
        return not (is_action and is_early)

    def earlier_key(self, job: Job) -> str | None:
        return self._monitor.earlier_key(job) if self._acting.is_action(job.tool) else None

    async def around_call(self, job: Job, call: Callable[[], Awaitable[None]]) -> None:
        await (self._monitor.perform(job, call) if self._acting.is_action(job.tool) else call())
