"""The warehouse and the assembly, as runs of an Agent."""

import asyncio
import importlib
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
import support

from surefoot.world import fast_forward

EXAMPLES = Path(__file__).parents[3] / "examples"


def example(name):
    sys.path.insert(0, str(EXAMPLES / name))
    try:
        return importlib.import_module(name)
    finally:
        sys.path.pop(0)


warehouse, assembly = example("warehouse"), example("assembly")
SMALL = warehouse.read_map(EXAMPLES / "warehouse" / "small.map")


def command(module, monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", [module.__name__, *map(str, arguments)])
    return module.main()


def test_twenty_robots_with_random_delays_all_arrive_without_a_collision():
    folder = support.outside_data("mapf")
    free = warehouse.read_map(folder / "warehouse-10-20-10-2-1.map")
    trips = warehouse.read_scenario(folder / "warehouse-10-20-10-2-1-even-10.scen")[:20]
    shift = warehouse.work(free, trips, seed=1, allowance=300)
    assert (shift.run.status, shift.arrived, shift.faults, shift.replans) == ("done", 20, [], {})
    for robot, row in enumerate(support.json_lines(folder / "agents.jsonl")[:20]):
        moves = [move for move in shift.moves if move.robot == robot]
        assert len(moves) >= row["distance"]
        assert (list(moves[0].source), list(moves[-1].target)) == (row["start"], row["goal"])
    assert sum(move.end - move.start > 1.01 for move in shift.moves) > 100


def test_robots_that_fall_too_far_behind_get_new_routes_and_still_do_not_collide():
    shifts = [warehouse.work(SMALL, warehouse.trips_for(SMALL, 16, None, seed), seed, 4) for seed in range(3)]
    assert [(shift.arrived, shift.faults) for shift in shifts] == [(16, [])] * 3
    assert all(shift.replans and shift.run.answer == len(shift.replans) for shift in shifts)


def test_the_same_routes_driven_with_no_schedule_do_collide():
    starts, goals = zip(*warehouse.trips_for(SMALL, 16, None, 0), strict=True)
    floor = warehouse.Floor(starts, 0)

    async def drive(robot, route):
        for cell in route[1:]:
            await (asyncio.sleep(1) if cell == floor.places[robot] else floor.move(robot, cell))

    async def drive_all():
        await asyncio.gather(*(drive(*each) for each in enumerate(warehouse.Router(SMALL, goals).routes(starts))))

    fast_forward(drive_all())
    assert any("are both in" in fault for fault in warehouse.faults(SMALL, starts, floor.moves))


def test_the_check_sees_a_swap_and_a_jump():
    move, free = warehouse.Move, {(0, 0), (1, 0), (2, 0)}
    swap = [move(0, (0, 0), (1, 0), 0, 1), move(1, (1, 0), (0, 0), 0, 1)]
    assert len(warehouse.faults(free, [(0, 0), (1, 0)], swap)) == 2
    assert "cannot go" in warehouse.faults(free, [(0, 0)], [move(0, (0, 0), (2, 0), 0, 1)])[0]


def test_the_warehouse_takes_another_map(tmp_path, monkeypatch, capsys):
    (tmp_path / "my.map").write_bytes(b"\xef\xbb\xbf.....\r\n.@.@.\r\n.....\r\n")
    assert command(warehouse, monkeypatch, tmp_path / "my.map", "--robots", 2, "--picture", tmp_path / "out.svg") == 0
    assert "2 of 2 robots arrived" in capsys.readouterr().out
    assert len(ElementTree.parse(tmp_path / "out.svg").findall(".//{*}circle")) == 2


@pytest.mark.parametrize(("text", "message"), [("hello", "is not a map"), ("..", "up to 1 robots")])
def test_a_map_that_will_not_do_is_named(tmp_path, monkeypatch, capsys, text, message):
    (tmp_path / "my.map").write_text(text)
    with pytest.raises(SystemExit):
        command(warehouse, monkeypatch, tmp_path / "my.map")
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("seed", range(8))
def test_however_long_the_person_takes_the_lid_goes_on_wet_sealant_with_no_replan(seed):
    story = assembly.assemble(seed)
    tasks = {task.what: task for task in story.tasks}
    assert (story.run.status, story.replans, len(story.tasks)) == ("done", {}, 7)
    assert tasks["seat bearing"].end <= tasks["press lid"].start <= tasks["spread"].end + assembly.OPEN_SECONDS
    assert tasks["hold"].end <= tasks["drive screws"].start
    assert tasks["test seal"].start >= max(tasks["drive screws"].end, tasks["press lid"].end + 20 - 1e-6)


def test_when_the_person_is_called_away_the_robot_spreads_fresh_sealant(tmp_path, monkeypatch, capsys):
    assert command(assembly, monkeypatch, "--picture", tmp_path / "out.svg") == 0
    printed = capsys.readouterr().out
    assert (printed.count("Replan."), printed.count("robot: wipe")) == (1, 1)
    assert "press_lid() starts at most 15 s after spread() ends" in printed
    assert ElementTree.parse(tmp_path / "out.svg").findall(".//{*}rect")
