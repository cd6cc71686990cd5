from __future__ import annotations

import dataclasses
import enum
import functools
import math
import runpy
import socket
import subprocess
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Generic, NotRequired, TypedDict, TypeVar

import pytest
from pydantic import Field

from surefoot.errors import SurefootError
from surefoot.tools.arguments import prepare
from surefoot.tools.context import ToolContext
from surefoot.tools.tool import Tool, tool

if TYPE_CHECKING:
    from fractions import Fraction

T = TypeVar("T")


class Tree(TypedDict):
    label: str
    children: NotRequired[list[Tree]]


class Page(TypedDict, Generic[T]):
    rows: list[T]


@dataclasses.dataclass
class Forest:
    trees: list[Tree]


class Size(enum.Enum):
    SMALL = "s"
    LARGE = "l"


def refund(order: int, reason: str = "none") -> bool:
    """Refund an order."""
    return True


def called(made, **arguments):
    return prepare(made, arguments, None)()


def test_a_function_describes_itself():
    made = tool(refund)
    assert (made.name, made.description, made.effect, made.retries) == ("refund", "Refund an order.", "write", 2)
    assert made.parameters == {
        "type": "object",
        "properties": {"order": {"type": "integer"}, "reason": {"type": "string", "default": "none"}},
        "required": ["order"],
        "additionalProperties": False,
    }
    assert made.returns == {"type": "boolean"}
    assert made(1) is True


def test_options_change_a_copy():
    first = tool(effect="read", guarded="reason")(refund)
    second = tool(first, name="undo_sale", timeout=3)
    assert (second.name, second.effect, second.timeout, second.guarded) == ("undo_sale", "read", 3, ("reason",))
    assert (first.name, first.timeout) == ("refund", None)
    assert len({first, second, dataclasses.replace(first)}) == 3
    with pytest.raises(dataclasses.FrozenInstanceError):
        first.effect = "write"


def test_a_replaced_function_is_the_one_called():
    made = tool(refund)
    assert called(made, order=1) is True
    assert called(dataclasses.replace(made, function=lambda order: repr(order)), order=2.0) == "2"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"effect": "raed"}, "Did you mean 'read'"),
        ({"efect": "read"}, "Did you mean 'effect'"),
        ({"resource": "order:{ordr}"}, "Did you mean 'order'"),
        ({"resource": "order:{}"}, "not a parameter"),
        ({"resource": "order:{order"}, "unmatched brace"),
        ({"resource": "order:{order:05}"}, "only names"),
        ({"guarded": ["to"]}, "Its parameters: order, reason"),
        ({"guarded": True}, "guarded must be"),
        ({"timeout": 0}, "timeout must be"),
        ({"timeout": math.nan}, "timeout must be"),
        ({"retries": -1}, "retries must be"),
        ({"max_parallel": 0}, "max_parallel must be"),
        ({"approval": "no"}, "True, False or a function"),
        ({"undo": "cancel"}, "undo must be"),
        ({"name": ""}, "name must be"),
    ],
)
def test_bad_options_are_refused_at_definition(options, message):
    with pytest.raises(SurefootError, match=message):
        tool(refund, **options)


def test_things_that_cannot_be_tools_are_refused():
    def connect(link: socket.socket): ...
    def halve(part: Fraction): ...

    for bad, message in [("read", "Name options"), (connect, "'link'.*partial"), (halve, "'part' uses 'Fraction'")]:
        with pytest.raises(SurefootError, match=message):
            tool(bad)
    with pytest.raises(SurefootError, match="JSON Schema"):
        Tool.from_schema("t", "", {"type": "string"}, print)


@pytest.mark.parametrize(
    "docstring",
    [
        "Send mail.\n\nArgs:\n    to: Who gets\n        it.\n\nReturns:\n    The id.",
        "Send mail.\n\nParameters\n----------\nto : str\n    Who gets it.\n\nReturns\n-------\nint\n    The id.",
        "Send mail.\n\n:param to: Who gets it.\n:returns: The id.",
    ],
)
def test_docstring_styles(docstring):
    def send(to: str): ...

    send.__doc__ = docstring
    made = tool(send)
    assert made.description == "Send mail.\nReturns: The id."
    assert made.parameters["properties"]["to"]["description"] == "Who gets it."


