import ast
from dataclasses import dataclass, make_dataclass
from datetime import date
from typing import Annotated, Literal, TypedDict

from pydantic import Field

from surefoot.tools.catalog import Catalog
from surefoot.tools.signatures import fingerprint, signatures
from surefoot.tools.tool import Tool, tool
from surefoot.values.types import Image


class Line(TypedDict):
    sku: Annotated[str, Field(description="Such as COF-1")]


@dataclass
class Order:
    """A sale."""

    lines: list[Line]
    day: date


@tool(effect="read")
def find(status: Literal["open", "paid"] | None = None, *, limit: Annotated[int, Field(ge=1)] = 10) -> list[Order]:
    """Find orders, e.g. Monday's. The newest come first.

    Args:
        limit: How many.
    """


@tool
def amend(order: Order, **notes: str) -> Image: ...


def from_schema(parameters, name="t", description=""):
    return Tool.from_schema(name, description, parameters, dict, effect="read")


def test_a_listing():
    assert signatures(Catalog([find, amend])).splitlines() == [
        '# Records are plain dicts: read a field with record["key"].',
        'Line = {"sku": str}',
        '# Line["sku"]: Such as COF-1',
        'Order = {"lines": list[Line], "day": date}',
        "# Order: A sale.",
        "",
        "def amend(order: Order, **kwargs: str) -> Image: ...  # changes the world",
        'def find(status: Literal["open", "paid"] | None = None, *, limit: int = 10) -> list[Order]:',
        '  """Find orders, e.g. Monday\'s. The newest come first.',
        '  limit: How many. (>= 1)"""',
    ]
    assert signatures(Catalog([amend, find])) == signatures(Catalog([find, amend]))


def test_a_compact_listing_of_some_tools():
    text = signatures(Catalog([find, amend]), [find], compact=True)
    assert text.endswith('"""Find orders, e.g. Monday\'s."""')
    assert "amend" not in text and "COF-1" not in text


def test_records_that_share_a_name_stay_apart():
    def other(): ...

    other.__annotations__["return"] = make_dataclass("Order", [("number", int)])
    text = signatures(Catalog([find, other]))
    name = text.partition("def other() -> ")[2].partition(":")[0]
    assert f'{name} = {{"number": int}}' in text
    assert name != "Order"


def test_a_schema_tool_shows_its_spellings_and_nested_notes():
    body = {"type": "object", "properties": {"on": {"type": "string", "format": "date", "description": "When"}}}
    properties = {"body": body, "n": {"type": "integer", "default": "any"}, "from": {"type": ["string", "null"]}}
    made = from_schema({"properties": properties, "required": ["from"]}, "get-sum")
    assert signatures(Catalog([made])).splitlines()[2:] == [
        'def get_sum(from_: str | None, body: {"on": NotRequired[str]} = ..., n: int = ...):',
        '  """body["on"]: When (format date)"""',
    ]


def test_a_tree_is_declared_once():
    link = {"$ref": "#/definitions/Tree"}
    tree = {"properties": {"kids": {"type": "array", "items": link}}, "required": ["kids"]}
    made = from_schema({"properties": {"a": link}, "definitions": {"Tree": tree}})
    assert signatures(Catalog([made])).splitlines()[1:] == [
        'Tree = {"kids": list[Tree]}',
        "",
        "def t(a: Tree = ...): ...",
    ]


def test_a_cycle_may_be_entered_at_a_list_or_hold_no_record():
    definitions = {
        "Kids": {"type": "array", "items": {"$ref": "#/$defs/Tree"}},
        "Tree": {"properties": {"kids": {"$ref": "#/$defs/Kids"}}, "required": ["kids"]},
        "Nest": {"type": "array", "items": {"$ref": "#/$defs/Nest"}},
    }
    properties = {"a": {"$ref": "#/$defs/Kids"}, "b": {"$ref": "#/$defs/Nest"}}
    made = from_schema({"properties": properties, "required": ["a", "b"], "$defs": definitions})
    assert signatures(Catalog([made])).splitlines()[1:] == [
        'Tree = {"kids": list[Tree]}',
        "",
        "def t(a: list[Tree], b: list): ...",
    ]


def test_definitions_that_double_do_not_explode():
    definitions = {f"d{n}": {"type": "array", "prefixItems": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(60)}
    made = from_schema({"properties": {"a": {"$ref": "#/$defs/d0"}}, "$defs": definitions})
    assert len(signatures(Catalog([made]))) < 20_000


def test_a_description_cannot_leave_its_stub():
    made = from_schema({"properties": {}}, description='Say """\ndef other(): ...\n"')
    assert [node.name for node in ast.parse(signatures(Catalog([made]))).body] == ["t"]


def test_the_fingerprint_follows_types_and_not_words():
    def of(name="a", required=(), **schema):
        return fingerprint(from_schema({"properties": {name: {"type": "string"} | schema}, "required": [*required]}))

    assert of() == of(description="Words", title="A", default="x")
    assert len({of(), of("b"), of("description"), of(required="a"), of(type="integer"), of(enum=["x"])}) == 6
    assert fingerprint(find) == fingerprint(tool(find, description="Other", effect="write"))


def test_an_opening_that_descriptions_share_stands_once_above_its_tools():
    opening = "This is a part of the billing service, whose amounts are all in cents. "
    described = {"pay": f"{opening}Pay a bill.", "bill": f"{opening}Print one.", "void": f"{opening}Pass it over."}
    described |= {"mail": "Send a mail.", "zip": "Send it packed."}
    tools = [tool(lambda: None, name=name, description=text, effect="read") for name, text in described.items()]
    assert [line.strip(' ":') for line in signatures(Catalog(tools)).splitlines()] == [
        *("def mail()", "Send a mail.", "def zip()", "Send it packed."),
        f"# Of the next 3 tools: {opening.strip()}",
        *("def bill()", "Print one.", "def pay()", "Pay a bill.", "def void()", "Pass it over."),
    ]
