"""Skills of plans that have functions, `while`, `match` and `finally`."""

import pytest

from surefoot import SurefootError

TOTAL = '# One order\ndef total(order):\n    # Look it up\n    found = get_order(order)["id"][9]\n    return found\n'


def answer_of(desk, skill, value):
    [parameter] = skill.parameters
    return desk.skills.run(skill.name, **{parameter.name: value}).answer


@pytest.mark.parametrize(
    "plan",
    [
        'def who():\n    return get_order("O1010")["customer_id"]\nanswer(who())',
        'def who(of="O1010"):\n    return get_order(of)["customer_id"]\nanswer(who())',
        'def who(order_id):\n    return get_order(order_id)["customer_id"]\nanswer(who("O1010"))',
        'def order_id():\n    return "O1010"\nanswer(get_order(order_id())["customer_id"])',
        'left = list_orders()\nwhile left[0]["id"] != "O1010":\n    del left[0]\nanswer(left[0]["customer_id"])',
        'for o in list_orders():\n    match o:\n        case {"id": "O1010", **id}:\n'
        '            answer(o["customer_id"])\ngive_up("none")',
        'for o in list_orders():\n    match o["id"]:\n        case "O1010" | "" if o:\n'
        '            answer(o["customer_id"])\ngive_up("none")',
        'with io.StringIO() as f:\n    f.write(get_order("O1010")["customer_id"])\n    answer(f.getvalue())',
    ],
)
def test_a_value_of_the_goal_is_a_parameter_wherever_it_stands(desk, plan):
    assert answer_of(desk, desk.save("Who placed O1010?", plan), "O1004") == "C4"


def test_a_value_that_a_pattern_cannot_give_up_is_no_parameter(desk):
    plan = 'match {get_order("O1010")["id"]: 5}:\n    case {"O1010": n}:\n        answer(n)\nanswer(0)'
    assert desk.save("Who placed O1010?", plan).parameters == ()


def test_titles_are_kept_in_and_above_functions(desk):
    plan = "# Cached\n@functools.cache\ndef f():\n    # All\n    return list_orders()\nanswer(len(f()))"
    lines = [line.strip() for line in desk.save("Count the orders.", plan).plan.split("\n") if line]
    assert lines[:4] == ["# Cached", "@functools.cache", "def f():", "# All"]


def test_a_copy_that_is_given_to_an_earlier_plans_function_is_read_again(desk):
    first = 'def name(who):\n    return get_customer(who)["name"]\norder = get_order("O1010")\nreplan("who?", order)'
    skill = desk.save("Who placed O1010?", first, 'answer(name("C1"))')
    assert answer_of(desk, skill, "O1004") == "Quillfern Hotel"


def test_a_plan_that_stopped_in_a_function_goes_on_there(desk):
    first = 'def main():\n    order = get_order("O1010")\n    replan("who?", order)\nmain()'
    skill = desk.save("Who placed O1010?", first, 'answer(get_customer("C1")["name"])')
    assert answer_of(desk, skill, "O1004") == "Quillfern Hotel"


def test_a_patch_in_a_function_serves_every_call(desk):
    first = TOTAL + 'answer(total("O1010"))'
    skill = desk.save("Who placed O1010?", first, 'found = get_order(order)["customer_id"]\ncarry_on()')
    assert answer_of(desk, skill, "O1004") == "C4"


@pytest.mark.parametrize(
    ("first", "second", "why"),
    [
        (TOTAL + 'answer(total("O1010"))', 'found = get_order("O1010")["id"]\ncarry_on()', "one call"),
        ('n = len(list_orders())\ndef f():\n    n = len(list_orders())\n    replan("so")\nf()', "answer(n)", "n means"),
        ('try:\n    replan("so")\nfinally:\n    list_orders()', "answer(len(list_orders()))", "finally"),
    ],
)
def test_a_merge_that_could_be_wrong_is_refused(desk, first, second, why):
    with pytest.raises(SurefootError, match=why):
        desk.save("Who placed O1010?", first, second)
