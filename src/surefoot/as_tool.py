"""An agent as a plain function, which is the one kind of tool that every framework takes."""

import json
import re
from collections.abc import Callable
from typing import Any

from surefoot.errors import SurefootError
from surefoot.formatting import brief_notes
from surefoot.narration import sleeping
from surefoot.run import Run
from surefoot.runtime import Runtime
from surefoot.tools.context import calling_run
from surefoot.util.blocking import wait_for
from surefoot.values.codec import readable
from surefoot.values.preview import clip

_LONGEST = 4000
_PARAMETER = "Args:\n    goal: The whole task in plain words, with every name, id and figure that it needs."


def as_function(
    runtime: Runtime,
    scope: str | None,
    deps: Any,
    name: str,
    description: str | None,
    is_async: bool,
) -> Callable[[str], Any]:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,63}", name):
        raise SurefootError(f"A tool's name is up to 64 ASCII letters, digits and underscores, not {name!r:.80}.")
    if description is None:
        tools = clip(", ".join(each.name for each in runtime.setup.catalog), 600)
        description = f"Plan and carry out a task of several steps{tools and f', using these tools: {tools}'}."

    async def run(goal: str) -> Run:
        outer = calling_run.get()
        inherited = outer.deps if outer and scope in (None, outer.scope) and not runtime.makes_deps else None
        given = inherited if deps is None else deps
        return await runtime.advance(await runtime.begin(goal, None, runtime.watcher, scope=scope, deps=given))

    def pursue(goal: str) -> str:
        return _outcome(wait_for(run(goal)))

    async def pursue_async(goal: str) -> str:
        return _outcome(await run(goal))

    function: Any = pursue_async if is_async else pursue
    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"{description}\n\n{_PARAMETER}"
    return function  # type: ignore[no-any-return]


def _outcome(run: Run) -> str:
    """In words, as an exception would end the calling agent. It must not start again what is half done."""
    if run.status == "done":
        text = run.answer if isinstance(run.answer, str) else json.dumps(readable(run.answer), ensure_ascii=False)
        return "\n".join([text, *brief_notes(run.notes)]) if run._state.has_left_out else text
    if run.status == "waiting":
        why = [request.message for request in run.pending] + ([sleeping(run.wakes_at)] if run.wakes_at else [])
        waits = "waits for a person" if run.pending else "waits for a time"
        text = f"Not done yet: run {run.id} {waits}. Tell the user, and do not ask for it again. {' '.join(why)}"
    else:
        text = f"Not done: run {run.id} {'failed' if run.status == 'failed' else 'was cancelled'}. {run.error}"
    made = (step.tool for step in run.steps if step.status == "done" and step.effect in ("write", "idempotent"))
    changes = ", ".join(dict.fromkeys(made))
    is_cut = len(text) > _LONGEST and any(request.changes for request in run.pending)
    cut = f" Not all of its changes are shown here: `surefoot show {run.id}` has them." * is_cut
    return clip(text, _LONGEST) + cut + (changes and f" These tools have already made changes: {changes}.")
