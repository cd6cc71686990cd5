"""Conversations on loopback: many customers through a kill, and how soon a provider's words reach a reader."""

import argparse
import statistics
import sys
import tempfile
import threading
import time
from pathlib import Path

sys.path.pop(0)  # This folder's files would hide the tests' folders of the same names.
sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from crowd import talk_through_a_kill
from mock_provider import MockProvider, Reply, _Handler
from web.helpers import TOKEN, serving

from surefoot import Agent
from surefoot.models.roles import resolve
from surefoot.web import create_app


def crowd(folder, customers, turns):
    outcome = talk_through_a_kill(folder, customers, turns)
    print(f"{customers} customers, {outcome.turns} of {customers * turns} turns in {outcome.seconds:.1f} s")
    print(f"  {outcome.cut_short} turns were under way at the SIGKILL; {len(outcome.faults)} faults")
    for fault in outcome.faults[:10]:
        print(f"  {fault}")


def delays(folder, turns, pieces):
    """The provider, the server and the reader are threads of this process, so they share a clock."""
    words, written, listening = [f"word{n}x " for n in range(pieces)], {}, threading.Event()
    write = _Handler.write

    def paced(handler, data):
        if word := next((each for each in words if each.encode() in data), None):
            time.sleep(0.03)
            written[word] = time.perf_counter()
        write(handler, data)

    def over_http(api, turn):
        with api.events(api.say("http", f"Turn {turn}", wait=0).json(), deltas=True) as events:
            for event in events:
                listening.set()
                yield event["data"]["text"] if event["event"] == "answer_delta" else ""

    def streamed(api, path, body):
        with api.stream("POST", api.root + path, json=body, headers={"A2A-Version": "1.0"}) as response:
            for line in response.iter_lines():
                listening.set()
                yield "" if "RUN_FINISHED" in line else line

    def over_ag_ui(api, turn):
        messages = [{"id": str(turn), "role": "user", "content": "Go on"}]
        return streamed(api, "ag-ui", {"threadId": "ui", "runId": "r", "messages": messages})

    def over_a2a(api, turn):
        message = {"messageId": str(turn), "contextId": "a2a", "role": "ROLE_USER", "parts": [{"text": "Go on"}]}
        return streamed(
            api, "a2a", {"jsonrpc": "2.0", "id": 1, "method": "SendStreamingMessage", "params": {"message": message}}
        )

    _Handler.write = paced
    with MockProvider("openai-chat", lambda _: Reply(['answer("', *words, '")'], hold=listening)) as provider:
        agent = Agent(model=resolve(provider.model, provider.env), store=folder / "delays.db")
        with serving(create_app(agent, token=TOKEN)) as api:
            for name, reader in {"HTTP": over_http, "AG-UI": over_ag_ui, "A2A": over_a2a}.items():
                found = []
                for turn in range(turns):
                    listening.clear()
                    for text in reader(api, turn):
                        now = time.perf_counter()
                        found += [
                            (now - written.pop(word)) * 1000
                            for word in words
                            if word.strip() in text and word in written
                        ]
                late = sum(each > 20 for each in found)
                print(
                    f"From the provider's chunk to the reader, {name}: median {statistics.median(found):.1f} ms, ",
                    end="",
                )
                print(f"worst {max(found):.1f}; {late} of {len(found)} took over 20")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for flag, default in {"--customers": 200, "--turns": 5, "--pieces": 50}.items():
        parser.add_argument(flag, type=int, default=default)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        crowd(Path(scratch), given.customers, given.turns)
        delays(Path(scratch), given.turns, given.pieces)
