"""The checker: one walk that finds every problem in a plan, and every place where it takes a step."""

import ast
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from surefoot.limits import Limits
from surefoot.plan import calls, library, refusals
from surefoot.plan.control import always_leaves, block_exits, blocks, ending_of, exits
from surefoot.plan.expressions import LIBRARY_NAMES, Enough, ExpressionChecker
from surefoot.plan.parse import Plan, Refused, bound_names, imported_name, parse, walk
from surefoot.plan.problems import Problem, Unsound
from surefoot.plan.sites import ENDINGS, Site, ToolScope
from surefoot.util.english import suggest

_RESIZERS = library.MUTATORS - {"setdefault", "update", "subtract"}  # Those may touch only keys that are there.


@dataclass(frozen=True)
class CheckContext:
    """Where in a run a plan stands."""

    number: int = 1
    names: Collection[str] = ()  # Bound by earlier plans.
    may_patch: bool = False  # A simple statement has just failed.
    in_loop: bool = False  # That statement is in a loop.
    ordered: bool = False  # A solver wrote it, and the world model says which steps wait for which.


@dataclass(frozen=True, eq=False)
class Checked:
    plan: Plan
    number: int
    problems: list[Problem]
    sites: dict[ast.AST, Site] = field(default_factory=dict)

    @property
    def is_patch(self) -> bool:
        return not block_exits(self.plan.body).isdisjoint({"carry_on", "continue", "break"})


def check(text: str, vocabulary: ToolScope, limits: Limits, setting: CheckContext, *, whole: bool = True) -> Checked:
    """With `whole` false, the text is only the start of a plan, and needs no ending."""
    try:
        plan = parse(text, limits)
    except Unsound as unsound:
        return Checked(Plan(text, []), setting.number, unsound.problems)
    checker = _Checker(plan, vocabulary, limits, setting)
    try:
        checker.block(plan.body, 0)
        if whole and not always_leaves(plan.body):
            last = plan.body[-1].end_lineno or 1 if plan.body else 1
            fix = 'End every path with answer(value), replan("why", *values) or give_up("why").'
            checker.problems[Problem("no-ending", last, f"The plan can finish without an ending. {fix}")] = None
    except Enough:
        plan = Plan(plan.text, [])  # The rest of it is unchecked.
    return Checked(plan, setting.number, sorted(checker.problems, key=lambda problem: problem.line), checker.sites)


class _Checker(ExpressionChecker):
    def __init__(self, plan: Plan, vocabulary: ToolScope, limits: Limits, setting: CheckContext) -> None:
        super().__init__(plan, vocabulary, limits, setting.number, setting.names, setting.ordered)
        self._may_patch = setting.may_patch
        self._loops = int(setting.may_patch and setting.in_loop)

    def block(self, block: list[ast.stmt], previous_end: int) -> None:
        inherited = self._title
        for index, statement in enumerate(block):
            self._title = self._plan.title(statement, previous_end) or inherited
            if not self._statement(statement):
                self._refuse(statement)
                block[index] = ast.copy_location(Refused(), statement)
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
            case ast.For():
                self._loop(node)
            case ast.Try():
                self._try(node)
            case ast.Import() | ast.ImportFrom():
                self._import(node)
            case ast.Break() | ast.Continue():
                if not self._loops:
                    self._report(node, "syntax", f"`{type(node).__name__.lower()}` is outside a loop. Drop it.")
            case ast.Pass():
                pass
            case _:
                return False
        return True

    def _branches(self, node: ast.stmt) -> None:
        changed = bound_names(node)
        for block in blocks(node):
            self.block(block, node.lineno)
            self._shapes.forget(changed)

    def _loop(self, node: ast.For) -> None:
        items = self._expression(node.iter)
        changed = bound_names(node)
        self._bound |= changed  # An earlier iteration may have bound them.
        self._shapes.forget(changed)
        self._bind(node.target, items.item if items else None)
        self._loops += 1
        self.block(node.body, node.iter.end_lineno or node.lineno)
        self._loops -= 1
        self._shapes.forget(changed)
        self.block(node.orelse, node.lineno)
        self._shapes.forget(changed)
        if isinstance(node.iter, ast.Name):
            self._resizing(node.iter.id, node.body)

    def _resizing(self, name: str, block: Sequence[ast.stmt]) -> None:
        if block and exits(block[-1]) - {"continue"} and not blocks(block[-1]):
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
        if node.finalbody:
            fix = "Put its lines after the `try` statement."
            self._report(node.finalbody[0], "unsupported-syntax", f"`finally` is not allowed. {fix}")
        changed = bound_names(node)
        self._tries += 1
        self.block(node.body, node.lineno)
        self._tries -= 1
        for handler in node.handlers:
            self._shapes.forget(changed)
            for kind in handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type]:
                if isinstance(kind, ast.Name) and kind.id not in self._bound and kind.id not in LIBRARY_NAMES:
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

    def _import(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            name = imported_name(alias)
            module = alias.name if isinstance(node, ast.Import) else "." * node.level + (node.module or "")
            self._bound.add(name.partition(".")[0])
            self._modules.pop(name, None)
            if module in library.ANNOTATION_MODULES:
                continue
            if module not in library.MODULES:
                self._report(node, "unsupported-import", f"{module!r:.80} cannot be imported. {refusals.IMPORTS}")
            elif isinstance(node, ast.Import):
                self._modules[name] = module
            elif alias.name == "*":
                self._report(node, "unsupported-import", "`import *` is not allowed. Name what you need.")
            else:
                self._member(node, module, alias.name)

    def _ending(self, name: str, call: ast.Call) -> None:
        self._report_all(call, calls.form_faults(name, ENDINGS[name], call))
        self._arguments(call)
        if name == "carry_on" and not self._may_patch:
            why = "carry_on() only follows the failure of a simple statement."
            self._report(call, "misplaced-ending", f"{why} Write the rest of the plan, and end with answer(value).")
