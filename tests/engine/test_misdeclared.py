import pytest

from surefoot import Agent, Approve, Budget, Edit, Reply, Tool, tool
from surefoot.testing import ScriptedModel

DECLARED = {"type": "object", "properties": {"status": {"type": "string"}}}
LOOK, READ = "booking()\nreplan('I must see it')", "answer(booking()['booking_id'])"
SEEN = 'booking does not keep to its declared result. It has returned {"booking_id": int, "olga": str}'


def booking(returns=DECLARED, **options):
    result = {"booking_id": 7, "olga": "x"}
    return Tool.from_schema("booking", "", {}, lambda: result, returns=returns, effect="read", **options)


@pytest.fixture
def agent(tmp_path):
    def make(*replies, tools=None, **options):
        make.model = ScriptedModel(replies)
        return Agent(tools or [booking()], model=make.model, store=tmp_path / "runs.db", **options)

    return make


def codes(agent, plan=READ):
    return [problem.code for problem in agent.check(plan)]


def test_the_next_plan_may_read_the_real_fields_and_is_shown_them(agent):
    assert codes(agent()) == ["unknown-field"]
    assert agent(LOOK, READ).run("Find it").answer == 7
    assert [SEEN in prompt for prompt in agent.model.prompts] == [False, True]


def test_so_may_a_subplan(agent):
    assert agent("booking()\nanswer(subplan('Read it', booking()))", READ).run("Find it").answer == 7


def test_later_runs_may_read_them_but_only_their_scope_is_shown_them(agent):
    agent(memory="ana").run(plan="answer(len(booking()))")
    for scope in ("ana", "bob", None):
        assert agent(READ, memory=scope).run("Find it").answer == 7
        [prompt] = agent.model.prompts
        assert "booking does not keep to its declared result" in prompt
        assert (SEEN in prompt, "olga" in prompt) == (scope == "ana",) * 2
    assert agent().run(plan=READ).answer == 7


def test_the_keys_of_an_untrusted_result_are_neither_kept_nor_shown(agent):
    options = {"tools": [booking(untrusted=True)], "memory": True}
    assert agent(LOOK, READ, **options).run("Find it").answer == 7
    prompts = agent.model.prompts
    assert agent(READ, **options).run("Where is the van?").answer == 7
    assert "It has returned" not in prompts[1] and "olga" not in agent.model.prompts[0]


def test_other_tools_and_a_new_declaration_are_still_checked(agent):
    other = tool(booking(), name="other")
    agent().run(plan="answer(booking())")
    assert codes(agent(tools=[booking(), other]), "answer([booking()['a'], other()['b']])") == ["unknown-field"]
    mended = booking({"properties": {"booking_id": {}, "olga": {}}})
    assert codes(agent(tools=[mended]), "answer(booking()['status'])") == ["unknown-field"]


def test_a_run_that_another_process_resumes_knows_what_it_had_seen(agent):
    run = agent("booking()\nask('Go on?')\nreplan('I must see it')").run("Find it")
    store = (later := agent(READ))._store
    store.notes.put_many([], drop=[("misdeclared", "")])  # As if it had been killed before it kept this.
    later.decide(run.id, run.pending[0].id, Reply("yes"))
    assert later.resume(run.id).answer == 7


def test_what_other_runs_find_does_not_change_a_verdict_on_resume(agent):
    run = agent(READ, budget=Budget(model_calls=1)).run("Find it")
    agent().run(plan="answer(booking())")
    later = agent("answer('the second reply')")
    later.decide(run.id, run.pending[0].id, Approve())
    assert later.resume(run.id).answer == "the second reply"


def test_an_accepted_plan_resumes_however_many_fields_are_no_longer_declared(agent):
    plan = "b = booking()\n" + "x = b['booking_id']\n" * 150 + "answer(x)"
    run = agent(tools=[booking(None)], approve="plan").run(plan=plan)
    (later := agent()).decide(run.id, run.pending[0].id, Approve())
    assert later.resume(run.id).answer == 7


def test_an_edit_and_a_skill_may_read_the_real_fields(agent):
    agent().run(plan="answer(booking())")
    run = (asking := agent(approve="plan")).run(plan="answer(1)")
    asking.decide(run.id, run.pending[0].id, Edit(READ))
    run = asking.resume(run.id)
    agent().skills.save(run, "number")
    assert (run.answer, agent().run(plan="answer(number())").answer) == (7, 7)


def test_a_small_model_is_not_shown_the_declared_fields(agent):
    def prompt():
        asked = agent("answer(1)")
        agent.model.small = True
        asked.run("Find the booking")
        return agent.model.prompts[0]

    assert '"status"' in prompt()
    agent().run(plan="answer(booking())")
    assert '"status"' not in prompt()


def test_a_rehearsed_change_contradicts_nothing(agent):
    tools = [tool(booking(), effect="write")]
    agent(tools=tools).run(plan="answer(booking())", dry_run=True)
    assert codes(agent(tools=tools)) == ["unknown-field"]


def test_every_scope_is_told_a_real_form_that_has_only_the_declaration_s_words(agent):
    stock = {"type": "object", "properties": {"units_left": {"type": "integer"}, "by_shelf": {"type": "object"}}}
    declared = {"type": "object", "properties": {"stock": stock}}
    result = {"unitsLeft": 3, "by_shelf": {"olga": 1, "left_7": 2}}
    tools = [Tool.from_schema("stock", "", {}, lambda: result, returns=declared, effect="read")]
    agent(tools=tools).run(plan="answer(stock())", scope="ana")
    assert agent("answer(stock()['unitsLeft'])", tools=tools).run("How many?", scope="bob").answer == 3
    assert 'It has returned {"unitsLeft": int, "by_shelf": dict[Any, int]}' in agent.model.prompts[0]
