"""The classic planner: subtasks in words, an executor for each, and a response compiled from their results."""

import re
from dataclasses import replace
from functools import partial

from surefoot.engine.model_call import ask_model
from surefoot.engine.session import Situation
from surefoot.models.base import Model, Request
from surefoot.models.prompting import paragraphs, prompt, without_reasoning
from surefoot.planners.react import given_values, proposal_of, within_window
from surefoot.planners.requests import Ask, planning_request
from surefoot.planners.transcript import in_brief
from surefoot.protocols import NoPlan, Proposal

_ATTEMPTS = 3
_EARLIER = 6000  # Characters of the runs before, for the executor that writes the response.
_MOST_SUBTASKS = 40
_WORDS = r"(\S.*(?:\n(?:  |\t).*)*)"  # With the lines that are indented under it.
_ITEM = re.compile(r"^ ?(?:\*\*)?(?:step |task )?\d+[.):](?:\*\*)?[ \t]+" + _WORDS, re.MULTILINE | re.IGNORECASE)
_BULLET = re.compile(r"^[-*][ \t]+" + _WORDS, re.MULTILINE)
_NONE = re.compile(r"^\W*NONE\W*$", re.MULTILINE | re.IGNORECASE)
_NEEDS = re.compile(r"\(needs ([^()]*)\)\.?", re.IGNORECASE)
_TITLED = re.compile(r"^# (.*)\n(task[0-9]+) = ", re.MULTILINE)
_COMPILE = "That is the goal. Write the final response to it, in the form that it asks for, from the results above."
_SMALL_GRAMMAR = r"""
start: "NONE" | "1. " LINE ("\n2. " LINE ("\n3. " LINE ("\n4. " LINE)?)?)?
LINE: /[^\n]{10,200}/
"""


class TasksPlanner:
    """The planner of the strategy `tasks`."""

    async def propose(self, situation: Situation) -> Proposal:
        note = "List only the subtasks that remain." if situation.plans else ""
        start = situation.session.state.start
        for attempt in range(_ATTEMPTS):
            key = f"{situation.key}.{attempt}"
            reply = await ask_model(situation.session, key, "planner", partial(_request, situation, note))
            text = without_reasoning(reply.text).strip()
            subtasks = _ITEM.findall(text) or _BULLET.findall(text)
            if not reply.cut_off and len(subtasks) <= _MOST_SUBTASKS and (subtasks or _NONE.search(text)):
                earlier = (await in_brief(situation, _EARLIER))(_EARLIER) if start.after or start.history else ""
                context = await within_window(situation, paragraphs(earlier, *situation.advice[-3:]))
                return proposal_of(situation, _plan_text(situation, subtasks, context))
            note = f"Your last reply was cut off, or was not a numbered list of at most {_MOST_SUBTASKS} subtasks."
            situation.reject(key, reply.text, [note])
        raise NoPlan(f"The planner wrote no list of subtasks in {_ATTEMPTS} tries.")


async def _request(situation: Situation, note: str, model: Model) -> Request:
    request = await planning_request(situation, Ask(note, system=prompt("planners", "tasks")), model)
    return replace(request, grammar=_SMALL_GRAMMAR, max_tokens=300) if model.small else request


def _plan_text(situation: Situation, subtasks: list[str], context: str) -> str:
    """The plan for a list of subtasks. Each result is handed on under its title, as a bare "28" tells nothing."""
    titles = {name: title for plan in situation.plans for title, name in _TITLED.findall(plan.accepted.text)}
    earlier = [name for name in titles if name in situation.names]
    names = [f"task{len(titles) + number}" for number in range(1, len(subtasks) + 1)]

    def arguments(text: str, needed: list[str]) -> str:
        results = (f"{{{titles[name]!r}: {name}}}" for name in [*earlier, *needed])
        return ", ".join([repr(text), *given_values(situation), *results])

    lines = []
    for index, (name, subtask) in enumerate(zip(names, subtasks, strict=True)):
        task, needed = _split_needs(subtask, names[:index])
        titles[name] = "".join(each if each.isprintable() else " " for each in task[:120]).strip()
        lines += [f"# {titles[name]}", f"{name} = delegate({arguments(task, needed)})"]
    aim = situation.aim
    instruction = paragraphs(aim.goal, _COMPILE, context)
    returns = ", returns=Answer" if aim.expected else ""
    lines += ["# Compile the response", f"answer(think({arguments(instruction, names)}{returns}))"]
    return "\n".join(lines) + "\n"


def _split_needs(subtask: str, before: list[str]) -> tuple[str, list[str]]:
    """The task, and the results that it needs: those that it names, or else all before it."""
    if not (needs := _NEEDS.search(subtask)):
        return subtask.strip(), before
    numbers = {int(number) for number in re.findall(r"[0-9]{1,6}", needs[1])}
    return _NEEDS.sub("", subtask, 1).strip(), [name for number, name in enumerate(before, 1) if number in numbers]
