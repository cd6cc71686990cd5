"""Everything that touches mistralrs. It runs in the worker."""

import re
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from surefoot.errors import SurefootError
from surefoot.models.local import memory, sources

# Of the sizes that keep a small model's quality, this has fast kernels on CPUs with AVX2 alone; Q8_0 has not.
QUANTISATION = "Q6K"
_REPLY_TOKENS = 1024  # Unless a request says otherwise.
_TEMPLATE_TOKENS = 8  # What a chat template adds to each message, at most.
_KEPT_PROMPTS = 3  # Prompts whose attention cache is kept, so that a shared prefix is read once.
_MOST_GROWTH = 8_000_000_000


def size_of_copy(original: int) -> int:
    """Bytes, from those of the 16-bit weights."""
    return original // 2


def memory_to_quantise(original: int) -> int:
    return int(original * 1.5) + 300_000_000


def memory_to_run(copy: int) -> int:
    """The weights, their rearrangement for the CPU, and the attention cache."""
    return int(copy * 2.5) + 300_000_000


def quantise(original: Path, target: Path) -> None:
    # Weights are read as BF16 here, because F32 doubles the peak.
    _runner(original, "BF16", {"write_uqff": str(target / "model.uqff")}, in_situ_quant=QUANTISATION)


class Runtime:
    def __init__(self, folder: str) -> None:
        shards = sorted(str(path) for path in Path(folder).glob("*.uqff"))
        self.window = sources.window(folder)
        self._runner = _runner(Path(folder), "F32", {"from_uqff": shards}, prefix_cache_n=_KEPT_PROMPTS)
        self._most_memory = 0

    def is_bloated(self) -> bool:
        """On a CPU, mistralrs never drops a prompt's attention cache. Only a new process frees them."""
        if not self._most_memory:  # Set after the first reply, by when the weights have taken all that they need.
            self._most_memory = memory.used() + min(memory.free() // 2, _MOST_GROWTH)
        return memory.used() > self._most_memory

    def generate(self, order: dict[str, Any], write: Callable[[str], None], stop: threading.Event) -> dict[str, Any]:
        """Stream a reply to `write`, and say how it ended."""
        try:
            # Dropping the stream is what stops the engine.
            for chunk in self._runner.send_chat_completion_request(self._request(order)):
                if stop.is_set():
                    break
                choice = chunk.choices[0]
                if choice.delta.content:
                    write(choice.delta.content)
                if choice.finish_reason:
                    return {
                        "input_tokens": chunk.usage.prompt_tokens,
                        "output_tokens": chunk.usage.completion_tokens,
                        "cut_off": choice.finish_reason != "stop",
                    }
        except ValueError as error:
            raise SurefootError(f"The local model failed: {_one_line(error)}") from None
        raise SurefootError("The local model stopped before the end of its reply.")

    def _request(self, order: dict[str, Any]) -> Any:
        from mistralrs import ChatCompletionRequest

        sampling: dict[str, Any] = {"top_k": 1}
        if order["temperature"]:
            sampling = {"temperature": order["temperature"], "top_k": 40}
        return ChatCompletionRequest(
            messages=order["messages"],
            model="default",
            stream=True,
            max_tokens=min(order["max_tokens"] or _REPLY_TOKENS, self._room(order["messages"])),
            grammar=order["grammar"],
            grammar_type="lark" if order["grammar"] else None,
            enable_thinking=False,
            **sampling,
        )

    def _room(self, messages: list[dict[str, str]]) -> int:
        used = _TEMPLATE_TOKENS
        for message in messages:
            text = message["content"]
            if len(text) > self.window * 100:  # No token is that long, so there is no need to count.
                used += self.window
            elif text:
                used += len(self._runner.tokenize_text(text, False, None)) + _TEMPLATE_TOKENS
        if used >= self.window:
            raise SurefootError(
                f"The prompt is too long for the local model's {self.window} tokens: shorten it, or name another model."
            )
        return self.window - used


def _runner(folder: Path, dtype: str, files: dict[str, Any], **options: Any) -> Any:
    from mistralrs import ModelDType, Runner, Which

    try:
        which: Any = Which.Plain(str(folder), dtype=getattr(ModelDType, dtype), **files)
        return Runner(which, token_source="none", **options)
    except ValueError as error:
        raise SurefootError(f"The model in {folder} cannot be loaded ({_one_line(error)}): name another.") from None


def _one_line(error: Exception) -> str:
    return " ".join(re.split(r"\n +0: ", str(error))[0].split())[:300]  # Less any Rust backtrace.
