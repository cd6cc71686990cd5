"""The checks on expressions and on the names that they use, which also find every place where a step is taken."""

import ast
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property

from surefoot.limits import LimitExceeded, Limits
from surefoot.plan import calls, library, refusals
from surefoot.plan.parse import (
    PLAIN_EXPRESSIONS,
    Comprehension,
    Plan,
    bound_names,
    children,
    dotted,
    elements,
    operands,
    parameters,
    walk,
)
from surefoot.plan.problems import Problem
from surefoot.plan.shapes import Shapes
from surefoot.plan.sites import CLOCK_STEP, ENDINGS, Access, Fault, Site, ToolScope, reserved_names
from surefoot.tools.schema import Declared
from surefoot.tools.tool import Tool
from surefoot.util.english import suggest

_MOST_PROBLEMS = 100
LIBRARY_NAMES = library.BUILTINS | library.EXCEPTIONS | set(library.MODULES) | set(library.UNQUALIFIED)


class Enough(Exception):
    """So many problems have been found that there is no point in looking for more."""


class ExpressionChecker:
    def __init__(
        self, plan: Plan, vocabulary: ToolScope, limits: Limits, number: int, names: Collection[str], ordered: bool
    ) -> None:
        self.problems: dict[Problem, None] = {}
        self.sites: dict[ast.AST, Site] = {}
        self._plan = plan
        self._vocabulary = vocabulary
        self._reserved = reserved_names(vocabulary.steps)
        self._limits = limits
        self._number = number
        self._ordered = ordered
        self._bound = set(names)  # Those that may have a value at this point.
        self._modules = {name: name for name in library.MODULES if name not in self._bound}
        self._shapes = Shapes(plan.body)
        self._known: dict[Tool, tuple[Access, Declared | None]] = {}
        self._sites_on_line: Counter[int] = Counter()
        self._title = ""
        self._tries = 0
        self._lambdas = 0

    def _report(self, node: ast.AST, code: str, message: str) -> None:
        self.problems[Problem(code, getattr(node, "lineno", 1), message)] = None
        if len(self.problems) >= _MOST_PROBLEMS:
            raise Enough

    def _report_all(self, node: ast.AST, faults: Iterable[Fault]) -> None:
        for code, message in faults:
            self._report(node, code, message)

    def _refuse(self, node: ast.AST) -> None:
        self._report(node, "unsupported-syntax", refusals.syntax_refusal(node))
        # One cause should give one problem, not another for each later use of its names.
        self._bound |= bound_names(node) | {getattr(node, "name", "")}

    def _bind(self, target: ast.expr, shape: Declared | None) -> None:
        match target:
            case ast.Name(name):
                self._bound.add(name)
                self._modules.pop(name, None)
                self._shapes.bind(target, shape)
            case ast.Tuple(parts) | ast.List(parts):
                if sum(isinstance(part, ast.Starred) for part in parts) > 1:
                    self._report(target, "syntax", "Only one name in an assignment may have a `*`.")
                for part in parts:
                    self._bind(part.value if isinstance(part, ast.Starred) else part, None)
            case ast.Subscript(owner, index):
                self._expressions([owner, index])
            case ast.Attribute(_, name):
                self._report(target, "unsupported-attribute", f"Attributes cannot be set. Write [{name!r:.80}] = ...")
            case _:
                self._report(target, "syntax", "This cannot be assigned to. Use a name.")

    def _expressions(self, nodes: Iterable[ast.AST | None], starred: bool = False) -> None:
        for node in nodes:
            if node is not None:
                self._expression(node.value if starred and type(node) is ast.Starred else node)

    def _expression(self, node: ast.AST) -> Declared | None:
        """Check it, and give its shape if that is declared."""
        match node:
            case ast.Name():
                return self._name(node)
            case ast.Constant(value):
                if isinstance(value, complex) or value is ...:
                    self._report(node, "unsupported-syntax", f"{ast.unparse(node)} is not a value. Write a real one.")
                elif type(value) is int and value.bit_length() > self._limits._bits:
                    self._report(node, "limit", str(LimitExceeded.of(self._limits, "digits", "This number is long")))
            case ast.Call():
                return self._call(node)
            case ast.Subscript(owner, index):
                shape, fault = self._shapes.subscript(self._expression(owner), index)
                self._expression(index)
                if fault and not self._tries:
                    self._report(node, *fault)
                return shape
            case ast.Attribute():
                self._attribute(node, called=False)
            case ast.NamedExpr(target, value):
                if self._lambdas:
                    self._report(node, "unsupported-syntax", "`:=` is not allowed in a lambda. Bind the name outside.")
                self._expression(value)
                self._bind(target, None)
            case ast.Lambda():
                self._lambda(node)
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                self._comprehension(node)
            case ast.BinOp(op=ast.MatMult()):
                self._refuse(node.op)
            case _ if type(node) in PLAIN_EXPRESSIONS:
                self._expressions(children(node), starred=isinstance(node, ast.List | ast.Tuple | ast.Set))
            case _:
                self._refuse(node)
        return None

    def _name(self, node: ast.Name, called: bool = False) -> Declared | None:
        name = node.id
        if name in self._bound:
            return self._shapes.names.get(name)
        if tool := self._vocabulary.tools.get(name):
            self._site(node, tool.name, Access.of_tool(tool), tool)
        elif name in self._reserved:
            self._report(node, "unknown-name", f"{name!r} is not a value. Call it, in a lambda if need be.")
        elif name in refusals.NAMES:
            self._report(node, "unsupported-name", f"{name}() is not allowed. {refusals.NAMES[name]}")
        elif name not in LIBRARY_NAMES:
            self._unknown(node, name, called)
        return None

    def _unknown(self, node: ast.expr, name: str, called: bool) -> None:
        homes = [module for module, members in library.MODULES.items() if name in members]
        if not called:
            fix = f" Assign it first, or write {homes[0]}.{name}." if homes and len(name) > 2 else ""
            near = suggest(name, self._bound) or fix or " Assign it first; if it is text, put it in quotes."
            self._report(node, "unknown-name", f"Nothing is named {name!r:.80} here.{near}")
            return
        owners = [owner for owner, tools in self._vocabulary.specialists.items() if tools.get(name)]
        if owners:
            fix = f" It is a specialist's: write delegate(task, to={owners[0]!r})."
        elif homes:
            fix = f" Write {homes[0]}.{name}(...)."
        else:
            rare = {each for each, form in self._vocabulary.steps.items() if not form.suggested}
            fix = suggest(name, [*self._vocabulary.tools.spellings, *self._reserved - rare])
            fix = fix or suggest(name, self._vocabulary.tools.spellings, "The tools are") or " There are no tools."
        self._report(node, "unknown-tool", f"No tool is named {name!r:.80}.{fix}")

    def _attribute(self, node: ast.Attribute, called: bool) -> None:
        match node:
            case ast.Attribute(ast.Call(ast.Name("type"), [value], []), "__name__") if not called:
                self._expression(value)
                return
        path, name = dotted(node), node.attr
        root = path.partition(".")[0] if path else None
        if path and root not in self._bound:
            if tool := self._vocabulary.tools.get(path):
                self._site(node, tool.name, Access.of_tool(tool), tool)
                return
            if called and root not in LIBRARY_NAMES and (name not in library.ANY_ATTRIBUTE or self._is_server(root)):
                self._unknown(node, path, called)
                return
        owner = self._expression(node.value)
        if isinstance(node.value, ast.Name) and node.value.id in self._modules:
            self._member(node, self._modules[node.value.id], name)
        elif name not in library.ANY_ATTRIBUTE or (not called and owner and name in (owner.fields or ())):
            near = suggest(name, library.ANY_ATTRIBUTE) if called else ""
            message = f"The method {name!r:.80} is not allowed.{near or ' Do without it, or use compute(...).'}"
            self._report(node, "unsupported-attribute", message if called else refusals.attribute_refusal(name))
        elif name in library.MUTATORS and (
            not called or (path == f"{root}.{name}" and root in LIBRARY_NAMES - self._bound)
        ):
            fix = f"Call it on a value: items.{name}(...)."
            self._report(node, "unsupported-attribute", f"{name!r} changes its owner, so it cannot be passed on. {fix}")
        elif name in ("format", "format_map") and isinstance(template := calls.literal(node.value), str):
            for hidden in refusals.hidden_attributes(template):
                self._report(node, "unsupported-attribute", refusals.attribute_refusal(hidden))
        if name in library.CLOCK:
            self._site(node, CLOCK_STEP, Access(prefixes=("",), early=True))

    def _is_server(self, name: str | None) -> bool:
        return any(spelling.startswith(f"{name}.") for spelling in self._vocabulary.tools.spellings)

    def _member(self, node: ast.AST, module: str, name: str) -> None:
        if name not in library.MODULES[module]:
            fix = refusals.NAMES.get(name) or suggest(name, library.MODULES[module], "It has").strip()
            self._report(node, "unsupported-attribute", f"A plan cannot use {module}.{name:.80}. {fix}")

    def _call(self, node: ast.Call) -> Declared | None:
        if len(node.keywords) > 1 and len(set(named := [each.arg for each in node.keywords if each.arg])) < len(named):
            self._report(node, "repeated-argument", "An argument is given twice. Give it once.")
        path = dotted(node.func)
        if path in self._reserved:
            return self._built_in(path, node)
        if path and (tool := self._vocabulary.tools.get(path)):
            self._arguments(node)
            names, faults = calls.fit(tool, node)
            self._report_all(node, faults)
            if tool not in self._known:
                self._known[tool] = Access.of_tool(tool, self._ordered), Declared.of(tool.returns)
            access, result = self._known[tool]
            self._site(node, tool.name, access, tool).parameters = names
            return result
        if isinstance(node.func, ast.Name):
            self._name(node.func, called=True)
        elif isinstance(node.func, ast.Attribute):
            self._attribute(node.func, called=True)
        else:
            self._expression(node.func)
        if path in ("sorted", "list", "reversed") and path not in self._bound and len(node.args) == 1:
            shape = None if isinstance(node.args[0], ast.Starred) else self._expression(node.args[0])
            self._arguments(node, skip=[] if isinstance(node.args[0], ast.Starred) else node.args)
            return shape if shape and shape.kind == "array" else None
        self._arguments(node)
        return None

    def _arguments(self, call: ast.Call, skip: Collection[ast.expr | None] = ()) -> None:
        self._expressions([node for node in operands(call) if node not in skip], starred=True)

    def _built_in(self, name: str, node: ast.Call) -> Declared | None:
        if name in ENDINGS:
            self._report(node, "misplaced-ending", f"{name}() ends the plan. Put it on a line of its own.")
            self._arguments(node)
        elif form := self._vocabulary.steps.get(name):
            faults = list(calls.form_faults(name, form, node))
            returns = calls.returns_of(form, node, faults)
            if form.tool_list:
                calls.quote_tools(calls.keyword(node, form.tool_list), self._vocabulary, self._bound)
            access, own_faults = form.check(node, self._vocabulary)
            self._report_all(node, faults + own_faults)
            self._arguments(node, skip=[] if form.options is None else [calls.keyword(node, "returns")])
            site = self._site(node, name, access)
            site.form, site.returns = form, returns
        else:
            self._arguments(node)
            inner = node.args[0] if len(node.args) == 1 and not node.keywords else None
            if isinstance(inner, ast.Call) and inner in self.sites:
                self.sites[inner].again = True
            else:
                self._report(node, "wrong-type", "again() takes one call of a tool. Write again(tool(...)).")
        return None

    def _site(self, node: ast.expr, name: str, access: Access, tool: Tool | None = None) -> Site:
        number, line = self._number, node.lineno
        self._sites_on_line[line] = count = self._sites_on_line[line] + 1
        label = f"{number}.{line}" if count == 1 else f"{number}.{line}.{count}"
        self.sites[node] = Site(number, label, line, self._title, name, access, tool)
        return self.sites[node]

    def _lambda(self, node: ast.Lambda) -> None:
        arguments = node.args
        if arguments.vararg or arguments.kwarg or arguments.kwonlyargs:
            self._report(node, "unsupported-syntax", "A lambda takes plain parameters only. Drop the `*`.")
        self._expressions(arguments.defaults)
        own = {each.arg for each in walk(arguments) if isinstance(each, ast.arg)}
        if len(set(parameters(node))) < len(parameters(node)):
            self._report(node, "syntax", "Two parameters have one name. Rename one.")
        self._lambdas += 1
        with self._local(own), self._deferred(node.body):
            self._expression(node.body)
        self._lambdas -= 1

    def _deferred(self, code: ast.expr) -> AbstractContextManager[None]:
        """By the time that it runs, its names may have other shapes, and later statements may have bound more."""
        used = {each.id for each in walk(code) if isinstance(each, ast.Name)}
        unknown = {name for name in used - self._bound - LIBRARY_NAMES if not self._vocabulary.tools.get(name)}
        later = unknown and unknown & self._ever_bound
        return self._local(later | (used & self._shapes.names.keys() & self._bound))

    @cached_property
    def _ever_bound(self) -> set[str]:
        return bound_names(ast.Module(self._plan.body, []))

    def _comprehension(self, node: Comprehension) -> None:
        items = self._expression(node.generators[0].iter)
        own = set().union(*(bound_names(clause.target) for clause in node.generators))
        if own & bound_names(node):
            self._report(node, "syntax", "`:=` cannot rebind a comprehension's own name. Use another name.")
        with self._local(own):
            for index, clause in enumerate(node.generators):
                if clause.is_async or any(isinstance(part, ast.Subscript) for part in walk(clause.target)):
                    self._report(node, "unsupported-syntax", "Write a plain `for name in values` here.")
                items = self._expression(clause.iter) if index else items
                self._bind(clause.target, items.item if items else None)
                self._expressions(clause.ifs)
            self._expressions(elements(node))

    @contextmanager
    def _local(self, names: set[str]) -> Iterator[None]:
        """Names that exist only inside a lambda or a comprehension."""
        new = names - self._bound
        shapes = {name: self._shapes.names.get(name) for name in names}
        modules = {name: self._modules.pop(name) for name in names if name in self._modules}
        self._bound |= new
        self._shapes.forget(names)
        yield
        self._bound -= new
        self._shapes.names.update(shapes)
        self._modules.update(modules)
