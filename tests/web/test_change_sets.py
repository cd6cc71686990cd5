"""Seeing a request's changes and choosing among them, over HTTP and AG-UI."""

import pytest
from web.helpers import serving
from web.test_ag_ui import events, post

from surefoot.web import Caller, create_app


def paying(*names):
    return "".join(f"pay({name!r})\n" for name in names) + "answer('Paid')"


def test_some_changes_are_approved_and_one_is_amended(api, office):
    run = api.start(plan=paying("h1", "h2", "h3"))
    changes = run["pending"][0]["changes"]
    assert [(each["id"], each["summary"]) for each in changes] == [(n, f"pay(to='h{n}')") for n in "123"]
    assert [each["changes"] for each in api.get("inbox").json()["requests"] if each["run_id"] == run["id"]] == [changes]
    assert api.decide(run, "approve", only=["1", 3], arguments={"3": {"to": "h4"}}).is_success
    assert [each for each in office.sent if each.startswith("paid h")] == ["paid h1", "paid h4"]


@pytest.mark.parametrize(
    ("decision", "more", "cause"),
    [
        ("approve", {"only": ["9"]}, "no change '9'"),
        ("approve", {"only": "1"}, "only"),
        ("approve", {"arguments": {"1": {"to": 5}}}, "'to'"),
        ("approve", {"value": {"only": ["1"]}}, "beside `decision`"),
        ("approve", {"value": "1"}, "beside `decision`"),
        ("approve", {"value": False}, "beside `decision`"),
        ("deny", {"only": ["1"]}, "Only approve"),
    ],
)
def test_a_choice_that_does_not_fit_leaves_the_request_open(api, decision, more, cause):
    run = api.start(plan=paying("never", "ever"))
    response = api.decide(run, decision, **more)
    assert response.status_code == 422 and cause in response.json()["detail"]
    assert api.still(run)["pending"] == run["pending"]


def test_a_dry_run_has_its_changes(api):
    run = api.start(plan="answer(send('dry'))", dry_run=True)
    assert [each["arguments"] for each in run["changes"]] == [{"text": "dry"}]


def test_a_caller_who_may_not_plan_chooses_but_does_not_amend(agent, office):
    with serving(create_app(agent, identify=lambda request: Caller("ada", may_approve=True))) as api:
        run = api.start(goal=f"<<{paying('c1', 'c2')}>>")
        assert api.decide(run, "approve", arguments={"1": {"to": "c3"}}).status_code == 403
        assert api.decide(run, "approve", only=["2"]).is_success
    assert [each for each in office.sent if each.startswith("paid c")] == ["paid c2"]


def test_an_interrupt_has_the_changes_and_a_choice_that_is_sent_again_counts_once(api, office):
    goal = f"<<{paying('u1', 'u2')}>>"
    [asked] = events(post(api, "choosing", goal))[-1]["outcome"]["interrupts"]
    assert [each["arguments"] for each in asked["metadata"]["request"]["changes"]] == [{"to": "u1"}, {"to": "u2"}]
    assert asked["responseSchema"]["properties"]["only"]["items"] == {"enum": ["1", "2"]}

    def resume(payload):
        entry = {"interruptId": asked["id"], "status": "resolved", "payload": payload}
        return post(api, "choosing", goal, resume=[entry]).status_code

    choice = {"decision": "approve", "only": [2], "arguments": {"2": {"to": "u3"}}}
    assert [resume(choice), resume(choice), resume(True)] == [200, 200, 409]
    assert [each for each in office.sent if each.startswith("paid u")] == ["paid u3"]
