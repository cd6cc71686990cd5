"""The request that asks a model for a plan. What changes least comes first, so that providers can cache it."""

import asyncio
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial

from surefoot.engine.attempts import describe
from surefoot.engine.situation import Situation
from surefoot.models.base import Message, Model, Request
from surefoot.models.prompting import Room, paragraphs, prompt
from surefoot.planners.progress import progress_text
from surefoot.tools.catalog import Catalog
from surefoot.tools.signatures import signatures
from surefoot.tools.tool import Tool
from surefoot.values.preview import clip

_TOOLS_SHARE = 0.55
_MOST_PROGRESS = 60_000
_SMALL_PROGRESS = 1500


@dataclass(frozen=True)
class Ask:
    """What is wanted of the model, beyond the situation."""

    note: str = ""
    rejected: Sequence[tuple[str, str]] = ()  # Earlier replies, each with what was wrong with it.
    system: str | None = None  # In place of the planner's own prompt. The reply is then not a plan.
    more_names: Collection[str] = ()
    one_step: bool = False
    temperature: float | None = None


async def planning_request(situation: Situation, ask: Ask, model: Model) -> Request:
    if model.small and ask.system is None:
        request = await _for_small_model(situation, ask, model)
    else:
        request = await _in_full(situation, ask, model)
    return request if ask.temperature is None else replace(request, temperature=ask.temperature)


async def _in_full(situation: Situation, ask: Ask, model: Model) -> Request:
    setup, aim, room = situation.session.setup, situation.aim, Room(model)
    rules = room.take(prompt("planners", "planner") if ask.system is None else ask.system)
    instructions = setup.instructions and room.take(f"# Instructions\n{setup.instructions}", "The instructions are")
    specialists = room.fit(partial(clip, _specialists(situation)), 0.2) if ask.system is None else ""
    # The tools' share does not depend on the goal, so that the same tools give the same prefix.
    listing = setup.toolbox.listing(setup.vocabulary.tools)
    fits = listing is not None and room.cost(listing) <= room.left * _TOOLS_SHARE
    goal = room.take(f"# Goal\n{aim.goal or 'Finish what the plan below set out to do.'}", "The goal is")
    if fits and room.cost(listing or "") <= room.left * 0.9:
        all_tools, some_tools = room.take(f"# Tools\n{listing or 'There are none.'}"), ""
        shown = list(setup.vocabulary.tools)
    else:
        shown = await _retrieved(situation, ask)
        all_tools, some_tools = "", room.fit(partial(_some_tools, setup.vocabulary.tools, shown), _TOOLS_SHARE)
    closing = room.take(_closing(situation) if ask.system is None else "")
    expected = room.fit(partial(clip, _expected(situation)), 0.2)
    note = room.fit(partial(clip, ask.note), 0.5)
    repairs: list[Message] = []
    for reply, problems in ask.rejected[-1:]:
        repair = prompt("planners", "repair", problems=room.fit(partial(clip, problems), 0.15))
        repairs = [
            Message("assistant", room.fit(partial(clip, reply), 0.3) or "..."),
            Message("user", room.take(repair)),
        ]
    advice = room.fit(partial(clip, _advice(situation)), 0.15)
    briefing = room.fit(partial(clip, await _briefing(situation, shown)), 0.4)
    background = room.fit(partial(clip, aim.background), 0.3)
    progress = room.fit(lambda size: progress_text(situation, min(size, _MOST_PROGRESS)), 0.95)
    task = paragraphs(
        some_tools,
        briefing and f"# What the tools hold\n{briefing}",
        background and f"# An earlier run, which the goal may refer to\n{background}",
        goal,
        expected,
        progress and f"# Progress\n{progress}",
        advice,
        closing,
        note,
    )
    return Request(paragraphs(rules, all_tools, specialists, instructions), [Message("user", task), *repairs])


