"""The work of `surefoot solve`, and a way to reach it without Typer.

Typer and Pydantic take about as long to import as Fast Downward takes to solve a small problem, and scripts run this
command on thousands. So a well-formed call comes straight here. Typer gets all others, and gives help and errors.
"""

import atexit
import gc
import getopt
from collections.abc import Sequence
from typing import Any

from surefoot.cli.streams import Streams, open_streams, read_plan
from surefoot.errors import SurefootError
from surefoot.world import NoPlan, SolveStopped, load
from surefoot.world.reports import plan_file, plan_record
from surefoot.world.solving.outcomes import ENGINES

_SWITCHES = ("json", "optimal")
_VALUES: dict[str, Any] = {"repair": str, "engine": str, "seconds": float, "megabytes": float}


def solve(
    streams: Streams, domain: str, problem: str, json: bool = False, repair: str | None = None, **settings: Any
) -> bool:
    """Print a plan, or say why there is none. Gives whether there is one."""
    world = load(domain, problem, **settings)
    try:
        found = world._solved(None, {}) if repair is None else world._repaired(read_plan(repair), None, {})
    except NoPlan as error:
        streams.say(str(error), "red")
        if json:
            cause = error.cause if isinstance(error, SolveStopped) else None
            streams.put_json({"status": "stopped" if cause else "unsolvable", "cause": cause, "reason": str(error)})
        return False
    if json:
        streams.put_json(plan_record(world, found))
    else:
        streams.put_text(plan_file(world, found))
    streams.say(f"Solved by {ENGINES[found.engine]}.", "green")
    return True


def solve_directly(arguments: Sequence[str]) -> int | None:
    """Solve and give the exit status, or give None if the arguments are for Typer to read."""
    try:
        flags, (domain, problem) = getopt.gnu_getopt(list(arguments), "", [*_SWITCHES, *(f"{n}=" for n in _VALUES)])
        options: dict[str, Any] = {flag[2:]: flag[2:] in _SWITCHES or _VALUES[flag[2:]](value) for flag, value in flags}
    except (getopt.GetoptError, ValueError):
        return None
    atexit.register(gc.freeze)  # Nothing is worth collecting then, and it takes a twentieth of a small solve.
    with open_streams() as streams:
        try:
            return 0 if solve(streams, domain, problem, **options) else 1
        except SurefootError as error:
            streams.say(f"error: {error}", "red")
            return 2
