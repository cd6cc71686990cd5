"""Everything that touches mistralrs. It runs in the worker."""

import json
import re
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from surefoot.errors import SurefootError
from surefoot.models.base import ENDED_RULE
from surefoot.models.local import memory, sources

# Of the sizes that keep a small model's quality, this has the fastest kernels on CPUs with AVX2 alone.
QUANTISATION = "Q6K"
_REPLY_TOKENS = 1024  # Unless a request says otherwise.
_TEMPLATE_TOKENS = 8  # What a chat template adds to each message, at most.
_KEPT_PROMPTS = 3  # Prompts whose attention cache is kept, so that a shared prefix is read once.
_MOST_GROWTH = 3_000_000_000
_WORTH_KEEPING = 0.4  # The share of a prompt that must be new for its attention cache to be kept.
_END_MARK = "\x1e"
_ENDLESS_RULE = r"ended: /\x1e{200}/"


def size_of_copy(original: int) -> int:
    """The bytes of a quantised copy, from those of the 16-bit weights."""
    return original // 2


def memory_to_quantise(original: int) -> int:
    return int(original * 1.5) + 300_000_000


def memory_to_run(copy: int) -> int:
    """The bytes that running takes: the weights, their rearrangement for the CPU, and the attention cache."""
    return int(copy * 2.5) + 300_000_000


def quantise(original: Path, target: Path) -> None:
    # Weights are read as BF16 here, because F32 doubles the peak.
    _runner(original, "BF16", {"write_uqff": str(target / "model.uqff")}, in_situ_quant=quantisation(original))


def quantisation(original: Path) -> str:
    """The quantisation for a model.

    Q6K works in blocks of 256. For a model of another width, mistralrs would take a form with no fast kernel.
    """
    try:
        width = int(json.loads((original / "config.json").read_bytes())["hidden_size"])
    except (ValueError, LookupError, TypeError):
        return QUANTISATION
    return "Q8_0" if width % 256 else QUANTISATION


class Runtime:
    """A loaded model."""

    def __init__(self, folder: str) -> None:
        shards = sorted(str(path) for path in Path(folder).glob("*.uqff"))
        self.window = sources.window(folder)
        self._runner = _runner(Path(folder), "F32", {"from_uqff": shards}, prefix_cache_n=_KEPT_PROMPTS)
        self._most_memory = 0
        self._kept: list[str] = []  # The prompts that mistralrs has a cache for.
        self._template_tokens = 0.0  # For each message, in the last prompt that mistralrs counted.

    def is_bloated(self) -> bool:
        """Whether the process has grown so much that it should be replaced.

        On a CPU, mistralrs never drops the attention cache of a finished reply. Only a new process frees them.
        """
        if not self._most_memory:  # Set after the first reply, by when the weights have taken all that they need.
            self._most_memory = memory.used() + min(memory.free() // 2, _MOST_GROWTH)
        return memory.used() > self._most_memory

    def generate(self, order: dict[str, Any], write: Callable[[str], None], stop: threading.Event) -> dict[str, Any]:
        """Stream a reply to `write`, and say how it ended.

        A reply that is broken off leaves no cache. So where little of the prompt is new, the grammar is made to run on
        past its end, and the reply is broken off there.
        """
        messages, grammar = order["messages"], order["grammar"]
        prompt = "".join(f"{message['role']}\0{message['content']}\0" for message in messages)
        known = max((_shared(prompt, kept) for kept in self._kept), default=0)
        if known == len(prompt):  # With nothing new to read, mistralrs would read it all again.
            messages = [*messages[:-1], {**messages[-1], "content": messages[-1]["content"] + "\n"}]
        runs_on = bool(grammar) and ENDED_RULE in grammar and known > len(prompt) * (1 - _WORTH_KEEPING)
        if runs_on:
            grammar = grammar.replace(f"\n{ENDED_RULE}", f"\n{_ENDLESS_RULE}")
        read, reply = sum(self._count(message["content"]) for message in messages), ""
        try:
            request = self._request({**order, "messages": messages, "grammar": grammar}, read)
            # Dropping the stream is what stops the engine.
            for chunk in self._runner.send_chat_completion_request(request):
                if stop.is_set():
                    break
                choice = chunk.choices[0]
                text = choice.delta.content or ""
                piece = text.partition(_END_MARK)[0] if runs_on else text
                if piece:
                    reply += piece
                    write(piece)
                if piece != text:
                    return _ending(read + round(self._template_tokens * len(messages)), self._count(reply) + 1, False)
                if choice.finish_reason:
                    usage = chunk.usage
                    self._kept.append(prompt)
                    self._template_tokens = (usage.prompt_tokens - read) / max(len(messages), 1)
                    return _ending(usage.prompt_tokens, usage.completion_tokens, choice.finish_reason != "stop")
        except ValueError as error:
            raise SurefootError(f"The local model failed: {_one_line(error)}") from None
        raise SurefootError("The local model stopped before the end of its reply.")

    def _request(self, order: dict[str, Any], read: int) -> Any:
        from mistralrs import ChatCompletionRequest

        room = self.window - read - _TEMPLATE_TOKENS * (len(order["messages"]) + 1)
        if room <= 0:
            raise SurefootError(
                f"The prompt is too long for the local model's {self.window} tokens: shorten it, or name another model."
            )
        sampling: dict[str, Any] = {"top_k": 1}
        if order["temperature"]:
            sampling = {"temperature": order["temperature"], "top_k": 40}
        return ChatCompletionRequest(
            messages=order["messages"],
            model="default",
            stream=True,
            max_tokens=min(order["max_tokens"] or _REPLY_TOKENS, room),
            grammar=order["grammar"],
            grammar_type="lark" if order["grammar"] else None,
            enable_thinking=False,
            **sampling,
        )

    def _count(self, text: str) -> int:
        if len(text) > self.window * 100:  # No token is that long, so there is no need to count.
            return self.window
        return len(self._runner.tokenize_text(text, False, None)) if text else 0


def _shared(one: str, other: str) -> int:
    """How many characters they begin with alike."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (left, right) in pairs if left != right), min(len(one), len(other)))


def _ending(input_tokens: int, output_tokens: int, cut_off: bool) -> dict[str, Any]:
    return {"input_tokens": input_tokens, "output_tokens": output_tokens, "cut_off": cut_off}


def _runner(folder: Path, dtype: str, files: dict[str, Any], **options: Any) -> Any:
    from mistralrs import ModelDType, Runner, Which

    try:
        which: Any = Which.Plain(str(folder), dtype=getattr(ModelDType, dtype), **files)
        return Runner(which, token_source="none", **options)
    except ValueError as error:
        raise SurefootError(f"The model in {folder} cannot be loaded ({_one_line(error)}): name another.") from None


def _one_line(error: Exception) -> str:
    return " ".join(re.split(r"\n +0: ", str(error))[0].split())[:300]  # Less any Rust backtrace.
