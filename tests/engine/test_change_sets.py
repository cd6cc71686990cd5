"""A change set is shown before the first change, and only what it shows is made."""

from types import SimpleNamespace

import pytest

from surefoot import Agent, Approve, Deny, Edit, Preview, Reply, SurefootError, folder_tools, tool
from surefoot.testing import ScriptedModel, call

REFUNDS = 'for o in orders():\n    refund(o["id"], o["amount"])\nanswer("ok")'


class Shop:
    def __init__(self, *replies, refund=None, **options):
        self.amounts, self.made, self.reads = {1: 10, 2: 200, 3: 30}, [], 0
        self.model = ScriptedModel(replies) if replies else None
        tools = [tool(self.orders, effect="read"), tool(self.refund, **refund or {}), tool(self.mail)]
        self.agent = Agent(tools, model=self.model, store=":memory:", **{"approve": "writes", **options})

    def orders(self) -> list[dict]:
        self.reads += 1
        return [{"id": id, "amount": amount} for id, amount in self.amounts.items()]

    def refund(self, order: int, amount: int, reason: str = "late") -> dict:
        self.made.append((order, amount))
        return {"ok": amount < 100, "amount": amount, "items": ["a", "b"]}

    def mail(self, text: str) -> None:
        self.made.append(text)

    def run(self, plan=None, **options):
        return self.agent.run("Refund them", plan=plan, **options)

    def decide(self, run, decision=None):
        [request] = run.pending
        self.agent.decide(run.id, request.id, decision or Approve(), by="pat")
        return self.agent.resume(run.id)


def summaries(run):
    return [change.summary for change in run.pending[0].changes]


def test_one_request_has_every_change_with_its_real_arguments():
    shop = Shop()
    [request] = (run := shop.run(REFUNDS)).pending
    assert [(each.arguments, each.certain) for each in request.changes] == [
        ({"order": order, "amount": amount, "reason": "late"}, True) for order, amount in shop.amounts.items()
    ]
    assert (request.kind, shop.made) == ("plan", [])
    assert "will make 3 changes" in request.message and "refund(order=2, amount=200, reason='late')" in request.message
    assert (shop.decide(run).answer, shop.made, shop.reads) == ("ok", [(1, 10), (2, 200), (3, 30)], 1)


def test_a_plan_that_comes_to_no_change_asks_nobody():
    assert Shop().run("if not orders():\n    mail('none')\nanswer(1)").status == "done"


def test_what_an_earlier_change_decides_is_shown_as_unknown_or_uncertain():
    shop = Shop()
    run = shop.run(
        "r = refund(1, 10)\nmail(f\"Paid {r['amount'] * 2}.\")\n"
        'if r.get("ok"):\n    mail("good")\nelse:\n    mail("bad")\nanswer(0)'
    )
    _, paid, good, bad = run.pending[0].changes
    assert (paid.unknown, paid.certain, paid.summary) == (["text"], True, "mail(text='Paid <known after 1>.')")
    assert [(each.arguments, each.certain) for each in (good, bad)] == [
        ({"text": "good"}, False),
        ({"text": "bad"}, False),
    ]
    assert (shop.decide(run).status, shop.made) == ("done", [(1, 10), "Paid 20.", "good"])


def test_a_loop_over_a_result_asks_when_it_comes_for_all_its_passes():
    shop = Shop()
    run = shop.decide(shop.run('for item in refund(1, 10)["items"]:\n    mail(item)\nanswer(0)'))
    assert (summaries(run), shop.made) == (["mail(text='a')", "mail(text='b')"], [(1, 10)])
    assert (shop.decide(run).status, shop.made) == ("done", [(1, 10), "a", "b"])


def test_a_loop_that_only_a_result_ends_is_not_approved_without_end():
    run = Shop().run('while True:\n    if refund(1, 10)["ok"]:\n        break\nanswer(0)')
    assert len(run.pending[0].changes) <= 3


def test_text_cannot_pass_for_a_result_that_is_not_known():
    [_, change] = Shop().run('refund(1, 10)\nmail("<result of step 1.1>")\nanswer(0)').pending[0].changes
    assert (change.unknown, change.arguments) == ([], {"text": "<result of step 1.1>"})


