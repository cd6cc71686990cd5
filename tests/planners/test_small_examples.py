"""Examples that are written from tools' declarations."""

import runpy
from pathlib import Path
from typing import TypedDict

import pytest

from surefoot import Agent, tool
from surefoot.planners.small_examples import examples_for
from surefoot.tools.catalog import Catalog

SHOP = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "shop" / "shop.py"))
Odd = TypedDict("Class", {"it's": str, 'a "b"': float, "{c}": list[int]})


@tool(effect="read")
def one(key: int) -> Odd: ...
@tool(effect="read")
def every() -> list[Odd]: ...
def result(flag: bool, *, when: str) -> None: ...


@pytest.mark.parametrize(
    "tools", [[*(tool(each, effect="read") for each in SHOP["READS"]), *SHOP["WRITES"]], [one, every, result]]
)
def test_every_example_passes_the_check_and_each_change_has_one(tools):
    catalog, agent = Catalog(tools), Agent(tools, store=":memory:")
    plans = [example.plan for example in examples_for(catalog)]
    assert [(plan, problems) for plan in plans if (problems := agent.check(plan))] == []
    assert all(any(f"{each.name}(" in plan for plan in plans) for each in catalog if each.effect != "read")


def test_an_id_is_followed_to_its_record():
    tools = [tool(SHOP[name], effect="read") for name in ("get_order", "get_customer")]
    assert any(
        'get_customer(customer_id=order["customer_id"])' in example.plan for example in examples_for(Catalog(tools))
    )


def test_tools_that_declare_no_records_get_none():
    assert examples_for(Catalog([result])) == []
