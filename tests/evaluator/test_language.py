"""The Python that models write by habit means what it means in CPython."""

import collections
import datetime
import itertools
import json
import math
import re
import statistics

import pytest
from stepper import Stepper

from surefoot import tool
from surefoot.evaluator.calls import Ended
from surefoot.values.codec import plain

MODULES = {each.__name__: each for each in (collections, datetime, itertools, json, math, re, statistics)}

PROGRAMS = r"""
x: int = 3; x += 2; x **= 2; x //= 4; x %= 5; r = x
a, (b, *c), d = 1, (2, 3, 4), 5; r = [a, b, c, d]
*a, b = "xyz"; r = [a, b]
a = b = []; a.append(1); r = b
a = [1]; b = a; a += [2]; a = a + [3]; r = [a, b]
a = (1,); b = a; a += (2,); r = [a, b]
r = [y for x in range(5) if (y := x * 2) > 2], y
r = [1, 2, 3, 4, 5][::-2], "hello"[1:-1], range(10)[2:5].stop
r = [0, 1, 2, 3]; r[1:3] = range(5); r[0] += 7
r = f"{3.14159:.2f} {'a'!r:>6} {1234567:,} {0.5:.0%} {7:{'0'}>{3}} {[1, 'a']} {1 + 1 = }"
r = "{} {name} {0[1]}".replace("{}", "{0}").format([1, 2], name="n"), "{} {:>4}".format(1, "b")
r = "{a.year}".format(a=datetime.date(2025, 1, 2)), "{a}".format_map({"a": 1})
r = "%s is %05.1f%%" % ("a", 2.5), "%(k)d" % {"k": 3}
r = sorted(["b", "A", "c"], key=str.lower, reverse=True), list(map(str.strip, [" a "])), list(filter(None, [0, 1]))
d = {"a": 2, "b": 1}; r = min(d, key=d.get), max(d.items(), key=lambda kv: kv[1]), max([], default=None), min(3, 2.5)
r = sorted([(1, "b"), (1, "a"), (0, "z")], key=lambda p: p[0], reverse=True), max([1, 1.0]), min([1.0, 1])
r = {**{"a": 1}, "b": 2} | {"a": 3}, dict(zip("ab", range(2)), c=3), dict.fromkeys("ab", 0), [*"ab", *range(2)]
r = sorted({1, 2} | {3}), sorted({1, 2} & {2}), {1} <= {1, 2}, sorted({1, 2}.symmetric_difference([2, 3])), {1} == {1}
r = sorted({"a": 1, "b": 2}.keys() & {"a"}), sorted({"a", "c"} - {"a": 1}.keys()), {"a": 1}.keys() == {"a"}
s = {1}; t = s; s |= {2}; s -= {1}; r = sorted(t), sorted(set.union({1}, {2})), frozenset([1]) in {frozenset([1])}
r = isinstance(1, (int, str)), isinstance({1}, set), isinstance(1.5, int | float), isinstance(None, str | None)
r = sum([[1], [2]], []), sum([0.1] * 3), sum(range(5), 10), round(2.675, 2), round(1234, -2), divmod(7, 2), pow(2, 5, 7)
r = list(zip(*[[1, 2], [3, 4]])), list(enumerate("ab", start=1)), list(reversed(range(3))), next(iter({"k": 1}))
f = lambda a, b=2: a * b; r = f(3), f(3, 4), f(b=1, a=5), (lambda: 7)()
fs = [lambda: i for i in range(3)]; gs = [lambda i=i: i for i in range(3)]; r = [f() for f in fs + gs]
f = lambda n: 1 if n < 2 else n * f(n - 1); r = f(20)
g = (x * k for x in [1, 2]); k = 10; r = list(g), list(g)
it = iter([1, 2, 3, 4]); r = list(zip(it, it))
r = 1 < 2 < 3 > 4, not [], [] or "x", 0 and 1, None is None, 2 not in [1], "a" in "cat", -(~3), 5 & 3 ^ 1, 1 << 4
from collections import Counter, defaultdict; c = Counter("abca"); c["z"] += 1; r = c.most_common(2), dict(c - Counter("a"))
d = collections.defaultdict(lambda: {"n": 0}); d["a"]["n"] += 1; d["b"]; r = dict(d)
q = collections.deque([1, 2], maxlen=2); q.append(3); q.appendleft(0); r = list(q), q[0]
r = [(k, list(g)) for k, g in itertools.groupby("aabc")], list(itertools.accumulate([1, 2, 3], max))
r = list(itertools.chain.from_iterable([[1], [2]])), list(itertools.islice(itertools.count(5), 2))
r = list(itertools.combinations("abc", 2)), list(itertools.product([0, 1], repeat=2)), list(itertools.pairwise("abc"))
import math as m; from math import sqrt as root; r = m.ceil(2.1), root(9), m.pow(2, 3), m.prod([2, 3]), m.comb(5, 2), m.pi
r = statistics.mean([1, 2]), statistics.median(x for x in [3, 1, 2]), statistics.stdev([1, 2, 4]), statistics.mode("aab")
r = statistics.linear_regression([1, 2], [2, 4]).slope, statistics.quantiles([1, 2, 3, 4], n=2)
from datetime import date, timedelta; d = date.fromisoformat("2025-01-31") + timedelta(days=1); r = d, d.strftime("%b %d")
from datetime import datetime; d = datetime.strptime("2025-03-01 10:30", "%Y-%m-%d %H:%M"); r = d.date(), d.isocalendar().week
r = (datetime.datetime(2025, 1, 2, tzinfo=datetime.timezone.utc) - datetime.datetime(2025, 1, 1, tzinfo=datetime.UTC)).days
r = json.loads('{"a": [1, null]}'), json.dumps({"b": 1, "a": (2,)}, sort_keys=True, indent=1), json.dumps({1: 2}, default=str)
r = re.findall(r"\d+", "a1 b22"), re.findall(r"(a)(x)?", "a"), re.findall(r"(x)?a", "a"), re.split(r"(,)\s*", "a, b,c", 1)
r = re.sub(r"(\w)(\d)", r"\2\1", "a1 b2", count=1), re.sub("a", lambda m: m[0].upper(), "aba"), re.subn("x*", "-", "axb")
m = re.compile(r"(?P<n>B+)", re.I | re.S).search("abbc"); r = m.group("n"), m.span(), m.groupdict(), re.match("b", "ab")
r = "a,b".split(","), "a b".title(), "x".center(5, "*"), "é".encode().hex(), "a-b".partition("-"), "7".zfill(3), int("ff", 16)
r = re.sub("{date}", "x", "Hi {date}"), re.sub("i {d}", "x", "Hi {d} b"), re.findall("[[:a]+|b{,1}c{2}|[{]", "[:a cc {")
r = "a-b".translate(str.maketrans("-", "_", "a")), type(1.5).__name__, {"a": 1}.keys().isdisjoint(["b"])
r = re.split("x*", "axb"), re.findall("(?=(a.))", "aab"), re.sub("a", r"[\g<0>]", "aa", flags=re.UNICODE)
print("ignored", sep=""); r = None
""".strip().splitlines()  # noqa: E501

