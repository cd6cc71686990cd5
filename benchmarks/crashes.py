"""Crash runs, in a simulation and for real, and count the writes that were repeated, lost or made unapproved.

python benchmarks/crashes.py [--points 13140] [--kills 200] [--seed 0]
"""

import argparse
import multiprocessing
import sys
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from engine.kills import kill_runs
from engine.simulation import FragileStore, NoFlushes, NoIntents, Simulation

_CONTROL_POINTS = 500


def simulate(title: str, store: type[FragileStore], points: int, first_seed: int) -> list[str]:
    """Each run is crashed at all of its boundaries, so a few more points are tried than were asked for."""
    counts, faults, seconds = Counter[str](), [], 0.0
    with multiprocessing.get_context("spawn").Pool() as pool:
        seeds = range(first_seed, first_seed + points // 10 + 1)  # More than enough.
        for more, found, took in pool.imap(partial(crash_everywhere, store), seeds):
            counts, faults, seconds = counts + more, faults + found, seconds + took
            if counts["crashes"] >= points:
                break
    kinds = Counter(fault.partition(":")[0] for fault in faults)
    print(f"{title}: {listed(counts)}, in {seconds:.0f} s of processor time")
    print(f"  Faults: {listed(kinds) or 'none'}", flush=True)
    return faults


def crash_everywhere(store: type[FragileStore], seed: int) -> tuple[Counter[str], list[str], float]:
    simulation, began = Simulation(store), time.process_time()
    crashes = list(simulation.crashes(seed))
    simulation.counts["with a fault"] = sum(map(bool, crashes))
    return simulation.counts, [fault for faults in crashes for fault in faults], time.process_time() - began


def listed(counts: Counter[str]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.items())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--points", type=int, default=13_140)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options, faults = parser.parse_args(), []
    if options.kills:
        with tempfile.TemporaryDirectory() as folder:
            counts, faults = kill_runs(folder, options.kills, options.seed)
        print(f"SIGKILL: {listed(counts)}\n  {len(faults)} runs ended with a wrong file or answer.", flush=True)
    if options.points:
        faults += simulate("Simulated", FragileStore, options.points, options.seed)
        simulate("Control, with no intent record", NoIntents, min(options.points, _CONTROL_POINTS), options.seed)
        simulate("Control, with nothing flushed", NoFlushes, min(options.points, _CONTROL_POINTS), options.seed)
    print(*faults[:20], sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
