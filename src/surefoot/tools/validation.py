"""Validates values against JSON Schemas. Importing this module imports jsonschema."""

from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from functools import cache
from itertools import islice
from typing import Any

import regex
from jsonschema import Draft202012Validator, ValidationError, validators
from referencing import Registry
from referencing.exceptions import Unresolvable

from surefoot.tools.annotations import annotation
from surefoot.tools.faults import Fault, preview
from surefoot.util.english import suggest
from surefoot.util.json_schema import Schema

_PATTERN_SECONDS = 1.0


class Validator:
    """Finds the ways in which values break one schema."""

    def __init__(self, schema: Schema) -> None:
        dialect = _dialect(validators.validator_for(schema, default=Draft202012Validator))
        # With "$schema" left in, a reference to the root would switch back to the stock dialect.
        self._schema = {key: value for key, value in schema.items() if key != "$schema"}
        self._validator = dialect(self._schema, registry=Registry())  # An empty registry fetches nothing.

    def faults(self, value: Any, unconditional: bool = False) -> list[Fault]:
        """The value's faults.

        `unconditional` leaves out what depends on an `if` about the whole value, for a value known only in part.
        """
        try:
            errors = islice(self._validator.iter_errors(value), 100)
            kept = [error for error in errors if not (unconditional and _is_conditional(error))]
            return [fault for error in kept for fault in self._explain(error)]
        except RecursionError:
            return [Fault((), "the value, or its schema, is nested too deeply")]
        except Exception as error:  # A broken schema shows only when a value reaches the broken part.
            cause = str(error).partition("\n")[0]
            return [Fault((), f"the schema cannot be applied ({type(error).__name__}: {cause})")]

    def _explain(self, error: ValidationError) -> Iterator[Fault]:
        path, value, rule = tuple(error.absolute_path), error.instance, error.validator
        # Of a union's branches, only those for this kind of value have anything to teach.
        branches = [each for each in error.context or () if each.schema_path]
        other_kinds = {each.schema_path[0] for each in branches if each.validator == "type" and not each.path}
        near = [each for each in branches if each.schema_path[0] not in other_kinds]
        if near and path:
            for each in near:
                yield from self._explain(each)
        elif rule in ("type", "enum", "const") or (branches and not near):
            wanted = annotation(error.schema if branches else {rule: error.validator_value}, self._schema)
            choices = error.validator_value if isinstance(error.validator_value, list) and rule == "enum" else ()
            yield Fault(
                path,
                f"must be {wanted}, not {preview(value)}",
                not_a_choice=rule in ("enum", "const"),
                only_the_type=rule != "type" or "enum" not in error.schema,  # type: ignore[operator]
                advice=suggest(value, (choice for choice in choices if isinstance(choice, str))),
            )
        elif near:
            reasons = (fault.reason for each in near for fault in self._explain(each))
            yield Fault(path, ", or ".join(dict.fromkeys(reasons)))
        elif rule in ("required", "additionalProperties", "dependentRequired", "dependencies"):
            yield Fault(path, error.message)
        else:
            yield Fault(path, f"{preview(value)} breaks the rule {rule or 'allowed'}={preview(error.validator_value)}")


def _is_conditional(error: ValidationError) -> bool:
    steps = list(error.schema_path)
    return bool({"then", "else"} & set(steps[: steps.index("properties")] if "properties" in steps else steps))


@cache
def _dialect(stock: Any) -> Any:
    def reference(validator: Any, target: str, value: Any, schema: Schema) -> Iterator[ValidationError]:
        try:
            yield from stock.VALIDATORS["$ref"](validator, target, value, schema)
        except Unresolvable:  # It is in another document, so the tool must check that part itself.
            return

    def required(validator: Any, names: Any, value: Any, schema: Schema) -> Iterator[ValidationError]:
        if isinstance(names, list):  # Some schemas write `"required": true` on a property.
            yield from stock.VALIDATORS["required"](validator, names, value, schema)

    def items(validator: Any, wanted: Any, value: Any, schema: Schema) -> Iterator[ValidationError]:
        # A list here is the older way to describe a tuple, and often comes with no "$schema".
        rules = validators.Draft7Validator if isinstance(wanted, list) else stock
        yield from rules.VALIDATORS["items"](validator, wanted, value, schema)

    types = stock.TYPE_CHECKER.redefine_many(
        {
            "array": lambda _, value: isinstance(value, list | tuple),
            "number": lambda _, value: isinstance(value, int | float | Decimal) and not isinstance(value, bool),
        }
    )
    keywords = {"$ref": reference, "required": required, "items": items, "pattern": _pattern, "multipleOf": _multiple}
    return validators.extend(stock, keywords, type_checker=types)  # type: ignore[no-untyped-call]


def _pattern(validator: Any, pattern: str, value: Any, schema: Schema) -> Iterator[ValidationError]:
    r"""The keyword `pattern`. Unlike `re`, `regex` knows `\p{L}` and can be stopped."""
    if isinstance(value, str) and not regex.search(pattern, value, timeout=_PATTERN_SECONDS):
        yield ValidationError("does not match")


def _multiple(validator: Any, step: Any, value: Any, schema: Schema) -> Iterator[ValidationError]:
    """The keyword `multipleOf`, for the numbers as they are written: in binary, 19.99 is no multiple of 0.01."""
    if validator.is_type(value, "number"):
        number, unit = (Decimal(repr(each) if isinstance(each, float) else each) for each in (value, step))
        if not number.is_finite() or Fraction(number) % Fraction(unit):
            yield ValidationError("is not a multiple")
