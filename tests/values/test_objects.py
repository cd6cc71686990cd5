"""Models and dataclasses on their way from one tool to the next."""

import copy
import itertools
import pickle
from dataclasses import InitVar, dataclass, field
from datetime import date
from typing import NotRequired, TypedDict

import pydantic
import pytest
from pydantic import AliasChoices, AliasPath, BaseModel, ConfigDict, Field, PrivateAttr, SecretStr

from surefoot import Agent, Reply, Tool, tool
from surefoot.testing import ScriptedModel
from surefoot.values import types
from surefoot.values.codec import plain


class Relay:
    """A tool that returns a value, and one that takes it."""

    def __init__(self, value, hint=None):
        self.received = []

        def give():
            return value

        def take(x):
            self.received.append(x)

        give.__annotations__["return"] = type(value)
        take.__annotations__["x"] = hint or type(value)
        self.tools = [tool(give, effect="read"), tool(take)]

    def run(self, lines="", **options):
        return Agent(self.tools, store=":memory:", **options).run(plan=f"x = give()\n{lines}\ntake(x)\nanswer(x)")

    def passed(self, lines=""):
        run = self.run(lines)
        assert run.status == "done", run.error
        return self.received[-1]

    def run_across_a_restart(self, store):
        agent = Agent(self.tools, store=store)
        run = agent.run(plan='x = give()\nask("Go on?")\ntake(x)\nanswer(1)')
        agent.decide(run.id, run.pending[0].id, Reply("yes"))
        types._live.clear()
        return Agent(self.tools, store=store).resume(run.id)


class Change(BaseModel):
    name: str | None = None
    email: str | None = None
    tags: list[str] = []
    ticket: int = Field(default_factory=itertools.count().__next__)


@pytest.mark.parametrize(
    ("lines", "edits"),
    [
        ('assert x["email"] is None', {}),
        ('x["email"] = "a@example.test"', {"email": "a@example.test"}),
        ('x["email"] = None', {"email": None}),
        ("x.update(email=None)", {"email": None}),
        ('x = x | {"name": "B"}', {"name": "B"}),
        ('x = {**x, "name": "B"}', {"name": "B"}),
        ('x = {**x, "email": None}', {"email": None}),
        ('x = dict(x, name="B")', {"name": "B"}),
        ('x |= {"email": None}', {"email": None}),
        ('y = x\nx = x.copy()\ny["email"] = None', {}),
        ('x["tags"].append("vip")', {"tags": ["vip"]}),
    ],
)
def test_a_field_is_set_only_by_its_tool_or_by_the_plan(lines, edits):
    change = Change(name="New")
    received = Relay(change).passed(lines)
    assert received.model_dump(exclude_unset=True) == {"name": "New"} | edits
    assert received.ticket == change.ticket


@pytest.mark.parametrize("lines", ["x = {**x, **give()}", "x = x | give()", "x.update(give())"])
def test_merging_two_records_sets_no_field_that_both_left_unset(lines):
    assert Relay(Change(name="New")).passed(lines).model_dump(exclude_unset=True) == {"name": "New"}


def test_an_answer_is_made_of_built_in_dicts():
    assert type(Relay(Change()).run().answer) is dict


def test_an_edit_is_validated():
    assert "at ['name']: must be str, not 5" in Relay(Change()).run('x["name"] = 5').error
    assert "no such key" in Relay(Change()).run('x["nmae"] = "A"').error


def test_an_edit_waits_for_the_step_that_it_needs():
    relay = Relay(Change(name="New"))
    assert relay.passed('x["email"] = give()["name"]').email == "New"


def test_an_unset_none_does_not_reach_a_partial_update_of_another_type():
    class Patch(BaseModel):
        name: str | None = None
        email: str | None = None

    class Keys(TypedDict):
        name: NotRequired[str | None]
        email: NotRequired[str | None]

    class Draft(Patch):
        pass

    assert Relay(Patch(name="A"), Draft).passed().model_fields_set == {"name"}
    assert Relay(Patch(name="A"), Keys).passed() == {"name": "A"}
    for required, sent in (([], {"name": "A"}), (["email"], {"name": "A", "email": None})):
        relay = Relay(Patch(name="A"))
        schema = {"properties": {"x": {"type": "object", "required": required}}}
        relay.tools[1] = Tool.from_schema("take", "", schema, relay.tools[1].function)
        assert relay.passed() == sent


