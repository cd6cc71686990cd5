"""The graph, the state of each line, and the critical path."""

import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from plan_generator import FullGenerator, Generator, World
from shop_tools import ROWS, fresh_shop
from views.orchard import REORDER, agent_with, read
from world.acting.town import Town

from surefoot import Agent, Approve, Edit
from surefoot import events as e
from surefoot.testing import call
from surefoot.views import NAMES, Reading, mermaid, view
from surefoot.views.graph import graph as graph_of


def edges(reading, scope=""):
    graph = view(reading, "graph", scope)
    names = {node["id"]: node["name"] for node in graph["nodes"]}
    return {f"{names[x['from']]} {'->' if x['kind'] == 'data' else '..'} {names[x['to']]}" for x in graph["edges"]}


def states(reading, scope=""):
    return [[line.get("state") for line in plan["lines"]] for plan in view(reading, "text", scope)["plans"]]


def test_values_and_order_make_the_edges_and_a_loop_is_one_node():
    reading = read(REORDER)
    assert edges(reading) == {
        *("list_items -> stock", "stock -> assert", "stock -> order", "stock -> answer"),
        *("assert .. order", "sales .. order", "order .. answer"),
    }
    [stock] = [node for node in view(reading, "graph")["nodes"] if node["name"] == "stock"]
    assert (stock["count"], stock["loop"]) == (3, "for item in items")
    assert [step["id"] for step in view(reading, "steps", stock["to"]["steps"])["steps"]] == ["1.3/0", "1.3/1", "1.3/2"]


@pytest.mark.parametrize(
    ("plan", "expected"),
    [
        ("xs = []\nxs.append(sales())\nanswer(echo(xs))", {"sales -> echo", "echo -> answer"}),
        ("xs = []\nys = xs\nys.append(sales())\nanswer(echo(xs))", {"sales -> echo", "echo -> answer"}),
        ("order('fig', 1)\nanswer(datetime.now())", {"order .. now", "now -> answer"}),
        ("x = sales()\nx = 1\nanswer(echo(x))", {"sales .. answer", "echo -> answer"}),
        ("answer(list(map(stock, list_items())))", {"list_items -> stock", "stock -> answer"}),
        ("answer(max(list_items(), key=lambda i: stock(i)))", {"list_items -> stock", "stock -> answer"}),
        ("order('fig', 1)\nanswer(stock('fig'))", {"order .. stock", "stock -> answer"}),
        ("order('fig', 1)\norder('pear', 1)\nanswer(1)", {"order .. answer"}),
        ("order('fig', 1)\norder('fig', 2)\nanswer(1)", {"order .. order", "order .. answer"}),
        (
            "x = sales()\nif len('a'):\n    x = picture()\nanswer(x)",
            {"if -> picture", "sales -> answer", "picture -> answer"},
        ),
        ("def f(x):\n    return echo(x)\nanswer(f(sales()))", {"sales -> echo", "echo -> answer"}),
        ("def f(x=sales()):\n    return echo(x)\nanswer(f())", {"sales -> echo", "echo -> answer"}),
        ("def f():\n    return echo(x)\nx = sales()\nanswer(f())", {"sales -> echo", "echo -> answer"}),
        ("def f():\n    x = sales()\nx = 1\nf()\nanswer(echo(x))", {"sales .. answer", "echo -> answer"}),
        ("def f():\n    global x\n    x = sales()\nf()\nanswer(echo(x))", {"sales -> echo", "echo -> answer"}),
        ("def f(a):\n    a.append(sales())\nb = []\nf(b)\nanswer(echo(b))", {"sales -> echo", "echo -> answer"}),
        (
            "def f(x):\n    def g():\n        return echo(x)\n    return g\nh = f(sales())\nanswer(h())",
            {"sales -> echo", "echo -> answer"},
        ),
        (
            "def f(x):\n    return stock(x)\nanswer(list(map(f, list_items())))",
            {"list_items -> stock", "stock -> answer"},
        ),
        (
            "def d(f):\n    def w(x):\n        return echo(f(x))\n    return w\n"
            "@d\ndef g(x):\n    return stock(x)\nanswer(g('fig'))",
            {"stock -> echo", "echo -> answer"},
        ),
        ("def f(x):\n    if x:\n        return 1\n    return 2\nanswer(f(sales()))", {"sales -> answer"}),
        ("n = 0\nwhile stock('fig'):\n    n += 1\nanswer(n)", {"stock -> answer"}),
        (
            "match sales():\n    case x:\n        echo(x)\nanswer(1)",
            {"sales -> match", "sales -> echo", "match -> echo", "echo .. answer"},
        ),
        ("try:\n    x = sales()\nfinally:\n    echo(1)\nanswer(x)", {"sales -> answer", "echo .. answer"}),
        ("if stock('fig'):\n    raise ValueError('no')\nanswer(1)", {"stock -> if", "if -> raise", "if .. answer"}),
        ("sales()\ntime.sleep(0)\nanswer(echo(1))", {"sales .. sleep", "sleep .. echo", "echo -> answer"}),
        ("with io.StringIO() as f:\n    f.write(str(sales()))\n    answer(f.getvalue())", {"sales -> answer"}),
        ("if sales():\n    echo(1)\nanswer(1)", {"sales -> if", "if -> echo", "echo .. answer"}),
    ],
)
def test_what_depends_on_what(plan, expected):
    assert edges(read(plan)) == expected


