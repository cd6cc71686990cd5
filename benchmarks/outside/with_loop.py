"""The contender that is a tool-calling loop."""

from pathlib import Path

import pydantic_ai
from pydantic_ai.models import Model

from benchmarks.outside.episode import MOST_CALLS, Episode, Log

pydantic_ai.BANNER_ENABLED = False  # With it goes its look for a newer version.


class Loop:
    """Pydantic AI's own loop. One reply may hold many calls, which run in the order written."""

    def __init__(self, episode: Episode, model: Model, log: Log, _: Path) -> None:
        tools = [
            pydantic_ai.Tool.from_schema(
                log.function(episode, each.name), each.name, each.description, each.parameters, sequential=True
            )
            for each in episode.tools
        ]
        self._agent = pydantic_ai.Agent(model, tools=tools, instructions=episode.policy or None, retries=MOST_CALLS)
        self._history: list[pydantic_ai.ModelMessage] = []

    async def reply(self, message: str) -> str:
        result = await self._agent.run(message, message_history=self._history)
        self._history = result.all_messages()
        return result.output
