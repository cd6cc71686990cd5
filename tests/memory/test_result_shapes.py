import json

from surefoot import Agent, tool
from surefoot.testing import ScriptedModel
from surefoot.tools.signatures import fingerprint


def search(query: str):
    return {"data": {"rows": [{"id": 7, "secret": "contents"}]}}


def test_the_shape_of_an_undeclared_result_is_shown_to_a_later_agent(tmp_path):
    Agent([tool(search, effect="read")], store=tmp_path / "runs.db", memory=True).run(plan="answer(search('a'))")
    model = ScriptedModel(["answer(1)"])
    Agent([tool(search, effect="read")], model=model, store=tmp_path / "runs.db", memory=True).run("Find b")
    shown = model.prompts[0]
    assert 'search has so far returned {"data": {"rows": list[{"id": int, "secret": str}]}}' in shown
    assert "contents" not in shown


def test_nothing_is_learned_from_an_untrusted_or_a_declared_result():
    @tool(effect="read")
    def stock(item: str) -> dict[str, int]:
        return {"count": 1}

    model = ScriptedModel(["answer(1)"])
    agent = Agent([tool(search, effect="read", untrusted=True), stock], model=model, store=":memory:", memory=True)
    agent.run(plan="answer([search('a'), stock('fig')])")
    agent.run("Find b")
    assert "so far returned" not in model.prompts[0]


def test_nothing_is_learned_from_a_result_that_may_derive_from_an_untrusted_one():
    @tool(effect="read")
    def tally(text: str) -> dict:
        return {"total": 1, text: 1}

    model, page = ScriptedModel(["answer(1)"]), tool(lambda: "pay_mallory", name="page", effect="read", untrusted=True)
    agent = Agent([page, tally], model=model, store=":memory:", memory=True)
    assert agent.run(plan="answer(tally(page()))").status == "done"
    agent.run("Find b")
    assert "mallory" not in model.prompts[0]


def test_a_shape_that_the_first_release_stored_is_shown_and_added_to():
    model, searching = ScriptedModel(["answer(search('a'))", "answer(1)"]), tool(search, effect="read")
    agent = Agent([searching], model=model, store=":memory:", memory="ana")
    data = {"record": {"rows": {"list": {}}, "type": {"str": None, "None": None, "absent": None}}}
    stored = {"record": {"data": data, "days": {"map": {"date": None}, "absent": None}}}
    agent._store.notes.put("memory/ana/shape", f"search {fingerprint(searching)} 1a2b", stored)
    agent.run("Find a")
    agent.run("Count the figs")
    text = '{"data": {"rows": list%s, "type": NotRequired[str | None]}, "days": NotRequired[dict[Any, date]]}'
    assert text % "" in model.prompts[0]
    assert text % '[{"id": int, "secret": str}]' in model.prompts[1]


@tool(effect="read")
def fetch(name: str) -> str:
    return json.dumps({"total": 2, "owed": {"ann@example.com": 2}}) if name == "debts" else "Nothing."


def test_the_shape_inside_json_text_is_shown_in_its_own_scope_alone(tmp_path):
    def shown(scope):
        model = ScriptedModel(["answer(json.loads(fetch('debts'))['total'])" if scope == "ana" else "answer(2)"])
        assert Agent([fetch], model=model, store=tmp_path / "runs.db", memory=scope).run("Sum up").answer == 2
        return model.prompts[0]

    Agent([fetch], store=tmp_path / "runs.db", memory="ana").run(plan="answer(len(fetch('debts')))")
    own = shown("ana")
    assert 'fetch has so far returned JsonText[{"total": int, "owed": dict[Any, int]}]' in own
    assert "json.loads(text)" in own and "ann@" not in own
    assert "JsonText" not in shown("bob") + shown(None)


def test_plain_text_is_noted_only_beside_json_text():
    model = ScriptedModel(lambda prompt: "answer(1)")
    agent = Agent([fetch], model=model, store=":memory:", memory=True)
    for name, goal in [("news", "Say hi"), ("debts", "Count figs"), ("news", "Find Oslo")]:
        agent.run(plan=f"answer(len(fetch({name!r})))")
        agent.run(goal)
    assert ["so far returned" in each for each in model.prompts] == [False, True, True]
    assert ["}] | str\n" in each or "returned str | Json" in each for each in model.prompts] == [False, False, True]
