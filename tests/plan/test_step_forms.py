"""The checker and the evaluator know a built-in step only by its declaration."""

from stepper import Stepper

from surefoot import Limits
from surefoot.plan.check import CheckContext, check
from surefoot.plan.sites import Access, StepForm, ToolScope
from surefoot.tools.catalog import Catalog


def check_vote(call, scope):
    return Access(changes=True, prefixes=("ballot",)), [] if call.args[1:] else [("no-choice", "Give a choice.")]


STEPS = {"vote": StepForm("vote(motion, *choices, quorum=1)", "motion", "choices", ("quorum",), check_vote)}


def codes(text):
    return [each.code for each in check(text, ToolScope(Catalog(), STEPS), Limits(), CheckContext()).problems]


def test_a_declared_step_is_checked_by_its_form_and_its_own_check():
    assert codes("answer(vote('Lunch?', 'soup', quorum=2))") == []
    assert codes("answer(vote('Lunch?', by=2))") == ["unknown-argument", "no-choice"]
    assert codes("answer(think('Lunch?'))") == ["unknown-tool"]


def test_a_declared_step_gets_its_arguments_and_waits_as_its_access_says():
    stepper = Stepper("a = vote('Lunch?', 1, 2, quorum=3)\nb = vote('Tea?', 1)\nanswer([a, b])", steps=STEPS)
    assert [call.arguments for call in stepper.open] == [{"motion": "Lunch?", "choices": [1, 2], "quorum": 3}]
    stepper.finish("vote('Lunch?', [1, 2], 3)", 2)
    stepper.finish("vote('Tea?', [1])", 1)
    assert stepper.end.values == [[2, 1]]
