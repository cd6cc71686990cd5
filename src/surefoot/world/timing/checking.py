"""Checks that come before anything runs: on a schedule that is written out in a plan, and on a world's rules."""

import ast
from collections.abc import Iterable

from surefoot.errors import SurefootError
from surefoot.limits import Limits
from surefoot.plan.calls import keyword, literal
from surefoot.plan.sites import Access, Fault, ToolScope
from surefoot.tools.arguments import bind
from surefoot.tools.tool import Tool
from surefoot.util.english import suggest
from surefoot.world.timing.activities import Limit
from surefoot.world.timing.network import Inconsistent, Network
from surefoot.world.timing.reading import read
from surefoot.world.timing.schedule import Schedule

_UNLIMITED = Limits(steps=10**9, plan_characters=10**12)  # The plan that holds it has passed the agent's own.


def check_timed(call: ast.Call, vocabulary: ToolScope) -> tuple[Access, list[Fault]]:
    node = call.args[0] if call.args else keyword(call, "schedule")
    text = literal(node) if node else None
    if not isinstance(text, str) or any(each.arg != "schedule" for each in call.keywords):
        return Access.of_tools(vocabulary.tools), []  # It is checked when the step is reached, before its first call.
    try:
        schedule = read(text, vocabulary.tools, _UNLIMITED, {})
        Network(schedule, None).earliest()
    except SurefootError as error:
        fault = "inconsistent" if isinstance(error, Inconsistent) else "bad-schedule", str(error)
        return Access.of_tools(vocabulary.tools), [fault]
    names = {step._tool for step in schedule._steps}
    return Access.of_tools(tool for tool in vocabulary.tools if tool.name in names), []


def check_rules(rules: object, tools: Iterable[Tool]) -> None:
    """A rule with a misspelled name would apply to nothing, and its deadline would pass unnoticed."""
    if not isinstance(rules, Schedule):
        raise SurefootError(f"`schedule` is a Schedule, such as Schedule(by=120), not {rules!r:.80}.")
    if rules._steps:
        raise SurefootError(f"A world's plans bring their own steps. Use every(), not add(), for {rules._steps[0]}.")
    named = {tool.name: tool for tool in tools}
    for rule in rules._rules:
        for name in (rule._tool, *(str(clause.other) for clause in rule._clauses if not isinstance(clause, Limit))):
            if name not in named:
                raise SurefootError(f"The rule for {rule} names {name!r}, which is no action.{suggest(name, named)}")
        for code, message in bind(named[rule._tool], (), rule._arguments)[1]:
            if code != "missing-argument":
                raise SurefootError(f"In the rule for {rule}: {message}")
