import asyncio
import base64
import json
import socket
import subprocess
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from email.utils import formatdate

import certifi
import pytest
from mock_provider import ALL_WIRES, KEY, SIGNATURE, WIRES, Fail, MockProvider, Reply

from surefoot.models.base import Message, Model, ModelError, Request, ToolCall, ToolOffer, Usage
from surefoot.models.hosted import HostedModel
from surefoot.models.retry import RetryPolicy
from surefoot.values.types import Image

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

HELLO = Request("Be brief.", [Message("user", "Hello")])
FREE_FORM = {"type": "object", "properties": {"record": {"type": "object"}, "note": {"type": "string"}}}
TOOLS = [ToolOffer("save", "Save a record.", FREE_FORM)]
PICTURE = Image(b"\x89PNG\r\n\x1a\n a picture")


@pytest.fixture(params=ALL_WIRES)
def wire(request):
    return request.param


@pytest.fixture(autouse=True)
def one_certificate(tmp_path, monkeypatch):
    """Google's SDK loads them all several times for each client, which takes longer than a test. None is used."""
    end = "-----END CERTIFICATE-----\n"
    (tmp_path / "one.pem").write_text(certifi.contents().partition(end)[0] + end)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "one.pem"))


def model_of(provider, **settings):
    return HostedModel(provider.model, provider.env | settings)


def ask(model, request=HELLO, on_text=None):
    return asyncio.run(model.complete(request, on_text))


def failure_of(model, request=HELLO):
    with pytest.raises(ModelError) as caught:
        ask(model, request)
    assert str(caught.value).isprintable()
    return caught.value


def ask_patiently(model):
    async def no_sleep(_):
        pass

    return asyncio.run(RetryPolicy(sleep=no_sleep).call(lambda: model.complete(HELLO)))


def users_own(provider, key=KEY, **options):
    """The model as a user would build it, with every default of its SDK."""
    from pydantic_ai.models import infer_model
    from pydantic_ai.providers import infer_provider_class

    built = infer_model(provider.model, lambda name: infer_provider_class(name)(base_url=provider.url, api_key=key))
    return type(built)(built.model_name, provider=built.provider, **options)


@pytest.mark.parametrize("wire", [*ALL_WIRES, "vllm"])
def test_text_streams_and_reasoning_does_not(wire):
    pieces = []
    with MockProvider(wire, [Reply(["Hé", "llo ", "✓"], thinking="draft()")]) as provider:
        reply = ask(model_of(provider), on_text=pieces.append)
    assert pieces == ["Hé", "llo ", "✓"]
    assert (reply.text, reply.usage, reply.cut_off, reply.calls) == ("Héllo ✓", Usage(1, 11, 7, 0.0), False, ())
    [sent] = provider.requests
    assert sent.text.count("Be brief.") == 1
    assert KEY in sent.headers["x-goog-api-key" if wire == "google" else "authorization"]


def test_a_piece_arrives_before_the_reply_ends(wire):
    rest = threading.Event()
    with MockProvider(wire, [Reply(["one ", "two"], hold=rest, hold_after=1)]) as provider:
        assert ask(model_of(provider), on_text=lambda _: rest.set()).text == "one two"


def test_what_the_listener_raises_is_not_the_models_failure(wire):
    def listener(_):
        raise KeyError("enough")

    with MockProvider(wire, ["one"]) as provider, pytest.raises(KeyError, match="enough"):
        ask(model_of(provider), on_text=listener)


@pytest.mark.parametrize("text", ["x = 1\n", ""])
def test_a_reply_out_of_tokens_is_cut_off(wire, text):
    with MockProvider(wire, [Reply(text, thinking="Hm.", finish="length")]) as provider:
        reply = ask(model_of(provider))
    assert (reply.text, reply.cut_off) == (text, True)


