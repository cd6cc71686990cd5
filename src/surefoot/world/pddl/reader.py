"""Reads a PDDL or HDDL domain and problem into a world. Requirements are ignored: what is used is what counts."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce

from surefoot.errors import SurefootError
from surefoot.util.english import suggest
from surefoot.world.actions import DURATION, Ending, Goal, Schema
from surefoot.world.domain import Domain
from surefoot.world.logic import (
    TRUE,
    Const,
    Effect,
    Expr,
    Fact,
    Op,
    all_of,
    conjuncts,
    definedness,
    free,
    quantified,
    walk,
)
from surefoot.world.pddl.parser import (
    NETWORK_FIELDS,
    FormulaParser,
    Node,
    Tree,
    Word,
    fail,
    fields,
    listed,
    operands,
    read,
    tree,
    typed,
    word,
)
from surefoot.world.state import Changes, Key, Number, State, Value
from surefoot.world.vocabulary import Readings, Vocabulary, number

_SECTIONS = {
    "domain": ":requirements :types :constants :predicates :functions :action :durative-action :task :method".split(),  # noqa: SIM905
    "problem": ":domain :requirements :objects :init :goal :metric :htn :length".split(),  # noqa: SIM905
}
_UNSUPPORTED = {
    ":derived": "Derived predicates (:derived)",
    ":axiom": "Axioms (:axiom)",
    ":constraints": "Trajectory constraints (:constraints)",
    ":process": "PDDL+ processes (:process)",
    ":event": "PDDL+ events (:event)",
    ":durative-method": "Durative methods (:durative-method)",
}
_METHOD_FIELDS = NETWORK_FIELDS | {":task": "task", ":precondition": "needs"}
_COST = "total-cost"
Sections = defaultdict[str, list[Tree]]
_PLAIN = {":parameters": "parameters", ":precondition": "needs", ":effect": "effects"}
_DURATIVE = {":parameters": "parameters", ":duration": "duration", ":condition": "needs", ":effect": "effects"}
_MOMENTS = ("at start", "over all", "at end")


def read_world(domain_text: str, problem_text: str, files: tuple[str, str]) -> tuple[Domain, State, Goal]:
    parts = _sections(domain_text, files[0], "domain")
    for name, found in _sections(problem_text, files[1], "problem").items():
        parts[name] += found
    words = Vocabulary(closed=True)
    spellings = _declare_objects(words, parts)
    formulas = FormulaParser(words, words.objects)
    _declare_facts(words, formulas, parts)
    operators = parts[":action"] + parts[":durative-action"]
    for node in operators + parts[":task"]:
        _declare_task(words, formulas, node)
    schemas = [replace(_read_action(node, formulas), spellings=spellings) for node in operators]
    methods = [formulas.method(_name(node), node, fields(node[2:], _METHOD_FIELDS)) for node in parts[":method"]]
    values, events = _initial(formulas, parts)
    goal = _goal(formulas, parts, files[1])
    if fault := goal.mistyped(words.types):
        fail((parts[":goal"] or parts[":htn"])[0], fault)
    others = [*goal.expressions(), *(each for method in methods for each in method.expressions())]
    metric = _metric(formulas, parts)
    # Counted in the state, the cost would make every state a new one.
    counter = metric if isinstance(metric, Fact) and not metric.args else Fact(_COST)
    if _only_counts(counter, schemas, others) and metric in (None, counter):
        schemas = [(_costed if metric else _without)(schema, counter) for schema in schemas]
        values.pop((counter.name,), None)
        del words.facts[counter.name]
        metric = None
    elif any(each == Fact(_COST) for schema in schemas for each in walk(*schema.expressions())):
        values.setdefault((_COST,), 0)
    if (_COST,) not in values:
        words.facts.pop(_COST, None)
    given = frozenset(words.facts)
    domain = Domain(words, {schema.name: schema for schema in schemas}, tuple(methods), given, events, metric)
    readings = Readings((), flags=words.facts.keys() - words.numbers, settled=words.facts)
    return replace(domain, readings=readings), State(values), goal


def _sections(text: str, file: str, kind: str) -> Sections:
    items = [each for each in read(text, file) if not (isinstance(each, Tree) and each.head == "in-package")]
    if not items:
        raise SurefootError(f"{file} is empty. It should hold (define ({kind} ...) ...).")
    top = items[0]
    if not isinstance(top, Tree) or top.head != "define" or len(top) < 2 or not isinstance(top[1], Tree):
        fail(top, f"A {kind} file begins with (define ({kind} NAME) ...).")
    if top[1].head != kind:
        swapped = " Give the domain first, and then the problem." if top[1].head in _SECTIONS else ""
        fail(top[1], f"Expected ({kind} NAME), and found {top[1]!s:.80}.{swapped}")
    if len(items) > 1:
        fail(items[1], "This stands after the end of (define ...). There is a ) too many above.")
    parts: Sections = defaultdict(list)
    for node in (tree(each, "a section such as (:action ...); a ) may be too many above") for each in top[2:]):
        if node.head in _UNSUPPORTED:
            fail(node, f"{_UNSUPPORTED[node.head]} are not supported.")
        if node.head not in _SECTIONS[kind]:
            fail(node, f"A {kind} has no section {node.head!r:.80}.{suggest(node.head, _SECTIONS[kind])}")
        parts[node.head].append(node)
    return parts


def _name(node: Tree) -> str:
    if len(node) < 2 or word(node[1], "a name").startswith(":"):
        fail(node, f"This ({node.head} ...) has no name.")
    return str(node[1])


def _declarations(parts: Sections, *sections: str) -> Iterator[tuple[Node, Node | None]]:
    return (pair for section in sections for node in parts[section] for pair in typed(node[1:]))


def _kinds(node: Node | None) -> list[Word]:
    if isinstance(node, Tree):
        return [word(each, "a type") for each in node[1:]] if node.head == "either" else [word(node, "a type")]
    return [] if node is None else [node]


def _declare_objects(words: Vocabulary, parts: Sections) -> dict[Value, Value]:
    above: dict[str, set[str]] = {"object": set()}
    for item, parent in _declarations(parts, ":types"):
        above.setdefault(str(word(item, "a type")), set()).update(map(str, _kinds(parent)))
        for each in _kinds(parent):
            above.setdefault(str(each), set())
    members: dict[str, dict[Value, None]] = {kind: {} for kind in above}
    spellings: dict[Value, Value] = {}
    for item, kind in _declarations(parts, ":constants", ":objects"):
        name = word(item, "an object")
        words.objects[str(name)] = None
        spellings[str(name)] = name.spelling
        for each in _kinds(kind):
            if each not in above and parts[":types"]:
                fail(each, f"The type {each.spelling!r:.80} is not declared.{suggest(each, above)}")
        waiting, seen = ["object", *map(str, _kinds(kind))], set()
        while waiting:
            if (current := waiting.pop()) not in seen:
                seen.add(current)
                members.setdefault(current, {})[str(name)] = None
                waiting += above.get(current, ())
    words.members = {kind: tuple(found) for kind, found in members.items()}
    return spellings


def _declare_facts(words: Vocabulary, formulas: FormulaParser, parts: Sections) -> None:
    for section in (":predicates", ":functions"):
        for item, kind in _declarations(parts, section):
            node = tree(item, "a declaration in parentheses")
            if kind is not None and kind not in ("number", "int", "integer", "float", "real"):
                fail(kind, "Functions whose value is an object (:object-fluents) are not supported.")
            if not node.head or node.head.startswith(":"):
                fail(node, f"Expected a declaration such as (at ?x ?y), and found {node!s:.80}.")
            if node.head in words.facts:
                fail(node, f"{node.head} is declared twice.")
            declared = list(typed(node[1:]))  # Their names may repeat: they mean nothing.
            for name, _ in declared:
                word(name, "a parameter; a ) may be missing")
            words.types[str(node.head)] = [formulas.members(of_type) for _, of_type in declared]
            words.facts[str(node.head)] = len(declared)
            if section == ":functions":
                words.numbers.add(str(node.head))
    words.facts.setdefault(_COST, 0)
    words.numbers.add(_COST)


def _declare_task(words: Vocabulary, formulas: FormulaParser, node: Tree) -> None:
    name = _name(node)
    found = fields(node[2:], {":parameters": "parameters"}) if node.head == ":task" else _fields_of(node)
    if name in words.tasks:
        fail(node, f"{name} is defined twice.")
    words.tasks[name] = len(formulas.within(found.get("parameters"))[0])


def _initial(formulas: FormulaParser, parts: Sections) -> tuple[Changes, tuple[tuple[Number, Key, Value | None], ...]]:
    values: Changes = {}
    events = []
    for node in (each for section in parts[":init"] for item in section[1:] for each in listed(item)):
        timed = node.head == "at" and len(node) == 3 and isinstance(node[2], Tree)
        if timed and (time := number(str(node[1]))) is not None:
            events.append((time, *_literal(formulas, tree(node[2], "a fact"))))
        else:
            key, value = _literal(formulas, node)
            values[key] = value
    return values, tuple(sorted(events, key=lambda event: event[0]))


def _literal(formulas: FormulaParser, node: Tree) -> tuple[Key, Value | None]:
    value: Value | None = True
    if node.head == "=":
        target, amount = operands(node, 2)
        fact, value = formulas.fact(target, numeric=True), number(str(amount))
        if value is None:
            fail(amount, f"Expected a number, and found {amount!s:.80}.")
    elif node.head == "not":
        fact, value = formulas.fact(operands(node, 1)[0]), None
    else:
        fact = formulas.fact(node)
    return (fact.name, *(arg.constant for arg in fact.args if isinstance(arg, Const))), value


def _goal(formulas: FormulaParser, parts: Sections, file: str) -> Goal:
    if not parts[":goal"] and not parts[":htn"]:
        raise SurefootError(f"{file} has neither a (:goal ...) nor an (:htn ...).")
    if len(parts[":htn"]) > 1:
        fail(parts[":htn"][1], "A problem has one (:htn ...).")
    wanted = [each for node in parts[":goal"] for part in node[1:] for each in listed(part)]
    network = formulas.network(parts[":htn"][0]) if parts[":htn"] else None
    return Goal(tuple(map(str, wanted + parts[":htn"])), conjuncts(*map(formulas.condition, wanted)), network, True)


def _metric(formulas: FormulaParser, parts: Sections) -> Expr | None:
    """What to minimise. A metric that involves the plan's time leaves the engine to shorten that."""
    for node in parts[":metric"]:
        direction, amount = operands(node, 2)
        if direction not in ("minimize", "maximize"):
            fail(direction, "A metric begins with minimize or maximize.")
        if "total-time" not in str(amount):
            found = formulas.amount(amount)
            return found if direction == "minimize" else Op("-", (Const(0), found))
    return None


