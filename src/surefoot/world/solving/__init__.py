"""Solving: tries the built-in search and the engines in turn, and validates the plan that one of them returns."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from functools import partial
from itertools import islice

from surefoot.errors import SurefootError
from surefoot.world.actions import Action, Goal, Method, Schema, TimedAction
from surefoot.world.domain import Domain
from surefoot.world.logic import (
    TRUE,
    Const,
    Effect,
    Expr,
    External,
    Fact,
    Op,
    constants,
    facts_in,
    failed_calls,
    first_unmet,
    format_expr,
    free,
    is_definedness,
    walk,
)
from surefoot.world.matching import Matcher, Samples, Universe
from surefoot.world.solving import engines
from surefoot.world.solving.lowering import Unsuited
from surefoot.world.solving.novelty import WidthSearch
from surefoot.world.solving.outcomes import Allowance, Effort, Impossible, Outcome, Solved, SolveStopped, Stopped
from surefoot.world.solving.relaxation import Relaxation
from surefoot.world.solving.search import Meter, StateSpace, TooLarge, best_first
from surefoot.world.solving.tasks import TaskSpace, actions_of
from surefoot.world.state import UNKNOWN, State, format_fact, format_value
from surefoot.world.validation import earliest_times, simulate, simulate_timed

__all__ = ["Effort", "Impossible", "Outcome", "Solved", "Stopped", "solve"]

QUICK_SEARCH_NODES = 5_000  # Nodes: about as long as Fast Downward takes to start.
_GREEDY_SEARCH_NODES = 100_000  # About as long as Aries takes to start.
_MOST_SAMPLES = 2048
_MOST_CALLS = 200  # In search of a function's error.
_GAP = Fraction(1, 100)  # Between an action's end and the start of one that depends on it, as PDDL 2.1 asks.
_MUST_OVERLAP = "No plan takes its actions one at a time, and there may be one in which they overlap."
Attempt = Callable[[Domain, State, Goal, Allowance], Solved | Impossible]


def solve(
    domain: Domain,
    state: State,
    goal: Goal,
    effort: Effort | None = None,
    avoid: Collection[Action] = (),
    files: engines.Files | None = None,
) -> Outcome:
    """Find a plan that takes none of `avoid`. `files` is the PDDL that says this very problem, if some does."""
    allowance = Allowance(effort or Effort())
    rules = domain.without(avoid) if avoid else domain
    if allowance.effort.optimal:
        _check_optimisable(domain, goal)
    elif rules.metric:
        rules = replace(rules, metric=None)
    rules = _without_counters(rules, goal)
    obstacle = ""
    for attempt in _attempts(rules, state, goal, allowance.effort, files):
        try:
            found = attempt(rules, state, goal, allowance)
            if isinstance(found, Solved):
                return checked(domain, state, goal, found)
            proved = _proved(domain, state, goal)
            return replace(proved, reason=proved.reason + found.reason) if domain.has_samplers else proved
        except SolveStopped as stop:
            return Stopped(f"{stop} {obstacle}".strip(), stop.cause)
        except Unsuited as error:
            obstacle = obstacle if error.minor and obstacle else str(error)
        except TooLarge:
            pass
    return Stopped(obstacle, "incomplete")


def _attempts(
    domain: Domain, state: State, goal: Goal, effort: Effort, files: engines.Files | None
) -> Iterator[Attempt]:
    """The solvers to try, in order."""
    to_the_limit = partial(search, greedy=not effort.optimal, nodes=None)
    cheapest = partial(search, greedy=False, nodes=QUICK_SEARCH_NODES)  # A greedy search may take a dear short cut.
    if what := _beyond_engines(domain, state, goal):
        if effort.engine not in (None, "search"):
            raise SurefootError(f"Only the built-in search takes {what}. Leave the engine unnamed.")
        if not (effort.engine or effort.optimal or domain.has_samplers) and (domain.has_costs or not domain.hidden):
            yield cheapest
        yield _with_samples if domain.has_samplers else to_the_limit
        return
    if domain.heuristic and not (effort.engine or effort.optimal or goal.tasks):
        if domain.has_costs:
            yield cheapest
        yield partial(search, greedy=True, nodes=_GREEDY_SEARCH_NODES)
    classical = not goal.tasks and not domain.concurrent
    downward_first = classical and files is not None and engines.is_installed("downward")
    if files and downward_first and effort.engine in (None, "downward"):
        yield partial(engines.downward_on_files, files)
    if effort.engine:
        if effort.engine != "search":
            engines.require(effort.engine)
        named: dict[str, Attempt] = {"downward": engines.downward, "aries": engines.aries, "search": to_the_limit}
        yield named[effort.engine]
        return
    if downward_first:
        yield engines.downward
    yield cheapest
    if classical and not downward_first:
        yield engines.downward
    if domain.concurrent and not domain.events and not goal.tasks:
        yield _one_at_a_time
    if not effort.optimal:
        if goal.tasks and not all(each.is_total for each in (*domain.methods, goal.tasks)):
            yield _without_interleaving
        yield partial(search, greedy=True, nodes=_GREEDY_SEARCH_NODES)
        yield engines.aries
    yield to_the_limit


def _beyond_engines(domain: Domain, state: State, goal: Goal) -> str | None:
    """What the problem has that PDDL cannot say."""
    if state.has_unknowns or domain.has_samplers:
        return "samplers" if domain.has_samplers else "unknown facts"
    if domain.vocabulary.closed:
        return None
    parts = list(walk(*domain.expressions(), *goal.expressions()))
    operators = {each.name for each in parts if isinstance(each, Op)}
    if "known" in operators or Const(UNKNOWN) in parts:
        return "unknown facts"
    has_tuples = operators & {"tuple", "[]"} or tuple in map(type, (*domain.vocabulary.objects, *state.objects()))
    return "tuples" if has_tuples else None


def _with_samples(domain: Domain, state: State, goal: Goal, allowance: Allowance) -> Solved | Impossible:
    """Search with more and more values from each sampler, as PDDLStream's incremental algorithm does."""
    samples = Samples()
    try:
        while samples.count <= _MOST_SAMPLES:
            nodes = QUICK_SEARCH_NODES * samples.count // 2
            for greedy in (False,) if allowance.effort.optimal else (False, True) if domain.has_costs else (True,):
                with suppress(TooLarge):
                    found = search(domain, state, goal, allowance, greedy, nodes, samples)
                    if isinstance(found, Solved):
                        return found
                    if not samples.has_more:
                        return Impossible(_failed_tests(domain, samples))
                    break
            samples.widen()
    except SolveStopped as stop:
        raise SolveStopped(f"{stop}{_failed_tests(domain, samples)}", stop.cause) from None
    raise Unsuited(
        f"No plan was found with {_MOST_SAMPLES:,} values from each sampler.{_failed_tests(domain, samples)}"
    )