def test_parallel_calls_and_their_results_make_the_round_trip(wire):
    calls = [("save", {"record": {"a": [1, None]}}), ("save", {})]
    name = "gpt-6.2-sol" if wire == "openai" else "mock-1"
    with MockProvider(wire, [Reply("Saving.", calls, thinking="Both."), "Saved."], name) as provider:
        first = ask(model_of(provider), Request("Be brief.", HELLO.messages, TOOLS))
        assert first.calls == (ToolCall("call_0", *calls[0]), ToolCall("call_1", *calls[1]))
        said = Message("assistant", first.text, calls=first.calls, native=first.native)
        results = [Message("tool", f"result of {call.id}", answers=call) for call in first.calls]
        second = ask(model_of(provider), Request("Be brief.", [*HELLO.messages, said, *results], TOOLS))
    assert second.text == "Saved."
    sent = provider.requests[1]
    assert sent.text.count("Be brief.") == 1
    for call in first.calls:
        assert sent.text.splitlines().count(call.id) == 2
        assert f"result of {call.id}" in sent.text
    assert (SIGNATURE in sent.text) == (wire in ("openai", "anthropic", "google"))


def test_calls_are_sent_back_without_a_usable_native_form(wire):
    call = ToolCall("call_9", "save", {"note": "remember me"})
    history = [Message("assistant", "", calls=[call], native="not ours"), Message("tool", "ok", answers=call)]
    with MockProvider(wire, ["Saved."]) as provider:
        ask(model_of(provider), Request("", [*HELLO.messages, *history], TOOLS))
    assert "remember me" in provider.requests[0].text


@pytest.mark.parametrize("wire", WIRES)
def test_arguments_that_are_no_json_object_stay_text(wire):
    with MockProvider(wire, [Reply(calls=[("save", '{"note": oops'), ("save", "[1]"), ("save", "")])]) as provider:
        reply = ask(model_of(provider), Request("", HELLO.messages, TOOLS))
    assert [call.arguments for call in reply.calls] == ['{"note": oops', "[1]", {}]


def test_a_free_form_object_stays_free(wire):
    with MockProvider(wire, ["ok"]) as provider:
        ask(model_of(provider), Request("", HELLO.messages, TOOLS))
    [tool] = provider.requests[0].body["tools"]
    [tool] = tool.get("functionDeclarations") or [tool.get("function", tool)]
    [schema] = [value for name, value in tool.items() if name.startswith(("parameters", "input_schema"))]
    assert not tool.get("strict")
    assert not schema.get("required")
    assert schema["properties"]["record"].get("additionalProperties", True) is True


def test_images_reach_the_model_from_users_and_tools(wire):
    call = ToolCall("call_0", "save", {})
    messages = [
        Message("user", "Look", images=[PICTURE]),
        Message("assistant", "", calls=[call]),
        Message("tool", "A chart", images=[PICTURE], answers=call),
    ]
    with MockProvider(wire, ["Nice."]) as provider:
        ask(model_of(provider), Request("", messages, TOOLS))
    assert provider.requests[0].text.count(base64.b64encode(PICTURE.data).decode()) == 2


def test_a_file_name_that_is_not_utf8_can_be_sent(wire):
    with MockProvider(wire, ["ok"]) as provider:
        ask(model_of(provider), Request("caf\udce9.csv", [Message("user", "caf\udce9.csv")]))
    assert provider.requests[0].text.count(r"caf\udce9.csv") == 2


@pytest.mark.parametrize("wire", [*ALL_WIRES, "vllm"])
def test_openai_is_told_to_store_nothing_and_others_get_no_such_field(wire):
    with MockProvider(wire, ["ok", "ok"]) as provider:
        ask(model_of(provider))
        ask(HostedModel(users_own(provider)))
    expected = False if wire.startswith("openai") else None
    assert [request.body.get("store") for request in provider.requests] == [expected] * 2


@pytest.mark.parametrize("wire", ["openai", "openai-chat"])
def test_azure_is_told_to_store_nothing(wire):
    from pydantic_ai.providers.azure import AzureProvider

    with MockProvider(wire, ["ok"]) as provider:
        own = users_own(provider)
        assert ask(HostedModel(type(own)("mock-1", provider=AzureProvider(openai_client=own.client)))).text == "ok"
    assert provider.requests[0].body["store"] is False


def test_a_user_can_have_openai_store_requests():
    with MockProvider("openai", ["ok"]) as provider:
        ask(HostedModel(users_own(provider, settings={"openai_store": True})))
    assert provider.requests[0].body["store"] is True


