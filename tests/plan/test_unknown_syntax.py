"""Syntax that an analysis has no rule for must stop it. Only the checker's refusal keeps such a plan from them."""

import ast
from types import SimpleNamespace

import pytest

from surefoot import Agent, Limits
from surefoot.plan import alignment, lowering
from surefoot.plan.aliases import Aliases
from surefoot.plan.check import Checked
from surefoot.plan.effects import Footprints, Forecast
from surefoot.plan.parse import Plan, UnknownNode
from surefoot.plan.program import Program
from surefoot.plan.sites import ToolScope
from surefoot.plan.taint import Flows
from surefoot.skills import trees
from surefoot.tools.catalog import Catalog
from surefoot.views.outline import _Outliner


def body(text):
    return ast.parse(text).body


def lowered(text):
    return lowering.lower(body(text))


def taint(text):
    program = Program(1, body(text), lowered(text), {})
    vars(program)["footprints"] = Footprints([], [], {})  # So that it is not the alias analysis that raises.
    Flows(program, {})


def outline(text):
    _Outliner([SimpleNamespace(text=text, number=1, patches=None, names=[])], ToolScope(Catalog(), {}), set())


OF_EXPRESSIONS = {
    "aliases": lambda text: Aliases(lowered(text), {}),
    "effects": lambda text: Footprints(lowered(text), [], {}),
    "forecast": lambda text: Forecast({}, len).steps(lowered(text)),
    "outline": outline,
    "taint": taint,
}
OF_STATEMENTS = OF_EXPRESSIONS | {
    "alignment": lambda text: alignment.lines_of(Checked(Plan(text, body(text)), 1, [])),
    "exits": lambda text: lowering.block_exits(body(text)),
    "always_leaves": lambda text: lowering.always_leaves(body(text)),
    "trees": lambda text: trees.titled(text, Limits()),
}


@pytest.mark.parametrize("walker", OF_STATEMENTS)
@pytest.mark.parametrize("text", ["with x:\n    send(x)", "for x in xs:\n    with x:\n        send(x)"])
def test_an_unknown_statement_stops_every_walker(walker, text):
    with pytest.raises(UnknownNode, match="With"):
        OF_STATEMENTS[walker](text)


@pytest.mark.parametrize("walker", OF_EXPRESSIONS)
def test_an_unknown_expression_stops_every_walker(walker):
    with pytest.raises(UnknownNode, match="Await"):
        OF_EXPRESSIONS[walker]("x = [await send(y)]")


def test_the_checker_refuses_it_and_goes_on():
    problems = Agent(store=":memory:").check("for x in [1]:\n    with x:\n        pass\nanswer(y)")
    assert [(each.line, each.code) for each in problems] == [(2, "unsupported-syntax"), (4, "unknown-name")]
