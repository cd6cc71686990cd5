"""What one turn hands on to the next, and messages that come while another waits or works."""

import asyncio
import itertools
import threading
from datetime import timedelta

import pytest
from conversations.shop import EVE, Shop, echo, say
from engine.helpers import beside, die, elsewhere, kinds, needs_fork, settle
from mock_provider import MockProvider
from support import until, until_async

from surefoot import Agent, Approve, Attachment, Deny, DidNotHappen, Happened, SurefootError, ToolContext, Usage, tool
from surefoot.engine.state import RunState
from surefoot.models.hosted import HostedModel
from surefoot.testing import ScriptedModel, call

ASKING = say('n = ask("Which order?", returns=int);answer(refund(n))')


@needs_fork
def test_another_process_has_the_names_and_knows_the_changes(shop):
    elsewhere(lambda: shop.chat().send(say('lamp = order(7);refund(7);answer("Refunded.")', "My lamp broke.")))
    chat = shop.chat()
    assert chat.send(say("answer([lamp['total'], previous])")).answer == [70, "Refunded."]
    assert shop.marks == ["read 7", "refund 7"]
    assert "My lamp broke." in shop.prompt and "refund(number=7) gave 'R-7'" in shop.prompt
    assert [run.conversation for run in chat.runs] == ["c", "c"]
    assert chat.usage == sum((run.usage for run in chat.runs), Usage()) and chat.usage.model_calls == 2


def test_a_name_keeps_its_latest_value_through_turns_that_do_not_use_it(shop):
    chat = shop.chat()
    for plan in ("cart = [1];n = 1", "cart.append(2)", "n = 5", "pass", "gone = 1", "del gone"):
        assert chat.send(say(f"{plan};answer(0)")).status == "done"
    assert chat.send(say("answer([cart, n])")).answer == [[1, 2], 5]
    assert "gone" in chat.send(say("answer(gone)")).error
    assert shop.agent().replay(chat.runs[-2].id).answer == [[1, 2], 5]


def test_only_the_last_hundred_names_are_carried_and_no_function(shop):
    chat = shop.chat()
    chat.send(say("".join(f"v{n} = {n};" for n in range(101)) + "def f(): return 1;answer(0)"))
    assert [chat.send(say(f"answer({each})")).status for each in ("v1", "v0", "f()")] == ["done", "failed", "failed"]


def test_a_variable_does_not_hide_a_built_in_from_later_turns_and_the_planner_is_told(shop):
    chat = shop.chat()
    chat.send(say("sum = 3;answer(sum)"))
    assert chat.send(say("answer(sum([1, 1]))")).answer == 2 and "not kept those values: sum" in shop.prompt


def test_the_planner_is_told_how_long_ago_the_last_turn_was(shop, skip):
    chat = shop.chat()
    chat.send(say("answer(1)"))
    skip(3 * 3600)
    chat.send(say("answer(2)"))
    assert "3 hours later" in shop.prompt


def test_a_conversation_goes_on_after_its_old_turns_are_pruned(shop):
    agent = shop.agent()
    agent.conversation("c").send(say("x = 1;answer(x)"))
    agent.prune(timedelta(0))
    assert agent.conversation("c").send(say("answer(2)")).answer == 2


# Messages at once


def test_messages_at_once_are_taken_in_order_and_each_sees_the_one_before(shop):
    async def talk(chat):
        plans = ["seen = [0]", *(f"seen.append({n})" for n in range(1, 6))]
        return await asyncio.gather(*(chat.asend(say(f"{plan};answer(seen)")) for plan in plans))

    assert [run.answer for run in asyncio.run(talk(shop.chat()))] == [list(range(n + 1)) for n in range(6)]


@needs_fork
def test_messages_from_several_processes_lose_no_turn(shop):
    def talk():
        chat = shop.chat()
        for _ in range(4):
            assert chat.send(say("n += 1;answer(n)")).status == "done"

    elsewhere(lambda: shop.chat().send(say("n = 0;answer(n)")))
    with beside(talk, talk, talk) as children:
        assert [child.wait() for child in children] == [0, 0, 0]
    assert [run.answer for run in shop.chat().runs] == list(range(13))


