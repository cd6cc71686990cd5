"""Builds a domain from the user's Python: `@action` on tools, `method`, `transition`, and tools for PDDL's actions."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, fields, replace
from itertools import product
from textwrap import dedent, indent
from typing import Any, Protocol, runtime_checkable

from surefoot.errors import SurefootError
from surefoot.tools.tool import Tool, tool
from surefoot.util.english import counted
from surefoot.util.json_schema import choices_of, referent
from surefoot.world.actions import Method, Schema, Task, chain
from surefoot.world.domain import Domain
from surefoot.world.logic import (
    Const,
    Expr,
    External,
    Fact,
    Op,
    Parameter,
    Var,
    all_of,
    conjuncts,
    constants,
    definedness,
    facts_in,
    free,
    walk,
)
from surefoot.world.python_parser import PythonParser
from surefoot.world.readings import readings_of
from surefoot.world.state import ANY, State, exact, in_order
from surefoot.world.vocabulary import ParsedFacts, Vocabulary, find, unknown, words_of

Texts = str | Iterable[str]
Amount = float | str
_MOST_CHOICES = 1000
STATE = "state"
Tools = Iterable[Callable[..., Any]] | Mapping[str, Callable[..., Any]]


@runtime_checkable
class Affordance(Protocol):
    """A source of chances of success, such as `learn_affordances` makes. They may depend on the facts `given`."""

    given: tuple[str, ...]

    def chance(self, action: str, arguments: dict[str, Any], declared: float, given: Iterable[Any]) -> float: ...


@dataclass(frozen=True)
class ActionText:
    """What `@action` was given, not yet parsed."""

    needs: tuple[str, ...]
    effects: tuple[str, ...]
    cost: Amount = 1
    duration: Amount | None = None
    senses: tuple[str, ...] = ()
    samples: Mapping[str, str] = field(default_factory=dict)
    chance: Amount = 1
    tries: int | None = None

    def texts(self) -> Iterator[str]:
        amounts = (each for each in (self.cost, self.duration, self.chance) if isinstance(each, str))
        yield from (*self.needs, *self.effects, *self.senses, *self.samples.values(), *amounts)


@dataclass(frozen=True)
class MethodText:
    """What `method` was given, not yet parsed."""

    task: str
    needs: tuple[str, ...]
    steps: tuple[str, ...]
    choose: tuple[str, ...]
    order: tuple[tuple[int, int], ...]
    samples: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DescribedTool(Tool):
    """A tool that carries its `@action` description."""

    _rules: ActionText


def action(
    *,
    needs: Texts = (),
    effects: Texts = (),
    cost: Amount = 1,
    duration: Amount | None = None,
    senses: Texts = (),
    samples: Mapping[str, str] | None = None,
    chance: Amount = 1,
    tries: int | None = None,
) -> Callable[[Callable[..., Any]], Tool]:
    """Say what a tool needs and what it does, as Python expressions over its parameters and the world's facts.

    `senses` names the facts that are known after it. `samples` gives a parameter a call of one of the world's
    functions, which yields values to try. `chance` is that of one try working, and `tries` the most in a row.
    """
    if not isinstance(chance, str) and not (type(chance) in (int, float) and 0 < chance <= 1):
        raise SurefootError(f'chance is a number above 0 and up to 1, or text such as "grip(cup)", not {chance!r:.80}.')
    if tries is not None and not (type(tries) is int and tries > 0):
        raise SurefootError(f"tries is a whole number, 1 or more, not {tries!r:.80}.")
    texts = _texts(needs, "needs"), _texts(effects, "effects")
    rules = ActionText(*texts, cost, duration, _texts(senses, "senses"), _samples(samples), chance, tries)

    def describe(function: Callable[..., Any]) -> Tool:
        return _described(function, rules)

    return describe


def _samples(given: Any) -> dict[str, str]:
    calls = given.values() if isinstance(given, Mapping) else [] if given is None else [None]
    if not all(isinstance(each, str) for each in calls):
        raise SurefootError(f'`samples` gives parameters their samplers: {{"spot": "near(plate)"}}, not {given!r:.80}.')
    return dict(given or {})


def _as_tool(function: Callable[..., Any]) -> Tool:
    if not callable(function):
        raise SurefootError(f"An action is carried out by a function or a tool, not {function!r:.80}.")
    return function if isinstance(function, Tool) else tool(function)


def _described(function: Callable[..., Any], rules: ActionText) -> Tool:
    made = _as_tool(function)
    options: dict[str, Any] = {each.name: getattr(made, each.name) for each in fields(Tool) if each.init}
    return DescribedTool(**options, _rules=rules)


def method(
    task: str,
    *,
    steps: Texts,
    needs: Texts = (),
    choose: Texts = (),
    ordered: bool | Iterable[tuple[int, int]] = True,
    samples: Mapping[str, str] | None = None,
) -> MethodText:
    """Describe one way to do a task such as "deliver(parcel, to)". The solver picks values for the names in `choose`.

    `ordered` is True for steps in sequence, False for any order, or pairs of positions: (0, 2) puts step 0 before 2.
    `samples` is as an action's, and its names are chosen too.
    """
    listed = _texts(steps, "steps")
    order = (chain(len(listed)) if ordered else ()) if isinstance(ordered, bool) else tuple(as_list(ordered))
    for pair in order:
        if not isinstance(pair, tuple | list) or len(pair) != 2 or any(each not in range(len(listed)) for each in pair):
            raise SurefootError(f"Method {task}: `ordered` holds pairs of positions among its steps, not {pair!r:.80}.")
    chosen = tuple(name for each in _texts(choose, "choose") for name in words_of(each))
    chosen += tuple(drawn := _samples(samples))
    return MethodText(_texts(task, "task")[0], _texts(needs, "needs"), listed, chosen, order, drawn)


def as_list(given: Any) -> list[Any]:
    """Wrap a single value in a list, so that whatever is wrong with it is found as it would be in one."""
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _texts(given: Texts, what: str) -> tuple[str, ...]:
    found = tuple(as_list(given))
    for each in found:
        if not isinstance(each, str) or not each.strip():
            raise SurefootError(f'`{what}` is text such as "at(parcel, here)", or a list of texts, not {each!r:.80}.')
    return found


def build(
    tools: Iterable[Callable[..., Any]],
    facts: Any,
    objects: Mapping[str, Iterable[Any]] | None,
    methods: Sequence[MethodText],
    functions: Iterable[Callable[..., Any]] | Mapping[str, Callable[..., Any]],
    observed: bool,
    hidden: Texts = (),
    heuristic: str | None = None,
    affordances: Affordance | None = None,
    goal: Any = None,
) -> tuple[Domain, State]:
    """Parse described tools, facts and methods into a domain and its initial state."""
    actions = _actions(tools)
    words, objects = Vocabulary(functions=_functions(functions)), kinds_in(objects)
    words.arities = _arities(actions, methods, goal, heuristic) | dict.fromkeys(objects, 1)
    values = (report := ParsedFacts(facts, words, learning=True)).values
    for kind in objects.keys() & words.facts.keys():
        raise SurefootError(f"{kind!r} is both a kind of object and one of the facts. Rename one of them.")
    values |= ParsedFacts(objects, words, learning=True).values
    for name in (hidden := _texts(hidden, "unknown")):
        words.declare(name)
    given = frozenset(words.facts)
    words.objects = dict.fromkeys(in_order(State(values).objects()))
    for each, rules in actions:
        with _about(f"Action {each.name}"):
            targets = {name for text in rules.effects for name in PythonParser(words, (), learning=True).targets(text)}
            bare = {text.strip() for text in rules.senses if text.strip().isidentifier()}
            for name in sorted(bare):
                if count := words.facts.get(name) or words.arities.get(name):
                    pattern = f"{name}({', '.join(ANY * count)})"
                    raise SurefootError(f"`senses` needs the arguments of {name}. For all of them, write {pattern}.")
            for name in sorted((targets | bare) - set(each._parameters.real_names)):
                words.use(name, 0)
    schemas = {each.name: _schema(each, rules, words, objects) for each, rules in actions}
    if not isinstance(affordances, Affordance | None):
        raise SurefootError(f"`affordances` is what learn_affordances returns, not {affordances!r:.80}.")
    schemas = {name: _with_chance(schema, affordances, words) for name, schema in schemas.items()}
    words.tasks = {name: len(schema.parameters) for name, schema in schemas.items()}
    heads = [_head(each, words, schemas) for each in methods]
    built = tuple(
        _method(each, head, heads[:at], words, objects)
        for at, (each, head) in enumerate(zip(methods, heads, strict=True))
    )
    with _about("The heuristic"):
        parser = PythonParser(words, words.objects, is_heuristic=True)
        estimate = None if heuristic is None else parser.condition(_texts([heuristic], "heuristic")[0])
    domain = Domain(words, schemas, built, given, kinds=frozenset(objects), is_observed=observed, heuristic=estimate)
    readings = readings_of([*schemas.values()], built, report.false | values)
    domain = replace(domain, hidden=domain.sensed.union(hidden), readings=readings)
    schemas = {name: _strict(each, domain) for name, each in schemas.items()}
    built = tuple(replace(each, needs=domain.strict(each.needs)) for each in built)
    domain = replace(domain, schemas=schemas, methods=built)
    variables = {effect.target.name for effect in domain.effects if not isinstance(effect.value, Const)}
    for name in sorted(objects.keys() & variables):
        raise SurefootError(f"{name!r} is both a kind of object and a variable. Rename one of them.")
    _check_sources(domain)
    choices = (
        choice for each in schemas.values() for parameter in each.parameters for choice in parameter.choices or ()
    )
    words.objects |= dict.fromkeys((*constants(*domain.expressions()), *choices))
    if domain.sensed:
        words.objects.pop(ANY, None)
    return domain, domain.state_of(values)


def _arities(
    actions: list[tuple[Tool, ActionText]], methods: Sequence[MethodText], goal: Any, heuristic: str | None
) -> dict[str, int]:
    """How many arguments the rules give each name. The facts are parsed first, and need it for their tuples."""
    groups: list[tuple[Iterable[Any], Iterable[str]]]  # Texts, with the names of their parameters.
    groups = [(rules.texts(), each._parameters.spellings.values()) for each, rules in actions]
    for way in (each for each in methods if isinstance(each, MethodText)):
        groups.append(((*way.needs, *way.steps), (*words_of(way.task), *way.choose)))
    groups.append(([*(goal if isinstance(goal, list | tuple) else [goal]), heuristic], ()))
    found: dict[str, int] = {}
    for texts, scope in groups:
        parser = PythonParser(Vocabulary(), (), scope, learning=True)
        for text in (text for text in texts if isinstance(text, str)):
            with suppress(SurefootError):  # It is reported when it is parsed.
                for name, count in parser.arities(text):
                    found[name] = max(count, found.get(name, 0))
    return found


def kinds_in(objects: Any) -> dict[str, list[Any]]:
    """Check the `objects` argument, and give the objects of each kind."""
    given = {} if objects is None else objects
    lists = given.values() if isinstance(given, Mapping) else [None]
    if not all(isinstance(each, Iterable) and not isinstance(each, str) for each in lists):
        raise SurefootError('`objects` lists the objects of each kind: {"parcel": ["p1", "p2"]}.')
    return {kind: list(each) for kind, each in given.items()}


def _functions(given: Any) -> dict[str, Callable[..., Any]]:
    named = given if isinstance(given, Mapping) else {getattr(each, "__name__", ""): each for each in as_list(given)}
    for name, each in named.items():
        if not (callable(each) and isinstance(name, str) and name.isidentifier()):
            raise SurefootError(f"`functions` is a list of named functions, or a dict of them by name: {each!r:.80}.")
    return dict(named)


def _actions(tools: Iterable[Callable[..., Any]]) -> list[tuple[Tool, ActionText]]:
    found: dict[str, tuple[Tool, ActionText]] = {}
    for each in as_list(tools):
        if not isinstance(each, DescribedTool):
            name = getattr(each, "name", getattr(each, "__name__", each))
            raise SurefootError(f"{name!s:.80} is not described. Put @action(needs=..., effects=...) above it.")
        if each.name in found:
            raise SurefootError(f"Two actions are named {each.name!r}. Rename one: tool(function, name=...).")
        found[each.name] = each, each._rules
    return list(found.values())


def action_names(given: Any, domain: Domain) -> frozenset[str]:
    """The names of some of a domain's actions, which are given by name or as their functions."""
    names = [each if isinstance(each, str) else _as_tool(each).name for each in as_list(given)]
    for name in sorted(set(names) - domain.schemas.keys()):
        raise SurefootError(unknown("action", name, domain.schemas))
    return frozenset(names)


