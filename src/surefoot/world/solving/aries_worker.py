"""A script that solves with Aries: `aries_worker.py DOMAIN PROBLEM PLAN SECONDS`."""

import os
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any, cast

_LARGEST = 100_000_000


def main(domain: str, problem: str, plan_file: str, seconds: str) -> None:
    # unified-planning imports this for tuning engines, and with SciPy it is three quarters of the time to start.
    sys.modules["ConfigSpace"] = cast(Any, SimpleNamespace(ConfigurationSpace=object))
    from unified_planning.environment import get_environment  # type: ignore[import-untyped]
    from unified_planning.io import PDDLReader  # type: ignore[import-untyped]
    from unified_planning.plans import HierarchicalPlan, TimeTriggeredPlan  # type: ignore[import-untyped]
    from up_aries import Aries  # type: ignore[import-untyped]

    # The reader makes every function real, which Aries refuses. The files hold whole numbers only.
    types = get_environment().type_manager
    types.RealType = lambda *_: types.IntType(-_LARGEST, _LARGEST)
    engine = Aries()
    engine.skip_checks = True
    result = engine.solve(PDDLReader().parse_problem(domain, problem), timeout=float(seconds))
    if result.plan is None:
        said = " ".join(each.message for each in result.log_messages or ())
        sys.exit(" ".join([result.status.name, *said.split()]))
    plan = result.plan.action_plan if isinstance(result.plan, HierarchicalPlan) else result.plan
    if isinstance(plan, TimeTriggeredPlan):
        steps = sorted(plan.timed_actions, key=lambda step: step[0])
        lines = [f"{start}: ({action}) [{duration or 0}]" for start, action, duration in steps]
    else:
        lines = [f"({action})" for action in plan.actions]
    Path(plan_file).write_text("\n".join(lines), encoding="utf-8")
    os._exit(0)  # Its server is ended with the process group.


if __name__ == "__main__":
    main(*sys.argv[1:])
