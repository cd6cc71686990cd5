"""The layers say who may import a heavy library. This shows that the core never reaches those modules unasked."""

import platform
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from surefoot import SurefootError
from surefoot.util import extras

SCRIPT = """
import sys
from surefoot.cli import main
try:
    main(["run", "--plan", "-", "--store", ":memory:", "--dir", "."])
except SystemExit as end:
    print(end.code, *{name.partition(".")[0] for name in sys.modules}, file=sys.__stderr__)
"""


def test_a_written_plan_runs_with_no_extra_imported(tmp_path):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text(encoding="utf-8"))
    heavy = {
        name for each in project["tool"]["importlinter"]["contracts"] for name in each.get("protected_modules", ())
    }
    command = [sys.executable, "-c", SCRIPT]
    ended = subprocess.run(command, input="answer(list_files())", capture_output=True, text=True, cwd=tmp_path)
    status, *imported = ended.stderr.splitlines()[-1].split()
    assert (status, ended.stdout, heavy & set(imported) - {"rich", "typer"}) == ("0", "[]\n", set())


def test_an_extra_is_installed_when_it_is_first_needed(tmp_path, monkeypatch):
    def install():
        (tmp_path / "just_installed.py").touch()
        monkeypatch.syspath_prepend(tmp_path)

    monkeypatch.setattr(extras, "installers", {"local": install})
    extras.require("local", "json")
    assert not list(tmp_path.iterdir())
    extras.require("local", "just_installed")
    with pytest.raises(SurefootError, match=r"pip install '\.\[local\]'"):
        extras.require("local", "never_installed")


def test_an_extra_that_has_no_build_for_this_system_names_the_way_on(monkeypatch):
    needs = [f"not-built; platform_machine != '{platform.machine()}' and extra == 'local'"]
    monkeypatch.setattr("importlib.metadata.requires", lambda name: needs)
    monkeypatch.setattr(extras, "installers", {"local": pytest.fail})
    with pytest.raises(SurefootError, match=r"needs not-built, which has no build for .*\. Set a key\.$"):
        extras.require("local", "not_built", otherwise="Set a key.")
