"""surefoot.toml."""

from pathlib import Path

import pytest
from mock_provider import Fail, Reply


def settings(text, encoding="utf-8"):
    Path("surefoot.toml").write_bytes(text.encode(encoding))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_settings_stand_in_for_flags(surefoot, encoding):
    settings('# Café\r\ntools = ["shop.py"]\r\nstore = "é.db"\r\napprove = "never"\r\n', encoding)
    assert surefoot("run", "--plan", "-", stdin=b"answer(order('fig'))").out == "ordered fig\n"
    assert Path("é.db").exists() and len(surefoot("runs", "--json").json) == 1


def test_flags_win_name_by_name(surefoot):
    settings('approve = "plan"\n[budget]\nsteps = 1\ntokens = 9\n')
    run = surefoot.run_plan("answer(echo(echo(1)))", "--approve", "writes", "--budget", "steps=2", "--json").json
    assert run["status"] == "done"
    assert '"budget": {"steps": 2, "tokens": 9}' in surefoot("show", run["id"], "--jsonl").out


def test_roles_fall_backs_and_specialists_last_through_a_resume(surefoot):
    provider = surefoot.model(
        Fail(404, "No such model."),
        "answer(delegate('Restock', to='buyer'))",
        Reply(calls=[("order", {"item": "fig"})]),
        "Restocked",
    )
    settings("""
        instructions = "Be brief."
        [model]
        planner = ["openai-chat:gone", "openai-chat:big"]
        executor = "openai-chat:small"
        [specialists.buyer]
        description = "Buys stock."
        tools = "shop.py"
        instructions = "Haggle."
    """)
    assert "# Specialist buyer: Buys stock.\n" in surefoot("tools").out
    result = surefoot("run", "Restock", "--json")
    assert "Falling back to openai-chat:big" in result.err
    Path("surefoot.toml").unlink()
    assert surefoot("resume", result.json["id"], "--yes").out == "Restocked\n"
    assert [request.body["model"] for request in provider.requests] == ["gone", "big", "small", "small"]
    assert "Be brief." in provider.requests[1].text and "Haggle." in provider.requests[2].text


def test_a_critic_has_its_own_model(surefoot):
    provider = surefoot.model("answer(1)", Fail(401))
    settings('model = "openai-chat:big"\n[critic]\nmodel = "openai-chat:judge"\nplans = false')
    surefoot("run", "Count", "--critic")
    assert [request.body["model"] for request in provider.requests] == ["big", "judge"]


def test_a_secret_is_never_kept_or_shown(surefoot, monkeypatch):
    settings('secrets = ["SHOP_TOKEN"]')
    plan = "answer([token(), ask('Say it')])"
    assert surefoot.run_plan(plan).is_one_line_error("SHOP_TOKEN is not set")
    monkeypatch.setenv("SHOP_TOKEN", "hunter2-hunter2")
    run = surefoot.waiting(plan, "--yes", "--instructions", "Use hunter2-hunter2")
    result = surefoot("reply", run, "hunter2-hunter2", "--resume")
    assert result.json == ["it is [secret SHOP_TOKEN]", "[secret SHOP_TOKEN]"]
    assert "hunter2" not in result.err
    assert not any(b"hunter2" in file.read_bytes() for file in Path(".surefoot").iterdir())


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('modle = "local"', "Did you mean 'model'"),
        ("[budget]\ntoken = 5", "'budget.token'. Did you mean 'tokens'"),
        ("[limits]\nstep = 5", "Did you mean 'steps'"),
        ('[model]\nplaner = "local"', "Did you mean 'planner'"),
        ('[specialists.a]\ntool = "a.py"', "'specialists.a.tool'. Did you mean 'tools'"),
        ("tools = [3]", "tools must be text"),
        ('undo_on_failure = "no"', "true or false"),
        ("budget = 5", "must be a table"),
        ('[secrets]\nKEY = "hunter2"', "never values"),
        ('secrets = ["sk-hunter2"]', "never values"),
        ("\nmodel = local", "line 2"),
    ],
)
def test_a_bad_setting_is_named(surefoot, text, words):
    settings(text)
    result = surefoot("tools")
    assert result.is_one_line_error("surefoot.toml", words) and "hunter2" not in result.err


