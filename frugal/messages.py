"""Below the graph's edge a message is a plain dict in OpenAI's chat format."""

import random
import string
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import orjson

from frugal.errors import ToolError
from frugal.text import encodable

Message = dict[str, Any]
"""A message in OpenAI's chat format. A stored one may also have `meta`."""

LONGEST_RESULT = 2_000_000


class ToolCall(NamedTuple):
    id: str
    tool: str
    arguments: dict[str, Any]

    def __str__(self) -> str:
        return f"{self.tool} {to_json(self.arguments)}" if self.arguments else self.tool


def to_json(value: Any) -> str:
    """Compact JSON, as a model is sent it."""
    return orjson.dumps(value, default=_as_plain, option=orjson.OPT_NON_STR_KEYS).decode()


def _as_plain(value: Any) -> Any:
    return value.model_dump(mode="json") if hasattr(value, "model_dump") else str(value)


def parsed(result: Any) -> Any:
    """As plain JSON data. Text that is not JSON stays text."""
    try:
        return orjson.loads(result if isinstance(result, str) else to_json(result))
    except orjson.JSONDecodeError:
        return result


def is_object(text: Any) -> bool:
    return isinstance(text, str) and isinstance(parsed(text), dict)


def text_of(message: Mapping[str, Any], other: str = "") -> str:
    """The words of a message, whose content is a string or blocks. A block that has no words, such
    as a picture, is written as `other`."""
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    return "\n".join(e if isinstance(e, str) else str(e.get("text", other)) for e in content)


def side_request(instructions: str, case: Any) -> list[Message]:
    """A question that goes to a model without the conversation. The case is sent as JSON data."""
    return [{"role": "system", "content": instructions}, {"role": "user", "content": to_json(case)}]


def json_in(message: Mapping[str, Any]) -> str:
    """The JSON object in a reply, without any words or fences around it."""
    text = text_of(message)
    return text[text.find("{") : text.rfind("}") + 1]


def tool_schema(name: str, description: str, properties: Any, **more: Any) -> dict[str, Any]:
    """A tool as a model is offered it. `more` is for the schema of its parameters."""
    parameters = {"type": "object", "properties": properties, **more}
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


def tool_call(name: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """An entry for an assistant message's `tool_calls`, with a new id."""
    function = {"name": name, "arguments": to_json(arguments)}
    return {"id": new_call_id(), "type": "function", "function": function}


def asking(call: Message) -> Message:
    """An assistant message that makes this call, and says nothing."""
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def call_by_code(
    name: str, arguments: Mapping[str, Any], result: Any, **meta: Any
) -> list[Message]:
    """A call that code made, and its result, as if the model had asked. `meta` marks the call."""
    call = tool_call(name, arguments)
    return [asking(call) | {"meta": {"by_code": True, **meta}}, result_message(call, result)]


def calls_in(*messages: Message) -> list[ToolCall]:
    """Arguments that are not a JSON object count as none."""
    found = []
    for call in (call for each in messages for call in each.get("tool_calls") or ()):
        given = parsed(call["function"].get("arguments"))
        arguments = given if isinstance(given, dict) else {}
        found.append(ToolCall(call["id"], call["function"]["name"], arguments))
    return found


def results_in(messages: Iterable[Message]) -> Iterator[tuple[ToolCall, Message]]:
    """Each result with its call, which is the latest of that id: some providers use ids again."""
    calls: dict[str, ToolCall] = {}
    for message in messages:
        calls |= {call.id: call for call in calls_in(message)}
        if call := calls.get(message.get("tool_call_id", "")):
            yield call, message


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


def with_arguments(call: Message, arguments: str) -> Message:
    return call | {"function": call["function"] | {"arguments": arguments}}


def words_of(message: Message) -> str:
    """Its text and its calls."""
    calls = (call["function"] for call in message.get("tool_calls") or ())
    parts = [text_of(message), *(f"{call['name']} {call.get('arguments')}" for call in calls)]
    return "\n".join(filter(None, parts))
