"""The library's further modules mean what they mean in CPython, and lead nowhere else."""

import decimal
import itertools
import random

import pytest
from fuzz_targets import OWNERS, VOCABULARY, plans
from stepper import Stepper

from surefoot import Agent, Limits, tool
from surefoot.evaluator.calls import Ended
from surefoot.plan import library
from surefoot.plan.check import CheckContext, check
from surefoot.testing import ScriptedModel
from surefoot.values.codec import plain

IMPORTS = f"""import {", ".join(library.MODULES)}
from collections import Counter, defaultdict, namedtuple
from decimal import ROUND_HALF_UP, Decimal
from fractions import Fraction
from io import StringIO
from pathlib import Path, PurePosixPath
"""

PROGRAMS = r"""
r = sum(map(Decimal, ["19.99", "5.015"])).quantize(Decimal("0.01"), rounding=ROUND_HALF_UP), Decimal(1) / 3, Decimal(0.1)
d = Decimal("1234.50"); r = f"{d:,.2f}", round(d, 1), int(d), d.normalize(), d.sqrt(), d ** 2, d * 3, -d, d.as_tuple().exponent
r = sum([Fraction(1, 3), Fraction("1/6")]), Fraction(0.333).limit_denominator(10), Fraction(Decimal("1.5")).numerator
t = datetime.datetime(2027, 3, 14, 12, tzinfo=zoneinfo.ZoneInfo("America/New_York")); r = t.astimezone(zoneinfo.ZoneInfo("UTC")), t.dst(), t.tzinfo.key
r = calendar.monthrange(2028, 2)[1], calendar.isleap(2100), calendar.month_name[3], calendar.day_abbr[:2], calendar.monthcalendar(2027, 1), list(calendar.month_abbr).index("Mar")
r = sorted([{"a": 2, "b": 0}, {"a": 1, "b": 3}], key=operator.itemgetter("a", "b")), functools.reduce(operator.mul, range(1, 5), 1), operator.add([1], [2]), operator.contains([1], 1)
r = list(map(operator.attrgetter("year"), [datetime.date(2027, 1, 2)])), {">": operator.gt}[">"](2, 1), getattr(operator, "neg")(1)
r = functools.partial(round, ndigits=1)(2.26), sorted("bca", key=functools.cmp_to_key(lambda a, b: ord(b) - ord(a)))
calls = []; f = functools.lru_cache(maxsize=None)(lambda n: calls.append(n) or (n if n < 2 else f(n - 1) + f(n - 2))); r = f(30), len(calls)
r = functools.cache(len)("ab"), functools.lru_cache(abs)(-1), functools.wraps(len)(lambda: 3)()
h = [5, 1, 4]; heapq.heapify(h); heapq.heappush(h, 0); r = heapq.heappop(h), heapq.heapreplace(h, 9), heapq.heappushpop(h, 7), h
from heapq import heappush as push, heappop; import heapq as hq; h = {"q": []}; push(h["q"], (2, "b")); hq.heappush(h["q"], (1, "a")); r = heappop(h["q"])
r = heapq.nlargest(2, {"a": 1, "b": 3, "c": 3}.items(), key=lambda p: p[1]), heapq.nsmallest(1, (x for x in [2, 1])), list(heapq.merge([1, 3], [2]))
xs = [1, 3]; bisect.insort(xs, 2); bisect.insort_left(xs, 0, key=abs); r = xs, bisect.bisect(xs, 2), bisect.bisect_left(range(10**9), 7)
s = [1]; a = {"x": s, "y": (s, {2}), "z": defaultdict(list)}; b = copy.deepcopy(a); b["x"].append(2); b["z"][1]; c = copy.copy(a); c["x"].append(3); r = a, b
r = string.ascii_uppercase[:3], string.capwords("a  b"), string.Template("$a ${b}c $$").substitute({"a": 1}, b=2), string.Template("$x").safe_substitute()
r = textwrap.wrap("one two three", 7), textwrap.fill("a b c", width=3, initial_indent=">"), textwrap.shorten("a bb ccc", 7, placeholder="."), textwrap.dedent("  a\n   b"), textwrap.indent("a\nb", "> ")
m = difflib.SequenceMatcher(None, "abcd", "bcde"); r = m.ratio(), m.get_opcodes(), m.find_longest_match().size, difflib.get_close_matches("appel", {"apple": 1, "ape": 2})
r = list(difflib.unified_diff(["a", "b"], ["a", "c"], lineterm="")), list(difflib.ndiff(["one"], ["ore"]))
r = unicodedata.normalize("NFKD", "é").encode("ascii", "ignore"), unicodedata.category("a"), unicodedata.name("é"), html.escape("<a&'>"), html.unescape("&amp;&#65;")
r = base64.urlsafe_b64encode(b"a").rstrip(b"="), base64.b64decode("aGk=").decode(), bytes.fromhex("41"), int.from_bytes(b"ab", "big")
h = hashlib.sha256(); h.update(b"a"); r = h.hexdigest(), hashlib.md5(b"a", usedforsecurity=False).digest(), hashlib.new("sha1", b"").name, hashlib.blake2b(b"", digest_size=4).hexdigest()
rows = csv.DictReader(StringIO('a;b\n1;"x;y"\n\n2\n'), delimiter=";"); r = rows.fieldnames, list(rows), rows.line_num
rows = csv.reader("a,b\n1,2".splitlines()); r = next(rows), [row for row in rows]
b = StringIO(); w = csv.DictWriter(b, fieldnames={"a": 1, "b": 2}.keys(), lineterminator="\n", extrasaction="ignore"); w.writeheader(); w.writerows([{"a": "x,y", "c": 1}]); r = b.getvalue()
b = io.StringIO(); csv.writer(b, quoting=csv.QUOTE_ALL).writerow([1, None]); print("a", 1, file=b); b.writelines(["c"]); b.seek(0); r = b.readline(), list(b), b.read()
u = urllib.parse.urlparse("https://me@a.example:8/x?q=1&q=b+c#f"); r = u, u.hostname, u.port, u.path, urllib.parse.parse_qs(u.query), u._replace(query="").geturl()
from urllib import parse; r = parse.urlencode({"a": [1, "b c"]}, doseq=True), parse.quote("a b/é", safe=""), parse.unquote("%41"), parse.urljoin("http://a.example/b/c", "../d")
from os import path; import os.path as p; r = path.join("a", "b"), p.splitext("a.tar.gz"), os.path.basename("/a/b"), path.relpath("/a/b", "/a/c"), path.relpath("a/b", "a"), path.normpath("a/../b")
p = Path("a") / "b.tar.gz"; r = p, p.name, p.suffixes, p.parts, p.parents[0], p.with_suffix(".x"), "c" / p, repr(p), repr(PurePosixPath("a")), p.relative_to("a"), isinstance(p, Path)
u = uuid.uuid5(uuid.NAMESPACE_DNS, "a"); r = u, u.hex, u.version, uuid.UUID(str(u)) == u, uuid.UUID(int=1)
g = random.Random(7); xs = [1, 2, 3, 4]; g.shuffle(xs); r = xs, g.random(), g.randint(1, 9), g.randrange(0, 9, 2), g.uniform(1, 2), g.gauss(0, 1), g.choice(xs), g.choices("ab", [1, 3], k=3), g.sample(range(99), 2)
P = namedtuple("P", "x, count", defaults=[0]); p = P(1); r = p, repr(p), p.count, p._asdict(), p._replace(x=2).x, P._fields, P._make([1, 2]), type(p) is P, str(P), "{0.x}".format(p), copy.deepcopy(P([])).x
Match = typing.NamedTuple("Match", [("a", int), ("f", typing.Any)]); r = Match(1, f=lambda: 2).f(), sorted([Match(2, 0), Match(1, 0)]), {Match(1, 2): 3}[1, 2]
from collections.abc import Iterable, Mapping; r = [[isinstance(v, k) for k in (Iterable, Mapping, collections.abc.Set, numbers.Number, typing.List)] for v in (1, {}, {1}, [], len)]
from typing import *; import sys, numpy as np; from os import listdir; Row = typing.Dict[str, typing.Optional[int]]; Ids = list[int] | None; r = typing.cast(Row, 1), typing.TypedDict("T", {"a": int})(a=1)
vs = [1, True, "a", None, [], {}, {1}, (1,), 1.5, Decimal(1), datetime.date.min, Counter(), ValueError(), map(abs, []), int]; r = [(str(type(v)), type(v).__name__, v.__class__.__name__) for v in vs]
r = type(1) is int, type(True) == int, type([]) in (list, dict), type(None) is type(None), isinstance(None, type(None)), {int: "i", list: "l"}[type([])], type(Decimal(1)) is Decimal
r = type([])("ab"), [k.__name__ for k in Counter(map(type, [1, "a", 2]))], isinstance(int, type), issubclass(bool, int), type(datetime.datetime.min) is datetime.datetime, type(KeyError()) is KeyError
r = [[hasattr(v, n) for n in ("items", "append", "__len__", "__iter__", "real", "nope")] for v in ({}, [], "a", 1, {1}, None)]
r = getattr("a", "upper")(), getattr({"a": 1}, "a", 5), getattr(datetime.date.min, "year", 0), getattr(math, "pi")
o = object(); r = callable(len), callable(math), callable(lambda: 1), "abc"[slice(1, None)], __name__, {}.get(1, o) is o, isinstance(1, object)
r = str(ValueError("x")), KeyError("k", [1]).args, repr(csv.Error("e")), isinstance(decimal.InvalidOperation(), ArithmeticError)
""".strip().splitlines()  # noqa: E501

