"""Parses a plan's text, and has the helpers that read its syntax tree."""

import ast
import re
import textwrap
import warnings
from dataclasses import dataclass
from functools import cached_property

from surefoot.limits import NESTING, LimitExceeded, Limits
from surefoot.plan.problems import Problem, Unsound
from surefoot.values.codec import joined

Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
Function = ast.Lambda | ast.FunctionDef
_TOO_DEEP = f"This is nested past the limit of {NESTING} levels. Split it into several statements."
_NOT_CHILDREN = ("ctx", "op", "ops", "type_comment")
_NAMING: dict[type, str] = {
    ast.ExceptHandler: "name",
    ast.MatchAs: "name",
    ast.MatchStar: "name",
    ast.MatchMapping: "rest",
}
_CHILD_FIELDS: dict[type, list[str]] = {}
# The expressions that are worked out from their parts, and bind nothing.
PLAIN_EXPRESSIONS = frozenset(
    {
        *(ast.BoolOp, ast.BinOp, ast.UnaryOp, ast.IfExp, ast.Compare, ast.Slice),
        *(ast.Dict, ast.Set, ast.List, ast.Tuple, ast.JoinedStr, ast.FormattedValue),
    }
)
_DISPLAYS = frozenset({ast.List, ast.Dict, ast.Set, ast.ListComp, ast.DictComp, ast.SetComp})
_COLLECTIONS = frozenset({"list", "dict", "set", "sorted", "deque", "defaultdict", "Counter", "OrderedDict"})
_MADE_OF_PARTS = PLAIN_EXPRESSIONS | {ast.Name, ast.Constant, ast.Attribute, ast.Subscript, ast.Starred, ast.keyword}


class UnknownNode(NotImplementedError):
    """An analysis met syntax that it has no rule for. To pass over it would hide what it does."""

    def __init__(self, node: ast.AST) -> None:
        super().__init__(f"No rule covers {type(node).__name__}, on line {getattr(node, 'lineno', 1)} of the plan.")


@dataclass(frozen=True, eq=False)
class Plan:
    """A plan's text and its syntax tree."""

    text: str
    body: list[ast.stmt]

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    def title(self, statement: ast.stmt | ast.ExceptHandler, previous_end: int) -> str:
        """The comment just above a statement. Lines up to `previous_end` belong to earlier code."""
        comment: list[str] = []
        for number in range(statement.lineno - 1, previous_end, -1):
            line = self.lines[number - 1].strip()
            if not line.startswith("#"):
                break
            comment.append(line.lstrip("#").strip())
        return " ".join(reversed(comment))


class Patch(ast.If):
    """Lines that stand in for a failed statement in one iteration: `body` there, and `orelse` everywhere else.

    It is an `if`, so that whatever analyses a plan treats it as one.
    """

    number: int
    iteration: str
    stale: set[str]  # Names that would still hold what the failed statement bound in an earlier pass.


class Refused(ast.stmt):
    """Stands for a statement that the checker has refused, so that it can go on to look at the rest."""

    _fields = ()
    original: ast.stmt


def tidy(text: str) -> str:
    """The text as a clean file would hold it, with the same line numbers."""
    text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
    return textwrap.dedent(text) if text.lstrip("\n")[:1] in (" ", "\t") else text


def parse(text: str, limits: Limits) -> Plan:
    """Parses a plan. Raises Unsound if the text is not Python, or is too large to read."""
    if len(text) > limits.plan_characters:
        error = LimitExceeded.of(limits, "plan_characters", f"The plan has {len(text):,} characters")
        raise Unsound([Problem("limit", 1, str(error))])
    text = tidy(text)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Such as "\d" outside a raw string, which means what it looks like.
            tree = ast.parse(text)
    except SyntaxError as error:
        if "too many" in error.msg and ("nested" in error.msg or "levels" in error.msg):
            raise Unsound([Problem("limit", error.lineno or 1, _TOO_DEEP)]) from None
        raise Unsound([Problem("syntax", error.lineno or 1, f"This is not valid Python: {error.msg}.")]) from None
    except ValueError as error:
        raise Unsound([Problem("syntax", 1, f"This is not valid Python text: {error}.")]) from None
    except (RecursionError, MemoryError):  # How CPython's parser reports a full stack.
        raise Unsound([Problem("limit", 1, _TOO_DEEP)]) from None
    plan = Plan(text, tree.body)
    for statement in tree.body:
        short = statement.end_lineno == statement.lineno and len(plan.lines[statement.lineno - 1]) < NESTING
        if not short and _too_deep(statement):
            raise Unsound([Problem("limit", statement.lineno, _TOO_DEEP)])
    if "\\ud" in text.lower():  # Models write an emoji as JSON does, in two halves, which Python would keep apart.
        for node in ast.walk(tree):
            if type(node) is ast.Constant and type(node.value) is str:
                node.value = joined(node.value)
    return plan


def _too_deep(statement: ast.stmt) -> bool:
    level: list[ast.AST] = [statement]
    for _ in range(NESTING):
        level = [child for node in level for child in children(node)]
    return bool(level)


def children(node: ast.AST) -> list[ast.AST]:
    """Like `ast.iter_child_nodes`, but quicker, and without operators and load or store marks."""
    if type(node) is ast.Call:  # Long plans are made of these two.
        return [node.func, *node.args, *node.keywords]
    if type(node) is ast.Assign:
        return [*node.targets, node.value]
    kind = type(node)
    if kind not in _CHILD_FIELDS:
        _CHILD_FIELDS[kind] = [name for name in kind._fields if name not in _NOT_CHILDREN]
    found: list[ast.AST] = []
    for name in _CHILD_FIELDS[kind]:
        value = getattr(node, name, None)
        if type(value) is list:
            for item in value:
                if isinstance(item, ast.AST):
                    found.append(item)
        elif isinstance(value, ast.AST):
            found.append(value)
    return found


