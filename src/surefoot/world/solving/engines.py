"""The external planners, Fast Downward and Aries, each run as a process within the limits of the solve."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fractions import Fraction
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from surefoot.errors import SurefootError
from surefoot.util import extras, supervisor
from surefoot.world.actions import BadAction, Goal, TimedAction
from surefoot.world.domain import Domain
from surefoot.world.logic import FALSE, TRUE
from surefoot.world.pddl.plans import read_steps
from surefoot.world.solving.lowering import Unsuited
from surefoot.world.solving.outcomes import ENGINES, Allowance, Impossible, Solved
from surefoot.world.solving.translation import Translation, translate
from surefoot.world.state import State, simplest

if TYPE_CHECKING:
    import psutil

Files = tuple[str, str]  # The text of a domain and of a problem.
_NAMES = ("domain.pddl", "problem.pddl")
_EXTRAS = {"downward": ("downward", "up_fast_downward"), "aries": ("symbolic", "unified_planning", "up_aries")}
# Fast Downward's exit codes, from its driver/returncodes.py.
_PROVED = (10, 11)
_INCONCLUSIVE = (12, 34)  # The search gave up, or does not take the problem.
_OUT_OF_MEMORY = (20, 22, 24)
# LAMA's first search. Its alias `lama-first` is the same with every cost taken as 1.
_LAMA = (
    "let(hlm, eval_modify_costs(landmark_sum(lm_reasonable_orders_hps(lm_rhw()), pref=false), cost_type={0}),"
    "let(hff, eval_modify_costs(ff(), cost_type={0}),"
    "lazy_greedy([hff, hlm], preferred=[hff, hlm], cost_type={0}, reopen_closed=false)))"
)
_POLL, _FAMILY_POLL = 0.01, 0.15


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
    _check_classical(domain, goal)
    if missing := _missing("downward"):
        raise Unsuited(f"For larger problems, {missing}")
    problem = translate(domain, state, goal, allowance, for_aries=False)
    invariants = not (problem.symbols.valued or _may_add_what_holds(domain))
    ended = _run_downward(problem.files, allowance, invariants, domain.has_costs)
    return Impossible("") if ended.status in _PROVED else _solved("downward", ended, problem)


def downward_on_files(
    files: Files, domain: Domain, state: State, goal: Goal, allowance: Allowance
) -> Solved | Impossible:
    """Give Fast Downward the user's own files, which saves translating them.

    It reads less PDDL than we do, and what it refuses is left to `downward`.
    """
    _check_classical(domain, goal)
    if domain.vocabulary.numbers & domain.changing:
        raise Unsuited("Fast Downward takes no numbers that change.", minor=True)
    sound = not _may_add_what_holds(domain)  # If not, a plan will still be validated, but a proof cannot be.
    ended = _run_downward(files, allowance, sound or not allowance.effort.optimal, domain.has_costs)
    if ended.status in _PROVED and (sound or allowance.effort.optimal):
        return Impossible("")
    if not ended.status and ended.plan is not None:
        with suppress(BadAction):
            return Solved(tuple(domain.action(step.action) for step in read_steps(ended.plan.splitlines())), "downward")
    raise Unsuited("Fast Downward found no plan in the files as they are written.", minor=True)


def _check_classical(domain: Domain, goal: Goal) -> None:
    if goal.tasks or domain.concurrent or domain.metric:
        raise Unsuited("Fast Downward takes no tasks, durative actions or metrics other than action costs.", minor=True)


def _may_add_what_holds(domain: Domain) -> bool:
    """Whether Fast Downward's invariants are unsafe: it can then take two facts for exclusive, and miss plans."""
    return any(
        effect.when != TRUE or (effect.value != FALSE and (effect.value != TRUE or effect.target in schema.needs))
        for schema in domain.schemas.values()
        for effect in schema.effects
    )