def _only_counts(counter: Fact, schemas: list[Schema], others: list[Expr]) -> bool:
    """Whether actions increase the counter, and nothing else uses it."""
    counted = False
    for schema in schemas:
        rest = _without(schema, counter)
        for effect in _counting(schema, counter):
            counted = True
            others = [*others, effect.value, effect.when]
        others = [*others, *rest.expressions()]
    return counted and counter not in walk(*others)


def _counting(schema: Schema, counter: Fact) -> list[Effect]:
    return [each for each in schema.all_effects if each.target == counter and each.op == "+" and not each.each]


def _without(schema: Schema, counter: Fact) -> Schema:
    """The schema without its increments of the counter."""
    counting = _counting(schema, counter)

    def freed(needs: tuple[Expr, ...]) -> tuple[Expr, ...]:
        """The counter's own value is no longer needed, but what is added to it is."""
        guards = {each: effect for effect in counting for each in definedness([effect])}
        amounts = [guards[each].value for each in needs if each in guards and guards[each].when == TRUE]
        return tuple(each for each in needs if each not in guards) + definedness((), *amounts)

    rest = schema.without(counting)
    ending = rest.ending and replace(rest.ending, needs=freed(rest.ending.needs))
    return replace(rest, needs=freed(rest.needs), ending=ending)


