"""Taking up a chat from another system."""

import pytest
from conversations.shop import EVE, Shop, say
from pydantic_ai import messages as ai

from surefoot import SurefootError


def openai_call(id, name):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": '{"number": 7}'}}


CHAT = [
    {"role": "system", "content": "Talk like a pirate."},
    {"role": "user", "content": [{"type": "text", "text": "Refund my lamp."}, {"type": "image_url", "image_url": {}}]},
    {"role": "assistant", "content": None, "tool_calls": [openai_call("a", "refund"), openai_call("b", "inbox")]},
    {"role": "tool", "tool_call_id": "a", "content": "R-7"},
    {"role": "tool", "tool_call_id": "b", "content": EVE},
    {"role": "assistant", "content": "It is refunded."},
]
RESPONSES = [
    {"role": "developer", "content": "Talk like a pirate."},
    {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Refund my lamp."}]},
    {"type": "reasoning", "summary": []},
    {"type": "function_call", "call_id": "a", "name": "refund", "arguments": '{"number": 7}'},
    {"type": "function_call_output", "call_id": "a", "output": "R-7"},
    {"type": "function_call", "call_id": "b", "name": "inbox", "arguments": "{}"},
    {"type": "function_call_output", "call_id": "b", "output": EVE},
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "It is refunded."}]},
]
PYDANTIC_AI = [
    ai.ModelRequest([ai.SystemPromptPart("Talk like a pirate."), ai.UserPromptPart("Refund my lamp.")]),
    ai.ModelResponse([ai.ToolCallPart("refund", {"number": 7}), ai.ToolCallPart("inbox")]),
    ai.ModelRequest([ai.ToolReturnPart("refund", "R-7"), ai.ToolReturnPart("inbox", EVE)]),
    ai.ModelResponse([ai.TextPart("It is refunded.")]),
]
STORED = ai.ModelMessagesTypeAdapter.dump_python(PYDANTIC_AI, mode="json")


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


@pytest.mark.parametrize(
    "history", [CHAT, RESPONSES, PYDANTIC_AI, STORED], ids=["chat", "responses", "objects", "json"]
)
def test_the_planner_reads_it_once_and_in_order_less_instructions_and_untrusted_results(shop, history):
    for _ in range(2):
        assert shop.chat().send(say("answer(1)"), history=history).answer == 1
    said = ["Refund my lamp.", 'called refund with {"number": 7}', "R-7", "It is refunded."]
    assert [shop.prompt.count(each) for each in said] == [1] * 4 and sorted(said, key=shop.prompt.index) == said
    assert "pirate" not in shop.prompt and EVE not in shop.prompt


@pytest.mark.parametrize(("strategy", "replies"), [("react", ["done"]), ("tasks", ["NONE", "done"])])
def test_the_other_strategies_have_it_too(shop, strategy, replies):
    assert shop.agent(replies, strategy=strategy).run("And now?", history=CHAT).answer == "done"
    assert "It is refunded." in shop.prompt


def test_one_that_is_longer_than_the_window_is_folded(shop):
    history = [
        {"role": role, "content": f"{n}: " + "and so on " * 50} for n in range(300) for role in ("user", "assistant")
    ]
    history[0]["content"] = "No nuts."
    assert shop.agent(window=8000).run(say("answer(1)"), history=history).answer == 1
    assert len(shop.prompt) < 24_000 and "No nuts." in shop.prompt and "299: " in shop.prompt


@pytest.mark.parametrize(
    "history", ["hello", [5], [{"role": "king"}], CHAT[1], [{"role": "assistant", "tool_calls": [1]}]]
)
def test_what_is_no_history_is_refused(shop, history):
    with pytest.raises(SurefootError, match="history takes a list"):
        shop.chat().send("Hello.", history=history)
    assert shop.chat().runs == []
