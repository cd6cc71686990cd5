"""`surefoot train` from end to end. Each part leaves its result in the workspace, and is skipped if that is there."""

import json
import math
import random
import shutil
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from surefoot.errors import SurefootError
from surefoot.evals.cases import Case
from surefoot.models.base import Message, Model, ModelError, Request
from surefoot.models.local import LocalModel, host, hub, memory, sources, weights
from surefoot.models.local.model import PACKAGES
from surefoot.models.local.notices import size
from surefoot.tools.names import digest
from surefoot.tools.signatures import fingerprint
from surefoot.training import scoring
from surefoot.training.collector import Collector
from surefoot.training.examples import Example, family_of, for_hosted, for_local, split
from surefoot.training.progress import Progress
from surefoot.training.sandbox import Sandbox
from surefoot.training.workspace import Workspace
from surefoot.util import atomic
from surefoot.util.blocking import wait_for
from surefoot.util.extras import require
from surefoot.values.preview import clip

LEAST_EXAMPLES = 20
HELD_OUT = "held-out goals"
_PASSES = 2
_WORKING_MEMORY = 3_500_000_000  # The libraries, and a batch's activations.
_MOST_TOKENS = 1024  # Of one example.
_ORIGINS = {"run": "from runs", "file": "from files", "teacher": "by the teacher", "schema": "from the tools' schemas"}


@dataclass(frozen=True, kw_only=True)
class Sources:
    """Where the examples and the goals to score with come from."""

    runs: Iterable[Example] = ()
    given: Sequence[Example] = ()
    synthetic: int = 0
    teacher: Model | None = None
    cases: Mapping[str, Sequence[Case]] = field(default_factory=dict)  # By the name of their file.
    held_out: int = 0
    seed: int = 0


class PretrainedModel:
    """The model that training starts from. `name` is a Hugging Face repository or a folder."""

    def __init__(self, name: str) -> None:
        require("train", "torch", "peft", "trl", *PACKAGES, purpose="Training")
        self.source = sources.settle(name.removeprefix("local:"))

    @cached_property
    def _download(self) -> hub.Download | None:
        return None if sources.is_folder(self.source) else hub.find(self.source)

    def check_room(self, folder: Path) -> None:
        """Raise unless there is enough memory and disk.

        It downloads nothing. On a CPU, weights take twice their size on disk, and merging them takes that again.
        """
        files = Path(self.source).glob("*.safetensors")
        weight = self._download.total if self._download else sum(path.stat().st_size for path in files)
        self._need("memory", 2 * weight + _WORKING_MEMORY, memory.free())
        existing = next(path for path in (folder, *folder.parents) if path.exists())
        self._need(f"disk at {existing}", 4 * weight, shutil.disk_usage(existing).free)
        from surefoot.training.fitting import free_on_gpu

        if (on_gpu := free_on_gpu()) is None:
            self._need("memory", 3 * weight + _WORKING_MEMORY, memory.free())
        else:
            self._need("the GPU's memory", 2 * weight + _WORKING_MEMORY, on_gpu)

    def _need(self, what: str, needed: int, free: int) -> None:
        if needed > free:
            raise SurefootError(
                f"Training {self.source} needs {size(needed)} of {what}, and {size(free)} is free. "
                "Free some, or name a smaller model with --base."
            )

    def check_runs(self) -> None:
        """Raise unless the local runtime can serve this kind of model, or hours would be lost on it."""
        try:
            wait_for(LocalModel(self.source).complete(Request("", [Message("user", "Hello")], max_tokens=1)))
        except ModelError as error:
            raise SurefootError(str(error)) from None
        finally:
            host.release(self.source)

    def folder(self, progress: Progress) -> Path:
        def tell(kind: str, text: str = "", done: int = 0, total: int = 0) -> None:
            if kind == "notice":
                progress.say(text)

        return Path(self.source) if sources.is_folder(self.source) else hub.find(self.source).fetch(tell)