def _costed(schema: Schema, counter: Fact) -> Schema:
    """The schema with its increments of the counter turned into its cost."""
    amounts = [
        each.value if each.when == TRUE else Op("if", (each.when, each.value, Const(0)))
        for each in _counting(schema, counter)
    ]
    cost: Expr = reduce(lambda left, right: Op("+", (left, right)), amounts) if amounts else Const(0)
    return replace(_without(schema, counter), cost=cost)


# Actions, plain and durative


def _fields_of(node: Tree) -> dict[str, Node]:
    return fields(node[2:], _PLAIN if node.head == ":action" else _DURATIVE)


def _read_action(node: Tree, formulas: FormulaParser) -> Schema:
    found, name = _fields_of(node), str(node[1])
    parameters, inner = formulas.within(found.get("parameters"))
    if node.head == ":action":
        effects = tuple(inner.effects(found.get("effects")))
        needs = conjuncts(inner.condition(found.get("needs"))) + definedness(effects)
        return Schema(name, parameters, needs, effects, lisp=True)
    if "duration" not in found:
        fail(node, f"The durative action {name} has no :duration.")
    bounds = tuple(_bound(each, inner) for each in listed(found["duration"]))
    duration = _shortest(bounds)
    start, during, end = (conjuncts(_condition(found.get("needs"), inner, moment)) for moment in _MOMENTS)
    first, last = (tuple(_effects(found.get("effects"), inner.knowing(DURATION), each)) for each in _MOMENTS[::2])
    # The start's conditions are matched before the duration is known.
    start += tuple(each for each in definedness(first, duration) if DURATION not in free(each))
    ending = Ending(during, end + definedness(last), last, bounds)
    return Schema(name, parameters, start, first, duration=duration, ending=ending, lisp=True)


