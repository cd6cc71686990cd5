"""Rewrites a plan's syntax tree, and tells what each of its values is used for."""

import ast
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from surefoot.errors import SurefootError
from surefoot.limits import Limits
from surefoot.plan import library
from surefoot.plan.lowering import blocks
from surefoot.plan.parse import children, dotted, parse, walk
from surefoot.plan.sites import ENDINGS
from surefoot.tools.arguments import bind
from surefoot.tools.catalog import Catalog
from surefoot.tools.names import identifier
from surefoot.tools.tool import Tool

COMMON = (0, 1, 2, 100)  # Numbers that a plan may hold for reasons of its own.
_PROSE = re.compile(r"subject|body|message|msg|text|title|note|comment|content|summary|description|reason|reply")
_SQL = re.compile(r"\s*\(*(select|with|from|insert|update|delete)\s", re.IGNORECASE)
_SQL_CLAUSE = re.compile(r"(?is)\b(?:where|set|having)\s.*(?:[=<>]|like\s+'|\bin\s*\()|\bvalues\s*\(")
_CALLING = (ast.Call, ast.keyword)
_TAKE_KEYS = {"get", "pop", "setdefault", "itemgetter", "fromkeys"}
_TAKE_FORMATS = {"strftime", "strptime", "split", "rsplit", "partition", "strip", "format"}


def titled(text: str, limits: Limits) -> list[ast.stmt]:
    """A plan's statements, with each title as a statement of its own, so that `written` gives it back."""
    plan = parse(text, limits)

    def add_titles(block: list[ast.stmt], previous_end: int) -> None:
        for statement in block[:]:
            if title := plan.title(statement, previous_end):
                block.insert(block.index(statement), ast.Expr(ast.Name(f"# {title}", ast.Store())))
            previous_end = statement.end_lineno or statement.lineno
            for inner in blocks(statement):
                add_titles(inner, statement.lineno)

    add_titles(plan.body, 0)
    return plan.body


def is_title(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Name) and statement.value.id[0] == "#"


def written(body: list[ast.stmt]) -> str:
    try:
        return ast.unparse(ast.fix_missing_locations(ast.Module(body, []))) + "\n"
    except (ValueError, RecursionError):
        raise SurefootError(
            "The plan, or an f-string in it, is nested too deeply to be rewritten as a skill."
        ) from None


def statements_of(text: str) -> list[ast.stmt]:
    return ast.parse(text).body


