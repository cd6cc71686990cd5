"""The parser of conditions, effects and tasks that are written as Python. It uses `ast`, and never runs the text."""

import ast
import keyword
import re
import textwrap
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import NoReturn

from surefoot.errors import SurefootError
from surefoot.util.english import counted
from surefoot.world.actions import Task
from surefoot.world.logic import (
    FALSE,
    TRUE,
    Const,
    Effect,
    Expr,
    External,
    Fact,
    Op,
    Parameter,
    Quantified,
    Var,
    all_of,
    calculate,
    negated,
)
from surefoot.world.state import ANY, UNKNOWN, Value, exact
from surefoot.world.vocabulary import CONSTANTS, QUOTED, Vocabulary, find, unknown

_OPERATORS: dict[type, str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
}
_MEMBERSHIP = (ast.In, ast.NotIn)
_TOKEN = re.compile(rf"({QUOTED}|\w+(?:-+\w+)*|[=!<>+*/-]=|\S)")
_LONGEST, _DEEPEST = 1_000_000, 60
_EFFECTS = "An effect is fact(x), not fact(x), variable = value, += or -=, perhaps inside an if or a for."


class NotPython(SurefootError):
    """The text is not Python, so the caller may try it as PDDL."""


class PythonParser:
    """Parses the texts of one action, method or goal.

    While a world is being described (`learning`), a new name is taken for a fact or an object by where it stands.
    Afterwards it is an error. `unseen` words may be objects that are yet to be observed, but only where one can stand.
    """

    def __init__(
        self,
        vocabulary: Vocabulary,
        objects: Collection[Value],
        scope: Iterable[str] = (),
        learning: bool = False,
        unseen: Collection[str] = (),
        is_heuristic: bool = False,
    ) -> None:
        self._is_heuristic = is_heuristic  # It may ask what the goal wants of a fact.
        self._words, self._learning, self._unseen = vocabulary, learning, unseen
        self._objects = dict.fromkeys([*objects, *unseen]) if unseen else objects
        self._scope = list(scope)
        self._masked: dict[str, str] = {}

    def condition(self, source: str) -> Expr:
        return self._expr(self._tree(source))

    def conditions_and_tasks(self, source: str) -> Iterator[Expr | Task]:
        node = self._tree(source)
        for part in node.elts if isinstance(node, ast.Tuple | ast.List) else [node]:
            name = self._head(part)
            is_task = name and not find(name, self._words.facts) and find(name, self._words.tasks)
            yield self._task(part) if is_task else self._expr(part)

    def is_python(self, source: str) -> bool:
        try:
            return bool(self._tree(source))
        except NotPython:
            return False

    def task(self, source: str) -> Task:
        return self._task(self._tree(source))

    def effects(self, source: str) -> list[Effect]:
        return [effect for node in self._parse(source, effects=True) for effect in self._effects(node)]

    def targets(self, source: str) -> Iterator[str]:
        """The names that these effects assign to, which must be known before any phrase is read."""
        for statement in self._parse(source, effects=True):
            for node in ast.walk(statement):
                if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
                    yield node.value.id

    def arities(self, source: str) -> Iterator[tuple[str, int]]:
        """How many arguments a rule gives each name, which decides whether a tuple among the facts is one or more."""
        nodes = [node for statement in self._parse(source, effects=True) for node in ast.walk(statement)]
        calls = [node for node in nodes if isinstance(node, ast.Call)]
        kinds = [node.iter for node in nodes if isinstance(node, ast.For | ast.comprehension)]
        for test in (node for node in nodes if isinstance(node, ast.Compare)):
            kinds += (each for op, each in zip(test.ops, test.comparators, strict=True) if type(op) in _MEMBERSHIP)
        counts: dict[ast.AST, int | None] = {node.value: None for node in nodes if isinstance(node, ast.Subscript)}
        counts |= dict.fromkeys(kinds, 1) | {call.func: len(call.args) for call in calls}
        names = [node for node in nodes if isinstance(node, ast.Name)]
        variables = {*self._scope, *(node.id for node in names if isinstance(node.ctx, ast.Store))}
        for node in names:
            if (count := counts.get(node, None if node.id in variables else 0)) is not None:
                yield node.id, count

    def sensed(self, source: str) -> list[Effect]:
        """The facts that an action senses, as effects that would make them true. `_` stands for any object."""
        self._objects = {*self._objects, ANY}
        found = self.effects(source)
        if any(each.value != TRUE for each in found):
            raise SurefootError(f"`senses` names facts, such as inside(box, _), and not their values: {source!r:.200}.")
        return found

    def _tree(self, source: str) -> ast.expr:
        match self._parse(" ".join(source.splitlines()), effects=False):
            case [ast.Expr(node)]:
                return node
        raise NotPython(f"{source!r:.200} is not one condition.")

    def _parse(self, source: str, effects: bool) -> list[ast.stmt]:
        if len(source) > _LONGEST:
            raise SurefootError(f"A fact is longer than {_LONGEST:,} characters. Give several short ones.")
        pieces, depth = _TOKEN.split(textwrap.dedent(source).strip()), 0
        for index in range(1, len(pieces), 2):
            token = pieces[index]
            depth += (token in "([") - (token in ")]")
            if not depth and effects and token in ("=", "+=", "-=", "*=", "/="):
                pieces[index] = f"._ {token}"  # Python cannot assign to a call, but it can to an attribute of one.
            elif not depth and token == "=":
                pieces[index] = "=="
            elif token[0] not in "\"'" and self._needs_mask(token, pieces[index - 2] if index > 1 else ""):
                pieces[index] = f"_masked_{len(self._masked)}"
                self._masked[pieces[index]] = token
        try:
            tree = ast.parse("".join(pieces))
        except (SyntaxError, ValueError) as error:
            raise NotPython(f"Cannot read {source!r:.200}: {getattr(error, 'msg', error)}.") from None
        except (RecursionError, MemoryError):
            tree = None
        if not tree or _is_too_deep(tree):
            raise SurefootError(f"Cannot read {source!r:.80}: it is too deep. The limit is {_DEEPEST} levels.")
        return tree.body

    def _needs_mask(self, token: str, before: str) -> bool:
        """Whether it is one of the world's names that Python cannot spell, such as `in-city`, `2nd` or `in`."""
        if keyword.iskeyword(token):
            if token in ("not", "and", "or") or before not in ("", "(", "[", ",", "=", "==", "!=", "not", "and", "or"):
                return False
        elif token.isidentifier() or not token[0].isalnum():
            return False
        if token.isdigit():
            return self._words.closed and token in self._objects and before in ("(", ",")
        if any(find(token, known) for known in (self._words.facts, self._words.tasks, self._objects)):
            return True
        first = token.partition("-")[0]  # An unknown name is reported whole, unless it is a subtraction.
        return "-" in token and first.isidentifier() and not self._learning and not find(first, self._words.facts)

    def _head(self, node: ast.expr) -> str | None:
        node = node.func if isinstance(node, ast.Call) else node.value if isinstance(node, ast.Subscript) else node
        return self._masked.get(node.id, node.id) if isinstance(node, ast.Name) else None

    def _args(self, node: ast.expr) -> tuple[Expr, ...]:
        if isinstance(node, ast.Subscript):
            given = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        elif isinstance(node, ast.Call) and node.keywords:
            self._refuse(node, "Give its arguments in order, without their names.")
        else:
            given = node.args if isinstance(node, ast.Call) else []
        return tuple(self._expr(arg, thing=True) for arg in given)

    def _task(self, node: ast.expr) -> Task:
        head = self._head(node) or self._refuse(node, "Write a task like deliver(parcel, shop).")
        if not (name := find(head, self._words.tasks)):
            raise SurefootError(unknown("task or action", head, self._words.tasks))
        args = self._args(node)
        if len(args) != self._words.tasks[name]:
            raise SurefootError(f"{name} takes {counted(self._words.tasks[name], 'argument')}, not {len(args)}.")
        return Task(name, args)

    def _fact(self, node: ast.expr) -> Fact:
        head = self._head(node) or self._refuse(node, "Write a fact like at(parcel, shop).")
        name = head if self._learning else find(head, self._words.facts)
        if not name:
            raise SurefootError(unknown("fact", head, self._words.facts))
        args = self._args(node)
        self._words.use(name, len(args))
        return Fact(name, args)

    def _expr(self, node: ast.expr, thing: bool = False) -> Expr:
        """Convert a node to an expression. `thing` says that an object may stand here."""
        match node:
            case ast.Constant(str(name)):
                known = None if self._learning else find(name, self._objects)
                if self._words.closed and not known:
                    raise SurefootError(unknown("object", name, self._objects))
                return Const(known or name)
            case ast.Constant(value):
                return Const(exact(value))
            case ast.Name():
                return self._name(node, thing)
            case ast.BoolOp(op, values):
                return Op("and" if isinstance(op, ast.And) else "or", tuple(map(self._expr, values)))
            case ast.UnaryOp(ast.Not(), operand):
                return negated(self._expr(operand))
            case ast.UnaryOp(ast.USub(), operand):
                return _folded("-", Const(0), self._expr(operand))
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return _folded(_OPERATORS[type(op)], self._expr(left), self._expr(right))
            case ast.IfExp(test, body, otherwise):
                return Op("if", (self._expr(test), self._expr(body, thing), self._expr(otherwise, thing)))
            case ast.Compare(left, ops, rights):
                return all_of(*map(self._comparison, [left, *rights], ops, rights))
            case ast.Call(ast.Name("all" | "any" as name), [ast.GeneratorExp() | ast.ListComp() as loop]):
                return self._quantified(name, loop.elt, loop.generators)
            case ast.Call(ast.Name(name), args) if name in self._words.functions:
                return External(name, self._words.functions[name], self._args(node))
            case ast.Call(ast.Name("goal"), [fact]) if self._is_heuristic:
                return Op("goal", (self._fact(fact),))
            case ast.Call(ast.Name("abs" | "min" | "max" as name), args) if name not in self._words.facts:
                if (len(args) == 1) == (name == "abs") and args:
                    return Op(name, tuple(map(self._expr, args)))
            case ast.Tuple(items) if items:
                return _folded("tuple", *(self._expr(each, thing=True) for each in items))
            case ast.Subscript(whole, index) if self._is_value(whole):
                return _folded("[]", self._expr(whole, thing=True), self._expr(index))
            case ast.Call() | ast.Subscript():
                return self._fact(node)
        return self._refuse(node, "Use facts, comparisons, arithmetic, and, or, not, all and any.")

    def _is_value(self, node: ast.expr) -> bool:
        """Whether brackets after it take an item, as in `pose[0]`, and not a fact's arguments, as in `road[a, b]`."""
        name = self._head(node) or ""
        return not isinstance(node, ast.Name) or name in self._scope or self._words.facts.get(name) == 0

    def _name(self, node: ast.Name, thing: bool) -> Expr:
        name = self._masked.get(node.id, node.id)
        if name in self._scope:
            return Var(name)
        if name == "UNKNOWN":
            return Const(UNKNOWN)
        facts = self._words.facts
        if name in facts and not facts[name]:
            return self._fact(node)
        known = (name if name in self._objects else None) if self._learning else find(name, self._objects)
        if known and (thing or known not in self._unseen):
            return Const(known)
        if name.lower() in CONSTANTS:
            return Const(CONSTANTS[name.lower()])
        if not thing or (not self._learning and facts.get(find(name, facts) or "", 1) == 0):
            return self._fact(node)
        if self._learning:
            known_names = [*self._scope, *self._objects, *(fact for fact, count in facts.items() if not count)]
            fault = unknown("parameter, variable or object", name, known_names)
            raise SurefootError(f"{fault} Quote a new name, or list a variable in `facts`.")
        raise SurefootError(unknown("object", name, self._objects))

    def _comparison(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> Expr:
        if type(op) in _OPERATORS:
            return Op(_OPERATORS[type(op)], (self._expr(left), self._expr(right)))
        one = self._expr(left, thing=bool(self._unseen and find(self._head(right) or "", self._words.facts)))
        if type(op) not in _MEMBERSHIP:
            found = _equal(one, self._expr(right, thing=True))
        elif isinstance(right, ast.Tuple | ast.List | ast.Set):
            found = Op("or", tuple(_equal(one, self._expr(each, thing=True)) for each in right.elts))
        else:
            found = Fact(self._kind(right), (one,))
        if not isinstance(op, ast.NotEq | ast.IsNot | ast.NotIn):
            return found
        match found:
            case Op("not", (Op("known") as known,)):
                return known
        return negated(found)

    def _quantified(self, name: str, body: ast.expr, loops: list[ast.comprehension]) -> Expr:
        if not loops:
            return self._expr(body)
        over = self._enter(loops[0].target, loops[0].iter)
        inner = self._quantified(name, body, loops[1:])
        if loops[0].ifs:
            chosen = all_of(*map(self._expr, loops[0].ifs))
            inner = Op("or", (negated(chosen), inner)) if name == "all" else all_of(chosen, inner)
        self._scope.pop()
        return Quantified(name, over, inner)

    def _enter(self, target: ast.expr, source: ast.expr) -> Parameter:
        if not isinstance(target, ast.Name) or target.id in self._scope:
            self._refuse(target, "A loop takes one new name.")
        if isinstance(source, ast.Tuple | ast.List | ast.Set):
            listed = [self._expr(each, thing=True) for each in source.elts]
            choices = tuple(each.constant for each in listed if isinstance(each, Const) and each.constant is not None)
            if len(choices) < len(listed):
                self._refuse(source, "A loop goes over a kind of object, or over a list of objects.")
            over = Parameter(target.id, choices=choices)
        elif kind := find(self._head(source) or "", self._words.members):
            over = Parameter(target.id, kind, self._words.members[kind])
        else:
            over = Parameter(target.id, self._kind(source))
        self._scope.append(target.id)
        return over

    def _kind(self, node: ast.expr) -> str:
        if not isinstance(node, ast.Name):
            self._refuse(node, "Name a kind of object, or a fact with one argument.")
        return self._fact(ast.Call(node, [ast.Constant(0)], [])).name

    def _effects(self, node: ast.stmt) -> list[Effect]:
        match node:
            case ast.Expr(ast.Tuple(parts) | ast.BoolOp(ast.And(), parts)):
                return [effect for part in parts for effect in self._effects(ast.Expr(part))]
            case ast.Expr(ast.UnaryOp(ast.Not(), target)):
                return [Effect(self._target(target), FALSE)]
            case ast.Expr(ast.Name() | ast.Call() | ast.Subscript() as target):
                return [Effect(self._target(target), TRUE)]
            case ast.Assign([ast.Attribute(target)], value):
                return [Effect(self._target(target), self._expr(value, thing=True))]
            case ast.AugAssign(ast.Attribute(target), op, value):
                return [Effect(self._target(target), self._expr(value), _OPERATORS[type(op)])]
            case ast.If(test, body, otherwise):
                when = self._expr(test)
                return [
                    replace(effect, when=all_of(condition, effect.when))
                    for condition, branch in ((when, body), (negated(when), otherwise))
                    for each in branch
                    for effect in self._effects(each)
                ]
            case ast.For(target, source, body, []):
                over = self._enter(target, source)
                inner = [replace(effect, each=(over, *effect.each)) for each in body for effect in self._effects(each)]
                self._scope.pop()
                return inner
        return self._refuse(node, _EFFECTS)

    def _target(self, node: ast.expr) -> Fact:
        if self._head(node) in (*self._scope, *self._words.functions):
            self._refuse(node, "An effect changes a fact, and this is a parameter or a function. Rename one of them.")
        return self._fact(node)

    def _refuse(self, node: ast.AST, fix: str) -> NoReturn:
        words = re.sub(
            r"_masked_\d+", lambda found: self._masked.get(found[0], found[0]), ast.unparse(node).replace("._ ", " ")
        )
        raise SurefootError(f"A world cannot use {words!r:.200}. {fix}")


def _is_too_deep(tree: ast.AST) -> bool:
    level = [tree]
    for _ in range(_DEEPEST):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    return bool(level)


def _folded(name: str, *args: Expr) -> Expr:
    values = [each.constant for each in args if isinstance(each, Const)]
    return Const(calculate(name, values)) if len(values) == len(args) else Op(name, args)


def _equal(left: Expr, right: Expr) -> Expr:
    if Const(UNKNOWN) in (left, right):
        return negated(Op("known", (right if left == Const(UNKNOWN) else left,)))
    if isinstance(right, Const) and isinstance(right.constant, bool):
        return left if right.constant else negated(left)
    return Op("==", (left, right))
