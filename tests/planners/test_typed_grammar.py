"""The grammar for tools that declare their results, and what it takes from a goal's wording."""

import random
from functools import cache
from typing import Literal, TypedDict

import pytest
from planners.test_grammar import accepts, matcher

from surefoot import tool
from surefoot.planners.goal_wording import wanted
from surefoot.planners.small import small_request
from surefoot.tools.catalog import Catalog


class Stop(TypedDict):
    port: str
    hours: int


class Ship(TypedDict):
    id: str
    name: str
    captain_id: str
    length: float
    unit: str
    afloat: bool
    stops: list[Stop]
    cargo: dict[str, int]


class Captain(TypedDict):
    id: str
    name: str
    born: int
    phone: str | None


@tool(effect="read")
def ships(kind: Literal["tug", "ferry"] | None = None, since: str | None = None) -> list[Ship]:
    """All ships."""


@tool(effect="read")
def ship(id: str) -> Ship:
    """One ship, such as "S-1"."""


@tool(effect="read")
def captains(rank: str | None = None) -> list[Captain]:
    """Captains, perhaps of one rank (first, second)."""


@tool(effect="read")
def captain(captain_id: str) -> Captain:
    """One captain (e.g. K1)."""


@tool(effect="read")
def convert(value: float, from_unit: str, to_unit: str) -> float:
    """Convert between KM, MI and NM."""


def rename(ship_id: str, name: str) -> Ship: ...
def ring(phone: str) -> None: ...


TOOLS = (ships, ship, captains, captain, convert, rename, ring)
SHIP, SHIPS = 'r1 = ship(id="S-7")\n', "r1 = ships()\n"


@cache
def request(goal, tools=TOOLS, names=()):
    return small_request(goal, Catalog(tools), instructions="", briefing="", progress="", names=names, rejected=())


CASES = {
    "How long is S-7?": (
        [SHIP + 'answer(r1["length"])', SHIP + 'answer(round(r1["cargo"]["tea"] / len(r1["stops"]) * 100, 1))'],
        [
            SHIP + 'answer(r1["born"])',
            SHIP + 'answer(r1["stops"]["port"])',
            SHIP + 'answer([x["port"] for x in r1])',
            SHIP + 'answer(r1["name"] * 2)',
            SHIP + 'r2 = captain(captain_id=r1["id"])\nanswer(r2)',
            'r1 = ship(id="S-1")\nanswer(r1)',
            'r1 = captain(captain_id="S-7")\nanswer(r1)',
            SHIPS + 'answer(r1[0]["length"])',
        ],
    ),
    "When was the captain of s-7 born?": (
        [SHIP + 'r2 = captain(captain_id=r1["captain_id"])\nanswer(r2["born"])'],
        [SHIP + 'answer(r1["captain_id"])'],
    ),
    "How many tugs are afloat?": (
        ['r1 = ships(kind="tug")\nanswer(len([x for x in r1 if x["afloat"]]))'],
        [
            SHIPS + "answer(len(r1))",
            'r1 = ships(kind="tug")\nanswer(r1)',
            'r1 = ships(kind="tug")\nanswer(3)',
            'r1 = ships(kind="tug", since="2020-01-01")\nanswer(len(r1))',
        ],
    ),
    "How many ships since May 2020 are not tugs?": (
        ['r1 = ships(since="2020-05-01")\nanswer(len(r1) - len(r1[:2]))', SHIPS + "answer(len(r1))"],
        ['r1 = ships(kind="ferry")\nanswer(len(r1))'],
    ),
    "What is the phone of Ann Lee?": (
        ['r1 = captains()\nr2 = next(x for x in r1 if x["name"] == "Ann Lee")\nanswer(r2["phone"] or "none")'],
        ['r1 = captain(captain_id="Ann Lee")\nanswer(r1)', SHIPS + "answer(r1)"],
    ),
    "Which ship is longest? Give me its name.": (
        [SHIPS + 'r2 = max(r1, key=lambda x: x["length"])\nanswer(r2["name"])'],
        [SHIPS + 'answer(r1[0]["unit"])'],
    ),
    'What is S-7 called? Say "gone" if there is no such ship.': (
        ['try:\n    r1 = ship(id="S-7")\nexcept Exception:\n    answer("gone")\nanswer(r1["name"])'],
        [SHIP + 'answer(r1["name"])'],
    ),
    'Give me S-7 in miles, as a string like "Blue Moon: 1,200.5 MI".': (
        [
            SHIP + 'r2 = convert(value=r1["length"], from_unit=r1["unit"], to_unit="MI")\n'
            "answer(f\"{r1['name']}: {r2:,.1f} MI\")"
        ],
        [
            SHIP + "answer(f\"Blue Moon: {r1['length']:,.1f} MI\")",
            SHIP + 'r2 = convert(value=1, from_unit="KM", to_unit="MI")\nanswer(f"{r1[\'name\']}: {r2:,.1f} MI")',
        ],
    ),
    "Which ships are not afloat?": (
        [SHIPS + 'answer([x["id"] for x in r1 if not x["afloat"]])'],
        [SHIPS + 'answer([x["id"] for x in r1 if x["afloat"]])'],
    ),
    "Ring the captain of every ship that has sunk.": (
        [
            SHIPS + 'for x in r1:\n    if not x["afloat"]:\n'
            '        ring(phone=captain(captain_id=x["captain_id"])["phone"])\nanswer("Done")',
            'give_up("No")',
        ],
        [SHIPS + 'answer([ring(phone=x["name"]) for x in r1])'],
    ),
}