def test_a_turn_that_is_cancelled_in_the_queue_takes_nothing_away(shop):
    async def talk():
        async def hold() -> None:
            await free.wait()

        free, agent = asyncio.Event(), shop.agent(echo, hold)
        chat = agent.conversation("c")
        first = asyncio.create_task(chat.asend(say("hold();x = 4;answer(x)", "No nuts.")))
        second = asyncio.create_task(chat.asend(say("answer(refund(1))")))
        await until_async(lambda: len(chat.runs) == 2)
        await agent.acancel(chat.runs[1].id)
        third = asyncio.create_task(chat.asend(say("answer(x)")))
        await until_async(lambda: len(chat.runs) == 3)
        free.set()
        return [run.answer for run in await asyncio.gather(first, second, third)]

    assert (asyncio.run(talk()), shop.changes) == ([4, None, 4], [])
    assert "No nuts." in shop.prompt


# A turn that waits


def test_a_message_answers_the_open_question(shop):
    waiting = shop.chat().send(ASKING)
    run = shop.chat().send("7")
    assert (run.id, run.answer, shop.model.prompts) == (waiting.id, "R-7", [])


def test_a_model_reads_the_answer_out_of_ordinary_words(shop):
    chat = shop.chat([echo, "7", echo])
    chat.send(ASKING)
    assert chat.send("It was the seventh, I think").answer == "R-7"
    assert "Which order?" in shop.prompt and "the seventh" in shop.prompt
    chat.send(say("answer(n)"))
    assert "the seventh" in shop.prompt


def test_a_message_about_something_else_goes_to_the_planner(shop):
    chat = shop.chat([echo, "UNANSWERED", 'answer("We open at nine.")'])
    chat.send(ASKING)
    run = chat.send("When do you open?")
    assert (run.answer, run.pending, shop.changes, len(chat.runs)) == ("We open at nine.", [], [], 1)
    assert shop.prompt.count("When do you open?") == 1


def test_a_real_model_judges_even_an_answer_in_text(tmp_path):
    with MockProvider("anthropic", ['answer(ask("Which colour?"))', "red"]) as provider:
        chat = Agent(model=HostedModel(provider.model, provider.env), store=":memory:").conversation("c")
        chat.send("Paint it.")
        assert chat.send("Make it red, please").answer == "red"


@pytest.mark.parametrize(("approve", "name"), [("never", "big_refund"), ("writes", "refund")])
def test_no_message_approves_and_a_turn_begins_beside_the_one_that_waits(shop, approve, name):
    agent = shop.agent(approve=approve)
    chat = agent.conversation("c")
    waiting = chat.send(say(f"done = {name}(7);answer(done)"))
    beside_it = chat.send(say('answer("A colleague must agree.")', "yes"))
    assert (beside_it.status, agent.get(waiting.id).status, shop.changes) == ("done", "waiting", [])
    assert "do not make its changes here" in shop.prompt
    chat.send(say("answer(0)"))
    settle(agent, waiting, Approve())
    assert chat.send(say("answer(done)")).answer == "R-7"
    chat.send(say("answer(0)"))
    assert shop.prompt.count("(number=7) gave 'R-7'") == 1 and shop.changes == ["refund 7"]


def test_a_turn_that_goes_on_late_does_not_bring_back_an_old_value(shop):
    agent = shop.agent()
    chat = agent.conversation("c")
    chat.send(say("n = 1;answer(n)"))
    waiting = chat.send(say("answer(big_refund(n))"))
    chat.send(say("n = 2;answer(n)"))
    settle(agent, waiting, Approve())
    assert chat.send(say("answer(n)")).answer == 2


@pytest.mark.parametrize(("decision", "told"), [(Approve(), "gave 'R-7'"), (Deny("too much"), "too much")])
def test_a_decision_that_nobody_took_up_is_acted_on_before_the_next_turn(shop, decision, told):
    agent = shop.agent([echo, *['answer("No.")'] * isinstance(decision, Deny), echo])
    chat = agent.conversation("c")
    waiting = chat.send(say("answer(big_refund(7))"))
    agent.decide(waiting.id, "q1", decision)
    assert chat.send(say("answer(1)")).answer == 1
    assert told in shop.prompt and agent.get(waiting.id).status == "done"


# Steering


