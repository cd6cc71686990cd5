"""A real browser, on pages of our own and those of MiniWoB++. All of its seeds are in benchmarks/miniwob_tasks.py."""

import asyncio
import os
import shutil
import subprocess
import sys
from pathlib import Path
from runpy import run_path

import psutil
import pytest
from support import unavailable

from surefoot import Agent, Refused, SurefootError
from surefoot.testing import ScriptedModel
from surefoot.toolsets.mcp import browser_tools
from surefoot.toolsets.mcp.results import ToolError

ROOT = Path(__file__).parents[3]
EXAMPLE = ROOT / "examples" / "web_agent"
MINIWOB = run_path(str(ROOT / "benchmarks" / "miniwob_tasks.py"))


@pytest.fixture(scope="module")
def on_the_path(installed):
    if not shutil.which("chromium"):
        unavailable("put chromium on the PATH")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(installed / "node_modules" / ".bin"), prepend=os.pathsep)
        yield


@pytest.fixture(scope="module")
def browser(on_the_path, tmp_path_factory):
    folder = tmp_path_factory.mktemp("uploads")
    (folder / "label.txt").write_text("This way up")
    (folder / ".env").write_text("KEY=made-up")
    return browser_tools(hosts=["127.0.0.1"], folder=folder)


@pytest.fixture(scope="module")
def site():
    with run_path(str(EXAMPLE / "courier_site.py"))["serving"]() as site:
        yield site


def test_its_tools_are_repeatable_untrusted_and_keep_off_the_disk(browser):
    assert all(tool.repeatable and tool.untrusted for tool in browser)
    effects = {tool.name.removeprefix("browser."): tool.effect for tool in browser}
    assert [effects[name] for name in ("snapshot", "wait_for", "click")] == ["read", "idempotent", "write"]
    assert "run_code_unsafe" not in effects and len(effects) == 20
    problems = Agent(browser, store=":memory:").check("answer(browser.snapshot(filename='page.txt'))")
    assert [problem.code for problem in problems] == ["unknown-argument"]


def test_pages_values_pictures_and_uploads(browser, site):
    agent = Agent(browser, store=":memory:")
    plan = f"""
page = browser.navigate({site.url!r})
browser.evaluate("() => {{ document.body.innerHTML = '<input type=file>' }}")
browser.click("input")
browser.file_upload(["label.txt"])
uploaded = browser.evaluate("async () => [await document.querySelector('input').files[0].text()]")
answer([page, uploaded, browser.take_screenshot()])
"""
    run = agent.run(plan=plan)
    assert run.status == "done", run.error
    page, uploaded, picture = run.answer
    assert 'textbox "Full name" [ref=' in page and uploaded == ["This way up"] and picture.data.startswith(b"\x89PNG")
    assert "outside the folder" in agent.run(plan="answer(browser.file_upload(['../label.txt']))").error
    assert "protected" in agent.run(plan="answer(browser.file_upload(['.env']))").error


def test_an_error_that_a_page_gives_is_a_value(browser):
    run = Agent(browser, store=":memory:").run(plan="answer(browser.evaluate('() => ({error: 404})'))")
    assert run.answer == {"error": 404}


def test_only_the_hosts_named_can_be_reached(browser, site):
    by_another_name = site.url.replace("127.0.0.1", "localhost")
    plan = f"""
try:
    browser.navigate({by_another_name!r})
except Exception as error:
    answer([str(error), browser.navigate({site.url!r})])
answer(None)
"""
    refusal, page = Agent(browser, store=":memory:").run(plan=plan).answer
    assert "ERR_NAME_NOT_RESOLVED" in refusal and "\x1b" not in refusal and "Full name" in page


def test_an_error_is_a_refusal_only_if_the_page_was_not_touched(browser, site):
    def call(name, **arguments):
        return asyncio.run(next(each for each in browser if each.name == f"browser.{name}")(**arguments))

    call("navigate", url=site.url)
    for name, arguments in [
        *(("click", {"target": target}) for target in ("e999", "#absent", "input", None)),
        ("handle_dialog", {"accept": True}),
        ("file_upload", {"paths": [".env"]}),
        ("navigate", {"url": site.url.replace("127.0.0.1", "localhost")}),
    ]:
        with pytest.raises(Refused):
            call(name, **arguments)
    absent = {"name": "a", "type": "textbox", "target": "#absent", "value": ""}
    for name, arguments in [("evaluate", {"function": "() => { throw 'late' }"}), ("fill_form", {"fields": [absent]})]:
        with pytest.raises(ToolError) as raised:
            call(name, **arguments)
        assert not isinstance(raised.value, Refused)


def test_a_plan_is_made_from_what_the_page_shows(browser, site):
    model = ScriptedModel([f"replan('See the form', browser.navigate({site.url!r}))", "answer('seen')"])
    assert Agent(browser, model=model, store=":memory:").run("Look at the form").answer == "seen"
    assert "Full name" in model.prompts[-1]


@pytest.mark.parametrize("task", MINIWOB["PLANS"])
def test_a_written_plan_earns_the_reward_of_miniwob(browser, installed, task):
    with MINIWOB["serving"](installed) as pages:
        reward, run = asyncio.run(MINIWOB["episode"](browser, pages, task, seed=3, seconds=600))
    assert (reward, run.error) == (1, None)


def test_the_example_books_a_parcel_and_leaves_no_browser(on_the_path, tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path.parent)}
    ended = subprocess.run([sys.executable, EXAMPLE / "run.py"], env=environment, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    *_, received, answer = ended.stdout.splitlines()
    assert answer == "Booked as PK-1001, for 21 EUR."
    assert received.count("PK-") == 1 and "\"12 Rue d'Alsace\", 'town': 'Besançon'" in received
    commands = [each.info["cmdline"] or [] for each in psutil.process_iter(["cmdline"])]
    assert not any(f"{tmp_path.parent}/{name}" in str(commands) for name in ("playwright", "surefoot-browser"))


def test_what_is_missing_or_wrong_is_named(on_the_path, monkeypatch):
    with pytest.raises(SurefootError, match="is not a host"):
        browser_tools(hosts=["a.test, EXCLUDE *"])
    monkeypatch.setenv("PATH", "")
    with pytest.raises(SurefootError, match="needs Chromium or Chrome"):
        browser_tools()


def test_no_scope_has_another_s_cookies_or_page(browser, site):
    agent = Agent(browser, store=":memory:")
    visit, cookies = f"page = browser.navigate({site.url!r})\n", "browser.evaluate('() => document.cookie')"
    agent.run(plan=visit + "answer(browser.evaluate(\"() => document.cookie = 'who=ann'\"))", scope="ann")
    assert agent.run(plan="answer(browser.evaluate('() => location.href'))", scope="bob").answer == "about:blank"
    page, of_bob = agent.run(plan=f"{visit}answer([page, {cookies}])", scope="bob").answer
    assert "Full name" in page and "who=ann" not in of_bob
    assert "who=ann" in agent.run(plan=f"answer({cookies})", scope="ann").answer
