"""The classic planner: subtasks in words, an executor for each, and a response compiled from their results."""

import re
from functools import partial

from surefoot.engine.asking import ask_model
from surefoot.engine.situation import NoPlan, Proposal, Situation
from surefoot.models.base import Model, Request
from surefoot.models.prompting import paragraphs, prompt, without_reasoning
from surefoot.planners.requests import Ask, planning_request

_ATTEMPTS = 3
_MOST_SUBTASKS = 40
_ITEM = re.compile(r"^ ?(?:\*\*)?(?:step |task )?\d+[.):](?:\*\*)?[ \t]+(\S.*)$", re.MULTILINE | re.IGNORECASE)
_BULLET = re.compile(r"^[-*][ \t]+(\S.*)$", re.MULTILINE)
_NEEDS = re.compile(r"\(needs ([^()]*)\)\.?\s*$", re.IGNORECASE)
_SMALL_GRAMMAR = r"""
start: "NONE" | "1. " LINE ("\n2. " LINE ("\n3. " LINE ("\n4. " LINE)?)?)?
LINE: /[^\n]{10,200}/
"""


class TasksPlanner:
    async def propose(self, situation: Situation) -> Proposal:
        note = "List only the subtasks that remain." if situation.plans else ""
        for attempt in range(_ATTEMPTS):
            key = f"{situation.key}.{attempt}"
            reply = await ask_model(situation.session, key, "planner", partial(_request, situation, note))
            text = without_reasoning(reply.text).strip()
            subtasks = _ITEM.findall(text) or _BULLET.findall(text)
            if not reply.cut_off and (0 < len(subtasks) <= _MOST_SUBTASKS or text.upper().strip(".") == "NONE"):
                return Proposal(situation.check(_plan_text(situation, subtasks)))
            note = f"Your last reply was cut off, or was not a numbered list of at most {_MOST_SUBTASKS} subtasks."
            situation.reject(key, reply.text, [note])
        raise NoPlan(f"The planner wrote no list of subtasks in {_ATTEMPTS} tries.")


async def _request(situation: Situation, note: str, model: Model) -> Request:
    request = await planning_request(situation, Ask(note, system=prompt("planners", "tasks")), model)
    return Request(request.system, request.messages, grammar=_SMALL_GRAMMAR, max_tokens=300) if model.small else request


def _plan_text(situation: Situation, subtasks: list[str]) -> str:
    earlier = list(situation.names)
    done = max((int(name[4:]) for name in earlier if re.fullmatch(r"task[0-9]{1,6}", name)), default=0)
    names, lines = [f"task{done + number}" for number in range(1, len(subtasks) + 1)], []
    for index, subtask in enumerate(subtasks):
        needed = names[:index]
        if needs := _NEEDS.search(subtask):
            subtask = subtask[: needs.start()]
            numbers = {int(number) for number in re.findall(r"[0-9]{1,6}", needs[1])}
            needed = [name for number, name in enumerate(needed, 1) if number in numbers]
        title = " ".join("".join(filter(str.isprintable, subtask)).split()[:12])
        lines += [f"# {title}", f"{names[index]} = delegate({', '.join([repr(subtask.strip()), *earlier, *needed])})"]
    goal = paragraphs(situation.aim.background, f"Goal: {situation.aim.goal}", *situation.advice[-3:])
    instruction = f"Write the final response to this goal, from the results of its subtasks.\n{goal}"
    returns = ["returns=Answer"] if situation.aim.expected else []
    lines += ["# Compile the response", f"answer(think({', '.join([repr(instruction), *earlier, *names, *returns])}))"]
    return "\n".join(lines) + "\n"
