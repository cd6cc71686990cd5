"""Files that come with a message."""

import base64

import pytest
from conversations.shop import Shop, say
from mock_provider import Fail, MockProvider

from surefoot import Agent, Attachment, Image, SurefootError
from surefoot.models.hosted import HostedModel

PHOTO = Attachment("Broken lamp.png", b"\x89PNG\r\n\x1a\n\0 a lamp")
BILL = Attachment("bill.pdf", b"%PDF-1.4\0 a bill")


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


def test_files_are_bound_by_name_and_stay_so_in_later_turns(shop, tmp_path):
    (tmp_path / "order.csv").write_text("a,b\n1,2\n")
    files = [tmp_path / "order.csv", PHOTO, Attachment("class.txt", b"one"), Attachment("class.md", b"two")]
    assert shop.chat().send(say("answer(order_file)"), attachments=files).answer == "a,b\n1,2\n"
    assert "The attached file 'Broken lamp.png'" in shop.prompt and shop.prompt.count("The attached file") == 4
    assert shop.chat().send(say("answer(broken_lamp)")).answer == Image(PHOTO.data, "image/png")
    assert [image.data for each in shop.model._requests[-1].messages for image in each.images] == [PHOTO.data]


def test_a_new_file_takes_the_name_of_an_older_one(shop):
    chat = shop.chat()
    for text in ("one", "two"):
        assert chat.send(say("answer(note)"), attachments=[Attachment("note.txt", text.encode())]).answer == text
    assert chat.send(say("answer(note)")).answer == "two"


@pytest.mark.parametrize("wire", ["anthropic", "openai", "openai-chat", "google"])
def test_a_model_that_can_see_is_sent_images_and_pdfs(wire):
    with MockProvider(wire, ['answer(think("What is it?", bill))', "A bill."]) as provider:
        agent = Agent(model=HostedModel(provider.model, provider.env), store=":memory:")
        assert agent.conversation("c").send("", attachments=[PHOTO, BILL]).answer == "A bill."
    sent = [[base64.b64encode(file.data).decode() in each.text for file in (PHOTO, BILL)] for each in provider.requests]
    assert sent == [[True, True], [False, True]]


@pytest.mark.parametrize(("strategy", "replies"), [("react", ["A lamp."]), ("tasks", ["1. Look.", "Lamp.", "A lamp."])])
def test_the_executors_of_other_strategies_are_given_them(shop, strategy, replies):
    assert shop.agent(replies, strategy=strategy).run("What is it?", attachments=[PHOTO]).answer == "A lamp."
    assert all(each.messages[0].images == [Image(PHOTO.data, "image/png")] for each in shop.model._requests)


def test_an_image_that_the_provider_refuses_does_not_spoil_later_turns():
    def script(received):
        return Fail(400, "This model takes no images.") if "image/png" in received.text else 'answer("Hello.")'

    with MockProvider("anthropic", script) as provider:
        chat = Agent(model=HostedModel(provider.model, provider.env), store=":memory:").conversation("c")
        chat.send("Hello.")
        assert "takes no images" in chat.send("Look.", attachments=[PHOTO]).error
        assert chat.send("Hello again.").answer == "Hello."


@pytest.mark.parametrize(
    ("attachments", "words"),
    [
        (lambda: [Attachment("big.bin", bytes(20_000_001))], "'big.bin'.*20 MB"),
        (lambda: [Attachment("a.txt", b"")] * 21, "20 files"),
        (lambda: ["no/such.png"], "cannot be read"),
        (lambda: "photo.png", "takes a list"),
        (lambda: [5], "An attachment is"),
        (lambda: [PHOTO], "cannot see the attachment 'Broken lamp.png'"),
    ],
)
def test_a_bad_attachment_is_refused_and_the_conversation_stays_as_it_was(shop, attachments, words):
    chat = shop.chat()
    shop.model.sees = False
    chat.send(say("answer(1)"))
    with pytest.raises(SurefootError, match=words):
        chat.send("Look.", attachments=attachments())
    assert (len(chat.runs), chat.send(say("answer(previous)")).answer) == (1, 1)
