"""A process that imports Surefoot once, and forks for each case. It runs none of the user's code itself.

So it is always free to end a case, with all that the case has started, even after the command was killed.
"""

import atexit
import os
import shutil
import sys
import threading
from contextlib import suppress
from typing import IO, NoReturn

from surefoot.agent import Agent
from surefoot.evals.trial import run_case
from surefoot.evals.wire import Channel, messages
from surefoot.tools.tool import tool
from surefoot.util import supervisor

_CLEAN = 86  # The status of a case's process that has left nothing in the pipes.


def supervise(command: int, scratch: str) -> NoReturn:
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    if not hasattr(os, "fork"):
        _serve(incoming, outgoing)
    _warm_up()
    watch = supervisor.Watch(command)
    code: int | None = _CLEAN
    while code == _CLEAN:
        if not (child := os.fork()):
            os.setpgid(0, 0)
            watch.close()
            _serve(incoming, outgoing)
        with suppress(OSError):  # Here too, so that the group is there whichever process runs first.
            os.setpgid(child, child)
        code = watch.wait(child)
        supervisor.end_all(child)
    if os.getppid() != command:
        shutil.rmtree(scratch, ignore_errors=True)
    os._exit(supervisor.exit_status(code))


def _warm_up() -> None:
    """Import what a first run would, so that no case's time includes it. It must start no thread."""
    import pydantic.fields  # noqa: F401

    from surefoot.planners import model, react, search, small, stepwise, tasks  # noqa: F401

    def sample(values: list[int]) -> None: ...

    Agent([tool(sample)], store=":memory:").check("sample([1])\nanswer(0)")


def _serve(incoming: IO[bytes], outgoing: IO[bytes]) -> NoReturn:
    channel, news = Channel(outgoing), messages(incoming)
    channel.send("ready")
    if not (first := next(news, None)):
        os._exit(0)

    def listen() -> None:
        for number, content in news:
            if number is None:  # The command has heard the end, and sends nothing more.
                return
            if receive := channel.receivers.get(number):
                receive(content)
        os._exit(0)

    listener = threading.Thread(target=listen, daemon=True)
    listener.start()
    try:
        sys.path[:] = first[0]
        channel.end(run_case(first[1], channel))
        listener.join()
        atexit._run_exitfuncs()  # Not Python's own exit, which would wait for a tool's threads.
    except BaseException:
        sys.excepthook(*sys.exc_info())
        os._exit(1)
    os._exit(_CLEAN)


if __name__ == "__main__":
    supervise(int(sys.argv[1]), sys.argv[2])
