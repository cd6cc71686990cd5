"""Run one story again and again, with a SIGKILL after its nth write to the store or the world, and then a restart.

python killing.py FOLDER STRIDE
"""

import json
import os
import signal
import sys
import traceback
from itertools import count
from pathlib import Path

from house import House

from surefoot import DidNotHappen, Happened
from surefoot.journal.sqlite import SqliteStore
from surefoot.journal.table_notes import TableNotes
from surefoot.journal.tables import TableStore
from surefoot.world import rule

FIRE = rule("burning(room)", for_each="room", achieve="not burning(room)")


class KeptHouse(House):
    """Its state follows from the calls in its file. A fire breaks out in a once the robot has left."""

    def __init__(self, path):
        super().__init__(dirty="c")
        self.path = path
        for call in path.read_text().splitlines() if path.exists() else ():
            self._apply(call)

    def _apply(self, call):
        self.calls.append(call)
        name, room = call.split()
        self.here = room
        {"go": set(), "sweep": self.dirty, "douse": self.burning}[name].discard(room)
        self.burning.update("a" if len(self.calls) == 1 else "")

    async def _did(self, call):
        self.write(call)
        self._apply(call)

    def write(self, call):
        with self.path.open("a") as file:
            file.write(f"{call}\n")

    def reconciling(self, name):
        def reconcile(arguments, key):
            return Happened(None) if self.calls[-1:] == [" ".join([name, *arguments.values()])] else DidNotHappen()

        return {"reconcile": reconcile}


def story(folder):
    house = KeptHouse(folder / "calls")
    world = house.world(**{name: house.reconciling(name) for name in ("go", "sweep", "douse")})
    goals = house.goals(rules=[FIRE], world=world, store=folder / "runs.db")
    goals.add(achieve="not dirty(c)", key="sweep")
    goals.add(achieve="here == b", key="rest")
    goals.run()
    walked = [fact for fact in goals.beliefs if fact.startswith("walked")]
    statuses = [goal.status for goal in goals.all()]
    return {"calls": house.calls, "goals": statuses, "runs": len(house.agent.runs()), "walked": walked}


def die_after(writes):
    def counted(method):
        def call(*args, **kwargs):
            result = method(*args, **kwargs)
            if next(made) == writes:
                os.kill(os.getpid(), signal.SIGKILL)
            return result

        return call

    made = count(1)
    TableNotes.put, KeptHouse.write = counted(TableNotes.put), counted(KeptHouse.write)
    TableStore.create = counted(TableStore.create)
    SqliteStore.append = counted(SqliteStore.append)


def in_child(folder, writes=None):
    """Whether it was killed."""
    if (child := os.fork()) == 0:
        try:
            die_after(writes)
            result = story(folder)
            if writes is None:
                print(json.dumps(result), flush=True)
            os._exit(0)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL)
    return status != 0


if __name__ == "__main__":
    House().goals()  # So that each child need not import it all.
    for writes in count(0, int(sys.argv[2])):
        (folder := Path(sys.argv[1], str(writes))).mkdir()
        if writes and not in_child(folder, writes):
            break
        in_child(folder)
