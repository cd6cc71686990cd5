"""Rewrites a plan's syntax tree, and tells what each of its values is used for."""

import ast
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from surefoot.errors import SurefootError
from surefoot.limits import Limits
from surefoot.plan import library
from surefoot.plan.check import simplified
from surefoot.plan.lowering import blocks
from surefoot.plan.parse import children, defaults_by_name, dotted, given_to, local_names, parameters, parse, walk
from surefoot.plan.sites import ENDINGS
from surefoot.tools.arguments import bind
from surefoot.tools.catalog import Catalog
from surefoot.tools.names import identifier
from surefoot.tools.tool import Tool

COMMON = (0, 1, 2, 100)  # Numbers that a plan may hold for reasons of its own.
_PROSE = re.compile(r"subject|body|message|msg|text|title|note|comment|content|summary|description|reason|reply")
_SQL = re.compile(r"\s*\(*(select|with|from|insert|update|delete)\s", re.IGNORECASE)
_SQL_CLAUSE = re.compile(r"(?is)\b(?:where|set|having)\s.*(?:[=<>]|like\s+'|\bin\s*\()|\bvalues\s*\(")
_TITLE_APART = re.compile(r"^( *#.*\n)\n(?= *(?:def |@))", re.MULTILINE)  # `unparse` puts a blank line before a `def`.
_TAKE_KEYS = {"get", "pop", "setdefault", "itemgetter", "fromkeys"}
_TAKE_FORMATS = {"strftime", "strptime", "split", "rsplit", "partition", "strip", "format"}


def titled(text: str, limits: Limits) -> list[ast.stmt]:
    """A plan's statements, with each title as a statement of its own, so that `written` gives it back."""
    plan = parse(text, limits)

    def add_titles(block: list[ast.stmt], previous_end: int) -> None:
        for statement in block[:]:
            top = ast.copy_location(ast.Pass(), [*getattr(statement, "decorator_list", ()), statement][0])
            if title := plan.title(top, previous_end):
                block.insert(block.index(statement), ast.Expr(ast.Name(f"# {title}", ast.Store())))
            previous_end = statement.end_lineno or statement.lineno
            if (plain := simplified(statement, is_top=False)) is not statement:  # A `with`, which needs no block.
                inner, index = blocks(plain)[0], block.index(statement)
                add_titles(inner, statement.lineno)
                block[index : index + 1] = inner
                continue
            for inner in blocks(statement):
                add_titles(inner, statement.lineno)

    add_titles(plan.body, 0)
    return plan.body


def is_title(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Name) and statement.value.id[0] == "#"


def written(body: list[ast.stmt]) -> str:
    try:
        text = ast.unparse(ast.fix_missing_locations(ast.Module(body, [])))
        return _TITLE_APART.sub(r"\1", text) + "\n"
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


def functions_in(body: Sequence[ast.stmt]) -> list[ast.FunctionDef]:
    return [node for node in nodes_of(body) if isinstance(node, ast.FunctionDef)]


def names_read(body: Sequence[ast.AST]) -> set[str]:
    """The names that it reads, less those that belong to its functions."""
    found: set[str] = set()
    nodes = list(body)
    for node in nodes:
        if isinstance(node, ast.FunctionDef):
            found |= names_read(node.body) - local_names(node)
            nodes += [node.args, *node.decorator_list]
            continue
        if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            found.add(node.target.id)
        elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
            found.add(node.id)
        nodes += children(node)
    return found


def _values_of(pattern: ast.AST) -> list[ast.expr]:
    """What a pattern compares with, if it does no more than that."""
    options = pattern.patterns if isinstance(pattern, ast.MatchOr) else [pattern]
    values = [each.value for each in options if isinstance(each, ast.MatchValue)]
    return values if len(values) == len(options) else []


def substitute(body: list[ast.stmt], replacements: Mapping[Any, ast.expr], namer: Callable[[str], str]) -> None:
    """Replace constants. A name in a `case` would match anything, so that comparison moves to the case's guard."""
    tests: list[ast.expr] = []

    class Substitution(ast.NodeTransformer):
        def visit_Constant(self, node: ast.Constant) -> ast.AST:
            return replacements.get(node, node)

        def visit_match_case(self, node: ast.match_case) -> ast.AST:
            node.pattern = self.visit(node.pattern)
            guards = [*tests, *([self.visit(node.guard)] if node.guard else [])]
            tests.clear()
            node.guard = ast.BoolOp(ast.And(), guards) if guards[1:] else next(iter(guards), None)
            node.body = list(map(self.visit, node.body))
            return node

        def visit_MatchValue(self, node: ast.MatchValue | ast.MatchOr) -> ast.AST:
            values = _values_of(node)
            if replacements.keys().isdisjoint(walk(*values)):
                return node
            name, values = namer("matched"), list(map(self.visit, values))
            test, other = (ast.In(), ast.Tuple(values, ast.Load())) if values[1:] else (ast.Eq(), values[0])
            tests.append(ast.Compare(expression(name), [test], [other]))
            return ast.MatchAs(None, name)

        def visit_MatchOr(self, node: ast.MatchOr) -> ast.AST:
            return self.visit_MatchValue(node)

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


