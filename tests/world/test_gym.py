"""The Gymnasium adapter, and the BabyAI example."""

import importlib.util
import runpy
import sys
from pathlib import Path

import pytest
from support import unavailable

from surefoot import Agent, Refused
from surefoot.world import Episode, action

EXAMPLE = Path(__file__).parents[2] / "examples" / "babyai"


@pytest.fixture(autouse=True)
def _libraries():
    if not importlib.util.find_spec("minigrid"):
        unavailable("minigrid, of the dependency group `examples`, is not installed")


def lake(**options):
    """FrozenLake's 4 by 4 map, whose observation is the number of a square."""
    import gymnasium

    episode = Episode(gymnasium.make("FrozenLake-v1", is_slippery=False, **options), seed=0)
    codes = {(-1, 0): 0, (0, 1): 1, (1, 0): 2, (0, -1): 3}

    @action(needs=["side(way)", "ice(pos + way)"], effects="pos += way")
    def move(way: tuple[int, int]):
        return episode.step(codes[way])

    ice = [(x, y) for y, row in enumerate(episode.env.unwrapped.desc) for x, tile in enumerate(row) if tile != b"H"]
    world = episode.world([move], lambda at: {"pos": (at % 4, at // 4)}, facts={"side": list(codes), "ice": ice})
    return episode, Agent(world=world, store=":memory:")


def test_an_episode_gives_its_reward_and_takes_no_step_after_its_end():
    episode, agent = lake()
    assert agent.run(plan='answer(achieve("pos == (3, 3)"))').status == "done"
    assert (episode.reward, episode.steps, episode.terminated) == (1, 6, True)
    assert agent.run(plan='answer(achieve("reward == 1", "terminated"))').answer == []
    assert "needs not terminated" in agent.run(plan="move((-1, 0))\nanswer(1)").error
    with pytest.raises(Refused, match="reward of 1"):
        episode.step(0)


def test_a_goal_fails_when_the_episode_is_cut_short():
    episode, agent = lake(max_episode_steps=2)
    run = agent.run(plan='answer(achieve("pos == (3, 3)"))')
    assert (run.status, episode.steps) == ("failed", 2) and "not truncated" in run.error
    assert f"after 2 steps, with a reward of 0. Its last observation was {episode.observation}." in run.error


def test_a_goal_about_the_reward_is_told_to_name_a_state():
    assert "Make the goal the state" in lake()[1].run(plan='answer(achieve("reward > 0"))').error


def test_the_example_completes_its_mission_and_the_picture_is_current(tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(EXAMPLE)
    monkeypatch.setattr(sys, "argv", ["explore.py", "--picture", str(tmp_path / "episode.svg")])
    runpy.run_path(str(EXAMPLE / "explore.py"), run_name="__main__")
    assert "The run is done" in capsys.readouterr().out
    assert (tmp_path / "episode.svg").read_text("utf-8") == (EXAMPLE / "episode.svg").read_text("utf-8")
