"""What was discarded is gone, and a hidden secret never takes the place of the real one."""

import threading

import pytest

from surefoot import Agent, folder_tools, tool
from surefoot.testing import ScriptedModel


@pytest.mark.parametrize("guard", ['assert allowed(), "it may be seen"', "refuse()"])
@pytest.mark.parametrize("then", ['give_up("no")', 'answer("no")', None])
def test_a_read_that_the_plan_never_reaches_leaves_no_trace(guard, then):
    has_read = threading.Event()

    def allowed() -> bool:
        return not has_read.wait(60)

    def refuse() -> None:
        allowed()
        raise PermissionError("not for you")

    def salary() -> str:
        return "PRIVATE"

    def spelled(text: str) -> str:
        has_read.set()
        return text.lower()

    model = ScriptedModel([f"{guard}\npay = salary()\nanswer(spelled(pay))", then])
    tools = [tool(each, effect="read") for each in (allowed, refuse, salary, spelled)]
    agent = Agent(tools, model=model, store=":memory:")
    run = agent.run("What does Bo earn?")
    assert [step.attempts for step in run.steps if step.tool == "salary"] == [1]
    assert "private" not in f"{model.prompts} {run.to_dict()} {agent.events(run.id)}".lower()


@pytest.mark.parametrize("edit", ['replace("80", "81")', 'replace(" ", "")', "lower()", 'split(" KEY")[0]'])
def test_a_file_is_not_written_back_with_its_key_masked(tmp_path, edit):
    (config := tmp_path / "config.yaml").write_text("key: s3cr3t-value\nport: 80\n")
    agent = Agent(folder_tools(tmp_path), store=":memory:", secrets={"KEY": "s3cr3t-value"})
    run = agent.run(plan=f'answer(write_file("config.yaml", read_file("config.yaml").{edit}))')
    assert config.read_text() == "key: s3cr3t-value\nport: 80\n"
    assert "which only stands for a hidden value" in run.error
    assert (
        agent.run(plan='answer(write_file("notes.md", "[secret] or [secrets], shown as [secret NAME]."))').status
        == "done"
    )
