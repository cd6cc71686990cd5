"""The contender that is Surefoot."""

import json
import uuid
from pathlib import Path
from typing import Any

from benchmarks.outside.episode import Episode, Log
from surefoot import Agent, Tool


class Surefoot:
    """A Surefoot conversation, with default settings and no approvals. As in a product, all share one store."""

    def __init__(self, episode: Episode, model: Any, log: Log, folder: Path) -> None:
        self._agent = surefoot_agent(episode, model, log, folder / "runs.db")
        self._chat = self._agent.conversation("benchmark", scope=uuid.uuid4().hex)
        self._log = log
        self._seen: set[tuple[str, str]] = set()

    async def reply(self, message: str) -> str:
        """What a chat would show: the answer, the open question, or why there is neither."""
        run = await self._chat.asend(message)
        await self._name_purposes(run.id)
        if run.status == "done":
            return run.answer if isinstance(run.answer, str) else json.dumps(run.to_dict()["answer"])
        self._log.add("note", text=f"The run is {run.status}: {[each.kind for each in run.pending] or run.error}")
        return "\n\n".join(each.message for each in run.pending) or run.error or run.status

    async def _name_purposes(self, run_id: str) -> None:
        """Give each logged request the role and the key that the journal has for its reply."""
        events = await self._agent.aevents(run_id)
        roles = {event.key: event.role for event in events if event.kind == "model_asked"}
        for event in events:
            if event.kind == "model_replied" and (run_id, event.key) not in self._seen:
                self._seen.add((run_id, event.key))
                for entry in self._log.of("request"):
                    if "purpose" not in entry and entry.get("reply", "").strip() == event.text.strip():
                        entry["purpose"] = f"{roles[event.key]} {event.key}"
                        break


def surefoot_agent(episode: Episode, model: Any, log: Log, store: Path | str = ":memory:") -> Agent:
    tools = [
        Tool.from_schema(
            each.name,
            each.description,
            each.parameters,
            log.function(episode, each.name),
            effect="read" if each.reads else "write",
            repeatable=each.repeatable,
            returns=each.returns,
        )
        for each in episode.tools
    ]
    return Agent(tools, model=model, instructions=episode.policy, approve="never", store=store)
