import asyncio
import enum
import functools
import http.server
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, TypedDict

import pytest
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, computed_field

from surefoot.tools.arguments import ArgumentError, is_async, literal_problem, prepare, resource_of
from surefoot.tools.context import ToolContext
from surefoot.tools.tool import Tool, tool
from surefoot.values.types import Image

CONTEXT = ToolContext("key", "run", "step", str)


class Level(enum.IntEnum):
    LOW = 1


class Colour(enum.Enum):
    RED = "red"


class Line(BaseModel):
    count: int = Field(alias="Count")
    day: date | None = None

    @computed_field
    def double(self) -> int:
        return self.count * 2


class Loose(BaseModel):
    model_config = ConfigDict(extra="ignore")
    type: str
    schema_: Annotated[int, BeforeValidator(int)] = 0


@dataclass
class Basket:
    lines: list[Line]
    size: int = field(init=False, default=0)


class Seat(TypedDict):
    row: int


class Pair(NamedTuple):
    left: int
    right: str


class Cat(BaseModel):
    kind: Literal["type"]
    lives: int


class Dog(BaseModel):
    kind: Literal["dog"]


Pet = Annotated[Cat | Dog, Field(discriminator="kind")]


def taking(hint):
    def take(x):
        return x

    take.__annotations__["x"] = hint
    return tool(take)


def echo(parameters, **options):
    return Tool.from_schema("echo", "", parameters, lambda **arguments: arguments, **options)


def called(made, **arguments):
    return prepare(made, arguments, CONTEXT)()


@pytest.mark.parametrize(
    ("hint", "given", "received"),
    [
        (int, 6.0, 6),
        (float, 6, 6.0),
        (int | float, 6.0, 6.0),
        (int | str, "5", "5"),
        (float | int, 6, 6),
        (int | None, None, None),
        (Any, {1: (2,)}, {1: (2,)}),
        (date, "2025-01-02", date(2025, 1, 2)),
        (datetime, "2025-01-02T03:04", datetime(2025, 1, 2, 3, 4)),
        (time, "03:04", time(3, 4)),
        (timedelta, "P1D", timedelta(days=1)),
        (Decimal, 0.1, Decimal("0.1")),
        (Decimal, "1.10", Decimal("1.10")),
        (bytes, b"\xff", b"\xff"),
        (Path, "Q3 final.csv", Path("Q3 final.csv")),
        (Colour, "red", Colour.RED),
        (Literal[Colour.RED], "red", Colour.RED),
        (Level, 1, Level.LOW),
        (list[int], (1, 2.0), [1, 2]),
        (list[int], {1}, [1]),
        (set[int], [1, 1], {1}),
        (tuple[int, str], [1, "a"], (1, "a")),
        (Iterable[int], [1], [1]),
        (Pair, [1, "a"], Pair(1, "a")),
        (Seat, {"row": 1.0}, {"row": 1}),
        (Line, {"Count": 2, "day": "2025-01-02"}, Line(Count=2, day=date(2025, 1, 2))),
        (Line, Line(Count=2).model_dump(), Line(Count=2)),
        (Basket, {"lines": [{"count": 1}], "size": 0}, Basket([Line(Count=1)])),
        (Loose, {"type": "a", "schema_": "5", "other": 1}, Loose(type="a", schema_=5)),
        (Pet, {"kind": "dog"}, Dog(kind="dog")),
        (list[Image], [Image(b"x")], [Image(b"x")]),
    ],
)
def test_values_are_converted(hint, given, received):
    made = taking(hint)
    assert repr(called(made, x=given)) == repr(received)
    assert literal_problem(made, "x", given) is None


WRONG_TYPES = [
    *[(int, value) for value in ("5", True, 6.5, None, float("nan"), b"5")],
    *[(str, value) for value in (5, b"a", date(2025, 1, 2))],
    *[(date, value) for value in (0, "86400", "tomorrow", "2025-13-01")],
    (float, "5"),
    (float, True),
    (bool, 1),
    (bool, "true"),
    (Decimal, True),
    (timedelta, 5),
    (int | None, "5"),
    (int | date, "5"),
    (list[str], "abc"),
    (list[int], ["5"]),
    (Sequence[int], [True]),
    (Iterable[int], ["5"]),
    (dict[str, int], {"a": "5"}),
    (Pair, ["5", "a"]),
    (Seat, {}),
    (Seat, {"row": 1, "rwo": 2}),
    (Line, {"count": "5"}),
    (Line, {"count": 1, "dya": None}),
    (Loose, {"type": 5}),
    (Loose, {"type": "a", "schema_": None}),
    (Basket, {"lines": [{"count": True}]}),
    (Basket, {"lines": [], "other": 1}),
    (Pet, {"kind": "type", "lives": "9"}),
    (Annotated[int, Field(gt=0)], 0),
    (Image, "picture.png"),
]
BAD_CHOICES = [
    (Literal["a", "b"], "c"),
    (Literal["a"] | None, 5),
    (Literal[1], True),
    (list[Literal["a"]], ["b"]),
    (int | Literal["auto"], "5"),
    (Colour, "RED"),
    (Level, "1"),
    (Level, True),
]


