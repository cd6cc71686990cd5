"""A town with two vans and three parcels, where roads close without warning and a parcel falls off a van.

surefoot run --tools town.py --plan round.txt
"""

import asyncio

from surefoot.world import World, action

MAP = [
    ["depot", "mill", "school", "park"],
    ["bakery", "square", "church", "station"],
    ["docks", "market", "clinic", "yard"],
]
PLACES = {name: (x, y) for y, row in enumerate(MAP) for x, name in enumerate(row)}
ROADS = [(a, b) for a, (x, y) in PLACES.items() for b, (u, v) in PLACES.items() if abs(x - u) + abs(y - v) == 1]
ADDRESSES = {"books": "park", "flour": "docks", "pills": "bakery"}
SECONDS_A_ROAD = 0.3

# The real town. The agent learns of it only through `look`.
at = {"red": "depot", "blue": "yard"}
place = {"books": "depot", "flour": "yard", "pills": "clinic"}
closed: list[tuple[str, str]] = []
roadworks = {"mill": ("school", "park"), "market": ("market", "docks")}  # Each starts when a van arrives there.
potholes = {"station"}


def look():
    return {"at": dict(at), "place": dict(place), "closed": list(closed)}


@action(needs=["road(at(van), to)", "not closed(at(van), to)"], effects="at(van) = to")
async def drive(van: str, to: str):
    """Drive along one road."""
    assert (at[van], to) not in closed, "the road is closed"
    await asyncio.sleep(SECONDS_A_ROAD)
    left, at[van] = at[van], to
    if road := roadworks.pop(to, None):
        closed.extend([road, road[::-1]])
    if to in potholes:
        potholes.remove(to)
        place.update({parcel: left for parcel in place if place[parcel] == van})


@action(needs=["place(parcel) == at(van)", "address(parcel) != at(van)"], effects="place(parcel) = van")
async def load(van: str, parcel: str):
    """Take a parcel on board."""
    await asyncio.sleep(SECONDS_A_ROAD / 2)
    place[parcel] = van


@action(needs=["place(parcel) == van", "address(parcel) == at(van)"], effects="place(parcel) = at(van)")
async def hand_over(van: str, parcel: str):
    """Deliver a parcel at its address."""
    await asyncio.sleep(SECONDS_A_ROAD / 2)
    place[parcel] = at[van]


world = World(
    [drive, load, hand_over],
    facts={"road": ROADS, "address": ADDRESSES},
    objects={"van": list(at), "parcel": list(place)},
    observe=look,
    optimal=True,
    engine="search",  # Enough for a town this small, and it needs no extra.
)