def test_steering_stops_the_steps_that_have_not_begun(shop):
    def pack(number: int) -> None:
        shop.mark("pack")
        until(lambda: agent.get(chat.runs[0].id)._state.steering)  # It is stored, but its run may not have heard yet.

    agent = shop.agent([echo, "answer(refund(2))"], pack)
    chat = agent.conversation("c")
    first = threading.Thread(target=chat.send, args=[say("pack(1);answer(refund(1))")])
    first.start()
    until(lambda: shop.marks)
    run = chat.steer("No, the second one!")
    first.join()
    assert (run.answer, shop.marks, len(chat.runs)) == ("R-2", ["pack", "refund 2"], 1)
    assert "No, the second one!" in shop.prompt and "pack(number=1)" in shop.prompt


@pytest.mark.parametrize(("approve", "name"), [("never", "big_refund"), ("writes", "refund")])
def test_steering_withdraws_what_a_waiting_turn_has_asked(shop, approve, name):
    chat = shop.chat([echo, 'answer("Left as it is.")'], approve=approve)
    chat.send(say(f"answer({name}(7))"))
    run = chat.steer("Never mind.")
    assert (run.answer, run.pending, shop.changes) == ("Left as it is.", [], [])


def test_a_message_that_comes_as_a_turn_ends_is_heard_in_that_turn(shop):
    def late(call):
        if call.moment == "after_run" and not steering.ident:
            steering.start()
            until(lambda: agent._runtime.load(chat.runs[0]).steering)

    agent = shop.agent(["answer(1)", "answer(2)"], hooks=[late])
    chat = agent.conversation("c")
    steering = threading.Thread(target=chat.steer, args=["To Leeds."])
    run = chat.send("Send it.")
    steering.join()
    assert (run.answer, len(chat.runs)) == (2, 1)


def test_steering_with_nothing_under_way_is_a_message(shop):
    chat = shop.chat()
    assert [chat.steer(say(f"answer({n})")).answer for n in (1, 2)] == [1, 2]


# Crashes


@needs_fork
def test_a_kill_at_any_event_loses_no_turn_and_repeats_no_write(tmp_path):
    plans = ["a = refund(1);answer(a)", 'b = refund(ask("Which?", returns=int));answer(b)', "answer([a, b, refund(3)])"]

    def talk(shop, dies_at=None):
        apply, events = RunState.apply, itertools.count()

        def dying(state, event):
            if event.seq > last.get(event.run_id, 0):
                last[event.run_id] = event.seq
                if next(events) == dies_at:
                    die()
            apply(state, event)

        last = {}
        if dies_at is not None:
            RunState.apply = dying
        agent = shop.agent()
        chat = agent.conversation("c")
        while (run := chat.runs[-1] if chat.runs else None) is None or len(chat.runs) < 3 or run.status != "done":
            if run and kinds(run) == ["in_doubt"]:
                number = run.pending[0].arguments["number"]
                settle(agent, run, Happened(f"R-{number}") if f"refund {number}" in shop.marks else DidNotHappen())
            elif run and run.status != "done":
                chat.send("2") if kinds(run) == ["question"] else agent.resume(run.id)
            else:
                chat.send(say(plans[len(chat.runs)]))
        assert (run.answer, shop.marks) == (["R-1", "R-2", "R-3"], ["refund 1", "refund 2", "refund 3"])

    for dies_at in itertools.count():
        (folder := tmp_path / str(dies_at)).mkdir()
        with beside(lambda: talk(Shop(folder), dies_at)) as [child]:  # noqa: B023
            if child.wait() == 0:
                break
            assert child.status < 0
        elsewhere(lambda: talk(Shop(folder)))
    assert dies_at > 30


@needs_fork
def test_the_next_message_first_finishes_a_turn_that_crashed(shop):
    def look() -> int:
        return 5 if "died" in shop.marks else (shop.mark("died"), die())

    with beside(lambda: shop.chat(echo, tool(look, effect="read")).send(say("refund(1);x = look();answer(x)"))) as [
        one
    ]:
        assert one.wait() < 0
    chat = shop.chat(echo, tool(look, effect="read"))
    assert chat.send(say("answer(x)")).answer == 5
    assert ([run.status for run in chat.runs], shop.changes) == (["done", "done"], ["refund 1", "died"])