@contextmanager
def _about(subject: str) -> Iterator[None]:
    try:
        yield
    except SurefootError as error:
        raise SurefootError(f"{subject}: {error}") from None


def _schema(source: Tool, rules: ActionText, words: Vocabulary, kinds: Mapping[str, Any]) -> Schema:
    spellings = source._parameters.spellings
    every = {spellings[name]: _parameter(spellings[name], source, name) for name in source._parameters.schemas}
    choices = (choice for each in every.values() for choice in each.choices or ())
    parser = PythonParser(words, {*words.objects, *choices}, every, learning=True)
    with _about(f"Action {source.name}"):
        needs = conjuncts(*map(parser.condition, rules.needs))
        effects = tuple(effect for each in rules.effects for effect in parser.effects(each))
        cost = _amount(rules.cost, "cost", parser)
        duration = None if rules.duration is None else _amount(rules.duration, "duration", parser)
        chance = _amount(rules.chance, "chance", parser)
        every |= _sampled(every, rules.samples, parser)
        senses = tuple(each for text in rules.senses for each in parser.sensed(text))
        if senses and source.untrusted:
            raise SurefootError("What is sensed is trusted, so a tool that is marked untrusted cannot have `senses`.")
    unread = [Op("==", (each.target, Const(None))) for each in senses]  # A sensor may ask that there is no reading yet.
    needs = tuple(Op("maybe", (each,)) if each in unread else each for each in needs)
    needs += definedness(effects, cost, duration)
    schema = Schema(source.name, (), needs, effects, cost, duration, tool=source, senses=senses, tries=rules.tries)
    # A parameter that the description never mentions, such as a message's text, is no business of the world's.
    used = set[str]().union(*map(free, (*schema.expressions(), chance)), rules.samples)
    used.update(*(free(each.sampler) for each in every.values() if each.sampler))
    required = {spellings[name] for name in source._parameters.required}
    kept = [
        each for name, each in every.items() if name in used or (name in required and (each.choices or name in kinds))
    ]
    return replace(
        schema,
        chance=chance,
        parameters=tuple(kept),
        needs=(*_of_their_kinds(kept, kinds), *schema.needs),
        passed_as={each.name: source._parameters.real_names[each.name] for each in kept},
    )


