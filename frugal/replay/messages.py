"""Messages and tools of any log format, rewritten in OpenAI's chat format.

Formats differ mostly in their names. In all of them a message is a role and some parts, and a part
is text, media, reasoning, a call or a result. Any other shape raises ValueError, which names it.
"""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from frugal.messages import Message, to_json

Json = dict[str, Any]

# What each format calls a role or a part, in lower case and without "_" or "-".
NAMES = {
    "system": "system developer",
    "user": "user human",
    "assistant": "assistant ai gpt chatgpt model",
    "result": "tool function observation functionresponse functioncalloutput toolresult"
    " toolcallresponse",
    "call": "functioncall tooluse toolcall",
    "text": "text inputtext outputtext refusal",
    "reasoning": "thinking redactedthinking reasoning",  # no format counts it
    "media": "imageurl inputaudio file image inputimage audio document searchresult",
}
KIND_OF = {name: kind for kind, names in NAMES.items() for name in names.split()}
CALL_ID = "tool_call_id", "tool_use_id", "toolCallId", "toolUseId", "call_id"


def first(fields: Any, *names: str) -> Any:
    """The first of these fields that has a value."""
    found = map(fields.get, names) if isinstance(fields, dict) else ()
    return next((value for value in found if value is not None), None)


def decoded(value: Any) -> Any:
    """Exports often hold a list or an object as a string of JSON, and sometimes twice over."""
    if isinstance(value, str) and re.match(r'\s*"?[{\[]', value):
        with suppress(ValueError, RecursionError):
            return decoded(json.loads(value))
    return value


def shape(value: Any) -> str:
    """A value's kind, for an error message."""
    if not isinstance(value, dict):
        return "a list" if isinstance(value, list) else f"the value {to_json(value)[:30]}"
    kind = f" of type {str(value['type'])[:40]!r}" if "type" in value else ""
    return f"an object{kind} with the keys {', '.join(map(repr, value))[:120] or '(none)'}"


def is_message(value: Any) -> bool:
    kind = first(value, "type")
    is_item = kind in ("constructor", "message") or _kind(kind) not in (None, "text", "media")
    return is_item or first(value, "role", "from", "parts") is not None


def chat_messages(items: Iterable[Any]) -> list[Message]:
    messages: list[Message] = []
    for position, item in enumerate(items, 1):
        try:
            _add(messages, {"role": "user", "content": item} if isinstance(item, str) else item)
        except ValueError as error:
            raise ValueError(f"message {position}: {error}") from None
        except (LookupError, TypeError, AttributeError):
            raise ValueError(f"message {position}: unknown format: {shape(item)}") from None
    return messages


def chat_tools(given: Any) -> list[Json]:
    """Gemini lists several in one."""
    if isinstance(listed := first(given, "function_declarations", "functionDeclarations"), list):
        return [tool for each in listed for tool in chat_tools(each)]
    function = first(given, "function") or decoded(given)
    if not first(function, "name"):
        raise ValueError(f"a tool that is no function: {shape(given)}")
    known = {"name": function["name"], "description": function.get("description")}
    known["parameters"] = first(function, "parameters", "input_schema", "inputSchema")
    known = first(given, "function") or {key: value for key, value in known.items() if value}
    return [{"type": "function", "function": known}]


def _kind(name: Any) -> str | None:
    return KIND_OF.get(str(name).strip().lower().replace("_", "").replace("-", ""))


def _part(part: Any) -> tuple[str | None, Any]:
    """Its kind and its fields. Gemini and Bedrock give the kind as a key, and not as a `type`."""
    if not isinstance(part, dict):
        return ("text", {"text": part}) if isinstance(part, str) else (None, part)
    if part.get("thought") or "type" in part:
        return "reasoning" if part.get("thought") else _kind(part["type"]), part
    key = next((key for key in part if _kind(key) and part[key] is not None), "")
    return _kind(key), part[key] if isinstance(part.get(key), dict) else part