BLOCKS = [
    """
r = []
for i in range(5):
    if i == 1:
        continue
    elif i == 3:
        break
    r.append(i)
else:
    r.append("finished")
for j in []:
    pass
else:
    r.append(i)
""",
    """
r = []
for risky in [lambda: 1 / 0, lambda: {}["k"], lambda: int("x"), lambda: [][0], lambda: None.lower(), lambda: 1]:
    try:
        risky()
    except ZeroDivisionError:
        r.append("zero")
    except (KeyError, ValueError) as error:
        r.append(f"{error} {error.args}")
    except LookupError:
        r.append("lookup")
    except:
        r.append("other")
    else:
        r.append("fine")
""",
    """
r = []
try:
    try:
        assert r, "empty"
    except KeyError:
        r.append("wrong")
except AssertionError as error:
    r.append(str(error))
for bad in [lambda: json.loads("{"), lambda: statistics.mean([]), lambda: re.compile("("), lambda: next(iter([]))]:
    try:
        [bad() for _ in range(1)]
    except (json.JSONDecodeError, statistics.StatisticsError, re.error, StopIteration):
        r.append("caught")
""",
    """
from typing import List
r: List[int] = []
xs = [1, 2, 3]
for x in xs:
    if x == 2:
        xs.remove(x)
        break
ys = xs
for x in xs:
    r.append(x)
    if len(ys) < 4:
        ys.append(9)
""",
]


