"""The page in Chromium, against `surefoot serve` on loopback: how soon an event shows, and how soon large things open.

python benchmarks/page.py [ROUNDS [PART ...]], where the parts are events, steps, chat and changes
"""

import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from statistics import median, quantiles
from uuid import uuid4

import psutil
from playwright.sync_api import sync_playwright

from surefoot import Agent, tool
from surefoot.testing import ScriptedModel

TOKEN = "a-token-for-the-benchmark"
EVENTS, STEPS, TURNS, CHANGES = 60, 5000, 200, 1000
QUIET = [f"--disable-{each}" for each in ("gpu", "quic", "sync", "background-networking", "component-update")]
DRAWN = {"text": ".line[data-state]", "graph": ".node", "timeline": ".bar"}
# Notes when each line is first marked as done, and the frame that shows it has been drawn.
WATCH = """() => {
  window.shown = {};
  const seen = new Set();
  new MutationObserver(() => {
    for (const number of document.querySelectorAll('.line[data-state="done"] .number')) {
      const line = number.textContent;
      if (!seen.has(line)) requestAnimationFrame(() => setTimeout(() => (shown[line] = Date.now())));
      seen.add(line);
    }
  }).observe(document.body, { subtree: true, childList: true, attributes: true });
}"""
PAINTED = """selector => new Promise(function look(resolve) {
  if (document.querySelector(selector)) requestAnimationFrame(() => setTimeout(() => resolve(performance.now())));
  else setTimeout(look, 10, resolve);
})"""


@tool(effect="read")
async def add(a: int, b: int) -> int:
    return a + b


@tool(effect="read")
async def pause(seconds: float, after: int) -> int:
    await asyncio.sleep(seconds)
    return after + 1


@tool
async def refund(order: int, customer: str, amount: float) -> None:
    pass


def cpu_seconds():
    """Of the server, the browser and its driver."""
    total = 0.0
    for child in psutil.Process().children(recursive=True):
        try:
            total += sum(child.cpu_times()[:2])
        except psutil.NoSuchProcess:
            continue
    return total


def event_delays(page, url, agent, where):
    lines = ["x = pause(3, 0)", *(f"x = pause({0.2 + n % 7 / 100}, x)" for n in range(EVENTS)), "answer(x)"]
    before = {run.id for run in agent.runs()}
    if where == "the server":
        headers = {"Authorization": f"Bearer {TOKEN}"}
        page.request.post(f"{url}api/v1/runs", data={"plan": "\n".join(lines)}, headers=headers)
    else:
        command = [sys.executable, "-m", "surefoot", "run", "--plan", "-", "--tools", __file__]
        other = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        other.stdin.write("\n".join(lines).encode())
        other.stdin.close()
    while not (new := [run.id for run in agent.runs() if run.id not in before]):
        time.sleep(0.05)
    page.goto(f"{url}#/runs/{new[0]}")
    page.wait_for_selector(".line")
    page.evaluate(WATCH)
    began, cpu = time.time(), cpu_seconds()
    page.wait_for_selector(".answer", timeout=300_000)
    page.wait_for_function(f"() => shown[{EVENTS + 1}]")
    shown, cpu = page.evaluate("shown"), cpu_seconds() - cpu
    ended = [event for event in agent.events(new[0]) if event.kind == "step_finished"]
    times = {event.step.partition(".")[2]: event.time.timestamp() for event in ended}
    delays = [shown[line] - 1000 * at for line, at in times.items() if at > began]
    print(
        f"  from {where}: median {median(delays):.0f} ms, 95th percentile {quantiles(delays, n=20)[-1]:.0f} ms, "
        f"worst {max(delays):.0f} ms, of {len(delays)} events; {cpu / len(delays) * 1000:.0f} ms of CPU each"
    )


def opening(browser, url, name, make, selector, rounds):
    """Each time it is a new tab, and something that the server has never read. `make` gives its address."""
    walls, cpus = [], []
    for _ in range(rounds):
        address = make()
        with browser.new_context() as context:
            page = context.new_page()
            page.goto(f"{url}api/v1/health")  # So that the tab's own process has started.
            cpu = cpu_seconds()
            page.goto(f"{url}?token={TOKEN}#{address}", wait_until="commit")
            walls.append(page.evaluate(PAINTED, selector) / 1000)
            cpus.append(cpu_seconds() - cpu)
    print(f"  {name}: median {median(walls):.2f} s, worst {max(walls):.2f} s; {median(cpus):.2f} s of CPU")


def long_run(plan, tab):
    run = Agent([add, pause]).run(plan=plan)
    assert run.status == "done", run
    return f"/runs/{run.id}?tab={tab}"


def long_chat():
    """Each turn has a step, and an answer in Markdown."""
    replies = [f'answer(f"That makes **{{add({n}, 1)}}**:\\n\\n- one\\n- and the rest")' for n in range(TURNS)]
    chat = Agent([add], model=ScriptedModel(replies)).conversation(uuid4().hex)
    for number in range(TURNS):
        assert chat.send(f"What comes after {number}?").status == "done"
    return f"/chats/{chat.id}"


def change_set():
    plan = f"for n in range({CHANGES}):\n    refund(1000 + n, f'Customer {{n}}', n / 4)\nanswer('done')"
    run = Agent([refund], approve="writes").run(plan=plan)
    assert len(run.pending[0].changes) == CHANGES
    return f"/runs/{run.id}"


def measure(browser, url, rounds, parts):
    if "events" in parts:
        with browser.new_context() as context:
            page = context.new_page()
            page.goto(f"{url}#token={TOKEN}")
            print("From a step's end in the journal to the frame that shows it:")
            for where in ("the server", "another process"):
                event_delays(page, url, Agent([add, pause]), where)
    print("From entering an address to the frame that shows it:")
    plans = {
        "a loop": f"answer(sum([add(n, 1) for n in range({STEPS})]))",
        "as many lines": "x = 0\n" + "x = add(x, 1)\n" * STEPS + "answer(x)",
    }
    cases = [
        ("steps", f"{STEPS:,} steps in {name}, {tab}", partial(long_run, plan, tab), selector)
        for name, plan in plans.items()
        for tab, selector in DRAWN.items()
    ]
    cases += [
        ("chat", f"{TURNS} turns, the latest", long_chat, ".turn .answer"),
        ("chat", f"{TURNS} turns, all", long_chat, f".turn:nth-child({TURNS})"),
        ("changes", f"{CHANGES:,} changes, the first rows and the total", change_set, ".request tfoot td"),
        ("changes", f"{CHANGES:,} changes, every row", change_set, f".proposed-change:nth-of-type({CHANGES})"),
    ]
    for part, name, make, selector in cases:
        if part in parts:
            opening(browser, url, name, make, selector, rounds)


def main(rounds="3", *parts):
    command = [sys.executable, "-m", "surefoot", "serve", "--port", "0", "--tools", __file__]
    server = subprocess.Popen(command, env=os.environ | {"SUREFOOT_TOKEN": TOKEN}, stdout=subprocess.PIPE, text=True)
    try:
        url = server.stdout.readline().strip()
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
            measure(browser, url, int(rounds), parts or ("events", "steps", "chat", "changes"))
    finally:
        server.terminate()
        server.wait()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main(*sys.argv[1:])
