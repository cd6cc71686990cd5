"""A tool: a function, its schemas, and what the engine must know to run it safely."""

import math
import string
from collections.abc import Callable, Collection, Iterable
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from inspect import Parameter
from typing import Any, Concatenate, Generic, Literal, NoReturn, Self, TypedDict, Unpack, get_args, overload

from typing_extensions import ParamSpec, TypeVar

from surefoot.errors import SurefootError
from surefoot.tools.adapters import described
from surefoot.tools.arguments import ArgumentError, Parameters, prepare
from surefoot.tools.context import ToolContext, takes_context, takes_two
from surefoot.tools.functions import Interface, inspect_function, name_of, needs_instance
from surefoot.tools.names import is_queue_name
from surefoot.tools.shapes import Shape
from surefoot.util.english import suggest
from surefoot.util.json_schema import Schema

Effect = Literal["read", "idempotent", "write"]
P = ParamSpec("P", default=...)
Bound = ParamSpec("Bound", default=...)
R = TypeVar("R", default=Any, covariant=True)


class Options(TypedDict, total=False):
    returns: Schema | None
    effect: Effect
    resource: str | None
    approval: bool | Callable[[dict[str, Any], Any], Any]
    preview: Callable[..., Any] | None
    timeout: float | None
    retries: int
    max_parallel: int | None
    queue: str | None
    repeatable: bool
    untrusted: bool
    guarded: str | Iterable[str]
    undo: Callable[[dict[str, Any], Any], Any] | None
    reconcile: Callable[[dict[str, Any], str], Any] | None
    briefing: Callable[[str], str] | None
    examples: str | Iterable[str | dict[str, Any]]
    limits: str | Iterable[str]
    verify: Callable[[dict[str, Any], Any], Any] | None
    failure: Callable[[Any], Any] | Literal[False] | None


@dataclass(frozen=True, eq=False, repr=False)
class Tool(Generic[P, R]):
    """Something that a plan can call. Make one with `@tool` or `Tool.from_schema`; calling it calls its function."""

    name: str  # What plans call it. By default, the function's name.
    description: str  # What the planner is told. By default, the function's docstring.
    parameters: Schema  # The JSON Schema of its arguments.
    function: Callable[..., Any]
    _: KW_ONLY
    returns: Schema | None = None  # The JSON Schema of its result. By default, from the type hint.
    effect: Effect = "write"  # Or "read", if it changes nothing, or "idempotent", if it is safe to repeat.
    resource: str | None = None  # What a call touches, such as "order:{id}". None is anything.
    # Ask a person before each call, or before those for which a function of the arguments and a Context is true.
    approval: bool | Callable[[dict[str, Any], Any], Any] = False
    preview: Callable[..., Any] | None = None  # From arguments, and a context if it takes one, to a change's words.
    timeout: float | None = None  # Seconds for one call.
    retries: int = 2  # Further attempts, where its effect allows them.
    max_parallel: int | None = None  # The most calls at once.
    queue: str | None = None  # On a cluster, the workers that run its steps.
    repeatable: bool = False  # A new plan may repeat a finished call unasked, once another change has come between.
    untrusted: bool = False  # Its results may hold a stranger's text.
    guarded: tuple[str, ...] = ()  # The parameters that untrusted data may not decide.
    undo: Callable[[dict[str, Any], Any], Any] | None = None  # From arguments and result, reverses a call.
    reconcile: Callable[[dict[str, Any], str], Any] | None = None  # From arguments and key, settles a doubt.
    briefing: Callable[[str], str] | None = None  # From the goal to text for the planner, such as a table's columns.
    examples: tuple[str | dict[str, Any], ...] = ()  # Calls to show the planner.
    limits: tuple[str, ...] = ()  # What it cannot do, in words for the planner.
    # From arguments and result, gives None or True to accept that result, and False or a reason to fail the step.
    verify: Callable[[dict[str, Any], Any], Any] | None = None
    # From a result to a message, if it says that nothing happened. None is the usual rule, and False is no rule.
    failure: Callable[[Any], Any] | Literal[False] | None = None
    _interface: Interface | None = None  # None for a tool made from a schema.
    # For a tool of the public web: from arguments to the host and the address, if a plan chooses those freely.
    _destination: Callable[[dict[str, Any]], tuple[str, str] | None] | None = None
    # Given a scope and the ids of its runs, deletes what the tool keeps of them.
    _erase: Callable[[str, Collection[str]], None] | None = None
    _compiled: dict[str, Any] = field(default_factory=dict, init=False)  # Validators, built on first use.

    def __post_init__(self) -> None:
        for option in ("guarded", "examples", "limits"):
            if isinstance(given := getattr(self, option), Iterable):
                is_one = isinstance(given, str) or (option == "examples" and isinstance(given, dict))
                object.__setattr__(self, option, (given,) if is_one else tuple(given))
        _check_options(self)
        _check_parameter_names(self)
        _check_examples(self)

    @classmethod
    def from_schema(
        cls, name: str, description: str, parameters: Schema, function: Callable[..., Any], **options: Unpack[Options]
    ) -> "Tool":
        """A tool whose arguments are checked against a JSON Schema and passed unchanged: `function(**arguments)`.

        Defaults are not filled in, and a `$ref` to another document is never fetched, so that part goes unchecked.
        A function that wants its context starts with `(context: ToolContext, /, **arguments)`.
        """
        return Tool(name, description or "", parameters, function, **_known(name, options))

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R = self.function(*args, **kwargs)
        return result

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(
        self: "Tool[Concatenate[Any, Bound], R]", instance: object, owner: type | None = None
    ) -> "Tool[Bound, R]": ...
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        """On a method, `shop.refund` is a tool that is bound to `shop`."""
        if not needs_instance(self.function) or (instance is None and not isinstance(self.function, classmethod)):
            return self
        return replace(self, function=self.function.__get__(instance, owner))

    def __repr__(self) -> str:
        return f"<Tool {self.name} ({self.effect})>"

    @cached_property
    def _parameters(self) -> Parameters:
        slots = self._interface.slots if self._interface else ()
        return Parameters.of(self.parameters, [slot.name for slot in slots if slot.kind is Parameter.KEYWORD_ONLY])

    @property
    def _needs_deps(self) -> bool:
        """Whether it takes a `ToolContext` that names the type of its deps."""
        return self._interface is not None and self._interface.needs_deps

    @property
    def _sees_context(self) -> bool:
        """Whether any of its functions may be given a `ToolContext`."""
        hooks = filter(None, (self.undo, self.reconcile, self.verify))
        slots = self._interface.slots if self._interface else None
        return slots is None or any(slot.hint is ToolContext for slot in slots) or any(map(takes_context, hooks))

    @cached_property
    def _result(self) -> Shape:
        return Shape.of(self.returns)


