"""A problem as the two files that an engine reads, and the way back from its plan."""

import math
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from typing import Any

from surefoot.world.actions import Action, Schema
from surefoot.world.domain import Domain
from surefoot.world.literals import words_of
from surefoot.world.logic import FALSE, TRUE, Const, Effect, Expr, Fact, Parameter, Var, all_of, negated, substituted
from surefoot.world.solving.lowering import NO, YES, Lowering, Scope, Unsuited, joined
from surefoot.world.solving.outcomes import Allowance
from surefoot.world.solving.symbols import Symbols
from surefoot.world.state import State
from surefoot.world.tasks import ROOT, Goal, Method, Task

_UPDATES = {None: "assign", "+": "increase", "-": "decrease"}
_HIGHEST_COST = 1_000_000  # Fast Downward adds costs up as 32-bit integers.


class Translation:
    def __init__(self, domain: Domain, state: State, goal: Goal, allowance: Allowance, for_aries: bool) -> None:
        self._schemas = list(domain.schemas.values())
        self._symbols = symbols = Symbols(domain, state, goal)
        self._lower = lower = Lowering(symbols, state, allowance, for_aries)
        self._for_aries, self._optimal = for_aries, allowance.effort.optimal
        self.has_costs = not for_aries and any(schema.cost != Const(1) for schema in self._schemas)
        scopes = [self._scope(schema.parameters, schema.needs) for schema in self._schemas]
        costs = self._costs(scopes) if self.has_costs else [YES] * len(scopes)
        body = [self._action(at, *each) for at, each in enumerate(zip(self._schemas, scopes, costs, strict=True))]
        methods = (*domain.methods, goal.tasks) if goal.tasks else ()
        if methods:
            wrappers = [self._wrapper(at, *each) for at, each in enumerate(zip(self._schemas, scopes, strict=True))]
            body = [*(self._method(at, method) for at, method in enumerate(methods)), *wrappers, *body]
        top = Scope()
        wanted = lower.condition(all_of(*goal.conditions), top)
        if top.ranges:
            if for_aries:
                raise Unsuited("Aries cannot take a goal that looks one variable up by another.")
            wanted = f"(exists ({lower.variables(top)}) {joined('and', [*top.guards, wanted])})"
        events = [self._event(time, key, value) for time, key, value in domain.events]
        never = lower.call(symbols.table({}, 0), (), top)
        initial = [*symbols.initial(fill=for_aries), *events, *["(= (total-cost) 0)"] * self.has_costs]
        functions = [f"({name} {typed})" for name, typed in symbols.signatures("function")]
        functions += ["(total-cost)"] * self.has_costs
        predicates = [f"({name} {typed})" for name, typed in symbols.signatures("predicate", "variable")]
        domain_parts = [
            f"(:requirements :adl :typing{' :action-costs' * self.has_costs}{' :hierarchy' * bool(methods)})",
            symbols.declarations(),
            f"(:predicates {' '.join(predicates)})",
            *[f"(:functions {' '.join(functions)})"] * bool(functions),
            *(f"(:task {name} :parameters ({typed}))" for name, typed in symbols.signatures("task")),
            *body,
        ]
        problem_parts = [
            *([f"(:htn :ordered-subtasks (and ({symbols.task(ROOT, 0)})))"] if methods else ()),
            f"(:init {' '.join(initial)})",
            f"(:goal {wanted})",
            *["(:metric minimize (total-cost))"] * self.has_costs,
        ]
        self.files = {
            "domain.pddl": "\n".join(["(define (domain d)", *domain_parts, ")"]).replace(NO, never),
            "problem.pddl": "\n".join(["(define (problem p) (:domain d)", *problem_parts, ")"]).replace(NO, never),
        }

    def action(self, line: str) -> Action:
        name, *words = words_of(line)
        schema = self._schemas[int(name[1:])]
        return Action(schema, tuple(map(self._symbols.value, words[: len(schema.parameters)])))

    def _scope(self, parameters: Sequence[Parameter], needs: Sequence[Expr]) -> Scope:
        scope = Scope()
        for parameter in parameters:
            self._lower.declare(scope, parameter.name, self._symbols.range_of(parameter, needs))
        return scope

    def _costs(self, scopes: Sequence[Scope]) -> list[str]:
        """Fast Downward takes whole numbers, so all costs are scaled alike."""
        tables = [
            self._lower.tabulated(schema.cost, scope) for schema, scope in zip(self._schemas, scopes, strict=True)
        ]
        amounts = {each for _, rows in tables for each in rows.values() if each is not None}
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
                f" :precondition {joined('and', [*scope.guards, needs])}\n :effect (and {' '.join(effects)} {cost if cost != YES else ''}))"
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
                ["(>= ?duration 0.1)"] * (">=" not in relations)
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
        """`lit = not lit` as two conditional effects."""
        name = effect.target.name
        if name in self._symbols.numbers or name in self._symbols.valued or isinstance(effect.value, Const):
            yield effect
        else:
            yield Effect(effect.target, TRUE, None, all_of(effect.when, effect.value), effect.each)
            yield Effect(effect.target, FALSE, None, all_of(effect.when, negated(effect.value)), effect.each)

    def _assignment(self, target: Fact, op: str | None, value: Expr, scope: Scope) -> list[str]:
        lower = self._lower
        if target.name in self._symbols.valued:
            new = Const(None) if isinstance(value, Const) and value.constant is False else lower.term(value, scope)
            if not scope.range(new) <= self._symbols.valued[target.name]:
                raise lower.unsuited(value)
            return [f"(not {lower.atom(target, scope, lower.term(target, scope))})", lower.atom(target, scope, new)]
        if target.name not in self._symbols.numbers:
            atom = lower.atom(target, scope)
            return [atom if value.value(State(), {}) else f"(not {atom})"]
        fluent, amount = lower.amount(target, scope), lower.amount(value, scope)
        if op not in _UPDATES:
            return [f"(assign {fluent} ({op} {fluent} {amount}))"]
        return [f"({_UPDATES[op]} {fluent} {amount})", *([] if op else [lower.has_value(target, scope)])]

    def _event(self, time: Any, key: tuple[Any, ...], value: Any) -> str:
        target = Fact(key[0], tuple(map(Const, key[1:])))
        change = self._assignment(target, None, Const(value), Scope())[0].replace("(assign ", "(= ")
        return f"(at {self._symbols.number(time)} {change})"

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
        return self._lower.call(self._symbols.task(task.name, len(task.args)), task.args, scope)

    def _wrapper(self, index: int, schema: Schema, scope: Scope) -> str:
        """An action is called through a task of its own, whose method supplies its hidden parameters and types."""
        own = [Var(each.name) for each in schema.parameters]
        task = self._call(Task(schema.name, tuple(own)), scope)
        return (
            f"(:method w{index} :parameters ({self._lower.variables(scope)}) :task {task}\n"
            f" :subtasks (and (s0 (a{index} {' '.join(scope.names.values())}))))"
        )