def test_the_manuals_example_is_valid(surefoot, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs/settings.md").read_text(encoding="utf-8")
    settings(manual.partition("```toml\n")[2].partition("```")[0])
    monkeypatch.setenv("SHOP_TOKEN", "hunter2")
    Path("data").mkdir()
    Path("suppliers.py").write_text("from surefoot import tool\n@tool\ndef buy(): ...")
    assert "def buy(" in surefoot("tools").out


def test_flags_beat_the_environment_which_beats_the_file(surefoot, monkeypatch):
    settings('store = "file.db"\napprove = "plan"\n[budget]\nsteps = 1\ntokens = 9\ncost = 1\n')
    for name, value in {"STORE": "environment.db", "APPROVE": "never", "BUDGET": "steps=2,tokens=8"}.items():
        monkeypatch.setenv(f"SUREFOOT_{name}", value)
    run = surefoot.run_plan("answer(order('fig'))", "--budget", "steps=3", "--json").json
    assert run["status"] == "done" and Path("environment.db").exists() and not Path("file.db").exists()
    assert '"budget": {"steps": 3, "tokens": 8, "cost": 1}' in surefoot("show", run["id"], "--jsonl").out


def test_a_wrong_variable_is_named(surefoot, monkeypatch):
    monkeypatch.setenv("SUREFOOT_APPROVE", "write")
    assert "SUREFOOT_APPROVE: approve cannot be 'write'. Did you mean 'writes'?" in surefoot("runs").err


def test_the_policy_lasts_through_a_resume_and_yes_does_not_override_it(surefoot):
    settings('[policy."ord*"]\napproval = true\n[policy.echo]\nenabled = false\n')
    assert "echo" not in surefoot("tools", "--tools", "shop.py").out
    run = surefoot.run_plan("answer(order(order('fig')))", "--yes", "--json").json
    Path("surefoot.toml").unlink()
    run = surefoot("approve", run["id"], "--resume", "--json").json
    assert [(each["kind"], each["arguments"]) for each in run["pending"]] == [("step", {"item": "ordered fig"})]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[policy.ordr]\napproval = true", "policy names 'ordr', which matches no tool. Did you mean 'order'?"),
        ("[policy.order]\naproval = true", "no setting 'policy.order.aproval'. Did you mean 'approval'?"),
        ("[policy.order]\neffect = 'raed'", "policy.order.effect cannot be 'raed'. Did you mean 'read'?"),
        ("[policy.order]\nguarded = 'itm'", "guarded names 'itm', which is not a parameter. Did you mean 'item'?"),
        ("toolsets = ['shel']", "no setting 'toolsets.shel'. Did you mean 'shell'?"),
        ("[toolsets.shell]\nnetwrok = true", "no setting 'toolsets.shell.netwrok'. Did you mean 'network'?"),
    ],
)
def test_a_wrong_rule_or_toolset_names_its_file_its_key_and_a_near_match(surefoot, text, said):
    settings(text)
    result = surefoot("tools", "--tools", "shop.py")
    assert result.status == 2 and "surefoot.toml: " in result.err and said in result.err


def test_a_specialist_takes_the_tools_that_it_is_to_use(surefoot):
    settings('tools = "shop.py"\n[specialists.buyer]\ndescription = "Buys."\nuse = ["ord*"]\n')
    own, theirs = surefoot("tools").out.split("# Specialist buyer")
    assert "def order(" not in own and "def order(" in theirs


@pytest.mark.parametrize("kind", ["file", "link to a key", "link out", "too long"])
def test_the_planner_is_given_the_folder_s_agents_md_if_the_tools_could_read_it(surefoot, kind):
    Path("data").mkdir()
    place = {"link to a key": "data/.env", "link out": "mine.txt"}.get(kind, "data/AGENTS.md")
    Path(place).write_text("Count in dozens." * (3000 if kind == "too long" else 1))
    if kind.startswith("link"):
        Path("data/AGENTS.md").symlink_to(Path(place).absolute())
    provider = surefoot.model("answer('Hello')")
    told = surefoot("run", "Greet", "--dir", "data", "--instructions", "Be brief.", "--model", provider.model).err
    prompt = provider.requests[0].text
    assert "Be brief." in prompt and ("dozens" in prompt) == (kind == "file")
    assert ("The planner is given" if kind == "file" else "The planner is not given AGENTS.md") in told
