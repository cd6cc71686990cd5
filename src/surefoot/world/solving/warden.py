"""A script that runs an engine: `warden.py FOLDER COMMAND...`.

When its standard input closes, as it does even if its parent is killed outright, it ends the engine and all that the
engine started, and removes the folder.
"""

import os
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import suppress


def main(folder: str, *command: str) -> None:
    engine = subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL, start_new_session=True)
    abandoned = threading.Event()

    def end_all() -> None:
        with suppress(OSError):
            if sys.platform == "win32":
                engine.kill()
            else:
                os.killpg(engine.pid, signal.SIGKILL)

    def watch() -> None:
        os.read(0, 1)
        abandoned.set()
        end_all()

    threading.Thread(target=watch, daemon=True).start()
    status = engine.wait()
    end_all()
    if abandoned.is_set():
        shutil.rmtree(folder, ignore_errors=True)
    os._exit(status if status >= 0 else 128 - status)


if __name__ == "__main__":
    main(*sys.argv[1:])
