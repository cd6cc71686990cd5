"""A depot whose tools keep a ledger on disk, and for each strategy a script that restocks its figs.

python -m depot FOLDER SCRIPT TOOL runs a script, and is killed when it calls that tool.
"""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

from surefoot import Agent, Critic, Tree, tool
from surefoot.testing import ScriptedModel, call

GOAL = "Bring the figs up to 20, and tell me where the order is."
ANSWER = "on its way"
LOOK = 'level = stock(item="fig")\n'
ORDER = 'order = place_order(item="fig", quantity=20 - level)\n'
TRACK = "answer(track(order=order))\n"
PLAN = LOOK + ORDER + TRACK
GIVE_UP = 'give_up("tracking is down")\n'
CALLS = [call("stock", item="fig"), call("place_order", item="fig", quantity=17), call("track", order="PO1")]
SUBTASKS = "1. Count the figs. (needs none)\n2. Order enough for 20, and track the order. (needs 1)"


def blocks(*plans):
    return "\n".join(f"```python\n{plan.strip()}\n```" for plan in plans)


def verdict(lesson="", score=9):
    return json.dumps({"lesson": lesson, "score": score, "agree": not lesson})


def searched(name, plan):
    """The replies with which a search settles on this plan."""
    return [blocks(plan), "[9]", *[blocks(plan)] * (name == "graph")]


def script(name, tracking="works"):
    """The replies of a run in which `track` "works", "fails once" or "is down"."""
    if name in ("react", "tasks", "nested"):
        end = {"works": [ANSWER], "fails once": [CALLS[2], ANSWER], "is down": ["CANNOT: tracking is down"]}[tracking]
        if name == "tasks":
            after = ["1. Track order PO1.", end[0]] * 3 if tracking == "is down" else [ANSWER]
            return [SUBTASKS, CALLS[0], "3", *CALLS[1:], *end, *after]
        nesting = [f"answer(subplan({GOAL!r}))", f"answer(delegate({GOAL!r}))"] if name == "nested" else []
        return [*nesting, *CALLS, *end]
    then = {"works": None, "fails once": ORDER + TRACK, "is down": GIVE_UP}[tracking]
    if name in ("tree", "depth"):
        first = [blocks(LOOK, 'answer("no idea")'), "[9, 1]", *searched(name, ORDER + TRACK)]
        return first + (searched(name, then) if then else [])
    if name == "graph":
        first = [blocks(LOOK + "answer(level)", PLAN), "[4, 8]", blocks(PLAN), blocks(PLAN)]
        return first + (searched(name, then) if then else [])
    if name == "critic":
        return [PLAN, verdict(), *([then, verdict()] if then else []), *[verdict()] * (then != GIVE_UP)]
    if name == "stepwise":
        return [PLAN, ORDER + TRACK, TRACK, *{"works": [], "fails once": [ORDER + TRACK, TRACK]}.get(tracking, [then])]
    return [PLAN, *([then] if then else [])]


OPTIONS = {name: {"strategy": name} for name in ("plan", "tasks", "stepwise", "react", "tree", "graph")} | {
    "auto": {"strategy": "auto"},
    "depth": {"strategy": Tree(order="depth")},
    "critic": {"critic": Critic()},
    "nested": {},
}


class Depot:
    def __init__(self, folder):
        self.folder = folder
        self.hooks = {}  # By a tool's name: what happens once it has done its work.
        self._ledger = folder / "ledger"
        self._ledger.touch()

    @property
    def calls(self):
        return self._ledger.read_text().splitlines()

    @property
    def orders(self):
        return [line for line in self.calls if line.startswith("place_order")]

    def _note(self, name, *arguments):
        with self._ledger.open("a") as ledger:
            print(name, *arguments, file=ledger)
        self.hooks.get(name, lambda: None)()

    def tools(self, **ordering):
        @tool(effect="read")
        def stock(item: str) -> int:
            """Units in stock."""
            self._note("stock", item)
            return 3

        @tool(**ordering)
        def place_order(item: str, quantity: int) -> str:
            """Order more of an item."""
            self._note("place_order", item, quantity)
            return f"PO{len(self.orders)}"

        @tool(effect="read")
        def track(order: str) -> str:
            """Where an order is."""
            self._note("track", order)
            return ANSWER

        return [stock, place_order, track]

    def agent(self, replies, ordering=None, **options):
        self.model = ScriptedModel(replies)
        return Agent(self.tools(**ordering or {}), model=self.model, store=self.folder / "runs.db", **options)

    def run_and_be_killed(self, name, at):
        command = [sys.executable, "-m", "depot", self.folder, name, at]
        ended = subprocess.run(command, cwd=Path(__file__).parent, timeout=120)
        assert ended.returncode == -signal.SIGKILL


if __name__ == "__main__":
    folder, name, at = sys.argv[1:]
    depot = Depot(Path(folder))
    depot.hooks[at] = lambda: os.kill(os.getpid(), signal.SIGKILL)
    depot.agent(script(name), **OPTIONS[name]).run(GOAL)
