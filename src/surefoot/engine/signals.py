"""The ways in which work stops short. None is an Exception, so that no handler of tools' errors can take one."""

from typing import Any

from surefoot.errors import Uncatchable


class Suspended(BaseException):
    """This work waits for a person. It is done again from its start, against the journal, once there is a decision."""


class Halt(BaseException):
    """The whole run has failed."""

    def __init__(self, error: str, *, answer: Any = None, resumable: bool = False) -> None:
        super().__init__(error)
        self.answer = answer
        self.resumable = resumable


class Escaped(BaseException):
    """Carries a tool's KeyboardInterrupt or the like to the caller, past an event loop that it would bring down."""

    def __init__(self, error: BaseException) -> None:
        self.error = error


class Denied(Uncatchable):
    """A person said no to a step."""


class Repeated(Uncatchable):
    """A new plan repeats a finished change, and it is not clear that it means to."""