def parse_terms(texts: Texts, words: Vocabulary) -> list[Expr]:
    """Parse facts and other expressions over the names that a world already has."""
    return list(map(PythonParser(words, words.objects).condition, _texts(texts, "given")))


def _with_chance(schema: Schema, affordances: Affordance | None, words: Vocabulary) -> Schema:
    """Make the cost that of trying until it works. An action with no chance does not apply."""
    chance = schema.chance
    if affordances:
        names = [each.name for each in schema.parameters]

        def learned(declared: float, *values: Any) -> float:
            arguments = {schema.passed_as[name]: value for name, value in zip(names, values, strict=False)}
            return declared and affordances.chance(schema.name, arguments, declared, values[len(names) :])

        given = parse_terms(affordances.given, words)
        chance = External("chance", learned, (chance, *map(Var, names), *given), takes_any=True)
    if chance == Const(1):
        return schema
    cost = Op("/", (schema.cost, chance))
    if isinstance(schema.cost, Const) and isinstance(chance, Const) and chance.constant:
        return replace(schema, chance=chance, cost=Const(cost.value(State(), {})))
    needs = Op(">", (chance, Const(0))), Op("<=", (chance, Const(1)))
    return replace(schema, chance=chance, cost=cost, needs=schema.needs + needs)


def _sampled(
    parameters: Mapping[str, Parameter], samples: Mapping[str, str], parser: PythonParser
) -> dict[str, Parameter]:
    """The parameters that have samplers. Each may depend on the other parameters, and on those sampled before it."""
    found: dict[str, Parameter] = {}
    for name, text in samples.items():
        if name not in parameters:
            raise SurefootError(f"`samples` names {name!r}, and the parameters are: {', '.join(parameters)}.")
        if not isinstance(sampler := parser.condition(text), External):
            raise SurefootError(f"A sampler is a call of one of the world's `functions`, and {text!r:.80} is not.")
        if later := free(sampler) & (samples.keys() - found.keys()):
            raise SurefootError(f"The sampler of {name} needs {min(later)}, so that must come first in `samples`.")
        found[name] = replace(parameters[name], sampler=sampler)
    return found


