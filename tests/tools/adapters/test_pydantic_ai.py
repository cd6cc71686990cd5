import asyncio
import math
from dataclasses import dataclass
from datetime import date
from typing import Annotated

import pydantic_ai as ai
import pytest
from pydantic import AfterValidator, BaseModel
from pydantic_ai.tools import ToolAnnotations

from surefoot import Agent, Approve, Deny, Image, Refused, SurefootError, adapt, tool


def agent_of(*tools):
    return Agent(tools, store=":memory:")


class Order(BaseModel):
    item: str
    due: date


def place(order: Order) -> Order:
    """Place an order."""
    return order.model_copy(update={"item": f"{order.item} in {order.due:%B}"})


def double(n: int) -> int:
    """Twice as many.

    Args:
        n: How many.
    """
    if n < 0:
        raise ai.ModelRetry("Give a number above zero.")
    return 2 * n


def test_tools_and_toolsets_work_as_they_are():
    echo = ai.Tool.from_schema(lambda **given: given, "echo", "Echo.", {"type": "object"})
    toolset = ai.CombinedToolset([ai.FunctionToolset([place]).prefixed("shop"), ai.FunctionToolset([echo])])
    run = agent_of(ai.Tool(double), toolset).run(
        plan='answer([double(2), shop_place("figs", "2026-03-01"), echo(a=1)])'
    )
    assert run.answer == [4, {"item": "figs in March", "due": date(2026, 3, 1)}, {"a": 1}]
    assert {step.effect for step in run.steps} == {"write"}


@pytest.mark.parametrize(("open_world", "untrusted"), [(None, True), (True, True), (False, False)])
def test_a_tool_of_an_mcp_server_is_untrusted_unless_its_world_is_closed(open_world, untrusted):
    hints, metadata = ToolAnnotations(open_world=open_world), {"meta": None, "annotations": None}
    assert tool(ai.Tool(double, annotations=hints, metadata=metadata)).untrusted == untrusted
    assert tool(ai.Tool(double, annotations=hints)).untrusted == bool(open_world)


def test_what_a_tool_declares_becomes_its_options():
    declared = tool(ai.Tool(double, annotations=ToolAnnotations(read_only=True), sequential=True))
    assert (declared.effect, declared.max_parallel, declared.returns) == ("read", 1, {"type": "integer"})
    assert declared.parameters["properties"]["n"]["description"] == "How many."
    assert tool(ai.Tool(double), effect="idempotent").effect == "idempotent"
    assert adapt(ai.Tool(double, prepare=lambda ctx, definition: None)) == []
    with pytest.raises(SurefootError, match="adapt"):
        tool(ai.FunctionToolset([double, place]), effect="read")


def test_a_request_to_retry_fails_the_step_with_its_words():
    def small(ctx, n):
        if n > 9:
            raise ai.ModelRetry("Too many.")

    agent = agent_of(ai.Tool(double, args_validator=small))
    assert agent.run(plan="answer(double(-1))").steps[0].error == "Give a number above zero."
    assert agent.run(plan="answer(double(10))").steps[0].error == "Too many."


def test_only_what_is_known_to_have_done_nothing_is_a_refusal():
    def pay(amount: Annotated[int, AfterValidator(math.isqrt)]) -> None:
        if amount == 0:
            raise ai.ModelRetry("Nothing to pay.")
        try:
            {}["receipt"]
        except KeyError:
            raise ai.ModelRetry("The bank's reply has no receipt.") from None

    adapted = tool(ai.Tool(pay))
    assert adapted.function.source.function is pay
    for amount, kind in ((-1, Refused), (0, Refused), (1, ai.ModelRetry)):
        with pytest.raises(kind):
            asyncio.run(adapted(amount=amount))


def test_a_result_is_copied_in_the_thread_of_its_tool():
    def page(n: int) -> list[int]:
        buffer[:] = [n]
        return buffer

    buffer = []
    [adapted] = adapt(ai.CombinedToolset([ai.FunctionToolset([page]).prefixed("a")]))
    assert [asyncio.run(adapted(n=n)) for n in (1, 2)] == [[1], [2]]