@pytest.mark.parametrize(
    ("plan", "expected"),
    [
        (REORDER, [None, "done", "done", None, "done", "done", None, "done", "done"]),
        ("assert stock('fig')\norder('fig', 1)\nanswer(1)", ["failed", "not reached", "not reached"]),
        ("x = sales()\ny = x[9]\nanswer(y)", ["done", "failed", "not reached"]),
        ("if stock('fig'):\n    answer('some')\nanswer('none')", ["done", "not reached", "done"]),
        ("x = 1\nif x:\n    answer(echo(x))\nanswer(x)", [None, None, "done", "not reached"]),
        ("x = 1\nif x:\n    answer(x)\nanswer(-x)", [None, None, "done", "not reached"]),
        ("if stock('fig'):\n    assert True\n    echo(1)\nanswer(1)", ["done", "not reached", "not reached", "done"]),
        ("x = ask('Well?')\nanswer(x)", ["waiting", "pending"]),
        ("charge(1)\nanswer(1)", ["in doubt", "pending"]),
        ("give_up('no')", ["failed"]),
    ],
)
def test_each_line_has_its_state(plan, expected):
    assert states(read(plan)) == [expected]


def test_a_patch_stands_between_the_failure_and_the_rest():
    reading = read(None, "x = stock('kiwi')\nanswer(echo(x))", "x = sales()\ncarry_on()")
    assert edges(reading) == {"stock -> Plan 2", "Plan 2 -> sales", "sales -> echo", "echo -> answer"}
    assert states(reading) == [["failed", "done"], ["done", None]]


def test_a_new_plan_follows_the_old_and_what_never_ran_is_left_out():
    reading = read(None, "a = sales()\nstock('kiwi')\norder('fig', 1)\nanswer(a)", "answer(echo(a))")
    assert edges(reading) == {"sales .. Plan 2", "stock .. Plan 2", "Plan 2 -> echo", "echo -> answer"}


def test_an_edited_plan_takes_the_place_of_the_first():
    agent = agent_with("order('fig', 1)\nanswer(1)", approve="writes")
    run = agent.run("Order")
    agent.decide(run.id, "q1", Edit("answer(sales())"))
    reading = Reading(agent.events(agent.resume(run.id).id))
    assert (edges(reading), states(reading)) == ({"sales -> answer"}, [[None, None], ["done"]])


