"""A later plan neither repeats a change by mistake nor loses one that it means."""

import itertools

import pytest
from engine.intents import outcomes

from surefoot import Agent, Approve, Edit, Refused, tool
from surefoot.testing import ScriptedModel


class Till:
    def __init__(self):
        self.made = []
        self.busy = {"jam"}  # Refused once.
        self.wordings = itertools.count()

    def _make(self, *call):
        if refused := self.busy & set(call):
            self.busy -= refused
            raise Refused(f"{refused.pop()} is busy")
        self.made.append(" ".join(map(str, call)))
        return len(self.made)

    def add(self, item: str, count: int = 1) -> int:
        return self._make(item, *[count] * (count != 1))

    def mail(self, to: str, text: str) -> int:
        return self._make(to, text)

    def shell(self, command: str) -> int:
        return self._make(command)

    def count(self) -> int:
        return len(self.made)

    def run(self, *plans, **options):
        plans = iter(plans)
        tools = [self.add, self.mail, tool(self.shell, repeatable=True), tool(self.count, effect="read")]
        self.model = ScriptedModel(
            lambda prompt: next(plans, 'give_up("no more")') if "# Goal" in prompt else f"v{next(self.wordings)}"
        )
        self.agent = Agent(tools, model=self.model, store=":memory:", **options)
        run = self.agent.run("Serve")
        assert run.status != "done" or self.agent.replay(run.id).status == "done"
        return run

    def decide(self, run, decision):
        self.agent.decide(run.id, run.pending[0].id, decision)
        return self.agent.resume(run.id)

    @property
    def was_asked(self):
        return any("It may repeat changes that have been made" in prompt for prompt in self.model.prompts)


@pytest.fixture
def till():
    return Till()


END = '\nanswer("ok")'


@pytest.mark.parametrize(
    ("first", "second", "made"),
    [
        ('add("fig")\nadd("fig")\nadd("jam")\nadd("fig")', None, ["fig", "fig", "jam", "fig"]),
        ('for item in ["fig", "fig", "jam", "fig"]:\n    add(item)', None, ["fig", "fig", "jam", "fig"]),
        ('mail("ana", think("Greet"))\nadd("jam")', None, ["ana v0", "jam"]),
        ('text = f"no. {count()}"\nmail("ana", text)\nadd("jam")', None, ["ana no. 0", "jam"]),
        ('shell("a")\nshell("b")\nadd("jam")', None, ["a", "b", "jam"]),
        ('sell = lambda item: add(item)\nsell("fig")\nsell("jam")', "# Anew\n{}", ["fig", "jam"]),
        ('add("fig")\nadd("jam")\nadd("nut")', 'add("fig")\nadd("plum")\nadd("nut")', ["fig", "plum", "nut"]),
        ('x = [add("fig"), add("jam")]', 'x = [add("fig"), add("plum")]', ["fig", "plum"]),
        ('n = count()\nadd("fig", n + 2)\nadd("jam")', 'add("fig", n + 2)\nadd("jam")', ["fig 2", "jam"]),
        ('n = add("fig")["id"]', 'n = add("fig")', ["fig"]),
        ('for to in "ab":\n    add(to)\n    x = {}[to]', 'for to in "ab":\n    add(to)\n    x = to', ["a", "b"]),
        ('try:\n    add("jam")\nexcept Exception:\n    add("fig")\nx = 1 / 0', "{}", ["fig"]),
    ],
)
def test_a_rerun_makes_each_change_once_with_no_question(till, first, second, made):
    second = first if second is None else second.replace("{}", first.replace("1 / 0", "1"))
    run = till.run(first + END, second + END)
    assert (run.status, till.made, till.was_asked) == ("done", made, False)
    assert sum("# Goal" in prompt for prompt in till.model.prompts) == 2