def _failed_tests(domain: Domain, samples: Samples) -> str:
    """Name the tests of sampled values that were tried and never passed."""
    owners: list[Schema | Method] = [*domain.schemas.values(), *domain.methods]
    return "".join(
        f" {owner.name} needs {format_expr(need, {})}, which held for no value that was tried."
        for owner in owners
        for need in owner.needs
        if samples.has_passed.get(id(need)) is False
        and (External in map(type, walk(need)) or any(each.sampler for each in owner.parameters))
    )


def search(
    domain: Domain,
    state: State,
    goal: Goal,
    allowance: Allowance,
    greedy: bool,
    nodes: int | None,
    samples: Samples | None = None,
) -> Solved | Impossible:
    """Solve with the built-in search, within so many `nodes`."""
    meter = Meter(allowance, nodes, samples)
    if goal.tasks:
        moves = best_first(TaskSpace(domain, state, goal, meter), greedy)
        actions = None if moves is None else actions_of(moves)
    elif greedy:
        universe = meter.universe(domain, state, goal)
        actions = WidthSearch(
            domain, state, universe, meter, Relaxation(domain, state, goal.conditions, universe)
        ).plan()
    else:
        actions = best_first(StateSpace(domain, state, goal, meter), greedy)
    if actions is not None:
        return Solved(tuple(actions), "search")
    if domain.concurrent:
        raise Unsuited(_MUST_OVERLAP, minor=True)
    return Impossible("")


