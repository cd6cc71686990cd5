"""What the searches read off a domain's rules, once for each domain."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from weakref import WeakKeyDictionary

from surefoot.world.actions import Schema
from surefoot.world.domain import Domain
from surefoot.world.logic import Const, Effect, Expr, Fact, Op, Var, facts_in, free
from surefoot.world.matching import Matcher
from surefoot.world.state import UNKNOWN


class Analysis:
    def __init__(self, domain: Domain) -> None:
        self._domain = domain
        moved = {schema: _moved_by(schema) for schema in domain.schemas.values()}
        steps = [each for schema, names in moved.items() for each in schema.effects if each.target.name in names]
        two_way = {each.target.name for each in steps if not self._is_one_way(each, steps)}
        # What an action can change again and again, such as where a robot is, and what that uses up, such as fuel.
        self.supplies = frozenset(name for names in moved.values() if names & two_way for name in names - two_way)
        self.positions = frozenset[str]().union(*moved.values()) - self.supplies
        # The names of the facts that an action picks by the state, as in `lit(here)`.
        targets = (effect.target for effect in domain.effects)
        self.relative = frozenset(each.name for each in targets if any(map(domain.can_change, each.args)))

    def _is_one_way(self, effect: Effect, steps: list[Effect]) -> bool:
        is_by_amount = not isinstance(effect.value, Var) and not (
            isinstance(effect.value, Fact) and effect.value.name in self._domain.changing
        )
        others = {each.op for each in steps if each.target.name == effect.target.name}
        return effect.op in ("+", "-") and is_by_amount and len(others) == 1

    @cached_property
    def narrowing(self) -> dict[Schema, Matcher]:
        """For each action, a matcher of the parameters that fixed facts or a list of choices narrow down."""
        found = {}
        for schema in self._domain.schemas.values():
            fixed = [each for each in schema.needs if not self._domain.can_change(each)]
            sure = (each for each in fixed if not (isinstance(each, Op) and each.name == "maybe"))
            names = set[str]().union(*map(free, sure))
            own = (each for each in schema.parameters if not each.sampler)
            listed = {
                each.name: each for each in own if each.choices or (each.name in names and each.sort in (str, None))
            }
            found[schema] = Matcher([*listed.values()], [each for each in fixed if free(each) <= listed.keys()])
        return found

    @cached_property
    def hopeful(self) -> Domain:
        """The same rules, under which a condition holds if only sensing could show that it does not."""
        schemas = {}
        for name, schema in self._domain.schemas.items():
            sure = (each for each in schema.needs if _binds(each) and not self._is_doubtful(each))
            listed = {each.name for each in schema.parameters if each.choices}.union(*map(free, sure))
            # One that alone says which objects to try stays as it is, or else every object would have to be tried.
            needs = (self.hoped(each) if free(each) <= listed or not _binds(each) else each for each in schema.needs)
            schemas[name] = replace(schema, needs=tuple(needs))
        return replace(self._domain, schemas=schemas)

    @cached_property
    def optimistic(self) -> Domain:
        """The same rules, under which every condition holds that is not known to fail. `hopeful` is quicker."""
        schemas = self._domain.schemas.items()
        granted = {name: replace(each, needs=tuple(map(self.granted, each.needs))) for name, each in schemas}
        return replace(self._domain, schemas=granted)

    def granted(self, condition: Expr) -> Expr:
        return condition if self._domain.hidden.isdisjoint(facts_in(condition)) else Op("maybe", (condition,))

    def hoped(self, condition: Expr) -> Expr:
        return Op("maybe", (condition,)) if self._is_doubtful(condition) else condition

    def _is_doubtful(self, condition: Expr) -> bool:
        return not self._domain.sensed.isdisjoint(facts_in(condition))

    def relevant_to(self, conditions: Iterable[Expr]) -> set[str]:
        """The names that these conditions depend on, through any chain of actions."""
        names = {name for each in conditions for name in facts_in(each)}
        for _ in (schemas := self._domain.schemas.values()):
            for schema in schemas:
                if any(each.target.name in names for each in schema.all_effects + schema.senses):
                    names.update(*map(facts_in, schema.expressions()))
        return names


_analyses: WeakKeyDictionary[Domain, Analysis] = WeakKeyDictionary()


def analysis_of(domain: Domain) -> Analysis:
    if domain not in _analyses:
        _analyses[domain] = Analysis(replace(domain))  # A copy, so that the key can die.
    return _analyses[domain]


def _moved_by(schema: Schema) -> set[str]:
    """The names that an action moves on from one value to the next. There are none if it uses up a flag."""
    results: dict[str, set[Expr]] = {}
    for effect in (each for each in schema.effects if each.value != Const(UNKNOWN)):
        results.setdefault(effect.target.name, set()).add(effect.result)
    flags = {name for name, (one, *others) in results.items() if not others and _is_flag(one)}
    tested = {name for need in schema.needs for name in facts_in(need)}
    read = tested.union(*(facts_in(effect.result) for effect in schema.effects))
    return (results.keys() - flags) & read if flags.isdisjoint(tested) else set()


def _is_flag(value: Expr) -> bool:
    return isinstance(value, Const) or (isinstance(value, Op) and value.name == "not")


def _binds(condition: Expr) -> bool:
    """Whether matching can take a parameter's values from it."""
    is_join = isinstance(condition, Fact) or (isinstance(condition, Op) and condition.name == "==")
    return is_join and Var in map(type, condition.args)  # type: ignore[union-attr]
