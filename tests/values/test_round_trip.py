"""A value that goes from tool to tool through a plan, across a resume, arrives as it would in a direct call."""

import dataclasses
import enum
import random
from collections import deque
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from ipaddress import IPv4Address
from pathlib import Path
from typing import Annotated, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pydantic
import pydantic_ai as ai
import pytest
from langchain_core import tools as lc
from pydantic import AliasPath, BaseModel, ConfigDict, Field, SecretStr
from typing_extensions import TypedDict

from surefoot import Agent, Reply, tool

ZONES = [None, UTC, timezone(timedelta(hours=5.5)), ZoneInfo("Europe/Lisbon"), ZoneInfo("America/New_York")]
DAYS = [date(2026, 10, 25), date(2026, 3, 29), date(2026, 11, 1), date(1, 1, 2)]  # Mostly when clocks change.


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


def any_time(chance):
    return time(1, 30, 0, chance.choice([0, 7]), chance.choice(ZONES), fold=chance.randrange(2))


KEYS = {
    int: lambda chance: chance.randint(-(10 ** chance.randrange(30)), 10**6),
    str: lambda chance: "".join(chance.choices(["a", "007", "$", "é😀", "\n", "2026-01-05"], k=chance.randrange(3))),
    date: lambda chance: chance.choice(DAYS),
    Colour: lambda chance: chance.choice(list(Colour)),
    UUID: lambda chance: UUID(int=chance.getrandbits(128)),
}
ATOMS = KEYS | {
    bool: lambda chance: chance.random() < 0.5,
    float: lambda chance: chance.choice([chance.random(), -0.0, 1e300, float("inf"), float("nan")]),
    complex: lambda chance: complex(chance.random(), -1),
    Decimal: lambda chance: Decimal(chance.randrange(10**20)).scaleb(-chance.randrange(4)),
    Fraction: lambda chance: Fraction(chance.randrange(10**20), 7),
    bytes: lambda chance: chance.randbytes(chance.randrange(4)),
    datetime: lambda chance: datetime.combine(chance.choice(DAYS), any_time(chance)),
    time: any_time,
    timedelta: lambda chance: timedelta(chance.randint(-9, 9), 1, chance.randrange(10**6)),
    Path: lambda chance: Path(f"Q{chance.randrange(4)} final.csv"),
    IPv4Address: lambda chance: IPv4Address(chance.getrandbits(32)),
    SecretStr: lambda chance: SecretStr(str(chance.random())),
}


def any_type(chance, names, depth=0):
    """A hint, and a function that makes a value of it."""
    if depth > 2 or chance.random() < 0.25:
        return chance.choice(list(ATOMS.items()))
    hint, make = any_type(chance, names, depth + 1)
    key, make_key = chance.choice(list(KEYS.items()))
    if chance.random() < 0.6:
        return chance.choice([a_model, a_dataclass, a_named_tuple, a_typed_dict])(next(names), hint, make)
    return chance.choice(
        [
            (list[hint], lambda c: [make(c) for _ in range(c.randrange(3))]),
            (deque[hint], lambda c: deque([make(c)])),
            (tuple[key, hint], lambda c: (make_key(c), make(c))),
            (dict[key, hint], lambda c: {make_key(c): make(c) for _ in range(c.randrange(3))}),
            (set[key], lambda c: {make_key(c) for _ in range(c.randrange(3))}),
            (hint | None, lambda c: c.choice([None, make(c)])),
        ]
    )


def a_model(name, hint, make):
    class Base(BaseModel):
        model_config = ConfigDict(extra="allow", serialize_by_alias=True)
        cents: Annotated[int, pydantic.AfterValidator(lambda euros: euros * 100)] = Field(0, alias="inCents")
        hidden: int = Field(0, exclude=True, validation_alias=AliasPath("path", 0))

        @pydantic.computed_field
        def double(self) -> int:
            return 2 * self.cents

    cls = pydantic.create_model(name, __base__=Base, value=(hint, ...), optional=(hint | None, None))

    def make_one(chance):
        others = [("inCents", 3), ("path", [5]), ("optional", chance.choice([None, make(chance)])), ("more", 1)]
        return cls(value=make(chance), **dict(chance.sample(others, chance.randrange(5))))

    return cls, make_one


