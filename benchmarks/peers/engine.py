"""The engine beside LangGraph and DBOS. docs/benchmarks.md gives the method."""

import os
import platform
import sqlite3
import sys
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib.metadata import version
from itertools import product
from statistics import median

from benchmarks.peers import processes, workloads

ASYNC, SYNC = "Surefoot, async tools", "Surefoot, sync tools"
PEERS = {
    "LangGraph, graph": "with_langgraph.Graph",
    "LangGraph, `@task`": "with_langgraph.Tasks",
    "DBOS": "with_dbos.Workflows",
}
ALL = {ASYNC: "with_surefoot.AsyncTools", SYNC: "with_surefoot.SyncTools", **PEERS}
SHAPES = {"chain": "chain", "fan_out": "fan-out", "lines": "chain, a line for each step"}
WORK = list(product(("read", "write"), ("chain", "fan_out")))
GROWN = [("read", "chain"), ("read", "lines"), ("read", "fan_out"), ("write", "fan_out")]
COMMANDS = {
    "`python -c pass`": ["-c", "pass"],
    "`import surefoot`": ["-c", "import surefoot"],
    "`surefoot --help`": ["-m", "surefoot", "--help"],
    "`surefoot run --plan`, one step, a new store": ["-m", "surefoot", "run", "--plan=plan.py", "--tools=tools.py"],
}


@dataclass(frozen=True)
class Size:
    rounds: dict[int, int]  # By the number of steps.
    judged: int  # The number of steps at which the ratios are given.
    graphs: int
    kills: int
    own_rounds: int  # Of what only Surefoot does, from `judged` steps to ten times as many.


FULL = Size({100: 2, 1000: 3, 10_000: 1}, judged=1000, graphs=5, kills=10, own_rounds=5)
QUICK = Size({100: 1}, judged=100, graphs=1, kills=2, own_rounds=1)


