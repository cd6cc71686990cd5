"""Merging a run's plans into one. Each later plan goes where the one before it stopped, for when it stops there again.

A value that a later plan copied from a result would go stale, so it is read from where it came.
"""

import ast
from collections import defaultdict, deque
from collections.abc import Hashable, Iterator, Mapping, Sequence
from copy import copy, deepcopy
from dataclasses import dataclass
from itertools import islice
from typing import Any

from surefoot.authors import PEOPLE
from surefoot.engine.jobs import SETTLED, StepError, outcome_of
from surefoot.engine.replay import Timeline, first_scope
from surefoot.engine.state import PlanRecord, RunState, StepRecord
from surefoot.engine.tool_snapshot import noted_scope
from surefoot.errors import SurefootError
from surefoot.evaluator.calls import Call, Ended, Failed, Outcome
from surefoot.evaluator.evaluation import Evaluation
from surefoot.limits import Limits
from surefoot.plan.calls import NOT_LITERAL, literal
from surefoot.plan.check import CheckContext, check
from surefoot.plan.library import EXCEPTIONS
from surefoot.plan.lowering import always_leaves, blocks, ending_of, lower, statements
from surefoot.plan.parse import bound_names, declared, dotted, local_names, walk
from surefoot.plan.program import Place, Program
from surefoot.plan.sites import StepForms, ToolScope
from surefoot.skills import trees
from surefoot.skills.normalize import is_id, number_in, words_in
from surefoot.skills.trees import COMMON, Use, Uses
from surefoot.tools.catalog import Catalog
from surefoot.tools.tool import Tool
from surefoot.util.blocking import wait_for
from surefoot.util.tokenize import schema_texts
from surefoot.values.codec import frozen, plain, same
from surefoot.values.types import NotAValue

_MOST_VALUES = 100_000
_LONGEST_GUARD = 20_000  # Characters.
_LONGEST_NAME = 5  # Words.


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
            rest = [each for plan in plans[index + 1 :] for each in self._bodies[plan.accepted.number]]
            around = [each for each in trees.functions_in(self._body) if stopped in walk(*each.body)]
            own = {name for function in around for name in local_names(function)}
            if following.patches and around:
                self._require_general(body, around[-1], rest)
            elif not following.patches and index >= first:
                self._require_movable(rest, stopped, around, own)
            if following.author not in PEOPLE:
                names = {name: value for name, value in names.items() if name not in own}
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

    def _require_general(self, patch: list[ast.stmt], function: ast.FunctionDef, rest: list[ast.stmt]) -> None:
        """A patch stood for one call of a function. Merged, it is there for every call."""
        made = _variables(patch) - local_names(function) - declared(function)
        if clash := made & trees.names_read([*self._body, *rest[len(patch) :]]):
            raise NotRepeatable(f"a patch in {function.name}() binds {min(clash)}, which is also used outside it")
        uses = Uses(patch, self._catalog)
        known = {*COMMON, *(node.value for node in walk(function) if isinstance(node, ast.Constant))}
        for node in uses.literals():
            use = uses.first(node)
            is_new = node.value not in known and use.role not in ("index", "key", "message")
            if is_new and (use.tool or _is_particular(node.value)):
                raise NotRepeatable(f"a patch in {function.name}() has {node.value!r}, which may suit one call only")

    def _require_movable(
        self, later: list[ast.stmt], stopped: ast.stmt, around: list[ast.FunctionDef], own: set[str]
    ) -> None:
        """Later plans must mean where the earlier one stopped what they meant at the top, after it."""
        for node in trees.nodes_of(self._body):
            if isinstance(node, ast.Try) and node.finalbody and (around or stopped in walk(node)):
                raise NotRepeatable("a `finally` ran between two plans, and would run after both")
        if not around:
            return
        shared = {name for function in trees.functions_in(later) for name in declared(function, (ast.Global,))}
        reached = trees.names_read(trees.functions_in(self._body)) | declared(around[-1])
        if clash := (trees.names_read(later) | _variables(later)) & own | _variables(later) & reached | shared:
            raise NotRepeatable(f"a plan stopped inside {around[-1].name}(), where {min(clash)} means something else")

    def _endings(self) -> Iterator[tuple[Ended | Failed, dict[str, object]]]:
        """The ending of each plan but the last, with the names that the next one found."""
        so_far = copy(self._state)
        so_far.plans = defaultdict(list)
        timeline = Timeline(so_far, "", self._scope, self._limits, so_far.start.inputs, strict=False)
        for plan in self._plans[:-1]:
            so_far.plans[""].append(plan)
            end = wait_for(timeline.catch_up())
            assert end
            yield end, dict(timeline.names.names)

    def _statement(self, place: Place) -> ast.stmt:
        return self._places[place.plan, place.line, place.column]

    def _acts(self, statement: ast.stmt) -> bool:
        functions = {each.name for body in self._bodies.values() for each in trees.functions_in(body)}
        return trees.takes_steps(walk(statement), self._catalog) or bool(functions & trees.names_read([statement]))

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


