"""Steps, values, replans and requests; the bounds on their size; and the report."""

import json
import re
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import pytest
from views.orchard import DOT, MARKUP, REORDER, agent_with, marked_plan, read

from surefoot import Agent, Approve, Image
from surefoot import events as e
from surefoot.cli import main
from surefoot.testing import ScriptedModel
from surefoot.views import NAMES, NotInRun, Reading, mermaid, report, requests, view
from surefoot.views.steps import entry
from surefoot.views.values import shown


def everything(reading):
    places = {"steps": "=", "result": None, "step": next(iter(reading.state.steps), None)}
    return {name: view(reading, name, places.get(name, "")) for name in NAMES if places.get(name, "") is not None}


@pytest.mark.parametrize(
    ("value", "columns", "rows"),
    [
        ([{"a": 1, "b": "x"}, {"a": Decimal("2.50")}], ["a", "b"], [["1", "x"], ["2.50", ""]]),
        ([(date(2030, 1, 2), None), ("x", True)], [], [["2030-01-02", "None"], ["x", "True"]]),
        ({"fig": {"n": 1}, "pear": {"n": 2}}, ["", "n"], [["fig", "1"], ["pear", "2"]]),
    ],
)
def test_tables_are_tables(value, columns, rows):
    assert (shown(value)["columns"], shown(value)["rows"]) == (columns, rows)
    assert shown({"inner": value, "n": 1})["fields"][0]["value"]["rows"] == rows


def test_images_are_images_if_a_browser_can_only_draw_them():
    assert shown(Image(DOT))["url"] == shown(DOT)["url"]
    assert shown(DOT)["url"].startswith("data:image/png;base64,iVBOR")
    assert shown([Image(DOT)])["fields"][0]["value"]["kind"] == "image"
    assert shown(Image(b"<script>", "text/html"))["kind"] == "code"
    assert "too large" in shown(Image(bytes(5_000_000)))["text"]


@pytest.mark.parametrize(
    "make",
    [
        lambda: "x" * 5_000_000,
        lambda: [{str(column): "y" * 500 for column in range(200)}] * 10_000,
        lambda: {
            str(key): {str(inner): ["z" * 999] * 50 for inner in range(key, key + 90)} for key in range(0, 9000, 90)
        },
        lambda: list(range(1_000_000)),
        lambda: [10**5000, float("nan"), {1, 2}, b"\0" * 1_000_000],
    ],
)
def test_a_huge_value_is_cut_to_size(make):
    assert len(json.dumps(shown(make()), allow_nan=False)) < 150_000


def test_hidden_characters_are_written_out():
    reading = read(r"answer(echo('a\u202eb\ud800\x1b'))")
    assert view(reading, "summary")["answer"]["text"] == r"a\u202eb\ud800\x1b"
    assert json.dumps(everything(reading), ensure_ascii=False).encode()


def test_a_step_tells_of_each_attempt():
    step = view(read("# Ring them\nanswer(flaky('details'))"), "step", "1.2")
    assert (step["title"], step["attempts"], step["result"]["text"]) == ("Ring them", 2, "through")
    assert [each["kind"] for each in step["history"]] == [
        "step started",
        "step failed",
        "step started",
        "step finished",
    ]
    assert step["history"][1]["text"] == "Retry: the line is busy (it is tried again)"


def test_a_step_to_approve_has_its_whole_arguments_and_their_origin():
    reading = read("mail = read_mail()\nsend_mail(to=mail['from'] + '\\u200b', body='x' * 9000)\nanswer(1)")
    [request] = requests(reading.state)
    [[row]] = [group["rows"] for group in request["groups"]]
    assert [each["text"] for each in row["cells"]] == [r"stranger@example.com\u200b", "x" * 9000]
    origin = {"argument": "to", "tools": ["read_mail"], "steps": [{"step": "1.1", "call": "read_mail()"}]}
    assert request["untrusted"] == view(reading, "step", "1.2")["untrusted"] == [origin]


def diffs(reading):
    signs = {"ran": "=", "added": "+", "removed": "-", "kept": " "}
    changes = view(reading, "changes")["changes"]
    return [(each["why"], [signs[line["change"]] + line["text"] for line in each["diff"]]) for each in changes]


def test_a_patch_is_compared_with_the_line_that_it_replaces():
    reading = read(None, REORDER.replace("24", "5"), "By the crate.\n```python\norder(item, 24)\ncarry_on()\n```")
    assert diffs(reading) == [("Plan 1 failed", ["-order(item=item, quantity=5)", "+order(item, 24)", "+carry_on()"])]
    [change] = view(reading, "changes")["changes"]
    assert change["reasoning"] == "By the crate." and "crates of 24" in change["reason"]


def test_a_replan_shows_a_changed_line_above_the_failure():
    first = "rows = sales()\nitem = 'kiwi'\nb = stock(item)\nanswer(b)"
    [(_, diff)] = diffs(read(None, first, first.replace("kiwi", "fig")))
    assert diff == [" rows = sales()", "-item = 'kiwi'", "+item = 'fig'", " b = stock(item)", " answer(b)"]


