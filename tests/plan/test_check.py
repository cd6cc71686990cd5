from typing import Literal, TypedDict

import pytest

from surefoot import Agent, Limits, tool


class Line(TypedDict):
    sku: str
    quantity: int


class Order(TypedDict):
    id: str
    total: float
    lines: list[Line]


@tool(effect="read")
def get_order(order_id: str) -> Order: ...


@tool(effect="read")
def list_orders(status: Literal["open", "paid"] = "open", limit: int = 10) -> list[Order]: ...


@tool(name="mail.send")
def send(to: str, body: str): ...


check = Agent([get_order, list_orders, send], store=":memory:").check


@pytest.mark.parametrize(
    ("text", "code", "fix"),
    [
        ("get_ordr('1')", "unknown-tool", "Did you mean 'get_order'"),
        ("weather('Oslo')", "unknown-tool", "The tools are: get_order, list_orders, mail.send"),
        ("mail.sned('a', 'b')", "unknown-tool", "Did you mean 'mail.send'"),
        ("x = sqrt(2)", "unknown-tool", "Write math.sqrt"),
        ("order = 1\nx = ordr", "unknown-name", "Did you mean 'order'"),
        ("x = y\ny = 1", "unknown-name", "Assign it first"),
        ("x = [i for i in []]\ny = i", "unknown-name", "'i'"),
        ("n += 1", "unknown-name", "'n'"),
        ("get_order()", "missing-argument", "Add order_id="),
        ("get_order('1', '2')", "too-many-arguments", "at most 1"),
        ("list_orders(stats='open')", "unknown-argument", "Did you mean 'status'"),
        ("get_order('1', order_id='2')", "repeated-argument", "Give it once"),
        ("list_orders(limit='many')", "wrong-type", "int"),
        ("list_orders('closed')", "bad-enum", "paid"),
        ("x = get_order('1')['totl']", "unknown-field", "Did you mean 'total'"),
        ("for o in list_orders():\n    x = [l['price'] for l in o['lines']]", "unknown-field", "sku"),
        ("x = sorted(list_orders(), key=len)[0]['name']", "unknown-field", "Its fields: id, lines, total"),
        ("x = list_orders()['id']", "unknown-field", "Take an item first"),
        ("x = get_order('1').total", "unsupported-attribute", "['total']"),
        ("with x:\n    pass", "unsupported-syntax", "`finally`"),
        ("def f():\n    yield 1\nx = f()", "unsupported-syntax", "Return a list"),
        ("class A:\n    pass", "unsupported-syntax", "dict"),
        ("return 1", "syntax", "answer(value)"),
        ("def get_order():\n    pass", "unsupported-name", "another name"),
        ("def f():\n    nonlocal x", "syntax", "`global`"),
        ("for x in []:\n    def f():\n        break", "syntax", "outside a loop"),
        ("match 1:\n    case x:\n        pass\n    case 2:\n        pass", "syntax", "value == name"),
        ("match 1:\n    case int(__class__=x):\n        pass", "unsupported-attribute", "ordinary methods"),
        ("x = list(map(time.sleep, [1]))", "unsupported-attribute", "in a lambda"),
        ("x = await get_order('1')", "unsupported-syntax", "parallel"),
        ("x = 1 @ 2", "unsupported-syntax", "MatMult"),
        ("import numpy as np\nx = np.mean([1])", "unsupported-import", "math"),
        ("from collections import ChainMap\nx = ChainMap()", "unsupported-import", "Counter"),
        ("x = math.sqr(2)", "unsupported-attribute", "sqrt"),
        ("x = (1).__class__", "unsupported-attribute", "__class__"),
        ("x = '{0.__class__}'.format(1)", "unsupported-attribute", "__class__"),
        ("x = open('f')", "unsupported-name", "tool"),
        ("x = __import__('os')", "unknown-tool", "__import__"),
        ("xs = []\nx = list(map(xs.append, [1]))", "unsupported-attribute", "cannot be passed"),
        ("xs = [1]\nfor x in xs:\n    xs.append(x)", "changed-in-loop", "list(xs)"),
        ("xs = [1]\nfor x in xs:\n    if x:\n        xs.remove(x)", "changed-in-loop", "list(xs)"),
        ("try:\n    pass\nexcept NotFound:\n    pass", "unknown-name", "Catch Exception"),
        ("Plan: get_order('1')", "syntax", "annotation"),
        ("x = date.today()", "unknown-name", "datetime.date"),
        ("x = hash(1)", "unsupported-name", "hashlib"),
        ("break", "syntax", "outside a loop"),
        ("x = (", "syntax", "not valid Python"),
        ("x = answer(1)", "misplaced-ending", "line of its own"),
        ("carry_on()", "misplaced-ending", "failure"),
        ("answer(1, 2)", "too-many-arguments", "list or a dict"),
        ("x = think()", "missing-argument", "think(instruction"),
        ("x = think('a', data=1)", "unknown-argument", "*values"),
        ("x = think('a', returns=Order)", "wrong-type", "list[str]"),
        ("x = delegate('a', to='nobody')", "unknown-specialist", "none"),
        ("x = delegate('a', tools=['get_ordr'])", "unknown-tool", "get_order"),
        ("x = again(1)", "wrong-type", "again(tool(...))"),
        ("achieve('(on a b)')", "no-world", "world"),
    ],
)
def test_a_problem_has_a_code_and_a_fix(text, code, fix):
    (problem,) = check(f"{text}\nanswer(0)")
    assert problem.code == code
    assert fix in problem.message


