"""The folder that training fills. The model is at its top; `training/` holds what a later command needs to go on."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from surefoot.errors import SurefootError
from surefoot.training.examples import Example
from surefoot.util import atomic

_WORK = "training"
_MARK = ".surefoot"


class Workspace:
    """A training's folder, with its lock and its saved progress."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).expanduser().absolute()
        self.work = self.folder / _WORK

    def check(self, settings: dict[str, Any]) -> None:
        """Raises unless the folder is new, or holds a training with these settings. It writes nothing."""
        if self.folder.exists() and not self.folder.is_dir():
            raise SurefootError(f"{self.folder} is a file. Name a new folder for the model.")
        others = (path for path in self.folder.glob("[!.]*") if path != self.work or any(path.glob("*")))
        if not (self.work / _MARK).exists() and any(others):
            raise SurefootError(f"{self.folder} holds other files. Name a new or empty folder for the model.")
        earlier = self.read("settings") or settings
        if changed := [name for name, value in settings.items() if earlier.get(name) != value]:
            raise SurefootError(
                f"{self.folder} holds a training with other settings ({', '.join(changed)}). "
                "Give the same ones to go on with it, or name a new folder."
            )

    @contextmanager
    def held(self) -> Iterator[None]:
        from filelock import FileLock, Timeout

        self.work.mkdir(parents=True, exist_ok=True)
        (self.work / _MARK).touch()
        try:
            held = FileLock(self.work / "held.lock").acquire(timeout=0)
        except Timeout:
            raise SurefootError(f"Another process is training into {self.folder}.") from None
        with held:
            yield

    def read(self, name: str) -> Any:
        """What was saved under this name, or None."""
        path = self.work / f"{name}.json"
        try:
            return json.loads(path.read_bytes()) if path.exists() else None
        except ValueError:
            raise SurefootError(f"{path} is damaged. Train into a new folder.") from None

    def save(self, name: str, value: Any) -> None:
        atomic.write_text(self.work / f"{name}.json", json.dumps(value, indent=1))

    def examples(self, name: str) -> list[Example] | None:
        return None if (rows := self.read(name)) is None else [Example(**row) for row in rows]

    def save_examples(self, name: str, examples: Sequence[Example]) -> None:
        self.save(name, list(map(asdict, examples)))