CAUGHT = "try:\n    {}\nexcept {} as e:\n    r = str(e), str(e.args), type(e).__name__"
PROGRAMS += [
    CAUGHT.format("Decimal('x')", "decimal.InvalidOperation"),
    CAUGHT.format("Decimal(1) / 0", "ZeroDivisionError"),
    CAUGHT.format("zoneinfo.ZoneInfo('Mars/Base')", "zoneinfo.ZoneInfoNotFoundError"),
    CAUGHT.format("list(csv.reader([1]))", "csv.Error"),
    CAUGHT.format("getattr(1, 'nope')", "AttributeError"),
]


@pytest.mark.parametrize("text", PROGRAMS)
def test_as_in_cpython(text):
    names = {"__name__": "__main__"}
    exec(IMPORTS + text, names)
    end = Stepper(f"{IMPORTS}{text}\nanswer(r)").end
    assert isinstance(end, Ended), end
    assert repr(end.values[0]) == repr(plain(names["r"]))


@pytest.mark.parametrize(
    "text",
    [
        "b = StringIO()\nb.write(str(read(1)))\nb.write('x')\nr = b.getvalue()",
        "b = StringIO()\nw = csv.writer(b)\nfor i in range(3):\n    w.writerow([read(i)])\nr = b.getvalue()",
        "b = StringIO()\nprint(read(1), file=b)\nput = b.write\nput(str(read(2)))\nr = b.getvalue()",
        "d = defaultdict(StringIO)\nd[1].write(str(read(1)))\nd[1].write(str(read(2)))\nr = d[1].getvalue()",
        "b = type(StringIO())()\nb.write(str(read(1)))\nr = b.getvalue()",
        "h = hashlib.md5()\nh.update(str(read(1)).encode())\nh.update(b'x')\nr = h.hexdigest()",
        "g = random.Random(1)\nr = [read(i) and g.random() for i in range(1, 4)]",
        "g = random.Random(1)\nxs = [1, 2, 3]\nread(1) and g.shuffle(xs)\nr = [g.random(), xs]",
        "rows = csv.reader(['a', 'b'])\nx = read(1) and next(rows)\nr = [next(rows), x]",
        "h = []\nheapq.heappush(h, read(2))\nheapq.heappush(h, read(1))\nr = [heapq.heappop(h), len(h)]",
        "a = []\nh = []\nheapq.heappush(h, a)\nheapq.heappop(h).append(read(1))\nr = len(a)",
        "from bisect import insort as put\nxs = []\nput(xs, read(1))\nr = len(xs)",
        "f = functools.cache(lambda n: read(n))\nr = [f(1), f(1), f(2)]",
        "a = []\nf = functools.partial(lambda key, n: key.append(read(n)), key=a)\nf(n=1)\nr = len(a)",
        *(
            f"a = []\nb = {alias}\nb.append(read(1))\nr = len(a)"
            for alias in (
                "operator.itemgetter(0)([a])",
                "operator.add([a], [])[0]",
                "functools.reduce(operator.add, [[a], []])[0]",
                "heapq.nlargest(1, [a])[0]",
                "next(heapq.merge([a]))",
                "copy.copy([a])[0]",
                "random.Random(1).choice([a])",
                "namedtuple('P', 'items')(a).items",
                "namedtuple('P', 'key')(0)._replace(key=a)._asdict()['key']",
                "namedtuple('P', 'f')(lambda x: x).f(a)",
                "getattr({1: a}, 'get')(1)",
                "getattr(1, 'nope', a)",
                "type([])([a])[0]",
                "[kind([a]) for kind in {list}][0][0]",
                "typing.cast(list, a)",
            )
        ),
    ],
)
def test_the_order_in_which_steps_finish_does_not_matter(text):
    expected, calls = [], []
    names = {"read": lambda n: expected.append(n) or n}
    exec(IMPORTS + text, names)
    read = tool(lambda n: calls.append(n) or n, name="read", effect="read")
    end = Stepper(f"{IMPORTS}{text}\nanswer(r)", [read]).run(lambda waiting: waiting[-1])
    assert end == Ended("answer", [plain(names["r"])])
    assert sorted(calls) == sorted(expected)


