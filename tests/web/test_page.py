"""The page in a real browser."""

import os
import subprocess
import sys
import threading

import pytest
from mock_provider import Reply
from views import orchard
from views.orchard import MARKUP, REORDER, TOOLS, agent_with, marked_plan
from web.browsing import TOKEN, card, expect, line, press, tab

from surefoot import Agent, Approve
from surefoot.testing import call
from surefoot.toolsets.folder import folder_tools
from surefoot.views import Reading, report


def test_from_a_goal_to_its_answer_by_keyboard(page, site, tmp_path):
    plan = f"rows = sales()\nshot = picture()\nwait_for_file({str(tmp_path / 'go')!r})\nanswer(rows)\n"
    site.model.replies.append(Reply(plan, hold=(written := threading.Event()), hold_after=2))
    page.goto(f"{site.url}#token={TOKEN}")
    expect(page.get_by_role("heading", name="Runs")).to_be_visible()
    assert TOKEN not in page.url
    page.keyboard.press("n")
    page.keyboard.type("What sells?")
    page.keyboard.press("Control+Enter")

    expect(page.locator(".plan.draft .line")).to_have_count(2)
    expect(line(page, "sales()")).to_have_attribute("data-state", "done")  # While the plan is still being written.
    written.set()
    expect(line(page, "wait_for_file")).to_contain_text("looking (1 of 4)")
    expect(page.locator(".plan.draft")).to_have_count(0)
    (tmp_path / "go").touch()
    expect(page.locator(".answer tbody tr")).to_have_text(["fig3", "pear4", "plum4"])

    for key in ("j", "j", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".inspector img")).to_have_js_property("naturalWidth", 1)
    page.keyboard.press("Escape")
    expect(line(page, "picture()").locator("a")).to_be_focused()
    page.keyboard.press("2")
    expect(page.locator(".node strong")).to_have_text(["sales", "picture", "wait_for_file", "answer(rows)"])
    page.keyboard.press("3")
    expect(page.locator(".span", has_text="wait_for_file")).to_contain_text("on the critical path")


def test_a_plan_is_edited_and_approved_then_undone_and_forked(page, site):
    run = site.start("Stock up", None, "order('fig', 101)\nanswer('ordered')", approve="writes")
    site.open(page, "/inbox")
    press(request := card(page, "Stock up"), "Edit")
    request.get_by_label("Plan").fill("ordr('fig', 102)\nanswer('edited')")
    expect(request.locator(".finding")).to_contain_text("Line 1")
    expect(request.get_by_role("button", name="Approve the edited plan")).to_be_disabled()
    request.get_by_label("Plan").fill("order('fig', 102)\nanswer('edited')")
    expect(request).to_contain_text("The plan passes the check.")
    press(request, "Approve the edited plan")
    expect(request).to_contain_text("The plan was edited and approved by")

    site.open(page, f"/runs/{run.id}?tab=changes")
    expect(page.locator(".answer .prose")).to_have_text("edited")
    expect(page.locator(".added").first).to_contain_text("order('fig', 102)")
    assert ("fig", 102) in orchard.orders and ("fig", 101) not in orchard.orders
    press(page, "Undo")
    press(page, "Undo 1 change")
    page.get_by_role("link", name="1 undone").click()
    assert ("fig", 102) not in orchard.orders
    page.locator(".steps a").click()
    press(page, "Fork from this step")
    press(page, "Fork")
    expect(page.locator(".overview")).to_contain_text(f"Forked from{run.id}")
    expect(page.locator(".answer .prose")).to_have_text("edited")
    assert ("fig", 102) in orchard.orders


