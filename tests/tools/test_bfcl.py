"""The Berkeley Function Calling Leaderboard's schemas and gold calls. Every tool here only gives its arguments back."""

import ast
import copy

import pytest
from support import json_lines, outside_data

from surefoot.tools.arguments import ArgumentError, bind, literal_problem, prepare
from surefoot.tools.catalog import Catalog
from surefoot.tools.context import ToolContext
from surefoot.tools.signatures import signatures
from surefoot.tools.tool import Tool

CONTEXT = ToolContext("key", "run", "step", str)
CODES = {"type": "wrong-type", "enum": "bad-enum", "missing_argument": "missing-argument"}


@pytest.fixture(scope="module")
def rows():
    return json_lines(outside_data("bfcl/calls.jsonl"))


def catalog_of(definitions):
    return Catalog(Tool.from_schema(**each, function=dict) for each in definitions)


def checked(catalog, call):
    """The tool, the bound arguments and the problems of a call that is spelled as a plan would spell it."""
    made = catalog.get(catalog.spelling(catalog.named(call["name"])))
    arguments, problems = bind(made, [], copy.deepcopy(call["arguments"]))
    problems += filter(None, (literal_problem(made, name, value) for name, value in arguments.items()))
    return made, arguments, problems


def test_every_schema_loads_and_renders_in_the_order_that_binds(rows):
    definitions = {repr(each): each for row in rows for each in row["tools"]}
    assert len(definitions) >= 913  # Some differ only in the order of their keys.
    for definition in definitions.values():
        [made] = catalog = catalog_of([definition])
        for compact in (False, True):
            text = signatures(catalog, compact=compact).replace(f"def {catalog.spelling(made)}(", "def stub(")
            shown = [argument.arg for argument in ast.parse(text).body[-1].args.args]
            assert len(shown) == len(definition["parameters"].get("properties", ()))
            by_name = bind(made, [], dict(zip(shown, shown, strict=True)))
            assert bind(made, shown, {}) == by_name == (by_name[0], [])


def test_every_sound_gold_call_reaches_its_tool_unchanged(rows):
    sound = [row for row in rows if row["calls"] and not row["defects"]]
    assert len(sound) == 703
    for row in sound:
        catalog = catalog_of(row["tools"])
        for call in row["calls"]:
            made, arguments, problems = checked(catalog, call)
            assert (made.name, problems) == (call["name"], []), row["id"]
            assert repr(prepare(made, arguments, CONTEXT)()) == repr(call["arguments"]), row["id"]  # 1 is not 1.0.


def test_every_defect_is_refused_with_its_reason(rows):
    defective = [row for row in rows if row["defects"]]
    assert len(defective) == 7
    for row in defective:
        catalog, codes = catalog_of(row["tools"]), set()
        for made, arguments, problems in (checked(catalog, call) for call in row["calls"]):
            if problems:
                with pytest.raises(ArgumentError) as refusal:
                    prepare(made, arguments, CONTEXT)
                assert all(message in str(refusal.value) for _, message in problems)
                codes |= {code for code, _ in problems}
        # A value that is both of the wrong type and no choice has two defects there, and one problem here.
        assert codes and codes <= {CODES[defect] for defect in row["defects"]}, row["id"]
