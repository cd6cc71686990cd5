"""From a model's name to a quantised copy on disk. It runs in the worker."""

import hashlib
import json
import re
import shutil
import zlib
from collections.abc import Callable
from pathlib import Path

from surefoot.errors import SurefootError
from surefoot.models.local import hub, memory, sources
from surefoot.models.local.notices import size
from surefoot.util import atomic

Tell = Callable[..., None]

_MANIFEST = "checksums.json"
_FORMAT = 2  # Of a converted copy. Raise it when conversion changes.
_WORKING_MEMORY = 1_000_000_000  # Besides the weights: the attention cache, and the runtime's own.


def prepare(source: str, tell: Tell) -> Path:
    """Download and convert a model if need be, and give the file to load."""
    from filelock import FileLock, Timeout

    copy = folder_for(source)
    model = Path(source) if sources.is_gguf(source) else copy / sources.MODEL_FILE
    if sources.is_gguf(source) or _is_whole(copy):
        _need_memory(source, model.stat().st_size + _WORKING_MEMORY)
        return model
    download = None if sources.is_folder(source) else hub.find(source)
    copy.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(f"{copy}.lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        tell(kind="notice", text=f"Waiting for another process, which is preparing {source}.")
        lock.acquire()
    try:
        if not _is_whole(copy):
            _make(source, download, copy, tell)
    finally:
        lock.release()
    return model


def forget(folder: str) -> None:
    """Delete the quantised copy of a folder that is about to go."""
    copy = folder_for(folder)
    shutil.rmtree(copy, ignore_errors=True)
    Path(f"{copy}.lock").unlink(missing_ok=True)


def folder_for(source: str) -> Path:
    """The folder for what is made from a model. For one on disk, that holds for one state of its files."""
    identity, path = [source, str(_FORMAT)], Path(source)
    if sources.is_folder(source):
        files = [path] if sources.is_gguf(source) else _files(path)
        identity += sorted(f"{p.name} {p.stat().st_size} {p.stat().st_mtime_ns}" for p in files)
    digest = hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:12]
    return sources.cache_folder() / "-".join([re.sub(r"[^\w.-]", "_", path.name)[:60], digest])


def _make(source: str, download: hub.Download | None, copy: Path, tell: Tell) -> None:
    from surefoot.models.local import convert

    weight = download.total if download else sum(path.stat().st_size for path in Path(source).glob("*.safetensors"))
    _need_memory(source, convert.size_of_copy(weight) + _WORKING_MEMORY)
    _need_disk(
        source, [(copy.parent, convert.size_of_copy(weight)), (hub.cache(), download.missing if download else 0)]
    )
    original = download.fetch(tell) if download else Path(source)
    again = "The saved copy is damaged. " if copy.exists() else ""
    tell(kind="notice", text=f"{again}Quantising {source} into {copy.parent}. This is done once.")
    with atomic.replacing_folder(copy) as partial:
        convert.convert(original, partial)
        (partial / _MANIFEST).write_text(json.dumps(_checksums(partial)), encoding="utf-8")


def _is_whole(copy: Path) -> bool:
    try:
        return bool(json.loads((copy / _MANIFEST).read_bytes()) == _checksums(copy))
    except (OSError, ValueError):
        return False


def _checksums(folder: Path) -> dict[str, int]:
    return {path.name: checksum(path) for path in _files(folder) if path.name != _MANIFEST}


def _files(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if path.is_file() and not path.name.startswith(".")]


def checksum(path: Path) -> int:
    crc = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            crc = zlib.crc32(block, crc)
    return crc


def _need_memory(source: str, needed: int) -> None:
    if needed > (free := memory.free()):
        raise SurefootError(
            f"{source} needs {size(needed)} of memory, and {size(free)} is free: free some, or name a smaller model."
        )


def _need_disk(source: str, wanted: list[tuple[Path, int]]) -> None:
    by_device: dict[int, int] = {}
    for folder, count in wanted:
        existing = next(path for path in (folder, *folder.parents) if path.exists())
        device = existing.stat().st_dev
        needed = by_device[device] = by_device.get(device, 0) + count
        if needed > (free := shutil.disk_usage(existing).free):
            raise SurefootError(
                f"{source} needs {size(needed)} of disk at {folder}, and {size(free)} is free: make room."
            )
