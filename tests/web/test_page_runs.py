"""Reading a run in a real browser: its results, the truth about it, typing that is kept, and finding things."""

import json
import threading
from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import pytest
from support import until
from views.orchard import MARKUP, REORDER, TOOLS, agent_with
from web.browsing import TOKEN, expect, line, press, tab

from surefoot import Agent, tool
from surefoot import events as e
from surefoot.journal import open_store
from surefoot.journal.leases import Lease
from surefoot.toolsets.folder import folder_tools
from surefoot.views import Reading, report

MARKDOWN = f"""## Sales

**Figs** lead. [Why](https://example.test/why) ![a](https://example.test/a.png) [b](javascript:document.title='hacked')

| item |
|---|
| {MARKUP} |

> `quoted`"""


def events_of(site, run):
    return agent_with(store=site.store).events(run.id)


def open_report(page, events, folder):
    (folder / "run.html").write_text(report(Reading(events)))
    page.goto((folder / "run.html").as_uri())


@pytest.fixture(params=["page", "report"])
def show(request, page, site, tmp_path):
    if request.param == "page":
        return lambda run: site.open(page, f"/runs/{run.id}")
    return lambda run: open_report(page, events_of(site, run), tmp_path)


def saved(page, within, button):
    with page.expect_download() as download:
        press(within, button)
    return Path(download.value.path()).read_text("utf-8-sig")


# Results


def test_markdown_and_a_chart_are_shown_and_nothing_in_them_runs_or_is_fetched(page, site, show, tmp_path):
    name = "<img src=x onerror=alert(1)>.svg"
    plan = f"chart(sales(), x='item', y='sold', path={name!r})\nanswer({MARKDOWN!r})"
    show(Agent([*TOOLS, *folder_tools(tmp_path)], store=site.store).run(plan=plan))
    answer, charts = page.get_by_role("region", name="Answer"), page.get_by_role("region", name="Charts")
    expect(answer.get_by_role("heading", name="Sales")).to_be_visible()
    expect(answer.locator("strong, td")).to_have_text(["Figs", MARKUP])
    expect(answer.get_by_role("link")).to_have_text(["Why", "Picture: a"])
    charts.scroll_into_view_if_needed()
    expect(charts.locator("img")).to_have_js_property("naturalWidth", 1200)
    expect(charts.locator("figcaption")).to_contain_text(name)
    assert page.locator("#injected, img:not([src^='data:'])").count() == 0 and page.title() != "hacked"
    press(answer, "Plain text")
    expect(answer.locator(".prose")).to_have_text(MARKDOWN)


def test_a_long_table_is_paged_copied_and_saved_whole(page, site, show):
    rows = [{"n": n, "name": "=é"} for n in range(250)]
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    show(site.start("List them", "answer({'tags': ['a', 'b'], 'rows': [{'n': n, 'name': '=é'} for n in range(250)]})"))
    expect((answer := page.locator(".answer")).locator(".list .prose")).to_have_text(["a", "b"])
    for caption in ("101 to 200 of 250 rows", "201 to 250 of 250 rows"):
        press(answer, "Next")
        expect(answer).to_contain_text(caption)
    tab(page, "Events")  # All is drawn anew, and the table stays at its page.
    expect(answer.locator("tbody tr").last).to_have_text("249=é")
    assert saved(page, answer, "CSV").splitlines() == ["n,name", *(f"{n},'=é" for n in range(250))]
    assert json.loads(saved(page, answer, "JSON")) == {"tags": ["a", "b"], "rows": rows}
    press(answer, "Copy table")
    expect(answer).to_contain_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()").splitlines()[-1] == "249\t'=é"


# The truth


def test_undo_promises_only_what_it_can_do_and_the_run_then_says_what_stands(page, site):
    run = site.start("Order and tell", "order('fig', 31)\nsend_mail('a', 'b')\nanswer('All ordered')")
    agent_with(store=site.store).run("Only try it", plan="order('fig', 32)\nanswer('All ordered')", dry_run=True)
    site.open(page, f"/runs/{run.id}")
    press(page, "Undo")
    expect(page.locator("dialog section")).to_contain_text(
        ["taken back, newest first:Order (", "will stay:Send mail ("]
    )
    press(page, "Undo 1 change")
    expect(page.locator(".overview .pill")).to_have_text("Partly undone")
    expect(page.locator(".answer .prose")).to_be_hidden()
    expect(page.locator(".notice").first).to_contain_text("The undo took back 1 changeOrder (")
    press(page, "Undo")
    expect(page.get_by_role("dialog", name="Nothing here can be undone").get_by_role("button")).to_have_text(["Close"])
    press(page, "Close")
    page.get_by_role("link", name="Runs").click()
    expect(page.locator(".runs a", has_text="Order and tell").locator(".pill")).to_have_text("Partly undone")
    expect((dry := page.locator(".runs a", has_text="Only try it")).locator(".pill")).to_have_text("Dry run")
    dry.click()
    expect(page.locator(".notice")).to_contain_text("Nothing was changedIt would make 1 change:Order (")


