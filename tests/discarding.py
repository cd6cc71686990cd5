"""A plan whose reads run ahead of an `assert` that then fails."""

import threading

from surefoot import ToolContext, tool

MARKER = "Bo earns 90"
PLAN = "assert allowed()\npay = salary()\nanswer(spelled(pay))"


def tools_that_read_ahead(fails=False, go_on=None):
    """`allowed` returns once `spelled` is called, and `go_on` is set."""
    has_read = threading.Event()

    def allowed() -> bool:
        return not (has_read.wait(60) and (go_on is None or go_on.wait(60)))

    def salary(context: ToolContext) -> str:
        context.note(MARKER)
        return MARKER

    def spelled(text: str) -> str:
        has_read.set()
        if fails:
            raise ValueError(text)
        return text

    return [tool(each, effect="read") for each in (allowed, salary, spelled)]
