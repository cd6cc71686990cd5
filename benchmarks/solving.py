"""`surefoot solve` beside Fast Downward's own command with `--alias lama-first`, on competition problems.

python benchmarks/solving.py FOLDER [--rounds N] [DOMAIN ...]

FOLDER is a copy of github.com/aibasel/downward-benchmarks. Of each domain it takes the smallest problem file and the
one a third of the way up by size, and leaves out any that Fast Downward alone does not solve in ten seconds.
"""

import argparse
import compileall
import os
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import surefoot

TUNED_ON = ["blocks", "gripper", "logistics00", "elevators-sat08-strips"]
SCORED_ON = [
    *("airport", "depot", "driverlog", "freecell", "grid", "miconic-simpleadl", "mprime", "openstacks-sat08-adl"),
    *("pipesworld-notankage", "rovers", "satellite", "scanalyzer-08-strips", "schedule", "tpp"),
    *("transport-sat08-strips", "visitall-opt11-strips", "woodworking-sat08-strips", "zenotravel"),
]
PATIENCE = 10


class Result(NamedTuple):
    seconds: float
    cpu: float
    length: int
    cost: float


def problems(folder: Path) -> list[tuple[Path, Path]]:
    """Two problems, each with its domain file, which some folders have one of for each problem."""
    files = (each for each in folder.glob("*.pddl") if "domain" not in each.name)
    ordered = sorted(files, key=lambda each: (each.stat().st_size, each.name))
    pairs = []
    for problem in (ordered[0], ordered[len(ordered) // 3]):
        names = ("domain.pddl", f"{problem.name[:3]}-domain.pddl", f"domain_{problem.name}")
        pairs.append((next(folder / name for name in names if (folder / name).exists()), problem))
    return pairs


def measure(command: list[str | Path], limit: float) -> Result:
    """Run a planner, which leaves its plan in `sas_plan` or prints it. Its CPU time includes its children's."""
    with tempfile.TemporaryDirectory() as folder:
        wall, cpu = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        ended = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True, timeout=limit)
        wall, cpu = time.perf_counter() - wall, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu
        plan = written.read_text() if (written := Path(folder, "sas_plan")).exists() else ended.stdout
    return Result(wall, cpu, len(re.findall(r"(?m)^\(", plan)), float(re.findall(r"; cost = (\S+)", plan)[0]))


def summarise(name: str, pairs: list[tuple[Result, Result]]) -> None:
    print(f"\n{name}: {len(pairs)} problems")
    for field in Result._fields if pairs else ():
        alone, ours = (sum(getattr(pair[side], field) for pair in pairs) for side in (0, 1))
        ratios = [getattr(second, field) / (getattr(first, field) or 1) for first, second in pairs]
        print(
            f"  {field:8}{ours:10,.2f} against {alone:10,.2f}: {ours / alone:.2f} in total, "
            f"{statistics.median(ratios):.2f} at the median, {max(ratios):.2f} at worst"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("domains", nargs="*", default=SCORED_ON, help=f"Work was tuned on {', '.join(TUNED_ON)}.")
    parser.add_argument("--rounds", type=int, default=3, help="The quickest of these counts, for each planner.")
    options = parser.parse_intermixed_args()
    if not (spec := find_spec("up_fast_downward")):
        sys.exit("This needs the extra `downward`.")
    driver = Path(spec.origin).parent / "downward" / "fast-downward.py"
    for package in (driver.parent, Path(surefoot.__file__).parent):  # As pip does when it installs them.
        compileall.compile_dir(package, quiet=1)
    alone = [sys.executable, driver, "--overall-time-limit", f"{PATIENCE}s", "--alias", "lama-first"]
    ours = [Path(sys.executable).with_name("surefoot"), "solve"]
    pairs = []
    for domain in options.domains:
        for files in problems(options.folder.resolve() / domain):
            name = os.path.join(domain, files[1].name)
            firsts, seconds = [], []
            for _ in range(options.rounds):
                try:
                    firsts.append(measure([*alone, *files], 20 * PATIENCE))
                except subprocess.CalledProcessError:
                    print(f"{name:50} left out")
                    break
                seconds.append(measure([*ours, *files], 20 * PATIENCE))
            else:
                pairs.append((first := min(firsts), second := min(seconds)))
                print(f"{name:50}{second.seconds:6.2f} s against {first.seconds:5.2f},", end=" ")
                print(f"{second.length} actions against {first.length}", flush=True)
    summarise("Under half a second for Fast Downward", [pair for pair in pairs if pair[0].cpu < 0.5])
    summarise("Longer", [pair for pair in pairs if pair[0].cpu >= 0.5])
    summarise("All", pairs)


if __name__ == "__main__":
    main()
