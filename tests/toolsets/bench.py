import uuid

import pytest

from surefoot.errors import Refused, SurefootError
from surefoot.tools.context import ToolContext


class Bench:
    """Sync tools, called as the engine would call them."""

    def __init__(self, tools):
        self.tools = {tool.name: tool for tool in tools}
        self.told = []  # The notes of the last call.

    def call(self, name, *args, key=None, **kwargs):
        context = kwargs.pop("context", None) or ToolContext(key or uuid.uuid4().hex, "run", "step", str)
        self.told = context._notes
        return self.tools[name](*args, **kwargs, **({} if name == "list_files" else {"context": context}))

    def refusal(self, name, *args, **kwargs):
        with pytest.raises((SurefootError, Refused)) as caught:
            self.call(name, *args, **kwargs)
        assert "\n" not in str(caught.value)
        return str(caught.value)
