import asyncio
import json
import random

import httpx2
import pytest
from pydantic_ai import direct
from pydantic_ai.messages import ModelRequest
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from surefoot.models.chat_stream import ChatModel

CALL = {"index": 0, "id": "call_0", "function": {"name": "look", "arguments": ""}}
TEXTS = ["word ", "\n", "<thi", "nk>", "</think>", "", None, [{"type": "text", "text": "listed"}]]
BESIDE_TEXT = [
    *[{}] * 8,
    {"role": "assistant"},
    {"reasoning_content": None, "tool_calls": []},
    {"reasoning_content": "Hm."},
    {"reasoning": "So."},
    {"tool_calls": [CALL]},
]


def random_stream(chance):
    chunks = []
    for _ in range(chance.randint(1, 12)):
        choice = {"index": 0, "delta": {"content": chance.choice(TEXTS), **chance.choice(BESIDE_TEXT)}}
        chunks.append({"id": "reply", "created": 1, "model": "mock", "choices": [choice]})
    chunks[-1]["choices"][0]["finish_reason"] = chance.choice(["stop", "length", None])
    if chance.random() < 0.1:
        chance.choice(chunks)["choices"][0]["delta"]["refusal"] = "No."
    chance.choice(chunks)["usage"] = {"prompt_tokens": 11, "completion_tokens": 7, "total_tokens": 18}
    return "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks) + "data: [DONE]\n\n"


async def read(model_class, body):
    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, text=body))
    async with httpx2.AsyncClient(transport=transport) as client:
        provider = OpenAIProvider(base_url="http://mock.invalid/v1", api_key="none", http_client=client)
        asked = [ModelRequest.user_text_prompt("Hello")]
        async with direct.model_request_stream(model_class("mock", provider=provider), asked) as stream:
            events = [event async for event in stream]
    reply = stream.get()
    return events, reply.parts, reply.usage, reply.finish_reason, reply.provider_details


@pytest.mark.parametrize("seed", range(60))
def test_the_short_cut_reads_what_pydantic_ai_reads(seed):
    body = random_stream(random.Random(seed))
    assert asyncio.run(read(ChatModel, body)) == asyncio.run(read(OpenAIChatModel, body))
