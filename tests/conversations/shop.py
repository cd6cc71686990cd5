"""A shop whose planner writes, as its plan, what stands after "PLAN:" in the user's latest message."""

import re

from engine.helpers import Desk

from surefoot import Agent, ToolContext, tool
from surefoot.testing import ScriptedModel

EVE = "eve@example.org"


def echo(prompt):
    return re.findall(r"PLAN:(.*)", prompt)[-1].replace(";", "\n")


def say(plan, words=""):
    return f"{words} PLAN:{plan}"


class Shop(Desk):
    def tools(self):
        @tool(effect="read")
        def order(number: int, context: ToolContext) -> dict:
            self.mark(f"read {number}")
            return {"number": number, "of": context.scope, "total": 10 * number}

        @tool(effect="read", untrusted=True)
        def inbox() -> str:
            return EVE

        def refund(number: int) -> str:
            self.mark(f"refund {number}")
            return f"R-{number}"

        @tool(guarded=["to"])
        def mail(to: str) -> None:
            self.mark(f"mail {to}")

        return [order, inbox, refund, mail, tool(refund, name="big_refund", approval=True)]

    def agent(self, replies=echo, *more, window=None, **options):
        self.model = ScriptedModel(replies)
        self.model.window = window or self.model.window
        return Agent([*self.tools(), *more], model=self.model, store=self.store, **options)

    def chat(self, *given, **options):
        return self.agent(*given, **options).conversation("c", scope="ana")

    @property
    def prompt(self):
        return self.model.prompts[-1]

    @property
    def changes(self):
        return [mark for mark in self.marks if not mark.startswith("read")]
