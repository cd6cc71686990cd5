"""The checker: one walk that finds every problem in a plan, and every place where it takes a step."""

import ast
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import filterfalse

from surefoot.limits import LimitExceeded, Limits
from surefoot.plan import calls, library, problems
from surefoot.plan.lowering import Block, block_exits, blocks, ending_of, exits_of, leaves, lower
from surefoot.plan.parse import (
    PLAIN_EXPRESSIONS,
    Comprehension,
    Function,
    Plan,
    Refused,
    bound_names,
    children,
    declared,
    defaults,
    dotted,
    elements,
    imported_from,
    imported_name,
    local_names,
    operands,
    parameters,
    parse,
    pattern_values,
    walk,
)
from surefoot.plan.problems import Problem, Unsound
from surefoot.plan.shapes import Shapes
from surefoot.plan.sites import (
    CLOCK_STEP,
    ENDINGS,
    RANDOM_STEP,
    SLEEP_STEP,
    Access,
    Fault,
    Site,
    ToolScope,
    reserved_names,
)
from surefoot.tools.shapes import Shape
from surefoot.tools.tool import Tool
from surefoot.util.english import suggest

_MOST_PROBLEMS = 100
_LIBRARY_NAMES = library.BUILTINS | library.EXCEPTIONS | set(library.MODULES) | set(library.UNQUALIFIED) | {"__name__"}
_WORDS = set(library.FURTHER) - set(library.CORE)  # Alone, each is likelier a variable that was never set.
_RESIZERS = library.MUTATORS - {"setdefault", "update", "subtract"}  # Those may touch only keys that are there.
_AGAIN = "again() takes one call of a tool. Write again(tool(...)) where the tool is called, in a function too."


@dataclass(frozen=True)
class CheckContext:
    """What the checker must know of the run in which a plan stands."""

    number: int = 1
    names: Collection[str] = ()  # Bound by earlier plans.
    may_patch: bool = False  # A simple statement has just failed.
    in_loop: bool = False  # That statement is in a loop.
    in_function: bool = False  # Or in a function, whose names are then among `names`.
    ordered: bool = False  # A solver wrote it, and the world model says which steps wait for which.
    accepted: bool = False  # It has passed before and is only read again, so no problem is reported.
    misdeclared: Collection[str] | None = None  # In place of the scope's, as a run has its own record of them.


@dataclass(frozen=True, eq=False)
class Checked:
    """A plan after the check: its problems, and the places where it takes steps."""

    plan: Plan
    number: int
    problems: list[Problem]
    sites: dict[ast.AST, Site] = field(default_factory=dict)
    lowered: Block = ()

    @property
    def is_patch(self) -> bool:
        return not exits_of(self.lowered).isdisjoint({"carry_on", "continue", "break", "return"})


def check(text: str, scope: ToolScope, limits: Limits, setting: CheckContext, *, whole: bool = True) -> Checked:
    """Parses and checks a plan. With `whole` false, the text is only the start of one, and needs no ending."""
    try:
        plan = parse(text, limits)
    except Unsound as unsound:
        return Checked(Plan(text, []), setting.number, unsound.problems)
    checker = _Checker(plan, scope, limits, setting)
    try:
        checker.block(plan.body, 0)
        lowered = lower(plan.body)
        if whole and not leaves(lowered):
            last = plan.body[-1].end_lineno or 1 if plan.body else 1
            fix = 'End every path with answer(value), replan("why", *values) or give_up("why").'
            checker.problems[Problem("no-ending", last, f"The plan can finish without an ending. {fix}")] = None
    except _TooManyProblems:
        plan, lowered = Plan(plan.text, []), []  # The rest of it is unchecked.
    found = sorted(checker.problems, key=lambda problem: problem.line)
    return Checked(plan, setting.number, found, checker.sites, lowered)