def test_a_message_that_no_model_could_be_reached_for_is_not_forgotten(shop):
    assert shop.chat([]).send("Where is my lamp?").status == "failed"
    assert shop.chat().send(say("answer(1)", "Try again.")).answer == 1
    assert shop.prompt.count("Where is my lamp?") == 1


# Trust and scopes


@pytest.mark.parametrize("between", [[], ["answer(0)"], ["text = [text][0];answer(0)", "answer(0)"]])
def test_an_untrusted_value_stays_so_under_its_name_and_the_planner_stays_trusted(shop, between):
    chat = shop.chat()
    for plan in ["text = inbox();answer(text)", *between]:
        chat.send(say(plan))
    assert chat.send(say('answer(mail("boss"))')).status == "done"
    [request] = chat.send(say("answer(mail(text))")).pending
    assert (request.untrusted, shop.changes) == ({"to": ["inbox"]}, ["mail boss"])
    assert EVE not in shop.prompt


def test_a_planner_that_has_seen_untrusted_words_is_distrusted_in_later_turns(shop):
    chat = shop.chat([echo, "answer(0)", echo, echo])
    chat.send(say('replan("Let me see.", inbox())'))
    chat.send(say("answer(0)"))
    assert kinds(chat.send(say(f'answer(mail("{EVE}"))'))) == ["step"]


def test_a_tool_loop_is_given_its_untrusted_last_answer_and_is_then_distrusted(shop):
    chat = shop.chat([call("inbox"), f"It is from {EVE}.", call("mail", to=EVE)], strategy="react")
    chat.send("Read my mail.")
    assert (kinds(chat.send("Reply to it.")), shop.changes) == (["step"], [])
    assert EVE in shop.prompt


def test_nothing_crosses_between_scopes_or_conversations(shop):
    async def talk(scope, id):
        chat = agent.conversation(id, scope=scope)
        await chat.asend(say(f'mine = [order(1)["of"], "{id}"];answer(0)', f"<{scope} {id}>"))
        return (await chat.asend(say("answer(mine)"))).answer

    async def everyone():
        return await asyncio.gather(*itertools.starmap(talk, chats))

    agent, chats = shop.agent(), [[scope, id] for scope in ("ana", "bo", None) for id in ("c", "d")]
    assert asyncio.run(everyone()) == chats
    assert all(sum(f"<{scope} {id}>" in prompt for scope, id in chats) == 1 for prompt in shop.model.prompts)
    assert {run.scope for run in agent.runs(scope="bo")} == {"bo"}
    assert agent.conversation("c", scope="cy").runs == []
    with pytest.raises(SurefootError, match="another scope"):
        agent.run("Go on.", after=agent.runs(scope="ana")[0], scope="bo")


@pytest.mark.parametrize("bad", ["", "  ", None, 5])
def test_what_is_no_message_or_no_id_is_refused(shop, bad):
    agent = shop.agent()
    with pytest.raises(SurefootError, match="A message is text"):
        agent.conversation("c").send(bad)
    with pytest.raises(SurefootError, match="A conversation's id"):
        agent.conversation(bad)
    assert agent.runs() == []


TRYING = say("try: pay(7, 50);except Exception: pass;answer(1)")


def paying(error, effect="write", **options):
    """An agent whose first payment raises after it is made, and the keys of its payments."""
    keys = []

    def pay(order: int, amount: float, context: ToolContext, note: str = "") -> str:
        keys.append(context.key)
        if len(keys) == 1 and error:
            raise error
        return "paid"

    return Agent([tool(pay, effect=effect, retries=0)], model=ScriptedModel(echo), store=":memory:", **options), keys


@pytest.mark.parametrize("approve", ["never", lambda changes, context: Approve()])
@pytest.mark.parametrize(
    ("error", "effect", "why"),
    [
        (TimeoutError(), "write", "is in doubt"),
        (RuntimeError(), "write", "failed"),
        (TimeoutError(), "idempotent", "failed"),
    ],
)
def test_a_later_turn_repeats_a_change_that_may_have_been_made_only_on_a_persons_word(error, effect, why, approve):
    agent, keys = paying(error, approve=approve, effect=effect)
    chat = agent.conversation("c")
    first = chat.send(TRYING)
    assert chat.send(say("answer(pay(8, 50))")).status == "done"
    run = chat.send(say("answer(pay(7.0, 50, note='Once more'))"))
    [change] = run.pending[0].changes
    assert (len(keys), change.needs_person, change.may_repeat) == (2, True, True)
    assert change.warnings[0].startswith(f"It may repeat step 1.1 of run {first.id}, which {why}")
    assert (settle(agent, run, Approve()).answer, len(set(keys))) == ("paid", 3)


