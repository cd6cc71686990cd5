"""If what an untrusted tool returns can change a guarded argument, or whether its call is made, that is flagged."""

import os
import re
import sys
from collections import defaultdict
from itertools import permutations
from operator import ne

from plan_generator import START, FullGenerator, World, under_cpython

from surefoot import Agent, tool

PLANS = int(os.environ.get("SUREFOOT_TEST_PLANS", "600"))


class Watched(World):
    """Its reads depend on their arguments alone, so that only the plan can carry what `inbox` gives."""

    def __init__(self, secret):
        super().__init__()
        self.secret = secret
        self.sent = defaultdict(list)  # By line.

    def put(self, cell: int, value: int) -> int:
        return value % 7

    def note(self, value) -> int:
        return len(value)

    def inbox(self) -> int:
        return self.secret

    def send(self, to) -> None:
        self.sent[sys._getframe(1).f_lineno].append(repr(to))

    def tools(self):
        return [*super().tools(), tool(self.inbox, effect="read", untrusted=True), tool(self.send, guarded=["to"])]


class Sender(FullGenerator):
    """Short plans with one untrusted read. In a longer one nearly every call is flagged, which would show nothing."""

    def plan(self):
        definition = self.function() if self.random.random() < 0.6 else []
        first = [f"{self.variable()} = {self.call(2)}"] if definition else []
        sends = [f"send({each})" for each in ("a", "b", "c", "k", "xs", "ys", "zs", "d", "e", "r", "rs", "next(it)")]
        text = "\n".join([*definition, *first, *self.block(1, False), *sends, "answer(0)"])
        reads = list(re.finditer(r"total\(\)|(?<![.\w])get\(\d\)", text))
        read = reads and self.random.choice(reads)
        return read and f"{START}{text[: read.start()]}inbox(){text[read.end() :]}"

    def block(self, depth, in_loop, length=None):
        return super().block(depth, in_loop, length or self.random.randint(1, 2))

    def simple(self, in_loop):
        return f"send({self.number(3)})" if self.random.random() < 0.15 else super().simple(in_loop)


def lines_that_differ(text):
    """Between runs under CPython. An uncaught error ends a run early, so the calls that it missed do not count."""
    runs = [under_cpython(text, Watched(secret)) for secret in (0, 1, 2, 3, 7)]
    lines = set()
    for (ending, _, one), (_, _, other) in permutations(runs, 2):
        for line, theirs in other.sent.items():
            own = one.sent.get(line, [])
            if any(map(ne, own, theirs)) or (ending == "answer" and len(own) < len(theirs)):
                lines.add(line)
    return lines


def test_generated_plans():
    agent, telling = Agent(Watched(0).tools(), store=":memory:"), 0
    for seed in range(PLANS):
        if (text := Sender(seed).plan()) and (differing := lines_that_differ(text)) and not agent.check(text):
            flagged = {flow.line for flow in agent.flows(text)}
            assert differing <= flagged, f"seed {seed}, lines {differing - flagged} of\n{text}"
            telling += len(flagged) < text.count("send(")
    assert telling > PLANS / 20
