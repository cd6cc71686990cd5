"""Exceptions, sorted by who must act on them."""


class SurefootError(Exception):
    """The caller must act. The message is one line, with the cause and the fix."""


class Faults(SurefootError):
    """Several at once, with a line for each."""


class StoreError(SurefootError):
    """The store cannot be opened, read or written."""


class RunBusy(SurefootError):
    """Another live process owns the run."""


class Refused(Exception):
    """Raised by a tool to say that nothing happened. The step fails, and a plan may make the call again."""

    def __init__(self, message: str = "the call was refused; nothing happened") -> None:
        super().__init__(message)


class Retry(Exception):
    """Raised by a tool to say that nothing happened, so that even a write may be tried again."""

    def __init__(self, message: str = "nothing happened; try again", after: float | None = None) -> None:
        super().__init__(message)
        self.after = after


class Uncatchable(BaseException):
    """A plan has failed in a way that its own `except` does not see."""