def _run_downward(files: Files, allowance: Allowance, invariants: bool, has_costs: bool) -> Ended:
    """Run its translator and then its search. Its driver does no more, and is a third of a small problem's time."""
    spec = find_spec("up_fast_downward")  # Importing it would import unified-planning, which takes 2 s.
    assert spec and spec.origin
    programs = Path(spec.origin).parent / "downward" / "builds" / "release" / "bin"
    translator = [sys.executable, "-S", "-m", "fast_downward.translate", *_NAMES, "--sas-file", "input"]
    translator += ["--invariant-generation-max-candidates", "0"] * (not invariants)
    # LM-cut takes no conditional effects or axioms, and with them a greedy search that ends proves nothing.
    lama = _LAMA.format("plusone" if has_costs else "one")
    searches = ["astar(lmcut())" if allowance.effort.optimal else lama, "astar(blind())"]
    with _folder_with(files) as folder:
        for search, after in zip(searches, (translator, []), strict=True):
            command = [str(programs / "downward"), "--search", search, "--internal-plan-file", "plan"]
            ended = _run(command, folder, allowance, {"PYTHONPATH": str(programs)}, after)
            if ended.status not in _INCONCLUSIVE:
                break
    if ended.status in _OUT_OF_MEMORY:
        allowance.check(float("inf"))
    return ended


def aries(domain: Domain, state: State, goal: Goal, allowance: Allowance) -> Solved | Impossible:
    """Solve with Aries. It searches plans of growing length, so it never proves that there is none, or none cheaper."""
    if missing := _missing("aries"):
        raise Unsuited(f"For larger problems, {missing}", minor=not domain.concurrent)
    if allowance.effort.optimal:
        raise SurefootError("Aries cannot prove that a plan is optimal. Leave the engine unnamed.")
    problem = translate(domain, state, goal, allowance, for_aries=True)
    worker = Path(__file__).with_name("aries_worker.py")
    command = [sys.executable, "-P", str(worker), *_NAMES, "plan", str(allowance.seconds_left + 1)]
    with _folder_with(problem.files) as folder:
        ended = _run(command, folder, allowance, {"no_grpc_proxy": "127.0.0.1"})  # Its server is local.
    return _solved("aries", ended, problem)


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


@contextmanager
def _folder_with(files: Files) -> Iterator[Path]:
    """A folder for an engine to work in, so that nothing is left behind."""
    try:
        folder = Path(tempfile.mkdtemp(prefix="surefoot-solve-"))
        try:
            for name, text in zip(_NAMES, files, strict=True):
                (folder / name).write_text(text, encoding="utf-8")
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)
    except OSError as error:
        raise SurefootError(f"Cannot run the solver: {error}. Check the folder for temporary files.") from None


def _run(
    command: Sequence[str],
    folder: Path,
    allowance: Allowance,
    variables: Mapping[str, str],
    after: Sequence[str] = (),
) -> Ended:
    """Run a program on the folder's file `input`, which the command `after` may write first."""
    (folder / "input").touch()
    allowance.check()
    environment = {**os.environ, **dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(folder)), **variables}
    environment["PYTHONHASHSEED"] = "0"  # The same problem gets the same plan.
    with (
        open(folder / "input", "rb") as given,
        open(folder / "log", "wb") as log,
        open(folder / "errors", "wb") as errors,
    ):
        process = subprocess.Popen(
            supervisor.supervised(command, scratch=str(folder), after=after),
            cwd=folder,
            stdin=given,
            stdout=log,
            stderr=errors,
            env=environment,
            start_new_session=True,
        )
    if status := _wait(process, allowance):
        allowance.check()  # An engine that ran out of time by its own clock has not failed.
    plan = (folder / "plan").read_text("utf-8") if (folder / "plan").exists() else None
    said = [(folder / name).read_text("utf-8", "replace").strip() for name in ("errors", "log")]
    return Ended(status, plan, (said[0] or said[1]).rpartition("\n")[2][:300])


def _wait(process: "subprocess.Popen[bytes]", allowance: Allowance) -> int:
    family: set[psutil.Process] = set()
    try:
        next_look = time.monotonic() + _FAMILY_POLL  # Listing a family is slow, and weighing it is quick.
        while process.poll() is None:
            time.sleep(_POLL if family else _POLL / 10)  # A small problem is soon over.
            if time.monotonic() > next_look:
                family |= supervisor.descendants(process.pid)
                next_look = time.monotonic() + _FAMILY_POLL
            allowance.check(supervisor.memory(family) if family else 0)
        return process.returncode
    finally:
        supervisor.end(process, family | supervisor.descendants(process.pid) if process.poll() is None else family)
