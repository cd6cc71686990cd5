"""The models of a case's process: live ones whose calls are noted, or players of a recording that call nothing."""

import itertools
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from surefoot.evals.prompts import Prompt
from surefoot.evals.recordings import Call, Take, Traits
from surefoot.models.base import Completion, Model, ModelError, Request, ToolCall
from surefoot.tools.secrets import Secrets

OnText = Callable[[str], None] | None
Resolve = Callable[[Any, Mapping[str, str]], Model]


def label_of(model: Any) -> str:
    """A name that is the same on every machine, found with no key or extra."""
    if not isinstance(model, str):
        return str(model.name if isinstance(model, Model) else getattr(model, "model_id", type(model).__name__))
    prefix, _, source = model.strip().partition(":")
    return f"local:{os.path.relpath(os.path.expanduser(source))}" if prefix == "local" and source else model.strip()


class Stage:
    """`note` is told of each call, under its number, when it starts and again when it ends."""

    def __init__(self, note: Callable[[int, Call], None], live: Resolve | None, recorded: list[Take]) -> None:
        self.traits: dict[str, Traits] = {}
        self.secrets = Secrets()
        self.misses: dict[str, str] = {}  # By place in the run, why there was no reply to play.
        self.unplayed: list[Call] = []
        self.is_loose = False
        self.note = note
        self.numbers = itertools.count()
        self._live = live
        self._recorded = {name: each for take in recorded for name, each in take.models.items()}

    def resolve(self, model: Any, secrets: Mapping[str, str]) -> Model:
        label = label_of(model)
        real = self._live(model, secrets) if self._live else None
        self.traits[label] = Traits.of(real) if real else self._recorded.get(label, Traits())
        return _Noted(self, label, real)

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


class _Noted(Model):
    def __init__(self, stage: Stage, label: str, real: Model | None) -> None:
        vars(self).update(vars(stage.traits[label]), name=label)
        self._stage = stage
        self._real = real
        self._failed: dict[str, int] = {}  # The note of an attempt gives way to that of its retry.

    async def complete(self, request: Request, on_text: OnText = None) -> Completion:
        stage, prompt = self._stage, Prompt.of(request)
        call = Call(at=request.key, model=self.name, prompt=f"{prompt.setting} {prompt.task}")
        number = self._failed.pop(call.at + call.prompt, next(stage.numbers))
        stage.note(number, call)
        try:
            reply = await self._real.complete(request, on_text) if self._real else stage.play(call, prompt, on_text)
        except ModelError as error:
            self._failed[call.at + call.prompt] = number
            stage.note(number, replace(call, error=stage.secrets.scrub(str(error))))
            raise
        text, calls = stage.secrets.scrub((reply.text, [(each.id, each.name, each.arguments) for each in reply.calls]))
        call.reply, call.calls = text.split("\n") if text else [], calls
        call.quotes, call.usage = prompt.quoted_in([text, calls]), replace(reply.usage, model_calls=1)
        call.cut_off, call.native = reply.cut_off, len(reply.native or "")
        stage.note(number, call)
        return reply
