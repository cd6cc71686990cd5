"""Each example does what its page says, from its written plans."""

import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import outside_data, unavailable

from surefoot import shell_tools
from surefoot.testing import ScriptedModel

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def example(monkeypatch):
    def load(name):
        monkeypatch.syspath_prepend(EXAMPLES / name)
        spec = importlib.util.spec_from_file_location(f"{name}_example", EXAMPLES / name / "run.py")
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module

    return load


def plans(name, pattern="*"):
    return ScriptedModel([plan.read_text() for plan in sorted((EXAMPLES / name / "plans").glob(pattern))])


@pytest.mark.parametrize(
    ("name", "outcome"),
    [
        ("coding", '+SECONDS = {"d": 86400'),
        ("churn", "74 of 300 customers left"),
        ("research", "Ledgermoth was bought by Brackenvault"),
        ("support", "Refunded: ['ch-2']"),
    ],
)
def test_one_command_runs_it_and_leaves_the_checkout_alone(tmp_path, name, outcome):
    def files():
        return {path: path.is_file() and path.read_bytes() for path in (EXAMPLES / name).rglob("*")}

    before = files()
    ended = subprocess.run(
        [sys.executable, "-B", "-X", "utf8", "run.py"],
        cwd=EXAMPLES / name,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        input="y\ny\n",
        capture_output=True,
        encoding="utf-8",
    )
    assert (ended.returncode, files()) == (0, before), ended.stderr
    assert ended.stdout.startswith("These plans are written ones") and outcome in ended.stdout


def test_coding_plans_again_when_the_tests_fail(example, tmp_path):
    if shell_tools(tmp_path)[0].approval:
        unavailable("bubblewrap does not work here")
    run = example("coding").add_days(tmp_path, model := plans("coding"))
    assert [step.result["exit_code"] for step in run.steps if step.tool == "run_command"] == [1, 0]
    assert "3600 != 90000" in model.prompts[1]
    check = "from durations import parse, spell; assert parse('2d 4h') == 187_200 and spell(86_401) == '1d 1s'"
    subprocess.run([sys.executable, "-c", check], cwd=tmp_path, check=True)


@pytest.mark.parametrize("name", ["telco.csv", "iranian.csv"])
def test_churn_adapts_to_the_renamed_column_and_gets_the_figures_right(example, tmp_path, name):
    data = outside_data("churn")
    expected = json.loads((data / "expected.json").read_text())[name]
    run = example("churn").analyse(data / name, tmp_path, model := plans("churn"))
    assert [step.status for step in run.steps if step.tool == "sql"] == ["done", "done", "failed", "done", "done"]
    assert 'There is no column "Churn"' in model.prompts[1]
    assert run.answer.startswith(f"{expected['churned']} of {expected['rows']} customers left")
    report = (tmp_path / "report.md").read_text()
    for feature, groups in expected["by"].items():
        for value, group in groups.items():
            assert f"| {feature} | {value} | {group['rows']} | {group['churned']} |" in report
    assert "| the middle half |" in report
    assert (tmp_path / "churn.png").read_bytes().startswith(b"\x89PNG")


def test_research_follows_the_sale_and_cites_each_fact(example, tmp_path):
    pages = EXAMPLES / "research/pages"
    run = example("research").research(pages, tmp_path, model := plans("research"))
    assert "bought by Brackenvault" in model.prompts[1]
    assert (tmp_path / "report.md").read_text("utf-8") == run.answer
    rows = re.findall(r"\| (\w+) \| (.+) \| (.+) \| <http://.+/(.+)> \|", run.answer)
    assert [row[0] for row in rows] == ["Quillwren", "Tallyfern", "Brackenvault"]
    for *facts, source in rows:
        assert all(fact in (pages / source).read_text("utf-8") for fact in facts)


def test_research_needs_one_plan_if_nobody_was_bought(example, tmp_path):
    pages = shutil.copytree(EXAMPLES / "research/pages", tmp_path / "pages")
    (page := pages / "ledgermoth.html").write_bytes(page.read_bytes().replace(b"was bought by", b"sued"))
    run = example("research").research(pages, tmp_path, plans("research"))
    assert run.usage.model_calls == 1 and "| Ledgermoth | €15 a month |" in run.answer


def test_support_refunds_only_a_customers_own_charge_and_only_once_staff_approve(example):
    support = example("support")
    model = ScriptedModel(["answer(refund('ch-1'))", "give_up('It is not yours')"])
    ben, url = {"Authorization": "Bearer ben-session"}, "/api/v1/conversations/help"
    with support.TestClient(support.create_service(model, ":memory:")) as client:
        run = client.post(f"{url}/messages?wait=60", json={"text": "Refund Ada's teapot"}, headers=ben).json()
        statuses = [
            client.post(
                f"/api/v1/runs/{run['id']}/requests/q1?wait=60", json={"decision": "approve"}, headers=who
            ).status_code
            for who in ({}, ben, support.SAM, support.SAM | {"X-Customer": "ben"})
        ]
        assert client.get(url, headers={"Authorization": "Bearer ada-session"}).status_code == 404
    assert statuses == [401, 403, 404, 200] and "no charge ch-1" in model.prompts[1]
    assert [account.refunded for account in support.ACCOUNTS.values()] == [[], []]