def _of_their_kinds(parameters: Iterable[Parameter], kinds: Mapping[str, Any]) -> list[Expr]:
    return [Fact(each.name, (Var(each.name),)) for each in parameters if each.name in kinds]


def _parameter(spelling: str, source: Tool, name: str) -> Parameter:
    """A tool's parameter, with the values that its type hint lists: a Literal, an Enum, a bool or a bounded int."""
    schema = source._parameters.schemas[name]
    schema = schema if isinstance(schema, dict) else {}
    schema = referent(schema.get("$ref"), source.parameters) | schema
    kind = schema.get("type")
    listed: Iterable[Any] | None = choices_of(schema) or None
    if kind == "boolean" and listed is None:
        listed = [False, True]
    elif kind == "integer" and listed is None:
        low = schema.get("minimum", schema["exclusiveMinimum"] + 1 if "exclusiveMinimum" in schema else None)
        high = schema.get("maximum", schema["exclusiveMaximum"] - 1 if "exclusiveMaximum" in schema else None)
        if low is not None and high is not None and high - low <= _MOST_CHOICES:
            listed = range(int(low), int(high) + 1)
    choices = None if listed is None else tuple(each for each in map(exact, listed) if each is not None)
    sort = {"string": str, "integer": int, "number": float, "array": tuple}.get(kind) if isinstance(kind, str) else None
    return Parameter(spelling, None, choices, sort)


