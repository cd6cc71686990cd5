"""How soon, and in how much memory, each runaway plan is stopped under the default limits. Linux or macOS."""

import resource
import subprocess
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from runaway_plans import RUNAWAYS


def one(number: int) -> None:
    from surefoot import Agent, tool

    agent = Agent([tool(lambda x=0: x, name="read", effect="read")], store=":memory:")
    wall, processor = time.perf_counter(), time.process_time()
    run = agent.run(plan=f"{RUNAWAYS[number]}\nanswer(0)")
    assert "the limit" in (run.error or ""), run
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    print(time.perf_counter() - wall, time.process_time() - processor, peak)


def main() -> None:
    rows = []
    for number, text in enumerate(RUNAWAYS):
        ended = subprocess.run([sys.executable, __file__, str(number)], stdout=subprocess.PIPE, text=True, timeout=120)
        wall, processor, peak = map(float, ended.stdout.split() or ["nan"] * 3)
        rows.append((wall, processor, peak))
        print(f"{wall:5.2f} s {processor:5.2f} s of processor {peak:4.0f} MB  {text[-70:]!r}", flush=True)
    wall, processor, peak = map(max, zip(*rows, strict=True))
    print(f"Worst of {len(rows)}: {wall:.2f} s, {processor:.2f} s of processor time, {peak:.0f} MB for the process")


if __name__ == "__main__":
    one(int(sys.argv[1])) if sys.argv[1:] else main()