@pytest.mark.parametrize(
    "refusal",
    [
        Fail(400, 'Invalid JSON payload received. Unknown name "store": Cannot find field.'),
        Fail(422, body='{"detail": [{"loc": ["body", "store"], "msg": "Extra inputs are not permitted"}]}'),
    ],
)
def test_a_server_that_lacks_the_field_store_is_sent_it_once(refusal):
    async def twice(model):
        return [(await model.complete(HELLO)).text for _ in range(2)]

    with MockProvider("openai-chat", lambda received: refusal if "store" in received.body else "ok") as provider:
        assert asyncio.run(twice(model_of(provider))) == ["ok", "ok"]
    assert ["store" in request.body for request in provider.requests] == [True, False, False]


def test_one_fallback_that_lacks_the_field_store_does_not_turn_storage_on_at_another():
    from pydantic_ai.models.fallback import FallbackModel

    async def twice(model):
        with pytest.raises(ModelError):
            await model.complete(HELLO)
        return (await model.complete(HELLO)).text

    lacking = MockProvider("openai-chat", lambda _: Fail(400, "Unknown parameter: store"))
    with lacking, MockProvider("openai", [Fail(503), "ok"]) as openai:
        assert asyncio.run(twice(HostedModel(FallbackModel(users_own(lacking), users_own(openai))))) == "ok"
    assert [request.body.get("store") for request in openai.requests] == [False, False]


def test_no_other_refusal_turns_storage_on():
    refusal = Fail(400, "Item 'rs_1' not found. Items are not persisted when `store` is set to false.")
    with MockProvider("openai", [refusal, "ok"]) as provider:
        model = model_of(provider)
        assert "rejected" in str(failure_of(model))
        ask(model)
    assert [request.body["store"] for request in provider.requests] == [False, False]


@pytest.mark.parametrize("signature", [SIGNATURE, None])
def test_reasoning_goes_back_to_openai_whole_or_not_at_all(signature):
    script = [Reply(calls=[("save", {})], thinking="Hm.", signature=signature), "Saved."]
    with MockProvider("openai", script, "gpt-6.2-sol") as provider:
        first = ask(model_of(provider), Request("", HELLO.messages, TOOLS))
        said = Message("assistant", "", calls=first.calls, native=first.native)
        result = Message("tool", "ok", answers=first.calls[0])
        ask(model_of(provider), Request("", [*HELLO.messages, said, result], TOOLS))
    assert "reasoning.encrypted_content" in provider.requests[0].body["include"]
    reasoning = [item for item in provider.requests[1].body["input"] if item.get("type") == "reasoning"]
    assert [item["encrypted_content"] for item in reasoning] == ([SIGNATURE] if signature else [])


def test_anthropic_takes_a_gateways_token_and_hides_it(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "the-key-for-anthropic-itself")
    with MockProvider("anthropic", [Fail(401, "No such token: tok-123456789")]) as provider:
        secrets = {"ANTHROPIC_BASE_URL": provider.url, "ANTHROPIC_AUTH_TOKEN": "tok-123456789"}
        error = failure_of(HostedModel(provider.model, secrets))
    assert provider.requests[0].headers["authorization"] == "Bearer tok-123456789"
    assert "No such token: [key]). Check ANTHROPIC_AUTH_TOKEN" in str(error)


def test_a_half_installed_sdk_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "pydantic_ai.providers.anthropic", None)
    with MockProvider("anthropic", []) as provider:
        assert "pip install 'pydantic-ai-slim[anthropic]'" in str(failure_of(model_of(provider)))


def test_anthropic_caches_the_prefix_and_has_room_to_answer():
    with MockProvider("anthropic", ["ok"]) as provider:
        ask(model_of(provider))
    body = provider.requests[0].body
    assert body["system"][-1]["cache_control"]["type"] == "ephemeral"
    assert "cache_control" not in json.dumps(body["messages"])
    assert body["max_tokens"] >= 16_000


def test_settings_reach_the_provider(wire):
    with MockProvider(wire, ["ok"]) as provider:
        ask(model_of(provider), Request("", HELLO.messages, temperature=0.0, max_tokens=77))
    body = provider.requests[0].body
    body = body.get("generationConfig", body)
    assert body.get("temperature") == (None if wire == "anthropic" else 0)
    assert [value for name, value in body.items() if name.startswith("max")] == [77]


