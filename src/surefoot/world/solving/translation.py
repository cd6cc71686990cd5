"""Translates a problem into the two PDDL files that an engine reads, and the engine's plan back."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from typing import Any

from surefoot.world.actions import ROOT, Action, Goal, Method, Schema, Task
from surefoot.world.domain import Domain
from surefoot.world.logic import (
    FALSE,
    TRUE,
    Const,
    Effect,
    Expr,
    Fact,
    Op,
    Parameter,
    Var,
    all_of,
    negated,
    substituted,
)
from surefoot.world.solving.lowering import NO, YES, Lowering, Scope, Symbols, Unsuited, joined
from surefoot.world.solving.outcomes import Allowance
from surefoot.world.state import State
from surefoot.world.vocabulary import words_of

_UPDATES = {None: "assign", "+": "increase", "-": "decrease"}
_FINEST = 1000  # Finer numbers are rounded, and the replay shows whether that mattered.
_HIGHEST_COST = 1_000_000  # Fast Downward adds costs up as 32-bit integers.


def translate(domain: Domain, state: State, goal: Goal, allowance: Allowance, for_aries: bool) -> "Translation":
    """Translate a problem. A first pass finds what its numbers must be multiplied by to make them whole."""
    first = Translation(domain, state, goal, allowance, for_aries, 1)
    scale = min(math.lcm(*first.symbols.denominators), _FINEST)
    return first if scale == 1 else Translation(domain, state, goal, allowance, for_aries, scale)


class Translation:
    """One problem as PDDL `files`, with the symbols that map a plan back."""

    def __init__(
        self, domain: Domain, state: State, goal: Goal, allowance: Allowance, for_aries: bool, scale: int
    ) -> None:
        self._schemas = list(domain.schemas.values())
        self.symbols = Symbols(domain, state, goal, scale)
        self._lower = Lowering(self.symbols, state, allowance, for_aries)
        self._for_aries, self._optimal = for_aries, allowance.effort.optimal
        self.has_costs = not for_aries and domain.has_costs
        self.files = self._files(domain, goal)

    def _files(self, domain: Domain, goal: Goal) -> tuple[str, str]:
        symbols, costed = self.symbols, self.has_costs
        # The symbols are made as they are used, so they are declared last.
        body = self._operators((*domain.methods, goal.tasks) if goal.tasks else ())
        wanted, events = self._goal(goal), [self._event(*each) for each in domain.events]
        never = self._lower.call(symbols.table({}, 0), (), Scope())
        initial = [*symbols.initial(self._for_aries, self._lower.product), *events, *["(= (total-cost) 0)"] * costed]
        predicates = [f"({name} {typed})" for name, typed in symbols.signatures("predicate", "variable")]
        functions = [f"({name} {typed})" for name, typed in symbols.signatures("function")] + ["(total-cost)"] * costed
        domain_parts = [
            "(define (domain d)",
            f"(:requirements :adl :typing{' :action-costs' * costed}{' :hierarchy' * bool(goal.tasks)})",
            symbols.declarations(),
            f"(:predicates {' '.join(predicates)})",
            f"(:functions {' '.join(functions)})" * bool(functions),
            *(f"(:task {name} :parameters ({typed}))" for name, typed in symbols.signatures("task")),
            *body,
        ]
        problem_parts = [
            "(define (problem p) (:domain d)",
            f"(:htn :ordered-subtasks (and ({symbols.task(ROOT, 0)})))" if goal.tasks else "",
            f"(:init {' '.join(initial)})",
            f"(:goal {wanted})",
            "(:metric minimize (total-cost))" * costed,
        ]
        domain_text, problem_text = ("\n".join([*parts, ")"]) for parts in (domain_parts, problem_parts))
        return domain_text.replace(NO, never), problem_text.replace(NO, never)

    def _operators(self, methods: Sequence[Method]) -> list[str]:
        scopes = [self._scope(schema.parameters, schema.needs) for schema in self._schemas]
        costs = self._costs(scopes) if self.has_costs else [""] * len(scopes)
        numbered = list(enumerate(zip(self._schemas, scopes, strict=True)))
        actions = [self._action(at, schema, scope, costs[at]) for at, (schema, scope) in numbered]
        wrappers = [self._wrapper(at, *each) for at, each in numbered] if methods else []
        return [*itertools.starmap(self._method, enumerate(methods)), *wrappers, *actions]

    def _goal(self, goal: Goal) -> str:
        scope = Scope()
        wanted = self._lower.condition(all_of(*goal.conditions), scope)
        if scope.ranges and self._for_aries:
            raise Unsuited("Aries cannot take a goal that looks one variable up by another.")
        whole = joined("and", [*scope.guards, wanted])
        return f"(exists ({self._lower.variables(scope)}) {whole})" if scope.ranges else whole

    def action(self, line: str) -> Action:
        name, *words = words_of(line)
        schema = self._schemas[int(name[1:])]
        return Action(schema, tuple(map(self.symbols.value, words[: len(schema.parameters)])))

    def _scope(self, parameters: Sequence[Parameter], needs: Sequence[Expr]) -> Scope:
        scope = Scope()
        for parameter in parameters:
            self._lower.declare(scope, parameter.name, self.symbols.range_of(parameter, needs))
        return scope

    def _costs(self, scopes: Sequence[Scope]) -> list[str]:
        """Each action's cost effect. Fast Downward takes whole numbers, so all costs are scaled alike."""
        tables = [
            self._lower.tabulated(schema.cost, scope) for schema, scope in zip(self._schemas, scopes, strict=True)
        ]
        amounts = {each for _, rows in tables for each in rows.values() if isinstance(each, int | Fraction)}
        if any(isinstance(each, str) or each < 0 for each in amounts):
            raise Unsuited("Fast Downward takes only costs that are numbers, 0 or more.")
        scale: Any = math.lcm(*(each.denominator for each in amounts))
        if max(amounts, default=0) * scale > _HIGHEST_COST:
            if self._optimal:
                raise Unsuited(
                    "The costs have too many digits for Fast Downward to find the cheapest plan. Round them."
                )
            scale = Fraction(_HIGHEST_COST // 100) / max(amounts)
        scaled = [(names, {row: round((each or 0) * scale) for row, each in rows.items()}) for names, rows in tables]
        return [
            f"(increase (total-cost) {self._lower.numbers(*each, scope)})"
            for each, scope in zip(scaled, scopes, strict=True)
        ]

    def _action(self, index: int, schema: Schema, scope: Scope, cost: str) -> str:
        lower = self._lower
        needs = lower.condition(all_of(*schema.needs), scope)
        effects = self._effects(schema.effects, scope)
        if not (ending := schema.ending):
            return (
                f"(:action a{index} :parameters ({lower.variables(scope)})\n"
                f" :precondition {joined('and', [*scope.guards, needs])}\n"
                f" :effect (and {' '.join(effects)} {cost}))"
            )
        bounds = [
            f"({relation.replace('==', '=')} ?duration {lower.amount(each, scope)})" for relation, each in ending.bounds
        ]
        moments = {
            "at start": joined("and", [*scope.guards, needs]),
            "over all": lower.condition(all_of(*ending.during), scope),
            "at end": lower.condition(all_of(*ending.needs), scope),
        }
        timed = [*self._effects(schema.effects, scope, "at start"), *self._effects(ending.effects, scope, "at end")]
        relations = {relation for relation, _ in ending.bounds}
        if "==" not in relations:  # unified-planning wants both bounds.
            bounds = (
                ["(>= ?duration 1)"] * (">=" not in relations)
                + bounds
                + ["(<= ?duration 100000)"] * ("<=" not in relations)
            )
        return (
            f"(:durative-action a{index} :parameters ({lower.variables(scope)})\n :duration {joined('and', bounds)}\n"
            f" :condition (and {' '.join(f'({when} {test})' for when, test in moments.items() if test != YES)})\n"
            f" :effect (and {' '.join(timed)}))"
        )

    def _effects(self, effects: Iterable[Effect], scope: Scope, moment: str = "") -> list[str]:
        def at(part: str) -> str:
            return f"({moment} {part})" if moment else part

        found = []
        for effect in (plain for each in effects for plain in self._plain(each)):
            instances = self._lower.enter(scope, effect.each) if effect.each else [(scope, {}, TRUE)]
            for inner, binding, of_kind in instances:
                target = Fact(effect.target.name, tuple(substituted(arg, binding) for arg in effect.target.args))
                when = self._lower.condition(substituted(all_of(of_kind, effect.when), binding), inner)
                parts = self._assignment(target, effect.op, substituted(effect.value, binding), inner)
                when = when if inner is scope else joined("and", [*inner.guards, when])
                for part in parts if when != NO else ():
                    part = at(part) if when == YES else f"(when {at(when)} {at(part)})"
                    found.append(part if inner is scope else f"(forall ({self._lower.variables(inner)}) {part})")
        return found

    def _plain(self, effect: Effect) -> Iterator[Effect]:
        """Split an effect such as `lit = not lit` into two conditional effects."""
        name = effect.target.name
        if name in self.symbols.numbers or name in self.symbols.valued or isinstance(effect.value, Const):
            yield effect
        else:
            yield Effect(effect.target, TRUE, None, all_of(effect.when, effect.value), effect.each)
            yield Effect(effect.target, FALSE, None, all_of(effect.when, negated(effect.value)), effect.each)

    def _assignment(self, target: Fact, op: str | None, value: Expr, scope: Scope) -> list[str]:
        lower = self._lower
        if target.name in self.symbols.valued:
            new = Const(None) if isinstance(value, Const) and value.constant is False else lower.term(value, scope)
            if not scope.range(new) <= self.symbols.valued[target.name]:
                raise lower.unsuited(value)
            return [f"(not {lower.atom(target, scope, lower.term(target, scope))})", lower.atom(target, scope, new)]
        if target.name not in self.symbols.numbers:
            atom = lower.atom(target, scope)
            return [atom if value.value(State(), {}) else f"(not {atom})"]
        if op and op not in _UPDATES:
            value, op = Op(op, (target, value)), None
        fluent, amount = lower.amount(target, scope), lower.amount(value, scope)
        return [f"({_UPDATES[op]} {fluent} {amount})", *([] if op else [lower.has_value(target, scope)])]

    def _event(self, time: Any, key: tuple[Any, ...], value: Any) -> str:
        target = Fact(key[0], tuple(map(Const, key[1:])))
        change = self._assignment(target, None, Const(value), Scope())[0].replace("(assign ", "(= ")
        return f"(at {self.symbols.whole(time)} {change})"

    def _method(self, index: int, method: Method) -> str:
        lower, scope = self._lower, self._scope(method.parameters, method.needs)
        needs = lower.condition(all_of(*method.needs), scope)
        task, *steps = (self._call(each, scope) for each in (method.task, *method.steps))
        subtasks = " ".join(f"(s{at} {step})" for at, step in enumerate(steps))
        order = " ".join(f"(< s{first} s{second})" for first, second in method.order)
        return (
            f"(:method m{index} :parameters ({lower.variables(scope)}) :task {task}\n"
            f" :precondition {joined('and', [*scope.guards, needs])}\n"
            f" :subtasks (and {subtasks}){f' :ordering (and {order})' * bool(order)})"
        )

    def _call(self, task: Task, scope: Scope) -> str:
        return self._lower.call(self.symbols.task(task.name, len(task.args)), task.args, scope)

    def _wrapper(self, index: int, schema: Schema, scope: Scope) -> str:
        """The method through which an action is called, which supplies its hidden parameters and types."""
        own = [Var(each.name) for each in schema.parameters]
        task = self._call(Task(schema.name, tuple(own)), scope)
        return (
            f"(:method w{index} :parameters ({self._lower.variables(scope)}) :task {task}\n"
            f" :subtasks (and (s0 (a{index} {' '.join(scope.names.values())}))))"
        )