def test_nested_work_is_a_scope_of_its_own():
    replies = "answer(sales())", [call("stock", item="fig"), call("list_items")], call("picture"), "Low."
    reading = read("x = subplan('Look')\nanswer(delegate('Check', x))", *replies)
    assert [node.get("inside") for node in view(reading, "graph")["nodes"]] == ["1.1>", "1.2>", None]
    assert edges(reading, "1.1>") == {"sales -> answer"}
    assert edges(reading, "1.2>") == {"stock -> picture", "list_items -> picture"}
    assert view(reading, "text", "1.2>")["trail"] == [{"scope": "1.2>", "name": "delegate: Check"}]
    assert view(reading, "step", "1.2")["usage"]["model_calls"] == 3
    assert mermaid(reading).count("subgraph") == 2


def test_a_solvers_actions_wait_only_for_those_that_they_need():
    agent = Town(vans={"v": "a", "w": "c"}).agent()
    reading = Reading(agent.events(agent.run(plan='answer(achieve("at(v) == b", "at(w) == d"))').id))
    assert edges(reading, "1.1>") == {"drive .. answer"}


def assert_agrees_with_the_journal(reading):
    """Every step is drawn once, and none started before one that the graph says it waits for had ended."""
    graph, steps = graph_of(reading, "", 0, size=100_000), reading.state.steps
    nodes = {node["id"]: node for node in graph["nodes"]}
    counted = sum(node.get("count", 0) for node in nodes.values() if node["state"] != "discarded")
    assert counted == sum(step.status != "discarded" for step in steps.values())
    assert all(edge["from"] < edge["to"] for edge in graph["edges"])
    for name in set(NAMES) - {"step", "result"}:
        json.dumps(view(reading, name, "=" * (name == "steps")), allow_nan=False)
    single = {key: steps[node["to"]["step"]] for key, node in nodes.items() if "step" in node.get("to", ())}
    return [(single[x["from"]], single[x["to"]]) for x in graph["edges"] if x["from"] in single and x["to"] in single]


def test_the_graphs_of_the_shops_plans_agree_with_their_journals():
    for row in ROWS:
        agent = Agent(fresh_shop()[1], store=":memory:")
        for earlier, later in assert_agrees_with_the_journal(Reading(agent.events(agent.run(plan=row["plan"]).id))):
            assert earlier.end_seq < later.start_seq, row["plan"]


@pytest.mark.parametrize("generator", [Generator, FullGenerator])
def test_any_generated_plan_can_be_drawn(generator):
    drawn = 0
    for seed in range(40):
        agent = Agent(World().tools(), store=":memory:")
        drawn += len(assert_agrees_with_the_journal(Reading(agent.events(agent.run(plan=generator(seed).plan()).id))))
    assert drawn > 10


def drawn_steps(reading):
    nodes = view(reading, "graph")["nodes"]
    return [(node["name"], node["state"], node.get("count")) for node in nodes if node["kind"] == "step"]


def test_each_call_of_a_function_is_drawn_and_recursion_is_a_loop():
    reading = read("def f(x):\n    return echo(x)\na = f(sales())\nb = f(2)\nanswer(f(b))")
    pairs = [(earlier.id, later.id) for earlier, later in assert_agrees_with_the_journal(reading)]
    assert pairs == [("1.3", "1.2/1.3:14"), ("1.2/1.4:8", "1.2/1.5:11")]
    reading = read("def f(n):\n    return echo(n) + f(n - 1) if n else 0\nanswer(f(3))")
    assert drawn_steps(reading) == [("echo", "done", 3)]
    assert view(reading, "graph")["nodes"][0]["loop"] == "each call of f"


def test_calls_that_multiply_are_drawn_in_bounded_work():
    lines = ["def f0():\n    return 1", *(f"def f{n + 1}():\n    return " + f"f{n}() + " * 9 + "1" for n in range(30))]
    assert edges(read("\n".join(lines) + "\nanswer(echo(1) or f30())")) == {"echo -> answer"}


def test_a_function_of_an_earlier_plan_is_drawn_in_the_plan_that_calls_it():
    agent = agent_with("def f(x):\n    return echo(x)\nreplan('go')", "answer(f(sales()))")
    reading = Reading(agent.events(agent.run("Go").id))
    assert edges(reading) == {"replan .. Plan 2", "Plan 2 -> sales", "sales -> echo", "echo -> answer"}
    assert states(reading) == [[None, "done", "done"], ["done"]]


