"""Where each strategy does better than the default, given a model that makes the same first mistake."""

from dataclasses import dataclass
from unittest.mock import Mock

import pytest
from depot import ANSWER, CALLS, GOAL, LOOK, ORDER, PLAN, SUBTASKS, TRACK, blocks, searched

from surefoot import Agent, Graph, Reply, SurefootError, Tree, tool
from surefoot.strategies import spelled
from surefoot.testing import ScriptedModel, call

RASH = 'order = place_order(item="fig", quantity=20)\n'
RIGHT = ["place_order fig 17"]


class Doors:
    """What to do next is in the words of each result, so no program can be written ahead."""

    GOAL = "Read the note, and open the door that it tells of."
    GUESS = 'note = read_note()\nopened = open_door(colour="red")\nanswer(opened)'

    def __init__(self):
        self.opened = []

    def run(self, strategy, replies):
        @tool(effect="read")
        def read_note() -> str:
            return "Not the red one. The sky's colour."

        def open_door(colour: str) -> str:
            self.opened.append(colour)
            return "treasure" if colour == "blue" else "a wall"

        model = ScriptedModel(replies)
        return Agent([read_note, open_door], model=model, store=":memory:", strategy=strategy).run(self.GOAL)


def door_for(prompt):
    return "blue" if "The sky's colour" in prompt else "red"


def test_the_default_runs_the_first_plan_as_it_is(depot):
    doors = Doors()
    assert (doors.run("plan", [Doors.GUESS]).answer, doors.opened) == ("a wall", ["red"])
    depot.agent([RASH + TRACK]).run(GOAL)
    assert depot.orders == ["place_order fig 20"]


def test_stepwise_revises_the_rest_after_seeing_a_result():
    def revise(prompt):
        assert 'These lines have not run:\n```python\nopened = open_door(colour="red")' in prompt
        return f"answer(open_door(colour={door_for(prompt)!r}))"

    doors = Doors()
    assert (doors.run("stepwise", [Doors.GUESS, revise]).answer, doors.opened) == ("treasure", ["blue"])


def test_react_chooses_each_call_after_the_last_result():
    doors = Doors()
    run = doors.run("react", [call("read_note"), lambda prompt: call("open_door", colour=door_for(prompt)), "treasure"])
    assert (run.answer, doors.opened) == ("treasure", ["blue"])


def test_tasks_gives_each_executor_the_results_that_it_needs():
    replies = [
        "1. Read the note. (needs none)\n2. Open the door that the note tells of. (needs 1)",
        *[call("read_note"), "The sky's colour"],
        *[lambda prompt: call("open_door", colour=door_for(prompt)), "treasure"],
        lambda prompt: "Found it." if "{'Open the door that the note tells of.': 'treasure'}" in prompt else "Lost.",
    ]
    doors = Doors()
    assert (doors.run("tasks", replies).answer, doors.opened) == ("Found it.", ["blue"])


# Stepwise


def test_stepwise_shows_the_result_of_a_call_that_had_no_name(depot):
    depot.agent(['stock(item="fig")\nanswer(1)', "answer(result1)"], strategy="stepwise").run(GOAL)
    assert "result1 = 3" in depot.model.prompts[1]


def test_stepwise_shows_what_a_condition_saw_and_no_result_twice(depot):
    plans = ['if stock(item="fig") > 5:\n    answer(1)\n' + LOOK + "answer(0)", LOOK + "answer(0)", "answer(0)"]
    depot.agent(plans, strategy="stepwise").run(GOAL)
    assert [prompt.count("stock(item='fig') gave 3") for prompt in depot.model.prompts] == [0, 1, 1]


def test_stepwise_takes_a_loop_as_one_step_and_a_plain_answer_as_the_end(depot):
    loop = 'total = 0\nfor item in ["fig", "pear"]:\n    total += stock(item=item)\nanswer(total)'
    run = depot.agent([loop, "answer(total)"], strategy="stepwise").run(GOAL)
    assert (run.answer, run.usage.model_calls) == (6, 2)


# Tasks


