import asyncio
import gc
import os
import subprocess
import sys
from base64 import b64encode

import httpx2
import pytest
from mock_provider import ALL_WIRES, Fail, MockProvider, Reply
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider
from support import until

from surefoot import Agent
from surefoot.models.base import Message, ModelError, Request
from surefoot.models.hosted import HostedModel

HELLO = Request("", [Message("user", "Hello")])
OBJECTS = {
    "anthropic": (AnthropicModel, AnthropicProvider),
    "openai": (OpenAIResponsesModel, OpenAIProvider),
    "openai-chat": (OpenAIChatModel, OpenAIProvider),
}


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


def test_a_program_that_ends_with_its_connections_open_says_nothing_of_them():
    code = "import surefoot, sys; agent = surefoot.Agent(model=sys.argv[1], store=':memory:'); agent.run('Count.')"
    with MockProvider("openai-chat", ["answer(1)"]) as provider:
        command = [sys.executable, "-c", code, provider.model]
        child = subprocess.run(command, env=os.environ | provider.env, capture_output=True, text=True, timeout=300)
    assert (child.stderr, len(provider.requests)) == ("", 1)


def test_blocking_runs_share_a_connection_and_survive_its_closing_as_a_request_goes_out():
    with MockProvider("anthropic", ["answer(1)", "answer(2)", Fail(None), "answer(3)"]) as provider:
        agent = Agent([], model=provider.model, secrets=provider.env, store=":memory:")
        assert [agent.run("Count.").answer for _ in range(3)] == [1, 2, 3]
        assert len(provider.connections) == 2


@pytest.mark.parametrize("wire", OBJECTS)
def test_a_users_object_gets_a_pool_for_each_loop_and_its_newest_key_is_sent(wire):
    async def two_calls():
        for key in ("first-key", "second-key"):
            own.client.api_key = key
            await model.complete(HELLO)
            assert key in str(provider.requests[-1].headers)

    with MockProvider(wire, lambda _: "ok") as provider:
        model_class, provider_class = OBJECTS[wire]
        own = model_class(provider.name, provider=provider_class(base_url=provider.url, api_key="none"))
        model = HostedModel(own)
        for loops in (1, 2):
            asyncio.run(two_calls())
            assert len(provider.connections) == loops
            until(lambda: all_closed(provider))
        assert not own.client.is_closed()


def test_a_users_own_http_client_carries_the_calls_of_every_loop():
    with MockProvider("openai-chat", ["one", "two"]) as provider:
        client = httpx2.AsyncClient(headers={"X-Team": "blue"})
        own = OpenAIProvider(base_url=provider.url, api_key="none", http_client=client)
        model = HostedModel(OpenAIChatModel(provider.name, provider=own))
        assert [asyncio.run(model.complete(HELLO)).text for _ in range(2)] == ["one", "two"]
        assert [request.headers["x-team"] for request in provider.requests] == ["blue"] * 2


def test_an_objects_own_number_of_retries_is_not_added_to_surefoots():
    with MockProvider("openai-chat", [Fail(500), "ok"]) as provider:
        own = OpenAIProvider(base_url=provider.url, api_key="none")
        model = HostedModel(OpenAIChatModel(provider.name, provider=own, settings={"max_retries": 3}))
        with pytest.raises(ModelError, match="HTTP 500"):
            asyncio.run(model.complete(HELLO))


def test_the_proxy_in_the_environment_is_used(monkeypatch):
    with MockProvider("openai-chat", []) as provider, MockProvider("openai-chat", []) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
        monkeypatch.setenv("no_proxy", "")
        with pytest.raises(ModelError):
            asyncio.run(HostedModel(provider.model, provider.env).complete(HELLO))
        assert [request.path for request in proxy.requests] == [f"{provider.url}/chat/completions"]
        assert not provider.requests


def test_a_password_in_the_address_is_sent():
    with MockProvider("anthropic", ["ok"]) as provider:
        env = provider.env | {"ANTHROPIC_BASE_URL": provider.url.replace("://", "://ann:p%40ss@")}
        assert asyncio.run(HostedModel(provider.model, env).complete(HELLO)).text == "ok"
        assert provider.requests[0].headers["authorization"] == f"Basic {b64encode(b'ann:p@ss').decode()}"


@pytest.mark.parametrize("wire", OBJECTS)
def test_a_burst_of_chunks_does_not_hold_up_the_loop(wire):
    async def pieces_by_turn():
        pieces, counts = [], []
        call = asyncio.create_task(HostedModel(provider.model, provider.env).complete(HELLO, pieces.append))
        while not call.done():
            pieces.clear()
            await asyncio.sleep(0)
            counts.append(len(pieces))
        assert call.result().text == "word " * 500
        return counts

    with MockProvider(wire, [Reply(["word "] * 500)]) as provider:
        assert max(asyncio.run(pieces_by_turn())) <= 32