@pytest.mark.parametrize(("wire", "name"), [("anthropic", "claude-sonnet-5-5"), ("openai", "gpt-6.2-sol")])
def test_a_known_model_has_a_price_and_a_window_and_gets_no_setting_that_it_refuses(wire, name):
    with MockProvider(wire, ["ok", Reply("ok", usage=None)], name) as provider:
        model = model_of(provider)
        assert 0 < ask(model, Request("", HELLO.messages, temperature=0.0)).usage.cost < 0.01
        assert ask(model).usage.cost > 0
    assert model.window > Model.window
    assert "temperature" not in provider.requests[0].body


def test_missing_usage_is_estimated(wire):
    with MockProvider(wire, [Reply("word " * 100, usage=None)]) as provider:
        model = model_of(provider)
        usage = ask(model, Request("word " * 400, [Message("user", "word " * 600)])).usage
    assert 1000 <= usage.input_tokens <= 1500
    assert 100 <= usage.output_tokens <= 150


@pytest.mark.parametrize(
    ("wire", "name", "settings", "cost", "priced"),
    [
        ("openai-chat", "mock-1", {}, 0, False),
        ("openai-chat", "mock-1", {"SUREFOOT_MODEL_PRICE": "3, 15"}, 18, True),
        ("openai-chat", "mock-1", {"SUREFOOT_MODEL_PRICE": "0,0"}, 0, True),
        ("openai-chat", "gpt-4o", {"SUREFOOT_MODEL_PRICE": "0,0"}, 12.5, True),
        ("vllm", "mock-1", {}, 0, True),
    ],
)
def test_a_reply_says_whether_its_cost_is_known(wire, name, settings, cost, priced):
    with MockProvider(wire, [Reply("ok", usage=(10**6, 10**6))], name) as provider:
        reply = ask(model_of(provider, **settings))
    assert (reply.usage.cost, reply.priced) == (cost, priced)


@pytest.mark.parametrize(("name", "cost"), [("acme/new", 0.5), ("openai/gpt-4o", 0.5), ("openai/gpt-4o", 0)])
def test_the_cost_that_a_provider_reports_comes_first(name, cost):
    from pydantic_ai.models.openrouter import OpenRouterModel
    from pydantic_ai.providers.openrouter import OpenRouterProvider

    with MockProvider("openai-chat", [Reply("ok", cost=cost)], name) as provider:
        client = users_own(provider).client
        reply = ask(HostedModel(OpenRouterModel(name, provider=OpenRouterProvider(openai_client=client))))
    assert (reply.usage.cost, reply.priced) == (cost, True)


@pytest.mark.parametrize(("name", "cost"), [("mock-1", 0.5), ("gpt-4o", 0.5), ("gpt-4o", 0)])
def test_any_server_of_chat_completions_may_report_the_cost(name, cost):
    with MockProvider("openai-chat", [Reply("ok", cost=cost)], name) as provider:
        reply = ask(model_of(provider))
    assert (reply.usage.cost, reply.priced) == (cost, True)


def test_a_price_that_is_set_later_is_seen(monkeypatch):
    with MockProvider("openai-chat", [Reply("ok", usage=(10**6, 10**6))] * 2, "mock-1") as provider:
        model = model_of(provider)
        assert not ask(model).priced
        monkeypatch.setenv("SUREFOOT_MODEL_PRICE", "3,15")
        assert ask(model).usage.cost == 18


def test_a_failed_attempt_says_what_it_may_have_been_billed(wire):
    text, request = "word " * 400, Request("", [Message("user", "word " * 800)])
    begun = [Reply([text], usage=(1000, 500), breaks=how) for how in ("drop", "close", "error")]
    begun += [Reply([text], usage=(1000, 500), finish="filter")]
    begun += [Reply([text], usage=(1000, 500), hold=threading.Event(), hold_after=1)]
    unanswered, refused = [Fail(None), Fail(504)], [Fail(status) for status in (400, 401, 429, 503)]
    with MockProvider(wire, [*begun, *unanswered, *refused]) as provider:
        model = model_of(provider, SUREFOOT_MODEL_PRICE="1000,1000", SUREFOOT_MODEL_TIMEOUT="1")
        assert [failure_of(model, request).usage.cost for _ in begun] == pytest.approx([1.5] * 5, rel=0.01)
        assert [failure_of(model, request).usage.cost for _ in unanswered] == pytest.approx([1] * 2, rel=0.01)
        assert [failure_of(model, request).usage for _ in refused] == [None] * 4


