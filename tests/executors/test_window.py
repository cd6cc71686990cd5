"""A model is shown all of a step's input or none of it, and a delegate's earlier turns stay as they were."""

import hashlib
import json
import re
from itertools import pairwise

import pytest
from mock_provider import Fail, MockProvider, Reply

from surefoot import Agent, Approve, Limits, Tool, tool
from surefoot.models.hosted import HostedModel
from surefoot.testing import ScriptedModel, call


@tool(effect="read")
def reviews(count: int) -> list[str]:
    return [f"{'broken' if n % 10 == 9 else 'lovely'} thing{' and so on' * 10}" for n in range(count)]


@tool(effect="read")
def page(number: int, words: int = 4000) -> str:
    return f"Page {number}: {'word ' * words}The end of {number}."


def agent_of(model, window=None, tools=(reviews, page), **options):
    if window:
        model.window = window
    models = {"planner": ScriptedModel([]), "executor": model}
    return Agent(tools, model=models, **{"store": ":memory:", "limits": Limits(delegate_turns=60), **options})


def counter():
    return ScriptedModel(lambda prompt: str(prompt.count("broken")))


FORMS = ['"Count.", rows', '"Count.", *rows', '"Count.", {"all": [{"rows": rows}]}', '"Count: " + " ".join(rows)']


@pytest.mark.parametrize("step", ["think", "delegate"])
@pytest.mark.parametrize("arguments", FORMS)
def test_a_step_sees_all_of_its_input_or_fails_with_the_size(step, arguments):
    plan = f"rows = reviews(3000)\nanswer({step}({arguments}, returns=int))"
    assert agent_of(counter(), 1_000_000).run(plan=plan).answer == 300
    run = agent_of(model := counter(), 32_000).run(plan=plan)
    assert (run.status, model.prompts) == ("failed", [])
    assert re.search(r"too long: 3\d\d,\d{3} characters, for the 32,000 tokens", run.steps[-1].error)


def test_a_deeply_nested_value_is_shown_whole():
    plan = 'value = "broken"\nfor n in range(30):\n    value = [value]\nanswer(think("Count.", value, returns=int))'
    assert agent_of(counter()).run(plan=plan).answer == 1


@pytest.mark.parametrize("step", ["think", "delegate"])
def test_parts_of_the_size_that_the_error_names_do_fit(step):
    agent = agent_of(counter(), 8192)
    error = agent.run(plan=f'answer({step}("Count.", page(1, 20000)))').steps[-1].error
    size = int(re.search(r"parts of at most ([\d,]+) characters", error)[1].replace(",", ""))
    assert size > 8192
    assert agent.run(plan=f'answer({step}("Count.", page(1, 20000)[:{size}]))').status == "done"


def test_a_fall_back_with_a_larger_window_takes_what_is_too_long():
    small, large = counter(), counter()
    small.window = 4096
    assert agent_of([small, large]).run(plan='answer(think("Count.", reviews(300), returns=int))').answer == 30


def test_a_second_try_sees_the_whole_input_too():
    model = ScriptedModel(["no number " * 9000, lambda prompt: str(prompt.count("broken"))])
    assert agent_of(model, 8192).run(plan='answer(think("Count.", reviews(100), returns=int))').answer == 10


@pytest.mark.parametrize(("wire", "sent"), [("vllm", True), ("ollama", False)])
def test_only_a_server_that_would_refuse_too_long_a_prompt_is_left_to_judge(wire, sent):
    with MockProvider(wire, ["Да."], window=8192) as provider:
        run = agent_of(HostedModel(provider.model, provider.env)).run(plan='answer(think("Read.", "слово " * 1500))')
    assert (run.status == "done", len(provider.requests)) == (sent, sent)


def test_a_result_is_shown_whole_or_is_said_to_be_cut():
    calls = [call("reviews", count=1500), call("page", number=1, words=200_000), call("page", number=2, words=10)]
    model = ScriptedModel([calls, "done"])
    agent_of(model, 250_000).run(plan='answer(delegate("Read."))')
    first, second, third = (message.text for message in model._requests[-1].messages if message.answers)
    assert first.count("broken") == 150 and third.endswith("The end of 2.")
    assert second.startswith("(This result has 1,000,021 characters, and only a part is shown.")