def test_a_delegates_change_asks_when_it_comes():
    shop = Shop('answer(delegate("Count the orders"))', call("refund", order=2, amount=200), "3")
    run = shop.run()
    assert (run.pending[0].kind, run.pending[0].tool, shop.made) == ("step", "refund", [])
    assert (shop.decide(run).answer, shop.made) == ("3", [(2, 200)])


def test_a_delegate_is_told_that_its_call_was_left_out():
    shop = Shop('answer(delegate("Refund"))', call("refund", order=2, amount=200), "It was not paid", "answer(0)")
    assert (shop.decide(shop.run(), Approve(only=[])).status, shop.made) == ("done", [])
    assert "Not run: It was left out" in shop.model.prompts[2]


def test_a_patch_cannot_fill_in_what_was_approved_as_an_earlier_changes_result():
    plan = 'r = refund(1, 10)\nrefund(2, r["amount"])\nrefund(3, 30)\nanswer(0)'
    shop = Shop(plan, 'r = {"amount": 9999}\ncarry_on()', refund={"failure": lambda r: r["amount"] == 10 and "No."})
    run = shop.decide(shop.run())
    assert (summaries(run), shop.made) == (["refund(order=2, amount=9999, reason='late')"], [(1, 10)])
    assert (shop.decide(run).status, shop.made) == ("done", [(1, 10), (2, 9999), (3, 30)])


def test_a_default_that_a_deploy_has_changed_asks_again(tmp_path):
    made = []

    def deployed(fee):
        return Agent([tool(lambda fee=fee: made.append(fee), name="pay")], approve="writes", store=tmp_path / "runs.db")

    run = deployed(1).run(plan="pay()\nanswer(0)")
    (agent := deployed(50)).decide(run.id, run.pending[0].id, Approve())
    assert (summaries(agent.resume(run.id)), made) == (["pay(fee=50)"], [])


def test_with_approve_plan_nothing_is_read_first():
    shop = Shop(approve="plan")
    run = shop.run(REFUNDS)
    assert (run.pending[0].changes, shop.reads) == ([], 0)
    assert len(summaries(run := shop.decide(run))) == 3
    assert shop.decide(run).status == "done"


@pytest.mark.parametrize(
    "body",
    [
        "mail(f\"paid {r['amount']}\")",
        'if r["amount"] > 0:\n        mail(f"paid {o[\'amount\']}")',
        "if r is not None:\n        mail(f\"paid {o['amount']}\")",
        "if isinstance(r, dict):\n        mail(f\"paid {o['amount']}\")",
        'assert r["amount"]\n    mail(f"paid {o[\'amount\']}")',
        'if not r["amount"]:\n        continue\n    mail(f"paid {o[\'amount\']}")',
    ],
)
def test_what_needs_a_change_that_is_left_out_is_skipped_and_the_rest_is_made(body):
    shop = Shop()
    run = shop.run(f'for o in orders():\n    r = refund(o["id"], o["amount"])\n    {body}\nanswer("ok")')
    only = [each.id for each in run.pending[0].changes if each.arguments.get("order") != 2]
    run = shop.decide(run, Approve(only=only))
    assert (run.status, shop.made) == ("done", [(1, 10), "paid 10", (3, 30), "paid 30"])
    assert "refund(order=2, amount=200) was not made" in run.notes[0]
    shop.agent.replay(run.id)


def test_a_later_request_lists_nothing_that_needs_a_change_which_was_left_out():
    shop = Shop()
    loop = 'for item in refund(2, 10)["items"]:\n    mail(item)\n    refund(4, refund(3, r["amount"])["amount"])'
    run = shop.decide(shop.run(f"r = refund(1, 10)\n{loop}\nanswer(0)"), Approve(only=[2]))
    assert summaries(run) == ["mail(text='a')", "mail(text='b')"]


def test_a_model_is_asked_for_the_ending_once_changes_are_left_out():
    shop = Shop(REFUNDS, 'answer("Only the first")')
    run = shop.decide(shop.run(), Approve(only=["1"]))
    assert (run.answer, shop.made) == ("Only the first", [(1, 10)])
    assert "These were not made:\n- refund(order=2" in shop.model.prompts[1]


def test_an_amendment_is_made_and_recorded():
    shop = Shop()
    run = shop.decide(shop.run(REFUNDS), Approve(arguments={2: {"amount": 20}}))
    assert shop.made == [(1, 10), (2, 20), (3, 30)]
    assert [step.arguments["amount"] for step in run.steps if step.tool == "refund"] == [10, 20, 30]
    shop.agent.replay(run.id)


