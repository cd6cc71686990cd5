"""From a model's reply to a run: finding, checking and repairing the plan."""

import asyncio
import re
import threading

import pytest
from mock_provider import Reply

from surefoot import Agent, Tool, tool
from surefoot.testing import ScriptedModel


@pytest.fixture
def log():
    return []


@pytest.fixture
def tools(log):
    @tool(effect="read")
    def price(item: str) -> int:
        """An item's price."""
        log.append(("price", item))
        return len(item)

    @tool
    def buy(item: str) -> str:
        log.append(("buy", item))
        return f"bought {item}"

    return [price, buy]


def run_with(tools, *replies, goal="Do it", **options):
    model = ScriptedModel(replies)
    return Agent(tools, model=model, store=":memory:", **options).run(goal), model


@pytest.mark.parametrize(
    "reply",
    [
        'I will look.\n```python\np = price("fig")\nanswer(p)\n```\nThat should do.',
        'p = price("fig")\nanswer(p)',
        'p = price("fig")\\nanswer(p)',
    ],
)
def test_the_plan_is_found_and_runs(tools, reply):
    run, _ = run_with(tools, reply)
    assert (run.answer, run.usage.model_calls) == (3, 1)


@pytest.mark.parametrize("finish", ["stop", "length"])
def test_a_plan_that_is_cut_cleanly_changes_nothing(tools, log, finish, serve):
    six = [f'buy("item {number}")\n' for number in range(6)]
    with serve("openai-chat", [Reply("```python\n" + "".join(six[:4]), finish=finish), "answer(0)"]) as provider:
        run = Agent(tools, model=provider.model, store=":memory:").run("Buy six")
    assert (run.status, log) == ("done", [])
    assert "cut off" in provider.requests[1].text
    assert "cut off" not in provider.requests[0].text


class Trickle(ScriptedModel):
    """Writes a line at a time, and after each lets the engine do all that it can."""

    def __init__(self, replies, until=lambda: True):
        super().__init__(replies)
        self.until = until

    async def complete(self, request, on_text=None):
        reply = await super().complete(request)
        for line in reply.text.splitlines(keepends=True):
            if line.startswith("answer"):
                async with asyncio.timeout(10):
                    while not self.until():
                        await asyncio.sleep(0.001)
            on_text(line)
            await asyncio.sleep(0.01)
        return reply


def test_reads_start_while_the_plan_streams_and_changes_do_not(tools, log):
    seen = []

    def reads_are_done():
        seen[:] = log
        return len(log) == 2

    model = Trickle(
        ['```python\na = price("fig")\nb = price("x" * a)\nbuy("fig")\nprice("pear")\nanswer(b)\n```'], reads_are_done
    )
    run = Agent(tools, model=model, store=":memory:").run("Buy a fig")
    assert seen == [("price", "fig"), ("price", "xxx")]
    assert log == [*seen, ("buy", "fig"), ("price", "pear")]
    assert run.answer == 3


def test_a_loop_does_not_start_before_its_body_is_whole(tools, log):
    model = Trickle(['for item in ["a", "b"]:\n    price(item)\n    break\nanswer(0)'])
    Agent(tools, model=model, store=":memory:").run("Look")
    assert log == [("price", "a")]


@pytest.mark.parametrize(
    ("begun", "rest", "early"),
    [
        ('for _ in range(price("a")):\n', "    pass\n", "a"),
        ('if price("a") > 5:\n    price("b")\nelif price("c"):\n', "    pass\n", "ac"),
        ('for x in "ab":\n    price(x)\n', '    buy("b")\n', "a"),
        ('for x in "abc":\n    if x == "a":\n        continue\n    price(x)\n', "    break\n", "b"),
        ('for x in ["ab", "cd"]:\n    for y in x:\n        price(y)\n', "        buy(y)\n", "a"),
        ('for x in ["ab", "cd"]:\n    for y in x:\n        price(y)\n    z = 1\n', "    break\n", "ab"),
        ('for x in "ab":\n\tprice(x)\n', "\tbreak\n", "a"),
        ('for x in "ab":\n    price(x)\nz', " = 1\n", "ab"),
    ],
)
def test_an_unfinished_block_makes_the_reads_that_no_later_line_can_spoil(tools, log, begun, rest, early):
    seen = []

    class Pausing(ScriptedModel):
        async def complete(self, request, on_text=None):
            for character in f"```python\n{begun}":
                on_text(character)
            async with asyncio.timeout(10):
                while len(log) < len(early):
                    await asyncio.sleep(0.001)
            await asyncio.sleep(0.03)
            seen.extend(item for _, item in log)
            return await super().complete(request)

    run = Agent(tools, model=Pausing([f"{begun}{rest}answer(1)"]), store=":memory:").run("Look")
    assert "".join(sorted(seen)) == early
    assert {step.status for step in run.steps} == {"done"}
    assert len(log) == len(run.steps)


