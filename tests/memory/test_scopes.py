"""Nothing that one scope's runs held reaches another's prompts, and what is deleted is gone."""

from datetime import timedelta

import pytest

from surefoot import Agent, Approve, Deny, SurefootError, tool
from surefoot.testing import ScriptedModel

PLACES = "goal argument value key error lesson cached skill document fact suggestion"
MARKS = {place: f"zq{place}" for place in PLACES.split()}
GOAL = "Look into the account"


@tool(effect="read")
def account(name: str) -> dict:
    if name == "closed":
        raise ValueError(MARKS["error"])
    return {"id": 7, MARKS["key"]: "x"} if name != "bare" else {"id": 7, "text": "x"}


@tool(effect="read")
def holder() -> str:
    return MARKS["value"]


@tool(approval=True)
def close(name: str) -> None: ...


class User:
    def __init__(self, store, scope, **options):
        self.replies = []
        self.model = ScriptedModel(lambda prompt: self.replies.pop(0) if self.replies else 'answer("ok")')
        self.agent = Agent([account, holder, close], model=self.model, store=store, memory=scope, **options)

    def run(self, goal, *plans):
        self.replies[:] = plans
        return self.agent.run(goal)

    def shown(self, *goals):
        """All that the model is shown, and the plans that run, for these goals."""
        self.model.prompts.clear()
        plans = [self.run(goal).plan for goal in goals]
        return "\n".join([*self.model.prompts, *plans])


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, tmp_path):
    return request.getfixturevalue("database") if request.param == "postgres" else tmp_path / "runs.db"


def plant(user):
    """Gives the goals that bring the marks up."""
    agent = user.agent
    user.run(f"{GOAL} of {MARKS['goal']}", f"answer(account('{MARKS['argument']}'))")
    user.run("Who holds it", "give_up(holder())")
    user.run("Reopen it", "answer(account('closed'))", "give_up('no')")
    denied = user.run("Close it", "answer(close('a'))")
    agent.decide(denied.id, denied.pending[0].id, Deny(MARKS["lesson"]))
    agent.resume(denied.id)
    user.run("Give the usual report", f"answer([holder(), '{MARKS['cached']}'])")
    agent.skills.save(agent.run(f"Do the {MARKS['skill']} routine", plan="answer(len(holder()))"), "routine")
    for _ in range(2):
        agent.run(f"Again the {MARKS['suggestion']} thing", plan="answer(holder() * 2)")
    agent.skills.save(next(each for each in agent.skills.suggest() if "* 2" in each.skill.plan), "twice")
    agent.memory.add_document("Some text.", source=MARKS["document"])
    agent.memory.add_facts([("Ana", "likes", MARKS["fact"])])
    user.run("Give the usual report", f"answer([holder(), '{MARKS['cached']}'])")
    return [GOAL, "Who holds it", "Reopen it", "Close it", "Give the usual report"]


def found(text):
    return {place for place, mark in MARKS.items() if mark in text}


def test_a_mark_in_each_place_reaches_its_own_scope_and_no_other(store):
    goals = plant(ana := User(store, "ana"))
    for scope in ("bob", "Ana", "an", "ana/", "ana/plan", True, None):
        for strategy in ("plan", "auto", "react", "tasks"):
            assert found(User(store, scope, strategy=strategy).shown(*goals)) == set(), (scope, strategy)
    bob = User(store, "bob").agent
    assert not found(str([bob.skills.list(), bob.skills.suggest(), bob.memory.items(), bob.memory.search("Ana text")]))
    assert not found(str(User(store, None).agent.skills.suggest()))
    assert found(ana.shown(*goals)) == set(MARKS)


def test_a_run_keeps_its_scope_whoever_goes_on_with_it(store):
    plant(User(store, "ana"))
    run = User(store, "bob").run(GOAL, "close('b')\nreplan('and now?')")
    ana = User(store, "ana")
    ana.agent.decide(run.id, run.pending[0].id, Approve())
    assert ana.agent.resume(run.id).status == "done"
    assert ana.model.prompts and not found("".join(ana.model.prompts))


def test_no_scope_builds_on_the_run_of_another(store):
    run, bob = User(store, "ana").run(GOAL, "answer(holder())"), User(store, "bob").agent
    for take in (lambda: bob.run("And then?", after=run), lambda: bob.skills.save(run, "theirs")):
        with pytest.raises(SurefootError, match="belongs to another scope"):
            take()


def test_the_run_of_a_scope_is_not_saved_as_a_skill_for_all(store):
    run = User(store, "ana").run(f"{GOAL} of {MARKS['goal']}", "answer(holder())")
    with pytest.raises(SurefootError, match="belongs to the scope 'ana'"):
        User(store, None).agent.skills.save(run, "hers")
    assert not found(User(store, "bob").shown(GOAL))


def test_skills_saved_with_no_memory_are_shared_and_a_scope_may_have_its_own_of_that_name(store):
    everyone, ana, bob = (User(store, scope).agent for scope in (None, "ana", "bob"))
    everyone.skills.save(everyone.run(plan="answer('shared')"), "greet")
    own = ana.run(plan="answer('own')")
    with pytest.raises(SurefootError, match="already a skill"):
        ana.skills.save(own, "greet")
    ana.skills.save(own, "greet", overwrite=True)
    assert [each.run(plan="answer(greet())").answer for each in (everyone, ana, bob)] == ["shared", "own", "shared"]
    ana.skills.delete("greet")
    assert ana.skills.run("greet").answer == "shared"


def test_with_no_memory_nothing_of_one_run_is_shown_to_the_next(store):
    user = User(store, None)
    user.run(GOAL, "answer(account('a'))")
    assert "so far returned" not in user.shown(GOAL) and user.agent._store.notes.kinds("") == []


@pytest.mark.parametrize(
    "delete",
    [
        lambda agent, run: agent.memory.forget_all(),
        lambda agent, run: agent.memory.forget(run.id),
        lambda agent, run: agent.prune(timedelta(0)),
    ],
    ids=["forget_all", "forget", "prune"],
)
def test_a_shape_goes_with_its_scope_or_its_run(store, delete):
    ana, bob = User(store, "ana"), User(store, "bob")
    bob.agent.run(plan="account('a')\nanswer(close('a'))")  # It waits, so it is not pruned.
    run = ana.agent.run(plan="answer(account('a'))")
    assert found(ana.shown("Hi")) == {"key"}
    delete(ana.agent, run)
    assert (found(ana.shown("Hi")), found(bob.shown("Hi"))) == (set(), {"key"})


def test_pruning_takes_from_a_shape_only_what_the_pruned_runs_gave(store):
    ana = User(store, "ana")
    ana.agent.run(plan="account('bare')\nanswer(close('a'))")
    for _ in range(3):
        ana.agent.run(plan="answer(account('a'))")
    assert ana.agent._store.notes.count("memory/ana/shape") == 2
    ana.agent.prune(timedelta(0))
    assert 'account has so far returned {"id": int, "text": str}\n' in ana.shown("Hi")


def test_what_is_forgotten_and_pruned_is_gone_from_the_files(tmp_path):
    ana = User(tmp_path / "runs.db", "ana")
    plant(ana)
    for skill in ana.agent.skills.list():
        ana.agent.skills.delete(skill.name)
    ana.agent.prune(timedelta(0))
    ana.agent.memory.forget_all()
    assert not found("".join(file.read_bytes().decode("latin-1") for file in tmp_path.iterdir()))
