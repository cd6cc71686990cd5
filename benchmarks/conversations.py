"""The processor time of a conversation's turn 200 over its turn 2, and how soon a provider's words reach a reader.

python benchmarks/conversations.py
"""

import asyncio
import multiprocessing
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from mock_provider import MockProvider, Reply

from surefoot import Agent, Conversation, tool
from surefoot.models.hosted import HostedModel
from surefoot.testing import ScriptedModel

TURNS, CONVERSATIONS = 200, 5
MESSAGE = "Please refund my order #{}."


@tool(effect="read")
def look_up(number: int) -> dict[str, object]:
    """An order."""
    return {"number": number, "status": "delivered", "items": [f"item {n} of order {number}" for n in range(12)]}


def refund(number: int) -> str:
    """Refund an order."""
    return f"R-{number}"


def plan(prompt: str) -> str:
    number = int(prompt[prompt.rindex("order #") + 7 :].partition(".")[0])
    return f'order{number} = look_up({number})\nanswer("Refunded as " + refund(order{number}["number"]) + ".")'


def chat_in(store: str, name: str) -> Conversation:
    return Agent([look_up, refund], model=ScriptedModel(plan), store=store).conversation(name, scope="ana")


def seconds_for(chat: Conversation, turn: int) -> float:
    began = time.process_time()
    assert chat.send(MESSAGE.format(turn)).answer == f"Refunded as R-{turn}."
    return time.process_time() - began


def in_new_process(store: str, name: str, turn: int) -> float:
    """Two turns of another conversation come first, so that imports do not hide the difference."""
    for number in (1, 2):
        seconds_for(chat_in(f"{store}.other", f"{name} {turn}"), number)
    return seconds_for(chat_in(store, name), turn)


def turn_costs(store: str) -> None:
    same: dict[int, list[float]] = {2: [], TURNS: []}
    new: dict[int, list[float]] = {2: [], TURNS: []}
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for name in map(str, range(2 * CONVERSATIONS)):
            chat, is_new = chat_in(store, name), int(name) % 2
            for turn in range(1, TURNS + 1):
                if is_new and turn in new:
                    new[turn].append(pool.submit(in_new_process, store, name, turn).result())
                else:
                    same.get(turn, []).append(seconds_for(chat, turn))
    report("In one process", same)
    report("In a new process", new)


async def hosted_turn_costs() -> None:
    """The event loop's time alone, as the mock provider has threads in this process."""
    costs: dict[int, list[float]] = {2: [], TURNS: []}
    with MockProvider("anthropic", lambda received: plan(received.body["messages"][-1]["content"][-1]["text"])) as mock:
        agent = Agent([look_up, refund], model=HostedModel(mock.model, mock.env), store=":memory:")
        for name in map(str, range(CONVERSATIONS)):
            for turn in range(1, TURNS + 1):
                began = time.thread_time()
                assert (await agent.conversation(name).asend(MESSAGE.format(turn))).status == "done"
                costs.get(turn, []).append(time.thread_time() - began)
                mock.requests.clear()
    report("Through a provider's client", costs)


def report(where: str, costs: dict[int, list[float]]) -> None:
    early, late = (1000 * median(costs[turn]) for turn in (2, TURNS))
    print(f"{where}: turn 2 takes {early:.1f} ms, turn {TURNS} {late:.1f} ms, or {late / early:.2f} times as much")


async def delays() -> None:
    holds, found, began = [threading.Event() for _ in range(50)], [], 0.0
    script = [Reply(['answer("Now', " then", '")'], hold=hold, hold_after=1) for hold in holds]
    with MockProvider("anthropic", script) as provider:
        chat = Agent(model=HostedModel(provider.model, provider.env), store=":memory:").conversation("c")
        for hold in holds:
            async for event in chat.stream("Well?"):
                if event.kind == "answer_delta" and hold.is_set():
                    found.append(1000 * (time.perf_counter() - began))
                elif event.kind == "answer_delta":
                    began = time.perf_counter()
                    hold.set()
    print(f"From a provider's chunk to the reader: {median(found):.1f} ms, and at most {max(found):.1f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        turn_costs(f"{folder}/runs.db")
    asyncio.run(hosted_turn_costs())
    asyncio.run(delays())
