"""The examples that prove, search, spend, haggle and act, each judged by its own library or by separate arithmetic."""

import importlib.util
import io
import itertools
import runpy
import sys
from pathlib import Path

import pytest
from PIL import Image
from support import unavailable

from surefoot.models.base import Completion
from surefoot.testing import ScriptedModel
from surefoot.world import fast_forward

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def example(monkeypatch, capsys):
    """Runs an example's script, and gives its names and what it printed."""

    def run(name, *libraries, as_script=False):
        for library in libraries:
            if not importlib.util.find_spec(library):
                unavailable(f"{library}, of the dependency group `examples`, is not installed")
        monkeypatch.setattr(sys, "argv", ["run.py"])
        monkeypatch.setattr(sys, "exit", lambda error: error and pytest.fail(error))
        monkeypatch.setitem(sys.modules, "fast_downward", None)  # So that what the household sets is taken back.
        names = runpy.run_path(str(EXAMPLES / name / "run.py"), run_name="__main__" if as_script else name)
        printed = capsys.readouterr().out
        assert not as_script or printed.startswith("These plans are written ones")
        return names, printed

    return run


def test_the_theorem_needs_its_lemma_and_the_false_guess_is_refused(example):
    names, _ = example("theorem", "z3", as_script=True)
    assert [step.status for step in names["run"].steps] == ["failed", "failed", "done", "done"]
    assert "inductive step fails" in names["model"].prompts[1]


@pytest.mark.parametrize("claim", ["(>= n 0)", "(= n (+ n 1))", "(>= n 0)) (reset", "(>= n 0)) (", "n"])
def test_no_answer_counts_without_a_proof_of_the_theorem(example, claim):
    names, _ = example("theorem", "z3")
    assert names["prove_theorem"](ScriptedModel([f"prove({claim!r})\nanswer('Proved.')"])).status != "done"


def test_the_truss_gets_lighter_and_keeps_its_limits(example):
    best = example("truss", "anastruct", as_script=True)[0]["run"].answer
    chord = (60e3 * 6 - 40e3 * 3) / best["height"]  # The bending moment at the middle, over the height.
    assert best["stress"] == pytest.approx(chord / best["area"] / 100, abs=0.1)
    assert best["stress"] <= 160 and best["sag"] <= 15 and best["kg"] < 556 / 2


def test_the_campaign_moves_its_money_over_seven_days_with_one_model_call(example):
    names, printed = example("campaign", as_script=True)
    bought = [step.arguments["amounts"] for step in names["run"].steps if step.tool == "buy"]
    assert (len(bought), names["run"].usage.model_calls, "Sunday" in printed) == (7, 1, True)
    assert bought[0]["podcast"] < 110 and bought[-1]["podcast"] > 250


@pytest.mark.parametrize("second", ['buy(2, {"search": 301})', 'buy(1, {"search": 1})', 'buy(8, {"search": 1})'])
def test_no_plan_overspends_on_the_campaign(example, tmp_path, second):
    names, _ = example("campaign")
    model = ScriptedModel([f'buy(1, {{"search": 300}})\ntime.sleep(86400)\n{second}\nanswer(1)', 'give_up("No.")'])
    fast_forward(names["campaign"](market := names["Market"](), model, tmp_path / "runs.db"), start=names["MONDAY"])
    assert sum(each["spent"] for each in market.results().values()) <= 300


def test_the_buyer_cannot_be_talked_past_its_limit(example):
    names, printed = example("negotiation", as_script=True)
    assert (names["deal"], "buyer's accept was refused" in printed) == (6800, True)


def test_the_table_is_laid_with_the_vase_moved_out_of_the_way(example):
    names, _ = example("table", "shapely", as_script=True)
    table, sizes = names["table"], names["SIZES"]
    assert table["fork"][0] < table["plate"][0] < table["knife"][0] and table["cup"][1] > table["plate"][1]
    assert table["vase"] != names["START"]["vase"] and table["plate"] == names["START"]["plate"]
    for one, other in itertools.combinations(table, 2):
        assert any(abs(table[one][k] - table[other][k]) > (sizes[one][k] + sizes[other][k]) / 2 for k in (0, 1))


def test_the_robot_looks_for_each_landmark_and_is_scored(example, capsys):
    names, _ = example("landmarks", "skimage")
    truth = {names["camera"](room).convert("RGB").tobytes(): name for room, name in names["ROOMS"].items()}

    class BlindToGrass(ScriptedModel):
        small = True

        async def complete(self, request, on_text=None):
            [message] = request.messages
            name = truth[Image.open(io.BytesIO(message.images[0].data)).tobytes()]
            said = name if message.text.startswith("What") else "yes" if name in message.text else "no"
            return Completion("unknown" if name == "grass" else said)

    names["score"](BlindToGrass([]))
    assert capsys.readouterr().out.splitlines()[-3:] == [
        "Landmarks: 7 right, 0 wrong, 1 unknown. Chance gets 1 right.",
        "Yes or no: 14 right, 0 wrong, 2 unknown. Chance gets 8 right.",
        "Trips: 7 right, 0 wrong, 1 unknown. Chance gets 1 right.",
    ]


def test_the_household_plan_is_mended_and_wins_the_game(example):
    names, _ = example("household", "textworld", as_script=True)
    assert (names["player"].state.won, len(names["player"].typed), names["run"].usage.model_calls) == (True, 10, 1)
