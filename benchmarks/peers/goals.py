"""Processor time for a whole goal of three tools, 20 goals at once, with the model behind HTTP.

python -m benchmarks.peers goals [--quick]

docs/benchmarks.md has the method.
"""

import asyncio
import json
import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from statistics import median

from benchmarks.peers.tasks_model import Reply, Simulation, compact, simulated_model, tokens

AT_ONCE = 20
GOAL = "Restock A7 up to its reorder level, and give me the number of the purchase order."
ANSWER = "PO-A7-8"
PLAN = """```python
product = get_product(sku="A7")
stock = get_stock(sku="A7")
order = place_order(sku="A7", quantity=product["reorder_level"] - stock)
answer(order)
```"""
TURNS = [  # A loop's fewest: both reads at once, the write, the answer.
    Reply(calls=(("get_product", {"sku": "A7"}), ("get_stock", {"sku": "A7"}))),
    Reply(calls=(("place_order", {"sku": "A7", "quantity": 8}),)),
    Reply(ANSWER),
]


async def get_product(sku: str) -> dict[str, int]:
    """A product's price in cents and its reorder_level."""
    return {"price": 1250, "reorder_level": 20}


async def get_stock(sku: str) -> int:
    """How many are in stock."""
    return 12


async def place_order(sku: str, quantity: int) -> str:
    """Order more from the supplier. Gives the number of the purchase order."""
    return f"PO-{sku}-{quantity}"


TOOLS = [get_product, get_stock, place_order]


class Model(Simulation):
    """Answers whole, or a token a chunk. It pauses between chunks, so that each is read by itself."""

    async def _answer(self, asked, request, writer):
        turn = sum(message["role"] == "assistant" for message in request["messages"])
        reply = TURNS[turn] if request.get("tools") else Reply(PLAN)
        calls = [
            {"id": f"call_{turn}_{n}", "type": "function", "function": {"name": name, "arguments": compact(given)}}
            for n, (name, given) in enumerate(reply.calls)
        ]
        head = {"id": f"reply_{asked}", "created": 1, "model": request["model"]}
        usage = {"prompt_tokens": 500, "completion_tokens": 50, "total_tokens": 550}
        finish = "tool_calls" if calls else "stop"
        await asyncio.sleep(0.05)
        if not request.get("stream"):
            message = {"role": "assistant", "content": reply.text or None, "tool_calls": calls or None}
            choice = {"index": 0, "message": message, "finish_reason": finish}
            body = json.dumps({**head, "object": "chat.completion", "choices": [choice], "usage": usage}).encode()
            writer.write(b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n")
            writer.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
            return

        def send(data):
            event = f"data: {data}\n\n".encode()
            writer.write(b"%x\r\n%b\r\n" % (len(event), event))

        def chunk(delta, finish=None, **more):
            choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
            send(json.dumps({**head, "object": "chat.completion.chunk", "choices": choices, **more}))

        writer.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n")
        deltas = [{"role": "assistant", "content": ""}, *({"content": token} for token in tokens(reply.text))]
        for n, call in enumerate(calls):
            deltas.append({"tool_calls": [{**call, "index": n, "function": {**call["function"], "arguments": ""}}]})
            pieces = tokens(call["function"]["arguments"])
            deltas += [{"tool_calls": [{"index": n, "function": {"arguments": piece}}]} for piece in pieces]
        for delta in deltas:
            chunk(delta)
            await asyncio.sleep(0.005)
        chunk({}, finish, usage=usage)
        send("[DONE]")
        writer.write(b"0\r\n\r\n")


def surefoot(url, folder):
    from surefoot import Agent, tool

    os.environ.update(OPENAI_BASE_URL=url, OPENAI_API_KEY="none")
    tools = [tool(each, effect="write" if each is place_order else "read") for each in TOOLS]
    agent = Agent(tools, model="openai-chat:gpt-4o", store=f"{folder}/runs.db")

    async def pursue():
        return (await agent.arun(GOAL)).answer

    return pursue


def pydantic_ai(url, folder, streams):
    from pydantic_ai import Agent

    from benchmarks.peers.tasks_contenders import hosted

    agent = Agent(hosted("gpt-4o", url), tools=TOOLS)

    async def watch(context, events):
        async for _ in events:
            pass

    async def pursue():
        return (await agent.run(GOAL, event_stream_handler=watch if streams else None)).output

    return pursue


def langgraph(url, folder, streams):
    os.environ["LANGSMITH_TRACING"] = "false"
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    model = ChatOpenAI(model="gpt-4o", base_url=url, api_key="none", streaming=streams, use_responses_api=False)
    agent = create_agent(model, TOOLS)

    async def pursue():
        return (await agent.ainvoke({"messages": [("user", GOAL)]}))["messages"][-1].content

    return pursue


CONTENDERS = {
    "Surefoot, streamed and journaled": surefoot,
    "Pydantic AI, streamed": partial(pydantic_ai, streams=True),
    "LangGraph, streamed": partial(langgraph, streams=True),
    "Pydantic AI, whole replies": partial(pydantic_ai, streams=False),
    "LangGraph, whole replies": partial(langgraph, streams=False),
}


async def _milliseconds(pursue, each):
    """For one goal, with `AT_ONCE` under way at all times."""

    async def caller():
        for _ in range(each):
            if (answer := await pursue()) != ANSWER:
                raise RuntimeError(f"The answer was {answer!r}.")

    started = time.process_time()
    await asyncio.gather(*(caller() for _ in range(AT_ONCE)))
    return (time.process_time() - started) * 1000 / (AT_ONCE * each)


def _trial(name, url, rounds):
    async def measure(pursue):
        await _milliseconds(pursue, 1)  # Imports, and the first connections.
        return [await _milliseconds(pursue, 3) for _ in range(rounds)]

    with tempfile.TemporaryDirectory() as folder:
        return asyncio.run(measure(CONTENDERS[name](url, folder)))


def main(quick):
    results = {}
    with simulated_model(Model({}, 1)) as (url, _):
        for name in CONTENDERS:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                results[name] = process.submit(_trial, name, url, 1 if quick else 5).result()
    ours = median(next(iter(results.values())))
    print("| | Processor ms a goal | Surefoot's over it |\n|---|--:|--:|")
    for name, times in results.items():
        print(f"| {name} | {median(times):.1f} | {ours / median(times):.2f} |")
    return results
