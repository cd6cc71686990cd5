"""Child processes, and a desk whose tools leave their marks in a file that every process can read."""

import os
import signal
import traceback
from contextlib import contextmanager
from pathlib import Path

import pytest

from surefoot import Agent, tool

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="it forks, and sends signals")


def die():
    os.kill(os.getpid(), signal.SIGKILL)


class Child:
    def __init__(self, work):
        self.status = None
        self.pid = os.fork()
        if not self.pid:
            try:
                work()
            except BaseException:
                traceback.print_exc()
                os._exit(1)
            os._exit(0)

    def wait(self):
        if self.status is None:
            self.status = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        return self.status


@contextmanager
def beside(*works):
    """Each in a process of its own, which is gone afterwards."""
    children = [Child(work) for work in works]
    try:
        yield children
    finally:
        for child in children:
            if child.status is None:
                os.kill(child.pid, signal.SIGKILL)
                child.wait()


def elsewhere(work, ends=0):
    with beside(work) as [child]:
        assert child.wait() == ends


def killed(work):
    elsewhere(work, -signal.SIGKILL)


class Desk:
    def __init__(self, folder, store=None):
        self.folder = Path(folder)
        self.store = store or self.folder / "store" / "runs.db"

    def mark(self, text):
        with open(self.folder / "marks", "a") as marks:
            marks.write(f"{text}\n")

    @property
    def marks(self):
        path = self.folder / "marks"
        return path.read_text().splitlines() if path.exists() else []

    def sender(self, before=None, after=None, name="send", **options):
        """A write that leaves its text as a mark. The two functions are called with the text around that."""

        def send(text: str) -> str:
            if before:
                before(text)
            self.mark(text)
            if after:
                after(text)
            return f"sent {text}"

        return tool(send, name=name, **options)

    def agent(self, *tools, **options):
        return Agent(tools or [self.sender()], store=self.store, **options)


def settle(agent, run, decision, **options):
    """Decide on the one open request, and go on."""
    [request] = run.pending
    agent.decide(run.id, request.id, decision, **options)
    return agent.resume(run.id)


def resume_latest(agent):
    return agent.resume(agent.runs()[0].id)


def statuses(run):
    return [step.status for step in run.steps]


def kinds(run):
    return [request.kind for request in run.pending]