def _require_amount(given: Amount, what: str) -> None:
    is_number = isinstance(given, int | float) and not isinstance(given, bool) and 0 <= given < math.inf
    if not (is_number or isinstance(given, str)):
        raise SurefootError(f'{what} is a number, 0 or more, or text such as "distance(here, to)", not {given!r:.80}.')


def _amount(given: Amount, what: str, parser: PythonParser) -> Expr:
    _require_amount(given, what)
    return parser.condition(given) if isinstance(given, str) else Const(exact(given))


def _head(given: MethodText, words: Vocabulary, schemas: Mapping[str, Schema]) -> Task:
    if not isinstance(given, MethodText):
        raise SurefootError(f"`methods` holds what method(...) returns, not {given!r:.80}.")
    name, *parameters = words_of(given.task) or [""]
    if not all(each.isidentifier() for each in (name, *parameters, *given.choose)):
        raise SurefootError(
            f'Method {given.task}: write a task as its name and parameters, like "deliver(parcel, to)".'
        )
    if name in schemas or name in words.facts:
        raise SurefootError(
            f"Method {given.task}: {name!r} is already an action or a fact. Give the task another name."
        )
    if words.tasks.setdefault(name, len(parameters)) != len(parameters):
        raise SurefootError(f"Method {given.task}: another method gives {name} {words.tasks[name]} parameters.")
    return Task(name, tuple(map(Var, parameters)))


def _method(given: MethodText, head: Task, earlier: list[Task], words: Vocabulary, kinds: Mapping[str, Any]) -> Method:
    parameters = [Parameter(name) for name in dict.fromkeys((*words_of(given.task)[1:], *given.choose))]
    parser = PythonParser(words, words.objects, (each.name for each in parameters), learning=True)
    with _about(f"Method {given.task}"):
        needs = conjuncts(*_of_their_kinds(parameters, kinds), *map(parser.condition, given.needs))
        named = {each.name: each for each in parameters}
        parameters = list((named | _sampled(named, given.samples, parser)).values())
        steps = tuple(map(parser.task, given.steps))
        number = 1 + sum(each.name == head.name for each in earlier)
        return Method(f"{head.name}_{number}", head, tuple(parameters), needs, steps, given.order)


