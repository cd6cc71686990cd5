"""The check on the goal of an `achieve` step, before anything runs."""

import ast
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from surefoot.plan.calls import NOT_LITERAL, literal
from surefoot.plan.sites import Access, Fault, StepForms, ToolScope


def with_goal_check(steps: StepForms, goal_fault: Callable[[list[Any]], str | None]) -> StepForms:
    """The built-in steps of an agent that has a world model. `goal_fault` says what is wrong with facts as a goal."""

    def check(call: ast.Call, scope: ToolScope) -> tuple[Access, list[Fault]]:
        written = [fact for fact in map(literal, call.args) if fact is not NOT_LITERAL]
        fault = goal_fault(written) if written or not call.args else None
        return Access(changes=True, prefixes=("",)), [("bad-goal", fault)] if fault else []

    return {**steps, "achieve": replace(steps["achieve"], check=check)}