def simplified(node: ast.stmt, is_top: bool) -> ast.stmt:
    """A statement that means the same as a simpler one is read as that, so that nothing else need know it."""
    match node:
        case ast.With([ast.withitem(ast.Call(ast.Name("StringIO") | ast.Attribute(_, "StringIO")) as made, target)]):
            opening = ast.copy_location(ast.Assign([target], made) if target else ast.Expr(made), made)
            return ast.fix_missing_locations(
                ast.copy_location(ast.If(ast.Constant(True), [opening, *node.body], []), node)
            )
        case ast.Expr(ast.Call() as call) if is_top and _is_seeding(node):
            call.func = _expression_at("random.Random", call.func)
            return ast.copy_location(ast.Assign([ast.copy_location(ast.Name("random", ast.Store()), node)], call), node)
    return node


def _is_seeding(node: ast.stmt) -> bool:
    return type(node) is ast.Expr and type(node.value) is ast.Call and dotted(node.value.func) == "random.seed"


def _expression_at(text: str, place: ast.expr) -> ast.expr:
    made = ast.parse(text, mode="eval").body
    for node in ast.walk(made):
        ast.copy_location(node, place)
    return made


class _TooManyProblems(Exception):
    """So many problems have been found that there is no point in looking for more."""


class _ExpressionChecker:
    """Checks expressions and the names that they use, and notes each place where a step is taken."""

    def __init__(self, plan: Plan, scope: ToolScope, limits: Limits, setting: CheckContext) -> None:
        self.problems: dict[Problem, None] = {}
        self.sites: dict[ast.AST, Site] = {}
        self._plan = plan
        self._scope = scope
        self._reserved = reserved_names(scope.steps)
        self._limits = limits
        self._number = setting.number
        self._ordered = setting.ordered
        self._accepted = setting.accepted
        self._misdeclared = scope.misdeclared if setting.misdeclared is None else setting.misdeclared
        self._bound = set(setting.names)  # Those that may have a value at this point.
        self._modules = {name: name for name in library.MODULES if name not in self._bound}
        self._earlier = setting.names
        self._unavailable: dict[str, str] = {}  # Imported names that cannot be used, each with the reason.
        self._in_place = {name: name for name in library.IN_PLACE - {"shuffle"}}  # By the name that the plan uses.
        self._recorded: dict[str, tuple[str, str]] = {}  # Likewise, each with its module and its own name.
        self._is_seeded = any(map(_is_seeding, plan.body))
        self._shapes = Shapes(plan.body)
        self._known: dict[Tool, tuple[Access, Shape | None]] = {}
        self._sites_on_line: Counter[int] = Counter()
        self._title = ""
        self._tries = 0
        self._lambdas = 0
        self._shared: set[str] = set()  # The names that a call may rebind.

    def _report(self, node: ast.AST, code: str, message: str) -> None:
        if self._accepted:
            return
        self.problems[Problem(code, getattr(node, "lineno", 1), message)] = None
        if len(self.problems) >= _MOST_PROBLEMS:
            raise _TooManyProblems

    def _report_all(self, node: ast.AST, faults: Iterable[Fault]) -> None:
        for code, message in faults:
            self._report(node, code, message)

    def _refuse(self, node: ast.AST) -> None:
        self._report(node, "unsupported-syntax", problems.syntax_refusal(node))
        # One cause should give one problem, not another for each later use of its names.
        self._bound |= bound_names(node) | {getattr(node, "name", "")}

    def _bind(self, target: ast.expr, shape: Shape | None) -> None:
        match target:
            case ast.Name(name):
                self._bound.add(name)
                self._modules.pop(name, None)
                self._unavailable.pop(name, None)
                self._shapes.bind(target, None if name in self._shared else shape)
            case ast.Tuple(parts) | ast.List(parts):
                if sum(isinstance(part, ast.Starred) for part in parts) > 1:
                    self._report(target, "syntax", "Only one name in an assignment may have a `*`.")
                for part in parts:
                    self._bind(part.value if isinstance(part, ast.Starred) else part, None)
            case ast.Subscript(owner, index):
                self._expressions([owner, index])
            case ast.Attribute(ast.Call(function)) if (dotted(function) or "").endswith("getcontext"):
                self._report(target, "unsupported-attribute", problems.import_refusal("decimal", "getcontext"))
            case ast.Attribute(_, name):
                self._report(target, "unsupported-attribute", f"Attributes cannot be set. Write [{name!r:.80}] = ...")
            case _:
                self._report(target, "syntax", "This cannot be assigned to. Use a name.")

    def _expressions(self, nodes: Iterable[ast.AST | None], starred: bool = False) -> None:
        for node in nodes:
            if node is not None:
                self._expression(node.value if starred and type(node) is ast.Starred else node)

    def _expression(self, node: ast.AST) -> Shape | None:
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

    def _name(self, node: ast.Name, called: bool = False) -> Shape | None:
        name = node.id
        if name in self._unavailable and not self._scope.tools.get(name):
            self._report(node, "unsupported-import", self._unavailable[name])
            return None
        if name in self._bound:
            return self._shapes.names.get(name)
        if tool := self._scope.tools.get(name):
            self._site(node, tool.name, Access.of_tool(tool), tool)
        elif name in self._reserved:
            self._report(node, "unknown-name", f"{name!r} is not a value. Call it, in a lambda if need be.")
        elif name in problems.REFUSED_NAMES:
            self._report(node, "unsupported-name", f"{name}() is not allowed. {problems.REFUSED_NAMES[name]}")
        elif name not in _LIBRARY_NAMES or (name in _WORDS and name not in self._ever_bound):
            self._unknown(node, name, called)
        return None

    def _unknown(self, node: ast.expr, name: str, called: bool) -> None:
        homes = [module for module, members in library.MODULES.items() if name in members]
        if not called:
            fix = f" Assign it first, or write {homes[0]}.{name}." if homes and len(name) > 2 else ""
            near = suggest(name, self._bound) or fix or " Assign it first; if it is text, put it in quotes."
            self._report(node, "unknown-name", f"Nothing is named {name!r:.80} here.{near}")
            return
        owners = [owner for owner, tools in self._scope.specialists.items() if tools.get(name)]
        if owners:
            fix = f" It is a specialist's: write delegate(task, to={owners[0]!r})."
        elif homes:
            fix = f" Write {homes[0]}.{name}(...)."
        else:
            rare = {each for each, form in self._scope.steps.items() if not form.suggested}
            fix = suggest(name, [*self._scope.tools.spellings, *self._reserved - rare])
            fix = fix or suggest(name, self._scope.tools.spellings, "The tools are") or " There are no tools."
        self._report(node, "unknown-tool", f"No tool is named {name!r:.80}.{fix}")

    def _attribute(self, node: ast.Attribute, called: bool) -> None:
        match node:
            case ast.Attribute(ast.Call(ast.Name("type"), [value], []), "__name__") | ast.Attribute(
                ast.Attribute(value, "__class__"), "__name__"
            ) if not called and not isinstance(value, ast.Starred):
                node.value, node.attr = value, library.TYPE_NAME
                self._expression(value)
                return
        path, name = dotted(node), node.attr
        root = path.partition(".")[0] if path else None
        if path and root not in self._bound:
            if tool := self._scope.tools.get(path):
                self._site(node, tool.name, Access.of_tool(tool), tool)
                return
            is_known = root in _LIBRARY_NAMES or root in self._unavailable
            is_tool = root not in library.RESERVED and self._is_server(root) and not self._is_member(node)
            if called and (is_tool or not (is_known or name in library.ANY_ATTRIBUTE)):
                self._unknown(node, path, called)
                return
        module = self._module(node.value)
        owner = None if module else self._expression(node.value)
        if root in self._unavailable:
            return
        if module and (name in library.MODULES[module] or not self._is_assigned(root)):
            self._member(node, module, name)
        elif not self._may_have(name) or (not called and owner and name in (owner.fields or ())):
            near = suggest(name, library.ANY_ATTRIBUTE) if called else ""
            message = f"The method {name!r:.80} is not allowed.{near or ' Do without it, or use compute(...).'}"
            self._report(node, "unsupported-attribute", message if called else problems.attribute_refusal(name))
        elif name in library.MUTATORS and (
            not called or (path == f"{root}.{name}" and root in _LIBRARY_NAMES - self._bound - _WORDS)
        ):
            fix = f"Call it on a value: items.{name}(...)."
            self._report(node, "unsupported-attribute", f"{name!r} changes its owner, so it cannot be passed on. {fix}")
        elif name in ("format", "format_map") and isinstance(template := calls.literal(node.value), str):
            for hidden in filterfalse(self._may_have, problems.hidden_attributes(template)):
                self._report(node, "unsupported-attribute", problems.attribute_refusal(hidden))
        if name in library.CLOCK:
            self._site(node, CLOCK_STEP, Access(prefixes=("",), early=True))

    def _is_server(self, name: str | None) -> bool:
        return any(spelling.startswith(f"{name}.") for spelling in self._scope.tools.spellings)

    def _module(self, node: ast.expr) -> str | None:
        """The module that an expression is sure to be."""
        if isinstance(node, ast.Name):
            return None if node.id in self._unavailable else self._modules.get(node.id)
        if isinstance(node, ast.Attribute) and (outer := self._module(node.value)):
            return path if (path := f"{outer}.{node.attr}") in library.MODULES else None
        return None

    def _is_member(self, node: ast.Attribute) -> bool:
        return node.attr in library.MODULES.get(self._module(node.value) or "", ())

    def _is_assigned(self, name: str | None) -> bool:
        """Whether a module's name, which was not imported, is a variable by the time that this code may run."""
        return name in _WORDS and name in self._assigned

    @cached_property
    def _assigned(self) -> set[str]:
        nodes = walk(*self._plan.body)
        return self._ever_bound - {imported_name(node) for node in nodes if isinstance(node, ast.alias)}

    def _may_have(self, attribute: str) -> bool:
        """Whether some value of this plan may have the attribute."""
        if attribute in library.ANY_ATTRIBUTE:
            return True
        leads = library.RECORD_MAKERS.union(library.FIELD_LIKE.get(attribute, ()))
        return not attribute.startswith("_") and not leads.isdisjoint(self._words)

    @cached_property
    def _words(self) -> set[str]:
        """The names that the plan mentions, and those that earlier plans have left."""
        texts = (getattr(node, field, None) for node in walk(*self._plan.body) for field in ("id", "attr", "name"))
        found = {word for text in texts if text for word in text.split(".")}
        return found.union(self._earlier, ["namedtuple"] if "collections" in self._earlier else [])

    def _member(self, node: ast.AST, module: str, name: str) -> None:
        if name not in library.MODULES[module]:
            self._report(node, "unsupported-attribute", problems.import_refusal(module, name))
        elif name in library.IN_PLACE:
            self._report(node, "unsupported-attribute", problems.in_place_refusal(name))
        elif name in library.RECORDED.get(module, ()) and not (module == "random" and self._is_seeded):
            self._report(node, "unsupported-attribute", problems.recorded_refusal(f"{module}.{name}"))

    def _is_recorded(self, call: ast.Call) -> bool:
        """Whether it calls one of `library.RECORDED`. `random` is read as a new generator with a recorded seed."""
        function = call.func
        if isinstance(function, ast.Attribute):
            module, name = self._module(function.value) or "", function.attr
        else:
            module, name = self._recorded.get(dotted(function) or "", ("", ""))
        is_generator = (module, name) == ("random", "Random") and not operands(call)
        if not is_generator and name not in library.RECORDED.get(module, ()):
            return False
        if isinstance(function, ast.Name) and function.id not in self._unavailable:  # It has been rebound.
            return False
        if module == "random" and not is_generator:
            generator = "random" if self._is_seeded else "random.Random()"
            call.func = _expression_at(f"{generator}.{name}", function)
            return False
        call.func = _expression_at(f"{module}.{name}", function)
        step = SLEEP_STEP if name == "sleep" else CLOCK_STEP if module == "time" else RANDOM_STEP
        access = Access(is_fence=True) if module == "time" else Access(early=True)
        self._site(call.func, step, access).recorded = f"{module}.{name}"
        return True

    def _as_method(self, call: ast.Call) -> None:
        """Rewrites a call of a function that changes its first argument: see `library.IN_PLACE`."""
        function, more = call.func, []
        if isinstance(function, ast.Name) and function.id in self._in_place:
            name = self._in_place[function.id]
            if function.id not in self._unavailable and function.id in self._bound | self._assigned:
                return
        elif isinstance(function, ast.Attribute) and function.attr in library.IN_PLACE:
            name = function.attr
            if name == "shuffle":
                more = [function.value]
            elif not (self._module(function.value) or dotted(function.value) in self._earlier):
                return
            if self._module(function.value) and not self._is_member(function):
                return
        else:
            return
        if call.args and not isinstance(first := call.args[0], ast.Starred):
            call.func = ast.copy_location(ast.Attribute(first, f"_{name}", ast.Load()), function)
            call.args = call.args[1:] + more

    def _call(self, node: ast.Call) -> Shape | None:
        if len(node.keywords) > 1 and len(set(named := [each.arg for each in node.keywords if each.arg])) < len(named):
            self._report(node, "repeated-argument", "An argument is given twice. Give it once.")
        path = dotted(node.func)
        if path in self._reserved:
            return self._built_in(path, node)
        if path and (tool := self._scope.tools.get(path)):
            if node in self._own_calls:
                self._report(
                    node, "unsupported-name", f"A call of {path!r} is a step. Give your function another name."
                )
            self._arguments(node)
            names, faults = calls.fit(tool, node)
            self._report_all(node, faults)
            if tool not in self._known:
                self._known[tool] = Access.of_tool(tool, self._ordered), tool._result
            access, result = self._known[tool]
            self._site(node, tool.name, access, tool).parameters = names
            return None if tool.name in self._misdeclared else result
        if self._is_recorded(node):
            self._arguments(node)
            return None
        self._as_method(node)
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

    def _built_in(self, name: str, node: ast.Call) -> Shape | None:
        if name in ENDINGS:
            self._report(node, "misplaced-ending", f"{name}() ends the plan. Put it on a line of its own.")
            self._arguments(node)
        elif form := self._scope.steps.get(name):
            faults = list(calls.form_faults(name, form, node))
            returns = calls.returns_of(form, node, faults)
            if form.tool_list:
                calls.quote_tools(calls.keyword(node, form.tool_list), self._scope, self._bound)
            access, own_faults = form.check(node, self._scope)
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
                self._report(node, "wrong-type", _AGAIN)
        return None

    def _site(self, node: ast.expr, name: str, access: Access, tool: Tool | None = None) -> Site:
        number, line = self._number, node.lineno
        self._sites_on_line[line] = count = self._sites_on_line[line] + 1
        label = f"{number}.{line}" if count == 1 else f"{number}.{line}.{count}"
        self.sites[node] = Site(number, label, line, self._title, name, access, tool)
        return self.sites[node]

    def _lambda(self, node: ast.Lambda) -> None:
        self._signature(node)
        self._lambdas += 1
        with self._local(local_names(node)), self._deferred(node.body):
            self._expression(node.body)
        self._lambdas -= 1

    def _signature(self, node: Function) -> None:
        self._expressions(defaults(node))
        if len(set(parameters(node))) < len(parameters(node)):
            self._report(node, "syntax", "Two parameters have one name. Rename one.")

    def _deferred(self, *code: ast.AST) -> AbstractContextManager[None]:
        """The names for code that runs later. By then they may have other shapes, and more may be bound."""
        used = {each.id for each in walk(*code) if isinstance(each, ast.Name)}
        for later_import in self._imports:
            if not (used - self._bound - self._unavailable.keys()).isdisjoint(map(imported_name, later_import.names)):
                self._import(later_import)
        others = used - self._bound - _LIBRARY_NAMES - self._unavailable.keys()
        unknown = {name for name in others if not self._scope.tools.get(name)}
        later = unknown and unknown & self._ever_bound
        return self._local(later | (used & self._shapes.names.keys() & self._bound))

    def _import(self, node: ast.Import | ast.ImportFrom) -> None:
        """Notes what each name means. One that cannot be used is a problem only where it is used."""
        for alias in node.names:
            name = imported_name(alias)
            module, member = imported_from(node, alias)
            self._modules.pop(name, None)
            self._unavailable.pop(name, None)
            if member == "*":
                if module in library.MODULES and module != "typing":
                    self._report(node, "unsupported-import", "`import *` is not allowed. Name what you need.")
            elif module not in library.MODULES or (member and member not in library.MODULES[module]):
                self._unavailable[name] = problems.import_refusal(module, member)
            elif member and member in library.RECORDED.get(module, ()):
                self._recorded[name], self._unavailable[name] = (module, member), problems.recorded_refusal(name)
            elif member in library.IN_PLACE:
                self._in_place[name], self._unavailable[name] = member, problems.in_place_refusal(member)
            else:
                self._bound.add(name)
                if (path := f"{module}.{member}" if member else module) in library.MODULES:
                    self._modules[name] = path

    @cached_property
    def _imports(self) -> list[ast.ImportFrom]:
        return [each for each in self._plan.body if isinstance(each, ast.ImportFrom)]

    @cached_property
    def _own_calls(self) -> set[ast.AST]:
        """The calls that Python would make to a parameter or a named lambda. Other variables do not hide a tool."""
        if "def" not in self._plan.text and "lambda" not in self._plan.text:
            return set()
        nodes = walk(*self._plan.body)
        named = bound_names(
            *(each for each in nodes if isinstance(each, ast.Assign) and type(each.value) is ast.Lambda)
        )
        scopes = [
            (named, nodes),
            *((set(parameters(each)), walk(each)) for each in nodes if isinstance(each, Function)),
        ]
        return {
            each for own, inside in scopes for each in inside if isinstance(each, ast.Call) and dotted(each.func) in own
        }

    @cached_property
    def _ever_bound(self) -> set[str]:
        functions = (node for node in walk(*self._plan.body) if type(node) is ast.FunctionDef)
        return bound_names(*self._plan.body, *(statement for function in functions for statement in function.body))

    def _comprehension(self, node: Comprehension) -> None:
        items = self._expression(node.generators[0].iter)
        own = bound_names(*(clause.target for clause in node.generators))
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
        """Binds names that exist only inside a function or a comprehension."""
        new = names - self._bound
        shapes = {name: self._shapes.names.get(name) for name in names}
        modules = {name: self._modules.pop(name) for name in names if name in self._modules}
        unavailable = {name: self._unavailable.pop(name) for name in names if name in self._unavailable}
        self._bound |= new
        self._shapes.forget(names)
        yield
        self._bound -= new
        self._shapes.names.update(shapes)
        self._modules.update(modules)
        self._unavailable.update(unavailable)