def test_steps_for_the_rows_of_a_csv_text_overlap():
    read = tool(lambda n: n, name="read", effect="read")
    text = "answer([read(Decimal(row['n'])) for row in csv.DictReader(StringIO('n\\n1\\n2'))])"
    assert len(Stepper(text, [read]).running) == 2


@pytest.mark.parametrize(
    "text",
    [
        "operator.attrgetter('__class__')(1)",
        "operator.attrgetter('append')([])",
        "operator.itemgetter(1)(defaultdict(list))",
        "getattr(1, '__class__', None)",
        "getattr(1, 'real', None)",
        "getattr([], 'append', None)",
        "getattr([], '_heappush')",
        "getattr(heapq, 'heappush')",
        "getattr(datetime.datetime, 'now')",
        "getattr(functools.partial(len), 'func', None)",
        "getattr(os, 'system', None)",
        "getattr(pathlib.Path('a'), 'read_text', None)",
        "type('C', (), {})",
        "type(re.match('', ''))()",
        "zoneinfo.ZoneInfo('../../../etc/passwd')",
        "zoneinfo.ZoneInfo('localtime')",
        "hashlib.new('pbkdf2_hmac')",
        "os.path.relpath('/a')",
        "random.Random(math.nan)",
        "csv.writer(namedtuple('F', 'write')(print))",
        "ValueError(lambda: 1)",
        "copy.copy(StringIO())",
        "{StringIO()}",
        "{map}",
    ],
)
def test_what_would_lead_off_the_list_fails(text):
    assert isinstance(
        Stepper(f"{IMPORTS}x = {text}\nanswer(0)").end.error, TypeError | AttributeError | KeyError | ValueError
    )


