"""Random plans that lean on what is hard to run in parallel, and CPython as the judge of what they mean."""

import ast
import copy
import itertools
import random
from collections import Counter, defaultdict

from surefoot.tools.tool import tool


class World:
    """Three cells and a log. Reads see earlier writes, so a wrong order shows in the answer."""

    def __init__(self):
        self.cells = {0: 1, 1: 2, 2: 3}
        self.log = []

    def get(self, cell: int) -> int:
        return self.cells[cell % 3]

    def total(self) -> int:
        return sum(self.cells.values())

    def rows(self, count: int) -> list:
        return [{"n": n, "tags": [n]} for n in range(count % 3 + 1)]

    def risky(self, number: int) -> int:
        if number % 3 == 0:
            raise ValueError("a multiple of three")
        return number

    def put(self, cell: int, value: int) -> int:
        self.log.append((cell, value))
        self.cells[cell] = value % 50
        return value % 7

    def note(self, value) -> int:
        self.log.append((None, copy.deepcopy(value)))
        return len(self.log)

    def tools(self):
        return [
            tool(self.get, effect="read", resource="cell:{cell}"),
            tool(self.total, effect="read"),
            tool(self.rows, effect="read", resource="rows"),
            tool(self.risky, effect="read", resource="numbers"),
            tool(self.put, resource="cell:{cell}"),
            tool(self.note),
        ]

    def effects(self):
        """The log, less the order of writes that do not conflict."""
        phases = [defaultdict(list)]
        for cell, value in self.log:
            if cell is None:
                phases += [value, defaultdict(list)]
            else:
                phases[-1][cell].append(value)
        return phases


_MOST_CALLS = 600


class _Endless(BaseException):
    pass


class _Answer(BaseException):
    pass


def under_cpython(text, world=None):
    """How the plan ends, with what, and the world afterwards."""

    def answer(value):
        raise _Answer(copy.deepcopy(value))

    world = world or World()
    names = {each.name: each.function for each in world.tools()}
    names |= {"answer": answer, "defaultdict": defaultdict, "Counter": Counter}
    tree, calls = ast.parse(text), itertools.count()
    for node in (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)):
        node.body.insert(0, ast.parse("_count_call()").body[0])

    def count_call():
        """Recursion that goes on in a `finally` would take for ever to reach Python's own limit and come back."""
        if next(calls) > _MOST_CALLS:
            raise _Endless

    names["_count_call"] = count_call
    try:
        exec(compile(tree, "plan", "exec"), names)
    except _Endless:
        return "error", ("RecursionError", names), world
    except _Answer as ended:
        return "answer", ended.args[0], world
    except Exception as error:
        return "error", (type(error).__name__, names), world