class _Checker(_ExpressionChecker):
    """Checks statements."""

    def __init__(self, plan: Plan, scope: ToolScope, limits: Limits, setting: CheckContext) -> None:
        super().__init__(plan, scope, limits, setting)
        self._may_patch = setting.may_patch
        self._loops = int(setting.may_patch and setting.in_loop)
        self._in_function = setting.may_patch and setting.in_function
        self._around: list[set[str]] = []  # The local names of each function that this point is in.

    def block(self, block: list[ast.stmt], previous_end: int) -> None:
        inherited = self._title
        for index, statement in enumerate(block):
            block[index] = statement = simplified(statement, is_top=block is self._plan.body)
            self._title = self._plan.title(statement, previous_end) or inherited
            if not self._statement(statement):
                self._refuse(statement)
                block[index] = refused = ast.copy_location(Refused(), statement)
                refused.original = statement
            previous_end = statement.end_lineno or statement.lineno
        self._title = inherited

    def _statement(self, node: ast.stmt) -> bool:
        """Checks a statement, and gives whether the language has its kind."""
        match node:
            case ast.Assign([target], ast.GeneratorExp() as generator):
                with self._deferred(generator):
                    self._expression(generator)
                self._bind(target, None)
            case ast.Assign(targets, value):
                shape = self._expression(value)
                for target in targets:
                    self._bind(target, shape)
            case ast.Expr(ast.Call() as call) if ending := ending_of(node):
                self._ending(ending, call)
            case ast.Expr(value):
                self._expression(value)
            case ast.AnnAssign(target, annotation, value):
                if value is not None:
                    self._bind(target, self._expression(value))
                if isinstance(annotation, ast.Call):
                    self._report(node, "syntax", "After a colon, this call is an annotation. Start the line with it.")
            case ast.AugAssign(target, _, value):
                if isinstance(target, ast.Name):
                    self._name(target)
                self._expression(value)
                self._bind(target, None)
            case ast.Assert(test, message):
                self._expressions([test, message])
            case ast.If(test):
                self._expression(test)
                self._branches(node)
            case ast.Match():
                self._match(node)
            case ast.For() | ast.While():
                self._loop(node)
            case ast.FunctionDef():
                self._definition(node)
            case ast.Return(given):
                if not self._in_function:
                    self._report(node, "syntax", "`return` is outside a function. End with answer(value).")
                self._expressions([given])
            case ast.Raise(error, cause):
                self._expressions([error, cause])
            case ast.Delete(targets):
                self._delete(targets)
            case ast.Nonlocal(names):
                for name in set(names).difference(*self._around[:-1]):
                    self._report(node, "syntax", f"No function around this one has {name!r:.80}. Write `global`.")
            case ast.Try():
                self._try(node)
            case ast.Import() | ast.ImportFrom():
                self._import(node)
            case ast.Break() | ast.Continue():
                if not self._loops:
                    self._report(node, "syntax", f"`{type(node).__name__.lower()}` is outside a loop. Drop it.")
            case ast.Pass() | ast.Global():
                pass
            case _:
                return False
        return True

    def _branches(self, node: ast.stmt) -> None:
        changed = bound_names(node)
        for block in blocks(node):
            self.block(block, node.lineno)
            self._shapes.forget(changed)

    def _match(self, node: ast.Match) -> None:
        self._expression(node.subject)
        changed = bound_names(node)
        for case in node.cases:
            self._shapes.forget(changed)
            self._expressions(pattern_values(case.pattern))
            for part in walk(case.pattern):
                if isinstance(part, ast.MatchClass) and len(part.patterns) > 1:
                    self._report(part, "unsupported-syntax", "A class takes one pattern by position. Name the others.")
                for name in set(part.kwd_attrs) - library.ANY_ATTRIBUTE if isinstance(part, ast.MatchClass) else ():
                    self._report(part, "unsupported-attribute", problems.attribute_refusal(name))
            if type(case.pattern) is ast.MatchAs and not (case.pattern.pattern or case.guard or case is node.cases[-1]):
                fix = "To compare with a variable, write `case value if value == name`."
                self._report(case.pattern, "syntax", f"This case takes everything, and leaves none for the next. {fix}")
            for name in bound_names(case.pattern):
                self._bind(ast.Name(name), None)
            self._expressions([case.guard])
            self.block(case.body, case.pattern.lineno)
        self._shapes.forget(changed)

    def _definition(self, node: ast.FunctionDef) -> None:
        if node.name in self._reserved or self._scope.tools.get(node.name):
            self._report(
                node, "unsupported-name", f"A call of {node.name!r} is a step. Give the function another name."
            )
        self._expressions(node.decorator_list)
        self._signature(node)
        self._bind(ast.Name(node.name), None)
        self._shared |= (shared := declared(node))
        self._bound |= shared
        self._shapes.forget(shared)
        outer = self._loops, self._tries, self._may_patch, self._in_function
        self._loops, self._may_patch, self._in_function = 0, False, True
        self._around.append(own := local_names(node))
        with self._local(own), self._deferred(*node.body):
            self.block(node.body, node.lineno)
        self._around.pop()
        self._loops, self._tries, self._may_patch, self._in_function = outer

    def _delete(self, targets: Sequence[ast.expr]) -> None:
        for target in targets:
            if isinstance(target, ast.Tuple | ast.List):
                self._delete(target.elts)
            elif isinstance(target, ast.Name) and target.id not in self._bound:
                self._unknown(target, target.id, called=False)
            else:
                self._bind(target, None)

    def _loop(self, node: ast.For | ast.While) -> None:
        head = node.iter if isinstance(node, ast.For) else node.test
        items = self._expression(head) if isinstance(node, ast.For) else None
        changed = bound_names(node)
        self._bound |= changed  # An earlier iteration may have bound them.
        self._shapes.forget(changed)
        if isinstance(node, ast.For):
            self._bind(node.target, items.item if items else None)
        else:
            self._expression(head)
        self._loops += 1
        self.block(node.body, head.end_lineno or node.lineno)
        self._loops -= 1
        self._shapes.forget(changed)
        self.block(node.orelse, node.lineno)
        self._shapes.forget(changed)
        if isinstance(node, ast.For) and isinstance(head, ast.Name):
            self._resizing(head.id, node.body)

    def _resizing(self, name: str, block: Sequence[ast.stmt]) -> None:
        if block and not blocks(block[-1]) and block_exits(block[-1:]) - {"continue"}:
            return  # The loop is left before it could notice.
        for statement in block:
            for inner in blocks(statement):
                self._resizing(name, inner)
            for node in () if blocks(statement) else walk(statement):
                match node:
                    case ast.Attribute(ast.Name(id=changed), method) if changed == name and method in _RESIZERS:
                        pass
                    case ast.AugAssign(ast.Name(id=changed), _, ast.List()) if changed == name:
                        pass
                    case _:
                        continue
                fix = f"Loop over list({name}), or build a new list."
                self._report(node, "changed-in-loop", f"This changes {name!r} while looping over it. {fix}")

    def _try(self, node: ast.Try) -> None:
        changed = bound_names(node)
        self._tries += 1
        self.block(node.body, node.lineno)
        self._tries -= 1
        for handler in node.handlers:
            self._shapes.forget(changed)
            for kind in handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type]:
                if isinstance(kind, ast.Name) and kind.id not in _LIBRARY_NAMES.union(self._bound, self._unavailable):
                    near = suggest(kind.id, library.EXCEPTIONS) or " Catch Exception, and look at str(error)."
                    self._report(kind, "unknown-name", f"A plan knows no exception named {kind.id!r}.{near}")
                else:
                    self._expressions([kind])
            self._bound.add(handler.name or "")
            self.block(handler.body, handler.lineno)
        self._shapes.forget(changed)
        self.block(node.orelse, node.lineno)
        self.block(node.finalbody, node.lineno)
        self._shapes.forget(changed)

    def _ending(self, name: str, call: ast.Call) -> None:
        self._report_all(call, calls.form_faults(name, ENDINGS[name], call))
        self._arguments(call)
        if name == "carry_on" and not self._may_patch:
            why = "carry_on() only follows the failure of a simple statement."
            self._report(call, "misplaced-ending", f"{why} Write the rest of the plan, and end with answer(value).")
