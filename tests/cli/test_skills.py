from pathlib import Path

TOOLS = ("--tools", "shop.py")


def saved(surefoot, goal="Order 3 of fig", name="buy"):
    run = surefoot.run_plan('answer(order("fig", 3))', goal, "--yes", "--json").json["id"]
    return run, surefoot("skills", "save", run[:6], name)


def test_a_skill_is_saved_run_listed_shown_and_deleted(surefoot):
    run, result = saved(surefoot)
    assert result.status == 0 and "surefoot skills run buy quantity=3 item=fig" in result.err
    assert surefoot("skills", "save", run, "buy").is_one_line_error("--overwrite")
    assert surefoot("skills", "list").out == "buy(quantity=3, item='fig')  Order 3 of fig\n"
    assert surefoot("skills", "show", "buy", "--json").json["run"] == run
    assert "order(item=item, quantity=quantity)" in surefoot("skills", "show", "buy").out
    waiting = surefoot("skills", "run", "buy", "item=a=1", "quantity=7", *TOOLS, "--json")
    assert waiting.status == 3 and "item='a=1'" in waiting.err
    assert surefoot("approve", waiting.json["id"], "--resume").out == "ordered a=1\n"
    result = surefoot("skills", "run", "buy", "item=007", "quantity=2", *TOOLS, "--yes", "--json")
    assert (result.json["answer"], result.json["usage"]["model_calls"]) == ("ordered 007", 0)
    assert surefoot.ledger == ["order fig 3", "order a=1 7", "order 007 2"]
    assert surefoot("skills", "delete", "buy").status == 0 and surefoot("skills", "list", "--json").json == []


def test_a_skill_stays_in_the_scope_of_its_run(surefoot):
    run = surefoot.run_plan('answer(order("fig", 3))', "Order 3 of fig", "--yes", "--json", "--scope", "ana").json["id"]
    assert "quantity=3 item=fig --scope ana" in surefoot("skills", "save", run, "buy").err
    scopes = ((), ("--scope", "bob"), ("--scope", "ana"))
    assert [len(surefoot("skills", "list", "--json", *each).json) for each in scopes] == [0, 0, 1]
    assert surefoot("skills", "run", "buy", "item=a", "quantity=1", *TOOLS, "--yes", *scopes[2]).out == "ordered a\n"


def test_bad_input_is_one_line_before_any_work(surefoot):
    saved(surefoot)
    for arguments, word in [
        (("buy", "item=fig", *TOOLS), "needs quantity"),
        (("buy", "item=fig", "quantity=many", *TOOLS), "whole number"),
        (("buy", "fig", *TOOLS), "item=VALUE"),
        (("buy", "item=a", "item=b", *TOOLS), "twice"),
        (("buy", "item=fig", "quantity=1"), "needs order"),
        (("bu",), "Did you mean 'buy'"),
    ]:
        assert surefoot("skills", "run", *arguments).is_one_line_error(word)
    assert len(surefoot("runs", "--json").json) == 1


def test_export_load_check_and_suggest(surefoot):
    saved(surefoot)
    surefoot("skills", "export", "buy")
    assert Path("buy.skill.py").read_text() == surefoot("skills", "show", "buy").out
    assert surefoot("skills", "load", "buy.skill.py", "--store", "other.db").status == 0
    assert [surefoot("skills", "check", "--store", "other.db", *each).status for each in (TOOLS, ())] == [0, 1]
    surefoot("skills", "delete", "buy")
    surefoot.run_plan('answer(order("pear", 5))', "Get 5 pears", "--yes")
    [found] = surefoot("skills", "suggest", "--json").json
    assert found["id"] in surefoot("skills", "suggest").out
    assert surefoot("skills", "save", found["id"], "buy").status == 0