@pytest.mark.parametrize(("effect", "state"), [("read", "cancelled"), ("write", "in doubt")])
def test_no_step_of_a_cancelled_run_is_said_to_be_running(page, site, monkeypatch, effect, state):
    monkeypatch.setattr("surefoot.engine.runner._STOP_SECONDS", 0.05)
    entered, let_go = threading.Event(), threading.Event()

    @tool(effect=effect)
    def block():
        entered.set()
        let_go.wait(60)

    agent = Agent([block], store=site.store)
    (running := threading.Thread(target=lambda: agent.run(plan="answer(block())"))).start()
    until(entered.is_set)
    run = agent.cancel(agent.runs()[0].id)
    until(lambda: agent.runs()[0].status == "cancelled")
    let_go.set()
    running.join()
    site.open(page, f"/runs/{run.id}")
    expect(line(page, "block")).to_have_attribute("data-state", state)
    expect(page.locator(".outcome")).to_contain_text("was still running then")
    expect(page.locator(".icon-running")).to_have_count(0)


def test_no_step_of_a_run_whose_process_is_gone_is_said_to_be_running(page, site):
    events = events_of(site, site.start("Echo", "answer(echo(1))"))
    begun = events[: next(each.seq for each in events if isinstance(each, e.StepStarted))]
    site.open(page, "/runs/left")
    expect(page.get_by_text("There is no run")).to_be_visible()  # So the server is past resuming what it found.
    with closing(open_store(site.store)) as store:
        store.create("left", "Echo", lease := Lease.new(), [replace(each, run_id="left") for each in begun])
        store.release("left", lease)
    expect(line(page, "echo")).to_have_attribute("data-state", "interrupted")
    expect(page.locator(".icon-running")).to_have_count(0)


def test_a_replan_shows_the_line_that_changed_and_an_error_its_type(page, site, show):
    first = "rows = sales()\nitem = 'kiwi'\nanswer(stock(item))"
    show(site.start("Look it up", None, first, "item = 'fig'\nanswer(stock(item))"))
    line(page, "stock").first.click()
    expect(page.locator(".inspector .notice")).to_have_text("KeyError: 'kiwi'")
    tab(page, "Replans")
    expect(page.locator(".ran, .removed, .added")).to_contain_text(["sales()had run", "item = 'kiwi'", "item = 'fig'"])


# Typing


def test_a_goal_and_its_plan_outlast_a_reload_back_a_new_token_and_a_new_tab_until_they_are_sent(page, site):
    def assert_kept(page):
        expect(page.get_by_label("Goal", exact=True)).to_have_value("Half a thought")
        expect(page.get_by_label("Plan", exact=True)).to_have_value("answer(41)")
        expect(page.get_by_label("Dry run")).to_be_checked()

    site.open(page)
    page.get_by_label("Goal", exact=True).fill("Half a thought")
    page.get_by_label("Dry run").check()
    press(page, "Write a plan")
    page.keyboard.type("answer(41)")
    page.reload()
    assert_kept(page)
    page.get_by_role("link", name="Inbox").click()
    page.go_back()
    assert_kept(page)
    page.goto(f"{site.url}#token=of-an-earlier-start")
    page.get_by_label("Token").fill(TOKEN)
    page.keyboard.press("Enter")
    assert_kept(page)
    site.open(other := page.context.new_page())
    assert_kept(other)
    other.get_by_label("Goal", exact=True).fill("Another tab's")
    page.reload()
    assert_kept(page)
    press(page, "Run")
    expect(page.locator(".answer")).to_contain_text("41")
    page.go_back()
    expect(page.get_by_label("Goal", exact=True)).not_to_have_value("Half a thought")


def test_an_edit_outlasts_a_reload_and_may_use_the_answer_before(page, site):
    before = site.start("Count", "answer(3)")
    agent = agent_with("order('fig', 1)\nanswer(1)", store=site.store, approve="writes")
    run = agent.run("Order that many", after=before.id)
    site.open(page, f"/runs/{run.id}")
    page.locator(".request").get_by_role("button", name="Edit").first.click()
    page.get_by_label("Plan", exact=True).fill("answer(previous)")
    page.reload()
    expect(page.get_by_label("Plan", exact=True)).to_have_value("answer(previous)")
    expect(page.locator(".findings")).to_have_text("The plan passes the check.")


