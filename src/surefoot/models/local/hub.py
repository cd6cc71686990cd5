"""Downloads from Hugging Face, into its usual cache."""

import fnmatch
import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from surefoot.errors import SurefootError
from surefoot.models.local.notices import size

_WANTED = ("model*.safetensors*", "*config.json", "tokenizer.json", "chat_template.*")
_TIMEOUT = 5  # Seconds to wait for word of a model.


@dataclass(frozen=True)
class Download:
    """A model's revision, and those of its files that the cache lacks."""

    repository: str
    revision: str
    total: int
    lacking: dict[str, int]

    @property
    def missing(self) -> int:
        return sum(self.lacking.values())

    def fetch(self, tell: Callable[..., None]) -> Path:
        """Download what is lacking, and give the folder that holds the model's files."""
        from huggingface_hub import hf_hub_download

        if self.lacking:
            tell(kind="notice", text=f"Downloading {self.repository} ({size(self.missing)}) into {cache()}.")
        done = 0
        for name, count in self.lacking.items():
            bar = _bar(tell, done, self.missing)
            try:
                hf_hub_download(self.repository, name, revision=self.revision, tqdm_class=bar)
            except Exception as error:  # Each transport has its own.
                raise SurefootError(
                    f"The download of {self.repository} broke off ({_why(error)}): try again."
                ) from None
            done += count
            tell(kind="progress", done=done, total=self.missing)
        return _snapshots(self.repository) / self.revision


def cache() -> Path:
    """Hugging Face's cache folder."""
    from huggingface_hub import constants

    return Path(constants.HF_HUB_CACHE).absolute()


def cached_config(repository: str) -> Path | None:
    """A model's config.json, if it has been downloaded."""
    return next(_snapshots(repository).glob("*/config.json"), None)


def find(repository: str) -> Download:
    """Find out what there is to fetch. A model that is in the cache needs no network."""
    for folder in sorted(_snapshots(repository).glob("*"), key=lambda path: -path.stat().st_mtime):
        if _is_complete(folder):
            return Download(repository, folder.name, sum(p.stat().st_size for p in folder.glob("*.safetensors")), {})
    try:
        revision, sizes = _listing(repository)
    except Exception as error:  # Each transport has its own.
        raise SurefootError(
            f"{repository} cannot be had from Hugging Face ({_why(error)}): check the name and the network."
        ) from None
    if "tokenizer.json" not in sizes or not fnmatch.filter(sizes, "*.safetensors"):
        raise SurefootError(f"{repository} lacks safetensors weights or tokenizer.json: name a model that has them.")
    folder = _snapshots(repository) / revision
    # Weights come last, so that a folder with all its weights has everything.
    names = sorted((name for name in sizes if not (folder / name).exists()), key=lambda n: n.endswith(".safetensors"))
    return Download(repository, revision, sum(sizes.values()), {name: sizes[name] for name in names})


def _listing(repository: str) -> tuple[str, dict[str, int]]:
    from huggingface_hub import get_hf_file_metadata, hf_hub_url, model_info

    info = model_info(repository, files_metadata=True, timeout=_TIMEOUT)
    sizes = {}
    for file in info.siblings or ():
        if "/" not in file.rfilename and any(fnmatch.fnmatch(file.rfilename, pattern) for pattern in _WANTED):
            url = hf_hub_url(repository, file.rfilename, revision=info.sha)
            sizes[file.rfilename] = file.size or get_hf_file_metadata(url, timeout=60).size or 0  # Mirrors omit sizes.
    return str(info.sha), sizes


def _snapshots(repository: str) -> Path:
    return cache() / f"models--{repository.replace('/', '--')}" / "snapshots"


def _is_complete(folder: Path) -> bool:
    index = folder / "model.safetensors.index.json"
    weights = set(json.loads(index.read_bytes())["weight_map"].values()) if index.exists() else {"model.safetensors"}
    return all((folder / n).exists() for n in (*weights, "config.json", "tokenizer.json", "tokenizer_config.json"))


def _why(error: Exception) -> str:
    status = getattr(getattr(error, "response", None), "status_code", None)
    if status in (401, 404):
        return "there is no such model, or it is private"
    return f"HTTP {status}" if status else type(error).__name__


def _bar(tell: Callable[..., None], before: int, total: int) -> Any:
    """A tqdm that reports to the parent and draws nothing."""
    from tqdm import tqdm  # type: ignore[import-untyped]

    class Bar(tqdm):  # type: ignore[misc]
        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(disable=True)
            self.n, self.total, self._told = options.get("initial") or 0, options.get("total"), 0.0

        def update(self, n: int = 1) -> None:
            self.n += n
            if time.monotonic() - self._told > 0.2:
                self._told = time.monotonic()
                tell(kind="progress", done=before + self.n, total=total)

        def update_transfer(self, *arguments: Any, **options: Any) -> None:
            """With these methods present, a Xet download makes no second bar."""

        set_transfer_postfix_str = set_postfix_str = update_transfer

    return Bar
