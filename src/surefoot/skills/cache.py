"""The plan cache: a run that went well is kept as a skill with no name, in its user's memory.

A planner weighs more than its plan shows: a limit in the instructions, who "my landlord" is, what a result said. So a
plan with changes is never given other values, and no plan is kept whose writer had seen a result.
"""

import ast
import json
import re
from collections.abc import Iterator
from dataclasses import replace

from surefoot import events as e
from surefoot.engine.session import Session, Setup
from surefoot.engine.state import RunState
from surefoot.errors import StoreError, SurefootError
from surefoot.memory.api import Memories, memory_of
from surefoot.plan.check import Checked
from surefoot.protocols import WorldModel
from surefoot.skills import trees
from surefoot.skills.matching import LONGEST_GOAL, Match, match
from surefoot.skills.normalize import Wording, as_asked, is_id, wording_of, words_in
from surefoot.skills.parameterize import skill_of
from surefoot.skills.skill import Skill
from surefoot.team import Critic
from surefoot.tools.names import digest
from surefoot.tools.signatures import fingerprint

_CANDIDATES = 12
_LONGEST_PLAN = 20_000  # Characters.
_NOT_KEPT = frozenset({"person", "editor", "react", "skill", "cache", "auto", "solver", "mender", "repair"})
_YEAR = re.compile(r"(?<![\w.])(?:19|20)\d\d(?![\w.])")


def find(setup: Setup, started: e.RunStarted) -> tuple[str, Skill, Match] | None:
    """The name of an entry for this goal, with its plan and the goal's values."""
    memory = setup.part(Memories)
    if memory is None or not memory._cache or len(started.goal) > LONGEST_GOAL:
        return None
    notes, kind = memory._notes, memory._kind("plan")
    same = notes.get(kind, request_key(setup, started))
    for note in [*filter(None, [same]), *notes.search(kind, _forms(wording_of(started.goal)), _CANDIDATES)]:
        skill, told = Skill._of(note.value), note.value.get("told")
        if note.value["context"] != _context(setup, skill, started) or not (found := fitting(skill, started, setup)):
            continue
        if not told or told == _told(setup, memory, skill.goal):
            return note.name, skill, found
    return None


def fitting(skill: Skill, started: e.RunStarted, setup: Setup) -> Match | None:
    """The values with which the skill may meet this run's goal with no planner, if there are any."""
    checked = skill._checked(setup.vocabulary, setup.limits)
    if checked.problems or len(started.goal) > LONGEST_GOAL:
        return None
    examples = {each.name: each.example for each in skill.parameters}
    if _changes(checked):
        is_same = skill._request == request_key(setup, started) and _may_repeat_changes(setup)
        return Match(examples, []) if is_same else None
    if found := match(skill, wording_of(started.goal), setup.vocabulary.tools):
        swapped = (
            each for name, new in found.inputs.items() if new != examples[name] for each in (new, examples[name])
        )
        if any(re.search(rf"(?i)(?<!\w){re.escape(str(each))}(?!\w)", setup.instructions) for each in swapped):
            return None  # The instructions have a rule of their own for it.
    return found


def request_key(setup: Setup, started: e.RunStarted) -> str:
    """A digest that is the same only for the same words, instructions and scope."""
    return digest(json.dumps([as_asked(started.goal), setup.instructions, started.memory]))


def is_written_blind(state: RunState) -> bool:
    """Whether its plan was written from the goal, before any result or earlier run was seen."""
    return len(state.plans[""]) == 1 and not (
        state.start.after or state.start.inputs or state.start.history or state.steering
    )


def learn(session: Session) -> None:
    """Update the cache from a run that has ended: keep its plan, or forget one that it reused and found wanting."""
    setup, state = session.setup, session.state
    memory, recalled = memory_of(setup, state), state.start.recalled
    if memory is None or not memory._cache:
        return
    kind, is_undone = memory._kind("plan"), any(step.undo for step in state.steps.values())
    went_well = state.status == "done" and len(state.plans[""]) == 1 and not is_undone
    if recalled.get("by") == "cache" and not recalled["guesses"] and not went_well:
        memory._notes.delete(kind, recalled["name"])
    if is_undone:
        for note in memory._notes.search(kind, [state.id], 1):
            memory._notes.delete(kind, note.name)
    if not went_well or (skill := _worth_keeping(setup, state)) is None or _has_old_id(skill, setup, memory):
        return
    changes = _changes(skill._checked(setup.vocabulary, setup.limits))
    told = _told(setup, memory, skill.goal) if changes or _values(skill, setup) else ""
    if told is None or (changes and not _may_repeat_changes(setup)):
        return
    context, words = _context(setup, skill, state.start), {state.id}
    if changes:
        name = request_key(setup, state.start)
        skill = replace(skill, plan=state.plans[""][0].accepted.text, parameters=(), _request=name)
    else:
        wording = wording_of(skill.goal)
        fixed = list(_fixed_forms(skill, wording))
        own = [each.example for each in skill.parameters if each._fixed]
        name = digest(json.dumps([context, wording.opener, fixed, own, skill.plan]))[:16]
        if earlier := memory._notes.get(kind, name):
            skill = _confirmed(skill, Skill._of(earlier.value))
        words |= {*fixed, *(each._said.casefold() for each in skill.parameters if each._tied)} - {""}
    memory._notes.put(kind, name, skill._data() | {"context": context, "told": told}, words=words)