def parts(node: ast.AST) -> list[ast.AST]:
    """The children of an expression that needs no rule of its own. Raises UnknownNode for any other."""
    if type(node) not in _MADE_OF_PARTS:
        raise UnknownNode(node)
    return children(node)


def walk(*roots: ast.AST) -> list[ast.AST]:
    """The nodes and all below them, parents first."""
    nodes = list(roots)
    for each in nodes:
        if type(each) is not ast.Name and type(each) is not ast.Constant:
            nodes += children(each)
    return nodes


def dotted(node: ast.expr) -> str | None:
    """`a.b.c` as text, if the expression is no more than that."""
    if type(node) is ast.Name:
        return node.id
    if type(node) is ast.Attribute and (owner := dotted(node.value)):
        return f"{owner}.{node.attr}"
    return None


def operands(call: ast.Call) -> list[ast.expr]:
    """A call's operands: those by position, and then those by name."""
    return [*call.args, *[each.value for each in call.keywords]] if call.keywords else call.args


def elements(node: Comprehension) -> list[ast.expr]:
    return [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]


def access_path(node: ast.expr) -> tuple[ast.Name, list[ast.expr]] | None:
    """`rows[i]["id"]` as a name and its indices, if each index is a name or a constant."""
    indices: list[ast.expr] = []
    while type(node) is ast.Subscript and type(node.slice) in (ast.Name, ast.Constant):
        indices.insert(0, node.slice)
        node = node.value
    return (node, indices) if type(node) is ast.Name else None


def imported_name(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def imported_from(node: ast.Import | ast.ImportFrom, alias: ast.alias) -> tuple[str, str | None]:
    """The module that one imported name stands for, or the module and its member."""
    if isinstance(node, ast.ImportFrom):
        return "." * node.level + (node.module or ""), alias.name
    return alias.name if alias.asname else imported_name(alias), None


def bound_names(*roots: ast.AST) -> set[str]:
    """The names that a piece may bind or delete in its own scope. Comprehensions and functions have their own."""
    names: set[str] = set()
    stack = list(roots)
    while stack:
        node = stack.pop()
        if type(node) is ast.Name:
            if type(node.ctx) is not ast.Load:
                names.add(node.id)
        elif type(node) is ast.FunctionDef:
            names.add(node.name)
            stack += (*node.decorator_list, *defaults(node))
        elif type(node) is ast.comprehension:
            stack += [node.iter, *node.ifs]
        elif type(node) is ast.alias:
            names.add(imported_name(node))
        elif type(node) is not ast.Constant:
            if type(node) in _NAMING and (name := getattr(node, _NAMING[type(node)])):
                names.add(name)
            stack += children(node)
    return names


def parameters(function: Function) -> list[str]:
    given = function.args
    return [
        each.arg for each in (*given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs, given.kwarg) if each
    ]


def defaults_by_name(function: Function) -> dict[str, ast.expr]:
    """In the order in which they are evaluated."""
    given = function.args
    last = [*given.posonlyargs, *given.args][-len(given.defaults) :] if given.defaults else []
    pairs = zip([*last, *given.kwonlyargs], [*given.defaults, *given.kw_defaults], strict=True)
    return {parameter.arg: default for parameter, default in pairs if default}


def defaults(function: Function) -> list[ast.expr]:
    return list(defaults_by_name(function).values())


def declared(function: ast.FunctionDef, kinds: tuple[type, ...] = (ast.Global, ast.Nonlocal)) -> set[str]:
    """The names that a function declares as `global` or `nonlocal`."""
    nodes: list[ast.AST] = list(function.body)
    for node in nodes:
        nodes += () if isinstance(node, ast.expr | ast.FunctionDef) else children(node)
    return {name for node in nodes if isinstance(node, kinds) for name in node.names}  # type: ignore[attr-defined]


def local_names(function: Function) -> set[str]:
    if isinstance(function, ast.Lambda):
        return set(parameters(function))
    return {*parameters(function), *bound_names(*function.body)} - declared(function)


def given_to(function: Function, call: ast.Call) -> dict[str, ast.expr] | None:
    """The operand of a call for each parameter, if the text alone tells."""
    names = [each.arg for each in (*function.args.posonlyargs, *function.args.args)]
    given = dict(zip(names, call.args, strict=False)) | {each.arg or "": each.value for each in call.keywords}
    is_plain = ast.Starred not in map(type, call.args) and not (function.args.vararg or function.args.kwarg)
    return given if is_plain and len(given) == len(operands(call)) and "" not in given else None


def pattern_values(pattern: ast.pattern) -> list[ast.expr]:
    """The values, keys and classes that a `case` compares with."""
    parts = children(pattern)
    inner = (value for part in parts if isinstance(part, ast.pattern) for value in pattern_values(part))
    return [*(part for part in parts if isinstance(part, ast.expr)), *inner]


def is_always_true(test: ast.expr) -> bool:
    match test:
        case ast.Compare(ast.Name("__name__"), [ast.Eq()], [ast.Constant("__main__")]):
            return True
    return type(test) is ast.Constant and bool(test.value)


def makes_new_value(node: ast.AST) -> bool:
    """Whether it is a display or a comprehension, or by its name a call that makes a collection."""
    return type(node) in _DISPLAYS or (type(node) is ast.Call and getattr(node.func, "id", "") in _COLLECTIONS)
