"""The model that training starts from."""

import shutil
from functools import cached_property
from pathlib import Path

from surefoot.errors import SurefootError
from surefoot.models.base import Message, ModelError, Request
from surefoot.models.local import LocalModel, host, hub, memory, sources
from surefoot.models.local.notices import size
from surefoot.training.progress import Progress
from surefoot.util.blocking import wait_for
from surefoot.util.extras import require

_WORKING_MEMORY = 3_500_000_000  # The libraries, and a batch's activations.


class Base:
    """`name` is a Hugging Face repository or a folder."""

    def __init__(self, name: str) -> None:
        require("train", "torch", "peft", "trl", "mistralrs", "huggingface_hub", purpose="Training")
        self.source = sources.settle(name.removeprefix("local:"))

    @cached_property
    def _download(self) -> hub.Download | None:
        return None if sources.is_folder(self.source) else hub.find(self.source)

    def check_room(self, folder: Path) -> None:
        """It downloads nothing. On a CPU, weights take twice their size on disk, and merging them takes that again."""
        files = Path(self.source).glob("*.safetensors")
        weight = self._download.total if self._download else sum(path.stat().st_size for path in files)
        self._need("memory", 2 * weight + _WORKING_MEMORY, memory.free())
        existing = next(path for path in (folder, *folder.parents) if path.exists())
        self._need(f"disk at {existing}", 4 * weight, shutil.disk_usage(existing).free)
        from surefoot.training.fitting import free_on_gpu

        if (on_gpu := free_on_gpu()) is None:
            self._need("memory", 3 * weight + _WORKING_MEMORY, memory.free())
        else:
            self._need("the GPU's memory", 2 * weight + _WORKING_MEMORY, on_gpu)

    def _need(self, what: str, needed: int, free: int) -> None:
        if needed > free:
            raise SurefootError(
                f"Training {self.source} needs {size(needed)} of {what}, and {size(free)} is free. "
                "Free some, or name a smaller model with --base."
            )

    def check_runs(self) -> None:
        """Hours would be lost on a kind of model that the local runtime cannot serve."""
        try:
            wait_for(LocalModel(self.source).complete(Request("", [Message("user", "Hello")], max_tokens=1)))
        except ModelError as error:
            raise SurefootError(str(error)) from None
        finally:
            host.release(self.source)

    def folder(self, progress: Progress) -> Path:
        def tell(kind: str, text: str = "", done: int = 0, total: int = 0) -> None:
            if kind == "notice":
                progress.say(text)

        return Path(self.source) if sources.is_folder(self.source) else hub.find(self.source).fetch(tell)
