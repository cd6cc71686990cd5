import uuid

import pytest

from surefoot.errors import SurefootError
from surefoot.tools.context import ToolContext


class Bench:
    """Sync tools, called as the engine would call them."""

    def __init__(self, tools):
        self.tools = {tool.name: tool for tool in tools}

    def call(self, name, *args, key=None, **kwargs):
        if name not in ("list_files", "read_file", "read_lines"):
            kwargs.setdefault("context", ToolContext(key or uuid.uuid4().hex, "run", "step", str))
        return self.tools[name](*args, **kwargs)

    def refusal(self, name, *args, **kwargs):
        with pytest.raises(SurefootError) as caught:
            self.call(name, *args, **kwargs)
        assert "\n" not in str(caught.value)
        return str(caught.value)
