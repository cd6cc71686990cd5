"""Starting a plan's reads while a model is still writing it."""

import ast
import asyncio
import re
from dataclasses import replace
from typing import Self

from surefoot.engine.plan_runner import PlanRunner
from surefoot.engine.session import Session
from surefoot.plan.check import Checked, check
from surefoot.plan.lowering import blocks

_STATEMENT_START = re.compile(r"^(?![\s)\]}#]|else\b|elif\b|except\b|finally\b|$)", re.MULTILINE)
_HEADER = re.compile(r"(\s*)(?:for|while|if|elif|else|except)\b.*:")


class Speculation:
    """Each draft is evaluated afresh, so they are spaced to take no more than a tenth of the time."""

    def __init__(self, session: Session, runner: PlanRunner) -> None:
        self._session = session
        self._runner = runner
        self._loop = asyncio.get_running_loop()
        self._text = ""
        self._timer: asyncio.TimerHandle | None = None
        self._not_before = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._timer:
            self._timer.cancel()
        self._runner.dispatcher.detach()

    def offer(self, text: str) -> None:
        if text == self._text:
            return
        self._session.watcher.draft(self._runner.scope, text)
        self._text = text
        if self._timer is None and self._session.state.start.approve != "plan":
            self._timer = self._loop.call_at(self._not_before, self._run)

    def _run(self) -> None:
        self._timer, began = None, self._loop.time()
        if (checked := self._certain_part()) and checked.sites:
            self._runner.start_draft(checked)
        self._not_before = self._loop.time() + 9 * (self._loop.time() - began)

    def _certain_part(self) -> Checked | None:
        """The sound statements that run whatever the later lines are."""
        text = _with_body(self._text)
        checked = self._check(text)
        if breaks := _breaks(checked.plan.body, checked.plan.lines):
            checked = self._check(text + breaks)
        if not checked.plan.body and (starts := [match.start() for match in _STATEMENT_START.finditer(text)]):
            checked = self._check(text[: starts[-1]])
        body = checked.plan.body
        if checked.problems:
            body = [statement for statement in body if (statement.end_lineno or 0) < checked.problems[0].line]
        return (
            replace(checked, plan=replace(checked.plan, body=body), lowered=checked.lowered[: len(body)])
            if body
            else None
        )

    def _check(self, text: str) -> Checked:
        setup = self._session.setup
        return check(text, setup.vocabulary, setup.limits, self._runner.setting(with_carried=False), whole=False)


def _with_body(text: str) -> str:
    """A `for` or `if` whose body is yet to come may have reads in its own line."""
    header = _HEADER.fullmatch(text.rstrip().rpartition("\n")[2])
    return f"{text}{header[1]} pass\n" if header else text


def _breaks(block: list[ast.stmt], lines: list[str]) -> str:
    """Lines that end each loop that may yet grow. What is to come could stop it, or change what its next pass reads."""
    if not block or not (inner := [each for each in blocks(block[-1]) if each]):
        return ""
    last, first = block[-1], inner[-1][0]
    indent = lines[first.lineno - 1][: first.col_offset]
    is_open_loop = isinstance(last, ast.For | ast.While) and not last.orelse and indent.isspace()
    return _breaks(inner[-1], lines) + (f"{indent}break\n" if is_open_loop else "")