async def _for_small_model(situation: Situation, ask: Ask, model: Model) -> Request:
    from surefoot.planners.small import small_request

    setup, aim, room = situation.session.setup, situation.aim, Room(model)
    catalog = setup.vocabulary.tools
    room.take(aim.goal + setup.instructions, "The goal with the instructions is")
    if len(catalog) > 50:
        catalog = catalog.only(tool.name for tool in await _retrieved(situation, ask))
    parts = [
        clip(aim.background, 600),
        progress_text(situation, _SMALL_PROGRESS),
        _advice(situation),
        _expected(situation),
    ]
    progress = "\n".join(
        filter(None, [room.fit(partial(clip, paragraphs(*parts)), 0.25), room.fit(partial(clip, ask.note), 0.3)])
    )
    return await asyncio.to_thread(
        small_request,
        aim.goal,
        catalog,
        instructions=setup.instructions,
        briefing=room.fit(partial(clip, await _briefing(situation, list(catalog))), 0.6),
        progress=progress,
        names=[*situation.names, *ask.more_names],
        rejected=[(reply, clip(problems, 400)) for reply, problems in ask.rejected],
        ending="step" if ask.one_step else "any",
    )


async def _retrieved(situation: Situation, ask: Ask) -> list[Tool]:
    """A planner asks for more tools by what it writes: the reason of its `replan`, or a name that it guessed."""
    setup = situation.session.setup
    catalog = setup.vocabulary.tools
    asked = [plan.end.reason for plan in situation.plans[-2:] if plan.end]
    queries = [*(problems for _, problems in ask.rejected[-1:]), *reversed(asked), situation.aim.goal or "plan"]
    used = (catalog.named(step.call.tool) for step in reversed(situation.session.state.steps.values()))
    recent = list(dict.fromkeys(tool for tool in used if tool))[:8]
    found = await asyncio.to_thread(setup.toolbox.search, catalog, queries)
    return list(dict.fromkeys([*found[:8], *recent, *found]))


def _some_tools(catalog: Catalog, tools: Sequence[Tool], size: int) -> str:
    more = 'If one that you need is not here, end with replan("need a tool that ...") and more are found for you.'
    count = len(tools)
    while count > 1 and len(signatures(catalog, tools[:count])) > size:
        count = count * 3 // 4
    listing = clip(signatures(catalog, tools[:count]), size)
    return f"# Tools\nThese are {count} of {len(catalog):,}. {more}\n{listing}"


async def _briefing(situation: Situation, tools: Sequence[Tool]) -> str:
    def of(tool: Tool) -> str:
        try:
            return str(tool.briefing(situation.aim.goal) or "") if tool.briefing else ""
        except Exception as error:
            return f"{tool.name} could not describe its data: {describe(situation.session, error)}"

    briefed = [tool for tool in tools if tool.briefing]
    return await asyncio.to_thread(lambda: "\n".join(filter(None, map(of, briefed)))) if briefed else ""


def _specialists(situation: Situation) -> str:
    lines = [f"- {each.name}: {each.description}" for each in situation.session.setup.specialists.values()]
    heading = '# Specialists\nEach has its own tools. Give one a task with delegate(task, *values, to="name").'
    return "\n".join([heading, *lines]) if lines else ""


def _expected(situation: Situation) -> str:
    if (expected := situation.aim.expected) is None:
        return ""
    return f"The answer must be {expected.annotation}, with records as dicts. returns=Answer stands for this type."


def _advice(situation: Situation) -> str:
    lines = [f"- {clip(each, 1500)}" for each in situation.advice[-6:]]
    return "\n".join(["Heed this advice:", *lines]) if lines else ""


def _closing(situation: Situation) -> str:
    if not any(not plan.void for plan in situation.plans):
        return ""
    setting = situation.setting
    names = ["continue", *(["patch"] if setting.may_patch else []), *(["patch_loop"] if setting.in_loop else [])]
    return " ".join(prompt("planners", name) for name in names)
