"""What the temporal network costs, and twenty robots with random delays as runs of an Agent, in simulated time.

python benchmarks/timing.py [--runs N]

The robots need Moving AI's warehouse map and scenario, in `mapf` under the folder that SUREFOOT_TEST_DATA names.
"""

import argparse
import os
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

from surefoot.world import Schedule
from surefoot.world.timing.dispatch import Dispatcher
from surefoot.world.timing.network import Network

sys.path.insert(0, str(Path(__file__).parent.parent / "examples" / "warehouse"))
from floor import read_map, read_scenario
from warehouse import work

ROBOTS = 20
ALLOWANCES = (300, 90, 45)


def schedule_of(points: int, links: int) -> Schedule:
    """A chain, so that a delay moves every point. Each step also follows some earlier ones, and has a `within`."""
    chance, schedule = random.Random(0), Schedule(by=100 * points)
    steps = [schedule.add("work", number=number).takes(chance.randint(1, 5), 9) for number in range(points // 2)]
    for number, (before, step) in enumerate(pairwise(steps), 1):
        step.after(before, within=30)
        for _ in range(links):
            step.after(steps[chance.randrange(number)], wait=chance.randint(0, 20))
    return schedule


def report(what: str, action: Callable[[], object], rounds: int) -> None:
    walls, cpus = [], []
    for _ in range(rounds):
        wall, cpu = time.perf_counter(), time.process_time()
        action()
        walls.append(1000 * (time.perf_counter() - wall))
        cpus.append(1000 * (time.process_time() - cpu))
    median = statistics.median
    print(f"{what}: {median(walls):.2f} ms (at worst {max(walls):.2f}), CPU {median(cpus):.2f} ms")


def propagation(points: int, links: int) -> None:
    schedule, size = schedule_of(points, links), f"{points:,} points, {links + 1} links a step"
    forecast, first = schedule.forecast(), schedule._steps[0]
    before = [forecast[step].end for step in schedule._steps]
    report(f"A delay through {size}", lambda: forecast.delay(first, 3), 25)
    assert all(forecast[step].end == end + 75 for step, end in zip(schedule._steps, before, strict=True))
    report(f"Making ready and dispatching all of {size}", lambda: dispatch(Network(schedule, None)), 1)


def dispatch(network: Network) -> None:
    """Every call takes its longest."""
    dispatcher = Dispatcher(network)
    while not dispatcher.is_done:
        now = dispatcher.next_opening
        for place in dispatcher.advance(now):
            step = network.steps[place]
            dispatcher.happened(step.start)
            dispatcher.advance(now + step.most)
            dispatcher.happened(step.returned)


def robots(folder: Path, runs: int) -> None:
    free = read_map(folder / "warehouse-10-20-10-2-1.map")
    trips = read_scenario(folder / "warehouse-10-20-10-2-1-even-10.scen")
    for allowance in ALLOWANCES:
        wall, cpu, shifts = time.perf_counter(), time.process_time(), []
        for seed in range(runs):
            with tempfile.TemporaryDirectory() as store:
                own = trips[seed * ROBOTS % len(trips) :][:ROBOTS]
                shifts.append(work(free, own, seed, allowance, f"{store}/runs.db"))
        moves = [move for shift in shifts for move in shift.moves]
        print(
            f"Allowance {allowance} s, {runs} runs: "
            f"{sum(shift.arrived for shift in shifts)} of {ROBOTS * runs} arrived, "
            f"{sum(len(shift.faults) for shift in shifts)} collisions, "
            f"replans {[len(shift.replans) for shift in shifts]}, "
            f"{sum(move.end - move.start > 1.01 for move in moves):,} of {len(moves):,} moves late, "
            f"last arrival {statistics.mean(shift.seconds for shift in shifts):.0f} s on average; a run took "
            f"{(time.perf_counter() - wall) / runs:.1f} s, CPU {(time.process_time() - cpu) / runs:.1f} s"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5, help="for each allowance, each with other robots and delays")
    options = parser.parse_args()
    for points, links in ((1000, 0), (1000, 9), (10_000, 0)):
        propagation(points, links)
    if (data := Path(os.environ.get("SUREFOOT_TEST_DATA", ""), "mapf")).is_dir():
        robots(data, options.runs)
    else:
        print("No robots were run: set SUREFOOT_TEST_DATA to a folder that holds mapf.")
