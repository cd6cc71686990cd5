"""Lay a table. The model says what goes beside what, and the solver samples positions that fit, as in LLM-GROP."""

import argparse
import random
import sys
from functools import cache
from itertools import cycle
from pathlib import Path

from shapely import box

from surefoot import Agent
from surefoot.testing import ScriptedModel
from surefoot.world import World, action

GOAL = "Lay the table for one. Leave the plate where it is."
TOP = box(0, 0, 70, 50)  # Centimetres, from the diner's left.
SIZES = {"plate": (24, 24), "fork": (3, 18), "knife": (3, 20), "cup": (8, 8), "vase": (12, 12)}
START = {"plate": (35, 14), "fork": (5, 39), "knife": (12, 39), "cup": (22, 42), "vase": (55, 14)}


@cache
def outline(item, spot):
    (x, y), (width, depth) = spot, SIZES[item]
    return box(x - width / 2, y - depth / 2, x + width / 2, y + depth / 2)


def spots(item, plate):
    """The sampler: places on the table, by turns on each side of the plate and anywhere at all."""
    chance = random.Random(item)
    for right, back, spread in cycle([(-18, 0, 2), (18, 0, 2), (0, 20, 2), (0, 10, 25)]):
        spot = round(chance.gauss(plate[0] + right, spread)), round(chance.gauss(plate[1] + back, spread))
        if TOP.contains(outline(item, spot)):
            yield spot


@cache
def apart(item, spot, other, its_spot):
    """The test of feasibility: there is room for a gripper between them."""
    return item == other or outline(item, spot).distance(outline(other, its_spot)) >= 1


def left_of(one, other):
    return 0 < other[0] - one[0] <= 24 and abs(one[1] - other[1]) <= 5


def behind(one, other):
    return 0 < one[1] - other[1] <= 28 and abs(one[0] - other[0]) <= 10


def lay(model):
    table = dict(START)

    @action(
        samples={"spot": "spots(item, at('plate'))"},
        needs=["thing(item)", "item != 'plate'", "all(apart(item, spot, other, at(other)) for other in thing)"],
        effects="at(item) = spot",
    )
    def place(item: str, spot: tuple[int, int]):
        """Move an item. Goals may use left_of(at(a), at(b)) and behind(at(a), at(b))."""
        table[item] = spot

    functions = [spots, apart, left_of, behind]
    world = World([place], objects={"thing": list(SIZES)}, functions=functions, observe=lambda: {"at": table})
    return Agent(world=world, model=model, store=":memory:").run(GOAL), table


def picture(table):
    def mark(x, y):
        return next(
            (item[0] for item, spot in table.items() if outline(item, spot).intersects(box(x, y, x + 1, y + 1))), "."
        )

    return "\n".join("".join(mark(x, y) for x in range(0, 70, 2)) for y in range(48, 0, -4))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="provider:name, or local")
    if not (model := parser.parse_args().model):
        print("These plans are written ones, not a model's. Pass --model to have a model plan.\n")
        model = ScriptedModel([(Path(__file__).parent / "plans/1.plan").read_text()])
    run, table = lay(model)
    print(picture(START), run.answer, picture(table), sep="\n\n")
    sys.exit(run.error)
