"""A run's plans, replans and patches become one plan that is right on other data."""

import pytest
from shop_tools import ROWS

from surefoot import Deny, SurefootError


def test_a_skill_with_a_replan_is_right_on_changed_data_with_no_model_call(desk):
    skill = desk.save(
        "What has C2 ordered in all?",
        '# Look first\norders = list_orders("C2")\nreplan("see them", orders)',
        'answer(sum(o["total"] for o in orders))',
    )
    assert skill.plan == (
        "# Look first\norders = list_orders(customer_id=customer_id)\nanswer(sum((o['total'] for o in orders)))\n"
    )
    desk.shop._orders["O1003"]["total"] = 7.5
    run = desk.skills.run(skill.name, customer_id="C6")
    assert (run.answer, run.usage.model_calls, run.goal) == (7.5, 0, "What has C6 ordered in all?")


@pytest.mark.parametrize(
    "first, second",
    [
        ('order = get_order("O1010")\nreplan("who?", order)', 'answer(get_customer("C1")["name"])'),
        ('replan("who?", get_order("O1010"))', 'answer(get_customer("C1")["name"])'),
        (
            'found = [o for o in list_orders() if o["id"] == "O1010"]\nreplan("who?", found)',
            'answer(next(c["name"] for c in list_customers() if c["id"] == "C1"))',
        ),
        (
            'name = get_customer(get_order("O1010")["customer_id"])["name"]\nreplan("ok", name)',
            'answer("Café Zoë Müller")',
        ),
    ],
)
def test_what_the_planner_copied_from_results_is_read_from_them_again(desk, first, second):
    skill = desk.save("Who placed O1010?", first, second)
    desk.shop._orders["O1010"]["customer_id"] = "C4"
    assert desk.skills.run(skill.name, **{skill.parameters[0].name: "O1010"}).answer == "Quillfern Hotel"


def test_copied_lists_numbers_and_words_in_a_message_follow_the_data(desk):
    skill = desk.save(
        "Price what is sold out.",
        'out = [p["sku"] for p in list_products() if not get_stock(p["sku"])["on_hand"]]\n'
        'most = get_product("EQP-1")["price"]\nreplan("now", out, most)',
        'answer([[get_product(s)["price"] for s in ["COF-3"]], "At most 420.00 each"])',
    )
    desk.shop._stock["TEA-1"]["on_hand"], desk.shop._products["EQP-1"]["price"] = 0, 9.5
    assert desk.skills.run(skill.name).answer == [[22.0, 12.0], "At most 9.50 each"]


def test_a_test_of_a_value_is_no_copy_of_it(desk):
    skill = desk.save(
        "Is O1016 waiting?", 'o = get_order("O1016")\nreplan("see", o)', 'answer(o["status"] == "pending")'
    )
    assert desk.skills.run(skill.name, order_id="O1001").answer is False


def test_a_choice_that_the_planner_made_by_eye_is_never_silently_stale(desk):
    skill = desk.save(
        "Who placed the largest order?",
        'orders = list_orders()\nreplan("which?", orders)',
        'answer(get_order("O1004")["customer_id"])',
    )
    assert "looking at orders" in skill.cautions[0]
    assert desk.skills.run(skill.name).answer == "C4"
    desk.shop._orders["O1001"]["total"] = 1e6
    run = desk.skills.run(skill.name)
    assert run.status == "failed" and "chosen by looking at orders" in run.error


@pytest.mark.parametrize("ending", ['replan("add up", orders)', 'answer(orders[0]["sum"] if orders else {}["x"])'])
def test_an_answer_worked_out_in_the_head_cannot_be_saved(desk, ending):
    first = f"orders = [dict(o) for o in list_orders()]\n{ending}"
    with pytest.raises(SurefootError, match="wrote the answer itself"):
        desk.save("Total of orders?", first, "answer(12345.6)")


def test_a_replan_in_a_branch_and_a_failed_expectation_become_branches(desk):
    skill = desk.save(
        "Refund O1005.",
        'o = get_order("O1005")\nassert o["paid"]\nrefund_order(o["id"])\nanswer("refunded")',
        'if o["total"] > 400:\n    replan("large")\nanswer("small")',
        'answer("unpaid, and large")',
    )
    answers = [desk.skills.run(skill.name, order_id=each).answer for each in ("O1005", "O1014", "O1001")]
    assert answers == ["unpaid, and large", "small", "refunded"]
    assert desk.shop.LOG == [["refund_order", {"order_id": "O1001"}]]


