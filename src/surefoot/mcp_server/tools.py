"""The tools that a client sees. Their docstrings are what its model reads."""

import asyncio
import json
from collections.abc import Callable
from dataclasses import asdict
from itertools import islice
from typing import Annotated, Any

from pydantic import Field

from surefoot.decisions import Change
from surefoot.engine.state import RunState
from surefoot.errors import SurefootError
from surefoot.formatting import brief_notes, whole
from surefoot.mcp_server.runs import CLIENT, Report, Runs, is_for_client
from surefoot.models.prompting import prompt
from surefoot.run import Request, Run, run_of
from surefoot.tools.signatures import signatures
from surefoot.tools.tool import tool
from surefoot.util.blocking import in_thread
from surefoot.values.codec import readable
from surefoot.values.preview import clip, preview

_WAIT = 45.0  # Many clients give up on a call after a minute.
_ANSWER_LENGTH = 50_000
_MOST_LINES = 50
_CHANGES_LENGTH = 20_000
Seconds = Annotated[float, Field(ge=0, le=3600, description="How long to wait for the run. It goes on either way.")]
Count = Annotated[int, Field(ge=0)]
Advice = Callable[[Run, Request], list[str]]


class ClientTools:
    """The server's tools, made anew for each call. `advice` gives the commands that settle a request."""

    def __init__(self, runs: Runs, report: Report, advice: Advice) -> None:
        self._runs = runs
        self._agent = runs.agent
        self._report = report
        self._advice = advice

    @tool
    async def run(
        self,
        goal: str | None = None,
        plan: str | None = None,
        after: str | None = None,
        dry_run: bool = False,
        wait_seconds: Seconds = _WAIT,
    ) -> dict[str, Any]:
        """Pursue a goal, or run a written plan. Gives the run's id and status, and its answer if it is done.

        Args:
            goal: The whole task in plain words. Surefoot's own model plans it.
            plan: A plan that you have written, in the language that `tools` describes. It needs no model.
            after: The id of an earlier run that this one may refer to.
            dry_run: Do the reads, and only list the changes.
        """
        if not (goal or "").strip() and not (plan or "").strip():
            raise SurefootError("Give a goal, or a plan.")
        run_id = await self._runs.start(goal, plan or None, after, dry_run)
        try:
            return await self._watched(run_id, 0, wait_seconds)
        except asyncio.CancelledError:
            if not self._runs.is_stopping:  # The client has cancelled its call.
                self._runs.cancel_soon(run_id)
            raise

    @tool
    async def follow(self, run_id: str, since: Count = 0, wait_seconds: Seconds = _WAIT) -> dict[str, Any]:
        """Wait for a run, and tell what has happened. One that a person has approved or that was cut off goes on.

        Args:
            since: The `cursor` of the last reply, to hear only what is new.
        """
        await self._runs.go_on(run_id := await self._runs.own(run_id))
        return await self._watched(run_id, since, wait_seconds)

    @tool(effect="read")
    async def result(self, run_id: str, offset: Count = 0) -> dict[str, Any]:
        """A run as it stands: its answer or error, its plan and its last steps.

        Args:
            offset: For an answer that comes in parts, the `next_offset` of the last one.
        """
        run = await self._agent.aget(await self._runs.own(run_id))
        steps = [
            {"id": step.id, "tool": step.tool, "arguments": preview(step.arguments), "status": step.status}
            | ({"error": clip(step.error, 400)} if step.error else {"result": preview(step.result)})
            for step in run.steps[-_MOST_LINES:]
        ]
        more = {"plan": run.plan, "step_count": len(run.steps), "steps": steps, "usage": asdict(run.usage)}
        return self._view(run._state, offset) | ({} if offset else more)

    @tool
    async def reply(self, run_id: str, request_id: str, value: Any, wait_seconds: Seconds = _WAIT) -> dict[str, Any]:
        """Answer a question that a plan asks, and let the run go on. It cannot approve anything."""
        since = await self._runs.reply(run_id := await self._runs.own(run_id), request_id, value)
        await self._runs.go_on(run_id)
        return await self._watched(run_id, since, wait_seconds)

    @tool(effect="idempotent")
    async def cancel(self, run_id: str) -> dict[str, Any]:
        """Stop a run for good. Changes that it has made stand."""
        return self._view((await self._agent.acancel(await self._runs.own(run_id), by=CLIENT))._state)

    @tool(effect="read")
    async def runs(self, limit: Annotated[int, Field(ge=1, le=200)] = 20) -> dict[str, Any]:
        """The runs that were started through MCP, newest first."""
        found = await in_thread(lambda: list(islice(self._runs.newest(), limit)))
        return {"runs": [{"id": r.id, "title": r.title, "status": r.status, "started": r.started} for r in found]}

    @tool(effect="read")
    async def check(self, plan: str) -> dict[str, Any]:
        """All the problems of a written plan, without running it."""
        return {"problems": list(map(asdict, await in_thread(self._agent.check, plan)))}

    @tool(effect="read")
    async def tools(self) -> dict[str, Any]:
        """The plan language, and the tools that a plan can call. Read this before you write a plan."""
        setup, rules = self._runs.runtime.setup, prompt("planners", "planner")
        return {
            "language": rules[max(rules.find("# "), 0) :],  # What comes before is about a planner's reply.
            "tools": setup.secrets.scrub(signatures(setup.vocabulary.tools)),
            "specialists": {name: each.description for name, each in setup.specialists.items()},
        }

    async def _watched(self, run_id: str, since: int, seconds: float) -> dict[str, Any]:
        state, lines = await self._runs.watch(run_id, since, seconds, self._report)
        if (left_out := len(lines) - _MOST_LINES) > 0:
            lines[:left_out] = [f"({left_out:,} earlier lines are left out.)"]
        return self._view(state) | {"updates": lines, "cursor": state.seq}

    def _view(self, state: RunState, offset: int = 0) -> dict[str, Any]:
        run = run_of(state)
        view = {"id": run.id, "status": run.status, "error": run.error, **_answer(run.answer, offset)}
        if run.notes:
            view["notes"] = brief_notes(run.notes)
        view |= _changes(run.changes)
        if run.wakes_at:
            view["wakes_at"] = run.wakes_at
        view["pending"] = [self._request(run, each) for each in run.pending]
        if any("commands" in each for each in view["pending"]):
            view["next"] = (
                "Only a person may decide. Show the user each request, its changes and its commands, which you must "
                "not run yourself. Then call follow. Do not start the run again."
            )
        elif run.pending:
            view["next"] = "Put the question to the user, and pass the answer to reply."
        elif run.wakes_at:
            view["next"] = "It sleeps until wakes_at. Tell the user, and call follow after that. Do not start it again."
        elif run.status in ("running", "waiting"):
            view["next"] = "Call follow."
        return view

    def _request(self, run: Run, request: Request) -> dict[str, Any]:
        asked = run._state.pending[request.id].asked
        view = {name: value for name, value in vars(request).items() if value} | _changes(request.changes)
        view["message"] = clip(request.message, _CHANGES_LENGTH)
        if request.arguments and len(str(request.arguments)) > 4000:
            view["arguments"] = preview(request.arguments, 4000)
        if is_for_client(asked, run._state):
            return view | {"returns": asked.details["returns"]}
        return view | {"commands": self._advice(run, request)}


def _changes(changes: list[Change]) -> dict[str, Any]:
    """As many as a client's model has room for. What is cut or left out is marked."""
    listed, room = [], _CHANGES_LENGTH
    for change in changes:
        data = vars(change) | {"diff": change.diff and clip(change.diff, 4000)}
        if len(whole(change.arguments)) > 4000:
            data["arguments"] = preview(change.arguments, 4000)
        listed.append(data)
        if (room := room - len(whole(data))) < 0:
            break
    more = len(changes) - len(listed)
    return ({"changes": listed} if listed else {}) | ({"changes_not_listed": more} if more else {})


def _answer(answer: Any, offset: int) -> dict[str, Any]:
    text = answer if isinstance(answer, str) else json.dumps(readable(answer), ensure_ascii=False)
    if len(text) <= _ANSWER_LENGTH:
        return {"answer": answer}
    end = offset + _ANSWER_LENGTH
    return {
        "answer_part": text[offset:end],
        "answer_length": len(text),
        "next_offset": end if end < len(text) else None,
    }