def test_annotated_and_field():
    def find(
        text: Annotated[str, "What to find"],
        limit: Annotated[int, Field(ge=1, description="At most")] = 5,
        page: int = Field(1, gt=0),
        tags: list[str] = Field(default_factory=list),  # noqa: B008
        size: Size = Size.SMALL,
    ):
        return limit, page, tags

    made = tool(find)
    properties = made.parameters["properties"]
    assert made.parameters["required"] == ["text"]
    assert properties["text"]["description"] == "What to find"
    assert properties["limit"] == {"type": "integer", "minimum": 1, "description": "At most", "default": 5}
    assert properties["size"]["default"] == "s"
    assert called(made, text="x") == (5, 1, [])


def test_local_classes_under_postponed_annotations():
    class Seat(TypedDict):
        row: int

    class Party(TypedDict):
        seats: list[Seat]

    @dataclasses.dataclass
    class Booking:
        party: Party

    @tool
    def book(booking: Booking, spare: Seat | None = None) -> list[Party]:
        return booking

    assert called(book, booking={"party": {"seats": [{"row": 1}]}}) == Booking({"seats": [{"row": 1}]})
    assert tuple(book._result.item.field("seats").item.fields) == ("row",)


def test_standard_typed_dicts_anywhere_and_left_as_they_were():
    assert Tree.__annotations__  # From Python 3.14, the first look leaves them in the class.
    before = dict(vars(Tree))

    @tool
    def plant(forest: Forest, page: Page[int]) -> Page[Tree]:
        return forest

    trees = [{"label": "a", "children": [{"label": "b"}]}]
    assert called(plant, forest={"trees": trees}, page={"rows": [1]}) == Forest(trees)
    assert plant.parameters["$defs"]["Tree"]["required"] == ["label"]
    assert tuple(plant._result.field("rows").item.field("children").item.fields) == ("label", "children")
    assert dict(vars(Tree)) == before


def test_methods():
    class Till:
        total = 0

        @tool(effect="read")
        def add(self, amount: int, context: ToolContext) -> int:
            """Add."""
            return self.total + amount

        def plain(self, amount: int) -> int:
            return self.total - amount

        @tool
        @classmethod
        def kind(cls, suffix: str):
            return cls.__name__ + suffix

        @tool
        @staticmethod
        def double(amount: int):
            return amount * 2

    till = Till()
    till.total = 10
    assert list(till.add.parameters["properties"]) == ["amount"]
    assert (till.add(1, None), called(till.add, amount=2), till.add.effect) == (11, 12, "read")
    assert called(tool(till.plain), amount=2) == 8
    assert (called(Till.kind, suffix="!"), called(till.double, amount=2)) == ("Till!", 4)


def test_other_callables():
    def query(link: socket.socket, text: str, *, cursor: socket.socket) -> Size:
        """Ask."""
        return link, text, cursor

    class WordCounter:
        """Counts."""

        def __call__(self, size: Size) -> int:
            return size

    partial, counter = tool(functools.partial(query, "link", cursor="cursor")), tool(WordCounter())
    assert (partial.name, partial.description, list(partial.parameters["properties"])) == ("query", "Ask.", ["text"])
    assert called(partial, text="x") == ("link", "x", "cursor")
    assert (counter.name, counter.description, called(counter, size="s")) == ("word_counter", "Counts.", Size.SMALL)
    assert called(tool(lambda x: x, name="same"), x={1}) == {1}
    assert called(tool(math.sqrt), x=9) == 3
    cached = tool(functools.cache(refund))
    assert (cached.description, cached.parameters) == ("Refund an order.", tool(refund).parameters)


def test_a_result_type_with_no_schema_is_no_error():
    def link() -> socket.socket: ...
    def part() -> Fraction: ...
    def untyped(): ...

    assert [tool(each).returns for each in (link, part, untyped)] == [None, None, None]


def test_every_shop_tool_has_a_result_schema():
    shop = runpy.run_path(str(Path(__file__).parents[2] / "examples/shop/shop.py"))
    tools = {each.__name__: tool(each) for each in shop["READS"] + shop["WRITES"]}
    assert len(tools) == 16
    assert all(each._result.kind for each in tools.values())
    assert tuple(tools["list_orders"]._result.item.field("lines").item.fields) == (
        "sku",
        "quantity",
        "unit_price",
    )


def test_simple_tools_import_nothing_heavy():
    script = """
import sys
from surefoot.tools import arguments, catalog, signatures
from surefoot.tools import result_types
from surefoot import loading
def add(a: int, b: int = 1) -> int: "Add."
tools = catalog.Catalog([add])
signatures.signatures(tools), arguments.prepare(tools.get("add"), {"a": 1}, None)()
print({"pydantic", "jsonschema", "docstring_parser"} & set(sys.modules))
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"