@pytest.mark.parametrize(
    ("wire", "name", "served", "assumed", "window"),
    [
        ("ollama", "qwen3", 32_768, "", 32_768),
        ("ollama", "qwen3", 2048, "50000", 2048),
        ("ollama", "qwen3", None, "", 4096),
        ("ollama", "qwen3", None, "50000", 50_000),
        ("ollama", "qwen3:480b-cloud", 4096, "", 131_072),
        ("vllm", "qwen3", 16_384, "", 16_384),
        ("vllm", "qwen3-lora", 16_384, "", 16_384),
        ("vllm", "qwen3", None, "", Model.window),
        ("openai-chat", "qwen3", None, "", Model.window),
        ("openai-chat", "qwen3", None, "50000", 50_000),
        ("openai-chat", "gpt-4o", None, "50000", 128_000),
    ],
)
def test_the_window_is_the_one_that_the_server_really_gives(wire, name, served, assumed, window):
    with MockProvider(wire, [], name, served) as provider:
        settings = {"SUREFOOT_MODEL_WINDOW": assumed}
        assert model_of(provider, **settings).window == HostedModel(users_own(provider), settings).window == window
        assert HostedModel(users_own(provider, profile={"context_window": 777}), settings).window == 777


def test_ollama_is_asked_for_its_window_again_after_a_failure():
    with MockProvider("ollama", [Fail(None)], window=32_768) as provider:
        model = model_of(provider)
        assert model.window == 32_768
        provider.window = 8192
        failure_of(model)
        assert model.window == 8192


def test_the_window_of_a_server_that_is_down_is_not_guessed():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        model = HostedModel("ollama:qwen3", {"OLLAMA_BASE_URL": f"http://me:hunter2@{address}"})
        with pytest.raises(ModelError, match=f"connection failure .* at {address}"):
            _ = model.window


@pytest.mark.parametrize(
    "change", [{}, {"system": "Be briefer."}, {"tools": []}, {"messages": [Message("user", "Hi")]}]
)
def test_claudes_reasoning_goes_back_only_behind_all_that_it_was_written_behind(change):
    request = Request("Be brief.", HELLO.messages, TOOLS)
    with MockProvider("anthropic", [Reply(calls=[("save", {"note": "a fig"})], thinking="Hm."), "Saved."]) as provider:
        first = ask(model_of(provider), request)
        said = Message("assistant", "", calls=first.calls, native=first.native)
        request = replace(request, **change)
        result = Message("tool", "ok", answers=first.calls[0])
        ask(model_of(provider), replace(request, messages=[*request.messages, said, result]))
    assert (SIGNATURE in provider.requests[1].text) == (not change)
    assert "a fig" in provider.requests[1].text


PASSING = {
    "dropped": Reply("x = 1\n", breaks="drop"),
    "closed early": Reply("x = 1\n", breaks="close"),
    "closed at once": Reply(breaks="close"),
    "error event": Reply("x = 1\n", breaks="error"),
    "hung up": Fail(None),
    "empty": Reply(),
    "blank": Reply(" \n", thinking="Hm."),
    "a proxy's page": Fail(502, body="<html>\n<h1>Bad gateway</h1>\x1b[2J" + "x" * 10_000),
    "a page in place of a stream": Fail(200, body="<html>Sign in to this network</html>"),
    "garbled": Fail(200, body='event: message_start\ndata: {"id": \n\n'),
    **{str(status): Fail(status) for status in (408, 429, 500, 503, 529)},
}


@pytest.mark.parametrize("fault", PASSING)
def test_a_passing_fault_is_retried_by_patience_alone(wire, fault):
    with MockProvider(wire, [PASSING[fault], PASSING[fault], "answer(1)"]) as provider:
        model = model_of(provider)
        error = failure_of(model)
        assert error.transient
        assert len(str(error)) < 500
        assert len(provider.requests) == 1
        assert ask_patiently(model).text == "answer(1)"


