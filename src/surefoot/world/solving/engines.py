"""The external planners, Fast Downward and Aries, each run as a process on PDDL that is written for it."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from importlib.util import find_spec
from pathlib import Path

import psutil

from surefoot.errors import SurefootError
from surefoot.util import extras, supervisor
from surefoot.world.actions import Goal, TimedAction
from surefoot.world.domain import Domain
from surefoot.world.pddl.plans import read_steps
from surefoot.world.solving.lowering import Unsuited
from surefoot.world.solving.outcomes import ENGINES, Allowance, Impossible, Solved
from surefoot.world.solving.translation import Translation, translate
from surefoot.world.state import State, simplest

_EXTRAS = {"downward": ("downward", "up_fast_downward"), "aries": ("symbolic", "unified_planning", "up_aries")}
# Fast Downward's exit codes, from its driver/returncodes.py.
_PROVED = (10, 11)
_GAVE_UP, _UNSUPPORTED = 12, 34
_OUT_OF_MEMORY = (20, 22, 24)
# LAMA's first search. Its alias `lama-first` is the same with every cost taken as 1.
_LAMA = (
    "let(hlm, eval_modify_costs(landmark_sum(lm_reasonable_orders_hps(lm_rhw()), pref=false), cost_type={0}),"
    "let(hff, eval_modify_costs(ff(), cost_type={0}),"
    "lazy_greedy([hff, hlm], preferred=[hff, hlm], cost_type={0}, reopen_closed=false)))"
)
_POLL, _MEMORY_POLL = 0.01, 0.1


@dataclass(frozen=True)
class Ended:
    status: int
    plan: str | None  # The text of the file `plan`.
    last_words: str


def require(engine: str) -> None:
    extras.require(*_EXTRAS[engine], purpose=ENGINES[engine])


def is_installed(engine: str) -> bool:
    return not _missing(engine)


def _missing(engine: str) -> str:
    try:
        require(engine)
    except SurefootError as error:
        return str(error)
    return ""


def downward(domain: Domain, state: State, goal: Goal, allowance: Allowance) -> Solved | Impossible:
    """Solve a classical problem with Fast Downward."""
    if goal.tasks or domain.concurrent or domain.metric:
        raise Unsuited("Fast Downward takes no tasks, durative actions or metrics other than action costs.", minor=True)
    spec = find_spec("up_fast_downward")  # Importing it would import unified-planning, which takes 2 s.
    if not spec or not spec.origin:
        raise Unsuited(f"For larger problems, {_missing('downward')}")
    problem = translate(domain, state, goal, allowance, for_aries=False)
    driver = Path(spec.origin).parent / "downward" / "fast-downward.py"
    first = "astar(lmcut())" if allowance.effort.optimal else _LAMA.format("plusone" if problem.has_costs else "one")
    # Its translator can take two facts for exclusive when an action adds what is already true, and then "proves" a
    # solvable problem unsolvable. So it may look for invariants only where no action can do that.
    translator = ["--translate-options", "--invariant-generation-max-candidates", "0"] * problem.may_add_what_holds
    # LM-cut takes no conditional effects or axioms, and with them a greedy search that ends proves nothing.
    for configuration in (first, "astar(blind())"):
        options = ["--sas-file", "task.sas", "--plan-file", "plan", *problem.files, "--search", configuration]
        ended = _run([sys.executable, str(driver), *options, *translator], problem.files, allowance)
        if ended.status not in (_GAVE_UP, _UNSUPPORTED):
            break
    if ended.status in _OUT_OF_MEMORY:
        allowance.check(float("inf"))
    return Impossible("") if ended.status in _PROVED else _solved("downward", ended, problem)


def aries(domain: Domain, state: State, goal: Goal, allowance: Allowance) -> Solved | Impossible:
    """Solve with Aries. It searches plans of growing length, so it never proves that there is none, or none cheaper."""
    if missing := _missing("aries"):
        raise Unsuited(f"For larger problems, {missing}", minor=not domain.concurrent)
    if allowance.effort.optimal:
        raise SurefootError("Aries cannot prove that a plan is optimal. Leave the engine unnamed.")
    problem = translate(domain, state, goal, allowance, for_aries=True)
    worker = Path(__file__).with_name("aries_worker.py")
    command = [sys.executable, "-P", str(worker), *problem.files, "plan", str(allowance.seconds_left + 1)]
    return _solved("aries", _run(command, problem.files, allowance), problem)


def _solved(engine: str, ended: Ended, problem: Translation) -> Solved:
    if ended.status or ended.plan is None:
        raise Unsuited(f"{ENGINES[engine]} ended without a plan (status {ended.status}): {ended.last_words}")
    steps = read_steps(ended.plan.splitlines())
    actions = tuple(problem.action(step.action) for step in steps)
    if all(step.start is None for step in steps):
        return Solved(actions, engine)
    unit = Fraction(1, problem.symbols.scale)
    times = (
        TimedAction(action, simplest((step.start or 0) * unit), simplest((step.duration or 0) * unit))
        for action, step in zip(actions, steps, strict=True)
    )
    return Solved(actions, engine, tuple(times))


def _run(command: Sequence[str], files: Mapping[str, str], allowance: Allowance) -> Ended:
    """Run an engine in a folder of its own, within the limits, so that nothing is left behind."""
    allowance.check()
    try:
        folder = Path(tempfile.mkdtemp(prefix="surefoot-solve-"))
        try:
            for name, text in files.items():
                (folder / name).write_text(text, encoding="utf-8")
            status = _supervise(command, folder, allowance)
            if status:
                allowance.check()  # An engine that ran out of time by its own clock has not failed.
            plan = (folder / "plan").read_text("utf-8") if (folder / "plan").exists() else None
            said = [(folder / name).read_text("utf-8", "replace").strip() for name in ("errors", "log")]
            return Ended(status, plan, (said[0] or said[1]).rpartition("\n")[2][:300])
        finally:
            shutil.rmtree(folder, ignore_errors=True)
    except OSError as error:
        raise SurefootError(f"Cannot run the solver: {error}. Check the folder for temporary files.") from None


def _supervise(command: Sequence[str], folder: Path, allowance: Allowance) -> int:
    # Aries logs to a temporary file, and talks to its own server on this machine.
    environment = os.environ | dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(folder)) | {"no_grpc_proxy": "127.0.0.1"}
    environment["PYTHONHASHSEED"] = "0"  # The same problem gets the same plan.
    with open(folder / "log", "wb") as log, open(folder / "errors", "wb") as errors:
        process = subprocess.Popen(
            supervisor.supervised(command, scratch=str(folder)),
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=errors,
            env=environment,
            start_new_session=True,
        )
    family: set[psutil.Process] = set()
    try:
        next_look = time.monotonic() + _MEMORY_POLL
        while process.poll() is None:
            time.sleep(_POLL)
            allowance.check()
            if time.monotonic() > next_look:
                family |= supervisor.descendants(process.pid)
                allowance.check(supervisor.memory(family))
                next_look = time.monotonic() + _MEMORY_POLL
        return process.returncode
    finally:
        supervisor.end(process, family | supervisor.descendants(process.pid) if process.poll() is None else family)
