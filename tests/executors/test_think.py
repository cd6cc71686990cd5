import pytest

from surefoot import Agent
from surefoot.testing import ScriptedModel


def thought(returns, *replies):
    model = ScriptedModel(replies)
    agent = Agent(model={"executor": model}, store=":memory:", instructions="Use British spelling.")
    return agent.run("The secret goal", plan=f'answer(think("Judge it", [1, "é"], returns={returns}))'), model


@pytest.fixture(autouse=True)
def no_planner(monkeypatch):
    monkeypatch.delenv("SUREFOOT_MODEL", raising=False)


@pytest.mark.parametrize(
    ("returns", "reply", "value"),
    [
        ("str", " 42\n", "42"),
        ("str", "<think>Hmm.</think>\nFine.", "Fine."),
        ("int", "42", 42),
        ("int", "42.0", 42),
        ("bool", "Yes.", True),
        ("bool", "False", False),
        ("int | None", "none", None),
        ('Literal["red", "blue"]', "blue", "blue"),
        ('Literal["red", "blue"]', '"blue"', "blue"),
        ('Literal["1", "2"]', "2", "2"),
        ("list[str]", 'Here they are:\n```json\n["a"]\n```\nEnjoy [sic].', ["a"]),
        ("list[str]", "They are: ['a', 'b'].", ["a", "b"]),
        ('{"age": int}', '{"age": 3}', {"age": 3}),
        ("dict[str, list[str]]", r"{'\ud83d\ude00': ['a\ud83d\ude00']}", {"😀": ["a😀"]}),
        ("str", "a\ud83d\ude00", "a😀"),
    ],
)
def test_a_reply_is_read_as_its_type(returns, reply, value):
    run, _ = thought(returns, reply)
    assert (run.answer, type(run.answer)) == (value, type(value))


def test_a_misfit_is_asked_for_again_with_the_reason():
    run, model = thought('{"age": int}', '{"age": "three"}', '{"age": 3}')
    assert run.answer == {"age": 3}
    reason = model._requests[1].messages[-1].text
    assert "age" in reason and "int" in reason


def test_brackets_in_a_sentence_are_not_taken_for_the_result():
    assert thought("list[int]", "As [1] says, there are none.", "[]")[0].answer == []


def test_three_misfits_fail_the_step():
    run, _ = thought("int", "Many.", "3 or 4", "true", "3")
    assert (run.status, run.usage.model_calls) == ("failed", 3)
    assert "no fitting result in 3 tries" in run.steps[0].error


def test_it_sees_its_instruction_and_values_and_neither_the_goal_nor_tools():
    _, model = thought("str", "ok")
    (prompt,) = model.prompts
    assert all(part in prompt for part in ["Judge it", "[1, 'é']", "Use British spelling."])
    assert "secret" not in prompt and not model._requests[0].tools
