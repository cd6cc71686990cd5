"""The public `World`, and the ways to make one: from described tools, from PDDL files and from a state machine."""

import inspect
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from surefoot.errors import SurefootError
from surefoot.text import path_of, read_text
from surefoot.world.actions import Action, BadAction, Decomposition, Goal, TimedAction
from surefoot.world.domain import Domain
from surefoot.world.pddl.plans import Step, read_decomposition, read_steps, timed_lines
from surefoot.world.pddl.reader import read_world
from surefoot.world.solving import QUICK_SEARCH_NODES, solve
from surefoot.world.solving.outcomes import Allowance, Effort, Impossible, Outcome, Solved, SolveStopped, Unsolvable
from surefoot.world.solving.repair import repair
from surefoot.world.solving.search import Meter, TooLarge, best_first
from surefoot.world.solving.tasks import TaskSpace
from surefoot.world.state import State, exact, plain
from surefoot.world.validation import Verdict, earliest_times, simulate, simulate_timed
from surefoot.world.vocabulary import unknown

if TYPE_CHECKING:  # Tools and asyncio are imported where they are used, so that `surefoot solve` starts quickly.
    from surefoot.tools.tool import Tool
    from surefoot.world.builder import Affordance, MethodText, Tools, Transition
    from surefoot.world.timing import Schedule

Observer = Callable[[], Any]
Plan = str | Iterable[str]


@dataclass(frozen=True)
class Slot:
    """An action of a timetable, with its times counted from the plan's start."""

    action: str
    start: float
    end: float


