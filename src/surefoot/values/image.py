"""Pictures as values."""

from dataclasses import dataclass


@dataclass(frozen=True, repr=False)
class Image:
    """A picture that a tool returns, and that a plan can hand to a model or to another tool."""

    data: bytes
    media_type: str = "image/png"

    def __repr__(self) -> str:
        return f"<{self.media_type}, {len(self.data):,} bytes>"