def _without_interleaving(domain: Domain, state: State, goal: Goal, allowance: Allowance) -> Solved:
    """Do unordered tasks one after another. Most need no interleaving, whose orders multiply every dead end."""
    space = TaskSpace(domain, state, goal, Meter(allowance, _GREEDY_SEARCH_NODES), interleaves=False)
    if (moves := best_first(space, greedy=True)) is None:
        raise TooLarge
    return Solved(tuple(actions_of(moves)), "search")


def _one_at_a_time(domain: Domain, state: State, goal: Goal, allowance: Allowance) -> Solved | Impossible:
    """Solve a temporal problem as a sequential one.

    Most need no overlap, and Fast Downward is far quicker at them than Aries.
    """
    try:
        found = engines.downward(_compressed(domain), state, goal, Allowance(allowance.share(1 / 2)))
    except SolveStopped:
        raise TooLarge from None
    if isinstance(found, Impossible):
        raise Unsuited(_MUST_OVERLAP, minor=True)
    return found


def checked(domain: Domain, state: State, goal: Goal, found: Solved) -> Solved:
    """Validate a found plan under the caller's own rules, and give it its times. Raises Unsuited."""
    actions = tuple(Action(domain.schemas[each.name], each.args) for each in found.actions)
    times = found.times and tuple(
        TimedAction(action, each.start, each.duration) for action, each in zip(actions, found.times, strict=True)
    )
    if not times and domain.timed:
        times = earliest_times(actions, state, _GAP if domain.concurrent else 0)
    verdict = simulate_timed(domain, times or (), state, goal) if domain.concurrent else simulate(actions, state, goal)
    if not verdict.valid:
        raise Unsuited(f"The plan from {found.engine} does not work: {verdict.reason}", minor=True)
    _check_callable(actions)
    return Solved(actions, found.engine, times)


def _check_callable(actions: Sequence[Action]) -> None:
    for schema in {action.schema for action in actions}:
        for name in schema.tool._parameters.required if schema.tool else ():
            if name not in schema.passed_as.values():
                raise SurefootError(
                    f"The solver cannot choose {schema.name}'s {name}, as its description never mentions it. "
                    "Give the parameter a default, or use it in `needs` or `effects`."
                )


def _proved(domain: Domain, state: State, goal: Goal) -> Impossible | Stopped:
    """The outcome when a search has run out of states."""
    shared = [set(each.needs) for each in domain.schemas.values()]
    for need in sorted(set.intersection(*shared) if shared else (), key=str):
        if not (free(need) or domain.can_change(need)) and need.value(state, {}) is False:
            return Impossible(f"No action applies, as each needs {Goal((), (need,), None, goal.lisp).unmet(state)}.")
    if state.has_unknowns:
        fix = " No action has `senses`, so none was taken to find out." * (not domain.sensed)
        return Stopped(
            f"No plan follows from what is known.{_doubt(domain, state, goal)}{_failed_call(domain, state)}{fix}",
            "incomplete",
        )
    if loose := domain.open_numbers(state):
        return Stopped(
            f"No plan uses only the numbers that are mentioned for {loose[0]}. "
            "List its values in the type hint, with Literal or with Field(ge=..., le=...).",
            "incomplete",
        )
    wanted = "no way of doing the tasks works" if goal.tasks else "no actions lead to the goal"
    return Impossible(
        f"The problem is unsolvable: {wanted}.{_failed_call(domain, state) or _hint(domain, state, goal)}"
    )


def _failed_call(domain: Domain, state: State) -> str:
    """Name an action that a function's error rules out. What other actions could bring about is taken as given."""
    universe = Universe(lambda: domain.objects(state))
    for schema in (each for each in domain.schemas.values() if each.calls_functions):
        calls = [each for each in schema.needs if External in map(type, walk(each))]
        fixed = [each for each in schema.needs if each not in calls and not domain.can_change(each)]
        with suppress(SurefootError):  # The search may never have made such a call.
            for binding in islice(Matcher(schema.parameters, fixed).matches(state, universe), _MOST_CALLS):
                for fault in (fault for each in calls for fault in failed_calls(each, state, binding)):
                    return f" {schema.name} does not apply where {fault}."
    return ""


