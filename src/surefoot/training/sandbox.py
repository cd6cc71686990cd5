"""Where plans are tried during training. No change of the user's real tools can be made here."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from inspect import iscoroutinefunction, isroutine
from typing import Any, NoReturn

from surefoot.agent import Agent
from surefoot.engine.threads import invoke
from surefoot.errors import SurefootError
from surefoot.evals.judging import same_answer
from surefoot.limits import Budget, Limits
from surefoot.run import Run
from surefoot.runtime import runtime_of
from surefoot.testing import ScriptedModel
from surefoot.tools.catalog import Catalog
from surefoot.tools.context import ToolContext
from surefoot.tools.signatures import fingerprint
from surefoot.tools.tool import Tool
from surefoot.values.codec import encode, plain, readable
from surefoot.values.types import MARK

_LIMITS = Limits(steps=500)
_BUDGET = Budget(model_calls=4, seconds=600)
_NEEDS_MORE = re.compile(r"(?<![\w.])(think|delegate|subplan|ask|replan)\(")
_CHANGES = ("idempotent", "write")


@dataclass(frozen=True)
class Outcome:
    """What a plan that ran came to. In a rehearsal, `changes` were not made, and the answer may be unknown."""

    gave_up: bool
    answer: Any
    changes: list[tuple[str, dict[str, Any]]]

    @classmethod
    def of(cls, run: Run) -> "Outcome | None":
        """The outcome of a run, or None if it failed or waits."""
        end = run._state.last_end
        gave_up = bool(end and end.ending == "give_up")
        if run.status != "done" and not gave_up:
            return None
        changes = [
            (step.tool, step.arguments)
            for step in run.steps
            if step.effect in _CHANGES and step.status in ("done", "skipped")
        ]
        unknown = MARK in repr(readable(run.answer))
        changes.sort(key=lambda each: (each[0], repr(sorted(each[1].items()))))
        return cls(gave_up, None if unknown else run.answer, changes)

    def matches(self, other: "Outcome | None") -> bool:
        return (
            other is not None
            and self.gave_up == other.gave_up
            and same_answer([self.answer, self.changes], [other.answer, other.changes])
        )


class Sandbox:
    """Checks and runs plans on harmless tools.

    `test_tools` gives stand-ins for the tools, in a fresh state each time, on which changes are really made.

    Without it plans are rehearsed: each distinct read is made once, and changes are only listed.
    """

    def __init__(
        self,
        tools: Sequence[Tool],
        test_tools: Callable[[], Sequence[Tool]] | None = None,
        instructions: str = "",
        secrets: Iterable[str] = (),
    ) -> None:
        self.instructions = instructions
        self._secrets = list(secrets)
        self.rehearses = test_tools is None
        self._test_tools = test_tools
        self._real = tools
        self._is_changed = False
        self._tools = stand_ins(tools, test_tools()) if test_tools else for_rehearsal(tools)
        self._agent = self._agent_with(ScriptedModel([]))
        self.catalog: Catalog = runtime_of(self._agent).setup.vocabulary.tools

    def scrub(self, text: str) -> str:
        """Text without the secrets and the providers' keys. What a plan's run gives has lost them already."""
        secrets = runtime_of(self._agent).setup.secrets
        secrets.hide_provider_keys()
        return secrets.scrub(text)

    def problems(self, plan: str) -> list[str]:
        return [str(problem) for problem in self._agent.check(plan)]

    def outcome(self, plan: str) -> Outcome | None:
        self._refresh()
        return None if self.problems(plan) else Outcome.of(self._run(self._agent, plan=plan))

    def fault(self, plan: str) -> str:
        """Why the plan does not pass the check and run, or nothing. What needs a model or a person is not run."""
        self._refresh()
        if (problems := self.problems(plan)) or _NEEDS_MORE.search(plan):
            return " ".join(problems)
        run = self._run(self._agent, plan=plan)
        if Outcome.of(run) or any(each.kind in ("step", "question") for each in run.pending):
            return ""
        end = run._state.last_end
        return (end and end.reason) or "It did not come to an end."

    def attempt(self, goal: str, model: Any) -> Run:
        """Have the model plan for the goal, with a few tries. Its changes stand until the next plan is tried."""
        self._refresh()
        return self._run(self._agent_with(model), goal=goal)

    def _agent_with(self, model: Any) -> Agent:
        return Agent(
            self._tools,
            model=model,
            store=":memory:",
            instructions=self.instructions,
            secrets=self._secrets,
            limits=_LIMITS,
            budget=_BUDGET,
        )

    def _run(self, agent: Agent, **given: Any) -> Run:
        run = agent.run(**given, dry_run=self.rehearses)
        agent.prune(timedelta(0))
        self._is_changed = any(step.effect in _CHANGES for step in run.steps)
        return run

    def _refresh(self) -> None:
        if self._test_tools and self._is_changed:
            self._tools, self._is_changed = stand_ins(self._real, self._test_tools()), False
            self._agent = self._agent_with(ScriptedModel([]))


# Making the tools harmless


_TOOL_SECONDS = 60
_KEPT = 100_000_000  # Characters of results, for all reads together.
_SHOWN = ("description", "parameters", "returns", "effect", "examples", "limits")  # What the planner is told.


def stand_ins(real: Sequence[Tool], given: Iterable[Tool]) -> list[Tool]:
    """The test tools, each described as its real tool is. With no real tools, they are the tools."""
    by_name = {each.name: each for each in given}
    if missing := [each.name for each in real if each.name not in by_name]:
        raise SurefootError(f"The test tools lack {', '.join(missing)}. Give a stand-in for each tool, by its name.")
    barred = [_origin(each) for each in real if each.effect != "read" or each.approval or each.untrusted]
    chosen = []
    for each in real:
        stand_in = by_name[each.name]
        if fingerprint(stand_in) != fingerprint(each):
            raise SurefootError(
                f"The test tool {each.name} has other parameters than the real one. Make them the same."
            )
        if _origin(stand_in) in barred:
            raise SurefootError(
                f"The test tool {each.name} is the real one, which training must not call. Give a stand-in, or, if "
                "these tools are harmless, name them with --test-tools alone."
            )
        chosen.append(replace(stand_in, **{option: getattr(each, option) for option in _SHOWN}))
    return [_unattended(each, approval=False) for each in chosen or by_name.values()]


def _origin(function: Any) -> object:
    """Where its code is written, under any layers. That stays the same when a file is run twice."""
    if isinstance(function, Tool):
        return _origin(function.function)
    if isinstance(function, partial):
        return _origin(function.func)
    if inner := getattr(function, "__func__", None) or getattr(function, "__wrapped__", None):
        return _origin(inner)
    if not isroutine(function):
        function = getattr(function, "__init__" if isinstance(function, type) else "__call__")
    code = getattr(function, "__code__", None)
    return (code.co_filename, code.co_firstlineno) if code else function


def for_rehearsal(tools: Iterable[Tool]) -> list[Tool]:
    """The tools with reads cached and changes refused.

    A dry run calls no change. Its function is taken away as well, so that the promise does not rest on one rule.
    """
    results = _Results()
    return [
        _unattended(each, function=results.remembering(each))
        if each.effect == "read"
        else _unattended(each, function=partial(_refuse, each.name), reconcile=None, verify=None)
        for each in tools
    ]


def _refuse(name: str, /, *_: Any, **__: Any) -> NoReturn:
    raise SurefootError(f"{name} is not called during training.")


def _unattended(tool: Tool, **options: Any) -> Tool:
    return replace(tool, timeout=tool.timeout or _TOOL_SECONDS, queue=None, undo=None, **options)


class _Results:
    """A cache of what the reads have given. The oldest make room for new ones."""

    def __init__(self) -> None:
        self._kept: dict[str, tuple[Any, int]] = {}
        self._size = 0

    def remembering(self, tool: Tool) -> Callable[..., Any]:
        async def read(*positional: Any, **named: Any) -> Any:
            given = [each for each in (*enumerate(positional), *named.items()) if not isinstance(each[1], ToolContext)]
            if (key := repr((tool.name, given))) in self._kept:
                return self._kept[key][0]
            call = partial(tool.function, *positional, **named)
            result = await invoke(call, is_async=iscoroutinefunction(tool.function))
            result = await invoke(partial(plain, result))  # A generator does its work here.
            self._keep(key, result)
            return result

        return read

    def _keep(self, key: str, result: Any) -> None:
        if key not in self._kept:
            self._kept[key] = result, (size := len(key) + len(encode(result)))
            self._size += size
        while self._size > _KEPT:
            self._size -= self._kept.pop(next(iter(self._kept)))[1]
