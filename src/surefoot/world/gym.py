"""The adapter for Gymnasium: one episode of an environment, as a world. It imports nothing of Gymnasium's."""

import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from surefoot.errors import Refused, SurefootError
from surefoot.util.english import counted
from surefoot.world.actions import Goal
from surefoot.world.api import World
from surefoot.world.builder import DescribedTool, as_list
from surefoot.world.logic import facts_in

_OWN = {"reward": 0, "terminated": False, "truncated": False}


class Episode:
    """One episode of a Gymnasium environment, which is reset with `seed` and `options`.

    It has the latest `observation` and `info`, the `reward` and `steps` so far, `terminated` and `truncated`.
    """

    def __init__(self, env: Any, *, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        self.env = env
        observation, info = env.reset(seed=seed, options=options)
        self.observation: Any = observation
        self.info: dict[str, Any] = info
        self.reward: float = 0.0
        self.steps: int = 0
        self.terminated: bool = False
        self.truncated: bool = False
        self._turn = threading.RLock()

    def step(self, action: Any) -> float:
        """Take one of the environment's actions, and give its reward. It is refused once the episode has ended."""
        with self._turn:
            if self.terminated or self.truncated:
                raise Refused(f"The episode has ended, with a reward of {self.reward:g}.")
            self.observation, reward, terminated, truncated, self.info = self.env.step(action)
            self.terminated, self.truncated = bool(terminated), bool(truncated)
            self.reward += float(reward)
            self.steps += 1
            return float(reward)

    def world(
        self, tools: Iterable[Callable[..., Any]], see: Callable[[Any], Mapping[str, Any]], **options: Any
    ) -> World:
        """Make a world whose observer is `see(observation)`, a dict of facts. It takes `World`'s options too.

        The facts `reward`, `terminated` and `truncated` are added, and no action applies once the episode has ended.
        """
        if "observe" in options or not isinstance(facts := options.pop("facts", {}), Mapping):
            raise SurefootError("An episode's world takes `see` in place of `observe`, and its `facts` as a dict.")
        seen: dict[int, Mapping[str, Any]] = {}  # For the latest step. The world looks before and after each.

        def observe() -> dict[str, Any]:
            with self._turn:
                if self.steps not in seen:
                    if not isinstance(found := see(self.observation), Mapping):
                        raise SurefootError(f"`see` returns a dict of facts, not {found!r:.80}.")
                    seen.clear()
                    seen[self.steps] = found
                return {**seen[self.steps], **{name: getattr(self, name) for name in _OWN}}

        world = World(map(_while_it_lasts, as_list(tools)), facts={**_OWN, **facts}, observe=observe, **options)
        world._remark = partial(self._remark, world._domain.changing)
        return world

    def _remark(self, changing: frozenset[str], goal: Goal) -> str:
        """What the episode can tell of why a goal was not reached."""
        if self.terminated or self.truncated:
            how = "ended" if self.terminated else "was cut short"
            last = " ".join(repr(self.observation).split())
            return (
                f" The episode {how} after {counted(self.steps, 'step')}, with a reward of {self.reward:g}. "
                f"Its last observation was {last:.200}."
            )
        if own := _OWN.keys() & {name for each in goal.conditions for name in facts_in(each)} - changing:
            return (
                f" The solver cannot tell how the environment sets {min(own)}. "
                "Make the goal the state that you want, such as a place to reach."
            )
        return ""


def _while_it_lasts(tool: Any) -> Any:
    if not isinstance(tool, DescribedTool):
        return tool
    rules = replace(tool._rules, needs=("not terminated", "not truncated", *tool._rules.needs))
    return replace(tool, _rules=rules, resource=tool.resource or "episode")
