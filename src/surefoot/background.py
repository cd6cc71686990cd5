"""Advancing a server's runs in the background."""

import asyncio
import logging
from collections.abc import Awaitable

from surefoot.engine.session import Session
from surefoot.errors import SurefootError
from surefoot.runtime import Runtime

_log = logging.getLogger("surefoot")


class BackgroundRuns:
    """The runs that a server has under way, each as a task on its event loop."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._sessions: dict[asyncio.Task[None], Session] = {}
        self._openings: set[asyncio.Future[None]] = set()
        self._draining = False

    @property
    def under_way(self) -> int:
        """How many runs it has. Those that still wait for the store count, or a burst would pass any limit."""
        return len(self._sessions) + len(self._openings)

    async def start(self, opening: Awaitable[Session]) -> str:
        """Take the run that `opening` begins or reopens, leave it going, and give its id."""
        self._openings.add(opened := asyncio.get_running_loop().create_future())
        try:
            session = await opening
        finally:
            self._openings.remove(opened)
            opened.set_result(None)
        if self._draining:
            session.drain()
        task = asyncio.create_task(self._advance(session))
        self._sessions[task] = session
        task.add_done_callback(lambda _: self._sessions.pop(task).close())
        return session.state.id

    async def _advance(self, session: Session) -> None:
        try:
            await self._runtime.advance(session)
        except asyncio.CancelledError:
            raise
        except BaseException as error:  # Even a tool's KeyboardInterrupt must not bring down the other runs.
            cause = session.setup.secrets.describe(error)
            is_fault = not isinstance(error, SurefootError)
            _log.error("Run %s has stopped, and can be resumed: %s", session.state.id, cause, exc_info=is_fault)

    async def drain(self) -> None:
        """Start no more steps, and wait for those under way. If this is cancelled, so are they."""
        self._draining = True
        for session in self._sessions.values():
            session.drain()
        try:
            while self.under_way:
                await asyncio.wait([*self._sessions, *self._openings])
        except asyncio.CancelledError:
            await asyncio.gather(*(task for task in self._sessions if task.cancel()), return_exceptions=True)
            raise
