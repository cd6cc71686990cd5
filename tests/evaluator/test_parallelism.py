"""What may start while other steps are still out, and what must wait."""

from textwrap import indent

import pytest
from stepper import Stepper

from surefoot import tool
from surefoot.evaluator.calls import Ended


@tool(effect="read", resource="catalog")
def read(x): ...


@tool(effect="read", resource="item:{x}")
def look(x): ...


@tool(resource="item:{x}")
def put(x): ...


@tool
def send(x): ...


def start(text, **options):
    return Stepper(f"{text}\nanswer(0)", [read, look, put, send], **options)


@pytest.mark.parametrize(
    "text",
    [
        "a = read(0)\nb = read(1)\nc = read(2)",
        "a = read(0)\na = read(1)\na = read(2)",
        "x = read(0) + read(1) * read(2)",
        "x = f'{read(0)} {read(1)} {read(2)}'",
        "x = {'a': read(0), 'b': [read(1), (read(2),)]}",
        "x = [read(i) for i in range(3)]",
        "x = {i: read(i) for i in range(3)}",
        "x = [i for i in range(3) if read(i)]",
        "x = [j for i in range(3) for j in read(i)]",
        "x = sum(read(i) for i in range(3))",
        "x = ', '.join(read(i) for i in range(3))",
        "x = list(map(read, range(3)))",
        "x = sorted(range(3), key=read)",
        "x = max(range(3), key=lambda i: read(i)['n'])",
        "x = [0, 1, 2]\nx.sort(key=lambda i: read(i))",
        "f = lambda i: read(i) + 1\nx = [f(i) for i in range(3)]",
        "x = []\nx.extend(read(i) for i in range(3))",
        "for i in range(3):\n    x = read(i)",
        "x = []\nfor i in range(3):\n    x.append(read(i))",
        "x = 0\nfor i in range(3):\n    x += read(i)",
        "x = {}\nfor i in range(3):\n    x[i] = read(i)",
        "x = {}\nfor i in range(3):\n    x[i] = x.get(i, 0) + read(i)",
        "x = {}\nfor i in range(3):\n    x.setdefault('k', []).append(read(i))",
        "x = []\nfor i in range(3):\n    if read(i) < 5:\n        x.append(i)",
        "x = []\nfor i in range(3):\n    if read(i):\n        continue\n    x.append(i)",
        "x = []\nfor i in range(3):\n    try:\n        x.append(read(i))\n    except ValueError:\n        pass",
        "rows = [{'id': i} for i in range(3)]\nfor row in rows:\n    row['n'] = read(row['id'])",
        "rows = [{'id': i, 'n': 0} for i in range(3)]\nfor _, row in enumerate(rows):\n    row['n'] += read(row['id'])",
        "rows = [{'id': i, 'ns': []} for i in range(3)]\nfor row in rows:\n    row['ns'].append(read(row['id']))",
        "by = defaultdict(list)\nfor row in [{'id': i} for i in range(3)]:\n    by[row['id']].append(read(row['id']))",
        "n = Counter()\nfor row in [{'id': i} for i in range(3)]:\n    n[row['id']] += read(row['id'])",
        "by = defaultdict(int, {0: 0, 1: 1, 2: 2})\nfor key in by:\n    x = read(by[key])",
        "rows = [{'id': i} for i in range(3)]\nfor i in range(3):\n    rows[i]['n'] = read(rows[i]['id'])",
        "row = {'a': 0, 'b': 1, 'c': 2}\nrow['x'] = read(row['a'])\nrow['y'] = read(row['b'])\nread(row['c'])",
        "d = {i: i for i in range(3)}\nfor key in list(d):\n    d[key] = read(d[key])",
        "x = list(filter(lambda i: read(i), range(3)))",
        "assert read(0)\nassert read(1)\nx = read(2)",
        "if read(0):\n    y = 1\nx = read(1)\nx = read(2)",
    ],
)
def test_independent_reads_start_together(text):
    assert start(text).running == ["read(0)", "read(1)", "read(2)"]


