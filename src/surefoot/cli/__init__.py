"""The `surefoot` command. It holds no engine logic: it calls an Agent and reads its events."""

import sys
from collections.abc import Sequence
from typing import NoReturn

from surefoot.cli.status import Status


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    try:
        from surefoot.cli.commands import app

        sys.exit(app(arguments, prog_name="surefoot"))
    except KeyboardInterrupt:
        sys.exit(Status.INTERRUPTED)
