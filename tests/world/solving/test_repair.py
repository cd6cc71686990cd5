import pytest
from world.samples import act, delivery

from surefoot.world import Unsolvable, World

GOAL = "place(p1) == shop"
DIRECT = ["(pick_up p1)", "(drive shop)", "(drop p1)"]


@pytest.mark.parametrize(
    "plan",
    [
        DIRECT,
        ["(pick_up p1)", "(drive shop)"],
        ["(pick_up p1)", "(pick_up p1)", "(honk)", "(drive)", "(drive moon)", "(drive shop)", "(drop p1)"],
        [*DIRECT, "(pick_up p1)"],
    ],
)
def test_what_is_sound_is_kept_even_if_there_is_a_cheaper_way(plan):
    assert delivery().repair(plan, GOAL) == DIRECT


def test_a_missing_step_is_put_in_where_it_belongs():
    plan = ["(pick_up p1)", "(pick_up p2)", "(drive shop)", "(drop p1)"]
    assert delivery().repair(plan, GOAL) == [plan[0], "(drive mill)", *plan[1:]]


def test_what_leads_to_a_dead_end_is_dropped():
    actions = [
        act("wave", effects="waved"),
        act("burn", effects="not bridge"),
        act("cross", needs="bridge", effects="across"),
    ]
    world = World(actions, facts=["bridge"], goal="across")
    assert world.repair(["(wave)", "(wave)", "(burn)", "(wave)", "(cross)"]) == ["(wave)", "(wave)", "(cross)"]


def test_no_repair_is_invented_for_an_unsolvable_problem():
    with pytest.raises(Unsolvable):
        delivery({"fuel": 3}).repair(DIRECT, GOAL)