@pytest.mark.parametrize("goal", CASES)
def test_a_plan_keeps_to_the_results_shapes_and_to_the_goal(goal):
    start, (good, bad) = matcher(request(goal).grammar), CASES[goal]
    walks = {plan: start.deep_copy() for plan in (*good, *bad)}
    assert [
        plan for plan, walk in walks.items() if walk.consume_tokens(list(plan.encode())) and walk.is_accepting()
    ] == good


@pytest.mark.parametrize("goal", CASES)
def test_no_beginning_is_a_dead_end(goal):
    chance, start = random.Random(goal), matcher(request(goal).grammar)
    for _ in range(3):
        walk, text = start.deep_copy(), b""
        while len(text) < 250 and not walk.is_accepting():
            allowed = [byte for byte, bias in enumerate(walk.compute_logit_bias()[:128]) if bias]
            assert allowed, (text, walk.get_error())
            closing = [
                byte for byte in allowed if byte in (b"\"'" if len(allowed) > 80 else b")\n]" if text else b"rt")
            ]
            text += bytes([chance.choice(closing if closing and chance.random() < 0.7 else allowed)])
            assert walk.consume_token(text[-1]), (text, walk.get_error())


def test_results_that_are_not_declared_and_later_plans_get_the_looser_grammar():
    @tool(effect="read")
    def log() -> dict: ...

    plan = SHIP + 'answer(r1["anything"])'
    assert not accepts(request("How long is S-7?").grammar, plan)
    assert accepts(request("How long is S-7?", (*TOOLS, log)).grammar, plan)
    assert accepts(request("How long is S-7?", names=("old",)).grammar, plan)


def test_few_tools_stand_in_the_part_of_the_prompt_that_every_goal_shares():
    first, second = request("How long is S-7?"), request("Rename S-7 to Hope.")
    assert first.messages[:4] == second.messages[:4]
    assert "def rename(" in first.messages[0].text


@pytest.mark.parametrize(
    ("goal", "form"),
    [
        ("When was the captain of s-7 born?", '_id=r1["'),
        ("What is the phone of Ann Lee?", "next("),
        ("Which ship is longest? Give me its name.", "key=lambda"),
        ("Take 10% off the length of S-7.", "(1 - "),
    ],
)
def test_the_last_example_is_of_the_goals_kind(goal, form):
    assert form in request(goal).messages[-2].text


@pytest.mark.parametrize(
    ("goal", "kind"),
    [
        ("How many ships are there?", "number"),
        ("How many ships does each captain have?", None),
        ("What is the phone number of K1?", None),
        ("What is the list price? Just the number.", "number"),
        ("Give me the crew list as a dict.", "dict"),
        ("List the tugs.", "list"),
        ("Is S-7 afloat?", "boolean"),
        ("Is S-7 a tug or a ferry?", None),
        ('Is S-7 afloat? Say "yes" or "no".', "text"),
        ("Wie viele Schiffe gibt es?", None),
    ],
)
def test_the_type_of_answer_is_told_only_where_it_is_plain(goal, kind):
    assert wanted(goal) == kind