def names_on(node: ast.AST) -> set[str]:
    """The names that this one node reads or binds."""
    return {name for field in ("id", "arg", "name", "asname", "rest") if (name := getattr(node, field, None))}


class Namer:
    """Gives names that none of these texts has."""

    def __init__(self, texts: Iterable[str], catalog: Catalog) -> None:
        self._taken = special_names(catalog) | {spelling.partition(".")[0] for spelling in catalog.spellings}
        for node in (node for text in texts for node in walk(ast.parse(text))):
            if not isinstance(node, ast.keyword):
                self._taken |= names_on(node)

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
        self._functions = functions_in(body)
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

    def is_fixed(self, node: ast.AST) -> bool:
        """Whether it stands in a pattern where nothing but a constant can: as a key, or in one of several shapes."""
        while not isinstance(parent := self.parents[node], ast.stmt):
            if isinstance(parent, ast.MatchMapping) and node in parent.keys:
                return True
            if isinstance(parent, ast.MatchOr) and not _values_of(parent):
                return True
            node = parent
        return False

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
            call = self.parents[above] if isinstance(above := self.parents[node], ast.keyword) else above
            is_direct = found[0].role == "argument" and found[0].is_whole and isinstance(call, ast.Call)
            is_direct = is_direct and not self._called(call)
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
            case ast.Dict(keys) | ast.MatchMapping(keys) if node in keys:
                yield Use("key")
            case ast.Slice():
                yield Use("count", "count")
            case ast.Compare(left, _, others):
                fields = (_field(each) for each in (left, *others) if each is not node)
                yield Use("compared", next(filter(None, fields), ""), is_whole=whole)
            case ast.Assert(_, message) if node is message:
                yield Use("message")
            case ast.Raise():
                yield Use("message")
            case ast.Match():
                yield Use("compared", is_whole=whole)
            case ast.MatchValue():
                yield Use("compared", self._matched_field(parent), is_whole=whole)
            case ast.arguments() if isinstance(function := self.parents[parent], ast.FunctionDef | ast.Lambda):
                name = next(name for name, default in defaults_by_name(function).items() if default is node)
                yield from self._follow_name(name, whole, seen)
            case ast.Return():
                innermost = next(each for each in reversed(self._functions) if parent in walk(each))
                yield from self._follow_name(innermost.name, whole, seen)
            case ast.Expr() | ast.arg() if isinstance(node, ast.Constant):  # A docstring or an annotation.
                yield Use("form")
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

    def _matched_field(self, pattern: ast.AST) -> str:
        while not isinstance(parent := self.parents[pattern], ast.Match):
            if isinstance(parent, ast.MatchMapping):
                key = next(key for key, each in zip(parent.keys, parent.patterns, strict=True) if each is pattern)
                return str(getattr(key, "value", ""))
            pattern = parent
        return _field(parent.subject)

    def _called(self, call: ast.AST) -> list[ast.FunctionDef]:
        """The plan's own functions that have the name which is called."""
        return [each for each in self._functions if isinstance(call, ast.Call) and each.name == dotted(call.func)]

    def _follow_name(self, name: str, whole: bool, seen: set[str]) -> Iterator[Use]:
        if name not in seen and len(seen) < 32:
            seen.add(name)
            for read in self._reads.get(name, ()):
                yield from self._follow(read, whole, seen)

    def _in_call(self, call: ast.AST, node: ast.AST, whole: bool, seen: set[str]) -> Iterator[Use]:
        assert isinstance(call, ast.Call)
        called = call.func.attr if isinstance(call.func, ast.Attribute) else dotted(call.func)
        named = {each.arg: each.value for each in call.keywords if each.arg}
        if functions := self._called(call):
            if node is call.func:  # What the function returns.
                yield from self._follow(call, whole, seen)
            for function in functions if node is not call.func else ():
                given = given_to(function, call)
                for name in (name for name in parameters(function) if given is None or given.get(name) is node):
                    yield from self._follow_name(name, whole and given is not None, seen)
        elif tool := tool_of(call, self._catalog):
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
