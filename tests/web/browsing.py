"""A real browser and a site for it. The browser lasts for one file, as Playwright keeps an event loop running."""

import asyncio
import re
import shutil
import socket
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module

import pytest
from mock_provider import Reply
from support import unavailable
from views.orchard import TOOLS, agent_with

from surefoot import Agent
from surefoot.testing import ScriptedModel

TOKEN = "a-token-for-the-tests"
PATIENCE = 60_000  # Milliseconds.
QUIET = [f"--disable-{each}" for each in ("gpu", "quic", "sync", "background-networking", "component-update")]


def needed(module):
    try:
        return import_module(module)
    except ImportError:
        unavailable(f"install the test group and the web extra for {module}")


def expect(target):
    return needed("playwright.sync_api").expect(target)


@pytest.fixture(scope="module")
def browser():
    api = needed("playwright.sync_api")
    path = shutil.which("chromium") or shutil.which("chromium-browser") or unavailable("chromium is not on the PATH")
    api.expect.set_options(timeout=PATIENCE)
    only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=[*QUIET, only_loopback, "--no-proxy-server"])


@pytest.fixture
def page(browser):
    """It must raise no error, break no rule of its policy, and ask nothing of any other host."""
    with browser.new_context(reduced_motion="reduce") as context:
        context.set_default_timeout(PATIENCE)
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        local = ("http://127.0.0.1:", "file:", "data:", "blob:")
        page.on("request", lambda request: request.url.startswith(local) or faults.append(request.url))
        yield page
    assert faults == []


class Writer(ScriptedModel):
    """Gives the replies that a test has left for it. It stops in the middle of one until its `hold` is set."""

    def __init__(self):
        self.replies = []
        super().__init__(lambda _: self.replies.pop(0))

    async def complete(self, request, on_text=None):
        if isinstance(reply := self.replies[0], Reply):
            on_text("".join(reply.pieces[: reply.hold_after]))
            await asyncio.to_thread(reply.hold.wait, PATIENCE / 1000)
            self.replies[0], on_text = reply.text, None
        return await super().complete(request, on_text)


@dataclass
class Site:
    url: str
    store: str
    model: Writer

    def open(self, page, path="/"):
        page.goto(f"{self.url}?token={TOKEN}#{path}")

    def start(self, goal, plan=None, *replies, **options):
        """As another program would."""
        return agent_with(*replies, store=self.store, **options).run(goal, plan=plan)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with serving(TOOLS, tmp_path_factory.mktemp("page")) as served:
        yield served


@contextmanager
def serving(tools, folder, **options):
    """Mounted under a prefix, as in a user's own app."""
    uvicorn, store, model = needed("uvicorn"), str(folder / "runs.db"), Writer()
    app = needed("fastapi").FastAPI()
    agent = Agent(tools, model=model, store=store, approve="writes")
    app.mount("/agent", needed("surefoot.web").create_app(agent, token=TOKEN, **options))
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        yield Site(f"http://127.0.0.1:{listener.getsockname()[1]}/agent/", store, model)
        server.should_exit = True
        thread.join()


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def tab(page, name):
    (link := page.locator(".tabs a", has_text=re.compile(f"^{name}"))).click()
    expect(link).to_have_attribute("aria-current", "page")


def line(page, text):
    return page.locator(".content .line", has_text=text)


def card(page, goal):
    return page.locator(".request", has_text=goal)
