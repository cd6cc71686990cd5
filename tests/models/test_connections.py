import asyncio
import gc

import pytest
from mock_provider import ALL_WIRES, Fail, MockProvider
from support import until

from surefoot import Agent
from surefoot.models.base import Message, Request
from surefoot.models.hosted import HostedModel

HELLO = Request("", [Message("user", "Hello")])


def all_closed(provider):
    return all(each.fileno() == -1 for each in provider.connections)


@pytest.mark.parametrize("wire", ALL_WIRES)
def test_calls_on_one_loop_share_a_connection_which_closes_with_the_loop(wire):
    async def three_calls():
        return [(await model.complete(HELLO)).text for _ in range(3)]

    with MockProvider(wire, lambda _: "ok") as provider:
        model = HostedModel(provider.model, provider.env)
        for loops in (1, 2):
            assert asyncio.run(three_calls()) == ["ok"] * 3
            assert len(provider.connections) == loops
            until(lambda: all_closed(provider))


@pytest.mark.parametrize("wire", ALL_WIRES)
def test_a_kept_connection_that_the_server_has_closed_fails_no_call(wire):
    async def two_calls():
        first = await model.complete(HELLO)
        provider.hang_up()
        return first.text, (await model.complete(HELLO)).text

    with MockProvider(wire, ["one", "two"]) as provider:
        model = HostedModel(provider.model, provider.env)
        assert asyncio.run(two_calls()) == ("one", "two")
        assert len(provider.connections) == 2


@pytest.mark.filterwarnings("error")
def test_the_connections_of_a_model_that_is_dropped_close_while_the_loop_goes_on():
    async def call_and_drop():
        await HostedModel(provider.model, provider.env).complete(HELLO)
        gc.collect()
        await asyncio.to_thread(until, lambda: all_closed(provider))

    with MockProvider("openai", ["ok"]) as provider:
        asyncio.run(call_and_drop())
        assert len(provider.connections) == 1


def test_blocking_runs_share_a_connection_and_survive_its_closing_as_a_request_goes_out():
    with MockProvider("anthropic", ["answer(1)", "answer(2)", Fail(None), "answer(3)"]) as provider:
        agent = Agent([], model=provider.model, secrets=provider.env, store=":memory:")
        assert [agent.run("Count.").answer for _ in range(3)] == [1, 2, 3]
        assert len(provider.connections) == 2