def _variables(body: list[ast.stmt]) -> set[str]:
    return {name for name in bound_names(*body) if name.isidentifier()}  # A title is held as a name.


def _blocks_in(body: list[ast.stmt]) -> list[list[ast.stmt]]:
    return [body, *(block for statement in statements(body) for block in blocks(statement))]


def _without_carry_on(block: list[ast.stmt]) -> list[ast.stmt]:
    """A block without `carry_on()`. What follows a branch that carries on moves into the other branches."""
    for index, statement in enumerate(block):
        if ending_of(statement) == "carry_on":
            return [*block[:index], *[ast.Pass()] * all(map(trees.is_title, block[:index]))]
        if isinstance(statement, ast.If | ast.Try | ast.Match) and "carry_on" in map(
            ending_of, statements([statement])
        ):
            arms = blocks(statement)
            if isinstance(statement, ast.Try) and arms.pop() and block[index + 1 :]:
                raise NotRepeatable("a patch carries on from inside a `try` that has a `finally`")
            if isinstance(statement, ast.Match) and len(lower([statement])[0].blocks) > len(arms):  # No case may fit.
                arms.append([ast.Pass()])
                statement.cases.append(ast.match_case(ast.MatchAs(), None, arms[-1]))
            for inner in arms:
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


class NotRepeatable(Exception):
    """A run's plans cannot be made into one that would be right another time."""


@dataclass(frozen=True)
class _Place:
    """Where a value stands in a named result."""

    name: str
    path: tuple[str | int, ...] | None  # None if it is one of many, so that there is no telling why it was chosen.

    def __str__(self) -> str:
        return self.name + "".join(f"[{step!r}]" for step in self.path or ())