def test_each_change_is_shown_as_text_with_its_diff_and_warnings(page, site, tmp_path):
    (tmp_path / "a.txt").write_text("old\n")
    plan = f"m = read_mail()\nwrite_file('a.txt', {MARKUP!r})\nsend_mail(m['from'], body='x' * 500 + 'end')\nanswer(1)"
    agent = Agent([*TOOLS, *folder_tools(tmp_path)], store=site.store, approve="writes")
    run = agent.run("Show it all", plan=plan)
    site.open(page, "/inbox")
    write, mail = ((request := card(page, "Show it all")).locator(".proposed-change").nth(n) for n in (0, 1))
    expect(write).to_contain_text("Lines: 1 added, 1 removed")
    expect(write.locator(".change-diff")).to_contain_text(f"-old\n+{MARKUP}")
    expect(mail).to_contain_text("'to' may derive from untrusted read_mail")
    expect(mail.locator(".cell", has_text="x" * 500 + "end")).to_be_visible()
    assert page.locator("#injected, img[src=x]").count() == 0
    press(request, "Approve")
    expect(request.get_by_role("button", name="Approve")).to_have_count(0)
    assert (agent.resume(run.id).answer, (tmp_path / "a.txt").read_text()) == (1, MARKUP)


def test_a_doubt_is_settled(page, site):
    run = site.start("Take the payment", "answer(charge(amount=84)['receipt'])")
    site.open(page, f"/runs/{run.id}")
    expect(line(page, "charge")).to_have_attribute("data-state", "in doubt")
    expect(page.locator(".request")).to_contain_text("If not, it is tried again.")
    press(page, "It did not happen")
    page.get_by_role("link", name="Inbox").click()
    expect(request := card(page, "Take the payment")).to_have_attribute(
        "data-key", f"{run.id} q2"
    )  # It timed out again.
    press(request, "It happened")
    request.get_by_label("What did it return?").fill('{"receipt": "R-7"}')
    press(request, "It happened")
    expect(request).to_contain_text("Settled as having happened by")
    site.open(page, f"/runs/{run.id}")
    expect(page.locator(".answer .prose")).to_have_text("R-7")


def test_a_step_to_approve_says_where_its_argument_comes_from(page, site):
    mail = site.start("Write back", "m = read_mail()\nanswer(send_mail(to=m['from'], body='Hello'))")
    site.open(page, "/inbox")
    expect(request := card(page, "Write back")).to_contain_text("to may come from untrusted data, read by read_mail")
    expect(request.locator(".cell")).to_have_text(["stranger@example.com", "Hello"])
    press(request, "Approve")
    request.get_by_role("link", name=mail.goal).click()
    expect(page.locator(".answer .prose")).to_have_text("sent")


def test_of_two_who_decide_the_slower_is_told_and_a_run_can_be_resumed_and_cancelled(page, site):
    run = site.start("Race", "order('pear', 1)\nanswer(ask('More?'))", approve="writes")
    site.open(page, f"/runs/{run.id}")

    def decide_first(route):
        agent_with(store=site.store).decide(run.id, "q1", Approve(), by="ada")
        route.continue_()

    page.route("**/requests/q1", decide_first, times=1)
    page.get_by_role("button", name="Deny").dblclick()  # Which only opens the form.
    page.get_by_label("Why not?").fill("Too many")
    press(page, "Deny")
    expect(page.locator(".toast")).to_contain_text("by ada")
    press(page, "Resume")
    expect(page.locator(".request").last).to_contain_text("More?")
    press(page, "Cancel")
    press(page, "Cancel the run")
    expect(page.locator(".overview .pill")).to_have_text("Cancelled")


def test_runs_from_elsewhere_are_searched_and_filtered_once_the_token_is_given(page, site):
    page.goto(site.url)
    for token in ("wrong", TOKEN):
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        expect(page.get_by_role("heading", name="Runs" if token == TOKEN else "not accepted")).to_be_visible()
    page.get_by_label("Search runs").fill("quinces")
    expect(page.get_by_text("No run matches")).to_be_visible()
    site.start("Count quinces", "answer(1)")
    site.start("Sell quinces", "give_up('none')")
    expect(page.locator(".runs .title")).to_have_text(["Sell quinces", "Count quinces"])
    page.locator(".filters").get_by_role("link", name="Done").click()
    expect(page.locator(".runs .title")).to_have_text(["Count quinces"])


