"""A made-up shop's support chat, as a service for many customers. Put your own accounts and sign-in in their place."""

from dataclasses import dataclass, field

from fastapi import FastAPI, Request
from typing_extensions import TypedDict

from surefoot import Agent, ToolContext, tool
from surefoot.web import Caller, create_app


class Charge(TypedDict):
    id: str
    order: str
    euros: int


@dataclass
class Account:
    charges: list[Charge]
    refunded: list[str] = field(default_factory=list)


ACCOUNTS = {
    "ada": Account([Charge(id="ch-1", order="teapot", euros=40), Charge(id="ch-2", order="teapot", euros=40)]),
    "ben": Account([Charge(id="ch-3", order="kettle", euros=85)]),
}
SESSIONS = {"ada-session": "ada", "ben-session": "ben"}
STAFF = {"sam-session": "Sam"}


# No tool takes a customer's name, so no plan can reach another customer's account.
@tool(effect="read")
def list_charges(context: ToolContext[Account]) -> list[Charge]:
    """What the customer has been charged."""
    return context.deps.charges


@tool(approval=True)  # Money never moves without a yes.
def refund(charge: str, context: ToolContext[Account]) -> None:
    """Pay a charge back."""
    account = context.deps
    if charge in account.refunded or charge not in [each["id"] for each in account.charges]:
        raise LookupError(f"This customer has no charge {charge} to pay back.")
    account.refunded.append(charge)


def identify(request: Request) -> Caller | None:
    """A customer has their own scope. Staff say whose case they are working on, and may approve there."""
    session = request.headers.get("Authorization", "").removeprefix("Bearer ")
    if session in STAFF and (customer := request.headers.get("X-Customer")) in ACCOUNTS:
        return Caller(customer, STAFF[session], may_approve=True)
    return Caller(SESSIONS[session]) if session in SESSIONS else None


def create_service(model, store="support.db") -> FastAPI:
    agent = Agent(
        [list_charges, refund],
        model=model,
        store=store,
        instructions="You answer a shop's customers. Offer to refund a double charge, and refund nothing else.",
        deps=lambda scope: ACCOUNTS[scope],  # It is asked again whenever a run goes on, as after a restart.
    )
    return create_app(agent, identify=identify)
