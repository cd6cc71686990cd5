"""Moving from one store to another."""

from contextlib import closing
from typing import cast

from surefoot.cli.invocation import Invocation
from surefoot.cli.status import Status
from surefoot.journal import open_store
from surefoot.journal.copying import copy_store
from surefoot.journal.tables import TableStore
from surefoot.util.english import counted


def copy(invocation: Invocation, source: str, target: str) -> Status:
    with closing(open_store(source)) as old, closing(open_store(target)) as new:
        runs, notes = copy_store(cast(TableStore, old), cast(TableStore, new))
    invocation.streams.say(f"Copied {counted(runs, 'run')} and {counted(notes, 'other record')} to {new.name}.")
    return Status.DONE
