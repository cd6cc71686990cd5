"""One plan from a run's plans. Each later plan goes where the one before it stopped, for when it stops there again."""

import ast
from collections import defaultdict, deque
from collections.abc import Hashable, Iterator
from copy import copy, deepcopy
from dataclasses import dataclass

from surefoot.authors import PEOPLE
from surefoot.engine.jobs import SETTLED, StepError, outcome_of
from surefoot.engine.replay import Timeline, first_scope
from surefoot.engine.state import PlanRecord, RunState, StepRecord
from surefoot.engine.tool_snapshot import noted_scope
from surefoot.errors import SurefootError
from surefoot.evaluator.calls import Call, Ended, Failed, Outcome
from surefoot.evaluator.evaluation import Evaluation
from surefoot.limits import Limits
from surefoot.plan.check import CheckContext, check
from surefoot.plan.library import EXCEPTIONS
from surefoot.plan.lowering import always_leaves, blocks, ending_of, statements
from surefoot.plan.parse import bound_names, dotted, walk
from surefoot.plan.program import Place, Program
from surefoot.plan.sites import StepForms, ToolScope
from surefoot.skills import trees
from surefoot.skills.copies import Copies, NotRepeatable
from surefoot.values.codec import frozen, plain, same


@dataclass(frozen=True)
class Merged:
    """A run's plans as one, with cautions for whoever saves it."""

    text: str
    cautions: list[str]  # Where it holds only for the data that the planner saw.


def merged(state: RunState, limits: Limits, steps: StepForms) -> Merged:
    """Merge a run's plans. Raises SurefootError unless it is done, and the result replays to the same outcome."""
    if state.finish is None or state.finish.status != "done" or state.undoing:
        how = {"failed": "failed", "cancelled": "was cancelled"}.get(state.status, f"is still {state.status}")
        raise SurefootError(f"Run {state.id} {how}. Only a run that is done can be saved as a skill.")
    if state.start.dry_run and any(step.status == "skipped" for step in state.steps.values()):
        raise SurefootError(f"Run {state.id} was a dry run, so its changes are untried. Save a real run.")
    plans = [plan for plan in state.plans[""] if not plan.void]
    if len(plans) == 1:
        return Merged(trees.written(trees.titled(plans[0].accepted.text, limits)), [])
    why = "together they do not give its answer and its changes, each once"
    scope = noted_scope(state, steps)
    # A plan that starts afresh may stand alone, where the plans before it would repeat its changes.
    for first in (index for index, plan in enumerate(plans) if not plan.accepted.patches):
        try:
            found = _Merger(state, scope, limits, plans).merge(first)
        except NotRepeatable as error:
            why = str(error)
            break
        if _gives_the_same(found.text, state, scope, limits):
            return found
    raise SurefootError(
        f"The plans of run {state.id} cannot be made into one: {why}. Run the goal again, and save that."
    )


