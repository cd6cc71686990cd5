from unittest.mock import Mock

import pytest
from depot import ANSWER, CALLS, GOAL, LOOK, ORDER, PLAN, TRACK, verdict

from surefoot import Agent, Approve, Critic, Edit, SurefootError
from surefoot.testing import ScriptedModel

RASH = 'order = place_order(item="fig", quantity=20)\n' + TRACK


def test_a_rejected_plan_changes_nothing_and_its_lesson_reaches_the_planner(depot):
    def looks_first(review):
        if review.subject == "plan" and "stock(" not in review.plan:
            return "Count them before you order."
        return None

    def learn(prompt):
        return PLAN if "Count them before you order." in prompt else RASH

    run = depot.agent(learn, critic=looks_first).run(GOAL)
    assert (run.answer, depot.orders) == (ANSWER, ["place_order fig 17"])
    depot.agent(learn).run(GOAL)
    assert depot.orders[1:] == ["place_order fig 20"]


def test_a_model_reviews_the_plan_and_the_answer_against_the_whole_goal(depot):
    judge = ScriptedModel([verdict(), verdict("That is the order's id, not its place."), verdict(), verdict()])
    run = depot.agent([LOOK + ORDER + "answer(order)", TRACK], critic=judge).run(GOAL)
    assert (run.answer, depot.orders) == (ANSWER, ["place_order fig 17"])
    assert all(GOAL in prompt for prompt in judge.prompts)
    assert "too broad" in judge.prompts[0] and "Order more of an item." in judge.prompts[0]
    assert "place_order(item='fig', quantity=17)" in judge.prompts[1] and "# Answer\nPO1" in judge.prompts[1]
    assert "That is the order's id" in depot.model.prompts[1]


def test_lessons_add_up(depot):
    judge = Mock(side_effect=["First lesson.", "Second lesson.", None])
    depot.agent(["answer(1)", "answer(2)", "answer(3)"], critic=Critic(judge, answers=False)).run(GOAL)
    assert "First lesson." in depot.model.prompts[2] and "Second lesson." in depot.model.prompts[2]


def test_a_rejected_result_fails_its_step_and_only_chosen_results_are_reviewed(depot):
    seen = []

    async def judge(review):
        seen.append((review.tool, review.arguments, review.value))
        return "Those are pears." if review.arguments["item"] == "pear" else None

    critic = Critic(judge, plans=False, answers=False, results="stock")
    run = depot.agent([PLAN.replace('stock(item="fig")', 'stock(item="pear")'), PLAN], critic=critic).run(GOAL)
    assert (run.answer, depot.orders) == (ANSWER, ["place_order fig 17"])
    assert seen == [("stock", {"item": "pear"}, 3), ("stock", {"item": "fig"}, 3)]
    assert "Those are pears." in depot.model.prompts[1]


def test_a_result_inside_a_delegate_is_reviewed_and_the_delegate_hears_the_lesson(depot):
    critic = Critic(lambda review: "Too few to be true.", answers=False, results=["stock"])
    depot.agent([CALLS[0], "Unknown."], strategy="react", critic=critic).run(GOAL)
    assert "Too few to be true." in depot.model.prompts[1]


def test_a_critic_that_agrees_to_no_plan_ends_the_run_with_the_last_one_kept(depot):
    run = depot.agent([RASH, RASH, PLAN], critic=lambda review: "Not like that.").run(GOAL)
    assert (run.status, run.plan, depot.orders) == ("failed", PLAN, [])
    assert run.error == "The critic rejected 3 plans in a row. Its last lesson: Not like that."


def test_a_critic_that_agrees_to_no_answer_ends_the_run_with_the_best_one_kept(depot):
    judge = ScriptedModel([verdict("No.", 2), verdict("Nearly.", 7), verdict("Worse.", 4)])
    run = depot.agent(["answer(1)", "answer(2)", "answer(3)"], critic=Critic(judge, plans=False)).run(GOAL)
    assert (run.status, run.answer) == ("failed", 2)
    assert run.error == "The critic rejected 3 answers. Its last lesson: Worse."


@pytest.mark.parametrize(("strategy", "attempt"), [("react", ["3"]), ("tasks", ["NONE", "3"])])
def test_rounds_are_bounded_under_other_strategies_too(depot, strategy, attempt):
    critic = Critic(lambda review: "Say where it is.", plans=False, rounds=2)
    run = depot.agent(attempt * 2, strategy=strategy, critic=critic).run(GOAL)
    assert (run.status, run.answer) == ("failed", "3")
    assert "Say where it is." in depot.model.prompts[-1]


