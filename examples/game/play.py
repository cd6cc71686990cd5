"""Play the quest as each hero, in simulated time and with no language model, and draw what each did.

python play.py [PICTURE.svg]
"""

import sys
from itertools import accumulate, pairwise
from pathlib import Path

from quest import HEROES, ITEMS, PATHS, PLACES, Quest

from surefoot.world import fast_forward

COLOURS = {"knight": "#b5482f", "thief": "#6a4c9c", "ranger": "#2a7f62"}
WAYS_IN = {"gate": "fight", "drain": "pick_lock", "cliff": "climb"}
PANEL, HEIGHT = 290, 580
TURNS = 28  # Of cost, in one showing. Each takes half a second.


def point(place):
    x, y = PLACES[place]
    return 46 + 33 * x, 75 + 33 * y


def stroke(start, end, style):
    return '<path d="M{} {}L{} {}" stroke-linecap="round" {}/>'.format(*point(start), *point(end), style)


def text(x, y, words, style=""):
    return f'<text x="{x}" y="{y}" {style}>{words}</text>'


def timing(turns, values):
    times = ";".join(f"{min(turn / TURNS, 1):.3f}" for turn in turns)
    return f'dur="{TURNS / 2}s" repeatCount="indefinite" keyTimes="{times}" values="{";".join(values)}"'


def from_turn(turn, shape):
    """Where animation is off, it is always shown."""
    return f'<g>{shape}<animate attributeName="opacity" calcMode="discrete" {timing([0, turn], "01")}/></g>'


def panel(hero, story):
    colour = COLOURS[hero]
    turns = [0, *accumulate(cost for _, cost, _ in story)]
    route = ["camp", *(place for _, _, place in story)]
    yield text(PANEL / 2, 30, f"The {hero}", f'font-size="16" font-weight="bold" text-anchor="middle" fill="{colour}"')
    yield from (stroke(a, b, 'stroke="#e2dcc9" stroke-width="12"') for a, b in PATHS if a < b)
    for place, way in WAYS_IN.items():
        yield stroke(place, "keep", 'stroke="#999" stroke-dasharray="2 5"')
        x, y = ((a + b) / 2 for a, b in zip(point(place), point("keep"), strict=True))
        dx, dy, anchor = {"gate": (-8, -6, "end"), "drain": (6, 18, "start"), "cliff": (8, -6, "start")}[place]
        yield text(x + dx, y + dy, f"{way.replace('_', ' ')} {HEROES[hero][way]}", f'text-anchor="{anchor}"')
    for turn, (start, end) in zip(turns[1:], pairwise(route), strict=True):
        if start != end:
            yield from_turn(turn, stroke(start, end, f'stroke="{colour}" stroke-width="4" opacity=".6"'))
    for place in PLACES:
        (x, y), found = point(place), [f" ({item})" for item, lies in ITEMS.items() if lies == place]
        yield f'<circle cx="{x}" cy="{y}" r="5" fill="#fff" stroke="#555"/>'
        style = 'text-anchor="middle" stroke="#faf8f2" stroke-width="4" paint-order="stroke"'
        yield text(x, y + (-14 if place == "keep" else 19), place + "".join(found), style)
    for line, (turn, (words, cost, _)) in enumerate(zip(turns[1:], story, strict=True)):
        y, style = 390 + 16 * line, "" if cost else 'fill="#c1121f" font-weight="bold"'
        yield from_turn(turn, text(66, y, words, style) + text(224, y, cost or "", 'text-anchor="end"'))
    total = text(66, y + 19, "total cost") + text(224, y + 19, turns[-1], 'text-anchor="end"')
    yield from_turn(turns[-1], f'<g font-weight="bold">{total}</g>')
    spots = ["{} {}".format(*point(place)) for place in [*route, route[-1]]]
    motion = f'<animateTransform attributeName="transform" type="translate" {timing([*turns, TURNS], spots)}/>'
    yield f'<circle r="9" fill="{colour}" stroke="#fff" transform="translate({spots[-1]})">{motion}</circle>'


def picture(stories):
    width = PANEL * len(stories)
    size = f'viewBox="0 0 {width} {HEIGHT}" width="{width}" font-family="sans-serif" font-size="11.5" fill="#222"'
    parts = [f'<title>Three ways to a crown</title><rect width="{width}" height="{HEIGHT}" fill="#faf8f2"/>']
    for number, (hero, story) in enumerate(stories.items()):
        parts += [f'<g transform="translate({PANEL * number})">', *panel(hero, story), "</g>"]
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *parts, "</svg>\n"])


if __name__ == "__main__":
    stories = {}
    for hero, effort in HEROES.items():
        quest = Quest(effort)
        if errors := [goal.run.error for goal in fast_forward(quest.play()) if goal.status != "done"]:
            sys.exit(f"The {hero} has failed: {errors[0]}")
        stories[hero] = quest.story
        print(f"{hero} ({sum(cost for _, cost, _ in quest.story)}):", ", ".join(words for words, _, _ in quest.story))
    Path(sys.argv[1] if sys.argv[1:] else "quest.svg").write_text(picture(stories), encoding="utf-8")