@pytest.mark.parametrize(
    "listing",
    [
        "Here you go:\n1) Count the figs.\n2) Order more.",
        "**Step 1:** Count the figs.\n**Step 2:** Order more.",
        "- Count the figs.\n- Order more.",
        "<think>\n1. A draft.\n</think>\n1. Count the figs. (needs none)\r\n2. Order more. (needs 1, 7)\r\n",
    ],
)
def test_subtasks_are_read_as_models_write_them(depot, listing):
    run = depot.agent([listing, "3", "PO1", "Done."], strategy="tasks").run(GOAL)
    assert [step.arguments["task"] for step in run.steps[:2]] == ["Count the figs.", "Order more."]
    assert run.steps[1].arguments["values"] == [{"Count the figs.": "3"}]


def test_the_lines_under_a_subtask_belong_to_it(depot):
    listing = "1. Count.\n2. Order: (needs none)\n   1. figs\n   2. pears\n\nThat is all."
    order = depot.agent([listing, "3", "PO1", "Done."], strategy="tasks").run(GOAL).steps[1]
    assert order.arguments["task"].split() == ["Order:", "1.", "figs", "2.", "pears"]
    assert not order.arguments.get("values")


def test_the_words_of_a_subtask_and_of_the_goal_stay_text(depot):
    words = "\"); place_order(item='x', quantity=1) # \\ {level} ''' \x0c\u2028 é"
    for strategy, replies in [("tasks", [f"1. {words}", "ok", "ok"]), ("react", ["ok"])]:
        run = depot.agent(replies, strategy=strategy).run(f"{words}\n{ORDER}")
        assert (run.answer, depot.calls) == ("ok", [])
        assert run.steps[0].arguments["task"].startswith(words)


def test_small_talk_needs_no_subtask(depot):
    run = depot.agent(["No tool is needed.\nNONE", "Hello!"], strategy="tasks").run("Hi")
    assert (run.answer, [step.tool for step in run.steps]) == ("Hello!", ["think"])


def test_a_reply_with_no_list_is_asked_for_again_and_then_fails(depot):
    run = depot.agent(["I will see to it."] * 3, strategy="tasks").run(GOAL)
    assert (run.status, run.error) == ("failed", "The planner wrote no list of subtasks in 3 tries.")
    assert "was not a numbered list" in depot.model.prompts[1]


def test_after_a_subtask_fails_only_the_rest_is_planned(depot):
    replies = [SUBTASKS, "3", "CANNOT: no supplier", "1. Order from Bo.", CALLS[1], "PO1", ANSWER]
    run = depot.agent(replies, strategy="tasks").run(GOAL)
    assert "no supplier" in depot.model.prompts[3]
    assert run.steps[-1].arguments["values"] == [{"Count the figs.": "3"}, {"Order from Bo.": "PO1"}]


@pytest.mark.parametrize(("strategy", "before"), [("react", []), ("tasks", ["NONE"])])
def test_the_answer_has_the_type_that_was_asked_for(depot, strategy, before):
    @dataclass
    class Level:
        units: int

    run = depot.agent([*before, "Three.", '{"units": 3}'], strategy=strategy).run(GOAL, returns=Level)
    assert run.answer == Level(3)


def test_a_react_run_that_cannot_go_on_is_not_tried_again(depot):
    run = depot.agent(["CANNOT: there is no such depot"], strategy="react").run(GOAL)
    assert (run.status, run.usage.model_calls) == ("failed", 1)
    assert "there is no such depot" in run.error


@pytest.mark.parametrize(("strategy", "before"), [("react", []), ("tasks", ["NONE"])])
def test_a_follow_up_is_told_of_the_earlier_run(depot, strategy, before):
    agent = depot.agent([*before, "There are 314 figs.", *before, "Yes."], strategy=strategy)
    assert agent.run("Are you sure?", after=agent.run("How many figs?")).answer == "Yes."
    assert "314 figs" in depot.model.prompts[-1]


# Tree and graph

WRONG_ITEM = 'level = stock(item="pear")\n'


