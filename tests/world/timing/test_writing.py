"""Stating times: the words, their text, the forecast, and what is refused."""

import math
from datetime import date, timedelta

import pytest
from world.timing.workshop import NINE

from surefoot import Limits, SurefootError, Tool
from surefoot.tools.catalog import Catalog
from surefoot.world.timing import Inconsistent, Schedule, fast_forward
from surefoot.world.timing.parser import read


@pytest.mark.parametrize("given", [90, 90.0, "90s", "1m30s", "1.5 min", " 1 Minute 30 seconds", timedelta(seconds=90)])
def test_the_ways_to_say_a_time(given):
    schedule = Schedule()
    schedule.add("work").takes(given)
    assert schedule.forecast().end == 90


@pytest.mark.parametrize("given", [-1, math.nan, math.inf, True, None, "", "soon", "5", "5 lightyears", "-5s", 10**400])
def test_what_is_not_a_time(given):
    with pytest.raises(SurefootError, match="time"):
        Schedule().add("work").takes(given)


def test_a_schedule_reads_back_from_its_text(shop):
    schema = {"type": "object", "properties": {"from": {"type": "string"}}}
    odd = Tool.from_schema("post-office.send", "", schema, lambda **arguments: arguments)
    schedule = Schedule(by=NINE)
    first = schedule.add(shop.work, 'a """ \\ \n b').takes(0.25, 6).on("bench", "{name}").start.by(3)
    many = [schedule.add(shop.grip, str(number)).lasts(1, 500) for number in range(150)]
    last = schedule.add(odd, **{"from": "me"}).after(*many).after(first.start, wait=1, within=900).not_before(2)
    first.end.after(many[0].start).end.not_before(4).during(many[1])
    schedule.every(shop.screw, size=3).during(shop.grip).after(last)
    text = str(schedule)
    assert str(read(text, Catalog([shop.work, shop.grip, shop.screw, odd]), Limits(), {})) == text
    assert shop.agent(odd).check(schedule.plan()) == []


def test_the_forecast_gives_slack_and_passes_a_delay_on(shop):
    schedule = Schedule(by=20)
    cut = schedule.add(shop.work, "cut").takes(4, 6)
    sand = schedule.add(shop.work, "sand").takes(5).after(cut, wait=1)
    beside = schedule.add(shop.work, "beside").takes(2)
    forecast = schedule.forecast()
    assert [(forecast[each].start, forecast[each].slack) for each in (cut, sand, beside)] == [(0, 10), (5, 10), (0, 18)]
    forecast.delay(cut, 7)
    assert (forecast[cut].start, forecast[sand].start, forecast[sand].slack, forecast.end) == (0, 12, 3, 17)
    with pytest.raises(Inconsistent) as raised:
        forecast.delay(cut, 4)
    assert (raised.value.constraints[-1], forecast.end) == ("everything ends by 20 s", 17)


def test_a_forecast_is_certain_only_if_the_slowest_calls_keep_it(shop):
    verdicts = []
    for by in (5, 6):
        schedule = Schedule(by=by)
        schedule.add(shop.work, "cut").takes(4, 6)
        verdicts.append(schedule.forecast().certain)
    assert verdicts == [False, True]


@pytest.mark.parametrize(
    ("text", "code", "message"),
    [
        ("wrok('a')", "bad-schedule", "Line 1 of the schedule: No tool is named 'wrok'. Did you mean 'work'?"),
        ("work('a')\nwork()", "bad-schedule", "Line 2 of the schedule: work() needs 'name'"),
        ("work(3)", "bad-schedule", "'name'"),
        ("work('a').take(3)", "bad-schedule", "Did you mean 'takes'?"),
        ("work('a').takes()", "bad-schedule", "takes() missing 1 required"),
        ("work('a').takes(6, 4)", "bad-schedule", "Swap them"),
        ("work('a').after(b)", "bad-schedule", "'b' is neither a step of an earlier line nor a tool"),
        ("work('a').by('2030-13-01')", "bad-schedule", "is not a date and time"),
        ("work('a').by('0001-01-01')", "bad-schedule", "A date is in the years"),
        ("work('a').on('{robot}')", "bad-schedule", "names 'robot', which is no argument"),
        ("screw('lid').during(grip)\ngrip('base')", "bad-schedule", "with the same part, and there is none"),
        ("work(open('x'))", "bad-schedule", "is not a value"),
        ("work('a').__init__()", "bad-schedule", "There is no __init__() here"),
        ("work('a')._schedule.add('x')", "bad-schedule", "is not a step"),
        ("import os", "bad-schedule", "Each line is a call"),
        ("work('a'", "bad-schedule", "not valid Python"),
        ("work('a').takes(5).by(4)", "inconsistent", "takes at least 5 s; work(name='a') ends by 4 s."),
        (
            "a = work('a')\na.after(work('b').after(a))",
            "inconsistent",
            "work(name='a') starts after work(name='b') ends",
        ),
    ],
)
def test_a_fault_in_a_schedule_is_found_before_anything_runs(shop, text, code, message):
    (problem,) = shop.agent().check(f"work('first')\nanswer(timed({text!r}))")
    assert (problem.code, problem.line) == (code, 2)
    assert message in problem.message


def test_slips_in_python_are_named(shop):
    schedule = Schedule()
    step = schedule.add(shop.work, date(2030, 1, 1))
    for slip, message in [
        (schedule.plan, "cannot be written in a schedule"),
        (lambda: schedule.add(None), "is not a tool"),
        (lambda: schedule.add(shop.work, nmae="a"), "Did you mean 'name'"),
        (lambda: schedule.add("work", "a"), "by name"),
        (lambda: step.after(5), "is not a step"),
        (lambda: step.after(Schedule().add("work")), "another schedule"),
        (lambda: step.during(schedule.every(shop.grip)), "which is a rule"),
        (lambda: fast_forward(shop.agent().run), "takes a coroutine"),
    ]:
        with pytest.raises(SurefootError, match=message):
            slip()
