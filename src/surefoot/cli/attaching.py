"""A run's attachments: the files that flags name, and what is piped in."""

import os
import select
import stat
import sys
import threading
from contextlib import suppress
from queue import Empty, SimpleQueue

from surefoot.attachments import LARGEST, Attachment, read_attachment
from surefoot.cli.streams import Streams
from surefoot.errors import SurefootError

NAME = "stdin"
_PATIENCE_SECONDS = 2.0
_PIECE = 65_536
_SIGNATURES = {b"\x89PNG\r\n": "image/png", b"\xff\xd8\xff": "image/jpeg", b"%PDF-": "application/pdf"}


def attachments_of(paths: list[str], streams: Streams, takes_piped: bool) -> list[Attachment]:
    """With `takes_piped`, standard input is attached even if no path is "-", provided that something comes."""
    found = [read_attachment(os.path.expanduser(path), LARGEST) for path in paths if path != "-"]
    waits = "-" in paths
    if sys.stdin and (waits or (takes_piped and not sys.stdin.isatty())):
        data = standard_input(streams, waits)
        if data or waits:
            kind = next((kind for start, kind in _SIGNATURES.items() if data.startswith(start)), None)
            found.append(Attachment(NAME, data, kind))
    return found


def has_piped_input() -> bool:
    """Whether standard input is a pipe or a file that holds something. Nothing is read, so a shell's loop keeps it."""
    with suppress(OSError, ValueError, AttributeError):
        status = os.fstat(sys.stdin.fileno())
        if stat.S_ISFIFO(status.st_mode) and hasattr(select, "poll"):
            (poll := select.poll()).register(sys.stdin, select.POLLIN)
            return any(found & select.POLLIN for _, found in poll.poll(0))
        return stat.S_ISREG(status.st_mode) and status.st_size > 0
    return False


def standard_input(streams: Streams, waits: bool) -> bytes:
    """Under cron, CI or a parent process it may be open with nobody writing to it, so a thread does the reading."""
    pieces: SimpleQueue[bytes | OSError] = SimpleQueue()
    threading.Thread(target=_read_into, args=[pieces], name="surefoot-stdin", daemon=True).start()
    data, is_told = bytearray(), waits
    while True:
        try:
            piece = pieces.get(timeout=_PATIENCE_SECONDS)
        except Empty:
            if not (data or waits):
                streams.say("Nothing has come on standard input, so it is not used. To wait for it, give --attach -.")
                return b""
            if not is_told:
                streams.say("Waiting for the end of standard input.")
            is_told = True
            continue
        if isinstance(piece, OSError) and (data or waits):
            raise SurefootError(f"Cannot read standard input: {piece.strerror or piece}.")
        if isinstance(piece, OSError) or not piece:  # Under nohup it cannot be read at all.
            return bytes(data)
        data += piece


def _read_into(pieces: SimpleQueue[bytes | OSError]) -> None:
    source = getattr(sys.stdin.buffer, "raw", sys.stdin.buffer)  # The buffer's lock, if held, would abort the exit.
    size = 0
    try:
        with suppress(ValueError):  # It is closed.
            while size <= LARGEST and (piece := source.read(_PIECE)):
                size += len(piece)
                pieces.put(piece)
        pieces.put(b"")
    except OSError as error:
        pieces.put(error)
