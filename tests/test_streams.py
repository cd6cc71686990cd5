"""An answer's words as they are written."""

import asyncio
import threading

import pytest
from conversations.shop import Shop, say
from mock_provider import MockProvider, Reply
from support import until_async

from surefoot import Agent, Approve, SurefootError, tool
from surefoot.models.base import Completion, Model, Usage
from surefoot.models.hosted import HostedModel


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


class Typist(Model):
    """Writes its replies a character at a time, and calls `done` after each."""

    name, is_scripted = "typist", True

    def __init__(self, *replies, done=lambda: None):
        self._replies, self._done = iter(replies), done

    async def complete(self, request, on_text=None):
        for character in (reply := next(self._replies)):
            if on_text:
                on_text(character)
            await asyncio.sleep(0)
        self._done()
        return Completion(reply, Usage(1))


def heard(stream, on_delta=lambda: None):
    """Its deltas, with None for each reset."""

    async def listen():
        words = []
        async for event in stream:
            if event.kind.startswith("answer_"):
                on_delta()
                words.append(getattr(event, "text", None))
        return words

    return asyncio.run(listen())


@pytest.mark.parametrize(
    ("before", "pieces"),
    [
        ([], ['```python\nanswer("On ', "its ", 'way.")\n```']),
        (['answer(think("Reply."))'], ["On ", "its ", "way."]),
        (['text = think("Reply.")\nanswer(text)'], ["On ", "its ", "way."]),
        (['answer(delegate("Reply."))'], ["RESULT: On ", "its ", "way."]),
    ],
)
@pytest.mark.parametrize("wire", ["anthropic", "openai"])
def test_the_first_words_arrive_before_the_provider_has_sent_the_rest(wire, before, pieces):
    go_on = threading.Event()
    with MockProvider(wire, [*before, Reply(pieces, hold=go_on, hold_after=1)]) as provider:
        agent = Agent(
            [tool(lambda: 1, name="change")], model=HostedModel(provider.model, provider.env), store=":memory:"
        )
        words = heard(agent.conversation("c").stream("Where is it?"), go_on.set)
    assert (words[0].strip(), "".join(words), agent.runs()[0].answer) == ("On", "On its way.", "On its way.")


@pytest.mark.parametrize(
    "plan",
    [
        r'answer("a \"b\"\n\u00e9 \ud83d\ude00 \\ {c}")',
        "Sure.\n```python\n# Reply\nanswer('''It's \"so\"\n''ok''.''')\n```",
        '<think>answer("no")</think>answer("yes " "and more")',
    ],
)
def test_the_words_add_up_to_the_answer_with_no_reset(plan):
    agent = Agent(model=Typist(plan), store=":memory:")
    words = heard(agent.stream("Speak."))
    assert len(words) > 3 and "".join(words) == agent.runs()[0].answer


def test_words_that_are_not_the_answer_after_all_are_taken_back():
    words = heard(Agent(model=Typist('answer("No" + oops)', 'answer("Yes")'), store=":memory:").stream("Speak."))
    assert words == ["N", "o", None, "Y", "e", "s"]


def test_no_part_of_a_secret_is_streamed():
    agent = Agent(model=Typist('answer("It is tok-123456789.")'), store=":memory:", secrets={"T": "tok-123456789"})
    words = heard(agent.stream("Speak."))
    assert "".join(words) == agent.runs()[0].answer and "tok" not in "".join(words)


@pytest.mark.parametrize(
    "replies",
    [
        ['pay()\nanswer(think("Say so."))', "It is paid."],
        ['pay()\nanswer(delegate("Say so.", tools=[]))', "RESULT: It is paid."],
        ['answer(f"It is {pay()}.")'],
    ],
)
def test_no_word_goes_out_before_the_changes_are_made(replies):
    async def pay() -> str:
        await until_async(lambda: written or "delegate" in replies[0])
        await asyncio.sleep(0)
        paid.append(True)
        return "paid"

    paid, written, paid_at_delta = [], [], []
    model = Typist(*replies, done=lambda: written.append(True))
    words = heard(Agent([pay], model=model, store=":memory:").stream("Pay."), lambda: paid_at_delta.append(bool(paid)))
    assert "".join(words) == "It is paid." and all(paid_at_delta)


def test_a_delegate_that_may_still_make_changes_is_not_heard(shop):
    script = [Reply(["I have ", "refunded it."], calls=[("big_refund", {"number": 7})])]
    with MockProvider("anthropic", script) as provider:
        agent = Agent(shop.tools(), model=HostedModel(provider.model, provider.env), store=":memory:", strategy="react")
        assert heard(agent.stream("Refund it.")) == []


def test_a_run_that_waits_says_nothing_and_streams_when_it_is_resumed(shop):
    agent = Agent(shop.tools(), model=Typist('answer(think("Tell.", big_refund(7)))', "Done."), store=shop.store)
    assert heard(agent.conversation("c").stream("Refund it.")) == []
    agent.decide((run := agent.runs()[0]).id, "q1", Approve())
    assert heard(agent.stream_resume(run.id)) == list("Done.")


def test_a_message_that_answers_a_question_streams_the_rest_of_that_turn():
    chat = Agent(model=Typist('answer(think("Greet.", ask("Who?")))', "Hi."), store=":memory:").conversation("c")
    chat.send("Greet.")
    assert heard(chat.stream("Ana")) == list("Hi.")


@pytest.mark.parametrize("leaves_by", ["break", "cancel"])
def test_a_reader_who_leaves_does_not_lose_the_turn(shop, leaves_by):
    async def leave():
        async def hold() -> None:
            await gone.wait()

        async def read():
            async for _ in stream:
                begun.set()
                if leaves_by == "break":
                    break

        gone, begun = asyncio.Event(), asyncio.Event()
        chat = shop.chat(["hold()\nanswer(refund(7))"], hold)
        stream = chat.stream("Refund it.")
        reading = asyncio.create_task(read())
        await begun.wait()
        reading.cancel()
        await asyncio.wait([reading])
        await stream.aclose()
        gone.set()
        await until_async(lambda: chat.runs[0].status == "done")

    asyncio.run(leave())
    assert shop.changes == ["refund 7"]


def test_a_mistake_in_the_call_is_raised_to_the_reader(shop):
    with pytest.raises(SurefootError, match="A message is text"):
        heard(shop.chat().stream(""))
    assert heard(shop.chat().stream(say("answer(5)"))) == []