LASTING = {
    "401": (Fail(401, f"Incorrect API key provided: {KEY}"), r"refused the key.*Check \w+_API_KEY"),
    "403": (Fail(403), "refused the key"),
    "unknown model": (Fail(404, "model: mock-1", "model_not_found"), "mock-1 was not found"),
    "too long": (Fail(400, "Too much.\nReally. prompt is too long: 9 > 8"), "prompt too long"),
    "too long for vLLM": (Fail(400, "This model's maximum context length is 8 tokens."), "prompt too long"),
    "too large": (Fail(413), "prompt too long"),
    "no credit": (Fail(400, "Your credit balance is too low to access the API."), "no quota or credit"),
    "402": (Fail(402), "no quota or credit"),
    "blind": (Fail(400, "image_url is only supported by certain models."), "cannot see images"),
    "blind, as a 500": (Fail(500, "this model is missing data required for image input"), "cannot see images"),
    "rejected": (Fail(400, "Unknown parameter."), r"rejected the request \(HTTP 400: Unknown parameter\)"),
    "filtered": (Reply("x = 1\n", finish="filter"), "declined to answer"),
}


@pytest.mark.parametrize("fault", LASTING)
def test_a_lasting_fault_is_one_line_and_no_retry(wire, fault):
    reply, expected = LASTING[fault]
    with MockProvider(wire, [reply]) as provider, pytest.raises(ModelError, match=expected) as caught:
        ask_patiently(model_of(provider))
    assert not caught.value.transient
    assert len(provider.requests) == 1
    assert str(caught.value).isprintable()
    assert KEY not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("wire", ["openai", "openai-chat"])
def test_spent_quota_is_no_rate_limit(wire):
    with MockProvider(wire, [Fail(429, "You exceeded your current quota.", "insufficient_quota")]) as provider:
        error = failure_of(model_of(provider))
    assert not error.transient
    assert "billing" in str(error)


def test_gemini_has_its_own_words_for_faults():
    google = "type.googleapis.com/google.rpc."
    reason = {"@type": f"{google}ErrorInfo", "reason": "API_KEY_INVALID", "domain": "googleapis.com"}
    script = [
        Fail(400, "API key not valid. Please pass a valid API key.", details=[reason]),
        Fail(400, "The input token count (2000000) exceeds the maximum number of tokens allowed (1048576)."),
        Fail(429, "Resource has been exhausted.", details=[{"@type": f"{google}RetryInfo", "retryDelay": "7s"}]),
    ]
    with MockProvider("google", script) as provider:
        model = model_of(provider)
        assert "Check GOOGLE_API_KEY" in str(failure_of(model))
        assert "prompt too long" in str(failure_of(model))
        assert failure_of(model).retry_after == 7


def test_a_server_with_only_chat_completions_is_pointed_to_the_right_prefix():
    with MockProvider("openai-chat", []) as provider:
        assert "'openai-chat:mock-1'" in str(failure_of(HostedModel("openai:mock-1", provider.env)))


def test_a_refused_connection_names_the_server_and_no_password(wire):
    with socket.socket() as deaf, MockProvider(wire, []) as provider:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        env = {name: f"http://me:hunter2@{address}/v1" for name in provider.env if name.endswith("URL")}
        error = failure_of(model_of(provider, **env))
    assert error.transient
    assert address in str(error)
    assert "hunter2" not in str(error)
    assert error.usage is None


def test_a_stalled_stream_times_out(wire):
    with MockProvider(wire, [Reply(["x", "y"], hold=threading.Event(), hold_after=1)]) as provider:
        error = failure_of(model_of(provider, SUREFOOT_MODEL_TIMEOUT="0.2"))
    assert error.transient
    assert "SUREFOOT_MODEL_TIMEOUT" in str(error)


def test_pings_are_signs_of_life(wire):
    with MockProvider(wire, [Reply("ok", thinking="Hm.", pings=15)]) as provider:
        assert ask(model_of(provider, SUREFOOT_MODEL_TIMEOUT="1")).text == "ok"


def test_a_model_with_no_http_client_times_out_too():
    from pydantic_ai.models.function import FunctionModel

    async def stalls(messages, info):
        yield "x"
        await asyncio.Event().wait()

    model = HostedModel(FunctionModel(stream_function=stalls), {"SUREFOOT_MODEL_TIMEOUT": "0.05"})
    assert "timed out" in str(failure_of(model))


