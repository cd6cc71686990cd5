"""A whole run against a provider on loopback, which may misbehave."""

import threading
import time
from email.utils import formatdate

import pytest
from mock_provider import ALL_WIRES, Fail, Reply

from surefoot import Agent, SurefootError, tool

EIGHT = 'answer([think(f"item {n}") for n in range(8)])'
WIRES = ["openai-chat", "anthropic"]


@pytest.mark.parametrize("wire", ALL_WIRES)
def test_each_wire_format_carries_a_streamed_plan_a_think_and_a_delegate(serve, wire):
    was_read, orders = threading.Event(), []

    @tool(effect="read")
    def stock(item: str) -> int:
        was_read.set()
        return 3

    def order(item: str, quantity: int) -> str:
        orders.append((item, quantity))
        return "order 77"

    plan = [
        'left = stock("figs")\n',
        "# Work out how many are missing\n",
        "wanted = 10\n",
        'missing = think("How many are missing?", left, wanted, returns=int)\n',
        'answer(delegate("Order this many figs", missing))\n',
    ]
    script = [
        Reply(plan, thinking="Look first.", usage=(100, 40), hold=was_read, hold_after=3),  # Held until the read.
        Reply("7", usage=(20, 2)),
        Reply(calls=[("order", {"item": "figs", "quantity": 7})], thinking="Seven.", usage=(30, 10)),
        Reply("Ordered.", usage=(45, 4)),
    ]
    with serve(wire, script) as provider:
        run = Agent([stock, order], model=provider.model, store=":memory:").run("Keep ten figs in stock")
    assert (run.answer, orders) == ("Ordered.", [("figs", 7)])
    assert [step.tool for step in run.steps] == ["stock", "think", "delegate", "order"]
    assert (run.usage.model_calls, run.usage.input_tokens, run.usage.output_tokens) == (4, 195, 56)
    assert "order 77" in provider.requests[3].text


@pytest.mark.parametrize("as_date", [False, True])
def test_parallel_thinks_all_wait_as_long_as_a_429_asks(serve, as_date):
    until = []

    def script(request):
        if not until:
            until.append(int(time.time()) + 2 if as_date else time.time() + 1)
        if time.time() < until[0]:
            return Fail(429, headers={"Retry-After": formatdate(until[0], usegmt=True) if as_date else "1"})
        return "ok"

    with serve("openai-chat", script) as provider:
        run = Agent(model=provider.model, store=":memory:").run(plan=EIGHT)
    assert run.answer == ["ok"] * 8
    assert len(provider.requests) <= 16  # None came back early for a second refusal.


def test_the_wait_can_be_cancelled(serve):
    with serve("anthropic", lambda request: Fail(429, headers={"Retry-After": "250"})) as provider:
        agent = Agent(model=provider.model, store=":memory:")

        def cancel():
            provider.wait_for(1)
            agent.cancel(agent.runs()[0].id)

        threading.Thread(target=cancel).start()
        run = agent.run(plan=EIGHT)
    assert run.status == "cancelled"
    assert len(provider.requests) <= 8


@pytest.mark.parametrize("wire", WIRES)
@pytest.mark.parametrize(
    "first",
    [
        Reply('wipe()\nanswer("fragment")\n', breaks="drop"),
        Reply('wipe()\nanswer("fragment")\n', breaks="close"),
        Fail(500),
        Reply(""),
    ],
    ids=["dropped", "closed early", "500", "empty"],
)
def test_a_passing_fault_is_retried_and_a_fragment_is_never_a_plan(serve, wire, first):
    wiped = []

    def wipe():
        wiped.append(1)

    with serve(wire, [first, 'answer("whole")']) as provider:
        run = Agent([wipe], model=provider.model, store=":memory:").run("Tidy up")
    assert (run.answer, wiped) == ("whole", [])


def test_a_reply_with_no_usage_figures_still_counts(serve):
    with serve("openai-chat", [Reply("answer(1)", usage=None)]) as provider:
        run = Agent(model=provider.model, store=":memory:").run("One")
    assert (run.answer, run.usage.model_calls) == (1, 1)
    assert run.usage.input_tokens > 0


@pytest.mark.parametrize("wire", WIRES)
@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        (Fail(401, "Incorrect API key provided."), "key"),
        (Fail(404, "The model does not exist.", "model_not_found"), "model"),
        (Fail(400, "prompt is too long: 300000 tokens > 200000 maximum", "context_length_exceeded"), "too long"),
    ],
)
def test_a_lasting_fault_is_one_line_and_no_retry_and_the_run_can_go_on_later(serve, wire, failure, cause):
    with serve(wire, [failure, "answer(1)"]) as provider:
        agent = Agent(model=provider.model, store=":memory:")
        run = agent.run("One")
        assert (run.status, len(provider.requests)) == ("failed", 1)
        assert cause in run.error
        assert "\n" not in run.error
        assert agent.resume(run.id).answer == 1


def test_a_model_that_cannot_be_had_is_refused_before_a_run_is_made(tmp_path, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)
    for model, cause in [("antropic:claude", "anthropic"), ("anthropic:claude", "ANTHROPIC_API_KEY")]:
        with pytest.raises(SurefootError, match=cause):
            Agent(model=model, store=tmp_path / "runs.db").run("One")
    assert list(tmp_path.iterdir()) == []
