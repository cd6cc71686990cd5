"""A robot in a corridor of six rooms. It keeps its own state, and refuses what is really impossible."""

import inspect
from collections import defaultdict
from itertools import pairwise

from surefoot import Agent, tool
from surefoot.world import Goals, World, action

ROOMS = "abcdef"
DOORS = [door for pair in pairwise(ROOMS) for door in (pair, pair[::-1])]


class House:
    """`after` holds what is to happen at the end of a call, such as "go c", once each."""

    def __init__(self, dirty=""):
        self.here, self.dirty, self.burning = "a", set(dirty), set()
        self.calls, self.looks = [], 0
        self.after = defaultdict(list)

    async def look(self):
        self.looks += 1
        return {"here": self.here, "dirty": sorted(self.dirty), "burning": sorted(self.burning)}

    async def _did(self, call):
        self.calls.append(call)
        if self.after[call] and inspect.isawaitable(result := self.after[call].pop(0)()):
            await result

    async def go(self, to: str):
        """Go next door."""
        assert (self.here, to) in DOORS, f"there is no door from {self.here} to {to}"
        self.here = to
        await self._did(f"go {to}")

    async def sweep(self, room: str):
        """Sweep this room."""
        assert room == self.here
        self.dirty.discard(room)
        await self._did(f"sweep {room}")

    async def douse(self, room: str):
        """Put out a fire in this room."""
        assert room == self.here
        self.burning.discard(room)
        await self._did(f"douse {room}")

    def world(self, observe=True, **options):
        go, sweep, douse = (tool(getattr(self, name), **options.get(name, {})) for name in ("go", "sweep", "douse"))
        actions = [
            action(needs="door(here, to)", effects=["here = to", "walked += 1"])(go),
            action(needs=["here == room", "dirty(room)"], effects="not dirty(room)")(sweep),
            action(needs=["here == room", "burning(room)"], effects="not burning(room)")(douse),
        ]
        facts = {"door": DOORS, "here": "a", "dirty": sorted(self.dirty), "walked": 0, "bell": False}
        return World(actions, facts=facts, observe=self.look if observe is True else observe or None)

    def goals(self, *tools, rules=(), world=None, store=":memory:", look_every=1, **options):
        self.agent = Agent(tools, world=world or self.world(), store=store, **options)
        return Goals(self.agent, rules=rules, look_every=look_every)

    def notes(self, goal):
        return [each.message for each in self.agent.events(goal.run.id) if each.kind == "world_noted"]


def outcomes(goals):
    return [(goal.id, goal.status) for goal in goals]
