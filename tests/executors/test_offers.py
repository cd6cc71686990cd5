"""Tools whose schemas a provider would refuse are offered in a form that it takes, and called as they are."""

import re

import pytest
from jsonschema import Draft202012Validator

from surefoot import Agent, Tool
from surefoot.models.base import ToolCall
from surefoot.testing import ScriptedModel

TEXT = {"type": "string"}


def record(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


def delegated(schema, arguments):
    """The offer, the run, and the arguments that the tool got. `arguments` gets the offered properties."""
    got = []
    find = Tool.from_schema("find", "Find.", schema, lambda **given: got.append(given), effect="read")

    def first_turn(_):
        return ToolCall("", "find", arguments(list(model._requests[0].tools[0].parameters["properties"])))

    model = ScriptedModel([first_turn, "done"])
    run = Agent([find], model=model, store=":memory:").run(plan='answer(delegate("Find it."))')
    [offer] = model._requests[0].tools
    assert offer.parameters["type"] == "object"
    assert not offer.parameters.keys() & {"allOf", "anyOf", "oneOf", "not", "enum", "$ref"}
    assert all(re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", name) for name in offer.parameters["properties"])
    return offer, run, got


def test_odd_names_are_aliased_and_the_tool_gets_its_own():
    names = ["DateSent<", "DateSent>", "DateSent_", "$filter", "ids[]", "名前", "住所", "x" * 80, "x" * 81, "a.b-c"]
    offer, run, got = delegated(
        record(**dict.fromkeys(names, TEXT)), lambda aliases: dict(zip(aliases, names, strict=True))
    )
    assert got == [run.steps[1].arguments] == [dict(zip(names, names, strict=True))]
    assert offer.parameters["required"] == list(offer.parameters["properties"])
    assert {"DateSent_", "a.b-c"} < offer.parameters["properties"].keys()
    assert "stands for 'DateSent<'" in offer.description


def test_an_argument_given_under_both_its_names_is_refused():
    _, _, got = delegated(record(**{"ids[]": TEXT}), lambda aliases: {aliases[0]: "1", "ids[]": "2"})
    assert got == []


CARD, BANK = record(kind={"const": "card"}, number=TEXT), record(kind={"const": "bank"}, iban=TEXT)
JOINED = {
    "oneOf": {"oneOf": [CARD, BANK]},
    "anyOf of references": {"anyOf": [{"$ref": "#/$defs/a"}, {"$ref": "#/$defs/b"}], "$defs": {"a": CARD, "b": BANK}},
    "allOf": {"allOf": [record(kind=TEXT), record(iban=TEXT)]},
    "a reference": {"$ref": "#/definitions/bank", "definitions": {"bank": BANK}},
    "a reference into a part": {"allOf": [record(kind=TEXT), record(iban={"$ref": "#/allOf/0/properties/kind"})]},
    "a reference to the whole": {"allOf": [BANK, {"properties": {"backup": {"$ref": "#"}}}]},
    "not": {**BANK, "not": {"required": ["number"]}},
}


@pytest.mark.parametrize("form", JOINED)
def test_a_schema_of_parts_is_offered_as_one_object_that_takes_the_same_calls(form):
    arguments = {"kind": "bank", "iban": "DE89"}
    offer, _, got = delegated(JOINED[form], lambda _: arguments)
    validator = Draft202012Validator(offer.parameters)
    assert got == [arguments]
    assert validator.is_valid(arguments) and not validator.is_valid({"kind": "bank", "iban": 89})
    assert "must also fit" in offer.description


def test_a_rule_that_the_offer_leaves_out_still_holds():
    assert delegated(JOINED["oneOf"], lambda _: {"kind": "bank", "number": "4242"})[2] == []


def test_every_array_is_given_items_and_data_is_left_alone():
    pair = {"type": ["array", "null"], "prefixItems": [TEXT, TEXT]}
    schema = record(default={"anyOf": [pair]}, shape={"type": "object", "default": {"type": "array"}})
    offer, _, _ = delegated(schema, lambda _: {})
    assert offer.parameters["properties"] == schema["properties"] | {"default": {"anyOf": [pair | {"items": {}}]}}