START = """\
a, b, c, k = 1, 2, 3, 0
xs, ys, zs = [1, 2], [3], [4, 5, 6]
d, e = {0: [1], 1: [2]}, defaultdict(list)
r, rs = {"n": 0, "tags": [0]}, rows(2)
it = iter(range(1000))
f = lambda v: v + 1
"""
STATE = "[a, b, c, xs, ys, zs, d, dict(e), r, rs, next(it)]"


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.writes = self.random.random() < 0.7

    def plan(self):
        return START + "\n".join(self.block(0, False, self.random.randint(3, 9))) + f"\nanswer({STATE})\n"

    def pick(self, *choices):
        choice = self.random.choice(choices)
        return choice() if callable(choice) else choice

    def variable(self):
        return self.pick("a", "b", "c")

    def cell(self):
        return self.pick("0", "1", "2", lambda: f"{self.variable()} % 3")

    def step(self, depth):
        reads = [lambda: f"get({self.cell()})"] * 3 + ["total()", lambda: f"len(rows({self.number(depth + 1)}))"]
        writes = [lambda: f"put({self.cell()}, {self.number(depth + 1)})"] * 2 + [lambda: f"note({self.list(2)})"]
        return self.pick(*reads, *(writes if self.writes else []))

    def number(self, depth=0):
        if depth > 2:
            return self.pick("1", "2", "5", self.variable, self.variable, 'r["n"]', lambda: f"len({self.place()})")
        n, items = lambda: self.number(depth + 1), lambda: self.list(depth + 1)
        return self.pick(
            *[lambda: self.step(depth)] * 6,
            *[lambda: self.number(3)] * 5,
            lambda: f"({n()} + {n()})",
            lambda: f"({n()} {self.pick('and', 'or')} {n()})",
            lambda: f"({n()} if {self.test(depth + 1)} else {n()})",
            lambda: f"sum({items()})",
            lambda: f"sum(get(v % 3) + {self.variable()} for v in {self.place()})",
            lambda: f"max({self.place()} + [0], key=lambda v: get(v % 3))",
            lambda: f"next((v for v in {self.place()} if get(v % 3) > 1), 0)",
            lambda: f"({self.name()} or [0]).pop()",
            lambda: f"({self.variable()} := {n()})",
            lambda: f"f({n()})",
            "next(it)",
            "len(e)",
        )

    def test(self, depth=0):
        n = lambda: self.number(depth + 1)  # noqa: E731
        call = self.pick("get(v % 3)", "put(v % 3, v)" if self.writes else "total()")
        return self.pick(
            lambda: f"{n()} % 2",
            lambda: f"{n()} > {n()}",
            lambda: f"{n()} < {n()} < {n()}",
            lambda: f"{n()} in {self.place()}",
            lambda: f"{self.pick('any', 'all')}({call} > 2 for v in {self.place()})",
        )

    def name(self):
        return self.pick("xs", "ys", "zs")

    def place(self):
        return self.pick(
            *[self.name] * 4,
            "d[0]",
            'r["tags"]',
            'rs[0]["tags"]',
            lambda: f"d.setdefault({self.cell()}, [])",
            lambda: f"d.get(2, {self.name()})",
            lambda: f"e[{self.cell()}]",
            lambda: f"max({self.name()}, {self.name()}, key=len)",
            "list(d.values())[-1]",
        )

    def list(self, depth=0):
        if depth > 1:
            return self.place()
        return self.pick(
            *[self.place] * 4,
            lambda: f"[{self.number(depth + 1)}, {self.number(depth + 1)}]",
            lambda: f"[{self.step(2)} + v for v in {self.place()}[:3]]",
            lambda: f"[get(w % 3) for v in {self.place()}[:2] for w in (v, a) if total() > v]",
            lambda: f"[put(v % 3, v) for v in {self.place()}[:3]]" if self.writes else self.place(),
            lambda: f"sorted({self.place()}, key=lambda v: get(v % 3))",
            lambda: f"list(map(f, {self.place()}[:3]))",
            lambda: f"({self.place()} if {self.test(depth + 1)} else {self.place()})",
        )

    def block(self, depth, in_loop, length=None):
        count = length or self.random.randint(1, 3)
        return [line for _ in range(count) for line in self.statement(depth, in_loop)]

    def statement(self, depth, in_loop):
        if depth > 2 or self.random.random() < 0.7:
            return [self.simple(in_loop)]

        def suite(header, loop=in_loop, first=()):
            return [header, *(f"    {line}" for line in [*first, *self.block(depth + 1, loop)])]

        def maybe_else():
            return suite("else:") if self.random.random() < 0.3 else []

        risk = f"{self.variable()} = risky({self.number(2)})"
        loops = [
            lambda: f"for {self.variable()} in {self.list(1)}[:3]:",
            lambda: f"for {self.variable()} in range(3):",
            lambda: f"for {self.variable()}, {self.name()} in zip(range(3), list(d.values())):",
            lambda: f"for b, a in zip(range(3), {self.pick('it', self.place)}):",
            "for r in rs:",
            "for c, r in enumerate(rs):",
        ]
        return self.pick(
            lambda: suite(f"if {self.test()}:") + maybe_else(),
            lambda: suite(self.pick(*loops), True) + maybe_else(),
            lambda: suite(self.pick(*loops), True),
            lambda: [*suite("try:"), f"    {risk}", f"    {self.simple(in_loop)}", *suite("except ValueError:")],
            lambda: suite("try:", first=[risk]) + suite("except Exception:") + maybe_else(),
        )

    def simple(self, in_loop):
        leave = [lambda: f"if {self.test(1)}: {self.pick('break', 'continue')}"] * 2 if in_loop else []
        rare = [
            lambda: f"if {self.test(1)}: answer({STATE})",
            lambda: f"assert {self.number(1)} % 5",
            lambda: f"{self.variable()} = risky({self.number(2)})",
            lambda: f"it = (get(v % 3) + len({self.name()}) for v in range(1000))",
            lambda: f"f = lambda v: {self.pick('get(v % 3)', 'xs.append(v) or v', 'v + a', 'len(ys)')}",
            lambda: f"rs = rows({self.number(2)})",
            lambda: f"rs = [r, {{'n': 1, 'tags': {self.name()}}}]",
        ]
        return self.pick(
            *leave,
            *[lambda: f"{self.variable()} = {self.number()}"] * 3,
            *[lambda: f"{self.place()}.append({self.number(1)})"] * 3,
            lambda: f"{self.variable()} += {self.number(1)}",
            lambda: f"{self.name()} = {self.list()}",
            lambda: f"{self.name()} = []",
            lambda: f"{self.name()} += [{self.number(1)}]",
            lambda: f"d[{self.cell()}] = {self.list(1)}",
            lambda: f"d[0] += [{self.number(2)}]",
            lambda: f'r["n"] {self.pick("=", "+=")} {self.number(1)}',
            lambda: f'rs[{self.pick("0", "-1")}]["n"] = {self.number(1)}',
            lambda: f'{self.variable()} = get(rs[0]["n"] % 3) + len(d[0])',
            lambda: f"k = {self.cell()}",
            lambda: f"if {self.test(1)}: {self.pick('put(k, a)', 'k = 1; put(k, 2)') if self.writes else 'd[k] = [a]'}",
            lambda: "d[k] = [get(k)]",
            lambda: f'r["tags"] = {self.list(1)}',
            lambda: f"xs, ys = ys, {self.list(1)}",
            lambda: f"{self.place()}.{self.pick('sort', 'reverse')}()",
            lambda: self.step(1),
            lambda: self.pick(*rare),
        )