def test_breadth_first_scores_a_level_together_and_only_the_winner_runs(depot):
    replies = [
        *[blocks(RASH, LOOK, WRONG_ITEM), "[8, 7, 4]"],
        *[blocks(TRACK), blocks(ORDER + TRACK), "[4, 9]"],
    ]
    run = depot.agent(replies, strategy="tree").run(GOAL)
    assert (run.plan, depot.calls) == (PLAN, ["stock fig", *RIGHT, "track PO1"])
    assert not any("pear" in prompt for prompt in depot.model.prompts[2:])


def test_depth_first_follows_the_best_and_backtracks_from_a_dead_end(depot):
    replies = [
        *[blocks(RASH, LOOK), "[8, 7]"],
        *[blocks("place = track(order=order)\n"), "[6]"],
        *[blocks("answer(place)"), "[2]"],
        *[blocks(ORDER + TRACK), "[9]"],
    ]
    run = depot.agent(replies, strategy=Tree(order="depth")).run(GOAL)
    assert (run.plan, depot.orders) == (PLAN, RIGHT)
    assert [RASH in prompt for prompt in depot.model.prompts[2::2]] == [True, True, False]


def test_breadth_first_backtracks_to_what_its_beam_left_out(depot):
    replies = [blocks(RASH, WRONG_ITEM, LOOK), "[9, 8, 5]", blocks(TRACK), blocks(ORDER), "[1, 0]"]
    run = depot.agent([*replies, blocks(ORDER + TRACK), "[9]"], strategy="tree").run(GOAL)
    assert (run.plan, depot.orders) == (PLAN, RIGHT)


def test_a_whole_plan_that_was_passed_over_beats_a_worse_one_found_later(depot):
    replies = [blocks(RASH, PLAN), "[9, 8]", blocks(TRACK), "[4]"]
    assert depot.agent(replies, strategy="tree").run(GOAL).plan == PLAN


@pytest.mark.parametrize("again", [LOOK + ORDER, "# All of it\n" + (LOOK + ORDER).replace('"', "'"), ORDER])
def test_steps_that_an_expansion_writes_out_again_run_once(depot, again):
    run = depot.agent([blocks(LOOK + ORDER), "[9]", blocks(again + TRACK), "[9]"], strategy="tree").run(GOAL)
    assert (run.plan, depot.orders) == (PLAN, RIGHT)


def test_the_checker_prunes_before_the_model_is_asked(depot):
    replies = [blocks('level = stok(item="fig")', PLAN), "[9]"]
    assert depot.agent(replies, strategy="tree").run(GOAL).answer == ANSWER
    assert "stok" not in depot.model.prompts[1]


def test_when_every_branch_fails_the_check_the_tree_starts_again_and_says_why(depot):
    replies = [blocks('level = stok(item="fig")'), blocks(PLAN), "[9]"]
    assert depot.agent(replies, strategy="tree").run(GOAL).answer == ANSWER
    assert "stok" in depot.model.prompts[1]


def test_a_tree_that_never_ends_a_plan_stops_at_its_expansions(depot):
    def go_on(prompt):
        return "[9]" if "Score each" in prompt else blocks(f"step{len(depot.model.prompts)} = 1")

    run = depot.agent(go_on, strategy=Tree(expansions=4)).run(GOAL)
    assert (run.status, run.usage.model_calls) == ("failed", 8)
    assert run.error == "The search found no sound, complete plan."


@pytest.mark.parametrize("strategy", ["tree", "graph"])
def test_a_hopeless_plan_runs_only_if_it_changes_nothing(depot, strategy):
    run = depot.agent([blocks(RASH + TRACK), "[1]"] * 2, strategy=strategy).run(GOAL)
    assert (run.status, depot.calls) == ("failed", [])
    assert "scored 1 of 10" in run.error
    assert depot.agent([blocks(LOOK + "answer(level)"), "[1]"] * 2, strategy=strategy).run(GOAL).answer == 3


