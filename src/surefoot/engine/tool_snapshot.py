"""A run keeps a note of each tool that it uses, to resume only with the same ones and to replay with none."""

import ast
from collections.abc import Iterable
from itertools import zip_longest
from math import inf
from typing import Any

from surefoot import events as e
from surefoot.engine.jobs import Nested
from surefoot.engine.session import Session
from surefoot.engine.state import RunState
from surefoot.errors import SurefootError
from surefoot.plan.parse import dotted, tidy, walk
from surefoot.plan.sites import StepForms, ToolScope, reserved_names
from surefoot.tools.annotations import annotation
from surefoot.tools.arguments import Parameters
from surefoot.tools.catalog import Catalog
from surefoot.tools.signatures import fingerprint
from surefoot.tools.tool import Tool
from surefoot.values.codec import plain

# The settings in a run's `command` that decide which tools it has, and what they may do.
SOURCES_OF_TOOLS = (
    "tools",
    "dir",
    "allow",
    "protect",
    "toolsets",
    "mcp",
    "servers",
    "openapi",
    "policy",
    "specialists",
)


def note_tools(session: Session, tools: Iterable[Tool]) -> None:
    if new := {tool for tool in tools if not _is_noted(session.state, tool)}:
        notes = [_note(tool, session.setup.catalog) for tool in sorted(new, key=lambda tool: tool.name)]
        session.record(e.ToolsNoted(tools=session.setup.secrets.scrub(notes)))


def _is_noted(state: RunState, tool: Tool) -> bool:
    return tool.name in state.tools and state.tools[tool.name]["fingerprint"] == fingerprint(tool)


def _note(tool: Tool, catalog: Catalog) -> dict[str, Any]:
    parameters = tool._parameters
    return {
        "name": tool.name,
        "spelling": catalog.spelling(tool),
        "parameters": plain(tool.parameters),
        "by_name": [name for name in parameters.schemas if name not in parameters.positional],
        "effect": tool.effect,
        "untrusted": tool.untrusted,
        "fingerprint": fingerprint(tool),
    } | ({"nested": True} if isinstance(tool.function, Nested) else {})


def require_same_tools(state: RunState, catalog: Catalog) -> None:
    faults = []
    for name, note in state.tools.items():
        if note.get("nested"):
            continue  # A skill's plan is in the journal, and its tools have notes of their own.
        if (tool := catalog.named(name)) is None:
            faults.append(f"the tool {name!r} is missing")
        elif not _is_noted(state, tool) and not _only_adds_options(state, note, tool):
            before = ", ".join(Parameters.of(note["parameters"]).schemas)
            faults.append(f"the parameters of {name!r} have changed (it was {name}({before}))")
        elif tool.effect != note["effect"]:
            faults.append(f"the effect of {name!r} has changed (it was {note['effect']!r})")
    if faults:
        fix = "Nothing is lost: resume it with the tools that it had, or cancel it."
        raise SurefootError(f"Run {state.id} cannot go on, as {' and '.join(faults)}. {fix}")


def _only_adds_options(state: RunState, note: dict[str, Any], tool: Tool) -> bool:
    """Whether each call in the run's plans means to the tool what it meant when it was written."""
    old, new = Parameters.of(note["parameters"], note["by_name"]), tool._parameters
    same_types = (
        name in new.schemas
        and annotation(schema, note["parameters"], python=True)
        == annotation(new.schemas[name], tool.parameters, python=True)
        for name, schema in old.schemas.items()
    )
    if not all(same_types) or set(old.required) != set(new.required) or old.open != new.open:
        return False
    pairs = enumerate(zip_longest(old.positional, new.positional))
    moved = next((index for index, (was, now) in pairs if was and was != now), None)
    texts = (plan.accepted.text for plans in state.plans.values() for plan in plans)
    return moved is None or all(_by_position(text, note["spelling"]) <= moved for text in texts)


def _by_position(text: str, spelling: str) -> float:
    """The most arguments that a plan may give a tool by position."""
    nodes = walk(ast.parse(tidy(text)))
    calls = {node.func: node.args for node in nodes if isinstance(node, ast.Call)}
    uses = (calls.get(node) for node in nodes if isinstance(node, ast.expr) and dotted(node) == spelling)
    return max((inf if args is None or ast.Starred in map(type, args) else len(args) for args in uses), default=0)


def noted_scope(state: RunState, steps: StepForms) -> ToolScope:
    """Tools that plans can be read against, and that cannot be called."""
    tools = {}
    for name, note in state.tools.items():
        tool = tools[note["spelling"]] = Tool(name, "", note["parameters"], _absent, effect=note["effect"])
        vars(tool)["_parameters"] = Parameters.of(note["parameters"], note["by_name"])
    return ToolScope(Catalog.spelled(tools, reserved_names(steps)), steps)


def _absent(**_: Any) -> None:
    raise SurefootError("A replay calls no tool.")
