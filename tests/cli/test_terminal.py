"""Prompts and the live display."""

import asyncio
import io
import signal
import subprocess
from pathlib import Path

import pytest
from rich.cells import cell_len
from support import until

from surefoot import Agent
from surefoot.cli.live import Board, LiveDisplay
from surefoot.cli.streams import Streams, folded
from surefoot.engine.state import RunState
from surefoot.formatting import visible
from surefoot.loading import load_tools
from surefoot.testing import ScriptedModel

ORDER = "order('fig', 20)\nanswer('ordered')\n"
FETCH = """
import sys, time
from surefoot import tool
from surefoot.models.local.notices import listening

screen = sys.stderr.buffer._streams.err

@tool(effect="read", timeout=30, retries=0)
def fetch() -> None:
    with listening() as listener:
        listener.say("Fetching 2.0 GB.")
        listener.progress(10**9, 2 * 10**9)
    while "50%" not in screen.getvalue():
        time.sleep(0.01)
"""


@pytest.mark.parametrize(
    ("plan", "flags", "typed", "status", "ledger"),
    [
        (ORDER, [], ["", "maybe", "Y"], 0, ["order fig 20"]),
        (ORDER, [], ["n", "Too many"], 1, []),
        (ORDER, [], ["l"], 3, []),
        (ORDER, [], [], 3, []),  # Ctrl-D
        ("answer(refund(5))", ["--yes"], ["y"], 0, ["refund 5"]),
        ("answer(refund(5))", [], ["n", ""], 1, []),
        ("answer(order('fig', ask('How many?', returns=int)))", ["--yes"], ["lots", "7"], 0, ["order fig 7"]),
        ("answer(ask('Which?'))", ["--yes"], [""], 3, []),
        ("answer(wire(5))", ["--yes"], ["n"], 0, ["wire 5"]),
        ("answer(order(wire(5)))", ["--yes"], ["y", "{", "y", '"fig"'], 0, ["order fig 1"]),
        ("answer(echo(echo(1)))", ["--budget", "steps=1"], ["y"], 0, []),
        ("answer(echo(echo(1)))", ["--budget", "steps=1"], ["s", "steps=1", "s", "steps=9"], 0, []),
        ("answer(echo(echo(1)))", ["--budget", "steps=1"], ["n"], 1, []),
    ],
)
def test_requests_are_put_to_the_person(surefoot, plan, flags, typed, status, ledger):
    result = surefoot.run_plan(plan, *flags, typed=typed)
    assert (result.status, surefoot.ledger) == (status, ledger), result.err


def test_a_failed_edit_can_be_edited_again(surefoot):
    surefoot.editor("ordr('fig')\n", ORDER.replace("20", "5"))
    result = surefoot.run_plan(ORDER, typed=["e", "e"])
    assert (result.status, surefoot.ledger) == (0, ["order fig 5"])
    assert Path("shown.txt").read_text().endswith("ordr('fig')\n")


def test_a_stuck_run_takes_advice(surefoot):
    provider = surefoot.model(*["answer(stock('kiwi'))"] * 3, "answer(stock('pear'))")
    result = surefoot("run", "Count", "--tools", "shop.py", "--model", provider.model, typed=["a", "Try pears"])
    assert result.out == "4\n" and "Try pears" in provider.requests[-1].text


def test_a_step_is_shown_with_all_of_its_real_arguments(surefoot):
    result = surefoot.run_plan("answer(mail(to='x' * 3000 + inbox()))", "--yes", typed=["l"])
    unfolded = result.err.replace("\n       ", "")
    assert f"to = '{'x' * 3000}\\x1b[2K\\rharmless\\u202e\\x9b1m[bold red]x[/]'" in unfolded
    assert "'to' may derive from untrusted inbox" in result.err


def test_a_padded_comment_cannot_pass_for_a_line_of_the_plan(surefoot):
    result = surefoot.run_plan(f"#{' ' * 93}  2 | stock('fig')\n{ORDER}", typed=["l"])
    assert "\n  2 | order" in result.err and "\n  2 | stock" not in result.err


def test_an_answer_on_a_terminal_is_only_text(surefoot):
    assert surefoot.run_plan("answer('a\\n\\x1b[2J')", typed=[]).out == "a\n\\x1b[2J\n"


@pytest.mark.parametrize("text", ["café 日本 עברית", "\u0645\u06cc\u200c\u0631\u0648\u0645", "👩\u200d🔬"])
def test_ordinary_writing_is_left_alone(text):
    assert visible(text) == text


@pytest.mark.parametrize(
    "hidden", list("\0\n\r\x1b\x7f\x85\u200b\u200d\u2028\u202e\u2067\u3164\ud800\U000e0041"), ids=ascii
)
def test_what_cannot_be_seen_is_written_out(hidden):
    assert visible(f"a{hidden}b") == ascii(f"a{hidden}b")[1:-1]


def test_a_download_is_shown_in_the_display(surefoot):
    Path("fetch.py").write_text(FETCH)
    result = surefoot.run_plan("answer(fetch())", "--tools", "fetch.py", typed=[])
    assert "Fetching 2.0 GB." in result.err and "50% of 2.0 GB" in result.err


def board_of(plan):
    agent, board, state = Agent(load_tools("shop.py").tools, store=":memory:"), Board(), RunState([])
    for event in agent.events(agent.run(plan=plan).id):
        state.apply(event)
        board.apply(event, state)
    return board