def test_no_function_or_method_gives_a_value_of_pythons_own():
    values = ["1", "b'a'", "len", "list", "lambda a: a", *OWNERS.values()]
    members = [f"{module}.{name}" for module, names in library.FURTHER.items() for name in names]
    members += [f"({owner}).{name}" for kind, owner in OWNERS.items() for name in library.ATTRIBUTES[kind]]
    chance = random.Random(0)
    for member, count in itertools.product(sorted(members), range(4)):
        arguments = f"({', '.join(chance.choices(values, k=count - 1))})" if count else ""
        plans(f"import pathlib, urllib\ntry:\n    x = {member}{arguments}\nexcept Exception as e:\n    x = e.args")


def test_the_hosts_decimal_context_is_neither_used_nor_changed(monkeypatch):
    monkeypatch.setattr(decimal.DefaultContext, "prec", 3)
    with decimal.localcontext(prec=2, flags=[]) as context:
        end = Stepper("answer(Decimal(100) / 3)").end
        assert (context.prec, context.flags[decimal.Inexact]) == (2, False)
    assert str(end.values[0]) == "33." + "3" * 26


def test_the_modules_values_reach_a_tool_and_come_back_from_the_journal(tmp_path):
    echo = tool(lambda value: value, name="echo", effect="read")
    made = "Decimal('1.10'), Fraction(1, 3), uuid.UUID(int=1), pathlib.Path('a'), namedtuple('P', 'x')(1)"
    agent = Agent([echo], store=tmp_path / "runs.db")
    run = agent.run(plan=f"answer(echo([{made}, urllib.parse.urlsplit('a://b')]))")
    money, third, key, path, point, url = agent.get(run.id).answer
    assert (str(money), str(third), key[-2:], path, point[0], url[1]) == ("1.10", "1/3", "01", "a", 1, "b")