def test_a_tool_that_names_no_class_gets_built_in_dicts():
    for hint in (object, dict, list):
        received = Relay([Change()] if hint is list else {"a": Change()}, hint).passed()
        assert type(received[0 if hint is list else "a"]) is dict


class Aliased(BaseModel):
    model_config = ConfigDict(serialize_by_alias=True, extra="forbid")
    total_due: int = Field(alias="totalDue")
    path: int = Field(validation_alias=AliasPath("a", 0))
    choice: int = Field(validation_alias=AliasChoices("b", "c"), serialization_alias="d")
    left: int = Field(alias="right")
    right: int = Field(alias="left")


def test_a_plan_reads_and_edits_fields_by_name_whatever_their_aliases():
    value = Aliased(totalDue=9, a=[1], c=2, right=3, left=4)
    assert Relay(value).run().answer == {"total_due": 9, "path": 1, "choice": 2, "left": 3, "right": 4}
    assert Relay(value).passed('x["total_due"] += 1') == value.model_copy(update={"total_due": 10})


@dataclass
class Basket:
    count: int
    price: InitVar[int] = 2
    total: int = field(init=False)
    receipt: str | None = field(init=False, default=None)

    def __post_init__(self, price):
        self.total = self.count * price


def test_derived_fields_are_kept_and_follow_an_edit():
    basket = Basket(3, price=5)
    basket.receipt, basket.cashier = "r-1", "Ada"
    assert vars(Relay(basket).passed()) == {"count": 3, "total": 15, "receipt": "r-1", "cashier": "Ada"}
    assert vars(Relay(basket).passed('x["count"] = 4')) == {"count": 4, "total": 8, "receipt": "r-1", "cashier": "Ada"}


@dataclass(frozen=True)
class Line:
    count: int
    total: int = field(init=False, default=0)

    def __post_init__(self):
        object.__setattr__(self, "total", self.count * 3)


class Parcel(BaseModel):
    count: int
    _is_bulk: bool = False
    _label: str = ""

    def model_post_init(self, context):
        self.weigh()

    def weigh(self):
        if self.count > 10:
            self._is_bulk = True

    def send(self):
        self._label = "sent"


def test_a_derived_field_follows_an_edit_back_to_its_default():
    assert Relay(Line(2)).passed('x["count"] = 0').total == 0
    (parcel := Parcel(count=20)).send()
    received = Relay(parcel).passed('x["count"] = 1')
    assert (received._is_bulk, received._label) == (False, "sent")


class Payment(BaseModel):
    cents: int
    note: str = ""

    @pydantic.model_validator(mode="after")
    def from_euros(self):
        self.cents *= 100
        return self


def test_a_validator_never_converts_a_value_twice():
    assert Relay(Payment(cents=5)).passed().cents == 500
    relay = Relay(Payment(cents=5))
    assert "Payment changes 'cents' each time it is validated" in relay.run('x["note"] = "rent"').error
    assert relay.received == []


@dataclass
class Credit:
    amount: int


@dataclass
class Debit:
    amount: int


@dataclass
class Fee(Debit):
    reason: str


def test_the_class_is_kept_in_a_union_and_under_a_base():
    entries = [Debit(1), Credit(2), Fee(3, "late")]
    assert Relay(entries, list[Credit | Debit]).passed() == entries
    assert Relay(Fee(3, "late"), Debit).passed('x["amount"] = 4') == Fee(4, "late")
    assert Relay(Debit(1), Credit | None).passed() == Credit(1)


class Account(BaseModel):
    user: str
    password: SecretStr
    pin: str = Field("", exclude=True)
    card: str = ""
    _session: str | None = PrivateAttr(None)

    @pydantic.field_serializer("card")
    def masked(self, card):
        return card[-2:]


HIDDEN = ("hunter2", "pin-7391", "card-4111", "session-5")


def account():
    made = Account(user="ada", password=HIDDEN[0], pin=HIDDEN[1], card=HIDDEN[2])
    made._session = HIDDEN[3]
    return made


