"""The rules of surefoot.toml."""

from pathlib import Path

import pytest

from surefoot.cli.rules import Rule

FIGS = 'allow = [{tool = "order", arguments = {item = "fig", quantity = {max = 5}}}]'
NO_PEARS = 'deny = [{tool = "order", arguments = {item = "*pear*"}, reason = "They bruise."}]'


def rules(*lines):
    Path("surefoot.toml").write_text("\n".join(["[rules]", *lines]))


def test_the_journal_says_that_the_policy_decided(surefoot):
    rules(FIGS)
    assert (surefoot.run_plan("order('fig', 5)\nanswer(0)").status, surefoot.ledger) == (0, ["order fig 5"])
    assert "approved by the policy" in surefoot("show", surefoot.latest["id"]).out


@pytest.mark.parametrize(
    ("plan", "flags"),
    [
        ("order('fig', 6)", []),
        ("order('fig')\norder('kiwi')", []),
        ("order(order('fig'))", []),
        ("order('fig')", ["--approve", "plan"]),
    ],
)
def test_a_person_is_asked_for_whatever_else(surefoot, plan, flags):
    rules(FIGS)
    assert (surefoot.run_plan(f"{plan}\nanswer(0)", *flags).status, surefoot.ledger) == (3, [])


@pytest.mark.parametrize("flags", [[], ["--yes"], ["--approve", "never"]])
def test_a_denial_holds_whatever_else_approves(surefoot, flags):
    rules('allow = [{tool = "*"}]', NO_PEARS)
    result = surefoot.run_plan("order('Pears')\nanswer(0)", *flags)
    assert (result.status, surefoot.ledger) == (1, [])
    assert "The policy denied" in result.err and "They bruise." in result.err


def test_a_denial_holds_for_a_value_that_is_known_only_later(surefoot):
    rules(NO_PEARS)
    result = surefoot.run_plan("order(order('fig') + ' pear')\nanswer(0)", "--yes")
    assert (result.status, surefoot.ledger) == (1, ["order fig 1"])


@pytest.mark.parametrize(("name", "status"), [("refund", 0), ("ref*", 3)])
def test_only_a_rule_that_names_a_tool_stands_in_for_its_person(surefoot, name, status):
    rules(f'allow = [{{tool = "{name}"}}]')
    assert surefoot.run_plan("answer(refund(5))").status == status


def test_no_rule_waives_a_guarded_argument(surefoot):
    rules('allow = [{tool = "mail"}]')
    assert (surefoot.run_plan("answer(mail(inbox()))").status, surefoot.ledger) == (3, [])


@pytest.mark.parametrize(
    ("call", "status"),
    [("run_command(['echo', 'a'])", 0), ("run_script('echo a')", 0), ("run_script('echo a; echo b')", 3)],
)
def test_a_command_is_allowed_with_no_sandbox(surefoot, call, status):
    Path("data").mkdir()
    rules('allow = [{command = "echo"}]', "[toolsets.shell]", "sandbox = false")
    assert surefoot.run_plan(f"{call}\nanswer(0)", "--dir", "data").status == status


@pytest.mark.parametrize(
    ("script", "is_allowed"),
    [
        *((script, True) for script in ("pytest", "pytest -q tests/a.py::b\n", "pytest -k 'a or b; c'")),
        *((f"pytest{rest}", False) for rest in ("; rm -rf x", " && x", " | x", " & x", " > x", "\nx", "\rx", "2")),
        *((f"pytest {rest}", False) for rest in ("$(x)", "`x`", '"$(x)"', "<(x)", "$X", "'", "\\\nx", "\"'\"; x '")),
        *((script, False) for script in ("X=1 pytest", "./pytest", "x pytest", "")),
    ],
)
def test_only_one_plain_command_is_allowed(script, is_allowed):
    assert Rule(True, command="pytest").matches("run_script", {"script": script, "stdin": ""}) == is_allowed


