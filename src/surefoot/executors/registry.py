"""The built-in steps: how a plan calls each, what the checker can tell of a call, and what performs it."""

import ast
from dataclasses import replace
from importlib import import_module

from surefoot.engine.session import Session
from surefoot.plan.calls import NOT_LITERAL, keyword, literal
from surefoot.plan.sites import CLOCK_STEP, RANDOM_STEP, SLEEP_STEP, Access, Fault, StepForm, StepForms, ToolScope
from surefoot.protocols import BuiltinStep
from surefoot.util.english import suggest


def _check_delegate(call: ast.Call, scope: ToolScope) -> tuple[Access, list[Fault]]:
    faults: list[Fault] = []
    names = _tool_names(keyword(call, "tools"))
    for name in names or ():
        if scope.find(name) is None:
            near = suggest(name, (tool.name for tool in scope.everything), "Tools")
            faults.append(("unknown-tool", f"No tool is named {name!r:.80}.{near}"))
    to = literal(node) if (node := keyword(call, "to")) else None
    is_known = isinstance(to, str) and to in scope.specialists
    if not is_known and to is not None and to is not NOT_LITERAL:
        faults.append(("unknown-specialist", unknown_specialist(to, scope)))
    return Access.of_tools(scope.delegated(to if is_known else None, names)), faults


def _tool_names(node: ast.expr | None) -> list[str] | None:
    """The names in `tools=[...]`, if all are written out as text."""
    if not isinstance(node, ast.List | ast.Tuple):
        return None
    names = [literal(item) for item in node.elts]
    return names if all(isinstance(name, str) for name in names) else None


def unknown_specialist(name: object, scope: ToolScope) -> str:
    known = ", ".join(scope.specialists)
    fix = f"Use one of: {known}." if known else "There are none: drop to=."
    return f"No specialist is named {name!r:.80}. {fix}"


def _check_subplan(call: ast.Call, scope: ToolScope) -> tuple[Access, list[Fault]]:
    return replace(Access.of_tools(scope.everything), prefixes=("",)), []


def _check_ask(call: ast.Call, scope: ToolScope) -> tuple[Access, list[Fault]]:
    return Access(prefixes=("",)), []


def _check_achieve(call: ast.Call, scope: ToolScope) -> tuple[Access, list[Fault]]:
    """With no world model. An agent that has one adds that world's check instead."""
    fault = "no-world", "achieve() needs a world model, and this agent has none. Call the tools themselves."
    return Access(changes=True, prefixes=("",)), [fault]


def _check_timed(call: ast.Call, scope: ToolScope) -> tuple[Access, list[Fault]]:
    from surefoot.world.timing.parser import check_timed

    return check_timed(call, scope)


def _step(function: str, form: StepForm | None) -> BuiltinStep[Session]:
    """`function` is a module here and a name in it. It is imported when first called, as most runs call none."""
    module, name = function.split(".")
    return BuiltinStep(form, lambda *given: getattr(import_module(f"{__package__}.{module}"), name)(*given))


STEPS = {
    "think": _step(
        "think.think", StepForm("think(instruction, *values, returns=str)", "instruction", "values", ("returns",))
    ),
    "delegate": _step(
        "delegate.delegate",
        StepForm(
            "delegate(task, *values, to=None, tools=None, returns=str)",
            "task",
            "values",
            ("to", "tools", "returns"),
            check=_check_delegate,
            tool_list="tools",
        ),
    ),
    "subplan": _step("simple.subplan", StepForm("subplan(goal, *values)", "goal", "values", check=_check_subplan)),
    "compute": _step("compute.compute", StepForm("compute(code, **values)", "code", options=None, deterministic=True)),
    "achieve": _step(
        "simple.achieve",
        StepForm("achieve(*facts)", rest="facts", check=_check_achieve, approved_apart=True, suggested=False),
    ),
    "timed": _step(
        "simple.timed",
        StepForm(
            "timed(schedule, **values)", "schedule", options=None, check=_check_timed, shown_whole=True, suggested=False
        ),
    ),
    "ask": _step(
        "simple.ask",
        StepForm("ask(question, returns=str)", "question", options=("returns",), check=_check_ask, trusted=True),
    ),
    CLOCK_STEP: _step("simple.now", None),
    RANDOM_STEP: _step("simple.random", None),
    SLEEP_STEP: _step("simple.sleep", None),
}
FORMS: StepForms = {name: step.form for name, step in STEPS.items() if step.form}