def a_dataclass(name, hint, make):
    cls = dataclasses.make_dataclass(name, [("value", hint), ("id", int, field(init=False, default=0))])
    cls.__pydantic_config__ = ConfigDict(extra="forbid")  # Else it takes "allow" from a model, which pydantic refuses.

    def make_one(chance):
        made = cls(make(chance))
        made.id = chance.randrange(3)
        return made

    return cls, make_one


def a_named_tuple(name, hint, make):
    cls = NamedTuple(name, [("id", int), ("value", hint)])  # noqa: UP014
    return cls, lambda chance: cls(1, make(chance))


def a_typed_dict(name, hint, make):
    return TypedDict(name, {"value": hint}), lambda chance: {"value": make(chance)}


def anatomy(value):
    """All that a tool could find out about a value."""
    if isinstance(value, BaseModel):
        return type(value), value.model_fields_set, anatomy(vars(value)), value.model_extra
    if dataclasses.is_dataclass(value):
        return type(value), anatomy(vars(value))
    if isinstance(value, dict):
        return type(value), [(anatomy(key), anatomy(item)) for key, item in value.items()]
    if isinstance(value, list | tuple | deque):
        return type(value), [anatomy(item) for item in value]
    return type(value), value if isinstance(value, set | SecretStr) else repr(value)


FRAMEWORKS = {"native": lambda function: function, "langchain": lc.tool, "pydantic-ai": ai.Tool}


def relayed(value, hint, giver, taker, store):
    """What the second tool gets before the resume, and after it."""
    received = []

    def give():
        """Give it."""
        return value

    def take(x, turn: int) -> None:
        """Take it."""
        received.append(x)

    give.__annotations__["return"] = take.__annotations__["x"] = hint
    tools = [tool(FRAMEWORKS[giver](give), effect="read"), tool(FRAMEWORKS[taker](take))]
    agent = Agent(tools, store=store)
    run = agent.run(plan='x = give()\ntake(x, 1)\nask("Go on?")\ntake(x, 2)\nanswer(1)')
    assert run.status == "waiting", run.error
    agent.decide(run.id, run.pending[0].id, Reply("yes"))
    run = Agent(tools, store=store).resume(run.id)
    assert run.status == "done", run.error
    return received


@pytest.mark.parametrize("taker", FRAMEWORKS)
@pytest.mark.parametrize("giver", FRAMEWORKS)
def test_a_value_arrives_as_in_a_direct_call(giver, taker, tmp_path):
    chance = random.Random(giver + taker)
    names = (f"Type{number}" for number in range(10**6))
    atoms = list(ATOMS.items()) if giver == taker else []
    for hint, make in [*atoms, *(any_type(chance, names) for _ in range(15))]:
        value = make(chance)
        received = relayed(value, hint, giver, taker, tmp_path / "runs.db")
        assert list(map(anatomy, received)) == [anatomy(value)] * 2


@dataclass
class Sale:
    region: str
    units: int | None
    price: float
    at: datetime | None


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_table_arrives_as_the_rows_that_it_was_made_from(framework, tmp_path):
    chance = random.Random(framework)
    for _ in range(5):
        at = datetime(2026, 10, 25, 1, 30, 0, 7, chance.choice(ZONES[3:]))
        sales = [
            Sale(chance.choice("EW"), chance.choice([None, 2**60 + 1]), chance.random(), chance.choice([None, at]))
            for _ in range(chance.randrange(1, 5))
        ]
        frame = pd.DataFrame(map(vars, sales)).assign(units=pd.array([each.units for each in sales], "Int64"))
        frame = frame.astype({"region": chance.choice(["category", "str"])})
        table = chance.choice([frame, frame.set_index("region"), frame.set_index(["region", "price"])])
        prices = [each.price for each in sales]
        hint = tuple[list[Sale], list[float], list[float]]
        received = relayed((table, frame["price"], np.array(prices)), hint, framework, framework, tmp_path / "runs.db")
        assert list(map(anatomy, received)) == [anatomy((sales, prices, prices))] * 2


def test_a_lone_model_with_an_alias_is_given_by_its_fields_or_its_aliases():
    class Order(BaseModel):
        number: int = Field(alias="orderNumber")

    def find() -> Order:
        return Order(orderNumber=7)

    def place(order: Order) -> int:
        return order.number

    agent = Agent([ai.Tool(find), ai.Tool(place)], store=":memory:")
    assert agent.run(plan="answer([place(**find()), place(orderNumber=8)])").answer == [7, 8]
