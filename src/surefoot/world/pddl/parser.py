"""The PDDL parser: text to s-expressions that remember their lines, and those to conditions, effects and methods."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import NoReturn

from surefoot.errors import SurefootError
from surefoot.util.english import counted, suggest
from surefoot.world.actions import ROOT, Method, Task, chain
from surefoot.world.logic import (
    COMPARISONS,
    FALSE,
    TRUE,
    Const,
    Effect,
    Expr,
    Fact,
    Op,
    Parameter,
    Var,
    all_of,
    conjuncts,
    negated,
    quantified,
)
from surefoot.world.state import Value
from surefoot.world.vocabulary import Vocabulary, find, number, unknown, value_of

MOST_CHARACTERS = 50_000_000
_DEEPEST = 100
_TOKEN = re.compile(r""";.*|[()]|"(?:\\.|[^"\\])*"|[^\s();\ufeff\x1a][^\s();?\x1a]*""")
_UPDATES = {"assign": None, "increase": "+", "decrease": "-", "scale-up": "*", "scale-down": "/"}
_UNSUPPORTED = {
    "preference": "Preferences",
    "is-violated": "Preferences",
    "oneof": "Non-deterministic effects",
    "probabilistic": "Probabilistic effects",
    "unknown": "Unknown initial facts",
    "#t": "Continuous effects (#t)",
}
NETWORK_FIELDS = {
    ":parameters": "parameters",
    ":constraints": "constraints",
    ":ordering": "ordering",
    ":order": "ordering",
    ":subtasks": "steps",
    ":tasks": "steps",
    ":ordered-subtasks": "sequence",
    ":ordered-tasks": "sequence",
}


class Word(str):
    """A token, in lower case as PDDL ignores case, with its original spelling and its place."""

    __slots__ = ("spelling", "where")
    spelling: str
    where: str


class Tree(list["Word | Tree"]):
    """A parenthesised list, with its place."""

    __slots__ = ("where",)
    where: str

    @property
    def head(self) -> str:
        return self[0] if self and isinstance(self[0], Word) else ""

    def __str__(self) -> str:
        return f"({' '.join(map(str, self))})"


Node = Word | Tree


def fail(node: Node, fault: str) -> NoReturn:
    raise SurefootError(f"{node.where}{fault}")


def read(text: str, file: str | None = None) -> Tree:
    """Parse text into its top-level s-expressions."""
    if len(text) > MOST_CHARACTERS:
        raise SurefootError(f"{file} has more than {MOST_CHARACTERS:,} characters, which is the limit.")
    stack = [Tree()]
    stack[0].where = f"{file}, line 1: " if file else ""
    for at, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        where = f"{file}, line {at}: " if file else ""
        for token in _TOKEN.findall(line):
            if token == "(":
                stack.append(Tree())
                stack[-1].where = where
                stack[-2].append(stack[-1])
                if len(stack) > _DEEPEST:
                    fail(stack[-1], f"Parentheses are nested more than {_DEEPEST} deep, which is the limit.")
            elif token == ")":
                if len(stack) == 1:
                    raise SurefootError(f"{where}This ) closes nothing. There is one too many here or above.")
                stack.pop()
            elif token[0] != ";":
                word = Word(token.lower())
                word.spelling, word.where = token, where
                stack[-1].append(word)
    if len(stack) > 1:
        culprit = next(_unclosed_parts(stack[1]), stack[-1])
        fail(culprit, f"The ({culprit.head} that opens here is never closed. Add the missing ).")
    return stack[0]


def _unclosed_parts(definition: Tree) -> Iterator[Tree]:
    """The parts that hold a later section, as one does when its ) is missing."""
    for part in definition:
        if isinstance(part, Tree) and any(isinstance(each, Tree) and each.head.startswith(":") for each in part):
            yield part


def tree(node: Node, wanted: str) -> Tree:
    return node if isinstance(node, Tree) else fail(node, f"Expected {wanted}, and found {node.spelling!r:.80}.")


def word(node: Node, wanted: str) -> Word:
    return node if isinstance(node, Word) else fail(node, f"Expected {wanted}, and found {node!s:.80}.")


def operands(node: Tree, count: int) -> list[Node]:
    if len(node) != count + 1:
        fail(node, f"({node.head} ...) takes {counted(count, 'part')}, and this one has {len(node) - 1}.")
    return node[1:]


def listed(node: Node | None) -> list[Tree]:
    """The members of `(and ...)`, of `()`, or of a single item."""
    if node is None or not (node := tree(node, "a list in parentheses")):
        return []
    return [member for each in node[1:] for member in listed(each)] if node.head == "and" else [node]