class Copies:
    """Finds the values that a later plan copied from results."""

    def __init__(self, state: RunState, catalog: Catalog, namer: trees.Namer) -> None:
        self.cautions: list[str] = []
        self._state = state
        self._catalog = catalog
        self._namer = namer
        self._own: set[Any] = set()  # Values that the goal or an earlier plan has, which were not copied.
        self._bound: dict[str, str] = {}  # The name that each place has been given.
        self._note(state.start.goal)
        self._earlier: list[ast.stmt] = []
        self._functions: dict[str, ast.stmt] = {}  # Those of the earlier plans.

    def note_written(self, text: str) -> None:
        self._earlier = trees.statements_of(text)
        self._functions |= {each.name: each for each in trees.functions_in(self._earlier)}
        for node in trees.nodes_of(self._earlier):
            if isinstance(node, ast.Constant):
                self._note(node.value)

    def _with_functions(self, body: list[ast.stmt]) -> list[ast.stmt]:
        """The statements, and the functions of earlier plans that they may call."""
        found, left = list(body), dict(self._functions)
        for statement in found:
            found += [left.pop(name) for name in sorted(trees.names_read([statement]) & left.keys())]
        return found

    def _note(self, value: Any) -> None:
        self._own.add(value)
        if isinstance(value, str):
            self._own.update(each for _, _, each in _mentions(value))

    def trace(
        self, body: list[ast.stmt], rest: list[ast.stmt], names: Mapping[str, Any], shown: Sequence[str], always: bool
    ) -> list[ast.stmt]:
        """Make the plan read each copy from where it came. Gives the statements that must come before it.

        `rest` is this plan with all that follow it, and `shown` are the names that were given to `replan`.
        With `always`, the plan before it could not have ended otherwise.
        """
        given = {*self._state.start.inputs, *self._functions}
        names = {name: names[name] for name in (*shown, *names) if name not in given}
        self._names, self._lines, self._guarded = names, dict[str, None](), dict[str, None]()
        self._places: defaultdict[Any, list[_Place]] = defaultdict(list)
        for name, value in names.items():
            for leaf, path in islice(_leaves(value, ()), _MOST_VALUES):
                self._places[leaf].append(_Place(name, path))
        hidden = {name for function in trees.functions_in(body) for name in local_names(function)}
        self._whole_lists(body, hidden)
        uses, own = Uses(self._with_functions(body), self._catalog), set(trees.nodes_of(body))
        found = {node: new for node in uses.literals() if node in own and (new := self._traced(node, uses, shown))}
        for node, new in found.items():
            if uses.is_fixed(node) or hidden & trees.names_read([new]):
                raise NotRepeatable(f"the planner copied {node.value!r} to a place where it cannot be read again")
        trees.substitute(body, found, self._namer)
        lines = [each for line in self._lines for each in trees.statements_of(line)]
        self._unread(lines + rest, shown, always)
        return [*map(self._guard, self._guarded), *lines]

    def _whole_lists(self, body: list[ast.stmt], hidden: set[str]) -> None:
        lists = {name: value for name, value in self._names.items() if type(value) is list and value}
        for node in trees.nodes_of(body) if lists else ():
            if isinstance(node, ast.List) and (value := literal(node)) is not NOT_LITERAL:
                name = next((name for name in lists if lists[name] == value), None)
                if name and not all(leaf in self._own for leaf, _ in _leaves(value, ())):
                    if name in hidden:
                        raise NotRepeatable(f"the planner copied {name} to a place where it cannot be read again")
                    node.elts = [ast.Starred(trees.expression(name), ast.Load())]

    def _traced(self, node: ast.Constant, uses: Uses, shown: Sequence[str]) -> ast.expr | None:
        value, use = node.value, uses.first(node)
        if use.role in ("index", "message") or (use.role == "key" and not is_id(value)):
            return None
        if value in COMMON:
            is_result = use.role in ("answer", "argument") and use.is_whole
            named = (each.name for each in self._places.get(value, ()) if each.path == () and each.name in shown)
            return trees.expression(name) if is_result and (name := next(named, None)) else None
        if value in self._places and not uses.is_piece(node):
            other = ast.unparse(uses.parents[node]) if use.role == "compared" else ""
            return trees.expression(name) if (name := self._source(value, use, other)) else None
        if not isinstance(value, str):
            return None
        holes, position = [], 0
        for start, end, each in _mentions(value):
            if start >= position and each in self._places and each not in COMMON and _is_particular(each):
                if not (name := self._source(each, use, "")):
                    continue
                if use.is_prose:
                    decimals = len(value[start:end].partition(".")[2]) if isinstance(each, float) else 0
                    holes.append((start, end, trees.hole(name, f".{decimals}f" if decimals else "")))
                else:  # Data must not become part of a query or a command.
                    self._lines[f"assert {name} == {each!r}, {_changed(name)!r}"] = None
                    self.cautions.append(
                        f"The planner wrote {each!r} into a text, so the plan expects {name} to be that."
                    )
                position = end
        return trees.spliced(value, holes) if holes else None

    def _source(self, value: Any, use: Use, comparison: str) -> str | None:
        """A name for the value, if it was copied from a place that can be found again."""
        if value in self._own or (use.tool and value in set(schema_texts(use.tool.parameters))):
            return None
        places = self._places[value]
        fixed = sorted((each for each in places if each.path is not None), key=lambda each: len(each.path or ()))
        if not fixed:
            is_choice = _is_particular(value) or len(places) == 1
            if is_choice and (isinstance(value, str) or value % 1):
                self._guarded[places[0].name] = None
            return None
        if comparison and (not _is_particular(value) or any(str(each) in comparison for each in fixed)):
            return None  # It tests the value, and does not repeat it.
        place = fixed[0]
        if not isinstance(value, str):  # Numbers can be equal by chance.
            for other in fixed[1:3]:
                self._lines[f"assert {place} == {other}, {'The planner may have meant either of these'!r}"] = None
        if not place.path:
            return place.name
        for depth, step in enumerate(place.path):
            if isinstance(step, int):
                owner = _Place(place.name, place.path[:depth])
                self._lines[f"assert len({owner}) == 1, {f'There was one in {owner} when this was planned'!r}"] = None
        if str(place) not in self._bound:
            field = next((step for step in reversed(place.path) if isinstance(step, str)), "item")
            self._bound[str(place)] = self._namer(f"{place.name}_{field}")
        self._lines[f"{self._bound[str(place)]} = {place}"] = None
        return self._bound[str(place)]

    def _unread(self, later: list[ast.stmt], shown: Sequence[str], always: bool) -> None:
        """What the planner saw and did not use, it may have worked something out from."""
        later = self._with_functions(later)
        uses = Uses(later, self._catalog)
        literals = [each.value for each in uses.literals() if uses.first(each).role not in ("index", "message")]
        numbers = [each for each in literals if not isinstance(each, str) and each not in (*COMMON, *self._own)]
        is_read = not trees.names_read(later).isdisjoint(self._names)
        if not is_read and not trees.takes_steps(uses.nodes, self._catalog):
            numbers += [each for text in literals if isinstance(text, str) for *_, each in _mentions(text)]
            has_figures = any(not isinstance(each, str) and each not in self._own for each in numbers)
            if has_figures or self._guarded or (always and not self._state.last_changes):
                raise NotRepeatable("the planner wrote the answer itself from what it saw, so it would never change")
            return
        tools = self._tools_in(uses.nodes)
        looks_again = not tools.isdisjoint(self._tools_in(trees.nodes_of(self._earlier)))
        if shown and not is_read and not looks_again and (numbers or any(tool.effect != "read" for tool in tools)):
            self._guarded |= dict.fromkeys(name for name in shown if name in self._names)
        elif numbers:
            self.cautions.append(
                f"The planner wrote the number {numbers[0]!r} after seeing results. It stays as it is."
            )

    def _tools_in(self, nodes: Sequence[ast.AST]) -> set[Tool]:
        return {tool for node in nodes if isinstance(node, ast.Call) and (tool := trees.tool_of(node, self._catalog))}

    def _guard(self, name: str) -> ast.stmt:
        try:
            text = repr(plain(self._names[name]))
        except NotAValue:
            text = ""
        if not 0 < len(text) <= _LONGEST_GUARD or any(
            isinstance(node, ast.Name) for node in walk(trees.expression(text))
        ):
            raise NotRepeatable(f"the planner made a choice by looking at {name}, and no plan says how")
        self.cautions.append(f"The planner made a choice by looking at {name}, so the plan expects that not to change.")
        return trees.statements_of(f"assert {name} == {text}, {_changed(name)!r}")[0]


