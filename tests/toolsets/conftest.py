import uuid

import pytest

from surefoot.errors import SurefootError
from surefoot.tools.context import ToolContext


class Bench:
    """Sync tools, called as the engine would call them."""

    def __init__(self, tools):
        self.tools = {tool.name: tool for tool in tools}

    def call(self, name, *args, **kwargs):
        if name != "read_lines":
            kwargs.setdefault("context", ToolContext(uuid.uuid4().hex, "run", "step", str))
        return self.tools[name](*args, **kwargs)

    def refusal(self, name, *args, **kwargs):
        with pytest.raises(SurefootError) as caught:
            self.call(name, *args, **kwargs)
        assert "\n" not in str(caught.value)
        return str(caught.value)


@pytest.fixture
def bench():
    return Bench


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "my project").mkdir()
    return tmp_path / "my project"