def _strict(schema: Schema, domain: Domain) -> Schema:
    effects = tuple(replace(each, when=all_of(*domain.strict([each.when]))) for each in schema.effects)
    return replace(schema, needs=domain.strict(schema.needs), effects=effects)


def _check_sources(domain: Domain) -> None:
    """Refuse a fact that is neither given nor made by an action, unless an observer could be expected to report it."""
    known = domain.given | domain.changing | domain.sensed
    for fact in _about_samples(domain):
        if fact.name not in known:
            raise SurefootError(
                f"{fact.name} is asked of a sampled value, but it is no function and nothing sets it. "
                "Add it to `functions`, or list it in `facts` if the observer reports it."
            )
    for each in () if domain.is_observed else walk(*domain.expressions()):
        if isinstance(each, Fact) and each.name not in known:
            raise SurefootError(f"{unknown('fact', each.name, known)} List it in `facts`, or give an observer.")


def _about_samples(domain: Domain) -> Iterator[Fact]:
    """The facts with an argument that comes from a sampler, directly or by way of variables and tasks."""
    owners: list[Schema | Method] = [*domain.schemas.values(), *domain.methods] if domain.has_samplers else []
    drawn = {owner: {each.name for each in owner.parameters if each.sampler} for owner in owners}
    variables: set[str] = set()
    places: set[tuple[str, int]] = set()  # Among the arguments of tasks and actions.

    def is_drawn(expr: Expr, owner: Schema | Method) -> bool:
        return bool(free(expr) & drawn[owner] or variables.intersection(facts_in(expr)))

    for _, owner in product(owners, owners):
        head = (
            owner.task if isinstance(owner, Method) else Task(owner.name, tuple(Var(p.name) for p in owner.parameters))
        )
        drawn[owner].update(*(free(arg) for at, arg in enumerate(head.args) if (head.name, at) in places))
        if isinstance(owner, Method):
            places |= {
                (step.name, at) for step in owner.steps for at, arg in enumerate(step.args) if is_drawn(arg, owner)
            }
        else:
            variables |= {each.target.name for each in owner.effects if is_drawn(each.value, owner)}
    for owner in owners:
        facts = (each for each in walk(*owner.expressions()) if isinstance(each, Fact))
        yield from (each for each in facts if any(is_drawn(arg, owner) for arg in each.args))


# State machines, put in terms of actions


@dataclass(frozen=True)
class Transition:
    """An edge of a state machine: the tool that takes it, from where, to where, and on what conditions."""

    function: Callable[..., Any]
    sources: tuple[Any, ...] | None
    target: Any
    rules: ActionText

    @property
    def conditions(self) -> tuple[str, ...]:
        at = [" or ".join(f"{STATE} == {source!r}" for source in self.sources)] if self.sources else []
        return (*at, *self.rules.needs)

    @property
    def test(self) -> str:
        return " and ".join(f"({' '.join(each.splitlines())})" for each in self.conditions) or "True"

    @property
    def effects(self) -> tuple[str, ...]:
        return (f"{STATE} = {self.target!r}",) * (self.target is not None) + self.rules.effects

    def may_rival(self, other: "Transition") -> bool:
        return not self.sources or not other.sources or not set(self.sources).isdisjoint(other.sources)


def transition(
    tool: Callable[..., Any],
    source: Any,
    target: Any,
    *,
    guard: Texts = (),
    effects: Texts = (),
    cost: Amount = 1,
    duration: Amount | None = None,
) -> Transition:
    """Describe an edge of a state machine: calling `tool` in `source` leads to `target`.

    `source` is a state, several, or "*" for any. A `target` of None stays in the state.
    """
    sources = None if source == "*" else tuple(map(exact, as_list(source)))
    if sources is not None and (not sources or None in sources):
        raise SurefootError(f'A transition starts from a state, a list of states or "*", not {source!r:.80}.')
    _require_amount(cost, "cost")
    _require_amount(0 if duration is None else duration, "duration")
    rules = ActionText(_texts(guard, "guard"), _texts(effects, "effects"), cost, duration)
    return Transition(tool, sources, exact(target), rules)


