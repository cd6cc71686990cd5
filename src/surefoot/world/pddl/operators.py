"""PDDL's actions, plain and durative."""

from dataclasses import replace

from surefoot.world.actions import DURATION, Ending, Schema
from surefoot.world.logic import TRUE, Const, Effect, Expr, Op, Quantified, all_of, conjuncts, definedness, free
from surefoot.world.pddl.formulas import Formulas
from surefoot.world.pddl.trees import Node, Tree, fail, fields, listed, operands

_PLAIN = {":parameters": "parameters", ":precondition": "needs", ":effect": "effects"}
_DURATIVE = {":parameters": "parameters", ":duration": "duration", ":condition": "needs", ":effect": "effects"}
_MOMENTS = ("at start", "over all", "at end")


def fields_of(node: Tree) -> dict[str, Node]:
    return fields(node[2:], _PLAIN if node.head == ":action" else _DURATIVE)


def read_action(node: Tree, formulas: Formulas) -> Schema:
    found, name = fields_of(node), str(node[1])
    parameters, inner = formulas.within(found.get("parameters"))
    if node.head == ":action":
        effects = tuple(inner.effects(found.get("effects")))
        needs = conjuncts(inner.condition(found.get("needs"))) + definedness(effects)
        return Schema(name, parameters, needs, effects, lisp=True)
    if "duration" not in found:
        fail(node, f"The durative action {name} has no :duration.")
    bounds = tuple(_bound(each, inner) for each in listed(found["duration"]))
    duration = _shortest(bounds)
    start, during, end = (conjuncts(_condition(found.get("needs"), inner, moment)) for moment in _MOMENTS)
    first, last = (tuple(_effects(found.get("effects"), inner.knowing(DURATION), each)) for each in _MOMENTS[::2])
    # The start's conditions are matched before the duration is known.
    start += tuple(each for each in definedness(first, duration) if DURATION not in free(each))
    ending = Ending(during, end + definedness(last), last, bounds)
    return Schema(name, parameters, start, first, duration=duration, ending=ending, lisp=True)


def _bound(node: Tree, formulas: Formulas) -> tuple[str, Expr]:
    if node.head not in ("=", "<=", ">=") or len(node) != 3 or node[1] != "?duration":
        fail(node, "A duration is (= ?duration amount), or the same with <= or >=. Other forms are not supported.")
    return "==" if node.head == "=" else str(node.head), formulas.amount(node[2])


def _shortest(bounds: tuple[tuple[str, Expr], ...]) -> Expr:
    """The duration to plan with: the least that is allowed, or with no lower bound the greatest."""
    lower = tuple(amount for relation, amount in bounds if relation != "<=")
    amounts = lower or tuple(amount for _, amount in bounds) or (Const(1),)
    return amounts[0] if len(amounts) == 1 else Op("max" if lower else "min", amounts)


def _at(node: Tree, moment: str) -> Node | None:
    """What `(at start ...)` or its like holds, if it is for this moment."""
    when = " ".join(map(str, node[:2]))
    if when not in _MOMENTS or len(node) != 3:
        if "#t" in str(node):
            fail(node, "Continuous effects (#t) are not supported.")
        fail(node, "In a durative action this needs (at start ...), (over all ...) or (at end ...) around it.")
    return node[2] if when == moment else None


def _condition(node: Node | None, formulas: Formulas, moment: str) -> Expr:
    parts = []
    for each in listed(node):
        if each.head == "forall":
            declared, body = operands(each, 2)
            parameters, inner = formulas.within(declared)
            part = _condition(body, inner, moment)
            for parameter in reversed(parameters if part != TRUE else ()):
                part = Quantified("all", parameter, part)
        else:
            part = formulas.condition(_at(each, moment))
        parts.append(part)
    return all_of(*parts)


def _effects(node: Node | None, formulas: Formulas, moment: str) -> list[Effect]:
    found: list[Effect] = []
    for each in listed(node):
        if each.head == "forall":
            declared, body = operands(each, 2)
            parameters, inner = formulas.within(declared)
            found += [replace(effect, each=parameters + effect.each) for effect in _effects(body, inner, moment)]
        elif each.head == "when":
            test, body = operands(each, 2)
            effects, when = _effects(body, formulas, moment), _condition(test, formulas, moment)
            if effects and any(_condition(test, formulas, other) != TRUE for other in _MOMENTS if other != moment):
                fail(each, "A conditional effect whose condition is tested at another time is not supported.")
            found += [replace(effect, when=all_of(when, effect.when)) for effect in effects]
        elif _at(each, "over all") is not None:
            fail(each, "An effect happens (at start ...) or (at end ...).")
        else:
            found += formulas.effects(_at(each, moment))
    return found