class _Merger:
    """Splices each later plan into the one before it."""

    def __init__(self, state: RunState, scope: ToolScope, limits: Limits, plans: list[PlanRecord]) -> None:
        self._state = state
        self._limits = limits
        self._plans = plans
        self._scope = scope
        self._catalog = scope.tools
        self._bodies = {plan.accepted.number: trees.titled(plan.accepted.text, limits) for plan in plans}
        self._places = {
            (number, each.lineno, each.col_offset): each
            for number, body in self._bodies.items()
            for each in statements(body)
            if not trees.is_title(each)
        }
        self._namer = trees.Namer((plan.accepted.text for plan in plans), self._catalog)
        self._patches: set[tuple[ast.stmt, str]] = set()
        self._body: list[ast.stmt] = []

    def merge(self, first: int) -> Merged:
        plans, state = self._plans, self._state
        self._body = self._bodies[plans[first].accepted.number]
        copies = Copies(state, self._catalog, self._namer)
        for index, (end, names) in enumerate(self._endings()):
            ended, following = plans[index], plans[index + 1].accepted
            copies.note_written(ended.accepted.text)
            if index + 1 < first:
                continue
            if end.place is None:
                raise NotRepeatable(f"plan {ended.accepted.number} failed as a whole")
            stopped, body = self._statement(end.place), self._bodies[following.number]
            kept, shown = self._shown(stopped, end)
            if following.author not in PEOPLE:
                rest = [each for plan in plans[index + 1 :] for each in self._bodies[plan.accepted.number]]
                always = isinstance(end, Ended) and stopped in self._bodies[end.place.plan]
                body[:0] = copies.trace(body, rest, names | shown, list(shown), always)
            if index < first:
                continue
            read = trees.names_read(body)
            body[:0] = [each for each in kept if self._acts(each) or bound_names(each) & read]
            self._drop_repeats(following.number)
            self._join(stopped, end, ended, _without_carry_on(body) if following.patches else body)
        _drop_unreachable(self._body)
        return Merged(trees.written(self._body), copies.cautions)

    def _endings(self) -> Iterator[tuple[Ended | Failed, dict[str, object]]]:
        """The ending of each plan but the last, with the names that the next one found."""
        so_far = copy(self._state)
        so_far.plans = defaultdict(list)
        timeline = Timeline(so_far, "", self._scope, self._limits, so_far.start.inputs, strict=False)
        for plan in self._plans[:-1]:
            so_far.plans[""].append(plan)
            end = timeline.catch_up()
            assert end
            yield end, dict(timeline.names.names)

    def _statement(self, place: Place) -> ast.stmt:
        return self._places[place.plan, place.line, place.column]

    def _acts(self, statement: ast.stmt) -> bool:
        return trees.takes_steps(walk(statement), self._catalog)

    def _shown(self, stopped: ast.stmt, end: Ended | Failed) -> tuple[list[ast.stmt], dict[str, object]]:
        """Statements that name what an ending was given, as the ending is to go; and those values by name."""
        if not (isinstance(end, Ended) and isinstance(stopped, ast.Expr) and isinstance(stopped.value, ast.Call)):
            return [], {}
        kept: list[ast.stmt] = []
        shown: dict[str, object] = {}
        given = [*stopped.value.args, *(each.value for each in stopped.value.keywords)]
        for node, value in zip(given, end.values, strict=False):
            if isinstance(node, ast.Starred):
                kept.append(ast.Expr(node.value))
                break
            if isinstance(node, ast.Name):
                shown[node.id] = value
            elif not isinstance(node, ast.Constant | ast.JoinedStr) or self._acts(ast.Expr(node)):
                shown[name := self._namer("seen")] = value
                kept.append(ast.Assign([ast.Name(name, ast.Store())], node))
        return kept, shown

    def _join(self, stopped: ast.stmt, end: Ended | Failed, ended: PlanRecord, body: list[ast.stmt]) -> None:
        if (stopped, text := trees.written(body)) in self._patches:
            return  # The same patch, for another pass of a loop.
        self._patches.add((stopped, text))
        assert ended.end
        joined: list[ast.stmt]
        if isinstance(end, Ended) or not self._may_pass(end, ended.end.cause):
            joined = body
        elif isinstance(stopped, ast.Assert) and ended.end.cause == "assert":
            joined = [ast.If(ast.UnaryOp(ast.Not(), stopped.test), body, [])]
        else:
            kind = next(each.__name__ for each in type(end.error).__mro__ if each.__name__ in EXCEPTIONS)
            joined = [ast.Try([stopped], [ast.ExceptHandler(ast.Name(kind, ast.Load()), None, body)], [], [])]
        for block in _blocks_in(self._body):
            if stopped in block:
                index = block.index(stopped)
                block[index : index + 1] = joined
                return

    def _may_pass(self, end: Failed, cause: str) -> bool:
        """Whether the statement is worth trying again. What a person or the critic has refused is not."""
        review = self._state.reviews.get(f"result:{end.error.step}") if isinstance(end.error, StepError) else None
        is_repeat = cause == "step" and not isinstance(end.error, StepError)
        return cause != "denial" and not is_repeat and not (review and review.lesson)

    def _drop_repeats(self, number: int) -> None:
        """Drop the changes that a plan repeated. Each got the result of the first, so it does here too."""
        for step in self._state.steps.values():
            if not (step.source and step.changes and step.is_in("") and step.call.plan == number):
                continue
            repeat, source = self._taking(step), self._taking(self._state.steps[step.source])
            home = next((block for block in _blocks_in(self._body) if source in block), None)
            if repeat and source and home:
                if isinstance(repeat, ast.Expr):
                    self._bodies[number].remove(repeat)
                    continue
                name = self._namer(f"{step.call.tool}_result")
                made = ast.Assign([ast.Name(name, ast.Store()), *getattr(source, "targets", [])], source.value)
                home[home.index(source)], repeat.value = made, ast.Name(name, ast.Load())

    def _taking(self, step: StepRecord) -> ast.Assign | ast.Expr | None:
        """The statement that is this step and no more, if it is in no loop."""
        found = self._places.get((step.call.plan, step.call.line, 0))
        if isinstance(found, ast.Assign | ast.Expr) and isinstance(call := found.value, ast.Call):
            tool = self._catalog.get(dotted(call.func) or "")
            return found if tool and tool.name == step.call.tool else None
        return None


