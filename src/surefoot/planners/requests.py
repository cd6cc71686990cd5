"""The request that asks a model for a plan. What changes least comes first, so that providers can cache it."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

from surefoot.attachments import is_visible
from surefoot.engine.session import Situation
from surefoot.engine.tool_call import describe
from surefoot.memory.api import memory_of
from surefoot.memory.episodes import untrusted_sources
from surefoot.memory.recall import recall
from surefoot.memory.result_shapes import shape_lines
from surefoot.models.base import Message, Model, Request
from surefoot.models.prompting import Room, paragraphs, prompt, roster
from surefoot.planners.transcript import Transcript, in_brief
from surefoot.protocols import WorldModel
from surefoot.tools.catalog import Catalog
from surefoot.tools.signatures import fingerprint, signatures
from surefoot.tools.tool import Tool
from surefoot.tools.toolbox import RETRIEVED
from surefoot.util.blocking import in_thread
from surefoot.values.preview import clip

_TOOLS_SHARE = 0.55
_MOST_BRIEFING = 30_000
_SMALL_PROGRESS = 1500
_SMALL_CATALOG = 50
TRAINED_REPLY_TOKENS = 400
_RETRY_TEMPERATURE = 0.7
_MOST_NOTE = 1500
_MOST_MISTAKE = 300


@dataclass(frozen=True)
class Ask:
    """What is wanted of the model, beyond the situation."""

    note: str = ""
    key: str = ""  # Of the model call, if its reply is the plan. The transcript leaves out any other, an aside.
    rejected: Sequence[tuple[str, str]] = ()  # Earlier replies, each with what was wrong with it.
    system: str | None = None  # In place of the planner's own prompt. The reply is then not a plan.
    temperature: float | None = None
    one_step: bool = False  # Only its first step will run, so a world model can say which actions that may be.

    @property
    def is_aside(self) -> bool:
        return not self.key

    @property
    def problems(self) -> str:
        return self.rejected[-1][1] if self.rejected else ""


async def planning_request(situation: Situation, ask: Ask, model: Model) -> Request:
    """The request for a plan, in the form that suits the model."""
    if model.trained_for is not None and ask.system is None:
        request = await _for_trained_model(situation, ask, model)
    elif model.small and ask.system is None:
        request = await _for_small_model(situation, ask, model)
    else:
        request = await _in_full(situation, ask, model)
    return request if ask.temperature is None else replace(request, temperature=ask.temperature)


async def _in_full(situation: Situation, ask: Ask, model: Model) -> Request:
    setup, aim, room = situation.session.setup, situation.aim, Room(model)
    catalog, wants_plan = setup.vocabulary.tools, ask.system is None
    rules = room.whole(ask.system or prompt("planners", "planner"), "the planner's prompt")
    instructions = room.whole(_section("Instructions", setup.instructions), "the instructions")
    acting = setup.part(WorldModel)
    world = await acting.briefing(situation.session) if acting and wants_plan else None
    world_rules = room.clipped(world.rules(), 0.3) if world else ""
    specialists = room.fit(partial(_specialists, situation, wants_plan), 0.2)
    # The tools' share does not depend on the goal, so that the same tools give the same prefix.
    listing = setup.toolbox.listing(catalog)
    has_share = listing is not None and room.fits(listing, _TOOLS_SHARE)
    room.take(aim.goal if room.fits(aim.goal) else "")
    shows_all = has_share and room.fits(listing or "", 0.7)
    shown = list(catalog) if shows_all else await _retrieved(situation, ask)
    all_tools = f"# Tools\n{listing or 'There are none.'}" if shows_all else ""
    system = paragraphs(rules, all_tools, world_rules, specialists, instructions)
    recalled = await recall(situation)
    held = paragraphs(await _briefing(situation, shown), recalled.holdings)

    def extras(known: str, own: Room) -> tuple[str, str]:
        def new(text: str) -> str:
            return "" if text in known else text

        def fit(render: Callable[[int], str], share: float) -> str:
            return own.take(new(own.part(1).fit(lambda size: render(min(size, _MOST_BRIEFING)), share)))

        closing = own.take(_closing(situation) if wants_plan and not ask.problems else "")
        unseen = [] if shows_all else [tool for tool in shown if new(signatures(catalog, [tool]))]
        some_tools = fit(partial(_some_tools, catalog, unseen, wants_plan), _TOOLS_SHARE) if unseen else ""
        expected = own.clipped(_expected(situation), 0.2) if situation.aim.expected and not situation.plans else ""
        note = "" if ask.is_aside else own.clipped(ask.note, 0.5)
        repair = own.fit(lambda size: prompt("planners", "repair", problems=clip(ask.problems, size)), 0.3)
        advice = own.clipped(_advice([each for each in situation.advice if new(clip(each, 1500))]), 0.15)
        briefing = fit(partial(clip, _section("What the tools hold", held)), 0.4)
        past = fit(recalled.text, 0.2)
        choices = own.fit(world.choices, 0.25) if world and ask.one_step and not ask.problems else ""
        facts = own.fit(lambda size: world.facts(min(size, _MOST_BRIEFING)), 0.4) if world and not ask.problems else ""
        if ask.problems:
            return paragraphs(some_tools), paragraphs(advice, repair)
        return paragraphs(some_tools, briefing, past), paragraphs(expected, facts, advice, closing, note, choices)

    whole = Room(model, whole_window=True)
    whole.take(system)
    aside = whole.clipped(ask.note, 0.4) if ask.is_aside else ""
    transcript = await Transcript.of(situation)
    transcript.extend(ask.key or situation.key, whole, extras)
    *messages, last = await transcript.messages(
        sees=not any(each.images for each in transcript.entries) or await in_thread(getattr, model, "sees")
    )
    return Request(system, [*messages, replace(last, text=paragraphs(last.text, aside))], is_continued=not aside)


def _section(heading: str, text: str) -> str:
    return text and f"# {heading}\n{text}"


async def _for_small_model(situation: Situation, ask: Ask, model: Model) -> Request:
    """The request for a small model. If its examples and tools make it too long, all that can be cut is halved."""
    from surefoot.memory.tools import is_memory_tool
    from surefoot.planners.small import small_request

    setup, aim = situation.session.setup, situation.aim
    catalog = setup.vocabulary.tools
    tools = await _retrieved(situation, ask) if len(catalog) > _SMALL_CATALOG else list(catalog)
    recalled = await recall(situation)
    briefing = paragraphs(await _briefing(situation, tools), clip(recalled.holdings, _SMALL_PROGRESS))
    # A small model calls whatever it is offered, so an empty memory offers nothing.
    offered = catalog.only(tool.name for tool in catalog if recalled.holdings or not is_memory_tool(tool))
    if misdeclared := situation.setting.misdeclared:  # Its examples would read the declared fields.
        kept = [replace(tool, returns=None) if tool.name in misdeclared else tool for tool in offered]
        offered = Catalog.spelled({offered.spelling(tool): tool for tool in kept}, offered.reserved)
    if acting := setup.part(WorldModel):
        world = await acting.briefing(situation.session)
        briefing = paragraphs(briefing, world.facts(_SMALL_PROGRESS), world.choices(_SMALL_PROGRESS) * ask.one_step)
    lessons, so_far = clip(recalled.lessons_text(600), 600), await in_brief(situation, _SMALL_PROGRESS, ask.key)

    def progress(size: int) -> str:
        closing = paragraphs(_advice(situation.advice), _expected(situation))
        return clip(
            paragraphs(lessons, so_far(max((size - len(lessons + closing)) * 2 // 3, size // 3)), closing), size
        )

    share = 1.0
    while True:
        room = Room(model)
        room.whole(aim.goal + setup.instructions, "the goal with the instructions")
        told, note = room.fit(progress, 0.25 * share), room.clipped(ask.note, 0.3 * share)
        request = await in_thread(
            small_request,
            aim.goal,
            offered.only(tool.name for tool in tools if offered.named(tool.name)),
            instructions=setup.instructions,
            briefing=room.clipped(briefing, 0.6 * share),
            progress=told,
            note=note,
            mistake=clip(ask.problems, 400),
            share=share,
        )
        for example in recalled.to_imitate() if share == 1 and not situation.plans else ():
            turns = [Message("user", f"Goal: {example.goal}"), Message("assistant", example.plan)]
            request = replace(request, messages=[*request.messages[:-1], *turns, request.messages[-1]])
        if images := [value for value in aim.inputs.values() if model.sees and is_visible(value)]:
            request = replace(request, messages=[*request.messages[:-1], replace(request.messages[-1], images=images)])
        text = request.system + "".join(message.text for message in request.messages)
        if Room(model).fits(text):
            return request
        if (share := share / 2) < 0.05:
            raise Room(model).refusal("the goal with its tools and examples")
        tools = (await _retrieved(situation, ask))[: int(RETRIEVED * share)]


async def _retrieved(situation: Situation, ask: Ask) -> list[Tool]:
    """The tools to show of too many. A planner asks for more by its `replan`'s reason, or by a guessed name."""
    setup = situation.session.setup
    catalog = setup.vocabulary.tools
    asked = [plan.end.reason for plan in situation.plans[-2:] if plan.end]
    queries = [*(problems for _, problems in ask.rejected[-1:]), *reversed(asked), situation.aim.goal or "plan"]
    used = (catalog.named(step.call.tool) for step in reversed(situation.session.state.steps.values()))
    recent = list(dict.fromkeys(tool for tool in used if tool))[:8]
    found = await in_thread(setup.toolbox.search, catalog, queries)
    return list(dict.fromkeys([*found[:8], *recent, *found]))