class Trainer:
    """Collects examples, fine-tunes, reinforces and scores, and keeps the best model."""

    def __init__(
        self, sandbox: Sandbox, sources: Sources, base: PretrainedModel, workspace: Workspace, progress: Progress
    ) -> None:
        self._sandbox = sandbox
        self._sources = sources
        self._base = base
        self._workspace = workspace
        self._progress = progress
        self._tools = {each.name: fingerprint(each) for each in sandbox.catalog}

    def train(self, steps: int | None, reinforce: int) -> dict[str, Any]:
        """Train, and give the report. With no `steps`, it goes over the examples twice."""
        workspace, settings = self._workspace, self._settings(steps)
        workspace.check(settings)
        last = f"reinforced-{reinforce}" if reinforce else "fine-tuned"
        if last in (workspace.read("offered") or {}).get("tried", ()):  # To report takes no room and no network.
            return self._report()
        self._base.check_room(workspace.folder)
        with workspace.held():
            if workspace.read("settings") is None:
                examples, held_out = _collect(self._sandbox, self._sources, workspace, self._progress)
                workspace.save_examples("examples", examples)
                workspace.save_examples("held-out", held_out)
                workspace.save("settings", settings)
            self._fine_tune(steps)
            self._score("before", self._base.source)
            self._offer("fine-tuned")
            if reinforce:
                self._reinforce(last, reinforce)
                self._offer(last)
            return self._report()

    def _settings(self, steps: int | None) -> dict[str, Any]:
        sources = self._sources
        return {
            "base": self._base.source,
            "tools": self._tools,
            "test tools": not self._sandbox.rehearses,
            "instructions": digest(self._sandbox.instructions),
            "examples": digest(repr([(each.goal, each.plan) for each in sources.given])),
            "cases": digest(repr([(each.goal, each.answer, each.plan) for each in chain(*sources.cases.values())])),
            "synthetic": sources.synthetic,
            "teacher": sources.teacher and sources.teacher.name,
            "held-out": sources.held_out,
            "steps": steps,
            "seed": sources.seed,
        }

    def _training_data(self) -> tuple[list[Example], list[list[dict[str, str]]], int]:
        """The examples, their chats, and the tokens in the longest.

        Those that are too long are left out: a plan that is cut off would teach the model not to end.
        """
        from surefoot.training import fitting

        examples = self._workspace.examples("examples") or []
        written = [for_local(each, self._sandbox) for each in examples]
        lengths = fitting.lengths(self._base.folder(self._progress), written)
        kept = [at for at, length in enumerate(lengths) if length <= _MOST_TOKENS]
        if too_long := len(lengths) - len(kept):
            self._progress.say(f"Left out {too_long:,} examples of more than {_MOST_TOKENS:,} tokens.")
            _require_enough(len(kept))
        return [examples[at] for at in kept], [written[at] for at in kept], max(lengths[at] for at in kept)

    def _fine_tune(self, steps: int | None) -> None:
        if not (adapter := self._workspace.work / "fine-tuned").exists():
            from surefoot.training import fitting

            self._base.check_runs()
            _, written, longest = self._training_data()
            steps = steps or math.ceil(_PASSES * len(written) / fitting.BATCH)
            folder = self._base.folder(self._progress)
            fitting.fine_tune(folder, written, longest, steps, self._sources.seed, adapter, self._progress)

    def _reinforce(self, name: str, steps: int) -> None:
        if not (adapter := self._workspace.work / name).exists():
            from surefoot.training import fitting

            examples, written, longest = self._training_data()
            base, start = self._base.folder(self._progress), self._workspace.work / "fine-tuned"
            reward = scoring.rewards(examples, self._sandbox)
            fitting.reinforce(base, start, written, longest, reward, steps, self._sources.seed, adapter, self._progress)

    def _offer(self, name: str) -> None:
        """Put the adapter's model at the top of the folder, unless the one there scores better."""
        workspace = self._workspace
        offered = workspace.read("offered") or {"tried": [], "kept": None}
        if name in offered["tried"]:
            return
        from surefoot.training import fitting

        candidate = workspace.work / f"{name}-model"
        shutil.rmtree(candidate, ignore_errors=True)
        fitting.merge(self._base.folder(self._progress), workspace.work / name, candidate)
        atomic.write_text(candidate / sources.NOTE, sources.note_text(self._base.source, self._tools))
        self._score(name, str(candidate))
        weights.forget(str(candidate))
        scores = workspace.read("scores") or {}
        right = {each: sum(row["right"] for row in sets.get(HELD_OUT, ())) for each, sets in scores.items()}
        if right.get(name, 0) >= right.get(offered["kept"], 0):
            for path in sorted(candidate.iterdir(), key=lambda path: path.suffix == ".safetensors"):
                path.replace(workspace.folder / path.name)
            offered["kept"] = name
        shutil.rmtree(candidate)
        workspace.save("offered", offered | {"tried": [*offered["tried"], name]})

    def _score(self, name: str, source: str) -> None:
        """Score a model through the runtime that will serve it, with the checker's second tries."""
        sandbox, sources = self._sandbox, self._sources
        sets = {HELD_OUT: [scoring.from_example(each, sandbox) for each in self._workspace.examples("held-out") or ()]}
        for file, cases in sources.cases.items():
            sets[file] = [scoring.from_case(each, sandbox) for each in cases]
        scores = self._workspace.read("scores") or {}
        for title, questions in sets.items():
            results = scores.setdefault(name, {}).setdefault(title, []) if questions else []
            for question in questions[len(results) :]:
                self._progress.show(f"Scoring {name} on {title}", len(results), len(questions))
                results.append(scoring.result_of(question, sandbox, f"local:{source}"))
                self._workspace.save("scores", scores)
        host.release(source)

    def _report(self) -> dict[str, Any]:
        workspace = self._workspace
        scores = {
            name: {title: {"right": sum(row["right"] for row in rows), "of": len(rows)} for title, rows in sets.items()}
            for name, sets in (workspace.read("scores") or {}).items()
        }
        return {
            "model": f"local:{workspace.folder}",
            "base": self._base.source,
            "examples": dict(Counter(each.origin for each in workspace.examples("examples") or ())),
            "scores": scores,
            "kept": workspace.read("offered")["kept"],
        }