def problems(text, *earlier):
    return [
        each.message for each in check(f"{text}\nanswer(0)", VOCABULARY, Limits(), CheckContext(2, earlier)).problems
    ]


@pytest.mark.parametrize(
    ("text", "fix"),
    [
        ("import sys\nsys.exit(1)", "give_up"),
        ("import os\nx = os.path.exists('a')", "Use a tool"),
        ("x = os.environ", "Use a tool"),
        ("from numpy import sum\nx = sum([1])", "cannot use numpy.sum"),
        ("from decimal import getcontext\ngetcontext().prec = 6", "quantize"),
        ("x = operator.methodcaller('a')", "lambda"),
        ("x = string.Formatter()", "str.format"),
        ("x = map(heapq.heappop, [[1]])", "Call it"),
        ("from heapq import heappop\nx = heappop", "Call it"),
        ("x = read().name", "['name']"),
        ("x = read(html)", "Assign it first"),
        ("x = (1).__class__", "not allowed"),
    ],
)
def test_what_is_refused_names_the_way_to_write_it(text, fix):
    (message,) = problems(text)
    assert fix in message


@pytest.mark.parametrize(
    ("line", "use", "answer"),
    [
        ("from heapq import heappush", "heappush(x, 1) or x", [1, 2]),
        ("from random import choice", "choice(x)", 2),
        ("from uuid import uuid4", "uuid4().version", 4),
        ("from time import sleep", "sleep(0)", None),
    ],
)
@pytest.mark.parametrize("head", ["def f(x): return", "f = lambda x:"])
def test_an_imported_name_means_the_same_within_a_function(line, use, answer, head):
    run = Agent(store=":memory:").run(plan=f"{line}\n{head} {use}\nanswer(f([2]))")
    assert (run.status, run.answer) == ("done", answer)


def test_a_module_that_is_not_allowed_is_refused_within_a_function():
    [problem] = Agent(store=":memory:").check("import requests\ndef f():\n    return requests\nanswer(f())")
    assert problem.code == "unsupported-import"


def test_a_later_plan_uses_what_an_earlier_one_imported():
    assert problems("heappush(h, os.path.join(p.name, 'a'))\nhq.heappop(h)", "h", "hq", "os", "p", "Path") == []
    assert problems("x = p.anything", "p", "namedtuple") == []


def test_a_buffer_and_a_heap_carry_over_to_the_next_plan():
    first = "from heapq import heappush\nimport sys\nh, b = [2], io.StringIO()\nb.write('a')\nreplan('more')"
    second = "heappush(h, 1)\nb.write('b')\nanswer([h, b.getvalue()])"
    model = ScriptedModel([f"```python\n{text}\n```" for text in (first, second)])
    assert Agent(model=model, store=":memory:").run("Go").answer == [[1, 2], "ab"]


def test_a_tool_or_a_variable_may_have_a_modules_name():
    tools = [tool(lambda: "tool", name=name, effect="read") for name in ("calendar.events", "copy", "type")]
    text = "f = lambda: html.upper()\nhtml = 'a'\nfrom mine import copy\n"
    text += "answer([f(), calendar.events(), calendar.isleap(4), copy(), type(), [csv.strip() for csv in ['b']]])"
    assert Stepper(text, tools).run().values == [["A", "tool", True, "tool", "tool", ["b"]]]
