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
