"""The callable values that a plan makes: its lambdas, and tools or the clock passed as values."""

import ast
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from itertools import count
from math import inf
from typing import Any, Protocol, Self

from surefoot.evaluator.limits import current_meter
from surefoot.evaluator.natives import Opaque
from surefoot.evaluator.tasks import Frame, Path
from surefoot.plan.parse import parameters
from surefoot.plan.sites import Site


class Evaluator(Protocol):
    """What a function or a generator needs of the evaluation that is at work when it is called."""

    def value(self, node: ast.expr, frame: Frame) -> Any: ...

    def assign(self, target: ast.expr, value: Any, frame: Frame) -> None: ...

    def invoke(self, function: Any, operands: list[Any], named: dict[str, Any], path: Path) -> Any: ...

    def invoke_each(
        self, node: ast.AST, function: "Function", items: Sequence[Any], paths: Iterable[Path]
    ) -> list[Any]: ...


class Scope:
    """The names and other state that one plan leaves to the next."""

    def __init__(self) -> None:
        self.names: dict[str, Any] = {}
        self.data = 0  # Bytes of results so far.
        self.recorded_sizes: Callable[[], Sequence[int]] = tuple  # Of the inputs, and each result in the journal.
        self.evaluator: Evaluator  # The one at work. A function may be called by a later plan than its own.


class Function(Opaque):
    """A value that a plan, or a library function on its behalf, can call."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._path: Path = ()
        self._calls = count()
        self._overlap: ast.AST | None = None

    def handed_over(self, path: Path, overlap: ast.AST | None) -> Self:
        """A copy for a library function to call, which numbers its calls so that their steps have stable ids.

        `overlap` is the node whose footprint covers the calls, if they may run side by side.
        """
        handed = copy(self)
        handed._path, handed._calls, handed._overlap = path, count(), overlap
        return handed

    def __call__(self, /, *operands: Any, **named: Any) -> Any:
        return self._scope.evaluator.invoke(self, list(operands), named, (*self._path, next(self._calls)))

    def map(self, items: Sequence[Any]) -> list[Any]:
        if self._overlap is None:
            return [self._call_once_of(len(items), item) for item in items]
        paths = ((*self._path, next(self._calls)) for _ in items)
        return self._scope.evaluator.invoke_each(self._overlap, self, items, paths)

    def _call_once_of(self, count: int, item: Any) -> Any:
        current_meter().count_pass(count)
        return self(item)

    @property
    def overlaps(self) -> bool:
        return self._overlap is not None

    def __repr__(self) -> str:
        return "<function>"


class Lambda(Function):
    def __init__(self, scope: Scope, node: ast.Lambda, frame: Frame, defaults: list[Any]) -> None:
        super().__init__(scope)
        self.body = node.body
        self._frame = frame
        self._names = parameters(node)
        self._defaults = dict(zip(reversed(self._names), reversed(defaults), strict=False))

    def frame(self, operands: list[Any], named: dict[str, Any], path: Path) -> Frame:
        variables = dict(zip(self._names, operands, strict=False))
        if named or len(operands) != len(self._names):
            fits = len(operands) <= len(self._names) and named.keys() <= set(self._names) - variables.keys()
            variables = self._defaults | variables | named
            if not fits or len(variables) < len(self._names):
                raise TypeError(f"<lambda>() takes ({', '.join(self._names)}), which these arguments do not fit")
        return Frame(path, variables, self._frame, inf)


class StepFunction(Function):
    """A tool or the clock as a value, as in `map(stock, items)`."""

    def __init__(self, scope: Scope, site: Site, clock: str | None = None) -> None:
        super().__init__(scope)
        self.site = site
        self.clock = clock  # Such as "date.today", if this reads the time of day.


Lambda.__name__ = StepFunction.__name__ = "function"
