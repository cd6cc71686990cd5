from __future__ import annotations

import dataclasses
import socket
from datetime import date
from typing import Literal, NotRequired, TypedDict

import pytest

from surefoot.errors import SurefootError
from surefoot.tools.result_types import Expected
from surefoot.values.types import Image


class Tree(TypedDict):
    label: str
    children: NotRequired[list[Tree]]


@dataclasses.dataclass
class Forest:
    trees: list[Tree]


def test_an_expected_type_gives_an_instance():
    assert Expected.of(Forest).validate({"trees": []}) == Forest([])
    assert Expected.of(dict[int, date]).validate({"1": "2025-01-02"}) == {1: date(2025, 1, 2)}
    assert Expected.of(dict[int, date]).annotation == "dict[int, date]"
    assert Expected.of(Tree).annotation == '{"label": str, "children": NotRequired[list[{...}]]}'
    assert Expected.of(list[Literal["a", "b"]] | None).annotation == 'list[Literal["a", "b"]] | None'
    with pytest.raises(ValueError, match=r"^The value must be int, not '5'\.$"):
        Expected.of(int).validate("5")
    with pytest.raises(SurefootError, match="has no JSON Schema"):
        Expected.of(socket.socket)


def test_an_expected_schema_accepts_what_its_type_would():
    expected = Expected(Expected.of(dict[str, set[date]]).schema)
    value = {"days": {date(2025, 1, 2)}}
    assert expected.validate(value) is value
    assert repr(Expected({"type": "integer"}).validate(6.0)) == "6"
    with pytest.raises(ValueError, match=r"at \['days'\]\[0\]: must be str, not 1"):
        expected.validate({"days": [1]})


def tree_schema(section):
    link = {"$ref": f"#/{section}/Node"}
    node = {"properties": {"n": {"type": "integer"}, "kids": {"type": "array", "items": link}}, "required": ["n"]}
    return link | {section: {"Node": node}}


@pytest.mark.parametrize("section", ["$defs", "definitions"])
def test_an_expected_tree_is_checked_at_every_depth(section):
    expected = Expected(tree_schema(section))
    assert expected.annotation == '{"n": int, "kids": NotRequired[list[{...}]]}'
    assert expected.validate({"n": 1, "kids": [{"n": 2}]}) == {"n": 1, "kids": [{"n": 2}]}
    with pytest.raises(ValueError, match=r"at \['kids'\]\[0\]\['kids'\]\[0\]: 'n' is a required property"):
        expected.validate({"n": 1, "kids": [{"n": 2, "kids": [{}]}]})


def test_an_expected_typed_dict_refuses_missing_and_unknown_keys():
    expected = Expected.of(Tree)
    assert expected.validate({"label": "a", "children": [{"label": "b"}]})["children"] == [{"label": "b"}]
    for value, reason in [({}, "'label' is missing"), ({"label": "a", "childs": []}, "no such key")]:
        with pytest.raises(ValueError, match=reason):
            expected.validate(value)


@pytest.mark.parametrize("given", [{"type": "integer"}, "int"])
def test_what_is_no_type_is_refused(given):
    with pytest.raises(SurefootError, match="Use a type such as"):
        Expected.of(given)


@pytest.mark.parametrize("value", [b"\xff", float("nan"), object(), {(1, 2): 3}, Image(b"\x89PNG", "image/png")])
def test_any_value_that_misses_a_schema_is_a_value_error(value):
    with pytest.raises(ValueError, match=r"^The value must be list\[int\]"):
        Expected({"type": "array", "items": {"type": "integer"}}).validate(value)
