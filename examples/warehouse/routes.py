"""Routes that keep robots apart, found one robot after another by a search in space and time (Silver, 2005)."""

from collections import deque
from heapq import heappop, heappush

from floor import Cell

Route = list[Cell]  # Where the robot is at each tick.
_MOST_STATES = 100_000


class Router:
    def __init__(self, free: set[Cell], goals: list[Cell]) -> None:
        self._goals = goals
        self._near = {
            (x, y): [cell for cell in ((x + 1, y), (x - 1, y), (x, y + 1), (x, y - 1)) if cell in free] for x, y in free
        }
        self._distances = [self._distances_to(goal) for goal in goals]

    def routes(self, starts: list[Cell]) -> list[Route]:
        """Raises ValueError if it finds none. A robot that is shut in goes first in the next try."""
        for robot, start in enumerate(starts):
            if start not in self._distances[robot]:
                raise ValueError(f"No way leads from {start} to {self._goals[robot]}.")
        order = sorted(range(len(starts)), key=lambda robot: -self._distances[robot][starts[robot]])
        for _ in range(3 * len(starts)):
            found: dict[int, Route] = {}
            taken = {(start, 1): robot for robot, start in enumerate(starts)}
            for robot in order:
                parked = {route[-1]: len(route) - 2 for route in found.values()}
                if (route := self._route(robot, starts[robot], taken, parked)) is None:
                    order.insert(0, order.pop(order.index(robot)))
                    break
                found[robot] = route
                # A tick to spare on each side, so that no robot enters a cell as another leaves it.
                taken |= {(cell, tick + spare): robot for tick, cell in enumerate(route) for spare in (-1, 0, 1)}
            else:
                return [found[robot] for robot in range(len(starts))]
        raise ValueError("No routes were found that keep the robots apart. Try fewer robots.")

    def _route(
        self, robot: int, start: Cell, taken: dict[tuple[Cell, int], int], parked: dict[Cell, int]
    ) -> Route | None:
        goal, distances = self._goals[robot], self._distances[robot]
        last_visit = max((tick for (cell, tick), by in taken.items() if cell == goal and by != robot), default=-1)
        came_from: dict[tuple[Cell, int], Cell] = {}
        queue = [(0, 0, 0, start)]
        while queue and len(came_from) < _MOST_STATES:
            _, _, tick, cell = heappop(queue)
            if cell == goal and tick > last_visit:
                route = [cell]
                for back in range(tick, 0, -1):
                    route.append(came_from[route[-1], back])
                return route[::-1]
            for step in (cell, *self._near[cell]):
                state = (step, tick + 1)
                is_free = taken.get(state, robot) == robot and tick + 1 < parked.get(step, tick + 2)
                if is_free and state not in came_from:
                    came_from[state] = cell
                    arrival = max(tick + 1 + distances[step], last_visit + 1)
                    heappush(queue, (arrival, distances[step], tick + 1, step))
        return None

    def _distances_to(self, goal: Cell) -> dict[Cell, int]:
        distances, queue = {goal: 0}, deque([goal])
        while queue:
            for cell in self._near[here := queue.popleft()]:
                if cell not in distances:
                    distances[cell] = distances[here] + 1
                    queue.append(cell)
        return distances
