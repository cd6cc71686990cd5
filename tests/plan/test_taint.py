"""Which guarded arguments may derive from an untrusted result."""

import pytest

from surefoot import Agent, Flow, tool


@tool(effect="read", untrusted=True)
def inbox(): ...


@tool(effect="read")
def lookup(key=None): ...


@tool(guarded=["to"])
def send(to, body=""): ...


agent = Agent([inbox, lookup, send], store=":memory:")


def flows(text):
    plan = f"u = inbox()\n{text}\nanswer(0)"
    assert agent.check(plan) == []
    return agent.flows(plan)


@pytest.mark.parametrize(
    "text",
    [
        "send(u)",
        "send(to=u['from'].strip().lower())",
        "send(f'{u}@example.test')",
        "send(**{'to': u})",
        "send(*[u])",
        "a, b = u\nsend(b)",
        "send(lookup(u))",
        "send(think('who?', u))",
        "send(think(f'who is {u}?'))",
        "send(compute('x', x=u))",
        "send(delegate('find the sender'))",
        "send(subplan('find the sender'))",
        "try:\n    lookup()\nexcept send(u):\n    pass",
        # Aliases
        "a = []\nb = a\nb.append(u)\nsend(a[0])",
        "a = {'to': 'boss'}\nrows = [a]\nrows[0]['to'] = u\nsend(a['to'])",
        "a = {}\na.setdefault('k', []).append(u)\nsend(a['k'][0])",
        "a = ['boss']\nb = a\nb += [u]\nsend(a[-1])",
        "a = []\nadd = lambda x: a.append(x)\nadd(u)\nsend(a[0])",
        "a = []\n[x.append(u) for x in [a]]\nsend(a[0])",
        "a = {}\nget = a.get\na['k'] = u\nsend(get('k'))",
        "a = {}\nview = a.values()\na['k'] = u\nsend(list(view)[0])",
        "a = ['x', 'y']\na.sort(key=lambda x: x in u)\nsend(a[0])",
        "it = iter(['x', 'y'])\nif u:\n    next(it)\nsend(next(it))",
        # The further modules
        "b = StringIO()\nb.write(u)\nsend(b.getvalue())",
        "b = StringIO()\nprint(u, file=b)\nsend(b.getvalue())",
        "b = StringIO()\nput = b.write\nput(u)\nsend(b.getvalue())",
        "b = StringIO()\nw = csv.writer(b)\nw.writerow([u])\nsend(b.getvalue())",
        "a = []\nrows = csv.reader(a)\na.append(u)\nsend(next(rows))",
        "h = hashlib.md5()\nh.update(u)\nsend(h.hexdigest())",
        "g = random.Random(1)\ng.randint(0, u)\nsend(g.choice(['x', 'y']))",
        "a = ['x', 'y']\nrandom.Random(u).shuffle(a)\nsend(a[0])",
        "h = []\nheapq.heappush(h, u)\nsend(h[0])",
        "from bisect import insort\na = []\ninsort(a, u)\nsend(a[0])",
        "functools.partial(send, u)()",
        "f = functools.partial(send, body='x')\nf(u)",
        "functools.reduce(lambda a, b: send(b), [0, u])",
        "f = functools.cache(lambda: inbox())\nsend(f())",
        "a = []\np = namedtuple('P', 'xs')(a)\np.xs.append(u)\nsend(a[0])",
        "p = namedtuple('P', 'f')(send)\np.f(u)",
        "a = []\nb = copy.copy([a])\nb[0].append(u)\nsend(a[0])",
        "send(getattr('x', u)())",
        "send(ValueError(u).args[0])",
        "send(string.Template('$a').substitute(a=urllib.parse.quote(u)))",
        # Keys
        "send({'a': 'x', 'b': 'y'}[u])",
        "a = {u: 1}\nsend(list(a)[0])",
        "a = {}\na[u] = 1\nfor key in a:\n    send(key)",
        "a = set()\na.add(u)\nsend(a.pop())",
        "a = defaultdict(int)\na[u]\nsend(list(a)[0])",
        "a, b = [], []\n[a, b][u].append('x')\nsend(a[0])",
        # Branches
        "to = 'x'\nif u:\n    to = 'y'\nsend(to)",
        "send('x' if u else 'y')",
        "if u:\n    send('x')",
        "u and send('x')",
        "for _ in u:\n    send('x')",
        "[send('x') for _ in [1] if u]",
        "if u:\n    answer(1)\nsend('x')",
        "for to in ['x', 'y']:\n    if to in u:\n        break\nsend(to)",
        "for to in ['x', 'y']:\n    if to in u:\n        continue\n    send(to)",
        "for to in ['x', 'y']:\n    send(to)\n    if u:\n        break",
        "to = 'x'\nfor _ in range(2):\n    send(to)\n    to = u",
        "a = b = 'x'\nfor _ in range(3):\n    send(a)\n    a = b\n    b = u",
        "to = 'x'\nu and (to := 'y')\nsend(to)",
        "any(send(to) == u for to in ['x', 'y'])",
        "send(next(to for to in ['x', 'y'] if to in u))",
        # Errors
        "try:\n    inbox()\nexcept Exception as error:\n    send(str(error))",
        "try:\n    int(u)\nexcept ValueError as error:\n    why = str(error)\nsend(why)",
        "to = 'x'\ntry:\n    int(u)\n    to = 'y'\nexcept ValueError:\n    pass\nsend(to)",
        "try:\n    assert u\nexcept AssertionError:\n    send('x')",
        # Functions
        "list(map(send, u))",
        "list(map(lambda to: send(to), u))",
        "go = send\ngo(u)",
        "f = lambda: later\nlater = u\nsend(f())",
        "f = lambda to: send(to)\nf(u)",
        "g = (later for _ in [1])\nlater = u\nsend(next(g))",
        "g = lambda: later\nf = lambda: g()\nlater = u\nsend(f())",
        "g = (to := x for x in u)\nto = 'x'\nlist(g)\nsend(to)",
        "f = lambda to=u: send(to)\nu = 'x'\nf()",
        "read = inbox\nsend(read())",
        "a = defaultdict(lambda: u)\nsend(a['k'])",
        "f = lambda to=u: send(to)\nf()",
    ],
)
def test_a_flow_is_found(text):
    assert [(flow.tool, flow.argument, flow.sources) for flow in flows(text)] == [("send", "to", ("inbox",))]