def test_the_fields_of_a_lone_model_take_values_as_they_are():
    def today() -> date:
        return date(2026, 3, 1)

    run = agent_of(today, ai.Tool(place)).run(plan='answer(place("figs", today())["due"].month)')
    assert run.answer == 3


def test_a_tool_made_from_a_schema_is_held_to_it():
    schema = {"type": "object", "properties": {"ids": {"type": "array", "maxItems": 1}}}
    echo = ai.Tool.from_schema(lambda **given: given, "echo", "Echo.", schema)
    assert "maxItems=1" in agent_of(echo).run(plan="answer(echo(ids=tuple(range(2))))").error


def test_a_model_spread_into_a_lone_model_keeps_its_unset_fields():
    class Change(BaseModel):
        name: str | None = None
        status: str = "open"
        email: str | None = None

    def draft() -> Change:
        return Change(name="New")

    def apply(change: Change) -> dict:
        return change.model_dump(exclude_unset=True)

    assert agent_of(ai.Tool(draft), ai.Tool(apply)).run(plan="answer(apply(**draft()))").answer == {"name": "New"}


def test_deps_reach_the_run_context_and_their_lack_is_explained():
    @dataclass
    class Shop:
        owner: str

    def owner(ctx: ai.RunContext[Shop], greeting: str) -> str:
        return f"{greeting}, {ctx.deps.owner} ({ctx.tool_name})"

    plan = 'answer(owner("Hello"))'
    assert agent_of(*adapt(owner, deps=Shop("Ada"))).run(plan=plan).answer == "Hello, Ada (owner)"
    assert "deps=" in agent_of(owner).run(plan=plan).error


@pytest.mark.parametrize("way", ["flag", "toolset", "raised"])
def test_each_way_of_asking_for_approval_waits_for_a_person(way):
    paid = []

    def refund(ctx: ai.RunContext, amount: int) -> int:
        if way == "raised" and not ctx.tool_call_approved:
            raise ai.ApprovalRequired
        paid.append(amount)
        return amount

    toolset = ai.FunctionToolset([ai.Tool(refund, requires_approval=way == "flag")])
    agent = agent_of(toolset.approval_required() if way == "toolset" else toolset)
    for decision, status, expected in [(Deny(), "failed", []), (Approve(), "done", [500])]:
        run = agent.run(plan="answer(refund(500))")
        [request] = run.pending
        assert (request.kind, request.tool, request.arguments, paid) == ("step", "refund", {"amount": 500}, [])
        agent.decide(run.id, request.id, decision)
        assert (agent.resume(run.id).status, paid) == (status, expected)


def test_a_write_that_times_out_is_in_doubt():
    async def hang() -> None:
        await asyncio.Event().wait()

    run = agent_of(ai.Tool(hang, timeout=0.01)).run(plan="answer(hang())")
    assert [request.kind for request in run.pending] == ["in_doubt"]


def test_rich_results_become_values():
    def chart() -> ai.BinaryContent:
        return ai.BinaryContent(b"\x89PNG", media_type="image/png")

    def total() -> ai.ToolReturn[int]:
        return ai.ToolReturn(3, content="For the model alone.")

    run = agent_of(ai.FunctionToolset([chart, total])).run(plan="answer([chart(), total() + 1])")
    assert run.answer == [Image(b"\x89PNG"), 4]


def test_a_toolset_with_a_session_is_entered_once_for_all_calls_and_left_at_the_end():
    log = []

    class Connected(ai.WrapperToolset):
        async def __aenter__(self):
            log.append(("enter", asyncio.current_task()))
            return self

        async def __aexit__(self, *_):
            log.append(("leave", asyncio.current_task()))

    agent = agent_of(*adapt(Connected(ai.FunctionToolset([double])), effect="read"))
    log.clear()  # It was entered to list its tools.
    assert asyncio.run(agent.arun(plan="answer(double(sum([double(n) for n in range(5)])))")).answer == 40
    task = log[0][1]
    assert log == [("enter", task), ("leave", task)]
