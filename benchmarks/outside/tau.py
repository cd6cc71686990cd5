"""The test tasks of tau-bench retail, in its own environment, with its own customer and reward."""

import json
import sys
from collections.abc import Awaitable, Callable
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import anyio

from benchmarks.outside.episode import ToolSpec

AskCustomer = Callable[[list[dict[str, str]]], Awaitable[str]]
_MOST_REPLIES = 30
_READ_PREFIXES = ("find_", "get_", "list_", "calculate", "think")


class Tau:
    """The benchmark, from a checkout of sierra-research/tau-bench."""

    def __init__(self, folder: Path) -> None:
        if not (folder / "tau_bench" / "envs" / "retail").is_dir():
            raise ValueError(f"{folder} has no tau_bench/envs/retail. Name a checkout of sierra-research/tau-bench.")
        sys.path.insert(0, str(folder.resolve()))
        # tau-bench imports LiteLLM, which fetches a price list as it loads. Our customer does not use it.
        sys.modules["litellm"] = SimpleNamespace(completion=None)
        self.numbers = list(range(len(import_module("tau_bench.envs.retail.tasks_test").TASKS_TEST)))

    def episode(self, number: int, ask_customer: AskCustomer) -> "TauEpisode":
        return TauEpisode(number, ask_customer)


class TauEpisode:
    """A conversation with a simulated customer. It ends when they stop, or are handed to a person."""

    def __init__(self, number: int, ask_customer: AskCustomer) -> None:
        from tau_bench.envs.retail import MockRetailDomainEnv
        from tau_bench.envs.user import LLMUserSimulationEnv

        class Customer(LLMUserSimulationEnv):
            def __init__(self) -> None:
                self.total_cost = 0.0

            def generate_next_message(self, messages: list[dict[str, str]]) -> str:
                text = anyio.from_thread.run(ask_customer, messages)
                self.messages.append({"role": "assistant", "content": text})
                return text

        self._env = env = MockRetailDomainEnv(user_strategy="human", task_index=number)
        env.user = Customer()
        self.policy = env.wiki
        self.tools = [
            ToolSpec(**info["function"], reads=info["function"]["name"].startswith(_READ_PREFIXES))
            for info in env.tools_info
        ]
        self._replies = 0
        self._made: list[Any] = []
        self._reward: Any = None
        self._thread = anyio.CapacityLimiter(1)  # Its own, so that any number of customers can wait at once.

    @property
    def is_over(self) -> bool:
        return self._reward is not None

    def call(self, tool: str, arguments: dict[str, Any]) -> Any:
        if self.is_over:
            return "Error: the conversation has ended"
        text = self._step(tool, arguments)
        return json.loads(text) if text.startswith(("{", "[")) else text

    async def respond(self, reply: str | None) -> str | None:
        if reply is None:
            return await self._in_thread(self._env.user.reset, self._env.task.instruction)
        if self.is_over or self._replies == _MOST_REPLIES:
            return None
        self._replies += 1
        said = await self._in_thread(self._step, "respond", {"content": reply})
        return None if self.is_over else said

    def fault(self) -> str:
        if not self.is_over:
            return f"The customer had not finished after {_MOST_REPLIES} replies."
        if self._reward.reward == 1:
            return ""
        unsaid = [output for output, found in getattr(self._reward.info, "outputs", {}).items() if not found]
        why = f"No reply says {', '.join(unsaid)}." if unsaid else "The database is not as it should be."
        wanted, made = (self._changes(actions) for actions in (self._env.task.actions, self._made))
        return f"{why}\nThe gold changes: {wanted}\nThe changes tried: {made}\nThe task: {self._env.task.instruction}"

    async def _in_thread(self, function: Callable[..., str], *arguments: Any) -> str:
        return await anyio.to_thread.run_sync(function, *arguments, limiter=self._thread)

    def _step(self, name: str, arguments: dict[str, Any]) -> str:
        from tau_bench.types import Action

        self._made.append(action := Action(name=name, kwargs=json.loads(json.dumps(arguments))))
        response = self._env.step(action)
        self._reward = response.info.reward_info
        return response.observation

    def _changes(self, actions: list[Any]) -> list[str]:
        changing = {tool.name for tool in self.tools if not tool.reads}
        return [f"{action.name}({json.dumps(action.kwargs)})" for action in actions if action.name in changing]
