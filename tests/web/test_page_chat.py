"""The chat in a real browser."""

import threading

from mock_provider import Reply
from views import orchard
from views.orchard import MARKUP, agent_with
from web.browsing import expect, press, serving

from surefoot import Approve
from surefoot.web import Caller

# Gives the page a file as a drop or a paste does.
HAND_OVER = """([kind, name, text]) => {
  const data = new DataTransfer();
  data.items.add(new File([text], name));
  const given = { dataTransfer: data, clipboardData: data, bubbles: true, cancelable: true };
  document.getElementById("message").dispatchEvent(new (kind === "drop" ? DragEvent : ClipboardEvent)(kind, given));
}"""


def say(page, site, text, *replies):
    site.model.replies += replies
    page.get_by_label("Message", exact=True).fill(text)
    page.keyboard.press("Enter")


def test_turns_stream_ask_in_line_and_open_to_their_plans(page, site):
    site.open(page, "/chats")
    words = 'answer("""Pears are **fine**\nand so are\nfigs.""")'
    say(page, site, "How is the fruit?", Reply(words, hold=(written := threading.Event()), hold_after=1))
    expect(page.locator(".streamed strong")).to_have_text("fine")
    expect(page.locator(".answer")).to_have_count(0)
    page.keyboard.type("Order some")
    written.set()
    expect(page.locator(".answer")).to_contain_text("figs.")
    expect(page.locator(".streamed")).to_be_hidden()

    site.model.replies.append("n = ask('How many?', returns=int)\nanswer(order('pear', n))")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Your answer")).to_be_visible()
    say(page, site, "61")
    expect(page.locator(".request").first).to_contain_text("Answered")
    press(page, "Approve")
    expect(page.locator(".answer").last).to_contain_text("ordered 61 pear")
    assert ("pear", 61) in orchard.orders

    page.reload()
    expect(page.locator(".message")).to_have_text(["How is the fruit?", "Order some", "How many?", "61"])
    expect(page.get_by_role("navigation", name="Conversations")).to_contain_text("How is the fruit?")
    page.locator(".earlier summary", has_text="Approved").click()
    expect(page.locator(".earlier .cell")).to_have_text(["pear", "61"])
    page.get_by_text("Plan and steps").last.click()
    expect(page.locator(".work .line").last).to_have_attribute("data-state", "done")
    page.locator(".work .steps a").last.click()
    expect(page.locator(".inspector h2")).to_have_text("order")
    page.get_by_role("link", name="Open the chat").click()
    expect(page.locator(".turn")).to_have_count(2)


def test_files_are_dropped_or_pasted_and_all_stays_text(page, site):
    page.set_viewport_size({"width": 360, "height": 720})
    site.open(page, "/chats")
    expect(page.get_by_label("Message", exact=True)).to_be_focused()
    for given in [("drop", "list.txt", "figs"), ("paste", f"{MARKUP}.txt", "x"), ("paste", "wrong.txt", "")]:
        page.evaluate(HAND_OVER, given)
    page.evaluate(HAND_OVER.replace("[text]", "[new Uint8Array(2e7)]"), ("drop", "film.txt", ""))
    expect(page.get_by_role("alert")).to_have_text("film.txt is not attached: a message takes at most 20 MB.")
    press(page, "Remove wrong.txt")
    say(page, site, MARKUP, f"answer(list_file + {MARKUP!r})")
    expect(page.locator(".answer")).to_contain_text(f"figs{MARKUP}")
    expect(page.locator(".message")).to_have_text(f"{MARKUP}list.txt{MARKUP}.txt")
    expect(page.locator(".chat-box li")).to_have_count(0)
    assert page.locator("#injected, img[src=x]").count() == 0 and page.title() != "hacked"
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def lose_the_reply(route):
    route.fetch()
    route.abort()


def test_a_file_that_is_put_right_after_a_lost_reply_can_be_sent(page, site):
    site.open(page, "/chats")
    expect(page.get_by_label("Message", exact=True)).to_be_focused()
    page.route("**/messages", lose_the_reply, times=1)
    page.evaluate(HAND_OVER, ("drop", "a.txt", "pay 10"))
    say(page, site, "Read it", "answer(a)", "answer(a)")
    expect(page.get_by_role("alert")).to_contain_text("The server cannot be reached.")
    press(page, "Remove a.txt")
    page.evaluate(HAND_OVER, ("drop", "a.txt", "pay 20"))
    page.keyboard.press("Enter")
    expect(page.locator(".answer")).to_contain_text("pay 20")


def test_a_message_outlasts_a_reload_and_a_lost_reply_and_counts_once(page, site):
    site.open(page, "/chats")
    page.route("**/messages", lose_the_reply, times=1)
    say(page, site, "Only once", "answer('Once')")
    expect(page.get_by_role("alert")).to_contain_text("The server cannot be reached.")
    page.reload()
    expect(message := page.get_by_label("Message", exact=True)).to_have_value("Only once")
    message.press("Enter")
    expect(page.locator(".answer")).to_contain_text("Once")
    expect(message).to_have_value("")
    listed = page.get_by_role("navigation", name="Conversations").get_by_text("Only once")
    assert page.locator(".turn").count() == listed.count() == 1


def test_the_list_follows_the_open_chat_with_no_wait(page, site):
    page.add_init_script("const later = setTimeout; setTimeout = (f, ms, ...r) => ms < 3000 && later(f, ms, ...r)")
    site.open(page, "/chats")
    say(page, site, "Ask me", "answer(ask('Which?'))")
    expect(mark := page.locator(".chats [aria-current] .mark")).to_have_attribute("aria-label", "waiting")
    page.get_by_label("Your answer").fill("This")
    press(page, "Reply")
    expect(mark).to_have_count(0)


