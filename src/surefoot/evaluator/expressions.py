"""Evaluates a plan's expressions: names, operators, displays, calls and comprehensions."""

import ast
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, compress, islice
from math import inf
from typing import Any, cast

from surefoot.evaluator.dependencies import UNBOUND, Dependencies
from surefoot.evaluator.functions import Function, Lambda, Scope, StepFunction
from surefoot.evaluator.limits import LONG, Lazy, Meter, count_of, current_meter, gathered, too_deep
from surefoot.evaluator.natives import Native, attribute, format_value, library_value
from surefoot.evaluator.operators import as_key, binary, compare, hashed, unary
from surefoot.evaluator.step_calls import StepCalls, Then, arguments_of
from surefoot.evaluator.tasks import Frame, Path, Task
from surefoot.limits import NESTING
from surefoot.plan import library
from surefoot.plan.effects import Forecast
from surefoot.plan.lowering import Statement
from surefoot.plan.parse import Comprehension, access_path, elements, walk
from surefoot.plan.parse import operands as operands_of
from surefoot.plan.program import Program
from surefoot.tools.tool import Tool
from surefoot.values.codec import readable
from surefoot.values.sets import PlanSet
from surefoot.values.types import Record

Evaluate = Callable[[Any, Frame], Any]
_FEW = 20  # Passes. A loop with no more is not worth a forecast of its steps.
_CONVERSIONS = {ord("s"): "str", ord("r"): "repr", ord("a"): "ascii"}
_ATOMS = (ast.Name, ast.Constant)
_LATER: Any = object()


