"""Recording model replies and playing them back: the file, how a prompt is recognised, and the models that do it."""

import itertools
import json
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from surefoot.errors import SurefootError
from surefoot.models.base import Completion, Model, ModelError, Request, ToolCall, Usage
from surefoot.text import read_text
from surefoot.tools.names import digest
from surefoot.tools.secrets import Secrets
from surefoot.util import atomic

WORDING = 2  # Raised by a release that rewords its prompts. No digest from before then can match.


@dataclass(kw_only=True)
class Call:
    """One model call. With neither `usage` nor `error`, it was given up before it ended."""

    at: str  # Its place in the run.
    model: str
    prompt: str  # Digests only, as a prompt holds the user's data.
    reply: list[str] = field(default_factory=list)  # Line by line, to be read in a diff.
    calls: list[tuple[str, str, dict[str, Any] | str]] = field(default_factory=list)
    quotes: dict[str, int] = field(default_factory=dict)
    cut_off: bool = False
    native: int = 0  # The length of the provider's own form of the reply, which takes room in later prompts.
    error: str | None = None
    usage: Usage | None = None


@dataclass(frozen=True)
class Traits:
    """The properties of a model that prompts depend on."""

    window: int = Model.window
    small: bool = False
    trained_for: dict[str, str] | None = None
    refuses_overflow: bool = False
    is_scripted: bool = False

    @classmethod
    def of(cls, model: Model) -> "Traits":
        trained_for = None if model.trained_for is None else dict(model.trained_for)
        return cls(model.window, model.small, trained_for, model.refuses_overflow, model.is_scripted)


@dataclass(kw_only=True)
class RecordedRun:
    """The calls of one run of one case."""

    case: str
    goal: str
    model: str
    strategy: str
    repeat: int
    wording: int = 1  # `WORDING`, as it then was.
    models: dict[str, Traits] = field(default_factory=dict)
    calls: list[Call] = field(default_factory=list)


@dataclass
class _File:
    surefoot_recording: Literal[1]
    runs: list[RecordedRun]


def read_recording(path: str) -> list[RecordedRun]:
    if not os.path.lexists(path):
        raise SurefootError(f"There is no recording {path}. Make it with --record.")
    try:
        text = read_text(path)
        return TypeAdapter(_File).validate_python(json.loads(text)).runs if text.strip() else []
    except ValidationError as error:
        first = error.errors()[0]
        fault = f"{'.'.join(map(str, first['loc'])) or 'the whole'}: {first['msg']}"
    except (ValueError, RecursionError) as error:
        fault = f"not JSON: {error}"
    raise SurefootError(f"{path} is not a recording, or is damaged ({fault}). Name another file, or delete it.")


def add_to_recording(path: str, recorded_runs: Iterable[RecordedRun]) -> None:
    """Write runs to a recording. Each replaces an earlier one of the same run, and the others stay."""
    earlier = read_recording(path) if os.path.lexists(path) else []
    runs = {(run.model, run.strategy, run.case, run.repeat): run for run in (*earlier, *recorded_runs)}
    data = TypeAdapter(_File).dump_python(_File(1, [runs[key] for key in sorted(runs)]), exclude_defaults=True)
    atomic.write_text(path, json.dumps(data, ensure_ascii=False, indent=1) + "\n")


def require_writable(path: str) -> None:
    """Raise unless the file can be written, so that no model is paid for results that cannot be kept."""
    place = Path(os.path.realpath(path))
    folder = next(each for each in place.parents if each.exists())
    if (place.exists() and not place.is_file()) or not folder.is_dir() or not os.access(folder, os.W_OK):
        raise SurefootError(f"Cannot write {path}. Name a file in a folder that you may write in.")


# Recognising a prompt


_PASSING = r"""
    \b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b | \b[0-9a-f]{32}\b | (?<![\w.])[0-9a-f]{12}\b
    | \b\d{4}-\d\d-\d\d(?:[T\ ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)?)?
    | \b\d\d:\d\d:\d\d(?:\.\d+)?
    | \bdatetime\.(?:datetime|date|time)\((?:[^()]|\((?:[^()]|\([^()]*\))*\)){0,200}\)
    | (?<![\w.])1[7-9]\d{8}(?:\d{3}|\.\d+)?\b
"""  # Ids, dates and times, as text, as Python shows them, and as seconds since 1970.
# Which reads had got ahead of a failure is a race, and the length of a clipped text depends on the paths in it.
_UNSTEADY = re.compile(r"These later steps had already finished:(?:\n- .*)*|[\d,]+(?= more characters\]| characters\))")


@dataclass(frozen=True)
class Prompt:
    """A prompt's fingerprint, which is the same on another day and machine."""

    setting: str  # A digest of the instructions and tools.
    task: str  # And of the rest.
    passing: list[str]  # What the digests leave out, in order.

    @classmethod
    def of(cls, request: Request) -> "Prompt":
        offers = [f"{each.name} {each.description} {_json(each.parameters)}" for each in request.tools]
        turns = [
            "\n".join([each.text, *(f"{call.name} {_json(call.arguments)}" for call in each.calls)])
            for each in request.messages
        ]
        parts = [_UNSTEADY.sub("", "\n".join(part)) for part in ([request.system, *offers], turns)]
        # Steps that run side by side are listed in whichever order they were reached.
        lines = (sorted(filter(None, _passing().sub("*", part).split("\n"))) for part in parts)
        setting, task = (digest("\n".join(each))[:10] for each in lines)
        return cls(setting, task, _passing().findall("\n".join(parts)))

    def quoted_in(self, reply: Any) -> dict[str, int]:
        """The passing values that a reply repeats, each with its first position."""
        repeated = set(_passing().findall(_json(reply).replace("\\n", "\n")))
        return {value: index for index, value in reversed(list(enumerate(self.passing))) if value in repeated}

    def requoted(self, reply: Any, quotes: Mapping[str, int]) -> Any:
        """A recorded reply, with this prompt's passing values in the place of those that it quoted then."""
        current = set(self.passing)
        new = {
            old: self.passing[at] for old, at in quotes.items() if old not in current and 0 <= at < len(self.passing)
        }
        return _replaced(reply, new) if new else reply


