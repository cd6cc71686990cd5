"""Tree of Thoughts and Graph of Thoughts: searches over the text of plans. No candidate runs; only the winner does."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from surefoot.engine.model_call import Compose, ask_model
from surefoot.engine.session import Situation
from surefoot.models.base import Model, Request
from surefoot.models.prompting import paragraphs, prompt, without_reasoning
from surefoot.plan.check import Checked
from surefoot.plan.lowering import always_leaves
from surefoot.plan.parse import bound_names
from surefoot.planners.replies import blocks_in, plan_in
from surefoot.planners.requests import Ask, planning_request
from surefoot.planners.stepwise import split_after_first_step
from surefoot.protocols import NoPlan, Proposal
from surefoot.strategies import Graph, Tree
from surefoot.values.preview import clip

_HOPELESS = 3  # A score below this is pruned.
_UNSCORED = 5.0
_TEMPERATURE = 0.8


@dataclass(frozen=True)
class Thought:
    """A candidate plan, or the start of one, with its score."""

    checked: Checked
    score: float = 0.0

    @property
    def text(self) -> str:
        return self.checked.plan.text

    @property
    def is_complete(self) -> bool:
        return not self.checked.problems and always_leaves(self.checked.plan.body)


class _Search:
    """The model calls of one search. They are made in turn, so that their keys are the same after a restart."""

    def __init__(self, situation: Situation) -> None:
        self._situation = situation
        self._calls = 0
        self._problems = ""  # The last that the checker found.
        self._is_small = situation.session.setup.models.chain("planner")[0].model.small

    async def plans(self, count: int) -> list[Thought]:
        if self._is_small:
            return self._thoughts(await self._samples(Ask(), count), whole=True)
        return self._thoughts((await self._blocks(prompt("planners", "candidates", count=count)))[:count], whole=True)

    async def children(self, start: str, count: int) -> list[Thought]:
        """Ways to go on from a plan's start, by a step or two."""
        so_far = start and f"The plan so far:\n```python\n{start.strip()}\n```"
        note = paragraphs(so_far, self._problems and f"An earlier try failed the check: {self._problems}")
        if self._is_small:
            texts = await self._first_steps(start, note, count)
        else:
            blocks = await self._blocks(prompt("planners", "expand", count=count, start=note))
            texts = [_new_part(start, block) for block in blocks[:count]]
        return self._thoughts([start + text for text in texts if text.strip()], whole=False)

    async def rewritten(self, how: str, thoughts: Sequence[Thought]) -> list[Thought]:
        texts = await self._blocks(prompt("planners", how, candidates=_listed(thoughts)))
        return self._thoughts(texts[-1:], whole=True)

    async def scored(self, thoughts: Sequence[Thought]) -> list[Thought]:
        """Score candidates, best first. One that fails the check scores 0, and the model is not asked about it."""
        distinct = list({thought.text: thought for thought in thoughts}.values())
        sound = [thought for thought in distinct if not thought.checked.problems]
        if sound:
            note = prompt("planners", "score", candidates=_listed(sound), count=len(sound))
            scores = _numbers(await self._ask(partial(self._scoring_request, note, len(sound))), len(sound))
            sound = [replace(thought, score=score) for thought, score in zip(sound, scores, strict=True)]
        return _ranked(sound) + [thought for thought in distinct if thought.checked.problems]

    def winner(self, thoughts: Sequence[Thought]) -> Proposal:
        """Propose the best complete plan. One scored as hopeless is still worth a try, if it changes nothing."""
        complete = [thought for thought in _ranked(thoughts) if thought.is_complete]
        for thought in complete:
            if thought.score >= _HOPELESS or not any(site.access.changes for site in thought.checked.sites.values()):
                return Proposal(thought.checked)
        if complete:
            raise NoPlan(f"The search found no plan that is good enough: the best scored {complete[0].score:g} of 10.")
        raise NoPlan(f"The search found no sound, complete plan. {self._problems}".strip())

    def _thoughts(self, texts: Sequence[str], whole: bool) -> list[Thought]:
        situation = self._situation
        thoughts = [Thought(situation.check(text, whole)) for text in dict.fromkeys(texts) if text.strip()]
        for number, thought in enumerate(thoughts):
            if problems := [str(problem) for problem in thought.checked.problems]:
                situation.reject(f"{situation.key}.{self._calls}:{number}", thought.text, problems)
                self._problems = clip(" ".join(problems), 500)
        return thoughts

    async def _ask(self, compose: Compose) -> str:
        self._calls += 1
        reply = await ask_model(self._situation.session, f"{self._situation.key}.{self._calls}", "planner", compose)
        return "" if reply.cut_off else reply.text

    async def _blocks(self, note: str) -> list[str]:
        reply = await self._ask(partial(planning_request, self._situation, Ask(note)))
        return [block.text for block in blocks_in(reply)]

    async def _scoring_request(self, note: str, count: int, model: Model) -> Request:
        ask = Ask(note, system="You judge plans." if model.small else None)
        request = await planning_request(self._situation, ask, model)
        number = {"type": "integer", "minimum": 0, "maximum": 10}
        return replace(request, json_schema={"type": "array", "items": number, "minItems": count, "maxItems": count})

    # A small model writes one plan a call, and always to its end.

    async def _samples(self, ask: Ask, count: int) -> list[str]:
        asks = [ask, *[replace(ask, temperature=_TEMPERATURE)] * (count - 1)]
        replies = [await self._ask(partial(planning_request, self._situation, each)) for each in asks]
        return [block.text for block in map(plan_in, replies) if block]

    async def _first_steps(self, start: str, note: str, count: int) -> list[str]:
        situation = self._situation
        names = sorted(bound_names(ast.Module(situation.check(start, whole=False).plan.body, []))) if start else []
        after = replace(situation, setting=replace(situation.setting, names=[*situation.names, *names]))
        texts = await self._samples(Ask(note), count)
        return [split_after_first_step(after.check(_new_part(start, text)))[0] + "\n" for text in texts]


