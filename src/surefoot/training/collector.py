"""Collecting examples from files, past runs, the tools' schemas and a teacher model, less those that do not run."""

import asyncio
import random
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import count, islice

from surefoot.engine.state import RunState
from surefoot.errors import SurefootError
from surefoot.executors.registry import FORMS
from surefoot.journal.store import Store
from surefoot.limits import Limits
from surefoot.models.base import Completion, Message, Model, ModelError, Request
from surefoot.models.prompting import prompt
from surefoot.models.retry import RetryPolicy
from surefoot.skills.merging import merged
from surefoot.tools.signatures import signatures
from surefoot.training.examples import Example
from surefoot.training.progress import Progress
from surefoot.training.sandbox import Sandbox
from surefoot.training.survey import SurveyedTool, survey
from surefoot.training.synthesis import synthetic
from surefoot.training.workspace import Workspace
from surefoot.util.blocking import wait_for
from surefoot.values.preview import clip, preview

_TRIES = 5  # For each example that is wanted.
_IN_ONE_REPLY = 30
_AT_ONCE = 4
_COMPLAINTS = 5
_BARREN_ROUNDS = 2  # In a row, after which a teacher is paid no more.
_BARREN = 0.1  # A round is, if less than this share of what it asked for is usable.
_REPAIRS = 0.04  # The share of examples that are taught as a second try.
_FIELD = re.compile(r'(?<=\w)\["(\w+)"\]')


class Collector:
    """Keeps the examples that pass the check and run, one for each goal."""

    def __init__(self, sandbox: Sandbox, progress: Progress, rng: random.Random) -> None:
        self._sandbox = sandbox
        self._progress = progress
        self._rng = rng
        self._kept: dict[tuple[str, str], Example] = {}
        self._complaints = count()
        self.dropped = 0

    def add(self, examples: Iterable[Example], most: int | None = None) -> list[Example]:
        """Try examples, and give those that are kept.

        A past run's plan has run already, on the data of its day, so it is only checked.
        """
        return list(islice(self._sound(examples), most))

    def make_up(self, total: int, model: Model | None, workspace: Workspace) -> None:
        """Add `total` synthetic examples. A teacher writes half, and whatever the schemas cannot give."""
        if not total:
            return
        self._progress.say("Calling the reads, to see what they hold.")
        known = survey(self._sandbox, self._rng)
        wanted = total // 2 if model else total
        drafts = islice(synthetic(known, self._rng), _TRIES * wanted)
        made = sum(1 for _ in self._progress.over("Making examples", islice(self._sound(drafts), wanted), wanted))
        if model:
            self._ask(model, known, total - made, workspace)

    def examples(self) -> list[Example]:
        """All that are kept. Some get a first try with a wrong field, so the model learns to heed the checker."""
        kept = list(self._kept.values())
        fields = sorted({name for each in kept for name in _FIELD.findall(each.plan)})
        for index, each in enumerate(kept):
            if each.origin != "run" and self._rng.random() < _REPAIRS and _FIELD.search(each.plan):
                wrong = _FIELD.sub(f'["{self._rng.choice(fields)}"]', each.plan, 1)
                kept[index] = replace(each, rejected=wrong) if self._sandbox.problems(wrong) else each
        return kept

    def _scrubbed(self, example: Example) -> Example:
        scrub = self._sandbox.scrub
        return replace(example, goal=scrub(example.goal), plan=scrub(example.plan), rejected=scrub(example.rejected))

    def _sound(self, examples: Iterable[Example]) -> Iterator[Example]:
        for each in map(self._scrubbed, examples):
            if (key := (each.goal, each.rejected)) in self._kept:
                continue
            if each.rejected and not self._sandbox.problems(each.rejected):
                continue  # It was only cut off, or the tools have changed since.
            fault = (
                " ".join(self._sandbox.problems(each.plan)) if each.origin == "run" else self._sandbox.fault(each.plan)
            )
            if not fault:
                yield self._kept.setdefault(key, each)
                continue
            self.dropped += 1
            if each.origin == "file" and next(self._complaints) < _COMPLAINTS:
                self._progress.say(f"Left out the example {preview(each.goal, 80)}: {clip(fault, 200)}")

    def _ask(self, model: Model, known: Sequence[SurveyedTool], wanted: int, workspace: Workspace) -> None:
        """Ask the teacher for examples. They are saved at once, so that none is paid for again after a kill."""
        taught = self.add(workspace.examples("taught") or (), wanted)
        barren, patience = 0, RetryPolicy()
        while len(taught) < wanted and barren < _BARREN_ROUNDS:
            self._progress.show(f"Asking {model.name} for examples", len(taught), wanted)
            sizes = [min(_IN_ONE_REPLY, left) for left in range(wanted - len(taught), 0, -_IN_ONE_REPLY)][:_AT_ONCE]
            texts = [request_text(self._sandbox, known, size, self._rng) for size in sizes]
            replies = wait_for(_replies(model, patience, texts))
            written = (each for reply in replies if isinstance(reply, Completion) for each in examples_in(reply.text))
            new = self.add(written, wanted - len(taught))
            taught += new
            workspace.save_examples("taught", taught)
            for reply in replies:
                if isinstance(reply, ModelError):
                    raise SurefootError(f"The teacher failed: {self._sandbox.scrub(str(reply))}")
                if isinstance(reply, BaseException):
                    raise reply
            barren = barren + 1 if len(new) < _BARREN * sum(sizes) else 0
        if len(taught) < wanted:
            self._progress.say(f"{model.name} wrote only {len(taught)} usable examples of {wanted}.")