def _changed(name: str) -> str:
    return f"What follows was chosen by looking at {name}, which has changed"


def _is_particular(value: Any) -> bool:
    """A number, an id or a name, as against a word such as "pending"."""
    return is_id(value) or value[:1].isupper()


def _mentions(text: str) -> Iterator[tuple[int, int, Any]]:
    """Each run of a few words with its place, the longest first, and each number."""
    words = words_in(text.replace("'", " ").replace('"', " "))
    for index, word in enumerate(words):
        for last in reversed(words[index : index + _LONGEST_NAME]):
            yield word.start, last.end, text[word.start : last.end]
        if (number := number_in(word.text)) is not None:
            yield word.start, word.end, number


def _leaves(value: Any, path: tuple[str | int, ...] | None, depth: int = 0) -> Iterator[tuple[Any, Any]]:
    if type(value) in (str, int, float):
        yield value, path
    elif depth > 8:
        return
    elif isinstance(value, dict):
        is_table = len(value) > 1 and len(set(map(type, value.values()))) == 1
        for key, item in value.items():
            is_field = isinstance(key, str) and not (is_table and is_id(key))
            if type(key) is str and is_table and (depth == 0 or not is_field):
                yield key, None
            yield from _leaves(item, (*path, key) if path is not None and is_field else None, depth + 1)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _leaves(item, (*path, 0) if path is not None and len(value) == 1 else None, depth + 1)