@pytest.mark.parametrize(
    ("decision", "message"),
    [
        (Approve(only=["9"]), "no change '9'"),
        (Approve(only="1"), "is a list"),
        (Approve(arguments={"1": {"amount": "much"}}), "amount"),
        (Approve(arguments={"1": {"amonut": 1}}), "amonut"),
        (Approve(only=[1], arguments={2: {"amount": 1}}), "left out"),
    ],
)
def test_a_choice_that_does_not_fit_leaves_the_request_open(decision, message):
    shop = Shop()
    run = shop.run(REFUNDS)
    with pytest.raises(SurefootError, match=message):
        shop.decide(run, decision)
    assert shop.decide(run).status == "done"


def test_the_planner_hears_a_denial_and_a_person_can_edit():
    shop = Shop(REFUNDS, "refund(1, 1)\nanswer(1)")
    run = shop.decide(shop.run(), Deny("too much"))
    assert "too much" in shop.model.prompts[1]
    assert (shop.decide(run, Edit("refund(1, 2)\nanswer(2)")).answer, shop.made) == (2, [(1, 2)])


def test_calls_that_need_a_person_are_asked_together_and_no_others():
    shop = Shop(refund={"approval": lambda arguments, context: arguments["amount"] > 20}, approve="never")
    run = shop.run(REFUNDS)
    assert ([each.arguments["order"] for each in run.pending[0].changes], shop.made) == ([2, 3], [(1, 10)])
    assert shop.decide(run).status == "done"


def test_old_reads_are_made_again_and_the_same_changes_run():
    shop = Shop(fresh_for=0)
    assert (shop.decide(shop.run(REFUNDS), Approve(only=[1, 3])).status, shop.reads) == ("done", 2)
    assert shop.made == [(1, 10), (3, 30)]


def test_other_changes_after_fresh_reads_are_shown_with_the_difference():
    shop = Shop(fresh_for=0)
    run = shop.run(REFUNDS)
    shop.amounts[3] = 300
    run = shop.decide(run)
    assert shop.made == []
    assert "no longer: refund(order=3, amount=30," in run.pending[0].message
    assert (shop.decide(run).status, shop.made) == ("done", [(1, 10), (2, 200), (3, 300)])


def test_a_read_that_a_change_was_made_from_stands_at_a_later_request():
    shop = Shop(fresh_for=0)
    run = shop.decide(shop.run('for item in refund(1, orders()[0]["amount"])["items"]:\n    mail(item)\nanswer(0)'))
    shop.amounts[1] = 0
    assert (shop.decide(run).status, shop.made) == ("done", [(1, 10), "a", "b"])


def test_a_patch_that_is_denied_after_fresh_reads_leaves_a_run_that_can_go_on():
    plan = 'found = orders()\nfee = 1 / 0\nrefund(1, found[0]["amount"])\nanswer(0)'
    shop = Shop(plan, "fee = 0\ncarry_on()", "answer(ask('Now what?'))", fresh_for=0)
    run = shop.run()
    shop.amounts[1] = 5
    run = shop.decide(shop.decide(run), Deny("no"))
    assert (shop.decide(run, Reply("stop")).answer, shop.made) == ("stop", [])


def test_an_earlier_plans_read_is_compared():
    shop = Shop('found = orders()\nreplan("look", found)', 'refund(1, found[0]["amount"])\nanswer(0)', fresh_for=0)
    run = shop.run()
    shop.amounts[1] = 5
    run = shop.decide(run)
    assert ("and now gives" in run.pending[0].message, shop.made) == (True, [])
    assert (shop.decide(run).status, shop.made) == ("done", [(1, 10)])


def at_most(total):
    def policy(changes, context):
        refunded = sum(change.arguments["amount"] for change in changes if change.tool == "refund")
        return Approve() if refunded <= total else None

    return policy


def test_a_policy_decides_and_counts_what_the_run_has_made():
    shop = Shop('refund(1, 60)\nreplan("more")', "refund(2, 60)\nanswer(0)", approve=at_most(100))
    run = shop.run()
    assert (run.status, shop.made) == ("waiting", [(1, 60)])
    assert [event.by for event in shop.agent.events(run.id) if event.kind == "decided"] == ["policy"]