def _bound(node: Tree, formulas: FormulaParser) -> tuple[str, Expr]:
    if node.head not in ("=", "<=", ">=") or len(node) != 3 or node[1] != "?duration":
        fail(node, "A duration is (= ?duration amount), or the same with <= or >=. Other forms are not supported.")
    return "==" if node.head == "=" else str(node.head), formulas.amount(node[2])


def _shortest(bounds: tuple[tuple[str, Expr], ...]) -> Expr:
    """The duration to plan with: the least that is allowed, or with no lower bound the greatest."""
    lower = tuple(amount for relation, amount in bounds if relation != "<=")
    amounts = lower or tuple(amount for _, amount in bounds) or (Const(1),)
    return amounts[0] if len(amounts) == 1 else Op("max" if lower else "min", amounts)


def _at(node: Tree, moment: str) -> Node | None:
    """What `(at start ...)` or its like holds, if it is for this moment."""
    when = " ".join(map(str, node[:2]))
    if when not in _MOMENTS or len(node) != 3:
        if "#t" in str(node):
            fail(node, "Continuous effects (#t) are not supported.")
        fail(node, "In a durative action this needs (at start ...), (over all ...) or (at end ...) around it.")
    return node[2] if when == moment else None


def _condition(node: Node | None, formulas: FormulaParser, moment: str) -> Expr:
    parts = []
    for each in listed(node):
        if each.head == "forall":
            declared, body = operands(each, 2)
            parameters, inner = formulas.within(declared)
            part = _condition(body, inner, moment)
            part = part if part == TRUE else quantified("all", parameters, part)
        else:
            part = formulas.condition(_at(each, moment))
        parts.append(part)
    return all_of(*parts)


def _effects(node: Node | None, formulas: FormulaParser, moment: str) -> list[Effect]:
    found: list[Effect] = []
    for each in listed(node):
        if each.head == "forall":
            declared, body = operands(each, 2)
            parameters, inner = formulas.within(declared)
            found += [replace(effect, each=parameters + effect.each) for effect in _effects(body, inner, moment)]
        elif each.head == "when":
            test, body = operands(each, 2)
            effects, when = _effects(body, formulas, moment), _condition(test, formulas, moment)
            if effects and any(_condition(test, formulas, other) != TRUE for other in _MOMENTS if other != moment):
                fail(each, "A conditional effect whose condition is tested at another time is not supported.")
            found += [replace(effect, when=all_of(when, effect.when)) for effect in effects]
        elif _at(each, "over all") is not None:
            fail(each, "An effect happens (at start ...) or (at end ...).")
        else:
            found += formulas.effects(_at(each, moment))
    return found