class World:
    """A world model: what actions need and do, and what is true.

    `observe` returns facts, which replace the given ones by name. Facts of the names in `unknown` are unknown until
    observed, and then remembered. `heuristic` estimates the cost that is left, and `affordances` gives chances of
    success. Exploring may take the `harmless` actions even if nothing undoes them. `optimal`, `seconds`, `megabytes`
    and `engine` are the settings of every solve in it, and `schedule` holds its deadlines and other rules of time.
    """

    _files: tuple[str, str] | None = None  # The text of the domain and the problem that it was loaded from.
    _remark: Callable[[Goal], str] | None = None  # What an adapter can add when a goal is not reached.

    def __init__(
        self,
        tools: Iterable[Callable[..., Any]],
        *,
        facts: Any = (),
        objects: Mapping[str, Iterable[Any]] | None = None,
        observe: Observer | None = None,
        goal: Any = None,
        methods: Sequence["MethodText"] = (),
        functions: Iterable[Callable[..., Any]] | Mapping[str, Callable[..., Any]] = (),
        unknown: str | Iterable[str] = (),
        heuristic: str | None = None,
        affordances: "Affordance | None" = None,
        harmless: str | Iterable[str | Callable[..., Any]] = (),
        **settings: Any,
    ) -> None:
        from surefoot.world.builder import action_names, as_list, build

        is_observed = observe is not None
        domain, initial = build(
            tools, facts, objects, as_list(methods), functions, is_observed, unknown, heuristic, affordances, goal
        )
        domain = replace(domain, harmless=action_names(harmless, domain))
        wanted = None if goal is None else domain.goal(goal, None if observe else initial)
        self._hold(domain, initial, wanted, observe, settings)

    @classmethod
    def _of(
        cls, domain: Domain, initial: State, goal: Goal | None = None, observer: Observer | None = None, **settings: Any
    ) -> "World":
        world = cls.__new__(cls)
        world._hold(domain, initial, goal, observer, settings)
        return world

    def _hold(
        self, domain: Domain, initial: State, goal: Goal | None, observer: Observer | None, settings: dict[str, Any]
    ) -> None:
        if observer is not None and not callable(observer):
            raise SurefootError(f"`observe` is a function that returns facts, not {observer!r:.80}.")
        self._domain, self._initial, self._goal, self._observer = domain, initial, goal, observer
        self._schedule: Schedule | None = settings.pop("schedule", None)
        if self._schedule is not None:
            from surefoot.world.timing.parser import check_rules

            check_rules(self._schedule, self.tools)
        self._effort = _effort(Effort(), settings)

    @property
    def tools(self) -> list["Tool"]:
        """The tools that carry out its actions."""
        return [schema.tool for schema in self._domain.schemas.values() if schema.tool]

    def solve(self, goal: Any = None, **settings: Any) -> list[str]:
        """Find actions that reach the goal from the present state. Raises `Unsolvable` or `SolveStopped`."""
        return self._lines(self._solved(goal, settings))

    def validate(self, actions: Plan, goal: Any = None) -> Verdict:
        """Simulate the actions from the present state. No tool is called."""
        state, lines = self._present(), _as_lines(actions)
        wanted = self._goal if goal is None else self._domain.goal(goal, state)
        steps = read_steps(lines)
        if self._has_times(steps):
            return self._validate_timed(steps, state, wanted)
        verdict = simulate(self._actions(steps), state, wanted)
        if not (verdict.valid and wanted and wanted.tasks):
            return verdict
        return self._follows_methods(list(self._actions(steps)), state, wanted, read_decomposition(lines), verdict)

    def repair(self, actions: Plan, goal: Any = None, **settings: Any) -> list[str]:
        """Make a faulty plan valid, keeping as many of its actions as are sound. A valid one comes back whole."""
        return self._lines(self._repaired(actions, goal, settings))

    def applicable(self, usefulness: Callable[[str], float] | None = None) -> dict[str, float]:
        """The actions that apply now, best first, each with its chance of success times its `usefulness`."""
        if usefulness is not None and not callable(usefulness):
            raise SurefootError(
                '`usefulness` is a function from an action such as "(pick cup)" to its score. '
                "For a dict of scores, give lambda action: scores.get(action, 0)."
            )
        state = self._present()
        chances = {str(each): float(each.chance(state)) for each in self._domain.applicable(state)}
        scores = {line: chance * (usefulness(line) if usefulness else 1) for line, chance in chances.items()}
        return dict(sorted(scores.items(), key=lambda each: -each[1]))

    def timetable(self, actions: Plan) -> list[Slot]:
        """Give each action its earliest start time, so that independent ones overlap."""
        state = self._present()
        taken = list(self._actions(read_steps(_as_lines(actions))))
        if not (verdict := simulate(taken, state, None)):
            raise SurefootError(f"The plan does not work as a sequence: {verdict.reason}")
        times = earliest_times(taken, state)
        return [Slot(str(each.action), plain(each.start), plain(each.start + each.duration)) for each in times]

    def _solved(self, goal: Any, settings: Mapping[str, Any]) -> Solved:
        state = self._present()
        effort = _effort(self._effort, settings)
        files = self._files if goal is None and not self._observer else None
        return _plan_of(solve(self._domain, state, self._wanted(goal, state), effort, files=files))

    def _repaired(self, actions: Plan, goal: Any, settings: Mapping[str, Any]) -> Solved:
        state, steps = self._present(), read_steps(_as_lines(actions))
        wanted = self._wanted(goal, state)
        if self._has_times(steps) and self._validate_timed(steps, state, wanted):
            times = tuple(self._timed(step, state) for step in steps)
            return Solved(tuple(each.action for each in times), "search", times)
        given = [step.action for step in steps]
        return _plan_of(repair(self._domain, state, wanted, given, _effort(self._effort, settings)))

    def _present(self) -> State:
        if not self._observer:
            return self._initial
        from surefoot.util.blocking import wait_for

        seen = self._observer()
        seen = wait_for(_awaited(seen)) if inspect.isawaitable(seen) else seen
        return self._domain.observed(seen, self._initial).rebased()

    def _wanted(self, goal: Any, state: State) -> Goal:
        if goal is not None:
            return self._domain.goal(goal, state)
        if not self._goal:
            raise SurefootError('This world has no goal of its own. Give one: solve("at(p1, shop)").')
        return self._goal

    def _lines(self, found: Solved) -> list[str]:
        return timed_lines(found.times) if self._domain.concurrent and found.times else list(map(str, found.actions))

    def _actions(self, steps: Iterable[Step]) -> Iterator[Action]:
        return (self._domain.action(step.action) for step in steps)

    def _has_times(self, steps: Sequence[Step]) -> bool:
        """Whether the numbers before the actions are start times, which they are only where time matters."""
        lasting = bool(self._domain.events) or any(step.duration is not None for step in steps)
        return self._domain.concurrent and lasting and all(step.start is not None for step in steps)

    def _timed(self, step: Step, state: State) -> TimedAction:
        action = self._domain.action(step.action)
        return TimedAction(action, step.start or 0, action.duration(state) if step.duration is None else step.duration)

    def _validate_timed(self, steps: Sequence[Step], state: State, goal: Goal | None) -> Verdict:
        plan = []
        for step in steps:
            try:
                plan.append(self._timed(step, state))
            except BadAction as error:
                return Verdict(False, len(plan), error.kind, str(error))
        return simulate_timed(self._domain, plan, state, goal)

    def _follows_methods(
        self, actions: list[Action], state: State, goal: Goal, parts: Decomposition | None, verdict: Verdict
    ) -> Verdict:
        """Check that the methods can yield these actions, and if not, say where the plan strays."""
        space = TaskSpace(self._domain, state, goal, Meter(Allowance(self._effort), None), actions, True, parts)
        try:
            if best_first(space, greedy=True) is not None:
                return verdict
        except SolveStopped as stop:
            reason = f"The actions work, but the {stop.cause} limit came before a decomposition was found or ruled out."
            raise SolveStopped(reason, stop.cause) from None
        # That search gives up on a task as soon as it sees an action missing, so another finds where the plan strays.
        space = TaskSpace(
            self._domain, state, goal, Meter(Allowance(self._effort), QUICK_SEARCH_NODES), actions, False, parts
        )
        with suppress(TooLarge, SolveStopped):
            best_first(space, greedy=True)
        step = space.furthest
        fault = f"lead to {actions[step]} here" if step < len(actions) else "finish the tasks with these actions"
        reason = f"{'The methods, as the decomposition uses them,' if parts else 'The methods'} do not {fault}."
        return replace(verdict, valid=False, step=step, kind="decomposition", reason=reason)


