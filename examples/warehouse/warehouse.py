"""Robots in a warehouse. Above, a search finds routes. Below, a schedule times each move and absorbs the delays."""

import argparse
import random
import sys
from dataclasses import dataclass
from pathlib import Path

from floor import MOVE_SECONDS, SLOW_SECONDS, Cell, Floor, Move, faults, read_map, read_scenario
from floor_picture import picture
from routes import Route, Router

from surefoot import Agent, Limits, Run, SurefootError, tool
from surefoot.world import Schedule, fast_forward

PLAN = """
for attempt in range(200):
    # Find routes from where the robots are
    moves = plan_moves()
    try:
        # Drive them
        timed(moves)
    except TimeoutError:
        continue
    answer(attempt)
give_up("The robots were late 200 times.")
"""


def schedule_of(routes: list[Route], allowance: float) -> Schedule:
    """Of the routes' ticks, only the order in which robots pass through each cell is kept."""
    schedule, last, left = Schedule(), {}, {}
    schedule.every("move").takes(MOVE_SECONDS, SLOW_SECONDS).on("robot {robot}")
    for tick in range(1, max(map(len, routes))):
        for robot, route in enumerate(routes):
            if tick < len(route) and route[tick] != route[tick - 1]:
                step = last[robot] = schedule.add("move", robot=robot, to=route[tick])
                visitor, leaving = left.get(route[tick], (robot, None))
                if visitor != robot:
                    step.after(leaving)
                left[route[tick - 1]] = robot, step
    for robot, step in last.items():
        step.by((len(routes[robot]) - 1) * MOVE_SECONDS + allowance)
    return schedule


@dataclass
class Shift:
    run: Run
    moves: list[Move]
    arrived: int
    faults: list[str]
    replans: dict[float, str]  # When each was, and why.

    @property
    def seconds(self) -> float:
        return max((move.end for move in self.moves), default=0)


def work(
    free: set[Cell], trips: list[tuple[Cell, Cell]], seed: int, allowance: float, store: str = ":memory:"
) -> Shift:
    starts, goals = [start for start, _ in trips], [goal for _, goal in trips]
    for cells in (starts, goals):
        if bad := [cell for cell in cells if cell not in free or cells.count(cell) > 1]:
            raise SurefootError(f"A trip starts or ends in {bad[0]}, which is not a free cell of its own on this map.")
    floor, router = Floor(starts, seed), Router(free, goals)

    @tool(effect="read")
    def plan_moves() -> str:
        """A schedule that takes each robot from where it is to its goal."""
        return str(schedule_of(router.routes(floor.places), allowance))

    tools = [plan_moves, tool(floor.move, effect="idempotent")]
    agent = Agent(tools, store=store, max_parallel=len(trips) + 1, limits=Limits(plan_characters=10_000_000))
    run = fast_forward(agent.arun(plan=PLAN))
    arrived = sum(place == goal for place, goal in zip(floor.places, goals, strict=True))
    events = agent.events(run.id)
    late = [event for event in events if event.kind == "step_failed" and "Inconsistent" in event.types]
    replans = {(event.time - events[0].time).total_seconds(): event.error for event in late}
    return Shift(run, floor.moves, arrived, faults(free, starts, floor.moves), replans)


def trips_for(free: set[Cell], robots: int, scenario: str | None, seed: int) -> list[tuple[Cell, Cell]]:
    if scenario:
        trips = read_scenario(scenario)
    else:
        cells = random.Random(seed).sample(sorted(free), len(free))
        trips = list(zip(cells[::2], cells[1::2], strict=False))
    if not 0 < robots <= len(trips):
        raise SurefootError(f"There are trips for up to {len(trips)} robots, not for {robots}.")
    return trips[:robots]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("map", nargs="?", default=str(Path(__file__).with_name("small.map")), help="a .map file")
    parser.add_argument("--scenario", help="a .scen file of starts and goals; without one, they are random")
    parser.add_argument("--robots", type=int, default=12)
    parser.add_argument("--allowance", type=float, default=8, help="seconds by which a robot may arrive late")
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--picture", default="warehouse.svg", help="where to write the animation")
    options = parser.parse_args()
    try:
        free = read_map(options.map)
        trips = trips_for(free, options.robots, options.scenario, options.seed)
        shift = work(free, trips, options.seed, options.allowance)
        Path(options.picture).write_text(picture(free, trips, shift.moves, list(shift.replans)), encoding="utf-8")
    except (SurefootError, OSError) as error:
        parser.error(str(error))
    replans = [f"Replan at {time:.0f} s. {reason}" for time, reason in shift.replans.items()]
    for line in filter(None, [*replans, *shift.faults, shift.run.error]):
        print(line)
    print(
        f"{shift.arrived} of {len(trips)} robots arrived in {shift.seconds:.0f} s, with {len(shift.moves):,} moves. "
        f"Collisions: {len(shift.faults)}. Replans: {len(shift.replans)}. The animation is in {options.picture}."
    )
    return 0 if shift.run.status == "done" and not shift.faults else 1


if __name__ == "__main__":
    sys.exit(main())
