"""Run the delivery round with no language model, and draw it from the run's journal.

python deliver.py [PICTURE.svg]
"""

import sys
from html import escape
from itertools import accumulate, pairwise
from pathlib import Path

import town

from surefoot import Agent

SLOWER = 3  # The picture plays this many times slower than the run.
COLOURS = {"red": "#d1495b", "blue": "#1d70a2"}
WIDTH, HEIGHT = 720, 505


class Picture:
    """An animated SVG. Where animation is off, it shows how the round ended."""

    def __init__(self, events):
        gaps = ((later.time - earlier.time).total_seconds() for earlier, later in pairwise(events))
        self.times = [0, *accumulate(min(gap, town.SECONDS_A_ROAD) * SLOWER for gap in gaps)]  # Long waits are cut.
        self.seconds = self.when(events[-1]) + 4
        self.marks, self.captions = [], []
        self.tracks = {name: [] for name in (*town.at, *town.place)}  # Times and points.
        self.places = {}
        started = {}
        for event in events:
            if event.kind == "step_started":
                started[event.step] = event
            elif event.kind == "step_finished" and started[event.step].tool != "achieve":
                self.acted(started[event.step], self.when(event))
            elif event.kind == "observed":
                self.observed(event)
            elif event.kind == "world_noted" and event.message:
                self.captions.append((self.when(event), event.message))

    def when(self, event):
        return self.times[event.seq - 1]

    def point(self, name):
        """Vans keep to their own lanes, and parcels to their own corners."""
        holder = self.places[name]
        x, y = self.point(holder) if holder in COLOURS else centre(holder)
        if name in COLOURS:
            return (x - 7, y - 7) if name == "red" else (x + 7, y + 7)
        number = list(town.place).index(name)
        return (x - 13 + 13 * number, y - 19) if holder in COLOURS else (x + 24 + 14 * number, y + 24)

    def move(self, name, to, start, end):
        moving = [name, *(parcel for parcel, holder in self.places.items() if holder == name)]
        before = {each: self.point(each) for each in moving if each in self.places}
        self.places[name] = to
        for each in moving:
            self.tracks[each] += [(start, before.get(each, self.point(each))), (end, self.point(each))]

    def acted(self, step, end):
        van, start = step.arguments["van"], self.when(step)
        if step.tool != "drive":
            self.move(step.arguments["parcel"], van if step.tool == "load" else self.places[van], start, end)
            return
        origin = self.point(van)
        self.move(van, step.arguments["to"], start, end)
        trail = line(origin, self.point(van), f'stroke="{COLOURS[van]}" stroke-width="4" opacity=".55"')
        self.marks.append(self.shown(trail, end))

    def observed(self, event):
        now = self.when(event)
        for name, one, other, *_ in event.facts:
            if name != "closed":
                self.move(one, other, now, now)
            elif one < other:
                x, y = ((a + b) / 2 for a, b in zip(centre(one), centre(other), strict=True))
                sign = f'<circle cx="{x}" cy="{y}" r="13" fill="#b3261e"/>'
                self.marks.append(
                    self.shown(sign + line((x - 6, y), (x + 6, y), 'stroke="#fff" stroke-width="4"'), now)
                )
        if seen := [each for each in event.surprises if not each.startswith("closed")] or event.surprises[:1]:
            self.captions.append((now, f"Seen: {', '.join(seen)}"))

    def animation(self, attribute, moments, extra=""):
        times = ";".join(f"{time / self.seconds:.4f}" for time, _ in moments)
        values = ";".join(str(value) for _, value in moments)
        timing = f'dur="{self.seconds:.1f}s" repeatCount="indefinite" keyTimes="{times}" values="{values}"'
        tag = "animateTransform" if attribute == "transform" else "animate"
        return f'<{tag} attributeName="{attribute}" {extra} {timing}/>'

    def shown(self, shape, start):
        appearing = self.animation("opacity", [(0, 0), (start, 1)], 'calcMode="discrete"')
        return f"<g>{shape}{appearing}</g>"

    def mover(self, name, shape):
        track = [(time, f"{x} {y}") for time, (x, y) in self.tracks[name]]
        moments = [(0, track[0][1]), *track, (self.seconds, track[-1][1])]
        motion = self.animation("transform", moments, 'type="translate"')
        return f'<g transform="translate({track[-1][1]})">{shape}{motion}</g>'

    def svg(self):
        parts = [line(centre(a), centre(b), 'stroke="#ddd8cc" stroke-width="26"') for a, b in town.ROADS if a < b]
        parts += self.marks
        wanted = {address: f" ({parcel})" for parcel, address in town.ADDRESSES.items()}
        for name in town.PLACES:
            x, y = centre(name)
            parts.append(f'<text x="{x + 18}" y="{y - 19}">{name}{wanted.get(name, "")}</text>')
        for van, colour in COLOURS.items():
            parts.append(self.mover(van, f'<rect x="-17" y="-11" width="34" height="22" rx="6" fill="{colour}"/>'))
        for parcel in town.place:
            box = '<rect x="-6" y="-7" width="13" height="14" fill="#edae49" stroke="#7a5410"/>'
            parts.append(self.mover(parcel, f'{box}<text x="-3" y="4" font-size="11">{parcel[0]}</text>'))
        for number, (start, words) in enumerate(self.captions):
            column, row = divmod(number, 4)
            parts.append(
                self.shown(f'<text x="{30 + 340 * column}" y="{420 + 20 * row}">{escape(words)}</text>', start)
            )
        size = f'viewBox="0 0 {WIDTH} {HEIGHT}" width="{WIDTH}" font-family="sans-serif" font-size="13" fill="#222"'
        paper = f'<title>A delivery round</title><rect width="{WIDTH}" height="{HEIGHT}" fill="#faf8f2"/>'
        return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', paper, *parts, "</svg>\n"])


def centre(place):
    x, y = town.PLACES[place]
    return 85 + 170 * x, 65 + 145 * y


def line(start, end, style):
    return f'<path d="M{start[0]} {start[1]}L{end[0]} {end[1]}" stroke-linecap="round" {style}/>'


if __name__ == "__main__":
    agent = Agent(world=town.world, store=":memory:")
    run = agent.run(plan=Path(__file__).with_name("round.txt").read_text(encoding="utf-8"))
    picture = Picture(agent.events(run.id))
    print(*(words for _, words in picture.captions), run.answer or run.error, sep="\n")
    Path(sys.argv[1] if sys.argv[1:] else "round.svg").write_text(picture.svg(), encoding="utf-8")
    sys.exit(run.status != "done")
