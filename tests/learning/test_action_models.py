import json
import random
from itertools import permutations, product

import pytest
from learning.held_out import halves, learned_from, plan_by, world_of

from surefoot import Agent, SurefootError
from surefoot.cli import main
from surefoot.learning import Trace, learn_actions, observed_traces
from surefoot.world import UNKNOWN, World, action
from surefoot.world.pddl.reader import read_world
from surefoot.world.state import State


def world(domain, objects, init="", goal="(and)"):
    problem = f"(define (problem p) (:domain d) (:objects {objects}) (:init {init}) (:goal {goal}))"
    return World._of(*read_world(domain, problem, ("domain", "problem")), engine="search")


@pytest.mark.parametrize("name", ["blocksworld", "logistics"])
def test_what_is_learned_from_half_of_planbench_solves_the_other_half(name, tmp_path):
    seen, unseen = halves(name)
    domain = learned_from(seen)
    assert not domain.left_out and max(map(len, domain.pddl.splitlines())) <= 105
    for row in [row for row in unseen if row["optimal_length"] <= 12][:4]:
        assert world_of(row).validate(plan_by(domain, row, tmp_path, engine="search")).valid


def random_domain(chance):
    atoms = ["(f)", *(f"({p} {x})" for p in "pq" for x in ("?a", "?b")), "(r ?a ?b)", "(r ?b ?a)", "(r ?a ?a)"]

    def some(count):
        return " ".join(chance.choice([each, f"(not {each})"]) for each in chance.sample(atoms, count))

    actions = [
        f"(:action a{n} :parameters (?a ?b) :precondition (and {some(2)}) :effect (and {some(3)}))" for n in "12"
    ]
    return f"(define (domain d) (:predicates (f) (p ?x) (q ?x) (r ?x ?y)) {' '.join(actions)})"


@pytest.mark.parametrize("assume_kinds", [True, False])
def test_a_learned_action_applies_only_where_the_real_one_does_and_with_its_effects(assume_kinds):
    facts = [("f",), *product("pq", "uvw"), *product("r", "uvw", "uvw")]
    compared = 0
    for seed in range(25):
        chance = random.Random(seed)
        real = world(random_domain(chance), "u v w")._domain
        states = [State({fact: chance.random() < 0.5 for fact in facts}) for _ in range(30)]
        taken = [(state, each) for state in states[:10] for each in real.applicable(state)]
        chosen = chance.sample(taken, min(len(taken), chance.choice([3, 10, 40])))
        traces = [Trace([state, each.apply(state)], [str(each)]) for state, each in chosen]
        learned = world(learn_actions(traces, assume_kinds=assume_kinds).pddl, "u v w")._domain
        for state in states:
            if any(fact[0] not in learned.vocabulary.facts for fact in state.values):
                continue  # A problem with a fact that was never seen does not load.
            for each in learned.applicable(state):
                truly = real.action(str(each))
                assert not truly.unmet(state) and truly.apply(state) == each.apply(state), (seed, each)
                compared += 1
    assert compared > 500


def test_a_door_that_was_only_seen_unlocked_is_not_opened_while_locked():
    rest = ["(door d1)", "(door d2)", "(locked d2)", "(key k)"]
    domain = learn_actions([Trace([rest, [*rest, "(open d1)"]], ["(push d1)"])])
    assert domain.pddl.endswith(
        """
  ; Seen 1 time.
  (:action push
    :parameters (?door)
    :precondition (and
      (door ?door)
      ; It was never seen taken otherwise:
      (not (locked ?door)) (not (open ?door)))
    :effect (and
      (open ?door))))
"""
    )
    doors = world(domain.pddl, "x y", "(door x) (door y) (locked y)")
    assert (doors.validate(["(push x)"]).valid, doors.validate(["(push y)"]).kind) == (True, "precondition")


def test_types_are_kept_so_that_a_plane_is_not_driven():
    objects = {"vehicle": ["t", "p"], "truck": ["t"], "plane": ["p"], "place": ["a", "b"]}
    trace = Trace([["(at t a)", "(at p a)"], ["(at t b)", "(at p a)"]], [("drive", "T", "a", "b")], objects=objects)
    town = world(learn_actions([trace]).pddl, "t - truck p - plane a b - place", "(at t b) (at p b)")
    assert (town.validate(["(drive t b a)"]).valid, town.validate(["(drive p b a)"]).kind) == (True, "type")


def test_an_action_that_is_not_deterministic_or_reaches_beyond_its_arguments_is_left_out():
    traces = [
        Trace([[], ["(lit a)"], ["(lit a)"], ["(lit a)", "(wet c)"]], ["(light a)", "(light b)", "(spill a)"]),
        Trace([[], ["(wet d)"], []], ["(spill a)", "(dry d)"]),
    ]
    domain = learn_actions(traces)
    assert domain.actions == {"dry": 1}
    assert "trace 1, step 2" in domain.left_out["light"] and "not an argument" in domain.left_out["spill"]
    assert "; Left out: light" in domain.pddl


def test_a_constant_can_be_named_for_actions_to_depend_on():
    trace = Trace([["(on mains)"], ["(on mains)", "(on lamp)"]], ["(switch lamp)"])
    domain = learn_actions([trace], constants=["mains"]).pddl
    assert world(domain, "fan", "(on mains)").validate(["(switch fan)"]).valid
    assert not world(domain, "fan").validate(["(switch fan)"]).valid


