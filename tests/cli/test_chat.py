"""`surefoot chat`, at a real terminal unless its messages are piped in."""

import subprocess
import threading
from pathlib import Path

import pytest
from mock_provider import Reply
from support import until

CHAT = ("chat", "--tools", "shop.py", "--model", "openai-chat:mock-1")
MENU = "[l] later:"


def plans(*texts):
    return [f"```python\n{text}\n```" for text in texts]


def goals(surefoot):
    return [run["goal"] for run in reversed(surefoot("runs", "--json").json)]


def test_a_conversation_is_edited_streamed_and_continued(surefoot):
    rest = threading.Event()
    words = Reply(["We have **four** ", "pears, and ", "no figs."], hold=rest, hold_after=2)
    provider = surefoot.model(
        *plans("answer(think('Stock?'))"), words, *plans("answer('Two')", "answer(stock('pear'))")
    )
    terminal = surefoot.terminal(*CHAT)
    terminal.say("one\\\rtwo\x1b\rthree")
    terminal.shows("We have four pears")
    assert terminal.colour_of("four").bold and "no figs" not in terminal.text
    rest.set()
    terminal.say("\x1b[200~pasted\r/exit\x1b[201~")
    terminal.say("/exit")
    assert terminal.ends() == 0 and terminal.text.count("We have four pears, and no figs.") == 1

    terminal = surefoot.terminal("chat", "--continue", columns=40)
    terminal.shows("Answer: 'Two'")
    terminal.waits_at(">")
    until(lambda: "three" in terminal.text or terminal.press("\x1b[A"))
    terminal.press("\r")
    terminal.shows("stock(item='pear')")
    terminal.waits_at(">")
    terminal.press("\x04")
    assert terminal.ends() == 0 and "no figs" in provider.requests[-1].text
    assert goals(surefoot) == ["one\ntwo\nthree", "pasted\n/exit", "one\ntwo\nthree"]


def test_input_is_taken_while_the_tools_load(surefoot):
    Path("slow.py").write_text("from shop import stock, _wait_for\n_wait_for('go')\nprint('Loaded.')")
    surefoot.model(*plans("answer(stock('pear') * 111)"))
    terminal = surefoot.terminal("chat", "--tools", "slow.py", *CHAT[3:])
    terminal.waits_at(">")
    terminal.press("How many")
    terminal.waits_at("> How many")
    Path("go").touch()
    terminal.shows("Chatting with")
    terminal.answer("> How many", "?")
    terminal.shows("444")
    assert terminal.lines[0] == "Loaded." and goals(surefoot) == ["How many?"]


def test_a_bad_flag_closes_the_editor(surefoot):
    terminal = surefoot.terminal("chat", "--tools", "missing.py")
    assert terminal.ends() == 2 and "\nerror: The tools file" in terminal.text


def test_ctrl_c_stops_a_turn_for_good_and_the_chat_goes_on(surefoot):
    script = plans("ordered = order('fig')\nanswer(order(gate(ordered)))", "answer(order('kiwi'))")
    surefoot.model(*script, *plans("answer('Still here')"))
    terminal = surefoot.terminal(*CHAT)
    terminal.say("Order")
    terminal.answer(MENU, "y")
    terminal.shows("1.1  order(item='fig')")
    terminal.press("\x03")
    terminal.shows("Stopped.")
    Path("ordered fig").touch()
    terminal.say("/undo")
    terminal.shows("1 change undone")
    terminal.say("Kiwis")
    terminal.waits_at(MENU)
    terminal.press("\x03")
    terminal.shows("Stopped.", 2)
    terminal.waits_at(">")
    terminal.press("dropped\x03")
    terminal.shows("To leave")
    terminal.say("Hello?")
    terminal.shows("Still here")
    assert surefoot.ledger == ["order fig 1", "cancel fig"]
    assert [run["status"] for run in surefoot("runs", "--json").json][1:] == ["cancelled"] * 2


def test_what_is_typed_during_a_turn_approves_nothing_and_is_kept(surefoot):
    surefoot.model(*plans("answer(order(gate('go')))", "answer('Heard')"))
    terminal = surefoot.terminal(*CHAT)
    terminal.say("Order")
    terminal.shows("running")
    terminal.press("yes\r")
    Path("go").touch()
    terminal.answer(MENU, "l")
    terminal.shows("Heard")
    assert surefoot.ledger == [] and goals(surefoot) == ["Order", "yes"]


def test_what_is_typed_during_a_turn_approves_nothing_at_a_dumb_terminal(surefoot):
    surefoot.model(*plans("answer(order(gate('go')))"))
    terminal = surefoot.terminal(*CHAT, "Order", term="dumb")
    terminal.shows("Run ")
    terminal.press("yes\r")
    Path("go").touch()
    terminal.shows(MENU)
    terminal.press("l\r/exit\r")
    assert (terminal.ends(), surefoot.ledger) == (0, [])


def test_changes_are_shown_chosen_and_always_allowed(surefoot):
    Path("data").mkdir()
    Path("data/a.txt").write_text("old\n")
    writes = (f"write_file('{name}.txt', 'text {n}\\n')\nanswer('Saved')" for n, name in enumerate("aaba"))
    surefoot.model(*plans(*writes))
    terminal = surefoot.terminal(*CHAT, "--dir", "data", columns=60)
    terminal.say("First")
    terminal.answer(MENU, "w")
    assert (terminal.colour_of("-old").fg, terminal.colour_of("+text 0").fg) == ("red", "green")
    terminal.answer("go back:", "y")
    assert "Until this chat ends" in " ".join(terminal.lines) and "writing any text to the file" in terminal.text
    terminal.say("The same file")
    until(lambda: Path("data/a.txt").read_text() == "text 1\n")
    assert "approved by ada (always allow)" in surefoot("show").out
    terminal.say("Another file")
    terminal.answer(MENU, "y")
    terminal.say("/revoke")
    terminal.say("The first again")
    terminal.waits_at(MENU)
    assert [Path("data", name).read_text() for name in ("a.txt", "b.txt")] == ["text 1\n", "text 2\n"]


