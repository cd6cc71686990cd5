"""What other frameworks' tools are given of a run."""

import pydantic_ai as ai
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool as langchain_tool
from support import until

from surefoot import Agent, adapt


def whose(ctx: ai.RunContext[str]) -> str:
    return ctx.deps


def answers(tools, *people):
    agent = Agent(tools, store=":memory:")
    return [agent.run(plan="answer(whose())", scope=who, deps=who.upper()).answer for who in people]


def test_a_pydantic_ai_tool_has_the_run_s_deps_unless_it_was_given_its_own():
    assert answers([whose], "ann", "bob") == ["ANN", "BOB"]
    assert answers(adapt(whose, deps="Acme"), "ann") == ["Acme"]


def test_a_toolset_that_is_made_for_a_run_serves_no_other_and_is_left_when_idle(monkeypatch):
    monkeypatch.setattr("surefoot.tools.adapters.pydantic_ai._IDLE_SECONDS", 0.01)
    left = []

    class Account(ai.FunctionToolset):
        async def for_run(self, ctx):
            made = Account([ai.Tool(lambda: ctx.deps, name="whose")])
            made.owner = ctx.deps
            return made

        async def __aexit__(self, *_):
            left.append(self.owner)

    assert answers([Account()], "ann", "bob", "ann") == ["ANN", "BOB", "ANN"]
    until(lambda: (left.count("ANN"), left.count("BOB")) == (2, 1))


def test_a_langchain_tool_finds_the_context_in_its_config():
    @langchain_tool
    def whose(config: RunnableConfig) -> list:
        """Whose run it is."""
        context = config["configurable"]["surefoot"]
        return [context.scope, context.deps, config["metadata"]]

    assert answers([whose], "ann", "bob") == [["ann", "ANN", {}], ["bob", "BOB", {}]]