@pytest.mark.parametrize(
    "text",
    [
        "put(0)\nput(1)\nput(2)",
        "x = [put(i) for i in range(3)]",
        "x = {i: put(i) for i in range(3)}",
        "x = [put(0), put(1), put(2)]",
        "a, b, c = put(0), put(1), put(2)",
        "answer([put(i) for i in range(3)])",
        "x = []\nfor i in range(3):\n    x.append(put(i))",
        "x = {}\nfor i in range(3):\n    x[i] = put(i)",
        "x = []\nfor i in range(3):\n    r = put(i)\n    x.append({'i': i, 'r': r})",
        "for i in range(3):\n    if i >= 0:\n        put(i)",
    ],
)
def test_changes_to_different_resources_start_together(text):
    assert start(text).running == ["put(0)", "put(1)", "put(2)"]


@pytest.mark.parametrize("name", ["read", "put"])
@pytest.mark.parametrize(
    "calls",
    [
        "f(0)\nf(1)\nf(2)",
        "x = [f(0), f(1), f(2)]",
        "x = {i: f(i) for i in range(3)}",
        "answer([f(i) for i in range(3)])",
        "x = []\nfor i in range(3):\n    x.append(f(i))",
        "x, i = [], 0\nwhile i < 3:\n    x.append(f(i))\n    i += 1",
        "def g(*given):\n    return f(*given)\nx = [g(i) for i in range(3)]",
        "def g(i):\n    if i:\n        g(i - 1)\n    f(i)\ng(2)",
        "def g(ids):\n    out = []\n    for i in ids:\n        out.append(f(i))\n    return out\ng([0, 1])\ng([2])",
        "def g(row):\n    row['n'] = f(row['id'])\nfor row in [{'id': i} for i in range(3)]:\n    g(row)",
        "def main():\n    return [f(i) for i in range(3)]\nanswer(main())",
    ],
)
def test_calls_of_a_function_overlap_as_its_lines_would(name, calls):
    running = start(f"def f(i):\n    return {name}(i)\n{calls}").running
    assert running == [f"{name}(0)", f"{name}(1)", f"{name}(2)"]


@pytest.mark.parametrize(
    ("body", "name"),
    [
        ("put(i)", "put"),
        ("r = put(i)\nreturn {'i': i, 'r': r}", "put"),
        ("if i < 0:\n    raise ValueError(i)\nreturn put(i)", "put"),
        ("seen[i] = put(i)", "put"),
        ("global count\ncount += read(i)", "read"),
        ("r = read(i)\nif not r:\n    raise ValueError(i)\nreturn r", "read"),
        ("try:\n    return read(i)\nexcept ValueError:\n    return None\nfinally:\n    i = 0", "read"),
        ("match read(i):\n    case {'n': n}:\n        return n", "read"),
        ("out = []\nwhile i is not None:\n    page = read(i)\n    out += page[0]\n    i = page[1]\nreturn out", "read"),
    ],
)
def test_a_call_that_waits_within_its_function_does_not_hold_up_the_next(body, name):
    text = f"seen, count = {{}}, 0\ndef f(i):\n{indent(body, '    ')}\nx = [f(i) for i in range(3)]"
    assert start(text).running == [f"{name}(0)", f"{name}(1)", f"{name}(2)"]


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("def f():\n    put(0)\nf()\nlook(0)", "put(0)"),
        ("def f(i):\n    return put(i)['id']\nf(0)\nf(1)", "put(0)"),
        ("def f():\n    if read(0):\n        return\n    read(1)\nf()", "read(0)"),
        ("def f():\n    global x\n    x = read(0)\nx = 1\nf()\nread(x)", "read(0)"),
        ("def f(x):\n    x.append(read(0))\ny = []\nf(y)\nread(y)", "read(0)"),
        ("i = 0\nwhile read(i):\n    i += 1", "read(0)"),
        ("try:\n    put(0)\nfinally:\n    put(1)", "put(0)"),
    ],
)
def test_what_depends_on_a_function_a_while_or_a_try_waits_for_it(text, first):
    assert start(text).running == [first]


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("x = read(read(0))", "read(0)"),
        ("x = read(0) and read(1)", "read(0)"),
        ("x = read(1) if read(0) else 2", "read(0)"),
        ("x = 1 < read(0) < read(1)", "read(0)"),
        ("x = any(read(i) for i in range(3))", "read(0)"),
        ("x = all(map(read, range(3)))", "read(0)"),
        ("x = next(i for i in range(3) if read(i))", "read(0)"),
        ("if read(0):\n    read(1)", "read(0)"),
        ("if read(0):\n    answer(1)\nread(1)", "read(0)"),
        ("for i in range(3):\n    if read(i):\n        break", "read(0)"),
        ("for i in [0]:\n    if read(i):\n        continue\n    read(1)", "read(0)"),
        ("x = []\ny = x\nx.append(read(0))\nread(y)", "read(0)"),
        ("assert read(0)\nx = think('why')", "read(0)"),
        ("read(0)\nput(1)", "read(0)"),
        ("x = think('why')\nput(1)", "think('why')"),
        ("put(0)\nlook(0)", "put(0)"),
        ("put(0)\nput(0)", "put(0)"),
        ("i = 0\nif read(0):\n    i += 1\n    put(i)\nlook(1)", "read(0)"),
        ("r = {'i': 0}\nif read(0):\n    r['i'] = 1\n    put(r['i'])\nlook(1)", "read(0)"),
        ("xs = [0, 1]\nxs[-1] = read(0)\nread(xs[1])", "read(0)"),
        ("d = {1: 0}\nd[1.0] = read(0)\nread(d[1])", "read(0)"),
        ("put(0)\nsend(1)", "put(0)"),
        ("send(0)\nread(1)", "send(0)"),
        ("put(0)\nx = ask('well?')", "put(0)"),
        ("x = put(0)['id']\nput(1)", "put(0)"),
        ("try:\n    put(0)\n    put(1)\nexcept Exception:\n    pass", "put(0)"),
    ],
)
def test_what_may_depend_on_an_earlier_step_waits(text, first):
    assert start(text).running == [first]