def test_a_call_can_be_cancelled_mid_stream(wire):
    async def cancel_then_ask(model):
        call = asyncio.create_task(model.complete(HELLO, lambda _: call.cancel()))
        with pytest.raises(asyncio.CancelledError):
            await call
        return await model.complete(HELLO)

    with MockProvider(wire, [Reply(["x", "y"], hold=threading.Event(), hold_after=1), "next"]) as provider:
        assert asyncio.run(cancel_then_ask(model_of(provider))).text == "next"


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "7"}, 7),
        ({"Retry-After": "1.5"}, 1.5),
        ({"Retry-After": "1", "retry-after-ms": "250"}, 0.25),
        ({"Retry-After": "soon"}, None),
        ({"Retry-After": "nan"}, None),
    ],
)
def test_retry_after_is_read(wire, headers, seconds):
    with MockProvider(wire, [Fail(429, headers=headers)]) as provider:
        assert failure_of(model_of(provider)).retry_after == seconds


def limits(requests_left, tokens_left):
    names = ["remaining-requests", "reset-requests", "remaining-tokens", "reset-tokens"]
    values = [requests_left, "1m30s", tokens_left, "250ms"]
    return {f"x-ratelimit-{name}": value for name, value in zip(names, values, strict=True)}


def test_a_delay_is_heeded_wherever_the_server_gives_it():
    soon = time.time() + 200
    at = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(soon))
    passed_on = {"message": "Slow down.", "metadata": {"headers": {"X-RateLimit-Reset": str(int(soon * 1000))}}}
    cases = [
        (Fail(429, "Limit 30000, Used 29000. Please try again in 7.5s. Visit our site."), 7.5),
        (Fail(429, "Please try again in 2m3.5s."), 123.5),
        (Fail(429, "Please try again in 120ms."), 0.12),
        (Fail(429, "Token rate limit exceeded. Please retry after 45 seconds."), 45),
        (Fail(503, "Warming up. Wait 2 minutes."), 120),
        (Fail(429, "Try again in 9s.", headers={"Retry-After": "3"}), 3),
        (Fail(429, body=json.dumps({"error": {"message": "Slow down.", "retry_after": 12}})), 12),
        (Fail(429, headers=limits("0", "0")), 90),
        (Fail(429, headers=limits("7", "0")), 0.25),
        (Fail(429, headers=limits("7", "300")), 0.25),
        (Fail(429, headers={"x-rate-limit-reset-tokens": "55"}), 55),
        (Fail(429, headers={"anthropic-ratelimit-tokens-reset": at}), pytest.approx(170, abs=30)),
        (Fail(429, body=json.dumps({"error": passed_on})), pytest.approx(170, abs=30)),
        (Fail(500, headers=limits("0", "0")), None),
        (Fail(429, "Please retry 3 more times.", headers={"x-ratelimit-reset-tokens": "-1"}), None),
    ]
    with MockProvider("openai-chat", [fail for fail, _ in cases]) as provider:
        model = model_of(provider)
        assert [failure_of(model).retry_after for _ in cases] == [seconds for _, seconds in cases]


def test_a_delay_is_heeded_in_mid_stream():
    event = {"error": {"message": "Rate limit reached. Please try again in 11s.", "code": "rate_limit_exceeded"}}
    with MockProvider("openai-chat", [Fail(200, body=f"data: {json.dumps(event)}\n\n")]) as provider:
        assert failure_of(model_of(provider)).retry_after == 11


@pytest.mark.parametrize("as_date", [False, True])
def test_eight_parallel_calls_all_wait_as_asked_and_one_is_cancelled(wire, as_date):
    async def scenario(model, provider):
        waits, all_waiting, time_is_up = [], asyncio.Event(), asyncio.Event()
        now = 0.0

        async def sleep(seconds):
            waits.append(seconds)
            if len(waits) == 8:
                all_waiting.set()
            await time_is_up.wait()

        patience = RetryPolicy(sleep=sleep, clock=lambda: now)
        calls = [asyncio.create_task(patience.call(lambda: model.complete(HELLO))) for _ in range(8)]
        await asyncio.wait_for(all_waiting.wait(), 60)
        assert all(200 < wait <= 280 for wait in waits)
        assert len(provider.requests) == 8
        calls.pop().cancel()
        now = 280.0
        time_is_up.set()
        return [reply.text for reply in await asyncio.gather(*calls)]

    limited = Fail(429, headers={"Retry-After": formatdate(time.time() + 280, usegmt=True) if as_date else "280"})
    with MockProvider(wire, [limited] * 8 + ["ok"] * 8) as provider:
        assert asyncio.run(scenario(model_of(provider), provider)) == ["ok"] * 7
        assert len(provider.requests) == 15