NAMES = ["a", "b", "c", "k", "xs", "ys", "zs", "d", "r", "rs", "it", "f"]


def indented(lines):
    return [f"    {line}" for line in lines]


class FullGenerator(Generator):
    """It also writes functions, `while`, `raise`, `finally`, `del` and `match`, all with steps inside."""

    def __init__(self, seed):
        super().__init__(seed)
        self.functions = []  # Each takes a number and a list, and gives a number.
        self.in_function = False
        self.counters = 0

    def plan(self):
        definitions = [line for _ in range(self.random.randint(1, 3)) for line in self.function()]
        return START + "\n".join([*definitions, super().plan().removeprefix(START)])

    def function(self):
        name, self.in_function = f"g{len(self.functions)}", True
        more = self.pick("", ", b=b", ", zs=[0]", ", *rest, c=2", ", **more")
        own = [each for each in ("b", "c", "ys", "zs") if each in more or self.random.random() < 0.5]
        shared = [each for each in NAMES if each not in ("a", "xs", *own)]
        body = [f"global {', '.join(shared)}"]
        body += [f"{each} = {'[a]' if each.endswith('s') else 'a + 1'}" for each in own if f"{each}=" not in more]
        if self.random.random() < 0.3:
            inner = [
                f"nonlocal {', '.join(['a', 'xs', *own])}",
                body[0],
                *self.block(2, False),
                f"return {self.number(1)} + v",
            ]
            body += ["def inner(v):", *indented(inner), self.pick("a = inner(1)", "f = inner", "inner(a); inner(2)")]
        body += self.block(1, False)
        body += [f"return {self.pick(self.number, self.variable, lambda: self.step(1))}"]
        if self.random.random() < 0.2:
            body.insert(1, f"if 0 < len(xs) < 4: {name}(a + 1, xs[1:])")
            body = [line for line in body if "f = inner" not in line]
        self.in_function = False
        self.functions.append(name)
        return [f"def {name}(a, xs{more}):", *indented(body)]

    def call(self, depth):
        name, number, items = self.pick(*self.functions), self.number(depth + 1), self.list(2)
        return self.pick(
            *[f"{name}({number}, {items})"] * 3, f"{name}(xs={items}, a={number})", f"{name}(*[{number}, {items}])"
        )

    def step(self, depth):
        return self.call(depth) if self.functions and self.random.random() < 0.25 else super().step(depth)

    def list(self, depth=0):
        if depth > 1 or not self.functions or self.random.random() > 0.15:
            return super().list(depth)
        name = self.pick(*self.functions)
        return self.pick(f"[{name}(v, [v]) for v in range(3)]", f"list(map({name}, [1, 2], [xs, ys]))")

    def statement(self, depth, in_loop):
        if depth > 2 or self.random.random() < 0.8:
            return super().statement(depth, in_loop)

        def suite(header, loop=in_loop, first=(), last=()):
            return [header, *indented([*first, *self.block(depth + 1, loop), *last])]

        self.counters += 1
        count, risk = f"n{self.counters}", self.pick(f"risky({self.number(2)})", self.throw)
        test = self.pick(f"{count} < 3", f"{count} < 3 and {self.test(1)}", f"get({count} % 3) >= 0 and {count} < 2")
        cases = [
            ("[]", "[a, *ys]", "_"),
            ("[1 | 2 as b, c]", f"[*_, int(a)] if {self.test(1)}", "[*zs]"),
            ("[_, _, *_]", "list() if get(1) > 2"),
        ]
        return self.pick(
            lambda: [
                f"{count} = 0",
                *suite(f"while {test}:", True, [f"{count} += 1"]),
                *self.pick([], lambda: suite("else:")),
            ],
            lambda: [f"{count} = 0", *suite("while True:", True, [f"{count} += 1", f"if {count} > 2: break"])],
            lambda: [
                f"{count} = 0",
                "try:",
                *indented(["while True:", f"    {count} += 1", f"    {self.variable()} = risky(get(0) + {count})"]),
                *suite("except ValueError:"),
            ],
            lambda: suite("try:", last=[risk]) + suite("finally:", False),
            lambda: (
                suite("try:", first=[risk])
                + suite("except ValueError:", last=self.pick([], ["raise"]))
                + suite("finally:")
            ),
            lambda: (
                suite("try:", last=[self.throw()])
                + suite("except KeyError as error:", first=["zs = list(error.args[0])"])
            ),
            lambda: [
                f"match {self.list(1)}:",
                *indented(line for each in self.pick(*cases) for line in suite(f"case {each}:")),
            ],
            lambda: ["match r:", *indented(suite('case {"n": 0, "tags": xs}:') + suite('case {"n": a, **more}:'))],
        )

    def throw(self):
        return f"if {self.test(1)}: raise KeyError(list({self.name()}))"

    def simple(self, in_loop):
        if self.random.random() > 0.15:
            return super().simple(in_loop)
        leave = [lambda: f"if {self.test(1)}: return {self.number(1)}"] * 3 if self.in_function else []
        return self.pick(
            *leave,
            lambda: f"if len({self.name()}) > 1: del {self.name()}[{self.pick('0', '-1', ':1')}]",
            lambda: f"if 1 in d and {self.test(1)}: del d[1]",
            lambda: f"spare = {self.number(1)}; a = spare; del spare",
            lambda: f"f = lambda *v, **w: v[0] + len(w) + {self.step(2)}",
            lambda: self.step(1),
        )