def _replaced(value: Any, new: Mapping[str, str]) -> Any:
    if isinstance(value, str):
        olds = "|".join(map(re.escape, sorted(new, key=len, reverse=True)))
        return re.sub(olds, lambda found: new[found[0]], value)
    if isinstance(value, dict):
        return {key: _replaced(item, new) for key, item in value.items()}
    return [_replaced(item, new) for item in value] if isinstance(value, list) else value


@cache
def _passing() -> re.Pattern[str]:
    temporary = {tempfile.gettempdir(), os.path.realpath(tempfile.gettempdir()), "/tmp"}
    homes = {os.getcwd(), os.path.expanduser("~")} - temporary - {os.sep}
    roots = [rf"{re.escape(root)}(?![\w-])" for root in sorted(homes, key=len, reverse=True)]
    roots += [rf"{re.escape(root)}[/\\][\w./\\-]*\w" for root in temporary]
    return re.compile(rf"(?<![\w/])(?:{'|'.join(roots)}) | {_PASSING}", re.VERBOSE)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, sort_keys=True, default=str)


# Recording and playing calls


OnText = Callable[[str], None] | None
Resolve = Callable[[Any, Mapping[str, str]], Model]


def label_of(model: Any) -> str:
    """A name that is the same on every machine, found with no key or extra."""
    if not isinstance(model, str):
        return str(model.name if isinstance(model, Model) else getattr(model, "model_id", type(model).__name__))
    prefix, _, source = model.strip().partition(":")
    return f"local:{os.path.relpath(os.path.expanduser(source))}" if prefix == "local" and source else model.strip()


class CaseModels:
    """The models of a case's process: live ones whose calls are noted, or players that call nothing.

    `note` is told of each call, under its number, when it starts and again when it ends.
    """

    def __init__(self, note: Callable[[int, Call], None], live: Resolve | None, recorded: list[RecordedRun]) -> None:
        self.traits: dict[str, Traits] = {}
        self.secrets = Secrets()
        self.misses: dict[str, str] = {}  # By place in the run, why there was no reply to play.
        self.unplayed: list[Call] = []
        self.is_loose = False
        self.note = note
        self.numbers = itertools.count()
        self._live = live
        self._recorded = {name: each for run in recorded for name, each in run.models.items()}

    def resolve(self, model: Any, secrets: Mapping[str, str]) -> Model:
        label = label_of(model)
        real = self._live(model, secrets) if self._live else None
        self.traits[label] = Traits.of(real) if real else self._recorded.get(label, Traits())
        return _RecordedModel(self, label, real)

    def play(self, asked: Call, prompt: Prompt, on_text: OnText) -> Completion:
        own = [call for call in self.unplayed if call.model == asked.model]
        here = [call for call in own if call.at == asked.at]
        alike = [call for call in (*here, *own) if call.prompt == asked.prompt]
        if (found := next(iter(alike + here * self.is_loose), None)) is None:
            self.misses[asked.at] = why = _why_missing(asked, here)
            raise ModelError(why)
        self.misses.pop(asked.at, None)  # A fall-back may have had the reply.
        self.unplayed.remove(found)
        if found.usage is None:
            raise ModelError(found.error or f"The call {asked.at} had not ended when the recording did.")
        text, calls = prompt.requoted(["\n".join(found.reply), list(map(list, found.calls))], found.quotes)
        if on_text and text:
            on_text(text)
        made = [ToolCall(*call) for call in calls]
        return Completion(text, found.usage, made, found.cut_off, " " * min(found.native, 10**7) or None)


def _why_missing(asked: Call, here: list[Call]) -> str:
    if not here:
        return f"The recording has no reply from {asked.model} to the call {asked.at}."
    is_same_setting = here[0].prompt.partition(" ")[0] == asked.prompt.partition(" ")[0]
    changed = "the values that it shows" if is_same_setting else "the instructions or the tools"
    return f"The recording has no reply to the call {asked.at} as it now is: {changed} have changed."


class _RecordedModel(Model):
    """A model whose calls are noted. With no `real` one, it plays the recording."""

    def __init__(self, models: CaseModels, label: str, real: Model | None) -> None:
        vars(self).update(vars(models.traits[label]), name=label)
        self._models = models
        self._real = real
        self._failed: dict[str, int] = {}  # The note of an attempt gives way to that of its retry.

    async def complete(self, request: Request, on_text: OnText = None) -> Completion:
        models, prompt = self._models, Prompt.of(request)
        call = Call(at=request.key, model=self.name, prompt=f"{prompt.setting} {prompt.task}")
        number = self._failed.pop(call.at + call.prompt, next(models.numbers))
        models.note(number, call)
        try:
            reply = await self._real.complete(request, on_text) if self._real else models.play(call, prompt, on_text)
        except ModelError as error:
            self._failed[call.at + call.prompt] = number
            models.note(number, replace(call, error=models.secrets.scrub(str(error))))
            raise
        text, calls = models.secrets.scrub((reply.text, [(each.id, each.name, each.arguments) for each in reply.calls]))
        call.reply, call.calls = text.split("\n") if text else [], calls
        call.quotes, call.usage = prompt.quoted_in([text, calls]), replace(reply.usage, model_calls=1)
        call.cut_off, call.native = reply.cut_off, len(reply.native or "")
        models.note(number, call)
        return reply
