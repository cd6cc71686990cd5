"""Messages from another system, in OpenAI's form or Pydantic AI's, as who spoke and what they said."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from surefoot import events as e
from surefoot.engine.session import Setup
from surefoot.errors import SurefootError

_SPEAKERS = {"user": "user", "assistant": "assistant", "system": "system", "developer": "system", "tool": "tool"}
_FORM = 'history takes a list of messages, such as {"role": "user", "content": "..."}, or of Pydantic AI\'s'


def take_up(started: e.RunStarted, messages: Iterable[Any], setup: Setup) -> None:
    """What an untrusted tool has said there is no more to be trusted here, and is left out."""
    untrusted = {f"tool {tool.name}" for tool in setup.catalog if tool.untrusted}
    started.history = [
        [speaker, "(an untrusted result, left out)" if speaker in untrusted else setup.secrets.scrub(text)]
        for speaker, text in _spoken(messages)
    ]


def _spoken(messages: Iterable[Any]) -> list[tuple[str, str]]:
    """Another system's instructions are left out, as the agent has its own. A tool speaks under its name."""
    if isinstance(messages, str | bytes | Mapping) or not isinstance(messages, Iterable):
        raise SurefootError(f"{_FORM}, not {messages!r:.80}.")
    tools: dict[Any, str] = {}  # By the id of each call.
    said = (each for message in messages for each in _said(message, tools))
    return [(speaker, text) for speaker, text in said if speaker != "system" and text.strip()]


def _said(message: Any, tools: dict[Any, str]) -> Iterator[tuple[str, str]]:
    is_stored = isinstance(message, Mapping) and message.get("kind") in ("request", "response")  # As JSON.
    if isinstance(parts := message.get("parts") if is_stored else getattr(message, "parts", None), list | tuple):
        yield from _parts(part if isinstance(part, Mapping) else getattr(part, "__dict__", {}) for part in parts)
        return
    data = message.model_dump() if hasattr(message, "model_dump") else message
    if isinstance(data, Mapping) and data.get("type") in ("function_call", "function_call_output", "reasoning"):
        call = {"id": data.get("call_id"), "function": data}
        as_call = {"role": "assistant", "tool_calls": [call] * (data["type"] == "function_call")}
        data = {"role": "tool", "tool_call_id": call["id"], "content": data["output"]} if "output" in data else as_call
    if not isinstance(data, Mapping) or (speaker := _SPEAKERS.get(str(data.get("role")))) is None:
        raise SurefootError(f"{_FORM}. This is neither: {message!r:.80}.")
    if speaker == "tool":
        speaker = f"tool {data.get('name') or tools.get(data.get('tool_call_id'), '')}".strip()
    yield speaker, _text(data.get("content"))
    for call in data.get("tool_calls") or ():
        if not (isinstance(call, Mapping) and isinstance(function := call.get("function"), Mapping)):
            raise SurefootError(f"{_FORM}. This is no call of a function: {call!r:.80}.")
        tools[call.get("id")] = str(function.get("name"))
        yield "assistant", f"(called {function.get('name')} with {_text(function.get('arguments'))})"


def _parts(parts: Iterable[Mapping[str, Any]]) -> Iterator[tuple[str, str]]:
    """Those of a Pydantic AI message."""
    for part in parts:
        match part.get("part_kind"):
            case "user-prompt":
                yield "user", _text(part.get("content"))
            case "text":
                yield "assistant", _text(part.get("content"))
            case "tool-call" | "builtin-tool-call":
                yield "assistant", f"(called {part.get('tool_name')} with {_text(part.get('args'))})"
            case "tool-return" | "builtin-tool-return" | "retry-prompt":
                yield f"tool {part.get('tool_name') or ''}".strip(), _text(part.get("content"))


def _text(content: Any) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list) and all(isinstance(each, str) or _kind(each) for each in content):
        return "\n".join(each if isinstance(each, str) else _piece(each) for each in content)
    return json.dumps(content, ensure_ascii=False, default=str)


def _kind(piece: Any) -> str:
    kind = piece.get("type", piece.get("kind")) if isinstance(piece, Mapping) else getattr(piece, "kind", None)
    return kind if isinstance(kind, str) and any(each in kind for each in _MEDIA) else ""


def _piece(piece: Any) -> str:
    text = piece.get("text") if isinstance(piece, Mapping) else None
    return text if isinstance(text, str) else f"({_kind(piece)}, which was not taken over)"


_MEDIA = ("text", "image", "audio", "video", "file", "document", "binary")
