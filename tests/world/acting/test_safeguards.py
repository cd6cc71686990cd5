"""The engine's promises, with a world: approvals, crashes, dry runs, budgets, undo and secrets."""

import asyncio
import json
from collections import Counter

import pytest
from engine.helpers import die, killed, kinds, needs_fork, resume_latest, settle
from world.acting.town import Town, told

from surefoot import Agent, Approve, Budget, Deny, DidNotHappen, Edit, Happened, SurefootError, tool
from surefoot.testing import ScriptedModel

DELIVER = 'answer(achieve("place(p) == c"))'
CALLS = ["drive v b", "load v p", "drive v c", "unload v p"]


def test_a_person_approves_the_solvers_actions_and_again_if_they_change():
    agent = (town := Town()).agent(approve="writes")
    run = agent.run(plan=DELIVER)
    assert run.pending[0].plan.startswith("drive(van='v', to='b')\nload(") and town.calls == []
    town.close("a", "b")
    run = settle(agent, run, Approve())
    assert run.pending[0].plan.startswith("drive(van='v', to='f')\n") and town.calls == []
    assert (settle(agent, run, Approve()).status, town.place) == ("done", {"p": "c"})


def test_a_repair_and_a_mend_are_approved_like_any_plan():
    town = Town()
    town.after["load v p"].append(lambda: town.at.update(v="a"))
    agent = town.agent(approve="writes", model=ScriptedModel(['load("v", "p")\ndrive("v", "c")\nanswer(1)']))
    run = agent.run("Fetch p")
    assert "drive(van='v', to='b')" in run.pending[0].plan and town.calls == []
    run = settle(agent, run, Approve())
    assert run.pending[0].plan.endswith("carry_on()\n") and town.calls == CALLS[:2]
    assert settle(agent, run, Approve()).answer == 1


@pytest.mark.parametrize("mode", ["plan", "step"])
def test_a_denial_is_not_mended_around(mode):
    town, model = Town(), ScriptedModel([DELIVER, 'give_up("told not to")'])
    world = town.world(load={"approval": mode == "step"})
    agent = town.agent(world=world, model=model, approve="writes" if mode == "plan" else "never")
    run = settle(agent, agent.run("Take p to c"), Deny("leave it"))
    assert (run.error, town.place) == ("told not to", {"p": "b"}) and "leave it" in model.prompts[1]


def test_an_edit_of_the_solvers_plan_runs_and_is_held_to_the_goal():
    agent = (town := Town()).agent(approve="writes")
    long_way = 'for to in "bab":\n    drive("v", to)\nload("v", "p")\ndrive("v", "c")\nunload("v", "p")\nanswer(True)'
    run = settle(agent, agent.run(plan=DELIVER), Edit('drive("v", "b")\nanswer(True)'))
    assert (kinds(run), town.calls) == (["plan"], [])
    run = settle(agent, run, Edit(long_way))
    assert (run.status, len(town.calls), len(run.answer)) == ("done", 6, 6)


def test_while_one_action_waits_for_a_person_the_others_go_on_and_it_is_checked_afresh():
    town = Town({"v": "a", "w": "d"})
    agent = town.agent(world=town.world(load={"approval": True}))
    run = agent.run(plan='answer(achieve("place(p) == c", "at(w) == e"))')
    assert (kinds(run), sorted(town.calls)) == (["step"], ["drive v b", "drive w e"])
    town.place["p"] = "c"
    assert (settle(agent, run, Approve()).status, len(town.calls)) == ("done", 2)


class KeptTown(Town):
    """It outlives the process, which dies at the numbered look or call, before or after the call's effect."""

    def __init__(self, folder, dies_at=-1):
        super().__init__()
        self.file, self.left = folder / "town.json", dies_at
        if self.file.exists():
            self.at, self.place, self.calls = json.loads(self.file.read_text())
        if "drive v c" not in self.calls:
            self.after["drive v c"].append(lambda: self.place.update(p="b"))

    def tick(self):
        self.file.write_text(json.dumps([self.at, self.place, self.calls]))
        if self.left == 0:
            die()
        self.left -= 1

    async def look(self):
        self.tick()
        return await super().look()

    async def _do(self, *call):
        self.tick()
        await super()._do(*call)
        self.tick()


@needs_fork
@pytest.mark.parametrize("moment", range(0, 30, 3))
def test_a_killed_run_goes_on_with_no_action_lost_or_repeated(tmp_path, moment):
    store = tmp_path / "runs.db"
    killed(lambda: KeptTown(tmp_path, moment).agent(store=store).run(plan=DELIVER))
    agent = (town := KeptTown(tmp_path)).agent(store=store)
    run = resume_latest(agent)
    if run.pending:
        happened = len(town.calls) == sum(step.attempts for step in run.steps[1:])
        run = settle(agent, run, Happened(None) if happened else DidNotHappen())
    assert (run.status, town.calls) == ("done", [*CALLS[:3], *CALLS])
    assert told(agent, run) == ["solved", "mended"]
    assert Agent(store=store).replay(run.id).answer == [f"({call})" for call in town.calls]


def test_a_write_in_doubt_waits_for_a_person_as_ever():
    agent = (town := Town()).agent()
    town.after["load v p"].append(TimeoutError())
    run = agent.run(plan=DELIVER)
    assert kinds(run) == ["in_doubt"]
    assert (settle(agent, run, Happened(None)).status, town.calls) == ("done", CALLS)


