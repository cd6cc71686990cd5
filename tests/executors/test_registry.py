from surefoot import Agent
from surefoot.executors import registry
from surefoot.plan.sites import StepForm
from surefoot.protocols import BuiltinStep


def test_a_built_in_step_is_one_function_and_one_entry(monkeypatch):
    async def shout(session, job):
        return job.arguments["text"].upper()

    form = StepForm("shout(text)", "text")
    monkeypatch.setitem(registry.STEPS, "shout", BuiltinStep(form, shout))
    monkeypatch.setitem(registry.FORMS, "shout", form)  # As its import would have.
    agent = Agent(store=":memory:")
    run = agent.run(plan='answer(shout("hi"))')
    assert (run.answer, [step.tool for step in run.steps], agent.replay(run.id).answer) == ("HI", ["shout"], "HI")
    assert "shout(text)" in str(agent.check("shout()")[0])