def test_a_draft_in_think_tags_never_runs(tools, log):
    reply = '<think>\n```python\nprice("draft")\nbuy("draft")\nanswer(0)\n```\n</think>\n'
    reply += '```python\nanswer(price("real"))\n```'
    run = Agent(tools, model=Trickle([reply]), store=":memory:").run("Look")
    assert (run.answer, log) == (4, [("price", "real")])


def test_reads_of_a_rejected_draft_are_kept_if_the_repair_wants_them(tools, log):
    replies = ['a = price("fig")\nb = price("kiwi")\nanswer(c)', 'a = price("fig")\nb = price("pear")\nanswer(a + b)']
    run = Agent(tools, model=Trickle(replies, lambda: len(log) >= 2), store=":memory:").run("Look")
    assert sorted(log) == [("price", "fig"), ("price", "kiwi"), ("price", "pear")]
    assert {step.arguments["item"]: step.status for step in run.steps} == {
        "fig": "done",
        "kiwi": "discarded",
        "pear": "done",
    }


@pytest.mark.parametrize(
    "reply",
    [
        'First:\n```python\nbuy("fig")\n```\nThen:\n```python\nbuy("pear")\nanswer(1)\n```',
        '```python\nbuy("fig")\nanswer(1)\n```\nIf that fails:\n```python\ngive_up("no")\n```',
    ],
)
def test_a_plan_in_pieces_is_asked_for_again(tools, log, reply):
    run, model = run_with(tools, reply, "answer(2)")
    assert (run.answer, log) == (2, [])
    assert "more than one block" in model.prompts[1]


def test_small_talk_takes_one_call_and_no_step(tools):
    run, _ = run_with(tools, 'answer("You are welcome!")', goal="Hi, thanks!")
    assert (run.status, run.answer, run.steps, run.usage.model_calls) == ("done", "You are welcome!", [], 1)


def test_a_promise_with_no_plan_is_asked_about_again(tools):
    run, model = run_with(tools, "I will look up the price.", 'answer(price("fig"))')
    assert run.answer == 3
    assert "holds no plan" in model.prompts[1]
    assert run_with(tools, *["I will look it up."] * 9)[0].status == "failed"


def test_no_invented_tool_runs():
    def add(a: int, b: int) -> int:
        return a + b

    run, model = run_with([add], "answer(get_time())", 'give_up("No tool tells the time.")', goal="What time is it?")
    assert (run.status, run.error, run.steps) == ("failed", "No tool tells the time.", [])
    assert "No tool is named 'get_time'. The tools are: add." in model.prompts[1]


def test_tools_with_awkward_names_can_each_be_called():
    names = ["get-sum", "get.sum", "get_sum", "import", "long_" * 18]
    schema = {"type": "object", "properties": {"from": {"type": "string"}}, "required": ["from"]}
    tools = [
        Tool.from_schema(name, "", schema, lambda name=name, **given: (name, given), effect="read") for name in names
    ]

    def plan(prompt):
        stubs = re.findall(r"^def ([\w.]+)\((\w+): str\)", prompt, re.MULTILINE)
        return "answer([" + ", ".join(f'{name}({parameter}="x")' for name, parameter in stubs) + "])"

    forwards, backwards = run_with(tools, plan)[0], run_with(tools[::-1], plan)[0]
    assert sorted(forwards.answer) == [(name, {"from": "x"}) for name in sorted(names)]
    assert forwards.plan == backwards.plan
    catalog = Agent(tools, store=":memory:")._setup.catalog
    assert (
        len({catalog.wire_name(each) for each in tools if re.fullmatch(r"[\w-]{1,64}", catalog.wire_name(each))}) == 5
    )


def test_a_variable_does_not_hide_a_tool(tools):
    assert run_with(tools, 'price = price("fig")\nanswer([price, price("pear")])')[0].answer == [3, 4]


def test_many_steps_cost_one_model_call(tools):
    run, _ = run_with(tools, 'answer(len([buy("x" * price(str(n))) for n in range(200)]))')
    assert (len(run.steps), run.usage.model_calls) == (400, 1)


def test_the_prefix_of_the_prompt_is_the_same_for_every_goal_and_round(tools):
    model = ScriptedModel(["nonsense(", 'assert price("a") > 5\nanswer(1)', "answer(2)", "answer(3)"])
    agent = Agent(tools, model=model, store=":memory:", instructions="Be thrifty.")
    assert [agent.run("One goal").answer, agent.run("Another").answer] == [2, 3]
    (system,) = {request.system for request in model._requests}
    assert all(part in system for part in ("def price(item: str) -> int:", "An item's price.", "Be thrifty."))


def test_the_plan_streams_over_http(serve):
    read = threading.Event()
    signalling = tool(lambda: read.set(), name="look", effect="read")
    reply = Reply("```python\nlook()\nanswer(1)\n```", hold=read, hold_after=2)
    with serve("anthropic", [reply]) as provider:
        run = Agent([signalling], model=provider.model, store=":memory:").run("Look")
    assert (run.answer, len(run.steps), run.usage.input_tokens) == (1, 1, 11)
