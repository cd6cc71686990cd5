"""The attributes of OpenTelemetry's GenAI conventions. Those that hold what was said or done are `contents`."""

import json
import os
from typing import Any

from surefoot import events as e
from surefoot.models.base import Message, Request, ToolCall
from surefoot.values.codec import readable
from surefoot.values.preview import clip, preview

Attributes = dict[str, Any]
CONTENTS_VARIABLE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_LONGEST = 16_000  # Characters of one text or value. A collector refuses a whole batch that is too large.
_PROVIDERS = {
    "openai-chat": "openai",
    "openai-responses": "openai",
    "google": "gcp.gemini",
    "google-cloud": "gcp.vertex_ai",
    "bedrock": "aws.bedrock",
    "azure": "azure.ai.openai",
    "mistral": "mistral_ai",
    "xai": "x_ai",
}


def wants_contents() -> bool:
    return os.environ.get(CONTENTS_VARIABLE, "").strip().lower() in ("true", "span_only", "span_and_event")


def model_attributes(name: str) -> Attributes:
    prefix, _, model = name.partition(":")
    return {"gen_ai.provider.name": _PROVIDERS.get(prefix, prefix), "gen_ai.request.model": model or name}


def usage(input_tokens: int, output_tokens: int, cost: float) -> Attributes:
    return {
        "gen_ai.usage.input_tokens": input_tokens,
        "gen_ai.usage.output_tokens": output_tokens,
        "surefoot.cost": cost,
    }


def finish_reason(reply: e.ModelReplied) -> str:
    return "length" if reply.cut_off else "tool_call" if reply.calls else "stop"


def text(words: str) -> str:
    """A lone surrogate would spoil the export of a whole batch."""
    return clip(words, _LONGEST).encode(errors="backslashreplace").decode()


def value(data: Any) -> str:
    """Always JSON. What is too long becomes a text that shows its shape."""
    written = json.dumps(readable(data), ensure_ascii=False)
    if len(written) > _LONGEST:
        return json.dumps(preview(data, _LONGEST // 2))
    return written.encode(errors="backslashreplace").decode()


def goal(words: str) -> Attributes:
    return {"gen_ai.input.messages": json.dumps([_message(Message("user", words))])}


def answer(data: Any) -> Attributes:
    return _output(Message("assistant", data if isinstance(data, str) else value(data)), "stop")


def prompt(request: Request) -> Attributes:
    return {
        "gen_ai.system_instructions": json.dumps([{"type": "text", "content": text(request.system)}]),
        "gen_ai.input.messages": json.dumps(list(map(_message, request.messages))),
    }


def completion(reply: e.ModelReplied) -> Attributes:
    calls = [ToolCall(**call) for call in reply.calls]
    return _output(Message("assistant", reply.text, calls=calls), finish_reason(reply))


def _output(message: Message, reason: str) -> Attributes:
    return {"gen_ai.output.messages": json.dumps([_message(message) | {"finish_reason": reason}])}


def _message(message: Message) -> dict[str, Any]:
    parts: list[dict[str, Any]] = []
    if message.answers:
        parts.append({"type": "tool_call_response", "id": message.answers.id, "response": text(message.text)})
    elif message.text:
        parts.append({"type": "text", "content": text(message.text)})
    for call in message.calls:
        arguments = json.loads(value(call.arguments))
        parts.append({"type": "tool_call", "id": call.id, "name": call.name, "arguments": arguments})
    return {"role": message.role, "parts": parts}
