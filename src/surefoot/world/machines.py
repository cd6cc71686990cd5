"""A state machine, such as an app's screens or an order's states, put in terms of actions."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from textwrap import dedent, indent
from typing import Any

from surefoot.errors import SurefootError
from surefoot.tools.tool import Tool, tool
from surefoot.world.describing import Amount, Rules, Texts, described, texts
from surefoot.world.state import exact

STATE = "state"


@dataclass(frozen=True)
class Transition:
    function: Callable[..., Any]
    sources: tuple[Any, ...] | None
    target: Any
    rules: Rules

    @property
    def conditions(self) -> tuple[str, ...]:
        at = [" or ".join(f"{STATE} == {source!r}" for source in self.sources)] if self.sources else []
        return (*at, *self.rules.needs)

    @property
    def test(self) -> str:
        return " and ".join(f"({' '.join(each.splitlines())})" for each in self.conditions) or "True"

    @property
    def effects(self) -> tuple[str, ...]:
        return (f"{STATE} = {self.target!r}",) * (self.target is not None) + self.rules.effects


def transition(
    tool: Callable[..., Any],
    source: Any,
    target: Any,
    *,
    guard: Texts = (),
    effects: Texts = (),
    cost: Amount = 1,
    duration: Amount | None = None,
) -> Transition:
    """Calling `tool` in `source` (a state, several, or "*" for any) leads to `target` (None to stay)."""
    several = isinstance(source, Iterable) and not isinstance(source, str)
    sources = None if source == "*" else tuple(map(exact, source if several else [source]))
    if sources is not None and (not sources or None in sources):
        raise SurefootError(f'A transition starts from a state, a list of states or "*", not {source!r:.80}.')
    rules = Rules(texts(guard, "guard"), texts(effects, "effects"), cost, duration)
    return Transition(tool, sources, exact(target), rules)


def actions_of(transitions: Iterable[Transition]) -> list[Tool]:
    """One action for each tool. Where several of its transitions apply, the first is taken."""
    groups: dict[tuple[str, Callable[..., Any]], list[Transition]] = {}
    for each in transitions:
        if not isinstance(each, Transition):
            raise SurefootError(f"A machine is a list of what transition(...) returns, not of {each!r:.80}.")
        made = tool(each.function)
        groups.setdefault((made.name, made.function), []).append(each)
    return [described(group[0].function, _merged(group)) for group in groups.values()]


def _merged(group: list[Transition]) -> Rules:
    if len(group) == 1:
        return Rules(group[0].conditions, group[0].effects, group[0].rules.cost, group[0].rules.duration)
    bodies = (indent("\n".join(dedent(text).strip() for text in each.effects) or "pass", "    ") for each in group)
    effects = "\nel".join(f"if {each.test}:\n{body}" for each, body in zip(group, bodies, strict=True))
    needs = " or ".join(f"({each.test})" for each in group)
    durations = [each.rules.duration for each in group]
    duration = _by_case(group, [each or 0 for each in durations]) if any(durations) else None
    return Rules((needs,), (effects,), _by_case(group, [each.rules.cost for each in group]), duration)


def _by_case(group: list[Transition], amounts: list[Amount]) -> Amount:
    if len(set(amounts)) == 1:
        return amounts[0]
    return "".join(f"({amount}) if {each.test} else " for each, amount in zip(group, amounts, strict=True)) + "0"