def _some_tools(catalog: Catalog, tools: Sequence[Tool], wants_plan: bool, size: int) -> str:
    more = 'If one that you need is not here, end with replan("need a tool that ...") and more are found for you.'
    more = more if wants_plan else "Workers can look for the others."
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
    held = await in_thread(lambda: list(map(of, briefed))) if briefed else []
    session, misdeclared = situation.session, situation.setting.misdeclared or ()
    if (memory := memory_of(session.setup, session.state)) or misdeclared:
        # A trusted parser may have made keys of a stranger's words.
        steps = list(session.state.steps.values()) if misdeclared and not untrusted_sources(session) else []
        known = memory._shapes if memory else None
        notes, catalog = session.setup.store.notes, session.setup.vocabulary.tools
        held += await in_thread(shape_lines, notes, known, steps, catalog, tools, misdeclared)
    return "\n".join(filter(None, held))


def _specialists(situation: Situation, wants_plan: bool, size: int) -> str:
    about = {name: each.description for name, each in situation.session.setup.specialists.items()}
    how = (
        'Give one a task with delegate(task, *values, to="name").' if wants_plan else "A task goes to the best placed."
    )
    return f"# Specialists\nEach has its own tools. {how}\n{roster(about, size)}" if about else ""


def _expected(situation: Situation) -> str:
    if (expected := situation.aim.expected) is None:
        return ""
    return f"The answer must be {expected.annotation}, with records as dicts. returns=Answer stands for this type."


