import asyncio

import pydantic_ai as ai
import pytest
from langchain_core.tools import tool as langchain_tool
from pydantic_ai.models.test import TestModel as CallsEveryTool

from surefoot import Agent, Approve, SurefootError, ToolContext, tool
from surefoot.testing import ScriptedModel


def order(item: str) -> str:
    return "PO1"


def agent_of(*replies, tools=(order,)):
    return Agent(tools, model=ScriptedModel(list(replies)), store=":memory:")


@pytest.mark.parametrize("is_async", [False, True])
def test_langchain_and_pydantic_ai_take_it(is_async):
    function = agent_of('answer({"order": order("fig")})', 'answer("Done.")').as_tool("shop", is_async=is_async)
    wrapped = langchain_tool(function, parse_docstring=True)
    assert (wrapped.name, list(wrapped.args)) == ("shop", ["goal"])
    assert "order" in wrapped.description
    assert asyncio.run(wrapped.ainvoke({"goal": "Order a fig"})) == '{"order": "PO1"}'
    assert asyncio.run(ai.Agent(CallsEveryTool(), tools=[function]).run("Go")).output == '{"shop":"Done."}'


def test_a_run_that_is_not_done_says_so_and_what_it_has_changed():
    careful = tool(lambda: 1, name="refund", approval=True)
    function = agent_of('order("fig")\ngive_up("No yaks.")', "answer(refund())", tools=[order, careful]).as_tool()
    failed, waiting = function("Order a fig and a yak"), function("Refund it")
    assert all(part in failed for part in ("Not done", "No yaks.", "already made changes: order"))
    assert all(part in waiting for part in ("waits for a person", "refund()"))


def test_a_name_that_providers_refuse_is_refused():
    with pytest.raises(SurefootError, match="letters"):
        agent_of().as_tool("the shop")


def test_a_sleeping_run_is_not_said_to_wait_for_a_person():
    said = agent_of("import time\ntime.sleep(3600)\nanswer(1)").as_tool()("Wait an hour")
    assert "sleeps until" in said and "person" not in said


def whose(context: ToolContext) -> list:
    return [context.scope, context.deps]


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("wrap", [lambda function: function, langchain_tool, ai.Tool])
def test_as_another_agent_s_tool_it_has_that_run_s_scope_and_deps(is_async, wrap):
    inner = Agent([whose], model=ScriptedModel(lambda _: "answer(whose())"), store=":memory:", memory=True)
    outer = agent_of(tools=[wrap(inner.as_tool("inner", is_async=is_async))])
    for who in ("ann", "bob"):
        assert (
            outer.run(plan="answer(inner('Who?'))", scope=who, deps=who.upper()).answer == f'["{who}", "{who.upper()}"]'
        )
    assert [run.scope for run in inner.runs()] == ["bob", "ann"]


def test_a_scope_of_its_own_does_not_get_the_caller_s_deps():
    inner = agent_of("answer(whose())", "answer(whose())", tools=[whose])
    assert inner.as_tool(scope="ann", deps=1)("Who?") == '["ann", 1]'
    outer = agent_of(tools=[inner.as_tool("inner", scope="staff")])
    assert outer.run(plan="answer(inner('Who?'))", scope="ann", deps=1).answer == '["staff", null]'


def test_a_run_that_a_tool_starts_stays_in_its_scope():
    inner = agent_of(tools=[whose])
    outer = agent_of(tools=[tool(lambda: inner.run(plan="answer(whose())").answer, name="nested")])
    assert outer.run(plan="answer(nested())", scope="ann").answer == ["ann", None]
    assert inner.run(plan="answer(whose())").answer == outer.run(plan="answer(nested())").answer == [None, None]


def test_it_tells_the_changes_that_wait_and_those_that_were_left_out():
    plan = "for n in range({}):\n    order(str(n))\nanswer('All done.')"

    def said(approve, *replies):
        return Agent([order], model=ScriptedModel(replies), store=":memory:", approve=approve).as_tool()("Order")

    assert "2  order(item='1')" in said("writes", plan.format(2))
    assert "Not all of its changes are shown" in said("writes", plan.format(500))
    assert "order(item='1') was not made" in said(lambda *_: Approve(only=[1]), plan.format(2), "answer('Done.')")
