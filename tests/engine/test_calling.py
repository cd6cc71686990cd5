"""How tools are called: on which thread, and what becomes of what they return."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from surefoot import Agent, Reply, SurefootError, ToolContext, tool
from surefoot.testing import ScriptedModel


def test_the_changes_of_a_run_share_a_thread_that_no_other_run_gets():
    session, together = threading.local(), threading.Barrier(4)

    def look(number: int) -> int:
        together.wait(60)
        return number

    def insert(row: int) -> None:
        session.rows = [*getattr(session, "rows", []), row]

    def commit() -> list[int]:
        return session.rows

    agent = Agent([tool(look, effect="read"), insert, commit], store=":memory:")
    plan = "for n in range(3):\n    insert(sum([look(n) for _ in range(4)]))\nanswer(commit())"
    with ThreadPoolExecutor(1) as pool:
        assert [pool.submit(agent.run, plan=plan).result().answer for _ in range(2)] == [[0, 4, 8]] * 2


def test_a_result_is_copied_before_the_tool_can_change_it():
    buffer = []

    def page(number: int) -> list[int]:
        buffer[:] = [number]
        return buffer

    def pages():
        for number in range(3):
            yield page(number)

    async def stream():
        for number in range(3):
            yield page(number)

    checked = tool(page, effect="read", verify=lambda *_: buffer.clear())
    agent = Agent([checked, tool(pages, effect="read"), tool(stream, effect="read")], store=":memory:")
    answers = [agent.run(plan=f"answer({call})").answer for call in ("page(7)", "pages()", "stream()")]
    assert answers == [[7], [[0], [1], [2]], [[0], [1], [2]]]


def test_a_tools_notes_reach_the_run_once_each():
    def total(context: ToolContext) -> int:
        context.note("Row 3 was left out.")
        return 1

    run = Agent([tool(total, effect="read")], store=":memory:").run(plan="answer(total() + total())")
    assert run.notes == run.to_dict()["notes"] == ["Row 3 was left out."]


@pytest.mark.parametrize(("empty", "answer"), [('""', 42), ('" "', 42), ("None", 42), ("[]", []), ("0", 0)])
def test_an_empty_answer_with_no_step_goes_back_to_the_model(empty, answer):
    model = ScriptedModel([f"answer({empty})", "answer(42)"])
    assert Agent(model=model, store=":memory:").run("What is the total?").answer == answer


def before(item: str, unit: str = "kg") -> str: ...
def appended(item: str, unit: str = "kg", depot: str = "main") -> str: ...
def inserted(item: str, depot: str = "main", unit: str = "kg") -> str: ...
def required(item: str, depot: str, unit: str = "kg") -> str: ...
def retyped(item: int, unit: str = "kg", depot: str = "main") -> str: ...


@pytest.mark.parametrize(
    ("after", "given", "survives"),
    [
        (appended, '"fig", "g"', True),
        (inserted, '"fig", unit="g"', True),
        (inserted, '"fig", "g"', False),
        (required, '"fig"', False),
        (retyped, '"fig"', False),
    ],
)
def test_a_waiting_run_survives_a_deploy_that_only_adds_an_optional_parameter(tmp_path, after, given, survives):
    old, new = (Agent([tool(each, name="stock")], store=tmp_path / "runs.db") for each in (before, after))
    run = old.run(plan=f'stock({given})\nword = ask("Enough?")\nstock({given})\nanswer(word)')
    old.decide(run.id, run.pending[0].id, Reply("yes"))
    if survives:
        assert new.resume(run.id).answer == new.replay(run.id).answer == "yes"
    else:
        with pytest.raises(SurefootError, match="the parameters of 'stock' have changed"):
            new.resume(run.id)
