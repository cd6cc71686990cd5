from __future__ import annotations

import dataclasses
import enum
from datetime import date
from decimal import Decimal
from typing import NotRequired, TypedDict

import pytest
from pydantic import BaseModel, ConfigDict, Field, computed_field

from surefoot.tools.shapes import UNKNOWN, Shape
from surefoot.tools.tool import tool
from surefoot.values.types import Image, Record


class Tree(TypedDict):
    label: str
    children: NotRequired[list[Tree]]


@dataclasses.dataclass
class Forest:
    trees: list[Tree]


class Size(enum.Enum):
    SMALL = "s"


class Invoice(BaseModel):
    net: float = Field(alias="netAmount")
    due: date | None = None

    @computed_field
    def gross(self) -> float:
        return self.net * 2


def keys(shape):
    return tuple(shape.fields) if shape.is_closed else None


def declared(hint):
    def function(): ...

    function.__annotations__["return"] = hint
    return Shape.of(tool(function).returns)


def test_a_declared_model_has_its_dumped_fields():
    class Open(BaseModel):
        model_config = ConfigDict(extra="allow")
        name: str

    invoice = declared(Invoice | None)
    assert keys(invoice) == tuple(Invoice(netAmount=1).model_dump()) == ("net", "due", "gross")
    assert (invoice.kind, invoice.field("gross").kind, invoice.field("absent").kind) == ("object", "number", None)
    assert (keys(declared(Open)), declared(Open).field("name").kind) == (None, "string")


def test_declared_claims_only_what_is_certain():
    assert [declared(hint).kind for hint in (int | float, Size, bool, set[int])] == [
        "number",
        "string",
        "boolean",
        "array",
    ]
    assert [declared(hint).kind for hint in (int | str, date, Decimal, bytes)] == [None] * 4
    assert declared(Image).kind is declared(None).kind is Shape.of({}).kind is None
    assert (keys(declared(dict[str, int])), declared(dict[str, int]).field("any").kind) == (None, "number")
    assert keys(declared(Tree | Forest)) == ("label", "children", "trees")
    assert keys(declared(Tree | dict[str, int])) is None
    assert keys(declared(tuple[Tree, int]).item) is None
    assert declared(list).item == UNKNOWN


def test_declared_json_schemas():
    record = {"properties": {"a": {"type": ["string", "null"]}, "next": {"$ref": "#"}}}
    assert keys(Shape.of(record).field("next")) == ("a", "next")
    assert Shape.of(record).field("a").kind == "string"
    assert keys(Shape.of(record | {"additionalProperties": True})) is None
    assert keys(Shape.of(record | {"allOf": [{"properties": {"b": {}}}]})) is None
    assert keys(Shape.of({"type": "object"})) is None
    assert Shape.of({"$ref": "#"}).kind is None
    assert Shape.of({"$ref": "#/absent"}).kind is None


def tree_schema(section):
    link = {"$ref": f"#/{section}/Node"}
    node = {"properties": {"n": {"type": "integer"}, "kids": {"type": "array", "items": link}}, "required": ["n"]}
    return link | {section: {"Node": node}}


@pytest.mark.parametrize("section", ["$defs", "definitions"])
def test_a_declared_tree_has_its_fields_at_every_depth(section):
    grandchild = Shape.of(tree_schema(section)).field("kids").item.field("kids").item
    assert (keys(grandchild), grandchild.field("n").kind) == (("n", "kids"), "number")


