"""Pattern matching: finds the bindings under which conditions hold, by joining facts as a database would."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import Any

from surefoot.errors import SurefootError
from surefoot.world.logic import Binding, Expr, External, Fact, Op, Parameter, Var, View, free
from surefoot.world.state import UNKNOWN, Value, exact, plain


class Samples:
    """What one solve has drawn from samplers: up to `count` values from each, for each set of arguments."""

    def __init__(self, count: int = 8) -> None:
        self.count = count
        self.has_more = False  # Some sampler was cut off at that count.
        self.has_passed: dict[int, bool] = {}  # For each condition that was tried, by its id, as hashing one is slow.
        self._drawn: dict[tuple[Any, ...], tuple[list[Value], Iterator[Any]]] = {}

    def widen(self) -> None:
        self.count, self.has_more = 4 * self.count, False

    def of(self, sampler: External, view: View, binding: Binding) -> Sequence[Value]:
        given = [arg.value(view, binding) for arg in sampler.args]
        if None in given or UNKNOWN in given:
            return ()
        try:
            return self._draw(sampler.function, given)
        except Exception as error:
            raise SurefootError(f"The world's function {sampler.failure(given, error)}") from error

    def _draw(self, function: Callable[..., Any], given: list[Any]) -> list[Value]:
        if (key := (function, *given)) not in self._drawn:
            if not isinstance(values := function(*map(plain, given)), Iterable) or isinstance(values, str):
                raise SurefootError(f"a sampler yields values, or returns a list of them, not {values!r:.80}")
            self._drawn[key] = [], iter(values)
        drawn, rest = self._drawn[key]
        drawn.extend(map(exact, islice(rest, self.count - len(drawn))))  # type: ignore[arg-type]
        self.has_more |= len(drawn) == self.count
        return drawn


class Universe:
    """What an untyped or sampled parameter ranges over, and a meter for the work of matching."""

    def __init__(
        self,
        objects: Callable[[], Sequence[Value]],
        spend: Callable[[int], None] = lambda _: None,
        samples: Samples | None = None,
    ) -> None:
        self.objects = cache(objects)
        self.spend = spend
        self.samples = samples or Samples()

    def passes(self, checks: Iterable[Expr], state: View, binding: Binding) -> bool:
        has_passed = self.samples.has_passed
        for check in checks:
            if not check.value(state, binding):
                has_passed.setdefault(id(check), False)
                return False
            has_passed[id(check)] = True
        return True


@dataclass(frozen=True)
class _Step:
    """One way to give values to `binds`: from a fact's keys, from a term, or from the parameter's range."""

    binds: tuple[tuple[int, Parameter], ...]  # Each with its place in a key.
    checks: tuple[Expr, ...]
    fact: Fact | None = None
    known: tuple[int, ...] = ()
    term: Expr | None = None

    def rows(self, state: View, binding: Binding, universe: Universe) -> Sequence[tuple[Any, ...]]:
        if self.fact:
            wanted = tuple([self.fact.args[place - 1].value(state, binding) for place in self.known])
            return state.matching(self.fact.name, self.known, wanted)
        if self.term:
            return [(self.term.value(state, binding),)]
        parameter = self.binds[0][1]
        if parameter.sampler:
            drawn = universe.samples.of(parameter.sampler, state, binding)
            if drawn and parameter.choices is None and not any(map(parameter.allows, drawn)):
                given = f"{parameter.sampler.name} yields {plain(drawn[0])!r:.80}"
                raise SurefootError(f"The sampler {given}, which the type of {parameter.name} does not allow.")
            return [(each,) for each in drawn]
        ranged = parameter.choices is not None or parameter.kind is not None
        return [(each,) for each in parameter.members(state, () if ranged else universe.objects())]


class Matcher:
    """Finds the values of some parameters that satisfy some conditions. It plans its joins once and keeps them."""

    def __init__(self, parameters: Sequence[Parameter], conditions: Sequence[Expr]) -> None:
        self._parameters = {parameter.name: parameter for parameter in parameters}
        self._conditions = [(condition, free(condition)) for condition in conditions]
        self._plans: dict[frozenset[str], tuple[list[Expr], list[_Step]]] = {}

    def matches(self, state: View, universe: Universe, given: Binding | None = None) -> Iterator[Binding]:
        binding = dict(given or {})
        checks, steps = self._planned(state, frozenset(binding))
        if universe.passes(checks, state, binding):
            yield from _extend(steps, 0, state, binding, universe)

    def is_open(self, state: View) -> bool:
        """Whether its matches depend on more than the state: on a sampler, or on which objects there are."""
        return any(each.sampler for each in self._parameters.values()) or bool(self.guessed(state))

    def _planned(self, state: View, bound: frozenset[str]) -> tuple[list[Expr], list[_Step]]:
        if bound not in self._plans:
            self._plans[bound] = self._plan(state, set(bound))
        return self._plans[bound]

    def guessed(self, state: View) -> list[Parameter]:
        """The parameters that nothing narrows down."""
        steps = self._planned(state, frozenset())[1]
        loose = [step.binds[0][1] for step in steps if not step.fact and not step.term]
        return [each for each in loose if each.choices is None and each.kind is None and not each.sampler]

    def _plan(self, state: View, bound: set[str]) -> tuple[list[Expr], list[_Step]]:
        first = [condition for condition, names in self._conditions if names <= bound]
        steps = []
        while unbound := {name: each for name, each in self._parameters.items() if name not in bound}:
            step = self._next_step(state, bound, unbound)
            after = bound | {parameter.name for _, parameter in step.binds}
            checks = tuple(each for each, names in self._conditions if names <= after and not names <= bound)
            steps.append(_Step(step.binds, checks, step.fact, step.known, step.term))
            bound = after
        return first, steps

    def _next_step(self, state: View, bound: set[str], unbound: dict[str, Parameter]) -> _Step:
        sampled = [(each, free(each.sampler)) for each in unbound.values() if each.sampler]
        unbound = {name: each for name, each in unbound.items() if not each.sampler}
        if not unbound:  # They come last, so that nothing is drawn for objects that are ruled out anyway.
            return _Step(((0, next(each for each, names in sampled if names <= bound)),), ())
        joins: list[tuple[float, int, int, _Step]] = []
        for condition, _ in self._conditions:
            if isinstance(condition, Op) and condition.name == "==":
                for one, other in (condition.args, condition.args[::-1]):
                    if isinstance(one, Var) and one.name in unbound and free(other) <= bound:
                        parameter = unbound[one.name]
                        if parameter.choices is None:
                            return _Step(((0, parameter),), (), term=other)
            elif isinstance(condition, Fact):
                places = list(enumerate(condition.args, 1))
                new = {arg.name: place for place, arg in places if isinstance(arg, Var) and arg.name in unbound}
                if new:
                    known = tuple(place for place, arg in places if free(arg) <= bound)
                    binds = tuple((place, unbound[name]) for name, place in new.items())
                    rows = (len(state.matching(condition.name)) + 1) ** (len(new) / len(places))
                    joins.append((rows, -len(known), len(joins), _Step(binds, (), condition, known)))
        if joins:
            return min(joins)[-1]
        return _Step(((0, min(unbound.values(), key=lambda each: each.choices is None and each.kind is None)),), ())


def _extend(steps: list[_Step], at: int, state: View, binding: Binding, universe: Universe) -> Iterator[Binding]:
    if at == len(steps):
        yield dict(binding)
        return
    step = steps[at]
    rows = step.rows(state, binding, universe)
    universe.spend(len(rows))
    for row in rows:
        for place, parameter in step.binds:
            if not parameter.allows(row[place]):
                break
            binding[parameter.name] = row[place]
        else:
            if universe.passes(step.checks, state, binding):
                yield from _extend(steps, at + 1, state, binding, universe)
