"""Reach goals while one call in five fails or disturbs the world: monitored, blind, and always solving afresh.

python benchmarks/disturbed.py [--runs 1000] [--seed 0]
"""

import argparse
import sys
import time
from collections import Counter
from pathlib import Path

sys.path.pop(0)  # This folder's world.py would hide the tests' world/.
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from world.acting.disturbances import trial

_HOW = ("resumed", "redone", "mended", "afresh", "skipped")


def measure(policy: str, seeds: range) -> None:
    began, cpu = time.perf_counter(), time.process_time()
    each = {seed: trial(seed, policy) for seed in seeds}
    counts = sum(each.values(), Counter[str]())
    runs, missed = counts["runs"], [seed for seed in seeds if not each[seed]["reached"]]
    print(f"{policy}: {counts['reached']:,} of {runs:,} reached the goal")
    print(f"  {counts['calls'] / runs:.1f} calls a run, {counts['mishaps'] / counts['calls']:.1%} with a mishap")
    print(f"  {counts['started against a precondition']:,} started against a precondition")
    if policy != "blind":
        print(f"  {counts['model calls']} model calls; {counts['called done wrongly']} called done wrongly")
        print(f"  {counts['solver calls'] / runs:.2f} solver calls a run, {counts['solver seconds']:.1f} s in all")
        print("  " + ", ".join(f"{how} {counts[how]:,}" for how in _HOW) + (f"; missed: {missed}" if missed else ""))
    print(f"  {time.perf_counter() - began:.1f} s, {time.process_time() - cpu:.1f} s of processor time", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for name in ("monitored", "afresh", "blind"):
        measure(name, range(options.seed, options.seed + options.runs))