def _changes(checked: Checked) -> bool:
    """Whether a plan may change anything, by a `delegate`, a `subplan` or a skill too."""
    return any(site.access.changes for site in checked.sites.values())


def _may_repeat_changes(setup: Setup) -> bool:
    """Whether a plan with changes may be reused: not if the planner sees live data, or a critic each plan."""
    is_briefed = setup.part(WorldModel) is not None or any(tool.briefing for tool in setup.vocabulary.tools)
    return not is_briefed and not ((critic := setup.part(Critic)) and critic.plans)


def _told(setup: Setup, memory: Memories, goal: str) -> str | None:
    """A digest of what a planner is told of the data in the tools and in memory. None if that cannot be had."""
    if setup.part(WorldModel):
        return None
    try:
        briefings = [str(tool.briefing(goal)) for tool in setup.vocabulary.tools if tool.briefing]
    except Exception:  # A planner is told of the error, and goes on.
        return None
    return digest(json.dumps([briefings, memory._holdings() if memory._settings.tools else ""]))[:16]


def _values(skill: Skill, setup: Setup) -> list[str | float]:
    """The plan's values that are not the goal's, which the planner may have taken from what it was told."""
    uses = skill._uses(setup.vocabulary.tools)
    found = (node.value for node in uses.literals() if uses.first(node).role not in ("key", "index", "message"))
    return [each for each in found if isinstance(each, str | int | float)]


def _has_old_id(skill: Skill, setup: Setup, memory: Memories) -> bool:
    """Whether the plan has an id that an earlier run saw, and that came to the planner in a lesson or an example."""
    given = skill.goal + setup.instructions
    ids = [each for each in _values(skill, setup) if isinstance(each, str) and is_id(each) and each not in given]
    episodes = [*memory._episodes.examples(skill.goal), *memory._episodes.teaching(skill.goal)] if ids else []
    earlier = (each for _, each in episodes if each.run != skill.run)
    seen = " ".join(text for each in earlier for text in (*each.lessons, each.plan if len(each.authors) > 1 else ""))
    return any(each in seen for each in ids)


def _worth_keeping(setup: Setup, state: RunState) -> Skill | None:
    plan = state.plans[""][0].accepted
    if not is_written_blind(state) or len(state.start.goal) > LONGEST_GOAL:
        return None
    # What a person said along the way was for that run.
    was_steered = any(
        each.decided and (each.decided.decision != "approve" or (each.asked.changes and each.decided.value))
        for each in state.requests.values()
        if each.asked.about != "question"
    )
    if was_steered or plan.author in _NOT_KEPT or len(plan.text) > _LONGEST_PLAN:
        return None
    called = [setup.catalog.named(step.call.tool) for step in state.steps.values() if step.is_in("")]
    if not called or ((world := setup.part(WorldModel)) and any(map(world.is_action, called))):
        return None  # The answer or the actions came from what the planner was told, which may be otherwise next time.
    try:
        skill = skill_of(state, "", setup.limits, setup.vocabulary.steps, setup.vocabulary.tools)
    except StoreError:
        raise
    except SurefootError:
        return None
    return None if _is_dated(skill) or _needs_manners(skill) else skill


def _texts(skill: Skill) -> Iterator[str]:
    nodes = trees.nodes_of(trees.statements_of(skill.plan))
    return (str(node.value) for node in nodes if isinstance(node, ast.Constant))


def _is_dated(skill: Skill) -> bool:
    """Whether the plan has a year that the goal does not give, which stands for "today" or "last month"."""
    return any(year not in skill.goal for text in _texts(skill) for year in _YEAR.findall(text))


def _needs_manners(skill: Skill) -> bool:
    """Whether the plan holds a word of the goal that matching would pass over."""
    kept = {word.start for word in wording_of(skill.goal).words}
    dropped = {word.text.casefold() for word in words_in(skill.goal) if word.start not in kept and word.text.isalpha()}
    return any(text.casefold() in dropped for text in _texts(skill))


def _confirmed(skill: Skill, earlier: Skill) -> Skill:
    """Merge two goals' skills with the same plan. Nothing else in it depends on the values in which they differ."""
    parameters = []
    for new, old in zip(skill.parameters, earlier.parameters, strict=False):
        known = dict.fromkeys((*new._known, *old._known, old.example) if new._known else ())
        is_tied = new._tied and old._tied and new.example == old.example
        parameters.append(replace(new, _tied=is_tied, _known=tuple(known)[:500]))
    untrusted = tuple(sorted({*skill.untrusted, *earlier.untrusted}))
    return replace(skill, parameters=(*parameters, *skill.parameters[len(parameters) :]), untrusted=untrusted)


def _forms(wording: Wording) -> list[str]:
    return [word.form.casefold()[:100] for word in wording.words] or [""]


def _fixed_forms(skill: Skill, wording: Wording) -> Iterator[str]:
    """The goal's words, with "" for each value."""
    spans = [span for each in skill.parameters for span in wording.find(each._said)]
    for index, form in enumerate(_forms(wording)):
        if not any(start < index < end for start, end in spans):
            yield "" if any(start == index for start, _ in spans) else form


def _context(setup: Setup, skill: Skill, started: e.RunStarted) -> str:
    """A digest of all else that the planner went by. If any of it changes, so may the plan."""
    tools = (setup.vocabulary.tools.named(name) for name in skill.tools)
    described = [tool and [fingerprint(tool), tool.description, tool.effect, tool.returns] for tool in tools]
    return digest(json.dumps([setup.instructions, started.returns, described], default=str))[:16]
