"""Learn action models from traces of half of PlanBench's problems (Valmeekam and others), and solve the other half.

SUREFOOT_TEST_DATA=... python benchmarks/action_models.py [--every N] [--traces N] [--seed N] [DOMAIN...]

Each plan is judged in the true domain by unified-planning's validator. --every solves only every Nth problem, and
--traces learns from only the first so many.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

sys.path.pop(0)  # This folder's world.py would hide the tests' world/.
sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from learning.held_out import halves, learned_from, plan_by
from world.planbench_data import domain_text, judged_valid


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("domains", nargs="*", default=["blocksworld", "logistics"])
    parser.add_argument("--every", type=int, default=1)
    parser.add_argument("--traces", type=int)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for name in options.domains:
        wall, began = time.perf_counter(), sum(os.times()[:4])
        seen, unseen = halves(name, options.seed)
        seen, unseen = seen[: options.traces], unseen[:: options.every]
        learning = time.process_time()
        domain = learned_from(seen)
        learning = time.process_time() - learning
        with tempfile.TemporaryDirectory() as folder:
            plans = [(row, plan_by(domain, row, Path(folder))) for row in unseen]
        found = [(row, plan) for row, plan in plans if plan is not None]
        valid = sum(judged_valid(domain_text(name), row["problem"], plan) for row, plan in found)
        steps = sum(domain.actions.values())
        print(f"{name}: learned from {len(seen)} traces, {steps} steps, in {learning:.2f} s of CPU")
        print(f"  solved {len(found)} of {len(unseen)} others; {valid} of those plans are valid in the true domain")
        print(f"  {time.perf_counter() - wall:.1f} s, {sum(os.times()[:4]) - began:.1f} s of CPU", flush=True)


if __name__ == "__main__":
    main()