def table(title: str, head: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    lines = [f"| {' | '.join(row)} |" for row in (head, *rows)]
    print(f"### {title}", "", lines[0], "|---" * len(head) + "|", *lines[1:], "", sep="\n", flush=True)


def spread(values: Sequence[float], digits: int) -> str:
    text = f"{median(values):,.{digits}f}"
    return text if len(values) == 1 else f"{text} ({min(values):,.{digits}f} to {max(values):,.{digits}f})"


def in_turn(names: Iterable[str], number: int) -> list[str]:
    """Each round starts with the next engine, so that none always follows the same one."""
    names = list(names)
    return names[number % len(names) :] + names[: number % len(names)]


class Comparison:
    def __init__(self, size: Size, cap: float) -> None:
        self.size = size
        self.cap = cap  # Seconds for one run of a chain or a fan-out.
        self.trials: defaultdict[tuple[object, ...], list[dict[str, float]]] = defaultdict(list)
        self.ratios: list[list[str]] = []

    def _values(self, figure: str, *key: object) -> list[float]:
        return [each[figure] for each in self.trials.get(key, ())]

    def _note(self, measure: str, found: Sequence[float], digits: int = 2) -> None:
        self.ratios.append([measure, "; ".join(f"{each:.{digits}f}" for each in found)])

    def steps(self) -> None:
        smaller = None
        for steps, rounds in self.size.rounds.items():
            for number, (effect, shape) in product(range(rounds), WORK):
                for name in in_turn(ALL, number):
                    if smaller and name in PEERS:  # One that is bound to pass the cap is not run.
                        before = min(self._values("seconds", name, effect, shape, smaller), default=self.cap)
                        if before * steps / smaller > self.cap:
                            continue
                    if found := processes.trial(ALL[name], shape, effect, steps, self.cap):
                        self.trials[name, effect, shape, steps].append(found)
            smaller = steps
        rows = (
            [f"{effect}, {SHAPES[shape]}", f"{steps:,}", *(self._cost(name, effect, shape, steps) for name in ALL)]
            for (effect, shape), steps in product(WORK, self.size.rounds)
        )
        table("Milliseconds a step", ["Step", "Steps", *ALL], rows)
        steps = self.size.judged
        for effect, shape in WORK:
            seconds = {name: median(self._values("seconds", name, effect, shape, steps) or [self.cap]) for name in ALL}
            shares = [seconds[name] / min(seconds[peer] for peer in PEERS) for name in (ASYNC, SYNC)]
            measure = f"A {effect} in a {SHAPES[shape]} of {steps:,}, over the fastest peer's"
            self._note(measure, shares)

    def _cost(self, name: str, effect: str, shape: str, steps: int) -> str:
        seconds = self._values("seconds", name, effect, shape, steps)
        return spread([each * 1000 / steps for each in seconds], 3) if seconds else f"over {self.cap * 1000 / steps:g}"

    def footprint(self) -> None:
        def row(label: str, figure: str, effect: str, shape: str, scale: float, digits: int) -> list[str]:
            found = (self._values(figure, name, effect, shape, steps) for name in ALL)
            return [label, *(f"{median(each) * scale:,.{digits}f}" if each else "" for each in found)]

        def start(label: str, figure: str) -> list[str]:
            found = (
                [each[figure] for key, own in self.trials.items() if key[0] == name for each in own] for name in ALL
            )
            return [label, *(spread(each, 2) for each in found)]

        steps = self.size.judged
        rows = [
            *(row(f"Processor ms a {e}, {SHAPES[s]}", "cpu", e, s, 1000 / steps, 3) for e, s in WORK),
            *(row(f"Store, bytes a {e}, {SHAPES[s]}", "bytes", e, s, 1 / steps, 0) for e, s in WORK),
            *(row(f"Peak MB, {e}s, {SHAPES[s]}", "peak_mb", e, s, 1, 0) for e, s in WORK),
            start("Seconds to import", "import"),
            start("Seconds to import, make a store and run two steps", "first_run"),
        ]
        table(f"Processor time, store and memory at {steps:,} steps, and starting", ["", *ALL], rows)

    def makespan(self) -> None:
        ratios, engines = defaultdict(list), ALL | {"Bare asyncio, no store": "with_asyncio.Bare"}
        paths = [workloads.critical_path(workloads.random_graph(seed)) for seed in range(self.size.graphs)]
        for seed, path in enumerate(paths):
            for name in in_turn(engines, seed):
                found = processes.trial(engines[name], "graph", "read", seed)
                self.trials["graph", name].append(found | {"critical_path": path})
                ratios[name].append(found["seconds"] / path)
        label = f"{len(paths)} graphs, with critical paths of {min(paths):.2f} to {max(paths):.2f} s"
        row = [label, *(spread(ratios[name], 3) for name in engines)]
        table("A whole run over its critical path", ["", *engines], [row])
        self._note("Makespan over the critical path", [median(ratios[name]) for name in (ASYNC, SYNC)], 3)

    def growth(self) -> None:
        sizes = self.size.judged, 10 * self.size.judged
        for _, (effect, shape), steps in product(range(self.size.own_rounds), GROWN, sizes):
            self.trials["growth", effect, shape, steps].append(processes.trial(ALL[ASYNC], shape, effect, steps))
        rows, ratios = [], defaultdict(list)
        for effect, shape in GROWN:
            rows.append([f"{effect}, {SHAPES[shape]}"])
            for figure, unit in (("seconds", "s"), ("peak_mb", "MB"), ("added_mb", "MB")):
                small, large = (median(self._values(figure, "growth", effect, shape, steps)) for steps in sizes)
                ratios[figure].append(large / max(small, 0.001))
                rows[-1].append(f"{ratios[figure][-1]:.1f} times, to {large:.3g} {unit}")
        title = f"Surefoot with async tools, from {sizes[0]:,} to {sizes[1]:,} steps"
        table(title, ["Step", "Time", "Peak memory", "Of which the run adds"], rows)
        self._note("Ten times the steps: time, at worst", [max(ratios["seconds"])], 1)
        self._note("Ten times the steps: added memory, at worst", [max(ratios["added_mb"])], 1)

    def kills(self) -> None:
        names = [SYNC, *PEERS]
        with ThreadPoolExecutor(2) as pool:  # Nothing is timed here.
            for name in names:
                seeds = range(self.size.kills)
                self.trials["kill", name] += pool.map(processes.killed, [ALL[name]] * len(seeds), seeds)
        labels = {"repeated": "Payments made twice", "lost": "Payments lost", "asked": "Stops to ask about a payment"}
        rows = (
            [label, *(str(sum(self._values(key, "kill", name))) for name in names)] for key, label in labels.items()
        )
        table(f"After {self.size.kills} kills", ["", "Surefoot", *PEERS], rows)

    def commands(self) -> None:
        for _, (label, arguments) in product(range(self.size.own_rounds), COMMANDS.items()):
            self.trials["command", label].append({"seconds": processes.command_seconds(*arguments)})
        rows = ([label, spread(self._values("seconds", "command", label), 3)] for label in COMMANDS)
        table("Surefoot's command, with Python's own start", ["", "Seconds"], rows)


def main(quick: bool, cap: float) -> dict[str, object]:
    comparison = Comparison(QUICK if quick else FULL, cap)
    versions = {name: version(name) for name in ("surefoot", "langgraph", "langgraph-checkpoint-sqlite", "dbos")}
    versions |= {"Python": platform.python_version(), "SQLite": sqlite3.sqlite_version}
    listed = ", ".join(f"{name} {number}" for name, number in versions.items())
    print(f"{listed}; {os.cpu_count()} cores, with a load of {os.getloadavg()[0]:.1f} at the start.\n", flush=True)
    for contender in ALL.values():  # So that no timed process has to compile modules, or read them from disk.
        processes.trial(contender, "chain", "read", 2)
    began = time.monotonic()
    for part in ("steps", "footprint", "makespan", "growth", "kills", "commands"):
        print(f"{time.monotonic() - began:.0f} s: {part}", file=sys.stderr)
        getattr(comparison, part)()
    table("Ratios", ["Measure", "Async tools; sync tools"], comparison.ratios)
    return {"versions": versions, "trials": [{"of": key, "rounds": own} for key, own in comparison.trials.items()]}