def test_a_follow_up_is_typed_with_no_key_taken_for_a_shortcut(page, site):
    site.open(page, f"/runs/{site.start('Count', 'answer([1, 2])').id}")
    page.get_by_role("link", name="Follow up").click()
    expect(goal := page.get_by_label("Goal", exact=True)).to_be_focused()
    for key in [*"in/", "Tab", *"in/"]:  # Tab goes on to a button.
        page.keyboard.press(key)
    expect(goal).to_have_value("in/")
    press(page, "Write a plan")
    page.keyboard.type("for n in previous:\nif n:\nechoo(n)\n")
    for key in ("Shift+Tab", "Shift+Tab", "Tab"):
        page.keyboard.press(key)
    page.keyboard.type("answer(n)")
    expect(plan := page.get_by_label("Plan", exact=True)).to_have_value(
        "for n in previous:\n    if n:\n        echoo(n)\n    answer(n)"
    )
    page.keyboard.press("Control+Enter")
    expect(refusal := page.locator(".composer").get_by_role("alert")).to_contain_text("Nothing was run")
    expect(page.locator(".findings")).to_contain_text("Line 3")
    plan.fill("answer(previous)")
    expect(page.locator(".findings")).to_have_text("The plan passes the check.")
    expect(refusal).to_have_count(0)
    page.keyboard.press("Escape")
    page.keyboard.press("Tab")
    expect(page.locator(".setup button")).to_be_focused()
    page.get_by_role("link", name="Start afresh").click()
    expect(page.locator(".findings")).to_contain_text("previous")


# Finding


def test_the_search_ignores_accents_and_escape_ends_its_filter(page, site):
    site.start("Visit the Café Zoë", "answer(1)")
    site.start("Stay home", "answer(1)")
    site.open(page)
    (search := page.get_by_label("Search runs")).fill("cafe zoe")
    expect(page.locator(".runs .title")).to_have_text(["Visit the Café Zoë"])
    search.press("Escape")
    expect(page.locator(".runs .title").first).to_have_text("Stay home")
    expect(search).to_have_value("")
    assert "q=" not in page.url


def test_the_slow_step_among_300_has_its_own_row_and_sorts_first(page, site, tmp_path):
    events = events_of(site, site.start("Echo", "answer(len([echo(n) for n in range(300)]))"))
    start = events[0].time
    slow = next(each for each in events if isinstance(each, e.StepFinished) and each.result == 187)
    late = start + timedelta(seconds=9)
    open_report(page, [replace(each, time=late if each in (slow, events[-1]) else start) for each in events], tmp_path)
    tab(page, "Timeline")
    expect(page.locator("a.span")).to_contain_text(["300", "slowvalue=187"])
    page.set_viewport_size({"width": 375, "height": 700})
    expect(which := page.get_by_text("value=187")).to_be_visible()
    assert which.evaluate("each => each.scrollWidth <= each.clientWidth")
    tab(page, "Plan")
    line(page, "echo").click()
    expect(first := page.locator(".steps a").first).to_contain_text("value=0")
    page.get_by_role("link", name="Slowest first").click()
    expect(first).to_contain_text("echo(value=187)gave 1879.0 s")


def test_the_list_of_tools_gives_parameters_and_results(page, site):
    site.open(page)
    page.locator(".setup button").click()
    page.get_by_label("Search tools").fill("stock")
    expect(page.locator(".tools li:visible dl > div")).to_have_text(["itemstr", "Givesint"])


@pytest.mark.parametrize("plan", ["a = 1\n" + "a = echo(a)\n" * 30, "".join(f"echo({n})\n" for n in range(30))])
def test_fit_fits_a_tall_graph_and_a_wide_one(page, site, plan):
    page.set_viewport_size({"width": 400, "height": 700})
    site.open(page, f"/runs/{site.start('Draw it', plan + 'answer(1)').id}?tab=graph")
    press(page, "Fit")
    expect(page.locator(".frame")).to_be_in_viewport(ratio=0.999)


def test_a_graph_two_nodes_wide_opens_whole_on_a_phone(page, site):
    page.set_viewport_size({"width": 375, "height": 700})
    site.open(page, f"/runs/{site.start('Draw it', 'answer([sales(), list_items()])').id}?tab=graph")
    assert page.locator(".canvas").evaluate("each => each.scrollWidth <= each.clientWidth")


# Contrast

