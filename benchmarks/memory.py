"""Look-ups among many remembered runs: how long they take, in how much memory, and whether they find the right ones.

python benchmarks/memory.py [--runs N] [--store STORE]

The runs are made up from 240 families of goals, some far commoner than others, and are written as a run's end writes
them. A fresh process then makes each look-up as a planner's request does: examples, lessons and what the tools hold.
"""

import argparse
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import accumulate, product
from pathlib import Path

from surefoot import Agent
from surefoot.memory.episodes import Episode

VERBS = ["Refund", "Cancel", "List", "Count", "Export", "Approve", "Check", "Summarise", "Archive", "Resend"]
THINGS = ["orders", "invoices", "parcels", "tickets", "payments", "quotes"]
WHICH = ["that are overdue", "above the credit limit", "with a missing address", "opened last week"]
FAMILIES = list(product(VERBS, THINGS, WHICH))
WEIGHTS = list(accumulate(1 / rank for rank in range(1, len(FAMILIES) + 1)))
SYLLABLES = ["ba", "ko", "mi", "ru", "ta", "lo", "vi", "na", "zu", "fa", "go", "pi"]
LOOK_UPS = 300


def made_up(number):
    """A family, a customer and a goal."""
    chance = random.Random(number)
    [(verb, things, which)] = chance.choices(FAMILIES, cum_weights=WEIGHTS)
    name = "".join(chance.choices(SYLLABLES, k=4)).title()
    return (
        f"{verb} the {things} {which}",
        name,
        f"{verb} the {things} {which} for customer {name} in shop {number % 900}",
    )


def episode(number):
    family, name, goal = made_up(number)
    plan = f"# {family}\nrows = find(customer={name!r})\nfor row in rows:\n    handle(row['id'])\nanswer(len(rows))"
    lessons = [f"A plan failed at line 2: {name} has two accounts."] * (number % 10 == 0)
    return Episode(f"{number:012x}", goal, "done", plan=plan, tools=["find", "handle"], lessons=lessons, model_calls=1)


def fill(store, runs):
    episodes, began = Agent(store=store, memory=True).memory._episodes, time.process_time()
    for start in range(0, runs, 2000):
        episodes.keep(map(episode, range(start, min(start + 2000, runs))))
    size = f", in {Path(store).stat().st_size / 1e6:.0f} MB" if "://" not in store else ""
    print(f"{runs:,} runs remembered with {time.process_time() - began:.0f} s of CPU{size}", flush=True)


def look_up(store, runs):
    memory, chance = Agent(store=store, memory=True).memory, random.Random(-1)
    walls, cpus, same_run, same_family = [], [], 0, 0
    for turn in range(LOOK_UPS):
        family, name, _ = made_up(number := chance.randrange(runs))
        # Every other goal is an old one reworded. The rest are for a customer that no run was.
        goal = f"Please, for {name if turn % 2 else 'Newcomer'} of shop {number % 900}: {family.lower()} today"
        wall, cpu = time.perf_counter(), time.process_time()
        [(_, best), *_] = memory._episodes.examples(goal)
        memory._episodes.teaching(goal)
        memory._holdings()
        walls.append(1000 * (time.perf_counter() - wall))
        cpus.append(1000 * (time.process_time() - cpu))
        same_run += turn % 2 and best.goal == made_up(number)[2]
        same_family += best.goal.startswith(family)
    for name, times in (("wall", walls), ("CPU of this process", cpus)):
        middle, high = statistics.median(times), statistics.quantiles(times, n=100)[98]
        print(f"a look-up, {name}: median {middle:.1f} ms, 99th percentile {high:.1f}, first {times[0]:.1f}")
    print(f"the best example is of the same family for {same_family} of {LOOK_UPS} goals")
    print(f"and is the very run for {same_run} of the {LOOK_UPS // 2} reworded ones")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    print(f"peak memory of the process: {peak:.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--store", help="An empty one. By default, a temporary file.")
    parser.add_argument("--filled", action="store_true", help="The store holds the runs already.")
    options = parser.parse_args()
    if options.filled:
        return look_up(options.store, options.runs)
    with tempfile.TemporaryDirectory() as folder:
        store = options.store or str(Path(folder, "runs.db"))
        fill(store, options.runs)
        command = [sys.executable, __file__, "--filled", "--store", store, "--runs", str(options.runs)]
        return subprocess.run(command).returncode


if __name__ == "__main__":
    sys.exit(main())
