"""What came with a cloned repository is a stranger's, and sets nothing until the user has said that it may.

A surefoot.toml can run code and approve changes, and so can a store, which names its runs' tools files. The record
of trust is in the user's own folder of settings, where no repository can put one.
"""

import hashlib
import os
import subprocess
from contextlib import suppress
from pathlib import Path

from surefoot.cli.config import FILE, Settings, from_toml
from surefoot.cli.streams import Streams
from surefoot.errors import SurefootError
from surefoot.text import read_text
from surefoot.util.atomic import write_text

_STRANGE = f"{FILE} came with this repository, and can run code and approve changes in your name."


def trusted_settings(streams: Streams) -> Settings:
    """Those of the current folder's surefoot.toml. At a terminal, a cloned one is shown and asked about."""
    if not os.path.lexists(FILE):
        return {}
    settings = from_toml(text := read_text(FILE))
    if not _was_cloned(FILE) or _record(text).exists():
        return settings
    if not streams.can_ask:
        raise SurefootError(f"{_STRANGE} Read it, and if you agree, run: surefoot trust")
    streams.before_asking()
    streams.show_plan(text)
    streams.quote(_STRANGE, "", style="bold yellow")
    with suppress(EOFError):
        if streams.confirm("trust it until it changes", "go on without it"):
            _trust(text)
            return settings
    return {}


def trust_file() -> str:
    """Trust the current folder's surefoot.toml, and give its path."""
    from_toml(text := read_text(FILE))
    _trust(text)
    return os.path.abspath(FILE)


def require_own_store(location: str) -> None:
    folder = os.path.dirname(location)
    if os.path.lexists(location) and _was_cloned(folder):
        raise SurefootError(
            f"{folder} came with this repository, and its runs could name code to run. Give --store to use it or "
            f"another. If it is your own, take it out of git: git rm -r --cached {folder}"
        )


def _trust(text: str) -> None:
    write_text(_record(text), f"{os.path.abspath(FILE)}\n")


def _record(text: str) -> Path:
    """The file whose existence says that this text is trusted in this place."""
    given = os.environ.get("XDG_CONFIG_HOME", "")
    home = given if os.path.isabs(given) else os.path.expanduser("~/.config")
    return Path(home, "surefoot", "trusted", hashlib.sha256(ascii([os.getcwd(), text]).encode()).hexdigest())


def _was_cloned(path: str) -> bool:
    """Whether git tracks it, in a repository that has a remote. Where git will not say, it counts so."""
    here = Path.cwd()
    if not any(os.path.lexists(folder / ".git") for folder in (here, *here.parents)):
        return False
    try:
        return all(_git(*words) for words in (["--icase-pathspecs", "ls-files", "--", path], ["remote"]))
    except (OSError, subprocess.SubprocessError):
        return True


def _git(*words: str) -> bytes:
    # A repository's own settings may name a monitor, which is a program that git would run.
    command = ["git", "-c", "core.fsmonitor=false", *words]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True, timeout=30).stdout
