"""Compiles calls: of tools and built-in steps, of a plan's own functions, and of the library."""

import ast
from collections.abc import Callable, Iterable, Sequence
from itertools import compress
from typing import Any

from surefoot.evaluator import shortcuts
from surefoot.evaluator.compiler import Code, Compiler, Rule, lazily
from surefoot.evaluator.expressions import as_mapping, spread
from surefoot.evaluator.functions import Closure, Function, Source, StepFunction
from surefoot.evaluator.limits import Lazy, gathered
from surefoot.evaluator.natives import Native, attribute
from surefoot.evaluator.step_calls import Then, arguments_of
from surefoot.evaluator.tasks import Frame
from surefoot.evaluator.variables import load
from surefoot.plan import library
from surefoot.plan.parse import Function as FunctionNode
from surefoot.plan.parse import defaults_by_name, operands
from surefoot.tools.tool import Tool
from surefoot.values.codec import readable
from surefoot.values.types import Record

Step = Callable[..., Any]  # It takes a frame, and may take a `Then`.
Arguments = Callable[[list[Any]], tuple[list[Any], dict[str, Any]]]


def _name(c: Compiler, node: ast.Name) -> Code:
    if site := c.sites.get(node):
        return lambda frame: StepFunction(c.scope, site, site.recorded)
    return load(c, node.id)


def _attribute(c: Compiler, node: ast.Attribute) -> Code:
    name, site = node.attr, c.sites.get(node)
    if site and (site.tool or site.recorded):
        return lambda frame: StepFunction(c.scope, site, site.recorded)
    owner_of = c.code(node.value)

    def member(frame: Frame) -> Any:
        owner = owner_of(frame)
        if site and isinstance(owner, Native) and name in library.CLASS_ATTRIBUTES.get(owner.name, ()):
            return StepFunction(c.scope, site, f"{owner.name}.{name}")
        c.meter.spend(300)
        return attribute(owner, name)

    return member


def closure(c: Compiler, node: FunctionNode, body_of: Callable[[Compiler, Any], Code]) -> Code:
    source, defaults = Source(c, node, body_of), defaults_by_name(node)
    values = c.operands(list(defaults.values()))

    def make(frame: Frame) -> Any:
        c.meter.spend(4000)
        return c.meter.made_small(Closure(c.scope, source, frame, dict(zip(defaults, values(frame), strict=True))), 600)

    return make


def step(c: Compiler, node: ast.Call) -> Step:
    """Calls a tool or a built-in step. See `StepCalls.take` for `then`."""
    site, is_tail, count, take = c.sites[node], c.is_tail(node), c.meter.count_step, c.step_calls.take
    keywords = [each for each in node.keywords if not (site.returns is not None and each.arg == "returns")]
    values_of, parameters = c.operands([*node.args, *(each.value for each in keywords)]), site.parameters

    def take_step(frame: Frame, then: Then = None) -> Any:
        count()
        values = values_of(frame)
        if parameters is not None:
            return take(site, dict(zip(parameters, values, strict=True)), frame.path, is_tail(frame), then)
        for at, each in enumerate(keywords, len(node.args)):
            if each.arg is None and site.tool and isinstance(values[at], Record):
                values[at] = _spread(site.tool, c.step_calls.copied(values[at]))
        given = arguments_of(site, *_arguments(node.args, keywords, values))
        return take(site, given, frame.path, is_tail(frame), then)

    return take_step


def _spread(tool: Tool, record: Record) -> dict[Any, Any]:
    """The arguments of `tool(**record)`. An unset field that holds the tool's own default is left out."""
    schemas = {name: each for name, each in tool._parameters.schemas.items() if isinstance(each, dict)}
    return {
        name: item
        for name, item in record.items()
        if name not in record.origin.unset or schemas.get(name, {}).get("default", ...) != readable(item)
    }


def _arguments(
    positional: Sequence[ast.expr], keywords: Sequence[ast.keyword], values: list[Any]
) -> tuple[list[Any], dict[str, Any]]:
    named: dict[str, Any] = {}
    for keyword, value in zip(keywords, values[len(positional) :], strict=True):
        for name, item in [(keyword.arg, value)] if keyword.arg else as_mapping(value).items():
            if not isinstance(name, str) or name in named:
                raise TypeError(f"the keyword {name!r:.80} is not text, or is given twice")
            named[name] = item
    return spread(positional, values), named


