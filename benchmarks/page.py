"""The page in Chromium, against `surefoot serve` on loopback: how soon an event shows, and how soon a long run opens.

python benchmarks/page.py [STEPS [ROUNDS]]
"""

import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
import time
from statistics import median, quantiles

import psutil
from playwright.sync_api import sync_playwright

from surefoot import Agent, tool

TOKEN = "a-token-for-the-benchmark"
EVENTS = 60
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


def opening(browser, url, agent, name, plan, rounds):
    """Each time it is a new tab, and a run that the server has never read."""
    for tab, selector in DRAWN.items():
        walls, cpus = [], []
        for _ in range(rounds):
            run = agent.run(plan=plan)
            assert run.status == "done", run
            with browser.new_context() as context:
                page = context.new_page()
                page.goto(f"{url}api/v1/health")  # So that the tab's own process has started.
                cpu = cpu_seconds()
                page.goto(f"{url}?token={TOKEN}#/runs/{run.id}?tab={tab}", wait_until="commit")
                walls.append(page.evaluate(PAINTED, selector) / 1000)
                cpus.append(cpu_seconds() - cpu)
        print(f"  {name}, {tab}: median {median(walls):.2f} s, worst {max(walls):.2f} s; {median(cpus):.2f} s of CPU")


def main(steps=5000, rounds=3):
    command = [sys.executable, "-m", "surefoot", "serve", "--port", "0", "--tools", __file__]
    server = subprocess.Popen(command, env=os.environ | {"SUREFOOT_TOKEN": TOKEN}, stdout=subprocess.PIPE, text=True)
    try:
        url, agent = server.stdout.readline().strip(), Agent([add, pause])
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
            with browser.new_context() as context:
                page = context.new_page()
                page.goto(f"{url}#token={TOKEN}")
                print("From a step's end in the journal to the frame that shows it:")
                for where in ("the server", "another process"):
                    event_delays(page, url, agent, where)
            print(f"From entering the address of a run of {steps:,} steps to the frame that shows it:")
            opening(browser, url, agent, "a loop", f"answer(sum([add(n, 1) for n in range({steps})]))", rounds)
            opening(browser, url, agent, "as many lines", "x = 0\n" + "x = add(x, 1)\n" * steps + "answer(x)", rounds)
    finally:
        server.terminate()
        server.wait()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main(*map(int, sys.argv[1:]))