def expression(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def nodes_of(body: Sequence[ast.stmt]) -> list[ast.AST]:
    return walk(ast.Module(list(body), []))


def names_read(body: Sequence[ast.stmt]) -> set[str]:
    nodes = nodes_of(body)
    added_to = {node.target for node in nodes if isinstance(node, ast.AugAssign)}
    return {node.id for node in nodes if type(node) is ast.Name and (type(node.ctx) is ast.Load or node in added_to)}


def substitute(body: list[ast.stmt], replacements: Mapping[ast.AST, ast.expr]) -> None:
    class Substitution(ast.NodeTransformer):
        def visit_Constant(self, node: ast.Constant) -> ast.AST:
            return replacements.get(node, node)

        def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.AST:
            self.generic_visit(node)
            node.values = [part for each in node.values for part in getattr(each, "values", [each])]
            return node

    Substitution().visit(ast.Module(body, []))


def spliced(text: str, holes: Iterable[tuple[int, int, ast.FormattedValue]]) -> ast.JoinedStr:
    """An f-string of the text, with each of these spans in place of what stood there."""
    parts: list[ast.expr] = []
    position = 0
    for start, end, value in sorted(holes, key=lambda hole: hole[0]):
        parts += [ast.Constant(text[position:start]), value]
        position = end
    parts.append(ast.Constant(text[position:]))
    return ast.JoinedStr([part for part in parts if not isinstance(part, ast.Constant) or part.value])


def hole(name: str, form: str = "") -> ast.FormattedValue:
    return ast.FormattedValue(expression(name), -1, ast.JoinedStr([ast.Constant(form)]) if form else None)


def name_arguments(body: list[ast.stmt], catalog: Catalog) -> None:
    """Pass every argument of a tool by name, so that a change in their order cannot mix them up."""
    for node in nodes_of(body):
        if isinstance(node, ast.Call) and (tool := tool_of(node, catalog)):
            known = tool._parameters
            if len(node.args) <= len(known.positional) and ast.Starred not in map(type, node.args):
                given = zip(known.positional, node.args, strict=False)
                node.keywords[:0] = [ast.keyword(known.spellings[name], value) for name, value in given]
                node.args = []


def tool_of(call: ast.Call, catalog: Catalog) -> Tool | None:
    return catalog.get(dotted(call.func) or "")


def takes_steps(nodes: Iterable[ast.AST], catalog: Catalog) -> bool:
    called = (dotted(node.func) or "" for node in nodes if isinstance(node, ast.Call))
    return any(catalog.get(name) or (name in catalog.reserved and name not in ENDINGS) for name in called)


def special_names(catalog: Catalog) -> set[str]:
    """The names that a skill's parameter may not have, as a plan or a run gives them a meaning."""
    return {*catalog.reserved, *library.RESERVED, "after", "dry_run", "returns"}


class Namer:
    """Gives names that none of these texts has."""

    def __init__(self, texts: Iterable[str], catalog: Catalog) -> None:
        self._taken = special_names(catalog) | {spelling.partition(".")[0] for spelling in catalog.spellings}
        for node in (node for text in texts for node in walk(ast.parse(text))):
            if isinstance(node, ast.Name | ast.arg | ast.alias | ast.ExceptHandler):
                self._taken |= {getattr(node, field, None) or "" for field in ("id", "arg", "name", "asname")}

    def __call__(self, *wanted: str) -> str:
        """The first of these that is free, or else the first with a number."""
        names = [identifier(each[:40]).lower() for each in wanted if each] or ["value"]
        numbered = (f"{names[0]}{number}" for number in range(2, len(self._taken) + 3))
        name = next(each for group in (names, numbered) for each in group if each not in self._taken)
        self._taken.add(name)
        return name


@dataclass(frozen=True)
class Use:
    """One use of a value. `role` is argument, compared, count, key, index, form, message, prose, answer or other."""

    role: str
    name: str = ""  # Of the tool's parameter, or of the field that it is compared with.
    tool: Tool | None = None
    is_whole: bool = True  # The value is all of what is used so, and not a part of it.
    is_direct: bool = False  # It is written as the argument itself.

    @property
    def is_prose(self) -> bool:
        """Whether it is only read, so that no text in it can do harm."""
        return self.role in ("message", "prose", "answer") or (
            self.role == "argument" and bool(_PROSE.search(self.name))
        )


class Uses:
    """What each value that is written in a plan is used for."""

    def __init__(self, body: Sequence[ast.stmt], catalog: Catalog) -> None:
        self.nodes = nodes_of(body)
        self.parents = {child: node for node in self.nodes for child in children(node)}
        self._catalog = catalog
        self._found: dict[ast.AST, list[Use]] = {}
        self._reads: dict[str, list[ast.AST]] = {}
        for node in self.nodes:
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
                self._reads.setdefault(node.id, []).append(node)

    def literals(self) -> list[ast.Constant]:
        """The texts and numbers, in the order of the plan, but for those that only give a form."""
        found = (
            node for node in self.nodes if isinstance(node, ast.Constant) and type(node.value) in (str, int, float)
        )
        ordered = sorted(found, key=lambda node: (getattr(node, "lineno", 0), getattr(node, "col_offset", 0)))
        return [node for node in ordered if self.first(node).role != "form"]

    def is_piece(self, node: ast.AST) -> bool:
        """Whether it is a piece of an f-string."""
        return isinstance(self.parents[node], ast.JoinedStr)

    def is_sql(self, node: ast.Constant) -> bool:
        """Whether a text is SQL. Prose may begin as a query does, as in "Select the best offer"."""
        whole = self.parents[node]
        parts = whole.values if isinstance(whole, ast.JoinedStr) else [node]
        text = "".join(str(each.value) if isinstance(each, ast.Constant) else "{}" for each in parts)
        if not _SQL.match(text):
            return False
        return any(not use.is_prose or (use.tool and _SQL_CLAUSE.search(text[:4000])) for use in self.of(node))

    def first(self, node: ast.AST) -> Use:
        return self.of(node)[0]

    def of_name(self, name: str) -> list[Use]:
        return [use for node in self._reads.get(name, ()) for use in self.of(node)]

    def is_only_quoted(self, name: str) -> bool:
        """Whether the name does nothing but stand in the words of the answer or of a message."""
        return all(isinstance(self.parents[node], ast.FormattedValue) for node in self._reads.get(name, ())) and all(
            use.role in ("answer", "message") for use in self.of_name(name)
        )

    def of(self, node: ast.AST) -> list[Use]:
        """Where the value goes, through the names that it is given."""
        if node not in self._found:
            found = list(self._follow(node, True, set())) or [Use("other")]
            is_direct = found[0].role == "argument" and found[0].is_whole and type(self.parents[node]) in _CALLING
            self._found[node] = [replace(found[0], is_direct=True)] if is_direct else found
        return self._found[node]

    def _follow(self, node: ast.AST, whole: bool, seen: set[str]) -> Iterator[Use]:
        match parent := self.parents.get(node):
            case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)) | ast.AugAssign(ast.Name(name)):
                yield from self._follow_name(name, whole and not isinstance(parent, ast.AugAssign), seen)
            case ast.For(ast.Name(name)) | ast.comprehension(ast.Name(name)) if node is parent.iter:
                yield from self._follow_name(name, whole, seen)
            case ast.Subscript(_, index) if node is index:
                yield Use("index" if isinstance(getattr(node, "value", None), int) else "key")
            case ast.UnaryOp() if isinstance(above := self.parents[parent], ast.Subscript) and parent is above.slice:
                yield Use("index")
            case ast.Dict(keys) if node in keys:
                yield Use("key")
            case ast.Slice():
                yield Use("count", "count")
            case ast.Compare(left, _, others):
                fields = (_field(each) for each in (left, *others) if each is not node)
                yield Use("compared", next(filter(None, fields), ""), is_whole=whole)
            case ast.Assert(_, message) if node is message:
                yield Use("message")
            case ast.FormattedValue(_, _, form) if node is form:
                yield Use("form")
            case ast.keyword():
                yield from self._in_call(self.parents[parent], node, whole, seen)
            case ast.Call():
                yield from self._in_call(parent, node, whole, seen)
            case ast.Attribute(ast.Constant(), "join"):
                yield Use("form")
            case ast.List() | ast.Tuple() | ast.Set() | ast.IfExp() | ast.BoolOp() | ast.UnaryOp():
                yield from self._follow(parent, whole, seen)
            case ast.expr():
                yield from self._follow(parent, False, seen)

    def _follow_name(self, name: str, whole: bool, seen: set[str]) -> Iterator[Use]:
        if name not in seen and len(seen) < 8:
            seen.add(name)
            for read in self._reads.get(name, ()):
                yield from self._follow(read, whole, seen)

    def _in_call(self, call: ast.AST, node: ast.AST, whole: bool, seen: set[str]) -> Iterator[Use]:
        assert isinstance(call, ast.Call)
        called = call.func.attr if isinstance(call.func, ast.Attribute) else dotted(call.func)
        named = {each.arg: each.value for each in call.keywords if each.arg}
        if tool := tool_of(call, self._catalog):
            bound = bind(tool, call.args, named)[0]
            yield Use("argument", next((name for name in bound if bound[name] is node), ""), tool, whole)
        elif called in ("replan", "give_up", "print"):
            yield Use("message")
        elif called == "answer":
            yield Use("answer", is_whole=whole)
        elif called in self._catalog.reserved and node in (named.get("returns"), named.get("to"), named.get("tools")):
            yield Use("form")
        elif called in ("think", "delegate", "subplan", "ask"):
            yield Use("prose")
        elif called in self._catalog.reserved:
            yield Use("argument", is_whole=False)
        elif (called == "round" and node not in call.args[:1]) or (called in _TAKE_FORMATS and _is_form(call, node)):
            yield Use("form")
        elif called in _TAKE_KEYS and node in call.args[:1]:
            yield Use("key")
        elif called in ("range", "most_common", "islice"):
            yield Use("count", "count")
        elif called in ("startswith", "endswith") and node in call.args:
            yield Use("compared", is_whole=False)
        else:
            yield from self._follow(call, False, seen)


def _is_form(call: ast.Call, node: ast.AST) -> bool:
    """Whether it is a separator or a format, as in `text.split(",")` or `format(price, ".2f")`."""
    is_template = isinstance(call.func, ast.Attribute) and call.func.attr == "format"
    return isinstance(node, ast.Constant) and node in call.args[-1:] and not is_template


def _field(node: ast.expr) -> str:
    """What is being compared, in a word: "name" for `row["name"].lower()`."""
    for each in walk(node):
        match each:
            case ast.Subscript(_, ast.Constant(str(key))):
                return key
            case ast.Call(ast.Attribute(_, "get"), [ast.Constant(str(key)), *_]):
                return key
    return ""
