import asyncio
import math
import subprocess
import sys
import threading
from datetime import date
from typing import Annotated

import pytest
from langchain_core import tools as lc
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.documents import Document
from langchain_core.runnables import RunnableConfig
from pydantic import AfterValidator, BaseModel, Field

from surefoot import Agent, Refused, SurefootError, adapt, tool
from surefoot.loading import load_tools
from surefoot.testing import ScriptedModel


def run(plan, *tools):
    return Agent(tools, store=":memory:").run(plan=plan)


@lc.tool(parse_docstring=True)
def stock(item: str, reserved: int = 0) -> int:
    """Units in stock.

    Args:
        item: Its name in the catalogue.
        reserved: How many to leave out.
    """
    return 12 - reserved


def test_a_tool_keeps_its_name_words_and_types_and_is_a_write():
    [adapted] = adapt(stock)
    assert (adapted.name, adapted.description, adapted.effect) == ("stock", "Units in stock.", "write")
    assert adapted.parameters["properties"]["item"]["description"] == "Its name in the catalogue."
    assert adapted.returns == {"type": "integer"}
    assert adapted(item="fig") == 12
    assert run('answer([stock("fig") + 1, stock(item="fig", reserved=2)])', stock).answer == [13, 10]
    assert Agent([stock]).check("answer(stock(item=3))")[0].code == "wrong-type"


def test_options_are_given_with_tool_or_adapt_or_come_from_mcp_annotations():
    assert tool(stock, effect="read", name="level").effect == "read"
    assert [each.approval for each in adapt([stock], approval=True)] == [True]
    assert tool(stock.model_copy(update={"metadata": {"readOnlyHint": True}})).effect == "read"
    assert tool(stock.model_copy(update={"metadata": {"openWorldHint": True}})).untrusted and not tool(stock).untrusted
    with pytest.raises(SurefootError, match="Did you mean 'effect'"):
        adapt(stock, efect="read")
    with pytest.raises(SurefootError, match="LangChain or Pydantic AI"):
        adapt("stock")


class Counter(lc.BaseTool):
    name: str = "count"
    description: str = "Count up."
    total: int = 0

    def _run(self, by: int, run_manager=None) -> int:
        self.total += by
        return self.total


class AsyncOnly(lc.BaseTool):
    name: str = "shout"
    description: str = "Shout."

    def _run(self, text: str):
        raise NotImplementedError

    async def _arun(self, text: str):
        return text.upper()


class Kit(lc.BaseToolkit):
    def get_tools(self):
        return [Counter(), AsyncOnly()]


def test_every_way_of_making_a_tool_works():
    @lc.tool
    async def later(seconds: float, config: RunnableConfig) -> str:
        """Wait."""
        await asyncio.sleep(seconds)
        return "42"

    @lc.tool(response_format="content_and_artifact")
    def search(query: str) -> tuple[str, list]:
        """Search."""
        return "one hit", [object()]

    oldest = lc.Tool("reverse", lambda text: text[::-1], "Reverse a text.")
    schema = {"type": "object", "properties": {"context": {"type": "string"}}}
    raw = lc.StructuredTool(name="get-context", description="Echo.", args_schema=schema, func=lambda **given: given)
    plan = 'answer([count(2), count(3), shout("a"), later(0), search("x"), reverse("abc"), get_context(context="c")])'
    assert run(plan, Kit(), later, search, oldest, raw).answer == [2, 5, "A", "42", "one hit", "cba", {"context": "c"}]


def test_one_tools_result_fits_the_next_ones_parameter():
    class Delivery(BaseModel):
        day: date
        boxes: int = Field(gt=0)

    @lc.tool
    def next_delivery() -> Delivery:
        """The next delivery."""
        return Delivery(day=date(2026, 3, 1), boxes=2)

    @lc.tool
    def describe(delivery: Delivery) -> list[Document]:
        """Describe it."""
        return [Document(f"{delivery.boxes} in {delivery.day:%B}")]

    plan = 'answer(describe(next_delivery())[0]["page_content"])'
    assert run(plan, next_delivery, describe).answer == "2 in March"


@pytest.mark.parametrize("handling", [False, True, lambda error: f"Sorry: {error}"])
def test_an_error_fails_the_step_even_if_the_tool_turns_it_into_text(handling):
    def find(name: str) -> int:
        if name != "fig":
            raise lc.ToolException("no such item")
        return 7

    finder = lc.StructuredTool.from_function(find, description="Find.", handle_tool_error=handling)
    ran = run('answer([find("fig"), find("yak")])', finder)
    assert (ran.status, ran.steps[0].result) == ("failed", 7)
    assert "no such item" in ran.steps[1].error


