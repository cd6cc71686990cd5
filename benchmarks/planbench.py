"""PlanBench (Valmeekam and others): validate its 2,448 plans, repair the invalid ones, and solve its problems.

SUREFOOT_TEST_DATA=... python benchmarks/planbench.py [--every N] [--keep FILE] [--domain NAME] [PART...]

The parts are validate, solve and repair. By default it takes every 10th repair and solve; --every 1 takes all. With
--keep, results are added to FILE as they come, and a later run goes on from there.
"""

import argparse
import json
import os
import statistics
import sys
import time
from collections import defaultdict
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
sys.path.insert(0, str(Path(__file__).parent.parent / "tests" / "world"))

from planbench_data import agrees, domain_text, judged_valid, kept, rows, world_of

from surefoot.world import NoPlan, Unsolvable


def cpu():
    return sum(os.times()[:4])


def repair(row):
    world, began = world_of(row), cpu()
    try:
        plan = world.repair(row["plan"])
    except NoPlan as error:
        return {"valid": False, "why": str(error)}
    spent = cpu() - began
    return {
        "valid": judged_valid(domain_text(row["domain"]), row["problem"], plan),
        "kept": kept(row["plan"], plan),
        "length": len(plan),
        "cpu": spent,
    }


def solve(row):
    try:
        return {"length": len(world_of(row).solve(optimal=True, engine="downward", seconds=600))}
    except Unsolvable:
        return {"length": None}
    except NoPlan as error:
        return {"length": str(error)}


def results(work, chosen, keep):
    """Each row with its result, by domain."""
    done = dict(map(json.loads, keep.read_text().splitlines())) if keep and keep.exists() else {}
    found = defaultdict(list)
    for row in sorted(chosen, key=lambda row: (row["domain"], row["instance"])):
        key = " ".join([work.__name__, *(str(row.get(name)) for name in ("domain", "instance", "model", "prompt"))])
        if key not in done:
            done[key] = work(row)
            if keep:
                with keep.open("a") as file:
                    print(json.dumps([key, done[key]]), file=file)
        found[row["domain"]].append((row, done[key]))
    return found.items()


def report_repairs(chosen, keep):
    for domain, pairs in results(repair, chosen, keep):
        good = [(row, result) for row, result in pairs if result["valid"]]
        print(f"repair, {domain}: {len(good)} of {len(pairs)} valid", end="")
        if good:
            given = sum(len(row["plan"]) for row, _ in good)
            print(f"; {sum(result['kept'] for _, result in good) / given:.0%} of actions kept", end="")
            print(f" ({sum(row['fault']['step'] for row, _ in good) / given:.0%} come before the first fault)", end="")
            ratios = [result["length"] / row["optimal_length"] for row, result in good if row["optimal_length"]]
            print(f"; median length {statistics.median(ratios):.1f} times optimal" if ratios else "", end="")
            print(f"; median {statistics.median(result['cpu'] for _, result in good):.2f} s of CPU", end="")
        print(flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["validate", "solve", "repair"])
    parser.add_argument("--every", type=int, default=10)
    parser.add_argument("--keep", type=Path)
    parser.add_argument("--domain")
    options = parser.parse_args()

    def chosen(found):
        return [row for row in found if options.domain in (None, row["domain"])][:: options.every]

    for part in options.parts:
        wall, began = time.perf_counter(), cpu()
        if part == "validate":
            print(f"validate: {sum(map(agrees, rows('plans')))} of {len(rows('plans'))} agree on verdict and fault")
        elif part == "solve":
            known = [row for row in rows("problems") if row["optimal_length"] is not None or not row["solvable"]]
            for domain, pairs in results(solve, chosen(known), options.keep):
                right = sum(result["length"] == row["optimal_length"] for row, result in pairs)
                print(f"solve, {domain}: {right} of {len(pairs)} have the recorded length, or are proved unsolvable")
        else:
            report_repairs(chosen(row for row in rows("plans") if not row["valid"]), options.keep)
        print(f"  {time.perf_counter() - wall:.1f} s, {cpu() - began:.1f} s of CPU", flush=True)


if __name__ == "__main__":
    main()
