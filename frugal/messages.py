"""Below the graph's edge a message is a plain dict in OpenAI's chat format."""

import random
import string
from collections.abc import Mapping
from typing import Any

import orjson

from frugal.errors import ToolError
from frugal.text import encodable

Message = dict[str, Any]
"""A message in OpenAI's chat format. A stored one may also have `meta`."""

LONGEST_RESULT = 2_000_000


def to_json(value: Any) -> str:
    """Compact JSON, as a model is sent it."""
    return orjson.dumps(value, default=_as_plain, option=orjson.OPT_NON_STR_KEYS).decode()


def _as_plain(value: Any) -> Any:
    return value.model_dump(mode="json") if hasattr(value, "model_dump") else str(value)


def text_of(message: Mapping[str, Any]) -> str:
    """The words of a message, whether its content is a string or blocks."""
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    return "\n".join(part if isinstance(part, str) else part.get("text", "") for part in content)


def side_request(instructions: str, case: Any) -> list[Message]:
    """A question that goes to a model without the conversation. The case is sent as JSON data."""
    return [{"role": "system", "content": instructions}, {"role": "user", "content": to_json(case)}]


def json_in(message: Mapping[str, Any]) -> str:
    """The JSON object in a reply, without any words or fences around it."""
    text = text_of(message)
    return text[text.find("{") : text.rfind("}") + 1]


def tool_call(name: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """An entry for an assistant message's `tool_calls`, with a new id."""
    function = {"name": name, "arguments": to_json(arguments)}
    return {"id": new_call_id(), "type": "function", "function": function}


def new_call_id() -> str:
    """Nine letters and digits, as Mistral takes no other form."""
    return "".join(random.SystemRandom().choices(string.ascii_letters + string.digits, k=9))


def result_message(call: dict[str, Any], result: Any) -> Message:
    """A tool's result, or its refusal, as a message."""
    meta = {"tool": call["function"]["name"]}
    if isinstance(result, ToolError):
        meta["failed"], result = True, {"error": str(result)}
    try:
        content = encodable(result) if isinstance(result, str) else to_json(result)
    except TypeError as error:
        return result_message(call, ToolError(f"The result is not usable as JSON: {error}."))
    if len(content) > LONGEST_RESULT:
        too_long = f"The result is over {LONGEST_RESULT:,} characters. Ask for less."
        return result_message(call, ToolError(too_long))
    return {"role": "tool", "tool_call_id": call["id"], "content": content, "meta": meta}
