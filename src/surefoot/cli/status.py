"""How the command ends."""

from enum import IntEnum


class Status(IntEnum):
    DONE = 0
    FAILED = 1
    BAD_INPUT = 2
    WAITING = 3
    INTERRUPTED = 130
