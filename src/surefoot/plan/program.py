"""A checked plan with its patches in place, ready to be evaluated."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from surefoot.plan.check import CheckContext, Checked
from surefoot.plan.effects import Footprints
from surefoot.plan.lowering import Block, blocks, ending_of, lower
from surefoot.plan.parse import Patch, bound_names, dotted, local_names, walk
from surefoot.plan.sites import Site

# In a step's id: a call of a function on the way to it, by its plan and by where it ends. A lambda's has no plan.
CALL = re.compile(r"(?<=/)(?:(\d+)\.)?\d+:\d+")
_LATER_PASS = re.compile(r"/[1-9]\d*(/\d+)*$")


def calls_in(path: str) -> list[tuple[int, ...]]:
    """The calls of functions in a step's id or a place's iteration, the outermost first: plan, line and column."""
    found = CALL.finditer(path.rpartition(">")[2])
    return [tuple(map(int, re.split("[.:]", each[0]))) for each in found if each[1]]


def outermost(path: str, plan: int, line: int) -> tuple[int, ...]:
    """The plan and line, outside any function, from which this line was reached by that path."""
    return [*calls_in(path), (plan, line)][0][:2]


@dataclass(frozen=True)
class Place:
    """A statement, in one pass of the loops and one call of the functions around it."""

    plan: int
    line: int
    column: int
    iteration: str = ""


@dataclass(frozen=True, eq=False)
class Program:
    """A plan, its patches, and what the analyses have found in them."""

    number: int
    body: list[ast.stmt]
    lowered: Block
    own_sites: dict[ast.AST, Site]
    previous: "Program | None" = None  # Its names, functions among them, are still there.
    _patched: list[Patch] = field(default_factory=list)

    @classmethod
    def of(cls, checked: Checked, previous: "Program | None" = None) -> "Program":
        return cls(checked.number, checked.plan.body, checked.lowered, checked.sites, previous)

    @property
    def chain(self) -> list["Program"]:
        """The programs of the run up to this one, in order."""
        programs: list[Program] = [self]
        while programs[-1].previous:
            programs.append(programs[-1].previous)
        return programs[::-1]

    @cached_property
    def sites(self) -> dict[ast.AST, Site]:
        return {node: site for program in self.chain for node, site in program.own_sites.items()}

    @cached_property
    def footprints(self) -> Footprints:
        return Footprints(self.lowered, [line for program in self.chain[:-1] for line in program.lowered], self.sites)

    @property
    def changes(self) -> bool:
        """Whether what is still to run may change the world. After a patch, that starts where the patch is.

        A step whose changes are approved apart does not count: only its own plan says what will be done.
        """
        if not any(site.access.changes for site in self.sites.values()):
            return False
        if any(site.access.changes and not site.access.prefixes for site in self.own_sites.values()):
            return True
        start = 0
        if self._patched:
            start = next(index for index, line in enumerate(self.body) if self._patched[-1] in walk(line))
        changes = (change for statement in self.body[start:] for change in self.footprints.of(statement).changes)
        return any(not (change.site.form and change.site.form.approved_apart) for change in changes)

    @cached_property
    def answering(self) -> set[Site]:
        """The sites whose result is the answer just as it is, with no statement in between."""
        found = set()
        for _, block, statement in self._statements():
            match statement:
                case ast.Expr(ast.Call(ast.Name("answer"), [ast.Name(name)])) if index := block.index(statement):
                    before = block[index - 1]
                    if isinstance(before, ast.Assign) and dotted(before.targets[0]) == name:
                        found.add(self.sites.get(before.value))
                case ast.Expr(ast.Call(ast.Name("answer"), [value])):
                    found.add(self.sites.get(value))
        return set(filter(None, found))

    def writer_of(self, statement: ast.stmt | None, step_id: str = "") -> int:
        """The number of this plan, or of the patch that has the statement or has called the function around a step."""
        if not self._patched:
            return self.number
        callers = (int(number) for number in CALL.findall(step_id.rpartition(">")[2]) if number)
        return max([self._writers.get(statement, self.number), *callers])

    @cached_property
    def _writers(self) -> dict[ast.stmt | None, int]:
        return {statement: number for number, _, statement in self._statements()}

    def place(self, statement: ast.stmt, iteration: str) -> Place:
        return Place(self.writer_of(statement), statement.lineno, statement.col_offset, iteration)

    def statement(self, place: Place) -> ast.stmt:
        return self._find(place)[1]

    def can_patch(self, place: Place) -> bool:
        statement = self.statement(place)
        return not blocks(statement) and not ending_of(statement)

    def for_patch(self, place: Place, setting: CheckContext) -> CheckContext:
        """The context of a plan that may be a patch at this place."""
        if place.plan < self.number and self.previous:  # This one has yet to run, and may be edited into a patch.
            return self.previous.for_patch(place, setting)
        statement, found = self.statement(place), dict.fromkeys(setting.names)
        in_loop = in_function = False
        block = self.body
        while statement not in block:
            outer, block = next((each, inner) for each in block for inner in blocks(each) if statement in walk(*inner))
            if isinstance(outer, ast.FunctionDef):
                found |= dict.fromkeys(sorted(local_names(outer)))
                in_loop, in_function = False, True
            in_loop |= isinstance(outer, ast.For | ast.While) and block is outer.body
        return replace(setting, names=found, may_patch=True, in_loop=in_loop, in_function=in_function)

    def patched(self, place: Place, checked: Checked) -> "Program":
        """This program with the statement at `place` replaced. It takes over this one's tree."""
        block, statement = self._find(place)
        patch = ast.copy_location(Patch(ast.Constant(True), checked.plan.body, [statement]), statement)
        patch.number, patch.iteration = checked.number, place.iteration
        patch.stale = (
            self._stale(statement) - bound_names(*patch.body) if _LATER_PASS.search(place.iteration) else set()
        )
        block[block.index(statement)] = patch
        sites = self.own_sites | checked.sites
        return Program(self.number, self.body, lower(self.body), sites, self.previous, [*self._patched, patch])

    def _stale(self, failed: ast.stmt) -> set[str]:
        if not isinstance(failed, ast.Assign | ast.AnnAssign):
            return set()
        own = walk(failed)
        loop = next(nodes for nodes in map(walk, self.body) if failed in nodes)
        # A name that the statement reads is a running total, and one that the loop binds elsewhere has a default.
        kept = (node for node in loop if isinstance(node, ast.Name) and (node in own) == isinstance(node.ctx, ast.Load))
        return bound_names(failed) - {node.id for node in kept}

    def _find(self, place: Place) -> tuple[list[ast.stmt], ast.stmt]:
        return next(
            (block, statement)
            for number, block, statement in self._statements()
            if (number, statement.lineno, statement.col_offset) == (place.plan, place.line, place.column)
            and not isinstance(statement, Patch)
        )

    def _statements(self) -> Iterator[tuple[int, list[ast.stmt], ast.stmt]]:
        """Each statement, after the number of the plan that wrote it and its block."""
        stack: list[tuple[int, list[ast.stmt]]] = [(self.number, self.body)]
        while stack:
            number, block = stack.pop()
            for statement in block:
                yield number, block, statement
                inner: Sequence[list[ast.stmt]] = blocks(statement)
                if isinstance(statement, Patch):
                    stack += [(statement.number, statement.body), (number, statement.orelse)]
                else:
                    stack += [(number, each) for each in inner]