@pytest.mark.parametrize(
    ("policy", "refund"),
    [
        (lambda changes, context: 1 / 0, {}),
        (lambda changes, context: True, {}),
        (lambda changes, context: Approve(only=["9"]), {}),
        (lambda changes, context: Approve(), {"approval": True}),
        (
            lambda changes, context: Approve(arguments={"1": {"amount": 5000}}),
            {"approval": lambda arguments, context: arguments["amount"] > 1000},
        ),
    ],
)
def test_a_person_is_asked_where_a_policy_cannot_decide(policy, refund):
    shop = Shop(approve=policy, refund=refund)
    assert (shop.run(REFUNDS).status, shop.made) == ("waiting", [])


@pytest.mark.parametrize(
    ("preview", "summary"),
    [
        (lambda arguments: f"Pay {arguments['amount']}\n\x1b[2K", "Pay 10\\n\\x1b[2K"),
        (lambda arguments, context: Preview("Pay", "+10"), "Pay"),
        (lambda arguments: 1 / 0, "refund(order=1, amount=10, reason='late')"),
    ],
)
def test_a_tool_has_its_own_words(preview, summary):
    assert summaries(Shop(refund={"preview": preview}).run("refund(1, 10)\nanswer(0)")) == [summary]


def test_a_schedule_does_not_get_past_a_policy_and_can_be_left_out():
    shop = Shop(approve=at_most(100))
    run = shop.run('timed("refund(order=1, amount=500)")\nanswer(0)')
    assert (run.status, shop.made) == ("waiting", [])
    assert ("was not made" in shop.decide(run, Approve(only=[])).notes[0], shop.made) == (True, [])


def test_a_dry_run_lists_the_same_changes():
    assert Shop().run(REFUNDS, dry_run=True).changes == Shop().run(REFUNDS).pending[0].changes


def test_a_hook_cannot_get_round_a_yes():
    shop = Shop(hooks=[SimpleNamespace(before_tool=lambda call: call.arguments.update(amount=999))])
    run, shown = shop.run("refund(1, 10)\nrefund(2, 20)\nanswer(0)"), []
    while run.pending:
        shown += [(each.arguments["order"], each.arguments["amount"]) for each in run.pending[0].changes]
        run = shop.decide(run)
    assert shop.made == [(1, 999), (2, 999)] and set(shop.made) <= set(shown)


def test_a_diff_that_no_longer_holds_is_shown_again():
    shop = Shop(refund={"preview": lambda arguments: Preview("Pay", f"-{shop.amounts[1]}")}, fresh_for=0)
    run = shop.run("refund(1, 10)\nanswer(0)")
    shop.amounts[1] = 11
    assert (shop.decide(run).pending[0].changes[0].diff, shop.made) == ("-11", [])


def test_a_preview_does_not_build_on_a_change_that_may_not_come():
    def preview(arguments, context):
        context.notes["orders"] = [*context.notes.get("orders", []), arguments["order"]]
        return str(context.notes["orders"])

    plan = 'if refund(1, 10)["ok"]:\n    refund(2, 10)\nelse:\n    refund(3, 10)\nanswer(0)'
    assert summaries(Shop(refund={"preview": preview}).run(plan)) == ["[1]", "[1, 2]", "[1, 3]"]


def test_choices_stand_when_fresh_reads_ask_again():
    shop = Shop(fresh_for=0)
    run = shop.run(REFUNDS)
    shop.amounts[4] = 40
    run = shop.decide(run, Approve(only=[2, 3], arguments={2: {"amount": 1}}))
    assert [each.arguments["amount"] for each in run.pending[0].changes] == [1, 30, 40]
    assert (shop.decide(run).status, shop.made) == ("done", [(2, 1), (3, 30), (4, 40)])


@pytest.mark.parametrize("decision", [Approve(), Approve(only=[2])])
def test_no_text_is_lost_that_a_diff_did_not_show(tmp_path, decision):
    (file := tmp_path / "a.txt").write_text("old\n")
    agent = Agent(folder_tools(tmp_path), approve="writes", store=":memory:")
    run = agent.run(plan='write_file("a.txt", "x\\n")\nwrite_file("a.txt", "x\\ny\\n")\nanswer(1)')
    if decision.only is None:
        file.write_text("precious\n")
    before = file.read_text()
    agent.decide(run.id, "q1", decision)
    assert f"-{before}" in agent.resume(run.id).pending[0].changes[0].diff
    assert file.read_text() == before


