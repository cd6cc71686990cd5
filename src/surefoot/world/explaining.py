"""Conditions in words: as Python for a world written in Python, and as PDDL for one that was loaded."""

from collections.abc import Iterable

from surefoot.world.logic import (
    TRUE,
    Binding,
    Const,
    Effect,
    Expr,
    External,
    Fact,
    Op,
    Quantified,
    Recorder,
    Var,
    parts_of,
)
from surefoot.world.state import State, show, spell

_LISP = {"==": "=", "all": "forall", "any": "exists"}
_MOST_VALUES = 6


def first_unmet(conditions: Iterable[Expr], state: State, binding: Binding, lisp: bool) -> str | None:
    for condition in conditions:
        if not condition.value(state, binding):
            return _why(condition, state, binding, lisp)
    return None


def _why(condition: Expr, state: State, binding: Binding, lisp: bool) -> str:
    """The smallest part that is false, with the values that make it so."""
    match condition:
        case Op("and", parts):
            return first_unmet(parts, state, binding, lisp) or ""
        case Quantified("all", _, body):
            inner = next(each for each in condition.instances(state, binding) if not body.value(state, each))
            return _why(body, state, inner, lisp)
        case Op("defined", (term,)):
            return f"a value for {text(_valueless(term, state, binding), binding, lisp)}"
    recorder = Recorder(state)
    condition.value(recorder, binding)
    values = [show(key, value) for key, value in recorder.seen.items() if value is not None and value is not True]
    words = text(condition, binding, lisp)
    return f"{words}, where {', '.join(values[:_MOST_VALUES])}" if values else words


def _valueless(term: Expr, state: State, binding: Binding) -> Expr:
    inner = next((part for part in parts_of(term) if part.value(state, binding) is None), None)
    return term if inner is None else _valueless(inner, state, binding)


def text(expr: Expr, binding: Binding, lisp: bool = False) -> str:
    match expr:
        case Const(constant):
            return constant if lisp and isinstance(constant, str) else spell(constant)
        case Var(name):
            return text(Const(binding[name]), {}, lisp) if name in binding else f"?{name}" if lisp else name
        case Quantified(name, over, body):
            inside = text(body, {key: value for key, value in binding.items() if key != over.name}, lisp)
            if lisp:
                return f"({_LISP[name]} (?{over.name} - {over.kind}) {inside})"
            return f"{name}({inside} for {over.name} in {over.kind or list(over.choices or ())})"
    words = [text(arg, binding, lisp) for arg in expr.args]
    if lisp:
        return f"({' '.join([_LISP.get(expr.name, expr.name) if isinstance(expr, Op) else expr.name, *words])})"
    if isinstance(expr, Fact | External) or expr.name in ("abs", "min", "max", "defined"):
        return f"{expr.name}({', '.join(words)})" if words else expr.name
    if expr.name == "if":
        return f"({words[1]} if {words[0]} else {words[2]})"
    if expr.name == "not" and isinstance(inner := expr.args[0], Op) and inner.name == "==":
        return text(Op("!=", inner.args), binding)
    words = [
        f"({word})" if isinstance(arg, Op) and _tightness(arg) <= _tightness(expr) else word
        for arg, word in zip(expr.args, words, strict=True)
    ]
    return f"not {words[0]}" if expr.name == "not" else f" {expr.name} ".join(words)


def _tightness(op: Op) -> int:
    levels = ("or", "and", "not", "== != < <= > >=", "+ -", "* / // %")
    return next((level for level, names in enumerate(levels) if op.name in names.split()), len(levels))


def effect_text(effect: Effect) -> str:
    words = text(effect.target, {})
    if isinstance(effect.value, Const) and isinstance(effect.value.constant, bool):
        words = words if effect.value.constant else f"not {words}"
    else:
        words += f" {effect.op or ''}= {text(effect.value, {})}"
    words += f" if {text(effect.when, {})}" if effect.when != TRUE else ""
    return words + "".join(f" for each {each.name} in {each.kind or list(each.choices or ())}" for each in effect.each)