# Each text's colour is painted over all that lies behind it, and WCAG 2's ratio is worked out from the pixels.
FAINT = """() => {
  const pen = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const paint = (colour, opacity) => {
    Object.assign(pen, { fillStyle: colour, globalAlpha: opacity }).fillRect(0, 0, 1, 1);
    const linear = (part) => (part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4);
    const [red, green, blue] = [...pen.getImageData(0, 0, 1, 1).data].map((part) => linear(part / 255));
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
  };
  const ratio = (element, pseudo) => {
    const styles = [];
    for (let each = element; each; each = each.parentElement) styles.unshift(getComputedStyle(each));
    let [opacity, back] = [1, paint("white", 1)];
    for (const style of styles) back = paint(style.backgroundColor, (opacity *= style.opacity));
    const front = paint(getComputedStyle(element, pseudo).color, opacity);
    return Math.max(front / back, back / front);
  };
  const hasText = (each) => each.value || [...each.childNodes].some((node) => node.nodeType === 3 && node.data.trim());
  const seen = [...document.body.querySelectorAll("*")].filter((each) => each.checkVisibility());
  const texts = seen.filter(hasText).map((each) => [each, ratio(each)]);
  texts.push(...seen.filter((each) => each.placeholder).map((each) => [each, ratio(each, "::placeholder")]));
  const faint = texts.filter(([, found]) => found < 4.5);
  return [texts.length, faint.map(([each, found]) => `${found.toFixed(2)} ${each.outerHTML.slice(0, 100)}`)];
}"""


def test_all_text_has_a_contrast_of_4_5_to_1_in_both_themes(page, site):
    faint = set()

    def look(selector):
        expect(page.locator(selector).first).to_be_visible()
        page.evaluate("document.querySelectorAll('details').forEach((each) => (each.open = true))")
        for theme in ("light", "dark"):
            page.emulate_media(color_scheme=theme)
            count, found = page.evaluate(FAINT)
            assert count > 3
            faint.update(f"{theme} {each}" for each in found)

    loop = "# Echo\nrows = [echo([{'n': n}] * 120) for n in range(120)]\nb = stock('kiwi') if True else 2\nanswer(1)"
    mended = site.start("Mend", None, loop, "answer(nothing)", f"b = stock('fig')  # Again\nanswer({MARKDOWN!r})")
    undone = site.start("Take back", REORDER.replace("answer(sold_out)", "send_mail('a', 'b')\nanswer(sold_out)"))
    agent_with(store=site.store).undo(undone.id)
    dry = agent_with(store=site.store).run("Rehearse", plan=REORDER, dry_run=True)
    waiting = site.start("Wait", None, f"m = read_mail()\nsend_mail(m['from'], 'b')\n{REORDER}", approve="writes")
    doubt = site.start("Doubt", "assert 1 < 2, 'sound'\nanswer(charge(amount=len('a') + 1))")
    site.start("Ask", "answer(ask('When?', returns={'day': Literal['Mon', 'Tue'], 'crates': int}))")
    page.goto(site.url)
    look(".gate")
    site.open(page, "/inbox")
    look(".request")
    press(page.locator(".request", has_text="When?"), "Reply")
    look(".fault:visible")
    site.model.replies += [f"order('fig', 33)\nanswer({MARKDOWN!r})"]
    page.evaluate("location.hash = '/chats'")
    page.get_by_label("Message", exact=True).fill("Order figs")
    page.keyboard.press("Enter")
    look(".turn .request")
    press(page, "Approve")
    look(".turn .answer")
    page.get_by_role("link", name="Runs").click()
    press(page, "Write a plan")
    page.keyboard.type("ordr(1)")
    look(".faulty")
    for button, selector in [(".setup button", ".tools"), (".with-keys", ".keys")]:
        page.locator(button).click()
        look(selector)
        press(page, "Close")
    for run in (mended, dry, waiting, doubt, undone):
        page.evaluate("id => location.hash = `/runs/${id}`", run.id)
        expect(page.locator(".overview")).to_contain_text(run.id)
        for name in ("Plan", "Graph", "Timeline"):
            tab(page, name)
            look(".content")
            # Whichever is chosen has another background.
            if (rows := page.locator(".content a[data-item]")).count():
                rows.last.click()
                look(".inspector h2")
        for name in ("Replans", "Events"):
            tab(page, name)
            look(".content")
    press(page, "Undo")
    look("dialog")
    assert sorted(faint) == []
    page.evaluate("document.querySelector('dialog h2').style.opacity = 0.3")
    look("dialog")
    assert len(faint) == 2  # The measure does find faint text.
