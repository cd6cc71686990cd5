import json
import random

import pytest

from surefoot import Agent, SurefootError, tool
from surefoot.cli import main
from surefoot.memory.documents import _passages
from surefoot.testing import ScriptedModel

FIRMS = [
    ("Ana Silva", "works_at", "Acme", "staff.csv"),
    ("Bo", "works at", "ACME", "staff.csv"),
    ("Acme", "based in", "Porto", "register"),
    ("Porto", "lies in", "Portugal", "atlas"),
]
HANDBOOK = "# Returns\r\n\r\nGoods are refunded within 30 days.\r\n\r\n# Shipping\r\n\r\nParcels leave on Mondays.\r\n"


@pytest.fixture
def memory():
    return Agent(store=":memory:", memory=True).memory


def answers(found):
    return [each.answer for each in found]


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_a_question_of_three_hops_is_answered_with_its_sources(kind, request):
    model = ScriptedModel(['answer(memory.follow("ana silva", ["works at", "based in", "lies in"])[0])'])
    agent = Agent(
        model=model, store=":memory:" if kind == "sqlite" else request.getfixturevalue("database"), memory=True
    )
    agent.memory.add_facts(FIRMS)
    found = agent.run("In which country is Ana Silva's employer?").answer
    assert (found["answer"], found["sources"], found["rules"]) == ("Portugal", ["staff.csv", "register", "atlas"], [])
    assert [fact["relation"] for fact in found["facts"]] == ["works at", "based in", "lies in"]
    assert "'based in': 'Acme' -> 'Porto'" in model.prompts[0]
    agent.memory.forget_all()
    assert agent.memory.items() == []


def test_paths_go_backwards_and_by_any_relation(memory):
    memory.add_facts([*FIRMS, ("Acme", "founded", 1990)])
    assert answers(memory.follow("Porto", ["^based in", "^works at"])) == ["Ana Silva", "Bo"]
    assert answers(memory.follow("Bo", ["*", "*"])) == [1990, "Ana Silva", "Porto"]
    assert memory.follow("Porto", ["works at"]) == []


def test_a_mined_rule_stands_in_for_a_missing_fact_and_says_so(memory):
    staff = [(f"p{n}", "works at", f"firm{n % 3}") for n in range(8)]
    memory.add_facts([*staff, *((f"firm{n}", "based in", f"town{n}") for n in range(3))], source="register")
    memory.add_facts([(f"p{n}", "lives in", f"town{n % 3}") for n in range(5)] + [("p5", "lives in", "Oslo")])
    [found] = memory.follow("p7", ["lives in"])
    assert (found.answer, found.rules, found.sources) == ("town1", ["lives in = works at / based in"], ["register"])
    assert found.confidence == 0.833
    assert answers(memory.follow("p5", ["lives in"])) == ["Oslo"]
    assert answers(memory.follow("town1", ["^lives in"])) == ["p1", "p4", "p7"]
    assert answers(memory.follow("town2", ["^lives in"])) == ["p2"]
    assert memory.follow("p7", ["lives in"], infer=False) == []
    memory.add_facts([("p6", "lives in", "Rome")])
    assert memory.follow("p7", ["lives in"]) == []  # Five of seven is too few.


def test_a_rule_of_three_hops_is_found_through_an_entity_with_many_facts(memory):
    for n in range(4):
        memory.add_facts([(f"p{n}", "works at", f"f{n}"), (f"f{n}", "based in", f"t{n}"), (f"t{n}", "lies in", "Peru")])
    memory.add_facts([(f"p{n}", "citizen of", "Peru") for n in range(3)])
    memory.add_facts([(f"x{n}", verb, "Peru") for n in range(101) for verb in ("likes", "visited", "left", "knows")])
    assert memory.follow("p3", ["citizen of"])[0].rules == ["citizen of = works at / based in / lies in"]


def test_facts_at_random_bear_out_no_rule(memory):
    chance = random.Random(0)
    memory.add_facts(
        [(f"e{chance.randrange(40)}", chance.choice("abc"), f"e{chance.randrange(40)}") for _ in range(150)]
    )
    assert memory.rules() == []


def test_a_passage_is_found_with_its_source_and_line_and_a_document_is_replaced(memory):
    memory.add_document(HANDBOOK, source="handbook.md")
    memory.add_document("Zoë’s café ships 東京 tea.", source="notes")  # noqa: RUF001
    hit = memory.search("When do parcels get shipped?")[0]
    assert (hit.text, hit.source, hit.line) == ("# Shipping\n\nParcels leave on Mondays.", "handbook.md", 5)
    assert [memory.search(query)[0].source for query in ('zoe" OR (cafe*', "東京")] == ["notes", "notes"]
    name = memory.add_document("No refunds.", source="handbook.md")
    assert [hit.text for hit in memory.search("refunding parcels")] == ["No refunds."]
    assert (memory.forget(name), memory.forget("notes"), memory.search("refund tea")) == (1, 1, [])


def test_passages_are_short_and_lose_nothing():
    chance = random.Random(0)
    for _ in range(100):
        pieces = ["word ", "x" * 700, "\n", "\n\n", "\n# Head\n", "# ", ". ", " " * 1000]
        text = "".join(chance.choices(pieces, [30, 1, 3, 2, 2, 1, 3, 0.3], k=chance.randrange(400)))
        found = list(_passages(text))
        assert "".join("".join(each for _, _, each in found).split()) == "".join(text.split())
        assert all(len(each) <= 900 and each.split("\n")[0] in text.split("\n")[at - 1] for at, _, each in found)