@pytest.mark.filterwarnings("ignore:Possible nested set")
@pytest.mark.parametrize("text", PROGRAMS + BLOCKS)
def test_as_in_cpython(text):
    names = dict(MODULES)
    exec(text, names)
    end = Stepper(f"{text}\nanswer(r)").end
    assert end == Ended("answer", [plain(names["r"])])
    assert repr(end.values[0]) == repr(plain(names["r"]))


def answer_of(text, *tools):
    end = Stepper(text, tools).run()
    assert isinstance(end, Ended), end
    return end.values[0]


def test_a_method_that_fails_part_way_or_at_once_does_as_in_python():
    log = []
    read = tool(lambda n: 6 // n, name="read", effect="read")
    write = tool(lambda n: log.append(n) or n, name="write")
    text = "xs = []\ntry:\n    xs.extend(read(n) for n in [1, 0, 3])\nexcept ZeroDivisionError:\n    pass\nanswer(xs)"
    assert answer_of(text, read) == [6]
    assert isinstance(Stepper("xs = None\nxs.append(write(1))\nanswer(0)", [write]).run().error, AttributeError)
    assert answer_of("answer(max((write(n) for n in [1, 2]), key=lambda n: write(-n)))", write) == 1
    assert log == [1, -1, 2, -2]


def test_sets_keep_insertion_order():
    assert answer_of('s = {"z", "a"}\ns.add("m")\nanswer([list(s), str(s), list(s - {"a"})])') == [
        ["z", "a", "m"],
        "{'z', 'a', 'm'}",
        ["z", "m"],
    ]


def test_a_called_name_is_a_built_in_then_a_tool_then_a_variable_then_pythons():
    def max(a, b):
        return "the tool"

    text = (
        "answer = 1\nmax = 2\nmin = lambda *_: 0".replace("*_", "a, b")
        + "\nanswer([max(1, 2), max, min(1, 2), abs(-1)])"
    )
    assert answer_of(text, tool(max, effect="read")) == ["the tool", 2, 0, 1]


def test_the_longest_dotted_match_is_the_tool():
    tools = [tool(lambda: "a.b", name="a.b"), tool(lambda: "a.b.upper", name="a.b.upper")]
    assert answer_of("answer([a.b(), a.b.upper(), a.b().upper()])", *tools) == ["a.b", "a.b.upper", "A.B"]


@pytest.mark.parametrize(
    "text",
    [
        't = "{0.__class__}"\nx = t.format(1)',
        'x = ("{0._" + "_class__}").format(1)',
        't = "{a.__globals__}"\nx = t.format_map({"a": lambda: 1})',
        'x = str.format("{0.__doc__}", "")',
        't = "{0:{1.__class__}}"\nx = t.format(1, 2)',
        'x = list(map(("{0.gi" + "_frame}").format, [(i for i in [])]))',
        't = "{0.function}"\nx = t.format(len)',
        "x = re.compile('a').search('a').pattern",
        "x = dict.fromkeys.pattern",
        "x = {'year': 1}.year",
        "x = [].keys()",
    ],
)
def test_attributes_off_the_list_cannot_be_reached_at_run_time(text):
    assert isinstance(Stepper(f"{text}\nanswer(x)").end.error, AttributeError)


def test_nothing_that_a_plan_can_print_differs_between_processes():
    text = answer_of("answer(str([lambda: 1, len, map(str, []), (i for i in []), 'a'.upper, math, re.compile('a')]))")
    assert "0x" not in text
