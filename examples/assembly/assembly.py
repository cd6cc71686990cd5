"""A person and a robot assemble a gearbox. A solver chooses the actions, and rules of time say when each may start."""

import argparse
import asyncio
import random
import sys
from dataclasses import dataclass
from pathlib import Path

from bench_picture import picture

from surefoot import Agent, Run
from surefoot.world import Schedule, World, action, fast_forward

OPEN_SECONDS = 15  # For this long after it is spread, the sealant can be used.
CURE_SECONDS = 20


@dataclass(frozen=True)
class Task:
    who: str
    what: str
    start: float
    end: float


class Bench:
    """A simulation of the two at work. The person takes as long as they take, and may be called away."""

    def __init__(self, seed: int, called_away: float) -> None:
        self.tasks: list[Task] = []
        self._facts: set[str] = set()
        self._spread_at = 0.0
        self._chance = random.Random(seed)
        self._called_away = called_away

    async def work(self, who: str, what: str, least: float, most: float, makes: str = "", ends: str = "") -> None:
        start, seconds = _now(), round(self._chance.uniform(least, most), 1)
        await asyncio.sleep(seconds + (self._called_away if what == "seat bearing" else 0))
        self.tasks.append(Task(who, what, start, _now()))
        self._facts = (self._facts | set(makes.split())) - set(ends.split())
        if what == "spread":
            self._spread_at = _now()

    async def look(self) -> dict[str, bool]:
        if "wet" in self._facts and _now() > self._spread_at + OPEN_SECONDS:
            self._facts.remove("wet")
        return {fact: fact in self._facts for fact in _FACTS.split()}


_FACTS = "lid_ready bearing_in smeared wet closed held screwed tested"


def _now() -> float:
    return asyncio.get_running_loop().time()


def world_of(bench: Bench) -> World:
    @action(effects="lid_ready")
    async def fetch_lid() -> None:
        await bench.work("robot", "fetch lid", 6, 8, makes="lid_ready")

    @action(effects="bearing_in")
    async def seat_bearing() -> None:
        await bench.work("person", "seat bearing", 20, 40, makes="bearing_in")

    @action(needs=["lid_ready", "not smeared"], effects=["smeared", "wet"])
    async def spread() -> None:
        await bench.work("robot", "spread", 5, 5, makes="smeared wet")

    @action(needs="smeared", effects=["not smeared", "not wet"])
    async def wipe() -> None:
        await bench.work("robot", "wipe", 6, 6, ends="smeared wet")

    @action(needs=["wet", "bearing_in"], effects="closed")
    async def press_lid() -> None:
        await bench.work("robot", "press lid", 7, 7, makes="closed")

    @action(needs="closed", effects="held")
    async def hold() -> None:
        await bench.work("robot", "hold", 4, 4, makes="held")

    @action(needs="held", effects="screwed")
    async def drive_screws() -> None:
        await bench.work("person", "drive screws", 10, 25, makes="screwed")

    @action(needs="screwed", effects=["tested", "not held"])
    async def test_seal() -> None:
        await bench.work("robot", "test seal", 8, 8, makes="tested", ends="held")

    times = Schedule(by="3m")
    times.every(fetch_lid).on("robot").takes(6, 8)
    times.every(seat_bearing).on("person").takes(20, 40)
    times.every(spread).on("robot").takes(5)
    times.every(wipe).on("robot").takes(6)
    times.every(press_lid).on("robot").takes(7).after(spread, within=OPEN_SECONDS)
    times.every(hold).on("robot").takes(4).lasts(at_most=30)
    times.every(drive_screws).on("person").takes(10, 25).during(hold)
    times.every(test_seal).on("robot").takes(8).after(press_lid, wait=CURE_SECONDS)

    actions = [fetch_lid, seat_bearing, spread, wipe, press_lid, hold, drive_screws, test_seal]
    return World(actions, observe=bench.look, schedule=times)


@dataclass
class Assembly:
    run: Run
    tasks: list[Task]
    replans: dict[float, str]  # When the network was found inconsistent, and why.


def assemble(seed: int, called_away: float = 0) -> Assembly:
    bench = Bench(seed, called_away)
    agent = Agent(world=world_of(bench), store=":memory:")
    run = fast_forward(agent.arun(plan='achieve("tested")\nanswer("The gearbox is ready.")'))
    events = agent.events(run.id)
    late = [event for event in events if event.kind == "world_noted" and event.about == "late"]
    return Assembly(run, bench.tasks, {(each.time - events[0].time).total_seconds(): each.message for each in late})


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="for how long the person takes")
    parser.add_argument("--away", type=float, default=30, help="seconds for which the person is called away")
    parser.add_argument("--picture", default="assembly.svg", help="where to write the picture")
    options = parser.parse_args()
    if not 0 <= options.away <= 3600:
        parser.error("--away is between 0 and 3600 seconds")
    stories = {
        "An ordinary day": assemble(options.seed),
        f"The person is called away for {options.away:g} s": assemble(options.seed, options.away),
    }
    for title, story in stories.items():
        print(f"{title}:")
        lines = [(task.start, f"{task.who}: {task.what}, for {task.end - task.start:.1f} s") for task in story.tasks]
        for time, line in sorted([*lines, *((time, f"Replan. {why}") for time, why in story.replans.items())]):
            print(f"{time:8.1f} s  {line}")
        print(f"  {story.run.answer or story.run.error}")
    try:
        Path(options.picture).write_text(picture(stories, OPEN_SECONDS), encoding="utf-8")
    except OSError as error:
        parser.error(str(error))
    print(f"The picture is in {options.picture}.")
    return 0 if all(story.run.status == "done" for story in stories.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