async def _replies(model: Model, patience: RetryPolicy, texts: Sequence[str]) -> list[Completion | BaseException]:
    requests = [Request("", [Message("user", text)]) for text in texts]
    calls = (patience.call(partial(model.complete, request)) for request in requests)
    return await asyncio.gather(*calls, return_exceptions=True)


# Examples by a teacher model


_MOST_TOOLS = 24  # In one request.
_SAMPLE = 1500  # Characters of one tool's results.
_PAIR = re.compile(r"^\W*Goal\W*:\**[ \t]*(\S.*)\s*^```\w*\n((?s:.*?))^```", re.MULTILINE)


def request_text(sandbox: Sandbox, known: Sequence[SurveyedTool], count: int, rng: random.Random) -> str:
    """A prompt for the teacher. Each dwells on other tools, or a teacher writes the same examples again."""
    shown = list(known) if len(known) <= _MOST_TOOLS else rng.sample(known, _MOST_TOOLS)
    favoured = rng.sample(shown, min(len(shown), max(count // 8, 1)))
    focus = f"Most should use one of {', '.join(each.spelling for each in favoured)}." * (len(favoured) < len(shown))
    samples = "\n".join(dict.fromkeys(line for each in shown for line in _samples(each, sandbox, rng)))
    text = prompt(
        "training",
        "teacher",
        tools=signatures(sandbox.catalog, [each.tool for each in shown]),
        samples=samples or "Nothing is known.",
        count=count,
        focus=focus,
        instructions=sandbox.instructions and f"\n# The planner's standing instructions\n{sandbox.instructions}",
    )
    return sandbox.scrub(text.strip())


def examples_in(reply: str) -> list[Example]:
    pairs = _PAIR.findall(reply.replace("\r\n", "\n"))
    return [Example(goal.strip(), plan.strip(), "teacher") for goal, plan in pairs]


def _samples(known: SurveyedTool, sandbox: Sandbox, rng: random.Random) -> Iterator[str]:
    if known.tool.briefing and not known.tool.untrusted:
        with suppress(Exception):  # It is only advice, and may need a goal.
            yield clip(sandbox.scrub(str(known.tool.briefing("") or "")), 4 * _SAMPLE)
    if known.calls:
        arguments, result = rng.choice(known.calls) if known.required else known.calls[0]
        yield f"{known.call_with(arguments)} gave {preview(result, _SAMPLE)}"
    for name, values in known.values.items():
        if known.calls and isinstance(values[0], str):
            yield f"{name} may be {preview(values, _SAMPLE // 3)}"


# Examples from past runs


_NEWEST = 20_000


def examples_from(store: Store, scope: str | None = None) -> Iterator[Example]:
    """The examples in a store's runs.

    A run that was replanned gives one plan for the whole of it. Each try that the checker refused gives a repair.

    A model can repeat its examples to whoever uses it, so they come from one scope's runs, or from those of none.
    """
    for summary in store.runs(_NEWEST):
        if summary.status != "done" or not summary.goal.strip():
            continue
        try:
            state = RunState(store.load(summary.id))
            whole = merged(state, Limits(), FORMS) if state.scope == scope and _teaches(state) else None
        except SurefootError:
            continue
        if whole is None or whole.cautions:  # Such a plan has facts in it that were copied from that day's results.
            continue
        plan = whole.text.strip()
        if len(ran := [each for each in state.plans[""] if not each.void]) == 1:
            plan = ran[0].accepted.text.strip()  # As it was written.
        yield Example(state.start.goal, plan, "run")
        first = state.plans[""][0].accepted.seq
        for each in state.rejected.values():
            if not each.scope and each.seq < first:
                yield Example(state.start.goal, plan, "run", rejected=each.text)


def _teaches(state: RunState) -> bool:
    """Whether a run makes a good example.

    Its goal must say all that the plan needs. What untrusted text may have steered stays out of the weights.
    """
    start = state.start
    return not (
        start.after
        or start.inputs
        or start.history
        or state.steering
        or start.returns
        or start.recalled
        or any(plan.accepted.untrusted for plan in state.plans[""])
        or any(step.undo or step.undo_error for step in state.steps.values())
    )
