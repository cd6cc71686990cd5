"""Files that come with a message, as values that a plan finds bound."""

import mimetypes
import os
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Any

from surefoot import events as e
from surefoot.engine.session import Setup
from surefoot.errors import SurefootError
from surefoot.plan import library
from surefoot.text import decode
from surefoot.tools.names import identifier
from surefoot.values.codec import same
from surefoot.values.types import Image

LARGEST = 20_000_000  # Bytes, of all of one message's files.
MOST = 20
_TEXT = re.compile(r"text/.*|application/(.*\+)?(json|xml|yaml|toml|sql|javascript|x-sh)")


@dataclass(frozen=True)
class Attachment:
    """A file that is not on disk, such as an upload. `media_type` is by default what its name says."""

    name: str
    data: bytes = field(repr=False)
    media_type: str | None = None


def attach(started: e.RunStarted, given: Iterable[Any], setup: Setup) -> None:
    """Binds each file's text, or else its bytes as an Image, to a name made from the file's. It may read files."""
    taken = library.BUILTINS.union(library.MODULES, setup.catalog.reserved, setup.catalog.spellings, ["previous"])
    for name, (file, value) in _attached(given, taken).items():
        if is_visible(value) and started.plan is None and not (model := setup.models.chain("planner")[0].model).sees:
            raise SurefootError(f"{model.name} cannot see the attachment {file!r}. Use a model that can.")
        started.inputs[name], started.attachments[name] = setup.secrets.scrub(value), setup.secrets.scrub(file)


def are_attached(started: e.RunStarted, given: Iterable[Any], setup: Setup) -> bool:
    """Whether these are the files that a run began with."""
    stored = [[file, started.inputs[name]] for name, file in started.attachments.items()]
    return same(stored, setup.secrets.scrub([list(each) for each in _attached(given, ()).values()]))


def _attached(given: Iterable[Any], taken: Collection[str]) -> dict[str, tuple[str, Any]]:
    if isinstance(given, str | bytes | os.PathLike | Image | Attachment) or not isinstance(given, Iterable):
        raise SurefootError("attachments takes a list of paths, Attachments and Images.")
    found: dict[str, tuple[str, Any]] = {}
    room = LARGEST
    for count, each in enumerate(given, 1):
        file = read_attachment(each, room)
        if (room := room - len(file.data)) < 0 or count > MOST:
            raise SurefootError(f"With {file.name!r}, the attachments pass the limit of {MOST} files or 20 MB.")
        name = stem = identifier(re.sub(r"\W+", "_", PurePath(file.name).stem.lower()).strip("_")[:40] or "file")
        while name in taken or name in found:
            name = f"{stem}_file" if name == stem else f"{name}_{count}"
        found[name] = file.name, _value(file)
    return found


def read_attachment(given: Any, room: int) -> Attachment:
    if isinstance(given, Image):
        return Attachment("image" + (mimetypes.guess_extension(given.media_type) or ""), given.data, given.media_type)
    if isinstance(given, Attachment) and isinstance(given.name, str) and isinstance(given.data, bytes):
        return given
    if not isinstance(given, str | os.PathLike):
        raise SurefootError(f"An attachment is a path, an Attachment(name, bytes) or an Image, not {given!r:.80}.")
    try:
        with Path(given).open("rb") as file:
            return Attachment(Path(given).name, file.read(room + 1))
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise SurefootError(f"The attachment {os.fspath(given)!r:.200} cannot be read: {cause}.") from None


def _value(file: Attachment) -> Any:
    kind = file.media_type or mimetypes.guess_type(file.name)[0]
    if _TEXT.fullmatch(kind.partition(";")[0]) if kind else b"\0" not in file.data:
        return decode(file.data)
    return Image(file.data, kind or "application/octet-stream")


def is_visible(value: Any) -> bool:
    """Whether a model that can see is shown it."""
    return isinstance(value, Image) and value.media_type.startswith(("image/", "application/pdf"))
