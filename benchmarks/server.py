"""The server on loopback: many runs and listeners at once, how soon events arrive, a long run, and a large store."""

import argparse
import asyncio
import json
import os
import runpy
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path

import httpx
import psutil

from surefoot import Agent

TOOLS = """
import asyncio, os
from surefoot import tool

@tool(effect="read")
async def gate(name: str) -> int:
    while not os.path.exists(name):
        await asyncio.sleep(0.2)
    return 0

@tool(effect="read")
async def look(n: int, seconds: float) -> int:
    await asyncio.sleep(seconds)
    return n + 1

@tool
async def note(n: int) -> int:
    return n
"""
TOKEN = uuid.uuid4().hex


def chain(steps, seconds, gate=None):
    first = f"gate({str(gate)!r})" if gate else "0"
    return f"n = {first}\nfor _ in range({steps}):\n    n = look(n, {seconds})\nanswer(note(n))"


@contextmanager
def server(folder, asks=False):
    words = [sys.executable, "-m", "surefoot", "serve", "--port", "0", "--tools", "tools.py", "--store", "runs.db"]
    words += [] if asks else ["-y"]
    environment = os.environ | {"SUREFOOT_TOKEN": TOKEN}
    with subprocess.Popen(words, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip(), psutil.Process(process.pid)
        finally:
            process.terminate()


def cpu(process):
    return sum(process.cpu_times()[:2])


def spread(seconds):
    ordered = sorted(each * 1000 for each in seconds)
    median, high = statistics.median(ordered), ordered[len(ordered) * 99 // 100]
    return f"median {median:.0f} ms, 99% within {high:.0f}, worst {ordered[-1]:.0f}"


async def listen(http, run_id, opened, drop_every=None):
    """The ids that it gets, and how late each event is once `opened` has a time. It comes back where it left off."""
    ids, delays = [], []
    while True:
        headers = {"Last-Event-ID": str(ids[-1])} if ids else {}
        async with http.stream("GET", f"runs/{run_id}/events", headers=headers) as response:
            async for line in response.raise_for_status().aiter_lines():
                if line.startswith("data: "):
                    event = json.loads(line[6:])
                    ids.append(event["seq"])
                    if opened and (recorded := datetime.fromisoformat(event["time"]).timestamp()) > opened[0]:
                        delays.append(time.time() - recorded)
                    if event["kind"] == "run_finished":
                        return ids, delays
                    if drop_every and len(ids) % drop_every == 0:
                        break


def another_agent(folder):
    found = runpy.run_path(str(folder / "tools.py"))
    return Agent([found[name] for name in ("gate", "look", "note")], store=folder / "runs.db")


async def start(http, plan):
    return (await http.post("runs", json={"plan": plan})).raise_for_status().json()["id"]


async def crowd(http, process, folder, runs, listeners):
    gate, opened, peak, began = folder / "crowd", [], 0, time.monotonic()
    ids = await asyncio.gather(*(start(http, chain(20, 0.5, gate)) for _ in range(runs)))
    started = time.monotonic() - began
    listening = [
        asyncio.create_task(listen(http, ids[n % runs], opened, 15 if n % 5 == 0 else None)) for n in range(listeners)
    ]
    await asyncio.sleep(2)
    at_once = len((await http.get("runs?status=running&limit=500")).json()["runs"])
    opened.append(time.time())
    gate.touch()
    used = cpu(process)
    while (await http.get("runs?status=running&limit=1")).json()["runs"]:
        peak = max(peak, process.memory_info().rss)
        await asyncio.sleep(0.1)
    heard, took = await asyncio.gather(*listening), time.time() - opened[0]
    reader = Agent(store=folder / "runs.db")
    right = sum(reader.get(each).answer == 20 for each in ids)
    exact = sum(got == [event.seq for event in reader.events(ids[n % runs])] for n, (got, _) in enumerate(heard))
    print(f"{at_once} runs at once, started in {started:.1f} s, each 20 reads of 500 ms and a write: {right} right")
    print(f"  {took:.1f} s ({cpu(process) - used:.1f} s of the server's CPU); peak memory {peak / 1e6:.0f} MB")
    print(f"  {exact} of {listeners} listeners got each event once and in order (a fifth kept reconnecting)")
    print(f"  from journal to listener: {spread([each for _, delays in heard for each in delays])}")


async def promptness(http, folder):
    other = another_agent(folder)
    for whose in ("the server's own run", "another process's run"):
        gate, opened = folder / whose, []
        if whose.startswith("another"):
            running = asyncio.create_task(other.arun(plan=chain(100, 0.037, gate)))
            await asyncio.sleep(0.5)
            run_id = other.runs(1)[0].id
        else:
            running, run_id = asyncio.sleep(0), await start(http, chain(100, 0.037, gate))
        listening = asyncio.create_task(listen(http, run_id, opened))
        await asyncio.sleep(1)
        opened.append(time.time())
        gate.touch()
        print(f"From journal to listener, {whose} alone: {spread((await listening)[1])}")
        await running


async def timed(http, process, name, paths, rounds=1):
    seconds, used = [], cpu(process)
    for _ in range(rounds):
        began = time.perf_counter()
        for path in paths:
            (await http.get(path)).raise_for_status()
        seconds.append(time.perf_counter() - began)
    each = (cpu(process) - used) / rounds
    print(f"  {name}: {statistics.median(seconds) * 1000:.0f} ms ({each * 1000:.0f} ms of the server's CPU)")


async def long_run(http, process, folder, steps):
    other = another_agent(folder)
    path = f"runs/{(await other.arun(plan=chain(steps, 0))).id}"
    print(f"A run of {steps:,} steps that the server has not read before")
    await timed(http, process, "the page's first views", [f"{path}/views/summary", f"{path}/views/text"])
    await timed(http, process, "the whole run as JSON", [path])
    await timed(http, process, "all its events", [f"{path}/events"])


async def large_store(http, process, folder, runs):
    """Only the table of runs is filled. A list also looks up the first and last event of each run that it shows."""
    goal = "Reconcile invoice {} with the ledger, and tell the owner of any difference"
    rows = ((uuid.uuid4().hex[:12], goal.format(n), "done" if n % 1000 else "failed") for n in range(runs))
    with closing(sqlite3.connect(folder / "runs.db")) as database, database:
        columns = "id, goal, status, started, updated, seq"
        database.executemany(f"INSERT INTO runs ({columns}) VALUES (?, ?, ?, 1.8e9, 1.8e9, 1)", rows)
    print(f"A store of {runs:,} runs, median of 9")
    for name, path in {
        "the first page": "runs",
        "a late page": "runs?cursor=1000",
        "a rare status": "runs?status=failed",
        "two statuses": "runs?status=failed&status=done",
        "a search that finds nothing": "runs?q=ledger+quince",
        "the same, not in ASCII": "runs?q=äpfel",
        "the inbox": "inbox",
    }.items():
        await timed(http, process, name, [path], rounds=9)


async def main(given, folder):
    (folder / "tools.py").write_text(TOOLS)
    with server(folder) as (url, process):
        headers, limits = {"Authorization": f"Bearer {TOKEN}"}, httpx.Limits(max_connections=None)
        async with httpx.AsyncClient(base_url=f"{url}api/v1/", headers=headers, limits=limits, timeout=300) as http:
            await crowd(http, process, folder, given.runs, given.listeners)
            await promptness(http, folder)
            await long_run(http, process, folder, given.steps)
            await large_store(http, process, folder, given.stored)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for flag, default in {"--runs": 200, "--listeners": 50, "--steps": 5000, "--stored": 100_000}.items():
        parser.add_argument(flag, type=int, default=default)
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(parser.parse_args(), Path(scratch)))
