"""Each job through the library, the command and HTTP, on an input and on one ten times as large.

python benchmarks/interfaces.py [SIZE] [--cpu]

SIZE is the smaller input's, 300 by default. --cpu gives processor time, which a busy machine disturbs less.
The page has its own benchmark, page.py.
"""

import os
import runpy
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import httpx
from server import TOKEN, cpu, server

from surefoot import Agent, Approve

TOOLS = """
from surefoot import tool

@tool(effect="read")
def orders(count: int) -> list[dict]:
    return [{"id": n, "customer": f"customer {n}", "amount": n / 4} for n in range(count)]

@tool(effect="read")
def look(n: int) -> dict:
    return {"id": n, "state": "late"}

@tool(undo=lambda arguments, result: None)
def refund(order: int, amount: float) -> str:
    return "paid"
"""
READS = "answer(len([look(n) for n in range({size})]))"
LINES = "{lines}\nanswer(1)"
ROWS = "answer(orders({size} * 10))"
CHANGES = 'for order in orders({size}):\n    refund(order["id"], order["amount"])\nanswer("Refunded.")'


def plans(size):
    lines = "\n".join(f"x{n} = look({n})" for n in range(size))
    return [each.format(size=size, lines=lines) for each in (READS, LINES, ROWS, CHANGES)]


def by_library(folder, size, timed):
    tools = runpy.run_path(str(folder / "tools.py"))
    agent = Agent([tools[name] for name in ("orders", "look", "refund")], store=folder / "runs.db", approve="writes")
    reads, lines, rows, changes = plans(size)
    agent.run(plan="answer(look(1))")
    with timed("Check a plan of N lines"):
        assert not agent.check(lines)
    with timed("Run N reads"):
        assert (run := agent.run(plan=reads)).answer == size
    with timed("Open that run"):
        assert len(agent.get(run.id).steps) == size
    with timed("Answer with 10 N rows"):
        assert len(agent.run(plan=rows).answer) == 10 * size
    with timed("Ask about N changes"):
        [request] = (run := agent.run(plan=changes)).pending
    with timed("Approve and make them"):
        agent.decide(run.id, request.id, Approve())
        assert agent.resume(run.id).status == "done"
    with timed("Undo them"):
        assert not agent.undo(run.id).not_undone


def by_command(folder, size, timed):
    def command(job, *words, status=0):
        with timed(job):
            done = subprocess.run(
                [sys.executable, "-m", "surefoot", *words], cwd=folder, stdin=subprocess.DEVNULL, capture_output=True
            )
        assert done.returncode == status, done.stderr[-2000:]

    for name, plan in zip(("reads", "lines", "rows", "changes"), plans(size), strict=True):
        (folder / name).write_text(plan)
    command("Check a plan of N lines", "check", "lines", "--tools", "tools.py")
    command("Run N reads", "run", "--plan", "reads", "--tools", "tools.py")
    command("Open that run", "show", "last")
    command("Answer with 10 N rows", "run", "--plan", "rows", "--tools", "tools.py")
    command("Ask about N changes", "run", "--plan", "changes", "--tools", "tools.py", status=3)
    command("Approve and make them", "approve", "last", "--resume")
    command("Undo them", "undo", "last")


def by_http(folder, size, timed):
    reads, lines, rows, changes = plans(size)
    with server(folder, asks=True) as (url, process):
        client = httpx.Client(base_url=f"{url}api/v1", headers={"Authorization": f"Bearer {TOKEN}"}, timeout=600)

        def post(path, **body):
            return client.post(path, json=body, params={"wait": 60}).raise_for_status().json()

        post("/runs", plan="answer(look(1))")
        with timed("Check a plan of N lines", process):
            assert not post("/check", plan=lines)["problems"]
        with timed("Run N reads", process):
            assert (run := post("/runs", plan=reads))["answer"] == size
        with timed("Open that run", process):
            assert len(client.get(f"/runs/{run['id']}").json()["steps"]) == size
        with timed("Answer with 10 N rows", process):
            assert len(post("/runs", plan=rows)["answer"]) == 10 * size
        with timed("Ask about N changes", process):
            [request] = (run := post("/runs", plan=changes))["pending"]
        with timed("Approve and make them", process):
            assert post(f"/runs/{run['id']}/requests/{request['id']}", decision="approve")["status"] == "done"
        with timed("Undo them", process):
            post(f"/runs/{run['id']}/undo")


def main(size=300, by_cpu=False):
    seconds = defaultdict(list)

    @contextmanager
    def timed(job, process=None):
        def now():
            return (cpu(process) if process else sum(os.times()[:4])) if by_cpu else time.perf_counter()

        start = now()
        yield
        seconds[job].append(now() - start)

    for interface in by_library, by_command, by_http:
        for each in size, 10 * size:
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "tools.py").write_text(TOOLS)
                interface(Path(folder), each, timed)
    print(f"| Seconds for N = {size:,}; {10 * size:,} | Library | Command | HTTP |\n|---|--:|--:|--:|")
    for job, times in seconds.items():
        print(f"| {job} | {' | '.join(f'{a:.2f}; {b:.2f}' for a, b in zip(times[::2], times[1::2], strict=True))} |")


if __name__ == "__main__":
    main(*(int(word) for word in sys.argv[1:] if word.isdigit()), by_cpu="--cpu" in sys.argv)