def fields(items: Sequence[Node], known: Mapping[str, str]) -> dict[str, Node]:
    """Parse `:keyword value` pairs, under the names that `known` gives for their spellings."""
    found: dict[str, Node] = {}
    for index in range(0, len(items), 2):
        item = items[index]
        if isinstance(item, Tree) and item.head.startswith(":"):
            fail(item, f"A ) is missing before this ({item.head}.")
        key = word(item, f"one of {', '.join(known)}")
        if key not in known:
            fix = suggest(key, known) or f" Use {', '.join(known)}."
            fail(key, f"{key.spelling!r:.80} does not belong here.{fix}")
        if index + 1 == len(items):
            fail(key, f"Nothing follows {key}.")
        if known[key] in found:
            fail(key, f"{key} is given twice.")
        found[known[key]] = items[index + 1]
    return found


def typed(items: Sequence[Node]) -> Iterator[tuple[Node, Node | None]]:
    """The members of `a b - type c`, each with its type if it has one."""
    waiting: list[Node] = []
    remaining = iter(items)
    for item in remaining:
        if isinstance(item, Word) and item.startswith("-"):
            kind: Node | None = next(remaining, None) if item == "-" else _tail(item)
            if kind is None:
                fail(item, "A type must follow this -.")
            yield from ((each, kind) for each in waiting)
            waiting = []
        else:
            waiting.append(item)
    yield from ((each, None) for each in waiting)


def _tail(joined: Word) -> Word:
    rest = Word(joined[1:])
    rest.spelling, rest.where = joined.spelling[1:], joined.where
    return rest