def test_a_rewrite_a_continuation_and_a_plan_sent_back():
    first = "a = sales()\nb = stock('kiwi')\nreplan('look', b)"
    reading = read(None, first, "b = stock('fig')\nreplan('look', b)", "answer(nothing)", "answer(b)")
    assert diffs(reading) == [
        ("Plan 1 failed", ["=a = sales()", "-b = stock('kiwi')", "+b = stock('fig')", " replan('look', b)"]),
        ("It was refused before it ran", [" answer(nothing)"]),
        ("Plan 2 asked to look before going on", ["+answer(b)"]),
    ]


def test_a_journal_can_be_read_after_any_event_and_topping_up_gives_the_same():
    replies = "x = subplan('Look')\norder('plum', 1)\nanswer(x)", "answer(sales())", "order('plum', 24)\ncarry_on()"
    agent = agent_with(*replies, approve="writes")
    run = agent.run("Order")
    while run.pending:
        agent.decide(run.id, run.pending[0].id, Approve())
        run = agent.resume(run.id)
    for events in (agent.events(agent.undo(run.id).id), agent.events(agent.fork(run.id, "2.1").id)):
        growing = Reading(events[:1])
        for count, event in enumerate(events[1:], 2):
            growing.add([event])
            topped_up, fresh = everything(growing), everything(Reading(events[:count]))
            assert topped_up | {"timeline": None} == fresh | {"timeline": None}  # That reads the clock.


def test_an_event_of_a_new_kind_is_told_by_its_fields(monkeypatch):
    @dataclass(kw_only=True)
    class StepWeighed(e.Event):
        kind = "step_weighed"
        step: str
        grams: int

    monkeypatch.setitem(e.KINDS, "step_weighed", StepWeighed)
    reading = read("answer(sales())")
    reading.add([StepWeighed(step="1.1", grams=7, seq=reading.seq + 1, time=reading.events[-1].time)])
    assert everything(reading)["step"]["history"][-1]["text"] == "grams=7"


def test_a_long_run_comes_in_pages():
    reading = read("\n".join(f"x{n} = echo({n})" for n in range(400)) + "\nanswer([echo(n) for n in range(400)])")
    assert max(len(json.dumps(each)) for each in everything(reading).values()) < 100_000
    assert view(reading, "text", offset=10**9)["plans"][0]["lines"][-1]["count"] == 400
    rows = view(reading, "timeline", offset=400)["rows"]  # On a busy machine, slow steps follow in rows of their own.
    assert [row["count"] for row in rows if not row["is_slow"]][-1] == 400
    assert "and 202 more" in mermaid(reading)


@pytest.mark.parametrize("asked", [("step", "9.9"), ("graph", "9.9>"), ("text", "1.1"), ("steps", "x"), ("cost", "")])
def test_asking_for_what_is_not_there(asked):
    with pytest.raises(NotInRun):
        view(read("answer(sales())"), *asked)


def test_markup_stays_text_in_the_report_and_in_mermaid():
    reading = read(marked_plan(), goal=MARKUP)
    text = report(reading)
    assert "<img src=x" not in text and "<b id" not in text and text.count("</script>") == 2
    assert "&lt;b id=injected&gt;&amp;amp;" in text  # For a reader that runs no script.
    assert text.isascii() and not re.search(r"<(script|link|img)[^>]* (src|href)=", text)
    assert not re.search(r"<(?!br>)|&", mermaid(reading))


def test_the_command_writes_a_report_and_a_graph(tmp_path, capfd):
    store = str(tmp_path / "runs.db")
    run = agent_with(store=store).run(plan=REORDER)

    def show(*flags):
        with pytest.raises(SystemExit) as ended:
            main(["show", run.id[:6], "--store", store, *flags])
        return ended.value.code, *capfd.readouterr()

    assert show("--html", str(tmp_path / "run.html"))[:2] == (0, "")
    assert show("--html")[1] == (tmp_path / "run.html").read_text()
    assert show("--mermaid")[1].startswith("flowchart TD\n")
    for flags, words in [
        (["--html", "--json"], "not both"),
        (["--html", str(tmp_path)], "Cannot write"),
        (["x"], "--html"),
    ]:
        status, out, error = show(*flags)
        assert (status, out) == (2, "") and words in error


def test_a_turn_links_to_the_one_before_and_its_log_does_not_repeat_the_transcript():
    agent = Agent(model=ScriptedModel(["street = 'Lilac Lane'\nanswer(1)", "answer(len(street))"]), store=":memory:")
    chat = agent.conversation("c")
    first, second = chat.send("Note my street"), chat.send("How long is it?")
    reading = Reading(agent.events(second.id))
    assert view(reading, "summary")["after"] == first.id
    log = repr([entry(reading, event) for event in reading.events])
    assert "names_recalled" in log.replace(" ", "_") and "Lilac" not in log
