"""Fail generated runs, plan again in many styles, and compare the effects with those that were meant.

python benchmarks/recovery.py [--cases 10000] [--seed 0]
"""

import argparse
import multiprocessing
import sys
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from engine.intents import outcomes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0)
    options, counts, wrong = parser.parse_args(), Counter[str](), []
    seeds = range(options.seed, options.seed + options.cases)
    with multiprocessing.get_context("spawn").Pool() as pool:
        for more, found in pool.imap(outcomes, [seeds[start : start + 100] for start in range(0, len(seeds), 100)]):
            counts.update(more)
            wrong += found
    for name, count in [*counts.items(), ("done with other effects than the meant ones", len(wrong))]:
        print(f"{count:>7,}  {name}")
    if wrong:
        print("The first seeds:", *wrong[:20])
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
