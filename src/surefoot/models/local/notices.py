"""What a person sees on stderr while a model is fetched."""

import sys

_BAR_WIDTH = 30


def size(count: float) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"


class Notices:
    def __init__(self) -> None:
        self._tenths = -1
        self._bar_is_open = False

    def say(self, text: str) -> None:
        self.close()
        self._tenths = -1
        print(text, file=sys.stderr, flush=True)

    def progress(self, done: int, total: int) -> None:
        share = min(done / max(total, 1), 1)
        figures = f"{share:4.0%} of {size(total)}"
        # A live display that has taken over stderr prints whole lines only.
        if sys.stderr is sys.__stderr__ and sys.stderr.isatty():
            print(f"\r[{'#' * int(share * _BAR_WIDTH):{_BAR_WIDTH}}] {figures}", end="", file=sys.stderr, flush=True)
            self._bar_is_open = True
        elif int(share * 10) > self._tenths:
            self._tenths = int(share * 10)
            print(figures, file=sys.stderr, flush=True)

    def close(self) -> None:
        if self._bar_is_open:
            self._bar_is_open = False
            print(file=sys.stderr, flush=True)
