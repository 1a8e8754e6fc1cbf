"""Below the graph's edge a message is a plain dict in OpenAI's chat format."""

import secrets
from collections.abc import Mapping
from typing import Any

import orjson

Message = dict[str, Any]


def to_json(value: Any) -> str:
    return orjson.dumps(value, default=str, option=orjson.OPT_NON_STR_KEYS).decode()


def text_of(message: Mapping[str, Any]) -> str:
    """The words of a message, whether its content is a string or blocks."""
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    return "\n".join(part if isinstance(part, str) else part.get("text", "") for part in content)


def json_in(message: Mapping[str, Any]) -> str:
    """The JSON object in a reply, without any words or fences around it."""
    text = text_of(message)
    return text[text.find("{") : text.rfind("}") + 1]


def tool_call(name: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    function = {"name": name, "arguments": to_json(arguments)}
    return {"id": f"call_{secrets.token_hex(5)}", "type": "function", "function": function}