class Expressions:
    """Gives the value of any expression, and forks a task for each part that may wait while later parts go on."""

    def __init__(
        self, program: Program, scope: Scope, dependencies: Dependencies, meter: Meter, step_calls: StepCalls
    ) -> None:
        self._sites = program.sites
        self._footprints = program.footprints
        self._scope = scope
        self._dependencies = dependencies
        self._tasks = dependencies.tasks
        self._meter = meter
        self._settled = scope.names
        # While both are empty, which is most of the time, there is nothing to wait for and a name has one value.
        self._parked, self._versions = dependencies.tasks.unfinished.keys, dependencies.names.versions
        self._step_calls = step_calls
        self._plain_calls: dict[ast.Call, bool] = {}
        collect, made = self._collect, meter.made
        self._kinds: dict[type, Evaluate] = {
            ast.Name: self._name,
            ast.Attribute: self._attribute,
            ast.Subscript: self._subscript,
            ast.Slice: self._slice,
            ast.Call: self._call,
            ast.BinOp: self._binary,
            ast.UnaryOp: lambda node, frame: unary(meter, type(node.op), self.value(node.operand, frame)),
            ast.BoolOp: self._boolean,
            ast.Compare: self._comparison,
            ast.IfExp: self._conditional,
            ast.NamedExpr: self._named,
            ast.Lambda: lambda node, frame: Lambda(scope, node, frame, self.values(node.args.defaults, frame)),
            ast.Starred: lambda node, frame: gathered(self.value(node.value, frame)),
            ast.List: lambda node, frame: made(self._items(node, frame)),
            ast.Tuple: lambda node, frame: made(tuple(self._items(node, frame))),
            ast.Set: lambda node, frame: made(PlanSet(hashed(self._items(node, frame)))),
            ast.Dict: self._dict,
            ast.JoinedStr: self._text,
            ast.FormattedValue: self._formatted,
            ast.ListComp: lambda node, frame: made(collect(node, frame)),
            ast.SetComp: lambda node, frame: made(PlanSet(hashed(collect(node, frame)))),
            ast.DictComp: lambda node, frame: made({as_key(key): value for key, value in collect(node, frame)}),
            ast.GeneratorExp: self._generator,
        }

    def value(self, node: ast.expr, frame: Frame) -> Any:
        if type(node) is ast.Constant:
            return node.value
        return self._kinds[type(node)](node, frame)

    def values(
        self, nodes: Sequence[ast.expr], frame: Frame, whole: ast.AST | None = None, evaluate: Evaluate | None = None
    ) -> list[Any]:
        """The values of operands. One that has to wait does not hold up the steps in those after it."""
        evaluate = evaluate or self.value
        if not (len(nodes) > 1 and self._sites and self._takes_steps(nodes[1:])):
            return [evaluate(nodes[0], frame)] if len(nodes) == 1 else [evaluate(node, frame) for node in nodes]
        binds = any(self._footprints.of(node).binds for node in nodes)
        found: list[Any] = []
        for index, node in enumerate(nodes):
            if type(node) is ast.Name and not binds and self.is_bound(node.id, frame):
                found.append(_LATER)  # Cheaper than a task, and it gives the same object.
            elif index == len(nodes) - 1 or type(node) is ast.Constant:
                found.append(evaluate(node, frame))
            else:
                found.append(self._tasks.fork(node, frame, partial(evaluate, node, frame)))
        if whole in self._footprints.tails:
            self._dependencies.relax()
        found = [self._tasks.result(each) if type(each) is Task else each for each in found]
        return [evaluate(node, frame) if each is _LATER else each for node, each in zip(nodes, found, strict=True)]

    def _takes_steps(self, nodes: Sequence[ast.expr]) -> bool:
        return any(type(node) not in _ATOMS and self._footprints.of(node).steps for node in nodes)

    def pair(self, left: ast.expr, right: ast.expr, frame: Frame) -> Sequence[Any]:
        if type(right) is ast.Constant:
            return self.value(left, frame), right.value
        if type(right) is ast.Name or not self._footprints.of(right).steps:
            return self.value(left, frame), self.value(right, frame)
        return self.values([left, right], frame)

    def is_bound(self, name: str, frame: Frame) -> bool:
        value = self._dependencies.peek(name, frame)
        return value is not UNBOUND and type(value) is not Task

    # Names and parts

    def _name(self, node: ast.Name, frame: Frame, indices: Sequence[ast.expr] = ()) -> Any:
        if node in self._sites:
            return StepFunction(self._scope, self._sites[node])
        name, variables = node.id, frame.variables
        if self._parked or self._versions:
            value = self._dependencies.load(name, frame, indices)
        elif variables is None:
            value = self._settled.get(name, UNBOUND)
        else:
            value = variables[name] if name in variables else self._dependencies.peek(name, frame)
        return library_value(name) if value is UNBOUND else value

    def _named(self, node: ast.NamedExpr, frame: Frame) -> Any:
        self.bind(node.target.id, value := self.value(node.value, frame))
        return value

    def bind(self, name: str, value: Any) -> None:
        if self._parked or self._versions:
            self._dependencies.names.bind(name, value, self._tasks.current, self._dependencies.first)
        else:
            self._settled[name] = value

    def assign(self, target: ast.expr, value: Any, frame: Frame) -> None:
        if type(target) is ast.Name:
            if frame.variables is None:
                self.bind(target.id, value)
            else:
                frame.variables[target.id] = value
        elif isinstance(target, ast.Subscript):
            self.store(self.value(target.value, frame), self.value(target.slice, frame), value)
        else:
            assert isinstance(target, ast.Tuple | ast.List)
            for part, item in zip(target.elts, _unpacked(value, target.elts), strict=True):
                self.assign(part.value if isinstance(part, ast.Starred) else part, item, frame)

    def store(self, owner: Any, index: Any, value: Any) -> None:
        if self._parked:
            self._dependencies.before_changing(owner)
        if type(index) is slice and isinstance(value, Iterable):
            owner[index] = items = gathered(value)
            self._meter.spend(len(owner) // 8)
            self._meter.grew(owner, len(items))
        else:
            owner[index if type(index) is str and len(index) <= LONG else as_key(index)] = value
            if type(owner) is not list:
                self._meter.grew(owner)

    def _subscript(self, node: ast.Subscript, frame: Frame) -> Any:
        if self._parked and (path := access_path(node)):
            value = self._name(path[0], frame, path[1])
            for index in path[1]:
                value = self.item(value, self.value(index, frame))
            return value
        return self.item(*self.pair(node.value, node.slice, frame))

    def item(self, owner: Any, index: Any) -> Any:
        if type(index) is not str or len(index) > LONG:
            if type(index) is slice:
                return self._meter.made(owner[index])
            as_key(index)
            self._meter.spend(200)
        if type(owner) is defaultdict and index not in owner:
            self._dependencies.before_changing(owner)
            self._meter.grew(owner)
        return owner[index]

    def _slice(self, node: ast.Slice, frame: Frame) -> slice:
        return slice(*(part and self.value(part, frame) for part in (node.lower, node.upper, node.step)))

    def _attribute(self, node: ast.Attribute, frame: Frame) -> Any:
        site = self._sites.get(node)
        if site and site.tool:
            return StepFunction(self._scope, site)
        owner = self.value(node.value, frame)
        if site and isinstance(owner, Native) and node.attr in library.CLASS_ATTRIBUTES.get(owner.name, ()):
            return StepFunction(self._scope, site, clock=f"{owner.name}.{node.attr}")
        return attribute(owner, node.attr)

    # Operators

    def _binary(self, node: ast.BinOp, frame: Frame) -> Any:
        left, right = self.pair(node.left, node.right, frame)
        self._meter.spend(400)
        return binary(type(node.op), left, right)

    def _boolean(self, node: ast.BoolOp, frame: Frame) -> Any:
        for operand in node.values[:-1]:
            if bool(value := self.value(operand, frame)) is isinstance(node.op, ast.Or):
                return value
        return self.value(node.values[-1], frame)

    def _conditional(self, node: ast.IfExp, frame: Frame) -> Any:
        return self.value(node.body if self.value(node.test, frame) else node.orelse, frame)

    def _comparison(self, node: ast.Compare, frame: Frame) -> Any:
        left, right = self.pair(node.left, node.comparators[0], frame)
        holds = compare(type(node.ops[0]), left, right)
        for index in range(1, len(node.ops)):
            if not holds:
                break
            left, right = right, self.value(node.comparators[index], frame)
            holds = compare(type(node.ops[index]), left, right)
        self._meter.spend(500)
        return holds

    # Displays

    def _items(self, node: ast.List | ast.Tuple | ast.Set, frame: Frame) -> list[Any]:
        return self.spread(node.elts, self.values(node.elts, frame, node))

    def spread(self, nodes: Sequence[ast.expr], values: Sequence[Any]) -> list[Any]:
        items: list[Any] = []
        for node, value in zip(nodes, values, strict=False):
            if type(node) is ast.Starred:
                items += value
            else:
                items.append(value)
        return items

    def _dict(self, node: ast.Dict, frame: Frame) -> dict[Any, Any]:
        parts = [*filter(None, chain(*zip(node.keys, node.values, strict=True)))]
        values = iter(self.values(parts, frame, node))
        made: dict[Any, Any] = {}
        for key in node.keys:
            if key is None:
                if isinstance(spread := _as_mapping(next(values)), Record):
                    made = made | spread  # Still a record, whose unset fields stay unset.
                else:
                    made.update(spread)
            else:
                if type(hashable := next(values)) is not str:
                    as_key(hashable)
                made[hashable] = next(values)
        return self._meter.made(made)

    def _text(self, node: ast.JoinedStr, frame: Frame) -> str:
        parts = self.values(node.values, frame)
        self._meter.allocate(sum(map(len, parts)))
        return self._meter.made("".join(parts))

    def _formatted(self, node: ast.FormattedValue, frame: Frame) -> str:
        self._meter.spend(1000 if node.format_spec else 400)
        value = self.value(node.value, frame)
        specification = self.value(node.format_spec, frame) if node.format_spec else ""
        if node.conversion in _CONVERSIONS:
            value = library_value(_CONVERSIONS[node.conversion])(value)
        return format_value(value, specification)

    # Calls

    def _call(self, node: ast.Call, frame: Frame, drained: bool = False) -> Any:
        if (is_plain := self._plain_calls.get(node)) is None:
            is_plain = self._plain_calls[node] = self._is_plain(node)
        if is_plain:
            return self._plain_call(node, frame)
        if node in self._sites:
            return self.step(node, frame)
        callee = node.func
        if type(callee) is ast.Name and callee.id == "again":
            return self.value(node.args[0], frame)
        given = operands_of(node)
        is_method = type(callee) is ast.Attribute and callee not in self._sites
        function = None if is_method else self.value(callee, frame)
        name = callee.attr if isinstance(callee, ast.Attribute) else getattr(function, "name", None)
        overlaps = (name in library.DRAINING or name == "sort") and self._footprints.drains(node)
        if name in library.MUTATORS and self._tasks.current.region.guarded_from:
            overlaps = False  # A handler may look at what was added before an error.
        evaluate = self._drained if overlaps else None
        if is_method:
            assert isinstance(callee, ast.Attribute)
            if isinstance(callee.value, ast.Name) and self.is_bound(callee.value.id, frame):
                attribute(self._dependencies.peek(callee.value.id, frame), callee.attr)
            operand = partial(self._method_operand, callee, evaluate or self.value)
            owner, *values = self.values([callee.value, *given], frame, evaluate=operand)
            function = attribute(owner, callee.attr)
            if name in library.MUTATORS:
                self._dependencies.before_changing(owner)
        else:
            values = self.values(given, frame, evaluate=evaluate)
        operands, named = self._arguments(node.args, node.keywords, values)
        if type(function) is not Native:
            return self.invoke(function, operands, named, (*frame.path, f"{node.end_lineno}:{node.end_col_offset}"))
        if any(isinstance(value, Function) for value in values):
            self._hand_over(node, frame, operands, named, overlaps or drained)
            if drained and name in ("map", "filter") and len(operands) == 2 and isinstance(operands[0], Function):
                results = operands[0].map(items := gathered(operands[1]))
                return Lazy(results if name == "map" else compress(items, results), name)
        return function(*operands, **named)

    def step(self, node: ast.Call, frame: Frame, then: Then = None) -> Any:
        """Calls a tool or a built-in step. See `StepCalls.take` for `then`."""
        site = self._sites[node]
        self._meter.count_step()
        if site.parameters is not None:
            given = dict(zip(site.parameters, self.values(operands_of(node), frame), strict=True))
        else:
            keywords = [each for each in node.keywords if not (site.returns is not None and each.arg == "returns")]
            values = self.values([*node.args, *(each.value for each in keywords)], frame)
            for at, each in enumerate(keywords, len(node.args)):
                if each.arg is None and site.tool and isinstance(values[at], Record):
                    values[at] = _spread(site.tool, self._step_calls.copied(values[at]))
            given = arguments_of(site, *self._arguments(node.args, keywords, values))
        return self._step_calls.take(site, given, frame.path, node in self._footprints.tails, then)

    def _is_plain(self, node: ast.Call) -> bool:
        if node in self._sites or node.keywords or any(type(argument) is ast.Starred for argument in node.args):
            return False
        return not self._footprints.of(node).steps

    def _plain_call(self, node: ast.Call, frame: Frame) -> Any:
        """Makes a call with no step in it, the commonest kind. There is nothing to overlap or to number."""
        callee, value = node.func, self.value
        if type(callee) is ast.Attribute:
            function = attribute(owner := value(callee.value, frame), callee.attr)
            operands = [value(argument, frame) for argument in node.args]
            if self._parked and callee.attr in library.MUTATORS:
                self._dependencies.before_changing(owner)
        else:
            function = value(callee, frame)
            operands = [value(argument, frame) for argument in node.args]
        return (
            function(*operands) if type(function) is Native else self.invoke(function, operands, {}, (*frame.path, 0))
        )

    def _hand_over(
        self, node: ast.Call, frame: Frame, operands: list[Any], named: dict[str, Any], overlaps: bool
    ) -> None:
        places: list[tuple[Any, Iterable[Any]]] = [(operands, range(len(operands))), (named, list(named))]
        for holder, keys in places:
            for key in keys:
                if isinstance(holder[key], Function):
                    path = (*frame.path, f"{node.end_lineno}:{node.end_col_offset}:{key}")
                    holder[key] = holder[key].handed_over(path, node if overlaps else None)

    def _method_operand(self, method: ast.Attribute, evaluate: Evaluate, node: ast.expr, frame: Frame) -> Any:
        if node is not method.value:
            return evaluate(node, frame)
        attribute(owner := self.value(node, frame), method.attr)  # Python would fail here, before any argument.
        return owner

    def _drained(self, node: ast.expr, frame: Frame) -> Any:
        """Evaluates an argument that will be run through to its end, without waiting to be asked for each item."""
        if isinstance(node, ast.GeneratorExp):
            return Lazy(self._collect(node, frame), "generator")
        return self._call(node, frame, drained=True) if isinstance(node, ast.Call) else self.value(node, frame)

    def _arguments(
        self, positional: Sequence[ast.expr], keywords: Sequence[ast.keyword], values: list[Any]
    ) -> tuple[list[Any], dict[str, Any]]:
        named: dict[str, Any] = {}
        for keyword, value in zip(keywords, values[len(positional) :], strict=True):
            for name, item in [(keyword.arg, value)] if keyword.arg else _as_mapping(value).items():
                if not isinstance(name, str) or name in named:
                    raise TypeError(f"the keyword {name!r:.80} is not text, or is given twice")
                named[name] = item
        return self.spread(positional, values), named

    def invoke(self, function: Any, operands: list[Any], named: dict[str, Any], path: Path) -> Any:
        self._meter.spend(1500)
        if len(path) > 3 * NESTING:
            raise too_deep()
        if isinstance(function, Lambda):
            return self.value(function.body, function.frame(operands, named, path))
        if not isinstance(function, StepFunction):
            raise TypeError(f"{type(function).__name__!r} object is not callable")
        self._meter.count_step()
        if function.clock:
            return self._step_calls.read_clock(function.site, function.clock, operands, named, path)
        return self._step_calls.take(function.site, arguments_of(function.site, operands, named), path)

    def invoke_each(self, node: ast.AST, function: Function, items: Sequence[Any], paths: Iterable[Path]) -> list[Any]:
        each = Forecast(self._sites, lambda _: 0).steps([function.body]) if isinstance(function, Lambda) else 1
        self._meter.expect_steps(len(items) * each)
        tasks = []
        for item, path in zip(items, paths, strict=True):
            self._dependencies.pace()
            tasks.append(self._tasks.fork(node, Frame(), partial(self.invoke, function, [item], {}, path)))
        return [self._tasks.result(task) for task in tasks]

    # Comprehensions, whose passes run side by side if they take steps, and generators, whose passes never do

    def _collect(self, node: Comprehension, frame: Frame) -> list[Any]:
        items = self.value(node.generators[0].iter, frame)
        return self._passes(node, 0, items, Frame(frame.path, {}, frame, frame.passes))

    def _passes(self, node: Comprehension, index: int, items: Iterable[Any], frame: Frame) -> list[Any]:
        clause, iteration = node.generators[index], self._footprints.iteration(node, index)
        found: list[Any] = []
        count = count_of(items)
        if not self._footprints.of(iteration).steps:
            inner = Frame(frame.path, frame.variables, frame.outer)
            for number, item in enumerate(items):
                inner.passes = frame.passes * count if number < count else inf
                self._meter.count_pass(inner.passes)
                self.assign(clause.target, item, inner)
                if more := self._pass(node, index, inner):
                    found += more
                    self._meter.grew(found, len(more))
            return found
        self.expect(items, node, clause.ifs[:1] or iteration.body, frame)
        shared = self._footprints.captures(node)
        in_turn = shared or self._footprints.in_lockstep(clause, iteration)
        tasks = []
        for number, item in enumerate(items):
            passes = frame.passes * count if number < count else inf
            self._meter.count_pass(passes)
            self._dependencies.pace()
            assert frame.variables is not None
            variables = frame.variables if shared else dict(frame.variables)
            inner = Frame((*frame.path, number), variables, frame.outer, passes)
            self.assign(clause.target, item, inner)
            tasks.append(self._tasks.fork(iteration, inner, partial(self._pass, node, index, inner)))
            if in_turn:
                self._tasks.result(tasks[-1])
        if node in self._footprints.tails:
            self._dependencies.relax()
        for task in tasks:
            found += self._tasks.result(task)
        return found

    def _pass(self, node: Comprehension, index: int, frame: Frame) -> list[Any]:
        for condition in node.generators[index].ifs:
            if not self.value(condition, frame):
                return []
        if index + 1 < len(node.generators):
            return self._passes(node, index + 1, self.value(node.generators[index + 1].iter, frame), frame)
        last = node.value if isinstance(node, ast.DictComp) else node.elt
        # A pass that takes a step is the whole of a task.
        if type(last) is ast.Call and last in self._sites and (entry := _entry(node, frame)):
            return cast(list[Any], self.step(last, frame, entry))
        if isinstance(node, ast.DictComp):
            return [self.values(elements(node), frame, node)]
        return [self.value(last, frame)]

    def expect(
        self, items: Iterable[Any], each: ast.AST, always_run: Sequence[ast.AST | Statement], frame: Frame
    ) -> None:
        """Refuse a fan-out that is bound to pass the limit. `each` covers one whole pass, its target too."""

        def size_of(name: str) -> int:
            rebound = (node for node in walk(each) if isinstance(node, ast.Name) and type(node.ctx) is ast.Store)
            if self._footprints.of(each).mutations or any(node.id == name for node in rebound):
                return 0
            value = self._dependencies.peek(name, frame)
            return count_of(value) if self._dependencies.first and not isinstance(value, Lazy) else 0

        if (count := count_of(items)) > _FEW:
            self._meter.expect_steps(count * Forecast(self._sites, size_of).steps(always_run))

    def _generator(self, node: ast.GeneratorExp, frame: Frame) -> Lazy:
        items = self.value(node.generators[0].iter, frame)
        first = Lazy(items, "generator", count_of(items))  # As in Python, the first clause is opened at once.
        return Lazy(self._generate(node, 0, first, Frame(frame.path, {}, frame, frame.passes)), "generator")

    def _generate(self, node: ast.GeneratorExp, index: int, items: Iterable[Any], frame: Frame) -> Iterator[Any]:
        clause, count = node.generators[index], count_of(items)
        for number, item in enumerate(items):
            passes = frame.passes * count if number < count else inf
            evaluator = self._scope.evaluator  # A later plan may be the one that asks for the next item.
            current_meter().count_pass(passes)
            inner = Frame((*frame.path, number), frame.variables, frame.outer, passes)
            evaluator.assign(clause.target, item, inner)
            if clause.ifs and not all(evaluator.value(condition, inner) for condition in clause.ifs):
                continue
            if index + 1 < len(node.generators):
                yield from self._generate(
                    node, index + 1, evaluator.value(node.generators[index + 1].iter, inner), inner
                )
            else:
                yield evaluator.value(node.elt, inner)


def _unpacked(value: Any, targets: Sequence[ast.expr]) -> list[Any]:
    wanted = len(targets)
    star = next((index for index, target in enumerate(targets) if type(target) is ast.Starred), None)
    if not isinstance(value, Iterable):
        raise TypeError(f"cannot unpack non-iterable {type(value).__name__} object")
    items = list(islice(value, wanted + 1)) if star is None else gathered(value)
    if star is None and len(items) > wanted:
        raise ValueError(f"too many values to unpack (expected {wanted})")
    least = wanted - (star is not None)
    if len(items) < least:
        raise ValueError(
            f"not enough values to unpack (expected {'' if star is None else 'at least '}{least}, got {len(items)})"
        )
    if star is None:
        return items
    end = len(items) - (least - star)
    return [*items[:star], current_meter().made(items[star:end]), *items[end:]]


def _spread(tool: Tool, record: Record) -> dict[Any, Any]:
    """The arguments of `tool(**record)`. An unset field that holds the tool's own default is left out."""
    schemas = {name: each for name, each in tool._parameters.schemas.items() if isinstance(each, dict)}
    return {
        name: item
        for name, item in record.items()
        if name not in record.origin.unset or schemas.get(name, {}).get("default", ...) != readable(item)
    }


def _as_mapping(value: Any) -> Mapping[Any, Any]:
    if not isinstance(value, Mapping):
        raise TypeError(f"{type(value).__name__!r} object is not a mapping")
    return value


def _entry(node: Comprehension, frame: Frame) -> Then:
    """What a pass gives for its last value, if nothing else has to be worked out for that."""
    if not isinstance(node, ast.DictComp):
        return _listed
    if type(node.key) is ast.Name and frame.variables and node.key.id in frame.variables:
        return partial(_paired, frame.variables[node.key.id])
    return None


def _listed(value: Any) -> list[Any]:
    return [value]


def _paired(key: Any, value: Any) -> list[Any]:
    return [(key, value)]