class FormulaParser:
    """Parses conditions, numbers, effects and task networks in the scope of some parameters."""

    def __init__(self, vocabulary: Vocabulary, objects: Collection[Value], scope: Iterable[str] = ()) -> None:
        self._words, self._objects, self._scope = vocabulary, objects, frozenset(scope)

    def within(self, declared: Node | Sequence[Node] | None) -> tuple[tuple[Parameter, ...], "FormulaParser"]:
        """Parse a parameter list, and give a parser that has those parameters in scope."""
        items = tree(declared, "a list of parameters") if isinstance(declared, Word) else declared or ()
        parameters: dict[str, Parameter] = {}
        for item, kind in typed(items):
            name = word(item, "a parameter")
            if not name.startswith("?"):
                fail(name, f"A parameter begins with ?, and {name.spelling!r:.80} does not.")
            if name[1:] in parameters:
                fail(name, f"The parameter {name} is declared twice.")
            parameters[name[1:]] = Parameter(name[1:], *self.members(kind))
        return tuple(parameters.values()), self.knowing(*parameters)

    def knowing(self, *names: str) -> "FormulaParser":
        return FormulaParser(self._words, self._objects, (*self._scope, *names))

    def members(self, kind: Node | None) -> tuple[str, tuple[Value, ...]]:
        members = self._words.members
        if isinstance(kind, Tree):
            if kind.head != "either":
                fail(kind, f"Expected a type, and found {kind!s:.80}.")
            return str(kind), tuple(dict.fromkeys(each for part in kind[1:] for each in self.members(part)[1]))
        if kind is None:
            return "object", members.get("object", tuple(self._objects))
        if kind not in members:
            fail(kind, unknown("type", kind, members))
        return str(kind), members[kind]

    def condition(self, node: Node | None) -> Expr:
        if node is None or not (node := tree(node, "a condition in parentheses")):
            return TRUE
        match node.head:
            case "and":
                return all_of(*map(self.condition, node[1:]))
            case "or":
                return Op("or", tuple(map(self.condition, node[1:])))
            case "not":
                return negated(self.condition(*operands(node, 1)))
            case "imply":
                premise, conclusion = map(self.condition, operands(node, 2))
                return Op("or", (negated(premise), conclusion))
            case "forall" | "exists":
                declared, body = operands(node, 2)
                parameters, inner = self.within(declared)
                return quantified("all" if node.head == "forall" else "any", parameters, inner.condition(body))
            case "=":
                return Op("==", tuple(map(self.term, operands(node, 2))))
            case name if name in COMPARISONS:
                return Op(str(name), tuple(map(self.amount, operands(node, 2))))
        return self.fact(node)

    def fact(self, node: Node, numeric: bool = False) -> Fact:
        parts = [node] if isinstance(node, Word) else node
        if not parts:
            fail(node, "Expected a fact, and found ().")
        head = word(parts[0], "a fact's name")
        words = self._words
        if not (name := head if head in words.facts else None if words.closed else find(head.spelling, words.facts)):
            if head in _UNSUPPORTED:
                fail(head, f"{_UNSUPPORTED[head]} are not supported.")
            fail(head, unknown("fact", head.spelling, words.facts))
        if words.closed and (name in words.numbers) != numeric:
            fail(
                head, f"{name} is a {'predicate, and a number' if numeric else 'function, and a fact'} is needed here."
            )
        if words.facts[name] not in (None, len(parts) - 1):
            fail(
                node,
                f"The fact {str(name)!r} takes {counted(words.facts[name] or 0, 'argument')}, not {len(parts) - 1}.",
            )
        return Fact(str(name), tuple(map(self.thing, parts[1:])))

    def thing(self, node: Node) -> Expr:
        name = word(node, "an object or a parameter")
        if name.startswith("?"):
            if name[1:] not in self._scope:
                fail(name, f"{name} is not a parameter here. Declare it, or check its spelling.")
            return Var(name[1:])
        if name in self._objects and self._words.closed:
            return Const(str(name))
        value = value_of(name.spelling)
        if not self._words.closed and (not isinstance(value, str) or name.startswith('"')):
            return Const(value)
        return Const(find(name.spelling, self._objects) or fail(name, unknown("object", name.spelling, self._objects)))

    def term(self, node: Node) -> Expr:
        is_thing = isinstance(node, Word) and (node in self._objects or node not in self._words.facts)
        return self.thing(node) if is_thing and number(str(node)) is None else self.amount(node)

    def amount(self, node: Node) -> Expr:
        if isinstance(node, Word):
            if (found := number(node)) is not None:
                return Const(found)
            return self.thing(node) if node == "?duration" else self.fact(node, numeric=True)
        if node.head == "-" and len(node) == 2:
            return Op("-", (Const(0), self.amount(node[1])))
        if node.head in ("+", "*", "-", "/"):
            parts = node[1:] if node.head in "+*" and len(node) > 2 else operands(node, 2)
            return reduce(lambda left, right: Op(str(node.head), (left, right)), map(self.amount, parts))
        return self.fact(node, numeric=True)

    def effects(self, node: Node | None) -> list[Effect]:
        return [effect for each in listed(node) for effect in self._effects(each)]

    def _effects(self, node: Tree) -> list[Effect]:
        match node.head:
            case "not":
                return [Effect(self.fact(operands(node, 1)[0]), FALSE)]
            case "when":
                test, body = operands(node, 2)
                when = self.condition(test)
                return [replace(each, when=all_of(when, each.when)) for each in self.effects(body)]
            case "forall":
                declared, body = operands(node, 2)
                parameters, inner = self.within(declared)
                return [replace(each, each=parameters + each.each) for each in inner.effects(body)]
            case name if name in _UPDATES and name not in self._words.facts:
                target, amount = operands(node, 2)
                return [Effect(self.fact(target, numeric=True), self.amount(amount), _UPDATES[name])]
            case "or" | "exists" | "imply" | "=":
                fail(node, f"An effect cannot use ({node.head} ...).")
        return [Effect(self.fact(node))]

    def task(self, node: Node) -> Task:
        node = tree(node, "a task in parentheses")
        if not (name := find(node.head, self._words.tasks)):
            fail(node, unknown("task or action", node.head, self._words.tasks))
        if self._words.tasks[name] != len(node) - 1:
            fail(node, f"{name} takes {counted(self._words.tasks[name], 'argument')}, not {len(node) - 1}.")
        return Task(str(name), tuple(map(self.thing, node[1:])))

    def method(self, name: str, node: Tree, found: Mapping[str, Node]) -> Method:
        parameters, inner = self.within(found.get("parameters"))
        steps, labels = [], {}
        for index, step in enumerate(listed(found.get("sequence", found.get("steps")))):
            if len(step) == 2 and isinstance(step[1], Tree):
                labels[step.head], step = index, step[1]
            steps.append(inner.task(step))
        order = list(chain(len(steps)) if "sequence" in found else ())
        for rule in listed(found.get("ordering")):
            pair = [word(each, "a subtask's label") for each in rule if each != "<"]
            if len(pair) != 2 or len(rule) != 3 or not all(each in labels for each in pair):
                fail(rule, f"An ordering is (< first second), with labels of subtasks: {', '.join(labels) or 'none'}.")
            order.append((labels[pair[0]], labels[pair[1]]))
        needs = conjuncts(inner.condition(found.get("needs")), inner.condition(found.get("constraints")))
        if name != ROOT and "task" not in found:
            fail(node, f"The method {name} has no :task.")
        task = inner.task(found["task"]) if name != ROOT else Task(ROOT, ())
        try:
            return Method(name, task, parameters, needs, tuple(steps), tuple(order))
        except SurefootError as error:
            fail(node, str(error))

    def network(self, node: Tree) -> Method:
        return self.method(ROOT, node, fields(node[1:], NETWORK_FIELDS))


def read_goal(source: str, vocabulary: Vocabulary, objects: Collection[Value]) -> list[Expr | Task | Method]:
    """Parse a goal that is written in PDDL's notation."""
    formulas = FormulaParser(vocabulary, objects)
    found: list[Expr | Task | Method] = []
    for node in (part for each in read(source) for part in listed(each)):
        if node.head == ":htn":
            found.append(formulas.network(node))
        elif node.head not in vocabulary.facts and find(node.head, vocabulary.tasks):
            found.append(formulas.task(node))
        else:
            found.append(formulas.condition(node))
    return found