def test_turns_only_grow_until_the_window_is_full_and_then_leave_a_record():
    model = ScriptedModel([*(call("page", number=n) for n in range(40)), "done"])
    assert agent_of(model, 100_000).run(plan='answer(delegate("Read."))').answer == "done"
    sent = [list(request.messages) for request in model._requests]
    folds = [later for earlier, later in pairwise(sent) if later[: len(earlier)] != earlier]
    assert 1 <= len(folds) <= 5
    assert all("earlier turns are left out" in messages[0].text for messages in folds)
    assert "page {'number': 0} gave 'Page 0: word" in sent[-1][0].text
    assert not any("only a part" in prompt for prompt in model.prompts)


def test_calls_too_long_to_show_again_are_told_of_and_never_altered():
    model = ScriptedModel([call("page", number=1, words=1, junk="word " * 9000), "done"])
    agent_of(model, 4096).run(plan='answer(delegate("Read."))')
    assert not any(message.calls for message in model._requests[-1].messages)
    assert "too long to be shown again" in model.prompts[-1] and "gave " in model.prompts[-1]


def without_cache_marks(block):
    return {name: value for name, value in block.items() if name != "cache_control"}


class Claude:
    """Signs its reasoning with all that came before it, and refuses a signature that no longer fits."""

    def __init__(self, turns):
        self.turns = iter(turns)
        self.kept = []  # How many of its thoughts each request held.

    def __call__(self, received):
        body = json.loads(json.dumps(received.body), object_hook=without_cache_marks)
        messages = body["messages"]

        def signature(count):
            prefix = json.dumps([body["system"], body["tools"], messages[:count]])
            return hashlib.sha256(prefix.encode()).hexdigest() * 200

        blocks = [(n, block) for n, message in enumerate(messages) for block in message["content"]]
        fits = [block["signature"] == signature(n) for n, block in blocks if block["type"] == "thinking"]
        self.kept.append(len(fits))
        if not all(fits):
            return Fail(400, "The block is bound to a different conversation.")
        calls = next(self.turns, [])
        return Reply("" if calls else "done", calls, thinking="Hm.", signature=signature(len(messages)))


def reading(count):
    return [[("page", {"number": n})] for n in range(count)]


def test_claude_keeps_all_its_reasoning_while_there_is_room():
    with MockProvider("anthropic", claude := Claude(reading(12)), "claude-sonnet-5-5") as provider:
        run = agent_of(HostedModel(provider.model, provider.env)).run(plan='answer(delegate("Read."))')
    assert (run.answer, claude.kept) == ("done", list(range(13)))


def test_claude_is_sent_no_stale_reasoning_after_a_summary_or_new_tools():
    widgets = [Tool.from_schema(f"widget_{n}", f"Widget {n}.", {"type": "object"}, dict) for n in range(120)]
    claude = Claude([*reading(10), [("find_tools", {"need": "widget 117"})], [("page", {"number": 12})]])
    with MockProvider("anthropic", claude) as provider:
        agent = agent_of(HostedModel(provider.model, provider.env), 80_000, [page, *widgets])
        assert agent.run(plan='answer(delegate("Read each page."))').answer == "done"
    assert 0 in claude.kept[1:10] and claude.kept[-2:] == [0, 1]


@pytest.mark.parametrize(("instructions", "kept"), [("Be brief.", 4), ("Be very brief.", 0)])
def test_claude_goes_on_after_a_restart_whether_or_not_the_instructions_changed(tmp_path, instructions, kept):
    send = Tool.from_schema("send", "Send it.", {"type": "object"}, lambda: "sent", approval=True)
    with MockProvider("anthropic", claude := Claude([*reading(3), [("send", {})]])) as provider:
        options = {"tools": [page, send], "store": tmp_path / "runs.db"}
        first = agent_of(HostedModel(provider.model, provider.env), instructions="Be brief.", **options)
        run = first.run(plan='answer(delegate("Read, then send."))')
        first.decide(run.id, run.pending[0].id, Approve())
        second = agent_of(HostedModel(provider.model, provider.env), instructions=instructions, **options)
        assert second.resume(run.id).answer == "done"
    assert claude.kept == [0, 1, 2, 3, kept]
