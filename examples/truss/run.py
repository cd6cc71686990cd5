"""Search for a light footbridge. Two specialists propose changes, and a finite-element simulator judges each."""

import argparse
import json
import re
import sys
from itertools import pairwise
from pathlib import Path

from anastruct import SystemElements

from surefoot import Agent, Specialist, tool
from surefoot.testing import ScriptedModel

GOAL = """Design the lightest steel truss with a stress of at most 160 MPa and a sag of at most 15 mm. Start from a
height of 1 m and bars of 20 cm². For four rounds, ask each specialist to change the best design so far, and simulate
what they propose. Answer with the lightest design that the simulator passed."""
SPAN, BAYS, LOAD = 12, 4, 40_000  # Metres, and newtons on each joint of the deck.
STIFFNESS, DENSITY = 210e9, 7850  # Buckling and the truss's own weight are left out.


@tool(effect="read")
def simulate(height: float, area: float) -> dict[str, float]:
    """Load a Warren truss of this height in m, with bars of this area in cm². Gives kg, stress and sag."""
    if not (0.2 <= height <= 4 and 1 <= area <= 100):
        raise ValueError("The height is from 0.2 to 4, and the area from 1 to 100.")
    bay, square_metres = SPAN / BAYS, area / 1e4
    joints = [(at * bay / 2, height * (at % 2)) for at in range(2 * BAYS + 1)]
    truss = SystemElements(EA=STIFFNESS * square_metres)
    for bar in (*pairwise(joints), *pairwise(joints[::2]), *pairwise(joints[1::2])):
        truss.add_truss_element(bar)
    first, *middle, last = (truss.find_node_id(joint) for joint in joints[::2])
    truss.add_support_hinged(first)
    truss.add_support_roll(last)
    truss.point_load(middle, Fy=[-LOAD] * len(middle))
    truss.solve()
    bars = truss.get_element_results()
    return {
        "kg": round(sum(bar["length"] for bar in bars) * square_metres * DENSITY),
        "stress": round(float(max(abs(bar["Nmax"]) for bar in bars)) / square_metres / 1e6, 1),
        "sag": round(float(max(abs(joint["uy"]) for joint in truss.get_node_displacements())) * 1000, 1),
    }


def rule_of_thumb(prompt):
    """Stands in for the specialists' model."""
    now = {name: float(re.findall(rf"\b{name}\W+([\d.]+)", prompt)[-1]) for name in ("height", "area", "stress", "sag")}
    spare = max(now["stress"] / 160, now["sag"] / 15)
    if "You choose the height" in prompt:
        return json.dumps({"height": round(now["height"] * 1.3, 2), "area": round(now["area"] * spare / 1.25, 1)})
    return json.dumps({"height": now["height"], "area": round(now["area"] * spare + 0.1, 1)})


def design(planner, specialists):
    team = [
        Specialist("shaper", "Changes a truss's shape.", instructions="You choose the height, and bars to suit it."),
        Specialist("sizer", "Sizes a truss's bars.", instructions="You make the bars as thin as the limits allow."),
    ]
    models = {"planner": planner, "executor": specialists}
    return Agent([simulate], specialists=team, model=models, store=":memory:").run(GOAL)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="provider:name, or local")
    if model := parser.parse_args().model:
        run = design(model, model)
    else:
        print("These plans are written ones, and the specialists follow rules of thumb. Pass --model for a model.\n")
        plan = (Path(__file__).parent / "plans/1.plan").read_text()
        run = design(ScriptedModel([plan]), ScriptedModel(rule_of_thumb))
    for step in run.steps:
        if step.tool == "simulate":
            print(step.arguments, step.result or step.error)
    print(f"\n{run.answer or ''}")
    sys.exit(run.error)