def test_a_yes_to_a_like_call_settles_all_but_the_very_call_of_a_failed_change():
    agent, _ = paying(RuntimeError())
    chat = agent.conversation("c")
    chat.send(TRYING)
    for amount, asks in [(1, True), (2, False), (50, True), (50, False)]:
        run = chat.send(say(f"answer(pay(7, {amount}))"))
        assert bool(run.pending) == asks
        assert (settle(agent, run, Approve()) if asks else run).answer == "paid"


@pytest.mark.parametrize("decision", [Happened("paid"), DidNotHappen()])
def test_a_doubt_holds_up_later_turns_until_its_change_is_known_to_be_made(decision):
    agent, _ = paying(TimeoutError("no reply"))
    chat = agent.conversation("c")
    first = chat.send(say("answer(pay(7, 50))"))
    chat.send(say("answer('One moment')"))
    agent.decide(first.id, first.pending[0].id, decision)
    if isinstance(decision, DidNotHappen):
        assert settle(agent, chat.send(say("answer(pay(7, 50))")), Deny()).status != "done"
    assert agent.resume(first.id).status == "done"
    assert chat.send(say("answer(pay(7, 20))")).status == "done"


def test_a_doubt_outlasts_a_turn_that_lacks_its_tool():
    offered = ["pay"]
    agent, keys = paying(TimeoutError("no reply"), tool_filter=lambda context: offered)
    chat = agent.conversation("c")
    chat.send(say("answer(pay(amount=50, order=7))"))
    offered.clear()
    chat.send(say("answer('One moment')"))
    offered.append("pay")
    assert (chat.send(say("answer(pay(7, 49))")).status, len(keys)) == ("waiting", 1)


def test_an_idempotent_tool_that_never_sees_its_key_holds_up_no_later_turn():
    errors = [TimeoutError()]

    def pay(order: int, amount: float) -> None:
        if errors:
            raise errors.pop()

    chat = Agent([tool(pay, effect="idempotent", retries=0)], model=ScriptedModel(echo), store=":memory:").conversation(
        "c"
    )
    assert [chat.send(TRYING).status for _ in range(2)] == ["done", "done"]


def test_a_change_that_an_earlier_turn_still_waits_to_make_is_marked():
    agent, _ = paying(None, approve="writes")
    chat = agent.conversation("c")
    first = chat.send(say("answer(pay(7, 50))"))
    second = chat.send(say("pay(7, 50);pay(7, 60);answer(1)"))
    assert [(each.may_repeat, each.needs_person) for each in second.pending[0].changes] == [
        (True, True),
        (False, False),
    ]
    assert first.id in second.pending[0].message
    for run in (first, second):
        agent.cancel(run.id)
    assert not chat.send(say("answer(pay(7, 50))")).pending[0].changes[0].may_repeat


def test_a_file_replaces_an_earlier_file_but_no_other_variable(shop):
    chat = shop.chat()
    chat.send(say("total = 7;answer(1)"), attachments=[Attachment("notes.txt", b"old")])
    files = [Attachment("notes.txt", b"new"), Attachment("total.txt", b"999")]
    run = chat.send(say("answer([notes, total, total_file])"), attachments=files)
    assert shop.prompt.count("total_file") > 1
    assert run.answer == shop.agent().replay(run.id).answer == ["new", 7, "999"]
    assert chat.send(say("answer([notes, total, total_file])")).answer == ["new", 7, "999"]
    files = [Attachment("notes.txt", b"newer"), Attachment("total.txt", b"1")]
    run = chat.send(say("seen = [notes, total, total_file];notes = 5;answer(seen)"), attachments=files)
    assert run.answer == ["newer", 7, "1"]
    assert chat.send(say("answer([notes, notes_file])"), attachments=files).answer == [5, "newer"]
