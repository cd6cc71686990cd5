"""Two customers and a member of staff talk to the support service, over its HTTP API."""

import argparse
from pathlib import Path

import uvicorn
from fastapi.testclient import TestClient
from service import ACCOUNTS, create_service

from surefoot.testing import ScriptedModel

PLANS = Path(__file__).parent / "plans"
SAM = {"Authorization": "Bearer sam-session", "X-Customer": "ada"}


def say(client, customer, text):
    headers = {"Authorization": f"Bearer {customer}-session"}
    run = client.post("/api/v1/conversations/help/messages?wait=300", json={"text": text}, headers=headers).json()
    print(f"{customer}: {text}\n  {run['answer'] or run['error'] or 'That waits for approval.'}")


def talk(client):
    say(client, "ada", "I think I was charged twice for my teapot.")
    say(client, "ben", "What have I paid for?")
    say(client, "ada", "Yes, please pay it back.")
    for request in client.get("/api/v1/inbox", headers=SAM).json()["requests"]:
        url = f"/api/v1/runs/{request['run_id']}/requests/{request['id']}?wait=300"
        run = client.post(url, json={"decision": "approve"}, headers=SAM).json()
        print(f"Sam approves: {request['message']}\n  {run.get('answer') or run}")
    print(f"Refunded: {ACCOUNTS['ada'].refunded}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="provider:name, or local")
    parser.add_argument("--serve", type=int, metavar="PORT", help="serve it on this port for your own front end")
    options = parser.parse_args()
    if not options.model:
        print("These plans are written ones, not a model's. Pass --model to have a model plan.\n")
    model = options.model or ScriptedModel([plan.read_text() for plan in sorted(PLANS.iterdir())])
    if options.serve:
        uvicorn.run(create_service(model), port=options.serve)
    else:
        with TestClient(create_service(model, ":memory:")) as client:
            talk(client)