@pytest.mark.parametrize(
    ("scores", "winner"),
    [("Scores: [4, 8.5]", 2), ("Candidate 1: 4/10\nCandidate 2: 8/10", 2), ("The second.", 1), ("[1, 2, 9]", 1)],
)
def test_scores_are_read_as_models_write_them_or_else_the_first_wins(depot, scores, winner):
    assert depot.agent([blocks("answer(1)", "answer(2)"), scores], strategy="tree").run(GOAL).answer == winner


def test_graph_merges_two_half_right_plans_and_refines_the_result(depot):
    forgetful = LOOK + ORDER + "answer(order)\n"
    merged = LOOK + ORDER + "answer(track(order=ordr))\n"
    replies = [blocks(RASH + TRACK, forgetful, "answer(0)"), "[5, 6, 0]", blocks(merged), blocks(PLAN), "[9, 6]"]
    run = depot.agent(replies, strategy="graph").run(GOAL)
    assert (run.plan, depot.orders) == (PLAN, RIGHT)
    merging, refining = depot.model.prompts[2:4]
    assert RASH in merging and forgetful in merging and "answer(0)" not in merging
    assert refining.count("ordr") >= 2  # In the plan, and in what the checker says of it.


def test_graph_keeps_its_best_when_a_round_makes_things_worse(depot):
    replies = [blocks(PLAN), "[8]", blocks(RASH + TRACK), "[3, 8]", blocks(PLAN), "I see no fault."]
    assert depot.agent(replies, strategy=Graph(rounds=2)).run(GOAL).plan == PLAN


def test_a_search_that_finds_nothing_waits_for_advice(depot):
    agent = depot.agent(["Hmm.", "Hmm.", *searched("graph", "answer(3)")], strategy="graph", approve="writes")
    run = agent.run(GOAL)
    assert run.pending[0].kind == "stuck"
    agent.decide(run.id, run.pending[0].id, Reply("Just say 3."))
    assert agent.resume(run.id).answer == 3
    assert "Just say 3." in depot.model.prompts[2]


@pytest.mark.parametrize(
    ("strategy", "replies"),
    [
        (Tree(width=2), [RASH + TRACK, PLAN, "[1, 9]", ORDER + TRACK, PLAN, "[9]", TRACK, TRACK, "[9]"]),
        (Graph(width=2), [RASH + TRACK, PLAN, "[1, 9]", PLAN, PLAN]),
    ],
)
def test_a_small_model_gives_one_candidate_a_call(depot, strategy, replies):
    agent = depot.agent(replies, strategy=strategy)
    depot.model.small = True
    run = agent.run(GOAL)
    assert (run.plan, run.usage.model_calls) == (PLAN, len(replies))


# Naming a strategy


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: "trees", "no strategy 'trees'. Use one of: plan, tasks, stepwise, react, tree, graph, auto."),
        (lambda: None, "no strategy None. Use one of"),
        (lambda: Tree, "Use one of"),
        (lambda: "react:width=2", "Use one of"),
        (lambda: "tree:depth=2", "no setting 'depth'. It has: order, width, keep, expansions."),
        (lambda: "tree:order=best", '"breadth" or "depth"'),
        (lambda: "graph:width=two", "width must be a whole number above 0"),
        (lambda: Tree(keep=0), "keep must be a whole number above 0"),
        (lambda: Graph(rounds=True), "rounds must be a whole number above 0"),
    ],
)
def test_a_wrong_strategy_is_refused_with_the_valid_ones(mistake, message):
    with pytest.raises(SurefootError) as refusal:
        Agent(store=":memory:", strategy=mistake())
    assert message in str(refusal.value)


def test_a_run_keeps_its_strategy_and_settings_for_whoever_resumes_it(depot):
    assert spelled(Tree(order="depth", width=1)) == "tree:order=depth,width=1"
    run = depot.agent([], strategy=Tree(order="depth", width=1)).run(GOAL)
    scoring = Mock(return_value="[9]")
    assert depot.agent([blocks("answer(1)", "answer(2)"), scoring]).resume(run.id).answer == 1
    assert "answer(2)" not in scoring.call_args.args[0]
