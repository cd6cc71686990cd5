"""From a record back to a model or a dataclass. `values.objects` goes the other way.

A record that the plan left alone is copied field by field, as pickle would: its validators have run once, and a second
run could change it. One that the plan edited, or that came from another class, is validated.
"""

import dis
import inspect
import typing
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from surefoot.tools.faults import Misfit
from surefoot.values.codec import encode, plain, same
from surefoot.values.objects import MISSING, VARIES, default_of, equal, fields_of, is_model
from surefoot.values.records import Record, Row, holds, kind_of, ordinary

Convert = Callable[[Any, Any], Any]  # From a hint and a plain value. Raises Misfit.


def class_of(record: Record, base: type) -> type | None:
    """The class that the record came from, if that is `base` or extends it."""
    classes = [base]
    for cls in classes:
        if kind_of(cls) == record.origin.kind:
            return cls
        classes += reversed(cls.__subclasses__())  # The newest first, if one was defined again.
    return None


def copied(cls: Any, record: Record, convert: Convert) -> Any:
    """MISSING if only validation can make it."""
    origin, hints = record.origin, _hints(cls)
    hidden = dict(origin.hidden)
    if not origin.is_intact or hints is None or any(each.is_lost for each in hidden.values()):
        return MISSING
    private = getattr(cls, "__private_attributes__", {})
    values = {name: MISSING if name in record else default_of(cls, name) for name in (*hints, *private)}
    try:
        values |= {name: _field(hints[name], record[name], convert) for name in (hints.keys() & record) - hidden.keys()}
    except Misfit:
        return MISSING
    values |= {name: secret.reveal() for name, secret in hidden.items()}
    others = {key: item for key, item in record.items() if key not in hints and key not in _computed(cls)}
    takes_extra = is_model(cls) and cls.model_config.get("extra") == "allow"
    is_incomplete = any(values[name] is MISSING or values[name] is VARIES for name in hints)
    if is_incomplete or (others and not takes_extra and not hidden):  # The class has changed since.
        return MISSING
    instance = cls.__new__(cls)
    if is_model(cls):
        extra = ordinary(others) if takes_extra else None
        instance.__setstate__(
            {
                "__dict__": {},
                "__pydantic_extra__": extra,
                "__pydantic_private__": {} if private else None,
                "__pydantic_fields_set__": {*hints, *(extra or ())} - {*origin.unset},
            }
        )
    for name, value in values.items():
        if value is not MISSING and value is not VARIES:
            _set(instance, name, value)
    return instance


@lru_cache(1024)
def _hints(cls: Any) -> dict[str, Any] | None:
    """Of its fields, without their validators. None if they do not say what the fields hold."""
    if is_model(cls):
        hints = {name: field.annotation for name, field in fields_of(cls).items()}
        return None if cls.model_config.get("use_enum_values") else hints
    try:
        hints = typing.get_type_hints(cls, localns={cls.__name__: cls})
    except NameError:
        return None
    return None if getattr(cls, "__parameters__", ()) else {name: hints[name] for name in fields_of(cls)}


def _computed(cls: Any) -> dict[str, Any]:
    return getattr(getattr(cls, "__pydantic_decorators__", None), "computed_fields", {})


def _field(hint: Any, value: Any, convert: Convert) -> Any:
    if type(value) is hint or value is None:
        return value
    converted = convert(hint, value)
    # A dataclass may hold what its hint does not say, and a hint may have a validator inside.
    return converted if holds(value, (Record, Row)) or encode(plain(converted)) == encode(plain(value)) else value


def _set(instance: Any, name: str, value: Any) -> None:
    """Past a frozen class's guard, and past validation on assignment."""
    cls = type(instance)
    if not is_model(cls):
        object.__setattr__(instance, name, value)
    elif name in fields_of(cls):
        vars(instance)[name] = value
    else:
        (instance.__pydantic_private__ if name.startswith("_") else instance.__pydantic_extra__)[name] = value


