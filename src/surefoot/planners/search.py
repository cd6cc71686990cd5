"""Tree of Thoughts and Graph of Thoughts: searches over the text of plans. No candidate runs; only the winner does."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from surefoot.engine.asking import ask_model
from surefoot.engine.situation import NoPlan, Proposal, Situation
from surefoot.models.base import Model, Request
from surefoot.models.prompting import paragraphs, prompt, without_reasoning
from surefoot.plan.check import Checked
from surefoot.plan.control import always_leaves
from surefoot.plan.parse import bound_names
from surefoot.planners.replies import blocks_in
from surefoot.planners.requests import Ask, planning_request
from surefoot.planners.stepwise import split_after_first_step
from surefoot.strategies import Graph, Tree

_HOPELESS = 3  # A score below this is pruned.
_UNSCORED = 5.0
_TEMPERATURE = 0.8


@dataclass(frozen=True)
class Thought:
    checked: Checked
    score: float = 0.0

    @property
    def text(self) -> str:
        return self.checked.plan.text

    @property
    def is_complete(self) -> bool:
        return not self.checked.problems and always_leaves(self.checked.plan.body)


class _Search:
    """Its model calls are made one after another, so that their keys are the same after a restart."""

    def __init__(self, situation: Situation) -> None:
        self._situation = situation
        self._calls = 0
        self._is_small = situation.session.setup.models.chain("planner")[0].model.small

    async def _ask(self, ask: Ask, scores: int = 0) -> str:
        self._calls += 1
        key = f"{self._situation.key}.{self._calls}"
        reply = await ask_model(self._situation.session, key, "planner", partial(self._request, ask, scores))
        return "" if reply.cut_off else reply.text

    async def _request(self, ask: Ask, scores: int, model: Model) -> Request:
        if not (scores and model.small):
            return await planning_request(self._situation, ask, model)
        request = await planning_request(self._situation, replace(ask, system="You judge plans."), model)
        number = {"type": "integer", "minimum": 0, "maximum": 10}
        return replace(request, json_schema={"type": "array", "items": number, "minItems": scores, "maxItems": scores})

    async def continuations(self, start: Thought | None, count: int, whole: bool) -> list[str]:
        so_far = f"The plan so far:\n```python\n{start.text.strip()}\n```" if start else ""
        if not self._is_small:
            note = prompt("planners", "candidates" if whole else "expand", count=count, start=so_far)
            return [block.text for block in blocks_in(await self._ask(Ask(note)))[:count]]
        # A small model writes one plan a call, and always to its end.
        names = bound_names(ast.Module(start.checked.plan.body, [])) if start else ()
        asks = [Ask(so_far, more_names=sorted(names), temperature=_TEMPERATURE if n else None) for n in range(count)]
        texts = [await self._ask(ask) for ask in asks]
        if whole:
            return texts
        before = start.text if start else ""
        replanned = replace(
            self._situation, setting=replace(self._situation.setting, names=[*self._situation.names, *names])
        )
        return [split_after_first_step(replanned.check(text))[0] + "\n" for text in texts if text and text != before]

    async def rewritten(self, how: str, thoughts: Sequence[Thought]) -> list[Thought]:
        reply = await self._ask(Ask(prompt("planners", how, candidates=_listed(thoughts))))
        return self.thoughts([block.text for block in blocks_in(reply)[-1:]], whole=True)

    def thoughts(self, texts: Sequence[str], whole: bool) -> list[Thought]:
        checked = (self._situation.check(text, whole) for text in dict.fromkeys(texts) if text.strip())
        return [Thought(each) for each in checked]

    async def scored(self, thoughts: Sequence[Thought]) -> list[Thought]:
        """Best first. One that fails the check scores 0, and the model is not asked about it."""
        sound = [thought for thought in thoughts if not thought.checked.problems]
        unsound = [thought for thought in thoughts if thought.checked.problems]
        for number, thought in enumerate(unsound):
            problems = [str(problem) for problem in thought.checked.problems]
            self._situation.reject(f"{self._situation.key}.{self._calls}:{number}", thought.text, problems)
        if sound:
            note = prompt("planners", "score", candidates=_listed(sound), count=len(sound))
            scores = _numbers(await self._ask(Ask(note), len(sound)), len(sound))
            sound = [replace(thought, score=score) for thought, score in zip(sound, scores, strict=True)]
        return _ranked(sound) + unsound


class TreePlanner:
    def __init__(self, options: Tree) -> None:
        self._options = options

    async def propose(self, situation: Situation) -> Proposal:
        options, search = self._options, _Search(situation)
        frontier: Sequence[Thought | None] = [None]
        reserve: list[Thought] = []  # Passed over, and next in line when a branch dies.
        complete: list[Thought] = []
        expansions = 0
        while frontier and expansions < options.expansions:
            texts = []
            for parent in frontier[: options.expansions - expansions]:
                expansions += 1
                more = await search.continuations(parent, options.width, whole=False)
                texts += [_joined(parent.text if parent else "", text) for text in more]
            children = await search.scored(search.thoughts(texts, whole=False))
            complete += [child for child in children if child.is_complete]
            alive = [child for child in children if child.score >= _HOPELESS]
            keep = options.keep if options.order == "breadth" else 1
            reserve = [*alive, *reserve]
            if reserve and reserve[0].is_complete:
                return Proposal(reserve[0].checked)
            level = alive or reserve
            frontier = [thought for thought in level[:keep] if not thought.is_complete]
            reserve = [thought for thought in reserve if thought not in frontier]
        if not complete:
            raise NoPlan(f"The tree search found no sound, complete plan in {expansions} expansions.")
        return Proposal(_ranked(complete)[0].checked)


class GraphPlanner:
    def __init__(self, options: Graph) -> None:
        self._options = options

    async def propose(self, situation: Situation) -> Proposal:
        search = _Search(situation)
        texts = await search.continuations(None, self._options.width, whole=True)
        pool = await search.scored(search.thoughts(texts, whole=True))
        for _ in range(self._options.rounds if pool else 0):
            merged = await search.rewritten("merge", pool[:2]) if len(pool) > 1 else []
            refined = await search.rewritten("refine", merged or pool[:1])
            # The newest go first, and so win a tie. They are scored beside the best so far, on one scale.
            rivals = {thought.text: thought for thought in [*refined, *merged, *pool[:1]]}
            pool = await search.scored(list(rivals.values()))
        if not pool or not pool[0].is_complete:
            raise NoPlan("The graph search found no sound plan.")
        return Proposal(pool[0].checked)


def _joined(start: str, more: str) -> str:
    """A model may repeat the plan so far."""
    return more if more.startswith(start) else start + more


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
    lists = re.findall(r"\[([0-9.,\s]*)\]", without_reasoning(reply))
    numbers = re.findall(r"[0-9]{1,3}(?:\.[0-9]+)?", lists[-1] if lists else reply)
    return [min(float(number), 10) for number in numbers] if len(numbers) == count else [_UNSCORED] * count