def test_some_changes_are_made_and_one_is_amended(surefoot):
    Path("plan.py").write_text("for n in (1, 2, 3):\n    order('fig', n)\nanswer(0)")
    terminal = surefoot.terminal("run", "--plan", "plan.py", "--tools", "shop.py", columns=40)
    for prompt, typed in ((MENU, "a"), ("=20:", "3.quantity=30"), (MENU, "s"), ("1,3-5:", "1,3")):
        terminal.answer(prompt, typed)
    assert (terminal.ends(), surefoot.ledger) == (0, ["order fig 1", "order fig 30"])


def test_piped_input_goes_with_the_message_and_the_keyboard_then_takes_over(surefoot):
    Path("my notes.txt").write_text("from a file")
    surefoot.model(*plans("answer(stdin.upper())", "answer(my_notes.upper())"))
    terminal = surefoot.terminal(*CHAT, "Read it", stdin=subprocess.PIPE)
    with terminal.process.stdin as pipe:
        pipe.write(b"from a pipe")
    terminal.shows("FROM A PIPE")
    terminal.say("/attach 'my notes.txt'")
    terminal.say("And this")
    terminal.shows("FROM A FILE")


def test_with_no_terminal_each_line_is_a_message(surefoot):
    provider = surefoot.model(*plans("answer('**a**')", "answer('b')", "answer(order('fig'))"))
    result = surefoot(*CHAT, stdin=b"Aardvark\n\n/shw\nSecond\n/new\nThird\n")
    assert (result.status, result.out, surefoot.ledger) == (3, "**a**\nb\n", [])
    assert "'/show'" in result.err and ["Aardvark" in each.text for each in provider.requests] == [True, True, False]


@pytest.mark.parametrize(
    ("flags", "words"), [([], "no message"), (["-c"], "no conversation"), (["-c", "--conversation", "a"], "not both")]
)
def test_a_chat_that_cannot_begin_says_why(surefoot, flags, words):
    surefoot.model()
    assert surefoot(*CHAT, *flags).is_one_line_error(words)


def test_a_turn_that_was_undone_is_not_recalled_as_if_it_stood(surefoot):
    surefoot.model(*plans("order('fig')\nanswer('Ordered')"))
    surefoot(*CHAT, "--yes", stdin=b"Order\n/undo\n")
    assert "Answer before the undo: 'Ordered'" in surefoot("chat", "--continue", stdin=b"/help\n").err


def test_an_approval_that_was_put_off_is_resumed_after_other_turns(surefoot):
    surefoot.model(*plans("answer(order('fig'))", "answer('Hello')"))
    terminal = surefoot.terminal(*CHAT)
    terminal.say("Order")
    terminal.answer(MENU, "l")
    terminal.say("Something else")
    terminal.say("/resume")
    terminal.answer(MENU, "y")
    terminal.say("/undo")
    terminal.say("/resume")
    terminal.shows("No turn of this conversation waits")
    assert surefoot.ledger == ["order fig 1", "cancel fig"] and "later: y" in terminal.text


def test_keys_during_a_turn_leave_the_display_alone_and_ctrl_d_is_kept(surefoot):
    rest = threading.Event()
    surefoot.model(*plans("answer(think('Stock?'))"), Reply(["# Pears\n\nFour", " left"], hold=rest, hold_after=1))
    terminal = surefoot.terminal(*CHAT)
    terminal.say("Count")
    terminal.shows("Four")
    terminal.press("\r\r\x04")
    rest.set()
    assert terminal.ends() == 0 and [line.strip() for line in terminal.lines].count("Pears") == 1


def test_undo_reaches_an_earlier_turn_after_a_yes(surefoot):
    Path("shipped").touch()
    surefoot.model(*plans("answer(order('fig'))", "answer(ship('fig'))", "answer('Hello')"))
    piped = surefoot(*CHAT, "--yes", stdin=b"Order\nShip\n/undo\nGreet\n/undo\n")
    assert f"surefoot undo {surefoot('runs', '--json').json[-1]['id']}" in piped.err
    terminal = surefoot.terminal("chat", "--continue")
    for times, answer in enumerate("ny", 1):
        terminal.say("/undo")
        terminal.shows("turn 1: Order", times)
        terminal.waits_at("go back:")
        assert surefoot.ledger == ["order fig 1", "ship fig"]
        terminal.answer("go back:", answer)
    terminal.say("/undo")
    terminal.shows("No turn of this conversation has a change left to undo.")
    assert surefoot.ledger[2:] == ["cancel fig"]


def test_a_new_conversation_reads_agents_md_again(surefoot):
    Path("data").mkdir()
    Path("data/AGENTS.md").write_text("Count in dozens.")
    provider = surefoot.model(*plans("answer(111 * 2)", "answer(111 * 3)"))
    terminal = surefoot.terminal(*CHAT, "--dir", "data", "--instructions", "Be brief.")
    terminal.say("One")
    until(lambda: provider.requests)
    Path("data/AGENTS.md").write_text("Count in scores.")
    terminal.say("/new")
    terminal.say("Two")
    until(lambda: len(provider.requests) == 2)
    prompt = provider.requests[1].text
    assert "Be brief." in prompt and "in scores" in prompt and "dozens" not in prompt