def machine_actions(transitions: Iterable[Transition]) -> list[Tool]:
    """Merge transitions into one action for each tool. Where several of a tool's apply, the first is taken."""
    groups: dict[tuple[str, Callable[..., Any]], list[Transition]] = {}
    for each in transitions:
        if not isinstance(each, Transition):
            raise SurefootError(f"A machine is a list of what transition(...) returns, not of {each!r:.80}.")
        made = _as_tool(each.function)
        groups.setdefault((made.name, made.function), []).append(each)
    return [_described(group[0].function, _merged(group)) for group in groups.values()]


def _merged(group: list[Transition]) -> ActionText:
    if len(group) == 1:
        return ActionText(group[0].conditions, group[0].effects, group[0].rules.cost, group[0].rules.duration)
    taken = [
        " and ".join([each.test, *(f"not ({other.test})" for other in group[:at] if each.may_rival(other))])
        for at, each in enumerate(group)
    ]
    effects = tuple(
        f"if {test}:\n{indent(dedent(effect).strip(), '    ')}"
        for test, each in zip(taken, group, strict=True)
        for effect in each.effects
    )
    needs = " or ".join(f"({each.test})" for each in group)
    durations = [each.rules.duration or 0 for each in group]
    cost = _by_case(taken, [each.rules.cost for each in group])
    return ActionText((needs,), effects, cost, _by_case(taken, durations) if any(durations) else None)


def _by_case(tests: list[str], amounts: list[Amount]) -> Amount:
    """One expression for all the cases, halved each time so that it stays shallow."""
    if len(set(amounts)) == 1:
        return amounts[0]
    half = len(tests) // 2
    first, rest = _by_case(tests[:half], amounts[:half]), _by_case(tests[half:], amounts[half:])
    return f"({first}) if {' or '.join(f'({each})' for each in tests[:half])} else ({rest})"


# Binding a loaded world's actions to tools


def bind(domain: Domain, tools: Tools) -> Domain:
    """Bind tools to a loaded domain's actions. In a list they go by name, and one that names no action is left out."""
    schemas = dict(domain.schemas)
    for name, function in tools.items() if isinstance(tools, Mapping) else ((None, each) for each in as_list(tools)):
        made = _as_tool(function)
        known = find(name or made.name, schemas) or find(made.name.rpartition(".")[2] if not name else "", schemas)
        if known:
            schemas[known] = replace(schemas[known], tool=made, passed_as=_pairing(schemas[known], made))
        elif name:
            raise SurefootError(unknown("action", name, schemas))
    bound = replace(domain, schemas=schemas)
    bound.require_tools()
    owners: dict[str, str] = {}
    for schema in schemas.values():
        if schema.tool and (other := owners.setdefault(schema.tool.name, schema.name)) != schema.name:
            raise SurefootError(
                f"The tool {schema.tool.name} is bound to both {other} and {schema.name}, so a call of it could be "
                "either. Give each action its own: tool(function, name=...)."
            )
    return bound


def _pairing(schema: Schema, made: Tool) -> dict[str, str]:
    """Map an action's parameters to a tool's: by name if the tool has all the names, and otherwise by position."""
    takes = made._parameters
    names = [parameter.name for parameter in schema.parameters]
    paired = [takes.real_names.get(find(name, takes.real_names) or "", "") for name in names]
    if not all(paired):
        paired = names if takes.open and not takes.schemas else list(takes.schemas)[: len(names)]
    if len(paired) < len(names) or not set(takes.required) <= set(paired):
        raise SurefootError(
            f"The action {schema.name} has {counted(len(names), 'argument')} ({', '.join(names)}), "
            f"and the tool {made.name} takes ({', '.join(takes.schemas)}). Make them match."
        )
    return dict(zip(names, paired, strict=True))
