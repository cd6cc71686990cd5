"""A runaway plan stops, and the limit is named. How soon is measured in benchmarks/runaways.py."""

import asyncio
import gc
import sys
from bisect import bisect_left

import pytest
from runaway_plans import RUNAWAYS
from stepper import Stepper

from surefoot import Agent, Limits, SurefootError, tool
from surefoot.evaluator.calls import Ended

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


def fewest_seconds(text):
    """The least `seconds`, to a microsecond, under which a plan passes."""
    micros = range(1, 100_000)
    return micros[bisect_left(micros, True, key=lambda n: passes(text, Limits(seconds=n / 1e6)))]


def passes(text, limits):
    return isinstance(Stepper(f"{text}\nanswer(0)", limits=limits).end, Ended)


def test_a_slow_machine_does_not_use_up_a_plans_time():
    """A profiler makes every call slower."""
    text = "x = sum(1 for _ in itertools.permutations(range(4)))"
    quick, previous = fewest_seconds(text), sys.getprofile()
    sys.setprofile(lambda *_: None)
    try:
        assert 1 < fewest_seconds(text) == quick
    finally:
        sys.setprofile(previous)


def test_the_garbage_collector_is_left_alone(monkeypatch):
    for name in ("disable", "enable", "collect", "freeze", "set_threshold"):
        monkeypatch.setattr(gc, name, lambda *_: pytest.fail("the collector was touched"))
    assert passes("x = [[i] for i in range(50_000)]", Limits())
    assert not [each for each in gc.callbacks if each.__module__.startswith("surefoot")]


@pytest.mark.parametrize(
    "body",
    ["-1 in xs", "xs[:]", "sum(xs)", "xs.index(99_999)", "xs.insert(0, 1)", "'abc' in s", "s.upper()", "s + 'x'"],
)
def test_an_operation_counts_by_the_size_of_its_operands(body):
    text = "xs = list(range({size}, 10**5))\ns = 'ab' * 10 * len(xs)\nfor i in range(10**4):\n    " + body
    tight = Limits(seconds=0.05, passes=1)
    assert passes(text.format(size=99_999), tight)
    assert not passes(text.format(size=0), tight)


@pytest.mark.parametrize("value", ["'x' * 900 + str(i)", "[i] * 100", "list(range(i, i + 30))", "10**2000 + i"])
def test_memory_counts_what_a_plan_keeps_and_not_what_it_has_let_go(value):
    tight = Limits(seconds=10, memory_mb=5)
    assert passes(f"for i in range(15_000):\n    x = {value}", tight)
    for keeping in (f"x = [{value} for i in range(15_000)]", f"x = 0\nfor i in range(15_000):\n    x = [x, {value}]"):
        assert "memory_mb=5" in str(Stepper(f"{keeping}\nanswer(0)", limits=tight).end.error)


def test_a_queue_counts_only_for_what_is_in_it():
    assert passes("q = deque()\nfor i in range(2000):\n    q.extend([i] * 200)\n    q.clear()", Limits(memory_mb=5))


def test_a_value_that_python_shares_is_not_counted_again_and_again():
    assert passes("for i in range(100_000):\n    x = 'ab'[1:]", Limits(memory_mb=1))


def test_a_quick_loop_cannot_save_up_for_a_long_one():
    long = "x = sum(range(10**7))"
    assert passes(long, Limits(seconds=0.2))
    assert not passes(f"for i in range(20_000):\n    pass\n{long}", Limits(seconds=0.05))


def test_a_plan_that_passed_is_retraced_though_its_results_then_come_in_another_order():
    delivered = asyncio.Event()

    @tool(effect="read")
    async def small():
        await delivered.wait()
        return 10**6

    @tool(effect="read")
    async def large():
        return "x" * 100_000

    @tool(effect="read")
    async def release(size):
        delivered.set()

    plan = "total = sum(range(small()))\nrelease(len(large()))\nanswer(total)"
    agent = Agent([small, large, release], store=":memory:", limits=Limits(seconds=0.001))
    run = agent.run(plan=plan)
    assert run.status == "done"
    assert agent.replay(run.id).answer == run.answer


SIZED = """\
n = {size}
xs, marks, text = [0] * n, set(range(n)), 'x' + ' ' * 100 * n
twin, digits, data, queue, counts = text[:-1] + ' ', '1' * n, bytes(100 * n), deque(xs), Counter(marks)
index, accents = {{text: 1}}, 'é' * n
for i in range(1000):
    try:
        {body}
    except ValueError:
        pass
"""


@pytest.mark.parametrize(
    "body",
    [
        *("xs.index(1)", "xs.remove(1)", "text.index('abc')", "b'abc' in data", "text < twin + ''", "index[twin]"),
        *("index.get(twin)", "text.strip()", "text.isspace()", "float(digits)", "accents.translate({233: None})"),
        *("any(xs)", "next(filter(None, xs), 0)", "next(itertools.islice(xs, n - 1, None))", "queue.rotate(n)"),
        *("counts += Counter()", "-counts", "marks.difference(marks)", "marks ^ marks", "marks.add(marks.pop())"),
    ],
)
def test_long_work_counts_though_it_gives_little_or_fails(body):
    tight = Limits(seconds=0.03, passes=1)
    assert passes(SIZED.format(size=1, body=body), tight)
    assert passes(SIZED.format(size=50_000, body="pass"), tight)
    assert not passes(SIZED.format(size=50_000, body=body), tight)


@pytest.mark.parametrize(
    "body", ["marks.remove(i)", "xs.remove(0)", "queue.remove(0)", "all(xs)", "text.count(' ', i, i + 80)", "len(text)"]
)
def test_short_work_on_a_large_value_counts_for_little(body):
    assert passes(SIZED.format(size=50_000, body=body), Limits(seconds=0.03, passes=1))


def test_a_long_list_is_not_read_ahead_of_its_iterator():
    text = "xs = [0] * 999\nrest = itertools.islice(xs, 500, None)\nnext(rest)\nxs[501] = 7\nxs.append(8)\n"
    assert Stepper(text + "answer([next(rest), sum(rest)])").end == Ended("answer", [[7, 8]])


@pytest.mark.parametrize(
    "value", ["text.split(',')[0]", "json.loads(document)['rows']", "list(counts.items())", "counts.most_common()"]
)
def test_memory_counts_the_new_values_inside_a_result(value):
    start = "text, counts = 'a' * 100_000 + ',', Counter(range(2000))\ndocument = json.dumps({'rows': [[0]] * 2000})\n"
    tight = Limits(seconds=10, memory_mb=5)
    assert passes(f"{start}for i in range(150):\n    x = {value}", tight)
    assert not passes(f"{start}x = [{value} for i in range(150)]", tight)