def export(sandbox: Sandbox, sources: Sources, file: Path, progress: Progress) -> int:
    """Write the training examples as chat JSON Lines, and give their number."""
    written = 0
    with atomic.replacing(file) as lines, TemporaryDirectory() as scratch:
        workspace = Workspace(scratch)
        workspace.work.mkdir()
        examples, _ = _collect(sandbox, sources, workspace, progress)
        for each in progress.over("Exporting", examples, len(examples)):
            if chat := for_hosted(each, sandbox):
                lines.write(json.dumps({"messages": chat}).encode() + b"\n")
                written += 1
    return written


def _collect(
    sandbox: Sandbox, sources: Sources, workspace: Workspace, progress: Progress
) -> tuple[list[Example], list[Example]]:
    rng = random.Random(sources.seed)
    collector = Collector(sandbox, progress, rng)
    if sources.given:  # First, as a goal keeps the first plan that it gets.
        collector.add(progress.over("Trying the given examples", sources.given, len(sources.given)))
    collector.add(sources.runs)
    collector.make_up(sources.synthetic, sources.teacher, workspace)
    cases = [case for each in sources.cases.values() for case in each]
    barred = {family_of(case.plan, sandbox.catalog) for case in cases if case.plan and not sandbox.problems(case.plan)}
    goals = {case.goal for case in cases}
    sound = collector.examples()
    examples, held_out = split(
        (each for each in sound if each.goal not in goals), sandbox.catalog, barred, sources.held_out, rng
    )
    # An example that cannot be run here gives nothing to compare with.
    held_out = [each for each in held_out if sandbox.outcome(each.plan)]
    if examples:
        progress.say(_summary(examples, collector.dropped, len(sound) - len(examples)))
    _require_enough(len(examples))
    called = {part for each in examples for part in family_of(each.plan, sandbox.catalog)}
    if unused := [name for name in map(sandbox.catalog.spelling, sandbox.catalog) if name not in called]:
        names = clip(", ".join(unused), 300)
        progress.say(f"No example calls {names}, so the model will not learn to. Give --examples or a --teacher.")
    if sources.held_out and not held_out and not cases:
        progress.say("The examples are of too few families to hold one out, so there will be no score. Give --cases.")
    return examples, held_out


def _summary(examples: Sequence[Example], failed: int, for_scoring: int) -> str:
    origins = Counter(each.origin for each in examples)
    parts = ", ".join(f"{count:,} {_ORIGINS[each]}" for each, count in origins.items())
    left_out = {"that failed": failed, "in the families for scoring": for_scoring}
    others = ", and ".join(f"{count:,} {why}" for why, count in left_out.items() if count)
    return f"{len(examples):,} examples: {parts}." + (f" Left out: {others}." if others else "")


def _require_enough(count: int) -> None:
    if count < LEAST_EXAMPLES:
        raise SurefootError(
            f"Training needs at least {LEAST_EXAMPLES} examples, and there are {count}. Do more runs, or give "
            '--examples or a --teacher. Most synthetic ones need tools that are marked effect="read" and give records.'
        )