def _doubt(domain: Domain, state: State, goal: Goal) -> str:
    """Say what is unknown, or failing that what the goal lacks."""
    names = {name for each in (*domain.expressions(), *goal.conditions) for name in facts_in(each)}
    keys = [key for name in sorted(names) for key in state.unknowns(name)]
    keys += [
        (name,) for name in sorted(names) if domain.vocabulary.facts.get(name) == 0 and state.get((name,)) is UNKNOWN
    ]
    said = f" The goal needs {goal.unmet(state)}." * (not goal.holds(state))
    facts = (format_fact(key, UNKNOWN) for key in dict.fromkeys(keys))
    if unknown := [each for each in facts if f" {each}" not in said]:
        said += f" {', '.join(unknown[:6])}."
    tested = [key for key in keys if domain.is_observed and key[0] in domain.readings.counts]
    return said + "".join(f" If it is a name, write {format_fact(key)} != None in the rules." for key in tested[:1])


def _hint(domain: Domain, state: State, goal: Goal) -> str:
    """Name the likeliest slip that makes a problem unsolvable."""
    for condition in goal.conditions:
        if not domain.can_change(condition) and (fault := replace(goal, conditions=(condition,)).unmet(state)):
            return f" It needs {fault}, which no action changes."
    known = set(domain.objects(state))
    for name in constants(*goal.expressions()):
        if name not in known:
            return f" No fact mentions {format_value(name)}."
    for schema in domain.schemas.values():
        for each in schema.needs:
            if isinstance(each, Fact) and each.name not in domain.changing and not state.matching(each.name):
                return f" {schema.name} needs {each.name}, which is true of nothing, and which no action changes."
            if not (free(each) or domain.can_change(each)) and each.value(state, {}) is UNKNOWN:
                return f" {schema.name} needs {first_unmet([each], state, {}, schema.lisp)}."
    return f" It needs {fault}." if (fault := goal.unmet(state)) else ""


def _check_optimisable(domain: Domain, goal: Goal) -> None:
    if domain.concurrent:
        raise SurefootError("An optimal solve is not supported for durative actions: no engine here can prove one.")
    if domain.metric and goal.tasks:
        raise SurefootError("An optimal solve of tasks is supported only for action costs, and not for another metric.")
    if domain.metric and not _only_grows(domain.metric, domain):
        raise SurefootError("An optimal solve is supported only for a metric that minimises what actions increase.")


def _only_grows(expr: Expr, domain: Domain) -> bool:
    if isinstance(expr, Fact):
        return all(effect.op == "+" for effect in domain.effects if effect.target.name == expr.name)
    if isinstance(expr, Op):
        return expr.name in ("+", "*") and all(_only_grows(arg, domain) for arg in expr.args)
    return isinstance(expr, Const) and isinstance(expr.constant, int | Fraction) and expr.constant >= 0


# Easier problems whose plans are plans of the real one


def _without_counters(domain: Domain, goal: Goal) -> Domain:
    """Drop the numbers that are only ever added to and decide nothing, as they would make the states endless."""
    effects = domain.effects
    counters = {each.target.name for each in effects} - {each.target.name for each in effects if not each.op}
    if not counters:
        return domain
    bare = _without_writes_to(counters, domain)
    deciding = (*bare.expressions(), *goal.expressions(), domain.metric or TRUE, domain.heuristic or TRUE)
    used = {name for each in deciding if not any(map(is_definedness, walk(each))) for name in facts_in(each)}
    used.update(
        name for each in effects for part in (*each.target.args, each.value, each.when) for name in facts_in(part)
    )
    return _without_writes_to(counters - used, domain) if counters - used else domain


def _without_writes_to(names: set[str], domain: Domain) -> Domain:
    schemas = {
        name: schema.without([each for each in schema.all_effects if each.target.name in names])
        for name, schema in domain.schemas.items()
    }
    return replace(domain, schemas=schemas)


def _compressed(domain: Domain) -> Domain:
    """Turn each durative action into an instant one. That loses the plans whose actions must overlap."""
    return replace(domain, schemas={name: _instant(schema) for name, schema in domain.schemas.items()}, events=())


def _instant(schema: Schema) -> Schema:
    if not (ending := schema.ending):
        return schema
    provided = [each.target for each in schema.effects if each == Effect(each.target)]
    later = tuple(each for each in ending.during + ending.needs if each not in provided)
    replaced = [each.target for each in ending.effects if not each.op]
    effects = tuple(each for each in schema.effects if each.target not in replaced) + ending.effects
    return replace(schema, needs=schema.needs + later, effects=effects, ending=None)