def test_a_change_is_kept_across_several_reruns(till):
    till.busy = {"jam", "nut"}
    plan = 'n = add("fig")\nadd("jam")\nadd("nut")\nanswer(n)'
    assert (till.run(plan, plan, plan).answer, till.made) == (1, ["fig", "jam", "nut"])
    assert "these were not made again:\n- add(item='fig')" in till.model.prompts[2]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ('add("up")\nassert count() > 1', 'add("up")\nadd("nut")'),
        ('add("a")\nadd("b")\nassert count() > 2', 'add("a")'),
        ('add("fig")\nreplan("look")', 'add("nut")\nadd(count=1, item="fig")'),
        ('add("fig")\nadd("jam")\nadd("fig")', 'add("fig")\nadd("jam")'),
        ('items = ["fig", "jam", "fig"]\nfor x in items:\n    add(x)', "for x in items[2:]:\n    add(x)"),
        ('mail("ana", think("Greet"))\nadd("jam")', 'text = think("Greet her")\nmail(to="ana", text=text)'),
        ('mail("ana", str(count()))\nadd("jam")', 'n = count()\nmail("ana", f"{n}")'),
        ('mail("ana", "Hello")\nadd("jam")', 'mail("ana", "Hello there")\nadd("jam")'),
        ('for x in ["fig", "jam"]:\n    add(x)', 'for x in ["fig", "jam"]:\n    add(x, 2)'),
        ('add("fig")\nadd("jam")', 'if add("nut"):\n    add("fig")'),
        ('shell("pay")\nadd("jam")', 'shell("pay")'),
        ('for x, n in [("a", 40), ("jam", 9)]:\n    add(x, n)', 'for x, n in [("a", 35), ("jam", 9)]:\n    add(x, n)'),
        ('for x in ["a", "jam"]:\n    add(x, len(x))', 'for x in ["a", "jam"]:\n    add(x, len(x) + 5)'),
        ('add("fig")\nreplan("look")', 'add("fig", 2)'),
        ('mail("ana", "Hello")\nadd("jam")', 'mail("ana", "Hello there")'),
        (
            'q = ["fig", "jam", "fig"]\nfor _ in range(len(q)):\n    add(q.pop(0))',
            "for _ in range(len(q)):\n    add(q.pop(0))",
        ),
        ('for t in [think("Greet")]:\n    mail("ana", t)\nreplan("look")', '[mail("ana", t) for t in [think("Hail")]]'),
        ('up = lambda: add("up")\nup()\nreplan("look")', "n = 1\nup()"),
        ('again(add("fig"))\nadd("jam")', 'add("nut")\nagain(add("fig"))'),
    ],
)
def test_any_other_possible_repeat_goes_back_to_its_author_before_any_change(till, first, second):
    run = till.run(first + END, second + END, 'again(add("fig"))' + END)
    assert (run.status, till.was_asked, till.made[-1]) == ("done", True, "fig")
    assert {step.id[0] for step in run.steps if step.effect == "write"} == {"1", "3"}
    assert first in till.model.prompts[-1]


@pytest.mark.parametrize(
    ("first", "second", "made"),
    [
        ('for x in ["fig", "jam", "nut"]:\n    add(x)', 'for x in ["jam", "nut"]:\n    add(x)', ["fig", "jam", "nut"]),
        ('mail("ana", think("Greet"))\nadd("jam")', 'mail("bo", think("Greet"))', ["ana v0", "bo v1"]),
        ('shell("test")\nassert count() > 1', 'add("fix")\nshell("test")', ["test", "fix", "test"]),
        ('add("fig")\nadd("jam")', 'again(add("fig"))', ["fig", "fig"]),
        ('for x in ["fig", "jam", "fig"]:\n    add(x)', "add(x)\ncarry_on()", ["fig", "jam", "fig"]),
        ('x = [add("fig"), add("jam")]', 'x = [add("fig"), add("nut")]\ncarry_on()', ["fig", "nut"]),
    ],
)
def test_what_cannot_be_a_repeat_is_made_unasked(till, first, second, made):
    run = till.run(first + END, second + END * ("carry_on" not in second))
    assert (run.status, till.made, till.was_asked) == ("done", made, False)


@pytest.mark.parametrize(
    ("first", "patch"),
    [
        ('add("fig")\nadd("jam")\nadd("nut")', 'add("jam")\nadd("nut")'),
        ('for x in ["fig", "jam", "nut"]:\n    add(x)', 'add("jam")\nadd("nut")'),
        ('sell = lambda x: add(x)\nr = [sell("fig"), sell("jam"), sell("nut")]', 'r = [sell("fig"), sell("jam")]'),
    ],
)
def test_a_patch_that_goes_beyond_what_is_left_of_its_statement_is_questioned(till, first, patch):
    till.run(first + END, f"{patch}\ncarry_on()", 'add("jam")\nadd("nut")' + END)
    assert (till.made, till.was_asked) == (["fig", "jam", "nut"], True)


