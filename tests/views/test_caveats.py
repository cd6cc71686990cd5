"""The page's views, the report and the command agree on what was undone or only rehearsed."""

import pytest
from views.orchard import agent_with

from surefoot.cli import main
from surefoot.runtime import runtime_of
from surefoot.views import Reading, report, view
from surefoot.views.caveats import Caveats
from surefoot.views.summary import undo_preview

ORDER, MAIL = "order('fig', 7)\n", "send_mail('a', 'b')\n"


@pytest.mark.parametrize(
    ("plan", "is_dry", "caveat", "said", "title"),
    [
        (f"{ORDER}answer(1)", False, "undone", "undone", "Answer before the undo"),
        (f"{ORDER}{MAIL}answer(1)", False, "partly undone", "partly undone", "Answer before the undo"),
        (f"{MAIL}answer(1)", False, None, "done", "Answer"),
        (f"{ORDER}give_up('no')", False, "undone", "failed (undone)", "Best attempt"),
        (f"{ORDER}answer(1)", True, "dry run", "dry run", "What it would answer"),
    ],
)
def test_a_run_whose_changes_do_not_stand_says_so_everywhere(tmp_path, capsys, plan, is_dry, caveat, said, title):
    agent = agent_with(store=(path := str(tmp_path / "runs.db")))
    run, store = agent.run(plan=plan, dry_run=is_dry), runtime_of(agent).store
    caveats = Caveats(store)
    assert caveats.of(store.summary(run.id)) == ("dry run" if is_dry else None)
    if not is_dry:
        agent.undo(run.id)
    summary = view(reading := Reading(agent.events(run.id)), "summary")
    assert (summary["caveat"], summary["answer_title"], caveats.of(store.summary(run.id))) == (caveat, title, caveat)
    assert f"Run {run.id}: {said}<" in report(reading)
    for command, line in [(["show", run.id], f"Run {run.id}: {said}\n"), (["runs"], f"{run.id}  {said} ")]:
        with pytest.raises(SystemExit, match="0"):
            main([*command, "--store", path])
        assert line in capsys.readouterr().out


def test_lists_of_changes_have_their_totals():
    agent, plan = agent_with(store=":memory:"), f"{ORDER}order('pear', 5)\n{MAIL}answer(1)"
    dry, run = agent.run(plan=plan, dry_run=True), agent.run(plan=plan)
    preview = undo_preview(run._state, runtime_of(agent).setup.catalog)
    agent.undo(run.id)
    rehearsal, undone = (view(Reading(agent.events(each.id)), "summary") for each in (dry, run))
    (total,) = preview["back"]["sums"]
    assert total.endswith(": 12") and rehearsal["rehearsed"]["sums"] == undone["undone"]["sums"] == [total]
