"""The file of model replies that `--record` writes and `--replay` reads."""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from surefoot.errors import SurefootError
from surefoot.models.base import Model, Usage
from surefoot.text import read_text
from surefoot.util import atomic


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
    """What prompts depend on."""

    window: int = Model.window
    small: bool = False
    trained_for: dict[str, str] | None = None
    refuses_overflow: bool = False

    @classmethod
    def of(cls, model: Model) -> "Traits":
        trained_for = None if model.trained_for is None else dict(model.trained_for)
        return cls(model.window, model.small, trained_for, model.refuses_overflow)


@dataclass(kw_only=True)
class Take:
    """The calls of one run of one case."""

    case: str
    goal: str
    model: str
    strategy: str
    repeat: int
    models: dict[str, Traits] = field(default_factory=dict)
    calls: list[Call] = field(default_factory=list)


@dataclass
class _File:
    surefoot_recording: Literal[1]
    runs: list[Take]


def read_recording(path: str) -> list[Take]:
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


def add_to_recording(path: str, takes: Iterable[Take]) -> None:
    """Each takes the place of an earlier one of the same run. The others stay."""
    earlier = read_recording(path) if os.path.lexists(path) else []
    runs = {(take.model, take.strategy, take.case, take.repeat): take for take in (*earlier, *takes)}
    data = TypeAdapter(_File).dump_python(_File(1, [runs[key] for key in sorted(runs)]), exclude_defaults=True)
    atomic.write_text(path, json.dumps(data, ensure_ascii=False, indent=1) + "\n")


def require_writable(path: str) -> None:
    """So that no model is paid for results that cannot be kept."""
    place = Path(os.path.realpath(path))
    folder = next(each for each in place.parents if each.exists())
    if (place.exists() and not place.is_file()) or not folder.is_dir() or not os.access(folder, os.W_OK):
        raise SurefootError(f"Cannot write {path}. Name a file in a folder that you may write in.")