def test_a_turn_is_steered_and_stopped(page, site, tmp_path):
    site.open(page, "/chats")
    say(page, site, "Wait", f"answer(wait_for_file({str(tmp_path / 'never')!r}))")
    expect(page.locator(".turn summary")).to_contain_text("1 step")
    page.keyboard.type("Not for long")
    press(page, "Steer")
    expect(page.locator(".turn .message")).to_have_text(["Wait", "Not for long"])
    site.model.replies.append("answer('Stopped')")  # What the turn did not get to read begins the next.
    press(page, "Stop")
    expect(page.locator(".answer")).to_contain_text("Stopped")


def test_a_customers_long_chat_opens_at_its_end_and_a_new_card_does_not_scroll_under_the_pointer(page, site):
    plan = "for _ in order('fig', 1)[:1]:\n    order('fig', 2)\nanswer(1)"
    agent = agent_with(*["answer('Yes')"] * 24, plan, store=site.store, approve="writes")
    runs = [agent.conversation("a/b c", scope="zoë").send(f"Message {number}") for number in range(25)]
    site.open(page, "/chats/a%2Fb%20c?of=zo%C3%AB")
    expect(page.locator(".message")).to_have_text([run.goal for run in runs])
    expect(approve := page.get_by_role("button", name="Approve")).to_be_in_viewport()
    approve.hover()
    place = page.locator(".request").bounding_box()
    agent.decide(runs[-1].id, "q1", Approve(), by="ada")
    agent.resume(runs[-1].id)
    expect(page.locator(".request")).to_have_count(2)
    expect(page.locator(".request").first).to_contain_text("Approved by ada")
    assert page.locator(".request").first.bounding_box() == place
    press(page, "Latest")
    expect(approve).to_be_in_viewport()


def test_unsent_files_outlast_a_reload_until_they_are_removed_or_sent(page, site):
    def reload():
        expect(page.locator(".chat-box [aria-busy=true]")).to_have_count(0)
        page.reload()
        expect(page.locator(".chat-box .files")).to_have_attribute("aria-busy", "false")

    site.open(page, "/chats")
    expect(page.get_by_label("Message", exact=True)).to_be_focused()
    for given in [("drop", "b.txt", "figs "), ("paste", "wrong.txt", "x"), ("paste", "a.txt", "and pears")]:
        page.evaluate(HAND_OVER, given)
    reload()
    expect(chips := page.locator(".chat-box li")).to_have_text(["b.txt", "wrong.txt", "a.txt"])
    press(page, "Remove wrong.txt")
    site.open(page, "/chats/another")
    expect(chips).to_have_count(0)
    site.open(page, "/chats")
    reload()
    expect(chips).to_have_text(["b.txt", "a.txt"])
    say(page, site, "Join them", "answer(b + a)")
    expect(page.locator(".answer")).to_contain_text("figs and pears")
    site.open(page, "/chats")
    reload()
    expect(chips).to_have_count(0)


def test_a_file_that_the_browser_will_not_keep_says_so_and_is_still_sent(page, site):
    page.add_init_script("IDBFactory.prototype.open = () => { throw new Error('forbidden') }")
    site.open(page, "/chats")
    expect(page.get_by_label("Message", exact=True)).to_be_focused()
    page.evaluate(HAND_OVER, ("drop", "a.txt", "figs"))
    expect(page.get_by_role("alert")).to_contain_text("a.txt is attached, but this browser will not keep it")
    say(page, site, "Read it", "answer(a)")
    expect(page.locator(".answer")).to_contain_text("figs")


def test_a_message_is_called_unsent_only_if_the_server_has_refused_it(page, site):
    site.open(page, "/chats")
    for fault, words in [
        (lambda route: route.fulfill(status=429), "The message was not sent."),
        (lose_the_reply, "The message may have arrived."),
        (lambda route: route.fulfill(status=504), "status 504. The message may have arrived."),
    ]:
        page.route("**/messages", fault, times=1)
        say(page, site, "Hello", *["answer('Hi')"] * (fault is lose_the_reply))
        expect(page.get_by_role("alert")).to_contain_text(words)
    page.keyboard.press("Enter")
    expect(page.locator(".answer")).to_contain_text("Hi")


def test_what_is_unsent_is_its_writers_whatever_their_token(page, tmp_path):
    def identify(request):
        return Caller(request.headers["authorization"].removeprefix("Bearer ").partition("-")[0])

    def assert_box(page, text, files):
        expect(page.locator(".chat-box .files")).to_have_attribute("aria-busy", "false")
        expect(page.get_by_label("Message", exact=True)).to_have_value(text)
        expect(page.locator(".chat-box li")).to_have_text(files)

    with serving([], tmp_path, identify=identify) as site:
        page.goto(f"{site.url}?token=ann-1#/chats")
        page.get_by_label("Message", exact=True).fill("Private")
        page.evaluate(HAND_OVER, ("drop", "ann.txt", "figs"))
        assert_box(page, "Private", ["ann.txt"])
        page.goto(f"{site.url}?token=bob-1#/chats")
        assert_box(page, "", [])
        page.get_by_label("Message", exact=True).fill("Bob's")
        (other := page.context.new_page()).goto(f"{site.url}?token=ann-2#/chats")
        assert_box(other, "Private", ["ann.txt"])
        assert_box(page, "Private", ["ann.txt"])  # Every tab has the latest token.
