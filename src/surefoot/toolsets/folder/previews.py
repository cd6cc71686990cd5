"""Previews of writes: each file's diff, against what the earlier changes of the same set will have made of it."""

from collections.abc import Callable
from pathlib import Path

from surefoot.errors import SurefootError
from surefoot.text import decoded
from surefoot.tools.context import Preview, PreviewContext
from surefoot.toolsets.folder.diffs import unified
from surefoot.toolsets.folder.paths import Folder

AFTER_COMMAND = "surefoot: after a command"  # A key of a context's notes. Each file's path is another.
_LARGEST = 1_000_000  # Bytes of a file that is compared.
_PICTURE = b"\0\0\0picture"  # Stands for one that is not yet drawn.


class _NoDiff(SurefootError):
    """Why a file that can be written cannot be compared."""


class Previews:
    """The previews of the tools that write one folder's files."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    def of_text(
        self,
        tool: str,
        name: str,
        context: PreviewContext,
        make: Callable[[bytes | None], bytes],
        pieces: tuple[str, str],
        overwrites: bool = False,
    ) -> Preview:
        """`make` gives the file's bytes from those that it had, which it does not need if it `overwrites`.

        Where the file cannot be compared, the diff is that of `pieces`: the old and the new text in the call itself.
        """
        try:
            path = self._target(name, context)
            before = self._held(path, context)
            context.notes[path] = after = make(before)
            old, new = self._text(before), self._text(after)
            lines = unified(_on_one_line(self._folder.name(path)), old, new)
            remark = "new file" if before is None else "no change" if before == after else ""
            remark = remark or "only its encoding changes" * (old == new)
        except (SurefootError, OSError) as error:
            if isinstance(error, _NoDiff) and overwrites:
                context.notes[path] = make(None)
            lines = unified(_on_one_line(name), *pieces)
            remark = str(error) if isinstance(error, _NoDiff) else f"expected to fail: {error}"
        added, removed = (sum(line.startswith(mark) for line in lines[2:]) for mark in "+-")
        remarks = "; ".join(filter(None, [remark, context.notes.get(AFTER_COMMAND) and "a command comes first"]))
        return Preview(f"{tool}({name!r})  +{added} -{removed}" + f"  ({remarks})" * bool(remarks), "".join(lines))

    def of_picture(self, name: str, context: PreviewContext) -> str:
        """What becomes of the file."""
        path = self._target(name, context)
        exists = path in context.notes or path.exists()
        context.notes[path] = _PICTURE
        return "replaces the file" if exists else "new file"

    def _target(self, name: str, context: PreviewContext) -> Path:
        if self not in context.notes:  # Once a set is enough, as the write itself looks again.
            context.notes[self] = True
            self._folder.protection.refresh()
        return self._folder.target(name)

    def _held(self, path: Path, context: PreviewContext) -> bytes | None:
        held: bytes | None = context.notes.get(path)
        if held is None and not path.exists():
            return None
        if (size := path.stat().st_size if held is None else len(held)) > _LARGEST:
            raise _NoDiff(f"the file has {size:,} bytes, which are not compared")
        return path.read_bytes() if held is None else held

    def _text(self, data: bytes | None) -> str | None:
        try:
            return None if data is None else decoded(data, self._folder.encoding).text
        except SurefootError:
            raise _NoDiff("a binary file, which is not compared") from None


def _on_one_line(name: str) -> str:
    """So that no part of a file's name can pass for a line of its diff."""
    return repr(name)[1:-1]