def test_a_lambda_of_an_earlier_plan_makes_new_calls(till):
    run = till.run(
        'look = lambda: count()\nn = look()\nadd("fig")\nreplan("look")', "m = n\nn = look()\nanswer([m, n])"
    )
    assert run.answer == [0, 1]


def test_a_change_within_a_subplan_is_not_repeated_by_the_next(till):
    inner = 'mail("ana", think("Greet"))\n'
    plans = ['subplan("Greet")' + END, inner + 'give_up("tired")', 'subplan("Greet her")' + END, inner + "answer(1)"]
    assert (till.run(*plans, "answer(1)").status, till.made, till.was_asked) == ("done", ["ana v0"], True)


def test_the_question_lists_every_repeat_and_an_author_who_ignores_it_is_stopped(till):
    again = 'add("fig")\nadd("nut")' + END
    run = till.run('add("fig")\nadd("nut")\nreplan("look")', *[again] * 9)
    assert (run.status, till.made, run.usage.model_calls) == ("failed", ["fig", "nut"], 5)
    assert "Line 1: add(item='fig') was already done in step 1.1, and gave 1." in till.model.prompts[2]
    assert "Line 2: add(item='nut')" in till.model.prompts[2]


def test_a_repeat_that_only_the_run_reveals_stops_there(till):
    plans = ['add("1")\nreplan("look")', 'n = add("nut")\nadd(str(n - 1))' + END, "again(add(str(n - 1)))\ncarry_on()"]
    assert (till.run(*plans).status, till.made) == ("done", ["1", "nut", "1"])
    assert "write again(call)" in till.model.prompts[2]


REFUNDS = 'add("a", 40)\nadd("b", 120)\nadd("jam", {})' + END


def test_a_person_who_edits_one_amount_repeats_nothing(till):
    run = till.decide(till.run(REFUNDS.format(880), REFUNDS.format(590), approve="writes"), Approve())
    shown = [(each.arguments["item"], each.done) for each in run.pending[0].changes]
    assert shown == [("a", True), ("b", True), ("jam", False)]
    assert (till.decide(run, Edit(REFUNDS.format(500))).status, till.made) == ("done", ["a 40", "b 120", "jam 500"])


def test_nor_in_a_fork(till):
    till.busy.clear()
    run = till.decide(till.run(REFUNDS.format(880), approve="writes"), Approve())
    fork = till.decide(till.agent.fork(run.id, "1.3"), Edit(REFUNDS.format(500)))
    assert (fork.status, till.made[3:]) == ("done", ["jam 500"])


def test_nor_in_a_stuck_run(till):
    run = till.decide(till.run(REFUNDS.format(880), *["no plan ("] * 4, approve="writes"), Approve())
    assert run.pending[0].kind == "stuck"
    assert (till.decide(run, Edit(REFUNDS.format(500))).status, till.made) == ("done", ["a 40", "b 120", "jam 500"])


def test_a_persons_possible_repeat_goes_back_to_that_person(till):
    run = till.decide(till.run(REFUNDS.format(880), REFUNDS.format(590), approve="writes"), Approve())
    run = till.decide(run, Edit('add("b", 120)' + END))
    [request] = run.pending
    assert (request.kind, request.plan, len(till.model.prompts)) == ("stuck", 'add("b", 120)' + END, 2)
    assert "add(item='b', count=120) was already done" in request.message
    assert (till.decide(run, Edit('again(add("b", 120))' + END)).status, till.made[2:]) == ("done", ["b 120"])


def test_a_rerun_of_a_skill_goes_on_inside_it(till):
    till.busy.clear()
    run = till.run('mail("ana", think("Greet"))\nadd("jam")' + END)
    till.agent.skills.save(run, "greet")
    till.made, till.busy = [], {"jam"}
    till.model._replies = iter(["greet()" + END, "first", "greet()" + END])
    assert (till.agent.run("Once more").status, till.made) == ("done", ["ana first", "jam"])


def test_in_generated_recoveries_the_effects_are_the_meant_ones():
    counts, wrong = outcomes(range(250))
    assert (wrong, counts["done"], counts["plain reruns with a question"]) == ([], 250, 0)
    assert counts["plain reruns"] > 10
