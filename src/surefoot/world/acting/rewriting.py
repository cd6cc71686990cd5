"""Repairing a model's unsound plan in its own text. Lines are added and bare calls removed; all else stays."""

import ast
import re
from collections import defaultdict
from collections.abc import Sequence
from difflib import SequenceMatcher
from functools import partial

from surefoot.plan.check import Checked
from surefoot.plan.lowering import always_leaves
from surefoot.util.english import counted
from surefoot.world.acting.course import Course
from surefoot.world.acting.mender import Mend, Mender
from surefoot.world.actions import Action
from surefoot.world.solving import Solved
from surefoot.world.solving.repair import repair


async def repaired(mender: Mender, course: Course) -> Mend | None:
    accepted = mender.situation.plans[-1].accepted
    if (actions := await _sound_actions(mender, course)) is None:
        return None
    checked = mender.situation.check(accepted.text)
    places = [re.match(r"(\d+)\.(\d+)", step.removeprefix(course.scope)) for step in course.steps]
    lines = [int(place[2]) if place and int(place[1]) == accepted.number else 0 for place in places]
    body = checked.plan.body
    homes = [next((each for each in body if each.lineno <= line <= (each.end_lineno or 0)), None) for line in lines]
    added: defaultdict[ast.stmt, list[Action]] = defaultdict(list)  # Before each of these.
    removed: list[ast.stmt] = []
    for edit, first, last, start, end in SequenceMatcher(None, course.actions, actions, False).get_opcodes():
        if edit == "equal":
            continue
        for home in homes[first:last]:
            if not (isinstance(home, ast.Expr) and home.value in checked.sites and homes.count(home) == 1):
                return None
            removed.append(home)
        if (home := _gap(body, homes, first)) is None:
            return None
        added[home] += actions[start:end]
    if (text := _edited(mender, checked, added, removed)) is None:
        return None
    kept, new = len(course.actions) - len(removed), sum(map(len, added.values()))
    message = f"Repaired: kept {kept} of {counted(len(course.actions), 'action')}, and added {new}."
    return Mend(text, "repair", "repaired", message)


async def _sound_actions(mender: Mender, course: Course) -> list[Action] | None:
    """With no goal to judge by, no action is dropped: each gets what it needs."""
    domain, state = mender.world._domain, mender.state
    if course.goal:
        found = await mender.think(partial(repair, domain, state, course.goal, course.actions))
        return list(found.actions) if isinstance(found, Solved) else None
    actions: list[Action] = []
    for action in course.actions:
        steps = [action]
        if action.unmet(state):
            if not isinstance(found := await mender.solve(domain.goal_for(action), state), Solved):
                return None
            steps[:0] = found.actions
        for step in steps:
            state = step.apply(state)
        actions += steps
    return actions


def _gap(body: list[ast.stmt], homes: Sequence[ast.stmt | None], place: int) -> ast.stmt | None:
    """The statement before which a line comes between the actions `place - 1` and `place`."""
    if place < len(homes):
        return homes[place] if place == 0 or homes[place - 1] is not homes[place] else None
    if not homes:
        return body[-1]
    return None if (last := homes[-1]) is None or always_leaves([last]) else body[body.index(last) + 1]


def _edited(
    mender: Mender, checked: Checked, added: dict[ast.stmt, list[Action]], removed: list[ast.stmt]
) -> str | None:
    body, lines = checked.plan.body, list(checked.plan.lines)
    if any(later.col_offset for later in body):  # Statements share a line.
        return None
    has_acted = bool(mender.run.last_changes)  # An added call could then be taken for a mistaken repeat.
    for index, statement in reversed(list(enumerate(body))):
        top, floor = statement.lineno - 1, (body[index - 1].end_lineno or 0) if index else 0
        while top > floor and lines[top - 1].startswith("#"):  # Its title.
            top -= 1
        calls = [f"again({call})" if has_acted else call for call in mender.lines(added.get(statement, []))]
        title = ["# Added by the repair"] if calls else []
        lines[top : statement.end_lineno if statement in removed else top] = title + calls
    return "\n".join(lines)