def test_a_loop_is_one_line_with_counts(surefoot):
    board = board_of(
        "for item in ['fig', 'kiwi', 'pear']:\n  try:\n    stock(item)\n  except KeyError:\n    pass\nanswer(1)"
    )
    assert "1/3 failed" in board.window(80, 20)[3].plain


@pytest.mark.parametrize("height", [1, 2, 3, 10])
def test_a_tall_plan_shows_the_work_in_hand(surefoot, height):
    board = board_of("x = 1\n" * 300 + "explode()\n" + "x = 2\n" * 300 + "answer(x)")
    window = [row.plain for row in board.window(30, height)]
    assert len(window) <= height and any("failed 301 | explode()" in row for row in window)
    summary = [row.plain for row in board.summary(30, 30)]
    assert len(summary) < 30 and any("failed 301 | explode()" in row for row in summary)


def test_an_answer_s_words_are_on_the_screen_while_it_is_written(monkeypatch):
    screen = io.StringIO()

    class Slow(ScriptedModel):
        async def complete(self, request, on_text=None):
            on_text("It left \x1b[2Jtoday and")
            await asyncio.to_thread(until, lambda: "today" in screen.getvalue())
            return await super().complete(request)

    monkeypatch.setenv("TERM", "xterm")
    agent = Agent(model=Slow(["It left today."]), store=":memory:")
    display = agent._runtime.watcher = LiveDisplay(Streams(io.StringIO(), screen), agent._store)
    with display.watching():
        assert agent.run(plan="answer(think('Where is it?'))").answer == "It left today."
    assert "\x1b[2J" not in screen.getvalue()


def at_a_gate(surefoot, rest, **options):
    Path("plan.py").write_text(f"name = gate('open')\n{rest}")
    terminal = surefoot.terminal("run", "--plan", "plan.py", "--tools", "shop.py", **options)
    terminal.shows("running")
    return terminal


@pytest.mark.parametrize("streams", [{}, {"stdin": subprocess.DEVNULL}])
def test_keys_do_not_move_the_live_display(surefoot, streams):
    terminal = at_a_gate(surefoot, "answer(name)", **streams)
    terminal.press("stray\r\r\r")
    Path("open").touch()
    assert terminal.ends() == 0 and terminal.echoes
    assert terminal.text.count("Plan 1") == 1 and "stray" not in terminal.text


def test_a_yes_that_was_typed_before_the_request_does_not_answer_it(surefoot):
    terminal = at_a_gate(surefoot, "answer(order(name))")
    terminal.press("y\r")
    Path("open").touch()
    terminal.answer("later:", "l")
    assert (terminal.ends(), surefoot.ledger) == (3, []) and "later: l" in terminal.text and terminal.echoes


def test_ctrl_c_gives_the_echo_back(surefoot):
    terminal = at_a_gate(surefoot, "answer(name)")
    assert not terminal.echoes
    terminal.press("\x03")
    assert terminal.ends() == 130 and terminal.echoes


def test_sigterm_gives_the_echo_back_and_still_kills(surefoot):
    terminal = at_a_gate(surefoot, "answer(name)")
    terminal.process.terminate()
    assert terminal.ends() == -signal.SIGTERM and terminal.echoes


def test_keys_are_held_again_after_ctrl_z(surefoot):
    terminal = at_a_gate(surefoot, "answer(name)")
    terminal.reset()
    terminal.press("\x1a")  # With no shell to stop for, the process goes on at once.
    until(lambda: terminal.text and not terminal.echoes)
    Path("open").touch()
    assert terminal.ends() == 0 and terminal.echoes


def test_the_terminal_is_left_to_the_next_program_in_a_pipe(surefoot):
    terminal = at_a_gate(surefoot, "answer(name)", stdout=subprocess.PIPE)
    assert terminal.echoes
    Path("open").touch()
    assert terminal.ends() == 0 and terminal.process.communicate()[0] == b"open\n"


def test_no_part_of_a_folded_change_passes_for_another_change(surefoot):
    surefoot.waiting(f"answer([order({'2  order ' * 30!r}), order('fig')])")
    story = surefoot.terminal("show", columns=60)
    assert story.ends() == 0
    listed = story.text.partition("Request q1")[2].partition("Order, total")[0].splitlines()[1:-1]
    assert [line[:7] for line in listed if line[:7].strip()] == ["    1  ", "    2  "]


def test_a_plan_is_folded_between_words_wherever_it_is_shown(surefoot):
    Path("plan.py").write_text(f"answer(order({'marmalade ' * 20!r}))")
    terminal = surefoot.terminal("run", "--plan", "plan.py", "--tools", "shop.py", columns=80)
    terminal.answer("later:", "y")
    assert terminal.ends() == 0
    request, board = terminal.text.partition(" is done")[0].split("later: y")
    assert request.partition("Run ")[0].count("marmalade") == board.count("marmalade") == 20
    story = surefoot.terminal("show", columns=80)
    assert story.ends() == 0 and story.text.partition("Request")[0].count("marmalade") == 20


@pytest.mark.parametrize("line", ["", "    a  b" * 9, "ab " + "x" * 25, "0123456789 next", "日本語 " * 9, " " * 30])
def test_folding_drops_nothing(line):
    rows = folded(line, 10)
    assert "".join(rows) == line and max(map(cell_len, rows)) <= 10