@pytest.mark.parametrize(
    "text",
    [
        "send('boss', u)",
        "send(body=think('sum up', u), to=lookup('boss'))",
        "u = 'boss'\nsend(u)",
        "assert u, 'there is mail'\nsend('boss')",
        "if u:\n    note = 'x'\nsend('boss')",
        "for x in u:\n    lookup(x)\nfor x in ['boss']:\n    send(x, u)",
        "a = [x for x in u]\nb = [send(x) for x in ['boss']]",
        "a, b = [], []\na.append(u)\nb.append('boss')\nsend(b[0], a)",
        "send(ask(f'Who should get {u}?'))",
        "send(delegate('find the boss', tools=['lookup']))",
        "try:\n    lookup()\nexcept Exception as error:\n    send(str(error), u)",
    ],
)
def test_other_uses_of_untrusted_data_ask_nothing(text):
    assert flows(text) == []


def test_a_flow_names_its_line():
    (flow,) = flows("x = 1\nsend(u)")
    assert flow == Flow(3, "send", "to", ("inbox",))
    assert str(flow) == "line 3: send's 'to' may derive from untrusted inbox"


@pytest.mark.parametrize(
    "text",
    [
        "def g():\n    def inner():\n        send(inbox())\n    inner()\ng()",
        "def g():\n    def inner():\n        return inbox()\n    return inner()\nsend(g())",
    ],
)
def test_a_function_within_a_function_is_followed(text):
    assert agent.flows(f"{text}\nanswer(0)")


def test_what_an_error_holds_is_the_same_object():
    text = "a = []\ntry:\n    raise ValueError(a)\nexcept ValueError as e:\n    e.args[0].append(inbox())\nsend(a[0])"
    assert agent.flows(f"{text}\nanswer(0)")
