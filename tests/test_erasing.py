"""Erasing what a scope has outside its runs."""

from datetime import timedelta

from surefoot import Agent, ToolContext, folder_tools
from surefoot.world import Goals


def all_bytes(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


def test_undo_records_and_old_copies_go_even_those_of_pruned_runs(tmp_path):
    agent = Agent(folder_tools(tmp_path), store=":memory:")

    def overwrite(name, scope):
        (tmp_path / name).write_text(f"private to {scope}")
        return agent.run(plan=f"answer(write_file({name!r}, 'new'))", scope=scope)

    overwrite("a.txt", "ann")
    agent.prune(timedelta(0))
    ann, bob = overwrite("b.txt", "ann"), overwrite("c.txt", "bob")
    assert agent.erase(scope="ann") == [ann.id]
    assert b"private to ann" not in all_bytes(tmp_path) and len(list((tmp_path / ".surefoot/undo").iterdir())) == 2
    agent.undo(bob.id)
    assert (tmp_path / "c.txt").read_text() == "private to bob"


def test_goals_have_their_scope_s_deps_and_keys_and_are_erased_with_it(tmp_path):
    def whose(context: ToolContext) -> list:
        return [context.scope, context.deps]

    agent = Agent([whose], store=tmp_path / "runs.db", deps=str.upper)
    goals = Goals(agent)
    first = [goals.add(plan="answer(whose())", scope=who, key="first") for who in ("annabel", "bob", "bob")]
    assert [goal.id for goal in first] == [1, 2, 2]
    assert [goal.run.answer for goal in goals.run()] == [["annabel", "ANNABEL"], ["bob", "BOB"]]
    goals.add(plan="answer('Lilac Lane')", scope="annabel", key="second")
    last = goals.add(plan="answer(whose())", scope="bob")
    agent.erase(scope="annabel")
    assert not any(word in all_bytes(tmp_path) for word in (b"annabel", b"Lilac Lane"))
    assert [goal.id for goal in goals.run()] == [last.id]
    assert [goal.status for goal in goals.all()] == ["erased", "done", "erased", "done"]
    assert (goals.all(scope="annabel"), len(goals.all(scope="bob"))) == ([], 2)