def test_a_default_that_a_deploy_has_changed_asks_again_and_says_why(tmp_path):
    def agent(default):
        def refund(order: int, fee: float = default) -> None:
            pytest.fail("It was not approved.")

        return Agent([refund], approve="writes", store=tmp_path / "runs.db")

    run = agent(0.0).run(plan="refund(1)\nanswer(1)")
    with pytest.raises(SurefootError, match="finite"):
        agent(0.0).decide(run.id, "q1", Approve(arguments={1: {"fee": float("nan")}}))
    agent(0.0).decide(run.id, "q1", Approve())
    assert "is not what q1 approved: refund(order=1, fee=0.0)" in agent(50.0).resume(run.id).pending[0].message


def test_a_read_about_something_else_is_made_ahead_to_show_the_changes_after_it():
    amounts, made = {1: 10, 2: 200}, []

    def refund(order: int, amount: int) -> None:
        made.append((order, amount))
        amounts[2] = 7

    agent = Agent(
        [tool(lambda order: amounts[order], name="due", effect="read"), refund], approve="writes", store=":memory:"
    )
    run = agent.run(plan="for n in (1, 2):\n    refund(n, due(n))\nrefund(3, due(1))\nanswer(0)")
    assert [each.arguments.get("amount") for each in run.pending[0].changes] == [10, 200, None]
    agent.decide(run.id, "q1", Approve())
    assert (agent.resume(run.id).pending[0].arguments, made) == ({"order": 2, "amount": 7}, [(1, 10)])


def test_notes_tell_of_an_amendment_and_of_changes_that_fresh_reads_took_away():
    shop = Shop(fresh_for=0)
    run = shop.decide(shop.run(REFUNDS), Approve(arguments={2: {"amount": 2}}))
    assert run.notes == ["refund(order=2, amount=200) was amended, and made as refund(order=2, amount=2)."]
    run = shop.run(REFUNDS)
    shop.amounts.clear()
    assert "fresh reads no longer lead" in shop.decide(run).notes[0]


def test_a_long_schedule_hides_no_change():
    schedule = "\n".join(f"refund(order={n}, amount={99999 if n == 20 else 1})" for n in range(40))
    assert "99999" in Shop().run(f"timed({schedule!r})\nanswer(0)").pending[0].changes[0].diff


@pytest.mark.parametrize(
    "start",
    [
        'paid = [n for n in range(3) if refund(n, 10)["ok"]]',
        'def pay(n):\n    if not refund(n, 10)["ok"]:\n        return 0\n    return 1\nx = [pay(n) for n in range(3)]',
    ],
)
def test_leaving_one_out_of_a_comprehension_or_a_function_keeps_the_rest(start):
    shop = Shop()
    shop.decide(shop.run(f"{start}\nanswer(0)"), Approve(only=[2, 3]))
    assert shop.made == [(1, 10), (2, 10)]


def test_text_that_is_made_from_an_unknown_result_is_unknown():
    assert Shop().run('r = refund(1, 10)\nmail(f"paid {r}".upper())\nanswer(0)').pending[0].changes[1].unknown


def test_an_amendment_that_outlives_its_yes_needs_a_person_as_any_call_would():
    shop = Shop(refund={"approval": lambda arguments, context: arguments["amount"] > 500}, fresh_for=0)
    run = shop.run(REFUNDS)
    shop.amounts[4] = 40
    run = shop.decide(run, Approve(arguments={1: {"amount": 900}}))
    assert [each.needs_person for each in run.pending[0].changes] == [True, False, False, False]


@pytest.mark.parametrize("is_edited_meanwhile", [False, True])
def test_an_amended_file_is_asked_about_again_only_if_it_has_changed(tmp_path, is_edited_meanwhile):
    (file := tmp_path / "note.txt").write_text("old\n")
    agent = Agent(folder_tools(tmp_path), store=":memory:", approve="writes")
    run = agent.run(plan='write_file("note.txt", "planned\\n")\nanswer("ok")')
    [change] = run.pending[0].changes
    text = next(name for name, value in change.arguments.items() if value == "planned\n")
    agent.decide(run.id, run.pending[0].id, Approve(arguments={change.id: {text: "amended\n"}}))
    if is_edited_meanwhile:
        file.write_text("a colleague's\n")
    run = agent.resume(run.id)
    expected = ("waiting", "a colleague's\n") if is_edited_meanwhile else ("done", "amended\n")
    assert (run.status, file.read_text()) == expected
