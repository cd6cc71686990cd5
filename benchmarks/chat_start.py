"""How soon `surefoot chat` takes input: from the start of its process until its editor has drawn a typed word.

python benchmarks/chat_start.py    # It needs a pseudo-terminal. No model is called.
"""

import os
import pty
import statistics
import subprocess
import sys
import tempfile
import time

RUNS = 15
COMMAND = [sys.executable, "-m", "surefoot", "chat", "--dir", ".", "--toolset", "code", "--model", "openai-chat:none"]
SETTINGS = {"TERM": "xterm", "OPENAI_API_KEY": "made-up-and-never-sent", "OPENAI_BASE_URL": "http://model.invalid/v1"}


def once(folder: str) -> tuple[float, float]:
    """Seconds until a typed word is drawn, and until the tools are loaded."""
    screen, terminal = pty.openpty()
    seen, began = bytearray(), time.perf_counter()

    def until(text: bytes) -> float:
        while text not in seen:
            seen.extend(os.read(screen, 65_536))
        return time.perf_counter() - began

    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    with subprocess.Popen(COMMAND, cwd=folder, env=os.environ | SETTINGS, **streams) as process:
        os.close(terminal)
        try:
            until(b">")  # The terminal's own echo is off by now, so only the editor can draw the word.
            os.write(screen, b"hello")
            return until(b"hello"), until(b"Chatting")
        finally:
            process.kill()
            os.close(screen)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        once(folder)  # It compiles the bytecode.
        times = [once(folder) for _ in range(RUNS)]
    for name, seconds in zip(("takes input", "tools loaded"), zip(*times, strict=True), strict=True):
        print(f"{name}: median {statistics.median(seconds):.2f} s, slowest {max(seconds):.2f} s of {RUNS}")


if __name__ == "__main__":
    main()
