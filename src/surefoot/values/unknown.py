"""In a dry run, what a change that was not made would have returned."""

from typing import Any, NoReturn

from surefoot.errors import Uncatchable

MARK = "<result of step "


class NeedsResult(Uncatchable):
    """The dry run can go no further."""


class Unknown:
    """It can be stored, passed on and put into text. Anything that would depend on its value ends the dry run."""

    __hash__ = None  # type: ignore[assignment]

    def __init__(self, step: str) -> None:
        self._step = step

    def __repr__(self) -> str:
        return f"{MARK}{self._step}>"

    def __format__(self, specification: str) -> str:
        return repr(self)

    def __getitem__(self, key: Any) -> "Unknown":
        return self

    def _stop(self, *_: Any) -> NoReturn:
        raise NeedsResult(f"What follows depends on the result of step {self._step}.")

    __bool__ = __iter__ = __len__ = __contains__ = __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _stop
