"""Prompts come from text files, and are kept within what a model can take."""

import json
import re
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from string import Template

from surefoot.models.base import Model, ModelError

MOST_BYTES = 90_000  # Of one request's text, which leaves room for its wrapping within 100 KB.
_DENSE = re.compile(r"[^A-Za-z ]")
_REASONING = re.compile(r"<(think|thinking|reasoning)>.*?(</\1>|\Z)", re.DOTALL)
_REASONING_END = re.compile(r"\A.*?^[^\n\"'#]*?</(think|thinking|reasoning)>", re.DOTALL | re.MULTILINE)


def prompt(package: str, name: str, /, **values: object) -> str:
    return _template(package, name).substitute(values)


@cache
def _template(package: str, name: str) -> Template:
    return Template(files(f"surefoot.{package}").joinpath("prompts", f"{name}.txt").read_text(encoding="utf-8").strip())


def paragraphs(*parts: str | None) -> str:
    return "\n\n".join(filter(None, parts))


def without_reasoning(reply: str) -> str:
    """Less what stands in <think> tags. Some servers leave the opening tag out."""
    while (match := _REASONING.search(reply)) and not _is_quoted(reply, match.start()):
        reply = reply[: match.start()] + reply[match.end() :]
    return _REASONING_END.sub("", reply, 1) if "</" in reply else reply


def _is_quoted(text: str, at: int) -> bool:
    line = text[text.rfind("\n", 0, at) + 1 : at]
    return "(" in line and ('"' in line or "'" in line)


class Room:
    """What is left of one request. A token is taken for three letters, or one of anything else."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._tokens = model.window - min(model.window // 4, 8000)  # The rest is for the reply.
        self.left = min(MOST_BYTES, 3 * self._tokens)

    def cost(self, text: str) -> int:
        size = len(json.dumps(text, ensure_ascii=False).encode(errors="replace"))
        if self._tokens >= MOST_BYTES or size > 3 * MOST_BYTES:
            return size
        return size + 2 * len(_DENSE.findall(text))

    def take(self, text: str, what: str = "") -> str:
        """Text that must go in whole. With `what`, it is an error if it cannot."""
        self.left -= self.cost(text)
        if self.left < 0 and what:
            raise ModelError(f"{what} too long for {self._model.name}. Shorten it, or give the bulk through a tool.")
        return text

    def fit(self, render: Callable[[int], str], share: float = 1.0) -> str:
        """`render` gives its text in about so many characters."""
        allowed = size = max(int(self.left * share), 0)
        while (cost := self.cost(text := render(size))) > allowed:
            if size < 50:
                return ""
            size = int(size * min(allowed / cost, 0.9))
        return self.take(text)
