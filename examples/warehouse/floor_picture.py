"""An animated SVG of a shift: the floor with each robot's route, and under it each move in time."""

from collections.abc import Iterator

from floor import MOVE_SECONDS, Cell, Move

WIDTH, LEFT, ROW = 900, 70, 14
PLAY_SECONDS = 20


def picture(free: set[Cell], trips: list[tuple[Cell, Cell]], moves: list[Move], replans: list[float]) -> str:
    columns, rows = (max(cell[axis] for cell in free) + 1 for axis in (0, 1))
    scale = min((WIDTH - LEFT - 20) / columns, 400 / rows)
    total = max((move.end for move in moves), default=1) * 1.05
    top, height = 80 + rows * scale, ROW * len(trips)
    by_robot = [[move for move in moves if move.robot == robot] for robot in range(len(trips))]
    floor = [
        f'<rect x="-.5" y="-.5" width="{columns}" height="{rows}" fill="#c9ccd1"/>',
        f'<path d="{"".join(_aisles(free))}" fill="#f7f7f5" shape-rendering="crispEdges"/>',
        *(_route(robot, trip, by_robot[robot]) for robot, trip in enumerate(trips)),
        *(_robot(robot, trip[0], by_robot[robot], total, scale) for robot, trip in enumerate(trips)),
    ]
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {top + height + 35:.0f}" '
        'font-family="sans-serif" font-size="12" role="img">',
        "<title>Robots in a warehouse: their routes, and their moves in time</title>",
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{LEFT}" y="22" font-size="14">Routes. A square is a goal.</text>',
        f'<g transform="translate({LEFT + scale / 2:.1f} {32 + scale / 2:.1f}) scale({scale:.3f})">',
        *floor,
        "</g>",
        f'<text x="{LEFT}" y="{top - 20:.0f}" font-size="14">Moves. Black is a delay, and a gap is a wait.</text>',
        f'<g transform="translate({LEFT} {top:.0f})">',
        *_chart(by_robot, replans, total, height),
        "</g></svg>",
    ]
    return "\n".join(lines) + "\n"


def _colour(robot: int) -> str:
    return f"hsl({robot * 137 % 360} 65% 42%)"


def _aisles(free: set[Cell]) -> Iterator[str]:
    for x, y in sorted(cell for cell in free if (cell[0] - 1, cell[1]) not in free):
        length = next(length for length in range(len(free) + 1) if (x + length, y) not in free)
        yield f"M{x - 0.5} {y - 0.5}h{length}v1h-{length}z"


def _route(robot: int, trip: tuple[Cell, Cell], moves: list[Move]) -> str:
    aside = (robot % 5 - 2) * 0.12  # So that routes through one aisle can be told apart.
    cells = [trip[0], *(move.target for move in moves)]
    points = " ".join(f"{x + aside:.2f},{y + aside:.2f}" for x, y in cells)
    return (
        f'<g fill="none" stroke="{_colour(robot)}" stroke-width="2">'
        f'<polyline points="{points}" opacity=".6" vector-effect="non-scaling-stroke"/>'
        f'<path d="M{trip[1][0] - 0.42} {trip[1][1] - 0.42}h.84v.84h-.84z" vector-effect="non-scaling-stroke"/></g>'
    )


def _robot(robot: int, start: Cell, moves: list[Move], total: float, scale: float) -> str:
    frames = [(0.0, start), *(each for move in moves for each in ((move.start, move.source), (move.end, move.target)))]
    frames = list(dict.fromkeys([*frames, (total, frames[-1][1])]))
    label = f'<text y=".17" font-size=".48" text-anchor="middle" fill="white">{robot}</text>' if scale > 15 else ""
    return (
        f'<g transform="translate({start[0]} {start[1]})">'
        f'<circle r="{max(0.38, 3.5 / scale):.2f}" fill="{_colour(robot)}"/>{label}'
        f'<animateTransform attributeName="transform" type="translate" dur="{PLAY_SECONDS}s" repeatCount="indefinite" '
        f'keyTimes="{";".join(f"{time / total:.5g}" for time, _ in frames)}" '
        f'values="{";".join(f"{x} {y}" for _, (x, y) in frames)}"/></g>'
    )


def _chart(by_robot: list[list[Move]], replans: list[float], total: float, height: int) -> Iterator[str]:
    width = WIDTH - LEFT - 20
    across = width / total
    for robot, moves in enumerate(by_robot):
        y = robot * ROW + ROW // 2
        on_time = "".join(f"M{move.start * across:.1f} {y}h{MOVE_SECONDS * across * 0.92:.1f}" for move in moves)
        late = (move for move in moves if move.end - move.start > MOVE_SECONDS + 0.01)
        delays = "".join(f"M{(move.start + MOVE_SECONDS) * across:.1f} {y}H{move.end * across:.1f}" for move in late)
        yield f'<text x="-8" y="{y + 4}" text-anchor="end">robot {robot}</text>'
        yield f'<path d="{on_time}" stroke="{_colour(robot)}" stroke-width="10"/>'
        yield f'<path d="{delays}" stroke="black" stroke-width="4"/>'
    every = next(step for step in (1, 5, 10, 20, 50, 100, 200, 500, total) if total / step <= 12)
    for time in (mark * every for mark in range(int(total / every) + 1)):
        yield f'<text x="{time * across:.0f}" y="{height + 18}" text-anchor="middle">{time:.0f} s</text>'
    for x in (time * across for time in replans):
        yield f'<path d="M{x:.0f} -3V{height}" stroke="#c00" stroke-dasharray="4 3"/>'
        yield f'<text x="{x:.0f}" y="-5" text-anchor="middle" fill="#c00" font-size="11">replan</text>'
    yield (
        f'<path d="M0 0V{height}" stroke="#555"><animateTransform attributeName="transform" type="translate" '
        f'dur="{PLAY_SECONDS}s" repeatCount="indefinite" from="0" to="{width}"/></path>'
    )