def derived_fields(cls: Any) -> set[str]:
    """Those of a dataclass that its constructor does not take."""
    return set() if is_model(cls) else {name for name, field in fields_of(cls).items() if not field.init}


def validated(cls: Any, record: Record, validate: Callable[[Any], Any], convert: Convert) -> Any:
    """`validate` makes an instance from a dict."""
    is_own = record.origin.kind == kind_of(cls)
    hidden = dict(record.origin.hidden) if is_own else {}
    derived = derived_fields(cls)
    taken = fields_of(cls).keys() - derived
    given = {key: item for key, item in record.items() if key not in derived}
    given |= {name: hidden[name].reveal(f"the hidden field {cls.__name__}.{name}") for name in taken & hidden.keys()}
    for name in taken & given.keys() & {*record.origin.unset}:
        if equal(given[name], default_of(cls, name)):
            del given[name]
    instance = validate(_by_alias(cls, given) if is_own else given)
    if is_own:
        _require_stable(instance, given, validate)
        if is_model(cls):
            instance.model_fields_set.difference_update(record.origin.unset)
    # What the constructor has just worked out follows the plan's edits. The rest was put there later, and is kept.
    for name in (derived & record.keys()) | (hidden.keys() - taken):
        default = default_of(cls, name)
        is_lost = name in hidden and hidden[name].is_lost
        is_untouched = name not in _worked_out(cls) and equal(getattr(instance, name, default), default)
        if (default is VARIES and not is_lost) or is_untouched:
            hint = (_hints(cls) or {}).get(name, Any)
            value = hidden[name].reveal(f"its attribute {name!r}") if name in hidden else convert(hint, record[name])
            _set(instance, name, value)
    return instance


@lru_cache(1024)
def _worked_out(cls: Any) -> set[Any]:
    """The attributes that making an instance may assign. Their values cannot tell: a total may come to its default."""
    validators = getattr(getattr(cls, "__pydantic_decorators__", None), "model_validators", ())
    methods, assigned = ["__post_init__", "model_post_init", *validators], set()
    for name in methods:
        for function in (inspect.unwrap(vars(base).get(name, object)) for base in cls.__mro__):
            if inspect.isfunction(function):
                steps = list(dis.get_instructions(function))
                methods += {*function.__code__.co_names} - {*methods}
                assigned |= {step.argval for step in steps if step.opname == "STORE_ATTR"}
                if "__setattr__" in function.__code__.co_names:  # As a frozen class does it.
                    assigned |= {step.argval for step in steps if step.opname == "LOAD_CONST"}
    return assigned


def _by_alias(cls: Any, fields: dict[Any, Any]) -> dict[Any, Any]:
    """Pydantic looks for an alias first, and one field's alias may be another's name."""
    described = getattr(cls, "__pydantic_fields__", {})
    aliases = {
        name: alias
        for name, field in described.items()
        if isinstance(alias := field.validation_alias, str) and (alias in described or alias not in fields)
    }
    return {aliases.get(key, key): item for key, item in fields.items()}


def _require_stable(instance: Any, given: dict[Any, Any], validate: Callable[[Any], Any]) -> None:
    """A validator that turns euros into cents has run once already. One that derives or tidies a field is harmless."""
    cls = type(instance)
    made = {name: getattr(instance, name) for name in fields_of(cls) if name in given}
    if changed := [name for name in made if not _alike(made[name], given[name])]:
        again = validate(_by_alias(cls, given | {name: made[name] for name in changed}))
        if unstable := [name for name in changed if not _alike(getattr(again, name), made[name])]:
            raise ValueError(
                f"{cls.__name__} changes {unstable[0]!r} each time it is validated, so pass it on as it was "
                "returned, or write a new dict"
            )


def _alike(first: Any, second: Any) -> bool:
    return equal(first, second) or same(plain(first), plain(second))