def _advice(advice: Sequence[str]) -> str:
    lines = [f"- {clip(each, 1500)}" for each in advice[-6:]]
    return "\n".join(["Heed this advice:", *lines]) if lines else ""


def _closing(situation: Situation) -> str:
    if not any(not plan.void for plan in situation.plans):
        return ""
    setting = situation.setting
    names = ["continue", *(["patch"] if setting.may_patch else []), *(["patch_loop"] if setting.in_loop else [])]
    return " ".join(prompt("planners", name) for name in names)


def trained_request_for(goal: str, instructions: str, mistake: str = "", notes: Sequence[str] = ()) -> Request:
    """The request for a model that `surefoot train` made. It knows its tools, so it gets little but the goal.

    Training and planning both use this. Models that users have trained depend on its exact words.
    """
    told = [*(clip(note, _MOST_NOTE) for note in notes), mistake and f"Avoid: {clip(mistake, _MOST_MISTAKE)}", goal]
    return Request(
        instructions or "Plan",  # Without a system message, a chat template adds a longer one of its own.
        [Message("user", "\n".join(filter(None, told)))],
        temperature=_RETRY_TEMPERATURE if mistake else None,
        max_tokens=TRAINED_REPLY_TOKENS,
    )


async def _for_trained_model(situation: Situation, ask: Ask, model: Model) -> Request:
    """The request for a trained model at this point of a run."""
    setup, aim, known = situation.session.setup, situation.aim, model.trained_for or {}
    if strange := tuple(each.name for each in setup.vocabulary.tools if known.get(each.name) != fingerprint(each)):
        _warn(model.name, strange)
    mistake, progress = ask.problems, (await in_brief(situation, _MOST_NOTE, ask.key))(_MOST_NOTE)
    notes = [_advice(situation.advice), _expected(situation), ask.note]
    end = situation.plans[-1].end if situation.plans else None
    if end and end.ending == "failed" and not any(step.changes for step in situation.session.state.steps.values()):
        mistake, progress = mistake or end.reason, ""  # It can start afresh, as it learned to.
    request = trained_request_for(aim.goal, setup.instructions, mistake, [progress, *notes])
    Room(model).whole(request.system + request.messages[0].text, "the goal with the instructions")
    return request


@cache
def _warn(model: str, tools: tuple[str, ...]) -> None:
    message = "%s was not trained for %s, as they are now, and is unlikely to call them rightly. Train it again."
    logging.getLogger("surefoot").warning(message, model, clip(", ".join(tools), 200))
