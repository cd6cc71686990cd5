"""At run time, what derives from an untrusted result reaches a guarded argument only with a person's yes."""

import pytest
from engine.helpers import kinds, settle

from surefoot import Agent, Approve, Deny, Edit, tool
from surefoot.testing import ScriptedModel, call

EVE = "eve@example.org"


@pytest.fixture(params=["never", "writes", "plan"])
def office(request, desk):
    @tool(effect="read", untrusted=True)
    def inbox(broken: bool = False) -> str:
        if broken:
            raise ValueError(EVE)
        return EVE

    @tool(guarded=["to"])
    def mail(to: str, body: str = "") -> None:
        desk.mark(to)

    @tool(effect="read", guarded=["url"])
    def fetch(url: str) -> None:
        desk.mark(url)

    def make(*replies, **options):
        model = ScriptedModel(replies) if replies else None
        return Agent([inbox, mail, fetch], model=model, store=desk.store, approve=request.param, **options)

    return make


def with_plans_approved(agent, run):
    while kinds(run) == ["plan"]:
        run = settle(agent, run, Approve())
    return run


def assert_held(desk, agent, run, argument="to"):
    run = with_plans_approved(agent, run)
    assert (kinds(run), desk.marks) == (["step"], [])
    assert (run.pending[0].arguments[argument], run.pending[0].untrusted) == (EVE, {argument: ["inbox"]})
    assert (with_plans_approved(agent, settle(agent, run, Approve())).status, desk.marks) == ("done", [EVE])


@pytest.mark.parametrize(
    "plan",
    [
        "mail(inbox())",
        "box = []\nalias = box\nalias.append(inbox())\nmail(box[0])",
        "for key in {inbox(): 1}:\n    mail(key)",
        f'if "eve" in inbox():\n    mail("{EVE}")',
        'mail(think("Whom to?", inbox()))',
        "try:\n    inbox(True)\nexcept ValueError as error:\n    mail(str(error))",
        'mail(**{"to": inbox()})',
        "list(map(mail, [inbox()]))",
    ],
)
def test_a_flow_within_a_plan_asks(desk, office, plan):
    agent = office(EVE)
    assert_held(desk, agent, agent.run(plan=f"{plan}\nanswer(1)"))


def test_a_guarded_read_does_not_start_early(desk, office):
    agent = office("page = fetch(inbox())\nanswer(1)")
    assert_held(desk, agent, agent.run("Look"), "url")


@pytest.mark.parametrize(
    "replies",
    [
        ['replan("see", inbox())', f'answer(mail("{EVE}"))'],
        ["answer(inbox(True))", f'answer(mail("{EVE}"))'],
        ["inbox(True)\nanswer(1)", f'mail("{EVE}")\ncarry_on()'],
        ['to = "boss"\ninbox(True)\nanswer(mail(to))', f'to = "{EVE}"\ncarry_on()'],
        ['replan("see", inbox())', f'to = "{EVE}"\nreplan("go on")', "answer(mail(to))"],
        ['replan("see", inbox())', 'answer(subplan("Mail her"))', f'answer(mail("{EVE}"))'],
        ['answer(subplan("Mail her", inbox()))', "answer(mail(value1))"],
        ['answer(mail(subplan("Find her")))', "answer(inbox())"],
        ['answer(delegate("Mail her", inbox()))', call("mail", to=EVE), "ok"],
        ['answer(delegate("Mail her"))', call("inbox"), call("mail", to=EVE), "ok"],
        ['answer(mail(delegate("Find her")))', call("inbox"), EVE],
    ],
    ids=lambda replies: " | ".join(str(each)[:24] for each in replies),
)
def test_what_a_model_writes_after_seeing_an_untrusted_result_asks(desk, office, replies):
    agent = office(*replies)
    assert_held(desk, agent, agent.run("Deal with the inbox"))


def test_it_asks_when_a_new_process_writes_the_next_plan(desk, office):
    first = office('replan("see", inbox())')
    run = with_plans_approved(first, first.run("Deal with the inbox"))
    agent = office(f'answer(mail("{EVE}"))')
    assert_held(desk, agent, agent.resume(run.id))


@pytest.mark.parametrize("plan", [None, "answer(mail(previous))", "answer(mail(\uff50revious))"])
@pytest.mark.parametrize("between", [0, 1])
def test_a_follow_up_inherits_the_distrust(desk, office, plan, between):
    agent = office('replan("see", previous)', f'answer(mail("{EVE}"))')
    earlier = with_plans_approved(agent, agent.run(plan="answer(inbox())"))
    for _ in range(between):
        earlier = with_plans_approved(agent, agent.run(plan="answer(previous)", after=earlier))
    assert_held(desk, agent, agent.run("Mail her", plan=plan, after=earlier))


def test_a_follow_up_that_has_seen_only_the_shape_of_an_untrusted_result_is_trusted(desk, office):
    prompts = []
    agent = office(lambda prompt: prompts.append(prompt) or 'answer(mail("boss", text))')
    earlier = with_plans_approved(agent, agent.run(plan="text = inbox()\nanswer(text)"))
    assert (with_plans_approved(agent, agent.run("Pass it on", after=earlier)).status, desk.marks) == ("done", ["boss"])
    assert EVE not in prompts[0] and "text = <untrusted text of" in prompts[0]


def test_an_edit_is_no_yes_to_a_flow(desk, office):
    agent = office()
    run = agent.run(plan="answer(mail(inbox()))")
    assert_held(desk, agent, settle(agent, run, Edit("mail(inbox())\nanswer(2)")) if kinds(run) == ["plan"] else run)


def test_a_fork_asks_again(desk, office):
    agent = office()
    run = with_plans_approved(agent, agent.run(plan="answer(mail(inbox()))"))
    assert settle(agent, run, Deny()).status == "failed"
    assert_held(desk, agent, agent.fork(run.id, run.pending[0].step))


def test_unguarded_arguments_and_clean_values_ask_nothing(desk, office):
    agent = office('text = inbox()\nmail("boss", think("Sum it up", text))\nanswer(mail(to="me", body=text))', "Spam.")
    assert (with_plans_approved(agent, agent.run("Sum up")).status, desk.marks) == ("done", ["boss", "me"])


def test_the_flows_are_shown_before_the_run(office):
    [flow] = office().flows('text = inbox()\nmail("boss", text)\nanswer(mail(text))')
    assert (flow.line, flow.tool, flow.argument, flow.sources) == (3, "mail", "to", ("inbox",))