def test_a_run_does_not_go_on_without_its_world(tmp_path):
    world = (town := Town()).world()
    agent = town.agent(world=world, approve="writes", store=tmp_path / "runs.db")
    run = agent.run(plan='answer(drive("v", "b"))')
    agent.decide(run.id, run.pending[0].id, Approve())
    with pytest.raises(SurefootError, match="has no world model"):
        Agent(world.tools, store=tmp_path / "runs.db").resume(run.id)
    assert agent.resume(run.id).answer == "v is at b"


@pytest.mark.parametrize("report", [OSError("the camera is off"), {"weather": "fine"}, 7])
def test_a_failed_look_stops_the_run_where_it_can_be_resumed(report):
    town, reports = Town(), []
    town.after["load v p"].append(lambda: reports.append(report))

    async def look():
        if reports and isinstance(report, Exception):
            raise report
        return reports[0] if reports else await town.look()

    agent = town.agent(world=town.world(observe=look))
    run = agent.run(plan=DELIVER)
    assert (run.status, town.calls) == ("failed", CALLS[:2]) and "could not be observed" in run.error
    reports.clear()
    assert (agent.resume(run.id).status, town.calls) == ("done", CALLS)


def test_a_dry_run_lists_the_actions_of_one_goal_after_another():
    town = Town()
    run = town.agent().run(plan='achieve("place(p) == c")\nanswer(achieve("at(v) == d"))', dry_run=True)
    assert (run.answer, town.calls) == (["(drive v d)"], [])
    assert Counter(step.status for step in run.steps) == {"skipped": 5, "done": 2}


def test_the_budget_counts_actions_but_no_mend_as_a_replan():
    town = Town()
    town.before["load v p"] += [ValueError("stuck")] * 2
    agent = town.agent(budget=Budget(steps=5, replans=1))
    run = agent.run(plan=DELIVER)
    assert (kinds(run), len(town.calls)) == (["budget"], 4)
    assert settle(agent, run, Approve()).status == "done"


def test_undo_takes_back_the_actions_of_every_plan_newest_first():
    town, undone = Town(), []
    town.after["drive v c"].append(lambda: town.place.update(p="b"))
    undo = {"undo": lambda arguments, result: undone.append(arguments.get("to", "p"))}
    agent = town.agent(world=town.world(drive=undo, load=undo, unload=undo))
    assert agent.undo(agent.run(plan=DELIVER).id).not_undone == {}
    assert undone == [call[-1] for call in reversed(town.calls)]


def test_undo_goes_by_what_was_seen_to_happen():
    town, undone = Town(), []
    town.before["drive v b"].append("nothing")
    town.after["load v p"].append(ValueError("the scanner jammed"))
    undo = {"undo": lambda arguments, result: undone.append(arguments.get("to", "p"))}
    agent = town.agent(world=town.world(drive=undo, load=undo, unload=undo))
    run = agent.undo(agent.run(plan=DELIVER).id)
    assert (undone, list(run.not_undone.values())) == (["p", "c", "b"], ["load failed, but may have taken effect."])


def test_an_idempotent_action_is_taken_again_under_its_key():
    town = Town()
    town.before["load v p"].append(TimeoutError())
    town.after["drive v c"].append(lambda: town.place.update(p="b"))
    agent = town.agent(world=town.world(load={"effect": "idempotent", "retries": 0}))
    events = agent.events(agent.run(plan=DELIVER).id)
    first, second, third = (event.key for event in events if event.kind == "step_started" and event.tool == "load")
    assert first == second != third


def test_a_fork_starts_from_the_world_as_it_is_now():
    agent = (town := Town()).agent()
    run = agent.run(plan=DELIVER)
    town.at["v"], town.place["p"] = "b", "v"
    assert (agent.fork(run.id, run.steps[3].id).status, town.calls) == ("done", [*CALLS, *CALLS[2:]])


async def cancelled_while_looking(town):
    looking = asyncio.Event()

    async def look():
        looking.set()
        await asyncio.Event().wait()

    agent = town.agent(world=town.world(observe=look))
    running = asyncio.create_task(agent.arun(plan=DELIVER))
    await looking.wait()
    await agent.acancel(agent.runs()[0].id)
    return await running


def test_an_observer_that_hangs_can_be_cancelled():
    assert asyncio.run(cancelled_while_looking(Town())).status == "cancelled"


def test_a_goal_from_untrusted_text_needs_a_yes_for_guarded_arguments():
    town, mail = Town(), tool(lambda: "b", name="mail", effect="read", untrusted=True)
    agent = town.agent(mail, world=town.world(drive={"guarded": ["to"]}))
    run = agent.run(plan='answer(achieve(f"at(v) == {mail()}"))')
    assert (run.pending[0].untrusted, town.calls) == ({"to": ["mail"]}, [])


def test_a_secret_that_is_observed_is_not_recorded():
    town = Town({"v": "a", "w": "hunter2-hunter2"})
    agent = town.agent(secrets={"KEY": "hunter2-hunter2"})
    run = agent.run(plan=DELIVER)
    assert run.status == "done" and "hunter2" not in repr(agent.events(run.id))
