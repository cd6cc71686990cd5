"""Remembers that the default model failed, so that later runs go straight to the smaller one."""

import contextlib
import time
from pathlib import Path

from surefoot.models.local import sources

_REMEMBERED_SECONDS = 24 * 60 * 60


def remember(cause: str) -> None:
    with contextlib.suppress(OSError):  # Forgetting costs only time.
        _record().parent.mkdir(parents=True, exist_ok=True)
        _record().write_text(cause, encoding="utf-8")


def forget() -> None:
    with contextlib.suppress(OSError):
        _record().unlink()


def recent_cause() -> str | None:
    with contextlib.suppress(OSError, ValueError):
        if abs(time.time() - _record().stat().st_mtime) < _REMEMBERED_SECONDS:
            return _record().read_text(encoding="utf-8")
    return None


def _record() -> Path:
    return sources.cache_folder() / "default-failed.txt"
