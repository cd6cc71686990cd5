"""Real processes, killed with SIGKILL at random moments while a run appends lines to a file."""

import os
import random
import signal
import time
import traceback
from collections import Counter
from pathlib import Path

from surefoot import Agent, DidNotHappen, Happened, tool

LINES = 12
PLAN = f"""
total = 0
for n in range({LINES}):
    number = double(n)
    total += append("checked", number) if n % 2 else append_blind("blind", number)
answer(total)
"""
ANSWER = LINES * (LINES - 1)


class Files:
    """`append` has a reconcile function. A person settles `append_blind`, by looking at the file."""

    def __init__(self, folder, new_store=None):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True)
        tools = [
            tool(self.double, effect="read"),
            tool(self.append, reconcile=lambda arguments, key: self.look(**arguments)),
            tool(self.append, name="append_blind"),
        ]
        self.agent = Agent(tools, store=new_store() if new_store else self.folder / "runs.db")

    def double(self, n: int) -> int:
        return 2 * n

    def append(self, file: str, number: int) -> int:
        time.sleep(0.001)
        with open(self.folder / file, "a") as lines:
            lines.write(f"{number}\n")
        time.sleep(0.001)
        return number

    def numbers(self, file):
        path = self.folder / file
        return [int(line) for line in path.read_text().split()] if path.exists() else []

    def look(self, file, number):
        return Happened(number) if number in self.numbers(file) else DidNotHappen()

    def finish(self):
        agent = self.agent
        run = agent.resume(runs[0].id) if (runs := agent.runs()) else agent.run(plan=PLAN)
        while run.status == "waiting":
            for request in run.pending:
                agent.decide(run.id, request.id, self.look(**request.arguments))
            run = agent.resume(run.id)
        return run

    def faults(self):
        run, wanted = self.agent.runs()[0], [2 * n for n in range(LINES)]
        found = (run.status, run.answer, self.numbers("blind"), self.numbers("checked"))
        return [] if found == ("done", ANSWER, wanted[::2], wanted[1::2]) else [f"{self.folder}: {found}"]


def kill_runs(folder, kills, seed=0, new_store=None):
    """Gives counts and faults. A kill counts only if it lands after a run has started and before it has finished."""
    luck, counts, faults = random.Random(seed), Counter(), []
    # Children are forked, so they start with all that this has imported.
    Files(Path(folder) / "imports", new_store).finish()
    began = time.monotonic()
    os.waitpid(_start(Files(Path(folder) / "timing", new_store)), 0)
    duration = time.monotonic() - began
    while counts["kills"] < kills:
        counts["runs"] += 1
        files = Files(Path(folder) / str(counts["runs"]), new_store)
        while not (runs := files.agent.runs()) or runs[0].status != "done":
            before, child = _events(files.agent), _start(files)
            if counts["kills"] < kills:
                time.sleep(luck.uniform(0, duration))
                os.kill(child, signal.SIGKILL)
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            assert status in (0, -signal.SIGKILL), "a process failed by itself"
            after = _events(files.agent)
            counts["kills"] += bool(status) and len(after) > len(before) and after[-1].kind != "run_finished"
        faults += files.faults()
        counts.update(event.decision for event in _events(files.agent) if event.kind == "decided")
    return counts, faults


def _events(agent):
    return [event for run in agent.runs() for event in agent.events(run.id)]


def _start(files):
    if child := os.fork():
        return child
    try:
        files.finish()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)
