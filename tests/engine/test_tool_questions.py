"""A tool that speaks to its run while it works: progress, and questions for a person."""

import asyncio

import pytest

from surefoot import Agent, Deny, Reply, SurefootError, ToolContext, tool


def booking(store, calls, held=False):
    @tool
    def book(context: ToolContext) -> str:
        calls.append((context.key, context._resumes_held))
        seats = context._ask("How many seats?", {"type": "integer"}, held)
        return f"{seats} for {context._ask('Name?', {'type': 'string'}, held)}"

    return Agent([book], store=store)


@pytest.mark.parametrize("held", [False, True])
def test_each_question_waits_and_the_tool_is_called_again_with_the_same_key(tmp_path, held):
    calls = []
    run = booking(tmp_path / "runs.db", calls, held).run(plan="answer(book())")
    for question, reply in (("How many seats?", 2), ("Name?", "ops")):
        agent = booking(tmp_path / "runs.db", calls, held)
        [request] = agent.resume(run.id).pending
        assert (request.kind, request.message) == ("question", question)
        with pytest.raises(SurefootError, match="cannot take"):
            agent.decide(run.id, request.id, Reply([]))
        agent.decide(run.id, request.id, Reply(reply))
        run = agent.resume(run.id)
    key = calls[0][0]
    assert (run.answer, calls) == ("2 for ops", [(key, False), (key, held), (key, held)])


def test_declining_is_a_denial_that_a_plan_cannot_catch():
    agent = booking(":memory:", [])
    run = agent.run(plan="try:\n    book()\nexcept Exception:\n    pass\nanswer(1)")
    agent.decide(run.id, run.pending[0].id, Deny("not today"))
    run = agent.resume(run.id)
    assert (run.status, run.steps[0].status) == ("failed", "denied")
    assert "not today" in run.error


@pytest.mark.parametrize("held", [False, True])
def test_a_cancel_says_that_a_write_which_was_held_open_may_have_taken_effect(held):
    agent = booking(":memory:", [], held)
    assert ("may have taken effect" in agent.cancel(agent.run(plan="answer(book())").id).error) == held


def test_progress_is_recorded_but_not_every_report():
    @tool(effect="read")
    async def crunch(context: ToolContext) -> None:
        for row in range(1000):
            context.progress("rows", row, 1000)
        await asyncio.sleep(0)

    agent = Agent([crunch], store=":memory:")
    reports = [
        event for event in agent.events(agent.run(plan="answer(crunch())").id) if event.kind == "step_progressed"
    ]
    assert (reports[0].message, reports[0].done, reports[0].total) == ("rows", 0, 1000)
    assert len(reports) < 100
