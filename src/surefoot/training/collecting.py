"""Examples from every source, less those that do not pass the check or do not run."""

import asyncio
import random
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import count, islice

from surefoot.errors import SurefootError
from surefoot.models.base import Completion, Message, Model, ModelError, Request
from surefoot.models.retry import RetryPolicy
from surefoot.training import teacher
from surefoot.training.examples import Example
from surefoot.training.progress import Progress
from surefoot.training.stage import Stage
from surefoot.training.survey import Known, survey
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
    def __init__(self, stage: Stage, progress: Progress, rng: random.Random) -> None:
        self._stage = stage
        self._progress = progress
        self._rng = rng
        self._kept: dict[tuple[str, str], Example] = {}
        self._complaints = count()
        self.dropped = 0

    def add(self, examples: Iterable[Example], most: int | None = None) -> list[Example]:
        """Those that are kept. A past run's plan has run already, on the data of its day, so it is only checked."""
        return list(islice(self._sound(examples), most))

    def make_up(self, total: int, model: Model | None, workspace: Workspace) -> None:
        """A teacher writes half, and whatever the schemas cannot give."""
        if not total:
            return
        self._progress.say("Calling the reads, to see what they hold.")
        known = survey(self._stage, self._rng)
        wanted = total // 2 if model else total
        drafts = islice(synthetic(known, self._rng), _TRIES * wanted)
        made = sum(1 for _ in self._progress.over("Making examples", islice(self._sound(drafts), wanted), wanted))
        if model:
            self._ask(model, known, total - made, workspace)

    def examples(self) -> list[Example]:
        """Some are given a first try with a wrong field, so that the model learns to heed the checker."""
        kept = list(self._kept.values())
        fields = sorted({name for each in kept for name in _FIELD.findall(each.plan)})
        for index, each in enumerate(kept):
            if each.origin != "run" and self._rng.random() < _REPAIRS and _FIELD.search(each.plan):
                wrong = _FIELD.sub(f'["{self._rng.choice(fields)}"]', each.plan, 1)
                kept[index] = replace(each, rejected=wrong) if self._stage.problems(wrong) else each
        return kept

    def _scrubbed(self, example: Example) -> Example:
        scrub = self._stage.scrub
        return replace(example, goal=scrub(example.goal), plan=scrub(example.plan), rejected=scrub(example.rejected))

    def _sound(self, examples: Iterable[Example]) -> Iterator[Example]:
        for each in map(self._scrubbed, examples):
            if (key := (each.goal, each.rejected)) in self._kept:
                continue
            if each.rejected and not self._stage.problems(each.rejected):
                continue  # It was only cut off, or the tools have changed since.
            fault = " ".join(self._stage.problems(each.plan)) if each.origin == "run" else self._stage.fault(each.plan)
            if not fault:
                yield self._kept.setdefault(key, each)
                continue
            self.dropped += 1
            if each.origin == "file" and next(self._complaints) < _COMPLAINTS:
                self._progress.say(f"Left out the example {preview(each.goal, 80)}: {clip(fault, 200)}")

    def _ask(self, model: Model, known: Sequence[Known], wanted: int, workspace: Workspace) -> None:
        """What has been paid for is saved at once, and is not asked for again after a kill."""
        taught = self.add(workspace.examples("taught") or (), wanted)
        barren, patience = 0, RetryPolicy()
        while len(taught) < wanted and barren < _BARREN_ROUNDS:
            self._progress.show(f"Asking {model.name} for examples", len(taught), wanted)
            sizes = [min(_IN_ONE_REPLY, left) for left in range(wanted - len(taught), 0, -_IN_ONE_REPLY)][:_AT_ONCE]
            texts = [teacher.request_text(self._stage, known, size, self._rng) for size in sizes]
            replies = wait_for(_replies(model, patience, texts))
            written = (
                each for reply in replies if isinstance(reply, Completion) for each in teacher.examples_in(reply.text)
            )
            new = self.add(written, wanted - len(taught))
            taught += new
            workspace.save_examples("taught", taught)
            for reply in replies:
                if isinstance(reply, ModelError):
                    raise SurefootError(f"The teacher failed: {self._stage.scrub(str(reply))}")
                if isinstance(reply, BaseException):
                    raise reply
            barren = barren + 1 if len(new) < _BARREN * sum(sizes) else 0
        if len(taught) < wanted:
            self._progress.say(f"{model.name} wrote only {len(taught)} usable examples of {wanted}.")


async def _replies(model: Model, patience: RetryPolicy, texts: Sequence[str]) -> list[Completion | BaseException]:
    requests = [Request("", [Message("user", text)]) for text in texts]
    calls = (patience.call(partial(model.complete, request)) for request in requests)
    return await asyncio.gather(*calls, return_exceptions=True)
