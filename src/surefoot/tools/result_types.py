"""The type that an answer, or a model's reply, is expected to have."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from surefoot.errors import SurefootError
from surefoot.tools.annotations import annotation
from surefoot.tools.faults import Misfit, explain
from surefoot.util.json_schema import Schema


class Expected:
    """The type that an answer, or a model's reply, must have."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self._from_hint = False

    @classmethod
    def of(cls, python_type: Any) -> "Expected":
        from surefoot.tools.conversion import Converter
        from surefoot.tools.hints import adapter_for, schema_of

        try:
            if isinstance(python_type, dict | str):  # Pydantic would take these for schemas of its own.
                raise TypeError("not a type")
            adapter = adapter_for(python_type)
            expected = cls(schema_of(adapter, "validation"))
        except Exception as error:
            raise SurefootError(
                f"returns={python_type!r:.80} has no JSON Schema. Use a type such as int or list[str], a dataclass, "
                "a TypedDict or a pydantic model."
            ) from error
        expected._convert = Converter(adapter)
        expected._from_hint = True
        return expected

    @cached_property
    def annotation(self) -> str:
        """The type as Python-like text, with records written as dicts."""
        return annotation(self.schema, python=self._from_hint)

    def validate(self, value: Any) -> Any:
        """The value, as an instance of the type if that is known; else raises ValueError."""
        try:
            return self._convert(value)
        except Misfit as misfit:
            raise ValueError(f"The value {explain(self.annotation, value, misfit.faults)}") from None

    @cached_property
    def _convert(self) -> Callable[[Any], Any]:
        from pydantic_core import to_jsonable_python

        from surefoot.tools.validation import Validator

        validator = Validator(self.schema)

        def check(value: Any) -> Any:
            # A plan's dates and sets are judged by their JSON form, as the schema may have been made from a type.
            if faults := validator.faults(to_jsonable_python(value, bytes_mode="base64", fallback=repr)):
                raise Misfit(faults)
            return int(value) if self.schema.get("type") == "integer" and isinstance(value, float) else value

        return check
