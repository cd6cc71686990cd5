"""Each contender as an async function from a goal to its answer. A tool takes `seconds`."""

import asyncio
import os
from contextlib import suppress
from contextvars import ContextVar
from functools import wraps
from json import loads
from typing import Any

from benchmarks.peers.tasks_goals import TOOLS, WRITES
from surefoot import Agent, Refused, tool

CURRENT_SHOP = ContextVar("shop")  # One agent serves all goals, and each goal has a shop of its own.
_RESOURCES = {
    "get_product": "product:{sku}",
    "get_stock": "product:{sku}",
    "get_order": "order:{order_id}",
    "place_purchase_order": "product:{sku}",
    "set_price": "product:{sku}",
    "send_email": "mail:{to}",
    "refund_order": "order:{order_id}",
}


def _slow(name, seconds, refusal=ValueError):
    @wraps(TOOLS[name])
    async def call(**arguments):
        await asyncio.sleep(seconds)
        shop = CURRENT_SHOP.get()
        shop.setdefault("CALLED", []).append(name)
        try:
            return shop[name](**arguments)
        except ValueError as error:
            raise refusal(str(error)) from None

    return call


def surefoot(model, store, seconds):
    tools = [
        tool(_slow(name, seconds, Refused), effect="write" if name in WRITES else "read", resource=_RESOURCES.get(name))
        for name in TOOLS
    ]
    agent = Agent(tools, model=model, store=store)

    async def pursue(goal):
        run = await agent.arun(goal)
        if run.status != "done":
            raise RuntimeError(run.error)
        return run.answer

    return pursue


def hosted(name, url):
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    os.environ.update(PYDANTIC_AI_NO_BANNER="1", PYDANTIC_AI_NO_VERSION_CHECK="1")
    return OpenAIChatModel(name, provider=OpenAIProvider(base_url=url, api_key="none"))


def loop(model, seconds, parallel):
    from pydantic_ai.settings import ModelSettings

    return _pydantic_agent(model, seconds, model_settings=ModelSettings(parallel_tool_calls=parallel))


def code_mode(model, seconds):
    """With all that makes it faster turned on: its code runs as it streams, writes too, and may give the answer."""
    from pydantic_ai import ToolOutput
    from pydantic_ai_harness import CodeMode

    def answer(response: Any) -> Any:
        return response

    capability = CodeMode(allow_final_output=True, eager=True, speculate=sorted(TOOLS.keys() - WRITES))
    return _pydantic_agent(
        model, seconds, capabilities=[capability], output_type=[ToolOutput(answer, name="answer"), str]
    )


def _pydantic_agent(model, seconds, **options):
    from pydantic_ai import Agent, ToolFailed

    agent = Agent(model, tools=[_slow(name, seconds, refusal=ToolFailed) for name in TOOLS], **options)

    async def watch(context, events):  # With a watcher, it streams.
        async for _ in events:
            pass

    async def pursue(goal):
        output = (await agent.run(goal, event_stream_handler=watch)).output
        with suppress(ValueError, TypeError):
            return loads(output)
        return output

    return pursue
