"""What a queue believes once a goal's run has been undone."""

import pytest
from world.goals.house import House

from surefoot import Agent, tool
from surefoot.errors import StoreError
from surefoot.journal import table_notes
from surefoot.world import Goals, World, action
from surefoot.world.goals.beliefs import SharedBeliefs

UNDO = {"undo": lambda arguments, result: None}


def blind(dirty="a", undoable=("go", "sweep"), **options):
    house = House(dirty)
    return house, house.goals(world=house.world(observe=False, **dict.fromkeys(undoable, UNDO)), **options)


def believed(goals):
    return [line for line in goals.beliefs if not line.startswith("door")]


def pursued(goals, fact):
    goals.add(achieve=fact)
    return goals.run()[0].run


def test_a_goal_that_another_agent_has_undone_is_pursued_again(tmp_path):
    house, goals = blind(store=tmp_path / "runs.db")
    other = Agent(world=house.world(observe=False, sweep=UNDO), store=tmp_path / "runs.db")
    other.undo(pursued(goals, "not dirty(a)").id)
    assert "dirty(a)" in goals.beliefs
    assert pursued(goals, "not dirty(a)").answer == ["(sweep a)"] and "dirty(a)" not in goals.beliefs


def test_what_could_not_be_undone_is_still_believed():
    house, goals = blind("c", undoable=["go"])
    house.agent.undo(pursued(goals, "not dirty(c)").id)
    assert believed(goals) == ["here = a", "walked = 0"]


def test_a_failed_goal_that_undoes_itself_leaves_the_next_true_beliefs():
    house, goals = blind(undo_on_failure=True)
    goals.add(plan="sweep('a')\ngive_up('No.')")
    goals.add(achieve="not dirty(a)")
    goals.run()
    assert house.calls == ["sweep a", "sweep a"]


def test_an_amount_is_taken_back_once_and_what_was_set_since_is_unknown():
    house, goals = blind("")
    first = pursued(goals, "here == b")
    pursued(goals, "here == d")
    for _ in range(2):
        house.agent.undo(first.id)
        goals.run()
        assert believed(goals) == ["here is unknown", "walked = 2"]


def test_an_undo_counts_once_though_the_queue_stops_just_after_it_has_heard(monkeypatch):
    def fail(*_):
        raise StoreError("The disk is full.")

    house, goals = blind("")
    house.agent.undo(pursued(goals, "here == c").id)
    with monkeypatch.context() as patch, pytest.raises(StoreError):
        patch.setattr(SharedBeliefs, "discard", fail)
        goals.run()
    assert believed(goals) == ["here = a", "walked = 0"]
    Goals(house.agent).run()
    assert believed(goals) == ["here = a", "walked = 0"]


def test_an_undo_counts_once_though_the_store_fails_as_it_is_reported(monkeypatch):
    def row(kind, *rest, whole=table_notes._row):
        if kind == "goal_undone":
            raise StoreError("The disk is full.")
        return whole(kind, *rest)

    house, goals = blind("")
    run = pursued(goals, "here == c")
    with monkeypatch.context() as patch, pytest.raises(StoreError):
        patch.setattr(table_notes, "_row", row)
        house.agent.undo(run.id)
    house.agent.undo(run.id)
    assert believed(goals) == ["here = a", "walked = 0"]


def test_only_what_was_added_to_is_subtracted_from():
    empty = action(effects=["cash('safe') += cash('till')", "cash('till') = 0"])(
        tool(lambda: None, name="empty", **UNDO)
    )
    agent = Agent(world=World([empty], facts={"cash": {"safe": 1, "till": 50}}), store=":memory:")
    run = pursued(goals := Goals(agent), "cash('till') == 0")
    goals.believe({"cash(safe)": 61, "cash(till)": 7})
    agent.undo(run.id)
    assert goals.beliefs == ["cash(safe) = 11", "cash(till) is unknown"]
