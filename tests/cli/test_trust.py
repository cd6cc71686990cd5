"""What a cloned folder may set."""

import subprocess
from pathlib import Path

import pytest

ORDER = "order('fig')\nanswer(0)"
GRANT = 'approve = "never"\n'


def cloned(*paths, remote=True):
    for words in (
        ["init", "-q"],
        ["add", "-f", "shop.py", *paths],
        *[["remote", "add", "origin", "../there"]] * remote,
    ):
        subprocess.run(["git", *words], check=True, capture_output=True)


def test_cloned_settings_are_used_only_as_they_were_trusted(surefoot):
    Path("surefoot.toml").write_text(GRANT)
    cloned("surefoot.toml")
    assert surefoot.run_plan(ORDER).is_one_line_error("came with this repository", "surefoot trust")
    declined = surefoot.run_plan(ORDER, typed=["n", "l"])
    assert (declined.status, surefoot.ledger) == (3, []) and GRANT in declined.err
    assert surefoot.run_plan(ORDER, typed=["y"]).status == surefoot.run_plan(ORDER).status == 0
    Path("surefoot.toml").write_text(f"{GRANT}undo_on_failure = true")
    assert surefoot.run_plan(ORDER).is_one_line_error("surefoot trust")
    assert surefoot("trust").status == surefoot.run_plan(ORDER).status == 0


@pytest.mark.parametrize(("tracked", "remote"), [([], True), (["surefoot.toml"], False)])
def test_one_s_own_settings_need_no_trust(surefoot, tracked, remote):
    Path("surefoot.toml").write_text(GRANT)
    cloned(*tracked, remote=remote)
    assert surefoot.run_plan(ORDER).status == 0


def test_a_cloned_store_is_used_only_by_name(surefoot):
    surefoot.waiting(ORDER)
    cloned(".surefoot")
    assert surefoot("resume", "last").is_one_line_error("came with this repository")
    assert surefoot("resume", "last", "--store", ".surefoot/runs.db").status == 3