@pytest.mark.parametrize(
    ("first", "second", "text"),
    [
        ({"id": 1}, {"id": None, "b": [1.5]}, '{"id": int | None, "b": NotRequired[list[float]]}'),
        ({"ann@example.com": 1}, {}, "dict[Any, int]"),
        ({"figs": 1}, {"pears": 2}, "dict[Any, int]"),
        ([], [{"id": 1}], 'list[{"id": int}]'),
        ("text", [], "str | list"),
        ({"id": 1}, {"error": "none"}, '{"id": int} | {"error": str}'),
        ('{"id": 1}', ' {"id": 2, "name": "x"}', 'JsonText[{"id": int, "name": NotRequired[str]}]'),
        ('[{"id": 1}]', "[no rows]", 'JsonText[list[{"id": int}]] | str'),
        ({"body": '{"id": 1}'}, "12", '{"body": JsonText[{"id": int}]} | str'),
        ('{"ann@example.com": 1}', "{}", "JsonText[dict[Any, int]]"),
    ],
)
def test_seen_shapes_merge(first, second, text):
    assert str(Shape.seen(first) | Shape.seen(second)) == text


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ({"olga": 120, "piet": 80.5, "quinn": None}, "dict[Any, int | float | None]"),
        ({"Olga_Petrova": 120, "total": 120}, "dict[Any, int]"),
        ({"olga": ["fig"]}, "dict[Any, list[str]]"),
        ({"DE02120300000000202051": 1, "name": "x"}, "dict[Any, int | str]"),
        ([{"card_4f9a2c": 1, "n": "x"}] * 2, "list[dict[Any, int | str]]"),
        ({"olga": {"x": 1, "y": 2}, "piet": {"x": 3, "y": 4}}, 'dict[Any, {"x": int, "y": int}]'),
        ({"total": 2, "owed": {"olga": 1, "piet": 1}}, '{"total": int, "owed": dict[Any, int]}'),
        ({"firstName": "Olga", "hobby": "chess"}, '{"firstName": str, "hobby": str}'),
        ({"InstanceId": "i", "sha256": b""}, '{"InstanceId": str, "sha256": bytes}'),
        ({"width": 1, "height": 2}, '{"width": int, "height": int}'),
        ({"min_x": 0.5, "max_x": 2.5}, '{"min_x": float, "max_x": float}'),
        ({"max": 1, "olga": 2}, "dict[Any, int]"),
        ({"Max": 1, "Lon": 2}, "dict[Any, int]"),
        (Record({"warp": 1, "weft": 2}), '{"warp": int, "weft": int}'),
        ({"invoices": [1]}, '{"invoices": list[int]}'),
    ],
)
def test_the_keys_of_a_map_are_left_out_and_the_fields_of_a_record_are_kept(value, text):
    assert str(Shape.seen(value, ["invoice"])) == text


def test_the_shape_of_a_huge_value_is_small():
    value = 0
    for _ in range(8):
        value = {f"item{number}": value for number in range(40)}
    assert len(str(Shape.seen(value))) <= 1500


def test_json_text_that_is_too_deep_or_too_long_is_text():
    assert [str(Shape.seen(text)) for text in ("[" * 100_000, "[" + "1," * 3_000_000 + "1]")] == ["str", "str"]


@pytest.mark.parametrize(
    ("hint", "value", "contradicts"),
    [
        (Tree, {"label": "a", "children": [{"label": "b"}]}, False),
        (Tree, {}, False),
        (Tree, None, False),
        (Tree, {"label": 7, "children": None}, False),
        (Tree | Forest, {"trees": []}, False),
        (dict[int, tuple[int, int]], {1: (2, 3)}, False),
        (set[date], {date(2025, 1, 2)}, False),
        (dict, {"any": [1]}, False),
        (Tree, {"name": "a"}, True),
        (Tree, {"label": "a", "age": 3}, True),
        (Tree, {"label": {"text": "a"}}, True),
        (Tree, [{"label": "a"}], True),
        (Tree, '{"label": "a"}', True),
        (Forest, {"trees": [{"label": "a"}] * 50 + [{"name": "b"}]}, True),
        (list[Tree], {"rows": []}, True),
        (dict[str, Tree], {"oak": {"name": "a"}}, True),
        (str, {"text": "a"}, True),
    ],
)
def test_a_value_contradicts_a_shape_if_it_is_read_in_another_way(hint, value, contradicts):
    assert declared(hint).is_contradicted_by(value) is contradicts


def test_an_open_record_is_contradicted_only_by_a_value_with_none_of_its_fields():
    shape = Shape.of({"properties": {"id": {}}, "additionalProperties": True})
    assert [shape.is_contradicted_by(each) for each in ({"id": 1, "b": 2}, {}, {"b": 2})] == [False, False, True]
