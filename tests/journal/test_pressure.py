"""Many processes on one store, and a disk with no room."""

import errno
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from engine.helpers import Desk, beside, elsewhere, needs_fork, resume_latest, settle
from support import until

from surefoot import Agent, DidNotHappen, Happened, Reply, StoreError

pytestmark = needs_fork
LINES = [str(n) for n in range(8)]
PLAN = f"for line in {LINES}:\n    send(line)\nanswer(1)"


def test_twenty_processes_make_one_store_and_run_and_resume_each_others_runs(tmp_path):
    desk = Desk(tmp_path)
    plan = 'for n in range(5):\n    send(f"ME {n}")\nanswer(send(ask("Last?")))'

    def work(me):
        agent = desk.agent()
        until((tmp_path / "go").exists)
        agent.run(str(me), plan=plan.replace("ME", str(me)))
        # A run is listed as waiting a moment before its owner lets go, so the neighbour says when it has.
        (tmp_path / f"done{me}").touch()
        until((tmp_path / f"done{(me + 1) % 20}").exists)
        [run] = [run for run in agent.runs() if run.goal == str((me + 1) % 20)]
        assert settle(agent, run, Reply(f"{run.goal} 5")).status == "done"

    with beside(*[lambda me=me: work(me) for me in range(20)]) as children:
        (tmp_path / "go").touch()
        assert [child.wait() for child in children] == [0] * 20
    assert sorted(desk.marks) == sorted(f"{me} {n}" for me in range(20) for n in range(6))
    assert {run.answer for run in desk.agent().runs()} == {f"sent {me} 5" for me in range(20)}


def test_a_forked_child_keeps_what_it_writes_after_its_parent_has_closed_the_store(tmp_path):
    def work():
        agent.run(plan="answer(2)")
        (tmp_path / "opened").touch()
        until((tmp_path / "closed").exists)
        agent.run(plan="answer(3)")

    agent = Desk(tmp_path).agent()
    agent.run(plan="answer(1)")
    with beside(work) as [child]:
        until((tmp_path / "opened").exists)
        agent.runs()
        agent._store.close()
        (tmp_path / "closed").touch()
        assert child.wait() == 0
    assert [run.answer for run in agent.runs()] == [3, 2, 1]


def stops_then_resumes(desk, agent, make_room):
    with pytest.raises(StoreError, match="make room, then resume"):
        agent.run(plan=PLAN)
    made = desk.marks
    with suppress(StoreError):
        resume_latest(agent)
    assert 0 < len(made) < len(LINES) and desk.marks == made
    make_room()
    assert len(made) <= sum(event.kind == "step_started" for event in agent.events(agent.runs()[0].id))
    if (run := resume_latest(agent)).pending:  # The write that there was no room to record the end of.
        run = settle(agent, run, Happened() if run.pending[0].arguments["text"] in made else DidNotHappen())
    assert (run.status, desk.marks) == ("done", LINES)


@pytest.mark.parametrize("room", range(0, 80_000, 13_000))
def test_at_a_limit_on_file_size_the_run_stops_before_the_next_change_and_resumes_later(tmp_path, room):
    import resource

    def limit(size):
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))

    def squeeze(text):
        if text == "1":
            limit(os.path.getsize(f"{desk.store}-wal") + room)

    desk, before = Desk(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)[0]
    elsewhere(lambda: stops_then_resumes(desk, desk.agent(desk.sender(after=squeeze)), lambda: limit(before)))


def on_a_small_disk(folder):
    def fill(text):
        if text == "2":
            with pytest.raises(OSError) as full, open(filler, "wb", buffering=0) as file:
                while True:
                    file.write(bytes(4096))
            assert full.value.errno == errno.ENOSPC

    desk, filler = Desk(folder), Path(folder, "disk", "filler")
    stops_then_resumes(desk, Agent([desk.sender(after=fill)], store=filler.with_name("runs.db")), filler.unlink)


def test_on_a_disk_that_is_really_full(tmp_path):
    """It is mounted in a namespace of its own, which goes when the process ends."""
    (tmp_path / "disk").mkdir()
    mounted = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=2m none "$0" && exec "$@"', tmp_path / "disk"]
    if sys.platform != "linux" or subprocess.run(["env", *mounted, "true"], capture_output=True).returncode:
        pytest.skip("this system does not let a user mount a small disk; a limit on file size stands in")
    script = "import sys; from journal.test_pressure import on_a_small_disk; on_a_small_disk(sys.argv[1])"
    subprocess.run([*mounted, sys.executable, "-c", script, tmp_path], cwd=Path(__file__).parents[1], check=True)
    assert Desk(tmp_path).marks == LINES
