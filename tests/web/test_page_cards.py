"""Cards in a real browser: change sets, forms, and staying put when someone else decides."""

from datetime import date, datetime, timedelta
from decimal import Decimal

import pytest
from pydantic import BaseModel, field_validator
from views import orchard
from views.orchard import MARKUP, agent_with
from web.browsing import card, expect, press, serving

from surefoot import Agent, Approve, Budget, Deny, Tool, tool
from surefoot.views import Reading, report

paid = []


class Account(BaseModel):
    iban: str
    is_checked: bool = False

    @field_validator("iban")
    @classmethod
    def in_germany(cls, iban):
        if not iban.startswith("DE"):
            raise ValueError("only German accounts are paid")
        return iban


class Receipt(BaseModel):
    code: str
    fee: float | None = None


@tool(approval=True)
def refund(order: int, amount: float, currency: str = "EUR") -> str:
    paid.append((order, amount))
    return f"R{order}"


@tool
def transfer(to: Account, amount: Decimal) -> None:
    paid.append((to.iban, to.is_checked, amount))


@tool
def collect(amount: int) -> Receipt:
    raise TimeoutError("the bank did not reply")


@tool
def book(day: date, at: datetime, seats: int | list[int]) -> None:
    paid.append((day, at, seats))


marked = Tool.from_schema("post", "", {"type": "object"}, lambda **_: None)
TOOLS = [*orchard.TOOLS, refund, transfer, collect, book, marked]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with serving(TOOLS, tmp_path_factory.mktemp("cards")) as served:
        yield served


@pytest.fixture
def start(page, site):
    """Starts a run as another program would, and opens its page."""
    paid.clear()
    orchard.orders.clear()

    def started(plan, goal="Pay", **options):
        run = Agent(TOOLS, store=site.store, **options).run(goal, plan=plan)
        site.open(page, f"/runs/{run.id}")
        return run

    return started


def answer_of(page, site, run):
    expect(page.locator(".overview .pill")).to_have_text("Done")
    return agent_with(store=site.store).get(run.id).answer


def test_twenty_calls_are_chosen_among_and_approved_in_two_clicks(page, site, start):
    run = start("paid = [refund(n, n / 10, 'USD' if n == 20 else 'EUR') for n in range(1, 21)]\nanswer('All paid')")
    expect(page.locator(".request h2")).to_have_text("Approve 20 changes")
    expect(page.locator(".request thead th")).to_have_text(["", "#", "Order", "Amount", "Currency"])
    expect(page.locator("tfoot")).to_have_text("Total19.00 EUR2 USD")
    page.get_by_label("Change 3", exact=True).click()
    expect(page.locator("tfoot")).to_contain_text("18.70 EUR")
    site.model.replies.append("answer(paid)")
    press(page, "Approve 19 of 20")
    expect(page.locator(".outcome-line")).to_contain_text("19 of 20 changes")
    assert answer_of(page, site, run)[1:4] == ["R2", "(left out)", "R4"]
    assert len(paid) == 19 and "<result of" not in page.locator("main").inner_text()


def test_a_value_is_amended_in_its_own_form_and_choices_outlast_a_reload(page, site, start):
    plan = "r = order('fig', 5)\ntransfer({'iban': 'DE1'}, '12.50')\nsend_mail('ops', f'Got {r}')\nanswer(1)"
    run = start(plan, approve="writes")
    expect(page.locator(".request .proposed")).to_be_hidden()
    page.get_by_text("The plan", exact=True).click()
    expect(page.locator(".request .proposed")).to_contain_text("order('fig', 5)")
    page.get_by_label("Change 1").click()
    expect(page.get_by_label("Change 3")).not_to_be_checked()  # It needs the result of the first.

    press(page, "iban: DE1")
    (box := page.get_by_role("dialog")).get_by_label("Iban").fill("FR1")
    press(box, "Save")
    expect(box.locator(".fault:visible")).to_contain_text("only German accounts are paid")
    box.get_by_label("Iban").fill("DE2")
    press(box, "Save")
    press(page, "12.50")
    box.get_by_label("Amount").fill("10.10")
    page.keyboard.press("Enter")
    expect(page.locator(".amended").last).to_be_focused()
    page.reload()
    expect(page.locator(".amended").last).to_have_text("12.50 10.10")
    site.model.replies.append("answer(2)")
    press(page, "Approve 1 of 3")
    assert answer_of(page, site, run) == 2
    assert paid == [("DE2", False, Decimal("10.10"))] and ("fig", 5) not in orchard.orders


def test_a_later_change_is_said_to_be_worked_out_before_a_choice(page, start):
    start("done = [refund(n, 5) for n in (1, 2)]\nsend_mail('ops', f'Paid {len(done)}')\nanswer(1)", approve="writes")
    page.get_by_label("Change 2").click()
    expect(page.locator(".caution")).to_contain_text(["", "Change 3 was worked out before you left out change 2."])
    page.get_by_label("Change 3").click()
    expect(page.locator(".caution .notice")).to_have_count(0)