@pytest.mark.parametrize(
    ("code", "hint", "given"),
    [("wrong-type", *case) for case in WRONG_TYPES] + [("bad-enum", *case) for case in BAD_CHOICES],
)
def test_the_checker_and_the_call_refuse_alike(code, hint, given):
    made = taking(hint)
    with pytest.raises(ArgumentError) as refusal:
        called(made, x=given)
    assert literal_problem(made, "x", given) == (code, str(refusal.value))


def test_a_model_still_converts_as_usual_outside_a_tool():
    called(taking(Line), x={"count": 1})
    assert Line(Count="5", other=1).count == 5


def test_all_faults_come_together():
    @tool
    def book(name: str, seats: list[Seat], meal: Literal["fish", "vegan"], day: date): ...

    with pytest.raises(ArgumentError) as refusal:
        called(book, seats=[{"row": "A"}], meal="vegn", dya=1, name="Ada")
    assert str(refusal.value) == (
        "book() needs 'day'. Add day=... book() has no parameter 'dya'. Did you mean 'day'? "
        """book(): 'seats' must be list[{"row": int}], not [{'row': 'A'}] (at [0]['row']: must be int, not 'A'). """
        """book(): 'meal' must be Literal["fish", "vegan"], not 'vegn'. Did you mean 'vegan'?"""
    )


@pytest.mark.parametrize("given", ["x" * 5_000_000, ["x" * 1000] * 10_000, 10**5000], ids=["text", "list", "number"])
def test_messages_are_bounded(given):
    schema = {"properties": {"x": {"type": "array", "items": {"type": "integer"}}}}
    for made in (taking(list[int]), echo(schema)):
        with pytest.raises(ArgumentError) as refusal:
            called(made, x=given)
        assert len(str(refusal.value)) < 1500


def test_every_kind_of_parameter():
    @tool
    def everything(context: ToolContext, a: int, b=2, /, c=3, *rest: float, d: Colour = Colour.RED, **more: date):
        return context.key, a, b, c, rest, d, more

    assert called(everything, a=1) == ("key", 1, 2, 3, (), Colour.RED, {})
    assert called(everything, a=1, c=4, rest=[5], due="2025-01-02")[2:] == (
        2,
        4,
        (5.0,),
        Colour.RED,
        {"due": date(2025, 1, 2)},
    )
    assert literal_problem(everything, "due", 5)[0] == "wrong-type"


def test_a_plan_cannot_set_what_the_author_fixed():
    def send(context: ToolContext | None = None, account=None, **more):
        return context, account

    made = tool(functools.partial(send, account="ours"))
    assert called(made, other=1) == (CONTEXT, "ours")
    for name in ("account", "context"):
        with pytest.raises(ArgumentError, match="has no parameter"):
            called(made, **{name: "theirs"})


def test_async_callables_are_recognised():
    async def double(x: int):
        return 2 * x

    class Doubler:
        async def __call__(self, x: int):
            return 2 * x

    wrapped = Tool.from_schema("double", "", {}, tool(double))
    for made in (tool(double), tool(functools.partial(double)), tool(Doubler()), wrapped):
        assert is_async(made)
        assert asyncio.run(called(made, x=2)) == 4
    assert not is_async(taking(int))


def test_equal_arguments_name_one_resource():
    @tool(resource="{shelf}/{colour}:{id}")
    def move(id, shelf: Path = Path("a"), colour: Colour = Colour.RED): ...

    spellings = [{"id": 6}, {"id": 6.0, "shelf": "./a"}, {"id": Decimal("6.00"), "colour": "red"}]
    assert {resource_of(move, arguments) for arguments in spellings} == {"a/red:6"}
    assert resource_of(move, {"id": 6.5}) == resource_of(move, {"id": Decimal("6.50")}) == "a/red:6.5"
    assert resource_of(echo({"properties": {"id": {"default": 1}}}, resource="n:{id}"), {}) == "n:1"


