"""BabyAI as a world: what the actions need and do, what the agent sees, and its mission as goals."""

import math

from minigrid.envs.babyai.core import verifier

from surefoot.world import Episode, World, action

AHEAD = "cell(pos + heading)"
REMEMBERED = ["at", "kind", "colour", "is_open", "locked"]
GOALS = {
    verifier.GoToInstr: f"any({AHEAD} == a for a in {{0}})",
    verifier.OpenInstr: "any(handled == a and is_open(a) for a in {0})",
    verifier.PickupInstr: "any(handled == a and holding == a for a in {0})",
    verifier.PutNextInstr: "any(handled == a and any(dist(at(a), at(b)) == 1 for b in {1}) for a in {0})",
}


def clauses(mission):
    """The parts of a mission, in an order in which they may be done."""
    if not isinstance(mission, verifier.SeqInstr):
        return [mission]
    first, second = clauses(mission.instr_a), clauses(mission.instr_b)
    return second + first if isinstance(mission, verifier.AfterInstr) else first + second


def describe(episode: Episode) -> tuple[World, str]:
    """The world of one episode, and the plan for its mission."""
    env = episode.env.unwrapped
    names, phrases, lines, last = {}, {}, [], {"handled": None}
    for clause in clauses(env.instrs):
        own = [getattr(clause, part) for part in ("desc", "desc_move", "desc_fixed") if hasattr(clause, part)]
        kinds = [f"{phrase.color or 'any'}_{phrase.type}s{len(phrases) + at}" for at, phrase in enumerate(own)]
        phrases |= zip(kinds, own, strict=True)
        lines.append(f"achieve({'terminated or ' + GOALS[type(clause)].format(*kinds)!r})")

    def name(thing):
        if thing is None or thing.type == "wall":
            return thing and "wall"
        return names.setdefault(thing, f"{thing.color}_{thing.type}_{len(names)}")

    def see(observation):
        """The 7 by 7 cells ahead, less those behind walls, and the agent's own pose and hand."""
        view, is_visible = env.gen_obs_grid()
        (x, y), (dx, dy) = map(int, env.agent_pos), env.dir_vec.tolist()
        shown = ((i - 3, 6 - j, view.get(i, j)) for i in range(7) for j in range(7) if is_visible[i, j])
        cells = {(x + far * dx - side * dy, y + far * dy + side * dx): thing for side, far, thing in shown}
        cells[x, y] = env.grid.get(x, y)  # The view has what the agent holds there.
        things = {thing: cell for cell, thing in cells.items() if thing and thing.type != "wall"}
        return {
            "pos": (x, y),
            "heading": env.dir_vec,
            "holding": name(env.carrying),
            "handled": name(last["handled"]),
            "cell": {cell: name(thing) or "floor" for cell, thing in cells.items()},
            "at": {name(thing): cell for thing, cell in things.items()},
            "kind": {name(thing): thing.type for thing in things},
            "colour": {name(thing): thing.color for thing in things},
            "is_open": {name(thing): getattr(thing, "is_open", False) for thing in things},
            "locked": {name(thing): getattr(thing, "is_locked", False) for thing in things},
        } | {kind: [name(each) for each in things if each in phrase.obj_set] for kind, phrase in phrases.items()}

    def do(code):
        """Take a step, and note the thing that it picked up, dropped or swung. A mission is about those events."""
        held, faced = env.carrying, env.grid.get(*env.front_pos)
        was_open = getattr(faced, "is_open", False)
        episode.step(code)
        has_changed = held is not env.carrying or was_open != getattr(faced, "is_open", False)
        last["handled"] = (faced or held) if has_changed else None

    @action(effects="heading = (heading[1], -heading[0])", senses=AHEAD)
    def left():
        do(env.actions.left)

    @action(effects="heading = (-heading[1], heading[0])", senses=AHEAD)
    def right():
        do(env.actions.right)

    @action(needs=f"{AHEAD} == 'floor' or is_open({AHEAD})", effects="pos += heading", senses=AHEAD)
    def forward():
        do(env.actions.forward)

    @action(
        needs=["holding == None", f"{AHEAD} == thing", "kind(thing) != 'door'"],
        effects=["holding = thing", "handled = thing", f"{AHEAD} = 'floor'", "at(thing) = None"],
    )
    def pick_up(thing: str):
        do(env.actions.pickup)

    @action(
        needs=["holding == thing", f"{AHEAD} == 'floor'"],
        effects=["holding = None", "handled = thing", f"{AHEAD} = thing", "at(thing) = pos + heading"],
    )
    def drop(thing: str):
        do(env.actions.drop)

    @action(
        needs=[f"{AHEAD} == door", "kind(door) == 'door'", "not locked(door)"],
        effects=["is_open(door) = not is_open(door)", "handled = door"],
    )
    def swing(door: str):
        do(env.actions.toggle)

    @action(
        needs=[
            "holding == key",
            "kind(key) == 'key'",
            f"{AHEAD} == door",
            "locked(door)",
            "colour(key) == colour(door)",
        ],
        effects=["is_open(door)", "not locked(door)", "handled = door"],
    )
    def unlock(door: str, key: str):
        do(env.actions.toggle)

    tools = [left, right, forward, pick_up, drop, swing, unlock]
    world = episode.world(tools, see, unknown=[*REMEMBERED, *phrases], functions={"dist": math.dist}, harmless=tools)
    return world, "\n".join([*lines, "answer(True)"])
