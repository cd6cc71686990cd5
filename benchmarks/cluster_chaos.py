"""Runs with writes on three workers, while workers are killed and paused and both servers are restarted.

python benchmarks/cluster_chaos.py [--runs N] [--kills N]

It starts its own Postgres and Temporal, so `pg_ctl` and `temporal` must be installed. Each worker passes for a machine
of its own, so its death is known only by its silence. The ledger of writes is a plain file.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

sys.path.remove(str(Path(__file__).resolve().parent))  # Its cluster.py would hide the tests' folder.
sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from cluster.rig import Temporal
from cluster.storm import storm
from postgres_server import Postgres


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=300)
    parser.add_argument("--kills", type=int, default=5)
    options, began = parser.parse_args(), time.monotonic()
    with Postgres(flushes=True) as postgres, Temporal() as temporal, tempfile.TemporaryDirectory() as folder:
        report = storm(Path(folder), postgres, temporal, options.runs, options.kills, seconds_a_write=0.6)
    print(f"{report.runs} runs and {report.writes:,} writes, with {', '.join(report.faults)}")
    print(f"{time.monotonic() - began:.0f} s, and {sum(os.times()[:4]):.0f} s of CPU besides that of Postgres")
    print(f"runs that wrote from more than one worker: {report.taken_over}")
    print(f"doubts settled by reconcile: {report.reconciled}; left to a person: {report.asked}")
    faults = {name: getattr(report, name) for name in ("repeated", "lost", "wrong", "false_doubts")}
    for name, found in faults.items():
        print(f"{name.replace('_', ' ')}: {len(found)}", *found[:5], sep="\n  ")
    return int(any(faults.values()))


if __name__ == "__main__":
    sys.exit(main())
