"""A planning domain, and the parsing of actions, goals and observations against it."""

import keyword
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from surefoot.errors import SurefootError
from surefoot.util.english import counted
from surefoot.world.actions import ROOT, Action, BadAction, Goal, Method, Schema, Task, chain
from surefoot.world.logic import (
    Const,
    Effect,
    Expr,
    Fact,
    Op,
    Parameter,
    Var,
    all_of,
    conjuncts,
    constants,
    facts_in,
    format_effect,
    format_expr,
    is_definedness,
    negated,
    substituted,
    walk,
)
from surefoot.world.matching import Universe
from surefoot.world.pddl.parser import read_goal
from surefoot.world.python_parser import NotPython, PythonParser
from surefoot.world.readings import strict
from surefoot.world.state import (
    ANY,
    SENSED,
    UNKNOWN,
    Changes,
    Key,
    Number,
    State,
    Value,
    exact,
    format_fact,
    format_value,
    in_order,
)
from surefoot.world.vocabulary import ParsedFacts, Readings, Vocabulary, find, unknown, unquoted, value_of, words_of


@dataclass(frozen=True, eq=False)
class Domain:
    """A world's rules: its actions, methods and names. It holds no state."""

    vocabulary: Vocabulary
    schemas: Mapping[str, Schema]
    methods: tuple[Method, ...] = ()
    given: frozenset[str] = frozenset()  # The names among the facts that the world was described with.
    events: tuple[tuple[Number, Key, Value | None], ...] = ()  # PDDL's timed initial literals, earliest first.
    metric: Expr | None = None  # What to minimise in the last state, where actions' costs do not say it.
    hidden: frozenset[str] = frozenset()  # The names whose facts are unknown until observed, and then remembered.
    kinds: frozenset[str] = frozenset()  # The names that were given as `objects`.
    is_observed: bool = False
    heuristic: Expr | None = None  # The user's estimate of the cost that is left.
    harmless: frozenset[str] = frozenset()  # The actions that exploring may take even if nothing undoes them.
    readings: Readings = field(default=Readings(()))

    @cached_property
    def effects(self) -> list[Effect]:
        return [effect for schema in self.schemas.values() for effect in schema.all_effects]

    @cached_property
    def changing(self) -> frozenset[str]:
        """The names of the facts that an action or a timed event can change."""
        written = (effect.target.name for effect in self.effects)
        return frozenset((*written, *(key[0] for _, key, _ in self.events)))

    @cached_property
    def sensed(self) -> frozenset[str]:
        """The names of the facts that an action senses."""
        return frozenset(each.target.name for schema in self.schemas.values() for each in schema.senses)

    def strict(self, conditions: Iterable[Expr]) -> tuple[Expr, ...]:
        """The same conditions, in which no sensor's text passes for true."""
        has_sensors = self.is_observed or self.sensed
        return conjuncts(*(strict(each, self.readings) if has_sensors else each for each in conditions))

    @cached_property
    def has_costs(self) -> bool:
        return any(schema.cost != Const(1) for schema in self.schemas.values())

    @cached_property
    def has_samplers(self) -> bool:
        owners = (*self.schemas.values(), *self.methods)
        return any(each.sampler for owner in owners for each in owner.parameters)  # type: ignore[attr-defined]

    def state_of(self, values: Mapping[Key, Value | None]) -> State:
        """A state of this world, in which the hidden facts that are not given are unknown."""
        patterns: dict[str, set[Key]] = {name: set() for name in self.hidden}
        unlisted: Changes = {}  # Until `kind(_)` is sensed, nothing can be said of all its members.
        for target in (each.target for schema in self.schemas.values() for each in schema.senses):
            places = tuple(at for at, arg in enumerate(target.args, 1) if arg == Const(ANY))
            if 0 < len(places) < len(target.args):
                patterns[target.name].add(places)
            elif places == (1,):
                unlisted[target.name,] = UNKNOWN
        return State({**unlisted, **values}, patterns)

    @cached_property
    def concurrent(self) -> bool:
        """Whether a plan may work only with its times, so that a search over sequences proves nothing."""
        return bool(self.events) or any(schema.ending for schema in self.schemas.values())

    @cached_property
    def timed(self) -> bool:
        return self.concurrent or any(schema.duration for schema in self.schemas.values())

    def can_change(self, condition: Expr) -> bool:
        return not self.changing.isdisjoint(facts_in(condition))

    def expressions(self) -> Iterator[Expr]:
        for schema in self.schemas.values():
            yield from schema.expressions()
        for method in self.methods:
            yield from method.expressions()

    def objects(self, state: State, goal: Goal | None = None) -> list[Value]:
        if self.vocabulary.closed:
            return list(self.vocabulary.objects)
        wanted = tuple(goal.expressions() if goal else ())
        found = [*self.vocabulary.objects, *state.objects(), *constants(*wanted)]
        if self.open_numbers(state):
            mentioned = (each.constant for each in walk(*wanted, *self.expressions()) if isinstance(each, Const))
            found += [each for each in mentioned if each is not None and not isinstance(each, bool)]
        return in_order(found)

    def open_numbers(self, state: State) -> list[str]:
        """The parameters that could be any number. Only the numbers that are mentioned are tried for them."""
        found = []
        for schema in self.schemas.values():
            if any(each.sort in (int, float) and each.choices is None for each in schema.parameters):
                operands = [arg for each in walk(*schema.expressions()) if isinstance(each, Op) for arg in each.args]
                operands += [effect.value for effect in schema.effects]
                guessed = (each for each in schema.matcher.guessed(state) if each.sort in (int, float))
                found += [f"{schema.name}'s {each.name}" for each in guessed if Var(each.name) in operands]
        return found

    def applicable(self, state: State) -> list[Action]:
        """The ground actions whose preconditions hold, in a stable order."""
        universe = Universe(lambda: self.objects(state))
        return [action for schema in self.schemas.values() for action in schema.applicable(state, universe)]

    def action(self, source: str) -> Action:
        """Parse text such as `(stack a b)` into a ground action. Raises BadAction."""
        name, *words = words_of(source) or [""]
        if source.count("(") != source.count(")") and not {'"', "'"} & set(source):
            raise BadAction("syntax", f"The parentheses of {source!r:.80} do not match.")
        closed = self.vocabulary.closed  # PDDL forgives case, but not an underscore for a hyphen.
        if (known := name.lower() if closed else find(name, self.schemas) or name) not in self.schemas:
            raise BadAction("unknown_action", unknown("action", name, self.schemas))
        schema = self.schemas[known]
        if words[1::3] == ["="] * (len(words) // 3) and len(words) == 3 * len(schema.parameters):
            named = dict(zip(words[::3], words[2::3], strict=True))
            words = [named[each.name] for each in schema.parameters if each.name in named]
        if len(words) != len(schema.parameters):
            raise BadAction("arity", f"{known} takes {counted(len(schema.parameters), 'argument')}, not {len(words)}.")
        for word in words if closed else ():
            if unquoted(word).lower() not in self.vocabulary.objects:
                raise BadAction("unknown_object", unknown("object", word, self.vocabulary.objects))
        values = [self._from_word(*pair) for pair in zip(schema.parameters, words, strict=True)]
        return self._ground(schema, values)

    def _from_word(self, parameter: Parameter, word: str) -> Value | None:
        as_text = self.vocabulary.closed or parameter.sort is str or unquoted(word) in (parameter.choices or ())
        return unquoted(word) if as_text else value_of(word)

    def action_for(self, tool_name: str, given: Mapping[str, Any]) -> Action | None:
        """The ground action that a tool call stands for, or None if the tool is no action. Raises BadAction."""
        schema = next((each for each in self.schemas.values() if each.tool and each.tool.name == tool_name), None)
        if not schema or not schema.tool:
            return None
        values = []
        for parameter in schema.parameters:
            name = schema.passed_as[parameter.name]
            described = schema.tool._parameters.schemas.get(name, {})
            if name not in given and "default" not in described:
                raise BadAction("arity", f"{tool_name} needs the argument {name!r}.")
            try:
                values.append(exact(given.get(name, described.get("default"))))
            except SurefootError as error:
                raise BadAction("type", f"{tool_name}'s {name}: {error}") from None
        return self._ground(schema, values)

    def _ground(self, schema: Schema, values: Sequence[Any]) -> Action:
        if self.vocabulary.closed:
            objects = self.vocabulary.objects
            for value in values:
                if not find(str(value), objects):
                    raise BadAction("unknown_object", unknown("object", value, objects))
            values = [find(str(value), objects) for value in values]
        for parameter, value in zip(schema.parameters, values, strict=True):
            if not parameter.allows(value):
                raise BadAction(
                    "type", f"{schema.name} takes {_range(parameter)} as {parameter.name}, not {format_value(value)}."
                )
        return Action(schema, tuple(values))

    def goal(self, facts: Any, state: State | None) -> Goal:
        """Parse a goal from facts or tasks.

        A world described in Python takes any objects if it has hidden facts, or if there is no state to list them.
        """
        if isinstance(facts, Mapping):
            return self.goal_of(ParsedFacts(facts, self.vocabulary).values)
        if not isinstance(facts, Iterable):
            raise SurefootError(f'A goal is a fact like "at(p1, shop)", or a list of them, not {facts!r:.80}.')
        texts = tuple(map(self._goal_text, [facts] if isinstance(facts, str) else facts))
        known = (*self.vocabulary.objects, *(state.objects() if state and not self.vocabulary.closed else ()))
        objects: dict[Value, None] = dict.fromkeys(each for each in known if isinstance(each, str))
        unseen = self.unseen(texts, objects) if state is None or self.hidden else {}
        parts = [part for each in texts for part in self._goal_parts(each, objects, unseen)]
        tasks = tuple(part for part in parts if isinstance(part, Task))
        if tasks and not self.methods:
            raise SurefootError(f"{tasks[0].name} is an action. A goal says what must be true at the end.")
        network = next((part for part in parts if isinstance(part, Method)), None)
        if tasks:
            network = Method(ROOT, Task(ROOT, ()), (), (), tasks, chain(len(tasks)))
        conditions = self.strict(part for part in parts if not isinstance(part, Task | Method))
        goal = Goal(texts, conditions, network, self.vocabulary.closed)
        if fault := goal.mistyped(self.vocabulary.types):
            raise SurefootError(fault)
        return goal

    def require_listed(self, goal: Goal, state: State) -> None:
        """Raise if the goal has a new object in a place that the rules keep for a kind whose objects are listed."""
        known, kinds = self.objects(state), self.kinds - self.hidden
        places = (place for place in _places(self.expressions()) if isinstance(place[2], Var))
        listed = {(name, at) for name, at, arg in places if arg.name in kinds}
        for name, at, arg in _places(goal.expressions()):
            if (name, at) in listed and isinstance(arg, Const) and arg.constant not in known:
                raise SurefootError(unknown("object", arg.constant, known))

    def unseen(self, texts: Iterable[str], objects: Mapping[Value, None]) -> dict[str, None]:
        """The words that the world does not know, any of which may be an object that is yet to be observed."""
        known = {*self.vocabulary.facts, *self.vocabulary.tasks, *keyword.kwlist}  # True, False and None are keywords.
        words = (each for source in texts for each in re.findall(r"\w+(?:-\w+)*", source))
        new = (each for each in words if not (find(each, known) or find(each, objects)))
        return {} if self.vocabulary.closed else dict.fromkeys(new)

    def _goal_text(self, fact: Any) -> str:
        if isinstance(fact, tuple | list) and fact and isinstance(fact[0], str):
            return fact[0] if len(fact) == 1 else format_fact((fact[0], *map(exact, fact[1:])))
        if not isinstance(fact, str) or not fact.strip():
            raise SurefootError(f'{fact!r:.80} is not a fact. Write it like "at(p1, shop)".')
        return fact.strip()

    def _goal_parts(
        self, source: str, objects: Mapping[Value, None], unseen: Mapping[str, None]
    ) -> list[Expr | Task | Method]:
        parser = PythonParser(self.vocabulary, objects, unseen=unseen)
        if source.startswith("(") and self.vocabulary.closed and not {",", "'", '"'} & set(source):
            try:
                return read_goal(source, self.vocabulary, objects)
            except SurefootError:
                if not parser.is_python(source):
                    raise
        try:
            return list(parser.conditions_and_tasks(source))
        except NotPython:
            if "," in source or ("(" in source and not source.startswith("(")):
                raise
        if not source.startswith("("):
            source = f"(not ({source[4:]}))" if source.startswith("not ") else f"({source})"
        return read_goal(source, self.vocabulary, dict.fromkeys([*objects, *unseen]))

    def goal_of(self, values: Mapping[Key, Value | None]) -> Goal:
        """The goal that these facts have these values."""
        conditions: list[Expr] = []
        values = {key: value for key, value in values.items() if value is not UNKNOWN}
        for key, value in values.items():
            fact = Fact(key[0], tuple(map(Const, key[1:])))
            is_flag = value is None or isinstance(value, bool)
            conditions.append((fact if value else negated(fact)) if is_flag else Op("==", (fact, Const(value))))
        return Goal(
            tuple(format_fact(*each) for each in values.items()), self.strict(conditions), None, self.vocabulary.closed
        )

    def goal_for(self, action: Action) -> Goal:
        """The goal that this action's preconditions hold."""
        conditions = tuple(substituted(each, action.binding) for each in action.schema.needs)
        stated = (each for each in conditions if not is_definedness(each))
        return Goal(
            tuple(format_expr(each, {}, action.schema.lisp) for each in stated), conditions, None, action.schema.lisp
        )

    def without(self, avoided: Iterable[Action]) -> "Domain":
        """The same rules, under which these ground actions never apply."""
        schemas = dict(self.schemas)
        for action in avoided:
            same = all_of(*(Op("==", (Var(name), Const(value))) for name, value in action.binding.items()))
            schemas[action.name] = replace(schemas[action.name], needs=(*schemas[action.name].needs, negated(same)))
        return replace(self, schemas=schemas)

    def observed(self, raw: Any, believed: State, sensed: Iterable[Key] = ()) -> State:
        """Apply what an observer returned to the believed state.

        A dict replaces the names that it gives. A list replaces all but the given facts that nothing changes. Of a
        hidden name, only the facts that are reported are replaced, and one just `sensed` is false if a list omits it.
        """
        if isinstance(raw, State):
            return raw
        report = ParsedFacts(raw, self.vocabulary, readings=self.readings)
        replaced = report.whole
        if report.listed:
            named = {key[0] for key, value in report.values.items() if value is not False}
            replaced = named | self.changing | (self.vocabulary.facts.keys() - self.given)
        dropped: Changes = {
            key: None for name in replaced - self.hidden for key in believed.matching(name) + believed.unknowns(name)
        }
        dropped |= {key: None for key in sensed if report.listed or key[0] in report.enumerated}
        for name in self.hidden:
            if self.vocabulary.facts[name]:  # To have no reading of it at all is to report none of its facts.
                report.values.pop((name,), None)
        return believed.updated(dropped | report.values)

    def after(self, action: Action, result: Any, state: State) -> State:
        """The state once an action has really been taken, and its tool has returned `result`. Raises SurefootError.

        A sensing tool may return its readings: a dict of facts, or the value of the one fact that it senses.
        """
        state = state.learned(action.writes(state))
        if not action.schema.senses:
            return state
        keys, names = action.sensed(state), {each.target.name for each in action.schema.senses}
        found: Changes = {key: True for key in keys if key[0].startswith(SENSED)}
        listed = ((key[0].removeprefix(SENSED),) for key in found)
        found |= {kind: None for kind in listed if self.vocabulary.facts[kind[0]] == 1}
        if isinstance(result, Mapping):
            own = {key: value for key, value in result.items() if _name_in(key) in self.hidden}
            found |= ParsedFacts(own, self.vocabulary, readings=self.readings).values
        elif result is not None and not (self.is_observed or found) and len(keys) == len(names) == 1:
            found |= ParsedFacts({keys[0]: result}, self.vocabulary, readings=self.readings).values
        elif result and not self.is_observed:
            raise SurefootError(f"A tool that senses more than one fact returns a dict of them, not {result!r:.80}.")
        return state.learned(found)

    def require_tools(self) -> None:
        if unbound := [name for name, schema in self.schemas.items() if not schema.tool]:
            raise SurefootError(
                f"No tool is bound to the action{'s' * (len(unbound) > 1)} {', '.join(unbound)}. "
                f'Name a tool after each action, or give load(..., tools={{"{unbound[0]}": its_tool}}).'
            )

    def describe(self) -> str:
        """The domain in words, for a planner's prompt."""
        facts = [format_fact((name, *"xyzuvw"[: count or 0])) for name, count in self.vocabulary.facts.items()]
        lines = [f"Facts: {', '.join(facts)}"]
        for schema in self.schemas.values():
            needs = [each for each in schema.needs if not is_definedness(each)]
            needs += schema.ending.during + schema.ending.needs if schema.ending else ()
            head = f"{schema.tool.name if schema.tool else schema.name}({', '.join(p.name for p in schema.parameters)})"
            wanted = "; ".join(format_expr(each, {}) for each in dict.fromkeys(needs)) or "nothing"
            does = "; ".join(map(format_effect, schema.all_effects)) or "none"
            senses = f" Senses: {'; '.join(map(format_effect, schema.senses))}." if schema.senses else ""
            lines.append(f"{head} needs {wanted}. Effects: {does}.{senses}")
        tasks = {method.task.name: format_expr(Fact(method.task.name, method.task.args), {}) for method in self.methods}
        return "\n".join(lines + [f"Tasks: {', '.join(tasks.values())}"] * bool(tasks))


def _places(exprs: Iterable[Expr]) -> Iterator[tuple[str, int, Any]]:
    facts = (each for each in walk(*exprs) if isinstance(each, Fact))
    return ((fact.name, at, arg) for fact in facts for at, arg in enumerate(fact.args))


def _name_in(key: Any) -> Any:
    return key[0] if isinstance(key, tuple) and key else next(iter(words_of(str(key))), None)


def _range(parameter: Parameter) -> str:
    if parameter.kind:
        return f"an object of type {parameter.kind}"
    if parameter.choices is not None:
        return f"one of {', '.join(map(format_value, parameter.choices[:20]))}{', ...' * (len(parameter.choices) > 20)}"
    sorts = {str: "text", int: "a whole number", float: "a number", tuple: "a tuple"}
    return sorts.get(parameter.sort or object, "an object")