class TreePlanner:
    """Tree of Thoughts: grows plans a step or two at a time, and backtracks."""

    def __init__(self, options: Tree) -> None:
        self._options = options

    async def propose(self, situation: Situation) -> Proposal:
        options, search = self._options, _Search(situation)
        keep = options.keep if options.order == "breadth" else 1
        waiting: list[Thought] = []  # The newest level first, and then what earlier ones passed over.
        complete: list[Thought] = []
        starts, left = [""], options.expansions
        while starts := starts[:left]:
            left -= len(starts)
            children = [child for start in starts for child in await search.children(start, options.width)]
            level = await search.scored(children)
            complete += [thought for thought in level if thought.is_complete]
            alive = [thought for thought in level if thought.score >= _HOPELESS]
            waiting = alive + waiting
            if waiting and waiting[0].is_complete:
                break
            # With nothing alive, the search backtracks, in the end to the root.
            chosen = [thought for thought in (alive or waiting)[:keep] if not thought.is_complete]
            waiting = [thought for thought in waiting if thought not in chosen]
            starts = [thought.text for thought in chosen] or ([] if complete else [""])
        return search.winner(complete)


class GraphPlanner:
    """Graph of Thoughts: merges and refines whole plans."""

    def __init__(self, options: Graph) -> None:
        self._options = options

    async def propose(self, situation: Situation) -> Proposal:
        options, search = self._options, _Search(situation)
        pool = await search.scored(await search.plans(options.width) or await search.plans(options.width))
        for _ in range(options.rounds if pool else 0):
            merged = await search.rewritten("merge", pool[:2]) if len(pool) > 1 else []
            refined = await search.rewritten("refine", merged or pool[:1])
            if all(thought.text == pool[0].text for thought in [*refined, *merged]):
                break
            # The newest go first, and so win a tie. They are scored beside the best so far, on one scale.
            pool = await search.scored([*refined, *merged, *pool[:1]])
        return search.winner(pool)


def _new_part(start: str, more: str) -> str:
    """`more`, less any repeat of the plan so far. A model may respell those statements, and they must not run twice."""
    try:
        old, new = ast.parse(start).body, ast.parse(more).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return more
    for count in range(min(len(old), len(new)), 0, -1):
        if list(map(ast.dump, old[-count:])) == list(map(ast.dump, new[:count])):
            return "\n".join(more.split("\n")[new[count - 1].end_lineno :])
    return more


def _ranked(thoughts: Sequence[Thought]) -> list[Thought]:
    return sorted(thoughts, key=lambda thought: -thought.score)


def _listed(thoughts: Sequence[Thought]) -> str:
    return paragraphs(
        *(
            "\n".join(
                [f"Candidate {number}:", "```python", thought.text.strip(), "```", *map(str, thought.checked.problems)]
            )
            for number, thought in enumerate(thoughts, 1)
        )
    )


def _numbers(reply: str, count: int) -> list[float]:
    """Parse scores from a list, or from lines such as "Candidate 2: 7/10". If that fails, all are alike."""
    text = re.sub(r"(?i)candidate \d+|/ ?10\b", "", without_reasoning(reply))
    lists = re.findall(r"\[([0-9.,\s]*)\]", text)
    numbers = re.findall(r"[0-9]{1,3}(?:\.[0-9]+)?", lists[-1] if lists else text)
    return [min(float(number), 10) for number in numbers] if len(numbers) == count else [_UNSCORED] * count
