"""Starting a plan's reads while a model is still writing it."""

import ast
import asyncio
import re
from dataclasses import replace
from typing import Self

from surefoot.engine.execution import Execution
from surefoot.engine.session import Session
from surefoot.plan.check import Checked, check
from surefoot.plan.control import blocks

_STATEMENT_START = re.compile(r"^(?![\s)\]}#]|else\b|elif\b|except\b|$)", re.MULTILINE)


class Drafts:
    """Each draft is evaluated afresh, so they are spaced to take no more than a tenth of the time."""

    def __init__(self, session: Session, execution: Execution) -> None:
        self._session = session
        self._execution = execution
        self._loop = asyncio.get_running_loop()
        self._text = ""
        self._timer: asyncio.TimerHandle | None = None
        self._not_before = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._timer:
            self._timer.cancel()
        self._execution.flights.detach()

    def offer(self, text: str) -> None:
        self._session.watcher.draft(self._execution.scope, text)
        self._text = text
        if self._timer is None and self._session.state.start.approve != "plan":
            self._timer = self._loop.call_at(self._not_before, self._run)

    def _run(self) -> None:
        self._timer, began = None, self._loop.time()
        if (checked := self._certain_part()) and checked.sites:
            self._execution.start_draft(checked)
        self._not_before = self._loop.time() + 9 * (self._loop.time() - began)

    def _certain_part(self) -> Checked | None:
        """The sound statements that no later line can add to."""
        text = self._text
        checked = self._check(text)
        open_ended = bool(checked.plan.body and blocks(checked.plan.body[-1]))
        if not checked.plan.body and (starts := [match.start() for match in _STATEMENT_START.finditer(text)]):
            checked, open_ended = self._check(text[: starts[-1]]), False
        body: list[ast.stmt] = checked.plan.body[:-1] if open_ended else checked.plan.body
        if checked.problems:
            body = [statement for statement in body if (statement.end_lineno or 0) < checked.problems[0].line]
        return replace(checked, plan=replace(checked.plan, body=body)) if body else None

    def _check(self, text: str) -> Checked:
        setup = self._session.setup
        return check(text, setup.vocabulary, setup.limits, self._execution.setting(), whole=False)