def test_a_patch_serves_whichever_pass_of_the_loop_fails(desk):
    patch = 'place_purchase_order("{}", get_supplier(p["supplier_id"])["min_quantity"])\ncarry_on()'
    skill = desk.save(
        "Order 22 of each syrup.",
        'for p in list_products("syrup"):\n    place_purchase_order(p["sku"], 22)\nanswer("done")',
        *(patch.format(sku) for sku in ("SYR-1", "SYR-2", "SYR-3")),
    )
    assert skill.plan.count("except ValueError") == 1
    for quantity, ordered in [(3, 20), (50, 50)]:
        desk.shop.reset()
        desk.skills.run(skill.name, quantity=quantity, category="tea")
        assert [tuple(each.values()) for _, each in desk.shop.LOG] == [(f"TEA-{n}", ordered) for n in (1, 2, 3)]


def test_a_patch_that_carries_on_from_a_branch(desk):
    skill = desk.save(
        "Status of O2000?",
        'status = get_order("O2000")["status"]\nanswer(status)',
        'if list_orders():\n    status = "unknown"\n    carry_on()\nstatus = "no orders"\ncarry_on()',
    )
    assert desk.skills.run(skill.name, order_id="O1001").answer == "delivered"
    desk.shop._orders.clear()
    assert desk.skills.run(skill.name, order_id="O1001").answer == "no orders"


@pytest.mark.parametrize(
    "first, second",
    [
        (
            'po = place_purchase_order("TEA-1", 30)\nsend_email("nobody", "Ordered", po["id"])\nanswer(po["id"])',
            'po = place_purchase_order("TEA-1", 30)\n'
            'try:\n    send_email("nobody", "Ordered", "")\nexcept Exception:\n    pass\nanswer(po["id"])',
        ),
        (
            'for s in ["TEA-1"]:\n    po = place_purchase_order(s, 30)\nanswer([po][1])',
            'for s in ["TEA-1"]:\n    po = place_purchase_order(s, 30)\nanswer([po][0]["id"])',
        ),
    ],
)
def test_a_write_that_the_second_plan_repeated_is_made_once(desk, first, second):
    skill = desk.save("Order 30 of TEA-1.", first, second)
    assert desk.skills.run(skill.name, quantity=40, sku="TEA-2").answer == "PO3"
    assert desk.shop.LOG == [["place_purchase_order", {"sku": "TEA-2", "quantity": 40}]]


def test_a_plan_that_a_person_denied_is_left_out(desk):
    agent = desk.agent(approve="writes")
    desk.replies[:] = ['refund_order("O1001")\nanswer(1)', 'answer(get_order("O1001")["paid"])']
    run = agent.run("Deal with O1001")
    agent.decide(run.id, run.pending[0].id, Deny("Only look."))
    assert agent.skills.save(agent.resume(run.id), "look").tools == {"get_order": "read"}


def test_a_stepwise_run_becomes_its_steps_in_a_row(desk):
    rest = 'c = get_customer(o["customer_id"])\nanswer(c["tier"])'
    skill = desk.save(
        "Tier for O1010?", f'o = get_order("O1010")\n{rest}', rest, 'answer(c["tier"])', strategy="stepwise"
    )
    assert "replan" not in skill.plan and desk.skills.run(skill.name, order_id="O1003").answer == "standard"


def test_each_plan_of_the_shop_does_the_same_as_a_skill(desk):
    agent = desk.agent(store=":memory:")
    for number, row in enumerate(ROWS):
        desk.shop.reset()
        run, writes = agent.run(row["goal"], plan=row["plan"]), list(desk.shop.LOG)
        skill = agent.skills.save(run, f"row{number}")
        desk.shop.reset()
        again = agent.skills.run(skill.name, **{each.name: each.example for each in skill.parameters})
        assert (again.answer, desk.shop.LOG, again.goal) == (run.answer, writes, row["goal"]), skill.plan
