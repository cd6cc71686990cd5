"""Do a household task in TextWorld. The plan forgets a locked door and a shut fridge, and the world mends it."""

import argparse
import sys
import tempfile
from pathlib import Path

from surefoot import Agent, Refused
from surefoot.testing import ScriptedModel
from surefoot.world import World, action

sys.modules["fast_downward"] = None  # TextWorld takes the translator of the extra `downward` for a package of its own.
import textworld  # noqa: E402
from textworld.generator.game import Event, Quest  # noqa: E402


def house(folder):
    maker = textworld.GameMaker()
    kitchen, pantry, garden = map(maker.new_room, ["kitchen", "pantry", "garden"])
    maker.connect(kitchen.south, garden.north)
    door = maker.new_door(maker.connect(kitchen.east, pantry.west), "door")
    key, fridge, apple, table = map(maker.new, "kcfs", ["key", "fridge", "apple", "table"])
    for place, thing in [(garden, key), (pantry, fridge), (fridge, apple), (kitchen, table)]:
        place.add(thing)
    door.add_property("locked")
    fridge.add_property("closed")
    maker.add_fact("match", key, door)
    maker.set_player(kitchen)
    maker.quests = [Quest([Event(conditions={maker.new_fact("on", apple, table)})])]
    maker.build().save(path := str(Path(folder, "house.json")))
    return textworld.start(path, textworld.EnvInfos(facts=True, won=True, admissible_commands=True))


class Player:
    def __init__(self, game):
        self.game, self.state, self.typed = game, game.reset(), []

    def type(self, command):
        if command not in self.state.admissible_commands:
            raise Refused(f"You cannot {command}.")
        self.typed.append(command)
        self.state, _, _ = self.game.step(command)

    def facts(self, *names):
        return [tuple(each.name for each in fact.arguments) for fact in self.state.facts if fact.name in names]

    def observe(self):
        place = dict(self.facts("at", "in", "on"))  # P is the player, and I what is carried.
        seen = {name: self.facts(name) for name in ("free", "link", "match", "locked", "closed", "open")}
        return seen | {"here": place.pop("P"), "place": place}


def world_of(player):
    near = "place(thing) == here or any(link(here, thing, r) for r in room)"

    @action(needs="free(here, room)", effects="here = room")
    def go(room: str):
        """Walk to the next room."""
        ways = ("north", "south", "east", "west")
        player.type("go " + next(way for way in ways if (room, player.observe()["here"]) in player.facts(f"{way}_of")))

    @action(
        needs=[near, "locked(thing)", "match(key, thing)", "place(key) == 'I'"],
        effects=["not locked(thing)", "closed(thing)"],
    )
    def unlock(thing: str, key: str):
        player.type(f"unlock {thing} with {key}")

    opening = "for r in room:\n if link(here, thing, r): free(here, r); free(r, here)"

    @action(needs=[near, "closed(thing)"], effects=["not closed(thing)", "open(thing)", opening])
    def pull_open(thing: str):
        player.type(f"open {thing}")

    within_reach = "place(item) == here or (place(place(item)) == here and not closed(place(item)))"

    @action(needs=within_reach, effects="place(item) = 'I'")
    def take(item: str):
        seen = player.observe()
        player.type(f"take {item}" + f" from {seen['place'][item]}" * (seen["place"][item] != seen["here"]))

    @action(needs=["place(item) == 'I'", "place(surface) == here"], effects="place(item) = surface")
    def put(item: str, surface: str):
        player.type(f"put {item} on {surface}")

    kinds = {"room": ["kitchen", "pantry", "garden"], "item": ["key", "apple"], "surface": ["table"]}
    return World(
        [go, unlock, pull_open, take, put], objects=kinds, observe=player.observe, goal="place(apple) == table"
    )


def play(model):
    with tempfile.TemporaryDirectory() as folder:
        player = Player(house(folder))
    return Agent(world=world_of(player), model=model, store=":memory:").run("Put the apple on the table."), player


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="provider:name, or local")
    if not (model := parser.parse_args().model):
        plan = (Path(__file__).parent / "plans/1.plan").read_text()
        print(f"These plans are written ones, not a model's. Pass --model to have a model plan.\n\n{plan}")
        model = ScriptedModel([plan])
    run, player = play(model)
    print(*(f"> {command}" for command in player.typed), sep="\n")
    print(f"\nThe game is {'won' if player.state.won else 'not won'}. Model calls: {run.usage.model_calls}.")
    sys.exit(run.error)
