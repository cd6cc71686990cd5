"""Streaming an answer. What was sent since the last reset is always its start, and in the end is all of it."""

from surefoot import events as e
from surefoot.protocols import Watcher
from surefoot.tools.secrets import Secrets
from surefoot.util import clock


class Speech:
    """What one session has sent of its run's answer."""

    def __init__(self, run_id: str, secrets: Secrets, watcher: Watcher) -> None:
        self._run_id, self._secrets, self._watcher = run_id, secrets, watcher
        self._sent = ""

    def say(self, so_far: str) -> None:
        """A call that is tried again may come to the same words, so a shorter text takes nothing back yet."""
        if not self._sent.startswith(text := self._secrets.scrub_start(so_far)):
            self._send(text)

    def before(self, event: e.Event) -> None:
        """Called as each stored event is about to be told."""
        if isinstance(event, e.RunFinished):
            self._send(event.answer if event.status == "done" and isinstance(event.answer, str) else "")
        elif isinstance(event, e.RunWaiting):
            self._send("")

    def _send(self, text: str) -> None:
        if not text.startswith(self._sent):
            self._sent = ""
            self._watcher.event(e.AnswerReset(run_id=self._run_id, time=clock.now()))
        if more := text[len(self._sent) :]:
            self._sent = text
            self._watcher.event(e.AnswerDelta(run_id=self._run_id, time=clock.now(), text=more))
