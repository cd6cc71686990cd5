"""The `surefoot` command. It holds no engine logic: it calls an Agent and reads its events.

Each module in `_COMMANDS` declares its commands and does their work. `--help` imports them all, so they import the
rest of Surefoot inside their functions.
"""

import gc
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

_COMMANDS = ("run", "decide", "inspect", "skills", "memory", "eval", "train", "world", "serve")
_OBJECTS_BETWEEN_COLLECTIONS = 50_000  # Python's 700 has it search the modules for garbage all through start-up.
_INTERRUPTED = 130  # Status.INTERRUPTED, which Ctrl-C may come too early to import.


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run the command, and exit with its status."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        words = sys.argv[1:] if arguments is None else arguments
        if words and words[0] == "solve":
            from surefoot.cli.solving import solve_directly

            if (status := solve_directly(words[1:])) is not None:
                sys.exit(status)
        from surefoot.cli.app import app

        for module in _COMMANDS:
            import_module(f"surefoot.cli.{module}")
        sys.exit(app(arguments, prog_name="surefoot"))
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
