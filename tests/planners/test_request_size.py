"""However large a run grows, each request stays within the model's window and holds the whole goal."""

import re
from functools import cache
from itertools import count

import pytest
from depot import blocks, verdict
from mock_provider import MockProvider, Reply

from surefoot import Agent, Critic, Limits, Specialist, Tool, tool
from surefoot.models.base import ToolCall
from surefoot.models.hosted import HostedModel
from surefoot.models.prompting import Room
from surefoot.testing import ScriptedModel, call

MOST_BYTES = 100_000
FILLERS = {"prose": "plain words and more ", "wide": "在庫を確認😀é", "escapes": '"\\\n\x01\udc80'}
GOAL = "Fetch every page of the ledger, «ни одной не пропуская». " * 12 + "Then stop."


@cache
def many_tools(filler, number):
    def schema(n):
        return {"type": "object", "properties": {f"key{n}": {"type": "string", "description": filler * 2}}}

    return [
        Tool.from_schema(f"widget_{n}", f"Widget {n}. {filler * (40 if n < 40 else 1)}", schema(n), dict)
        for n in range(number)
    ]


def tools_with(filler, number=150, size=200_000):
    text = filler * (size // len(filler.encode(errors="replace")))

    @tool(effect="read")
    def fetch(page: int, note: str = "") -> dict:
        """Fetch a page of the ledger."""
        return {"page": page, "text": text}

    return [fetch, *many_tools(filler.encode(errors="replace").decode(), number)]


def tokens_in(request):
    """As a poor tokenizer counts: a token for each short run of letters, and one for every other byte."""
    parts = [request.system, *(f"{each.name} {each.description} {each.parameters}" for each in request.tools)]
    for message in request.messages:
        parts += [message.text, *(f"{each.name} {each.arguments}" for each in message.calls)]
    return sum(8 + len(re.findall(rb"(?s) ?[a-z]{1,4}|.", part.encode(errors="replace"))) for part in parts)


def model_with(window, replies, small=False):
    model = ScriptedModel(replies)
    model.window, model.small = window, small
    return model


def assert_within_window(model):
    assert max(map(tokens_in, model._requests)) <= model.window * 0.8


def replanning(rounds):
    """Every third round fails, and the others ask to go on."""
    for n in range(rounds):
        ending = f'answer(page{n}["missing"])' if n % 3 == 2 else f'replan("More to do.", page{n}, page{n}["text"])'
        yield f"page{n} = fetch(page={n})\n{ending}"
    yield 'answer("done")'


def test_fifty_rounds_with_2000_tools_and_megabyte_results_stay_within_the_window():
    with MockProvider("anthropic", list(replanning(50))) as provider:
        model = HostedModel(provider.model, provider.env)
        run = Agent(tools_with(FILLERS["wide"], 2000, 1_000_000), model=model, store=":memory:").run(GOAL)
    assert (run.answer, len(provider.requests)) == ("done", 51)
    assert max(len(each.text.encode()) for each in provider.requests) <= model.window * 1.5  # Most bytes are tokens.
    assert all(GOAL in each.text and "def fetch(" in each.text for each in provider.requests)
    assert "page49 = {'page': 49, 'text': '在庫" in provider.requests[-1].text
    assert "Earlier messages are left out" in provider.requests[-1].text


@pytest.mark.parametrize(
    ("window", "small", "filler"),
    [
        (4096, False, "wide"),
        (8192, False, "escapes"),
        (32_000, False, "prose"),
        (4096, True, "wide"),
        (8192, True, "prose"),
    ],
)
def test_replanning_stays_within_a_small_window(window, small, filler):
    first, second, failing, _ = replanning(3)
    last = 'fetch(page=3)\nanswer("done")'
    candidates = [first, first, second, second, failing, last, last]  # Two must agree.
    model = model_with(window, candidates if small else replanning(9), small)
    assert Agent(tools_with(FILLERS[filler]), model=model, store=":memory:").run(GOAL).answer == "done"
    assert_within_window(model)
    assert all(GOAL in prompt and "fetch(" in prompt for prompt in model.prompts)
    assert "missing" in model.prompts[-2 if small else -1]


def heavy_work(filler):
    """The replies, as text or lists of calls, of a run that loads the planner, the critic and both executors."""
    plan = f"""
# {"A long title. " * 3000}
page = fetch(page=0)
gist = think("Sum it up.", page["text"][:100], returns=int)
answer(delegate("Read on.", gist) + page["text"])
"""
    turns = [[("fetch", {"page": 1, "note": filler * 9000})], [("fetch", {"page": n}) for n in range(2, 5)]]
    turns += [[("fetch", f"not JSON {n}") for n in range(70)], [("fetch", {"page": 5})]]
    return [f"oops(\n{filler * 9000}", plan, verdict(), filler * 9000, "1", verdict(), *turns, "done", verdict()]


@pytest.mark.parametrize(("wire", "filler"), [("openai", "wide"), ("openai-chat", "escapes"), ("anthropic", "prose")])
def test_the_planner_and_the_critic_stay_under_100_kb_on_the_wire(wire, filler):
    replies = heavy_work(FILLERS[filler].replace("\udc80", ""))
    script = [Reply(calls=each) if isinstance(each, list) else Reply([each]) for each in replies]
    with MockProvider(wire, script) as provider:
        model = HostedModel(provider.model, provider.env)
        run = Agent(tools_with(FILLERS[filler]), model=model, store=":memory:", critic=Critic(results="think")).run(
            GOAL
        )
    assert (run.status, run.error, len(provider.requests)) == ("done", None, len(replies))
    previews = [each for each in provider.requests if "You carry out one" not in each.text]
    assert len(previews) == 5 and max(int(each.headers["content-length"]) for each in previews) <= MOST_BYTES
    assert GOAL in provider.requests[-1].text


@pytest.mark.parametrize(("window", "filler"), [(4096, "wide"), (8192, "escapes"), (32_000, "prose")])
def test_think_delegate_and_the_critic_stay_within_a_small_window(window, filler):
    replies = heavy_work(FILLERS[filler])
    scripted = [[ToolCall("", *one) for one in each] if isinstance(each, list) else each for each in replies]
    model = model_with(window, scripted)
    run = Agent(tools_with(FILLERS[filler]), model=model, store=":memory:", critic=Critic(results="think")).run(GOAL)
    assert (run.status, run.error) == ("done", None)
    assert_within_window(model)
    assert GOAL in model.prompts[-1]


def test_a_long_react_run_keeps_its_goal_and_its_last_result_and_sums_up_the_rest():
    @tool(effect="read")
    def fetch(page: int) -> str:
        return f"Page {page}: {FILLERS['wide'] * 2000}"

    model = model_with(8192, [*(call("fetch", page=n) for n in range(50)), "done"])
    run = Agent([fetch], model=model, store=":memory:", strategy="react", limits=Limits(delegate_turns=60)).run(GOAL)
    assert run.answer == "done"
    assert_within_window(model)
    assert GOAL in model.prompts[-1] and "Page 49: " in model.prompts[-1]
    assert re.search(r"(\d+) earlier turns are left out. They called fetch \(\1\)", model.prompts[-1])


@pytest.mark.parametrize("strategy", ["tasks", "stepwise", "tree", "graph"])
def test_the_other_strategies_stay_within_the_window_too(strategy):
    numbers, padding = count(), f"# {FILLERS['wide'] * 5000}\n"

    def reply(prompt):
        if "You split a goal" in prompt:
            return f"1. {padding[:200]}"
        if prompt.startswith("You carry out"):
            return padding[:200]
        return "[9]" if "Score each" in prompt else blocks(f"{padding}answer({next(numbers)})")

    model = model_with(8192, reply)
    assert (
        Agent(tools_with(FILLERS["wide"]), model=model, store=":memory:", strategy=strategy).run(GOAL).status == "done"
    )
    assert_within_window(model)
    assert GOAL in model.prompts[-1]


@pytest.mark.parametrize(("strategy", "replies"), [("react", ["done"]), ("tasks", ["NONE", "done"])])
def test_what_a_strategy_tells_of_an_earlier_run_is_shortened_to_fit(strategy, replies):
    model = model_with(2048, replies)
    agent = Agent(model=model, store=":memory:", strategy=strategy)
    earlier = agent.run(FILLERS["wide"] * 500, plan=f"answer({FILLERS['wide'] * 500!r})")
    assert agent.run("Go on.", after=earlier.id).answer == "done"
    assert_within_window(model)


def test_many_wordy_specialists_fit_and_each_is_named():
    team = [Specialist(f"expert{n}", FILLERS["prose"] * 500) for n in range(30)]
    model = model_with(8192, ['answer(delegate("Help."))', "expert7", "done"])
    assert Agent(model=model, specialists=team, store=":memory:").run(GOAL).answer == "done"
    assert_within_window(model)
    assert all(f"expert{n}:" in prompt for n in range(30) for prompt in model.prompts[:2])


@pytest.mark.parametrize("strategy", ["plan", "tasks", "react", "tree"])
@pytest.mark.parametrize("length", [400_000, 1_100_000])
def test_a_goal_that_cannot_fit_is_refused_and_never_cut(strategy, length):
    model = ScriptedModel(["answer(1)"])
    run = Agent(model=model, store=":memory:", strategy=strategy).run("g" * length)
    assert (run.status, model.prompts) == ("failed", [])
    assert "too long" in run.error or "plan_characters" in run.error
    assert len(run.error) < 400


def test_a_text_that_cannot_be_made_short_is_cut_rather_than_dropped():
    text = Room(model_with(1000, [])).fit(lambda size: "start " + "x" * 10_000 + " end", 0.5)
    assert text.startswith("start") and text.endswith("end") and len(text) < 1200


def test_letters_that_make_no_words_take_more_room():
    room = Room(model_with(1000, []))
    assert room.fits("gat tac " * 200) and not room.fits("gattacat" * 200)


# Asking for more tools


@pytest.fixture
def haystack():
    def defrost(freezer: str) -> str:
        """Thaw the ice in a freezer."""
        return "thawed"

    return [*many_tools(FILLERS["prose"], 1000), defrost]


@pytest.mark.parametrize("first", ['replan("need a tool that thaws ice")', 'answer(thaw_freezer("A"))'])
def test_the_planner_is_shown_the_tools_that_it_asks_for_or_guesses_at(haystack, first):
    model = ScriptedModel([first, 'answer(defrost("A"))'])
    assert Agent(haystack, model=model, store=":memory:").run("Sort out unit A.").answer == "thawed"
    assert ["def defrost(" in prompt for prompt in model.prompts] == [False, True]
    assert "of 1,001" in model.prompts[0]


def test_a_delegate_can_look_for_more_tools(haystack):
    model = ScriptedModel([call("find_tools", need="thaw ice"), call("defrost", freezer="A"), "done"])
    assert Agent(haystack, model=model, store=":memory:", strategy="react").run("Sort out unit A.").answer == "done"
    assert ["defrost" in [each.name for each in request.tools] for request in model._requests] == [False, True, True]
