"""How much a whole run may spend."""

from dataclasses import asdict, dataclass

from surefoot.errors import SurefootError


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
