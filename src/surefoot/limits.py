"""How much a plan may ask of the machine, and how much a whole run may spend."""

from dataclasses import asdict, dataclass, fields
from typing import Any

from surefoot.errors import SurefootError


@dataclass(frozen=True, kw_only=True)
class Limits:
    """The limits on one plan. Whatever passes one of these is stopped, with the limit named.

    Three grow with the results that a plan gets: `seconds` by 1 ms for each and 1 s for each MB, `memory_mb` by 20
    times their size, and `value_mb` by 10 times.
    """

    steps: int = 25_000  # In one plan.
    seconds: float = 1.0  # Of work by the plan's own expressions, counted and not timed. Results add to it.
    passes: int = 3_000_000  # Loops with up to this many passes in all add to `seconds` as they go.
    depth: int = 1000  # Calls of a plan's functions within each other.
    memory_mb: int = 300  # That the values which a plan makes may take at once, as estimated.
    value_mb: int = 100  # One value, counting a byte for a character and 32 for an item.
    digits: int = 30_000  # In one integer.
    plan_characters: int = 1_000_000  # In a plan's text.
    subplan_depth: int = 3  # Plans within plans.
    delegate_turns: int = 25  # Model calls in one `delegate` step.
    compute_seconds: float = 10.0  # For one `compute` step.
    compute_memory_mb: int = 256  # For one `compute` step.

    def __post_init__(self) -> None:
        require_positive(self)

    @property
    def _bits(self) -> int:
        return int(self.digits * 3.33)


def require_positive(limits: Any) -> None:
    for limit in fields(limits):
        value = getattr(limits, limit.name)
        if isinstance(value, bool) or not isinstance(value, int | float) or not value > 0:
            raise SurefootError(f"The limit {limit.name} must be a number above zero, not {value!r:.80}.")


# Values and syntax are walked by recursion, ours and CPython's, so this one cannot be raised.
NESTING = 100


class LimitExceeded(BaseException):
    """Not an Exception, so that no plan, and nothing that a plan calls, can catch it."""

    @classmethod
    def of(cls, limits: Limits, name: str, what: str) -> "LimitExceeded":
        return cls(f"{what}, past the limit {name}={getattr(limits, name):,}. Do less, or raise that limit.")


@dataclass(frozen=True, kw_only=True)
class Budget:
    """It covers parallel and nested work, and restarts. A run that reaches a limit waits for a person to raise it."""

    steps: int | None = None
    model_calls: int | None = None
    tokens: int | None = None  # Input and output together.
    cost: float | None = None  # In US dollars.
    seconds: float | None = None  # Of running. Waiting for a person is free.
    replans: int | None = None

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if value is not None and (isinstance(value, bool) or not isinstance(value, int | float) or not value >= 0):
                raise SurefootError(f"The budget's {name} must be a number, 0 or more, not {value!r:.80}.")


def limits_of(budget: object) -> dict[str, float]:
    """The limits that a Budget, or a dict like one, sets."""
    names = list(asdict(Budget()))
    if isinstance(budget, dict):
        if unknown := [name for name in budget if name not in names]:
            raise SurefootError(f"A budget has no {unknown[0]!r:.80}. It has: {', '.join(names)}.")
        budget = Budget(**budget)
    if not isinstance(budget, Budget):
        raise SurefootError(f"A budget is a Budget, such as Budget(tokens=50_000), not {budget!r:.80}.")
    return {name: value for name, value in asdict(budget).items() if value is not None}
