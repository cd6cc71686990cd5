"""A run's deps, and the instructions and tools that are chosen for it."""

import asyncio

import pytest
from conversations.shop import Shop, echo, say

from surefoot import Approve, SurefootError, ToolContext, tool


class Login:
    def __init__(self, name):
        self.name, self.token = name, "live-token"

    def __repr__(self):
        return self.token


@tool(approval=True)
def pay(context: ToolContext[Login]) -> str:
    return f"{context.deps.name} paid in {context.scope}"


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


def test_deps_are_never_stored_or_shown_and_a_run_does_not_go_on_without_them(shop):
    run = shop.chat(echo, pay).send(say("answer(pay())"), deps=Login("Ana"))
    assert "live-token" not in shop.prompt and "context" not in shop.prompt
    agent = shop.agent(echo, pay)
    agent.decide(run.id, "q1", Approve())
    for go_on in (lambda: agent.resume(run.id), lambda: agent.conversation("c", scope="ana").send("Well?")):
        with pytest.raises(SurefootError, match="deps"):
            go_on()
    assert (agent.resume(run.id, deps=Login("Ana")).answer, len(agent.runs())) == ("Ana paid in ana", 1)
    assert not any(b"live-token" in path.read_bytes() for path in shop.store.parent.iterdir())


def test_a_tool_that_needs_deps_is_not_started_without_them(shop):
    with pytest.raises(SurefootError, match="The tool pay needs deps"):
        shop.chat(echo, pay).send(say("answer(pay())"))
    assert shop.chat().runs == []


def test_a_function_of_the_scope_gives_them_to_whoever_resumes(shop):
    async def login(scope):
        return Login(scope.title())

    runs = [shop.agent(echo, pay, deps=login).run(plan="answer(pay())", scope=scope) for scope in ("ana", "bo")]
    agent = shop.agent(echo, pay, deps=login)
    for run in runs:
        agent.decide(run.id, "q1", Approve())
    assert [agent.resume(run.id).answer for run in runs] == ["Ana paid in ana", "Bo paid in bo"]


def test_each_of_many_runs_at_once_has_its_own_instructions_and_tools(shop):
    async def everyone():
        return await asyncio.gather(
            *(agent.arun(say("answer(refund(1))"), deps=name) for name in ("boss", "guest") * 5)
        )

    agent = shop.agent(
        instructions=lambda context: f"You serve a {context.deps}.",
        tool_filter=lambda context: ["order", "refund"] if context.deps == "boss" else ["order"],
    )
    assert [run.status for run in asyncio.run(everyone())] == ["done", "failed"] * 5
    assert all(("def refund" in prompt) == ("serve a boss" in prompt) for prompt in shop.model.prompts)
    assert shop.changes == ["refund 1"] * 5


@pytest.mark.parametrize("name", ["deps", "instructions", "tool_filter"])
def test_a_function_that_fails_is_named_and_nothing_is_stored(shop, name):
    with pytest.raises(SurefootError, match=f"The function for {name} failed: ZeroDivisionError"):
        shop.chat(**{name: lambda _: 1 / 0}).send("Hello.")
    assert shop.chat().runs == []
