import json
import subprocess
import sys

import pytest
from world.samples import paths, puzzle

from surefoot.cli import main


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main(list(arguments))
        return (ended.value.code or 0, *capsys.readouterr())

    return run


@pytest.mark.parametrize("name", ["lift", "tanks", "kitchen"])
def test_what_solve_prints_validate_accepts(name, command, tmp_path, no_engines):
    status, plan, _ = command("solve", *paths(name))
    assert (status, list(tmp_path.iterdir())) == (0, [])
    (tmp_path / "plan").write_text(plan)
    status, out, _ = command("validate", *paths(name), "plan")
    assert (status, out.startswith("valid, with cost ")) == (0, True)


def test_solve_starts_without_the_slow_imports():
    code = (
        "import atexit, sys; from surefoot.cli import main;"
        "slow = {'typer', 'pydantic', 'asyncio', 'surefoot.tools'};"
        "atexit.register(lambda: print(slow & {*sys.modules}, file=sys.stderr)); main()"
    )
    command = [sys.executable, "-c", code, "solve", "--seconds=300", *paths("tanks"), "--json"]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert (json.loads(ended.stdout)["status"], ended.stderr.splitlines()[-1]) == ("solved", "set()")


def test_solve_prints_the_same_when_typer_reads_its_flags(command, no_engines):
    words = ["solve", *paths("lift"), "--optimal", "--json", "--engine", "search", "--megabytes", "900"]
    assert command(*words, "--timeout", "50") == command(*words, "--seconds", "50")


def test_an_invalid_plan_is_named_and_can_be_repaired(command, tmp_path, no_engines):
    (tmp_path / "plan").write_text("; mine\n(move ground top)\n(open-doors first)\n")
    said = "invalid at step 2 of 2, on line 3: (open-doors first) needs (lift-at first).\n"
    assert command("validate", *paths("lift"), "plan")[:2] == (1, said)
    assert json.loads(command("validate", *paths("lift"), "plan", "--json")[1])["step"] == 1
    (tmp_path / "plan").write_text("(open-doors ground)\n(move ground top)\n")
    record = json.loads(command("solve", *paths("lift"), "--repair", "plan", "--json")[1])
    assert (record["actions"][1], record["cost"], record["after"][:2]) == ("(move ground top)", 12.5, [[], [0]])


def test_unsolvable_and_out_of_time_are_told_apart(command, tmp_path, no_engines):
    status, out, err = command("solve", *puzzle(tmp_path, 3), "--json")
    assert (status, json.loads(out)["status"], "unsolvable" in err) == (1, "unsolvable", True)
    status, out, err = command("solve", *puzzle(tmp_path), "--seconds", "0.1", "--json")
    assert (status, json.loads(out)["cause"], "unsolvable" in out + err) == (1, "time", False)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["solve", "absent.pddl", paths("lift")[1]], "Cannot read absent.pddl"),
        (["solve", *paths("lift")[::-1]], "lift-problem.pddl, line 1: Expected (domain NAME)"),
        (["solve", *paths("lift"), "--engine", "fd"], "There is no engine 'fd'"),
        (["solve", *paths("lift"), "--seconds", "0"], "above 0"),
        (["solve", *paths("lift"), "--seconds", "soon"], "--seconds"),
        (["solve", paths("lift")[0]], "PROBLEM"),
        (["solve", *paths("cellar"), "--optimal"], "not supported for durative actions"),
        (["validate", *paths("lift"), "absent.plan"], "Cannot read absent.plan"),
    ],
)
def test_bad_input_is_named(arguments, said, command):
    status, out, err = command(*arguments)
    assert (status, out, said in err) == (2, "", True)
