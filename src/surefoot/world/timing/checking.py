"""A schedule that is written out in a plan is checked with the plan, before anything runs."""

import ast

from surefoot.errors import SurefootError
from surefoot.limits import Limits
from surefoot.plan.calls import Fault, keyword, literal
from surefoot.plan.sites import Access, Vocabulary
from surefoot.world.timing.constraints import Network
from surefoot.world.timing.network import Inconsistent
from surefoot.world.timing.reading import read

_UNLIMITED = Limits(steps=10**9, plan_characters=10**12)  # The plan that holds it has passed the agent's own.


def access_of_timed(call: ast.Call, vocabulary: Vocabulary, faults: list[Fault]) -> Access:
    node = call.args[0] if call.args else keyword(call, "schedule")
    text = literal(node) if node else None
    if not isinstance(text, str) or any(each.arg != "schedule" for each in call.keywords):
        return Access.of_tools(vocabulary.tools)  # It is checked when the step is reached, before its first call.
    try:
        schedule = read(text, vocabulary.tools, _UNLIMITED, {})
        Network(schedule, None).earliest()
    except SurefootError as error:
        faults.append(("inconsistent" if isinstance(error, Inconsistent) else "bad-schedule", str(error)))
        return Access.of_tools(vocabulary.tools)
    names = {step._tool for step in schedule._steps}
    return Access.of_tools(tool for tool in vocabulary.tools if tool.name in names)
