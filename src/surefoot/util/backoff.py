"""Exponential back-off: how long to wait before trying again."""

import random

_random = random.Random()  # Our own, to leave a program's seeded sequence alone.
_MOST_GROWTHS = 64  # Far past any longest wait, and short of a float's overflow.


def delay(attempt: int, first: float, longest: float, *, factor: float = 2.0, jitter: float = 0.25) -> float:
    """The seconds to wait after attempt number `attempt`, counted from 1, has failed.

    It starts at `first` and grows by `factor` up to `longest`. Then it is moved at random by up to `jitter` of
    itself, so that callers that failed together do not try again together.
    """
    return min(first * factor ** min(attempt - 1, _MOST_GROWTHS), longest) * _random.uniform(1 - jitter, 1 + jitter)
