"""A small real world, which keeps its own state and knows nothing of the model that describes it."""

import inspect
from collections import defaultdict
from itertools import pairwise

from surefoot import Agent, tool
from surefoot.world import World, action

RING = "abcdefa"
ROADS = [road for pair in pairwise(RING) for road in (pair, pair[::-1])]


class Town:
    """Six places on a ring. `before` and `after` hold what is to happen at a call, such as "drive v b", once each."""

    def __init__(self, vans=None, parcels=None, roads=ROADS):
        self.at = dict(vans or {"v": "a"})
        self.place = dict(parcels or {"p": "b"})
        self.roads = roads
        self.closed = set()
        self.calls = []
        self.before, self.after = defaultdict(list), defaultdict(list)

    def close(self, one, other):
        self.closed |= {(one, other), (other, one)}

    async def look(self):
        return {"at": dict(self.at), "place": dict(self.place), "closed": sorted(self.closed)}

    async def _do(self, call, is_possible, values, key, value):
        self.calls.append(call)
        if await _next(self.before[call]) == "nothing":
            return
        if not is_possible:
            raise ValueError(f"cannot {call}")
        values[key] = value
        await _next(self.after[call])

    async def drive(self, van: str, to: str) -> str:
        """Drive along one road."""
        road = self.at[van], to
        await self._do(f"drive {van} {to}", road in self.roads and road not in self.closed, self.at, van, to)
        return f"{van} is at {to}"

    async def load(self, van: str, parcel: str) -> None:
        """Take a parcel on board."""
        await self._do(f"load {van} {parcel}", self.place[parcel] == self.at[van], self.place, parcel, van)

    async def unload(self, van: str, parcel: str) -> None:
        """Put a parcel down."""
        await self._do(f"unload {van} {parcel}", self.place[parcel] == van, self.place, parcel, self.at[van])

    def world(self, goal=None, observe=True, **options):
        """Options of tools are given by their names."""
        drive, load, unload = (
            tool(getattr(self, name), **options.get(name, {})) for name in ("drive", "load", "unload")
        )
        actions = [
            action(needs=["road(at(van), to)", "not closed(at(van), to)"], effects="at(van) = to")(drive),
            action(needs="place(parcel) == at(van)", effects="place(parcel) = van")(load),
            action(needs="place(parcel) == van", effects="place(parcel) = at(van)")(unload),
        ]
        facts = {"road": self.roads, "closed": []}
        if not observe:
            facts |= {"at": self.at, "place": self.place}
        objects = {"van": list(self.at), "parcel": list(self.place)}
        observer = self.look if observe is True else observe or None
        return World(actions, facts=facts, objects=objects, goal=goal, observe=observer)

    def agent(self, *tools, world=None, store=":memory:", **options):
        return Agent(tools, world=world or self.world(), store=store, **options)


async def _next(happenings):
    happening = happenings.pop(0) if happenings else None
    if isinstance(happening, BaseException):
        raise happening
    result = happening() if callable(happening) else happening
    return await result if inspect.isawaitable(result) else result


def told(agent, run):
    """How the world model came by each of its plans."""
    return [event.about for event in agent.events(run.id) if event.kind == "world_noted" and event.message]