@overload
def tool(  # type: ignore[overload-overlap]
    function: Callable[P, R], /, *, name: str | None = ..., description: str | None = ..., **options: Unpack[Options]
) -> Tool[P, R]: ...
@overload
def tool(
    function: object,
    /,
    *,
    name: str | None = ...,
    description: str | None = ...,
    **options: Unpack[Options],
) -> Tool: ...
@overload
def tool(
    *, name: str | None = ..., description: str | None = ..., **options: Unpack[Options]
) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(
    function: Any = None,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    **options: Unpack[Options],
) -> Any:
    """Make a tool from a function's type hints and docstring, or a copy of a tool with other options."""
    if function is None:
        return lambda function: tool(function, name=name, description=description, **options)
    if (foreign := adapted(function)) is not None:
        if len(foreign) != 1:
            raise SurefootError(f"tool() makes one tool, and this has {len(foreign)}. Use adapt(toolset, effect=...).")
        [function] = foreign
    if not _is_callable(function):
        raise SurefootError(
            f'A tool is made from a function, not {function!r:.80}. Name options: @tool(effect="read").'
        )
    if not isinstance(function, Tool):
        name = name_of(function) if name is None else name
        found = inspect_function(function, name)
        function = Tool(
            name, found.description, found.parameters, function, returns=found.returns, _interface=found.interface
        )
    name = function.name if name is None else name
    description = function.description if description is None else description
    return replace(function, name=name, description=description, **_known(name, options))


def adapt(foreign: Any, /, *, deps: Any = None, **options: Unpack[Options]) -> list[Tool]:
    """The tools of a LangChain tool or toolkit, a Pydantic AI tool or toolset, or a list of these.

    Each gets `options`. A Pydantic AI tool finds `deps` in its RunContext, or with none given, those of the run.
    That context has no model or messages, and a toolset is listed only once. A LangChain tool finds the step's
    ToolContext in `config["configurable"]["surefoot"]`. For both, the call's id is the step's idempotency key.
    """
    tools = []
    for each in foreign if isinstance(foreign, list | tuple) else [foreign]:
        if (found := adapted(each, deps)) is None:
            raise SurefootError(
                f"adapt() takes tools, toolkits and toolsets of LangChain or Pydantic AI, not {each!r:.80}."
            )
        tools += [tool(one, **options) for one in found]
    return tools


def adapted(value: Any, deps: Any = None) -> list[Tool] | None:
    """The tools for another framework's tool or toolset. None if the value is neither."""
    if (found := described(value, deps)) is None:
        return None
    return [
        Tool.from_schema(each.name, each.description, each.parameters, each.function, **each.options) for each in found
    ]


def _is_callable(value: object) -> bool:
    return callable(value) or isinstance(value, classmethod)


