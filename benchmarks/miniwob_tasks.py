"""Five tasks of MiniWoB++ (Shi and others, 2017; Liu and others, 2018) in a real browser, scored by the pages.

First run `.ci/mcp-servers FOLDER`, and set SUREFOOT_TEST_SERVERS to that folder.
"""

import argparse
import asyncio
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from surefoot import Agent, Budget, browser_tools

# Each plan reads its task from the page's snapshot, and acts only by clicking and typing.
PLANS = {
    "click-checkboxes": r"""
page = browser.snapshot()
wanted = re.search(r"Select (.*) and click Submit", page)[1].split(", ")
for name, ref in re.findall(r'checkbox "(.*?)".* \[ref=(\w+)\]', page):
    if name in wanted:
        browser.click(ref)
browser.click('role=button[name="Submit"]')
answer(None)
""",
    "choose-list": r"""
wanted = re.search(r"Select (.*) from the list", browser.snapshot())[1]
browser.select_option("role=combobox", [wanted])
browser.click('role=button[name="Submit"]')
answer(None)
""",
    "enter-text": r"""
wanted = re.search(r'Enter "(.*)" into the text field', browser.snapshot())[1]
browser.type("role=textbox", wanted)
browser.click('role=button[name="Submit"]')
answer(None)
""",
    "login-user": r"""
page = browser.snapshot()
user, password = re.search(r'username "(.*)" and the password "(.*)" into', page).groups()
first, second = re.findall(r"textbox.* \[ref=(\w+)\]", page)
browser.type(first, user)
browser.type(second, password)
browser.click('role=button[name="Login"]')
answer(None)
""",
    "read-table": r"""
page = browser.snapshot()
cells = re.findall(r'cell "(.*)" \[ref', page)
table = dict(zip(cells[::2], cells[1::2]))
browser.type("role=textbox", table[re.search(r"Enter the value of (.*) into", page)[1]])
browser.click('role=button[name="Submit"]')
answer(None)
""",
}
START = """() => {{
    Math.seedrandom({seed}); core.EPISODE_MAX_TIME = {seconds} * 1000; core.startEpisodeReal();
    return core.getUtterance();
}}"""
NOT_FOR_THE_AGENT = ("browser.evaluate", "browser.navigate")  # With these it could set its own reward or task.


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def serving(installed: Path) -> Iterator[str]:
    pages = partial(Quiet, directory=installed / "pages" / "miniwob" / "html")
    with ThreadingHTTPServer(("127.0.0.1", 0), pages) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/miniwob"
        server.shutdown()


async def episode(browser: list, site: str, task: str, seed: int, seconds: int, model: str | None = None):
    """The page's reward (1 for success, -1 for a mistake or the time running out, 0 if unfinished), and the run."""
    evaluate, navigate = (next(each for each in browser if each.name == name) for name in NOT_FOR_THE_AGENT)
    tools = [each for each in browser if each.name not in NOT_FOR_THE_AGENT]
    agent = Agent(tools, model=model, store=":memory:", budget=Budget(model_calls=6))
    await navigate(url=f"{site}/{task}.html")
    instruction = await evaluate(function=START.format(seed=seed, seconds=seconds))
    goal = f"On the page that is open in the browser: {instruction}"
    run = await agent.arun(goal, plan=None if model else PLANS[task])
    return await evaluate(function="() => WOB_RAW_REWARD_GLOBAL"), run


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="let this model plan by itself, with six calls an episode")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--seconds", type=int, help="an episode's limit: the pages' own 10, or 1800 with a model")
    options = parser.parse_args()
    if "SUREFOOT_TEST_SERVERS" not in os.environ:
        parser.error("set SUREFOOT_TEST_SERVERS to the folder that .ci/mcp-servers filled")
    installed = Path(os.environ["SUREFOOT_TEST_SERVERS"]).absolute()
    os.environ["PATH"] = f"{installed / 'node_modules' / '.bin'}{os.pathsep}{os.environ['PATH']}"
    seconds = options.seconds or (1800 if options.model else 10)
    browser = browser_tools(hosts=["127.0.0.1"])
    with serving(installed) as site:
        for task in PLANS:
            began, cpu = time.perf_counter(), time.process_time()
            ended = [await episode(browser, site, task, seed, seconds, options.model) for seed in range(options.seeds)]
            print(
                f"{task:17} {sum(reward == 1 for reward, _ in ended)} of {options.seeds} rewarded,",
                f"{sum(run.usage.model_calls for _, run in ended)} model calls,",
                f"{(time.perf_counter() - began) / options.seeds:.1f} s an episode",
                f"({(time.process_time() - cpu) / options.seeds:.2f} s of this process's CPU)",
                flush=True,
            )
            for seed, (reward, run) in enumerate(ended):
                if reward != 1:
                    print(f"    seed {seed}: reward {reward}, {run.status}. {(run.error or '')[:150]}")


if __name__ == "__main__":
    asyncio.run(main())
