"""A runaway plan stops, and the limit is named. How soon is measured in benchmarks/runaways.py."""

import gc

import pytest
from runaway_plans import RUNAWAYS
from stepper import Stepper

from surefoot import Agent, Limits, SurefootError, tool
from surefoot.evaluator.limits import Meter

TIGHT = Limits(seconds=0.1, steps=500, memory_mb=50, value_mb=10)


@tool(effect="read")
async def read(x=0):
    return x


@pytest.mark.parametrize("text", RUNAWAYS)
def test_a_runaway_is_stopped(text):
    run = Agent([read], store=":memory:", limits=TIGHT).run(plan=f"{text}\nanswer(0)")
    assert run.status == "failed"
    assert "the limit" in run.error


def test_a_plan_cannot_catch_a_limit():
    end = Stepper("try:\n    x = 10**10**10\nexcept BaseException:\n    pass\nanswer(0)").end
    assert "digits=30,000" in str(end.error)


def test_a_limit_can_be_raised():
    plan = "answer((10**40000).bit_length())"
    assert "digits" in Agent(store=":memory:").run(plan=plan).error
    assert Agent(store=":memory:", limits=Limits(digits=50_000)).run(plan=plan).answer == 132_878


def test_a_fan_out_past_the_limit_starts_no_step():
    run = Agent([read], store=":memory:").run(plan="answer([read(i) for i in range(25_001)])")
    assert "steps=25,000" in run.error
    assert run.steps == []


def test_large_results_earn_the_room_to_work_on_them():
    @tool(effect="read")
    def rows():
        return [{"id": number, "name": f"row {number}" * 5} for number in range(20_000)]

    plan = "top = sorted(rows(), key=lambda row: -row['id'])\nanswer(len(json.dumps([row for row in top])))"
    assert Agent([rows], store=":memory:", limits=Limits(seconds=0.01, value_mb=1)).run(plan=plan).status == "done"


@pytest.mark.parametrize(
    "text",
    [
        "sum(i * i for i in range(50_000))",
        "len([1 for a in range(200) for b, _ in enumerate(range(200)) if a == b])",
        "sorted(range(30_000), key=lambda i: -i)[0]",
    ],
)
def test_a_loop_that_is_known_to_end_earns_its_time(text):
    assert Agent(store=":memory:", limits=Limits(seconds=0.03)).run(plan=f"answer({text})").status == "done"


def test_a_limit_must_be_a_number_above_zero():
    with pytest.raises(SurefootError, match="seconds must be a number above zero"):
        Limits(seconds=0)


def test_collecting_the_whole_programs_garbage_is_not_charged_to_a_plan(monkeypatch):
    now = [100.0]
    monkeypatch.setattr("surefoot.evaluator.limits.thread_time", lambda: now[0])

    class Slow:
        def __del__(self):
            now[0] += 5

    meter = Meter(Limits(seconds=1))
    with meter:
        garbage = Slow()
        garbage.cycle = garbage
        del garbage
        gc.collect()
        now[0] += 0.25
        assert (now[0], meter.seconds_left) == (105.25, 0.75)
