"""Editing a plan in the user's editor. The file stays until the run has taken it, so no edit is lost."""

import os
import shlex
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from surefoot.errors import SurefootError
from surefoot.journal import DEFAULT_LOCATION
from surefoot.journal.locations import is_postgres
from surefoot.run import Request, Run
from surefoot.text import read_text


class Draft:
    def __init__(self, store: str, run: Run, request: Request) -> None:
        folder = Path(DEFAULT_LOCATION if is_postgres(store) else store).absolute().parent
        folder = Path(tempfile.gettempdir()) if store == ":memory:" else folder
        self.path = folder / f"plan-{run.id}-{request.id}.py"
        self._original = request.plan or run.plan or ""

    def edit(self) -> str:
        """Raises unless the person has saved a change: leaving the editor is no way of saying yes."""
        editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or ("notepad" if os.name == "nt" else "vi")
        try:
            self.path.parent.mkdir(mode=0o700, exist_ok=True)
            with suppress(FileExistsError), open(self.path, "x", encoding="utf-8", opener=_privately) as file:
                file.write(self._original)
        except OSError as error:
            raise SurefootError(f"Cannot write {self.path}: {error.strerror}. Give the plan with --plan.") from None
        try:
            status = subprocess.call([*shlex.split(editor, posix=os.name != "nt"), str(self.path)])
        except (OSError, ValueError):
            raise SurefootError(f"Cannot start the editor {editor!r}. Set EDITOR to one that you have.") from None
        if status:
            raise SurefootError(f"The editor ended with status {status}, so nothing is decided.")
        text = read_text(self.path)
        if text.strip() == self._original.strip():
            self.discard()
            raise SurefootError("The plan was not changed, so nothing is decided. To run it as it is, approve it.")
        return text

    def discard(self) -> None:
        with suppress(OSError):
            self.path.unlink()


def _privately(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