def test_the_lines_of_a_value_are_not_squeezed_by_other_columns(page, start):
    page.set_viewport_size({"width": 360, "height": 720})
    start("answer(post(rows=[{'region': 'North East'}, {'region': 'West'}], a='one two', b='three'))", approve="writes")
    rows, other = (page.locator(".cell", has_text=text).bounding_box() for text in ("North East", "three"))
    assert rows["height"] < 2 * other["height"]


def test_an_edited_plan_is_never_approved_beside_choices_that_it_would_drop(page, site, start):
    start("order('fig', 8)\norder('fig', 9)\nanswer(1)", approve="writes")
    page.get_by_label("Change 2").click()
    expect(page.get_by_role("button", name="Edit", exact=True)).to_be_disabled()
    page.get_by_label("Change 2").click()
    press(page, "Edit")
    expect(page.locator(".change-set")).to_be_hidden()
    press(page, "Back")
    expect(page.locator(".change-set")).to_be_visible()


def test_dates_and_unions_are_amended_and_a_moment_keeps_its_meaning(page, site, start):
    run = start("answer(book('2026-03-01', '2026-03-01T09:30:00+05:30', 2))", approve="writes")
    box = page.get_by_role("dialog")
    press(page, "2026-03-01")
    box.get_by_label("Day").fill("2026-03-02")
    press(box, "Save")
    press(page, "2026-03-01T09:30:00+05:30")
    later = datetime.fromisoformat((at := box.get_by_label("At")).input_value()) + timedelta(hours=1)
    at.fill(f"{later:%Y-%m-%dT%H:%M}")
    press(box, "Save")
    press(page, "2")
    box.get_by_label("A list").check()
    box.get_by_label("Seats 1").fill("14")
    press(box, "Save")
    press(page, "Approve")
    answer_of(page, site, run)
    assert paid == [(date(2026, 3, 2), datetime.fromisoformat("2026-03-01T10:30:00+05:30"), [14])]


def test_a_report_has_every_row_of_a_long_change_set_to_read(page, tmp_path):
    agent = Agent(TOOLS, store=":memory:")
    run = agent.run(plan="answer([refund(n, 0.1) for n in range(100)])")
    (tmp_path / "run.html").write_text(report(Reading(agent.events(run.id))))
    page.goto((tmp_path / "run.html").as_uri())
    expect(page.locator(".proposed-change .cell")).to_have_count(300)
    expect(page.locator("tfoot")).to_have_text("Total10.00 EUR")
    expect(page.locator(".request").locator("input, button")).to_have_count(0)


def test_changes_that_are_done_already_are_marked_and_count_for_nothing(page, site):
    first = "order('fig', 7)\norder('plum', 1)\nanswer(1)"
    agent = agent_with(first, first.replace("'plum', 1", "'plum', 48"), store=site.store, approve="writes")
    run = agent.run("Stock up")
    agent.decide(run.id, "q1", Approve())
    agent.resume(run.id)
    site.open(page, f"/runs/{run.id}")
    expect(page.locator(".request h2")).to_have_text("Approve 1 change")
    expect(done := page.locator(".proposed-change", has_text="fig")).to_contain_text("Done already")
    expect(done.locator("input, button")).to_have_count(0)
    expect(page.locator("tfoot")).to_have_text("Total48")


def test_names_values_and_choices_stay_text(page, start):
    plan = f"post(**{{{MARKUP!r}: {MARKUP!r}}})\nanswer(ask({MARKUP!r}, returns={{{MARKUP!r}: Literal[{MARKUP!r}]}}))"
    page.set_viewport_size({"width": 360, "height": 720})
    start(plan, approve="writes")
    press(page, MARKUP)
    expect(page.get_by_role("dialog").get_by_role("textbox")).to_have_value(MARKUP)
    press(page.get_by_role("dialog"), "Cancel")
    press(page, "Approve")
    page.get_by_role("radio", name=MARKUP).check()
    press(page, "Reply")
    expect(page.locator(".outcome-line").last).to_contain_text(MARKUP)
    assert page.locator("#injected, img[src=x]").count() == 0 and page.title() != "hacked"
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.parametrize(
    ("settle", "words"),
    [
        (lambda agent, run: agent.decide(run.id, "q1", Approve(only=[1]), by="ada"), "Approved by ada: 1 of 2 changes"),
        (lambda agent, run: agent.decide(run.id, "q1", Deny("Too late. " * 99), by="ada"), "Denied by ada: Too late."),
        (lambda agent, run: agent.cancel(run.id), "no longer needs a decision: Cancelled by"),
    ],
    ids=["approved", "denied", "cancelled"],
)
def test_a_card_that_is_settled_elsewhere_keeps_its_place_its_text_and_the_focus(page, site, settle, words):
    agent = Agent(TOOLS, store=site.store)
    below = agent.run(f"Below {words}", plan="answer(refund(1002, 880.10))")
    run = agent.run(f"Above {words}", plan="answer([refund(1, 5), refund(2, 6)])")
    site.open(page, "/inbox")
    press(above := card(page, run.goal), "Deny")
    page.keyboard.type("Paid alre")
    above.get_by_role("button", name="Deny").hover()
    places = [each.bounding_box() for each in (above, card(page, below.goal))]

    settle(agent, run)
    newer = agent.run(f"Newer {words}", plan="answer(refund(3, 7))")
    expect(above.get_by_role("status")).to_contain_text(words)
    expect(page.locator(".request").last).to_contain_text(newer.goal)
    assert [each.bounding_box() for each in (above, card(page, below.goal))] == places
    expect(above.get_by_label("Why not?")).to_have_value("Paid alre")
    expect(above.get_by_label("Why not?")).to_be_focused()
    page.keyboard.type("ady, in cash")
    expect(above.get_by_label("Why not?")).to_have_value("Paid already, in cash")
    assert [each.bounding_box() for each in (above, card(page, below.goal))] == places
    page.keyboard.press("Control+Enter")
    page.mouse.down()
    page.mouse.up()
    assert agent.get(below.id).pending