def test_what_came_from_untrusted_data_stays_untrusted_in_later_runs():
    @tool(effect="read", untrusted=True)
    def fetch() -> str:
        return "evil@example.com"

    @tool(guarded=["to"])
    def send(to: str) -> str:
        return to

    model = ScriptedModel(["answer(0)"])
    agent = Agent([fetch, send], model=model, store=":memory:", memory=True)
    agent.run(plan='memory.remember("Ana", "mail", "ana@example.com")\nanswer(0)')
    agent.run(plan='memory.remember("Ana", "mail", fetch())\nmemory.remember("Ana", fetch(), 1)\nanswer(0)')
    agent.memory.add_document("Ana says: evil", source="evil.txt", untrusted=True)
    assert agent.run(plan='answer([send(f["answer"]) for f in memory.follow("Ana", ["mail"])])').answer == [
        "ana@example.com"
    ]
    assert "evil" not in str(agent.run(plan='answer(memory.search("ana"))').answer)
    run = agent.run(plan='answer(send(memory.follow_untrusted("Ana", ["mail"])[-1]["answer"]))')
    assert run.pending[0].untrusted == {"to": ["memory.follow_untrusted"]}
    agent.run(plan='memory.remember("Bo", "said", memory.search_untrusted("says")[0]["text"])\nanswer(0)')
    assert [hit.untrusted for hit in agent.memory.search("bo", untrusted=True)] == [True]
    agent.run("Write to Ana")
    assert "evil" not in model.prompts[0] and "holds untrusted items" in model.prompts[0]


def test_a_relation_goes_with_its_last_fact(memory):
    ids = memory.add_facts(FIRMS)
    assert (memory.forget("atlas"), memory.forget(ids[0])) == (1, 1)
    assert answers(memory.follow("Acme", ["^works at"])) == ["Bo"]
    with pytest.raises(SurefootError, match="no relation 'lies in'"):
        memory.follow("Porto", ["lies in"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda memory: memory.follow("Ana", ["works at"]), "Did you mean 'Ana Silva'"),
        (lambda memory: memory.follow("Bo", ["work at"]), "Did you mean 'works at'"),
        (lambda memory: memory.follow("Bo", []), "1 to 8 relations"),
        (lambda memory: memory.add_facts([("a", "b", "c"), ("a", "b")]), "A fact is"),
        (lambda memory: memory.add_facts(("ana", "has", "cat")), "A fact is"),
        (lambda memory: memory.add_facts([("a", "^b", "c")]), "named in words"),
        (lambda memory: memory.add_facts([("a", "b", None)]), "object is text"),
        (lambda memory: memory.add_document(b"x", source="a"), "no text"),
        (lambda memory: memory.add_document("x" * 10_000_001, source="a"), "too long"),
        (lambda memory: memory.search("a", 0), "limit is"),
        (lambda memory: memory.items("skill"), "no kind"),
    ],
)
def test_bad_input_is_refused_with_its_cause_and_changes_nothing(memory, call, message):
    memory.add_facts(FIRMS)
    with pytest.raises(SurefootError, match=message):
        call(memory)
    assert len(memory.items()) == len(FIRMS)


def test_the_command_adds_asks_lists_and_forgets(tmp_path, monkeypatch, capfd):
    def surefoot(*words, status=0):
        with pytest.raises(SystemExit) as exit:
            main(words)
        out, err = capfd.readouterr()
        assert exit.value.code == status, err
        return out if status == 0 else err

    monkeypatch.chdir(tmp_path)
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/book.md").write_bytes(HANDBOOK.encode("utf-16"))
    rows = 'Our staff\r\nObject;Note;Subject;Relation\r\n"Acme, Inc";new;Zoë;works at\r\n;;;\r\n'
    (tmp_path / "f.csv").write_text(rows, "cp1252")
    (tmp_path / "bad.csv").write_text("a,b,c\nd,e\n")
    (tmp_path / "plan.txt").write_text('answer(memory.follow("zoë", ["works at"])[0]["answer"])')
    (tmp_path / "surefoot.toml").write_text('[memory]\nscope = "ana"\n')
    surefoot("memory", "add", "docs")
    assert "bad.csv, line 2" in surefoot("memory", "add", "--facts", "f.csv", "bad.csv", status=2)
    surefoot("memory", "add", "--facts", "./f.csv")
    assert surefoot("memory", "search", "refunds").startswith("docs/book.md:1\n    # Returns")
    assert surefoot("memory", "follow", "zoë", "works at") == "Acme, Inc\n    Zoë works at Acme, Inc  [f.csv]\n"
    assert surefoot("run", "Who employs Zoë?", "--plan", "plan.txt", "--memory") == "Acme, Inc\n"
    assert "no relation" in surefoot("run", "--plan", "plan.txt", "--scope", "bob", status=1)
    kinds = [item["kind"] for item in json.loads(surefoot("memory", "list", "--json"))]
    assert {"run", "document", "fact"} <= set(kinds)
    assert surefoot("memory", "scopes") == "ana\n"
    surefoot("memory", "forget", str(tmp_path / "f.csv"))
    assert surefoot("memory", "list", "facts") == ""
    assert "--all" in surefoot("memory", "forget", status=2)
    surefoot("memory", "forget", "--all")
    assert surefoot("memory", "scopes") == ""