def _add(messages: list[Message], item: Json) -> None:
    if item.get("type") == "constructor":  # the envelopes of LangChain's `dumpd`
        item = item["kwargs"] | {"type": re.sub("Message(Chunk)?$", "", item["id"][-1])}
    item = item | item.get("data", {})  # and of its `messages_to_dict`
    name = first(item, "role", "from", "type") or "user"
    # Langfuse's handler for JavaScript puts the tool's name in place of the role.
    role = _kind(name) or (_waiting(messages) and "result")
    content = first(item, "content", "parts", "value", "output")
    if role == "call":
        # Responses and ShareGPT list each call by itself, after the words that came with it.
        if not messages or messages[-1]["role"] != "assistant":
            messages.append({"role": "assistant", "content": None})
        calls = decoded(item.get("value", item))
        return _add_calls(messages, calls if isinstance(calls, list) else [calls])
    if role not in ("system", "user", "assistant", "result", "reasoning"):
        raise ValueError(f"unknown role or type {str(name)[:40]!r}")
    parts = list(map(_part, content if isinstance(content, list) else [content or ""]))
    results = [fields for kind, fields in parts if kind == "result"]
    for result in results:
        said = first(result, "content", "response", "result", "output")
        _add_result(messages, first(result, *CALL_ID, "id"), said)
    if role == "result" and not results:
        _add_result(messages, first(item, *CALL_ID), content)
    said = [each for each in parts if each[0] not in ("call", "result", "reasoning")]
    if role in ("result", "reasoning") or (results and not said):
        return None
    # LangChain lists the calls of such parts in `tool_calls` too.
    calls = item.get("tool_calls") or item.get("toolCalls")
    calls = calls or first(item.get("additional_kwargs"), "tool_calls")
    calls = list(decoded(calls) or (fields for kind, fields in parts if kind == "call"))
    calls += filter(None, [*(item.get("invalid_tool_calls") or ()), item.get("function_call")])
    if not (calls or item.keys() & {"content", "parts", "value"}):
        raise LookupError
    messages.append({"role": role, "content": _content(said) or (None if calls else "")})
    return _add_calls(messages, calls)


def _add_calls(messages: list[Message], calls: list[Any]) -> None:
    for call in calls:
        function, made = call.get("function", call), messages[-1].setdefault("tool_calls", [])
        name = first(function, "name", "toolName") or function["name"]
        arguments = decoded(first(function, "arguments", "args", "input") or {})
        called = {"name": _text(name), "arguments": _text(arguments)}
        call_id = first(call, *CALL_ID, "id") or f"call_{len(messages)}_{len(made)}"
        made.append({"id": _text(call_id), "type": "function", "function": called})


def _waiting(messages: list[Message]) -> list[Json]:
    """The calls that have no result yet, if results come in their order."""
    for answered, message in enumerate(reversed(messages)):
        if message["role"] != "tool":
            return list(message.get("tool_calls", ())[answered:])
    return []


def _add_result(messages: list[Message], call_id: Any, content: Any) -> None:
    if not (call_id or _waiting(messages)):
        raise ValueError("a tool's result that answers no call")
    if isinstance(content, dict) and content.keys() == {"type", "value"}:  # Vercel's envelope
        content = content["value"]
    # A tool may return a list of its own, which is data and not parts.
    listed = content if isinstance(content, list) else ()
    has_parts = any(_kind(first(each, "type")) in ("text", "media") for each in listed)
    content = _content(map(_part, listed)) if has_parts else _text(content)
    call_id = _text(call_id or _waiting(messages)[0]["id"])
    messages.append({"role": "tool", "tool_call_id": call_id, "content": content})


def _content(parts: Iterable[tuple[str | None, Any]]) -> Any:
    """A string, unless it holds more than text."""
    blocks = [_block(*each) for each in parts]
    if all(block["type"] == "text" for block in blocks):
        return "\n".join(block["text"] for block in blocks)
    return blocks


def _block(kind: str | None, fields: Any) -> Json:
    if kind == "text":
        return {"type": "text", "text": _text(first(fields, "text", "content", "refusal"))}
    if kind != "media" or "type" not in fields:
        raise ValueError(f"unknown content block: {shape(fields)}")
    if (name := fields["type"]) in ("image_url", "input_audio", "file"):
        return {"type": name, name: fields.get(name)}
    if url := first(fields, "image_url", "image") or first(fields.get("source"), "url"):
        return {"type": "image_url", "image_url": {"url": url}}
    from langchain_core.messages import HumanMessage, convert_to_openai_messages

    converted: Any = convert_to_openai_messages(
        HumanMessage([fields]), pass_through_unknown_blocks=False
    )
    return dict(converted["content"][0])


def _text(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else to_json(value)