@pytest.mark.parametrize(
    "known",
    [
        {"command": ["/usr/bin/git", "-C", "a", "push"]},
        {"command": ["sh", "-c", "git push"]},
        {"script": "true&&git 'pu'sh"},
        {"script": 'git "$1"', "args": ["push"]},
    ],
)
def test_a_denied_command_is_found_among_other_words(known):
    assert Rule(False, command="git push").matches("run_script", known)
    assert not Rule(False, command="git pull").matches("run_script", known)


@pytest.mark.parametrize(
    ("pattern", "value", "is_allowed"),
    [
        ("notes/*", "notes/a.md", True),
        ("notes/*", "notes/../a.md", False),
        ("pytest *", "pytest a; rm b", False),
        ("*@example.test", "a@other.test,b@example.test", False),
        ("*@example.test", ["a@example.test", "b@other.test"], False),
        ({"max": 5}, float("nan"), False),
        (1, True, False),
    ],
)
def test_a_wildcard_stands_for_one_plain_thing(pattern, value, is_allowed):
    assert Rule(True, tool="t", arguments={"a": pattern}).matches("t", {"a": value}) == is_allowed


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ("{}", "either a tool or a command"),
        ('{tool = "ordr"}', "'order'"),
        ('{tool = "order", arguments = {itme = "a"}}', "itme"),
        ('{command = " "}', "first words"),
        ('{tool = "order", arguments = {item = []}}', "rules.deny.arguments.item"),
    ],
)
def test_a_rule_that_could_never_match_is_an_error(surefoot, rule, words):
    rules(f"deny = [{rule}]")
    assert surefoot.run_plan("answer(0)").is_one_line_error(words)


@pytest.mark.parametrize("way", ["./", "x/../", "../data/", "{folder}/"])
def test_a_denied_path_is_denied_however_it_is_spelled(surefoot, way):
    (folder := Path("data").resolve()).mkdir()
    rules('deny = [{tool = "write_file", arguments = {path = "books/*"}}]')
    path = f"{way.format(folder=folder)}books/a.txt"
    result = surefoot.run_plan(f"answer(write_file({path!r}, 'x'))", "--dir", "data", "--yes")
    assert "A rule forbids" in result.err and not (folder / "books").exists()


def test_an_amendment_cannot_pass_a_denial(surefoot):
    rules(NO_PEARS)
    run = surefoot.waiting("order('fig')\nanswer(0)")
    assert surefoot("approve", run, "--set", '1.item="pear"').is_one_line_error("A rule forbids", "They bruise.")
    result = surefoot("resume", run, typed=["a", '1.item="pear"', "", "y"])
    assert "They bruise." in result.err and surefoot.ledger == ["order fig 1"]


def test_an_amendment_is_held_against_the_denials_once_the_rest_is_known(surefoot):
    rules('deny = [{tool = "order", arguments = {item = "ordered*", quantity = {min = 10}}}]')
    run = surefoot.waiting("order(order('fig'), 2)\nanswer(0)")
    result = surefoot("approve", run, "--set", "2.quantity=50", "--resume")
    assert "A rule forbids" in result.err and surefoot.ledger == ["order fig 1"]


@pytest.mark.parametrize(
    ("path", "status"),
    [("notes/new.txt", 0), ("notes/near", 0), ("notes/far", 3), ("notes/out/a.txt", 3), ("notes/books/a.txt", 1)],
)
def test_a_rule_on_a_path_goes_by_where_its_links_lead(surefoot, path, status):
    for folder in ("notes", "src", "books"):
        Path("data", folder).mkdir(parents=True)
    for link, target in {"near": "a.txt", "far": "../src/a.txt", "out": "../src", "books": "../books"}.items():
        Path("data/notes", link).symlink_to(target)
    rule = '[{{tool = "write_file", arguments = {{path = "{}/*"}}}}]'.format
    rules(f"allow = {rule('notes')}", f"deny = {rule('books')}")
    assert surefoot.run_plan(f"write_file({path!r}, 'x')\nanswer(0)", "--dir", "data").status == status
    assert not [*Path("data/src").iterdir(), *Path("data/books").iterdir()]
