"""Prompt building: templates from text files, and a budget that keeps a request within a model's window."""

import copy
import json
import math
import re
from collections.abc import Callable, Mapping
from functools import cache, partial
from importlib.resources import files
from string import Template, ascii_lowercase

from surefoot.models.base import Model, ModelError
from surefoot.values.preview import clip

_MOST_BYTES = 90_000  # Of one request's text, which leaves room for its wrapping within 100 KB.
_PROSE = f"{ascii_lowercase} ".encode()
_NO_WORD = re.compile(rb"[a-z]{24,}")  # Such as a gene or a key, which has about twice the tokens of prose.
_TOKENS_AN_IMAGE = 1600
_CHARACTERS_A_SEALED_TOKEN = 4  # Of reasoning that a provider has signed or encrypted.
_LEAST = 40  # Characters that are worth showing.
_REASONING = re.compile(r"<(think|thinking|reasoning)>.*?(</\1>|\Z)", re.DOTALL)
_REASONING_END = re.compile(r"\A.*?^[^\n\"'#]*?</(think|thinking|reasoning)>", re.DOTALL | re.MULTILINE)


def prompt(package: str, name: str, /, **values: object) -> str:
    """The template `prompts/NAME.txt` of a package, filled in."""
    return _template(package, name).substitute(values)


@cache
def _template(package: str, name: str) -> Template:
    return Template(files(f"surefoot.{package}").joinpath("prompts", f"{name}.txt").read_text(encoding="utf-8").strip())


def paragraphs(*parts: str | None) -> str:
    """Join the parts that are not empty with blank lines."""
    return "\n\n".join(filter(None, parts))


def roster(descriptions: Mapping[str, str], size: int) -> str:
    """A list of names with their descriptions, a line each, in about `size` characters."""
    return "\n".join(f"- {name}: {clip(about, size // len(descriptions))}" for name, about in descriptions.items())


def without_reasoning(reply: str) -> str:
    """A reply less what stands in <think> tags. Some servers leave the opening tag out."""
    while (match := _REASONING.search(reply)) and not _is_quoted(reply, match.start()):
        reply = reply[: match.start()] + reply[match.end() :]
    return _REASONING_END.sub("", reply, 1) if "</" in reply else reply


def spoken_so_far(reply: str) -> str:
    """The words of a reply that is still being written, less its reasoning and what may be the start of that."""
    text = without_reasoning(reply).strip() if "<" in reply else reply.strip()
    return re.sub(r"<\w{0,9}\Z", "", text).rstrip()


def _is_quoted(text: str, at: int) -> bool:
    line = text[text.rfind("\n", 0, at) + 1 : at]
    return "(" in line and ('"' in line or "'" in line)


class Room:
    """A request's size budget: what is left of it, in bytes on the wire and in the model's tokens.

    A request that shows previews has a limit in bytes too, to keep it cheap. One with `whole_window` has none.
    """

    def __init__(self, model: Model | None, *, whole_window: bool = False) -> None:
        """With no model it has the usual window, and what must be whole need not fit."""
        self.is_bound = model is not None
        self._name, window = (model.name, model.window) if model else ("", Model.window)
        self._bytes: float = math.inf if whole_window else _MOST_BYTES
        self.tokens: float = window - min(window // 4, 8000)  # The rest is for the reply.

    def part(self, share: float) -> "Room":
        """A room of its own, with this share of what is left."""
        part = copy.copy(self)
        part._bytes, part.tokens = self._bytes * share, self.tokens * share
        return part

    def fits(self, text: str, share: float = 1.0) -> bool:
        """Whether it would take no more than this share of what is left."""
        return self.share_of(text) <= share

    def take(self, text: str) -> str:
        size, tokens = _measure(text)
        self._bytes -= size
        self.tokens -= tokens
        return text

    def take_image(self) -> bool:
        """Whether there was room for it, with as much again left for words."""
        fits = self.tokens >= 2 * _TOKENS_AN_IMAGE
        self.tokens -= fits * _TOKENS_AN_IMAGE
        return fits

    def take_reasoning(self, native: str) -> bool:
        """Whether there was room for a reply in its provider's own form, with as much again left."""
        tokens = len(native) / _CHARACTERS_A_SEALED_TOKEN
        fits = self.tokens >= 2 * tokens
        self.tokens -= fits * tokens
        return fits

    def whole(self, text: str, what: str, share: float = 0.9) -> str:
        """Take text that must not be cut."""
        if text and not self.fits(text, share):
            raise self.refusal(what)
        return self.take(text)

    def refusal(self, what: str) -> ModelError:
        fix = "Make it shorter, give its bulk through a tool, or use a model with a larger window."
        return ModelError(f"A request to {self._name} has no room for {what}: it is too long. {fix}")

    def clipped(self, text: str, share: float) -> str:
        return self.fit(partial(clip, text), share)

    def fit(self, render: Callable[[int], str], share: float) -> str:
        """Take as much as fits in this share. `render` gives its text in about so many characters."""
        most = int(min(self._bytes, 3 * self.tokens) * share)
        # A text that cannot be made short enough is cut.
        for shorten in (render, lambda size: clip(render(most), size)):
            size = most
            while size >= _LEAST:
                if (used := self.share_of(text := shorten(size))) <= share:
                    return self.take(text)
                size = int(size * min(share / used, 0.9))
        return self.take(text) if self.fits(text := render(_LEAST), share) else ""

    def share_of(self, text: str) -> float:
        size, tokens = _measure(text)
        return max(size / max(self._bytes, 1), tokens / max(self.tokens, 1))


def tokens_in(text: str, images: int = 0) -> int:
    return math.ceil(_measure(text)[1]) + images * _TOKENS_AN_IMAGE


def _measure(text: str) -> tuple[int, float]:
    """A text's bytes and estimated tokens. With no tokenizer, a token is three small letters or any other byte."""
    data = json.dumps(text, ensure_ascii=False).encode(errors="backslashreplace")[1:-1]
    dense = len(data.translate(None, _PROSE))
    return len(data), dense + (len(data) - dense + sum(map(len, _NO_WORD.findall(data)))) / 3
