"""Forms from types: their controls, what is read from them, and their faults."""

from datetime import date
from decimal import Decimal
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from surefoot.tools.result_types import Expected
from surefoot.views.forms import Form


class Line(BaseModel):
    item: str
    count: int = Field(1, ge=1)
    note: str | None = None


class Tree(BaseModel):
    name: str
    parts: list["Tree"] = []


def form_for(hint, **given):
    return Form(hint if isinstance(hint, dict) else Expected.of(hint).schema, **given)


@pytest.mark.parametrize(
    ("hint", "typed", "value"),
    [
        (str | None, "90210", "90210"),
        (str | None, None, None),
        (str, "true", "true"),
        (int | None, " ", None),
        (int | None, "0", 0),
        (int, " 9007199254740993 ", 9007199254740993),
        (float, "-.5", -0.5),
        (Decimal, "19.90", Decimal("19.90")),
        (int | str, "7", 7),
        (int | str, "007", "007"),
        (bool | None, 1, False),
        (bool | None, None, None),
        (Literal["a", "b"] | None, 0, "a"),
        (Literal["a", None], None, None),
        (date, "2026-02-28", "2026-02-28"),
        (list[str], ["1", None, "b"], ["1", "b"]),
        (list[str], [None], []),
        (list[int] | None, [None], None),
        (list[Literal["a", "b", "c"]], [2, 0], ["c", "a"]),
        (tuple[int, str], ["1", "1"], [1, "1"]),
        (dict[str, float], [["a", "1.5"], [None, None]], {"a": 1.5}),
        (list[Line], [["fig", None, None]], [{"item": "fig", "note": None}]),
        (Line | None, [None, None, None], None),
        (int | list[int], {"branch": 1, "typed": ["3"]}, [3]),
        (Tree, ["a", [["b", None]]], {"name": "a", "parts": [{"name": "b"}]}),
        ({}, '{"a": [1]}', {"a": [1]}),
        ({}, "NaN", "NaN"),
        ({"oneOf": [{"const": "r", "title": "Red"}, {"const": "g", "title": "Green"}]}, 1, "g"),
    ],
)
def test_what_is_typed_is_read_as_its_type_says(hint, typed, value):
    form = form_for(hint)
    read = form.read(typed)
    assert (form.faults, read, type(read)) == ([], value, type(value))


@pytest.mark.parametrize(
    ("hint", "typed", "path", "text"),
    [
        (str, " ", (), "Fill this in."),
        (int, "1.5", (), "Enter a whole number, such as 12."),
        (float, "1,250", (), "Enter a number, such as 1250.5, with no commas."),
        (float, "1e999", (), "Enter a number, such as 1250.5."),
        (date, "2026-02-30", (), "Enter a date."),
        (bool, None, (), "Choose one."),
        (Annotated[str, Field(max_length=2)] | None, "abc", (), "This must be 2 or fewer characters long."),
        (set[int], ["1", "1"], (), "This must be a list with no repeats."),
        (list[Line], [[None, None, None], ["fig", "0", None]], (1, 1), "This must be at least 1."),
        (Line | None, [None, "2", None], (0,), "Fill this in."),
        (dict[str, int], [["a", "1"], ["a", "2"]], (1, 0), "This name is here twice."),
        (Line, "text", (), "This form is out of date. Load the page again."),
    ],
)
def test_a_fault_is_in_plain_words_and_leads_to_its_field(hint, typed, path, text):
    (form := form_for(hint)).read(typed)
    assert form.faults == [{"path": path, "text": text}]


def test_fields_have_labels_hints_and_defaults():
    data = form_for(Line).data()
    assert data["typed"] == [None, "1", None]
    shown = [(part["label"], part["control"], part["hint"], part["is_optional"]) for part in data["field"]["parts"]]
    assert shown == [("Item", "text", "", False), ("Count", "number", "At least 1.", True), ("Note", "text", "", True)]


def test_an_amendment_keeps_what_was_not_touched():
    lines = [{"item": "a\r\nb", "note": ""}, {"item": "", "count": 2.0}]
    typed = (form := form_for(list[Line], value=lines)).data()["typed"]
    typed[0][0] += "\nc"
    typed[1][2] = "by air"
    assert repr(form.read(typed)) == repr([{"item": "a\r\nb\r\nc", "note": ""}, lines[1] | {"note": "by air"}])
    assert form.read([False, typed[1]]) == [lines[1] | {"note": "by air"}]


@pytest.mark.parametrize(
    ("hint", "old", "typed", "new"),
    [({}, "1", "2", "2"), ({}, Decimal(1), "2", Decimal(2)), (Line, {"other": 1}, '{"other": 2}', {"other": 2})],
)
def test_a_value_that_its_schema_does_not_describe_keeps_its_kind(hint, old, typed, new):
    assert repr(form_for(hint, value=old).read(typed)) == repr(new)


def test_a_value_that_cannot_be_typed_has_no_form():
    with pytest.raises(LookupError):
        form_for({}, value=[b"bytes"])