def test_all_problems_come_together_with_their_lines():
    problems = check("# Look\no = get_ordr('1')\nwith o:\n    pass\nmail.send(to=1)\nif o:\n    answer(oo)\n")
    assert [(problem.line, problem.code) for problem in problems] == [
        (2, "unknown-tool"),
        (3, "unsupported-syntax"),
        (5, "missing-argument"),
        (5, "wrong-type"),
        (7, "unknown-name"),
        (7, "no-ending"),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "# Only a comment",
        "x = 1",
        "if len([]):\n    answer(1)",
        "while len([]):\n    answer(1)",
        "def f():\n    answer(1)",
        "def f():\n    if len([]):\n        return\n    answer(1)\nf()",
        "for x in [1]:\n    answer(x)",
        "for x in [1]:\n    break\nelse:\n    answer(1)",
        "try:\n    answer(1)\nexcept Exception:\n    pass",
    ],
)
def test_every_path_needs_an_ending(text):
    assert [problem.code for problem in check(text)] == ["no-ending"]


@pytest.mark.parametrize(
    "text",
    [
        "if 1:\n    answer(1)\nelif 2:\n    replan('why', 1)\nelse:\n    give_up('no')",
        "for x in [1]:\n    pass\nelse:\n    answer(value=1)",
        "try:\n    x = 1\nexcept Exception:\n    give_up('no')\nelse:\n    answer(x)",
        "o = get_order('1')\no['note'] = 1\nanswer(o['note'])",
        "o = get_order('1')\no.update(note=1)\nanswer(o['note'])",
        "o = get_order('1')\nanswer(o['note'] if 'note' in o else o.get('other'))",
        "o = get_order('1')\nif o:\n    o = {'other': 1}\nanswer(o['other'])",
        "o = get_order('1')\nanswer([o['x'] for o in [{'x': 1}]] + list(map(lambda o: o['y'], [])))",
        "for i in range(2):\n    if i:\n        answer(last)\n    last = i\nanswer(0)",
        "given = {'to': 'a'}\nmail.send(**given, body='b')\nanswer(get_order(*['1']))",
        "os = list_orders()\nos.append({'other': 1})\nanswer(os[-1]['other'])",
        "os = list_orders()\nos[0] = {'other': 1}\nanswer(os[0]['other'])",
        "d = {'a': 1}\nfor key in d:\n    d[key] += 1\nanswer(d)",
        "x = think('a', 1, returns={'n': int, 'tags': list[Literal['a', 'b']], 'note': str | None})\nanswer(x)",
        "answer(delegate('a', tools=[get_order, 'mail.send']))",
        "\ufeff    x = 1\r\n    answer(x)\r\n",
    ],
)
def test_sound_plans_have_no_problems(text):
    assert check(text) == []


def test_a_plan_past_the_size_limit_is_not_parsed():
    (problem,) = Agent(store=":memory:", limits=Limits(plan_characters=10)).check("answer(1234567890)")
    assert (problem.code, "plan_characters=10" in problem.message) == ("limit", True)
