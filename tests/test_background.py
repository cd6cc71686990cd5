"""Waking the runs whose sleep has ended."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from support import until

from surefoot import Agent, Reply, ToolContext, tool
from surefoot.background import BackgroundRuns
from surefoot.testing import ScriptedModel
from surefoot.world import fast_forward

NAP = "import time\nsend('before')\ntime.sleep(3600)\nsend('after')\nanswer(1)"


@pytest.fixture
def sent():
    return []


@pytest.fixture
def make(sent, tmp_path):
    @tool(undo=lambda arguments, _: sent.remove(arguments["text"]))
    def send(text: str) -> None:
        sent.append(text)

    return lambda **options: Agent([send], model=ScriptedModel([]), store=tmp_path / "runs.db", **options)


def test_wake_resumes_just_the_runs_that_are_due(make, sent, skip):
    agent = make()
    soon, _ = agent.run(plan=NAP), agent.run(plan=NAP.replace("3600", "9000"))
    assert agent.wake() == []
    skip(3600)
    assert [(run.id, run.answer) for run in make().wake()] == [(soon.id, 1)]
    assert (agent.wake(), sent) == ([], ["before", "before", "after"])


def test_agents_that_wake_at_once_make_each_change_once(make, sent, skip):
    for _ in range(10):
        make().run(plan=NAP)
    skip(3600)
    with ThreadPoolExecutor() as pool:
        list(pool.map(Agent.wake, [make(), make(), make()]))
    assert sent.count("after") == 10 and {run.status for run in make().runs()} == {"done"}


def test_a_run_of_other_tools_or_another_scope_is_left_asleep(make, sent, skip, tmp_path, caplog):
    run = make(memory="ann").run(plan=NAP)
    skip(3600)
    assert Agent(store=tmp_path / "runs.db").wake() == make(memory="bob").wake() == []
    assert caplog.text.count(f"Run {run.id} was not woken") == 2
    assert [each.answer for each in make(memory="ann").wake()] == [1]


@pytest.mark.parametrize(("stop", "left"), [(Agent.cancel, ["before"]), (Agent.undo, [])])
def test_a_sleeping_run_that_is_cancelled_or_undone_never_wakes(make, sent, skip, stop, left):
    agent = make()
    run = stop(agent, agent.run(plan=NAP).id)
    skip(3600)
    assert (run.status, run.wakes_at, agent.wake(), sent) == ("cancelled", None, [], left)


@pytest.mark.parametrize("is_person_first", [True, False])
def test_a_run_that_waits_for_a_person_and_a_time_goes_on_for_either(skip, is_person_first):
    agent = Agent(model=ScriptedModel(["import time\ntime.sleep(3600)\nanswer(1)"]), store=":memory:")
    run = agent.run(plan="a = subplan('Nap')\nb = ask('How many?', returns=int)\nanswer(a + b)")
    assert run.pending and run.wakes_at
    if is_person_first:
        agent.decide(run.id, "q1", Reply(6))
        assert agent.resume(run.id).wakes_at == run.wakes_at
    skip(3600)
    [run] = agent.wake()
    if not is_person_first:
        assert (run.status, run.wakes_at, agent.wake()) == ("waiting", None, [])
        agent.decide(run.id, "q1", Reply(6))
    assert agent.resume(run.id).answer == 7


def test_each_scope_s_run_is_woken_with_its_own_deps(tmp_path, skip, caplog):
    def whose(context: ToolContext) -> list:
        return [context.scope, context.deps]

    make = partial(Agent, [whose], model=ScriptedModel([]), store=tmp_path / "runs.db", memory=True)
    for scope in ("ann", "bob"):
        make().run(plan="import time\ntime.sleep(3600)\nanswer(whose())", scope=scope, deps=object())
    skip(3600)
    assert make().wake() == [] and caplog.text.count("began with deps") == 2
    assert sorted(run.answer for run in make(deps=str.upper).wake()) == [["ann", "ANN"], ["bob", "BOB"]]


def test_a_server_tries_again_when_the_function_for_deps_has_failed(make, skip, caplog):
    sessions = {"ann": "live"}
    agent = make(deps=lambda scope: sessions[scope])
    run, runtime = agent.run(plan=NAP, scope="ann"), agent._runtime
    sessions.clear()
    skip(3600)

    async def serve():
        waking = asyncio.create_task(BackgroundRuns(runtime).keep_waking(lambda state: agent.aresume(state.id), 10))
        await asyncio.to_thread(until, lambda: "function for deps failed" in caplog.text)
        sessions["ann"] = "live"
        skip(60)
        await asyncio.to_thread(until, lambda: agent.get(run.id).status == "done")
        waking.cancel()

    asyncio.run(serve())


def test_a_sleeper_is_woken_by_simulated_time(make, sent):
    async def story():
        agent = make()
        await agent.arun(plan=NAP)
        await asyncio.sleep(3601)
        return await agent.awake()

    assert [run.answer for run in fast_forward(story())] == [1]
