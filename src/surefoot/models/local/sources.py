"""Where a local model comes from: its repository or folder, the note on its training, and the fallback."""

import contextlib
import json
import os
import re
import sys
import time
from collections.abc import Mapping
from pathlib import Path

from surefoot.errors import SurefootError
from surefoot.models.local import hub

DEFAULT = "Qwen/Qwen3-4B-Instruct-2507"
FALLBACK = "HuggingFaceTB/SmolLM3-3B"
SEEING = "HuggingFaceTB/SmolVLM-256M-Instruct"
# Models may allow more, but a longer prompt takes a CPU many minutes, and gigabytes for its attention cache.
MAX_WINDOW = 8192

_MODEL_FILES = ("config.json", "tokenizer.json", "*.safetensors")
_REPOSITORY = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_REMEMBERED_SECONDS = 24 * 60 * 60
_SEEING_TYPES = ("idefics3", "smolvlm")
MODEL_FILE, VISION_FILE = "model.gguf", "mmproj.gguf"  # In a converted copy.
NOTE = "surefoot.json"
_FORMAT = 1  # It stands for the prompt too, which a trained model cannot do without.


def settle(source: str) -> str:
    """A repository's name as it is, or the absolute path of a folder or a GGUF file."""
    folder = Path(source).expanduser()
    if folder.suffix == ".gguf" and folder.is_file():
        return str(folder.absolute())
    if folder.is_dir():
        if lacking := [pattern for pattern in _MODEL_FILES if not any(folder.glob(pattern))]:
            raise SurefootError(f"{source} holds no model, as it lacks {', '.join(lacking)}: name a model's folder.")
        return str(folder.resolve())
    if not _REPOSITORY.fullmatch(source):
        raise SurefootError(
            f"{source!r} is neither a folder, a .gguf file nor a Hugging Face repository such as {FALLBACK}."
        )
    return source


def cache_folder() -> Path:
    """The folder for quantised models."""
    if named := os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA"):
        return Path(named, "surefoot", "models")
    return Path.home() / ("Library/Caches" if sys.platform == "darwin" else ".cache") / "surefoot" / "models"


def is_folder(source: str) -> bool:
    return Path(source).is_absolute()


def is_gguf(source: str) -> bool:
    return is_folder(source) and Path(source).is_file()


def is_seeing(config: Mapping[str, object]) -> bool:
    """Whether a model with this config.json can be shown images."""
    return config.get("model_type") in _SEEING_TYPES


def known(source: str | None) -> tuple[int, bool]:
    """The context window in tokens, and whether the model sees, as far as can be known without a download."""
    if source is None:
        return MAX_WINDOW, False
    if is_gguf(source):
        return MAX_WINDOW, Path(source).with_name(VISION_FILE).exists()
    if (path := Path(source, "config.json") if is_folder(source) else hub.cached_config(source)) is None:
        return MAX_WINDOW, True
    try:
        config = json.loads(path.read_bytes())
        length = config.get("text_config", config).get("max_position_embeddings", MAX_WINDOW)
        return min(MAX_WINDOW, int(length)), is_seeing(config)
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise SurefootError(f"{path} cannot be read ({error}): copy the model again.") from None


def remember_failure(cause: str) -> None:
    """Note that the default model failed, so that later runs go straight to the smaller one."""
    with contextlib.suppress(OSError):  # Forgetting costs only time.
        _failure_record().parent.mkdir(parents=True, exist_ok=True)
        _failure_record().write_text(cause, encoding="utf-8")


def forget_failure() -> None:
    with contextlib.suppress(OSError):
        _failure_record().unlink()


def recent_failure() -> str | None:
    """Why the default model failed, if it did in the last day."""
    with contextlib.suppress(OSError, ValueError):
        if abs(time.time() - _failure_record().stat().st_mtime) < _REMEMBERED_SECONDS:
            return _failure_record().read_text(encoding="utf-8")
    return None


def _failure_record() -> Path:
    return cache_folder() / "default-failed.txt"


def note_text(base: str, tools: Mapping[str, str]) -> str:
    """The note that `surefoot train` leaves beside a model's weights."""
    return json.dumps({"format": _FORMAT, "base": base, "tools": tools}, indent=1)


def tools_of(source: str | None) -> dict[str, str] | None:
    """The tools that the model was trained for, each with its fingerprint. None for any other model."""
    if source is None or not is_folder(source) or not (path := Path(source, NOTE)).exists():
        return None
    try:
        note = json.loads(path.read_bytes())
        if note["format"] > _FORMAT:
            raise SurefootError(f"{source} was trained by a newer Surefoot: upgrade, or train it again.")
        return dict(note["tools"])
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise SurefootError(f"{path} cannot be read ({error}): copy the model again.") from None
