"""A simulated warehouse floor. Its robots go where they are told, whoever is there, and are often late."""

import asyncio
import random
from dataclasses import dataclass
from itertools import pairwise

from surefoot import SurefootError
from surefoot.text import read_text

Cell = tuple[int, int]
MOVE_SECONDS = 1
SLOW_SECONDS = 4  # One move in ten takes up to this long.
STALL_SECONDS = 40  # One in 500 takes up to this long, which no schedule is told.


@dataclass(frozen=True)
class Move:
    robot: int
    source: Cell
    target: Cell
    start: float
    end: float


class Floor:
    def __init__(self, starts: list[Cell], seed: int) -> None:
        self.places = list(starts)
        self.moves: list[Move] = []
        self._chances = [random.Random(f"{seed} {robot}") for robot in range(len(starts))]

    async def move(self, robot: int, to: Cell) -> None:
        """Drive a robot to the next cell."""
        chance, clock = self._chances[robot], asyncio.get_running_loop().time
        luck, start = chance.random(), clock()
        longest = STALL_SECONDS if luck < 0.002 else SLOW_SECONDS if luck < 0.1 else MOVE_SECONDS
        await asyncio.sleep(round(chance.uniform(MOVE_SECONDS, longest), 1))
        self.moves.append(Move(robot, self.places[robot], to, start, clock()))
        self.places[robot] = to


def faults(free: set[Cell], starts: list[Cell], moves: list[Move]) -> list[str]:
    """Collisions and impossible moves, from the floor's log alone. A moving robot fills both of its cells."""
    found, stays = [], []
    for robot, cell in enumerate(starts):
        arrived = ready = float("-inf")
        for move in (move for move in moves if move.robot == robot):
            steps = abs(move.target[0] - cell[0]) + abs(move.target[1] - cell[1])
            if move.source != cell or steps != 1 or move.target not in free or move.start < ready:
                found.append(f"robot {robot} cannot go from {cell} to {move.target} at {move.start:.1f} s")
            stays.append((cell, arrived, move.end, robot))
            cell, arrived, ready = move.target, move.start, move.end
        stays.append((cell, arrived, float("inf"), robot))
    for (cell, _, left, first), (same, came, _, second) in pairwise(sorted(stays)):
        if cell == same and came < left:
            found.append(f"robots {first} and {second} are both in {cell} at {came:.1f} s")
    return found


def read_map(path: str) -> set[Cell]:
    """The free cells of a map in Moving AI's format. Its header may be left out."""
    lines = read_text(path).splitlines()
    words = [line.strip().lower() for line in lines]
    rows = lines[words.index("map") + 1 :] if "map" in words else lines
    if strange := set("".join(row.rstrip() for row in rows)) - set(".GS@OTW#"):
        raise SurefootError(
            f"{path} is not a map: it has {min(strange)!r}. Use '.' for a free cell and '@' for a shelf."
        )
    return {(x, y) for y, row in enumerate(rows) for x, mark in enumerate(row) if mark in ".GS"}


def read_scenario(path: str) -> list[tuple[Cell, Cell]]:
    """Each robot's start and goal, from a scenario in Moving AI's format."""
    trips = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if line.strip() and not line.lower().startswith("version"):
            try:
                x, y, goal_x, goal_y = map(int, line.split()[-5:-1])
            except ValueError:
                raise SurefootError(f"{path}, line {number}: expected a start, a goal and a length.") from None
            trips.append(((x, y), (goal_x, goal_y)))
    return trips
