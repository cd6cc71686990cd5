"""World models: say what actions need and do, and plans can be proved, solved and repaired with no language model.

`api` is the way in. `builder` (from Python) and `pddl` (from files) make a `domain` of `actions`, whose conditions are
the expressions of `logic` over a `state`. `validation` simulates a plan and `solving` finds one. `acting` monitors and
mends a run, `timing` keeps it to a schedule, and `goals` runs a queue of them.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from surefoot.world.api import Slot, World, load, machine
from surefoot.world.solving.outcomes import NoPlan, SolveStopped, Unsolvable
from surefoot.world.state import UNKNOWN
from surefoot.world.validation import Verdict

if TYPE_CHECKING:
    from surefoot.world.builder import action, method, transition
    from surefoot.world.goals import Goal, Goals, rule
    from surefoot.world.gym import Episode
    from surefoot.world.perception import Vision
    from surefoot.world.timing import Inconsistent, Schedule, fast_forward

# They bring the engine or the tools with them, which `surefoot solve` has no time for.
_LAZY = dict.fromkeys(["Inconsistent", "Schedule", "fast_forward"], "timing")
_LAZY |= dict.fromkeys(["Goal", "Goals", "rule"], "goals")
_LAZY |= dict.fromkeys(["action", "method", "transition"], "builder")
_LAZY |= {"Episode": "gym", "Vision": "perception"}

__all__ = [
    "UNKNOWN",
    "Episode",
    "Goal",
    "Goals",
    "Inconsistent",
    "NoPlan",
    "Schedule",
    "Slot",
    "SolveStopped",
    "Unsolvable",
    "Verdict",
    "Vision",
    "World",
    "action",
    "fast_forward",
    "load",
    "machine",
    "method",
    "rule",
    "transition",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
