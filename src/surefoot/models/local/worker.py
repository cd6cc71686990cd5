"""The child process that serves one model. It speaks JSON, a note a line, on stdin and stdout."""

import json
import os
import queue
import sys
import threading
from collections.abc import Callable
from typing import Any

from surefoot.errors import SurefootError
from surefoot.models.local import runtime, weights

Orders = queue.SimpleQueue[tuple[dict[str, Any], threading.Event]]


def main(source: str) -> None:
    tell = _take_stdout()
    orders: Orders = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(orders,), daemon=True).start()
    try:
        _serve(runtime.Runtime(weights.prepare(source, tell), weights.folder_for(source) / "prompts"), orders, tell)
    except (SurefootError, OSError) as error:
        tell(kind="error", message=str(error))
    os._exit(0)  # The listener still holds stdin, which would trip an orderly shutdown.


def _take_stdout() -> Callable[..., None]:
    """Keep the real stdout for notes. Whatever libraries print joins the log on stderr."""
    channel = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)

    def tell(**note: object) -> None:
        channel.write(json.dumps(note).encode() + b"\n")
        channel.flush()

    return tell


def _listen(orders: Orders) -> None:
    stop = threading.Event()
    for line in sys.stdin.buffer:
        note = json.loads(line)
        if note["kind"] == "stop":
            stop.set()
        else:
            stop = threading.Event()
            orders.put((note, stop))
    os._exit(0)  # The parent has gone.


def _serve(model: runtime.Runtime, orders: Orders, tell: Callable[..., None]) -> None:
    tell(kind="ready", window=model.window, sees=model.sees)
    while True:
        order, stop = orders.get()
        try:
            last = {"kind": "end", **model.generate(order, lambda text: tell(kind="text", text=text), stop)}
        except (SurefootError, OSError) as error:
            last = {"kind": "error", "message": str(error)}
        tell(**last)


if __name__ == "__main__":
    main(*sys.argv[1:])
