"""Plan-and-Act: one step runs, and the planner revises what remains in the light of it."""

import ast

from surefoot.engine.session import Situation
from surefoot.models.prompting import prompt
from surefoot.plan.check import Checked
from surefoot.plan.lowering import always_leaves, ending_of
from surefoot.plan.parse import walk
from surefoot.planners.model import sound_plan
from surefoot.planners.requests import Ask
from surefoot.protocols import Proposal


class StepwisePlanner:
    """The planner of the strategy `stepwise`."""

    async def propose(self, situation: Situation) -> Proposal:
        whole = await sound_plan(situation, Ask(prompt("planners", "stepwise"), one_step=True), streams=False)
        first, remainder = split_after_first_step(whole)
        if not remainder or whole.is_patch:
            return Proposal(whole)
        return Proposal(situation.check(f'{first}\nreplan("That step is done.")\n'), remainder)


def split_after_first_step(checked: Checked) -> tuple[str, str]:
    """The text through the first statement that takes a step, and the rest. A step's result always gets a name."""
    body, lines = checked.plan.body, list(checked.plan.lines)
    acting: set[str] = set()  # The functions that take steps.
    for index, statement in enumerate(body[:-1]):
        end = statement.end_lineno or statement.lineno
        takes_step = any(node in checked.sites or getattr(node, "id", "") in acting for node in walk(statement))
        if takes_step and isinstance(statement, ast.FunctionDef):
            acting.add(statement.name)
        elif takes_step and body[index + 1].lineno > end and not always_leaves(body[: index + 1]):
            if ending_of(body[index + 1]) == "replan":
                break
            if isinstance(statement, ast.Expr) and statement.col_offset == 0:
                lines[statement.lineno - 1] = f"result{checked.number} = {lines[statement.lineno - 1]}"
            return "\n".join(lines[:end]), "\n".join(lines[end:]).strip("\n")
    return checked.plan.text.rstrip("\n"), ""