def test_a_card_that_has_just_come_takes_no_click_and_the_keyboard_keeps_its_place(page, site, start):
    start("for letter in refund(1, 5)[:1]:\n    refund(2, 880.10)\nanswer(1)")
    page.get_by_role("button", name="Approve").focus()
    page.locator(".requests").evaluate("""cards => {
      new MutationObserver(() => cards.lastChild.querySelector(".primary").click()).observe(cards, { childList: true });
    }""")
    page.keyboard.press("Enter")
    expect(page.locator(".request")).to_have_count(2)
    expect(page.locator(".outcome-line").first).to_be_focused()
    press(page, "Deny")
    press(page, "Deny")
    expect(page.locator(".outcome-line").last).to_contain_text("Denied")
    assert paid == [(1, 5)]


def test_a_half_typed_denial_outlasts_a_reload(page, start):
    start("answer(refund(1, 5))")
    press(page, "Deny")
    page.keyboard.type("Not this o")
    page.reload()
    expect(page.get_by_label("Why not?")).to_have_value("Not this o")


def test_a_question_has_a_control_for_each_type_and_a_fault_stands_beside_its_field(page, site, start):
    types = "'zip': str | None, 'floor': int | None, 'day': Literal['Mon', 'Tue'] | None, 'crates': list[int]"
    run = start(f"answer(ask('Where?', returns={{{types}, 'extras': list[Literal['wrap', 'card']]}}))")
    page.get_by_label("Zip").fill("90210")
    page.get_by_label("Mon").check()
    page.get_by_label("No answer").check()
    page.get_by_label("card", exact=True).check()
    page.get_by_label("Crates 1").fill("9007199254740993")  # JavaScript's numbers would round it.
    press(page, "Add")
    page.keyboard.type("many")
    press(page, "Reply")
    expect(second := page.get_by_label("Crates 2")).to_be_focused()
    expect(second).to_have_accessible_description("Enter a whole number, such as 12.")
    second.fill("2")
    second.press("Enter")
    given = {"zip": "90210", "floor": None, "day": None, "crates": [9007199254740993, 2], "extras": ["card"]}
    assert answer_of(page, site, run) == given


def test_a_doubt_has_the_form_of_its_tools_result(page, site, start):
    run = start("answer(collect(84)['code'])")
    press(page, "It happened")
    expect(page.get_by_label("Code")).to_be_focused()
    press(page, "It happened")
    expect(page.locator(".fault:visible")).to_have_text("Fill this in, as later steps use it.")
    page.get_by_label("Code").fill("7")
    press(page, "It happened")
    assert answer_of(page, site, run) == "7"


def test_a_budget_says_what_its_new_limit_must_be(page, site, start):
    run = start("answer(echo(echo(7)))", budget=Budget(steps=1))
    press(page, "Set a limit")
    page.keyboard.type("1\n")
    expect(page.locator(".fault:visible")).to_have_text("This must be more than 1.")
    page.keyboard.type("0\n")
    assert answer_of(page, site, run) == 7


def test_a_total_adds_only_like_and_known_amounts(page, site, start):
    rows = [(900, "EUR"), (-900, "EUR"), (7, "JPY"), (None, "EUR"), ("12.50", "EUR")]
    start(
        f"code = refund(1, 1)\nfor amount, ccy in {rows}:\n    post(amount=amount, ccy=ccy, price=1.5)\n"
        "post(amount=4, ccy=code, price=1.5)\nif code == 'R1':\n    post(amount=1, ccy='JPY', price=1.5)\nanswer(1)",
        approve="writes",
    )
    expect(page.locator("tfoot td div")).to_have_text(["900 (EUR)", "-900 (EUR)", "8 (JPY)", "3 not counted"])
    expect(page.locator("tfoot th")).to_have_text("Total, if all come")
    page.get_by_label("Change 8", exact=True).click()
    expect(page.locator("tfoot").last).to_have_text("Total900 (EUR)-900 (EUR)7 (JPY)3 not counted")
