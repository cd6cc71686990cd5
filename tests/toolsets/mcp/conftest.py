import gc
import os
import sys
from pathlib import Path

import psutil
import pytest
from support import unavailable

from surefoot import Agent
from surefoot.toolsets.mcp import mcp_tools


class Plain:
    """The hand-written server, with its records in one folder."""

    def __init__(self, folder):
        self.folder = folder

    def entry(self, *quirks, **more):
        script = str(Path(__file__).with_name("plain_server.py"))
        return {"command": sys.executable, "args": ["-I", "-S", script, str(self.folder), *quirks], **more}

    def tools(self, *quirks, **more):
        return mcp_tools({"plain": self.entry(*quirks, **more)})

    def agent(self, *quirks, **more):
        return Agent(self.tools(*quirks, **more), store=self.folder / "runs.db")

    def lines(self, name):
        return (self.folder / name).read_text().splitlines() if (self.folder / name).exists() else []

    def running(self):
        return [pid for pid in map(int, self.lines("pids")) if is_running(pid)]


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture
def plain(tmp_path):
    return Plain(tmp_path)


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    return Plain(tmp_path_factory.mktemp("plain")).agent()


@pytest.fixture(scope="module", autouse=True)
def _drop_servers():
    yield
    gc.collect()


@pytest.fixture(scope="session")
def installed():
    folder = Path(os.environ.get("SUREFOOT_TEST_SERVERS", "")).absolute()
    if not (folder / "pages" / "miniwob").is_dir():
        unavailable("run .ci/mcp-servers FOLDER, and set SUREFOOT_TEST_SERVERS to that folder")
    return folder
