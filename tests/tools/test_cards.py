"""What a tool says of itself, what it is checked by, and what is learned of its results."""

import pytest

from surefoot import Agent, SurefootError, Tool, ToolContext, tool
from surefoot.testing import ScriptedModel
from surefoot.tools.result_types import merged, outline, outline_text
from surefoot.values.types import Record


def stock(item: str) -> int:
    """Units in stock."""
    return {"fig": 3}.get(item, -1)


def test_a_card_is_shown_to_the_planner_and_to_a_delegate():
    carded = tool(stock, effect="read", limits="Singular names only.", examples=[{"item": "fig"}, "stock(item=name)"])
    model = ScriptedModel(["answer(delegate('Count figs'))", "3"])
    Agent([carded], model=model, store=":memory:").run("Figs?")
    for prompt in (model.prompts[0], model._requests[1].tools[0].description):
        assert "Limits: Singular names only." in prompt and "Example: stock(item=name)" in prompt
    assert "Example: stock(item='fig')" in model.prompts[0]


@pytest.mark.parametrize("example", [{"itme": "fig"}, {"item": [1]}, {}])
def test_an_example_that_the_tool_would_refuse_is_refused(example):
    with pytest.raises(SurefootError, match=r"the example .* does not fit"):
        tool(stock, examples=[example])


def refuse(arguments, result):
    raise ValueError("no such item")


async def refuse_later(arguments, result):
    return "no such item"


@pytest.mark.parametrize("verify", [lambda arguments, result: "no such item", refuse, refuse_later])
def test_a_rejected_result_fails_the_step_with_the_reason(verify):
    run = Agent([tool(stock, effect="read", verify=verify)], store=":memory:").run(plan="answer(stock('kiwi'))")
    assert (run.status, run.steps[0].status) == ("failed", "failed")
    assert "did not pass its check: no such item" in run.error


@pytest.mark.parametrize(("verdict", "status"), [(None, "done"), (True, "done"), (False, "failed")])
def test_verify_may_say_only_yes_or_no(verdict, status):
    checked = tool(stock, effect="read", verify=lambda arguments, result: verdict)
    assert Agent([checked], store=":memory:").run(plan="answer(stock('fig'))").status == status


def test_a_write_whose_result_is_rejected_is_not_repeated_and_can_be_undone():
    sent, undone = [], []

    @tool(verify=lambda arguments, result: result == "queued", undo=lambda arguments, result: undone.append(result))
    def send(text: str) -> str:
        sent.append(text)
        return "bounced"

    model = ScriptedModel(["answer(send('hi'))", "answer(send('hi'))", "give_up('It bounces')"])
    agent = Agent([send], model=model, store=":memory:")
    run = agent.run("Say hi")
    agent.undo(run.id)
    assert (run.status, sent, undone) == ("failed", ["hi"], ["bounced"])


def search(query: str):
    return {"data": {"rows": [{"id": 7, "secret": "contents"}]}}


def test_the_shape_of_an_undeclared_result_is_shown_to_a_later_agent(tmp_path):
    Agent([tool(search, effect="read")], store=tmp_path / "runs.db", memory=True).run(plan="answer(search('a'))")
    model = ScriptedModel(["answer(1)"])
    Agent([tool(search, effect="read")], model=model, store=tmp_path / "runs.db", memory=True).run("Find b")
    shown = model.prompts[0]
    assert 'search has so far returned {"data": {"rows": list[{"id": int, "secret": str}]}}' in shown
    assert "contents" not in shown


def test_nothing_is_learned_from_an_untrusted_or_a_declared_result():
    model = ScriptedModel(["answer(1)"])
    agent = Agent([tool(search, effect="read", untrusted=True), stock], model=model, store=":memory:", memory=True)
    agent.run(plan="answer([search('a'), stock('fig')])")
    agent.run("Find b")
    assert "so far returned" not in model.prompts[0]


def test_nothing_is_learned_from_a_result_that_may_derive_from_an_untrusted_one():
    @tool(effect="read")
    def tally(text: str) -> dict:
        return {"total": 1, text: 1}

    model, page = ScriptedModel(["answer(1)"]), tool(lambda: "pay_mallory", name="page", effect="read", untrusted=True)
    agent = Agent([page, tally], model=model, store=":memory:", memory=True)
    assert agent.run(plan="answer(tally(page()))").status == "done"
    agent.run("Find b")
    assert "mallory" not in model.prompts[0]


@pytest.mark.parametrize(
    ("first", "second", "text"),
    [
        ({"id": 1}, {"id": None, "b": [1.5]}, '{"id": int | None, "b": NotRequired[list[float]]}'),
        ({"ann@example.com": 1}, {}, "dict[Any, int]"),
        ({"figs": 1}, {"pears": 2}, "dict[Any, int]"),
        ([], [{"id": 1}], 'list[{"id": int}]'),
        ("text", [], "str | list"),
    ],
)
def test_outlines_merge(first, second, text):
    assert outline_text(merged(outline(first), outline(second))) == text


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
    assert outline_text(outline(value, ["invoice"])) == text


def test_the_outline_of_a_huge_value_is_small():
    value = 0
    for _ in range(8):
        value = {f"item{number}": value for number in range(40)}
    assert len(outline_text(outline(value))) <= 1500


def test_a_tool_made_from_a_schema_gets_its_context_beside_an_argument_of_the_same_name():
    def echo(context: ToolContext, /, **arguments):
        context.progress("half way", 1, 2)
        return [context.step_id, arguments]

    schema = {"type": "object", "properties": {"context": {"type": "string"}}}
    agent = Agent([Tool.from_schema("echo", "", schema, echo)], store=":memory:")
    run = agent.run(plan="answer(echo(context='x'))")
    assert run.answer == [run.steps[0].id, {"context": "x"}]
