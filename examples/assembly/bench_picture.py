"""An SVG of the person's and the robot's timelines, one pair for each story."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from assembly import Assembly

WIDTH, LEFT, PANEL, BAR = 1000, 70, 165, 30
ROWS = {"person": (45, "#b4531a"), "robot": (85, "#1f5f9e")}


def picture(stories: "dict[str, Assembly]", open_seconds: float) -> str:
    total = max(task.end for story in stories.values() for task in story.tasks)
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {PANEL * len(stories) + 10}" '
        'font-family="sans-serif" font-size="12" text-anchor="middle" role="img">',
        "<title>What a person and a robot do, and when, as they assemble a gearbox</title>",
        '<rect width="100%" height="100%" fill="white"/>',
    ]
    for number, (title, story) in enumerate(stories.items()):
        lines.append(f'<g transform="translate({LEFT} {number * PANEL})">')
        lines.append(f'<text y="26" font-size="15" text-anchor="start">{title}</text>')
        lines += [*_panel(story, total, open_seconds), "</g>"]
    return "\n".join([*lines, "</svg>\n"])


def _panel(story: "Assembly", total: float, open_seconds: float) -> Iterator[str]:
    across = (WIDTH - LEFT - 20) / total

    def bar(start: float, end: float, y: int, height: int, fill: str, label: str, ink: str) -> str:
        width = (end - start) * across
        shown = label if len(label) * 5.2 < width else ""
        return (
            f'<rect x="{start * across:.1f}" y="{y}" width="{max(width - 1, 0):.1f}" height="{height}" fill="{fill}">'
            f'<title>{label}</title></rect><text x="{(start + end) / 2 * across:.1f}" y="{y + height / 2 + 4}" '
            f'fill="{ink}" font-size="11">{shown}</text>'
        )

    for who, (y, _) in ROWS.items():
        yield f'<text x="-10" y="{y + BAR / 2 + 4}" text-anchor="end">{who}</text>'
    for task in story.tasks:
        y, colour = ROWS[task.who]
        yield bar(task.start, task.end, y, BAR, colour, task.what, "white")
        if task.what == "spread":
            yield bar(task.end, task.end + open_seconds, y + BAR + 3, 16, "#cfe8c4", "sealant is wet", "black")
        if task.what == "drive screws":
            yield bar(task.start, task.end, ROWS["robot"][0], BAR, "#c5dbf0", "keeps hold", "black")
    for time in story.replans:
        yield f'<path d="M{time * across:.1f} 40V136" stroke="#c00" stroke-width="1.5" stroke-dasharray="4 3"/>'
        yield f'<text x="{time * across:.1f}" y="36" fill="#c00">inconsistent</text>'
    for mark in range(0, int(total) + 1, 10 * (1 + int(total) // 200)):
        yield f'<text x="{mark * across:.1f}" y="152" fill="#555">{mark} s</text>'