@pytest.mark.parametrize("is_handled", [False, True])
def test_only_what_is_known_to_have_done_nothing_is_a_refusal(is_handled):
    class Receipt(BaseModel):
        id: int

    def pay(amount: Annotated[int, AfterValidator(math.isqrt)]) -> None:
        if amount == 0:
            raise lc.ToolException("Nothing to pay.")
        if amount == 1:
            raise lc.ToolException("The bank hung up.") from ConnectionResetError()
        Receipt()

    handling = {"handle_tool_error": is_handled, "handle_validation_error": is_handled}
    adapted = tool(lc.StructuredTool.from_function(pay, description="Pay.", **handling))
    for amount in (-1, 0):
        with pytest.raises(Refused):
            adapted(amount=amount)
    for amount, cause in ((1, "ConnectionResetError"), (4, "ValidationError")):
        with pytest.raises((lc.ToolException, ValueError)) as raised:
            adapted(amount=amount)
        error = raised.value
        while error.__cause__:
            error = error.__cause__
        assert type(error).__name__ == cause


def test_a_result_is_declared_and_refused_as_that_of_any_tool():
    @lc.tool
    def today() -> date:
        """Today."""
        return date(2026, 3, 1)

    odd = lc.Tool("odd", lambda _: object(), "Something odd.")
    model = ScriptedModel(["answer(today().month)"])
    assert Agent([today], model=model, store=":memory:").run("Which month is it?").answer == 3
    assert "def today() -> date" in model.prompts[0]
    assert "type object has no JSON form" in run('answer(odd(""))', odd).error


def test_injected_arguments_are_not_the_plans_to_give_and_callbacks_still_fire():
    started = []

    class Listener(BaseCallbackHandler):
        def on_tool_start(self, serialized, input_str, **_):
            started.append(serialized["name"])

    @lc.tool
    def whoami(call: Annotated[str, lc.InjectedToolCallId], user: Annotated[str, lc.InjectedToolArg] = "guest") -> list:
        """Who is calling."""
        return [user, len(call)]

    whoami.callbacks = [Listener()]
    assert (run("answer(whoami())", whoami).answer, started) == (["guest", 32], ["whoami"])
    assert Agent([whoami]).check('answer(whoami(user="admin"))')[0].code == "unknown-argument"


def test_blocking_reads_overlap():
    together = threading.Barrier(20, timeout=60)

    @lc.tool
    def meet(n: int) -> int:
        """Wait for the others."""
        together.wait()
        return n

    assert run("answer(sum([meet(n) for n in range(20)]))", tool(meet, effect="read")).answer == 190


def test_a_tools_file_offers_foreign_tools_but_not_those_that_it_has_wrapped(tmp_path):
    (tmp_path / "tools.py").write_text(
        """
import pydantic_ai as ai
from langchain_core.tools import BaseTool, BaseToolkit, Tool
from surefoot import tool

plain, wipe, _private = (Tool(name, str, "") for name in ("plain", "wipe", "private"))
careful = tool(wipe, name="wipe_carefully", approval=True)
listed = [plain]

class Kit(BaseToolkit):
    prefix: str
    def get_tools(self):
        return [Tool(f"{self.prefix}_{verb}", str, "") for verb in ("get", "drop")]

whole, picked_from = Kit(prefix="a"), Kit(prefix="b")
picked = picked_from.get_tools()[:1]

def refund(): ...
def delete(): ...
single = ai.Tool(refund)
everything = ai.FunctionToolset([single, delete])
offered = everything.filtered(lambda ctx, tool: tool.name != "delete").prefixed("shop")
"""
    )
    names = {each.name for each in load_tools(tmp_path / "tools.py").tools}
    assert names == {"plain", "wipe_carefully", "a_get", "a_drop", "b_get", "shop_refund"}


def test_no_foreign_library_is_imported_for_those_who_use_none():
    code = (
        "import sys, surefoot; surefoot.Agent([lambda: 1], store=':memory:').run(plan='answer(1)'); "
        "print({'langchain_core', 'pydantic_ai', 'opentelemetry', 'yaml', 'mcp'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