def test_a_patch_is_drawn_in_the_one_call_that_it_stands_for():
    plan = "def f(x):\n    y = echo(x)[0]\n    return y\na = f([1])\nb = f([])\nanswer([a, b])"
    agent = agent_with(plan, "y = sales()\ncarry_on()")
    reading = Reading(agent.events(agent.run("Go").id))
    assert drawn_steps(reading) == [("echo", "done", 1), ("echo", "failed", 1), ("sales", "done", 1)]
    assert "sales -> answer" in edges(reading)


def staged(plan, *happenings):
    """A journal in which each (seconds, step) starts that step, and the next such ends it."""
    start = datetime(2030, 1, 1, tzinfo=UTC)
    real = read(plan)
    events = [(0, event) for event in real.events if event.kind in ("run_started", "tools_noted", "plan_accepted")]
    begun = set()
    for seconds, step in happenings:
        events.append((seconds, e.StepFinished(step=step) if step in begun else real.state.steps[step].call))
        begun.add(step)
    events.append((happenings[-1][0], e.RunFinished(status="done")))
    timed = enumerate(events, 1)
    return Reading(replace(event, seq=seq, time=start + timedelta(seconds=at)) for seq, (at, event) in timed)


def critical(reading):
    return [row.get("to", {}).get("step", row["name"]) for row in view(reading, "timeline")["rows"] if row["critical"]]


def test_the_critical_path_follows_what_a_step_waited_for_and_not_what_merely_ended_before_it():
    plan = "a = sales()\nb = list_items()\nc = echo(a)\nanswer([b, c])"
    reading = staged(plan, (0, "1.1"), (0, "1.2"), (2, "1.1"), (2.001, "1.2"), (2.002, "1.3"), (5, "1.3"))
    assert critical(reading) == ["1.1", "1.3"]
    assert view(reading, "timeline")["critical"]["seconds"] == {"step": pytest.approx(4.998)}


def test_the_critical_path_keeps_to_one_pass_of_a_loop():
    plan = "for x in 'ab':\n    y = echo(x)\n    echo(y)\nanswer(1)"
    first = (0, "1.2/0"), (0, "1.2/1"), (1, "1.2/0"), (1.001, "1.2/1")
    reading = staged(plan, *first, (1.002, "1.3/0"), (1.002, "1.3/1"), (2, "1.3/1"), (9, "1.3/0"))
    assert critical(reading) == ["1.2/0", "1.3/0"]


def test_a_long_wait_for_a_person_is_on_the_path_but_squeezed():
    agent = agent_with("answer(order('fig', 1))", approve="writes")
    run = agent.run("Order")
    agent.decide(run.id, "q1", Approve())
    events = agent.events(agent.resume(run.id).id)
    decided = next(event.seq for event in events if event.kind == "decided")
    reading = Reading(replace(each, time=each.time + timedelta(days=each.seq >= decided)) for each in events)
    assert critical(reading) == ["Planner: scripted", "Approval of the plan", "1.1"]
    [pause] = view(reading, "timeline")["pauses"]
    assert pause["seconds"] > 86_400 and pause["end"] - pause["start"] < 0.15


def test_mermaid_text():
    assert mermaid(read("# Look\nx = [stock(i) for i in list_items()]\nanswer(x)")).splitlines()[:6] == [
        "flowchart TD",
        '    n1["list_items<br>Look<br>done"]:::done',
        '    n2[["stock x3<br>Look<br>done"]]:::done',
        '    n3(["answer<br>done"]):::done',
        "    n1 --> n2",
        "    n2 --> n3",
    ]


def test_a_plan_is_drawn_however_many_tools_it_names_that_the_run_never_used():
    plan = "if not list_items():\n" + "    delegate('Restock.', tools=[order])\n" * 120 + "answer(1)"
    assert "list_items -> if" in edges(read(plan))