def test_what_a_model_hides_reaches_the_next_tool_and_no_prompt_or_store(tmp_path):
    relay = Relay(account())
    plans = ['x = give()\nthink("Who?", x)\nreplan("look", x)', "Ada", 'take(x)\nx["user"] = "bo"\ntake(x)\nanswer(x)']
    model = ScriptedModel(plans)
    run = Agent(relay.tools, model=model, store=tmp_path / "runs.db").run("Sign in")
    assert relay.received == [account(), account().model_copy(update={"user": "bo"})]
    seen = repr([model.prompts, run.to_dict(), run.answer, [each.read_bytes() for each in tmp_path.glob("runs.db*")]])
    assert [each for each in HIDDEN if each in seen] == []


def test_secrets_that_print_alike_are_not_taken_for_each_other():
    class Keys(pydantic.Secret[list[SecretStr]]): ...

    received = [Relay(Keys([SecretStr(key)])).passed().get_secret_value() for key in ("ana's", "bob's")]
    assert received == [[SecretStr("ana's")], [SecretStr("bob's")]]


class Login(BaseModel):
    user: str
    pin: str = Field(exclude=True)

    @pydantic.model_validator(mode="after")
    def is_known(self):
        if self.user != "ada":
            raise ValueError("no such user")
        return self


def test_the_error_for_a_refused_edit_does_not_quote_what_the_model_hides():
    error = Relay([Login(user="ada", pin="pin-7391")], list[Login]).run('x[0]["user"] = "bo"').error
    assert "no such user" in error and "pin-7391" not in error


def test_a_secret_goes_only_where_it_stays_whole_and_hidden():
    assert Relay(account(), SecretStr).passed('x = x["password"]') == SecretStr("hunter2")
    assert "must be str" in Relay(account(), str).run('x = x["password"]').error
    assert "cannot be put into text" in Relay(account(), str).run("x = f\"Bearer {x['password']}\"").error
    relay = Relay(account())
    relay.tools[1] = Tool.from_schema("take", "", {"properties": {"x": {}}}, relay.tools[1].function)
    assert "a secret goes only to a tool with type hints" in relay.run().error


class Keyed(BaseModel):
    key: str = Field("", exclude=True)


@pytest.mark.parametrize("value", [account(), Keyed(key="k")])
def test_another_process_says_that_it_lacks_what_was_hidden(value, tmp_path):
    relay = Relay(value)
    run = relay.run_across_a_restart(tmp_path / "runs.db")
    assert (run.status, relay.received) == ("failed", [])
    assert "is never stored" in run.error


def test_what_a_subclass_adds_is_stored_only_if_its_field_shows_it(tmp_path):
    class Pet(BaseModel):
        name: str

    class Dog(Pet):
        breed: str

    class Hiding(BaseModel):
        pet: Pet

    class Showing(BaseModel):
        pet: pydantic.SerializeAsAny[Pet]

    dog = Dog(name="Rex", breed="pug")
    error = Relay(Hiding(pet=dog)).run_across_a_restart(tmp_path / "a.db").error
    assert "the hidden field Dog.breed is never stored" in error and "Fault(" not in error
    relay = Relay(Showing(pet=dog))
    relay.run_across_a_restart(tmp_path / "b.db")
    assert relay.received == [Showing(pet=dog)]


class Booking(BaseModel):
    day: date
    key: str = Field("", exclude=True)
    _year: int = PrivateAttr()

    def model_post_init(self, _):
        self._year = self.day.year

    @pydantic.field_serializer("day")
    def as_text(self, day):
        return day.isoformat()


def test_another_process_needs_nothing_that_the_class_can_work_out(tmp_path):
    relay = Relay(Booking(day="2026-03-01"))
    assert relay.run_across_a_restart(tmp_path / "runs.db").status == "done"
    assert relay.received == [Booking(day="2026-03-01")]


def test_a_named_secret_is_masked_inside_a_model():
    run = Relay(Change(name="key-12345")).run(secrets={"KEY": "key-12345"})
    assert run.steps[0].result["name"] == "[secret KEY]"


def test_a_record_can_be_copied_and_pickled():
    record = plain(Change(name="A"))
    for again in (copy.deepcopy(record), pickle.loads(pickle.dumps(record))):
        assert (again, again.origin) == (record, record.origin)
