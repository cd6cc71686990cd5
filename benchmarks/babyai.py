"""BabyAI with its 7 by 7 view and no language model: examples/babyai beside the level's own bot, on the same seeds.

python benchmarks/babyai.py [--seeds 100] [--first 10000] [--slip 0.15] [--level BossLevel]

A slipped action does nothing, or with --stray is a turn or a step at random. The time is all of the processor's, from
describing the world to the run's end: the environment, observing, planning and the journal, which is a file.
"""

import argparse
import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "examples" / "babyai"))

import gymnasium
from minigrid.utils.baby_ai_bot import BabyAIBot
from mission import describe

from surefoot import Agent
from surefoot.world import Episode

LEVELS = {"GoToLocal": "v0", "Unlock": "v1", "KeyCorridorS3R3": "v0", "BossLevel": "v0"}


class Slippery(gymnasium.ActionWrapper):
    def __init__(self, env: gymnasium.Env, rate: float, stray: bool, seed: int) -> None:
        super().__init__(env)
        actions = env.unwrapped.actions
        self.slips = [actions.left, actions.right, actions.forward] if stray else [actions.done]
        self.rate, self.luck, self.taken = rate, random.Random(seed), None

    def action(self, action: int) -> int:
        self.taken = self.luck.choice(self.slips) if self.luck.random() < self.rate else action
        return self.taken


def surefoot(episode: Episode, store: str) -> None:
    world, plan = describe(episode)
    if (run := Agent(world=world, store=store).run(plan=plan)).status != "done":
        print(f"    {run.error}")


def bot(episode: Episode, store: str) -> None:
    player = BabyAIBot(episode.env)
    with suppress(AssertionError):  # It gives up so.
        while not (episode.terminated or episode.truncated):
            episode.step(player.replan(episode.env.taken))


def measure(level: str, options: argparse.Namespace, store: str) -> dict[str, Counter[str]]:
    env = gymnasium.make(f"BabyAI-{level}-{LEVELS[level]}")
    counts = {player.__name__: Counter[str]() for player in (surefoot, bot)}
    for seed in range(options.first, options.first + options.seeds):
        for player in (surefoot, bot):
            episode = Episode(Slippery(env, options.slip, options.stray, seed), seed=seed)
            began, cpu = time.perf_counter(), time.process_time()
            player(episode, store)
            spent = {"wall": time.perf_counter() - began, "cpu": time.process_time() - cpu}
            counts[player.__name__].update(spent, runs=1, solved=int(episode.reward > 0), steps=episode.steps)
            if player is surefoot and episode.reward <= 0:
                print(f"    missed seed {seed}: {episode.observation['mission']}")
    return counts


def report(title: str, counts: dict[str, Counter[str]]) -> None:
    for name, each in counts.items():
        wall, cpu = (1000 * each[clock] / each["steps"] for clock in ("wall", "cpu"))
        solved = f"{each['solved']} of {each['runs']} solved"
        print(
            f"{title:16}{name:9}{solved}, {each['steps']:,} steps, {cpu:.1f} ms a step ({wall:.1f} by the clock)",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--first", type=int, default=10_000)
    parser.add_argument("--slip", type=float, default=0)
    parser.add_argument("--stray", action="store_true")
    parser.add_argument("--level", choices=LEVELS, action="append")
    options = parser.parse_args()
    totals = {"surefoot": Counter[str](), "bot": Counter[str]()}
    with tempfile.TemporaryDirectory() as folder:
        for level in options.level or LEVELS:
            report(level, found := measure(level, options, f"{folder}/runs.db"))
            totals = {name: totals[name] + found[name] for name in totals}
    report("All", totals)