def _refuse(name: object, fault: str) -> NoReturn:
    raise SurefootError(f"Tool {name!r}: {fault}")


def _known(name: str, options: Options) -> dict[str, Any]:
    known = Options.__annotations__
    for option in options:
        if option not in known:
            _refuse(name, f"there is no option {option!r}.{suggest(option, known) or f' Use: {_listed(known)}.'}")
    return dict(options)


def _listed(names: Iterable[str]) -> str:
    return ", ".join(names) or "none"


def _is_schema(value: object) -> bool:
    return isinstance(value, dict) and isinstance(value.get("properties", {}), dict | None)


_FLAG = ("True or False", lambda value: isinstance(value, bool))
_RULES: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "name": ("text that is not empty", lambda value: isinstance(value, str) and bool(value.strip())),
    "description": ("text", lambda value: isinstance(value, str)),
    "parameters": (
        'a JSON Schema with "type": "object"',
        lambda value: _is_schema(value) and value.get("type", "object") in ("object", ["object"]),
    ),
    "function": ("callable", _is_callable),
    "returns": ("a JSON Schema or None", lambda value: value is None or _is_schema(value)),
    "effect": ('"read", "idempotent" or "write"', lambda value: value in get_args(Effect)),
    "resource": ('a template such as "order:{id}"', lambda value: value is None or isinstance(value, str)),
    "approval": (
        "True, False or a function of the arguments and the context",
        lambda value: isinstance(value, bool) or (callable(value) and takes_two(value)),
    ),
    "preview": ("a function or None", lambda value: value is None or callable(value)),
    "timeout": (
        "a number of seconds above 0, or None",
        lambda value: value is None or (type(value) in (int, float) and 0 < value < math.inf),
    ),
    "retries": ("a whole number, 0 or more", lambda value: type(value) is int and value >= 0),
    "max_parallel": (
        "a whole number above 0, or None",
        lambda value: value is None or (type(value) is int and value > 0),
    ),
    "queue": ("a name of letters, digits, _, . or -", lambda value: value is None or is_queue_name(value)),
    "repeatable": _FLAG,
    "untrusted": _FLAG,
    "guarded": (
        "a list of parameter names",
        lambda value: isinstance(value, tuple) and all(isinstance(name, str) for name in value),
    ),
    "undo": ("a function of (arguments, result)", lambda value: value is None or callable(value)),
    "reconcile": ("a function of (arguments, key)", lambda value: value is None or callable(value)),
    "briefing": ("a function of the goal", lambda value: value is None or callable(value)),
    "examples": (
        "a list of calls, each as text or as a dict of arguments",
        lambda value: isinstance(value, tuple) and all(isinstance(each, str | dict) for each in value),
    ),
    "limits": (
        "text, or a list of it, on what the tool cannot do",
        lambda value: isinstance(value, tuple) and all(isinstance(each, str) for each in value),
    ),
    "verify": ("a function of (arguments, result)", lambda value: value is None or callable(value)),
    "failure": ("a function of the result, or False", lambda value: value is None or value is False or callable(value)),
}


def _check_options(tool: Tool) -> None:
    for option, (wanted, holds) in _RULES.items():
        if not holds(value := getattr(tool, option)):
            near = suggest(value, get_args(Effect)) if option == "effect" else ""
            _refuse(tool.name, f"{option} must be {wanted}, not {value!r:.80}.{near}")


def _check_parameter_names(tool: Tool) -> None:
    try:
        parts = list(string.Formatter().parse(tool.resource or ""))
    except ValueError:
        _refuse(tool.name, f'resource {tool.resource!r} has an unmatched brace. Write it like "order:{{id}}".')
    if any(form or conversion for _, _, form, conversion in parts):
        _refuse(tool.name, f'resource {tool.resource!r} may hold only names in braces, like "order:{{id}}".')
    used = [("resource", name) for _, name, _, _ in parts if name is not None]
    for option, name in [*used, *(("guarded", name) for name in tool.guarded)]:
        known = tool._parameters.schemas
        near = suggest(name, known)
        # A tool with **kwargs takes any name, but a near miss there would leave the real parameter unguarded.
        if name not in known and (near or not name or not tool._parameters.open):
            fix = near or f" Its parameters: {_listed(known)}."
            _refuse(tool.name, f"{option} names {name!r}, which is not a parameter.{fix}")


def _check_examples(tool: Tool) -> None:
    """Refuse an example that does not fit the tool.

    An example that the tool would refuse teaches a planner to make that mistake.
    """
    if (given := [each for each in tool.examples if isinstance(each, dict)]) and not needs_instance(tool.function):
        for arguments in given:
            try:
                prepare(tool, dict(arguments), ToolContext("", "", "", str))
            except ArgumentError as error:
                _refuse(tool.name, f"the example {arguments!r:.200} does not fit. {error}")