def _blocks_in(body: list[ast.stmt]) -> list[list[ast.stmt]]:
    return [body, *(block for statement in statements(body) for block in blocks(statement))]


def _without_carry_on(block: list[ast.stmt]) -> list[ast.stmt]:
    """A block without `carry_on()`. What follows a branch that carries on moves into the other branches."""
    for index, statement in enumerate(block):
        if ending_of(statement) == "carry_on":
            return [*block[:index], *[ast.Pass()] * all(map(trees.is_title, block[:index]))]
        if isinstance(statement, ast.If | ast.Try) and "carry_on" in map(ending_of, statements([statement])):
            for inner in blocks(statement):
                is_guarded = isinstance(statement, ast.Try) and inner is statement.body
                inner[:] = _without_carry_on(inner + ([] if is_guarded else deepcopy(block[index + 1 :])))
            return block[: index + 1]
    return block


def _drop_unreachable(body: list[ast.stmt]) -> None:
    for block in _blocks_in(body):
        del block[next((index + 1 for index, each in enumerate(block) if always_leaves([each])), len(block)) :]


def _gives_the_same(text: str, state: RunState, scope: ToolScope, limits: Limits) -> bool:
    """Whether the plan, given the outcomes that the run had, makes its changes and comes to its answer."""
    checked = check(text, scope, limits, CheckContext(names=state.start.inputs))
    if any(
        problem.code not in ("no-world", "bad-goal", "unknown-specialist", "unknown-tool")
        for problem in checked.problems
    ):
        return False
    outcomes: defaultdict[Hashable, deque[StepRecord]] = defaultdict(deque)
    for step in state.steps.values():
        if step.is_in("") and step.status in SETTLED - {"denied"} and not (step.source and step.changes):
            outcomes[step.call.tool, frozen(step.call.arguments)].append(step)

    def recorded(call: Call) -> Outcome | None:
        if not (steps := outcomes.get((call.site.name, frozen(call.arguments)))):
            return None
        return outcome_of(steps.popleft() if len(steps) > 1 or steps[0].changes else steps[0])

    evaluation = Evaluation(Program.of(checked), first_scope(state.start.inputs, state), limits, recorded)
    evaluation.advance()
    evaluation.close()
    end = evaluation.end
    if not isinstance(end, Ended) or end.ending != "answer" or state.finish is None:
        return False
    unmade = any(step.finished and step.changes for steps in outcomes.values() for step in steps)
    return not unmade and (state.start.returns is not None or same(plain(end.values[0]), state.finish.answer))
