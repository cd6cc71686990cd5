"""Text for people. Whatever a tool, a model or a file wrote is shown as text, and cannot steer the terminal."""

import json
import re
from collections.abc import Mapping
from datetime import datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from surefoot.util.english import counted

if TYPE_CHECKING:
    from surefoot.models.base import Usage

# After a letter that is not ASCII, a joiner is spelling: Persian and emoji need it.
_SUSPECT = re.compile(r"(?!(?<=[^\0-\x7f])[\u200c\u200d])[^ -~]")
_BLANK_LETTERS = "\u034f\u115f\u1160\u2800\u3164\uffa0"  # Printable to Python, and invisible on a screen.
# Control characters, changes of direction and halves of pairs: they could disguise a text, or have no UTF-8 form.
_HIDDEN = re.compile(r"\r(?!\n)|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def _is_hidden(character: str) -> bool:
    return not character.isprintable() or character in _BLANK_LETTERS


def visible(line: str) -> str:
    """One line, with control characters, line breaks and changes of direction written out as escapes."""
    return _SUSPECT.sub(lambda found: ascii(found[0])[1:-1] if _is_hidden(found[0]) else found[0], line)


def lines_of(text: str) -> list[str]:
    return [visible(line.expandtabs(4)) for line in re.split(r"\r?\n", text.rstrip("\r\n"))]


def legible(data: Any) -> Any:
    """The same data, with hidden characters written out as escapes."""
    if isinstance(data, str):
        return _HIDDEN.sub(lambda found: ascii(found[0])[1:-1], data)
    if isinstance(data, dict):
        return {legible(key): legible(item) for key, item in data.items()}
    return [legible(item) for item in data] if isinstance(data, list | tuple) else data


def json_text(data: Any) -> str:
    """One line of JSON that is safe on a terminal, and reads back as the same data."""
    text = json.dumps(data, ensure_ascii=False)
    return _SUSPECT.sub(lambda found: json.dumps(found[0])[1:-1] if _is_hidden(found[0]) else found[0], text)


def whole(value: Any) -> str:
    """All of a value, as one who approves it must see it."""
    try:
        return repr(value)
    except ValueError:  # Python refuses to write more than 4,300 digits.
        from surefoot.values.codec import readable

        return str(Decimal(value)) if isinstance(value, int) else repr(readable(value))


def whole_call(tool: str, arguments: Mapping[str, Any]) -> str:
    return f"{tool}({', '.join(f'{name}={whole(value)}' for name, value in arguments.items())})"


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{max(seconds, 0) * 1000:.0f} ms"
    return f"{seconds:.1f} s" if seconds < 99.95 else f"{seconds / 60:.0f} min"


def moment(time: datetime) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M:%S}"


def spending(usage: "Usage") -> str:
    if not usage.model_calls:
        return "0 model calls"
    tokens = f"{usage.input_tokens + usage.output_tokens:,} tokens"
    cost = f"${usage.cost:,.4f}" if usage.cost else "no known cost"
    calls = counted(usage.model_calls, "model call")
    return f"{calls}, {tokens} ({usage.input_tokens:,} in, {usage.output_tokens:,} out), {cost}"


def brief_notes(notes: list[str], most: int = 100) -> list[str]:
    more = f"And {counted(len(notes) - most, 'more note')}, which `surefoot show` lists."
    return notes if len(notes) <= most else [*notes[:most], more]


def html_page(title: str, style: str, allowed: str, body: str) -> str:
    """A page that may load only what `allowed` says, as a content security policy. The parts are already escaped."""
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; {allowed}; base-uri 'none'; form-action 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title} - Surefoot</title>
<style>{style}</style>
</head>
<body>
{body}
</body>
</html>
"""