def load(
    domain_path: str | os.PathLike[str],
    problem_path: str | os.PathLike[str],
    *,
    tools: "Tools | None" = None,
    observe: Observer | None = None,
    **settings: Any,
) -> World:
    """Read a world from PDDL or HDDL files.

    `tools` is a list named after the actions, or a dict from actions' names to tools.
    """
    files = str(path_of(domain_path)), str(path_of(problem_path))
    texts = read_text(files[0]), read_text(files[1])
    domain, initial, goal = read_world(*texts, files)
    if tools is not None:
        from surefoot.world.builder import bind

        domain = bind(domain, tools)
    world = World._of(domain, initial, goal, observe, **settings)
    world._files = texts
    return world


def machine(
    transitions: Iterable["Transition"],
    *,
    start: Any = None,
    variables: Mapping[str, Any] | None = None,
    **options: Any,
) -> World:
    """Make a world from a state machine, whose variable `state` moves along these transitions.

    It takes `World`'s options too.
    """
    from surefoot.world.builder import STATE, as_list, kinds_in, machine_actions

    if start is None and not options.get("observe"):
        raise SurefootError("A machine needs `start`, or an observer that returns {'state': ...}.")
    if not isinstance(variables, Mapping | None) or "facts" in options:
        raise SurefootError('A machine takes its facts as a dict of `variables`, such as {"paid": False}.')
    listed = as_list(transitions)
    tools = machine_actions(listed)
    states = [each for one in listed for each in (*(one.sources or ()), one.target) if each is not None]
    if start is not None and exact(start) not in states and all(each.sources for each in listed):
        raise SurefootError(unknown("state", start, states))
    objects = {"states": states, **kinds_in(options.pop("objects", None))}
    return World(tools, facts={STATE: start, **(variables or {})}, objects=objects, **options)


def _effort(usual: Effort, settings: Mapping[str, Any]) -> Effort:
    known = ("optimal", "seconds", "megabytes", "engine")
    for name in settings.keys() - known:
        raise SurefootError(f"There is no option {name!r}. The settings of a solve are {', '.join(known)}.")
    return replace(usual, **settings)


def _plan_of(outcome: Outcome) -> Solved:
    if isinstance(outcome, Solved):
        return outcome
    raise Unsolvable(outcome.reason) if isinstance(outcome, Impossible) else SolveStopped(outcome.reason, outcome.cause)


def _as_lines(actions: Plan) -> list[str]:
    from surefoot.world.builder import as_list

    lines = actions.splitlines() if isinstance(actions, str) else as_list(actions)
    for each in lines:
        if not isinstance(each, str):
            raise SurefootError(f'A plan is a list of actions such as "(stack a b)", and {each!r:.80} is not one.')
    return lines


async def _awaited(pending: Any) -> Any:
    return await pending