def test_a_users_model_gets_the_same_care_and_stays_as_it_was(wire):
    key = "a-key-in-no-variable"
    script = [Fail(429), Reply("x = 1\n", breaks="close"), Fail(401, f"Bad key {key}"), "ok"]
    with MockProvider(wire, script) as provider:
        own = users_own(provider, key, settings={"extra_headers": {"X-Team": "blue"}})
        model = HostedModel(own)
        assert "rate limit" in str(failure_of(model))
        assert "broke off" in str(failure_of(model))
        assert "Bad key [key]" in str(failure_of(model))
        assert ask(model).text == "ok"
    assert [request.headers["x-team"] for request in provider.requests] == ["blue"] * 4
    assert own.settings == {"extra_headers": {"X-Team": "blue"}}
    assert wire == "google" or own.client.max_retries == 2


def test_a_model_known_to_be_blind_is_sent_no_image():
    with MockProvider("vllm", []) as provider:
        model = HostedModel(users_own(provider, profile={"supports_image_input": False}))
        error = failure_of(model, Request("", [Message("user", "Look", images=[PICTURE])]))
    assert "cannot see images" in str(error)
    assert not provider.requests


def test_a_fallback_chain(wire):
    from pydantic_ai.models.fallback import FallbackModel

    script = ["ok", Reply("x = 1\n", breaks="close"), Fail(429, headers={"Retry-After": "3"}), Fail(404)]
    with MockProvider("anthropic", lambda _: Fail(401)) as first, MockProvider(wire, script) as second:
        model = HostedModel(FallbackModel(users_own(first), users_own(second)))
        assert ask(model).text == "ok"
        assert failure_of(model).transient
        assert failure_of(model).retry_after == 3
        assert not failure_of(model).transient


def test_models_made_of_functions():
    from pydantic_ai.messages import ModelResponse, TextPart, ThinkingPart
    from pydantic_ai.models.function import FunctionModel
    from pydantic_ai.models.test import TestModel
    from pydantic_ai.models.wrapper import WrapperModel

    def whole(messages, info):
        return ModelResponse([ThinkingPart("Hm."), TextPart(f"{info.instructions} {messages[0].parts[0].content}")])

    async def streamed(messages, info):
        yield "Be brief. "
        yield "Hello"

    for own in (
        FunctionModel(whole),
        WrapperModel(FunctionModel(whole)),
        FunctionModel(stream_function=streamed),
        TestModel(custom_output_text="Be brief. Hello"),
    ):
        pieces = []
        reply = ask(HostedModel(own), on_text=pieces.append)
        assert reply.text == "".join(pieces) == "Be brief. Hello"
        assert reply.usage.input_tokens > 0
    error = failure_of(HostedModel(FunctionModel(lambda messages, info: 1 / 0)))
    assert not error.transient
    assert "ZeroDivisionError" in str(error)


def test_one_model_serves_loops_in_several_threads(wire):
    with MockProvider(wire, lambda _: "ok") as provider, ThreadPoolExecutor(4) as pool:
        assert [reply.text for reply in pool.map(ask, [model_of(provider)] * 6)] == ["ok"] * 6


SUCCESSIVE_LOOPS = """
import asyncio, gc, sys
from surefoot.models.base import Message, ModelError, Request
from surefoot.models.hosted import HostedModel

named = [HostedModel(name) for name in sys.argv[1:]]
assert "pydantic_ai" not in sys.modules
from pydantic_ai.models import infer_model

for model in named + [HostedModel(infer_model(name)) for name in sys.argv[1:]]:
    for _ in range(3):
        try:
            print(asyncio.run(model.complete(Request("", [Message("user", "Hi")]))).text)
        except ModelError as error:
            print("limited" if "rate limit" in str(error) else error)
        gc.collect()
"""


def test_successive_loops_leave_no_error_or_warning():
    script = ["ok", Fail(429), "ok"] * 2
    with MockProvider("openai", script) as a, MockProvider("anthropic", script) as b, MockProvider("vllm", script) as c:
        command = [sys.executable, "-W", "always::ResourceWarning", "-c", SUCCESSIVE_LOOPS, a.model, b.model, c.model]
        child = subprocess.run(command, env=a.env | b.env | c.env, capture_output=True, text=True, timeout=300)
    assert child.stderr == ""
    assert child.stdout.splitlines() == ["ok", "limited", "ok"] * 6