def _call(c: Compiler, node: ast.Call, is_drained: bool = False) -> Code:
    if node in c.sites:
        return step(c, node)
    if type(node.func) is ast.Name and node.func.id == "again":
        return c.code(node.args[0])
    if c.takes_steps(node):
        return _call_with_steps(c, node, is_drained)
    callee, given = node.func, list(map(c.code, operands(node)))
    method = callee.attr if type(callee) is ast.Attribute else None
    first = c.code(callee.value if type(callee) is ast.Attribute else callee)
    is_plain = not node.keywords and ast.Starred not in map(type, node.args)

    def invoke(function: Any, values: list[Any], frame: Frame) -> Any:
        positional, named = (values, {}) if is_plain else _arguments(node.args, node.keywords, values)
        if type(function) is Native:
            return function(*positional, **named)
        own = function if type(function) is Closure else _callable(function)
        return own.call(positional, named, frame.path, frame.passes)

    def call_method(owner: Any, frame: Frame) -> Any:
        assert method
        function, values = attribute(owner, method), [code(frame) for code in given]
        if method in library.MUTATORS:
            c.dependencies.before_changing(owner)
        return invoke(function, values, frame)

    if method:
        shortcut = is_plain and shortcuts.method(c, method, first, given, call_method, [node, *node.args][-1])
        return shortcut or (lambda frame: call_method(first(frame), frame))
    shortcut = is_plain and type(callee) is ast.Name and shortcuts.function(c, callee.id, given)
    values_of = c.operands(operands(node), codes=given)
    return shortcut or (lambda frame: invoke(first(frame), values_of(frame), frame))


def _callable(value: Any) -> Function:
    if not isinstance(value, Function):
        raise TypeError(f"{type(value).__name__!r} object is not callable")
    return value


def _call_with_steps(c: Compiler, node: ast.Call, is_drained: bool) -> Code:
    """A call with steps in its operands, or of a function that takes steps. Those get this place in their ids."""
    callee, given, is_tail = node.func, operands(node), c.is_tail(node)
    method = callee if type(callee) is ast.Attribute and callee not in c.sites else None
    first = c.code(method.value if method else callee)
    place = f"{node.end_lineno}:{node.end_col_offset}"

    def owner_of(frame: Frame) -> Any:
        assert method
        attribute(owner := first(frame), method.attr)  # Python would fail here, before any argument.
        return owner

    def values_by(compiled: Callable[[ast.expr], Code]) -> Callable[[Frame], list[Any]]:
        codes = list(map(compiled, given))
        return (
            c.operands([method.value, *given], codes=[owner_of, *codes]) if method else c.operands(given, codes=codes)
        )

    in_turn, drained = lazily(lambda: values_by(c.code)), lazily(lambda: values_by(lambda each: _drained(c, each)))

    def label(function: Function) -> str:
        return f"{c.plan}.{place}" if function.is_def else place

    def call(frame: Frame) -> Any:
        function = None if method else first(frame)
        name = callee.attr if isinstance(callee, ast.Attribute) else function.name if type(function) is Native else None
        overlaps = (name in library.DRAINING or name == "sort") and c.footprints.drains(node)
        if name in library.MUTATORS and c.tasks.current.region.guarded_from:
            overlaps = False  # A handler may look at what was added before an error.
        if method and isinstance(method.value, ast.Name) and c.is_bound(method.value.id, frame):
            attribute(c.dependencies.peek(method.value.id, frame), method.attr)
        values = (drained if overlaps else in_turn)(frame)
        if method:
            function = attribute(owner := values.pop(0), method.attr)
            if name in library.MUTATORS:
                c.dependencies.before_changing(owner)
        positional, named = _arguments(node.args, node.keywords, values)
        if type(function) is not Native:
            path = (*frame.path, label(function := _callable(function)))
            return function.call(positional, named, path, frame.passes, is_tail(frame))
        places: list[tuple[Any, Iterable[Any]]] = [(positional, range(len(positional))), (named, list(named))]
        for holder, keys in places:
            for key in keys:
                if isinstance(each := holder[key], Function):
                    overlap = node if overlaps or is_drained else None
                    holder[key] = each.handed_over((*frame.path, f"{label(each)}:{key}"), overlap)
        if is_drained and name in ("map", "filter") and len(positional) == 2 and isinstance(positional[0], Function):
            results = positional[0].map(items := gathered(positional[1]))
            return Lazy(results if name == "map" else compress(items, results), name)
        return function(*positional, **named)

    return call


def _drained(c: Compiler, node: ast.expr) -> Code:
    """An argument that will be run through to its end, so that it need not wait to be asked for each item."""
    if isinstance(node, ast.GeneratorExp) and c.takes_steps(node):
        items = c.code(node, ast.ListComp)
        return lambda frame: Lazy(items(frame), "generator")
    return _call(c, node, is_drained=True) if isinstance(node, ast.Call) and c.takes_steps(node) else c.code(node)


RULES: dict[type, Rule] = {
    ast.Name: _name,
    ast.Attribute: _attribute,
    ast.Call: _call,
    ast.Lambda: lambda c, node: closure(c, node, lambda inner, function: inner.code(function.body)),
}
