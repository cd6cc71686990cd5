"""Many customers talk at once to a server that is killed midway. Run as a script, this is that server."""

import asyncio
import json
import re
import subprocess
import sys
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import aiohttp

from surefoot import Agent, ToolContext, tool
from surefoot.testing import ScriptedModel

_CUSTOMER = re.compile(r"customer-\d+")


def serve(folder, port):
    from surefoot.web import Caller, create_app
    from surefoot.web.server import Server, listen

    def log(*entry):
        with open(folder / "log", "a") as file:
            file.write(json.dumps(entry) + "\n")

    @tool(effect="read")
    async def account(context: ToolContext) -> str:
        await asyncio.sleep(0.05)
        return f"account of {context.deps['owner']}"

    @tool(effect="idempotent")
    async def book(account: str, turn: int, context: ToolContext) -> str:
        log("booked", context.scope, [context.deps["owner"], account], turn, context.key)
        await asyncio.sleep(0.05)
        return f"booking {turn} on the {account}"

    async def planner(prompt):
        scope, turn = re.findall(r"I am (\S+), in turn (\d+)", prompt)[-1]
        log("prompted", scope, sorted(set(_CUSTOMER.findall(prompt))), int(turn), None)
        await asyncio.sleep(0.05)
        first = "mine = account()\nbookings = []\n" if turn == "1" else ""
        return f"{first}bookings = bookings + [book(mine, {turn})]\nanswer(bookings)"

    agent = Agent(
        [account, book], model=ScriptedModel(planner), store=folder / "runs.db", deps=lambda scope: {"owner": scope}
    )
    app = create_app(agent, identify=lambda request: Caller(request.headers["X-Customer"]))
    listener = listen("127.0.0.1", port)
    Server(app, lambda: print(listener.getsockname()[1], flush=True), print).run([listener])


@dataclass
class Outcome:
    faults: list[str]
    turns: int
    cut_short: int  # The turns that were under way at the kill.
    seconds: float


def talk_through_a_kill(folder, customers, turns):
    """All use the same conversation id, keys and names. Each sends a message again until it has the answer."""
    return asyncio.run(_talk(Path(folder), [f"customer-{n}" for n in range(customers)], turns))


async def _talk(folder, scopes, turns):
    servers, faults = [], []

    def start(port):
        servers.append(subprocess.Popen([sys.executable, __file__, folder, str(port)], stdout=subprocess.PIPE))
        return int(servers[-1].stdout.readline())

    def logged(kind):
        lines = (folder / "log").read_text().split("\n")[:-1] if (folder / "log").exists() else []
        return [entry[1:] for entry in map(json.loads, lines) if entry[0] == kind]

    async def call(scope, method, path, key="", **more):
        while True:
            try:
                headers = {"X-Customer": scope, "Idempotency-Key": key}
                async with http.request(method, f"{url}/{path}", headers=headers, **more) as response:
                    assert response.ok, await response.text()
                    return await response.json()
            except (aiohttp.ClientConnectionError, aiohttp.ClientPayloadError):
                await asyncio.sleep(0.25)

    async def customer(scope):
        for turn in range(1, turns + 1):
            body = {"text": f"I am {scope}, in turn {turn}."}
            run = await call(scope, "POST", "conversations/chat/messages?wait=120", str(turn), json=body)
            if run["answer"] != [f"booking {n} on the account of {scope}" for n in range(1, turn + 1)]:
                faults.append(f"Turn {turn} of {scope} is {run['status']}: {run['answer'] or run['error']}")
        seen = [await call(scope, "GET", path) for path in ("conversations/chat", "runs", "conversations")]
        if [len(seen[0]["turns"]), len(seen[1]["runs"])] != [turns, turns]:
            faults.append(f"{scope} has {len(seen[0]['turns'])} turns and {len(seen[1]['runs'])} runs.")
        if set(_CUSTOMER.findall(json.dumps(seen))) != {scope}:
            faults.append(f"{scope} can read of another.")

    async def kill():
        while len(logged("booked")) < len(scopes) * turns // 2:
            await asyncio.sleep(0.02)
        servers[0].kill()
        servers[0].wait()
        runs = await Agent(store=folder / "runs.db").aruns()
        await asyncio.to_thread(start, port)
        return sum(run.status == "running" for run in runs)

    try:
        url = f"http://127.0.0.1:{(port := start(0))}/api/v1"
        began = time.monotonic()
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http, asyncio.timeout(280):
            cut_short, *_ = await asyncio.gather(kill(), *map(customer, scopes))
    finally:
        for server in servers:
            server.kill()
            server.communicate()
    for scope, names, turn, _ in logged("booked") + logged("prompted"):
        if set(_CUSTOMER.findall(" ".join(names))) != {scope}:
            faults.append(f"Turn {turn} of {scope} was given {names}.")
    # A call that the kill cut short is made again with the same key, by which a service knows it.
    bookings = Counter((scope, turn) for scope, turn, _ in {(s, turn, key) for s, _, turn, key in logged("booked")})
    faults += [f"{each} was booked {count} times." for each, count in bookings.items() if count > 1]
    return Outcome(faults, len(bookings), cut_short, time.monotonic() - began)


if __name__ == "__main__":
    serve(Path(sys.argv[1]), int(sys.argv[2]))
