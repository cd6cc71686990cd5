"""Carry out one BabyAI mission, seeing only 7 by 7 cells at a time, and draw the episode."""

import argparse
from pathlib import Path

import gymnasium
import minigrid  # noqa: F401 (It registers the levels.)
from episode_picture import Trail
from mission import describe

from surefoot import Agent
from surefoot.world import Episode

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--level", default="BabyAI-BossLevel-v0")
parser.add_argument("--seed", type=int, default=3)
parser.add_argument("--picture", type=Path, default=Path(__file__).with_name("episode.svg"))
options = parser.parse_args()

episode = Episode(trail := Trail(gymnasium.make(options.level)), seed=options.seed)
world, plan = describe(episode)
print(f"The mission: {episode.observation['mission']}.")
agent = Agent(world=world, store=":memory:")
run = agent.run(plan=plan)
for event in agent.events(run.id):
    if event.kind == "world_noted":
        print(" ", event.message)
print(f"The run is {run.status} after {episode.steps} steps, with a reward of {episode.reward:.2f}.", run.error or "")
options.picture.write_text(trail.picture(), "utf-8")
