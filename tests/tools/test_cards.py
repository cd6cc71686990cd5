"""What a tool says of itself, what it is checked by, and what is learned of its results."""

import pytest

from surefoot import Agent, SurefootError, Tool, ToolContext, tool
from surefoot.testing import ScriptedModel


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


def test_a_tool_made_from_a_schema_gets_its_context_beside_an_argument_of_the_same_name():
    def echo(context: ToolContext, /, **arguments):
        context.progress("half way", 1, 2)
        return [context.step_id, arguments]

    schema = {"type": "object", "properties": {"context": {"type": "string"}}}
    agent = Agent([Tool.from_schema("echo", "", schema, echo)], store=":memory:")
    run = agent.run(plan="answer(echo(context='x'))")
    assert run.answer == [run.steps[0].id, {"context": "x"}]