def van_agent(store=":memory:"):
    """Its world says nothing of what the actions need or do."""
    roads = [each for each in permutations("abcd", 2) if set(each) != {"a", "d"}]
    real = {"here": "a", "place": {"p": "a", "q": "c"}, "road": roads}

    @action()
    def drive(to: str):
        if (real["here"], to) not in roads:
            raise ValueError("no road")
        real["here"] = to

    @action()
    def pick_up(parcel: str):
        real["place"][parcel] = "van"

    @action()
    def drop(parcel: str):
        real["place"][parcel] = real["here"]

    return Agent(world=World([drive, pick_up, drop], facts=real, observe=lambda: real), store=store)


def test_actions_are_learned_from_what_runs_observed():
    agent = van_agent()
    assert agent.run(plan="pick_up('p')\ndrive('d')\nanswer(0)").status == "failed"
    agent.run(plan="drive('b')\nanswer(0)", dry_run=True)
    plan = "drive('b')\ndrop('p')\ndrive('c')\npick_up('q')\ndrive('d')\ndrop('q')\nanswer(0)"
    assert agent.run(plan=plan).status == "done"
    domain = learn_actions(observed_traces(agent))
    assert (domain.actions, domain.left_out) == ({"drive": 3, "drop": 2, "pick_up": 2}, {})
    assert ":parameters (?to)" in domain.pddl
    roads = "(road x y) (road y x) (road y z) (road z y)"
    town = world(domain.pddl, "x y z box", f"(here x) (place box z) {roads}", "(place box x)")
    assert town.solve(optimal=True) == [
        *("(drive y)", "(drive z)", "(pick_up box)"),
        *("(drive y)", "(drive x)", "(drop box)"),
    ]


def test_a_run_with_no_observer_has_nothing_to_teach():
    with pytest.raises(SurefootError, match="observe"):
        observed_traces(Agent(store=":memory:"))


@pytest.mark.parametrize(
    ("traces", "message"),
    [
        ([], "nothing to learn"),
        ([{"states": []}], "must be a Trace"),
        ([Trace([[]], ["(go)"])], "1 action and 1 state"),
        ([Trace(["(p a) (q a)", []], ["(go)"])], "a state is a list"),
        ([Trace([{"fuel": 2}, {"fuel": 1}], ["(go)"])], r'ignore=\["fuel"\]'),
        ([Trace([["(p a)"], ["(p a b)"]], ["(go a)"])], "takes 1 argument"),
        ([Trace([[], [], []], ["(go a)", "(go)"])], "takes 1 argument"),
        ([Trace([[("p) (:action", "a")], []], ["(go a)"])], "cannot name a fact"),
        ([Trace([[], []], [None])], "an action is written"),
        ([Trace([[], ["(p a)"], ["(p a)"]], ["(go a)", "(go b)"])], "No action can be learned"),
    ],
)
def test_bad_traces_are_refused_with_the_cause(traces, message):
    with pytest.raises(SurefootError, match=message):
        learn_actions(traces)


def test_the_command_learns_from_json_lines(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    trace = {"states": [{"fuel": 2}, {"fuel": 1, "lit": ["a"]}], "actions": ["light(a)"]}
    (tmp_path / "t.jsonl").write_text(f"\r\n{json.dumps(trace)}\r\n", "utf-16")
    with pytest.raises(SystemExit) as exit:
        main(["learn", "t.jsonl", "--ignore", "fuel"])
    assert exit.value.code == 0
    assert world(capfd.readouterr().out, "b", goal="(lit b)").solve() == ["(light b)"]


def lamp_runs(in_sight):
    """Lamps that light only if wired. Both facts are seen only of the lamps `in_sight`, and of those that are lit."""
    wired, lit = {"Hall", "Study", "Shed"}, set()

    @action()
    def switch(lamp: str):
        lit.add(lamp)

    def look():
        return {"lit": sorted(lit), "wired": {each: each in wired for each in {*in_sight, *lit}}}

    agent = Agent(world=World([switch], facts={"lit": []}, unknown="wired", observe=look), store=":memory:")
    assert agent.run(plan="switch('Hall')\nswitch('Study')\nanswer(0)").status == "done"
    return observed_traces(agent)


def test_a_fact_that_was_not_yet_sensed_is_not_learned_as_false_or_as_an_effect():
    domain = learn_actions(lamp_runs(["Study"]))
    assert world(domain.pddl, "x", "(wired x)").validate(["(switch x)"], "(lit x)")
    assert not world(domain.pddl, "x").validate(["(switch x)"])
    assert domain.actions == {"switch": 1}


def test_an_action_that_was_never_seen_whole_is_not_learned_unless_the_fact_is_ignored():
    with pytest.raises(SurefootError, match=r"switch: .*wired.* is unknown"):
        learn_actions(lamp_runs([]))
    assert learn_actions(lamp_runs([]), ignore=["wired"]).actions == {"switch": 2}


def test_what_comes_into_sight_about_other_objects_is_no_effect():
    before, after = {"wired": {"a": True, "b": UNKNOWN}}, {"wired": {"a": True, "b": True}, "lit": ["a"]}
    domain = learn_actions([Trace([before, after], ["(switch a)"])]).pddl
    assert not world(domain, "x b", "(wired x)").validate(["(switch x)"], "(wired b)")
    assert world(domain, "x b", "(wired x)").validate(["(switch x)"], "(lit x)")