def test_a_doubtful_resource_may_be_anything():
    made = tool(taking(Any), resource="order:{x}")
    assert [resource_of(made, arguments) for arguments in ({}, {"x": None}, {"x": [1, 2]})] == [None] * 3
    assert resource_of(taking(int), {"x": 1}) is None
    assert resource_of(tool(made, resource="orders"), {}) == "orders"


def test_schema_tools_get_their_arguments_unchanged():
    made = echo({"properties": {"n": {"type": "integer"}, "tags": {"type": "array", "default": []}}})
    assert repr(called(made, n=6.0)) == "{'n': 6.0}"
    assert called(made, tags=(1,)) == {"tags": (1,)}
    for arguments in ({"n": "5"}, {"n": True}, {"other": 1}):
        with pytest.raises(ArgumentError):
            called(made, **arguments)


def test_a_schema_that_asks_for_text_gets_a_date_as_iso_text():
    made = echo({"properties": {"day": {"type": "string"}, "ids": {"type": "array"}, "n": {"type": "number"}, "x": {}}})
    day = date(2025, 1, 2)
    assert called(made, day=day, ids={2, 1}, x=day) == {"day": "2025-01-02", "ids": [1, 2], "x": day}
    assert literal_problem(made, "n", Fraction(1, 3))


def test_a_multiple_is_judged_in_decimal():
    made = echo({"properties": {"amount": {"type": "number", "multipleOf": 0.01}}})
    for amount in (*(cents / 100 for cents in range(-50, 2000)), Decimal("19.99"), 98765432109.87, 10**400):
        assert literal_problem(made, "amount", amount) is None
    for amount in (0.001, 19.991, Decimal("0.015"), 0.1 + 0.2, float("inf")):
        assert "multipleOf=0.01" in literal_problem(made, "amount", amount)[1]


@pytest.mark.parametrize("section", ["$defs", "definitions"])
def test_schemas_that_refer_to_themselves(section):
    link = {"$ref": f"#/{section}/Node"}
    node = {"type": "object", "properties": {"n": {"enum": [1, 2]}, "kids": {"type": "array", "items": link}}}
    for schema in ({"properties": {"kids": node["properties"]["kids"]}}, link):
        made = echo(schema | {section: {"Node": node}})
        assert called(made, kids=[{"kids": [{"n": 1}]}]) == {"kids": [{"kids": [{"n": 1}]}]}
        code, message = literal_problem(made, "kids", [{"kids": [{"n": 3}]}])
        assert code == "bad-enum"
        assert "at [0]['kids'][0]['n']: must be Literal[1, 2], not 3" in message


def test_optional_choices_in_a_schema():
    made = echo({"properties": {"x": {"anyOf": [{"type": "string", "enum": ["open"]}, {"type": "null"}]}}})
    assert literal_problem(made, "x", "opn") == (
        "bad-enum",
        """echo(): 'x' must be Literal["open"] | None, not 'opn'. Did you mean 'open'?""",
    )


def test_rules_between_arguments_wait_for_the_whole_call():
    made = echo(
        {
            "properties": {"unit": {}, "n": {}},
            "if": {"properties": {"unit": {"const": "percent"}}},
            "then": {"properties": {"n": {"maximum": 100}}},
            "minProperties": 2,
        }
    )
    assert literal_problem(made, "n", 500) is None
    with pytest.raises(ArgumentError, match="maximum=100"):
        called(made, unit="percent", n=500)
    with pytest.raises(ArgumentError, match="minProperties=2"):
        called(made, n=1)


def test_schemas_as_servers_write_them():
    made = echo(
        {
            "properties": {
                "name": {"type": "string", "pattern": r"^\p{L}+$"},
                "pair": {"type": "array", "items": [{"type": "string"}, {"type": "integer"}]},
                "body": {"type": "object", "required": True},
                "broken": {"type": "integr"},
            }
        }
    )
    assert called(made, name="Zoë", pair=["a", 1], body={})["name"] == "Zoë"
    assert literal_problem(made, "name", "R2") and literal_problem(made, "pair", [1, 1])
    with pytest.raises(ArgumentError, match="schema cannot be applied"):
        called(made, broken=1)


def test_a_remote_reference_is_never_fetched():
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(404)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        made = echo({"properties": {"x": {"$ref": f"http://127.0.0.1:{server.server_port}/x.json"}}})
        try:
            assert called(made, x=1) == {"x": 1}
        finally:
            server.shutdown()
    assert requests == []
