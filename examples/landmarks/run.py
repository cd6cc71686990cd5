"""Find landmarks with a real vision model, as LM-Nav does, and score it.

Each room of a corridor has one of scikit-image's photographs. The robot knows the doors, and must look to learn which
photograph is where. The default model is small, runs here, and is downloaded once. It needs the extra `local`.
"""

import argparse
import asyncio
from itertools import pairwise

from PIL import Image
from skimage import data

from surefoot import Agent
from surefoot.world import Vision, World, action

PHOTOS = {
    "a cat": data.chelsea,
    "a rocket": data.rocket,
    "a cup": data.coffee,
    "an astronaut": data.astronaut,
    "a coin": data.coins,
    "a brick wall": data.brick,
    "a photographer": data.camera,
    "grass": data.grass,
}
ROOMS = {f"room{number}": name for number, name in enumerate(PHOTOS, 1)}
NAMES = sorted(PHOTOS)


def camera(room):
    return Image.fromarray(PHOTOS[ROOMS[room]]()).resize((384, 384))


def trip(vision, wanted):
    """Send the robot from the first room to a landmark. Gives what is really in the room where it says it is there."""
    robot = {"here": "room1"}

    @action(needs="door(here, to) or door(to, here)", effects="here = to")
    def go(to: str):
        robot["here"] = to

    @action(senses="shows(here)")
    async def look():
        return {"shows": {robot["here"]: await vision.landmark(camera(robot["here"]), NAMES)}}

    world = World([go, look], facts={"door": list(pairwise(ROOMS))}, observe=lambda: robot)
    run = Agent(world=world, store=":memory:").run(plan=f"answer(achieve({f'shows(here) == {wanted!r}'!r}))")
    return ROOMS[robot["here"]] if run.status == "done" else None


async def quiz(vision):
    """Ask of each photograph what it shows, whether it shows that, and whether it shows what the next room has."""
    named, answers = [], []
    for room, name in ROOMS.items():
        other = [*PHOTOS, *PHOTOS][list(PHOTOS).index(name) + 1]
        named.append(await vision.landmark(camera(room), NAMES))
        questions = {each: f"Is there {each} in this picture?" for each in (name, other)}
        facts = await vision.facts(camera(room), questions)
        answers += [None if facts[each] is None else facts[each] == (each == name) for each in (name, other)]
        print(f"{name:15} seen as {named[-1]}. {facts}", flush=True)
    return [seen and seen == name for seen, name in zip(named, PHOTOS, strict=True)], answers


def score(model):
    vision = Vision(model)
    named, answers = asyncio.run(quiz(vision))
    trips = [(found := trip(vision, name)) and found == name for name in PHOTOS]
    print()
    for what, results, ways in [
        ("Landmarks", named, len(NAMES)),
        ("Yes or no", answers, 2),
        ("Trips", trips, len(ROOMS)),
    ]:
        right, wrong, unknown = map(results.count, (True, False, None))
        print(f"{what}: {right} right, {wrong} wrong, {unknown} unknown. Chance gets {len(results) / ways:g} right.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="local:HuggingFaceTB/SmolVLM-256M-Instruct", help="one that can see")
    score(parser.parse_args().model)