def test_a_slow_step_does_not_delay_one_that_is_ready():
    stepper = start("a = read('a')\nslow = read('slow')\nb = read(a)")
    stepper.finish("read('a')", "b")
    assert stepper.running == ["read('slow')", "read('b')"]


def test_reads_pass_a_change_to_something_else():
    assert start("put(0)\nlook(1)\nread(2)\nx = think('why')").running == [
        "put(0)",
        "look(1)",
        "read(2)",
        "think('why')",
    ]


@pytest.mark.parametrize("items", ["for i in range(3):", "for row in [{'id': i} for i in range(3)]:"])
def test_a_change_that_may_come_holds_up_only_its_own_resource(items):
    key = "i" if "for i" in items[:5] else "row['id']"
    stepper = start(f"{items}\n    if look({key}) < 5:\n        put({key})\nlook(0)")
    assert stepper.running == ["look(0)", "look(1)", "look(2)"]


def test_a_loop_of_two_reads_overlaps_in_both():
    stepper = start("for i in range(2):\n    row = read(i)\n    row['more'] = read(row['id'])")
    stepper.finish("read(1)", {"id": "b"})
    stepper.finish("read(0)", {"id": "a"})
    assert sorted(stepper.running) == ["read('a')", "read('b')"]


def test_an_error_that_the_text_never_reaches_is_discarded():
    stepper = start("try:\n    a = read(0)\n    b = read(1)\nexcept KeyError:\n    answer('caught')")
    stepper.finish("read(1)", error=ValueError("never reached"))
    stepper.finish("read(0)", error=KeyError("first"))
    assert stepper.end == Ended("answer", ["caught"])


def test_a_failure_leaves_the_names_as_they_stood_just_before_it():
    stepper = start("xs = [1]\na = read(0)\nb = read(1)\nc = read(2)\nxs.append(2)\na = 9")
    stepper.finish("read(2)", "c")
    stepper.finish("read(1)", error=ValueError("no"))
    assert stepper.end is None
    stepper.finish("read(0)", "a")
    assert stepper.end.place.line == 3
    assert stepper.scope.names == {"xs": [1], "a": "a"}


def test_arguments_are_copied_at_the_call():
    stepper = start("xs = [1]\nread(xs)\nxs.append(2)\nread(xs)")
    stepper.finish("read([1])")
    assert stepper.running == ["read([1, 2])"]


def test_a_draft_only_reads_and_binds_nothing():
    stepper = start("a = read(0)\nx = think('why')\nput(1)\nb = read(a)", draft=True)
    stepper.finish("read(0)", 5)
    assert stepper.running == ["read(5)"]
    stepper.finish("read(5)")
    assert (stepper.running, stepper.end, stepper.scope.names) == ([], None, {})


def test_ids_come_from_the_text_and_the_loop_indices():
    stepper = start("x = read(0) + read(1)\nfor i in range(2):\n    y = [read(j) for j in range(2)]")
    assert [call.id for call in stepper.open] == ["1.1", "1.1.2", "1.3/0/0", "1.3/0/1", "1.3/1/0", "1.3/1/1"]
