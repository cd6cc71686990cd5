"""Everything that touches llama.cpp, through xllamacpp. It runs in the worker."""

import contextlib
import hashlib
import os
import secrets
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import httpx2
import psutil

from surefoot.errors import SurefootError
from surefoot.models.local import sources, weights

_REPLY_TOKENS = 1024  # Unless a request says otherwise.
_SAVED_PROMPTS = 6
_TEMPLATE = {"chat_template_kwargs": {"enable_thinking": False}}
_PLAIN_SYSTEM = "/system_override"  # SmolLM3's template then leaves out the date, which would outdate a saved prompt.


class Runtime:
    """A loaded model. What it has read of a prompt's standing part is saved in the folder `prompts`."""

    def __init__(self, model: Path, prompts: Path) -> None:
        import xllamacpp  # type: ignore[import-untyped]

        vision = model.with_name(sources.VISION_FILE)
        self.sees = vision.exists()
        self._prompts = prompts
        self._standing: list[Any] = []  # The messages that the last prompt began with.
        key = secrets.token_hex()
        prompts.mkdir(0o700, parents=True, exist_ok=True)  # A saved prompt holds the declarations of the user's tools.
        options = xllamacpp.CommonParams()
        options.model.path, options.mmproj.path = str(model), str(vision) if self.sees else ""
        options.slot_save_path = f"{prompts}{os.sep}"
        options.api_keys = [key]  # It always listens on a loopback port, which other users could reach.
        options.n_ctx, options.cache_ram_mib = sources.MAX_WINDOW, 0
        options.cpuparams.n_threads = options.cpuparams_batch.n_threads = _threads()
        # The weights are rearranged for the CPU as they load, so a mapped file would hold them a second time.
        options.load_mode = xllamacpp.llama_load_mode.LLAMA_LOAD_MODE_NONE
        options.force_pure_content_parser = True
        options.warmup = options.fit_params = options.ui = False
        options.verbosity = 1
        try:
            self._server = xllamacpp.Server(options)
        except RuntimeError:
            raise SurefootError(f"The model in {model} cannot be loaded by llama.cpp: name another.") from None
        headers = {"Authorization": f"Bearer {key}"}
        self._http = httpx2.Client(
            base_url=self._server.listening_address, headers=headers, trust_env=False, verify=False, timeout=None
        )
        properties = self._http.get("/props").json()
        self.window: int = properties["default_generation_settings"]["n_ctx"]
        self._takes_plain_system = _PLAIN_SYSTEM in properties["chat_template"]

    def generate(self, order: dict[str, Any], write: Callable[[str], None], stop: threading.Event) -> dict[str, Any]:
        """Stream a reply to `write`, and say how it ended."""
        messages = order["messages"]
        if self._takes_plain_system and messages[0]["role"] == "system":
            messages[0]["content"] += f" {_PLAIN_SYSTEM}"
        self._recall(messages[: order["standing"]], stop)
        settings = {"max_tokens": order["max_tokens"] or _REPLY_TOKENS, "temperature": order["temperature"] or 0}
        if order["grammar"]:
            settings["grammar"] = _enforceable(order["grammar"])
        return self._chat({"messages": messages, **settings}, write, stop)

    def _recall(self, standing: list[Any], stop: threading.Event) -> None:
        """Load the attention cache of these opening messages, or make and save it. A CPU reads slowly."""
        held, self._standing = self._standing, []
        if standing and standing != held and not self.sees:  # llama.cpp saves none for a model that sees.
            request = {"messages": [*standing, {"role": "user", "content": ""}], "max_tokens": 1}
            key = hashlib.sha256(self._http.post("/apply-template", json=request | _TEMPLATE).content).hexdigest()[:32]
            with contextlib.suppress(OSError):  # The disk may be full, or another process may be tidying the folder.
                if not self._restore(key):
                    self._chat(request, lambda _: None, stop)
                    self._save(key)
        self._standing = standing

    def _restore(self, key: str) -> bool:
        for saved in self._prompts.glob(f"{key}.*"):
            if saved.suffix == f".{weights.checksum(saved)}" and self._slot("restore", saved):  # It aborts on damage.
                saved.touch()
                return True
        return False

    def _save(self, key: str) -> None:
        if self._slot("save", draft := self._prompts / f"draft-{os.getpid()}"):
            draft.replace(self._prompts / f"{key}.{weights.checksum(draft)}")
        draft.unlink(missing_ok=True)
        for old in sorted(self._prompts.iterdir(), key=os.path.getmtime)[:-_SAVED_PROMPTS]:
            old.unlink()

    def _slot(self, action: str, file: Path) -> bool:
        return self._http.post("/slots/0", params={"action": action}, json={"filename": file.name}).is_success

    def _chat(self, request: dict[str, Any], write: Callable[[str], None], stop: threading.Event) -> dict[str, Any]:
        seen: dict[str, Any] = {}

        def receive(chunks: Any) -> bool:
            for chunk in chunks if isinstance(chunks, list) else [chunks]:
                seen.update(chunk)
                for choice in chunk.get("choices", ()):
                    seen["finish"] = choice["finish_reason"]
                    if piece := choice["delta"].get("content"):
                        write(piece)
            return stop.is_set()

        # With its progress reported, a long prompt can be stopped too.
        streaming = {"stream": True, "stream_options": {"include_usage": True}, "return_progress": True}
        self._server.handle_chat_completions(request | streaming | _TEMPLATE, receive)
        if (error := seen.get("error", seen)).get("type") == "exceed_context_size_error":
            raise SurefootError(
                f"The prompt is too long for the local model's {self.window} tokens: shorten it, or name another model."
            )
        if "usage" not in seen:
            raise SurefootError(f"The local model failed: {_one_line(error.get('message', 'it stopped early'))}")
        tokens = {"input_tokens": seen["usage"]["prompt_tokens"], "output_tokens": seen["usage"]["completion_tokens"]}
        return {**tokens, "cut_off": seen["finish"] != "stop"}


def _enforceable(grammar: str) -> str:
    """The grammar as llama.cpp takes it. Given one with a fault, it would write as if there were none."""
    from llguidance import LLMatcher

    if fault := LLMatcher.validate_grammar(LLMatcher.grammar_from_lark(grammar)):
        raise SurefootError(f"The local model failed, as its grammar has a fault: {_one_line(fault)}")
    return f"%llguidance {{}}\n{grammar}"


def _threads() -> int:
    """One for each core that this process may use, unless OMP_NUM_THREADS says otherwise."""
    if (named := os.environ.get("OMP_NUM_THREADS", "")).isdigit() and int(named):
        return int(named)
    cores = psutil.cpu_count(logical=False) or 1
    return min(cores, len(os.sched_getaffinity(0))) if hasattr(os, "sched_getaffinity") else cores


def _one_line(text: str) -> str:
    return " ".join(text.split())[:300]