def test_where_a_person_is_at_hand_they_can_overrule_the_critic(depot):
    agent = depot.agent([PLAN], critic=Critic(lambda review: False, rounds=1), approve="writes")
    run = agent.run(GOAL)
    assert run.pending[0].kind == "stuck"
    agent.decide(run.id, run.pending[0].id, Edit(run.plan))
    assert agent.resume(run.id).answer == ANSWER


@pytest.mark.parametrize("subject", ["plan", "result", "answer"])
def test_a_critic_that_raises_stops_the_run_and_a_mended_one_goes_on_from_there(depot, subject):
    def broken(review):
        if review.subject == subject:
            raise KeyError("rubric")

    run = depot.agent([PLAN], critic=Critic(broken, results=["stock"])).run(GOAL)
    assert (run.status, run.error) == ("failed", f"The critic failed on the {subject}: KeyError: 'rubric'")
    assert (run.answer, len(depot.orders)) == ((ANSWER, 1) if subject == "answer" else (None, 0))
    run = depot.agent([], critic=Critic(lambda review: None, results=["stock"])).resume(run.id)
    assert (run.status, run.answer, len(depot.orders)) == ("done", ANSWER, 1)


def test_the_plan_that_a_critic_raised_on_is_kept(depot):
    assert depot.agent([PLAN], critic=Mock(side_effect=KeyError)).run(GOAL).plan == PLAN


def test_a_function_that_gives_neither_none_nor_a_lesson_is_told_so(depot):
    assert "None to agree, or a lesson as text, not 7" in depot.agent([PLAN], critic=lambda review: 7).run(GOAL).error


def test_a_verdict_that_cannot_be_read_is_asked_for_again_and_never_taken_for_a_yes(depot):
    judge = ScriptedModel(["Looks fine!"] * 4 + [f"Here:\n```json\n{verdict()}\n```", '{"agree": true}'])
    agent = depot.agent([PLAN], critic=judge)
    run = agent.run(GOAL)
    assert (run.status, len(judge.prompts), depot.orders) == ("failed", 3, [])
    assert "no verdict that could be read" in run.error and "could not be read" in judge.prompts[1]
    assert agent.resume(run.id).answer == ANSWER


def test_plans_that_keep_failing_move_the_run_to_react_and_it_says_so(depot):
    slips = [LOOK + ORDER + f"answer(order[{index}])" for index in (7, 8, 9, 9, 9)]
    agent = depot.agent([*slips[:2], CALLS[1], CALLS[2], ANSWER], critic=lambda review: None)
    run = agent.run(GOAL)
    assert (run.answer, depot.orders) == (ANSWER, ["place_order fig 17"])
    (moved,) = [event for event in agent.events(run.id) if event.kind == "strategy_changed"]
    assert moved.reason == "2 plans in a row failed, so the critic has moved the run to react."
    assert "place_order(item='fig', quantity=17)" in depot.model.prompts[2]
    assert depot.agent(slips).run(GOAL).status == "failed"


def test_after_the_move_to_react_each_change_still_needs_a_yes(depot):
    slips = [LOOK + "answer(1 / (level - 3))", "answer(2 / (level - 3))"]
    agent = depot.agent([*slips, CALLS[1], "Ordered."], critic=lambda review: None, approve="writes")
    run = agent.run(GOAL)
    assert ([(each.kind, each.tool) for each in run.pending], depot.orders) == ([("step", "place_order")], [])
    agent.decide(run.id, run.pending[0].id, Approve())
    assert agent.resume(run.id).answer == "Ordered."


@pytest.mark.parametrize(
    ("critic", "message"),
    [
        (lambda: Critic(rounds=0), "rounds must be a whole number above 0"),
        (lambda: Critic(results=True), "results is a list of names"),
        (lambda: Critic(results=["stok"]), "no tool has that name"),
        (lambda: 7, "model must be"),
    ],
)
def test_a_wrong_critic_is_refused_before_a_run(critic, message):
    with pytest.raises(SurefootError, match=message):
        Agent(model=ScriptedModel([]), store=":memory:", critic=critic()).run(GOAL)