@pytest.mark.parametrize("where", ["page", "report"])
def test_markup_is_shown_as_text_and_fits_a_phone(page, site, tmp_path, where):
    run = site.start(MARKUP, None, f"give_up({MARKUP!r}) +", marked_plan())
    page.set_viewport_size({"width": 360, "height": 720})

    def assert_text_in(selector):
        expect(page.locator(selector).first).to_contain_text(MARKUP)
        assert page.locator("#injected, img[src=x]").count() == 0 and page.title() != "hacked"
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    if where == "page":
        site.open(page)
        assert_text_in(".runs")
        page.locator(".runs a").first.click()
    else:
        (tmp_path / "run.html").write_text(report(Reading(agent_with(store=site.store).events(run.id))))
        page.goto((tmp_path / "run.html").as_uri())
    for selector in (".overview h1", ".answer", ".code-comment"):
        assert_text_in(selector)
    page.locator("a.row").first.click()
    for selector in (".inspector h2", ".inspector th", ".inspector td"):
        assert_text_in(selector)
    page.get_by_role("link", name="Close").click()
    for name, selector in [("Graph", ".node strong"), ("Timeline", "a.span"), ("Events", ".events"), ("Replans", "h1")]:
        tab(page, name)
        assert_text_in(selector)


@pytest.mark.parametrize("where", ["page", "report", "report without scripts"])
def test_notes_stand_beside_the_answer_as_text(page, site, tmp_path, where):
    notes = ["'sales.csv': 1 row(s) of totals, first row 42, are left out", MARKUP]
    run = site.start("Add up the sales", f"remark({notes[0]!r})\nremark({notes[1]!r})\nanswer(22836.1)")
    if where == "page":
        site.open(page, f"/runs/{run.id}")
    else:
        text = report(Reading(agent_with(store=site.store).events(run.id)))
        (tmp_path / "run.html").write_text(text if where == "report" else text.partition("<script")[0])
        page.goto((tmp_path / "run.html").as_uri())
    expect(page.locator("h2:text-is('Notes') + ul li")).to_have_text(notes)
    assert page.locator("#injected, img[src=x]").count() == 0


def test_a_saved_report_opens_nested_work_and_keeps_a_theme(page, site, tmp_path):
    run = site.start("Look around", REORDER.replace("sales()", "delegate('Look')"), call("sales"), "Seen.")
    site.open(page, f"/runs/{run.id}")
    with page.expect_download() as download:
        press(page, "Report")
    download.value.save_as(tmp_path / "saved.html")
    page.context.set_offline(True)
    page.goto((tmp_path / "saved.html").as_uri())
    tab(page, "Graph")
    page.get_by_role("link", name="Open the nested work").click()
    expect(page.locator(".trail")).to_contain_text("delegate: Look")
    page.locator(".node a").click()
    expect(page.locator(".inspector tbody tr")).to_have_count(3)
    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")
    press(page, "Light or dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 18, 24)")


def test_the_page_catches_up_by_itself_after_the_server_is_killed(page, tmp_path):
    def serve(port):
        command = [sys.executable, "-m", "surefoot", "serve", "--tools", orchard.__file__, "--port", port]
        options = {"cwd": tmp_path, "env": os.environ | {"SUREFOOT_TOKEN": TOKEN}, "stdout": subprocess.PIPE}
        servers.append(subprocess.Popen(command, text=True, **options))
        return servers[-1].stdout.readline().strip()

    servers = []
    try:
        page.goto(f"{(url := serve('0'))}#token={TOKEN}")
        press(page, "Write a plan")
        page.get_by_label("Plan", exact=True).fill("a = stock('pear')\nb = wait_for_file('go')\nanswer(f'{a} {b}')")
        press(page, "Run")
        expect(line(page, "wait_for_file")).to_have_attribute("data-state", "running")
        page.evaluate("window.neverReloaded = true")
        servers[0].kill()
        expect(page.get_by_text("Reconnecting")).to_be_visible()
        (tmp_path / "go").touch()
        serve(url.strip("/").rpartition(":")[2])
        expect(page.locator(".answer .prose")).to_have_text("14 there")
        expect(page.get_by_text("Reconnecting")).to_have_count(0)
        assert page.evaluate("window.neverReloaded")
    finally:
        for server in servers:
            server.kill()
            server.communicate()
