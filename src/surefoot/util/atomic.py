"""Atomic writes: a kill or a full disk leaves the old file or the new one, never a part of either."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from surefoot.errors import SurefootError


@contextmanager
def replacing(path: Path, *, draft: Path | None = None, mode_if_new: int = 0o666) -> Iterator[BinaryIO]:
    """Open a draft that replaces `path`, in one step and durably, if the block ends well.

    The file keeps its mode and, where allowed, its owner. Name the `draft` to be able to find it after a kill.
    """
    old = path.stat() if path.exists() else None
    draft = draft or path.with_name(f".surefoot-{os.urandom(6).hex()}.tmp")
    draft.unlink(missing_ok=True)
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600 if old else mode_if_new)) as file:
            yield file
            file.flush()
            if old:
                with suppress(OSError, AttributeError):
                    os.chown(draft, old.st_uid, old.st_gid)
                draft.chmod(stat.S_IMODE(old.st_mode))
            os.fsync(file.fileno())
        os.replace(draft, path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
    sync_folder(path.parent)


def write_text(path: str | Path, text: str) -> None:
    """Write a file atomically, in UTF-8. It makes the folders above it, and writes through a link."""
    data = text.encode(errors="backslashreplace")
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # A pipe or a terminal cannot be replaced.
            Path(path).write_bytes(data)
            return
        place = Path(os.path.realpath(path))
        place.parent.mkdir(parents=True, exist_ok=True)
        with replacing(place) as file:
            file.write(data)
    except OSError as error:
        raise SurefootError(f"Cannot write {path}: {error.strerror}. Check the path.") from None


@contextmanager
def replacing_folder(path: Path) -> Iterator[Path]:
    """Make an empty folder that takes the place of `path` if the block ends well. A kill may leave neither."""
    draft = path.with_name(f"{path.name}.partial")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    try:
        yield draft
        shutil.rmtree(path, ignore_errors=True)
        draft.rename(path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def sync_folder(folder: Path) -> None:
    """Make a change to a folder's entries durable."""
    with suppress(OSError):  # Windows and some network file systems cannot sync a folder.
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)
